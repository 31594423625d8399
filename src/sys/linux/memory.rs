//! Reading this process's memory without faulting on what is gone.

use super::file::path_from_bytes;
use super::thread::{keeping_errno, without_cancellation};
use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

/// No page is smaller.
pub const SMALLEST_PAGE: usize = 4096;

pub fn page_size() -> usize {
    // SAFETY: the call only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// `None` if a piece cannot be read, or the system gives no way to try.
pub fn read(pieces: &[Range<usize>]) -> Option<Vec<u8>> {
    let mut bytes = vec![0u8; pieces.iter().map(Range::len).sum()];
    (read_into(pieces, &mut bytes).ok()? == bytes.len()).then_some(bytes)
}

/// Copies the pieces up to the first page that cannot be read, and returns how many bytes that was. It fails if the
/// system gives no way to try.
pub fn read_into(pieces: &[Range<usize>], bytes: &mut [u8]) -> std::io::Result<usize> {
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote: smallvec::SmallVec<[_; 4]> =
        pieces.iter().map(|piece| libc::iovec { iov_base: piece.start as *mut c_void, iov_len: piece.len() }).collect();
    // The thread's id, as the process's names no memory once the main thread has ended.
    let thread = super::thread::id();
    // SAFETY: the kernel writes only to `bytes`, and checks the rest. The raw call keeps AddressSanitizer out.
    let read = unsafe {
        libc::syscall(libc::SYS_process_vm_readv, thread, &local, 1usize, remote.as_ptr(), remote.len(), 0usize)
    };
    let to = bytes.as_mut_ptr() as usize;
    // SAFETY: those are the bytes of `bytes`.
    bytes_moved(read).or_else(|_| unsafe { copy_through_pipe(pieces, to..to + bytes.len()) })
}

pub(super) fn bytes_moved(result: libc::c_long) -> std::io::Result<usize> {
    usize::try_from(result).or_else(|_| {
        let error = std::io::Error::last_os_error();
        if error.raw_os_error() == Some(libc::EFAULT) { Ok(0) } else { Err(error) }
    })
}

/// For emulators and sandboxes that lack `process_vm_readv`. It is several times slower.
///
/// # Safety
/// The bytes of `to` may be overwritten.
pub(super) unsafe fn copy_through_pipe(pieces: &[Range<usize>], to: Range<usize>) -> std::io::Result<usize> {
    without_cancellation(|| {
        let (reader, writer) = std::io::pipe()?;
        let mut done = 0;
        for mut rest in pieces.iter().cloned() {
            while !rest.is_empty() {
                // Any pipe has room for a page, so the write does not block.
                let length = rest.len().min(SMALLEST_PAGE - rest.start % SMALLEST_PAGE).min(to.len() - done);
                // SAFETY: the kernel checks both addresses, and writes only to `to`. The raw calls keep
                // AddressSanitizer out.
                let moved = unsafe {
                    match bytes_moved(libc::syscall(libc::SYS_write, writer.as_raw_fd(), rest.start, length))? {
                        0 => 0,
                        sent => bytes_moved(libc::syscall(libc::SYS_read, reader.as_raw_fd(), to.start + done, sent))?,
                    }
                };
                done += moved;
                if moved < length || moved == 0 {
                    return Ok(done);
                }
                rest.start += moved;
            }
        }
        Ok(done)
    })
}

pub fn resident_bytes() -> Option<u64> {
    let sizes = keeping_errno(|| without_cancellation(|| std::fs::read_to_string("/proc/self/statm"))).ok()?;
    Some(sizes.split(' ').nth(1)?.parse::<u64>().ok()? * page_size() as u64)
}

/// Gives the system the pages that `malloc` has free.
pub fn trim_heap() {
    // SAFETY: it has no precondition.
    keeping_errno(|| unsafe { libc::malloc_trim(0) });
}

/// How often this thread has had to wait for a page to be read from disk or swap.
pub fn pages_from_disk() -> u64 {
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_majflt as u64
    }
}

pub fn is_unmapped(address: usize) -> bool {
    let page = address & !(page_size() - 1);
    // SAFETY: an asynchronous `msync` changes nothing. The raw call is no cancellation point.
    let failed = unsafe { libc::syscall(libc::SYS_msync, page, 1usize, libc::MS_ASYNC as usize) != 0 };
    failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM)
}

/// Has the kernel read the word, by a wait that ends at once. Unlike `process_vm_readv`, no sandbox forbids it.
pub fn is_readable(address: usize) -> bool {
    const UNLIKELY: u32 = 0x5ca1_ab1f;
    let no_time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel checks the address, and writes nothing.
    let status = unsafe { libc::syscall(libc::SYS_futex, address, wait, UNLIKELY, &raw const no_time) };
    status == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// Has the kernel add 0 to the word, atomically.
pub fn is_writable(address: usize) -> bool {
    let (nobody, add_zero) = (0u32, libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0x7b5));
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel checks the address, and no value changes.
    unsafe { libc::syscall(libc::SYS_futex, &raw const nobody, operation, 0usize, 0usize, address & !3, add_zero) >= 0 }
}

/// A range of the address space.
pub struct Mapping {
    pub range: Range<usize>,
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_private: bool,
    pub backing: Backing,
    /// Of its start, in the file.
    pub offset: u64,
}

#[derive(PartialEq)]
pub enum Backing {
    Anonymous,
    /// What `brk` has added.
    Heap,
    /// That of the main thread.
    Stack,
    File(PathBuf),
    /// The kernel's own.
    Other,
}

/// In the order of their addresses. `None` if the system does not tell.
pub fn mappings() -> Option<Vec<Mapping>> {
    mappings_of("thread-self")
}

/// Those of a thread of any process.
pub fn mappings_of(thread: impl std::fmt::Display) -> Option<Vec<Mapping>> {
    let text = without_cancellation(|| std::fs::read(format!("/proc/{thread}/maps"))).ok()?;
    Some(text.split(|&byte| byte == b'\n').filter_map(parse_mapping).collect())
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = std::str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    let access = fields.next()?;
    let offset = u64::from_str_radix(std::str::from_utf8(fields.next()?).ok()?, 16).ok()?;
    let backing = match fields.nth(2).unwrap_or_default().trim_ascii_start() {
        b"[heap]" => Backing::Heap,
        b"[stack]" => Backing::Stack,
        name if name.is_empty() || name.starts_with(b"[anon:") => Backing::Anonymous,
        name if name.starts_with(b"/") => Backing::File(unescape(name.strip_suffix(b" (deleted)").unwrap_or(name))),
        _ => Backing::Other,
    };
    let [is_readable, is_writable, is_private] = [b'r', b'w', b'p'].map(|letter| access.contains(&letter));
    Some(Mapping { range, is_readable, is_writable, is_private, backing, offset })
}

/// The kernel writes a newline in a name as `\012`.
fn unescape(mut name: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    while let Some((&first, rest)) = name.split_first() {
        let (byte, rest) = name.strip_prefix(b"\\012").map_or((first, rest), |rest| (b'\n', rest));
        bytes.push(byte);
        name = rest;
    }
    path_from_bytes(&bytes).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_to_read_stop_at_a_page_that_cannot_be_read() {
        let (page, mut map) = (page_size(), memmap2::MmapMut::map_anon(3 * page_size()).unwrap());
        map.iter_mut().enumerate().for_each(|(at, byte)| *byte = (at % 251) as u8);
        let start = map.as_ptr() as usize;
        // SAFETY: the page is this test's own, and no reference reads it afterwards.
        assert_eq!(unsafe { libc::mprotect((start + 2 * page) as *mut c_void, page, libc::PROT_NONE) }, 0);
        let pieces = [start + 5..start + 9, start + 100..start + 2 * page, start + 2 * page..start + 2 * page + 1];
        let expected = [&map[5..9], &map[100..2 * page]].concat();
        fn read_through_pipe(pieces: &[Range<usize>], bytes: &mut [u8]) -> std::io::Result<usize> {
            let to = bytes.as_mut_ptr() as usize;
            // SAFETY: those are the bytes of `bytes`.
            unsafe { copy_through_pipe(pieces, to..to + bytes.len()) }
        }
        for read in [read_into, read_through_pipe] {
            let mut bytes = vec![0; expected.len() + 1];
            let length = read(&pieces, &mut bytes).unwrap();
            assert_eq!(bytes[..length], expected);
        }
    }
}
