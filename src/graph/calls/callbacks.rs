//! What callbacks hold, and what their running proves.

use super::{Context, Graph};
use crate::graph::checks::{Op, callbacks, driver};
use crate::graph::store::{ContextId, Flags, Handle, Token};
use crate::graph::timeline::Proof;
use crate::rules::{Kind, SiteId};

/// The circumstances of a destructor callback.
#[derive(Clone, Copy)]
pub struct Destruction {
    /// The callback is the application's, and not the audit's.
    pub is_seen: bool,
    /// The process is ending, and the driver may be tidying up.
    pub may_be_shutdown: bool,
}

impl Graph {
    pub fn token(&self, op: &mut Op, handle: Handle) -> Option<Token> {
        self.with_object(handle, op, |context, _, slot| context.store.token(slot))
    }

    /// An event or a program exists until its callback has run. Pair this with `callback_returned`.
    pub fn expect_callback(&self, op: &mut Op, handle: Handle) -> Option<Token> {
        self.with_object(handle, op, |context, _, slot| {
            if context.store[slot].is_deleted() {
                return None;
            }
            context.store[slot].children += 1;
            Some(context.store.token(slot))
        })?
    }

    pub fn event_callback_runs(&self, op: &mut Op, event: Token, proof: Proof) {
        self.with_token(event, op, |context, op, slot| context.end_event(op, slot, proof));
    }

    pub fn callback_returned(&self, op: &mut Op, object: Token) {
        self.with_token(object, op, Context::drop_child_hold);
    }

    /// The application will see when the driver deletes this object.
    pub fn expect_destructor(&self, op: &mut Op, object: Token) {
        self.with_token(object, op, |context, _, slot| context.store[slot].flags |= Flags::HAS_DESTRUCTOR);
    }

    /// The driver deletes the object. If the application sees that, it learns that the object's commands have ended.
    pub fn destructor_runs(&self, op: &mut Op, token: Token, Destruction { is_seen, may_be_shutdown }: Destruction) {
        self.with_context(token.context, op, |context, op| {
            context.quarantine.note_destructor_ran(token.object);
            let store = &context.shadow.store;
            let Some(slot) = store.resolve(token.object).filter(|&slot| !store[slot].is_deleted()) else { return };
            let is_left_to_audit = is_seen && store.process.settings.audits && store[slot].kind != Kind::Program;
            let is_excused = may_be_shutdown || context.checks.audit.is_undefined();
            let reason = driver::reason_to_live(store, slot).filter(|_| store.id != ContextId::NONE);
            if store.process.settings.audits && reason.is_none() && !is_excused {
                context.checks.audit.destroyed(&context.shadow, slot);
            }
            match reason {
                Some(_) if is_left_to_audit || is_excused => {}
                Some(reason) => {
                    let verb = if is_seen { "its destructor callback was registered" } else { "returned" };
                    driver::report_early_destruction(store, op, slot, &reason, verb);
                }
                None if is_seen => {
                    context.synchronized(op, Proof::Notice);
                    context.complete_users_of(op, slot, Proof::Notice);
                }
                None => {}
            }
            if is_seen {
                context.checks.destroyed(&context.shadow, op, slot);
            }
        });
    }

    pub fn report_repeated_callback(&self, op: &mut Op, object: Token) {
        self.with_token(object, op, |context, op, slot| driver::report_repeated_callback(&context.store, op, slot));
    }

    /// `call` blocks, inside a callback of `object` that was `registered` there.
    #[cold]
    pub fn report_blocking_call(&self, op: &mut Op, call: &str, object: Token, registered: SiteId) {
        self.with_token(object, op, |context, op, slot| {
            callbacks::report_blocking_call(&context.store, op, slot, call, registered);
        });
    }
}
