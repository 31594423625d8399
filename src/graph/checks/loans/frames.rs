//! The loans that lie in a thread's stack, and whether their functions have returned. Unwinding is slow, so each
//! answer is kept for the call stack that it was found under, if that is known whole.

use super::LoanId;
use crate::graph::checks::Op;
use crate::graph::store::{Activation, Host};
use crate::rules::SiteId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

const MOST_REMEMBERED: usize = 4096;

/// A thread, and the function in it that has the memory.
pub type Frame = (u32, Activation);

#[derive(Default)]
pub struct Frames {
    /// Each with its address.
    loans: BTreeMap<(Frame, LoanId), usize>,
    owners: FxHashMap<(SiteId, usize), Option<Activation>>,
    running: FxHashSet<(SiteId, Frame)>,
}

impl Frames {
    pub fn is_empty(&self) -> bool {
        self.loans.is_empty()
    }

    pub fn add(&mut self, host: &dyn Host, op: &Op, id: LoanId, address: usize) -> Option<Frame> {
        (op.site != SiteId::NONE && host.is_on_stack(address)).then_some(())?;
        if self.owners.len() >= MOST_REMEMBERED {
            self.owners.clear();
        }
        let owner = self.owners.get(&(op.site, address)).copied().unwrap_or_else(|| {
            let owner = host.activation_at(address);
            self.owners.extend(host.is_whole(op.site).then_some(((op.site, address), owner)));
            owner
        });
        let frame = (op.thread, owner.filter(|owner| owner.return_address != 0)?);
        self.loans.insert((frame, id), address);
        Some(frame)
    }

    pub fn remove(&mut self, frame: Frame, id: LoanId) {
        self.loans.remove(&(frame, id));
    }

    /// The loans in those of the calling thread's functions that have returned.
    pub fn returned(&mut self, host: &dyn Host, op: &Op) -> Vec<LoanId> {
        let (mut returned, mut after) = (Vec::new(), ((op.thread, Activation { return_address: 0, root: 0 }), 0));
        while let Some((&(frame, id), &address)) = self.loans.range((Excluded(after), Unbounded)).next()
            && frame.0 == op.thread
        {
            let is_gone = |now: Activation| now.root == frame.1.root && now != frame.1;
            let is_known = self.running.contains(&(op.site, frame));
            if !is_known && host.activation_at(address).is_some_and(is_gone) {
                returned.push(id);
                after = (frame, id);
                continue;
            }
            if self.running.len() >= MOST_REMEMBERED {
                self.running.clear();
            }
            self.running.extend((!is_known && host.is_whole(op.site)).then_some((op.site, frame)));
            after = (frame, LoanId::MAX);
        }
        returned
    }
}
