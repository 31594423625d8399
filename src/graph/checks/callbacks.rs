//! `blocking-call-in-callback`.

use super::Op;
use crate::graph::explain::{step, title};
use crate::graph::store::{Slot, Store};
use crate::rules::{Rule, SiteId};

/// `call` blocks, inside a callback of `slot` that was `registered` there.
pub fn report_blocking_call(store: &Store, op: &mut Op, slot: Slot, call: &str, registered: SiteId) {
    let message = format!("{call} may block, and is called inside a callback of {}", title(store, slot));
    let draft = op.finding(store, Rule::BlockingCallInCallback, slot, message, "blocked");
    op.report(draft.step(step("the callback was registered", registered)));
}
