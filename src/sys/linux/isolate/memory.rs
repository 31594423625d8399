//! Making a driver's use of memory that it no longer has go wrong at once.

use std::ffi::c_void;
use std::ptr::null_mut;

/// The environment variable with which a new process overwrites every block that is freed, small ones too.
pub const POISONED_HEAP: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165");

/// `bytes` of zeros on pages of their own, which are never unmapped.
pub fn new_page(bytes: usize) -> Option<*mut c_void> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping affects no other memory.
    let page = unsafe { libc::mmap(null_mut(), bytes, access, flags, -1, 0) };
    (page != libc::MAP_FAILED).then_some(page)
}

/// Makes any access to the memory a crash.
///
/// # Safety
/// `page` and `bytes` must be those of `new_page`, and Rust code must not use the memory again.
pub unsafe fn revoke_page(page: *mut c_void, bytes: usize) {
    // SAFETY: the caller vouches for the range.
    unsafe { libc::mprotect(page, bytes, libc::PROT_NONE) };
}

/// With what is swapped out.
pub fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let field = |name| {
        status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<usize>().ok())
    };
    Some((field("VmRSS:")? + field("VmSwap:").unwrap_or(0)) * 1024)
}
