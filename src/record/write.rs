//! Writing a record from inside the application.
//!
//! The files are opened for each write and closed again: a descriptor that we kept could be closed by the
//! program, and its number given to a file of the program's own.

use super::cells::{CELL_BYTES, Cell};
use super::{EXTENSION, Entry, Fact, Header, LIVE_EXTENSION};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A multiple of every page size.
const CHUNK_BYTES: usize = 64 * 1024;

pub struct RecordFile {
    path: PathBuf,
    live_path: PathBuf,
    failed: AtomicBool,
    say: fn(&str),
}

impl RecordFile {
    /// `say` gets the message if the record cannot be written, now or later.
    pub fn create(folder: &Path, header: &Header, say: fn(&str)) -> Option<RecordFile> {
        // A process that has called `exec`, or one in another container, can have the same pid.
        let reserve = || {
            fs::create_dir_all(folder)?;
            let candidates =
                (0..).map(|nth| folder.join(format!("{}-{}-{nth}.{EXTENSION}", header.started_millis, header.pid)));
            for path in candidates {
                match OpenOptions::new().write(true).create_new(true).open(&path) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    created => return created.map(|_| path),
                }
            }
            Err(io::ErrorKind::AlreadyExists.into())
        };
        let path = reserve().inspect_err(|error| say(&complaint(folder, error))).ok()?;
        let file =
            RecordFile { live_path: path.with_extension(LIVE_EXTENSION), path, failed: AtomicBool::new(false), say };
        file.append(&[Entry::Header(header.clone())]);
        Some(file)
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    pub fn append(&self, entries: &[Entry]) {
        if entries.is_empty() || self.has_failed() {
            return;
        }
        let write = || {
            let mut lines = Vec::new();
            for entry in entries {
                serde_json::to_writer(&mut lines, entry)?;
                lines.push(b'\n');
            }
            without_signals(|| OpenOptions::new().append(true).open(&self.path)?.write_all(&lines))
        };
        write().unwrap_or_else(|error| self.fail(&error));
    }

    pub fn remove_live_file(&self) {
        let _ = fs::remove_file(&self.live_path);
    }

    fn fail(&self, error: &io::Error) {
        if !self.failed.swap(true, Relaxed) {
            (self.say)(&complaint(&self.path, error));
            // A record with neither an end nor this file is read as incomplete.
            self.remove_live_file();
        }
    }

    fn map_chunk(&self, nth: usize) -> io::Result<&'static [Cell]> {
        let file = OpenOptions::new().read(true).write(true).create(nth == 0).truncate(false).open(&self.live_path)?;
        let (descriptor, offset) = (file.as_raw_fd(), (nth * CHUNK_BYTES) as libc::off_t);
        // With its blocks reserved, a full disk is an error here and not a SIGBUS later.
        // SAFETY: the descriptor is open.
        match without_signals(|| unsafe { libc::posix_fallocate(descriptor, offset, CHUNK_BYTES as libc::off_t) }) {
            0 => {}
            error => return Err(io::Error::from_raw_os_error(error)),
        }
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping of a range that the file has.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), CHUNK_BYTES, protection, libc::MAP_SHARED, descriptor, offset) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the mapping is aligned and never removed, and any bytes are valid cells.
        Ok(unsafe { std::slice::from_raw_parts(start.cast(), CHUNK_BYTES / CELL_BYTES) })
    }
}

fn complaint(path: &Path, error: &io::Error) -> String {
    format!("cannot write the record {path:?}: {error}; findings go to stderr instead")
}

/// Hands out cells: from the live file if there is one, or else from the heap.
#[derive(Default)]
pub struct Cells {
    chunks: Vec<&'static [Cell]>,
    /// How many have ever been handed out.
    used: usize,
    free: Vec<&'static Cell>,
}

impl Cells {
    pub fn take(&mut self, file: Option<&RecordFile>) -> &'static Cell {
        const PER_CHUNK: usize = CHUNK_BYTES / CELL_BYTES;
        self.free.pop().unwrap_or_else(|| {
            if self.used == self.chunks.len() * PER_CHUNK {
                let usable = file.filter(|file| !file.has_failed());
                let mapped = usable
                    .and_then(|file| file.map_chunk(self.chunks.len()).inspect_err(|error| file.fail(error)).ok());
                self.chunks
                    .push(mapped.unwrap_or_else(|| (0..PER_CHUNK).map(|_| Cell::default()).collect::<Vec<_>>().leak()));
            }
            self.used += 1;
            &self.chunks[(self.used - 1) / PER_CHUNK][(self.used - 1) % PER_CHUNK]
        })
    }

    pub fn give_back(&mut self, cell: &'static Cell) {
        cell.clear();
        self.free.push(cell);
    }

    pub fn facts(&self) -> impl Iterator<Item = Fact> + '_ {
        self.chunks.iter().copied().flatten().take(self.used).filter_map(Cell::get)
    }
}

/// Runs a write so that a closed pipe or a file size limit gives an error, and not a fatal signal.
pub fn without_signals<T>(write: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are locals that are initialised before use, and the thread's mask is restored.
    unsafe {
        let [mut blocked, mut before, mut ours]: [libc::sigset_t; 3] = std::mem::zeroed();
        let signals = [libc::SIGPIPE, libc::SIGXFSZ];
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut blocked, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let result = write();
        // One that the program had blocked itself may be pending for the program.
        signals
            .iter()
            .filter(|&&signal| libc::sigismember(&before, signal) == 0)
            .for_each(|&signal| _ = libc::sigaddset(&mut ours, signal));
        libc::sigtimedwait(&ours, std::ptr::null_mut(), &std::mem::zeroed());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}
