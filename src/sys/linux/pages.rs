//! Protecting, copying and mirroring memory that is not the layer's own.

use super::memory::{self, page_size};
use std::ffi::c_void;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Permission {
    None,
    Read,
    ReadWrite,
}

/// The pages that lie wholly in `range`.
pub fn within(range: &Range<usize>) -> Range<usize> {
    let end = range.end & !(page_size() - 1);
    range.start.next_multiple_of(page_size()).min(end)..end
}

/// The pages that `range` touches.
pub fn around(range: &Range<usize>) -> Range<usize> {
    range.start & !(page_size() - 1)..range.end.next_multiple_of(page_size())
}

/// # Safety
/// Nothing of the layer's lies in the pages, and a fault in them is handled.
pub unsafe fn protect(pages: &Range<usize>, permission: Permission) -> bool {
    let access = match permission {
        Permission::None => libc::PROT_NONE,
        Permission::Read => libc::PROT_READ,
        Permission::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
    };
    // SAFETY: the caller's promise.
    unsafe { libc::mprotect(pages.start as *mut c_void, pages.len(), access) == 0 }
}

/// Has the kernel copy, so that memory which is gone gives false and no fault, and no sanitizer sees it.
///
/// # Safety
/// The bytes at `to` may be overwritten.
pub unsafe fn copy(mut from: usize, mut to: usize, mut len: usize) -> bool {
    let thread = super::thread::id();
    while len > 0 {
        let [source, target] = [from, to].map(|at| libc::iovec { iov_base: at as *mut c_void, iov_len: len });
        // SAFETY: the kernel checks both, and writes only to `to`. A device's memory can only be the local side.
        let moved = unsafe {
            match libc::syscall(libc::SYS_process_vm_readv, thread, &target, 1usize, &source, 1usize, 0usize) {
                ..=0 => libc::syscall(libc::SYS_process_vm_writev, thread, &source, 1usize, &target, 1usize, 0usize),
                moved => moved,
            }
        };
        // SAFETY: the caller's promise.
        let through_pipe = |_| unsafe {
            memory::copy_through_pipe(
                std::slice::from_ref(&(from..from.saturating_add(len))),
                to..to.saturating_add(len),
            )
        };
        let Ok(moved @ 1..) = memory::bytes_moved(moved).or_else(through_pipe) else { return false };
        (from, to, len) = (from + moved, to + moved, len - moved);
    }
    true
}

fn map(at: usize, len: usize, flags: i32) -> Option<usize> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags);
    // SAFETY: without MAP_FIXED it replaces nothing.
    let start = unsafe { libc::mmap(at as *mut c_void, len, access, flags, -1, 0) };
    (start != libc::MAP_FAILED).then_some(start as usize)
}

/// Zeroed pages, which are unmapped when this is dropped.
pub struct Pages(Range<usize>);

impl Pages {
    pub fn new(len: usize) -> Option<Pages> {
        let len = len.checked_next_multiple_of(page_size())?;
        map(0, len, 0).map(|start| Pages(start..start + len))
    }

    pub fn range(&self) -> Range<usize> {
        self.0.clone()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: they are this object's own.
        unsafe { libc::munmap(self.0.start as *mut c_void, self.0.len()) };
    }
}

/// A second address for each byte, in a part of the address space that nothing uses. Neighbours stay neighbours, and
/// alignment is kept. It is never unmapped.
#[derive(Default)]
pub struct Mirror {
    chunks: rustc_hash::FxHashSet<usize>,
}

impl Mirror {
    const CHUNK: usize = 16 << 20;
    const LARGEST_RANGE: usize = 4096 * Mirror::CHUNK;

    /// What to add, wrapping around, to an address in `range`. `None` if the place is taken.
    pub fn distance(&mut self, range: &Range<usize>) -> Option<usize> {
        // SAFETY: this only reads the auxiliary vector.
        let in_first_stack = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
        let space = in_first_stack.checked_next_power_of_two()?;
        // The executable, the heap, the libraries and AddressSanitizer's own ranges all land beside each other.
        let start = range.start.checked_add(space / 16 * 9)? % space;
        (range.len() <= Mirror::LARGEST_RANGE && range.end <= space && start + range.len() <= space).then_some(())?;
        for chunk in
            (start / Mirror::CHUNK..(start + range.len()).div_ceil(Mirror::CHUNK)).map(|nth| nth * Mirror::CHUNK)
        {
            if !self.chunks.contains(&chunk) {
                let pages = map(chunk, Mirror::CHUNK, libc::MAP_NORESERVE).map(|at| Pages(at..at + Mirror::CHUNK))?;
                (pages.0.start == chunk).then_some(())?;
                // SAFETY: it is advice about our own pages. A huge one would multiply the memory that is used.
                unsafe { libc::madvise(chunk as *mut c_void, Mirror::CHUNK, libc::MADV_NOHUGEPAGE) };
                std::mem::forget(pages);
                self.chunks.insert(chunk);
            }
        }
        Some(start.wrapping_sub(range.start))
    }

    /// Gives the memory behind the mirror images of these pages back to the system.
    ///
    /// # Safety
    /// They have been mirrored, and nobody needs what their images hold.
    pub unsafe fn discard(&mut self, pages: &Range<usize>) {
        if let Some(distance) = self.distance(pages) {
            // SAFETY: the caller's promise.
            unsafe {
                libc::madvise(pages.start.wrapping_add(distance) as *mut c_void, pages.len(), libc::MADV_DONTNEED)
            };
        }
    }
}
