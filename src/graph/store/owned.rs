//! Answers "is this an owned object of that class?" in two loads, however many objects there are.
//!
//! It is a shadow of the address space with one byte for each 64, in pages that exist only where there are
//! handles. It may miss an owned object, when two share a byte or a page's place; the object then decides.

use super::index::boxed_array;
use super::{Class, Handle};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const GRANULE_BITS: u32 = 6;
const PAGE_BITS: u32 = 20;
const PAGE_MASK: usize = (1 << PAGE_BITS) - 1;
const GRANULES: usize = 1 << (PAGE_BITS - GRANULE_BITS);
/// Bounds the shadow to 64 MiB, which takes 4 GiB of heap with handles all over it.
const PAGES: usize = 4096;

struct Page {
    start: usize,
    marks: Box<[AtomicU8; GRANULES]>,
}

pub struct Owned(Box<[OnceLock<Page>; PAGES]>);

/// Never 0. It tells apart the aligned addresses of one granule.
fn mark(handle: Handle, class: Class) -> u8 {
    (class as u8 + 1) << 3 | (handle >> 3) as u8 & 7
}

impl Owned {
    pub fn new() -> Owned {
        Owned(boxed_array())
    }

    fn byte(&self, handle: Handle) -> Option<&AtomicU8> {
        let page = self.0[(handle >> PAGE_BITS) % PAGES].get()?;
        // Leaving the low bits in turns away an address that is not aligned.
        (page.start == handle & !(PAGE_MASK & !7)).then(|| &page.marks[(handle >> GRANULE_BITS) % GRANULES])
    }

    #[inline]
    pub fn has(&self, handle: Handle, class: Class) -> bool {
        self.byte(handle).is_some_and(|byte| byte.load(Relaxed) == mark(handle, class))
    }

    #[inline]
    pub fn add(&self, handle: Handle, class: Class) {
        if let Some(byte) = self.byte(handle).or_else(|| self.byte_of_new_page(handle)) {
            byte.store(mark(handle, class), Relaxed);
        }
    }

    /// If not, `has` is false for every class.
    pub fn may_have(&self, handle: Handle) -> bool {
        self.byte(handle).is_some_and(|byte| byte.load(Relaxed) != 0)
    }

    pub fn remove(&self, handle: Handle) {
        if let Some(byte) = self.byte(handle) {
            byte.store(0, Relaxed);
        }
    }

    #[cold]
    fn byte_of_new_page(&self, handle: Handle) -> Option<&AtomicU8> {
        self.0[(handle >> PAGE_BITS) % PAGES].get_or_init(|| Page { start: handle & !PAGE_MASK, marks: boxed_array() });
        self.byte(handle)
    }
}
