//! `host-memory-changed`: a sample of a non-blocking write's source is compared when the command is first
//! known complete. That happens under the context's lock, so no thread can learn of the completion, and
//! rightly reuse the memory, before the comparison is over.

use super::commands::{Command, CommandId};
use super::object::{Detail, Slot};
use super::region::{Span, overlap};
use super::{Graph, Later, Op, Tx, story};
use crate::rules::{Bytes, Finding, Rule, SiteId};
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

const PIECES: usize = 16;
const PIECE_BYTES: usize = 256;
/// Narrow rows make many pieces, and the system takes 1024 at once.
const NARROW_PIECE_BYTES: usize = 64;
const REMEMBERED_WRITES: usize = 256;

/// What a command does to host memory.
#[derive(Default)]
pub struct HostEffects {
    pub source: Option<Sample>,
    pub writes: Vec<Range<usize>>,
    /// It can follow pointers that we have not seen.
    pub reaches_everything: bool,
}

pub struct Sample {
    span: Span,
    hash: u64,
    taken: u64,
}

/// The writes to host memory by a context's commands.
#[derive(Default)]
pub struct HostWrites {
    /// Each with the time at which its command was retired.
    finished: VecDeque<(Range<usize>, u64)>,
    /// One range and time that cover all the writes that no longer fit.
    older: Option<(Range<usize>, u64)>,
    /// Pending commands that reach everything.
    pub roaming: u32,
}

/// A changed source, which is a finding unless a command of any context may have written it.
pub struct Suspicion {
    range: Range<usize>,
    since: u64,
    finding: Finding,
}

impl HostEffects {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.source.is_none() && self.writes.is_empty() && !self.reaches_everything
    }

    fn written(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.writes.iter().cloned().chain(self.reaches_everything.then_some(0..usize::MAX))
    }
}

impl Command {
    pub fn reaches_everything(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.reaches_everything)
    }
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

impl Graph {
    pub(super) fn confirm(&self, op: &mut Op, Suspicion { range, since, finding }: Suspicion) {
        let is_explained = self.all_domains().any(|domain| {
            self.with(domain, op, |tx| {
                let HostWrites { finished, older, .. } = &tx.d.host_writes;
                let mut pending = tx.d.timeline.pending().filter_map(|(_, command)| command.host.as_deref());
                finished.iter().chain(older).any(|(written, when)| *when >= since && overlap(written, &range))
                    || pending.any(|effects| effects.written().any(|written| overlap(&written, &range)))
                    || tx.live_allocation_at(range.start).is_some()
            })
        });
        if !is_explained {
            story::report(op, finding);
        }
    }
}

impl Tx<'_> {
    fn hash(&self, span: &Span) -> Option<u64> {
        self.graph.host.read(&pieces(span)).map(|bytes| rustc_hash::FxBuildHasher.hash_one(bytes))
    }

    pub(super) fn sample(&self, span: Span) -> Option<Sample> {
        let taken = self.graph.transfer_clock.fetch_add(1, SeqCst) + 1;
        Some(Sample { span, hash: self.hash(&span)?, taken })
    }

    /// The `CL_MEM_USE_HOST_PTR` range of a memory object, or of the one that it is part of.
    pub(super) fn host_storage(&self, memory: Slot) -> Option<Range<usize>> {
        self.d.lineage(memory).find_map(|slot| match self.d[slot].detail.as_deref() {
            Some(&Detail::Memory { storage, .. }) if storage != 0 => {
                Some(storage..storage.saturating_add(self.d[slot].bytes as usize))
            }
            _ => None,
        })
    }

    pub(super) fn note_host_write(&mut self, id: CommandId, range: Range<usize>) {
        if let Some(command) = self.d.timeline.get_mut(id) {
            command.host.get_or_insert_default().writes.push(range);
        }
    }

    /// The command that was enqueued at `site`, to transfer to `target`, is retired.
    pub(super) fn settle_host_effects(&mut self, effects: &HostEffects, site: SiteId, target: Slot, ran: bool) {
        let (now, writes) = (self.graph.transfer_clock.load(SeqCst), &mut self.d.host_writes);
        writes.roaming -= u32::from(effects.reaches_everything);
        for written in effects.written() {
            if let Some((dropped, when)) =
                (writes.finished.len() == REMEMBERED_WRITES).then(|| writes.finished.pop_front()).flatten()
            {
                let hull = writes
                    .older
                    .take()
                    .map_or(dropped.clone(), |(hull, _)| hull.start.min(dropped.start)..hull.end.max(dropped.end));
                writes.older = Some((hull, when));
            }
            writes.finished.push_back((written, now));
        }
        if let Some(sample) = effects.source.as_ref().filter(|_| ran) {
            match self.hash(&sample.span) {
                Some(hash) if hash == sample.hash => {}
                Some(_) => self.suspect(site, target, sample, "overwritten or freed"),
                None => self.suspect(site, target, sample, "freed"),
            }
        }
    }

    #[cold]
    fn suspect(&mut self, site: SiteId, target: Slot, sample: &Sample, fate: &str) {
        let (size, known_at) = (Bytes(sample.span.len() as u64), self.op.site);
        let message = format!(
            "the source ({size}) of a non-blocking transfer to {} was {fate} before the command was known complete",
            self.title(target)
        );
        let mut finding = self.finding(Rule::HostMemoryChanged, target, message, "enqueued").into_finding();
        (finding.blamed.site, finding.bytes) = (site, size.0);
        finding
            .story
            .extend((known_at != SiteId::NONE).then(|| story::step("the command was first known complete", known_at)));
        self.op.later.push(Later::Confirm(Box::new(Suspicion {
            range: sample.span.hull(),
            since: sample.taken,
            finding,
        })));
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
