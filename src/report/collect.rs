//! Merges the entries of any number of records into one report.

use super::graph::Graph;
use super::leaks::LeakSum;
use super::model::{Item, Report, Told};
use super::process::Process;
use super::stacks::{Resolver, Stack, source_line};
use super::suppress::Suppressions;
use crate::options::Options;
use crate::record::{Entry, Fact};
use crate::rules::{Finding, Kind, Leak, Rule, Severity};
use crate::stack::symbols::Frame;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::sync::Arc;

pub struct Collector {
    pub resolver: Resolver,
    /// Complete but for its items, which are in `slots` until the end.
    pub report: Report,
    options: Options,
    suppressions: Suppressions,
    slots: Vec<Slot>,
    index: FxHashMap<(Rule, Kind, Option<String>, usize), usize>,
}

struct Slot {
    /// Taken by `finish`.
    item: Option<Item>,
    suppressed: bool,
    /// How many objects or occurrences each process added.
    shares: FxHashMap<usize, u64>,
    leak: LeakSum,
}

impl Collector {
    pub fn new(options: &Options, suppressions: Suppressions) -> Collector {
        let (resolver, report, options) = (Resolver::new(options), Report::default(), options.clone());
        Collector { resolver, report, options, suppressions, slots: Vec::new(), index: FxHashMap::default() }
    }

    /// Returns the item that a finding went into, unless that is suppressed or turned off.
    pub fn take(&mut self, process: &mut Process, entry: &Entry) -> Option<&mut Item> {
        match entry {
            Entry::Header(header) => {
                process.header = Some(header.clone());
                self.report.processes += 1;
            }
            // An id keeps its first meaning, or the report would depend on when a form first asked for it.
            Entry::Module(module) => _ = process.modules.entry(module.id).or_insert_with(|| module.clone()),
            Entry::Site(site) => _ = process.sites.entry(site.id).or_insert_with(|| site.clone()),
            Entry::Finding { id, finding, .. } => {
                let at = self.add_finding(process, finding);
                process.findings.insert(*id, (at, finding.count));
                let slot = &mut self.slots[at];
                return slot.item.as_mut().filter(|item| !slot.suppressed && item.severity != Severity::Off);
            }
            Entry::Exiting(findings) => process.unless_ended = findings.clone(),
            Entry::Leak(leak) => self.add_leak(process, leak),
            Entry::Picture(picture) => self.report.alive_at_exit.add(picture, process, &mut self.resolver),
            Entry::Fact(fact) => process.facts.push(*fact),
            Entry::Incomplete(reason) => self.report.incomplete.push(format!("{}: {reason}", process.origin())),
            Entry::End => process.ended = true,
            Entry::Weakened(how) => add_once(&mut self.report.weakened, how),
            Entry::Advice(text) => add_once(&mut self.report.advice, text),
            Entry::Sample { .. } => {}
        }
        None
    }

    /// For a process that died on its way out. It may have lived to tell some of these itself.
    pub fn take_last_words(&mut self, process: &mut Process) {
        for finding in std::mem::take(&mut process.unless_ended) {
            let is_of_rule =
                |&(at, _): &(usize, u64)| self.slots[at].item.as_ref().is_some_and(|item| item.rule == finding.rule);
            if !process.findings.values().any(is_of_rule) {
                self.add_finding(process, &finding);
            }
        }
    }

    /// Applies the counts among a process's facts. Call it once, when they are final.
    pub fn count_facts(&mut self, process: &Process) {
        let mut counted = FxHashSet::default();
        for fact in process.facts.iter().rev() {
            match *fact {
                Fact::Skipped { count } => self.report.skipped_calls = self.report.skipped_calls.saturating_add(count),
                Fact::Repeats { finding, count } if count > 0 && counted.insert(finding) => {
                    if let Some(&(at, first)) = process.findings.get(&finding)
                        && let Some(item) = &mut self.slots[at].item
                    {
                        item.count = item.count.saturating_sub(first).saturating_add(count);
                    }
                }
                _ => {}
            }
        }
    }

    /// Findings that arrive later start afresh.
    pub fn finish(&mut self) -> Report {
        self.mark_one_off_leaks();
        self.index.clear();
        let mut report = std::mem::take(&mut self.report);
        for slot in &mut self.slots {
            let Some(mut item) = slot.item.take().filter(|item| item.severity != Severity::Off) else { continue };
            item.processes = slot.shares.len() as u64;
            if item.rule == Rule::Leak {
                slot.leak.tell(&mut item);
            }
            if item.one_off && self.options.allow_one_off_leaks {
                item.severity = Severity::Note;
            }
            if slot.suppressed { report.suppressed += 1 } else { report.items.push(item) }
        }
        // By content alone, so that the order does not depend on which process was read first.
        report.items.sort_by_cached_key(|item| {
            let size = (item.rule == Rule::Leak).then_some(Reverse((item.count, item.bytes)));
            let line = item.location().map(|frame| (frame.file.clone(), frame.line, frame.offset));
            let stack: Vec<_> = item.blamed.stack.frames.iter().map(source_line).collect();
            (Reverse(item.severity), item.one_off, size, item.test.clone(), line, item.rule, item.kind, stack)
        });
        report.unused_suppressions = self.suppressions.unused();
        report
    }

    fn add_finding(&mut self, process: &mut Process, finding: &Finding) -> usize {
        let stack = process.stack(finding.blamed.site, &mut self.resolver);
        let test = process.test(&stack, &finding.witnesses, &mut self.resolver);
        let at = self.slot(process, finding.rule, finding.kind, test, stack.clone());
        let severity = self.severity(process, finding.rule, finding.uncertain);
        let slot = &mut self.slots[at];
        // A certain occurrence outranks an uncertain one from the same line, and is told instead.
        if let Some(item) = slot.item.as_mut().filter(|item| severity > item.severity) {
            (item.severity, item.printed, item.origin) = (severity, false, process.origin());
            item.message = finding.message.clone();
            item.blamed = Told { text: finding.blamed.text.clone(), stack };
            let story = finding.story.iter();
            let told = story.map(|s| Told { text: s.text.clone(), stack: process.stack(s.site, &mut self.resolver) });
            item.story = told.collect();
            item.graph = Graph::default();
            item.graph.add(&finding.surroundings, process, &mut self.resolver);
        }
        slot.add(process, finding.count, finding.bytes);
        at
    }

    fn add_leak(&mut self, process: &mut Process, leak: &Leak) {
        let stack = process.stack(leak.site, &mut self.resolver);
        let test = process.test(&stack, &leak.witnesses, &mut self.resolver);
        let test = test.or_else(|| process.retaining_test(&stack, &leak.retains, &mut self.resolver));
        let at = self.slot(process, Rule::Leak, leak.kind, test, stack);
        let severity = self.severity(process, Rule::Leak, false);
        let slot = &mut self.slots[at];
        slot.add(process, leak.count, leak.bytes);
        slot.leak.add(leak, process, &mut self.resolver);
        if let Some(item) = &mut slot.item {
            item.severity = severity;
            item.graph.add_living(&leak.surroundings, process, &mut self.resolver);
        }
    }

    fn slot(&mut self, process: &Process, rule: Rule, kind: Kind, test: Option<String>, stack: Arc<Stack>) -> usize {
        *self.index.entry((rule, kind, test.clone(), stack.id)).or_insert_with(|| {
            let suppressed = self.suppressions.apply(rule, test.as_deref(), &stack.frames);
            let item = Item {
                rule,
                severity: Severity::Off,
                kind,
                message: String::new(),
                count: 0,
                bytes: 0,
                test,
                origin: process.origin(),
                processes: 1,
                blamed: Told { text: String::new(), stack },
                story: Vec::new(),
                graph: Graph::default(),
                one_off: false,
                in_baseline: false,
                printed: false,
            };
            self.slots.push(Slot {
                item: Some(item),
                suppressed,
                shares: Default::default(),
                leak: Default::default(),
            });
            self.slots.len() - 1
        })
    }

    fn severity(&self, process: &Process, rule: Rule, uncertain: bool) -> Severity {
        let was_audited = process.header.as_ref().is_some_and(|header| header.audit_driver);
        self.options.severity_of_rule(rule, uncertain, was_audited)
    }

    /// By line and not by stack: a helper that leaks once for each of its callers is no singleton.
    fn mark_one_off_leaks(&mut self) {
        let line = |item: &Item| (item.kind, item.blamed.stack.location().map(source_line));
        let mut leaks: Vec<_> = (self.slots.iter_mut())
            .filter(|slot| !slot.suppressed)
            .filter_map(|slot| Some((slot.item.as_mut().filter(|item| item.rule == Rule::Leak)?, &slot.shares)))
            .collect();
        let mut totals = FxHashMap::<(Kind, Option<Frame>), FxHashMap<usize, u64>>::default();
        for (item, shares) in &leaks {
            let by_process = totals.entry(line(item)).or_default();
            for (&process, &count) in *shares {
                let total = by_process.entry(process).or_default();
                *total = total.saturating_add(count);
            }
        }
        for (item, _) in &mut leaks {
            item.one_off = totals[&line(item)].values().all(|&count| count == 1);
        }
    }
}

/// Every process of a suite says the same.
fn add_once(texts: &mut Vec<String>, text: &String) {
    if let Err(at) = texts.binary_search(text) {
        texts.insert(at, text.clone());
    }
}

impl Slot {
    fn add(&mut self, process: &Process, count: u64, bytes: u64) {
        let share = self.shares.entry(process.number).or_default();
        *share = share.saturating_add(count);
        if let Some(item) = &mut self.item {
            item.count = item.count.saturating_add(count);
            item.bytes = item.bytes.saturating_add(bytes);
        }
    }
}
