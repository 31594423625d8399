//! An array that grows without moving, so that it can be read without a lock.

use std::sync::OnceLock;

const FIRST: usize = 8;

/// Segment `n` has `FIRST << n` items.
#[derive(Default)]
pub struct Segments<T>([OnceLock<Box<[T]>>; 28]);

/// Built on the heap, as the application's threads may have small stacks.
pub fn boxed_array<T: Default, const N: usize>() -> Box<[T; N]> {
    let items: Box<[T]> = (0..N).map(|_| T::default()).collect();
    items.try_into().unwrap_or_else(|_| unreachable!("it has N items"))
}

#[inline(always)]
fn place(at: usize) -> (usize, usize) {
    if at < FIRST {
        return (0, at);
    }
    let bit = (at + FIRST).ilog2();
    ((bit - FIRST.ilog2()) as usize, at + FIRST - (1 << bit))
}

impl<T: Default> Segments<T> {
    #[inline(always)]
    pub fn get_or_grow(&self, at: usize) -> &T {
        let (segment, offset) = place(at);
        &self.0[segment].get_or_init(|| (0..FIRST << segment).map(|_| T::default()).collect())[offset]
    }
}
