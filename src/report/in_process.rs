//! The report of one process, printed from inside it, for runs without the command.

use super::collect::Collector;
use super::model::Told;
use super::process::Process;
use super::stacks::Stack;
use super::summary::Console;
use super::suppress::Suppressions;
use super::text::Style;
use crate::options::Options;
use crate::record::Entry;
use crate::rules::{Severity, SiteId, Step};
use std::sync::Arc;

/// It must cost nothing until the first finding, and keep no thread-local state: it also runs at exit.
pub struct Printer {
    collector: Collector,
    process: Process,
    console: Console,
    /// Under `clsan run` the one summary is the command's.
    has_summary: bool,
}

/// What an entry came to.
#[derive(Default)]
pub struct Printed {
    /// For stderr. Empty if the entry is not a finding, is suppressed, or repeats a printed one.
    pub text: String,
    /// That of a finding that is not suppressed; for `Entry::End`, an error if any entry was one.
    pub severity: Option<Severity>,
}

impl Printer {
    /// Also returns messages about the options, such as a bad line in the suppression file.
    pub fn new(options: &Options, stderr_is_terminal: bool) -> (Printer, Vec<String>) {
        let (suppressions, problems) = Suppressions::load(options.suppressions.as_deref());
        let console = Console::new(Style::new(options.colour, stderr_is_terminal));
        let (collector, has_summary) = (Collector::new(options, suppressions), options.command_socket.is_none());
        (Printer { collector, process: Process::new(0), console, has_summary }, problems)
    }

    /// Takes the entries of this process's record in order, without samples and the picture. `Entry::End`
    /// gives the leaks and the summary, or nothing after a clean run.
    pub fn take(&mut self, entry: &Entry) -> Printed {
        match self.collector.take(&mut self.process, entry) {
            Some(item) => Printed { text: self.console.once(item), severity: Some(item.severity) },
            None if matches!(entry, Entry::End) => self.end(),
            None => Printed::default(),
        }
    }

    pub fn stack(&mut self, site: SiteId) -> Arc<Stack> {
        self.process.stack(site, &mut self.collector.resolver)
    }

    pub fn story(&mut self, heading: &str, steps: &[Step]) -> String {
        let told = steps.iter().map(|step| Told { text: step.text.clone(), stack: self.stack(step.site) });
        let told: Vec<_> = told.collect();
        self.console.style.story(heading, &told)
    }

    fn end(&mut self) -> Printed {
        self.collector.count_facts(&self.process);
        let mut report = self.collector.finish();
        let mut text = String::new();
        self.console.remainder(&mut report, |part| text += part);
        let gaps = self.console.gaps(&report);
        text += &gaps;
        if self.has_summary && (report.items.iter().any(|item| item.is_serious()) || !gaps.is_empty()) {
            text += &self.console.summary(&report);
        }
        Printed { text, severity: (report.count(Severity::Error) > 0).then_some(Severity::Error) }
    }
}
