//! The layer's locks, and their order.
//!
//! A thread may only take a lock of a higher rank than any that it holds, so no two threads can wait for each
//! other. It holds none when it calls the driver or the application. Debug builds assert both.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

pub mod rank {
    /// Held around an operation of the graph: a link's program, and emptying the quarantine when checking ends.
    pub const OUTER: u32 = 0;
    /// One context of the graph. Never two at once.
    pub const CONTEXT: u32 = 1;
    pub const INDEX_SHARD: u32 = 2;
    /// What a check keeps for the whole process, and the graph's other small tables.
    pub const TABLE: u32 = 3;
    /// The record's file and the printer.
    pub const OUTPUT: u32 = 4;
    /// The counts of findings and of skipped calls.
    pub const COUNTS: u32 = 5;
    /// The cells of the `.live` file.
    pub const CELLS: u32 = 6;
    pub const TRACE: u32 = 7;
    /// Nothing is taken under it.
    pub const LEAF: u32 = 31;
}

/// It has no poisoning, which costs as much as the locking: a panic turns checking off anyway.
#[derive(Default)]
pub struct Lock<T, const RANK: u32>(rustix_futex_sync::Mutex<T>);

pub struct Locked<'a, T, const RANK: u32>(rustix_futex_sync::MutexGuard<'a, T>);

thread_local! {
    /// A bit for each rank that this thread holds. Only debug builds keep it.
    static HELD: Cell<u32> = const { Cell::new(0) };
}

impl<T, const RANK: u32> Lock<T, RANK> {
    pub const fn new(value: T) -> Self {
        Lock(rustix_futex_sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> Locked<'_, T, RANK> {
        if cfg!(debug_assertions) {
            let held = HELD.get();
            assert!(held >> RANK == 0, "a lock of rank {RANK} is taken under the ranks {held:#b}");
            HELD.set(held | 1 << RANK);
        }
        Locked(self.0.lock())
    }

    /// It cannot wait, so it may be taken in any order.
    pub fn try_lock(&self) -> Option<Locked<'_, T, RANK>> {
        self.0.try_lock().map(Locked)
    }
}

/// For the moment at which control leaves the layer.
#[inline]
pub fn assert_none_held() {
    debug_assert!(HELD.get() == 0, "control leaves the layer under the ranks {:#b}", HELD.get());
}

impl<T, const RANK: u32> Drop for Locked<'_, T, RANK> {
    #[inline]
    fn drop(&mut self) {
        if cfg!(debug_assertions) {
            HELD.set(HELD.get() & !(1 << RANK));
        }
    }
}

impl<T, const RANK: u32> Deref for Locked<'_, T, RANK> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T, const RANK: u32> DerefMut for Locked<'_, T, RANK> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "a lock of rank 1 is taken under")]
    fn a_lock_out_of_order_is_caught() {
        let (context, shard) = (Lock::<(), { rank::CONTEXT }>::new(()), Lock::<(), { rank::INDEX_SHARD }>::new(()));
        drop((context.lock(), shard.lock()));
        assert_none_held();
        let _shard = shard.lock();
        let _context = context.lock();
    }
}
