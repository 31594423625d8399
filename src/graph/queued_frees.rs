//! `clEnqueueSVMFree`, which frees in queue order, or leaves that to a callback.

use super::commands::{CommandId, Proof, Ticket};
use super::domain::ROOT;
use super::enqueue::Footprint;
use super::object::{Detail, Slot, flag};
use super::{Graph, Later, Op, Tx};
use crate::rules::Kind;
use std::sync::atomic::Ordering::Relaxed;

/// A queued free is taken to follow the users before these.
const REMEMBERED_USERS: usize = 16;

impl Graph {
    /// The callback of a queued free is about to run, and the memory is the application's to free.
    pub fn hand_to_callback(&self, op: &mut Op, ticket: Ticket, pointers: &[usize]) {
        self.with(ticket.domain, op, |tx| {
            tx.synchronized(Proof::Signal);
            tx.complete(ticket.command, Proof::Signal);
            tx.excuse_from_leak(pointers, false);
        });
    }
}

impl Tx<'_> {
    pub(super) fn queued_free(&self, slot: Slot) -> Option<CommandId> {
        if let Some(Detail::Allocation(allocation)) = self.d[slot].detail.as_deref() {
            allocation.freed_by
        } else {
            None
        }
    }

    /// Whether a user event holds the free back, so that a later command on `queue` can still come first.
    pub(super) fn may_overtake_free(&self, slot: Slot, queue: Slot) -> bool {
        self.queued_free(slot).is_some_and(|free| {
            let is_behind =
                self.d.timeline.get(free).is_some_and(|free| free.queue == queue && self.d.is_in_order(queue));
            !is_behind && self.d.is_gated(free)
        })
    }

    /// Whether `user` may still run when `free` does. If a user event holds back only the free, the
    /// application can wait for the user before it sets the event.
    pub(super) fn may_outlast(&self, user: CommandId, free: CommandId) -> bool {
        !self.d.is_ordered(user, free) && (!self.d.is_gated(free) || self.d.is_gated(user))
    }

    pub(super) fn note_use_of_allocations(&mut self, id: CommandId) {
        let Some((queue, holds)) = self.d.timeline.get(id).map(|command| (command.queue, command.holds.clone())) else {
            return;
        };
        let in_order = self.d.is_in_order(queue);
        for held in holds {
            let (object, timeline) = self.d.object_and_timeline(held);
            let Some(Detail::Allocation(allocation)) = object.detail.as_deref_mut() else { continue };
            allocation
                .users
                .retain(|&mut user| timeline.get(user).is_some_and(|user| !in_order || user.queue != queue));
            if allocation.users.len() == REMEMBERED_USERS {
                allocation.users.remove(0);
            }
            allocation.users.push(id);
        }
    }

    pub(super) fn gather_frees(&mut self, pointers: &[usize], by_callback: bool, print: &mut Footprint) {
        let is_certain = !by_callback && !self.graph.adopting.load(Relaxed) && self.d.id != ROOT;
        for &address in pointers.iter().filter(|&&address| address != 0) {
            match self.allocation_at(address) {
                Some(_) if by_callback => {}
                Some(slot) if (is_certain || self.d[slot].refs > 0) && self.is_freeable(slot, address) => {
                    self.gather(slot, print)
                }
                None if is_certain => self.op.later.push(Later::JudgeForeignFree(Kind::Svm, address)),
                _ => {}
            }
        }
    }

    /// The command `by` frees `pointers` when its turn comes.
    pub(super) fn free_in_order(&mut self, by: CommandId, pointers: &[usize], by_callback: bool) {
        if by_callback {
            return self.excuse_from_leak(pointers, true);
        }
        for &address in pointers {
            let Some(slot) = self.live_allocation_at(address).filter(|&slot| self.d[slot].handle == address) else {
                continue;
            };
            let Some(Detail::Allocation(allocation)) = self.d[slot].detail.as_deref_mut() else { continue };
            allocation.freed_by = Some(by);
            if !self.judge_queued_free(slot, by) && self.d.is_gated(by) {
                self.d.gated_frees.push((slot, by));
            }
            self.disown(slot);
        }
    }

    /// Returns whether there is a finding.
    fn judge_queued_free(&mut self, slot: Slot, by: CommandId) -> bool {
        let Some(Detail::Allocation(allocation)) = self.d[slot].detail.as_deref() else { return false };
        let findings = self.op.findings.len();
        if self.d[slot].children > 0 || allocation.users.iter().any(|&user| self.may_outlast(user, by)) {
            self.judge_busy_free(slot, Some(by));
        }
        self.op.findings.len() > findings
    }

    /// A user event has been set. The frees that it held back can now run under users that nobody waited for.
    pub(super) fn judge_frees_let_go(&mut self) {
        for (slot, by) in std::mem::take(&mut self.d.gated_frees) {
            if self.d.is_gated(by) {
                self.d.gated_frees.push((slot, by));
            } else if self.d.timeline.get(by).is_some() {
                self.judge_queued_free(slot, by);
            }
        }
    }

    pub(super) fn take_back_frees(&mut self, by: CommandId, pointers: &[usize]) {
        self.excuse_from_leak(pointers, false);
        for slot in self.d.timeline.get(by).map(|command| command.holds.clone()).unwrap_or_default() {
            if self.d[slot].kind.is_allocation() && self.d[slot].refs == 0 {
                self.d[slot].refs = 1;
                self.revive(slot);
                self.d[slot].history = Default::default();
                if let Some(Detail::Allocation(allocation)) = self.d[slot].detail.as_deref_mut() {
                    allocation.freed_by = None;
                }
            }
        }
    }

    /// Memory is no leak while the callback that will free it has not run.
    pub(super) fn excuse_from_leak(&mut self, pointers: &[usize], excused: bool) {
        for &address in pointers {
            if let Some(slot) = self.live_allocation_at(address) {
                self.d[slot].flags = self.d[slot].flags & !flag::NO_LEAK | if excused { flag::NO_LEAK } else { 0 };
            }
        }
    }
}
