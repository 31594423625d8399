//! What a debugger can attach to: SystemTap probes, which are notes in the file and export no symbol.

use super::{signal, thread};
use probe::probe;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

/// The debugger writes a handle here. 0 is no question.
static QUESTION: AtomicUsize = AtomicUsize::new(0);
static IS_LISTENING: AtomicBool = AtomicBool::new(false);
const PAUSE: Duration = Duration::from_millis(20);

/// The frame that the debugger should select.
#[derive(Default)]
pub struct UserFrame {
    /// 0 if it is not known.
    pub return_address: usize,
    /// How many inlined functions have this address before it.
    pub inlined: usize,
}

#[inline(never)]
pub fn stop(frame: UserFrame) {
    // Bounded, as the thread cannot start while this one is in a library's constructor.
    let began = Instant::now();
    while !IS_LISTENING.load(Acquire) && began.elapsed() < Duration::from_secs(2) {
        thread::sleep(PAUSE);
    }
    probe!(clsan, stop, frame.return_address, frame.inlined);
}

/// Starts a thread that the debugger can run alone, to have `answer` called with a handle.
///
/// A function call from the debugger would need no thread. But it hangs if the program has crashed under a lock, and
/// before version 14 gdb cannot make one on a processor with AMX.
pub fn answer_questions(answer: fn(usize)) {
    let listen = move || {
        probe!(clsan, listening, QUESTION.as_ptr());
        IS_LISTENING.store(true, Release);
        loop {
            match QUESTION.swap(0, Acquire) {
                0 => thread::sleep(PAUSE),
                handle => {
                    answer(handle);
                    probe!(clsan, answered);
                }
            }
        }
    };
    // The thread inherits the mask, and so takes none of the program's signals.
    let _ = signal::with_all_blocked(|| std::thread::Builder::new().name("clsan".into()).spawn(listen));
}
