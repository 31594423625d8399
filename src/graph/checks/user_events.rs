//! `abandoned-user-event`, and the unset user events that the report of a hang names.

use super::{Op, Shadow};
use crate::graph::explain::{step, title};
use crate::graph::store::{Flags, ObjectRef, Slot};
use crate::rules::Rule;
use crate::rules::live::{Cell, Fact};
use rustc_hash::FxHashMap;

/// The cell of each unset user event that has had a waiter. An abandoned one keeps it, so that a later hang names it.
#[derive(Default)]
pub struct UserEvents(FxHashMap<Slot, &'static Cell>);

impl UserEvents {
    pub fn waiters_changed(&mut self, shadow: &Shadow, slot: Slot) {
        let (event, host) = (&shadow.store[slot], shadow.store.process.host);
        let fact = Fact::UnsetUserEvent { event: event.name(), site: event.created, waiters: event.work.into() };
        self.0.entry(slot).or_insert_with(|| host.cell()).set(fact);
    }

    /// The object is set or deleted.
    #[inline]
    pub fn closed(&mut self, shadow: &Shadow, slot: Slot) {
        if !self.0.is_empty() {
            self.free_cell(shadow, slot);
        }
    }

    #[inline(never)]
    fn free_cell(&mut self, shadow: &Shadow, slot: Slot) {
        if let Some(cell) = self.0.remove(&slot) {
            shadow.store.process.host.free_cell(cell);
        }
    }
}

#[inline]
pub fn last_release(shadow: &Shadow, op: &mut Op, object: ObjectRef) {
    if object.has(Flags::UNSET_USER_EVENT) && object.work > 0 {
        report_waiters(shadow, op, object.slot);
    }
}

#[cold]
fn report_waiters(Shadow { store, timeline, .. }: &Shadow, op: &mut Op, slot: Slot) {
    let mut commands = timeline.users_of(store, slot);
    let holds = commands.iter().flat_map(|&id| timeline[id].held()).filter(|&held| held == slot).count();
    commands.retain(|&id| !timeline[id].never_runs);
    let waiters = match commands.len() {
        0 if holds < store[slot].work as usize => "a thread waits".to_owned(),
        0 => return,
        1 => "a command waits".to_owned(),
        count => format!("{count} commands wait"),
    };
    let message = format!("{} is released without a status while {waiters} on it", title(store, slot));
    let first = commands.first().map(|&id| step("a command that can now never run was enqueued", timeline[id].site));
    op.report(op.finding(store, Rule::AbandonedUserEvent, slot, message, "released").creation_of(slot).steps(first));
}
