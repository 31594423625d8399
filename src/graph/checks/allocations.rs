//! SVM and USM have no count, nothing keeps them alive, and any pointer into one names it: `invalid-free`,
//! `use-after-free` and `free-in-flight`.

use super::{Later, Op, Refusal, Shadow};
use crate::graph::explain::{self, indefinite, step, title};
use crate::graph::store::{CommandId, ContextId, Flags, Slot, Store};
use crate::graph::timeline::{Action, Pointer, Work};
use crate::rules::{Kind, Rule};

#[derive(Clone, Copy)]
pub enum Pointee {
    Live(Slot),
    /// It has been reported.
    Freed(Slot),
    Host,
}

/// The queued frees that a user event holds back, each with its allocation.
#[derive(Default)]
pub struct QueuedFrees(Vec<(Slot, CommandId)>);

/// `queue` is `None` for a command that is being recorded.
#[inline]
pub(super) fn before_command(shadow: &Shadow, op: &mut Op, work: &Work, queue: Option<Slot>) {
    if shadow.store.has_allocations() || matches!(work.action, Action::Free { .. }) {
        judge_pointers(shadow, op, work, queue);
    }
}

#[inline(never)]
fn judge_pointers(shadow: &Shadow, op: &mut Op, work: &Work, queue: Option<Slot>) {
    for pointer in work.all_pointers() {
        judge_pointer(shadow, op, pointer, queue, Some(Refusal::Pointer));
    }
    if let Action::Free { pointers, by_callback: false } = work.action {
        for &address in pointers.iter().filter(|&&address| address != 0) {
            judge_free(shadow, op, Kind::Svm, address);
        }
    }
}

/// Whether an unknown function may have allocated the memory of the freed `slot` again.
fn may_be_reallocated(shadow: &Shadow, slot: Slot) -> bool {
    let object = &shadow.store[slot];
    shadow.store.process.unseen.may_succeed(object, None)
        && !object.has(Flags::FREE_POSTPONED)
        && !shadow.quarantine.keeps(object)
}

/// Finds what `pointer` points into for a command on `queue`, if any, and reports it if that is freed. Without a
/// `refusal` the call may take a dangling pointer, as long as nothing follows it.
pub fn judge_pointer(
    shadow: &Shadow,
    op: &mut Op,
    pointer: Pointer,
    queue: Option<Slot>,
    refusal: Option<Refusal>,
) -> Pointee {
    let store = &shadow.store;
    let Some(slot) = store.allocation_at(pointer.address) else { return Pointee::Host };
    if shadow.is_usable(slot, queue) {
        return Pointee::Live(slot);
    }
    let (object, queued) = (&store[slot], shadow.queued_free(slot));
    let driver_still_has_it = object.has(Flags::FREE_POSTPONED)
        || queued.is_some_and(|free| shadow.timeline.is_blocked(free))
        || shadow.quarantine.keeps(object);
    // Once the driver has the memory back, malloc may hand it out as plain host memory.
    let is_no_host_memory =
        || !pointer.may_be_host && !store.traits.system_svm || store.process.host.is_unmapped(pointer.address);
    let is_certain = driver_still_has_it || !may_be_reallocated(shadow, slot) && is_no_host_memory();
    let is_likely = pointer.address == object.handle
        && queued.is_some_and(|free| !pointer.may_be_host || shadow.timeline.get(free).is_some());
    if !is_certain && !is_likely {
        return Pointee::Host;
    }
    let mut message = match pointer.address - object.handle {
        0 => format!("`{}` points to {}, which is freed", pointer.name, object.name()),
        offset => format!("`{}` points {offset} bytes into {}, which is freed", pointer.name, object.name()),
    };
    if refusal.is_none() {
        message += "; that is legal only if the kernel does not use it";
    }
    let refusal = refusal.filter(|_| is_certain);
    op.report(
        op.finding(store, Rule::UseAfterFree, slot, message, "used").story_of(slot).uncertain_if(refusal.is_none()),
    );
    if let Some(refusal) = refusal {
        op.refuse(store, refusal);
    }
    Pointee::Freed(slot)
}

/// Returns the live allocation that starts at `address`, or else reports the free of it.
pub fn judge_free(shadow: &Shadow, op: &mut Op, kind: Kind, address: usize) -> Option<Slot> {
    let store = &shadow.store;
    let known =
        store.allocation_at(address).filter(|&slot| store[slot].is_owned() || !may_be_reallocated(shadow, slot));
    let Some(slot) = known else {
        if store.id != ContextId::NONE {
            op.later(Later::JudgeForeignFree(kind, address));
        }
        return None;
    };
    let object = &store[slot];
    let message = match address - object.handle {
        0 if object.is_owned() => return Some(slot),
        0 => format!("{} is freed a second time", object.name()),
        offset => format!("the freed pointer is {offset} bytes into {}, not its start", object.name()),
    };
    op.later(Later::ExcuseFromLeak(store.token(slot)));
    op.report(op.finding(store, Rule::InvalidFree, slot, message, "freed").story_of(slot));
    op.refuse(store, Refusal::Pointer);
    None
}

pub fn report_free_in_other_context(store: &Store, op: &mut Op, slot: Slot) {
    let message = format!("{} is freed in another context than its own", title(store, slot));
    op.report(op.finding(store, Rule::ContextMismatch, slot, message, "freed").story_of(slot));
}

pub fn report_unknown_free(store: &Store, op: &mut Op, kind: Kind, address: usize) {
    let message = format!("{address:#x} is freed, but is not {}", indefinite(kind.noun()));
    let mut finding = explain::bare_finding(Rule::InvalidFree, kind, message, "freed", op.site);
    finding.handle = Some(address as u64);
    op.add_finding(finding);
    op.refuse(store, Refusal::Pointer);
}

pub(super) fn freed(shadow: &Shadow, op: &mut Op, slot: Slot) {
    let store = &shadow.store;
    if report_users(shadow, op, slot, None) {
        return;
    }
    if let Some(buffer) = store.children(slot).find(|&child| store[child].is_owned()) {
        let message = format!("{} is freed before {}, which is made on it", store[slot].name(), title(store, buffer));
        let draft = op.finding(store, Rule::InvalidFree, slot, message, "freed");
        op.report(draft.involving(buffer).creation_of(slot).creation_of(buffer));
    } else if let Some(launch) = indirect_user(shadow, slot) {
        let message = format!("{} is freed under a pending kernel that may access it indirectly", store[slot].name());
        let launch = step(
            "a kernel with indirect access to such memory, which nobody waited for, was enqueued",
            shadow.timeline[launch].site,
        );
        op.report(
            op.finding(store, Rule::FreeInFlight, slot, message, "freed")
                .creation_of(slot)
                .step(launch)
                .uncertain_if(true),
        );
    }
}

/// A kernel with indirect access counts as using every allocation of that type.
fn indirect_user(shadow: &Shadow, slot: Slot) -> Option<CommandId> {
    let timeline = &shadow.timeline;
    let allocation = shadow.store[slot].allocation().filter(|_| timeline.has_unbounded_commands())?;
    timeline.pending_since(allocation.made_after).find(|&id| {
        let footprint = timeline[id].footprint.as_ref();
        !timeline[id].never_runs
            && footprint.is_some_and(|footprint| footprint.indirect.intersects(allocation.reached_by))
    })
}

/// Reports the commands that may still use `slot` when it is freed: at once, or by the command `by`. Returns whether
/// there are any.
fn report_users(shadow: &Shadow, op: &mut Op, slot: Slot, by: Option<CommandId>) -> bool {
    let Shadow { store, timeline, .. } = shadow;
    // If a user event holds back only the free, the application can wait for the user before it sets the event.
    let may_outlast =
        |user, free| !timeline.is_ordered(user, free) && (!timeline.is_blocked(free) || timeline.is_blocked(user));
    let mut users = timeline.users_of_family(store, slot);
    users.retain(|&user| !timeline[user].never_runs && by.is_none_or(|by| may_outlast(user, by)));
    let Some(&last) = users.last() else { return false };
    let message = match users.len() {
        1 => format!("{} is freed under a pending command", store[slot].name()),
        count => format!("{} is freed under {count} pending commands", store[slot].name()),
    };
    let draft = op
        .finding(store, Rule::FreeInFlight, slot, message, "freed")
        .creation_of(slot)
        .step(step("and is used by a command that nobody waited for, enqueued", timeline[last].site))
        .uncertain_if(store[slot].has(Flags::HAS_ATOMICS))
        .blaming(by.map_or(op.site, |by| timeline[by].site));
    op.report(draft);
    true
}

impl QueuedFrees {
    pub fn free_enqueued(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot, by: CommandId) {
        if !report_users(shadow, op, slot, Some(by)) && shadow.timeline.is_blocked(by) {
            self.0.push((slot, by));
        }
    }

    /// The frees that the event held back can now run under users that nobody waited for.
    pub fn user_event_completed(&mut self, shadow: &Shadow, op: &mut Op) {
        self.0.retain(|&(slot, by)| {
            let is_still_blocked = shadow.timeline.is_blocked(by);
            if !is_still_blocked && shadow.timeline.get(by).is_some() {
                report_users(shadow, op, slot, Some(by));
            }
            is_still_blocked
        });
    }
}
