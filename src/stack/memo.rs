//! One thread's memory of its stacks, which turns unwinding into comparing a few words.
//!
//! Unwinding is a function of where it starts and of the words that it reads, and each word decides where the
//! next one is. So the stacks with one start form a tree that forks at the first word that differs, and comparing
//! in order reads only what the unwinder would read.

use super::Call;
use crate::rules::SiteId;
use crate::sys::modules::{Finder, Guard};
use rustc_hash::FxHashMap;

const RECENT: usize = 256;
const GROUP: usize = 16;
/// The memo starts afresh beyond this many words, which take 2 MiB.
const MOST_CHECKS: usize = 1 << 17;

#[derive(Clone, Copy)]
pub struct Check {
    pub address: usize,
    pub value: usize,
}

impl Check {
    /// It never holds, and so stops the comparing at no cost to the checks before it.
    fn end() -> Check {
        static ZERO: usize = 0;
        Check { address: (&raw const ZERO) as usize, value: 1 }
    }

    fn is_end(&self) -> bool {
        self.address == Check::end().address
    }
}

/// All that a walk's result depends on.
#[derive(Default)]
pub struct Proof {
    pub checks: Vec<Check>,
    pub guards: Vec<Guard>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Start {
    anchor: usize,
    call: usize,
}

impl Start {
    #[inline(always)]
    pub fn new(anchor: usize, call: Call) -> Start {
        Start { anchor, call: std::ptr::from_ref(call) as usize }
    }

    #[inline(always)]
    fn slot(self) -> usize {
        (((self.anchor ^ self.call) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2())) as usize
    }
}

/// Where in the tree a stack hangs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Link {
    Root(Start),
    /// Like the stack `parent` up to its check number `position`, where it has `value`.
    Fork {
        parent: u32,
        position: u32,
        value: usize,
    },
}

struct Known {
    start: Start,
    /// In groups, as the compiler only unrolls a loop of a fixed length. [`Check::end`] fills up the last.
    checks: Box<[[Check; GROUP]]>,
    guards: Box<[Guard]>,
    site: SiteId,
    /// The stack that last came after this one in `recent`, as the calls in a loop take turns.
    successor: u32,
}

impl Known {
    /// The position and the present value of the first word from `from` on that differs.
    ///
    /// # Safety
    /// The running stack has this `start`, the checks before `from` hold, and the guards hold.
    #[inline(always)]
    unsafe fn first_difference(&self, from: usize) -> Option<(usize, usize)> {
        let checks = self.checks.as_flattened().iter().enumerate().skip(from);
        checks.take_while(|(_, check)| !check.is_end()).find_map(|(position, check)| {
            // SAFETY: all words so far are as they were, so this one is in a live frame, as it was then.
            let value = unsafe { (check.address as *const usize).read_volatile() };
            (value != check.value).then_some((position, value))
        })
    }

    /// # Safety
    /// As for `first_difference` from 0.
    #[inline(always)]
    unsafe fn holds(&self) -> bool {
        for group in &self.checks {
            for &check in group {
                // SAFETY: as above.
                if unsafe { (check.address as *const usize).read_volatile() } != check.value {
                    return check.is_end();
                }
            }
        }
        true
    }
}

pub struct Memo {
    /// For each hash of a start, the stack that was last seen there.
    recent: [u32; RECENT],
    stacks: Vec<Known>,
    links: FxHashMap<Link, u32>,
    check_count: usize,
}

impl Default for Memo {
    fn default() -> Memo {
        Memo { recent: [0; RECENT], stacks: Vec::new(), links: FxHashMap::default(), check_count: 0 }
    }
}

impl Memo {
    /// The site, if this stack is the one last seen at `start` and passes through no library that can be unloaded.
    ///
    /// # Safety
    /// `start` is of the running stack.
    #[inline(always)]
    pub unsafe fn repeated(&self, start: Start) -> Option<SiteId> {
        let known = self.stacks.get(self.recent[start.slot()] as usize)?;
        // SAFETY: the start is the same, and there are no guards.
        (known.start == start && known.guards.is_empty() && unsafe { known.holds() }).then_some(known.site)
    }

    /// The site, or else where to `insert` it.
    ///
    /// # Safety
    /// `start` is of the running stack.
    #[inline(always)]
    pub unsafe fn find(&mut self, start: Start, images: &Finder) -> Result<SiteId, Link> {
        let previous = self.recent[start.slot()] as usize;
        let guess = self.stacks.get(previous).map(|previous| previous.successor).filter(|&guess| {
            let known = &self.stacks[guess as usize];
            let is_loaded = || known.guards.iter().all(|guard| images.still_loaded(guard));
            // SAFETY: the start is the same, and the guards hold.
            known.start == start && is_loaded() && unsafe { known.holds() }
        });
        // SAFETY: passed on from the caller.
        let index = guess.map_or_else(|| unsafe { self.search(start, images) }, Ok)?;
        self.stacks[previous].successor = index;
        self.recent[start.slot()] = index;
        Ok(self.stacks[index as usize].site)
    }

    /// # Safety
    /// As for `find`.
    #[inline(never)]
    unsafe fn search(&mut self, start: Start, images: &Finder) -> Result<u32, Link> {
        let (mut link, mut from, mut checked) = (Link::Root(start), 0, &[][..]);
        while let Some(&index) = self.links.get(&link) {
            let known = &self.stacks[index as usize];
            if !known.guards.iter().all(|guard| checked.contains(guard) || images.still_loaded(guard)) {
                *self = Memo::default();
                return Err(Link::Root(start));
            }
            checked = &known.guards;
            // SAFETY: the links led here, so the start and the earlier words are the same.
            let Some((position, value)) = (unsafe { known.first_difference(from) }) else {
                return Ok(index);
            };
            (link, from) = (Link::Fork { parent: index, position: position as u32, value }, position + 1);
        }
        Err(link)
    }

    pub fn insert(&mut self, start: Start, mut link: Link, proof: Proof, site: SiteId) {
        if self.check_count > MOST_CHECKS {
            *self = Memo::default();
            link = Link::Root(start);
        }
        let index = self.stacks.len() as u32;
        self.check_count += proof.checks.len().next_multiple_of(GROUP);
        let filled = |part: &[Check]| std::array::from_fn(|at| part.get(at).copied().unwrap_or_else(Check::end));
        self.stacks.push(Known {
            start,
            checks: proof.checks.chunks(GROUP).map(filled).collect(),
            guards: proof.guards.into(),
            site,
            successor: index,
        });
        self.links.insert(link, index);
        self.recent[start.slot()] = index;
    }
}
