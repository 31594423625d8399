//! Marks the layer's own heap blocks. They have every handle, so one stale pointer from the program's memory into
//! them would make all leaks look kept.

use std::alloc::{GlobalAlloc, Layout, System};

/// It is before each block while that is allocated, and nowhere else in the heap.
pub const MARK: usize = 0xc15a_9b7e_52d1_c15a_u64 as usize;
/// The mark is among so many first words of what `malloc` takes for a block, however that is aligned.
pub const MARK_WITHIN: usize = 32;

#[cfg(not(feature = "cli"))]
#[global_allocator]
static ALLOCATOR: Marking = Marking;

#[cfg_attr(feature = "cli", allow(dead_code, reason = "only the layer uses it"))]
struct Marking;

#[cfg_attr(feature = "cli", allow(dead_code, reason = "only the layer uses it"))]
impl Marking {
    /// The layout with room for the mark. That room is as large as its alignment.
    fn widened(size: usize, align: usize) -> Option<Layout> {
        let room = align.max(16);
        Layout::from_size_align(size.checked_add(room)?, room).ok()
    }

    /// # Safety
    /// `start` is NULL or a block with this widened layout.
    unsafe fn mark(start: *mut u8, widened: Layout) -> *mut u8 {
        if start.is_null() {
            return start;
        }
        // SAFETY: the room is at the block's start.
        unsafe {
            start.cast::<usize>().write(MARK);
            start.add(widened.align())
        }
    }

    /// # Safety
    /// `block` came from this allocator, with this layout.
    unsafe fn unmark(block: *mut u8, layout: Layout) -> (*mut u8, Layout) {
        // SAFETY: the layout could be widened when the block was allocated. The write is volatile, as the compiler
        // drops one that is followed by `free`.
        unsafe {
            let widened = Marking::widened(layout.size(), layout.align()).unwrap_unchecked();
            let start = block.sub(widened.align());
            start.cast::<usize>().write_volatile(0);
            (start, widened)
        }
    }
}

// SAFETY: each block is the system's, less an aligned room at its start.
unsafe impl GlobalAlloc for Marking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(widened) = Marking::widened(layout.size(), layout.align()) else { return std::ptr::null_mut() };
        // SAFETY: the size is not zero.
        unsafe { Marking::mark(System.alloc(widened), widened) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some(widened) = Marking::widened(layout.size(), layout.align()) else { return std::ptr::null_mut() };
        // SAFETY: the size is not zero.
        unsafe { Marking::mark(System.alloc_zeroed(widened), widened) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: passed on from the caller.
        unsafe {
            let (start, widened) = Marking::unmark(block, layout);
            System.dealloc(start, widened);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(wanted) = Marking::widened(size, layout.align()) else { return std::ptr::null_mut() };
        // SAFETY: passed on from the caller. After a failure the old block is still there.
        unsafe {
            let (start, widened) = Marking::unmark(block, layout);
            let moved = System.realloc(start, widened, wanted.size());
            if moved.is_null() {
                Marking::mark(start, widened);
            }
            Marking::mark(moved, wanted)
        }
    }
}
