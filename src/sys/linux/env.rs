//! The environment, as far as it may be trusted.
//!
//! A set-id program gets its environment from a less privileged caller, who must not choose which files the layer
//! reads and writes. There (the kernel sets `AT_SECURE`) every variable reads as unset.

use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

pub fn var(name: &str) -> Option<OsString> {
    with_var(&CString::new(name).ok()?, |value| value.map(|value| OsStr::from_bytes(value).to_owned()))
}

/// Gives a variable that is set another value. Unlike adding one, that does not disturb threads that read others.
pub fn replace_var(name: &str, value: &OsStr) {
    if var(name).is_some() {
        // SAFETY: glibc swaps one pointer of the environment, and frees nothing.
        unsafe { std::env::set_var(name, value) };
    }
}

/// As [`var`], without allocating.
pub fn with_var<T>(name: &CStr, read: impl FnOnce(Option<&[u8]>) -> T) -> T {
    // SAFETY: it gives NULL or a C string, and glibc never frees one that `setenv` made.
    let value = unsafe { secure_getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) };
    read(value.map(CStr::to_bytes))
}
