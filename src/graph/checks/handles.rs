//! Whether a handle may be passed: `invalid-handle`, `wrong-type`, `use-after-release`, `double-release`,
//! `use-of-held-object` and `context-mismatch`.

use super::{Later, Op, Refusal, Shadow};
use crate::graph::explain::{self, indefinite, title};
use crate::graph::store::{Class, Flags, Handle, Slot, Store};
use crate::rules::{Kind, Rule, Step};
use std::fmt;

/// Where in a call a handle stands, as in `event_wait_list[2]` or `kernel argument 0`.
#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    Named(&'static str),
    Element(&'static str, usize),
    KernelArgument(u32),
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Parameter::Named(name) => write!(f, "`{name}`"),
            Parameter::Element(name, index) => write!(f, "`{name}[{index}]`"),
            Parameter::KernelArgument(index) => write!(f, "kernel argument {index}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Use,
    Retain,
    Release,
}

/// Whether the handle of `slot` may by now name an object of `class` that was made unseen.
pub fn may_name_another(shadow: &Shadow, slot: Slot, class: Class) -> bool {
    let object = &shadow.store[slot];
    let was_adopted = object.has(Flags::UNCOUNTED) && !matches!(object.kind, Kind::Platform | Kind::Device);
    let is_unheld = !object.is_owned() && object.children == 0;
    // Vendors' functions hardly ever make one of these.
    let is_basic = class.admits(object.kind) && matches!(class, Class::Context | Class::Queue | Class::Kernel);
    was_adopted
        || is_unheld
            && !is_basic
            && shadow.store.process.unseen.may_succeed(object, Some(class))
            && !shadow.quarantine.keeps(object)
}

/// Judges a known handle. Returns whether it names a usable object.
pub fn judge(store: &Store, op: &mut Op, slot: Slot, class: Class, at: Parameter, purpose: Purpose) -> bool {
    let object = &store[slot];
    if class.admits(object.kind) {
        return object.is_owned() || judge_released(store, op, slot, class, at, purpose);
    }
    // If the address's present owner is released too, the stale handle is more likely the earlier one's.
    if let Some(earlier) = object.earlier.and_then(|location| store.at(object.handle, location))
        && class.admits(store[earlier].kind)
        && store[earlier].is_deleted()
        && !object.is_owned()
    {
        return judge_released(store, op, earlier, class, at, purpose);
    }
    if purpose == Purpose::Release {
        op.later(Later::ExcuseFromLeak(store.token(slot)));
    }
    let message = format!("{at} must be {}, but is {}", indefinite(class.noun()), title(store, slot));
    op.report_with_earlier_owner(op.finding(store, Rule::WrongType, slot, message, "passed").story_of(slot));
    op.refuse(store, Refusal::Handle(class));
    false
}

#[cold]
pub fn report_double_release(store: &Store, op: &mut Op, slot: Slot, class: Class) {
    let message = format!("{} is released, but the application has no reference left", title(store, slot));
    op.report_with_earlier_owner(
        op.finding(store, Rule::DoubleRelease, slot, message, "released again").story_of(slot),
    );
    op.refuse(store, Refusal::Handle(class));
}

fn judge_released(store: &Store, op: &mut Op, slot: Slot, class: Class, at: Parameter, purpose: Purpose) -> bool {
    if purpose == Purpose::Release {
        report_double_release(store, op, slot, class);
        return false;
    }
    let object = &store[slot];
    let (title, is_deleted) = (title(store, slot), object.is_deleted());
    let in_own_callback = op.calling_back == object.handle;
    if in_own_callback && !is_deleted && matches!(object.kind, Kind::Event | Kind::Program | Kind::Queue) {
        return true;
    }
    let (done, verb) = match purpose {
        Purpose::Retain => ("retained".to_owned(), "retained"),
        _ => (format!("passed as {at}"), "used"),
    };
    if store.is_kept_by_children(slot) && object.kind != Kind::Event {
        let message = format!("{title} is {done} after its last release; only its children keep it alive");
        op.report_with_earlier_owner(op.finding(store, Rule::UseOfHeldObject, slot, message, verb).story_of(slot));
        // Drivers differ on this, and the program should get its driver's answer.
        op.later(Later::Drain(store.id));
        return true;
    }
    let remark = match (is_deleted, in_own_callback) {
        (true, true) => ", inside its destructor callback",
        (true, false) => "",
        (false, _) => "; only pending work may still hold it",
    };
    let message = format!("{title} is {done} after its last release{remark}");
    op.report_with_earlier_owner(op.finding(store, Rule::UseAfterRelease, slot, message, verb).story_of(slot));
    let is_usable = !is_deleted || in_own_callback;
    if !is_usable {
        op.refuse(store, Refusal::Handle(class));
    }
    is_usable
}

pub fn report_unknown(store: &Store, op: &mut Op, handle: Handle, class: Class, at: Parameter) {
    let message = format!("{at} is {handle:#x}, which is not {}", indefinite(class.noun()));
    let mut finding = explain::bare_finding(Rule::InvalidHandle, class.usual_kind(), message, "passed", op.site);
    finding.story.push(explain::remark("no call has returned this handle, or its object was released very long ago"));
    finding.handle = Some(handle as u64);
    op.add_finding(finding);
    op.refuse(store, Refusal::Handle(class));
}

/// `arg_value` must point to a handle, and is that of `slot` itself. Returns whether that is certain.
pub fn judge_missing_ampersand(store: &Store, op: &mut Op, slot: Slot) -> bool {
    let object = &store[slot];
    // The driver may have freed an object that is no leak unseen, and the variable taken its place.
    let is_certain = object.is_owned() && !object.has(Flags::NO_LEAK);
    let Some(class) = Class::of(object.kind).filter(|class| class.can_be_argument() && is_certain) else {
        return false;
    };
    let message =
        format!("`arg_value` is {} itself, and not the address of a variable that holds it", title(store, slot));
    op.report(op.finding(store, Rule::InvalidHandle, slot, message, "passed").story_of(slot));
    op.refuse(store, Refusal::Handle(class));
    true
}

/// An object with its context, and its creation.
pub fn describe(store: &Store, slot: Slot) -> (String, Step) {
    let context = store.lineage(slot).skip(1).last();
    let of_context = context.map_or(String::new(), |context| format!(" of {}", title(store, context)));
    (title(store, slot) + &of_context, explain::creation(store, slot))
}

/// `first` describes an object of another context that the call has too.
pub fn report_mismatch(store: &Store, op: &mut Op, slot: Slot, at: Parameter, first: (String, Step)) {
    let (own, creation) = describe(store, slot);
    let message = format!("{own} is passed as {at} together with {}", first.0);
    let draft = op.finding(store, Rule::ContextMismatch, slot, message, "passed");
    op.report_with_earlier_owner(draft.steps([creation, first.1]));
}

/// What a finding about an address's present owner says of the earlier one.
pub fn story_of_earlier_owner(store: &Store, slot: Slot) -> Vec<Step> {
    let intro = format!("the driver reused the address of {}, so the handle may be a stale one", title(store, slot));
    [vec![explain::remark(intro)], explain::story(store, slot, None)].concat()
}
