//! What only `--audit-driver` asks of the graph.

use super::Graph;
use crate::graph::checks::Op;
use crate::graph::checks::audit::{CallbackKey, DestroyedInUse};
use crate::graph::store::{Flags, Handle, Token};

/// How many of a queue's events are asked about after a finish.
const ASKED_EVENTS: usize = 32;

impl Graph {
    /// Before the driver hears of the callback, as it may run it at once.
    pub fn await_callback(&self, op: &mut Op, object: Token, key: CallbackKey) {
        self.with_token(object, op, |context, op, slot| {
            context.checks.audit.await_callback(&context.shadow.store, op, slot, key);
        });
    }

    /// The callback runs, or the driver has refused it.
    pub fn stop_awaiting(&self, op: &mut Op, object: Token, key: CallbackKey) {
        self.with_context(object.context, op, |context, _| context.checks.audit.stop_awaiting(key));
    }

    pub fn is_owed_callbacks(&self, op: &mut Op) -> bool {
        let mut is_owed = false;
        self.with_each_context(op, |context, _| is_owed |= context.checks.audit.is_owed_callbacks(&context.store));
        is_owed
    }

    pub fn report_owed_callbacks(&self, op: &mut Op) {
        self.with_each_context(op, |context, op| context.checks.audit.report_owed_callbacks(&context.store, op));
    }

    /// The newest events that a finish of the queue would cover if it began now.
    pub fn pending_events(&self, op: &mut Op, queue: Handle) -> Vec<Token> {
        let events = self.with_object(queue, op, |context, _, slot| {
            let (store, timeline) = (&context.store, &context.timeline);
            let commands = timeline.newest_first(store[slot].queue()?.commands);
            let events = commands.filter(|&id| !timeline.may_be_aborted(id)).filter_map(|id| timeline[id].event);
            Some(events.filter(|&it| store[it].is_owned()).take(ASKED_EVENTS).map(|it| store.token(it)).collect())
        });
        events.flatten().unwrap_or_default()
    }

    /// The destructions in the context of `handle` that are too early if their event's command has yet to start.
    pub fn take_destructions(&self, op: &mut Op, handle: Handle) -> Vec<(Token, DestroyedInUse)> {
        let taken = self.with_object(handle, op, |context, _, _| {
            let with_token = |it: DestroyedInUse| (Token { context: context.shadow.store.id, object: it.event }, it);
            context.checks.audit.take_destructions().into_iter().map(with_token).collect()
        });
        taken.unwrap_or_default()
    }

    pub fn report_destroyed_in_use(&self, op: &mut Op, event: Token, destruction: DestroyedInUse, status: &str) {
        self.with_context(event.context, op, |context, op| destruction.report(&context.store, op, status));
    }

    /// Keeps an event that the application owns valid until `unpin_event`, whatever other threads release. A retain
    /// could come too late.
    pub fn pin_event(&self, op: &mut Op, event: Token) -> Option<Handle> {
        self.with_token(event, op, |context, _, slot| {
            let object = &context.shadow.store[slot];
            let is_counted = object.is_owned() && !object.has(Flags::UNCOUNTED);
            is_counted.then_some(object.handle).inspect(|&handle| context.checks.audit.pin(handle))
        })?
    }

    /// Returns whether the caller must make the application's last release, which has come meanwhile.
    pub fn unpin_event(&self, op: &mut Op, event: Token, handle: Handle) -> bool {
        self.with_context(event.context, op, |context, _| context.checks.audit.unpin(handle))
    }
}
