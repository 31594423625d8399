//! The short way through the layer, for the most frequent calls when their one handle is plainly fine.
//! It checks all that [`Call`](super::call::Call) does, without the machinery that these calls do not need.

use super::bind::is_scalar;
use super::call::{self, invalid};
use super::entry::Entry;
use super::types::{Role, Word, Words};
use crate::graph::{Caller, Class, Handle, Op, Refusal, Target};
use crate::process::thread::Thread;
use crate::process::{self, State};
use crate::rules::SiteId;
use crate::{stack, trace};
use opencl_sys as cl;
use std::mem::ManuallyDrop;

/// The state, if calls may take the short way.
#[inline(always)]
pub fn state(entry: &Entry) -> Option<&'static State> {
    process::running().filter(|_| entry.has_one_context && !trace::listening())
}

#[inline(always)]
pub fn is_fine(state: &State, role: Role, word: u64) -> bool {
    match role {
        Role::Handle(class) => state.graph.surely_owns(word as Handle, class),
        _ => true,
    }
}

/// The short way of each handler. `None` sends the call the long way.
macro_rules! short_way {
    (plain, $entry:expr, $state:ident, $target:ident, $words:ident) => {
        $crate::api::short::pass($entry, $target, &$words)
    };
    (query, $entry:expr, $state:ident, $target:ident, $words:ident) => {
        match $crate::api::query::is_inert($words[$words.len() - 4] as u32) {
            true => $crate::api::short::pass($entry, $target, &$words),
            false => None,
        }
    };
    (set_argument, $entry:expr, $state:ident, $target:ident, $words:ident) => {
        $crate::api::short::set_argument($entry, $state, $target, $words)
    };
    (retain, $entry:expr, $state:ident, $target:ident, $words:ident) => {
        $crate::api::short::retain($entry, $state, $target, $words[0] as usize)
    };
    (release, $entry:expr, $state:ident, $target:ident, $words:ident) => {
        $crate::api::short::release($entry, $state, $target, $words[0] as usize)
    };
    ($other:ident, $entry:expr, $state:ident, $target:ident, $words:ident) => {
        None::<u64>
    };
}

pub(super) use short_way;

/// A call that changes nothing in the graph.
#[inline(always)]
pub fn pass(entry: &'static Entry, target: usize, words: &[u64]) -> Option<u64> {
    let _noted = Thread::note(&entry.call_name)?;
    Some(call::call_target(entry, target, words))
}

/// Takes the stack, and runs a `quick_` operation of the graph with it.
#[inline(always)]
fn with_site(
    entry: &'static Entry,
    state: &State,
    thread: &Thread,
    quick: impl FnOnce(Caller) -> bool,
) -> (bool, SiteId) {
    state.guarded(
        thread,
        #[inline(always)]
        || {
            let site = state.site(thread, stack::capture(&entry.signature.name));
            thread.locate(site);
            (quick(Caller { site, thread: thread.id() }), site)
        },
    )
}

/// Runs the full operation where the quick one would not do. Returns how the call is refused.
#[inline(always)]
fn in_full(
    entry: &'static Entry,
    state: &'static State,
    thread: &Thread,
    site: SiteId,
    operation: impl FnOnce(&mut Op),
) -> Option<Refusal> {
    let mut op = ManuallyDrop::new(Op::new(thread.id(), 0));
    op.site = site;
    state.guarded(thread, || operation(&mut op));
    call::settle(state, thread, &mut op, &entry.signature.name);
    let refusal = op.refusal;
    op.free_memory();
    refusal
}

#[inline(always)]
pub fn set_argument(entry: &'static Entry, state: &'static State, target: usize, words: [u64; 4]) -> Option<u64> {
    let (kernel, index, value) = (words[0] as Handle, words[1] as u32, Words::from_word(words[3]));
    if is_scalar(words[2] as usize, value) {
        return pass(entry, target, &words);
    }
    let (address, value) = (words[3] as Handle, value.get()?);
    let passing = Thread::pass(&entry.call_name)?;
    let (is_bound, _) = with_site(
        entry,
        state,
        passing.thread,
        #[inline(always)]
        |caller| state.graph.quick_bind(caller, kernel, index, value),
    );
    if !is_bound {
        let is_number = state.guarded(passing.thread, || state.graph.quick_number(kernel, index, address, value));
        return is_number.then(|| call::call_target(entry, target, &words));
    }
    let status = call::call_target(entry, target, &words);
    if status as i32 != cl::CL_SUCCESS {
        state.guarded(passing.thread, || state.graph.unbind(&mut Op::default(), Target::Kernel(kernel), index));
    }
    Some(status)
}

#[inline(never)]
pub fn retain(entry: &'static Entry, state: &'static State, target: usize, handle: Handle) -> Option<u64> {
    let passing = Thread::pass(&entry.call_name).filter(|_| !state.options.audit_driver)?;
    let status = call::call_target(entry, target, &[handle.word()]);
    if status as i32 == cl::CL_SUCCESS
        && let (false, site) = with_site(
            entry,
            state,
            passing.thread,
            #[inline(always)]
            |caller| state.graph.quick_count(caller, handle, false),
        )
    {
        in_full(entry, state, passing.thread, site, |op| state.graph.retain(op, handle, entry.class()));
    }
    Some(status)
}

#[inline(never)]
pub fn release(entry: &'static Entry, state: &'static State, target: usize, handle: Handle) -> Option<u64> {
    let passing = Thread::pass(&entry.call_name).filter(|_| entry.class() != Class::Context)?;
    let (is_done, site) = with_site(
        entry,
        state,
        passing.thread,
        #[inline(always)]
        |caller| state.graph.quick_count(caller, handle, true),
    );
    let last = || in_full(entry, state, passing.thread, site, |op| state.graph.release(op, handle, entry.class()));
    Some(match if is_done { None } else { last() } {
        None => call::call_target(entry, target, &[handle.word()]),
        Some(Refusal::Handle(class)) => {
            state.recorder.count_skipped();
            invalid(class).word()
        }
        Some(_) => cl::CL_SUCCESS.word(),
    })
}
