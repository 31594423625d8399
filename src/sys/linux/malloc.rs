//! Where glibc's `malloc` keeps the bounds of its blocks. Memory is seen only through a function that may fail, and
//! may be anything, so a wrong guess gives `None`.

use std::ops::Range;

const WORD: usize = size_of::<usize>();
/// Before each block: the size of the previous one if that is free, and its own with three flags.
pub const HEADER: usize = 2 * WORD;
/// A block in use also has the first word of the next header.
pub const OVERLAP: usize = WORD;
const ALIGNMENT: usize = 16;
const PREVIOUS_IN_USE: usize = 1;
const IS_MAPPED: usize = 2;
const FLAGS: usize = 7;
/// The heaps of threads' arenas are aligned to their greatest size.
pub const THREAD_HEAP_SIZE: usize = if WORD == 8 { 64 << 20 } else { 1 << 20 };
/// Larger blocks are never in a thread's cache or a fast bin.
const LARGEST_CACHED: usize = 1040;

pub trait Words {
    fn word(&mut self, address: usize) -> Option<usize>;
}

/// Calls `visit` with the address of each block of a heap, and whether it is in use or waits in a cache. Returns
/// the address of the header at which the walk ended: at or near the heap's end, unless it is damaged or changing.
pub fn walk_heap(memory: &mut impl Words, heap: Range<usize>, mut visit: impl FnMut(usize, bool) -> bool) -> usize {
    let mut header = (heap.start + HEADER).next_multiple_of(ALIGNMENT) - HEADER;
    while let Some(size) = memory.word(header + WORD).map(|size| size & !FLAGS) {
        if size < HEADER || !size.is_multiple_of(ALIGNMENT) || size > heap.end.saturating_sub(header) {
            break;
        }
        let next = header + size;
        // The last one is the room that is left.
        let is_used =
            next + HEADER <= heap.end && memory.word(next + WORD).is_some_and(|size| size & PREVIOUS_IN_USE != 0);
        if !visit(header + HEADER, is_used) {
            break;
        }
        header = next;
        if header + HEADER > heap.end {
            break;
        }
    }
    header
}

pub fn main_heap_end() -> usize {
    // SAFETY: an increment of 0 changes nothing.
    unsafe { libc::sbrk(0) as usize }
}

/// Where the blocks are, if the heap of a thread's arena starts at `start`.
pub fn thread_heap(memory: &mut impl Words, start: usize) -> Option<Range<usize>> {
    /// `sizeof(struct malloc_state)` since glibc 2.27.
    const ARENA_SIZE: usize = if WORD == 8 { 2200 } else { 1116 };
    if !start.is_multiple_of(THREAD_HEAP_SIZE) {
        return None;
    }
    let (arena, size) = (memory.word(start)?, memory.word(start + 2 * WORD)?);
    // An arena lies right after the description of its first heap.
    let description = arena % THREAD_HEAP_SIZE;
    let is_heap = (4 * WORD..=8 * WORD).contains(&description) && (1..=THREAD_HEAP_SIZE).contains(&size);
    let arena_size = if arena - description == start { ARENA_SIZE } else { 0 };
    is_heap.then(|| start + description + arena_size..start + size)
}

/// The end of the large block that has its own mapping from the page `start` on, if there is one.
pub fn mapped_block_end(memory: &mut impl Words, start: usize, page_size: usize) -> Option<usize> {
    let (previous, size) = (memory.word(start)?, memory.word(start + WORD)?);
    let is_block = previous == 0 && size % page_size == IS_MAPPED && size > page_size;
    start.checked_add(size & !FLAGS).filter(|_| is_block)
}

/// Whether a block that `walk_heap` took as used has been freed into a cache. Those form lists of blocks of one
/// size, whose links are mixed with their own addresses since glibc 2.32.
pub fn is_cached(memory: &mut impl Words, block: usize) -> bool {
    const CONVINCING_LINKS: usize = 8;
    let mut follow = || {
        let size = memory.word(block - WORD)? & !FLAGS;
        let mut block = Some(block).filter(|_| size <= LARGEST_CACHED)?;
        for _ in 0..CONVINCING_LINKS {
            let link = memory.word(block)? ^ block >> 12;
            if link == 0 {
                break;
            }
            if !link.is_multiple_of(HEADER) {
                return None;
            }
            // A thread's cache links blocks, and a fast bin their headers.
            let candidates = [link, link.checked_add(HEADER)?];
            block =
                candidates.into_iter().find(|next| memory.word(next - WORD).is_some_and(|its| its & !FLAGS == size))?;
        }
        Some(())
    };
    follow().is_some()
}
