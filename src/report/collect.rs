//! Merges the entries of any number of records into one report.

use super::graph::Graph;
use super::leaks::LeakSum;
use super::model::{Item, Reach, Report, Share, Told};
use super::process::Process;
use super::stacks::{Resolver, Stack, source_line};
use super::suppress::Suppressions;
use super::unfinished::Alive;
use super::words::file_name;
use crate::options::{Leaks, Options};
use crate::record::injection::{Failure, Injection};
use crate::record::{Entry, Fact, Fate};
use crate::rules::{BlockedWait, Finding, Kind, Leak, Rule, Severity};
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
    index: FxHashMap<(Subject, usize, Vec<usize>), usize>,
}

/// Findings are one item if they share this, their source lines, and the suppressions that match them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Subject {
    rule: Rule,
    kind: Kind,
    test: Option<String>,
    is_of_census: bool,
}

struct Slot {
    /// Taken by `finish`.
    item: Option<Item>,
    /// The suppressions that match it.
    hidden_by: Vec<usize>,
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
                process.program = header.command.first().map_or("", |program| file_name(program)).into();
                self.report.processes += 1;
                self.report.lacks_counts |= !header.counts_checked;
            }
            // An id keeps its first meaning, or the report would depend on when a form first asked for it.
            Entry::Module(module) => _ = process.modules.entry(module.id).or_insert_with(|| module.clone()),
            Entry::Site(site) => _ = process.sites.entry(site.id).or_insert_with(|| site.clone()),
            Entry::Finding { id, finding, .. } => {
                let at = self.add_finding(process, finding);
                process.findings.insert(*id, (at, finding.count));
                let slot = &mut self.slots[at];
                return slot.item.as_mut().filter(|item| slot.hidden_by.is_empty() && item.severity != Severity::Off);
            }
            Entry::Exiting(findings) => process.unless_ended = findings.clone(),
            Entry::Leak(leak) => self.add_leak(process, leak),
            Entry::Picture(picture) => self.report.alive_at_exit.add(picture, process, &mut self.resolver),
            Entry::Fact(fact) => process.facts.push(*fact),
            Entry::Incomplete(reason) => self.report.incomplete.push(format!("{}: {reason}", process.origin())),
            Entry::End => process.ended = true,
            Entry::Fate(fate) => process.fate = Some(fate.clone()),
            Entry::Verdicts(verdicts) => process.verdicts = verdicts.clone(),
            Entry::Weakened(how) => add_once(&mut self.report.weakened, how),
            Entry::Advice(text) => add_once(&mut self.report.advice, text),
            Entry::Injection(step) => self.add_injection(process, step),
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

    /// For a process that ended before its leaks were judged. One that crashed, or in a run that
    /// `has_exited` by itself, might yet have set the events.
    pub fn take_deadlocks(&mut self, process: &mut Process, has_exited: bool) {
        let is_uncertain = match process.fate {
            Some(Fate::Crashed(_)) => true,
            Some(Fate::TimedOut) => false,
            _ => has_exited,
        };
        for wait in BlockedWait::among(&process.facts.clone()) {
            self.add_finding(process, &wait.finding(is_uncertain));
        }
    }

    /// For a process that was allowed not to finish.
    pub fn take_census(&mut self, process: &mut Process, census: &[Alive]) {
        let severity = self.options.severity_of_rule(Rule::Leak, false, false);
        for &Alive { kind, count, bytes, ref stack } in census {
            let subject = Subject { rule: Rule::Leak, kind, test: stack.test.clone(), is_of_census: true };
            let at = self.add(process, subject, stack, count, bytes);
            if let Some(item) = &mut self.slots[at].item {
                item.severity = severity;
            }
        }
    }

    /// Applies the counts among a process's facts. Call it once, when they are final.
    pub fn count_facts(&mut self, process: &Process) {
        let mut counted = FxHashSet::default();
        for fact in process.facts.iter().rev() {
            match *fact {
                Fact::Skipped { count } => self.report.skipped_calls = self.report.skipped_calls.saturating_add(count),
                Fact::Checked { contexts, objects, commands } => {
                    let sum = &mut self.report.checked;
                    sum.contexts = sum.contexts.saturating_add(contexts);
                    sum.objects = sum.objects.saturating_add(objects);
                    sum.commands = sum.commands.saturating_add(commands);
                }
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

    /// Gives `visit` those items of a process that has ended which the rest of the run cannot excuse.
    pub fn preview(&mut self, process: &Process, mut visit: impl FnMut(&mut Item)) {
        for &at in &process.items {
            let Slot { item: Some(item), hidden_by, leak } = &mut self.slots[at] else { continue };
            if item.rule == Rule::Leak {
                leak.tell(item);
            }
            let may_be_note = item.reach.is_kept() && self.options.leaks == Leaks::Lost
                || item.rule == Rule::Leak && self.options.allow_one_off_leaks;
            if hidden_by.is_empty() && item.is_serious() && !may_be_note {
                visit(item);
            }
        }
    }

    /// Findings that arrive later start afresh.
    pub fn finish(&mut self) -> Report {
        self.finish_against(|_| {})
    }

    /// `baseline` marks the items before their severities are final.
    pub fn finish_against(&mut self, baseline: impl FnOnce(&mut [Item])) -> Report {
        let (mut report, suppressed) = self.take_report();
        report.suppressed = suppressed.len() as u64;
        self.grade(report, baseline)
    }

    /// What has come since the last call, and apart from it the items that are suppressed.
    pub fn take_report(&mut self) -> (Report, Vec<Item>) {
        self.apply_limits_of_suppressions();
        self.index.clear();
        let (mut report, mut suppressed) = (std::mem::take(&mut self.report), Vec::new());
        for slot in &mut self.slots {
            let Some(mut item) = slot.item.take().filter(|item| item.severity != Severity::Off) else { continue };
            item.processes = item.shares.iter().map(|share| share.process).collect::<FxHashSet<_>>().len() as u64;
            if item.rule == Rule::Leak {
                slot.leak.tell(&mut item);
            }
            if slot.hidden_by.is_empty() { report.items.push(item) } else { suppressed.push(item) }
        }
        (report, suppressed)
    }

    /// After `take_report`, when no process will have another entry.
    #[cfg(feature = "cli")]
    pub fn forget_processes(&mut self) {
        self.slots.clear();
    }

    /// Adds a finding that is in no record. The caller gives it its words.
    #[cfg(feature = "cli")]
    pub fn add_of_process(
        &mut self,
        process: &mut Process,
        rule: Rule,
        kind: Kind,
        stack: &Arc<Stack>,
        is_uncertain: bool,
    ) -> Option<&mut Item> {
        let at = self.add(process, Subject { rule, kind, test: stack.test.clone(), is_of_census: false }, stack, 1, 0);
        let severity = self.options.severity_of_rule(rule, is_uncertain, process.was_audited());
        let item = self.slots[at].item.as_mut()?;
        item.severity = severity;
        Some(item)
    }

    /// Gives the items their final severities and their order.
    pub fn grade(&self, mut report: Report, baseline: impl FnOnce(&mut [Item])) -> Report {
        mark_one_off_leaks(&mut report.items);
        sort(&mut report.items);
        baseline(&mut report.items);
        for item in &mut report.items {
            let is_accepted =
                item.reach == Reach::Unfinished || item.reach == Reach::Kept && self.options.leaks == Leaks::Lost;
            if is_accepted && item.rise.is_none() || item.one_off && self.options.allow_one_off_leaks {
                item.severity = Severity::Note;
            }
            item.story.extend(item.rise.clone().map(|text| Told { text, stack: Arc::default() }));
        }
        report.items.sort_by_key(|item| Reverse(item.severity));
        report.advice.extend(self.resolver.advice_on_missing_files());
        report.unused_suppressions = self.suppressions.unused();
        report
    }

    /// A line that matches more objects in one process than its `max` hides none, and one for kept objects hides no lost one.
    fn apply_limits_of_suppressions(&mut self) {
        let (mut matched, mut exceeded) = (FxHashMap::<_, u64>::default(), FxHashSet::default());
        for slot in self.slots.iter_mut().filter(|slot| slot.leak.is_lost()) {
            slot.hidden_by.retain(|&line| !self.suppressions.get(line).is_for_kept);
        }
        for slot in &self.slots {
            let shares = || slot.item.iter().flat_map(|item| &item.shares);
            for (line, share) in slot.hidden_by.iter().flat_map(|&line| shares().map(move |share| (line, share))) {
                let Some(limit) = self.suppressions.get(line).limit else { continue };
                let count = matched.entry((line, share.process)).or_default();
                *count = count.saturating_add(share.count);
                exceeded.extend((*count > limit).then_some(line));
            }
        }
        for slot in &mut self.slots {
            let first = slot.hidden_by.first().map(|&line| self.suppressions.get(line));
            slot.hidden_by.retain(|line| !exceeded.contains(line));
            if let (Some(item), Some(first), []) = (&mut slot.item, first, &slot.hidden_by[..]) {
                let (line, limit) = (first.line, first.limit.unwrap_or_default());
                item.rise = Some(format!("line {line} of the suppression file allows {}", item.kind.counted(limit)));
            }
        }
    }

    fn add_finding(&mut self, process: &mut Process, finding: &Finding) -> usize {
        let stack = process.stack(finding.blamed.site, &mut self.resolver);
        let test = process.test(&stack, &finding.witnesses, &mut self.resolver);
        let subject = Subject { rule: finding.rule, kind: finding.kind, test, is_of_census: false };
        let at = self.add(process, subject, &stack, finding.count, finding.bytes);
        let severity = self.options.severity_of(finding, process.was_audited());
        let slot = &mut self.slots[at];
        // A certain occurrence outranks an uncertain one from the same line, and is told instead.
        if let Some(item) = slot.item.as_mut().filter(|item| severity > item.severity) {
            (item.severity, item.printed, item.origin) = (severity, false, process.origin());
            (item.message, item.handle) = (finding.message.clone(), finding.handle);
            item.blamed = Told { text: finding.blamed.text.clone(), stack };
            item.story = finding.story.iter().map(|step| process.told(step, &mut self.resolver)).collect();
            let commands = finding.unordered.iter().flatten();
            item.unordered =
                commands.map(|command| (command.clone(), process.stack(command.site, &mut self.resolver))).collect();
            item.graph = Graph::default();
            item.graph.add(&finding.surroundings, process, &mut self.resolver);
        }
        at
    }

    fn add_injection(&mut self, process: &mut Process, step: &Injection) {
        if let Injection::Failed(Failure { site, error, .. }) = step {
            let stack = process.stack(*site, &mut self.resolver);
            let hint = format!("{} at {} was made to return {error}", stack.call, stack.route());
            add_once(&mut self.report.advice, &hint);
        }
        process.injection.push(step.clone());
    }

    fn add_leak(&mut self, process: &mut Process, leak: &Leak) {
        let stack = process.stack(leak.site, &mut self.resolver);
        let test = process.test(&stack, &leak.witnesses, &mut self.resolver);
        let test = test.or_else(|| process.retaining_test(&stack, &leak.retains, &mut self.resolver));
        let subject = Subject { rule: Rule::Leak, kind: leak.kind, test, is_of_census: false };
        let at = self.add(process, subject, &stack, leak.count, leak.bytes);
        let severity = self.options.severity_of_rule(Rule::Leak, false, false);
        let slot = &mut self.slots[at];
        slot.leak.add(leak, process, &mut self.resolver);
        if let Some(item) = &mut slot.item {
            item.severity = severity;
            item.graph.add_living(&leak.surroundings, process, &mut self.resolver);
        }
    }

    /// Counts objects or occurrences, and returns the slot that they went into.
    fn add(&mut self, process: &mut Process, subject: Subject, stack: &Arc<Stack>, count: u64, bytes: u64) -> usize {
        let hidden_by = self.suppressions.matching(subject.rule, subject.kind, subject.test.as_deref(), &stack.frames);
        let at = *self.index.entry((subject.clone(), stack.id, hidden_by.clone())).or_insert_with(|| {
            let item = Item::new(subject.rule, subject.kind, subject.test, process.origin(), stack.clone());
            self.slots.push(Slot { item: Some(item), hidden_by, leak: LeakSum::default() });
            self.slots.len() - 1
        });
        process.items.insert(at);
        if let Some(item) = &mut self.slots[at].item {
            item.count = item.count.saturating_add(count);
            item.bytes = item.bytes.saturating_add(bytes);
            let (stack, program) = (stack.clone(), process.program.clone());
            item.shares.push(Share { stack, process: process.number, program, count, bytes });
        }
        at
    }
}

/// By line and not by stack: a helper that leaks once for each of its callers is no singleton.
fn mark_one_off_leaks(items: &mut [Item]) {
    let line = |item: &Item| (item.kind, item.blamed.stack.location().map(source_line));
    let mut leaks: Vec<_> = items.iter_mut().filter(|item| item.rule == Rule::Leak).collect();
    let mut totals = FxHashMap::<(Kind, Option<Frame>), FxHashMap<usize, u64>>::default();
    for item in &leaks {
        let by_process = totals.entry(line(item)).or_default();
        for share in &item.shares {
            let total = by_process.entry(share.process).or_default();
            *total = total.saturating_add(share.count);
        }
    }
    totals.retain(|_, by_process| by_process.values().all(|&count| count == 1));
    for item in &mut leaks {
        item.one_off = totals.contains_key(&line(item));
    }
}

/// By content alone, so that the order does not depend on which process was read first.
fn sort(items: &mut [Item]) {
    items.sort_by_cached_key(|item| {
        let leak = (item.rule == Rule::Leak).then_some((item.reach, item.one_off, Reverse((item.count, item.bytes))));
        let line = item.location().map(|frame| (frame.file.clone(), frame.line, frame.offset));
        let stack: Vec<_> = item.blamed.stack.frames.iter().map(source_line).collect();
        (leak, item.test.clone(), line, item.rule, item.kind, stack)
    });
}

/// Every process of a suite says the same.
fn add_once(texts: &mut Vec<String>, text: &String) {
    if let Err(at) = texts.binary_search(text) {
        texts.insert(at, text.clone());
    }
}
