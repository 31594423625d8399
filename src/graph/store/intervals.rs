//! A set of address ranges that finds those which overlap a given one without looking at the rest.

use super::Sorted;
use std::ops::Range;

/// Ranges are grouped by the bit length of their size, which bounds how far before a query one may start.
#[derive(Default)]
pub struct Intervals(Sorted<(u32, usize, u64), usize>);

fn key(range: &Range<usize>, id: u64) -> (u32, usize, u64) {
    (usize::BITS - range.len().leading_zeros(), range.start, id)
}

impl Intervals {
    /// Of two ranges with one id, one start and a like size, the later stays.
    pub fn insert(&mut self, range: &Range<usize>, id: u64) {
        self.0.insert(key(range, id), range.end);
    }

    pub fn remove(&mut self, range: &Range<usize>, id: u64) {
        self.0.remove(key(range, id));
    }

    pub fn contains(&self, range: &Range<usize>, id: u64) -> bool {
        self.0.last_up_to(key(range, id)) == Some(key(range, id))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The ids of the ranges that share a byte with `range`.
    pub fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = u64> + '_ {
        let group_from = |bits| self.0.starting_at((bits, 0, 0)).next().map(|((bits, _, _), _)| bits);
        let groups =
            std::iter::successors(group_from(1).filter(|_| !range.is_empty()), move |bits| group_from(bits + 1));
        groups.flat_map(move |bits| {
            let earliest = range.start.saturating_sub(usize::MAX >> (usize::BITS - bits));
            let near = self.0.starting_at((bits, earliest, 0)).take_while(move |&(key, _)| key < (bits, range.end, 0));
            near.filter(move |&(_, end)| end > range.start).map(|((_, _, id), _)| id)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::store::overlap;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn finds_what_a_search_of_all_finds(
            ranges in prop::collection::vec((0..300usize, prop_oneof![0..40usize, Just(usize::MAX)]), 0..40),
            (start, len) in (0..300usize, 0..40usize),
        ) {
            let ranges: Vec<_> = ranges.into_iter().map(|(start, len)| start..start.saturating_add(len)).collect();
            let mut intervals = Intervals::default();
            (0..).zip(&ranges).for_each(|(id, range)| intervals.insert(range, id));
            (0..).zip(&ranges).step_by(3).for_each(|(id, range)| intervals.remove(range, id));
            let mut found: Vec<_> = intervals.overlapping(start..start + len).collect();
            found.sort_unstable();
            let kept = (0..).zip(&ranges).filter(|(id, range)| id % 3 != 0 && overlap(range, &(start..start + len)));
            prop_assert_eq!(found, kept.map(|(id, _)| id).collect::<Vec<u64>>());
        }
    }
}
