//! `host-access`: from a touched address or a changed byte to a finding.

use super::Guard;
use super::claims::{Claim, ClaimId, Mapping, Role};
use crate::graph::{bare_finding, remark, step};
use crate::rules::{Bytes, Finding, Rule, SiteId};
use crate::sys::pages::Permission;

impl Guard {
    pub fn has_barrier_at(&self, address: usize) -> bool {
        self.barriers.protected.contains(address) || self.barriers.poisoned.contains(address)
    }

    /// Lifts the barrier that keeps `thread` from `address`, and returns whose it was. Those need a `report_touch`.
    /// `None` if it was none of ours. A thread that is running a callback is given as `None`.
    pub fn touched(&mut self, address: usize, thread: Option<u32>, is_in_call: bool) -> Option<Option<ClaimId>> {
        self.has_barrier_at(address).then_some(())?;
        let byte = address..address + 1;
        let forbidding =
            |permission| self.claims.ids_on(&byte, |claim| !self.restricted(claim, permission, &byte).is_empty());
        let mut ids = Some(forbidding(Permission::None))
            .filter(|ids| !ids.is_empty())
            .unwrap_or_else(|| forbidding(Permission::Read));
        // The latest is the most particular: a transfer in a storage, say.
        ids.sort_unstable();
        for &id in &ids {
            self.update(id, |claim| claim.is_lifted = true);
        }
        self.with_access(&byte, |_| ());
        let may_be_driver = is_in_call || thread.is_some_and(|thread| !self.commands.program_threads.contains(&thread));
        let is_excused = |claim: &Claim| may_be_driver && matches!(claim.role, Role::Svm { .. });
        let blamed = ids.last().copied().filter(|&id| !self.claims.get(id).is_some_and(is_excused));
        for &id in &ids {
            let Some(claim) = self.claims.get_mut(id) else { continue };
            // The write reaches the device, as it does on a CPU without us.
            claim
                .mapping_mut()
                .filter(|mapping| mapping.is_open())
                .into_iter()
                .for_each(|mapping| mapping.for_writing = true);
        }
        Some(blamed)
    }

    pub fn report_touch(&mut self, id: ClaimId, address: usize, site: SiteId) {
        let is_mapped = self.claims.on(&(address..address + 1)).any(|(_, other)| other.lets_host_read());
        let Some(claim) = self.claims.get_mut(id) else { return };
        let is_write = is_mapped && !claim.is_target() || matches!(claim.role, Role::Source);
        let is_in_use = claim.commands > 0;
        match claim.storage_mut() {
            Some(storage) if !is_mapped => (storage.written_at, storage.was_in_use) = (Some(site), is_in_use),
            storage => {
                // Its barrier returns with the next command, and the write is not told again.
                storage.into_iter().for_each(|storage| storage.written_at = Some(SiteId::NONE));
                self.report_access(id, site, if is_write { "written" } else { "touched" });
            }
        }
    }

    fn finding(&self, claim: &Claim, rule: Rule, message: String, verb: &str, site: SiteId) -> Finding {
        let finding = bare_finding(rule, claim.lender.object.kind, message, verb, site);
        Finding { handle: Some(claim.range.start as u64), ..finding }
    }

    fn report(&mut self, finding: Finding) {
        self.findings.extend(Some(finding).filter(|_| !self.is_off));
    }

    /// The host has done what `verb` says at `site`.
    pub(super) fn report_access(&mut self, id: ClaimId, site: SiteId, verb: &str) {
        let Some(claim) = self.claims.get(id) else { return };
        let (object, size, is_write) = (claim.lender.object, Bytes(claim.range.len() as u64), verb == "written");
        let mut last = None;
        let (what, lent) = match &claim.role {
            Role::Source => (
                format!("the source ({size}) of a transfer to {object} is {verb} before the command is known complete"),
                "the memory was lent",
            ),
            Role::Target { .. } => (
                format!(
                    "the target ({size}) of a transfer from {object} is {verb} before the command is known complete"
                ),
                "the memory was lent",
            ),
            Role::Mapping(Mapping { unmap: Some(unmap), is_closed: true, .. }) => {
                last = Some(step("and unmapped", *unmap));
                (format!("a mapping of {object} is {verb} after its unmap"), "it was mapped")
            }
            Role::Mapping(Mapping { is_closed: true, .. }) => {
                (format!("a mapping of {object} is {verb} after the object's deletion"), "it was mapped")
            }
            Role::Mapping(Mapping { is_complete: false, .. }) => {
                (format!("a mapping of {object} is {verb} before its map is known complete"), "it was mapped")
            }
            Role::Mapping(_) => (format!("a mapping of {object} is written, but is for reading only"), "it was mapped"),
            Role::Svm { .. } if !is_write => (
                format!("{object} is coarse-grained, and is {verb} where no map of it is known complete"),
                "it was allocated",
            ),
            Role::Svm { .. } => {
                (format!("{object} is written where it is mapped for reading only"), "it was allocated")
            }
            _ => (format!("{object} is written where it is mapped for reading only"), "it was created"),
        };
        let mut finding = self.finding(claim, Rule::HostAccess, what, verb, site);
        finding.story.extend([step(lent, claim.lender.site)].into_iter().chain(last));
        self.report(finding);
    }

    /// The bytes of a transfer were changed where no barrier could be. Without the option a source gets this rule too.
    pub(super) fn report_change(&mut self, id: ClaimId) {
        let Some(claim) = self.claims.get(id) else { return };
        let (object, size) = (claim.lender.object, Bytes(claim.range.len() as u64));
        let (rule, part, direction) = if claim.is_target() {
            (Rule::HostAccess, "target", "from")
        } else {
            (Rule::HostMemoryChanged, "source", "to")
        };
        let message = format!(
            "the {part} ({size}) of a non-blocking transfer {direction} {object} was overwritten before the command was known complete"
        );
        let mut finding = self.finding(claim, rule, message, "enqueued", claim.lender.site);
        finding.story.push(remark(UNKNOWN_LINE));
        self.report(finding);
    }

    /// The host has written a storage, at `written_at` if that is known, and `user` uses the object unless it is `NONE`.
    pub(super) fn report_storage(&mut self, id: ClaimId, written_at: Option<SiteId>, user: SiteId) {
        let Some(claim) = self.claims.get(id).filter(|_| written_at != Some(SiteId::NONE)) else { return };
        let (object, size) = (claim.lender.object, Bytes(claim.range.len() as u64));
        let message =
            format!("the CL_MEM_USE_HOST_PTR storage ({size}) of {object} was written while it was not mapped");
        let (verb, site) = written_at.map_or(("lent", claim.lender.site), |site| ("written", site));
        let mut finding = self.finding(claim, Rule::HostAccess, message, verb, site);
        finding.story.push(if written_at.is_some() {
            step(format!("{object} was created"), claim.lender.site)
        } else {
            remark(UNKNOWN_LINE)
        });
        finding.story.extend((user != SiteId::NONE).then(|| step(format!("{object} is then used"), user)));
        let was_in_use = written_at.is_some() && matches!(&claim.role, Role::Storage(storage) if storage.was_in_use);
        finding.story.extend(was_in_use.then(|| remark("a command that uses it was pending")));
        finding.uncertain = user == SiteId::NONE && !was_in_use;
        self.report(finding);
    }
}

const UNKNOWN_LINE: &str = "the line that wrote is unknown, as the page could not be protected";
