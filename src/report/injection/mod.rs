//! The report of `clsan inject`: what the runs with a failed call had and the normal run did not, merged.

mod ending;
mod giving_up;
mod merge;
mod usual;

use super::forms::Sources;
use super::model::{Injected, Injections, Item, Report};
use super::pattern::matches;
use super::process::Process;
use super::session::{Ending, Session, Verdict};
use super::stacks::Stack;
use super::words::counted;
use super::wrappers::names;
use crate::options::Options;
use crate::record::Entry;
use crate::record::injection::Injection;
use crate::record::read::{self, Reader};
use crate::rules::Rule;
use crate::sys::supervise::End;
use giving_up::Departure;
use merge::Merger;
use rustc_hash::FxHashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use usual::Usual;

/// A call stack of the normal run that can be made to fail.
pub struct Target {
    pub id: String,
    stack: Arc<Stack>,
}

impl Target {
    pub fn is_call(&self, pattern: &str) -> bool {
        matches(pattern, &self.stack.call)
    }

    pub fn is_under(&self, pattern: &str) -> bool {
        self.stack.frames.iter().flat_map(names).chain(self.stack.test.as_deref()).any(|name| matches(pattern, name))
    }

    pub fn place(&self) -> String {
        let test = self.stack.test.as_ref().map_or_else(String::new, |test| format!(", in test {test}"));
        self.stack.route() + &test
    }

    pub fn describe(&self) -> String {
        format!("{} at {}", self.stack.call, self.place())
    }
}

/// What the command knows about a run with a failed call, besides its records.
pub struct Run<'a> {
    /// Its place among the runs. The earliest tells a finding that several have.
    pub number: usize,
    pub target: &'a Target,
    pub ending: Ending,
    /// The end of what the program wrote.
    pub output: String,
    pub time_limit: Duration,
    /// The limit is so short that a run which is merely slow may reach it.
    pub is_limit_tight: bool,
}

/// Gives the command that repeats a run, and the one that debugs a process of it, from the id and that process's words.
pub type Commands<'a> = &'a dyn Fn(&str, &[String]) -> [String; 2];

pub struct Campaign {
    session: Session,
    sources: Sources,
    /// That of the normal run, without its findings.
    report: Report,
    usual: Usual,
    merger: Merger,
    processes: usize,
    counts: Injections,
    /// The targets whose runs never made the call, and those whose process ended before its leaks were judged.
    unreached: Vec<(usize, String)>,
    unjudged: Vec<(usize, String)>,
}

impl Campaign {
    /// Reads the records of the normal run.
    pub fn begin(mut session: Session, records: &Path, ending: Ending) -> (Campaign, Vec<Target>) {
        let (mut sources, end) = (Sources::default(), ending.program);
        let mut report = conclude_quietly(&mut session, records, ending, &mut sources);
        let (mut targets, mut ids, processes) = (Vec::new(), FxHashSet::default(), session.records.len());
        for (_, mut process) in std::mem::take(&mut session.records).into_values() {
            for step in std::mem::take(&mut process.injection) {
                if let Injection::CanFail { site, id } = step
                    && ids.insert(id.clone())
                {
                    targets.push(Target { id, stack: process.stack(site, &mut session.collector.resolver) });
                }
            }
        }
        let usual = Usual::of(&report, end);
        let usual_findings = report.items.iter().filter(|item| item.is_serious()).count() as u64;
        // Its verdicts and its graph are not those of the findings.
        (report.items, report.suites, report.alive_at_exit) = Default::default();
        report.incomplete.iter_mut().for_each(|reason| reason.insert_str(0, "in the normal run, "));
        let counts = Injections { stacks: targets.len() as u64, usual_findings, ..Injections::default() };
        let (merger, unreached, unjudged) = Default::default();
        (Campaign { session, sources, report, usual, merger, processes, counts, unreached, unjudged }, targets)
    }

    pub fn has_findings(&self) -> bool {
        self.merger.has_serious_findings()
    }

    /// Leaves out what a second normal run has too. The first may have taken another path, as it filled a cache.
    pub fn compare_with(&mut self, records: &Path, ending: Ending) {
        let end = ending.program;
        let report = conclude_quietly(&mut self.session, records, ending, &mut self.sources);
        let usual_findings = report.items.iter().filter(|item| item.is_serious()).count() as u64;
        self.counts.usual_findings = self.counts.usual_findings.max(usual_findings);
        self.merger.leave_out(&Usual::of(&report, end));
    }

    pub fn note_incomplete(&mut self, reason: String) {
        self.report.incomplete.push(reason);
    }

    /// Reads the records of a run with a failed call.
    pub fn add(&mut self, run: &Run, records: &Path, commands: Commands) {
        let mut problems = run.ending.incomplete.clone();
        let paths = read::find(records).unwrap_or_else(|error| {
            problems.push(format!("its records cannot be read: {error}"));
            Vec::new()
        });
        let mut readers: Vec<_> = paths.into_iter().map(Reader::new).collect();
        let mut failed: Vec<_> = readers.iter_mut().filter_map(Failed::read).collect();
        problems.extend(readers.iter().flat_map(Reader::problems));
        self.counts.runs += 1;
        if failed.is_empty() && run.ending.program == Some(End::TimedOut) {
            problems.push("the time limit came before that call".to_owned());
        } else if failed.is_empty() {
            self.unreached.push((run.number, run.target.describe()));
        } else {
            self.counts.failed_calls += 1;
        }
        // How the whole run ended is the doing of a process that did not finish, if there is one.
        failed.sort_by_key(|failed| failed.entries.contains(&Entry::End));
        for (nth, failed) in failed.into_iter().enumerate() {
            problems.extend(self.add_process(run, failed, nth == 0, commands));
        }
        let in_run = |problem| format!("in the run for {}, {problem}", run.target.describe());
        self.report.incomplete.extend(problems.into_iter().map(in_run));
    }

    /// Returns why its checking was not whole.
    fn add_process(&mut self, run: &Run, failed: Failed, ends_run: bool, commands: Commands) -> Vec<String> {
        let collector = &mut self.session.collector;
        let mut process = Process::new(self.processes);
        self.processes += 1;
        failed.entries.iter().for_each(|entry| _ = collector.take(&mut process, entry));
        let Some(failure) = process.failure().cloned() else { return Vec::new() };
        if !process.ended {
            process.facts = failed.facts;
        }
        let stack = process.stack(failure.site, &mut collector.resolver);
        let [repeat, debug] = commands(&run.target.id, &process.origin().command);
        let injected =
            Arc::new(Injected { id: run.target.id.clone(), error: failure.error.clone(), stack, repeat, debug });

        let ending = ending::Judge { run, usual: &self.usual, injected: &injected, kind: failure.kind, ends_run };
        if !ending.judge(&mut process, collector) {
            self.unjudged.push((run.number, run.target.describe()));
        }
        collector.count_facts(&process);
        let (report, mut suppressed) = collector.take_report();
        collector.forget_processes();
        let mut items = report.items;
        let leaked = usual::LeakedByLine::of(&items);
        // It says better why the program hung.
        let explains_hang = items.iter().chain(&suppressed).any(|item| item.rule == Rule::AbandonedUserEvent);
        for items in [&mut items, &mut suppressed] {
            self.usual.leave_out(items);
            items.retain(|item| !(is_unavoidable(item, &injected) || item.rule == Rule::Hang && explains_hang));
        }
        let departure = Departure::of(&mut process, &failure, &items, &mut collector.resolver);
        self.merger.add(run.number, &injected, departure, items, &suppressed, &leaked);
        self.report.weakened.extend(report.weakened);
        report.incomplete
    }

    /// Prints the report, and writes its files.
    pub fn finish(mut self, options: &Options) -> Verdict {
        let mut report = self.report;
        report.suppressed = self.merger.suppressed();
        report.items = self.merger.finish(options);
        report.weakened.sort();
        report.weakened.dedup();
        let unreached =
            listed(self.unreached, "never made the call that was to fail, as when the normal run has filled a cache");
        // Not one failure means that nothing was tested.
        if self.counts.failed_calls == 0 { &mut report.incomplete } else { &mut report.weakened }.extend(unreached);
        report
            .weakened
            .extend(listed(self.unjudged, "ended before leaks were judged, as by _exit or an unseen signal"));
        if self.counts.usual_findings > 0 {
            let findings = counted(self.counts.usual_findings, "finding is", "findings are");
            report.advice.push(format!("{findings} left out, as no call has to fail for that; see `clsan run`"));
        }
        report.injections = Some(self.counts);
        let Session { collector, baseline, .. } = &self.session;
        let report = collector.grade(report, |items| {
            baseline.as_ref().inspect(|baseline| baseline.mark(items, &mut self.sources));
        });
        self.session.publish(report, self.sources)
    }
}

fn conclude_quietly(session: &mut Session, records: &Path, ending: Ending, sources: &mut Sources) -> Report {
    let quiet = std::mem::replace(&mut session.quiet, true);
    let report = session.conclude(records, ending, sources);
    session.quiet = quiet;
    session.collector.forget_processes();
    report
}

/// The record of a process in which the call has failed, without the findings from before that.
struct Failed {
    entries: Vec<Entry>,
    facts: Vec<crate::record::Fact>,
}

impl Failed {
    fn read(reader: &mut Reader) -> Option<Failed> {
        let (mut entries, mut has_failed) = (Vec::new(), false);
        reader.read(true, |entry| {
            has_failed |= matches!(entry, Entry::Injection(Injection::Failed(_)));
            if has_failed || !matches!(entry, Entry::Finding { .. }) {
                entries.push(entry);
            }
        });
        has_failed.then(|| Failed { entries, facts: reader.live().map(|live| live.facts).unwrap_or_default() })
    }
}

/// A program has no other way to end a mapping.
fn is_unavoidable(item: &Item, injected: &Injected) -> bool {
    injected.stack.call.contains("Unmap") && matches!(item.rule, Rule::ReleaseWhileMapped | Rule::UseWhileMapped)
}

/// "3 runs WHAT: that for clFoo at a.c:1, and others".
fn listed(runs: Vec<(usize, String)>, what: &str) -> Option<String> {
    let (_, first) = runs.iter().min()?;
    let count = runs.iter().map(|(number, _)| number).collect::<FxHashSet<_>>().len() as u64;
    Some(format!("{} {what}; the first was for {first}", counted(count, "run", "runs")))
}
