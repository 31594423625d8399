//! An array that grows without moving, so that it can be read without a lock.

use std::sync::OnceLock;

const FIRST: usize = 4;

/// Segment `n` has `FIRST << n` items.
pub struct Segments<T> {
    first: Box<[T; FIRST]>,
    later: [OnceLock<Box<[T]>>; 27],
}

impl<T> Segments<T> {
    /// `make` gives the item for an index, here and below.
    pub fn new(make: impl Fn(usize) -> T) -> Segments<T> {
        let first = (0..FIRST).map(make).collect::<Box<[T]>>().try_into();
        Segments { first: first.unwrap_or_else(|_| unreachable!("it has that many items")), later: Default::default() }
    }

    #[inline(always)]
    pub fn get_or_grow(&self, at: usize, make: impl Fn(usize) -> T) -> &T {
        self.first.get(at).unwrap_or_else(|| self.in_later_segment(at, make))
    }

    #[cold]
    fn in_later_segment(&self, at: usize, make: impl Fn(usize) -> T) -> &T {
        let len = 1 << (at + FIRST).ilog2();
        let (segment, start) = ((len / FIRST).ilog2() as usize, len - FIRST);
        &self.later[segment - 1].get_or_init(|| (start..start + len).map(make).collect())[at - start]
    }
}
