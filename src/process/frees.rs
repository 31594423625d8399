//! Tells the graph when the program frees host memory that it has lent.

use super::recorder::Recorder;
use super::thread::Thread;
use crate::graph::Hold;
use crate::stack;
use crate::sys::frees::{self, Blindness, Free, Watcher};
use crate::sys::redirect;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A program that leaks its buffers and frees their storage must not run out of memory through us.
const MOST_HELD_BYTES: usize = 1 << 30;

struct Loans;

/// Comes with each loan, as libraries may have been loaded since the last.
pub(super) fn watch(recorder: &Recorder) {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    static HAS_TOLD_OF_REFUSAL: AtomicBool = AtomicBool::new(false);
    let tell = |cause| recorder.weakened(&format!("{cause}, so host-memory-freed can miss a free"));
    if !HAS_STARTED.load(Relaxed) && !HAS_STARTED.swap(true, Relaxed) {
        redirect::start(|image| stack::is_plumbing(image) || stack::looks_like_driver(image));
        match frees::watch::<Loans>() {
            Some(Blindness::OwnAllocator) => tell("the executable has an allocator of its own"),
            Some(Blindness::NoSizes) => tell("the program's allocator has no malloc_usable_size"),
            None => {}
        }
    }
    redirect::catch_up();
    if redirect::was_refused() && !HAS_TOLD_OF_REFUSAL.swap(true, Relaxed) {
        tell("the system does not let the layer change a library's imports");
    }
}

impl Watcher for Loans {
    #[inline]
    fn is_watching() -> bool {
        super::running().is_some_and(|state| state.graph.has_loans())
    }

    #[inline]
    fn may_care_about(block: Range<usize>) -> bool {
        super::running().is_some_and(|state| state.graph.may_have_lent(block))
    }

    fn freeing(free: &Free) -> bool {
        // Neither the layer nor the driver frees what the program has lent.
        let thread = Thread::get();
        let Some(state) = super::running().filter(|_| !thread.is_busy.get() && !thread.is_in_call()) else {
            return false;
        };
        if !state.guarded(thread, || state.graph.has_lent(&free.range)) {
            return false;
        }
        let may_hold = state.options.skips() && frees::held_bytes() < MOST_HELD_BYTES;
        let hold = free.hold.clone().filter(|_| may_hold).map(|hold| hold as Hold);
        let mut op = Thread::current(state).op();
        state.guarded(thread, || {
            op.site = state.site(thread, stack::capture(free.call));
            state.graph.host_memory_freed(&mut op, &free.range, hold.as_ref());
        });
        state.settle_outside_call(thread, op);
        hold.is_some()
    }
}
