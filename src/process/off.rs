//! Turning checking off in mid-run, in a way that the program survives.

use super::thread::Thread;
use super::{LATEST, OPTIONS, STATE, exit, stderr};
use crate::graph::{Deferred, Op};
use crate::lock::{Lock, rank};
use crate::sys;
use std::io::{Cursor, Write};
use std::panic;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

static GAVE_UP: AtomicBool = AtomicBool::new(false);
/// The latest state's quarantine may hold releases that the driver must still get.
static OWES_RELEASES: AtomicBool = AtomicBool::new(false);
static RELEASE: OnceLock<unsafe fn(&Deferred)> = OnceLock::new();

/// Says how a release that the quarantine took over reaches the driver.
pub fn release_through(release: unsafe fn(&Deferred)) {
    let _ = RELEASE.set(release);
}

pub(super) fn make_releases(op: &mut Op) {
    if let Some(release) = RELEASE.get() {
        // SAFETY: the quarantine gives each release out once.
        op.due.make(|deferred| unsafe { release(deferred) }, || false);
    }
}

/// This is our own copy of the standard library, so the host's hook is untouched.
pub(super) fn give_up_on_panic() {
    panic::set_hook(Box::new(|panic| {
        let cause: String = panic.to_string().replace('\n', " ").chars().take(200).collect();
        give_up(&format!("an internal error occurred ({cause})"));
        // Nothing would catch it, and it must not unwind into C.
        if !Thread::get().is_busy.get() {
            std::process::abort();
        }
    }));
}

/// Turns checking off for good, loudly. It neither locks nor allocates, as a signal handler may be the caller.
pub fn give_up(reason: &str) {
    if GAVE_UP.swap(true, AcqRel) {
        return;
    }
    OWES_RELEASES.store(true, Release);
    // SAFETY: it is NULL or a leaked box.
    if let Some(state) = unsafe { STATE.swap(std::ptr::null_mut(), AcqRel).as_ref() } {
        state.recorder.note_incomplete(format_args!("checking was turned off: {reason}"));
    }
    exit::note_incomplete(OPTIONS.get());
    let mut line = Cursor::new([0; 1024]);
    let _ = writeln!(line, "clsan: CHECKING IS OFF from here on, and this run does not count as clean: {reason}");
    stderr::write_bytes(&line.get_ref()[..line.position() as usize]);
}

/// Makes the releases that were deferred while checking was on: a build fails until its kernels are gone.
/// Every later call comes here, as one that was under way in another thread may have deferred more.
#[cold]
pub(super) fn empty_quarantine() {
    static TAKING: Lock<(), { rank::OUTER }> = Lock::new(());
    static RELEASING: AtomicU32 = AtomicU32::new(0);
    let thread = Thread::get();
    // SAFETY: it is NULL or a leaked box.
    let state = unsafe { LATEST.load(Acquire).as_ref() }.filter(|_| OWES_RELEASES.load(Acquire));
    let (Some(state), false) = (state, thread.is_busy.get()) else { return };
    let mut op = thread.op();
    let has_work = thread.catching(|| {
        let _taking = TAKING.lock();
        // The graph may be broken, and what it gave before another panic is still due.
        let _ = panic::catch_unwind(panic::AssertUnwindSafe(|| state.graph.drain_all(&mut op)));
        let has_work = u32::from(!op.due.is_empty());
        RELEASING.fetch_add(has_work, AcqRel);
        has_work
    });
    make_releases(&mut op);
    RELEASING.fetch_sub(has_work.unwrap_or(0), AcqRel);
    // Bounded, as the other thread may be stuck in the driver.
    for _ in (0..2000).take_while(|_| RELEASING.load(Acquire) > 0) {
        sys::thread::sleep(Duration::from_micros(500));
    }
}

/// The parent's graph may be locked for good.
pub(super) fn forked() {
    OWES_RELEASES.store(false, Release);
}
