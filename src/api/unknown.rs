//! Extension functions that we have no row for. A call of one weakens the checks that its name says it could affect,
//! and the report says so.

use super::call;
use super::handlers::guard;
use crate::graph::UnknownEffects;
use crate::process::{self, State, thread::Thread};
use crate::rules::live::CallName;
use crate::sys::any_call::{self, AnyArguments, STAND_INS};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

struct Unknown {
    name: &'static str,
    call_name: CallName,
    target: usize,
    effects: UnknownEffects,
    /// The state whose report has heard of it, which in a forked child is not the present one.
    told: AtomicPtr<State>,
}

static FUNCTIONS: [OnceLock<Unknown>; STAND_INS] = [const { OnceLock::new() }; STAND_INS];

fn effects_of(name: &str) -> UnknownEffects {
    let verbs: [(&[&str], UnknownEffects); 6] = [
        (&["Create", "Import", "Clone"], UnknownEffects::CREATES),
        (&["Alloc"], UnknownEffects::ALLOCATES),
        (&["Enqueue", "Wait", "Finish", "Blocking"], UnknownEffects::ENQUEUES),
        (&["clRetain", "clRelease", "Free", "clDestroy"], UnknownEffects::CHANGES_COUNTS),
        (&["clSet", "clUpdate"], UnknownEffects::SETS),
        (&["clCommand"], UnknownEffects::empty()),
    ];
    // What a recording call names is not done until the replay.
    let name = if name.starts_with("clCommand") { "clCommand" } else { name };
    let named = verbs.into_iter().filter(|(verbs, _)| verbs.iter().any(|verb| name.contains(verb)));
    named.map(|(_, effects)| effects).reduce(UnknownEffects::union).unwrap_or(UnknownEffects::all())
}

fn consequences(name: &str, effects: UnknownEffects) -> String {
    let each = [
        (UnknownEffects::CREATES, "objects that it made are not followed"),
        (UnknownEffects::ALLOCATES, "memory that it allocated is not followed"),
        (UnknownEffects::ENQUEUES, "commands that were pending at its calls count as complete"),
        (UnknownEffects::CHANGES_COUNTS, "objects that it was given are no longer counted"),
        (UnknownEffects::SETS, "the arguments of a kernel that it was given are forgotten"),
    ];
    let more = each.into_iter().filter(|&(effect, _)| effects.contains(effect)).map(|(_, text)| format!("; {text}"));
    format!("clsan does not know {name}, so its arguments are not checked{}", more.collect::<String>())
}

/// A function to give the application in place of `target`, unless there are too many.
pub fn wrap(name: &str, target: usize) -> Option<usize> {
    let new = || Unknown {
        name: String::leak(name.to_owned()),
        call_name: CallName::new(name),
        target,
        effects: effects_of(name),
        told: AtomicPtr::default(),
    };
    let serves =
        |slot: &OnceLock<Unknown>| matches!(slot.get_or_init(new), own if own.target == target && own.name == name);
    FUNCTIONS.iter().position(serves).map(any_call::stand_in::<Unknown>)
}

impl any_call::Handler for Unknown {
    #[inline(never)]
    unsafe fn run(nth: usize, arguments: &AnyArguments) -> u64 {
        let Some(unknown) = FUNCTIONS[nth].get() else { return 0 };
        // SAFETY: the application's call, to the function that it would have reached without us.
        let forward = || unsafe { arguments.pass_to(unknown.target) };
        let Some(state) = process::state() else { return forward() };
        let thread = Thread::current(state);
        let Some(_entered) = thread.enter(&unknown.call_name) else { return forward() };
        let (mut op, first, own_state) = (thread.op(), arguments.first_words(), ptr::from_ref(state).cast_mut());
        state.guarded(thread, || {
            if unknown.told.swap(own_state, Relaxed) != own_state {
                state.recorder.weakened(&consequences(unknown.name, unknown.effects));
            }
            state.graph.before_unknown_call(&mut op, unknown.effects, &first);
        });
        if state.options.guard_host && unknown.effects.contains(UnknownEffects::ENQUEUES) {
            guard::give_way(state, thread, &mut op, &format!("{} may use host memory", unknown.name));
        }
        call::settle(state, thread, &mut op, &unknown.name);
        let result = forward();
        let is_status = (-9999..=0).contains(&(result as i32));
        let returned = (!is_status).then_some(result as usize);
        state.guarded(thread, || state.graph.after_unknown_call(&mut op, unknown.effects, first[0], returned));
        if state.options.guard_host {
            guard::catch_up(state, thread, &mut op);
        }
        call::settle(state, thread, &mut op, &unknown.name);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_what_a_function_could_do() {
        for (name, effects) in [
            ("clEnqueueReleaseD3D10ObjectsKHR", UnknownEffects::ENQUEUES),
            ("clReleaseThingACME", UnknownEffects::CHANGES_COUNTS),
            ("clBlockingFreeACME", UnknownEffects::ENQUEUES | UnknownEffects::CHANGES_COUNTS),
            ("clCommandBarrierWithWaitListKHR", UnknownEffects::empty()),
            ("clFrobnicateACME", UnknownEffects::all()),
        ] {
            assert!(effects_of(name) == effects, "{name}");
        }
    }
}
