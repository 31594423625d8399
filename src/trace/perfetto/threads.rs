//! Gives each thread a writer of its own, without a lock on the way to it and without a thread-local destructor:
//! a new thread takes over the writer of one that has ended.

use super::Trace;
use super::writer::Writer;
use crate::lock::{Lock, rank};
use crate::sys::thread::{self, without_cancellation};
use std::cell::Cell;
use std::ptr::{self, NonNull};

thread_local! {
    /// The writer is `None` while it is in use. The trace differs from the current one in a forked child.
    static MINE: Cell<(*const Trace, Option<NonNull<Writer>>)> = const { Cell::new((ptr::null(), None)) };
}

struct ThreadWriter {
    thread: u32,
    writer: NonNull<Writer>,
}

// SAFETY: only `thread` uses the writer, which changes hands only when that has ended.
unsafe impl Send for ThreadWriter {}

#[derive(Default)]
pub struct Writers(Lock<Vec<ThreadWriter>, { rank::TRACE }>);

#[cold]
fn writer_for_new_thread(trace: &'static Trace) -> Option<NonNull<Writer>> {
    let me = thread::id();
    let mut writers = trace.writers.0.lock();
    let is_free = |known: &&mut ThreadWriter| known.thread == me || thread::has_ended(known.thread);
    let mut writer = match writers.iter_mut().rev().find(is_free) {
        Some(free) => {
            free.thread = me;
            free.writer
        }
        None => {
            let writer = NonNull::from(Box::leak(Box::new(Writer::new(trace)?)));
            writers.push(ThreadWriter { thread: me, writer });
            writer
        }
    };
    drop(writers);
    // SAFETY: the writer is this thread's now.
    unsafe { writer.as_mut() }.start_thread(me, &thread::name());
    Some(writer)
}

/// Does nothing in a signal handler that interrupted the writer.
#[inline]
pub fn with_writer(trace: &'static Trace, write: impl FnOnce(&mut Writer)) {
    MINE.with(|mine| {
        let (owner, mut writer) = mine.replace((trace, None));
        if !ptr::eq(owner, trace) {
            writer = without_cancellation(|| writer_for_new_thread(trace));
        }
        let Some(mut writer) = writer else { return };
        // SAFETY: the writer is this thread's, is never freed, and is out of `MINE` while it is borrowed.
        write(unsafe { writer.as_mut() });
        mine.set((trace, Some(writer)));
    });
}
