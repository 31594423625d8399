//! Allocating and freeing SVM and USM, at once or by a command.

use super::{Context, Graph, Ticket};
use crate::graph::checks::{Op, Refusal, Shadow, allocations};
use crate::graph::store::{
    Allocation, CommandId, ContextId, Detail, Flags, Handle, IfTaken, IndirectAccess, NewObject, Slot, Token,
};
use crate::graph::timeline::Proof;
use crate::rules::Kind;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Free {
    pub kind: Kind,
    pub context: Handle,
    pub address: usize,
    /// The function that frees it without waiting, or 0 if there is none.
    pub function: usize,
    /// It waits for the commands that use the memory.
    pub blocks: bool,
}

/// How far an allocation may be used by several parties at once.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    CoarseGrained,
    FineGrained,
    Atomics,
}

impl Graph {
    /// `reached_by` is the kind of indirect access that reaches it, which also tells SVM from USM.
    pub fn allocate(
        &self,
        op: &mut Op,
        context: Handle,
        range: Range<usize>,
        reached_by: IndirectAccess,
        sharing: Sharing,
    ) {
        self.with_object(context, op, |context, op, parent| {
            if context.store[parent].is_deleted() {
                return;
            }
            while let Some(earlier) = context.store.displace_allocation(&range) {
                // If it is still owned, a function that we do not know has freed it.
                if context.store[earlier].is_owned() {
                    context.disown(op, earlier);
                }
            }
            let kind = if reached_by == IndirectAccess::SVM { Kind::Svm } else { Kind::Usm };
            let flags = match sharing {
                Sharing::CoarseGrained => Flags::empty(),
                Sharing::FineGrained => Flags::FINE_GRAINED,
                Sharing::Atomics => Flags::FINE_GRAINED | Flags::HAS_ATOMICS,
            };
            let new = NewObject {
                handle: range.start,
                kind,
                parent: Some(parent),
                bytes: range.len() as u64,
                flags,
                function: None,
            };
            let allocation =
                Allocation { reached_by, made_after: context.timeline.last_serial(), free_function: 0, freed_by: None };
            context.add(op, new, Some(Box::new(Detail::Allocation(allocation))), IfTaken::Displace);
        });
    }

    /// Before the driver sees the free. If that waits for commands, returns what `after_blocking_free` needs.
    pub fn free(&self, op: &mut Op, free: Free) -> Option<Token> {
        self.with_object(free.context, op, |context, op, _| {
            let slot = allocations::judge_free(context, op, free.kind, free.address)?;
            context.free(op, slot, free)
        })?
    }

    /// The commands that could use the memory have ended.
    pub fn after_blocking_free(&self, op: &mut Op, allocation: Token) {
        self.with_context(allocation.context, op, |context, op| {
            context.checks.wait_ended(&context.shadow, op);
            context.synchronized(op, Proof::Notice);
            if let Some(slot) = context.store.resolve(allocation.object) {
                context.complete_users_of(op, slot, Proof::Notice);
            }
            let timeline = &context.timeline;
            if timeline.has_unbounded_commands() {
                let possible_users = timeline.pending().filter(|&id| timeline[id].reaches_any_memory()).collect();
                context.complete_each(op, possible_users, Proof::Lost);
            }
        });
    }

    pub fn is_freed(&self, op: &mut Op, context: Handle, address: usize) -> bool {
        let allocation = self.with_object(context, op, |context, _, _| {
            context.store.allocation_at(address).map(|slot| context.store[slot].is_owned())
        });
        allocation.flatten() == Some(false)
    }

    /// The callback of a queued free is about to run, and the memory is the application's to free.
    pub fn free_callback_runs(&self, op: &mut Op, ticket: Ticket, pointers: &[usize]) {
        self.with_context(ticket.context, op, |context, op| {
            context.synchronized(op, Proof::Notice);
            context.complete(op, ticket.command, Proof::Notice);
            context.excuse_from_leak(pointers, false);
        });
    }

    pub(super) fn judge_foreign_free(&self, op: &mut Op, kind: Kind, address: usize) {
        let mut is_known = false;
        self.with_each_context(op, |context, op| {
            if let Some(slot) = context.store.live_allocation_at(address).filter(|_| !is_known) {
                is_known = true;
                allocations::report_free_in_other_context(&context.store, op, slot);
                context.disown(op, slot);
            }
        });
        if !is_known && !self.process().unseen.may_exist(None) {
            self.with_context(ContextId::NONE, op, |context, op| {
                allocations::report_unknown_free(&context.store, op, kind, address)
            });
        }
    }
}

impl Context {
    fn free(&mut self, op: &mut Op, slot: Slot, free: Free) -> Option<Token> {
        self.store[slot].allocation_mut()?.free_function = free.function;
        self.checks.last_release(&self.shadow, op, self.shadow.store.object(slot));
        let is_busy = self.store[slot].work + self.store[slot].children > 0;
        let may_be_in_use = is_busy || self.timeline.has_unbounded_commands();
        let must_wait = free.blocks && may_be_in_use;
        if may_be_in_use && !free.blocks {
            self.checks.freed(&self.shadow, op, slot);
        }
        if must_wait {
            let users = self.timeline.users_of_family(&self.store, slot);
            users.iter().for_each(|&id| self.checks.flushed(&self.shadow, op, self.shadow.timeline[id].list));
            self.checks.wait_begins(&self.shadow, op, users.iter().copied(), [].into_iter());
        }
        let can_defer = free.function != 0 && !must_wait;
        let is_postponed = can_defer && is_busy && self.store.process.settings.skips;
        self.store[slot].flags.set(Flags::FREE_POSTPONED, is_postponed);
        if is_postponed || can_defer && !is_busy && self.offer_to_quarantine(op, slot) {
            op.refusal = Some(Refusal::Deferred);
        }
        let token = self.store.token(slot);
        self.disown(op, slot);
        must_wait.then_some(token)
    }

    /// The last holder of a freed allocation has gone.
    pub(super) fn make_postponed_free(&mut self, op: &mut Op, slot: Slot) {
        // A free needs a context that the application still owns.
        if self.store[slot].has(Flags::FREE_POSTPONED) && !self.store.is_released && !self.offer_to_quarantine(op, slot)
        {
            let Shadow { store, quarantine, .. } = &mut self.shadow;
            quarantine.free_now(store, slot, &mut op.due);
        }
        self.store[slot].flags -= Flags::FREE_POSTPONED;
    }

    /// We lose track of a command that may still run, so the memory that it uses is never freed.
    #[cold]
    pub(super) fn cancel_postponed_frees(&mut self, id: CommandId) {
        let Shadow { store, timeline, .. } = &mut self.shadow;
        for held in timeline[id].held() {
            let postponed = store.lineage(held).find(|&slot| store[slot].has(Flags::FREE_POSTPONED));
            if let Some(allocation) = postponed {
                store[allocation].flags -= Flags::FREE_POSTPONED;
            }
        }
    }

    /// The command `by` frees `pointers` when its turn comes, or leaves that to a callback.
    #[cold]
    pub(super) fn enqueue_frees(&mut self, op: &mut Op, by: CommandId, pointers: &[usize], by_callback: bool) {
        if by_callback {
            return self.excuse_from_leak(pointers, true);
        }
        for &address in pointers {
            let Some(slot) = self.store.live_allocation_from(address) else { continue };
            self.checks.last_release(&self.shadow, op, self.shadow.store.object(slot));
            self.set_freed_by(slot, Some(by));
            self.checks.free_enqueued(&self.shadow, op, slot, by);
            self.disown(op, slot);
        }
    }

    pub(super) fn take_back_frees(&mut self, op: &mut Op, by: CommandId, pointers: &[usize]) {
        self.excuse_from_leak(pointers, false);
        let held: Vec<_> = self.timeline.get(by).into_iter().flat_map(|command| command.held()).collect();
        for slot in held {
            if self.queued_free(slot) == Some(by) {
                self.revive(op, slot);
                self.store[slot].history = Default::default();
                self.set_freed_by(slot, None);
            }
        }
    }

    fn set_freed_by(&mut self, slot: Slot, by: Option<CommandId>) {
        if let Some(allocation) = self.store[slot].allocation_mut() {
            allocation.freed_by = by;
        }
    }

    /// Memory is no leak while the callback that will free it has not run.
    pub(super) fn excuse_from_leak(&mut self, pointers: &[usize], is_excused: bool) {
        for &address in pointers {
            if let Some(slot) = self.store.live_allocation_at(address) {
                self.store[slot].flags.set(Flags::NO_LEAK, is_excused);
            }
        }
    }
}
