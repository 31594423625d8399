//! Every distinct stack, stored once under a dense id.

use crate::record::{ScriptFrame, Site};
use crate::rules::SiteId;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Arc;

/// Up to so many bytes in the depot, a new stack keeps so many frames. Beyond the last, only the call is kept.
const BUDGETS: [(usize, usize); 3] = [(32 << 20, usize::MAX), (48 << 20, 8), (64 << 20, 2)];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trace {
    pub call: &'static str,
    pub frames: Vec<(u32, u64)>,
    pub script: Vec<Arc<ScriptFrame>>,
    pub test: Option<Arc<str>>,
}

impl Trace {
    pub fn to_site(&self, id: SiteId) -> Site {
        Site {
            id,
            call: self.call.to_owned(),
            frames: self.frames.clone(),
            script: self.script.iter().map(|frame| ScriptFrame::clone(frame)).collect(),
            test: self.test.as_deref().map(str::to_owned),
        }
    }

    /// An estimate. Most Java and Python frames are shared with other traces, so only the innermost counts in full.
    fn bytes(&self) -> usize {
        let innermost = self.script.first().map_or(0, |frame| 96 + frame.file.len() + frame.function.len());
        let test = self.test.as_deref().map_or(0, str::len);
        160 + size_of_val(&self.frames[..]) + size_of_val(&self.script[..]) + innermost + test
    }

    fn shorten(&mut self, frames: usize) {
        self.frames.truncate(frames);
        self.frames.shrink_to_fit();
        self.script.truncate(frames);
        self.script.shrink_to_fit();
        if frames == 0 {
            self.test = None;
        }
    }
}

pub struct Depot {
    traces: Vec<Arc<Trace>>,
    ids: FxHashMap<Arc<Trace>, SiteId>,
    bytes: usize,
}

impl Depot {
    pub const fn new() -> Depot {
        Depot { traces: Vec::new(), ids: FxHashMap::with_hasher(FxBuildHasher), bytes: 0 }
    }

    pub fn get(&self, id: SiteId) -> Option<Arc<Trace>> {
        self.traces.get((id.0 as usize).checked_sub(1)?).cloned()
    }

    /// `depth` is the most frames that a capture takes.
    pub fn is_whole(&self, id: SiteId, depth: usize) -> bool {
        let may_be_shortened = |frames| self.bytes >= BUDGETS[0].0 && frames <= BUDGETS[1].1;
        self.get(id).is_some_and(|trace| trace.frames.len() < depth && !may_be_shortened(trace.frames.len()))
    }

    pub fn traces(&self) -> impl Iterator<Item = &Trace> {
        self.traces.iter().map(|trace| &**trace)
    }

    pub fn intern(&mut self, mut trace: Trace) -> SiteId {
        // Each length that this stack may have been stored with is tried, so that it keeps its id.
        for (budget, frames) in BUDGETS.into_iter().chain([(usize::MAX, 0)]) {
            trace.shorten(frames);
            if let Some(&id) = self.ids.get(&trace) {
                return id;
            }
            if self.bytes < budget {
                break;
            }
        }
        self.bytes += trace.bytes();
        let trace = Arc::new(trace);
        self.traces.push(trace.clone());
        let id = SiteId(self.traces.len() as u32);
        self.ids.insert(trace, id);
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ever_new_stacks_get_shorter_and_then_stop_taking_memory() {
        let trace = |seed| Trace { call: "clFoo", frames: vec![(1, seed); 64], ..Trace::default() };
        let mut depot = Depot::new();
        let mut samples = Vec::new();
        for seed in 0..200_000 {
            let id = depot.intern(trace(seed));
            let length = depot.get(id).unwrap().frames.len();
            if samples.last().is_none_or(|&(_, _, last)| last != length) {
                samples.push((seed, id, length));
            }
        }
        assert_eq!(samples.iter().map(|sample| sample.2).collect::<Vec<_>>(), [64, 8, 2, 0]);
        assert!(depot.bytes < 65 << 20);
        for (seed, id, _) in samples {
            assert_eq!(depot.intern(trace(seed)), id);
        }
    }
}
