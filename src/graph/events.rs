//! Waits for events, and user events: `abandoned-user-event`.

use super::commands::{Proof, Ticket};
use super::object::{Detail, Id, Slot, Token, flag};
use super::{Graph, Handle, Op, Tx, story};
use crate::record::Fact;
use crate::rules::{Kind, Rule};

/// An event that a thread waits for. It is resolved before the wait, as a callback may release it meanwhile.
#[derive(Clone, Copy)]
pub struct Wait {
    event: Token,
    command: Ticket,
}

impl Graph {
    pub fn before_wait(&self, op: &mut Op, event: Handle) -> Option<Wait> {
        self.with_object(event, op, |tx, slot| {
            (tx.d[slot].kind == Kind::Event && !tx.d[slot].is_deleted()).then(|| {
                tx.hold(slot);
                tx.trim_quarantine();
                let command = tx.d.timeline.at(tx.d[slot].command).unwrap_or_default();
                Wait { event: tx.d.token(slot), command: Ticket { domain: tx.d.id, command, queue: Id::default() } }
            })
        })?
    }

    /// `proof` is `None` if the driver refused to wait.
    pub fn after_wait(&self, op: &mut Op, wait: Wait, proof: Option<Proof>) {
        self.with(wait.event.domain, op, |tx| {
            if let Some(proof) = proof {
                tx.synchronized(proof);
                tx.complete(wait.command.command, proof);
                tx.d[wait.event.id.slot].flags |= if proof == Proof::Wait { flag::WAITED_FOR } else { 0 };
            }
            tx.drop_hold(wait.event.id.slot);
        });
    }

    /// A query has shown that the event's command has ended.
    pub fn event_ended(&self, op: &mut Op, event: Handle, proof: Proof) {
        self.with_object(event, op, |tx, slot| tx.end_event(slot, proof));
    }

    /// Before the driver sees it, as callbacks that it starts may release the event.
    pub fn set_user_event(&self, op: &mut Op, event: Handle, is_error: bool) {
        self.with_object(event, op, |tx, slot| {
            if is_error && tx.d[slot].has(flag::UNSET_USER_EVENT) {
                tx.doom_waiters(slot);
            }
            tx.close_user_event(slot);
            if !is_error {
                tx.judge_frees_let_go();
            }
        });
    }
}

impl Tx<'_> {
    pub(super) fn end_event(&mut self, slot: Slot, proof: Proof) {
        if self.d[slot].kind != Kind::Event {
            return;
        }
        let command = self.d.timeline.at(self.d[slot].command);
        if command.is_some() || self.d[slot].has(flag::UNCOUNTED) {
            self.synchronized(proof);
            self.complete(command.unwrap_or_default(), proof);
        }
    }

    /// Keeps the record current, for the report after a hang. An event gets its cell with its first waiter.
    #[cold]
    pub(super) fn show_waiters(&mut self, slot: Slot) {
        self.d.timeline.gates += u32::from(self.d[slot].detail.is_none());
        let (event, host) = (&mut self.d[slot], self.graph.host);
        let fact = Fact::UnsetUserEvent { event: event.name(), site: event.created, waiters: event.work.into() };
        if let Detail::UnsetUserEvent(cell) =
            **event.detail.get_or_insert_with(|| Box::new(Detail::UnsetUserEvent(host.cell())))
        {
            cell.set(fact);
        }
    }

    pub(super) fn close_user_event(&mut self, slot: Slot) {
        self.d[slot].flags &= !flag::UNSET_USER_EVENT;
        if let Some(&Detail::UnsetUserEvent(cell)) = self.d[slot].detail.as_deref() {
            self.graph.host.free_cell(cell);
            self.d.timeline.gates -= 1;
            self.d[slot].detail = None;
        }
    }

    fn doom_waiters(&mut self, slot: Slot) {
        self.d[slot].flags |= flag::DOOMS_WAITERS;
        self.d.timeline.last_doomed = self.d.timeline.last_serial;
        self.excuse_pending_maps();
    }

    /// The last reference goes. The cell stays, so that a later hang still names the event.
    #[cold]
    pub(super) fn abandon_user_event(&mut self, slot: Slot) {
        if self.d[slot].work == 0 {
            return;
        }
        let waiting = self.d.runnable().into_iter().filter(|(_, command)| command.holds.contains(&slot));
        let sites: Vec<_> = waiting.map(|(_, command)| command.site).collect();
        let holders =
            self.d.timeline.pending().flat_map(|(_, command)| &command.holds).filter(|&&held| held == slot).count();
        let waiters = match sites.len() {
            0 if holders < self.d[slot].work as usize => "a thread waits".to_owned(),
            0 => return self.doom_waiters(slot),
            1 => "a command waits".to_owned(),
            count => format!("{count} commands wait"),
        };
        let (message, creation) =
            (format!("{} is released without a status while {waiters} on it", self.title(slot)), self.creation(slot));
        let draft = self.finding(Rule::AbandonedUserEvent, slot, message, "released").step(creation);
        let first = sites.first().map(|&site| story::step("a command that can now never run was enqueued", site));
        first.into_iter().fold(draft, |draft, step| draft.step(step)).report();
        self.doom_waiters(slot);
    }
}
