//! The command's report: reads a folder of records, while they grow too, and writes every form asked for.

use super::baseline::Baseline;
use super::collect::Collector;
use super::files::Outputs;
use super::forms::Sources;
use super::long_waits::LongWaits;
use super::model::{Checked, Report};
use super::preview;
use super::process::{Preview, Process};
use super::suites::{Suite, Suites};
use super::summary::Console;
use super::suppress::Suppressions;
use super::text::Style;
use super::timeline::Timeline;
use super::unfinished::Unfinished;
use crate::options::{Inject, Options};
use crate::record::lending::OpenFiles;
use crate::record::read::{self, Live, Reader};
use crate::record::{Entry, Fact, Fate, verdicts};
use crate::rules::Severity;
use crate::sys::supervise::End;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

pub struct Session {
    outputs: Outputs,
    pub(super) quiet: bool,
    /// The call stack that the option `inject` names.
    to_fail: Option<String>,
    pub(super) baseline: Option<Baseline>,
    pub(super) collector: Collector,
    console: Console,
    timeline: Timeline,
    long_waits: LongWaits,
    pub(super) records: BTreeMap<PathBuf, (Reader, Process)>,
    open_files: OpenFiles,
    /// The program and its arguments, unless this is a later report.
    launched: Option<Vec<String>>,
}

/// What the launcher knows about the run, and the records do not.
#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    /// `None` in a later report.
    pub program: Option<End>,
    /// More reasons why checking was not whole, such as a loader that ignores layers.
    pub incomplete: Vec<String>,
    /// The processes that still run.
    pub survivors: Vec<u32>,
}

/// What becomes of a process that ended outside any OpenCL call, before its leaks were judged.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Accept,
    /// The run is incomplete, and the reason names the flag that accepts it.
    Offer,
    /// After a time limit or a crash the census is what the user needs.
    Refuse,
}

pub struct Verdict {
    pub errors: bool,
    pub incomplete: bool,
    /// An output file could not be written; the message has been printed.
    pub output_failed: bool,
}

impl Session {
    /// Fails before the program runs if the suppressions or the baseline are unusable.
    pub fn new(options: &Options, outputs: Outputs) -> Result<Session, String> {
        let (suppressions, problems) = Suppressions::load(options.suppressions.as_deref());
        if !problems.is_empty() {
            return Err(problems.join("\n"));
        }
        let collector = Collector::new(options, suppressions);
        let baseline = outputs.baseline.as_ref().map(|path| Baseline::load(path, collector.resolver.wrappers.clone()));
        Ok(Session {
            quiet: options.quiet,
            to_fail: if let Some(Inject::Fail(id)) = &options.inject { Some(id.clone()) } else { None },
            baseline: baseline.transpose()?,
            collector,
            console: Console::new(Style::new(options.colour, io::stderr().is_terminal())),
            timeline: Timeline::default(),
            long_waits: LongWaits::default(),
            records: BTreeMap::new(),
            open_files: OpenFiles::default(),
            launched: None,
            outputs,
        })
    }

    /// Takes in the records among `open_files` too, whatever becomes of their folder.
    pub fn reading_through(self, open_files: OpenFiles) -> Session {
        Session { open_files, ..self }
    }

    /// Reports the conformance suites that `command` starts, and processes that end badly, as they end.
    pub fn following(self, command: &[OsString]) -> Session {
        Session { launched: Some(command.iter().map(|word| word.to_string_lossy().into_owned()).collect()), ..self }
    }

    /// Reads what the records in `folder` have gained, and prints the new findings on stderr.
    pub fn poll(&mut self, folder: &Path) {
        // `finish` reports a folder that stays unreadable.
        let _ = self.discover(folder);
        self.read(false);
        if !self.quiet && self.long_waits.is_due() {
            for (reader, process) in self.records.values_mut().filter(|(_, process)| !process.ended) {
                let facts = reader.live().map(|live| live.facts).unwrap_or_default();
                print(&self.long_waits.look(process, &facts, &mut self.collector.resolver, self.console.style));
            }
        }
    }

    /// Reads the rest, prints what has not been printed and the summary, and writes the files.
    /// A folder without records is incomplete, never clean.
    pub fn finish(mut self, folder: &Path, ending: Ending) -> Verdict {
        let mut sources = Sources::default();
        let report = self.conclude(folder, ending, &mut sources);
        self.publish(report, sources)
    }

    /// Writes the files, and prints what has not been printed and the summary.
    pub(super) fn publish(mut self, mut report: Report, mut sources: Sources) -> Verdict {
        // The files come first, as a closed or stalled stderr must not cost them.
        let failures = self.outputs.write(&report, &mut self.timeline, &self.collector.resolver.wrappers, &mut sources);
        if self.quiet {
            print(&self.console.gaps(&report));
        } else {
            self.console.remainder(&mut report, print);
            print(&(self.console.unused_suppressions(&report) + &self.console.gaps(&report)));
            print(&self.console.summary(&report));
        }
        failures.iter().for_each(|failure| print(&format!("clsan: {failure}\n")));
        Verdict {
            errors: report.count(Severity::Error) > 0,
            incomplete: !report.incomplete.is_empty(),
            output_failed: !failures.is_empty(),
        }
    }

    fn discover(&mut self, folder: &Path) -> io::Result<()> {
        let lent = self.open_files.paths().into_iter().filter(|path| read::is_record(path));
        let (found, outcome) = match read::find(folder) {
            Ok(found) => (found, Ok(())),
            // The command has every record open, and would have made the folder again for another.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.open_files.paths().is_empty() => {
                (Vec::new(), Ok(()))
            }
            Err(error) => (Vec::new(), Err(error)),
        };
        for path in found.into_iter().chain(lent) {
            let process = Process::new(self.records.len());
            self.records
                .entry(path)
                .or_insert_with_key(|path| (Reader::through(path.clone(), self.open_files.clone()), process));
        }
        self.console.style.names_processes = self.records.len() > 1;
        outcome
    }

    /// Until the `last` read, a record that has ended is not even looked at. It may be gone by then.
    fn read(&mut self, last: bool) {
        for (reader, process) in self.records.values_mut() {
            if process.ended && !(last && reader.exists()) {
                continue;
            }
            reader.read(last, |entry| {
                if let (Entry::Sample { millis, tallies }, Some(_)) = (&entry, &self.outputs.html) {
                    self.timeline.add(*millis, tallies, process, &mut self.collector.resolver);
                }
                if let Some(item) = self.collector.take(process, &entry)
                    && !self.quiet
                    && !self.baseline.as_ref().is_some_and(|baseline| baseline.may_know(item))
                {
                    print(&self.console.once(item));
                }
            });
            if (process.ended || process.fate.is_some()) && process.preview == Preview::Undecided {
                let is_child = self.launched.as_ref().is_some_and(|launched| *launched != process.origin().command);
                let (collector, console) = (&mut self.collector, &mut self.console);
                let text = || preview::of_ended(process, reader, collector, console, self.baseline.is_some());
                let text = (is_child && !self.quiet).then(text).flatten();
                process.preview = if text.is_some() { Preview::Printed } else { Preview::Omitted };
                print(&text.unwrap_or_default());
            }
            if process.ended {
                reader.close_files();
            }
        }
    }

    pub(super) fn conclude(&mut self, folder: &Path, ending: Ending, sources: &mut Sources) -> Report {
        let mut reasons = ending.incomplete;
        if ending.program == Some(End::TimedOut) {
            reasons.push("the run was stopped at its time limit".to_owned());
        }
        match self.discover(folder) {
            Err(error) => reasons.push(format!("the records in {} cannot be read: {error}", folder.display())),
            Ok(()) if self.records.is_empty() => {
                reasons.push("there is no record: the layer loaded in no process, so nothing was checked".to_owned());
            }
            Ok(()) => {}
        }
        // Before the last read: a process that still runs may name new sites, or end and remove its .live file.
        let live: Vec<_> = self.records.values().map(|(reader, _)| reader.live()).collect();
        self.read(true);
        let policy = match (ending.program, self.outputs.allow_unfinished) {
            (None | Some(End::Exited(_)), true) => Policy::Accept,
            (Some(End::Exited(_)), false) => Policy::Offer,
            _ => Policy::Refuse,
        };
        let mut suites = Suites::default();
        for ((reader, process), live) in self.records.values_mut().zip(live) {
            reasons.extend(reader.problems());
            self.collector.report.lacks_findings |= process.header.is_none();
            let known = self.collector.report.unfinished.len();
            if (!process.ended || process.fate.is_some()) && process.header.is_some() {
                reasons.extend(take_unfinished(&mut self.collector, process, live, policy));
            }
            let running = self.collector.report.unfinished.get(known).and_then(Unfinished::test);
            let running = running.map(|(test, _)| test.to_owned());
            if !process.ended && !ending.survivors.contains(&process.origin().pid) {
                self.collector.take_deadlocks(process, matches!(ending.program, Some(End::Exited(_))));
            }
            let suite = suite_of(process, running, &mut self.collector, self.outputs.junit.is_some());
            suites.all.extend(suite.map(|suite| (process.number, suite)));
            self.collector.count_facts(process);
        }
        if let Some(id) = &self.to_fail
            && self.records.values().all(|(_, process)| process.failure().is_none())
        {
            reasons.push(format!("no call came from {id}, so none failed; ids change when the program is rebuilt"));
        }
        let mut report = self.collector.finish_against(|items| {
            self.baseline.as_ref().inspect(|baseline| baseline.mark(items, sources));
        });
        let programs: BTreeSet<_> = self.records.values().map(|(_, process)| &process.program).collect();
        suites.are_named = programs.len() > 1 || suites.have_verdicts();
        report.suites = suites;
        report.has_baseline = self.baseline.is_some();
        report.incomplete.splice(..0, reasons);
        judge_work(&mut report, self.outputs.require_work);
        report
    }
}

/// `running` is the test in which the process stopped. Only a form that `lists_all` tests pays for finding them.
fn suite_of(process: &Process, running: Option<String>, collector: &mut Collector, lists_all: bool) -> Option<Suite> {
    let mut tests: BTreeMap<_, _> =
        process.verdicts.iter().map(|(test, &verdict)| (test.clone(), Some(verdict))).collect();
    if tests.is_empty() {
        let is_conformance_suite = process.is_conformance_suite();
        if lists_all {
            tests.extend(process.tests(&mut collector.resolver).into_iter().map(|test| (test, None)));
        }
        tests.extend(running.filter(|_| is_conformance_suite).map(|test| (test, Some(verdicts::Verdict::Unfinished))));
    }
    (!tests.is_empty()).then(|| Suite { origin: process.origin(), name: process.program.clone(), tests })
}

/// Takes in the last state of a process whose leaks were not judged. Returns why that makes the run incomplete.
fn take_unfinished(
    collector: &mut Collector,
    process: &mut Process,
    live: Option<Live>,
    policy: Policy,
) -> Option<String> {
    let knows_census = live.as_ref().is_some_and(|live| live.is_whole && !live.facts.contains(&Fact::Unrecorded));
    if !process.ended {
        collector.take_last_words(process);
        process.facts = live.map_or_else(|| std::mem::take(&mut process.facts), |live| live.facts);
        collector.report.lacks_findings |= !knows_census;
    }
    let mut state = Unfinished::of(process, &process.facts.clone(), &mut collector.resolver);
    state.printed = process.preview == Preview::Printed;
    collector.report.alive_at_exit.add_census(&state.census);
    let (origin, is_acceptable) = (&state.origin, knows_census && state.calls.is_empty() && state.crash.is_none());
    let reason = if process.fate == Some(Fate::TimedOut) {
        Some(format!("{origin} {}", state.how_it_ended()))
    } else if process.ended {
        None
    } else if policy == Policy::Accept && is_acceptable {
        collector.take_census(process, &state.census);
        collector.report.accepted_processes += 1;
        return None;
    } else if knows_census {
        let is_curable = is_acceptable && policy == Policy::Offer;
        let cure = if process.is_conformance_suite() && state.crash.is_none() {
            "; if it crashed, --crash-stack shows where"
        } else if is_curable {
            "; --allow-unfinished accepts a worker that ends so"
        } else {
            ""
        };
        let reason = format!("{origin} owned objects and did not finish, so its leaks were not judged{cure}");
        (!state.census.is_empty()).then_some(reason)
    } else {
        Some(format!(
            "the record of {origin} stops before its leaks were judged; any later findings went to its stderr"
        ))
    };
    if state.is_remarkable() || policy == Policy::Refuse && !state.last_calls.is_empty() {
        collector.report.unfinished.push(state);
    }
    reason
}

/// A program that finds no device often falls back to the CPU, and passes.
fn judge_work(report: &mut Report, is_required: bool) {
    match report.checked() {
        None if is_required => {
            report
                .incomplete
                .push("--require-work needs the number of commands, which an older record lacks".to_owned());
        }
        Some(Checked { commands: 0, .. }) if is_required => {
            report.incomplete.push("no command was enqueued, and --require-work needs one".to_owned());
        }
        Some(Checked { contexts: 0, .. }) if report.processes > 0 => report.advice.push(
            "no context was created, so nothing was checked: the program may have found no device; \
             --require-work makes such a run fail"
                .to_owned(),
        ),
        _ => {}
    }
}

/// One write, so that the program's own output does not land inside a finding. `eprint!` would panic on a closed pipe.
fn print(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
