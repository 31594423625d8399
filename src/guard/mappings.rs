//! Mappings. The program gets pages of ours in place of the driver's, which stay protected for a while after the unmap.

use super::claims::{Claim, ClaimId, Lender, Mapping, Place, Role};
use super::transfers::rows;
use super::{Guard, copies};
use crate::graph::{Handle, Span};
use crate::rules::{Name, SiteId};
use crate::sys::pages::Pages;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeSet, VecDeque};

/// The latest mappings that have ended stay, within both limits, and the last one always does.
const KEPT_MAPPINGS: usize = 256;
const KEPT_BYTES: usize = 256 << 20;

/// A mapping that the driver has made.
pub struct NewMapping {
    pub serial: u64,
    pub lender: Lender,
    /// 0 for SVM.
    pub memory: Handle,
    /// The object whose `CL_MEM_USE_HOST_PTR` storage it is in.
    pub storage: Option<Name>,
    /// The program may rely on where it is, or we do not know its exact bytes.
    pub must_stay: bool,
    pub span: Span,
    pub for_writing: bool,
    pub is_blocking: bool,
}

#[derive(Default)]
pub struct Mappings {
    /// Those without an unmap: the memory object, the pointer, and whether it is for writing.
    open: BTreeSet<(Handle, usize, bool, ClaimId)>,
    by_object: FxHashMap<Name, FxHashSet<ClaimId>>,
    /// Those whose unmap is held back, so that the host may still write.
    lingering: FxHashSet<ClaimId>,
    ended: VecDeque<(ClaimId, usize)>,
    ended_bytes: usize,
}

impl Guard {
    /// Returns the pointer for the program.
    ///
    /// # Safety
    /// The driver has mapped the span, and the command's `accepted` follows.
    pub unsafe fn map(&mut self, new: NewMapping) -> usize {
        let NewMapping { serial, lender, memory, storage, must_stay, mut span, for_writing, is_blocking } = new;
        let (pointer, len) = (span.start, span.hull().len());
        let storage_id = storage.and_then(|name| self.objects.claim_of(name));
        let storage = storage_id.and_then(|id| self.claims.get(id)).filter(|claim| claim.is_storage());
        let in_storage = storage.map(|claim| (pointer.wrapping_sub(claim.distance), &claim.range));
        let (range, place) = match in_storage.filter(|(start, storage)| storage.contains(start)) {
            Some((start, storage)) => (start..storage.end.min(start.saturating_add(len)), Place::Storage),
            None => match (!must_stay && !self.is_off).then(|| Pages::new(len)).flatten() {
                Some(pages) => (pages.range(), Place::Own(pages)),
                None => (span.hull(), Place::Direct),
            },
        };
        span.start = range.start;
        let is_hidden = matches!(place, Place::Storage) && !is_blocking && !self.is_off;
        if let Some(storage) = storage_id.filter(|&id| is_hidden && self.claims.intact(id).is_some()) {
            self.hide_storage(storage, &range);
        }
        let mapping = Mapping { memory, span, place, for_writing, is_complete: false, unmap: None, is_closed: false };
        let id = self.claims.add(Claim::new(
            range.clone(),
            pointer.wrapping_sub(span.start),
            Role::Mapping(mapping),
            lender,
        ));
        self.update(id, |claim| claim.is_lifted = false);
        if is_hidden {
            self.note_pattern(&range);
        }
        self.mappings.open.insert((memory, span.start, for_writing, id));
        self.mappings.by_object.entry(lender.object).or_default().insert(id);
        self.commands.pending.entry(serial).or_default().opens = Some(id);
        span.start
    }

    /// The map command has ended.
    pub(super) fn open_mapping(&mut self, id: ClaimId) {
        let Some(claim) = self.claims.get(id) else { return };
        let Some(mapping) = claim.mapping().filter(|mapping| !mapping.is_closed) else { return };
        let (range, distance) = (claim.range.clone(), claim.distance);
        let is_ahead = |other: &Claim| other.is_target() || other.lets_host_write();
        let parts: Vec<_> = match mapping.place {
            Place::Own(_) => rows(&mapping.span).flat_map(|row| self.claims.outside(&row, is_ahead)).collect(),
            Place::Storage => self.claims.outside(&range, is_ahead),
            Place::Direct => Vec::new(),
        };
        self.with_access(&range, |guard| {
            // SAFETY: the claim has the bytes.
            parts.iter().for_each(|part| unsafe { guard.fill_from_twin(part, distance) });
            guard
                .claims
                .get_mut(id)
                .and_then(Claim::mapping_mut)
                .into_iter()
                .for_each(|mapping| mapping.is_complete = true);
            guard.keep_seen_if_lingering(id);
        });
    }

    fn keep_seen_if_lingering(&mut self, id: ClaimId) {
        if let Some(claim) = self.claims.get_mut(id).filter(|_| self.mappings.lingering.contains(&id))
            && claim.own_mapping().is_some()
            && claim.lets_host_write()
        {
            claim.seen = copies::snapshot(&claim.range);
        }
    }

    /// Before the driver sees the unmap. Returns the mapping, and the driver's pointer for it.
    pub fn before_unmap(&mut self, memory: Handle, pointer: usize) -> Option<(ClaimId, usize)> {
        let same = (memory, pointer, false, 0)..=(memory, pointer, true, ClaimId::MAX);
        let &(.., id) = self.mappings.open.range(same).next_back()?;
        let claim = self.claims.get(id)?;
        if let Some(mapping) = claim.own_mapping().filter(|_| claim.lets_host_write()) {
            for part in rows(&mapping.span)
                .flat_map(|row| self.claims.outside(&row, |other| other.is_target() || other.is_storage()))
            {
                // SAFETY: the claim has the bytes.
                unsafe { copies::to_twin(&part, claim.distance) };
            }
        }
        let pointer = pointer.wrapping_add(claim.distance);
        self.merge_under(id);
        Some((id, pointer))
    }

    /// The driver has accepted the unmap command `serial`. While a user event holds that back, the host may go on.
    pub fn unmap(&mut self, serial: u64, id: ClaimId, site: SiteId, is_held_back: bool) {
        self.forget_pointer(id);
        let lingers = is_held_back || self.is_off;
        self.update(id, |claim| {
            claim
                .mapping_mut()
                .into_iter()
                .for_each(|mapping| (mapping.unmap, mapping.is_closed) = (Some(site), !lingers));
            claim.is_lifted = false;
        });
        self.mappings.lingering.extend(lingers.then_some(id));
        self.keep_seen_if_lingering(id);
        self.commands.pending.entry(serial).or_default().closes = Some(id);
    }

    fn forget_pointer(&mut self, id: ClaimId) {
        if let Some(mapping) = self.claims.get(id).and_then(Claim::mapping) {
            for for_writing in [false, true] {
                self.mappings.open.remove(&(mapping.memory, mapping.span.start, for_writing, id));
            }
        }
    }

    /// Passes on what the host has written to a mapping, where that is kept track of.
    fn merge_under(&mut self, id: ClaimId) {
        let Some(range) = self.claims.get(id).filter(|claim| claim.lets_host_write()).map(|claim| claim.range.clone())
        else {
            return;
        };
        for under in self.claims.ids_on(&range, |claim| claim.seen.is_some()) {
            self.merge(under, &range);
        }
    }

    /// The program is about to let commands run that it has held back.
    pub fn before_commands_go_on(&mut self) {
        for id in self.mappings.lingering.clone() {
            self.merge_under(id);
        }
    }

    pub(super) fn end_mappings_of(&mut self, object: Name) {
        for id in self.mappings.by_object.remove(&object).unwrap_or_default() {
            self.end_mapping(id);
        }
    }

    /// Its unmap has ended, or its object is deleted.
    pub(super) fn end_mapping(&mut self, id: ClaimId) {
        self.forget_pointer(id);
        self.mappings.lingering.remove(&id);
        let Some(claim) = self.claims.get(id) else { return };
        self.mappings.by_object.get_mut(&claim.lender.object).map(|ids| ids.remove(&id));
        let bytes = claim.range.len();
        if claim.own_mapping().is_none() {
            return self.remove(id);
        }
        self.update(id, |claim| {
            claim.seen = None;
            claim.mapping_mut().into_iter().for_each(|mapping| mapping.is_closed = true);
        });
        self.mappings.ended.push_back((id, bytes));
        self.mappings.ended_bytes += bytes;
        while (self.mappings.ended.len() > KEPT_MAPPINGS || self.mappings.ended_bytes - bytes > KEPT_BYTES)
            && let Some((oldest, bytes)) = self.mappings.ended.pop_front()
        {
            self.mappings.ended_bytes -= bytes;
            // Pages that another claim still has stay for good.
            if self.claims.get(oldest).is_some_and(|claim| self.claims.on(&claim.range).count() == 1) {
                self.remove(oldest);
            }
        }
    }
}
