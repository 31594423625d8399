//! The layer's half of `clsan gdb`: it stops at what the option `stop_at` names, and tells the story of a handle.
//!
//! The debugger puts breakpoints on the probes in [`sys::debugger`], which do nothing without one.

use super::thread::Thread;
use super::{State, stderr};
use crate::options::{Options, Stop};
use crate::record::Site;
use crate::report::stacks::Stack;
use crate::rules::{Change, Rule, SiteId};
use crate::sys::debugger::UserFrame;
use crate::{stack, sys};

pub(super) fn start(options: &Options) {
    if !options.stop_at.is_empty() {
        sys::debugger::answer_questions(tell_story);
    }
}

/// For a finding that has just been printed. It is serious if it is an error or a warning.
pub(super) fn found(options: &Options, rule: Rule, is_serious: bool) {
    if options.stop_at.contains(&Stop::Rule(rule)) || is_serious && options.stop_at.contains(&Stop::Findings) {
        Thread::get().must_stop.set(true);
    }
}

/// For the call that the option `inject` fails, where the error path begins.
pub(super) fn injected(options: &Options, id: &str, error: &str) {
    if options.stop_at.contains(&Stop::Findings) {
        stderr::say(&format!("{id} is made to return {error}"));
        Thread::get().must_stop.set(true);
    }
}

/// The graph is locked, so the stop has to wait for [`stop`].
pub(super) fn changed(options: &Options, change: &Change) {
    let (object, what) = match *change {
        Change::Created { object, .. } => (object, "is created"),
        Change::Retained { object } | Change::Revived { object } => (object, "is retained"),
        Change::Released { object } => (object, "is released, and the program still has a reference"),
        Change::Held { object } => (object, "is released for the last time, but a child or a command still holds it"),
        Change::Deleted { object, .. } => (object, "is deleted, as its last reference or holder is gone"),
        _ => return,
    };
    if options.stop_at.contains(&Stop::Object(object)) {
        stderr::say(&format!("{object} {what}"));
        Thread::get().must_stop.set(true);
    }
}

/// Stops with no lock held, so that the debugger can ask for stories.
#[cold]
pub fn stop(state: &State, thread: &Thread, capture: impl FnOnce() -> SiteId) {
    thread.must_stop.set(false);
    let frame = state.guarded(thread, || {
        let site = Some(capture()).filter(|&site| site != SiteId::NONE)?;
        user_frame(&stack::site(site), &state.recorder.stack(site))
    });
    sys::debugger::stop(frame.unwrap_or_default());
}

/// The nearest to the user's line that a debugger has. It has no frame of Python or Java, or that a tail call left.
fn user_frame(site: &Site, stack: &Stack) -> Option<UserFrame> {
    let location = stack.frames.iter().position(|frame| stack.location().is_some_and(|it| std::ptr::eq(it, frame)))?;
    (location..stack.frames.len()).chain(0..location).find_map(|at| {
        let frame = &stack.frames[at];
        let &(module, address) = site.frames.iter().find(|&&(_, address)| address == frame.offset + 1)?;
        let inlined = stack.frames[..at].iter().rev().take_while(|inner| inner.offset == frame.offset).count();
        Some(UserFrame { return_address: stack::loaded_address(module, address)?, inlined })
    })
}

/// Runs while the debugger keeps all other threads stopped, perhaps under one of our locks.
fn tell_story(handle: usize) {
    let Some(state) = super::running() else { return stderr::say("checking is off") };
    let story = state.guarded(Thread::get(), || {
        let (name, steps) = state.graph.story(handle)?;
        state.recorder.story(&format!("{handle:#x} is {name}"), &steps)
    });
    stderr::write(&story.unwrap_or_else(|| {
        format!(
            "clsan: no story of {handle:#x}: no call has returned it, its object was released very long ago, \
             or a thread was stopped inside the layer\n"
        )
    }));
}
