//! The flags that name a report's files, and the writing of them.

use super::destination::{Destination, Named, refuse_clashes};
use super::forms::{self, Sources};
use super::model::Report;
use super::suppress_narrowly;
use super::timeline::Timeline;
use super::wrappers::Wrappers;
use crate::options::Options;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The flags that `clsan run` and `clsan report` share.
#[derive(clap::Args, Default)]
pub struct Outputs {
    /// Write the report as JSON. For every form, - is standard output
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
    /// Count the run as incomplete (status 24) if no command was enqueued, as when the program found no device
    #[arg(long)]
    pub require_work: bool,
    /// Accept processes that end by _exit or a signal outside any OpenCL call, as Python's multiprocessing workers do.
    /// What they owned becomes notes
    #[arg(long)]
    pub allow_unfinished: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Json,
    Html,
    Junit,
    Sarif,
    Dot,
    Graph,
    Suppressions,
}

impl Outputs {
    fn wanted(&self) -> impl Iterator<Item = (Form, Named<'_>)> {
        let all = [
            (Form::Json, "--json", &self.json),
            (Form::Html, "--html", &self.html),
            (Form::Junit, "--junit", &self.junit),
            (Form::Sarif, "--sarif", &self.sarif),
            (Form::Dot, "--dot", &self.dot),
            (Form::Graph, "--graph", &self.graph),
            (Form::Suppressions, "--gen-suppressions", &self.gen_suppressions),
        ];
        all.into_iter().filter_map(|(form, flag, path)| Some((form, (flag, path.as_deref()?))))
    }

    /// `outputs` and `inputs` are the other files of the command.
    pub fn refuse_clashes(&self, options: &Options, outputs: &[Named], inputs: &[Named]) -> Result<(), String> {
        fn named<'a>(what: &'a str, path: Option<&'a Path>) -> Option<Named<'a>> {
            path.map(|path| (what, path))
        }
        let mut outputs: Vec<_> = self.wanted().map(|(_, named)| named).chain(outputs.iter().copied()).collect();
        let suppressions = named("the suppression file in use", options.suppressions.as_deref());
        refuse_clashes(&outputs, &inputs.iter().copied().chain(suppressions).collect::<Vec<_>>())?;
        // The JSON report is the next baseline.
        outputs.retain(|(flag, _)| *flag != "--json");
        refuse_clashes(&outputs, named("the baseline", self.baseline.as_deref()).as_slice())
    }

    pub fn check_writable(&self) -> Result<(), String> {
        self.wanted().try_for_each(|(_, (_, path))| Destination(path).check())
    }

    /// Returns a message for each file that could not be written.
    pub(super) fn write(
        &self,
        report: &Report,
        timeline: &mut Timeline,
        wrappers: &Wrappers,
        sources: &mut Sources,
    ) -> Vec<String> {
        let mut render = |form, out: &mut dyn Write| match form {
            Form::Json => forms::json::write(out, report, sources),
            Form::Html => forms::html::write(out, report, timeline, sources),
            Form::Junit => forms::junit::write(out, report),
            Form::Sarif => forms::sarif::write(out, report, wrappers, sources),
            Form::Dot => forms::graphs::write_dot(out, report),
            Form::Graph => forms::graphs::write_json(out, report),
            Form::Suppressions => suppress_narrowly::write(out, report),
        };
        self.wanted().filter_map(|(form, (_, path))| Destination(path).write(|out| render(form, out)).err()).collect()
    }
}
