//! Host memory, which belongs to no context: the program's frees, and what `--guard-host` asks.

use super::{Graph, Ticket};
use crate::graph::checks::{Hold, Op, Shadow};
use crate::graph::store::{Flags, Handle, IndirectAccess, Slot, Store};
use crate::rules::{Kind, Name};
use std::ops::Range;

impl Graph {
    /// It takes no lock.
    #[inline]
    pub fn has_loans(&self) -> bool {
        !self.shared.checks.loans.is_empty()
    }

    /// It takes no lock, and seldom says so of a heap block that is not lent.
    #[inline]
    pub fn may_have_lent(&self, block: Range<usize>) -> bool {
        self.shared.checks.loans.may_start_in(block)
    }

    pub fn has_lent(&self, range: &Range<usize>) -> bool {
        self.all_contexts().any(|id| self.context(id).lock().checks.has_lent(range))
    }

    /// Each loan of the memory keeps a copy of `hold` until it ends.
    pub fn host_memory_freed(&self, op: &mut Op, range: &Range<usize>, hold: Option<&Hold>) {
        for id in self.all_contexts() {
            let context = &mut *self.context(id).lock();
            context.checks.host_memory_freed(&context.shadow, op, range, hold);
        }
    }
}

/// What a command does with memory that the host can reach.
pub struct HostUses {
    /// Its first memory object, or else its kernel or queue.
    pub subject: Name,
    /// The objects with `CL_MEM_USE_HOST_PTR` storage and the allocations, and the bytes of each storage that it may write.
    pub objects: Vec<(Name, Range<usize>)>,
    pub reaches_any_svm: bool,
    pub reaches_host_memory: bool,
    /// It waits for an unset user event.
    pub is_held_back: bool,
}

/// The bytes of its storage that `memory` has.
fn part_of(store: &Store, memory: Slot, storage: Range<usize>) -> Range<usize> {
    let sub_buffer = store.lineage(memory).map(|slot| &store[slot]).find(|object| object.kind == Kind::SubBuffer);
    let Some((part, memory)) = sub_buffer.and_then(|part| Some((part, part.memory()?))) else { return storage };
    let start = storage.start.saturating_add(memory.offset).min(storage.end);
    start..start.saturating_add(part.bytes as usize).min(storage.end)
}

#[derive(Clone, Copy)]
pub struct MemoryFacts {
    pub name: Name,
    /// The object whose `CL_MEM_USE_HOST_PTR` storage it has.
    pub storage: Option<Name>,
    /// Its storage is the host's or another API's.
    pub is_shared: bool,
    pub is_on_svm: bool,
}

impl Graph {
    pub fn is_pending(&self, ticket: Ticket) -> bool {
        self.context(ticket.context).lock().timeline.get(ticket.command).is_some()
    }

    /// Of a command that another thread has retired already, little is known.
    pub fn host_uses(&self, ticket: Ticket) -> HostUses {
        let Shadow { store, timeline, .. } = &self.context(ticket.context).lock().shadow;
        let command = timeline.get(ticket.command);
        let subject = command.and_then(|command| store.resolve(command.subject?)).unwrap_or(ticket.queue.slot);
        let footprint = command.and_then(|command| command.footprint.as_deref());
        let writes =
            |storage: &Range<usize>| footprint.is_some_and(|footprint| footprint.host_writes.contains(storage));
        let object = |held: Slot| match store.storage_owner(held) {
            Some(owner) => {
                let may_write =
                    !store[held].has(Flags::READ_ONLY) || command.is_some_and(|command| command.function.is_none());
                let written = store.host_storage(owner).filter(|storage| may_write && writes(storage));
                Some((store[owner].name(), written.map_or(0..0, |storage| part_of(store, held, storage))))
            }
            None => store[held].kind.is_allocation().then(|| (store[held].name(), 0..0)),
        };
        let indirect = footprint.filter(|footprint| footprint.reaches_any_memory).map(|footprint| footprint.indirect);
        HostUses {
            subject: store[subject].name(),
            objects: command.into_iter().flat_map(|command| command.held()).filter_map(object).collect(),
            reaches_any_svm: indirect.is_some(),
            reaches_host_memory: indirect
                .is_some_and(|kinds| kinds.is_empty() || kinds.contains(IndirectAccess::SYSTEM)),
            is_held_back: command.is_none() || timeline.is_blocked(ticket.command),
        }
    }

    pub fn memory_facts(&self, op: &mut Op, memory: Handle) -> Option<MemoryFacts> {
        self.with_object(memory, op, |context, _, slot| {
            let (store, object) = (&context.store, &context.store[slot]);
            let storage = store.storage_owner(slot).map(|owner| store[owner].name());
            let is_shared = object.has(Flags::SHARED | Flags::UNCOUNTED);
            (object.is_memory() && !object.is_deleted()).then(|| MemoryFacts {
                name: object.name(),
                storage,
                is_shared,
                is_on_svm: store.lineage(slot).any(|slot| store[slot].kind == Kind::Svm),
            })
        })?
    }

    /// Those of a live allocation and its context.
    pub fn allocation_names(&self, op: &mut Op, context: Handle, address: usize) -> Option<(Name, Name)> {
        self.with_object(context, op, |context, _, slot| {
            Some((context.store[context.store.live_allocation_at(address)?].name(), context.store[slot].name()))
        })?
    }
}
