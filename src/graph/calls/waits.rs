//! Waits for queues and events, and user events.

use super::{Context, Graph};
use crate::graph::checks::{Later, Op, Shadow};
use crate::graph::store::{CommandId, Flags, Handle, QueueSlot, Slot, Token};
use crate::graph::timeline::Proof;
use crate::rules::Kind;

/// All that was on a queue when a thread began to wait for it.
#[derive(Clone, Copy)]
pub struct Finish {
    queue: Token,
    last_serial: u64,
}

/// An event that a thread waits for. It is resolved before the wait, as a callback may release it meanwhile.
#[derive(Clone, Copy)]
pub struct Wait {
    event: Token,
    command: Option<CommandId>,
}

impl Graph {
    pub fn flush(&self, op: &mut Op, queue: Handle) {
        self.with_object(queue, op, Context::flush);
    }

    pub fn before_finish(&self, op: &mut Op, queue: Handle) -> Option<Finish> {
        self.with_object(queue, op, |context, op, slot| {
            context.checks.before_wait(&context.shadow, op);
            if let Some(list) = context.flush(op, slot) {
                context.checks.wait_begins(
                    &context.shadow,
                    op,
                    context.shadow.timeline.last_commands(list),
                    [].into_iter(),
                );
            }
            context.trim_quarantine(op);
            Finish { queue: context.store.token(slot), last_serial: context.timeline.last_serial() }
        })
    }

    pub fn after_finish(&self, op: &mut Op, finish: Finish, proof: Proof) {
        self.with_token(finish.queue, op, |context, op, queue| {
            context.checks.wait_ended(&context.shadow, op);
            context.synchronized(op, proof);
            context.complete_queue(op, queue, finish.last_serial, proof);
        });
    }

    pub fn before_wait(&self, op: &mut Op, event: Handle) -> Option<Wait> {
        self.with_object(event, op, |context, op, slot| {
            if context.store[slot].kind != Kind::Event || context.store[slot].is_deleted() {
                return None;
            }
            context.store[slot].work += 1;
            if context.store[slot].has(Flags::UNSET_USER_EVENT) {
                context.checks.waiters_changed(&context.shadow, slot);
            }
            context.checks.before_wait(&context.shadow, op);
            context.trim_quarantine(op);
            Some(Wait { event: context.store.token(slot), command: context.timeline.at(context.store[slot].command) })
        })?
    }

    /// After `before_wait` for each event of one call.
    pub fn begin_wait(&self, op: &mut Op, waits: &[Wait]) {
        let Some(first) = waits.first().map(|wait| wait.event.context) else { return };
        self.with_context(first, op, |Context { shadow, checks, .. }, op| {
            let waits = waits.iter().filter(|wait| wait.event.context == first);
            let commands =
                waits.clone().filter_map(|wait| wait.command).filter(|&id| shadow.timeline.get(id).is_some());
            commands.clone().for_each(|id| checks.flushed(shadow, op, shadow.timeline[id].list));
            checks.wait_begins(shadow, op, commands, waits.map(|wait| wait.event.object.slot));
        });
    }

    /// `proof` is `None` if the driver refused to wait.
    pub fn after_wait(&self, op: &mut Op, wait: Wait, proof: Option<Proof>) {
        self.with_token(wait.event, op, |context, op, event| {
            context.checks.wait_ended(&context.shadow, op);
            if let Some(proof) = proof {
                context.synchronized(op, proof);
                if let Some(command) = wait.command {
                    context.complete(op, command, proof);
                }
                if proof == Proof::Wait {
                    context.store[event].flags |= Flags::WAITED_FOR;
                }
            }
            context.drop_work_hold(op, event);
        });
    }

    /// Whether a query of the event's status must be told to `polled`, with its stack.
    pub fn watches_polls(&self, op: &mut Op, event: Handle) -> bool {
        let watches = self.with_object(event, op, |context, op, slot| {
            context.command_of(slot).is_some_and(|id| context.checks.watches_polls(context, op, id))
        });
        watches == Some(true)
    }

    pub fn polled(&self, op: &mut Op, event: Handle, has_ended: bool) {
        self.with_object(event, op, |context, op, slot| {
            context.command_of(slot).inspect(|&id| context.checks.polled(&context.shadow, op, id, has_ended))
        });
    }

    /// Whether `event_ended` would change anything.
    pub fn may_be_pending(&self, op: &mut Op, event: Handle) -> bool {
        let may_be = self.with_object(event, op, |context, _, slot| {
            context.command_of(slot).is_some() || context.store[slot].has(Flags::UNCOUNTED)
        });
        may_be == Some(true)
    }

    /// A query or a callback has shown that the event's command runs.
    pub fn event_runs(&self, op: &mut Op, event: Handle) {
        self.with_object(event, op, |context, op, slot| context.command_of(slot).map(|id| context.start(op, id)));
    }

    /// A query has shown that the event's command has ended.
    pub fn event_ended(&self, op: &mut Op, event: Handle, proof: Proof) {
        self.with_object(event, op, |context, op, slot| context.end_event(op, slot, proof));
    }

    /// Before the driver sees it, as callbacks that it starts may release the event.
    pub fn set_user_event(&self, op: &mut Op, event: Handle, is_error: bool) {
        self.with_object(event, op, |context, op, slot| {
            if !context.store[slot].has(Flags::UNSET_USER_EVENT) {
                return;
            }
            if is_error {
                context.fail_user_event(slot);
            }
            context.checks.before_wait(&context.shadow, op);
            let Shadow { store, timeline, .. } = &mut context.shadow;
            timeline.set_blocking(store, slot, false);
            store[slot].flags -= Flags::UNSET_USER_EVENT;
            let unblocked = timeline.unblock(store.id_of(slot));
            context.checks.user_event_set(&context.shadow, op, slot, is_error, &unblocked);
        });
    }
}

impl Context {
    /// Returns the queue's commands, if it is a queue.
    #[inline]
    pub(super) fn flush(&mut self, op: &mut Op, queue: Slot) -> Option<QueueSlot> {
        let list = self.store[queue].queue()?.commands;
        self.checks.flushed(&self.shadow, op, list);
        Some(list)
    }

    fn command_of(&self, event: Slot) -> Option<CommandId> {
        self.timeline.at(self.store[event].command).filter(|_| self.store[event].kind == Kind::Event)
    }

    fn trim_quarantine(&mut self, op: &mut Op) {
        let Shadow { store, quarantine, .. } = &mut self.shadow;
        quarantine.trim(store, &mut op.due);
    }

    pub(super) fn end_event(&mut self, op: &mut Op, slot: Slot, proof: Proof) {
        let event = &self.store[slot];
        let command = self.timeline.at(event.command);
        if event.kind == Kind::Event && (command.is_some() || event.has(Flags::UNCOUNTED)) {
            self.checks.before_wait(&self.shadow, op);
            self.synchronized(op, proof);
            self.complete_each(op, Vec::from_iter(command), proof);
        }
    }

    /// The new command `id` has an unset user event in its wait list.
    #[cold]
    pub(super) fn note_blocked_command(&mut self, op: &mut Op, id: CommandId) {
        // From now until the event is set, the specification leaves any release but an event's undefined.
        if !self.timeline.has_blocked_commands() {
            op.later(Later::DrainBeforeBlocking);
        }
        let events: Vec<_> =
            self.timeline[id].held().filter(|&held| self.store[held].has(Flags::UNSET_USER_EVENT)).collect();
        for event in events {
            let Shadow { store, timeline, .. } = &mut self.shadow;
            timeline.set_blocking(store, event, true);
            self.checks.waiters_changed(&self.shadow, event);
        }
    }

    #[cold]
    pub(super) fn note_lost_waiter(&mut self, event: Slot) {
        let Shadow { store, timeline, .. } = &mut self.shadow;
        if store[event].work == 0 {
            timeline.set_blocking(store, event, false);
        }
        self.checks.waiters_changed(&self.shadow, event);
    }

    /// The event is set to an error or abandoned.
    #[cold]
    pub(super) fn fail_user_event(&mut self, event: Slot) {
        let Shadow { store, timeline, .. } = &mut self.shadow;
        timeline.fail_user_event(store, event);
        self.checks.user_event_failed(&self.shadow);
    }
}
