//! Writing a record from inside the application.
//!
//! The files are opened for each write and closed again: a descriptor that we kept could be closed by the
//! program, and its number given to a file of the program's own.

use super::cells::{CELL_BYTES, Cell};
use super::lending::{self, Request};
use super::{EXTENSION, Entry, Fact, Header, LIVE_EXTENSION};
use crate::sys::file::{self, SharedMapping, is_out_of_descriptors};
use crate::sys::signal::without_signals;
use crate::sys::thread::without_cancellation;
use serde::Serialize;
use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Cursor, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

/// A multiple of every page size.
const CHUNK_BYTES: usize = 64 * 1024;

pub struct RecordFile {
    path: PathBuf,
    live_path: PathBuf,
    /// The option `command_socket`, if the command has made these files.
    command: Option<String>,
    /// Entries that came while the process had no free descriptor. They go out with the next.
    postponed: Mutex<Vec<Entry>>,
    failed: AtomicBool,
    /// Some cells are on the heap.
    lacks_cells: AtomicBool,
    /// Says that something is missing, even if the folder is out of reach.
    failure: OnceLock<&'static Cell>,
    say: fn(&str),
}

/// How both the layer and the command open a record or its `.live` file.
pub(super) fn options_for(path: &Path) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).append(path.extension().is_some_and(|extension| extension == EXTENSION));
    options
}

/// Creates a file, and returns whether the command did it.
fn create_file(path: &Path, command: Option<&str>) -> io::Result<bool> {
    match command.map(|socket| lending::borrow(socket, Request::Create, path)) {
        Some(Ok(Some(_))) => return Ok(true),
        Some(Err(error)) if error.kind() == ErrorKind::AlreadyExists => return Err(error),
        // The command has made its folder. If we cannot see it, one of the same name would never be read.
        Some(Err(_)) => {}
        None | Some(Ok(None)) => path.parent().map_or(Ok(()), fs::create_dir_all)?,
    }
    options_for(path).create_new(true).open(path).map(|_| false)
}

impl RecordFile {
    /// `say` gets the message if the record cannot be written, now or later.
    pub fn create(folder: &Path, command: Option<&str>, header: &Header, say: fn(&str)) -> Option<RecordFile> {
        let reserve = || {
            // A process that has called `exec`, or one in another container, can have the same pid.
            for nth in 0..1000 {
                let path = folder.join(format!("{}-{}-{nth}.{EXTENSION}", header.started_millis, header.pid));
                let command = match create_file(&path, command) {
                    Ok(by_command) => command.filter(|_| by_command).map(str::to_owned),
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                    Err(error) => return Err(error),
                };
                create_file(&path.with_extension(LIVE_EXTENSION), command.as_deref())?;
                return Ok((path, command));
            }
            Err(ErrorKind::AlreadyExists.into())
        };
        let (path, command) = without_cancellation(reserve).inspect_err(|error| say(&complaint(folder, error))).ok()?;
        let file = RecordFile {
            live_path: path.with_extension(LIVE_EXTENSION),
            path,
            command,
            postponed: Mutex::default(),
            failed: AtomicBool::new(false),
            lacks_cells: AtomicBool::new(false),
            failure: OnceLock::new(),
            say,
        };
        file.append(&[Entry::Header(header.clone())]);
        Some(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    /// Without entries, it only writes those that were postponed.
    pub fn append(&self, entries: &[Entry]) {
        let mut postponed = self.postponed.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.is_empty() && postponed.is_empty() || self.has_failed() {
            return;
        }
        let write = |file: &mut File| {
            let mut lines = Vec::new();
            for entry in postponed.iter().chain(entries) {
                serde_json::to_writer(&mut lines, entry)?;
                lines.push(b'\n');
            }
            file.write_all(&lines)
        };
        match without_signals(|| write(&mut self.open(&self.path)?)) {
            Ok(()) if postponed.is_empty() => {}
            Ok(()) => {
                postponed.clear();
                if !self.lacks_cells.load(Relaxed) && !self.has_failed() {
                    self.failure.get().inspect(|cell| cell.clear());
                }
            }
            Err(error) if is_out_of_descriptors(&error) && entries.last() != Some(&Entry::End) => {
                postponed.extend_from_slice(entries);
                self.mark_unrecorded();
            }
            Err(error) => self.fail(&error),
        }
    }

    /// The entries of earlier calls that a record which has failed will never get.
    pub fn take_unwritten(&self) -> Vec<Entry> {
        let mut postponed = self.postponed.lock().unwrap_or_else(PoisonError::into_inner);
        if self.has_failed() { std::mem::take(&mut postponed) } else { Vec::new() }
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
            without_signals(|| self.open(&self.path)?.write_all(&line.get_ref()[..line.position() as usize]))
        };
        if !self.has_failed() && write().is_err() {
            self.show_failure();
        }
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        match (options_for(path).open(path), &self.command) {
            (Err(error), Some(socket)) if !is_out_of_descriptors(&error) => {
                lending::borrow(socket, Request::Open, path)?.ok_or(error)
            }
            (opened, _) => opened,
        }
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

    fn mark_unrecorded(&self) {
        self.failure.get().inspect(|cell| cell.set(Fact::Unrecorded));
    }

    fn show_failure(&self) {
        self.mark_unrecorded();
        // A record with neither an end nor this file is read as incomplete.
        self.remove_live_file();
    }

    pub fn keep_for_failure(&self, cell: &'static Cell) {
        let _ = self.failure.set(cell);
    }

    /// The `nth` chunk of the live file, unless the cells must go on the heap.
    fn chunk(&self, nth: usize) -> Option<&'static [Cell]> {
        if self.has_failed() || self.lacks_cells.load(Relaxed) {
            return None;
        }
        match without_signals(|| self.map_chunk(nth)) {
            Ok(cells) => return Some(cells),
            // Only a process that does not finish needs the file, so the record goes on.
            Err(error) if is_out_of_descriptors(&error) => {
                self.lacks_cells.store(true, Relaxed);
                self.mark_unrecorded();
            }
            Err(error) => self.fail(&error),
        }
        None
    }

    fn map_chunk(&self, nth: usize) -> io::Result<&'static [Cell]> {
        let (live, offset) = (self.open(&self.live_path)?, (nth * CHUNK_BYTES) as u64);
        file::reserve(&live, offset, CHUNK_BYTES)?;
        let mapping = std::mem::ManuallyDrop::new(SharedMapping::new(&live, offset, CHUNK_BYTES)?);
        // SAFETY: the mapping is aligned and never removed, and any bytes are valid cells.
        Ok(unsafe { std::slice::from_raw_parts(mapping.start().cast(), CHUNK_BYTES / CELL_BYTES) })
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
                let mapped = file.and_then(|file| file.chunk(self.chunks.len()));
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
