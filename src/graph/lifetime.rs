//! Creation, retain, release and deletion.

use super::commands::Queue;
use super::domain::ROOT;
use super::index::Entry;
use super::kernels::Kernel;
use super::object::{Detail, Id, NO_SLOT, Slot, flag};
use super::recordings::Recording;
use super::validity::{Class, Parameter, Purpose};
use super::{Graph, Handle, Later, Op, Refusal, Tx};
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
        if self.index.get(handle).is_some_and(Entry::is_owned) && self.is_handed_out_again(op, handle, new) {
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
                let slot = tx.add(handle, kind, NO_SLOT, 0, flag::UNCOUNTED | flag::NO_LEAK, None);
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
    #[inline]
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
    #[inline]
    pub fn release(&self, op: &mut Op, handle: Handle, class: Class) {
        self.with_object(handle, op, |tx, slot| {
            let object = &mut tx.d[slot];
            match object.refs {
                _ if object.has(flag::UNCOUNTED) || !class.admits(object.kind) => {}
                0 => _ = tx.judge_released(slot, class, Parameter::default(), Purpose::Release),
                1 => tx.release_last(slot),
                _ => {
                    object.refs -= 1;
                    object.history.note(tx.op.site, true);
                }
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
        self.add(handle, new.kind, parent, new.bytes, flags, detail.map(Box::new));
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        handle: Handle,
        kind: Kind,
        parent: Slot,
        bytes: u64,
        flags: u16,
        detail: Option<Box<Detail>>,
    ) -> Slot {
        let slot = self.d.insert(handle, kind, self.op.site, self.graph);
        let object = &mut self.d[slot];
        (object.parent, object.bytes, object.flags, object.detail) = (parent, bytes, flags, detail);
        if parent != NO_SLOT {
            self.d[parent].children += 1;
        }
        if !kind.is_allocation() {
            let earlier = self.graph.index.insert(handle, Entry::new(self.d.id, slot, kind, true));
            self.graph.owned.set(handle, Class::of(kind), true);
            self.d[slot].earlier = earlier;
            if let Some(earlier) = earlier.and_then(|entry| self.d.slot_of(handle, entry)) {
                self.d.supersede(earlier, self.graph);
            }
        }
        if self.graph.settings.observed {
            self.op.made = Some(self.d[slot].name());
        }
        self.tell(|d| {
            let parent = (parent != NO_SLOT).then(|| d[parent].name());
            Change::Created { object: d[slot].name(), parent, bytes, label: d[slot].label() }
        });
        if flags & flag::NO_LEAK == 0 {
            self.count_in(slot);
        }
        slot
    }

    #[inline(never)]
    fn release_last(&mut self, slot: Slot) {
        if self.d[slot].has(flag::UNSET_USER_EVENT) {
            self.abandon_user_event(slot);
        }
        if !self.d.mappings.is_empty() {
            self.check_release_while_mapped(slot);
        }
        if self.quarantine(slot) {
            self.op.refusal = Some(Refusal::Postponed);
        }
        self.disown(slot);
    }

    /// Ends the application's ownership.
    #[inline]
    pub(super) fn disown(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        if object.refs == 0 {
            return;
        }
        (object.refs, object.released) = (0, self.op.site);
        self.publish(slot);
        self.count_out(slot);
        if self.d[slot].kind == Kind::Context || self.d.quarantine.is_closed() {
            self.flush_tallies_of_closed_context(slot);
        }
        if self.d[slot].children == 0 && self.d[slot].work == 0 {
            return self.delete(slot);
        }
        self.count_in_backlog(slot);
        if self.d[slot].kind == Kind::Queue {
            self.watch_released_queue(slot);
        }
        self.tell(|d| Change::Held { object: d[slot].name() });
    }

    #[cold]
    pub(super) fn revive(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        object.history.note(std::mem::replace(&mut object.released, SiteId::NONE), true);
        self.publish(slot);
        self.count_out_of_backlog(slot);
        self.count_in_again(slot);
        self.tell(|d| Change::Revived { object: d[slot].name() });
    }

    /// Tells the index whether the object is owned. Allocations are found by range instead.
    #[inline(always)]
    fn publish(&self, slot: Slot) {
        if !self.d[slot].kind.is_allocation() {
            let object = &self.d[slot];
            self.graph.owned.set(object.handle, Class::of(object.kind), object.refs > 0);
            self.graph.index.update(object.handle, self.d.entry(slot));
        }
    }

    pub(super) fn drop_child_hold(&mut self, slot: Slot) {
        self.d[slot].children -= 1;
        self.delete_if_unheld(slot);
    }

    #[inline(always)]
    pub(super) fn delete_if_unheld(&mut self, slot: Slot) {
        let object = &self.d[slot];
        if object.refs == 0 && object.children == 0 && object.work == 0 {
            self.delete(slot);
        }
    }

    /// Recurses no deeper than the kinds nest.
    fn delete(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        object.flags |= flag::DELETED;
        let parent = object.parent;
        // The story of a deleted object names its parent, which may be forgotten first.
        if parent != NO_SLOT && self.d[slot].kind != Kind::Event {
            self.d[slot].subject = self.d.id_of(parent);
        }
        self.tell(|d| Change::Deleted { object: d[slot].name(), bytes: d[slot].bytes });
        self.count_out_of_backlog(slot);
        if self.d[slot].kind == Kind::SubBuffer && parent != NO_SLOT {
            self.d[parent].flags &= !flag::HAS_BUSY_PART;
        }
        if self.d[slot].detail.is_some() {
            self.let_go_of_detail(slot);
        }
        if !self.d.mappings.is_empty() {
            self.drop_mappings_of(slot);
        }
        self.d[slot].parent = NO_SLOT;
        self.d.remember_deleted(slot, self.graph);
        if parent != NO_SLOT {
            self.drop_child_hold(parent);
        }
    }

    fn let_go_of_detail(&mut self, slot: Slot) {
        self.close_user_event(slot);
        let is_root = self.d.id == ROOT;
        match self.d[slot].detail.as_deref_mut() {
            Some(Detail::Context(devices)) if !is_root => {
                let devices = std::mem::take(devices);
                self.op.later.extend([Later::DropDevices(devices), Later::Bury(self.d.id)]);
            }
            Some(Detail::Queue(queue)) => self.op.later.push(Later::DropDevices(std::mem::take(&mut queue.devices))),
            Some(Detail::Kernel(kernel)) => kernel.arguments = Default::default(),
            Some(Detail::CommandBuffer(recording)) => {
                std::mem::take(recording).holds.into_iter().for_each(|held| self.drop_child_hold(held));
            }
            Some(Detail::Allocation(_)) => self.make_postponed_free(slot),
            _ => {}
        }
    }
}
