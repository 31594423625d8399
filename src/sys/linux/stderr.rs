//! The stderr that the process had when the layer started.
//!
//! A program may close descriptor 2, and the next file that it opens then has that number. So we keep a copy,
//! and write only to a descriptor that names a file which was open at the start.

use super::signal::without_signals;
use super::thread::without_cancellation;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};

/// Above the numbers that programs count on getting.
const LOWEST_COPY: RawFd = 200;
const CLOSED: u64 = 0;

/// What the first descriptors named at the start. A program that had diverted stderr then, as pytest does,
/// brings it back from one of them.
static AT_START: [AtomicU64; 32] = [const { AtomicU64::new(CLOSED) }; 32];
static COPY: AtomicI32 = AtomicI32::new(-1);
/// Descriptor 2 was some other file when this process was forked.
static INHERITED_OTHER_FILE: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    #[link_name = "stderr"]
    static mut STREAM: *mut libc::FILE;
}

fn borrow(descriptor: RawFd) -> Option<ManuallyDrop<File>> {
    // SAFETY: the file is never dropped, and a closed descriptor only makes its calls fail.
    (descriptor >= 0).then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }))
}

fn identity(descriptor: RawFd) -> u64 {
    let metadata = borrow(descriptor).and_then(|file| file.metadata().ok());
    metadata.map_or(CLOSED, |metadata| metadata.ino() ^ metadata.dev().rotate_left(40))
}

fn is_original(descriptor: RawFd) -> bool {
    let original = AT_START[libc::STDERR_FILENO as usize].load(Relaxed);
    original != CLOSED && identity(descriptor) == original
}

/// Whether descriptor 2 is a file that only happened to get the free number. Neither `exec` nor `dup2` leaves
/// a descriptor close-on-exec.
fn is_accidental() -> bool {
    // SAFETY: both only read, and the C library's own stream outlives `fclose`.
    let (flags, stream) = unsafe { (libc::fcntl(libc::STDERR_FILENO, libc::F_GETFD), libc::fileno(STREAM)) };
    (flags & libc::FD_CLOEXEC != 0 || stream < 0) && !borrow(libc::STDERR_FILENO).is_some_and(|file| file.is_terminal())
}

fn is_in_place() -> bool {
    let was_open = |file| file != CLOSED && AT_START[1..].iter().any(|known| known.load(Relaxed) == file);
    is_original(libc::STDERR_FILENO) || was_open(identity(libc::STDERR_FILENO)) && !is_accidental()
}

fn current() -> Option<ManuallyDrop<File>> {
    if is_in_place() {
        borrow(libc::STDERR_FILENO)
    } else {
        borrow(COPY.load(Relaxed)).filter(|copy| is_original(copy.as_raw_fd()))
    }
}

/// Called again in a forked child that uses OpenCL, as it may have chosen another stderr.
pub fn remember() {
    if INHERITED_OTHER_FILE.load(Relaxed) {
        return;
    }
    for (descriptor, known) in (0..).zip(&AT_START) {
        let is_data = descriptor == libc::STDERR_FILENO && is_accidental();
        known.store(if is_data { CLOSED } else { identity(descriptor) }, Relaxed);
    }
}

/// For a layer that prints its own report, which must outlast a program that closes stderr on its way out.
pub fn keep_copy() {
    if is_original(libc::STDERR_FILENO) {
        // SAFETY: it only makes a descriptor.
        COPY.store(unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, LOWEST_COPY) }, Relaxed);
    }
}

/// A daemon must be able to let go of its parent's pipe.
pub fn forked() {
    without_cancellation(|| {
        INHERITED_OTHER_FILE.store(!is_in_place(), Relaxed);
        if let Some(copy) = borrow(COPY.swap(-1, Relaxed)).filter(|copy| is_original(copy.as_raw_fd())) {
            drop(ManuallyDrop::into_inner(copy));
        }
    });
}

pub fn is_terminal() -> bool {
    current().is_some_and(|file| file.is_terminal())
}

pub fn write(text: &str) {
    write_bytes(text.as_bytes());
}

/// Does not allocate.
pub fn write_bytes(bytes: &[u8]) {
    if !bytes.is_empty() {
        let _ = without_signals(|| current().map_or(Ok(()), |file| write_patiently(&file, bytes)));
    }
}

/// Any process that shares a pipe or a terminal can make it non-blocking.
fn write_patiently(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    const PATIENCE_MILLIS: i32 = 10_000;
    let mut room = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLOUT, revents: 0 };
    // SAFETY: the list has the one entry that is announced.
    let mut gets_room = || unsafe { libc::poll(&mut room, 1, PATIENCE_MILLIS) } != 0;
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => break,
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && gets_room() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
