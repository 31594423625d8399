//! This process's exit and forks, and what the system tells of other processes.

use std::cell::Cell;
use std::ffi::{OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Has the dynamic linker call `$run`, an `extern "C" fn()`, among the destructors of this library.
#[cfg(any(not(feature = "cli"), test))]
macro_rules! library_destructor {
    ($run:path) => {
        #[used]
        #[unsafe(link_section = ".fini_array")]
        static LIBRARY_DESTRUCTOR: extern "C" fn() = $run;
    };
}
#[cfg(any(not(feature = "cli"), test))]
pub(crate) use library_destructor;

unsafe extern "C" {
    /// glibc passes the exit status as the handler's second argument.
    fn __cxa_atexit(run: unsafe extern "C" fn(*mut c_void, c_int), data: *mut c_void, library: *mut c_void) -> c_int;
    /// Runs and removes the handlers that were registered for `library`.
    fn __cxa_finalize(library: *mut c_void);
}

/// As `atexit`, but the handler gets the exit status.
pub fn at_exit(handler: fn(i32)) {
    unsafe extern "C" fn run(handler: *mut c_void, status: c_int) {
        // SAFETY: it is the function that was registered below.
        unsafe { std::mem::transmute::<*mut c_void, fn(i32)>(handler)(status) }
    }
    // SAFETY: the layer is never unloaded, so the handler is still there when it runs.
    unsafe { __cxa_atexit(run, handler as *mut c_void, std::ptr::null_mut()) };
}

/// Has `handler` run before all exit handlers that are registered now. It replaces that of the previous call, so
/// that the list does not grow with the calls.
pub fn first_at_exit(handler: fn()) {
    /// Its address stands for a library that has no other handler.
    static IS_REPLACING: AtomicBool = AtomicBool::new(false);
    thread_local!(static IS_REPLACING_HERE: Cell<bool> = const { Cell::new(false) });
    unsafe extern "C" fn run(handler: *mut c_void, _: c_int) {
        if !IS_REPLACING_HERE.get() {
            // SAFETY: it is the function that was registered below.
            unsafe { std::mem::transmute::<*mut c_void, fn()>(handler)() }
        }
    }
    // Another thread is about to register it, which is as good.
    if IS_REPLACING.swap(true, Acquire) {
        return;
    }
    let library = IS_REPLACING.as_ptr().cast();
    IS_REPLACING_HERE.set(true);
    // SAFETY: only `run` is registered under this address, and the layer is never unloaded.
    unsafe {
        __cxa_finalize(library);
        __cxa_atexit(run, handler as *mut c_void, library);
    }
    IS_REPLACING_HERE.set(false);
    IS_REPLACING.store(false, Release);
}

/// For a handler of [`at_exit`]: the exit goes on with the remaining handlers and flushes the streams, under
/// this status.
pub fn continue_exit_with(status: u8) -> ! {
    // SAFETY: glibc lets a handler call `exit` again.
    unsafe { libc::exit(status.into()) }
}

/// The handler runs in the child of each `fork`, where other threads' locks stay locked for good.
pub fn after_fork_in_child(handler: extern "C" fn()) {
    // SAFETY: the layer is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// `after` runs in both the parent and the child.
pub fn around_fork(before: extern "C" fn(), after: extern "C" fn()) {
    // SAFETY: the layer is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}

/// The arguments as they are now, which a program may have rewritten to give itself a title.
pub fn command_line() -> Vec<String> {
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let line = line.strip_suffix(b"\0").unwrap_or(&line);
    line.split(|&byte| byte == 0).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

/// Whether a process had this variable, with this value, when it started.
pub fn started_with(pid: u32, name: &str, value: &OsStr) -> bool {
    let setting = [name.as_bytes(), b"=", value.as_bytes()].concat();
    let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|entry| entry == setting)
}

/// A process's parent, and its own start time, which tells it from others that had its id.
pub fn parent_and_start(pid: u32) -> Option<(u32, u64)> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The program's name comes first, in brackets, and may contain anything.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.nth(1)?.parse().ok()?, fields.nth(17)?.parse().ok()?))
}
