//! The totals that all threads of a process share.

use crate::lock::{Lock, rank};
use crate::rules::Kind;
use rustc_hash::FxHashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub struct Counters {
    kinds: [LiveObjects; Kind::ALL.len()],
    pub pending_commands: AtomicU64,
}

impl Counters {
    pub fn of(&self, kind: Kind) -> &LiveObjects {
        &self.kinds[kind as usize]
    }
}

/// The objects of one kind that are owned or held, on a cache line of their own.
#[derive(Default)]
#[repr(align(64))]
pub struct LiveObjects {
    count: AtomicU64,
    bytes: AtomicU64,
    had_objects: AtomicBool,
    had_bytes: AtomicBool,
    /// The size of `held`, which spares most deletions the lock.
    held_count: AtomicUsize,
    held: Lock<FxHashSet<u64>, { rank::LEAF }>,
}

/// The values after a change. There are no `bytes` if the object has no size.
#[derive(Clone, Copy)]
pub struct Totals {
    pub count: u64,
    pub bytes: Option<u64>,
}

impl LiveObjects {
    pub fn add(&self, bytes: u64) -> Totals {
        self.had_objects.store(true, Relaxed);
        let count = self.count.fetch_add(1, Relaxed).wrapping_add(1);
        if bytes == 0 {
            return Totals { count, bytes: None };
        }
        self.had_bytes.store(true, Relaxed);
        Totals { count, bytes: Some(self.bytes.fetch_add(bytes, Relaxed).wrapping_add(bytes)) }
    }

    pub fn remove(&self, bytes: u64) -> Totals {
        let count = self.count.fetch_sub(1, Relaxed).wrapping_sub(1);
        if bytes == 0 {
            return Totals { count, bytes: None };
        }
        Totals { count, bytes: Some(self.bytes.fetch_sub(bytes, Relaxed).wrapping_sub(bytes)) }
    }

    /// None if there never was such an object.
    pub fn totals(&self) -> Option<Totals> {
        let bytes = self.had_bytes.load(Relaxed).then_some(self.bytes.load(Relaxed));
        self.had_objects.load(Relaxed).then_some(Totals { count: self.count.load(Relaxed), bytes })
    }

    /// Returns whether that is a change.
    pub fn set_held(&self, serial: u64, is_held: bool) -> bool {
        if !is_held && self.held_count.load(Relaxed) == 0 {
            return false;
        }
        let mut held = self.held.lock();
        let changed = if is_held { held.insert(serial) } else { held.remove(&serial) };
        self.held_count.store(held.len(), Relaxed);
        changed
    }
}
