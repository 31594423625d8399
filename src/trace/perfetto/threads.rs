//! Gives each thread a writer of its own, without a lock on the way to it and without a thread-local destructor:
//! a new thread takes over the writer of one that has ended.

use super::Trace;
use super::writer::Writer;
use crate::trace::thread_id;
use std::cell::Cell;
use std::hint::cold_path;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, PoisonError};

thread_local! {
    /// The writer is null while it is lent. The trace differs from the current one in a forked child.
    static MINE: Cell<(*const Trace, *mut Writer)> = const { Cell::new((ptr::null(), ptr::null_mut())) };
}

struct Seat {
    thread: i32,
    writer: NonNull<Writer>,
}

// SAFETY: a writer is used only by the thread that its seat names, and changes hands only when that has ended.
unsafe impl Send for Seat {}

#[derive(Default)]
pub struct Seats(Mutex<Vec<Seat>>);

fn has_ended(thread: i32) -> bool {
    // SAFETY: signal 0 is never sent; the call only tests that the thread exists.
    let failed = unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, 0) } != 0;
    failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

#[cold]
fn take_seat(trace: &'static Trace) -> Option<NonNull<Writer>> {
    let me = thread_id();
    let mut seats = trace.seats.0.lock().unwrap_or_else(PoisonError::into_inner);
    let mut writer = match seats.iter_mut().rev().find(|seat| seat.thread == me || has_ended(seat.thread)) {
        Some(seat) => {
            seat.thread = me;
            seat.writer
        }
        None => {
            let writer = NonNull::from(Box::leak(Box::new(Writer::new(trace)?)));
            seats.push(Seat { thread: me, writer });
            writer
        }
    };
    drop(seats);
    // SAFETY: the seat is this thread's now.
    unsafe { writer.as_mut() }.introduce_thread(me);
    Some(writer)
}

/// Does nothing once the trace has stopped, or in a signal handler that interrupted the writer.
#[inline(always)]
pub fn with_writer<T>(trace: &'static Trace, write: impl FnOnce(&mut Writer) -> T) -> Option<T> {
    if trace.is_stopped() {
        cold_path();
        return None;
    }
    let mine = MINE.with(ptr::from_ref);
    // SAFETY: a thread-local without a destructor lasts as long as its thread. Looking it up once saves a call.
    let mine = unsafe { &*mine };
    let (owner, writer) = mine.replace((trace, ptr::null_mut()));
    let Some(mut writer) = (if ptr::eq(owner, trace) { NonNull::new(writer) } else { take_seat(trace) }) else {
        cold_path();
        return None;
    };
    // SAFETY: the writer is this thread's, is never freed, and is out of `MINE` while it is borrowed.
    let result = write(unsafe { writer.as_mut() });
    mine.set((trace, writer.as_ptr()));
    Some(result)
}
