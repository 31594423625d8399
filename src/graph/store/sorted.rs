//! An ordered map in few, large blocks of memory.
//!
//! The small nodes of a `BTreeMap` come to lie between the driver's own records of the same things. A driver that walks
//! its list of mappings at each map, as Intel's does, then takes more than twice as long.

const BLOCK: usize = 512;

/// No block is empty.
pub struct Sorted<K, V>(Vec<Vec<(K, V)>>);

impl<K, V> Default for Sorted<K, V> {
    fn default() -> Self {
        Sorted(Vec::new())
    }
}

impl<K: Ord + Copy, V: Copy> Sorted<K, V> {
    /// The block that has `key` or would get it, and the place in that. The block is 0 if there is none.
    fn place(&self, key: K) -> (usize, Result<usize, usize>) {
        let block = self.0.partition_point(|block| block[0].0 <= key).saturating_sub(1);
        (block, self.0.get(block).map_or(Err(0), |block| block.binary_search_by_key(&key, |entry| entry.0)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, key: K, value: V) {
        let (nth, place) = self.place(key);
        let Some(block) = self.0.get_mut(nth) else { return self.0.push(vec![(key, value)]) };
        match place {
            Ok(at) => block[at].1 = value,
            Err(at) => block.insert(at, (key, value)),
        }
        if block.len() == BLOCK {
            let mut upper = Vec::with_capacity(BLOCK);
            upper.extend(block.drain(BLOCK / 2..));
            self.0.insert(nth + 1, upper);
        }
    }

    pub fn remove(&mut self, key: K) {
        let (nth, Ok(at)) = self.place(key) else { return };
        let block = &mut self.0[nth];
        block.remove(at);
        if block.is_empty() {
            self.0.remove(nth);
        } else if block.len() * 8 < block.capacity() {
            block.shrink_to(block.len() * 2);
        }
    }

    /// The entries from `key` on.
    pub fn starting_at(&self, key: K) -> impl Iterator<Item = (K, V)> + '_ {
        let (nth, Ok(at) | Err(at)) = self.place(key);
        let first = self.0.get(nth).map_or(&[][..], |block| &block[at..]);
        first.iter().chain(self.0.iter().skip(nth + 1).flatten()).copied()
    }

    /// The greatest key that is at most `key`.
    pub fn last_up_to(&self, key: K) -> Option<K> {
        let (nth, place) = self.place(key);
        let at = match place {
            Ok(at) => at,
            Err(after) => after.checked_sub(1)?,
        };
        Some(self.0[nth][at].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeMap;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]
        #[test]
        fn it_agrees_with_a_tree(keys in prop::collection::vec(0..3000u32, 0..4000)) {
            let (mut sorted, mut tree) = (Sorted::default(), BTreeMap::new());
            for (step, &key) in keys.iter().chain(&keys).enumerate() {
                if step < keys.len() {
                    sorted.insert(key, step);
                    tree.insert(key, step);
                } else {
                    sorted.remove(key);
                    tree.remove(&key);
                }
                let near = key + step as u32 % 3;
                prop_assert!(sorted.starting_at(near).take(9).eq(tree.range(near..).map(|(&k, &v)| (k, v)).take(9)));
                prop_assert_eq!(sorted.last_up_to(near), tree.range(..=near).next_back().map(|(&key, _)| key));
            }
            prop_assert!(sorted.is_empty());
        }
    }
}
