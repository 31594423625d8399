//! An array that grows without moving, so that it can be read without a lock.

use std::sync::OnceLock;

const FIRST: usize = 8;

/// Segment `n` has `FIRST << n` items.
pub struct Segments<T> {
    first: Box<[T; FIRST]>,
    later: [OnceLock<Box<[T]>>; 27],
}

/// Built on the heap, as the application's threads may have small stacks.
pub fn boxed_array<T: Default, const N: usize>() -> Box<[T; N]> {
    let items: Box<[T]> = (0..N).map(|_| T::default()).collect();
    items.try_into().unwrap_or_else(|_| unreachable!("it has N items"))
}

impl<T: Default> Segments<T> {
    pub fn new() -> Segments<T> {
        Segments { first: boxed_array(), later: Default::default() }
    }

    #[inline(always)]
    pub fn get_or_grow(&self, at: usize) -> &T {
        self.first.get(at).unwrap_or_else(|| self.in_later_segment(at))
    }

    #[cold]
    #[inline(never)]
    fn in_later_segment(&self, at: usize) -> &T {
        let bit = (at + FIRST).ilog2();
        let (segment, offset) = ((bit - FIRST.ilog2()) as usize, at + FIRST - (1 << bit));
        &self.later[segment - 1].get_or_init(|| (0..FIRST << segment).map(|_| T::default()).collect())[offset]
    }
}
