//! What the driver's answers and callbacks show: the `driver-*` rules, and `reference-count`.

use super::Op;
use crate::graph::explain::{self, indefinite, plural, title};
use crate::graph::store::{Class, Flags, Handle, Slot, Store};
use crate::rules::{Kind, Rule};
use std::collections::BTreeMap;

fn report(store: &Store, op: &mut Op, rule: Rule, slot: Slot, message: String, verb: &str) {
    op.report(op.finding(store, rule, slot, message, verb).story_of(slot));
}

/// A creator returned both a handle and an error, or neither.
#[cold]
pub fn report_contradiction(op: &mut Op, kind: Kind, status: i32) {
    let message = match status {
        0 => format!("the driver reports success, but returns no {}", kind.noun()),
        _ => format!("the driver returns {} together with error {status}", indefinite(kind.noun())),
    };
    op.add_finding(explain::bare_finding(Rule::DriverHandleWithError, kind, message, "returned", op.site));
}

/// A new object of `kind` has the handle of the owned `slot`. Returns whether that is certainly the driver's fault.
pub fn judge_duplicate(store: &Store, op: &mut Op, slot: Slot, kind: Kind) -> bool {
    // The application may have released such an object unseen.
    let is_certain = !store[slot].has(Flags::NO_LEAK);
    if is_certain {
        let message = format!("a new {} has the handle of {}, which is alive", kind.noun(), title(store, slot));
        report(store, op, Rule::DriverDuplicateHandle, slot, message, "returned");
    }
    is_certain
}

/// The driver's `count` of references. `is_seen` if the application asked, and may be puzzled by a higher one.
pub fn judge_count(store: &Store, op: &mut Op, slot: Slot, count: u32, is_seen: bool) {
    let (object, own) = (&store[slot], store[slot].refs);
    if object.has(Flags::UNCOUNTED) || own == 0 || own == count || own < count && !is_seen {
        return;
    }
    let references = plural(count.into(), "reference");
    let mut message =
        format!("the driver counts {references} to {}, and the application owns {own}", title(store, slot));
    if count < own {
        return report(store, op, Rule::DriverLowCount, slot, message, "queried");
    }
    if !store.process.host.has_reported(Rule::ReferenceCount, object.kind, op.site) {
        message += &other_holders(store, slot);
    }
    op.report(op.finding(store, Rule::ReferenceCount, slot, message, "queried"));
}

/// What a driver may be counting besides the application's references.
fn other_holders(store: &Store, slot: Slot) -> String {
    let mut children: BTreeMap<Kind, u64> = BTreeMap::new();
    for child in store.children(slot) {
        *children.entry(store[child].kind).or_default() += 1;
    }
    let mut holders: Vec<_> = children.into_iter().map(|(kind, count)| kind.counted(count)).collect();
    if store[slot].work > 0 {
        holders.push(plural(store[slot].work.into(), "pending command"));
    }
    if holders.is_empty() {
        return "; the rest are the driver's own".to_owned();
    }
    format!("; it may also count what else is alive: {}", holders.join(", "))
}

/// A query says that `answer` is the context, program or memory object that `slot` was made from.
pub fn judge_parent(store: &Store, op: &mut Op, slot: Slot, class: Class, answer: Handle) {
    // Whether an image names the object that it was made from has changed between versions.
    if class == Class::Memory && store[slot].kind != Kind::SubBuffer {
        return;
    }
    let parent = store.lineage(slot).skip(1).find(|&parent| class.admits(store[parent].kind));
    if let Some(parent) = parent.filter(|&parent| store[parent].handle != answer) {
        let message =
            format!("{} was made from {}, but a query names another", title(store, slot), title(store, parent));
        report(store, op, Rule::DriverWrongParent, slot, message, "queried");
    }
}

pub fn report_incomplete_event(store: &Store, op: &mut Op, slot: Slot, status: &str) {
    let message = format!("{} is still {status} after a wait that covered it", title(store, slot));
    report(store, op, Rule::DriverIncompleteEvent, slot, message, "seen");
}

pub fn report_repeated_callback(store: &Store, op: &mut Op, slot: Slot) {
    let message = format!("a callback of {} runs a second time", title(store, slot));
    report(store, op, Rule::DriverRepeatedCallback, slot, message, "registered");
}

/// Why deleting the object now is provably too early.
pub fn reason_to_live(store: &Store, slot: Slot) -> Option<String> {
    if store[slot].is_owned() {
        return Some("the application owns it".to_owned());
    }
    // The specification names only these as holders.
    let holds = |child: Kind| match store[slot].kind {
        Kind::Context => matches!(child, Kind::Queue | Kind::Buffer | Kind::Image | Kind::Pipe),
        _ => matches!(child, Kind::SubBuffer | Kind::Kernel),
    };
    let child = store.children(slot).find(|&child| store[child].is_owned() && holds(store[child].kind))?;
    Some(format!("the application owns {}", title(store, child)))
}

pub fn report_early_destruction(store: &Store, op: &mut Op, slot: Slot, reason: &str, verb: &str) {
    let message = format!("the driver destroys {} while {reason}", title(store, slot));
    report(store, op, Rule::DriverEarlyDestruction, slot, message, verb);
}
