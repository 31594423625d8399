//! Facts about the machine and the C library.

use std::ffi::{CStr, OsStr};
use std::mem;
use std::os::unix::ffi::OsStrExt;

pub fn user() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

pub fn dynamic_linker() -> Option<&'static OsStr> {
    // SAFETY: all zeros is a valid `Dl_info`, and the dynamic linker's name lives as long as the process.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        let found = libc::dladdr(libc::getauxval(libc::AT_BASE) as *const _, &mut info) != 0;
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()))
    }
}

/// Before glibc 2.35 any audit library slows down every call between libraries.
pub fn auditing_is_cheap() -> bool {
    // SAFETY: it returns a static C string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    version.split('.').map_while(|part| part.parse::<u32>().ok()).ge([2, 35])
}

/// The present time in UTC, as `2026-01-31T23:59:00`.
pub fn timestamp() -> String {
    // SAFETY: all zeros is a valid `tm`, and both pointers are to values that outlive the call.
    let tm = unsafe {
        let mut tm: libc::tm = mem::zeroed();
        libc::gmtime_r(&libc::time(std::ptr::null_mut()), &mut tm);
        tm
    };
    let date = format!("{}-{:02}-{:02}", tm.tm_year + 1900, tm.tm_mon + 1, tm.tm_mday);
    format!("{date}T{:02}:{:02}:{:02}", tm.tm_hour, tm.tm_min, tm.tm_sec)
}
