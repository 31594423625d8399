//! The short way through the layer, for the most frequent calls when their handles are plainly fine.
//! It checks all that [`Call`](super::call::Call) does, without the machinery that these calls do not need.
//! Each function returns `None`, having changed nothing, to send the call the long way.

mod kernels;
mod objects;

pub use objects::{release, retain};

use super::call::{self, call_target};
use super::entry::Entry;
use super::types::Role;
use crate::graph::{Graph, Handle, Op};
use crate::process::State;
use crate::process::thread::{Passing, Thread};
use crate::rules::SiteId;
use crate::stack;
use std::mem::ManuallyDrop;

#[inline(always)]
pub fn is_fine(state: &State, role: Role, word: u64) -> bool {
    match role {
        Role::Handle(class) => state.graph.surely_owns(word as Handle, class),
        _ => true,
    }
}

/// The short way of each handler. `$is_fine` tells whether the call has one handle at most, and that is owned.
/// With `traced` someone listens, and fewer calls have a short way.
macro_rules! short_way {
    (quiet plain(), $way:expr, $words:ident, $is_fine:expr) => {
        if $is_fine { $way.pass(&$words) } else { None }
    };
    (quiet query(), $way:expr, $words:ident, $is_fine:expr) => {
        match $is_fine && $crate::api::query::is_inert($words[$words.len() - 4] as u32) {
            true => $way.pass(&$words),
            false => None,
        }
    };
    (quiet set_argument $arguments:tt, $way:expr, $words:ident, $is_fine:expr) => {
        $way.set_argument($words)
    };
    (quiet launch(), $way:expr, $words:ident, $is_fine:expr) => {
        $way.launch($words)
    };
    ($mode:ident retain(), $way:expr, $words:ident, $is_fine:expr) => {
        short::retain::<{ short_way!($mode) }>($way.entry, $way.state, $way.target, $words[0] as usize)
    };
    ($mode:ident release(), $way:expr, $words:ident, $is_fine:expr) => {
        short::release::<{ short_way!($mode) }>($way.entry, $way.state, $way.target, $words[0] as usize)
    };
    ($mode:ident create($new:expr), $way:expr, $words:ident, $is_fine:expr) => {
        $way.create_buffer::<{ short_way!($mode) }, WORDS>($words, $new)
    };
    ($mode:ident $other:ident $arguments:tt, $way:expr, $words:ident, $is_fine:expr) => {
        None::<u64>
    };
    (quiet) => {
        false
    };
    (traced) => {
        true
    };
}

pub(super) use short_way;

#[derive(Clone, Copy)]
pub struct Way {
    pub entry: &'static Entry,
    pub state: &'static State,
    pub target: usize,
}

/// An operation of a call that goes the short way.
struct Step {
    way: Way,
    thread: &'static Thread,
    op: ManuallyDrop<Op>,
}

impl Step {
    /// Also reports what the operation found, and makes the releases that have come due.
    #[inline(always)]
    fn graph<T: Default>(&mut self, operation: impl FnOnce(&Graph, &mut Op) -> T) -> T {
        let (state, op) = (self.way.state, &mut *self.op);
        let result = state.guarded(
            self.thread,
            #[inline(always)]
            || operation(&state.graph, op),
        );
        if op.has_memory() {
            settle_in_full(self.way.entry, state, self.thread, op);
        } else {
            call::make_due_releases(state, op);
        }
        result
    }

    #[cold]
    fn make_room(&mut self) -> bool {
        self.graph(|graph, op| {
            graph.drain_all(op);
            !op.due.is_empty()
        })
    }
}

#[cold]
fn settle_in_full(entry: &'static Entry, state: &'static State, thread: &Thread, op: &mut Op) {
    call::settle(state, thread, op, &entry.signature.name);
    op.free_memory();
}

impl Way {
    #[inline(always)]
    fn forward(self, words: &[u64]) -> u64 {
        call_target(self.entry, self.target, words)
    }

    #[inline(always)]
    fn take_stack(self, passing: &Passing) -> SiteId {
        let site = self.state.guarded(
            passing.thread,
            #[inline(always)]
            || self.state.site(passing.thread, stack::capture(&self.entry.signature.name)),
        );
        passing.thread.locate(site);
        site
    }

    #[inline(always)]
    fn step(self, thread: &'static Thread, site: SiteId) -> Step {
        let mut op = ManuallyDrop::new(Op::new(thread.id(), 0));
        op.site = site;
        Step { way: self, thread, op }
    }

    /// A call that changes nothing in the graph.
    #[inline(always)]
    pub fn pass(self, words: &[u64]) -> Option<u64> {
        let _noted = Thread::note(&self.entry.call_name)?;
        Some(self.forward(words))
    }
}
