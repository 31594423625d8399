//! What a report keeps of one process's record. Sites become stacks only when something shows them.

use super::model::{Origin, Told};
use super::stacks::{Resolver, Stack};
use crate::record::injection::{Failure, Injection};
use crate::record::verdicts::Verdicts;
use crate::record::{Fact, Fate, Header, Module, Site};
use crate::rules::{Calls, Finding, SiteId, Step};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub struct Process {
    /// Its place among the records. Unlike a pid, it is never reused.
    pub number: usize,
    pub header: Option<Header>,
    pub modules: FxHashMap<u32, Module>,
    pub sites: FxHashMap<SiteId, Site>,
    pub facts: Vec<Fact>,
    /// For each finding's id: the item that it went into, and the count that it added.
    pub findings: FxHashMap<u32, (usize, u64)>,
    /// From [`Entry::Exiting`](crate::record::Entry::Exiting).
    pub unless_ended: Vec<Finding>,
    pub injection: Vec<Injection>,
    pub ended: bool,
    pub fate: Option<Fate>,
    pub preview: Preview,
    pub verdicts: Verdicts,
    /// The items that it has added to.
    pub items: BTreeSet<usize>,
    /// The file name of its program.
    pub program: Arc<str>,
    stacks: FxHashMap<SiteId, Arc<Stack>>,
}

/// Whether a process was reported as it ended.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Preview {
    /// Its end has not been seen.
    #[default]
    Undecided,
    Omitted,
    Printed,
}

impl Process {
    pub fn new(number: usize) -> Process {
        Process { number, ..Process::default() }
    }

    pub fn origin(&self) -> Origin {
        let (pid, command) =
            self.header.as_ref().map(|header| (header.pid, header.command.clone())).unwrap_or_default();
        Origin { pid, command }
    }

    /// The call that the option `inject` has failed.
    pub fn failure(&self) -> Option<&Failure> {
        self.injection.iter().find_map(|step| if let Injection::Failed(failure) = step { Some(failure) } else { None })
    }

    pub fn was_audited(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.audit_driver)
    }

    /// An empty stack for `SiteId::NONE`, and for a site that a damaged record has lost.
    pub fn stack(&mut self, id: SiteId, resolver: &mut Resolver) -> Arc<Stack> {
        let Some(site) = self.sites.get(&id) else { return Arc::default() };
        self.stacks.entry(id).or_insert_with(|| resolver.resolve(site, &self.modules)).clone()
    }

    pub fn told(&mut self, step: &Step, resolver: &mut Resolver) -> Told {
        Told { text: step.text.clone(), stack: self.stack(step.site, resolver) }
    }

    pub fn test(&mut self, blamed: &Stack, witnesses: &[SiteId], resolver: &mut Resolver) -> Option<String> {
        if blamed.test.is_some() || blamed.outside_tests {
            return blamed.test.clone();
        }
        let mut stacks = witnesses.iter().map(|&witness| self.stack(witness, resolver));
        stacks.find_map(|stack| stack.test.clone().filter(|_| !stack.is_of_rust_test))
    }

    /// What a harness created for a test leaks through that test's retain.
    pub fn retaining_test(&mut self, creation: &Stack, retains: &[Calls], resolver: &mut Resolver) -> Option<String> {
        let retains = retains.iter().filter(|_| creation.in_harness());
        let mut tests = retains.filter_map(|calls| self.stack(calls.site, resolver).test.clone());
        tests.next().filter(|first| tests.all(|other| other == *first))
    }

    /// Whether it is known, without looking at further stacks, to be a suite of the conformance tests.
    pub fn is_conformance_suite(&self) -> bool {
        !self.verdicts.is_empty() || self.stacks.values().any(|stack| stack.in_conformance_harness())
    }

    /// Those that called OpenCL. It takes the lines of every site.
    pub fn tests(&self, resolver: &mut Resolver) -> BTreeSet<String> {
        self.sites.values().filter_map(|site| resolver.test_of(site, &self.modules)).collect()
    }
}
