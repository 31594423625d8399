//! The verdict at exit, after the program's last destructor.
//!
//! An `atexit` handler would run before the program's C++ globals are destroyed, and our ELF destructor
//! before those of other libraries. But a handler that is registered from an ELF destructor runs after them all.

use super::State;
use super::scan::{self, Moment};
use super::thread::Thread;
use crate::options::Options;
use crate::{stack, sys, trace};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

/// As `clsan run` has it.
const INCOMPLETE_STATUS: u8 = 24;

static DEINITIALISED: AtomicBool = AtomicBool::new(false);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
/// What replaces an exit status of 0.
static STATUS: AtomicU8 = AtomicU8::new(0);

sys::process::library_destructor!(register_verdict);

extern "C" fn register_verdict() {
    if super::OPTIONS.get().is_some() {
        sys::process::at_exit(at_very_end);
    }
}

/// A thread-local of the main thread, as those are the first things that `exit` destroys.
struct ExitStart;

/// Registering takes the dynamic linker's lock, so this is only for the thread that has just loaded the layer.
pub(super) fn listen_for_start() {
    thread_local!(static EXIT_START: ExitStart = const { ExitStart });
    if sys::thread::is_main() {
        let _ = EXIT_START.try_with(|_| ());
    }
    stack::before_python_ends(|| note_kept(Moment::ScriptEnd));
}

fn note_kept(moment: Moment) {
    let thread = Thread::get();
    if let Some(state) = super::running().filter(|_| !thread.is_busy.get()) {
        state.guarded(thread, || scan::note_kept(&state.graph, moment));
    }
}

impl Drop for ExitStart {
    fn drop(&mut self) {
        at_start();
    }
}

/// For after each creation of a context. Exit handlers run newest first, so ours then precedes those that the driver
/// has registered so far, whichever thread calls `exit`.
pub fn watch_for_exit() {
    sys::process::first_at_exit(at_start);
}

/// From then on a driver may destroy what the application still owns.
pub fn exit_has_begun() -> bool {
    HAS_BEGUN.load(Relaxed)
}

fn at_start() {
    let thread = Thread::get();
    // A child of `vfork` shares its parent's memory.
    let Some(state) = super::running().filter(|state| state.recorder.is_of_this_process()) else { return };
    if HAS_BEGUN.swap(true, Relaxed) || thread.is_busy.get() {
        return;
    }
    if state.options.guard_host {
        super::guard::exit_begins(state, thread);
    }
    // Commands that still run can crash the exit before the verdict, which would then never name them.
    if state.options.record.is_some() {
        state.guarded(thread, || state.recorder.note_verdicts());
        state.guarded(thread, || state.graph.judge_pending(thread.op(), |found| state.recorder.note_exiting(found)));
    }
    note_kept(Moment::ExitStart);
    if state.options.audit_driver {
        super::audit::judge_callbacks(state, thread);
    }
}

pub fn note_deinit() {
    DEINITIALISED.store(true, Relaxed);
}

pub(super) fn note_incomplete(options: Option<&Options>) {
    if options.is_some_and(|options| options.exitcode.is_some_and(|status| status != 0)) {
        STATUS.store(INCOMPLETE_STATUS, Relaxed);
    }
}

/// A forked child has its own verdict.
pub(super) fn forked() {
    STATUS.store(0, Relaxed);
}

fn at_very_end(own_status: i32) {
    // A child of `vfork` or a raw `clone` has run no fork handler, and the verdict is its parent's.
    if super::running().is_some_and(|state| !state.recorder.is_of_this_process()) {
        return;
    }
    if Thread::get().is_busy.get() {
        super::give_up("a signal handler ended the process while the layer was at work");
    }
    if let Some(state) = super::running() {
        Thread::get().catching(|| {
            state.injector.iter().for_each(|injector| injector.note_exit(state, own_status as u8));
            judge(state);
        });
    }
    let status = STATUS.swap(0, Relaxed);
    if own_status as u8 == 0 && status != 0 {
        sys::process::continue_exit_with(status);
    }
}

/// Makes no OpenCL call, as the drivers' own statics are gone by now.
fn judge(state: &State) {
    let mut op = Thread::get().op();
    let (mut leaks, picture) = state.graph.judge_exit(&mut op);
    scan::judge(&state.graph, &mut leaks);
    for finding in &op.take_findings() {
        state.recorder.report(finding);
    }
    if !leaks.is_empty() && DEINITIALISED.load(Relaxed) {
        state.recorder.advise(
            "this loader shuts down before the last destructors run, which hides their releases, so some leaks may be \
             false; `clsan run` or OCL_ICD_FORCE_LEGACY_TERMINATION=1 prevents that",
        );
    }
    if state.recorder.finish(leaks, picture) {
        STATUS.store(state.options.exitcode.unwrap_or(0), Relaxed);
    }
    trace::finish();
    super::STATE.store(std::ptr::null_mut(), Relaxed);
}
