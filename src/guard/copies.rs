//! Moves data between host memory and its twin. All but `merge` need the barriers to be down.

use super::Guard;
use super::claims::{Claim, ClaimId, Claims};
use super::ranges::{Ranges, common};
use crate::sys::{memory, pages};
use std::ops::Range;

/// As a `float` or a `double` it is a NaN.
pub const PATTERN: u32 = 0xffff_c15a;
const STEP: usize = 64 << 10;
/// The mirror keeps this much that no claim has, and as much again, for a command that runs longer than we know.
const IDLE_BYTES: usize = 128 << 20;

#[derive(Default)]
pub struct Mirror {
    pub pages: pages::Mirror,
    /// The newer come last.
    idle: [Ranges; 2],
    newer_bytes: usize,
}

impl Mirror {
    pub fn note_idle(&mut self, ended: &Claim, claims: &Claims) {
        if ended.is_direct() || ended.mapping().is_some() {
            return;
        }
        let pages = pages::around(&ended.range);
        self.idle[0].remove(&pages);
        self.newer_bytes += pages.len() - self.idle[1].within(&pages).map(|known| known.len()).sum::<usize>();
        self.idle[1].insert(&pages);
        if self.newer_bytes > IDLE_BYTES {
            let [older, newer] = std::mem::take(&mut self.idle);
            for part in older.within(&(0..usize::MAX)).flat_map(|part| claims.outside(&part, |_| true)) {
                // SAFETY: no claim has a byte of these pages.
                unsafe { self.pages.discard(&pages::within(&part)) };
            }
            (self.idle[0], self.newer_bytes) = (newer, 0);
        }
    }
}

pub fn are_possible() -> bool {
    let (from, mut to) = (0u8, 0u8);
    // SAFETY: it is a local.
    unsafe { pages::copy((&raw const from) as usize, (&raw mut to) as usize, 1) }
}

fn steps(range: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
    let end = range.end;
    range.clone().step_by(STEP).map(move |start| start..end.min(start + STEP))
}

fn read(range: &Range<usize>, distance: usize) -> Option<Vec<u8>> {
    let start = range.start.wrapping_add(distance);
    let mut bytes = vec![0; range.len()];
    // SAFETY: the vector has that length.
    unsafe { pages::copy(start, bytes.as_mut_ptr() as usize, bytes.len()) }.then_some(bytes)
}

/// The pattern for bytes from `range.start` on. It is aligned as a word is.
fn pattern(range: &Range<usize>) -> &'static [u8] {
    static WORDS: [[u8; 4]; STEP / 4 + 1] = [PATTERN.to_ne_bytes(); STEP / 4 + 1];
    &WORDS.as_flattened()[range.start % 4..][..range.len()]
}

pub fn has_pattern(range: &Range<usize>) -> bool {
    steps(range).all(|step| read(&step, 0).is_none_or(|bytes| bytes == pattern(&step)))
}

pub fn equals_twin(range: &Range<usize>, distance: usize) -> bool {
    steps(range).all(|step| read(&step, 0).zip(read(&step, distance)).is_none_or(|(host, twin)| host == twin))
}

/// `None` if the bytes cannot be read, or there is no room for them.
pub fn snapshot(range: &Range<usize>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(range.len()).ok()?;
    bytes.resize(range.len(), 0);
    (memory::read_into(std::slice::from_ref(range), &mut bytes).ok()? == bytes.len()).then_some(bytes)
}

/// # Safety
/// The twin at this distance is ours to write.
pub unsafe fn to_twin(range: &Range<usize>, distance: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { pages::copy(range.start, range.start.wrapping_add(distance), range.len()) }
}

impl Guard {
    /// # Safety
    /// A claim has the bytes.
    pub(super) unsafe fn fill_from_twin(&mut self, range: &Range<usize>, distance: usize) {
        // SAFETY: the caller's promise.
        unsafe { pages::copy(range.start.wrapping_add(distance), range.start, range.len()) };
        self.remember(range);
    }

    /// # Safety
    /// A claim has the bytes.
    pub(super) unsafe fn fill_with_pattern(&mut self, range: &Range<usize>) -> bool {
        // SAFETY: the caller's promise.
        steps(range).all(|step| unsafe { pages::copy(pattern(&step).as_ptr() as usize, step.start, step.len()) })
    }

    /// What we have written must not pass for a write of the host.
    pub(super) fn remember(&mut self, range: &Range<usize>) {
        for id in self.claims.ids_on(range, |claim| claim.seen.is_some()) {
            if let Some(Claim { range: own, seen: Some(seen), .. }) = self.claims.get_mut(id) {
                let part = common(own, range);
                let _ =
                    memory::read_into(std::slice::from_ref(&part), &mut seen[part.start - own.start..][..part.len()]);
            }
        }
    }

    /// Gives the twin those bytes of `range` that the host has changed since they were seen. Returns whether there were any.
    pub(super) fn merge(&mut self, id: ClaimId, range: &Range<usize>) -> bool {
        let (parts, mut has_changed) = (self.claims.outside(range, Claim::is_target), false);
        let Some(Claim { range: own, distance, seen: Some(seen), .. }) = self.claims.get_mut(id) else { return false };
        for step in parts.iter().flat_map(|part| steps(&common(part, own))) {
            let before = &mut seen[step.start - own.start..][..step.len()];
            let Some(now) = read(&step, 0).filter(|now| now != before) else { continue };
            let Some(mut twin) = read(&step, *distance) else { continue };
            let (mut first, mut end) = (usize::MAX, 0);
            for at in (0..now.len()).filter(|&at| now[at] != before[at]) {
                (twin[at], first, end) = (now[at], first.min(at), at + 1);
            }
            // SAFETY: the claim has these bytes.
            unsafe {
                pages::copy(twin[first..].as_ptr() as usize, (step.start + first).wrapping_add(*distance), end - first)
            };
            before.copy_from_slice(&now);
            has_changed = true;
        }
        has_changed
    }
}
