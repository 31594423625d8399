//! Sets of addresses.

use std::collections::BTreeMap;
use std::ops::Range;

pub fn common(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// What is left of `range`, in order.
pub fn without(range: &Range<usize>, holes: impl IntoIterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut left = Ranges::default();
    left.insert(range);
    holes.into_iter().for_each(|hole| _ = left.remove(&hole));
    left.within(range).collect()
}

/// The ends of ranges that neither overlap nor touch, by their starts.
#[derive(Default)]
pub struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    /// The parts of the set that lie in `range`, in order.
    pub fn within(&self, range: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<'_> {
        let (range, first) = (range.clone(), self.0.range(..=range.start).next_back());
        let near = self.0.range(first.map_or(range.start, |(&start, _)| start)..range.end.max(range.start));
        near.map(move |(&start, &end)| common(&(start..end), &range)).filter(|part| !part.is_empty())
    }

    pub fn contains(&self, address: usize) -> bool {
        self.0.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }

    pub fn insert(&mut self, range: &Range<usize>) {
        if !range.is_empty() {
            self.remove(range);
            let before = self.0.range(..range.start).next_back().filter(|&(_, &end)| end == range.start);
            let start = before.map_or(range.start, |(&start, _)| start);
            let end = self.0.remove(&range.end).unwrap_or(range.end);
            self.0.insert(start, end);
        }
    }

    /// Returns the parts that were in the set.
    pub fn remove(&mut self, range: &Range<usize>) -> Vec<Range<usize>> {
        let parts: Vec<_> = self.within(range).collect();
        for part in &parts {
            let Some((&start, &end)) = self.0.range(..=part.start).next_back() else { continue };
            self.0.remove(&start);
            self.0.extend([(start, part.start), (part.end, end)].into_iter().filter(|(start, end)| start < end));
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn agrees_with_a_flag_for_each_address(steps in prop::collection::vec((any::<bool>(), 0..40usize, 0..20usize), 0..20)) {
            let (mut set, mut flags) = (Ranges::default(), [false; 60]);
            for (inserts, start, len) in steps {
                let range = start..start + len;
                let before: Vec<_> = range.clone().filter(|&at| flags[at]).collect();
                if inserts {
                    set.insert(&range);
                } else {
                    prop_assert_eq!(set.remove(&range).into_iter().flatten().collect::<Vec<_>>(), before);
                }
                flags[range].fill(inserts);
                prop_assert!((0..60).all(|at| set.contains(at) == flags[at]));
                prop_assert!(set.0.values().all(|end| !set.0.contains_key(end)));
            }
        }
    }
}
