//! The command's report: reads a folder of records, while they grow too, and writes every form asked for.

use super::baseline::Baseline;
use super::collect::Collector;
use super::forms::{self, Sources};
use super::model::Report;
use super::process::Process;
use super::summary::Console;
use super::suppress::{self, Suppressions};
use super::text::Style;
use super::timeline::Timeline;
use super::words::visible;
use crate::options::Options;
use crate::record::read::Reader;
use crate::record::{EXTENSION, Entry, Fact};
use crate::rules::Severity;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The flags that `clsan run` and `clsan report` share.
#[derive(clap::Args, Default)]
pub struct Outputs {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write the report as one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write the report as SARIF 2.1.0
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Write the objects alive at exit, and those around each finding, as a Graphviz graph
    #[arg(long, value_name = "FILE")]
    pub dot: Option<PathBuf>,
    /// Write the same graph as JSON
    #[arg(long, value_name = "FILE")]
    pub graph: Option<PathBuf>,
    /// Write a suppression file that silences this run's errors and warnings
    #[arg(long, value_name = "FILE")]
    pub gen_suppressions: Option<PathBuf>,
    /// Fail only on findings that this earlier JSON report does not have
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
}

pub struct Session {
    outputs: Outputs,
    quiet: bool,
    baseline: Option<Baseline>,
    collector: Collector,
    console: Console,
    timeline: Timeline,
    records: BTreeMap<OsString, (Reader, Process)>,
}

/// What the launcher knows about the run, and the records do not.
#[derive(Default)]
pub struct Ending {
    pub timed_out: bool,
    /// More reasons why checking was not whole, such as a loader that ignores layers.
    pub incomplete: Vec<String>,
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
        let file = |path: &Option<PathBuf>| path.as_ref()?.metadata().ok().map(|file| (file.dev(), file.ino()));
        if file(&options.suppressions).is_some_and(|in_use| file(&outputs.gen_suppressions) == Some(in_use)) {
            return Err("--gen-suppressions would overwrite the suppression file in use; name another file".to_owned());
        }
        let collector = Collector::new(options, suppressions);
        let baseline = outputs.baseline.as_ref().map(|path| Baseline::load(path, collector.resolver.wrappers.clone()));
        Ok(Session {
            quiet: options.quiet,
            baseline: baseline.transpose()?,
            collector,
            console: Console::new(Style::new(options.colour, io::stderr().is_terminal())),
            timeline: Timeline::default(),
            records: BTreeMap::new(),
            outputs,
        })
    }

    /// Reads what the records in `folder` have gained, and prints the new findings on stderr.
    pub fn poll(&mut self, folder: &Path) {
        // `finish` reports a folder that stays unreadable.
        let _ = self.discover(folder);
        self.read(false);
    }

    /// Reads the rest, prints what has not been printed and the summary, and writes the files.
    /// A folder without records is incomplete, never clean.
    pub fn finish(mut self, folder: &Path, ending: Ending) -> Verdict {
        let mut report = self.conclude(folder, ending);
        let mut sources = Sources::default();
        if let Some(baseline) = self.baseline.take() {
            baseline.mark(&mut report.items, &mut sources);
            report.has_baseline = true;
        }
        // The files come first, as a closed or stalled stderr must not cost them.
        let failures = self.write_files(&report, &mut sources);
        if self.quiet {
            print(&self.console.incomplete(&report));
        } else {
            print(&self.console.remainder(&mut report));
            print(&(self.console.unused_suppressions(&report) + &self.console.incomplete(&report)));
            print(&self.console.summary(&report));
        }
        print(&failures);
        Verdict {
            errors: report.count(Severity::Error) > 0,
            incomplete: !report.incomplete.is_empty(),
            output_failed: !failures.is_empty(),
        }
    }

    fn discover(&mut self, folder: &Path) -> io::Result<()> {
        if folder.is_file() {
            self.add_record(folder.to_owned());
            return Ok(());
        }
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                self.add_record(path);
            }
        }
        Ok(())
    }

    fn add_record(&mut self, path: PathBuf) {
        let (name, number) = (path.file_name().unwrap_or_default().to_owned(), self.records.len());
        self.records.entry(name).or_insert_with(|| (Reader::new(path), Process::new(number)));
        self.console.style.names_processes = self.records.len() > 1;
    }

    /// Until the `last` read, a record that has ended is not even looked at.
    fn read(&mut self, last: bool) {
        for (reader, process) in self.records.values_mut().filter(|(_, process)| last || !process.ended) {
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
        }
    }

    fn conclude(&mut self, folder: &Path, ending: Ending) -> Report {
        let mut reasons = ending.incomplete;
        if ending.timed_out {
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
        for ((reader, process), live) in self.records.values_mut().zip(live) {
            reasons.extend(reader.problems());
            if !process.ended && process.header.is_some() {
                self.collector.take_last_words(process);
                let knows_census =
                    live.as_ref().is_some_and(|live| live.is_whole && !live.facts.contains(&Fact::Unrecorded));
                if let Some(live) = live {
                    process.facts = live.facts;
                }
                let state = process.unfinished(&mut self.collector.resolver);
                if !state.census.is_empty() {
                    reasons.push(format!(
                        "{} owned objects and did not finish, so its leaks were not judged",
                        state.origin
                    ));
                } else if !knows_census {
                    reasons.push(format!("the record of {} stops before its leaks were judged", state.origin));
                }
                if !state.census.is_empty() || !state.calls.is_empty() || !state.unset_events.is_empty() {
                    self.collector.report.alive_at_exit.add_census(&state.census);
                    self.collector.report.unfinished.push(state);
                }
            }
            self.collector.count_facts(process);
        }
        let mut report = self.collector.finish();
        report.incomplete.splice(..0, reasons);
        report
    }

    /// Returns a message for each file that could not be written.
    fn write_files(&mut self, report: &Report, sources: &mut Sources) -> String {
        let mut failures = String::new();
        let mut write = |path: &Option<PathBuf>, render: &mut dyn FnMut() -> String| {
            if let Some(path) = path
                && let Err(error) = std::fs::write(path, render())
            {
                failures += &format!("clsan: cannot write {}: {error}\n", visible(&path.display().to_string()));
            }
        };
        let outputs = &self.outputs;
        write(&outputs.json, &mut || forms::json::render(report, sources));
        write(&outputs.html, &mut || forms::html::render(report, &mut self.timeline, sources));
        write(&outputs.junit, &mut || forms::junit::render(report));
        write(&outputs.sarif, &mut || forms::sarif::render(report, &self.collector.resolver.wrappers, sources));
        write(&outputs.dot, &mut || forms::graphs::dot(report));
        write(&outputs.graph, &mut || forms::graphs::json(report));
        write(&outputs.gen_suppressions, &mut || suppress::generate(report));
        failures
    }
}

/// One write, so that the program's own output does not land inside a finding. `eprint!` would panic on a closed pipe.
fn print(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
