//! From handles to objects, for the whole process. Readers take no lock and write nothing.
//!
//! Each shard is an open-addressing table under a sequence lock: a writer that moves keys makes the version
//! odd meanwhile, and a reader that sees it change asks again under the shard's mutex. Shards go by the high
//! bits of the address, because threads allocate from different arenas and so stay apart.

use super::{ContextId, Handle, Slot};
use crate::lock::{Lock, Locked, rank};
use crate::rules::Kind;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

const SHARD_BITS: u32 = 7;
const LEVELS: usize = 32;
pub const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Where an object is, and what it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location(NonZeroU64);

impl Location {
    pub fn new(context: ContextId, slot: Slot, kind: Kind) -> Location {
        const NOT_ZERO: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();
        Location(NOT_ZERO | slot.index() as u64 | u64::from(context.0) << 32 | (kind as u64) << 56)
    }

    pub(super) fn index(self) -> usize {
        self.0.get() as u32 as usize
    }

    pub(super) fn slot(self) -> Option<Slot> {
        NonZeroU32::new(self.0.get() as u32).map(Slot)
    }

    pub fn context(self) -> ContextId {
        ContextId((self.0.get() >> 32) as u32 & 0xff_ffff)
    }

    pub fn kind(self) -> Kind {
        Kind::ALL[(self.0.get() >> 56) as usize & 0x7f]
    }
}

/// Built on the heap, as the application's threads may have small stacks.
pub fn boxed_array<T: Default, const N: usize>() -> Box<[T; N]> {
    let items: Box<[T]> = (0..N).map(|_| T::default()).collect();
    items.try_into().unwrap_or_else(|_| unreachable!("it has N items"))
}

#[derive(Default)]
struct Bucket {
    key: AtomicUsize,
    value: AtomicU64,
}

#[derive(Default)]
#[repr(C, align(128))]
struct Shard {
    version: AtomicU64,
    level: AtomicUsize,
    /// How many keys there are.
    writer: Lock<usize, { rank::INDEX_SHARD }>,
    /// Each twice as long as the last. Only the one at `level` is in use, but a reader may still be in another.
    tables: [OnceLock<Box<[Bucket]>>; LEVELS],
}

pub struct Index(Box<[Shard; 1 << SHARD_BITS]>);

impl Index {
    pub fn new() -> Index {
        Index(boxed_array())
    }

    fn shard(&self, handle: Handle) -> &Shard {
        &self.0[((handle as u64 >> 22).wrapping_mul(GOLDEN) >> (64 - SHARD_BITS)) as usize]
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Option<Location> {
        let shard = self.shard(handle);
        let version = shard.version.load(Acquire);
        let found = shard.location(handle);
        fence(Acquire);
        if shard.version.load(Relaxed) == version & !1 { found } else { shard.location_locked(handle) }
    }

    /// No other thread can change what it says until it is dropped.
    #[inline(always)]
    pub fn entry(&self, handle: Handle) -> Entry<'_> {
        let shard = self.shard(handle);
        let keys = shard.writer.lock();
        Entry { handle, shard, keys, bucket: shard.probe(handle).map(|(_, bucket)| bucket) }
    }

    /// Removes an object, unless its address has gone to another.
    pub fn remove(&self, handle: Handle, location: Location) {
        let shard = self.shard(handle);
        let mut writer = shard.writer.lock();
        if let Some((at, _)) = shard.probe(handle).filter(|(_, bucket)| bucket.location() == Some(location)) {
            *writer -= 1;
            shard.moving_keys(|| close_gap(shard.table(), at));
        }
    }
}

/// A handle's place in the index.
pub struct Entry<'a> {
    handle: Handle,
    shard: &'a Shard,
    keys: Locked<'a, usize, { rank::INDEX_SHARD }>,
    bucket: Option<&'a Bucket>,
}

impl Entry<'_> {
    pub fn location(&self) -> Option<Location> {
        self.bucket?.location()
    }

    #[inline(always)]
    pub fn set(mut self, location: Location) {
        match self.bucket {
            Some(bucket) => bucket.value.store(location.0.get(), Relaxed),
            None => self.shard.add_key(&mut self.keys, self.handle, location),
        }
    }
}

impl Bucket {
    fn location(&self) -> Option<Location> {
        NonZeroU64::new(self.value.load(Relaxed)).map(Location)
    }

    fn take(&self) -> (Handle, u64) {
        let pair = (self.key.load(Relaxed), self.value.load(Relaxed));
        self.key.store(0, Relaxed);
        pair
    }
}

/// Where the search for `handle` starts, before it is cut to a table's length.
fn first_bucket(handle: Handle) -> usize {
    // Both halves of the product, as allocators hand out addresses at fixed strides, which one half clusters.
    let product = u128::from(handle as u64) * u128::from(GOLDEN);
    ((product >> 64) as u64 ^ (product as u64).swap_bytes()) as usize & usize::MAX >> 1
}

fn place(table: &[Bucket], handle: Handle, value: u64) {
    let mut buckets = (first_bucket(handle)..).map(|at| &table[at & (table.len() - 1)]);
    let bucket = buckets.find(|bucket| bucket.key.load(Relaxed) == 0).expect("a table is never full");
    bucket.value.store(value, Relaxed);
    bucket.key.store(handle, Relaxed);
}

/// Empties a bucket and places the rest of its run again, so that no probe stops short.
fn close_gap(table: &[Bucket], at: usize) {
    table[at].take();
    let run =
        (1..table.len()).map(|step| table[(at + step) & (table.len() - 1)].take()).take_while(|&(key, _)| key != 0);
    run.for_each(|(key, value)| place(table, key, value));
}

impl Shard {
    fn table(&self) -> &[Bucket] {
        self.tables[self.level.load(Relaxed) % LEVELS].get().map_or(&[], |table| table)
    }

    fn probe(&self, handle: Handle) -> Option<(usize, &Bucket)> {
        let table = self.table();
        let (mask, start) = (table.len().wrapping_sub(1), first_bucket(handle));
        let mut at = start;
        loop {
            let bucket = table.get(at & mask)?;
            match bucket.key.load(Relaxed) {
                0 => return None,
                key if key == handle => return Some((at & mask, bucket)),
                // A reader that races with writers may never see a gap.
                _ if at - start > mask => return None,
                _ => at += 1,
            }
        }
    }

    fn location(&self, handle: Handle) -> Option<Location> {
        self.probe(handle)?.1.location()
    }

    #[cold]
    fn location_locked(&self, handle: Handle) -> Option<Location> {
        let _writer = self.writer.lock();
        self.location(handle)
    }

    #[cold]
    fn add_key(&self, keys: &mut usize, handle: Handle, location: Location) {
        *keys += 1;
        self.moving_keys(|| {
            if *keys * 5 > self.table().len() * 3 {
                self.grow();
            }
            place(self.table(), handle, location.0.get());
        });
    }

    fn moving_keys(&self, work: impl FnOnce()) {
        let version = self.version.load(Relaxed);
        self.version.store(version + 1, Relaxed);
        fence(Release);
        work();
        self.version.store(version + 2, Release);
    }

    #[cold]
    fn grow(&self) {
        let (old, level) = (self.table(), self.level.load(Relaxed) + 1);
        let new = self.tables[level].get_or_init(|| (0..8 << level).map(|_| Bucket::default()).collect());
        old.iter().map(Bucket::take).filter(|&(key, _)| key != 0).for_each(|(key, value)| place(new, key, value));
        self.level.store(level, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::HashMap;

    fn location(slot: usize) -> Location {
        Location::new(ContextId(1), Slot::new(slot), Kind::Buffer)
    }

    proptest! {
        #[test]
        fn behaves_as_a_map(steps in prop::collection::vec((1..200usize, any::<bool>()), 0..600)) {
            let (index, mut map) = (Index::new(), HashMap::new());
            for (slot, (key, inserts)) in steps.into_iter().enumerate() {
                if inserts {
                    let entry = index.entry(key);
                    prop_assert_eq!(entry.location(), map.insert(key, location(slot)));
                    entry.set(location(slot));
                } else if let Some(removed) = map.remove(&key) {
                    index.remove(key, removed);
                }
            }
            for key in 0..200 {
                prop_assert_eq!(index.get(key), map.get(&key).copied());
            }
        }
    }

    #[test]
    fn a_reader_never_misses_a_key_while_others_come_and_go() {
        let index = Index::new();
        (1..50).for_each(|key| index.entry(key).set(location(key)));
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for key in 100..60_000 {
                    index.entry(key).set(location(0));
                    index.remove(key / 2 + 50, location(0));
                }
            });
            while !writer.is_finished() {
                (1..50).for_each(|key| assert_eq!(index.get(key), Some(location(key))));
            }
        });
    }
}
