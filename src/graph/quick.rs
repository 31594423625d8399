//! The most frequent operations in their usual case. Each checks its own handles, and returns whether that case
//! applied; if not, nothing has changed and the full operation must run.

use super::commands::{Order, Ticket};
use super::domain::{Domain, DomainId};
use super::kernels::Bound;
use super::object::{Birth, Detail, Id, Slot, flag};
use super::validity::Class;
use super::{Graph, Handle, Locked, Op, Tx};
use crate::rules::{Kind, Name, SiteId};
use std::cell::Cell;

/// The domain that a thread last worked in, and so the first place to look for its next handle.
pub struct Home(Cell<DomainId>);

impl Home {
    pub const fn new() -> Home {
        Home(Cell::new(0))
    }
}

/// Stands in for an [`Op`] where nothing can come of the operation.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub site: SiteId,
    pub thread: u32,
    pub home: &'a Home,
}

impl Graph {
    /// Locks the domain of a counted object that the application owns.
    #[inline(always)]
    fn lock_owned(&self, home: &Home, handle: Handle, class: Class) -> Option<(Locked<'_, Domain>, Slot)> {
        let d = self.shelf(home.0.get()).domain.lock();
        match d.objects.recall(handle, class) {
            Some(slot) => Some((d, slot)),
            None => self.move_home(d, home, handle, class),
        }
    }

    #[cold]
    #[inline(never)]
    fn move_home<'a>(
        &'a self,
        mut d: Locked<'a, Domain>,
        home: &Home,
        handle: Handle,
        class: Class,
    ) -> Option<(Locked<'a, Domain>, Slot)> {
        let entry = self.index.get(handle)?;
        if home.0.replace(entry.domain()) != entry.domain() {
            drop(d);
            d = self.shelf(entry.domain()).domain.lock();
        }
        let slot = d.objects.confirm(handle, class, entry.slot())?;
        Some((d, slot))
    }

    #[inline(always)]
    fn with_owned<T>(
        &self,
        op: &mut Op,
        (home, handle, class): (&Home, Handle, Class),
        work: impl FnOnce(&mut Tx, Slot) -> Option<T>,
    ) -> Option<T> {
        let (d, slot) = self.lock_owned(home, handle, class)?;
        self.within(
            d,
            op,
            #[inline(always)]
            |tx| work(tx, slot),
        )
    }

    #[inline(always)]
    pub fn name_if_owned(&self, home: &Home, handle: Handle, class: Class) -> Option<Name> {
        let (d, slot) = self.lock_owned(home, handle, class)?;
        Some(d[slot].name())
    }

    #[inline(always)]
    pub fn quick_retain(&self, caller: Caller, handle: Handle, class: Class) -> bool {
        let Some((mut d, slot)) = self.lock_owned(caller.home, handle, class) else { return false };
        let object = &mut d[slot];
        object.refs += 1;
        object.history.note(caller.site, false);
        d.witness(caller.thread, caller.site);
        true
    }

    #[inline(always)]
    pub fn quick_release(&self, op: &mut Op, home: &Home, handle: Handle, class: Class) -> bool {
        let released = self.with_owned(
            op,
            (home, handle, class),
            #[inline(always)]
            |tx, slot| {
                tx.release(slot);
                Some(())
            },
        );
        released.is_some()
    }

    /// A buffer whose storage is the driver's own. The caller tells listeners of it.
    #[inline(always)]
    pub fn quick_buffer(&self, op: &mut Op, home: &Home, context: Handle, handle: Handle, bytes: u64) -> Option<Name> {
        self.with_owned(
            op,
            (home, context, Class::Context),
            #[inline(always)]
            |tx, parent| {
                let (kind, flags) = (Kind::Buffer, tx.d[parent].flags & flag::PINNED);
                let slot = tx.add_if_free(Birth { handle, kind, parent, bytes, flags })?;
                Some(Name { kind, serial: tx.d[slot].serial })
            },
        )
    }

    /// A pointer-sized `value` at `address`, such as a double, that is no handle and replaces none.
    #[cold]
    #[inline(never)]
    pub fn quick_number(&self, home: &Home, kernel: Handle, index: u32, address: Handle, value: Handle) -> bool {
        let is_number = |(d, slot): (Locked<Domain>, Slot)| matches!(d[slot].detail.as_deref(), Some(Detail::Kernel(kernel)) if kernel.may_be_number(index));
        !self.knows(value)
            && !self.knows(address)
            && self.lock_owned(home, kernel, Class::Kernel).is_some_and(is_number)
    }

    /// A memory object of the kernel's context replaces an argument that takes one.
    #[inline(always)]
    pub fn quick_bind(&self, caller: Caller, kernel: Handle, index: u32, value: Handle) -> bool {
        let Some((mut d, kernel)) = self.lock_owned(caller.home, kernel, Class::Kernel) else { return false };
        let Domain { objects, id, .. } = &mut *d;
        let Some(slot) = objects.find_owned(value, Class::Memory, &self.index, *id) else { return false };
        let object = &mut objects[slot as usize];
        object.flags |= flag::WAS_BOUND;
        let (id, kind, pinned) = (Id { slot, generation: object.generation }, object.kind, object.flags & flag::PINNED);
        let kernel = &mut objects[kernel as usize];
        kernel.flags |= pinned;
        let Some(Detail::Kernel(kernel)) = kernel.detail.as_deref_mut() else { return false };
        let is_bound = kernel.bind_memory(index, id, kind, caller.site);
        d.witness(caller.thread, caller.site);
        is_bound
    }

    /// A launch that can touch no host memory, in a context where nothing is mapped. Nobody may be listening.
    #[inline(always)]
    pub fn quick_launch(
        &self,
        op: &mut Op,
        home: &Home,
        queue: Handle,
        kernel: Handle,
        waits: &[Handle],
    ) -> Option<Ticket> {
        self.with_owned(
            op,
            (home, queue, Class::Queue),
            #[inline(always)]
            |tx, queue| {
                tx.draft_launch(queue, kernel, waits)?;
                Some(Ticket { command: tx.append(!waits.is_empty()), domain: tx.d.id, queue: tx.d.id_of(queue) })
            },
        )
    }
}

impl Tx<'_> {
    #[inline(always)]
    fn draft_launch(&mut self, queue: Slot, kernel: Handle, waits: &[Handle]) -> Option<()> {
        let (Domain { objects, timeline, mappings, id: domain, .. }, index) = (&mut *self.d, &self.graph.index);
        let slot = objects.find_owned(kernel, Class::Kernel, index, *domain).filter(|_| mappings.is_empty())?;
        let object = &objects[slot as usize];
        let Some(Detail::Kernel(kernel)) = object.detail.as_deref() else { return None };
        let (mut flags, mut subject) = (object.flags, None);
        let (place, command) = timeline.draft();
        command.holds.push(slot);
        for bound in kernel.arguments.if_plain()? {
            let id = match bound {
                Bound::Nothing => continue,
                Bound::Object(binding) => binding.object,
                Bound::HostMemory => return None,
            };
            flags |= objects.resolve(id).filter(|object| object.refs > 0 && !object.kind.is_allocation())?.flags;
            subject.get_or_insert(id);
            command.holds.push(id.slot);
        }
        (command.queue, command.site, command.order, command.pins_event) = (queue, self.op.site, Order::Work, false);
        command.subject = subject.unwrap_or(Id { slot, generation: object.generation });
        for &event in waits {
            let slot = objects.find_owned(event, Class::Event, index, *domain)?;
            let event = &objects[slot as usize];
            flags |= event.flags;
            timeline.add_wait(place, slot, event.command);
        }
        (flags & flag::PINNED == 0).then_some(())
    }
}
