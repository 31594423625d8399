//! The trace file, which any number of threads and processes fill at once.
//!
//! It is a header and then chunks. A thread claims a chunk under a file lock and fills it through a shared
//! mapping, so nothing needs flushing. The unused end of a chunk is one protobuf field that readers skip,
//! which makes the file a valid trace at every instant.
//!
//! The file is opened anew for each claim, because the program may close any descriptor and reuse its number.
//! It is never cut below a claimed chunk, because the chunk's owner would die of SIGBUS.

use super::proto::{Room, spread_low};
use crate::prefetch::prefetch;
use std::fs::{File, OpenOptions};
use std::hint::cold_path;
use std::io::{self, Error, ErrorKind, IoSlice, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

/// An empty packet, by which Perfetto knows the format, and the start of a skipped field that holds `Header`.
const MAGIC: &[u8; 16] = b"\x0a\x02\x50\x01\x12\x32clsan-pf-1";
const HEADER_SIZE: usize = MAGIC.len() + 5 * 8;
/// A packet and a filler both start with a tag and three bytes of length, so one store turns one into the other.
const HEAD_SIZE: usize = 4;
const PACKET: u8 = 0x0a;
const FILLER: u8 = 0x12;
/// As much as a filler can cover. It is also a huge page, which is cheaper to map than as many small ones.
pub const LARGEST_CHUNK: usize = 2 << 20;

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

    /// A chunk with room for a packet of `needed` bytes that ends on a multiple of `granule`, where page faults are
    /// cheapest. There is none if the file would outgrow `limit`.
    pub fn claim(&self, needed: usize, granule: usize, limit: u64) -> io::Result<Option<Chunk>> {
        let Locked(file) = &Locked::open(&self.path, false)?;
        let header = Header::read(file).filter(|header| header.created == self.created);
        let mut header = header.ok_or_else(|| Error::other("another file has taken its place"))?;
        let (start, least) = (header.end, header.end + (needed + 2 * HEAD_SIZE) as u64);
        let end = least.next_multiple_of(granule as u64).min(start + LARGEST_CHUNK as u64).min(limit);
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

/// The start of a field with `length` more bytes, given seven bits to a byte.
#[inline(always)]
fn head(tag: u8, length: u32) -> u32 {
    (u32::from(tag) | 0x0080_8000 | length << 8).to_le()
}

/// Of numbers with seven bits to a byte. A borrow passes through the empty bits.
#[inline(always)]
fn subtract_spread(from: u32, amount: u32) -> u32 {
    (from - amount) & 0x7f_7f7f
}

/// Writing reserves the disk space, so a full disk is an error here and no SIGBUS later. It also makes the
/// page faults several times cheaper than `fallocate` does.
fn write_filler(mut file: &File, start: u64, size: usize) -> io::Result<()> {
    static ZEROS: [u8; 8192] = [0; 8192];
    let length = size - HEAD_SIZE;
    let head = head(FILLER, spread_low(length as u32)).to_ne_bytes();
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

/// A mapped part of the file. From `next` to `end` it holds a filler.
pub struct Chunk {
    mapping: *mut u8,
    next: *mut u8,
    end: *mut u8,
    /// The filler's length, seven bits to a byte.
    filler: u32,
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
        let mapping = mapping.cast::<u8>();
        let (next, filler) = (mapping.wrapping_add(at as usize), spread_low((end - start) as u32 - HEAD_SIZE as u32));
        Ok(Chunk { mapping, next, end: mapping.wrapping_add(size), filler, number })
    }

    fn size(&self) -> usize {
        self.end.addr() - self.mapping.addr()
    }

    /// One call is cheaper than a fault for each page, which is what happens if the kernel is too old for it.
    pub fn populate(&self) {
        // SAFETY: the range is the mapping, and the advice changes none of its content.
        unsafe { libc::madvise(self.mapping.cast(), self.size(), libc::MADV_POPULATE_WRITE) };
    }

    #[inline(always)]
    fn fits(&self, length: usize) -> bool {
        self.end.addr() - self.next.addr() >= length + 2 * HEAD_SIZE
    }

    /// Adds the packet whose length `write` returns. It is written in place, hidden by the filler, unless the
    /// chunk is nearly full: then it is left in `scratch`, and its length returned.
    #[inline(always)]
    pub fn write(&mut self, scratch: &mut Room, write: impl FnOnce(&mut Room) -> usize) -> Option<usize> {
        let is_in_place = self.fits(size_of::<Room>());
        // SAFETY: the room lies between `next` and `end`, a part of the mapping that is this chunk's alone.
        let length = write(if is_in_place { unsafe { &mut *self.next.add(HEAD_SIZE).cast() } } else { scratch });
        if !is_in_place {
            cold_path();
            return Some(length);
        }
        // SAFETY: a packet is no longer than its room, which fits.
        unsafe { self.publish(length) };
        None
    }

    /// Adds a packet that was written elsewhere, if it fits.
    pub fn append(&mut self, packet: &[u8]) -> bool {
        let fits = self.fits(packet.len());
        if fits {
            // SAFETY: it fits.
            unsafe {
                ptr::copy_nonoverlapping(packet.as_ptr(), self.next.add(HEAD_SIZE), packet.len());
                self.publish(packet.len());
            }
        }
        fits
    }

    /// Makes a packet of the next `length` bytes. A kill at any instruction leaves all of it or none.
    ///
    /// # Safety
    /// `length` fits.
    #[inline(always)]
    unsafe fn publish(&mut self, length: usize) {
        let (start, size) = (self.next, (HEAD_SIZE + length) as u32);
        let (length, taken) = if size < 0x80 {
            (length as u32, size)
        } else {
            cold_path();
            (spread_low(length as u32), spread_low(size))
        };
        self.filler = subtract_spread(self.filler, taken);
        // SAFETY: both heads lie between `next` and `end`.
        unsafe {
            let next = start.add(size as usize);
            self.next = next;
            // A lock waits for all earlier stores, so those to the trace should not have to wait for memory.
            prefetch(next.wrapping_add(512));
            next.cast::<u32>().write_unaligned(head(FILLER, self.filler));
            // Until this one store, the old filler hides the others.
            compiler_fence(Ordering::SeqCst);
            start.cast::<u32>().write_unaligned(head(PACKET, length));
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing else points into it.
        unsafe { libc::munmap(self.mapping.cast(), self.size()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_holds_any_length_up_to_the_largest_chunk() {
        for length in 0..LARGEST_CHUNK {
            let expected = [FILLER, length as u8 | 0x80, (length >> 7) as u8 | 0x80, (length >> 14) as u8];
            assert_eq!(head(FILLER, spread_low(length as u32)).to_ne_bytes(), expected);
        }
    }

    #[test]
    fn spread_numbers_subtract() {
        for from in (0..LARGEST_CHUNK as u32).step_by(61) {
            for amount in [0, 1, 127, 128, 16_383, 16_384, 33_000, from].into_iter().filter(|&amount| amount <= from) {
                assert_eq!(subtract_spread(spread_low(from), spread_low(amount)), spread_low(from - amount));
            }
        }
    }
}
