//! Signals as events. The command blocks them all and installs no handler, so dispositions pass to the program.

use libc::{c_int, pid_t, sighandler_t, sigset_t};
use std::time::Instant;
use std::{mem, ptr};

/// The state before [`Signals::hold`].
#[derive(Clone, Copy)]
pub struct Signals {
    mask: sigset_t,
    on_child: sighandler_t,
}

impl Signals {
    /// Holds signals back for good, so that none can cost the report. Call it before any thread is started.
    pub fn hold() -> Signals {
        // SAFETY: all zeros is a valid set, and the pointers are valid for the calls.
        unsafe {
            let mut mask = mem::zeroed();
            libc::sigprocmask(libc::SIG_BLOCK, &all(), &mut mask);
            // While SIGCHLD is ignored the kernel discards exit statuses.
            Signals { mask, on_child: libc::signal(libc::SIGCHLD, libc::SIG_DFL) }
        }
    }

    /// For the child of a `fork`.
    pub fn restore(&self) {
        // SAFETY: both values came from the kernel.
        unsafe {
            libc::signal(libc::SIGCHLD, self.on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
        }
    }
}

fn all() -> sigset_t {
    // SAFETY: all zeros is a valid set.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigfillset(&mut set);
        set
    }
}

fn only(signal: c_int) -> sigset_t {
    // SAFETY: all zeros is the empty set.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        set
    }
}

/// The next signal, unless `until` comes first. Those that clsan's own failed writes raise are dropped.
pub fn next(until: Instant) -> Option<c_int> {
    let left = until.saturating_duration_since(Instant::now());
    let left = libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ };
    // SAFETY: all zeros is a valid `siginfo_t`, and it has a sender if its code is SI_USER.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let signal = libc::sigtimedwait(&all(), &mut info, &left);
        let is_own = info.si_code == libc::SI_USER && info.si_pid() == libc::getpid();
        (signal > 0 && !is_own).then_some(signal)
    }
}

/// Takes `signal` if it is pending.
pub fn take(signal: c_int) -> bool {
    // SAFETY: the pointers are valid for the call.
    unsafe { libc::sigtimedwait(&only(signal), ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) == signal }
}

pub fn send(pid: pid_t, signal: c_int) -> bool {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid, signal) == 0 }
}

/// Makes [`next`] return in another thread.
pub fn wake_self() {
    send(std::process::id() as pid_t, libc::SIGCHLD);
}

/// Stops by `signal`, which is how a shell learns that its job has stopped, and returns when continued.
pub fn stop_self(signal: c_int) {
    // SAFETY: the pointers are valid for the calls.
    unsafe {
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &only(signal), ptr::null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &only(signal), ptr::null_mut());
    }
}

/// Whether somebody sends this signal to end a job, as against a crash.
pub fn is_request_to_end(signal: u8) -> bool {
    matches!(signal.into(), libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT)
}

pub fn is_abort(signal: u8) -> bool {
    c_int::from(signal) == libc::SIGABRT
}

/// "Segmentation fault".
pub fn describe_signal(signal: u8) -> String {
    // SAFETY: `strsignal` returns a string for any number, which lasts until this thread calls it again.
    unsafe { std::ffi::CStr::from_ptr(libc::strsignal(signal.into())) }.to_string_lossy().into_owned()
}
