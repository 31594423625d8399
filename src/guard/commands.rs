//! What each pending command has claimed.
//!
//! The graph retires a command when the program could know of its end, which may be too soon: a blocking write can
//! return early, and the order of two threads' commands is a guess. So data is only delivered on the driver's own word.

use super::Guard;
use super::claims::{Claim, ClaimId, Lender, Role};
use crate::graph::{HostUses, Span};
use crate::rules::SiteId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// After so many calls have waited in vain, the program is one whose waits we cannot follow.
const MOST_VAIN_WAITS: u32 = 3;

/// Asks the driver whether a command has ended. It must be neither called nor dropped under a lock.
pub type Witness = Arc<dyn Fn() -> bool + Send + Sync>;

/// A command that the driver is about to see.
pub struct Command<'a> {
    pub serial: u64,
    pub lender: Lender,
    pub is_blocking: bool,
    pub source: Option<Span>,
    pub target: Option<Span>,
    pub uses: &'a HostUses,
    /// The calling thread, unless that is running a callback.
    pub thread: Option<u32>,
}

#[derive(Default)]
pub(super) struct Pending {
    transfers: Vec<ClaimId>,
    pub opens: Option<ClaimId>,
    pub closes: Option<ClaimId>,
    /// Storages and SVM, with the bytes that it may write.
    objects: Vec<(ClaimId, Range<usize>)>,
    may_reach_any_svm: bool,
    witness: Option<Witness>,
    has_ended: bool,
    /// No call waits for it: one has done so in vain, or the program does not take it to have ended.
    is_overdue: bool,
}

#[derive(Default)]
pub struct Commands {
    pub(super) pending: FxHashMap<u64, Pending>,
    /// Those that the graph has retired, and that have something to deliver.
    retired: BTreeSet<u64>,
    reaching_any_svm: u32,
    vain_waits: u32,
    /// Any other thread may be one on which the driver runs kernels.
    pub(super) program_threads: FxHashSet<u32>,
}

impl Commands {
    pub fn may_reach_any_svm(&self) -> bool {
        self.reaching_any_svm > 0
    }
}

impl Guard {
    /// Returns what to add, wrapping around, to the addresses of the source and the target, if they have a twin.
    ///
    /// # Safety
    /// The call lends them, and `accepted` or `refused` follows.
    pub unsafe fn begin(&mut self, command: &Command) -> [Option<usize>; 2] {
        let Command { serial, lender, is_blocking, source, target, uses, thread } = *command;
        self.commands.program_threads.extend(thread);
        let mut pending = Pending { may_reach_any_svm: uses.reaches_any_svm, ..Pending::default() };
        if uses.reaches_any_svm {
            self.count_reaching_any_svm(1);
        }
        let hulls = [source, target].map(|span| span.map_or(0..0, |span| span.hull()));
        let is_object = |claim: &Claim| matches!(claim.role, Role::Storage(_) | Role::Svm { .. });
        let named = uses
            .objects
            .iter()
            .filter_map(|(name, written)| Some((self.objects.claim_of(*name)?, Some(written.clone()))));
        let pointed_at = hulls.iter().flat_map(|hull| self.claims.ids_on(hull, is_object)).map(|id| (id, None));
        for (id, written) in named.chain(pointed_at).collect::<Vec<_>>() {
            // The specification lets a write command pass on what the host has put into the buffer's own storage.
            let passes_on = written.is_some() && self.claims.on(&hulls[0]).any(|(other, _)| other == id);
            let (site, written) = written.map_or((SiteId::NONE, 0..0), |written| (lender.site, written));
            self.use_object(id, &written, passes_on, site);
            pending.objects.push((id, written));
        }
        let distances = [(source, false), (target, true)].map(|(span, is_target)| {
            // SAFETY: the caller's promise.
            let (ids, distance) = unsafe { self.lend(&span?, is_target, is_blocking, lender) }?;
            pending.transfers.extend(ids);
            Some(distance)
        });
        self.commands.pending.insert(serial, pending);
        distances
    }

    fn count_reaching_any_svm(&mut self, change: i32) {
        let before = self.commands.may_reach_any_svm();
        self.commands.reaching_any_svm = self.commands.reaching_any_svm.saturating_add_signed(change);
        if self.commands.may_reach_any_svm() != before {
            for id in self.claims.ids_on(&(0..usize::MAX), |claim| matches!(claim.role, Role::Svm { .. })) {
                self.update(id, |_| ());
            }
        }
    }

    /// A command without a witness has ended, or has nothing to deliver.
    pub fn accepted(&mut self, serial: u64, is_blocking: bool, witness: Option<Witness>) {
        let pending = self.commands.pending.entry(serial).or_default();
        (pending.has_ended, pending.witness, pending.is_overdue) = (witness.is_none(), witness, self.is_off);
        for id in pending.transfers.clone() {
            self.arm(id, is_blocking);
        }
        if self.is_off {
            self.commands.retired.insert(serial);
        }
    }

    pub fn refused(&mut self, serial: u64) {
        self.commands.pending.entry(serial).or_default().has_ended = true;
        self.retire(serial);
    }

    pub fn retire(&mut self, serial: u64) {
        let Some(pending) = self.commands.pending.get_mut(&serial) else { return };
        pending.is_overdue = false;
        let (objects, closes) = (std::mem::take(&mut pending.objects), pending.closes.take());
        if std::mem::take(&mut pending.may_reach_any_svm) {
            self.count_reaching_any_svm(-1);
        }
        closes.into_iter().for_each(|id| self.end_mapping(id));
        objects.into_iter().for_each(|(id, written)| self.leave_object(id, &written));
        self.commands.retired.insert(serial);
    }

    pub(super) fn retire_all(&mut self) {
        self.commands.retired.extend(self.commands.pending.keys());
    }

    /// The driver says that the command has ended.
    #[must_use]
    pub fn ended(&mut self, serial: u64) -> Option<Witness> {
        let pending = self.commands.pending.get_mut(&serial)?;
        pending.has_ended = true;
        pending.witness.take()
    }

    /// Delivers what has ended. Returns the others that the program takes to have, and whether to wait for each.
    pub fn deliver(&mut self) -> Vec<(u64, Witness, bool)> {
        let mut doubtful = Vec::new();
        for serial in std::mem::take(&mut self.commands.retired) {
            let Some(pending) = self.commands.pending.get_mut(&serial) else { continue };
            if !pending.has_ended {
                doubtful.extend(pending.witness.clone().map(|witness| (serial, witness, !pending.is_overdue)));
                self.commands.retired.insert(serial);
                continue;
            }
            let (transfers, opens) = (std::mem::take(&mut pending.transfers), pending.opens.take());
            if pending.objects.is_empty() && pending.closes.is_none() && !pending.may_reach_any_svm {
                self.commands.pending.remove(&serial);
            }
            transfers.into_iter().for_each(|id| self.end_transfer(id));
            opens.into_iter().for_each(|id| self.open_mapping(id));
        }
        doubtful
    }

    /// No call waits for these any more, and the host may learn of their end before we do.
    pub fn stop_waiting(&mut self, serials: &[u64]) {
        for serial in serials {
            let Some(pending) = self.commands.pending.get_mut(serial) else { continue };
            pending.is_overdue = true;
            for id in pending.transfers.iter().copied().chain(pending.opens).collect::<Vec<_>>() {
                self.update(id, |claim| claim.is_lifted = true);
            }
        }
        self.commands.vain_waits += 1;
        if self.commands.vain_waits >= MOST_VAIN_WAITS {
            self.give_way("the program waits for commands in ways that cannot be followed");
        }
    }
}
