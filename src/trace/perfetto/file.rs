//! The trace file, which any number of threads and processes fill at once.
//!
//! It is a header and then chunks. A thread claims a chunk under a file lock and then fills it alone.
//!
//! The file is opened anew for each claim, because the program may close any descriptor and reuse its number.
//! It is never cut below a claimed chunk, because the chunk's owner would die of SIGBUS.

use super::chunk::{self, Chunk, LARGEST_CHUNK};
use super::mapping::Mapping;
use crate::sys::clock::since_boot;
use crate::sys::file::{self as sys, FileExt, Lock};
use std::fs::{File, Metadata};
use std::io::{self, Error};
use std::path::{Path, PathBuf};

/// An empty packet, by which Perfetto knows the format, and the start of a skipped field that holds `Header`.
const MAGIC: &[u8; 16] = b"\x0a\x02\x50\x01\x12\x32clsan-pf-1";
const HEADER_SIZE: usize = MAGIC.len() + 5 * 8;

/// Bytes of the file that stand for locks.
const LOCK_HEADER: u64 = 0;
const LOCK_IN_USE: u64 = 1;

#[derive(Clone, Copy)]
struct Header {
    /// Tells this file from a later one at the same path.
    created: u64,
    run: u64,
    /// Where the next chunk goes. The file is longer if a process was killed while it claimed one.
    end: u64,
    processes: u64,
    chunks: u64,
}

impl Header {
    fn read(file: &File) -> Option<Header> {
        let mut bytes = [0; HEADER_SIZE];
        file.read_exact_at(&mut bytes, 0).ok()?;
        let (words, _) = bytes.strip_prefix(MAGIC)?.as_chunks();
        let [created, run, end, processes, chunks] = std::array::from_fn(|word| u64::from_le_bytes(words[word]));
        Some(Header { created, run, end, processes, chunks })
    }

    fn write(&self, file: &File) -> io::Result<()> {
        let words = [self.created, self.run, self.end, self.processes, self.chunks].map(u64::to_le_bytes);
        file.write_all_at(&[MAGIC, words.as_flattened()].concat(), 0)
    }
}

/// The file, with the right to change its header.
struct Locked(File);

impl Locked {
    fn open(path: &Path, create: bool) -> io::Result<Locked> {
        let file = sys::options_without_blocking().read(true).write(true).create(create).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(Error::other("it is not a regular file"));
        }
        sys::lock_byte(&file, LOCK_HEADER, Lock::Exclusive)?;
        Ok(Locked(file))
    }
}

impl Drop for Locked {
    /// Closing is not enough: mappings and forked children keep the lock alive.
    fn drop(&mut self) {
        let _ = sys::unlock_byte(&self.0, LOCK_HEADER);
    }
}

fn check_size_limit(size: u64) -> io::Result<()> {
    if size > sys::size_limit() { Err(sys::too_large()) } else { Ok(()) }
}

fn was_removed(opened: &Metadata, path: &Path) -> bool {
    sys::is_removed(opened) && !std::fs::metadata(path).is_ok_and(|now| sys::identity(&now) == sys::identity(opened))
}

pub struct TraceFile {
    path: PathBuf,
    created: u64,
    /// How many processes joined before this one.
    pub process: u64,
}

/// What became of another run's trace at the same path.
pub enum Earlier {
    Replaced,
    StillWritten,
}

impl TraceFile {
    pub fn join(path: &Path, run: u64) -> io::Result<(TraceFile, Option<Earlier>)> {
        check_size_limit(HEADER_SIZE as u64)?;
        let (mut earlier, mut path) = (None, path.to_owned());
        loop {
            let Locked(file) = &Locked::open(&path, true)?;
            let metadata = file.metadata()?;
            if was_removed(&metadata, &path) {
                continue; // Another process replaced it while this one waited for the lock.
            }
            path = path.canonicalize()?;
            let mut header = match Header::read(file) {
                Some(header) => header,
                None if metadata.len() == 0 => {
                    Header { created: since_boot(), run, end: HEADER_SIZE as u64, processes: 0, chunks: 0 }
                }
                None => return Err(Error::other("it exists and is not a trace of clsan's; remove it or name another")),
            };
            if header.run != run || header.end > metadata.len().max(HEADER_SIZE as u64) {
                if sys::try_lock_byte(file, LOCK_IN_USE, Lock::Exclusive).is_ok() {
                    std::fs::remove_file(&path)?;
                    earlier = Some(Earlier::Replaced);
                    continue;
                }
                earlier = Some(Earlier::StillWritten);
            }
            let process = header.processes;
            header.processes += 1;
            header.write(file)?;
            sys::try_lock_byte(file, LOCK_IN_USE, Lock::Shared)?;
            // For the lock, which lasts until the process ends.
            sys::keep_open(file);
            return Ok((TraceFile { path, created: header.created, process }, earlier));
        }
    }

    /// A chunk with room for a packet of `needed` bytes that ends on a multiple of `granule`, where page faults are
    /// cheapest. There is none if the file would outgrow `limit`.
    pub fn claim(&self, needed: usize, granule: usize, limit: u64) -> io::Result<Option<Chunk>> {
        let Locked(file) = &Locked::open(&self.path, false)?;
        let header = Header::read(file).filter(|header| header.created == self.created);
        let mut header = header.ok_or_else(|| Error::other("another file has taken its place"))?;
        let (start, least) = (header.end, header.end + chunk::size_for(needed) as u64);
        let end = least.next_multiple_of(granule as u64).min(start + LARGEST_CHUNK as u64).min(limit);
        if end < least {
            return Ok(None);
        }
        check_size_limit(end)?;
        let size = (end - start) as usize;
        if let Err(error) = chunk::write_empty(file, start, size) {
            let _ = file.set_len(start);
            return Err(error);
        }
        (header.end, header.chunks) = (end, header.chunks + 1);
        header.write(file)?;
        // SAFETY: the header now gives these bytes to nobody else, and clsan never cuts the file below its end.
        let memory = unsafe { Mapping::new(file, start, size) }?;
        Ok(Some(Chunk::new(memory, header.chunks)))
    }
}
