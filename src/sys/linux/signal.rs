//! Signals that the layer raises, and those that it must not.

use super::thread::without_cancellation;
use std::ffi::c_int;
use std::io;

/// Stops in a debugger, or else ends the process.
pub fn raise_trap() {
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(libc::SIGTRAP) };
}

pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are locals that are initialised before use, and the thread's mask is restored.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

/// Runs a write [`without_cancellation`], and so that a closed pipe or a file size limit gives an error, not a
/// fatal signal.
pub fn without_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    const SIGNALS: [(c_int, c_int); 2] = [(libc::SIGPIPE, libc::EPIPE), (libc::SIGXFSZ, libc::EFBIG)];
    // SAFETY: the sets are locals that are initialised before use, and the thread's mask is restored.
    without_cancellation(|| unsafe {
        let [mut blocked, mut before, mut pending, mut raised]: [libc::sigset_t; 4] = std::mem::zeroed();
        for (signal, _) in SIGNALS {
            libc::sigaddset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        libc::sigpending(&mut pending);
        let result = write();
        let error = result.as_ref().err().and_then(io::Error::raw_os_error);
        // One that was pending already is the program's.
        if let Some((signal, _)) = SIGNALS.into_iter().find(|&(_, cause)| error == Some(cause))
            && libc::sigismember(&pending, signal) == 0
        {
            libc::sigaddset(&mut raised, signal);
            libc::sigtimedwait(&raised, std::ptr::null_mut(), &std::mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    })
}
