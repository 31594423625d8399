//! The deferred releases that a call must now make, once it has let go of the context's lock.

use crate::graph::store::{Handle, Seldom};
use crate::rules::Kind;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const LARGE_BYTES: u64 = 128 << 10;

/// A release or free that the driver has yet to hear of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deferred {
    pub handle: Handle,
    pub kind: Kind,
    pub context: Handle,
    /// The function that frees an allocation.
    pub free_function: usize,
}

/// Counts the calls that have taken releases from one quarantine and not yet made them.
pub(super) type UnderWay = &'static AtomicU32;

#[derive(Default)]
pub struct Due {
    first: Option<Deferred>,
    /// Most calls have one release at most.
    more: Seldom<More>,
}

#[derive(Default)]
struct More {
    releases: Vec<Deferred>,
    announced: Vec<UnderWay>,
    awaited: Vec<UnderWay>,
    large_bytes: u64,
}

impl Due {
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.more.is_none()
    }

    #[inline]
    pub(super) fn push(&mut self, deferred: Deferred) {
        match self.first {
            None => self.first = Some(deferred),
            Some(_) => self.more().releases.push(deferred),
        }
    }

    pub(super) fn extend(&mut self, mut releases: impl Iterator<Item = Deferred>) {
        self.first = self.first.or_else(|| releases.next());
        self.more().releases.extend(releases);
    }

    #[inline]
    pub(super) fn count(&mut self, bytes: u64) {
        if bytes >= LARGE_BYTES {
            self.more().large_bytes += bytes;
        }
    }

    /// The size of the large objects among the releases.
    pub fn large_bytes(&self) -> u64 {
        self.more.as_ref().map_or(0, |more| more.large_bytes)
    }

    #[inline]
    fn more(&mut self) -> &mut More {
        self.more.get_or_make()
    }

    /// Makes another thread that drains the same quarantine wait for these releases.
    pub(super) fn announce(&mut self, under_way: UnderWay) {
        under_way.fetch_add(1, AcqRel);
        self.more().announced.push(under_way);
    }

    pub(super) fn wait_for(&mut self, under_way: UnderWay) {
        if under_way.load(Acquire) > 0 {
            self.more().awaited.push(under_way);
        }
    }

    /// Makes the releases in order. Then calls `pause` for as long as it returns true and other threads are
    /// making releases that must come first too.
    #[inline]
    pub fn make(&mut self, release: impl Fn(&Deferred), pause: impl FnMut() -> bool) {
        if let Some(first) = self.first.take() {
            release(&first);
        }
        if let Some(more) = self.more.take() {
            more.make(release, pause);
        }
    }
}

impl More {
    #[inline(never)]
    fn make(&self, release: impl Fn(&Deferred), mut pause: impl FnMut() -> bool) {
        self.releases.iter().for_each(release);
        for under_way in &self.announced {
            under_way.fetch_sub(1, AcqRel);
        }
        while self.awaited.iter().any(|under_way| under_way.load(Acquire) > 0) && pause() {}
    }
}
