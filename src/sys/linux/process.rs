//! This process's exit and forks, and what the system tells of other processes.

use std::ffi::{OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

/// Has the dynamic linker call `$run`, an `extern "C" fn()`, among the destructors of this library.
macro_rules! library_destructor {
    ($run:path) => {
        #[used]
        #[unsafe(link_section = ".fini_array")]
        static LIBRARY_DESTRUCTOR: extern "C" fn() = $run;
    };
}
pub(crate) use library_destructor;

/// As `atexit`, but the handler gets the exit status.
pub fn at_exit(handler: fn(i32)) {
    unsafe extern "C" {
        /// glibc passes the exit status as the handler's second argument.
        fn __cxa_atexit(
            run: unsafe extern "C" fn(*mut c_void, c_int),
            data: *mut c_void,
            library: *mut c_void,
        ) -> c_int;
    }
    unsafe extern "C" fn run(handler: *mut c_void, status: c_int) {
        // SAFETY: it is the function that was registered below.
        unsafe { std::mem::transmute::<*mut c_void, fn(i32)>(handler)(status) }
    }
    // SAFETY: the layer is never unloaded, so the handler is still there when it runs.
    unsafe { __cxa_atexit(run, handler as *mut c_void, std::ptr::null_mut()) };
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
