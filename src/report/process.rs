//! What a report keeps of one process's record. Sites become stacks only when something shows them.

use super::model::{Alive, InCall, Origin, Unfinished, UnsetEvent};
use super::stacks::{Resolver, Stack};
use crate::record::injection::{Failure, Injection};
use crate::record::{Fact, Header, Module, Site};
use crate::rules::{Calls, Finding, Kind, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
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
    /// The file name of its program.
    pub program: Arc<str>,
    stacks: FxHashMap<SiteId, Arc<Stack>>,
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

    /// An empty stack for `SiteId::NONE`, and for a site that a damaged record has lost.
    pub fn stack(&mut self, id: SiteId, resolver: &mut Resolver) -> Arc<Stack> {
        let Some(site) = self.sites.get(&id) else { return Arc::default() };
        self.stacks.entry(id).or_insert_with(|| resolver.resolve(site, &self.modules)).clone()
    }

    pub fn test(&mut self, blamed: &Stack, witnesses: &[SiteId], resolver: &mut Resolver) -> Option<String> {
        if blamed.test.is_some() || blamed.outside_tests {
            return blamed.test.clone();
        }
        witnesses.iter().find_map(|&witness| self.stack(witness, resolver).test.clone())
    }

    /// What a harness created for a test leaks through that test's retain.
    pub fn retaining_test(&mut self, creation: &Stack, retains: &[Calls], resolver: &mut Resolver) -> Option<String> {
        let retains = retains.iter().filter(|_| creation.in_harness());
        let mut tests = retains.filter_map(|calls| self.stack(calls.site, resolver).test.clone());
        tests.next().filter(|first| tests.all(|other| other == *first))
    }

    /// The state in which the process was last seen.
    pub fn unfinished(&mut self, resolver: &mut Resolver) -> Unfinished {
        let mut census = BTreeMap::<(usize, Kind), Alive>::new();
        let (mut calls, mut unset_events) = (Vec::new(), Vec::new());
        for fact in self.facts.clone() {
            match fact {
                Fact::Alive(tally) if tally.count > 0 && !matches!(tally.kind, Kind::Platform | Kind::Device) => {
                    let (stack, kind) = (self.stack(tally.site, resolver), tally.kind);
                    let alive = census.entry((stack.id_with_callers, kind)).or_insert(Alive {
                        kind,
                        count: 0,
                        bytes: 0,
                        stack,
                    });
                    alive.count = alive.count.saturating_add(tally.count);
                    alive.bytes = alive.bytes.saturating_add(tally.bytes);
                }
                Fact::InCall { thread, call, site } => {
                    calls.push(InCall { thread, call: call.to_string(), stack: self.stack(site, resolver) });
                }
                Fact::UnsetUserEvent { event, site, waiters } if waiters > 0 => {
                    unset_events.push(UnsetEvent { event, waiters, stack: self.stack(site, resolver) });
                }
                _ => {}
            }
        }
        let mut census: Vec<_> = census.into_values().collect();
        census.sort_by_key(|alive| (Reverse(alive.count), Reverse(alive.bytes), alive.kind));
        calls.sort_by_key(|call| call.thread);
        unset_events.sort_by_key(|unset| unset.event);
        Unfinished { origin: self.origin(), census, calls, unset_events }
    }
}
