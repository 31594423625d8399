//! From handles to objects, for the whole process. Readers take no lock and write nothing.
//!
//! Each shard is an open-addressing table under a sequence lock: a writer that moves keys makes the version
//! odd meanwhile, and a reader that sees it change asks again under the shard's mutex. Shards go by the high
//! bits of the address, because threads allocate from different arenas and so stay apart.

use super::domain::DomainId;
use super::object::Slot;
use super::segments::boxed_array;
use super::{Handle, Lock, Locked};
use crate::prefetch::prefetch;
use crate::rules::Kind;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

const SHARD_BITS: u32 = 7;
const LEVELS: usize = 32;
pub const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Where an object is, and what it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(std::num::NonZeroU64);

impl Entry {
    #[inline(always)]
    pub fn new(domain: DomainId, slot: Slot, kind: Kind) -> Entry {
        let word = u64::from(slot) | u64::from(domain) << 32 | (kind as u64 + 1) << 56;
        Entry(std::num::NonZeroU64::new(word).expect("the kind's bits are not 0"))
    }

    #[inline(always)]
    pub fn slot(self) -> Slot {
        self.0.get() as Slot
    }

    #[inline(always)]
    pub fn domain(self) -> DomainId {
        (self.0.get() >> 32) as DomainId & 0xff_ffff
    }

    /// `1 << kind`.
    #[inline(always)]
    pub fn kind_bit(self) -> u32 {
        1 << (((self.0.get() >> 56) - 1) & 31)
    }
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
    writer: Lock<usize>,
    /// Each twice as long as the last. Only the one at `level` is in use, but a reader may still be in another.
    tables: [OnceLock<Box<[Bucket]>>; LEVELS],
}

pub struct Index(Box<[Shard; 1 << SHARD_BITS]>);

impl Index {
    pub fn new() -> Index {
        Index(boxed_array())
    }

    #[inline(always)]
    fn shard(&self, handle: Handle) -> &Shard {
        &self.0[((handle as u64 >> 22).wrapping_mul(GOLDEN) >> (64 - SHARD_BITS)) as usize]
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<Entry> {
        let shard = self.shard(handle);
        let version = shard.version.load(Acquire);
        let found = shard.entry(handle);
        fence(Acquire);
        if shard.version.load(Relaxed) == version & !1 { found } else { shard.entry_locked(handle) }
    }

    #[inline(always)]
    pub fn prefetch(&self, handle: Handle) {
        let table = self.shard(handle).table();
        prefetch(table.as_ptr().wrapping_add(home(handle) & table.len().wrapping_sub(1)));
    }

    #[inline(always)]
    pub fn place(&self, handle: Handle) -> Place<'_> {
        let shard = self.shard(handle);
        let keys = shard.writer.lock();
        Place { shard, keys, handle, bucket: shard.probe(handle).map(|(_, bucket)| bucket) }
    }

    /// Removes an object, unless its address has gone to another.
    pub fn remove(&self, handle: Handle, entry: Entry) {
        let shard = self.shard(handle);
        let mut writer = shard.writer.lock();
        if let Some((at, _)) = shard.probe(handle).filter(|(_, bucket)| bucket.entry() == Some(entry)) {
            *writer -= 1;
            shard.moving_keys(|| close_gap(shard.table(), at));
        }
    }
}

/// Where a handle is or would go. Its shard is locked meanwhile.
pub struct Place<'a> {
    shard: &'a Shard,
    keys: Locked<'a, usize>,
    handle: Handle,
    bucket: Option<&'a Bucket>,
}

impl Place<'_> {
    #[inline(always)]
    pub fn entry(&self) -> Option<Entry> {
        self.bucket?.entry()
    }

    /// Returns the entry that `entry` replaces.
    #[inline(always)]
    pub fn fill(mut self, entry: Entry) -> Option<Entry> {
        let earlier = self.entry();
        match self.bucket {
            Some(bucket) => bucket.value.store(entry.0.get(), Relaxed),
            None => self.shard.add_key(&mut self.keys, self.handle, entry),
        }
        earlier
    }
}

impl Bucket {
    #[inline(always)]
    fn entry(&self) -> Option<Entry> {
        std::num::NonZeroU64::new(self.value.load(Relaxed)).map(Entry)
    }

    fn take(&self) -> (Handle, u64) {
        let pair = (self.key.load(Relaxed), self.value.load(Relaxed));
        self.key.store(0, Relaxed);
        pair
    }
}

/// Where the search for `handle` starts, before it is cut to a table's length.
#[inline(always)]
fn home(handle: Handle) -> usize {
    // Both halves of the product, as allocators hand out addresses at fixed strides, which one half clusters.
    let product = u128::from(handle as u64) * u128::from(GOLDEN);
    ((product >> 64) as u64 ^ (product as u64).swap_bytes()) as usize & usize::MAX >> 1
}

fn place(table: &[Bucket], handle: Handle, value: u64) {
    let mut buckets = (home(handle)..).map(|at| &table[at & (table.len() - 1)]);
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
    #[inline(always)]
    fn table(&self) -> &[Bucket] {
        self.tables[self.level.load(Relaxed) % LEVELS].get().map_or(&[], |table| table)
    }

    #[inline(always)]
    fn probe(&self, handle: Handle) -> Option<(usize, &Bucket)> {
        let table = self.table();
        let (mask, start) = (table.len().wrapping_sub(1), home(handle));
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

    #[inline(always)]
    fn entry(&self, handle: Handle) -> Option<Entry> {
        self.probe(handle)?.1.entry()
    }

    #[cold]
    fn entry_locked(&self, handle: Handle) -> Option<Entry> {
        let _writer = self.writer.lock();
        self.entry(handle)
    }

    #[cold]
    #[inline(never)]
    fn add_key(&self, keys: &mut usize, handle: Handle, entry: Entry) {
        *keys += 1;
        self.moving_keys(|| {
            if *keys * 5 > self.table().len() * 3 {
                self.grow();
            }
            place(self.table(), handle, entry.0.get());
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

    fn entry(slot: Slot) -> Entry {
        Entry::new(1, slot, Kind::Buffer)
    }

    proptest! {
        #[test]
        fn behaves_as_a_map(steps in prop::collection::vec((1..200usize, any::<bool>()), 0..600)) {
            let (index, mut map) = (Index::new(), HashMap::new());
            for (slot, (key, inserts)) in steps.into_iter().enumerate() {
                if inserts {
                    prop_assert_eq!(index.place(key).fill(entry(slot as Slot)), map.insert(key, entry(slot as Slot)));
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
        (1..50).for_each(|key| _ = index.place(key).fill(entry(key as Slot)));
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for key in 100..60_000 {
                    index.place(key).fill(entry(0));
                    index.remove(key / 2 + 50, entry(0));
                }
            });
            while !writer.is_finished() {
                (1..50).for_each(|key| assert_eq!(index.get(key), Some(entry(key as Slot))));
            }
        });
    }
}
