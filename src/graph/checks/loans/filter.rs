//! Whether a heap block may hold the start of a loan. Every `free` of the process asks, so it takes no lock.
//!
//! A bit stands for 16 bytes, and addresses wrap around. Each further level has a bit for each word of the one below,
//! so a block of any size takes a few loads, and a neighbour of lent memory is no hit.

use crate::lock::{Lock, rank};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const GRANULE: usize = 16;
const LEVELS: usize = 4;
const BITS: usize = 1 << (6 * LEVELS);
/// The largest level is split, so that only the parts in use take memory.
const WORDS_IN_PART: usize = 1 << 12;

type Part = OnceLock<Box<[AtomicU64]>>;

pub struct Filter {
    /// The first level's parts, and then one for each further level but the last.
    parts: [Part; BITS / 64 / WORDS_IN_PART + LEVELS - 2],
    top: AtomicU64,
    /// The loans behind each bit of the first level.
    counts: Lock<FxHashMap<usize, u32>, { rank::TABLE }>,
}

impl Default for Filter {
    fn default() -> Filter {
        Filter { parts: std::array::from_fn(|_| Part::new()), top: AtomicU64::new(0), counts: Lock::default() }
    }
}

impl Filter {
    /// Where the word with `bit` is, for a level below the last.
    #[inline]
    fn place(&self, level: usize, bit: usize) -> (&Part, usize) {
        let word = bit % (BITS >> (6 * level)) / 64;
        let part = if level == 0 { word / WORDS_IN_PART } else { self.parts.len() - level };
        (&self.parts[part], word % WORDS_IN_PART)
    }

    #[inline]
    fn load(&self, level: usize, bit: usize) -> u64 {
        if level == LEVELS - 1 {
            return self.top.load(Relaxed);
        }
        let (part, word) = self.place(level, bit);
        part.get().map_or(0, |part| part[word].load(Relaxed))
    }

    /// The caller has the lock.
    fn set(&self, mut bit: usize, mut is_set: bool) {
        for level in 0..LEVELS {
            let (part, at) = self.place(level.min(LEVELS - 2), bit);
            let new_part = || (0..WORDS_IN_PART).map(|_| AtomicU64::new(0)).collect();
            let word = if level == LEVELS - 1 { &self.top } else { &part.get_or_init(new_part)[at] };
            let value = word.load(Relaxed) & !(1 << (bit % 64)) | u64::from(is_set) << (bit % 64);
            word.store(value, Relaxed);
            (bit, is_set) = (bit / 64, value != 0);
        }
    }

    pub fn add(&self, start: usize) {
        let (mut counts, bit) = (self.counts.lock(), start / GRANULE % BITS);
        *counts.entry(bit).or_default() += 1;
        self.set(bit, true);
    }

    pub fn remove(&self, start: usize) {
        let (mut counts, bit) = (self.counts.lock(), start / GRANULE % BITS);
        match counts.get_mut(&bit) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                counts.remove(&bit);
                self.set(bit, false);
            }
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.top.load(Relaxed) == 0
    }

    #[inline]
    pub fn may_start_in(&self, block: Range<usize>) -> bool {
        if block.is_empty() {
            return false;
        }
        let (mut first, mut last) = (block.start / GRANULE, (block.end - 1) / GRANULE);
        for level in 0..LEVELS {
            let (from_first, to_last) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
            if first / 64 == last / 64 {
                return self.load(level, first) & from_first & to_last != 0;
            }
            if self.load(level, first) & from_first | self.load(level, last) & to_last != 0 {
                return true;
            }
            (first, last) = (first / 64 + 1, last / 64 - 1);
            if first > last {
                return false;
            }
        }
        !self.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn is_exact_but_for_the_wrap_around(
            starts in prop::collection::vec((0..31u32, 0..1usize << 30).prop_map(|(shift, at)| at >> shift), 0..12),
            (first, len) in (0..31u32, 0..1usize << 30, 0..31u32, 0..1usize << 30)
                .prop_map(|(shift, at, other_shift, len)| (at >> shift, (len >> other_shift) + 1)),
        ) {
            let filter = Filter::default();
            starts.iter().for_each(|&start| filter.add(start));
            starts.iter().step_by(3).for_each(|&start| filter.remove(start));
            let mut kept = starts.iter().enumerate().filter(|(nth, _)| nth % 3 != 0).map(|(_, start)| start / GRANULE);
            let (low, high) = (first / GRANULE, (first + len - 1) / GRANULE);
            let expected = kept.any(|bit| bit.wrapping_sub(low) % BITS <= high - low);
            prop_assert_eq!(filter.may_start_in(first..first + len), expected);
        }
    }
}
