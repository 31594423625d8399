//! A driver that keeps buffers in the heap frees a deferred one when the program has allocated other things around it.
//! The hole is too small for the next buffer of that size and alignment, and stays in memory until it is trimmed.

use crate::sys::memory;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// We look after frees of this many bytes, and trim if the process has grown by as many.
const STEP: u64 = 16 << 20;

static FREED: AtomicU64 = AtomicU64::new(0);
/// The least resident size since the last trim.
static LEAST: AtomicU64 = AtomicU64::new(u64::MAX);

/// Trimming makes the program fault its pages in again, so one whose holes are used again is left alone.
#[cold]
pub fn note_late_frees(bytes: u64) {
    if FREED.fetch_add(bytes, Relaxed).saturating_add(bytes) < STEP {
        return;
    }
    FREED.store(0, Relaxed);
    let Some(resident) = memory::resident_bytes() else { return };
    if resident >= LEAST.fetch_min(resident, Relaxed).saturating_add(STEP) {
        memory::trim_heap();
        LEAST.store(memory::resident_bytes().unwrap_or(resident), Relaxed);
    }
}
