//! `--guard-host`: the host cannot touch what it has lent, and the driver, which may run in this process, still can.
//!
//! So the driver gets other addresses. Each byte that the host has lent has a *twin*: its mirror image if it is the
//! program's memory, and the driver's own byte if it is in a mapping, for which the program gets pages of ours. Bytes are
//! copied to the twin when they are lent, and back when the program can know that the command has ended. Commands that
//! share host memory share its twin, so data passes between them as it would without us.
//!
//! A `Claim` says who has a range and why, and the barriers follow from the claims. SVM cannot have a twin, as kernels
//! follow its pointers, so its barrier is down while a command may use it.
//!
//! The functions that add a claim are unsafe. From then until its end, its bytes and their twins are ours to write.

mod barriers;
mod claims;
mod commands;
mod copies;
mod mappings;
mod objects;
mod ranges;
mod report;
mod transfers;

pub use claims::{ClaimId, Lender};
pub use commands::{Command, Witness};
pub use mappings::NewMapping;

use crate::lock::{Lock, Locked, rank};
use crate::rules::{Change, Finding};
use crate::sys::asan::Asan;
use std::ops::Range;
use std::sync::LazyLock;

#[derive(Default)]
pub struct Guard {
    claims: claims::Claims,
    barriers: barriers::Barriers,
    mirror: copies::Mirror,
    commands: commands::Commands,
    mappings: mappings::Mappings,
    objects: objects::Objects,
    /// It has no barriers and reports nothing, and only moves the data of what has a twin.
    is_off: bool,
    findings: Vec<Finding>,
    /// What it cannot guard, until that is told.
    excuses: Vec<String>,
    leaves_svm_alone: bool,
    has_unwatched_pattern: bool,
}

pub type LockedGuard = Locked<'static, Guard, { rank::TABLE }>;

/// Host memory belongs to no context, so there is one for the process.
static GUARD: LazyLock<Lock<Guard, { rank::TABLE }>> = LazyLock::new(Lock::default);

pub fn lock() -> LockedGuard {
    GUARD.lock()
}

pub fn try_lock() -> Option<LockedGuard> {
    GUARD.try_lock()
}

impl Guard {
    pub fn start(&mut self, asan: Option<Asan>) {
        self.barriers.asan = asan;
        if !copies::are_possible() {
            self.give_way("the system gives no safe way to copy memory");
        }
    }

    pub fn is_off(&self) -> bool {
        self.is_off
    }

    /// Whether the driver uses the memory at its own address.
    pub fn is_direct(&self, address: usize) -> bool {
        self.claims.on(&(address..address.saturating_add(1))).any(|(_, claim)| claim.is_direct())
    }

    pub fn take_news(&mut self) -> (Vec<Finding>, Vec<String>) {
        (std::mem::take(&mut self.findings), std::mem::take(&mut self.excuses))
    }

    /// It is told under a context's lock.
    pub fn changed(&mut self, change: &Change) {
        match *change {
            Change::Completed { command, .. } => self.retire(command),
            Change::Held { object } => self.released(object),
            Change::Deleted { object, .. } => self.deleted(object),
            _ => {}
        }
    }

    /// The driver may use host memory at addresses that we cannot change. Pending transfers deliver as they end.
    pub fn give_way(&mut self, cause: &str) {
        if !self.is_off {
            self.excuses.push(format!("{cause}, so host memory was not guarded from then on"));
            self.stop();
            self.retire_all();
        }
    }

    pub fn leave_svm_alone(&mut self) {
        if !std::mem::replace(&mut self.leaves_svm_alone, true) {
            self.excuses.push("coarse-grained SVM is guarded only on CPU devices".to_owned());
        }
    }

    /// The barriers of `range` are up, and it has the pattern.
    fn note_pattern(&mut self, range: &Range<usize>) {
        let barriers = self.barriers.protected.within(range).chain(self.barriers.poisoned.within(range));
        if !self.has_unwatched_pattern && !ranges::without(range, barriers).is_empty() {
            self.has_unwatched_pattern = true;
            self.excuses.push(format!(
                "an early read outside whole pages is no finding without AddressSanitizer, but gets {:#x}, which is {} or a NaN",
                copies::PATTERN,
                copies::PATTERN as i32
            ));
        }
    }

    /// Takes all barriers down for good.
    pub fn stop(&mut self) {
        self.report_storages();
        self.is_off = true;
        self.barriers.open(&(0..usize::MAX));
    }

    /// The claims are the parent's, and so are the events.
    pub fn forked(&mut self) {
        self.barriers.open(&(0..usize::MAX));
        let (mirror, barriers) = (std::mem::take(&mut self.mirror), std::mem::take(&mut self.barriers));
        std::mem::forget(std::mem::replace(self, Guard { mirror, barriers, is_off: self.is_off, ..Guard::default() }));
    }
}
