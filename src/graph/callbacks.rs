//! What callbacks hold, and what their running proves.

use super::commands::Proof;
use super::domain::ROOT;
use super::object::{Slot, Token, flag};
use super::{Graph, Handle, Op, Tx, story};
use crate::rules::{Kind, Rule, SiteId};

impl Graph {
    /// An event or a program exists until its callback has run. Pair this with `callback_returned`.
    pub fn expect_callback(&self, op: &mut Op, handle: Handle) -> Option<Token> {
        self.with_object(handle, op, |tx, slot| {
            (!tx.d[slot].is_deleted()).then(|| {
                tx.d[slot].children += 1;
                tx.d.token(slot)
            })
        })?
    }

    pub fn event_callback_runs(&self, op: &mut Op, event: Token, proof: Proof) {
        self.with_token(event, op, |tx, slot| tx.end_event(slot, proof));
    }

    pub fn callback_returned(&self, op: &mut Op, object: Token) {
        self.with_token(object, op, |tx, slot| tx.drop_child_hold(slot));
    }

    pub fn token(&self, op: &mut Op, handle: Handle) -> Option<Token> {
        self.with_object(handle, op, |tx, slot| tx.d.token(slot))
    }

    /// The application will see when the driver deletes this object.
    pub fn expect_destructor(&self, op: &mut Op, object: Token) {
        self.with_token(object, op, |tx, slot| tx.d[slot].flags |= flag::HAS_DESTRUCTOR);
    }

    /// The driver deletes the object. If `is_seen`, the application learns that its commands have ended.
    pub fn destructor_runs(&self, op: &mut Op, object: Token, is_seen: bool) {
        self.with(object.domain, op, |tx| {
            tx.d.quarantine.awaited.remove(&object.id);
            let Some(slot) = tx.d.resolve(object.id).filter(|&slot| !tx.d[slot].is_deleted()) else { return };
            match tx.reason_to_live(slot).filter(|_| tx.d.id != ROOT) {
                // The audit's own callback tells it.
                Some(_) if is_seen && self.settings.audits && tx.d[slot].kind != Kind::Program => {}
                Some(reason) => {
                    let message = format!("the driver destroys {} while {reason}", tx.title(slot));
                    let verb = if is_seen { "its destructor callback was registered" } else { "returned" };
                    tx.finding(Rule::DriverEarlyDestruction, slot, message, verb).story_of(slot).report();
                }
                None if is_seen => {
                    tx.synchronized(Proof::Signal);
                    tx.complete_users_of(slot, Proof::Signal);
                }
                None => {}
            }
        });
    }

    pub fn report_repeated_callback(&self, op: &mut Op, object: Token) {
        self.with_token(object, op, |tx, slot| {
            let message = format!("a callback of {} runs a second time", tx.title(slot));
            tx.finding(Rule::DriverRepeatedCallback, slot, message, "registered").story_of(slot).report();
        });
    }

    /// `call` blocks, inside a callback of `object` that was registered at `site`.
    #[cold]
    pub fn report_blocking_call(&self, op: &mut Op, call: &str, object: Token, site: SiteId) {
        self.with_token(object, op, |tx, slot| {
            let message = format!("{call} may block, and is called inside a callback of {}", tx.title(slot));
            tx.finding(Rule::BlockingCallInCallback, slot, message, "blocked")
                .step(story::step("the callback was registered", site))
                .report();
        });
    }

    fn with_token<T>(&self, token: Token, op: &mut Op, work: impl FnOnce(&mut Tx, Slot) -> T) -> Option<T> {
        self.with(token.domain, op, |tx| tx.d.resolve(token.id).map(|slot| work(tx, slot)))
    }
}

impl Tx<'_> {
    /// Why deleting the object now is provably too early.
    fn reason_to_live(&self, slot: Slot) -> Option<String> {
        if self.d[slot].refs > 0 {
            return Some("the application owns it".to_owned());
        }
        // The specification names only these as holders.
        let holds = |child: Kind| match self.d[slot].kind {
            Kind::Context => matches!(child, Kind::Queue | Kind::Buffer | Kind::Image | Kind::Pipe),
            _ => matches!(child, Kind::SubBuffer | Kind::Kernel),
        };
        let is_owned_child =
            |&child: &Slot| self.d[child].parent == slot && self.d[child].refs > 0 && holds(self.d[child].kind);
        if let Some(child) = (self.d[slot].children > 0).then(|| self.d.alive().find(is_owned_child)).flatten() {
            return Some(format!("the application owns {}", self.title(child)));
        }
        let last = self
            .d
            .timeline
            .get(self.d.timeline.at(self.d[slot].command)?)
            .filter(|command| command.holds.contains(&slot))?;
        let is_shut = |&&held: &&Slot| {
            self.d[held].flags & (flag::UNSET_USER_EVENT | flag::DOOMS_WAITERS) == flag::UNSET_USER_EVENT
        };
        let gate = *last.holds.iter().find(is_shut).filter(|_| self.d.timeline.last_doomed == 0)?;
        Some(format!("a command that uses it still waits for {}", self.title(gate)))
    }
}
