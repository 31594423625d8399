//! One API call or callback on its way through the graph: who makes it, and what comes of it.

use super::host_memory::Suspicion;
use super::loans::Hold;
use crate::graph::explain::{self, Draft};
use crate::graph::quarantine::Due;
use crate::graph::store::{Class, ContextId, Handle, Location, ObjectId, Seldom, Slot, Store, Token};
use crate::rules::{Finding, Kind, Rule, SiteId};
use std::cell::Cell;

/// The context that a thread last worked in, and so the first place to look for its next handle.
pub type RecentContext = Cell<ContextId>;

pub struct Op {
    /// `NONE` if no stack was taken; findings then get one afterwards.
    pub site: SiteId,
    pub thread: u32,
    /// The object whose callback this thread is running, or 0.
    pub calling_back: Handle,
    /// The call must not reach the driver.
    pub refusal: Option<Refusal>,
    /// A command named an object that its queue's context does not have.
    pub names_other_context: bool,
    pub due: Due,
    pub(in crate::graph) recent_context: &'static RecentContext,
    rare: Seldom<Rare>,
}

#[derive(Default)]
struct Rare {
    findings: Vec<Finding>,
    later: Vec<Later>,
    holds: Vec<Hold>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Handle(Class),
    WaitList,
    KernelArguments,
    ArgumentValue,
    Pointer,
    /// The layer does it later, and the call succeeds.
    Deferred,
}

/// What is done once the context's lock is free: a check changes nothing itself, and only one context is locked
/// at a time.
pub enum Later {
    /// The call's fault stands for the object's missing release.
    ExcuseFromLeak(Token),
    Drain(ContextId),
    /// The quarantines together hold too much, and this context keeps its own.
    DrainOthersThan(ContextId),
    /// A command is about to wait for an unset user event.
    DrainBeforeBlocking,
    DropDevices(Vec<ObjectId>),
    ContextDeleted(ContextId),
    /// The application has waited for something that we cannot place, which may have covered any command.
    LoseTrackOfAllCommands,
    /// Report it, unless a command of any context explains it.
    Confirm(Box<Suspicion>),
    TellOfEarlierOwner {
        finding: usize,
        handle: Handle,
        owner: Location,
    },
    /// The context of the call has no allocation at this address.
    JudgeForeignFree(Kind, usize),
    /// Host memory has been lent.
    WatchFrees,
}

impl Op {
    #[inline]
    pub fn new(thread: u32, calling_back: Handle, recent_context: &'static RecentContext) -> Op {
        let (site, due, rare) = Default::default();
        Op { site, thread, calling_back, refusal: None, names_other_context: false, due, recent_context, rare }
    }

    /// Whether it has made no finding, and left nothing to be done or dropped.
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.rare.is_none() && self.due.is_empty()
    }

    pub fn has_findings(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| !rare.findings.is_empty())
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        self.rare.as_mut().map(|rare| std::mem::take(&mut rare.findings)).unwrap_or_default()
    }

    pub(in crate::graph) fn findings_mut(&mut self) -> &mut Vec<Finding> {
        &mut self.rare.get_or_make().findings
    }

    #[cold]
    pub(in crate::graph) fn later(&mut self, later: Later) {
        self.rare.get_or_make().later.push(later);
    }

    /// Puts a free of host memory off until the driver has had the call.
    #[cold]
    pub(super) fn keep_to_the_end(&mut self, hold: Hold) {
        self.rare.get_or_make().holds.push(hold);
    }

    pub(in crate::graph) fn has_later(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| !rare.later.is_empty())
    }

    pub(in crate::graph) fn take_later(&mut self) -> Vec<Later> {
        self.rare.as_mut().map(|rare| std::mem::take(&mut rare.later)).unwrap_or_default()
    }

    /// Keeps the call from the driver, if faulty calls are skipped.
    pub(in crate::graph) fn refuse(&mut self, store: &Store, refusal: Refusal) {
        if store.process.settings.skips {
            self.refusal.get_or_insert(refusal);
        }
    }

    /// Starts a finding about `slot` that blames this call, which did what `verb` says. Pass it to `report`.
    #[cold]
    pub(super) fn finding<'a>(
        &self,
        store: &'a Store,
        rule: Rule,
        slot: Slot,
        message: String,
        verb: &str,
    ) -> Draft<'a> {
        let mut finding = explain::bare_finding(rule, store[slot].kind, message, verb, self.site);
        finding.witnesses = store.test_sites.starting_with(store.test_sites.latest(self.thread));
        finding.handle = Some(store[slot].handle as u64);
        Draft { store, finding, involved: vec![slot] }
    }

    pub(super) fn report(&mut self, draft: Draft) {
        self.add_finding(draft.finish());
    }

    /// As `report`, for a handle that may be a stale one of the object that had the address before.
    pub(super) fn report_with_earlier_owner(&mut self, draft: Draft) {
        let (object, finding) = (&draft.store[draft.involved[0]], self.findings_mut().len());
        if let (true, Some(owner)) = (self.add_finding(draft.finish()), object.earlier) {
            self.later(Later::TellOfEarlierOwner { finding, handle: object.handle, owner });
        }
    }

    /// Adds a finding unless this call has made the same one, as with a stale handle that is passed twice.
    pub fn add_finding(&mut self, finding: Finding) -> bool {
        let key = |finding: &Finding| (finding.rule, finding.kind, finding.blamed.site, finding.undecided);
        let (site, findings) = (self.site, self.findings_mut());
        let is_new = finding.blamed.site != site || !findings.iter().any(|other| key(other) == key(&finding));
        if is_new {
            findings.push(finding);
        }
        is_new
    }
}
