//! Retires commands once the application could know that they have ended. Each is retired once, so the cost per
//! call is constant when spread over the calls.

use super::{Context, Graph, Ticket};
use crate::graph::checks::{Later, Op};
use crate::graph::store::{CommandId, ContextId, Flags, Handle, Slot};
use crate::graph::timeline::{Proof, Retired};
use crate::rules::Change;
use smallvec::SmallVec;

impl Graph {
    /// The command, and so all that it follows, may end unseen.
    pub fn lose_track_of(&self, op: &mut Op, ticket: Ticket) {
        self.with_context(ticket.context, op, |context, op| context.complete(op, ticket.command, Proof::Lost));
    }

    /// The commands of `context` have ended, or may end unseen.
    pub fn lose_track_of_commands(&self, op: &mut Op, context: Handle) {
        self.with_object(context, op, |context, op, _| context.lose_track_of_all(op));
    }

    /// Its signals, past and future, may be waited for through another API.
    pub fn export_semaphore(&self, op: &mut Op, semaphore: Handle) {
        self.with_object(semaphore, op, |context, op, slot| {
            context.store[slot].flags |= Flags::SHARED;
            context.complete_users_of(op, slot, Proof::Lost);
        });
    }

    /// A native kernel is about to run, so what it follows has ended.
    pub fn command_starts(&self, op: &mut Op, ticket: Ticket) {
        self.with_context(ticket.context, op, |context, op| context.start(op, ticket.command));
    }

    pub fn set_queue_order(&self, op: &mut Op, queue: Handle, in_order: bool) {
        self.with_object(queue, op, |context, op, slot| {
            let list = context.store[slot].queue().map(|queue| queue.commands);
            if let Some(list) = list.filter(|&list| context.timeline[list].in_order != in_order) {
                // The specification has such a change wait for the queue.
                context.lose_track_of_queue(op, slot);
                context.timeline.set_in_order(list, in_order);
            }
        });
    }
}

impl Context {
    /// The application has waited, or learnt in another way that something has ended.
    #[inline]
    pub(super) fn synchronized(&mut self, op: &mut Op, proof: Proof) {
        self.checks.synchronized(proof);
        if self.store.id == ContextId::NONE {
            op.later(Later::LoseTrackOfAllCommands);
        }
    }

    /// The application learns that the command has started, and so that all before it has ended.
    pub(super) fn start(&mut self, op: &mut Op, id: CommandId) {
        let Some(command) = self.timeline.get(id) else { return };
        let earlier = self.timeline.predecessors(command).collect();
        self.synchronized(op, Proof::Notice);
        self.complete_each(op, earlier, Proof::Notice);
    }

    /// Retires a command and all that must have ended before it. It does not recurse, as chains can be millions long.
    pub(super) fn complete(&mut self, op: &mut Op, mut id: CommandId, proof: Proof) {
        let mut awaited = SmallVec::<[CommandId; 8]>::new();
        loop {
            if let Some(command) = self.timeline.get(id) {
                let followed = self.timeline.queue_followed_by(command);
                loop {
                    let (next, command) = self.timeline.next_to_retire(id, followed);
                    // Otherwise it only waits for earlier commands of its queue, which are gone by now.
                    if !command.runs_alone {
                        awaited.extend(self.timeline.awaited_by(command));
                    }
                    self.retire(op, next, proof);
                    if next.slot == id.slot {
                        break;
                    }
                }
            }
            let Some(earlier) = awaited.pop() else { return };
            id = earlier;
        }
    }

    pub(super) fn complete_each(&mut self, op: &mut Op, commands: Vec<CommandId>, proof: Proof) {
        for id in commands {
            self.complete(op, id, proof);
        }
    }

    /// Retires the commands that use `slot`, or an object made from it.
    pub(super) fn complete_users_of(&mut self, op: &mut Op, slot: Slot, proof: Proof) {
        self.complete_each(op, self.timeline.users_of_family(&self.store, slot), proof);
    }

    /// Retires the commands of `queue` up to the one with the serial `last`.
    pub(super) fn complete_queue(&mut self, op: &mut Op, queue: Slot, last: u64, proof: Proof) {
        let Some(list) = self.store[queue].queue().map(|queue| queue.commands) else { return };
        while let Some(oldest) = self.timeline.oldest(list).filter(|oldest| oldest.serial <= last) {
            self.complete(op, oldest, proof);
        }
    }

    pub(super) fn lose_track_of_queue(&mut self, op: &mut Op, queue: Slot) {
        self.complete_queue(op, queue, u64::MAX, Proof::Lost);
    }

    pub(super) fn lose_track_of_all(&mut self, op: &mut Op) {
        self.complete_each(op, self.timeline.pending().collect(), Proof::Lost);
    }

    /// Retires one pending command, whatever it follows.
    #[inline(always)]
    pub(super) fn retire(&mut self, op: &mut Op, id: CommandId, proof: Proof) {
        let retired @ Retired { queue, event, holds, .. } = self.shadow.timeline.retire(id);
        if self.store.process.settings.observed {
            self.tell_completed(id, queue);
        }
        self.checks.retired(&self.shadow, op, &retired, proof);
        if proof == Proof::Lost {
            self.cancel_postponed_frees(id);
        }
        if let Some(event) = event {
            let is_proven =
                proof == Proof::Wait && !self.timeline.has_several_threads() && !self.timeline.may_be_aborted(id);
            let object = &mut self.store[event];
            object.command = None;
            object.flags |= if is_proven { Flags::WAITED_FOR } else { Flags::empty() };
            if object.drop_work_hold() {
                self.note_lost_hold(op, event);
            }
        }
        let mut left = 0..holds;
        while !left.is_empty()
            && let Some(held) = self.shadow.timeline.drop_holds(&mut self.shadow.store, id, &mut left)
        {
            self.note_lost_hold(op, held);
        }
        self.drop_work_hold(op, queue);
    }

    #[cold]
    fn tell_completed(&self, id: CommandId, queue: Slot) {
        self.store.process.host.changed(&Change::Completed { command: id.serial, queue: self.store[queue].name() });
    }
}
