//! The trace file, which any number of threads and processes fill at once.
//!
//! It is a header and then chunks. A thread claims a chunk under a file lock and fills it through a shared
//! mapping, so nothing needs flushing. The unused end of a chunk is one protobuf field that readers skip,
//! which makes the file a valid trace at every instant.
//!
//! The file is opened anew for each claim, because the program may close any descriptor and reuse its number.
//! It is never cut below a claimed chunk, because the chunk's owner would die of SIGBUS.

use std::fs::{File, OpenOptions};
use std::io::{self, Error, ErrorKind, IoSlice, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

/// An empty packet, by which Perfetto knows the format, and the start of a skipped field that holds `Header`.
const MAGIC: &[u8; 16] = b"\x0a\x02\x50\x01\x12\x32clsan-pf-1";
const HEADER_SIZE: usize = MAGIC.len() + 5 * 8;
const FILLER_SIZE: usize = 4;

/// Bytes of the file that stand for locks.
const LOCK_HEADER: i64 = 0;
const LOCK_IN_USE: i64 = 1;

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

fn lock(file: &File, command: i32, kind: i32, byte: i64) -> io::Result<()> {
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

/// The file, with the right to change its header.
struct Locked(File);

impl Locked {
    fn open(path: &Path, create: bool) -> io::Result<Locked> {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = OpenOptions::new().read(true).write(true).create(create).custom_flags(flags).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(Error::other("it is not a regular file"));
        }
        lock(&file, libc::F_OFD_SETLKW, libc::F_WRLCK, LOCK_HEADER)?;
        Ok(Locked(file))
    }
}

impl Drop for Locked {
    /// Closing is not enough: mappings and forked children keep the lock alive.
    fn drop(&mut self) {
        let _ = lock(&self.0, libc::F_OFD_SETLK, libc::F_UNLCK, LOCK_HEADER);
    }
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
        if crate::trace::largest_file() < HEADER_SIZE as u64 {
            return Err(Error::from_raw_os_error(libc::EFBIG));
        }
        let (mut earlier, mut path) = (None, path.to_owned());
        loop {
            let Locked(file) = &Locked::open(&path, true)?;
            let metadata = file.metadata()?;
            if metadata.nlink() == 0 && !std::fs::metadata(&path).is_ok_and(|now| now.ino() == metadata.ino()) {
                continue; // Another process replaced it while this one waited for the lock.
            }
            path = path.canonicalize()?;
            let mut header = match Header::read(file) {
                Some(header) => header,
                None if metadata.len() == 0 => {
                    Header { created: crate::trace::now(), run, end: HEADER_SIZE as u64, processes: 0, chunks: 0 }
                }
                None => return Err(Error::other("it exists and is not a trace of clsan's; remove it or name another")),
            };
            if header.run != run || header.end > metadata.len().max(HEADER_SIZE as u64) {
                if lock(file, libc::F_OFD_SETLK, libc::F_WRLCK, LOCK_IN_USE).is_ok() {
                    std::fs::remove_file(&path)?;
                    earlier = Some(Earlier::Replaced);
                    continue;
                }
                earlier = Some(Earlier::StillWritten);
            }
            let process = header.processes;
            header.processes += 1;
            header.write(file)?;
            lock(file, libc::F_OFD_SETLK, libc::F_RDLCK, LOCK_IN_USE)?;
            // SAFETY: the descriptor is open. Its copy is never used: it only keeps the lock until the process ends.
            unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 100) };
            return Ok((TraceFile { path, created: header.created, process }, earlier));
        }
    }

    /// A chunk with room for `needed` bytes that ends on a multiple of `granule`, where page faults are
    /// cheapest. There is none if the file would outgrow `limit`.
    pub fn claim(&self, needed: usize, granule: usize, limit: u64) -> io::Result<Option<Chunk>> {
        let Locked(file) = &Locked::open(&self.path, false)?;
        let header = Header::read(file).filter(|header| header.created == self.created);
        let mut header = header.ok_or_else(|| Error::other("another file has taken its place"))?;
        let (start, least) = (header.end, header.end + (needed + FILLER_SIZE) as u64);
        let end = least.next_multiple_of(granule as u64).min(limit);
        if end < least {
            return Ok(None);
        }
        if end > crate::trace::largest_file() {
            return Err(Error::from_raw_os_error(libc::EFBIG));
        }
        if let Err(error) = write_filler(file, start, (end - start) as usize) {
            let _ = file.set_len(start);
            return Err(error);
        }
        (header.end, header.chunks) = (end, header.chunks + 1);
        header.write(file)?;
        Chunk::map(file, start, end, header.chunks).map(Some)
    }
}

/// The start of a skipped field that is `size` bytes long in all.
#[inline(always)]
fn filler(size: usize) -> [u8; FILLER_SIZE] {
    let length = size - FILLER_SIZE;
    [0x12, length as u8 | 0x80, (length >> 7) as u8 | 0x80, (length >> 14) as u8]
}

/// Writing reserves the disk space, so a full disk is an error here and no SIGBUS later. It also makes the
/// page faults several times cheaper than `fallocate` does.
fn write_filler(mut file: &File, start: u64, size: usize) -> io::Result<()> {
    static ZEROS: [u8; 8192] = [0; 8192];
    let (head, length) = (filler(size), size - FILLER_SIZE);
    let zeros = (0..length).step_by(ZEROS.len()).map(|done| &ZEROS[..ZEROS.len().min(length - done)]);
    let mut pieces: Vec<_> = std::iter::once(&head[..]).chain(zeros).map(IoSlice::new).collect();
    let mut pieces = &mut pieces[..];
    file.seek(SeekFrom::Start(start))?;
    while !pieces.is_empty() {
        match file.write_vectored(pieces)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut pieces, written),
        }
    }
    Ok(())
}

/// A mapped part of the file. From `at` to `size` it holds a filler.
pub struct Chunk {
    mapping: *mut u8,
    size: usize,
    at: usize,
    /// Unique in the file, from 1.
    pub number: u64,
}

impl Chunk {
    fn map(file: &File, start: u64, end: u64, number: u64) -> io::Result<Chunk> {
        // SAFETY: the call only reads a constant.
        let at = start % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let (size, access) = ((end - start + at) as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping of an open file, at an address that the kernel picks.
        let mapping = unsafe {
            libc::mmap64(ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), (start - at) as _)
        };
        if mapping == libc::MAP_FAILED {
            return Err(Error::last_os_error());
        }
        Ok(Chunk { mapping: mapping.cast(), size, at: at as usize, number })
    }

    /// Adds whole packets, if they fit. A kill at any instruction leaves all of them or none.
    #[inline(always)]
    pub fn append(&mut self, packets: &[u8]) -> bool {
        let Some((first, rest)) = packets.split_first_chunk::<FILLER_SIZE>() else { return packets.is_empty() };
        let end = self.at + packets.len();
        if end + FILLER_SIZE > self.size {
            return false;
        }
        // SAFETY: all three writes lie between `at` and `size`, a part of the mapping that is this chunk's alone.
        unsafe {
            let start = self.mapping.add(self.at);
            ptr::copy_nonoverlapping(rest.as_ptr(), start.add(FILLER_SIZE), rest.len());
            self.mapping.add(end).cast::<[u8; FILLER_SIZE]>().write(filler(self.size - end));
            // Until this one store, the old filler hides the others.
            compiler_fence(Ordering::SeqCst);
            start.cast::<u32>().write_unaligned(u32::from_ne_bytes(*first));
        }
        self.at = end;
        true
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing else points into it.
        unsafe { libc::munmap(self.mapping.cast(), self.size) };
    }
}
