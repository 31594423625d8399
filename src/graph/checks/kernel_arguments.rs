//! Setting an argument takes no reference, so each launch, recording and replay checks them: `dangling-kernel-arg`,
//! and `use-after-free` for SVM and USM.

use super::{Op, Refusal, Shadow};
use crate::graph::explain::{step, title};
use crate::graph::store::{Arguments, Binding, Recording, Slot, Store};
use crate::rules::Rule;

/// `queue` is `None` for a command that is being recorded.
#[inline(never)]
pub fn before_command(shadow: &Shadow, op: &mut Op, runs: Option<Slot>, queue: Option<Slot>) {
    let Some(slot) = runs else { return };
    if let Some(kernel) = shadow.store[slot].kernel() {
        let verb = if queue.is_some() { "launched" } else { "recorded" };
        check(shadow, op, slot, &kernel.arguments, queue, verb);
    } else if let Some(recording) = shadow.store[slot].recording() {
        check_replay(shadow, op, slot, recording, queue);
    }
}

#[inline]
fn check(shadow: &Shadow, op: &mut Op, kernel: Slot, arguments: &Arguments, queue: Option<Slot>, verb: &str) {
    arguments.bindings().for_each(|(index, binding)| {
        if !shadow.store.resolve(binding.object).is_some_and(|slot| shadow.is_usable(slot, queue)) {
            report(&shadow.store, op, kernel, index, binding, verb);
        }
    });
}

#[inline(never)]
fn check_replay(shadow: &Shadow, op: &mut Op, command_buffer: Slot, recording: &Recording, queue: Option<Slot>) {
    let store = &shadow.store;
    for &(id, kind, site) in &recording.allocations {
        let freed = store.resolve(id);
        if freed.is_some_and(|slot| store[slot].is_owned()) {
            continue;
        }
        let message = format!("{} is replayed with a freed {}", title(store, command_buffer), kind.noun());
        let draft = op.finding(store, Rule::UseAfterFree, command_buffer, message, "replayed").of_kind(kind);
        op.report(match freed {
            Some(slot) => draft.story_with(slot, Some(step("recorded", site))),
            None => draft.step(step("the allocation, freed long ago, was recorded", site)),
        });
        op.refuse(store, Refusal::Pointer);
    }
    for launch in &recording.launches {
        check(shadow, op, launch.kernel, &launch.arguments, queue, "replayed");
    }
}

#[cold]
fn report(store: &Store, op: &mut Op, kernel: Slot, index: Option<usize>, binding: &Binding, verb: &str) {
    let (kind, slot) = (binding.kind, store.resolve(binding.object));
    let is_deleted = slot.is_none_or(|slot| store[slot].is_deleted());
    let has_children = slot.is_some_and(|slot| store.is_kept_by_children(slot));
    if (is_deleted || kind.is_allocation()) && !binding.may_dangle {
        op.refuse(store, Refusal::KernelArguments);
    }
    if binding.is_reported {
        return;
    }
    let noun = kind.noun();
    let (rule, what) = match () {
        _ if kind.is_allocation() => (Rule::UseAfterFree, format!("a freed {noun}")),
        _ if is_deleted => (Rule::DanglingKernelArg, format!("a deleted {noun}")),
        _ if has_children => (Rule::UseOfHeldObject, format!("a released {noun}, which only its children keep alive,")),
        _ => (Rule::DanglingKernelArg, format!("a released {noun}, which only pending work may still hold,")),
    };
    let place = index.map_or("among its execution information".to_owned(), |index| format!("as argument {index}"));
    let condition = if binding.may_dangle { ", which is legal only if the kernel does not use it" } else { "" };
    let message = format!("{} is {verb} with {what} {place}{condition}", title(store, kernel));
    let mut draft = op.finding(store, rule, kernel, message, verb).of_kind(kind).uncertain_if(binding.may_dangle);
    draft.finding.handle = slot.map(|slot| store[slot].handle as u64);
    op.report(match slot {
        Some(slot) => draft.story_with(slot, Some(step("bound", binding.site))),
        None => draft.step(step(format!("the {noun}, released long ago, was bound"), binding.site)),
    });
}
