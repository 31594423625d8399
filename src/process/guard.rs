//! The guard's place in the process: faults, AddressSanitizer's reports, fork and exit.

use super::thread::Thread;
use super::{OPTIONS, State, frees};
use crate::graph::Op;
use crate::guard::{self, LockedGuard};
use crate::rules::SiteId;
use crate::stack;
use crate::sys::asan::Asan;
use crate::sys::{self, faults, redirect};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::time::Duration;

/// A handler may run on a signal stack of a few KiB.
const HANDLER_STACK: usize = 1 << 20;

thread_local! {
    static ACROSS_FORK: Cell<Option<ManuallyDrop<LockedGuard>>> = const { Cell::new(None) };
}

/// The pointer that the driver knows an allocation by.
pub fn allocation_for_driver(pointer: usize) -> usize {
    let is_guarded = OPTIONS.get().is_some_and(|options| options.guard_host);
    if is_guarded { guard::lock().allocation_for_driver(pointer) } else { pointer }
}

/// Comes before anything is claimed.
pub fn start(state: &State) {
    extern "C" fn before_fork() {
        ACROSS_FORK.set(Some(ManuallyDrop::new(guard::lock())));
    }
    extern "C" fn after_fork() {
        drop(ACROSS_FORK.take().map(ManuallyDrop::into_inner));
    }
    extern "C" fn in_child() {
        Thread::get().catching(|| guard::lock().forked());
    }
    static START: Once = Once::new();
    START.call_once(|| {
        frees::watch(state.recorder);
        faults::start(touched);
        redirect::catch_up();
        let asan = Asan::find(|address| _ = touched(address));
        guard::lock().start(asan);
        sys::process::around_fork(before_fork, after_fork);
        sys::process::after_fork_in_child(in_child);
    });
}

/// Returns whether the address had a barrier, which is gone now.
fn touched(address: usize) -> bool {
    let thread = Thread::get();
    if thread.is_busy.get() {
        // The layer has read an argument that lies in lent memory. It may hold any lock.
        let pause = |_| sys::thread::sleep(Duration::from_micros(100));
        let guard = (0..10_000).inspect(|&nth| _ = (nth > 0).then(|| pause(nth))).find_map(|_| guard::try_lock());
        return guard.is_some_and(|mut guard| guard.touched(address, None, true).is_some());
    }
    if thread.catching(|| guard::lock().has_barrier_at(address)) != Some(true) {
        return false;
    }
    stacker::grow(HANDLER_STACK, || {
        let own = thread.callback().is_none().then(sys::thread::id);
        let claim = thread.catching(|| guard::lock().touched(address, own, thread.is_in_call())).flatten().flatten();
        if let Some((claim, state)) = claim.zip(super::running()) {
            let mut op = Thread::current(state).op();
            state.guarded(thread, || {
                let site =
                    thread.site_of_call().unwrap_or_else(|| state.site(thread, stack::capture(&SiteId::HOST_CALL)));
                guard::lock().report_touch(claim, address, site);
                take_news(state, &mut op);
            });
            state.settle_outside_call(thread, op);
        }
    });
    true
}

/// Moves the guard's findings to `op`.
pub fn take_news(state: &State, op: &mut Op) {
    let (findings, excuses) = guard::lock().take_news();
    findings.into_iter().for_each(|finding| _ = op.add_finding(finding));
    excuses.iter().for_each(|excuse| state.recorder.weakened(excuse));
}

/// Leak checkers, ours too, are about to read all memory.
pub(super) fn exit_begins(state: &State, thread: &'static Thread) {
    let mut op = thread.op();
    state.guarded(thread, || {
        guard::lock().stop();
        take_news(state, &mut op);
        op.take_findings().iter().for_each(|finding| _ = state.recorder.report(finding));
    });
}
