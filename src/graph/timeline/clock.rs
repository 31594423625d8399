//! A vector clock: for each chain of commands, the serial of the newest one that a command follows.
//!
//! An out-of-order queue can have as many chains as commands, so a clock is a tree that shares with other clocks all
//! that they have in common. A context with few chains never gets past the root.

use std::sync::Arc;

const SERIALS: usize = 8;
const BRANCHES: usize = 4;

#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Node>>);

#[derive(Clone, Default)]
struct Node {
    serials: [u64; SERIALS],
    branches: Option<Box<[Clock; BRANCHES]>>,
}

/// The branch of a chain that a node does not have itself, and the chain's number there.
fn descend(chain: usize) -> Option<(usize, usize)> {
    chain.checked_sub(SERIALS).map(|rest| (rest % BRANCHES, rest / BRANCHES))
}

impl Clock {
    /// 0 if it follows no command of the chain.
    #[inline]
    pub fn get(&self, mut chain: usize) -> u64 {
        let mut clock = self;
        while let Some(node) = &clock.0 {
            let Some((branch, rest)) = descend(chain) else { return node.serials[chain] };
            let Some(branches) = &node.branches else { break };
            (clock, chain) = (&branches[branch], rest);
        }
        0
    }

    pub fn set(&mut self, chain: usize, serial: u64) {
        let node = Arc::make_mut(self.0.get_or_insert_default());
        match descend(chain) {
            None => node.serials[chain] = serial,
            Some((branch, rest)) => node.branches.get_or_insert_default()[branch].set(rest, serial),
        }
    }

    /// The later serial of the two for each chain.
    pub fn join(&self, other: &Clock) -> Clock {
        let (a, b) = match (&self.0, &other.0) {
            (Some(a), Some(b)) if !Arc::ptr_eq(a, b) => (a, b),
            (Some(_), _) => return self.clone(),
            (None, _) => return other.clone(),
        };
        let joined = Node {
            serials: std::array::from_fn(|chain| a.serials[chain].max(b.serials[chain])),
            branches: match (&a.branches, &b.branches) {
                (Some(a), Some(b)) => Some(Box::new(std::array::from_fn(|branch| a[branch].join(&b[branch])))),
                (a, b) => a.as_ref().or(b.as_ref()).cloned(),
            },
        };
        // Of two equal nodes every join picks the same, so that later joins need not look inside them.
        let existing = [a, b].into_iter().filter(|node| node.is_copy_of(&joined)).min_by_key(|node| Arc::as_ptr(node));
        Clock(Some(existing.cloned().unwrap_or_else(|| Arc::new(joined))))
    }
}

impl Node {
    fn is_copy_of(&self, other: &Node) -> bool {
        let addresses = |node: &Node| {
            node.branches.as_ref().map(|branches| branches.each_ref().map(|clock| clock.0.as_ref().map(Arc::as_ptr)))
        };
        self.serials == other.serials && addresses(self) == addresses(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const CHAINS: usize = 200;

    proptest! {
        #[test]
        fn it_agrees_with_an_array(steps in prop::collection::vec((0..4usize, 0..4usize, 0..CHAINS, 0..50u64), 0..200)) {
            let (mut clocks, mut arrays) = (<[Clock; 4]>::default(), [[0; CHAINS]; 4]);
            for (own, other, chain, serial) in steps {
                clocks[own] = clocks[own].join(&clocks[other]);
                clocks[own].set(chain, serial);
                arrays[own] = std::array::from_fn(|chain| arrays[own][chain].max(arrays[other][chain]));
                arrays[own][chain] = serial;
            }
            prop_assert_eq!(clocks.map(|clock| std::array::from_fn(|chain| clock.get(chain))), arrays);
        }
    }
}
