//! Records the callbacks that a driver makes, and waits for them.

use super::library::Handle;
use super::rig::Outcome;
use opencl_sys::cl_int;
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{ThreadId, current, sleep};
use std::time::Duration;

const NAP: Duration = Duration::from_millis(2);
/// Waits count naps and not time, so they stretch on a busy machine.
const NAPS_FOR_WHAT_MUST_HAPPEN: u32 = 1500;
const NAPS_FOR_WHAT_MUST_NOT: u32 = 50;

/// Polls for at least three seconds.
pub fn eventually(mut happened: impl FnMut() -> Outcome<bool>) -> Outcome<bool> {
    for _ in 0..NAPS_FOR_WHAT_MUST_HAPPEN {
        if happened()? {
            return Ok(true);
        }
        sleep(NAP);
    }
    Ok(false)
}

/// Gives a driver's threads the time to do something wrong.
pub fn settle() {
    (0..NAPS_FOR_WHAT_MUST_NOT).for_each(|_| sleep(NAP));
}

#[derive(Default)]
pub struct Watch {
    /// A destructor's tag or an event's status, and the thread that brought it.
    calls: Mutex<Vec<(cl_int, ThreadId)>>,
}

struct Tagged(&'static Watch, cl_int);

impl Watch {
    pub fn new() -> &'static Watch {
        Box::leak(Box::default())
    }

    /// The user data for one registration.
    pub fn tagged(&'static self, tag: cl_int) -> *mut c_void {
        Box::into_raw(Box::new(Tagged(self, tag))).cast()
    }

    /// # Safety
    /// `data` must come from `tagged`.
    pub unsafe extern "C" fn on_destruction(_object: Handle, data: *mut c_void) {
        // SAFETY: what `tagged` returns is never freed.
        let &Tagged(watch, tag) = unsafe { &*data.cast() };
        watch.note(tag);
    }

    /// # Safety
    /// `data` must come from `tagged`.
    pub unsafe extern "C" fn on_event(_event: Handle, status: cl_int, data: *mut c_void) {
        // SAFETY: what `tagged` returns is never freed.
        let &Tagged(watch, _) = unsafe { &*data.cast() };
        watch.note(status);
    }

    pub fn note(&self, value: cl_int) {
        self.calls().push((value, current().id()));
    }

    fn calls(&self) -> MutexGuard<'_, Vec<(cl_int, ThreadId)>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn values(&self) -> Vec<cl_int> {
        self.calls().iter().map(|call| call.0).collect()
    }

    pub fn ran_on_this_thread(&self) -> bool {
        self.calls().iter().any(|call| call.1 == current().id())
    }

    pub fn reaches(&self, calls: usize) -> bool {
        eventually(|| Ok(self.calls().len() >= calls)).is_ok_and(|reached| reached)
    }

    pub fn fires(&self) -> bool {
        self.reaches(1)
    }

    pub fn stays_silent(&self) -> bool {
        settle();
        self.calls().is_empty()
    }

    /// All the values, after a wait for the `expected` number of calls and for any surplus.
    pub fn outcome(&self, expected: usize) -> Vec<cl_int> {
        self.reaches(expected);
        settle();
        self.values()
    }
}
