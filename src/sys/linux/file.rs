//! Files: limits, locks and shared mappings.

use std::ffi::{OsStr, c_int};
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Error, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// `read_exact_at` and `write_all_at`.
pub use std::os::unix::fs::FileExt;

/// Options with which opening a pipe does not block, and a terminal does not become the controlling one.
pub fn options_without_blocking() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    options
}

/// A path is any bytes but zero.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Equal for two names or descriptors of one file.
pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Whether an open file has no name any more.
pub fn is_removed(metadata: &Metadata) -> bool {
    metadata.nlink() == 0
}

/// Writing past this size raises SIGXFSZ. It is `u64::MAX` if there is no limit.
pub fn size_limit() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is a valid place to write.
    unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

/// The error of a write past [`size_limit`].
pub fn too_large() -> Error {
    Error::from_raw_os_error(libc::EFBIG)
}

/// Whether the process or the system has run out of descriptors, which may pass.
pub fn is_out_of_descriptors(error: &Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Reserves the blocks of a range, so that a full disk is an error here and not a SIGBUS in a mapping.
pub fn reserve(file: &File, offset: u64, length: usize) -> io::Result<()> {
    loop {
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate64(file.as_raw_fd(), offset as _, length as _) } {
            0 => return Ok(()),
            libc::EINTR => {}
            error => return Err(Error::from_raw_os_error(error)),
        }
    }
}

/// A lock on one byte. It belongs to the open file, so copies of the descriptor and mappings keep it.
#[derive(Clone, Copy)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// Waits for the lock.
pub fn lock_byte(file: &File, byte: u64, lock: Lock) -> io::Result<()> {
    set_lock(file, libc::F_OFD_SETLKW, Some(lock), byte)
}

pub fn try_lock_byte(file: &File, byte: u64, lock: Lock) -> io::Result<()> {
    set_lock(file, libc::F_OFD_SETLK, Some(lock), byte)
}

pub fn unlock_byte(file: &File, byte: u64) -> io::Result<()> {
    set_lock(file, libc::F_OFD_SETLK, None, byte)
}

fn set_lock(file: &File, command: c_int, lock: Option<Lock>, byte: u64) -> io::Result<()> {
    let kind = match lock {
        Some(Lock::Shared) => libc::F_RDLCK,
        Some(Lock::Exclusive) => libc::F_WRLCK,
        None => libc::F_UNLCK,
    };
    // SAFETY: all zeros is a valid `flock`.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    (range.l_type, range.l_start, range.l_len) = (kind as _, byte as _, 1);
    // SAFETY: the descriptor is open, and these commands take a `flock`.
    while unsafe { libc::fcntl(file.as_raw_fd(), command, &range) } != 0 {
        let error = Error::last_os_error();
        if error.kind() != ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

/// Keeps the file open, and so its locks held, until the process ends or calls `exec`.
pub fn keep_open(file: &File) {
    /// Above the numbers that programs count on getting.
    const LOWEST_COPY: c_int = 100;
    // SAFETY: the descriptor is open, and its copy is never used.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, LOWEST_COPY) };
}

/// Part of a file, mapped for reading and writing until this is dropped. Other processes may change it at any time.
pub struct SharedMapping(memmap2::MmapRaw);

impl SharedMapping {
    /// `offset` need not be a multiple of the page size.
    pub fn new(file: &File, offset: u64, length: usize) -> io::Result<SharedMapping> {
        memmap2::MmapOptions::new().offset(offset).len(length).map_raw(file).map(SharedMapping)
    }

    /// Where the byte at `offset` is.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    #[inline]
    pub fn length(&self) -> usize {
        self.0.len()
    }

    /// One call is cheaper than a fault for each page, which is what happens if the kernel is too old for it.
    pub fn populate(&self) {
        let _ = self.0.advise(memmap2::Advice::PopulateWrite);
    }
}
