//! The sources and targets of transfers. Each row of a rectangle is a claim, as the gaps are not lent.

use super::claims::{Claim, ClaimId, Lender, Role};
use super::ranges::common;
use super::{Guard, copies};
use crate::graph::Span;
use std::ops::Range;

const MOST_ROWS: usize = 1 << 16;

pub fn rows(span: &Span) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
    let (span, width) = (*span, if span.hull().len() == span.len() { span.len() } else { span.width });
    (0..span.len()).step_by(width.max(1)).map(move |nth| span.address(nth)..span.address(nth).saturating_add(width))
}

impl Guard {
    /// The distance of the twin that a transfer must use, or `None` if it uses the memory itself.
    pub(super) fn twin_for(&mut self, span: &Span, is_blocking: bool, lender: Lender) -> Option<usize> {
        let hull = span.hull();
        if hull.is_empty() || hull.start == 0 || self.claims.on(&hull).any(|(_, claim)| claim.is_direct()) {
            return None;
        }
        if (is_blocking || self.is_off) && self.claims.on(&hull).next().is_none() {
            return None;
        }
        if rows(span).len() > MOST_ROWS {
            self.give_way("a transfer has too many rows");
            return None;
        }
        let own = self.claims.on(&hull).find_map(|(id, claim)| Some((id, claim, claim.own_mapping()?.is_closed)));
        match own {
            Some((id, _, true)) => {
                self.report_access(id, lender.site, "used");
                self.update(id, |claim| claim.is_lifted = true);
                None
            }
            Some((_, claim, false)) => (common(&claim.range, &hull) == hull).then_some(claim.distance),
            None => self.mirror.pages.distance(&hull),
        }
    }

    /// Returns the claims and the distance of their twin, unless the driver is to use the memory itself.
    ///
    /// # Safety
    /// A call lends the memory, though the driver may yet refuse it.
    pub(super) unsafe fn lend(
        &mut self,
        span: &Span,
        is_target: bool,
        is_blocking: bool,
        lender: Lender,
    ) -> Option<(Vec<ClaimId>, usize)> {
        let (distance, mut ids) = (self.twin_for(span, is_blocking, lender)?, Vec::new());
        for row in rows(span) {
            // SAFETY: the caller's promise.
            if !unsafe { self.hand_over(&row, distance) } {
                ids.into_iter().for_each(|id| self.end_transfer(id));
                return None;
            }
            let is_same = |claim: &Claim| {
                claim.range == row && if is_target { claim.is_target() } else { matches!(claim.role, Role::Source) }
            };
            let same = self.claims.on(&row).find(|(_, claim)| is_same(claim)).map(|(id, _)| id);
            let role = if is_target { Role::Target { is_accepted: false, has_pattern: false } } else { Role::Source };
            let id = same.unwrap_or_else(|| self.claims.add(Claim::new(row, distance, role, lender)));
            self.claims
                .get_mut(id)
                .into_iter()
                .for_each(|claim| (claim.commands, claim.lender) = (claim.commands + 1, lender));
            ids.push(id);
        }
        Some((ids, distance))
    }

    /// Copies what only the host has to the twin. A target's bytes go too, for a command that never runs.
    ///
    /// # Safety
    /// The twin at this distance is ours to write.
    pub(super) unsafe fn hand_over(&mut self, range: &Range<usize>, distance: usize) -> bool {
        for id in self.claims.ids_on(range, |claim| matches!(claim.role, Role::Source)) {
            self.check_source(id, range);
        }
        let has_twin = |claim: &Claim| {
            claim.is_with_device() || claim.is_storage() || claim.own_mapping().is_some() && !claim.lets_host_write()
        };
        // SAFETY: the caller's promise. No barrier keeps these parts from being read.
        self.claims.outside(range, has_twin).iter().all(|part| unsafe { copies::to_twin(part, distance) })
    }

    /// The driver has accepted the command. Nothing is guarded during a call that blocks.
    pub(super) fn arm(&mut self, id: ClaimId, is_blocking: bool) {
        let Some(claim) = self.claims.intact(id) else { return };
        let (range, is_guarded) = (claim.range.clone(), !is_blocking && !self.is_off);
        let needs_pattern = is_guarded && matches!(claim.role, Role::Target { has_pattern: false, .. });
        self.with_access(&range, |guard| {
            // SAFETY: the claim has the bytes.
            let is_filled = needs_pattern && unsafe { guard.fill_with_pattern(&range) };
            let Some(claim) = guard.claims.get_mut(id) else { return };
            claim.is_lifted &= !is_guarded;
            if let Role::Target { is_accepted, has_pattern } = &mut claim.role {
                (*is_accepted, *has_pattern) = (true, *has_pattern || is_filled);
            }
        });
        if needs_pattern {
            self.note_pattern(&range);
        }
    }

    /// Reports it if the host has changed a part of the source that lies in `range`.
    fn check_source(&mut self, id: ClaimId, range: &Range<usize>) {
        let Some(claim) = self.claims.intact(id).filter(|claim| !claim.is_lifted) else { return };
        let parts =
            self.claims.outside(&common(&claim.range, range), |other| other.is_with_device() || other.is_storage());
        if !parts.iter().all(|part| copies::equals_twin(part, claim.distance)) {
            self.report_change(id);
            self.update(id, |claim| claim.is_lifted = true);
        }
    }

    /// One of the claim's commands has ended or was refused.
    pub(super) fn end_transfer(&mut self, id: ClaimId) {
        let Some(claim) = self.claims.get_mut(id) else { return };
        claim.commands -= 1;
        if claim.commands > 0 {
            return;
        }
        let (range, distance, is_watched) = (claim.range.clone(), claim.distance, !claim.is_lifted);
        match self.claims.intact(id).map(|claim| &claim.role) {
            Some(Role::Source) => self.check_source(id, &range),
            Some(&Role::Target { is_accepted: true, has_pattern }) => self.with_access(&range, |guard| {
                guard.claims.abandon(id);
                let parts = guard.claims.outside(&range, Claim::is_with_device);
                if is_watched && has_pattern && !parts.iter().all(copies::has_pattern) {
                    guard.report_change(id);
                }
                // SAFETY: the claim has had the bytes until now.
                parts.iter().for_each(|part| unsafe { guard.fill_from_twin(part, distance) });
            }),
            _ => {}
        }
        self.remove(id);
    }
}
