//! Reading the application's memory without faulting on what is gone.

use std::ffi::c_void;
use std::ops::Range;

/// `None` if a piece cannot be read, or a sandbox forbids the system call.
pub fn read(pieces: &[Range<usize>]) -> Option<Vec<u8>> {
    let mut bytes = vec![0u8; pieces.iter().map(Range::len).sum()];
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote: Vec<_> =
        pieces.iter().map(|piece| libc::iovec { iov_base: piece.start as *mut c_void, iov_len: piece.len() }).collect();
    // SAFETY: the kernel writes only to `bytes`, and checks the rest. The raw call keeps AddressSanitizer out.
    let read = unsafe {
        libc::syscall(libc::SYS_process_vm_readv, libc::getpid(), &local, 1usize, remote.as_ptr(), remote.len(), 0usize)
    };
    (read == bytes.len() as libc::c_long).then_some(bytes)
}

pub fn is_unmapped(address: usize) -> bool {
    // SAFETY: `sysconf` has no preconditions, and an asynchronous `msync` changes nothing. The raw call is no
    // cancellation point.
    let failed = unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::syscall(libc::SYS_msync, address & !(page - 1), 1usize, libc::MS_ASYNC as usize) != 0
    };
    failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM)
}
