//! Who has which host memory, and why.

use super::ranges::{Ranges, without};
use crate::graph::{Handle, Intervals, Span};
use crate::rules::{Name, SiteId};
use crate::sys::pages::Pages;
use rustc_hash::FxHashMap;
use std::ops::Range;

pub type ClaimId = u64;

/// The call that made a claim, and the object that it was about.
#[derive(Clone, Copy)]
pub struct Lender {
    pub site: SiteId,
    pub object: Name,
}

pub struct Claim {
    pub range: Range<usize>,
    /// What to add to an address, wrapping around, for its twin's.
    pub distance: usize,
    pub role: Role,
    pub lender: Lender,
    /// The pending commands that use it.
    pub commands: u32,
    /// It has no barrier: the driver has yet to accept the call, a finding has been made, or none can be.
    pub is_lifted: bool,
    /// Its pages must not be protected, as a signal needs the stack.
    pub is_on_stack: bool,
    /// The host's bytes when we last looked, if it may write some while the device writes others.
    pub seen: Option<Vec<u8>>,
}

pub enum Role {
    Source,
    Target {
        is_accepted: bool,
        has_pattern: bool,
    },
    Storage(Storage),
    Mapping(Mapping),
    /// Coarse-grained, and in whole pages, of which the program has asked for those up to `end`.
    Svm {
        context: Name,
        end: usize,
    },
    /// The driver uses the memory at its own address.
    Direct,
}

#[derive(Default)]
pub struct Storage {
    /// Where the host lacks what the twin has.
    pub outdated: Ranges,
    /// How many pending commands may write each part.
    pub writers: FxHashMap<Range<usize>, u32>,
    pub is_released: bool,
    /// A write of the host, which is no fault if a write command passes it on next. `NONE` if it has been told.
    pub written_at: Option<SiteId>,
    /// A command was pending at that write.
    pub was_in_use: bool,
}

pub struct Mapping {
    pub memory: Handle,
    /// The bytes that are mapped, from the pointer that the program got.
    pub span: Span,
    pub place: Place,
    pub for_writing: bool,
    pub is_complete: bool,
    pub unmap: Option<SiteId>,
    pub is_closed: bool,
}

pub enum Place {
    Own(#[expect(dead_code, reason = "dropping them unmaps them")] Pages),
    /// In a [`Role::Storage`].
    Storage,
    Direct,
}

impl Mapping {
    pub fn is_open(&self) -> bool {
        self.is_complete && !self.is_closed
    }
}

impl Claim {
    /// It starts without a barrier.
    pub fn new(range: Range<usize>, distance: usize, role: Role, lender: Lender) -> Claim {
        let is_on_stack = crate::sys::thread::is_on_stack(range.start);
        Claim { range, distance, role, lender, commands: 0, is_lifted: true, is_on_stack, seen: None }
    }

    pub fn mapping(&self) -> Option<&Mapping> {
        if let Role::Mapping(mapping) = &self.role { Some(mapping) } else { None }
    }

    pub fn mapping_mut(&mut self) -> Option<&mut Mapping> {
        if let Role::Mapping(mapping) = &mut self.role { Some(mapping) } else { None }
    }

    /// The mapping, if it is in pages of ours.
    pub fn own_mapping(&self) -> Option<&Mapping> {
        self.mapping().filter(|mapping| matches!(mapping.place, Place::Own(_)))
    }

    pub fn storage_mut(&mut self) -> Option<&mut Storage> {
        if let Role::Storage(storage) = &mut self.role { Some(storage) } else { None }
    }

    pub fn is_storage(&self) -> bool {
        matches!(self.role, Role::Storage(_))
    }

    pub fn is_target(&self) -> bool {
        matches!(self.role, Role::Target { .. })
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.role, Role::Direct | Role::Svm { .. } | Role::Mapping(Mapping { place: Place::Direct, .. }))
    }

    pub fn lets_host_read(&self) -> bool {
        self.mapping().is_some_and(Mapping::is_open)
    }

    pub fn lets_host_write(&self) -> bool {
        self.mapping().is_some_and(|mapping| mapping.is_open() && mapping.for_writing)
    }

    /// Whether only the twin has the data.
    pub fn is_with_device(&self) -> bool {
        self.is_target() || self.own_mapping().is_some_and(|mapping| !mapping.is_open())
    }
}

#[derive(Default)]
pub struct Claims {
    all: FxHashMap<ClaimId, Claim>,
    /// Without those whose memory the program has freed.
    by_address: Intervals,
    last: ClaimId,
}

impl Claims {
    pub fn add(&mut self, claim: Claim) -> ClaimId {
        self.last += 1;
        self.by_address.insert(&claim.range, self.last);
        self.all.insert(self.last, claim);
        self.last
    }

    pub fn get(&self, id: ClaimId) -> Option<&Claim> {
        self.all.get(&id)
    }

    pub fn get_mut(&mut self, id: ClaimId) -> Option<&mut Claim> {
        self.all.get_mut(&id)
    }

    /// The claim, unless its memory has been freed.
    pub fn intact(&self, id: ClaimId) -> Option<&Claim> {
        self.get(id).filter(|claim| self.by_address.contains(&claim.range, id))
    }

    pub fn abandon(&mut self, id: ClaimId) {
        if let Some(claim) = self.all.get(&id) {
            self.by_address.remove(&claim.range, id);
        }
    }

    pub fn remove(&mut self, id: ClaimId) -> Option<Claim> {
        self.abandon(id);
        self.all.remove(&id)
    }

    pub fn on(&self, range: &Range<usize>) -> impl Iterator<Item = (ClaimId, &Claim)> {
        self.by_address.overlapping(range.clone()).map(|id| (id, &self.all[&id]))
    }

    pub fn ids_on(&self, range: &Range<usize>, is_wanted: impl Fn(&Claim) -> bool) -> Vec<ClaimId> {
        self.on(range).filter(|(_, claim)| is_wanted(claim)).map(|(id, _)| id).collect()
    }

    /// The parts of `range` that no claim has which `is_excluded`.
    pub fn outside(&self, range: &Range<usize>, is_excluded: impl Fn(&Claim) -> bool) -> Vec<Range<usize>> {
        without(range, self.on(range).filter(|(_, claim)| is_excluded(claim)).map(|(_, claim)| claim.range.clone()))
    }
}
