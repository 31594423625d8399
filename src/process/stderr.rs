//! The stderr that the process had when the layer started.
//!
//! A program may close descriptor 2, and the next file that it opens then has that number. So we write to a
//! copy, and only to a descriptor that still names the same file.

use crate::record::write::without_signals;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// Above the numbers that programs count on getting.
const LOWEST_COPY: RawFd = 200;

static IDENTITY: OnceLock<(u64, u64)> = OnceLock::new();
static COPY: AtomicI32 = AtomicI32::new(-1);

fn borrow(descriptor: RawFd) -> Option<(ManuallyDrop<File>, (u64, u64))> {
    // SAFETY: the file is never dropped, and a closed descriptor only makes its calls fail.
    let file = (descriptor >= 0).then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }))?;
    let metadata = file.metadata().ok()?;
    Some((file, (metadata.dev(), metadata.ino())))
}

fn original() -> Option<ManuallyDrop<File>> {
    let candidates = [libc::STDERR_FILENO, COPY.load(Relaxed)].into_iter().filter_map(borrow);
    candidates.filter(|(_, identity)| Some(identity) == IDENTITY.get()).map(|(file, _)| file).next()
}

pub fn remember() {
    if let Some((_, identity)) = borrow(libc::STDERR_FILENO) {
        let _ = IDENTITY.set(identity);
    }
}

/// For a layer that prints its own report, which must outlast a program that closes stderr on its way out.
pub fn keep_copy() {
    if IDENTITY.get().is_some() && borrow(libc::STDERR_FILENO).map(|(_, identity)| identity).as_ref() == IDENTITY.get()
    {
        // SAFETY: it only makes a descriptor.
        COPY.store(unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, LOWEST_COPY) }, Relaxed);
    }
}

/// A daemon must be able to let go of its parent's pipe.
pub fn forked() {
    if let Some((copy, _)) = borrow(COPY.swap(-1, Relaxed)).filter(|(_, identity)| Some(identity) == IDENTITY.get()) {
        drop(ManuallyDrop::into_inner(copy));
    }
}

pub fn is_terminal() -> bool {
    original().is_some_and(|file| file.is_terminal())
}

pub fn write(text: &str) {
    if let Some(mut file) = original().filter(|_| !text.is_empty()) {
        let _ = without_signals(|| file.write_all(text.as_bytes()));
    }
}

pub fn say(message: &str) {
    write(&format!("clsan: {message}\n"));
}
