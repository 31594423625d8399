//! `host-memory-changed`: a sample of a non-blocking write's source is compared when the command is first
//! known complete. That happens under the context's lock, so no thread can learn of the completion, and
//! rightly reuse the memory, before the comparison is over.

use super::loans::Loans;
use super::{Later, Op, Shadow};
use crate::graph::explain::{step, title};
use crate::graph::store::{CommandId, Flags, Intervals, Span, overlap};
use crate::graph::timeline::{Command, Proof, Work};
use crate::rules::{Bytes, Finding, Rule, SiteId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

const PIECES: usize = 16;
const PIECE_BYTES: usize = 256;
/// Narrow rows make many pieces, and the system takes 1024 at once.
const NARROW_PIECE_BYTES: usize = 64;
const REMEMBERED_WRITES: usize = 256;

/// Orders the samples against the commands that write host memory, across contexts.
#[derive(Default)]
pub struct Clock(AtomicU64);

pub struct HostMemory {
    clock: &'static Clock,
    /// The pending commands that read or write host memory, by serial.
    transfers: FxHashMap<u64, Transfer>,
    pending_writes: Intervals,
    /// Each with the time at which its command was retired.
    finished_writes: VecDeque<(Range<usize>, u64)>,
    /// One range and time that cover all the writes that no longer fit.
    older_writes: Option<(Range<usize>, u64)>,
}

#[derive(Default)]
struct Transfer {
    source: Option<Sample>,
    writes: Vec<Range<usize>>,
}

struct Sample {
    span: Span,
    hash: u64,
    taken: u64,
}

/// A changed source, which is a finding unless a command of any context may have written it.
pub struct Suspicion {
    range: Range<usize>,
    since: u64,
    pub finding: Finding,
}

/// All of a small span; of a large one the first bytes, the last, and some evenly between.
fn pieces(span: &Span) -> Vec<Range<usize>> {
    let piece = if span.width < NARROW_PIECE_BYTES { NARROW_PIECE_BYTES } else { PIECE_BYTES };
    let (len, mut pieces) = (span.len(), Vec::new());
    let mut add = |mut from: usize, to: usize| {
        while from < to {
            let (address, run) = (span.address(from), (span.width - from % span.width).min(to - from));
            pieces.push(address..address.saturating_add(run));
            from += run;
        }
    };
    if len <= PIECES * piece {
        add(0, len);
    } else {
        let starts = (0..PIECES - 1).map(|nth| (len - piece) / (PIECES - 1) * nth).chain([len - piece]);
        starts.for_each(|start| add(start, start + piece));
    }
    pieces
}

fn hash(shadow: &Shadow, span: &Span) -> Option<u64> {
    shadow.store.process.host.read(&pieces(span)).map(|bytes| rustc_hash::FxBuildHasher.hash_one(bytes))
}

impl HostMemory {
    pub fn new(clock: &'static Clock) -> HostMemory {
        let (transfers, pending_writes, finished_writes) = Default::default();
        HostMemory { clock, transfers, pending_writes, finished_writes, older_writes: None }
    }

    #[inline]
    pub fn enqueued(&mut self, shadow: &Shadow, work: &Work, id: CommandId, command: &Command) {
        if command.footprint.is_some() {
            self.watch(shadow, work, id);
        }
    }

    #[inline(never)]
    fn watch(&mut self, shadow: &Shadow, work: &Work, id: CommandId) {
        let command = &shadow.timeline[id];
        if command.reaches_any_memory() {
            self.command_writes(id, 0..usize::MAX);
        } else {
            // Longest last, as that is the one of a like start and size which the index keeps.
            let mut writes = command.footprint.as_ref().map_or(Vec::new(), |footprint| footprint.host_writes.clone());
            writes.sort_unstable_by_key(Range::len);
            for range in writes {
                self.command_writes(id, range);
            }
        }
        let ends_at_once = work.is_blocking || shadow.store[command.queue].has(Flags::RUNS_ON_CALLER);
        if let Some((_, span)) = work.source
            && !ends_at_once
            && !shadow.store.process.host.guards_sources()
            && shadow.store.live_allocation_at(span.start).is_none()
        {
            let taken = self.clock.0.fetch_add(1, SeqCst) + 1;
            self.transfers.entry(id.serial).or_default().source =
                hash(shadow, &span).map(|hash| Sample { span, hash, taken });
        }
    }

    #[inline(never)]
    pub fn command_writes(&mut self, id: CommandId, range: Range<usize>) {
        self.pending_writes.insert(&range, id.serial);
        self.transfers.entry(id.serial).or_default().writes.push(range);
    }

    #[inline]
    pub fn retired(&mut self, shadow: &Shadow, op: &mut Op, loans: &Loans, id: CommandId, proof: Proof) {
        if !self.transfers.is_empty() {
            self.compare(shadow, op, loans, id, proof);
        }
    }

    #[inline(never)]
    fn compare(&mut self, shadow: &Shadow, op: &mut Op, loans: &Loans, id: CommandId, proof: Proof) {
        let Some(Transfer { source, writes }) = self.transfers.remove(&id.serial) else { return };
        for range in writes {
            self.pending_writes.remove(&range, id.serial);
            self.remember_write(range);
        }
        let has_run = !matches!(proof, Proof::Aborted | Proof::Lost) && !shadow.timeline.may_be_aborted(id);
        let Some(sample) = source.filter(|_| has_run && !loans.has_lost_source(id)) else { return };
        let fate = match hash(shadow, &sample.span) {
            Some(hash) if hash == sample.hash => return,
            Some(_) => "overwritten or freed",
            None => "freed",
        };
        let (store, command, size) = (&shadow.store, &shadow.timeline[id], Bytes(sample.span.len() as u64));
        let target = command.subject.and_then(|subject| store.resolve(subject)).unwrap_or(command.queue);
        let message = format!(
            "the source ({size}) of a non-blocking transfer to {} was {fate} before the command was known complete",
            title(store, target)
        );
        let known = (op.site != SiteId::NONE).then(|| step("the command was first known complete", op.site));
        let draft = op.finding(store, Rule::HostMemoryChanged, target, message, "enqueued");
        let finding = draft.blaming(command.site).counting(1, size.0).steps(known).finish();
        op.later(Later::Confirm(Box::new(Suspicion { range: sample.span.hull(), since: sample.taken, finding })));
    }

    fn remember_write(&mut self, range: Range<usize>) {
        self.finished_writes.push_back((range, self.clock.0.load(SeqCst)));
        if self.finished_writes.len() > REMEMBERED_WRITES
            && let Some((oldest, when)) = self.finished_writes.pop_front()
        {
            let hull = self.older_writes.take().map_or(oldest.clone(), |(hull, _)| hull);
            self.older_writes = Some((hull.start.min(oldest.start)..hull.end.max(oldest.end), when));
        }
    }

    pub fn explains(&self, shadow: &Shadow, Suspicion { range, since, .. }: &Suspicion) -> bool {
        let mut finished = self.finished_writes.iter().chain(&self.older_writes);
        finished.any(|(written, when)| when >= since && overlap(written, range))
            || self.pending_writes.overlapping(range.clone()).next().is_some()
            || shadow.store.live_allocation_at(range.start).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_is_bounded_and_has_both_ends() {
        for span in [Span::flat(1000, 1 << 30), Span::flat(1000, 4097), Span::rect(1000, [0; 3], [1, 5000, 3], [9, 0])]
        {
            let pieces = pieces(&span);
            assert!(pieces.len() <= 1024 && pieces.iter().map(Range::len).sum::<usize>() <= 4096);
            for nth in (0..64).chain(span.len() - 64..span.len()) {
                assert!(pieces.iter().any(|piece| piece.contains(&span.address(nth))), "byte {nth} of {span:?}");
            }
            assert!(pieces.iter().all(|piece| piece.clone().all(|byte| span.touches(&(byte..byte + 1)))));
        }
    }
}
