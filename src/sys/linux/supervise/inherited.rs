//! What Rust's runtime changes before `main`: it ignores SIGPIPE and opens closed standard streams.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static STREAM_WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    // SAFETY: both calls only read the process's state, and all zeros is a valid `sigaction`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
        SIGPIPE_WAS_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        for (stream, was_closed) in (0..).zip(&STREAM_WAS_CLOSED) {
            was_closed.store(libc::fcntl(stream, libc::F_GETFD) < 0, Relaxed);
        }
    }
}

/// For the child of a `fork`, just before `exec`.
pub fn restore() {
    // SAFETY: the calls are async-signal-safe, and nothing uses the streams before `exec`.
    unsafe {
        libc::signal(libc::SIGPIPE, if SIGPIPE_WAS_IGNORED.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL });
        for (stream, was_closed) in (0..).zip(&STREAM_WAS_CLOSED) {
            if was_closed.load(Relaxed) {
                libc::close(stream);
            }
        }
    }
}
