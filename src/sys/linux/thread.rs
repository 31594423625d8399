//! Threads: their ids, their end, and the state that a call of ours must leave as it was.

use std::ffi::{c_int, c_void};
use std::io;

/// The kernel's id of the calling thread.
pub fn id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn is_main() -> bool {
    id() == std::process::id()
}

/// The addresses that the calling thread's own stack may take.
pub fn stack() -> Option<std::ops::Range<usize>> {
    thread_local!(static BOUNDS: std::cell::Cell<Option<(usize, usize)>> = const { std::cell::Cell::new(None) });
    // SAFETY: the attributes are a local, which is used only if the first call has filled it.
    let ask = || unsafe {
        let (mut attributes, mut start, mut size) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
        (start as usize, start as usize + size)
    };
    let (start, end) = BOUNDS.get().unwrap_or_else(|| without_cancellation(ask));
    BOUNDS.set(Some((start, end)));
    (start < end).then_some(start..end)
}

/// Whether `address` is in a running frame of the calling thread.
pub fn is_on_stack(address: usize) -> bool {
    let here = (&raw const address) as usize;
    address > here && stack().is_some_and(|stack| stack.contains(&here) && stack.contains(&address))
}

/// The calling thread's name, or nothing.
pub fn name() -> String {
    let name = std::fs::read("/proc/thread-self/comm").unwrap_or_default();
    String::from_utf8_lossy(&name).trim_end().to_owned()
}

/// Whether this process no longer has the thread.
pub fn has_ended(thread: u32) -> bool {
    // SAFETY: signal 0 is never sent; the call only tests that the thread exists.
    let failed = unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, 0) } != 0;
    failed && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

/// Runs a function at the end of each thread that asks for it, after the destructors of its thread-locals.
#[derive(Clone, Copy)]
pub struct ExitHook {
    key: libc::pthread_key_t,
    run: fn(),
}

impl ExitHook {
    /// `None` if the process has used up its keys.
    pub fn new(run: fn()) -> Option<ExitHook> {
        unsafe extern "C" fn at_thread_exit(run: *mut c_void) {
            // SAFETY: the key's only values are those that `arm` stores.
            unsafe { std::mem::transmute::<*mut c_void, fn()>(run)() }
        }
        let mut key = 0;
        // SAFETY: the key is a local, and the layer is never unloaded under its destructor.
        (unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0).then_some(ExitHook { key, run })
    }

    /// Has the function run once when the calling thread ends.
    pub fn arm(self) {
        // SAFETY: the key is never deleted.
        unsafe { libc::pthread_setspecific(self.key, self.run as *const c_void) };
    }
}

/// Runs `work` and then puts the thread's `errno` back.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(*mut c_int, c_int);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: this is the calling thread's `errno`.
            unsafe { *self.0 = self.1 };
        }
    }
    // SAFETY: as above.
    let _restore = unsafe {
        let errno = libc::__errno_location();
        Restore(errno, *errno)
    };
    work()
}

/// Runs `work` so that it neither acts on a pending `pthread_cancel` nor changes `errno`. Opening, reading,
/// writing, closing and sleeping are all cancellation points.
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    const CANCEL_DISABLE: c_int = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    }
    struct Restore(c_int);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the state is the one that the thread had.
            unsafe { pthread_setcancelstate(self.0, &mut 0) };
        }
    }
    keeping_errno(|| {
        let mut restore = Restore(0);
        // SAFETY: the old state goes to a local.
        unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut restore.0) };
        work()
    })
}

/// Sleeps [`without_cancellation`].
pub fn sleep(time: std::time::Duration) {
    without_cancellation(|| std::thread::sleep(time));
}
