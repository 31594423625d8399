//! Creation, retain and release.

use super::commands::Queue;
use super::domain::ROOT;
use super::index::{Entry, Place};
use super::kernels::Kernel;
use super::object::{Birth, Detail, Id, NO_SLOT, Object, Slot, flag};
use super::recordings::Recording;
use super::validity::{Class, Parameter, Purpose};
use super::{Graph, Handle, Op, Refusal, Tx};
use crate::rules::{Kind, Rule, SiteId};
use crate::trace::Change;
use std::sync::atomic::Ordering::Relaxed;

/// What a context's devices can do.
#[derive(Clone, Copy, Debug, Default)]
pub struct ContextTraits {
    /// The platform is new enough to have `clGetKernelArgInfo`.
    pub describes_arguments: bool,
    /// Any host pointer is a valid SVM pointer.
    pub system_svm: bool,
}

/// An object that the driver has just made. Fields that do not concern its kind are ignored.
#[derive(Clone, Copy)]
pub struct New<'a> {
    pub kind: Kind,
    /// The context, or the device, program or memory object that it was made from.
    pub parent: Handle,
    pub bytes: u64,
    /// It shares its storage or state with another API.
    pub interop: bool,
    /// A sub-buffer's origin.
    pub offset: usize,
    /// The `CL_MEM_USE_HOST_PTR` address.
    pub storage: usize,
    /// A context's or a queue's devices, or a command buffer's queues.
    pub uses: &'a [Handle],
    pub traits: ContextTraits,
    pub out_of_order: bool,
    pub profiling: bool,
    /// The driver may return an object that exists, with one more reference.
    pub shareable: bool,
    pub user_event: bool,
    /// A kernel's function.
    pub name: &'a str,
    /// The kernel or command buffer that it is a copy of.
    pub original: Handle,
}

impl New<'_> {
    #[inline(always)]
    pub const fn of(kind: Kind, parent: Handle) -> Self {
        New {
            kind,
            parent,
            bytes: 0,
            interop: false,
            offset: 0,
            storage: 0,
            uses: &[],
            traits: ContextTraits { describes_arguments: false, system_svm: false },
            out_of_order: false,
            profiling: false,
            shareable: false,
            user_event: false,
            name: "",
            original: 0,
        }
    }
}

impl Graph {
    /// An object that comes `despite_error` is no leak, as the application may not know that it has one.
    pub fn create(&self, op: &mut Op, handle: Handle, new: &New, despite_error: bool) {
        if self.is_owned(handle) && self.is_handed_out_again(op, handle, new) {
            return self.retain(op, handle, Class::of(new.kind));
        }
        let devices =
            if matches!(new.kind, Kind::Context | Kind::Queue) { self.hold_devices(op, new.uses) } else { Vec::new() };
        let source = if new.original == 0 { new.parent } else { new.original };
        let entry = self.index.get(source);
        let domain = if new.kind == Kind::Context { self.open_domain(op) } else { entry.map_or(ROOT, Entry::domain) };
        let made = self.with(domain, op, |tx| {
            let source = entry.and_then(|entry| tx.d.slot_of(source, entry)).filter(|&slot| !tx.d[slot].is_deleted());
            // A forwarded call on a deleted parent may succeed, but that domain is about to be recycled.
            (source.is_some() || new.kind == Kind::Context || domain == ROOT)
                .then(|| tx.build(handle, new, source, devices, despite_error))
        });
        if made.is_none() {
            self.adopt(op, handle, new.kind);
        }
    }

    /// Makes a handle valid whose count is unknown: a platform, a root device, or an object that was made unseen.
    pub fn adopt(&self, op: &mut Op, handle: Handle, kind: Kind) {
        self.with(ROOT, op, |tx| {
            let known = tx.find(handle).is_some_and(|slot| tx.d[slot].kind == kind && tx.d[slot].has(flag::UNCOUNTED));
            if !known && handle != 0 {
                let slot = tx.add(
                    Birth { handle, kind, parent: NO_SLOT, bytes: 0, flags: flag::UNCOUNTED | flag::NO_LEAK },
                    None,
                );
                if kind == Kind::Queue {
                    tx.d[slot].detail = Some(Box::new(Detail::Queue(Queue::new(false, false, Vec::new()))));
                }
            }
        });
    }

    /// Drops an object that the application turned out never to have received.
    pub fn disown(&self, op: &mut Op, handle: Handle) {
        self.with_object(handle, op, |tx, slot| tx.disown(slot));
    }

    /// After the driver accepted the retain, so that our count is never above the driver's.
    pub fn retain(&self, op: &mut Op, handle: Handle, class: Class) {
        self.with_object(handle, op, |tx, slot| {
            let object = &mut tx.d[slot];
            if object.has(flag::UNCOUNTED | flag::DELETED) || !class.admits(object.kind) {
                return;
            }
            object.refs += 1;
            object.history.note(tx.op.site, false);
            if object.refs == 1 {
                tx.revive(slot);
            }
        });
    }

    /// Before the driver hears of it, as it may reuse the address at once.
    pub fn release(&self, op: &mut Op, handle: Handle, class: Class) {
        self.with_object(handle, op, |tx, slot| {
            let object = &tx.d[slot];
            match object.refs {
                _ if object.has(flag::UNCOUNTED) || !class.admits(object.kind) => {}
                0 => _ = tx.judge_released(slot, class, Parameter::default(), Purpose::Release),
                _ => tx.release(slot),
            }
        });
    }

    /// Whether a creator returned an object that is owned already, which then has one more reference.
    #[cold]
    pub(super) fn is_handed_out_again(&self, op: &mut Op, handle: Handle, new: &New) -> bool {
        let again = self.with_object(handle, op, |tx, slot| {
            let same_kind = tx.d[slot].kind == new.kind;
            if same_kind && new.shareable {
                return true;
            }
            let is_drivers_fault = !tx.d[slot].has(flag::NO_LEAK) && !self.adopting.load(Relaxed);
            if is_drivers_fault {
                let message = format!("a new {} has the handle of {}, which is alive", new.kind.noun(), tx.title(slot));
                tx.finding(Rule::DriverDuplicateHandle, slot, message, "returned").story_of(slot).report();
            }
            if !(is_drivers_fault && same_kind) {
                tx.disown(slot);
            }
            is_drivers_fault && same_kind
        });
        again == Some(true)
    }

    fn hold_devices(&self, op: &mut Op, devices: &[Handle]) -> Vec<Id> {
        self.with(ROOT, op, |tx| {
            let slots: Vec<_> = devices.iter().filter_map(|&device| tx.find_alive(device)).collect();
            slots.iter().for_each(|&slot| tx.d[slot].children += 1);
            slots.into_iter().map(|slot| tx.d.id_of(slot)).collect()
        })
    }
}

impl Tx<'_> {
    /// `source` is the parent, or the original if there is one.
    #[inline(always)]
    fn build(&mut self, handle: Handle, new: &New, source: Option<Slot>, devices: Vec<Id>, despite_error: bool) {
        let mut parent = source.unwrap_or(NO_SLOT);
        let mut flags = source.map_or(0, |source| self.d[source].flags & flag::PINNED);
        flags |= if new.user_event { flag::UNSET_USER_EVENT } else { 0 };
        flags |= if despite_error { flag::NO_LEAK } else { 0 };
        flags |= if new.interop || new.storage != 0 { flag::PINNED } else { 0 };
        if let Some(source) = source.filter(|_| new.original != 0 || new.kind == Kind::CommandBuffer) {
            parent = self.d[source].parent;
        }
        if new.storage != 0 {
            parent = self.live_allocation_at(new.storage).unwrap_or(parent);
        }
        let original = source.filter(|_| new.original != 0);
        let detail = match new.kind {
            Kind::Context => {
                (self.d.context, self.d.traits) = (handle, new.traits);
                Some(Detail::Context(devices))
            }
            Kind::Queue => Some(Detail::Queue(Queue::new(!new.out_of_order, new.profiling, devices))),
            Kind::Kernel => Some(Detail::Kernel(match original.and_then(|slot| self.d[slot].detail.as_deref()) {
                Some(Detail::Kernel(kernel)) => kernel.clone(),
                _ => Kernel::named(new.name),
            })),
            Kind::CommandBuffer => Some(Detail::CommandBuffer(Recording::start(self, new.uses, original))),
            _ if new.offset != 0 || new.storage != 0 => {
                Some(Detail::Memory { offset: new.offset, storage: new.storage })
            }
            _ => None,
        };
        self.add(Birth { handle, kind: new.kind, parent, bytes: new.bytes, flags }, detail.map(Box::new));
    }

    /// Makes an object the owner of its address, whoever had it.
    #[inline(never)]
    pub(super) fn add(&mut self, birth: Birth, detail: Option<Box<Detail>>) -> Slot {
        let place = (!birth.kind.is_allocation()).then(|| self.graph.index.place(birth.handle));
        let slot = self.add_at(place, birth, detail);
        self.tell_created(slot);
        slot
    }

    /// Does nothing if the address may be that of an object which the application owns. Tells no listener.
    #[inline(always)]
    pub(super) fn add_if_free(&mut self, birth: Birth) -> Option<Slot> {
        let place = self.graph.index.place(birth.handle);
        let is_released = |entry| self.d.slot_of(birth.handle, entry).is_some_and(|slot| self.d[slot].refs == 0);
        place.entry().is_none_or(is_released).then(
            #[inline(always)]
            || self.add_at(Some(place), birth, None),
        )
    }

    /// Allocations have no place in the index: they are found by range.
    #[inline(always)]
    fn add_at(&mut self, place: Option<Place>, birth: Birth, detail: Option<Box<Detail>>) -> Slot {
        let (Birth { handle, kind, bytes, flags, .. }, d) = (birth, &mut *self.d);
        let slot = d.insert(birth, self.op.site, self.graph);
        if detail.is_some() {
            d[slot].detail = detail;
        }
        if let Some(place) = place {
            let earlier = place.fill(Entry::new(d.id, slot, kind));
            self.graph.owned.add(handle, Class::of(kind));
            d.objects.hint(handle, slot);
            d[slot].earlier = earlier;
            if let Some(earlier) = earlier.and_then(|entry| d.slot_of(handle, entry)) {
                d.supersede(earlier);
            }
        }
        if flags & flag::NO_LEAK == 0 {
            self.count_in(slot, kind, bytes);
        }
        slot
    }

    #[inline(always)]
    pub(super) fn tell_created(&mut self, slot: Slot) {
        if !self.graph.settings.observed {
            return;
        }
        let object = &self.d[slot];
        let (name, parent) = (object.name(), self.d.objects.get(object.parent as usize).map(Object::name));
        self.op.made = Some(name);
        self.graph.host.changed(&Change::Created { object: name, parent, bytes: object.bytes, label: object.label() });
    }

    /// Of an object that the application owns.
    #[inline(always)]
    pub(super) fn release(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        if object.refs > 1 {
            object.refs -= 1;
            return object.history.note(self.op.site, true);
        }
        if object.has(flag::UNSET_USER_EVENT) {
            self.abandon_user_event(slot);
        }
        if !self.d.mappings.is_empty() {
            self.check_release_while_mapped(slot);
        }
        if self.quarantine(slot) {
            self.op.refusal = Some(Refusal::Postponed);
        }
        self.end_ownership(slot);
    }

    /// Ends the application's ownership, if it has any.
    #[inline(never)]
    pub(super) fn disown(&mut self, slot: Slot) {
        if self.d[slot].refs > 0 {
            self.end_ownership(slot);
        }
    }

    #[inline(always)]
    fn end_ownership(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        (object.refs, object.released) = (0, self.op.site);
        let Object { handle, kind, tally, bytes, children, work, .. } = *object;
        if !kind.is_allocation() {
            self.graph.owned.remove(handle);
        }
        self.count_out(slot, tally, bytes);
        if kind == Kind::Context || self.d.quarantine.is_closed() {
            self.flush_tallies_of_closed_context(slot);
        }
        if children | work == 0 {
            return self.delete(slot);
        }
        if kind != Kind::Event {
            self.count_in_backlog(slot);
        }
        if kind == Kind::Queue {
            self.watch_released_queue(slot);
        }
        self.tell(|d| Change::Held { object: d[slot].name() });
    }

    #[cold]
    pub(super) fn revive(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        object.history.note(std::mem::replace(&mut object.released, SiteId::NONE), true);
        if !object.kind.is_allocation() {
            self.graph.owned.add(object.handle, Class::of(object.kind));
        }
        self.count_out_of_backlog(slot);
        self.count_in_again(slot);
        self.tell(|d| Change::Revived { object: d[slot].name() });
    }
}
