//! Retires commands once the application could know that they have ended. Each is retired once, so the cost per
//! call is constant when spread over the calls.

use super::{Command, CommandId, Place, Ticket};
use crate::graph::domain::{Domain, ROOT};
use crate::graph::object::{Id, NO_SLOT, Slot, flag};
use crate::graph::{Graph, Handle, Later, Op, Tx};
use crate::trace::Change;
use smallvec::SmallVec;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// How the application learnt that a command has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    /// A finish, a wait or a blocking read: the driver must now report the command as ended.
    Wait,
    /// A blocking write, which by older texts only frees its source, or a blocking map for one.
    Upload,
    /// A callback or a query.
    Signal,
    /// It ended abnormally, or the layer lost track of it. Nothing is checked.
    None,
}

impl Graph {
    /// Stands for all that is on `queue` now, for `finished`.
    pub fn before_finish(&self, op: &mut Op, queue: Handle) -> Option<Ticket> {
        self.with_object(queue, op, |tx, slot| {
            tx.trim_quarantine();
            let command = CommandId { place: NO_SLOT, serial: tx.d.timeline.last_serial };
            Ticket { domain: tx.d.id, command, queue: tx.d.id_of(slot) }
        })
    }

    pub fn finished(&self, op: &mut Op, ticket: Ticket, proof: Proof) {
        self.with(ticket.domain, op, |tx| {
            tx.synchronized(proof);
            while let Some(oldest) = tx.oldest(ticket.queue).filter(|oldest| oldest.serial <= ticket.command.serial) {
                tx.complete(oldest, proof);
            }
        });
    }

    /// The command, and so all that it follows, may end unseen.
    pub fn lose_track_of(&self, op: &mut Op, ticket: Ticket) {
        self.with(ticket.domain, op, |tx| tx.lose_track_of(ticket.command));
    }

    /// The commands of `context` have ended, or may end unseen.
    pub fn lose_track_of_commands(&self, op: &mut Op, context: Handle) {
        self.with_object(context, op, |tx, _| tx.complete_where(Proof::None, |_, _| true));
    }

    /// Its signals, past and future, may be waited for through another API.
    pub fn export_semaphore(&self, op: &mut Op, semaphore: Handle) {
        self.with_object(semaphore, op, |tx, slot| {
            tx.d[slot].flags |= flag::PINNED;
            tx.complete_users_of(slot, Proof::None);
        });
    }

    pub fn set_queue_order(&self, op: &mut Op, queue: Handle, in_order: bool) {
        self.with_object(queue, op, |tx, slot| {
            if tx.d.queue(slot).is_some() {
                tx.d.queue_mut(slot).in_order = in_order;
            }
        });
    }

    /// The application has waited for something that we cannot place, which may have covered any command.
    pub(in crate::graph) fn forget_commands(&self, op: &mut Op) {
        self.all_domains().for_each(|domain| self.with(domain, op, |tx| tx.complete_where(Proof::None, |_, _| true)));
    }
}

impl Tx<'_> {
    #[inline(always)]
    pub(in crate::graph) fn drop_hold(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        object.work -= 1;
        if object.has(flag::UNSET_USER_EVENT | flag::BACKLOGGED) {
            self.note_dropped_hold(slot);
        } else if object.is_unheld() {
            self.delete(slot);
        }
    }

    #[cold]
    #[inline(never)]
    fn note_dropped_hold(&mut self, slot: Slot) {
        if self.d[slot].has(flag::UNSET_USER_EVENT) {
            self.show_waiters(slot);
        }
        if self.d[slot].work == 0 && self.d[slot].refs == 0 {
            self.count_out_of_backlog(slot);
            self.delete_if_unheld(slot);
        }
    }

    fn oldest(&self, queue: Id) -> Option<CommandId> {
        self.d.timeline.at(self.d.queue(self.d.resolve(queue)?)?.head)
    }

    #[inline(always)]
    pub(in crate::graph) fn synchronized(&mut self, proof: Proof) {
        self.d.tallies.synchronizations += u64::from(proof != Proof::Upload);
        if self.d.id == ROOT {
            self.op.later.push(Later::ForgetCommands);
        }
    }

    /// Retires a command and all that must have ended before it. A loop, as chains can be millions long.
    pub(in crate::graph) fn complete(&mut self, id: CommandId, proof: Proof) {
        let mut open = SmallVec::<[CommandId; 8]>::from_slice(&[id]);
        while let Some(id) = open.pop() {
            let Some(command) = self.d.timeline.get(id) else { continue };
            let (slot, follows_all) = (command.queue, command.follows_all);
            if self.graph.pending_is_current.load(Relaxed) && self.graph.pending_is_current.swap(false, SeqCst) {
                self.graph.host.outdate_pending();
            }
            let queue = self.d.queue_mut(slot);
            let mut place = if follows_all || queue.in_order { queue.head } else { id.place };
            loop {
                let next = self.retire(place, proof, &mut open);
                if std::mem::replace(&mut place, next) == id.place {
                    break;
                }
            }
        }
    }

    /// Retires a command that may still run. A postponed free that waits for it is never made.
    pub(in crate::graph) fn lose_track_of(&mut self, id: CommandId) {
        self.d.timeline.is_guessing = true;
        self.complete(id, Proof::None);
        self.d.timeline.is_guessing = false;
    }

    pub(in crate::graph) fn lose_track_of_queue(&mut self, queue: Id) {
        while let Some(oldest) = self.oldest(queue) {
            self.lose_track_of(oldest);
        }
    }

    pub(in crate::graph) fn complete_where(&mut self, proof: Proof, is_done: impl Fn(&Domain, &Command) -> bool) {
        let done = self.d.timeline.pending().filter(|(_, command)| is_done(self.d, command)).map(|(id, _)| id);
        done.collect::<Vec<_>>().into_iter().for_each(|id| self.complete(id, proof));
    }

    /// Retires the commands that use `slot`, or an object made from it.
    pub(in crate::graph) fn complete_users_of(&mut self, slot: Slot, proof: Proof) {
        let id = self.d.id_of(slot);
        let last_user = self.d.timeline.at(self.d[slot].command);
        if let Some(last) =
            last_user.filter(|&last| self.d.timeline.get(last).is_some_and(|last| last.holds.contains(&slot)))
        {
            self.complete(last, proof);
        }
        if self.d.resolve(id).is_some_and(|slot| self.d[slot].work + self.d[slot].children > 0) {
            self.complete_where(proof, |d, command| command.uses(d, slot));
        }
    }

    /// Takes back a command that the driver refused.
    pub(in crate::graph) fn withdraw(&mut self, id: CommandId) {
        if let Some(&Command { queue, barrier, .. }) = self.d.timeline.get(id) {
            if self.d.queue_mut(queue).barrier == id {
                self.d.queue_mut(queue).barrier = barrier;
            }
            self.retire(id.place, Proof::None, &mut SmallVec::new());
        }
    }

    /// Adds the pending commands that it followed to `open`, and returns the place of the next in its queue.
    #[inline(always)]
    fn retire(&mut self, place: Place, proof: Proof, open: &mut SmallVec<[CommandId; 8]>) -> Place {
        let Domain { objects, timeline, .. } = &mut *self.d;
        let command = &timeline.commands[place as usize];
        let Command { serial, queue: queue_slot, previous, next, event, barrier, .. } = *command;
        if timeline.get(barrier).is_some() {
            open.push(barrier);
        }
        for &earlier in &command.after {
            if timeline.get(earlier).is_some() {
                open.push(earlier);
            }
        }
        let queue = objects[queue_slot as usize].as_queue();
        queue.len -= 1;
        match timeline.commands.get_mut(previous as usize) {
            Some(previous) => previous.next = next,
            None => queue.head = next,
        }
        match timeline.commands.get_mut(next as usize) {
            Some(next) => next.previous = previous,
            None => queue.tail = previous,
        }
        let command = &mut timeline.commands[place as usize];
        command.serial = 0;
        let has_host_effects = command.host.is_some();
        timeline.vacant.push(place);
        let is_doomed = serial <= timeline.last_doomed;
        let is_proven = proof == Proof::Wait && !timeline.has_several_threads && !is_doomed;
        self.tell(|d| Change::Completed { command: serial, queue: d[queue_slot].name() });
        if has_host_effects {
            self.retire_host_effects(place, proof != Proof::None && !is_doomed);
        }
        if let Some(object) = self.d.objects.get_mut(event as usize) {
            object.command = NO_SLOT;
            object.flags |= if is_proven { flag::WAITED_FOR } else { 0 };
            self.drop_hold(event);
        }
        for &held in &std::mem::take(&mut self.d.timeline.commands[place as usize].holds) {
            self.drop_hold(held);
        }
        self.drop_hold(queue_slot);
        next
    }

    #[cold]
    #[inline(never)]
    fn retire_host_effects(&mut self, place: Place, ran: bool) {
        let command = &mut self.d.timeline.commands[place as usize];
        let (Some(effects), &mut Command { site, subject, queue, .. }) = (command.host.take(), command) else { return };
        let target = self.d.resolve(subject).unwrap_or(queue);
        self.settle_host_effects(&effects, site, target, ran);
    }
}
