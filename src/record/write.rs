//! Writing a record from inside the application.
//!
//! The files are opened for each write and closed again: a descriptor that we kept could be closed by the
//! program, and its number given to a file of the program's own.

use super::cells::{CELL_BYTES, Cell};
use super::{EXTENSION, Entry, Fact, Header, LIVE_EXTENSION};
use serde::Serialize;
use std::ffi::c_int;
use std::fmt;
use std::fs::{self, OpenOptions};
use std::io::{self, Cursor, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A multiple of every page size.
const CHUNK_BYTES: usize = 64 * 1024;

pub struct RecordFile {
    path: PathBuf,
    live_path: PathBuf,
    failed: AtomicBool,
    /// Tells of a failure even if the folder is out of reach, as after `setuid` or `chroot`.
    failure: OnceLock<&'static Cell>,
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
        let path = undisturbed(reserve).inspect_err(|error| say(&complaint(folder, error))).ok()?;
        let file = RecordFile {
            live_path: path.with_extension(LIVE_EXTENSION),
            path,
            failed: AtomicBool::new(false),
            failure: OnceLock::new(),
            say,
        };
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
            self.write(&lines)
        };
        write().unwrap_or_else(|error| self.fail(&error));
    }

    /// Appends an [`Entry::Incomplete`] without allocating, as a signal may have interrupted the allocator.
    pub fn append_incomplete(&self, reason: fmt::Arguments) {
        #[derive(Serialize)]
        struct Line<'a> {
            incomplete: fmt::Arguments<'a>,
        }
        let write = || {
            let mut line = Cursor::new([0; 1024]);
            serde_json::to_writer(&mut line, &Line { incomplete: reason })?;
            line.write_all(b"\n")?;
            self.write(&line.get_ref()[..line.position() as usize])
        };
        if !self.has_failed() && write().is_err() {
            self.show_failure();
        }
    }

    fn write(&self, lines: &[u8]) -> io::Result<()> {
        without_signals(|| OpenOptions::new().append(true).open(&self.path)?.write_all(lines))
    }

    pub fn remove_live_file(&self) {
        let _ = fs::remove_file(&self.live_path);
    }

    fn fail(&self, error: &io::Error) {
        if !self.failed.swap(true, Relaxed) {
            (self.say)(&complaint(&self.path, error));
            self.show_failure();
        }
    }

    fn show_failure(&self) {
        self.failure.get().inspect(|cell| cell.set(Fact::Unrecorded));
        // A record with neither an end nor this file is read as incomplete.
        self.remove_live_file();
    }

    pub fn keep_for_failure(&self, cell: &'static Cell) {
        let _ = self.failure.set(cell);
    }

    fn map_chunk(&self, nth: usize) -> io::Result<&'static [Cell]> {
        let file = OpenOptions::new().read(true).write(true).create(nth == 0).truncate(false).open(&self.live_path)?;
        let (descriptor, offset) = (file.as_raw_fd(), (nth * CHUNK_BYTES) as libc::off_t);
        // With its blocks reserved, a full disk is an error here and not a SIGBUS later.
        // SAFETY: the descriptor is open.
        while let error @ 1.. = unsafe { libc::posix_fallocate(descriptor, offset, CHUNK_BYTES as libc::off_t) } {
            if error != libc::EINTR {
                return Err(io::Error::from_raw_os_error(error));
            }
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
                let mapped = usable.and_then(|file| {
                    without_signals(|| file.map_chunk(self.chunks.len())).inspect_err(|error| file.fail(error)).ok()
                });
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

/// Runs calls of ours so that they neither cancel the thread nor change its `errno`.
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    const CANCEL_DISABLE: c_int = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    }
    struct Before {
        cancel_state: c_int,
        errno: c_int,
    }
    impl Drop for Before {
        fn drop(&mut self) {
            // SAFETY: both belong to the calling thread.
            unsafe {
                pthread_setcancelstate(self.cancel_state, &mut 0);
                *libc::__errno_location() = self.errno;
            }
        }
    }
    let mut before = Before { cancel_state: 0, errno: io::Error::last_os_error().raw_os_error().unwrap_or(0) };
    // SAFETY: the old state goes to a local.
    unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut before.cancel_state) };
    work()
}

/// Runs a write [`undisturbed`], and so that a closed pipe or a file size limit gives an error, not a fatal signal.
pub fn without_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    const SIGNALS: [(c_int, c_int); 2] = [(libc::SIGPIPE, libc::EPIPE), (libc::SIGXFSZ, libc::EFBIG)];
    // SAFETY: the sets are locals that are initialised before use, and the thread's mask is restored.
    undisturbed(|| unsafe {
        let [mut blocked, mut before, mut pending, mut raised]: [libc::sigset_t; 4] = std::mem::zeroed();
        SIGNALS.iter().for_each(|&(signal, _)| _ = libc::sigaddset(&mut blocked, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        libc::sigpending(&mut pending);
        let result = write();
        let error = result.as_ref().err().and_then(io::Error::raw_os_error);
        // One that was pending already is the program's.
        if let Some((signal, _)) = SIGNALS.into_iter().find(|&(_, cause)| error == Some(cause))
            && libc::sigismember(&pending, signal) == 0
        {
            libc::sigaddset(&mut raised, signal);
            libc::sigtimedwait(&raised, std::ptr::null_mut(), &std::mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    })
}
