//! The claims that last as long as an object: `CL_MEM_USE_HOST_PTR` storage, SVM and USM.
//!
//! The host may read a storage at any time, and finds there what a CPU device would have left: a part of the twin is
//! copied back whenever the last pending command that may write it is retired.

use super::claims::{Claim, ClaimId, Lender, Role, Storage};
use super::ranges::without;
use super::{Guard, copies};
use crate::graph::Span;
use crate::rules::{Kind, Name, SiteId};
use crate::sys::pages;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// A storage takes three times its size.
const LARGEST_STORAGE: usize = 1 << 30;

#[derive(Default)]
pub struct Objects {
    claims: FxHashMap<Name, ClaimId>,
    /// The driver's pointer for each that the program has of SVM, until the memory is allocated again.
    allocations: BTreeMap<usize, usize>,
}

impl Objects {
    pub fn claim_of(&self, object: Name) -> Option<ClaimId> {
        self.claims.get(&object).copied()
    }
}

impl Guard {
    /// Before the driver makes a buffer. Returns the claim and the address for the driver, if the storage gets a twin.
    ///
    /// # Safety
    /// The call lends the memory, and `made` or `not_made` follows.
    pub unsafe fn lend_storage(&mut self, range: Range<usize>, site: SiteId) -> Option<(ClaimId, usize)> {
        let lender = Lender { site, object: Name { kind: Kind::Buffer, serial: 0 } };
        (range.len() <= LARGEST_STORAGE).then_some(())?;
        let distance = self.twin_for(&Span::flat(range.start, range.len()), false, lender)?;
        for id in self.claims.ids_on(&range, Claim::is_storage) {
            self.collect_writes(id, false, SiteId::NONE);
        }
        // SAFETY: the caller's promise.
        unsafe { self.hand_over(&range, distance) }.then_some(())?;
        let seen = Some(self.with_access(&range, |_| copies::snapshot(&range))?);
        let twin = range.start.wrapping_add(distance);
        Some((
            self.claims.add(Claim { seen, ..Claim::new(range, distance, Role::Storage(Storage::default()), lender) }),
            twin,
        ))
    }

    pub fn made(&mut self, id: ClaimId, object: Name) {
        self.objects.claims.insert(object, id);
        self.update(id, |claim| (claim.lender.object, claim.is_lifted) = (object, false));
    }

    pub fn not_made(&mut self, id: ClaimId) {
        self.remove(id);
    }

    /// The driver uses this memory itself for as long as the object exists.
    pub fn leave_to_driver(&mut self, range: Range<usize>, lender: Lender) {
        if self.claims.on(&range).any(|(_, claim)| claim.is_with_device() || claim.is_storage()) {
            self.give_way("a memory object's storage is lent in another way too");
        }
        for id in self.claims.ids_on(&range, |_| true) {
            self.update(id, |claim| claim.is_lifted = true);
        }
        self.objects.claims.insert(lender.object, self.claims.add(Claim::new(range, 0, Role::Direct, lender)));
    }

    /// The driver has allocated `range`. If the program gets the whole pages `guarded` of it, they are coarse-grained SVM.
    ///
    /// # Safety
    /// Nobody uses the rest.
    pub unsafe fn allocated(
        &mut self,
        range: Range<usize>,
        guarded: Option<(Range<usize>, Name)>,
        lender: Lender,
        thread: Option<u32>,
    ) {
        self.commands.program_threads.extend(thread);
        let stale: Vec<_> = self.objects.allocations.range(range.clone()).map(|(&pointer, _)| pointer).collect();
        stale.iter().for_each(|pointer| _ = self.objects.allocations.remove(pointer));
        let Some((pages, context)) = guarded else { return self.leave_to_driver(range, lender) };
        self.objects.allocations.insert(pages.start, range.start);
        let id = self.claims.add(Claim::new(pages::around(&pages), 0, Role::Svm { context, end: pages.end }, lender));
        self.made(id, lender.object);
    }

    /// Whether `range` starts in SVM that we have padded, and is too long for it.
    pub fn overruns_svm(&self, range: &Range<usize>) -> bool {
        let first = range.start..range.start.saturating_add(1);
        let mut at_start = self.claims.on(&first);
        at_start.any(|(_, claim)| matches!(claim.role, Role::Svm { end, .. } if range.end > end))
    }

    /// What the driver has to be given to free an allocation.
    pub fn allocation_for_driver(&self, pointer: usize) -> usize {
        self.objects.allocations.get(&pointer).copied().unwrap_or(pointer)
    }

    /// From what the driver says of `CL_MEM_HOST_PTR`.
    pub fn storage_for_program(&self, object: Name, pointer: usize) -> usize {
        let storage = self.objects.claim_of(object).and_then(|id| self.claims.get(id)).filter(|_| pointer != 0);
        pointer.wrapping_sub(storage.map_or(0, |storage| storage.distance))
    }

    pub(super) fn use_object(&mut self, id: ClaimId, written: &Range<usize>, passes_on: bool, site: SiteId) {
        self.collect_writes(id, passes_on, site);
        let Some(claim) = self.claims.get_mut(id) else { return };
        claim.commands += 1;
        if let Some(storage) = claim.storage_mut().filter(|_| !written.is_empty()) {
            storage.outdated.insert(written);
            *storage.writers.entry(written.clone()).or_default() += 1;
        }
        if claim.commands == 1 && matches!(claim.role, Role::Svm { .. }) {
            self.update(id, |_| ());
        }
    }

    pub(super) fn leave_object(&mut self, id: ClaimId, written: &Range<usize>) {
        let Some(claim) = self.claims.get_mut(id) else { return };
        claim.commands -= 1;
        let (is_idle, range, distance) = (claim.commands == 0, claim.range.clone(), claim.distance);
        let storage = match &mut claim.role {
            Role::Svm { .. } if is_idle => return self.update(id, |_| ()),
            Role::Storage(storage) => storage,
            _ => return,
        };
        let ready = match storage.writers.remove(written) {
            _ if is_idle => vec![range],
            Some(1) => without(written, storage.writers.keys().cloned()),
            writers => return storage.writers.extend(writers.map(|writers| (written.clone(), writers - 1))),
        };
        let outdated: Vec<_> = ready.iter().flat_map(|part| storage.outdated.remove(part)).collect();
        if !outdated.is_empty() {
            self.collect_writes(id, false, SiteId::NONE);
        }
        let is_ahead =
            |other: &Claim| other.is_with_device() || other.lets_host_write() && other.own_mapping().is_none();
        let is_intact = self.claims.intact(id).is_some();
        for range in outdated.iter().filter(|_| is_intact) {
            let parts = self.claims.outside(range, is_ahead);
            self.with_access(range, |guard| {
                // SAFETY: the claim has the bytes.
                parts.iter().for_each(|part| unsafe { guard.fill_from_twin(part, distance) });
            });
        }
    }

    /// A part of a storage is being mapped, so the host must not find the right data there by luck.
    pub(super) fn hide_storage(&mut self, id: ClaimId, range: &Range<usize>) {
        let parts = self
            .claims
            .outside(range, |other| other.lets_host_read() || other.is_target() || matches!(other.role, Role::Source));
        let Some(storage) = self.claims.get_mut(id).and_then(Claim::storage_mut) else { return };
        parts.iter().for_each(|part| storage.outdated.insert(part));
        self.with_access(range, |guard| {
            for part in &parts {
                // SAFETY: the claim has the bytes.
                unsafe { guard.fill_with_pattern(part) };
                guard.remember(part);
            }
        });
    }

    /// Gives the device what the host has written to a storage, and reports what was outside a mapping. `site` is about
    /// to use the object, unless it is `NONE`.
    fn collect_writes(&mut self, id: ClaimId, is_excused: bool, site: SiteId) {
        let Some(range) = self.claims.intact(id).filter(|claim| claim.is_storage()).map(|claim| claim.range.clone())
        else {
            return;
        };
        let mut has_changed = false;
        for writable in without(&range, self.barriers.protected.within(&range)) {
            let unmapped =
                self.claims.outside(&writable, |other| other.lets_host_write() && other.own_mapping().is_none());
            without(&writable, unmapped.iter().cloned()).iter().for_each(|mapped| _ = self.merge(id, mapped));
            unmapped.iter().for_each(|part| has_changed |= self.merge(id, part));
        }
        let Some(storage) = self.claims.get_mut(id).and_then(Claim::storage_mut) else { return };
        let (written_at, is_released) = (storage.written_at.take(), storage.is_released);
        if !is_excused && !is_released && (has_changed || written_at.is_some()) {
            self.report_storage(id, written_at, site);
        }
        if written_at.is_some() && !is_released {
            self.update(id, |claim| claim.is_lifted = false);
        }
    }

    pub(super) fn report_storages(&mut self) {
        let is_written = |claim: &Claim| matches!(claim.role, Role::Storage(Storage { written_at: Some(_), .. }));
        for id in self.claims.ids_on(&(0..usize::MAX), is_written) {
            self.collect_writes(id, false, SiteId::NONE);
        }
    }

    /// The application no longer owns the object. Few programs wait for an unmap before they reuse a storage.
    pub(super) fn released(&mut self, object: Name) {
        let is_its_svm = |claim: &Claim| matches!(claim.role, Role::Svm { context, .. } if context == object);
        let its_svm =
            if object.kind == Kind::Context { self.claims.ids_on(&(0..usize::MAX), is_its_svm) } else { Vec::new() };
        for id in its_svm.into_iter().chain(self.objects.claim_of(object)) {
            self.collect_writes(id, false, SiteId::NONE);
            self.update(id, |claim| {
                claim.is_lifted = true;
                claim.storage_mut().into_iter().for_each(|storage| storage.is_released = true);
            });
        }
    }

    pub(super) fn deleted(&mut self, object: Name) {
        if let Some(id) = self.objects.claim_of(object) {
            self.released(object);
            self.objects.claims.remove(&object);
            self.remove(id);
        }
        self.end_mappings_of(object);
    }
}
