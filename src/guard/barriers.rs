//! What the host may do with each claim's bytes, and how it is kept from doing more. Only whole pages are protected, as
//! a neighbour may be a system call's buffer. AddressSanitizer covers the rest, but cannot tell reads from writes.

use super::Guard;
use super::claims::{Claim, ClaimId, Mapping, Place, Role};
use super::ranges::{Ranges, common, without};
use crate::sys::asan::Asan;
use crate::sys::pages::{self, Permission};
use crate::sys::{faults, memory};
use std::ops::Range;

#[derive(Default)]
pub struct Barriers {
    pub asan: Option<Asan>,
    /// These were writable before.
    pub protected: Ranges,
    pub poisoned: Ranges,
}

impl Barriers {
    pub fn open(&mut self, pages: &Range<usize>) {
        // SAFETY: both undo what `close` did.
        unsafe {
            self.protected.remove(pages).iter().for_each(|part| _ = pages::protect(part, Permission::ReadWrite));
            for part in self.poisoned.remove(pages) {
                self.asan.inspect(|asan| asan.set_poisoned(&part, false));
            }
        }
    }

    /// # Safety
    /// A claim has the bytes.
    unsafe fn close(&mut self, bytes: &Range<usize>, permission: Permission, is_on_stack: bool) {
        let whole = pages::within(bytes);
        let is_writable = |address| self.protected.contains(address) || memory::is_writable(address);
        let may_protect = !whole.is_empty() && !is_on_stack && is_writable(whole.start) && is_writable(whole.end - 1);
        // SAFETY: the caller's promise, and the faults come to us.
        if may_protect && faults::listen() && unsafe { pages::protect(&whole, permission) } {
            self.protected.insert(&whole);
        }
        if let Some(asan) = self.asan.filter(|_| permission == Permission::None) {
            for part in without(bytes, self.protected.within(&whole)) {
                // SAFETY: the caller's promise.
                unsafe { asan.set_poisoned(&part, true) };
                self.poisoned.insert(&part);
            }
        }
    }
}

impl Guard {
    /// The parts of the claim's range within `window` that the host must not do more with than `permission` says.
    pub(super) fn restricted(&self, claim: &Claim, permission: Permission, window: &Range<usize>) -> Vec<Range<usize>> {
        use Permission::{None, Read};
        let range = common(&claim.range, window);
        let unless_mapped = |is_granted: fn(&Claim) -> bool| self.claims.outside(&range, is_granted);
        match (&claim.role, permission) {
            _ if claim.is_lifted => Vec::new(),
            (Role::Source, Read) | (Role::Target { .. }, None) => vec![range],
            (Role::Storage(_), Read) => unless_mapped(Claim::lets_host_write),
            (Role::Svm { .. }, _) if claim.commands > 0 || self.commands.may_reach_any_svm() => Vec::new(),
            (Role::Svm { .. }, Read) => unless_mapped(Claim::lets_host_write),
            (Role::Svm { .. }, None) => unless_mapped(Claim::lets_host_read),
            (Role::Mapping(mapping @ Mapping { place: Place::Own(_), .. }), None) if !mapping.is_open() => vec![range],
            (Role::Mapping(Mapping { place: Place::Own(_), for_writing: false, .. }), Read) => vec![range],
            (Role::Mapping(Mapping { place: Place::Storage, is_complete: false, is_closed: false, .. }), None) => {
                unless_mapped(Claim::lets_host_read)
            }
            _ => Vec::new(),
        }
    }

    /// Runs `work` with no barrier on the pages of `range`, and then puts up those that the claims call for.
    pub(super) fn with_access<T>(&mut self, range: &Range<usize>, work: impl FnOnce(&mut Guard) -> T) -> T {
        let window = pages::around(range);
        self.barriers.open(&window);
        let result = work(self);
        for permission in [Permission::Read, Permission::None].into_iter().filter(|_| !self.is_off) {
            // Joined, so that neighbours protect the page that they share.
            let mut joined = [Ranges::default(), Ranges::default()];
            for (_, claim) in self.claims.on(&window) {
                let parts = self.restricted(claim, permission, &window);
                parts.iter().for_each(|part| joined[usize::from(claim.is_on_stack)].insert(part));
            }
            for (parts, is_on_stack) in joined.iter().zip([false, true]) {
                // SAFETY: claims have all these bytes.
                parts.within(&window).for_each(|part| unsafe { self.barriers.close(&part, permission, is_on_stack) });
            }
        }
        result
    }

    /// Changes a claim, if it still exists, and its barriers with it.
    pub(super) fn update(&mut self, id: ClaimId, change: impl FnOnce(&mut Claim)) {
        if let Some(range) = self.claims.get(id).map(|claim| claim.range.clone()) {
            self.with_access(&range, |guard| guard.claims.get_mut(id).map(change));
        }
    }

    pub(super) fn remove(&mut self, id: ClaimId) {
        let Some(range) = self.claims.get(id).map(|claim| claim.range.clone()) else { return };
        if let Some(claim) = self.with_access(&range, |guard| guard.claims.remove(id)) {
            self.mirror.note_idle(&claim, &self.claims);
        }
    }

    /// The program has freed the memory, or its function has returned, so nothing may be written there.
    pub fn abandon(&mut self, range: &Range<usize>) {
        for id in self.claims.ids_on(range, |claim| !claim.is_direct() && claim.own_mapping().is_none()) {
            self.update(id, |claim| claim.is_lifted = true);
            self.claims.abandon(id);
        }
    }
}
