//! Where CPython's allocator keeps its small objects: in pools of blocks of one size.

use super::memory::Memory;
use crate::sys::malloc::Words;

const HEADER: usize = 48;
/// Up to 3.9, and since.
const POOL_SIZES: [usize; 2] = [4096, 16384];

pub struct Pool {
    pub end: usize,
    start: usize,
    block_size: usize,
    /// Blocks from here on have never been used.
    fresh: usize,
    first_free: usize,
}

impl Pool {
    /// The pool that starts at this page, if its header is consistent.
    pub fn at(memory: &mut Memory, start: usize) -> Option<Pool> {
        let halves = |word: usize| (word as u32 as usize, (word as u64 >> 32) as usize);
        let (_, size_class) = halves(memory.word(start + 32)?);
        let (fresh, last_block) = halves(memory.word(start + 40)?);
        let block_size = Some(size_class).filter(|&class| class < 32).map(|class| (class + 1) * 16)?;
        let size =
            POOL_SIZES.into_iter().find(|&size| last_block + block_size == size && start.is_multiple_of(size))?;
        let first_free = memory.word(start + 8)?;
        (fresh <= size).then_some(Pool { end: start + size, start, block_size, fresh: start + fresh, first_free })
    }

    /// Each block's address and whether it is in use, and then the start of the unused rest.
    pub fn blocks(&self, memory: &mut Memory) -> impl Iterator<Item = (usize, bool)> + use<> {
        let (first, size) = (self.start + HEADER, self.block_size);
        let count = self.fresh.saturating_sub(first) / size;
        let mut is_used = [true; POOL_SIZES[1] / 16];
        let mut free = self.first_free;
        while let Some(used) = is_used[..count].get_mut(free.wrapping_sub(first) / size).filter(|used| **used) {
            *used = false;
            free = memory.word(free).unwrap_or(0);
        }
        (0..=count).map(move |index| (first + index * size, index < count && is_used[index]))
    }
}

/// How the digits of a Python `int` with this value look in memory.
pub fn as_integer(value: usize) -> usize {
    let value = value as u64;
    (value & 0x3fff_ffff | value >> 30 << 32) as usize
}

/// The value of an `int` with one digit, if `previous` may be its size. The rest of such a word is never written.
/// Handles are this small where the interpreter is linked at a fixed address, as Debian's is.
pub fn single_digit(previous: usize, word: usize) -> Option<usize> {
    const SIZES_OF_ONE_DIGIT: [usize; 2] = [1, 8];
    SIZES_OF_ONE_DIGIT.contains(&previous).then_some(word & 0xffff_ffff)
}
