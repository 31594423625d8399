//! The merged and symbolised report, which every form renders.

use super::graph::Graph;
use super::stacks::Stack;
use super::suppress::Suppression;
use super::words::{file_name, place, shortened};
use crate::rules::{Kind, Name, Rule, Severity};
use crate::stack::symbols::Frame;
use std::fmt;
use std::sync::Arc;

#[derive(Default)]
pub struct Report {
    /// The most urgent first, without those that are suppressed or turned off.
    pub items: Vec<Item>,
    pub incomplete: Vec<String>,
    /// Some process could not record all that it found.
    pub lacks_findings: bool,
    /// The checks that calls to unknown functions have weakened. They do not fail a run.
    pub weakened: Vec<String>,
    /// Hints for reading the findings.
    pub advice: Vec<String>,
    pub unfinished: Vec<Unfinished>,
    pub processes: u64,
    pub skipped_calls: u64,
    pub suppressed: u64,
    pub unused_suppressions: Vec<Suppression>,
    pub has_baseline: bool,
    pub alive_at_exit: Graph,
}

impl Report {
    /// The findings of one severity that the baseline does not excuse.
    pub fn count(&self, severity: Severity) -> u64 {
        self.items.iter().filter(|item| item.severity == severity && !item.in_baseline).count() as u64
    }

    /// The rows of the summary table, each with its index in `items`.
    pub fn by_test(&self) -> Vec<(usize, &Item)> {
        let mut items: Vec<_> = self.items.iter().enumerate().filter(|(_, item)| item.is_serious()).collect();
        items.sort_by_key(|(_, item)| (item.test.is_none(), item.test.as_deref()));
        items
    }
}

/// Equal findings, from any number of processes.
pub struct Item {
    pub rule: Rule,
    pub severity: Severity,
    pub kind: Kind,
    pub message: String,
    pub count: u64,
    pub bytes: u64,
    pub test: Option<String>,
    /// The first process that had it.
    pub origin: Origin,
    pub processes: u64,
    pub blamed: Told,
    pub story: Vec<Told>,
    pub graph: Graph,
    /// A leak whose line leaked one object per process.
    pub one_off: bool,
    pub in_baseline: bool,
    /// It went to the terminal while the program ran.
    pub printed: bool,
}

impl Item {
    /// The line to fix. The destructor of a global `cl::Buffer` has no frame of the user's, and a harness may
    /// create what a test retains, so the story is asked next.
    pub fn location(&self) -> Option<&Frame> {
        self.steps().find_map(|step| step.stack.user_frame()).or_else(|| self.blamed.stack.location())
    }

    pub fn place(&self) -> String {
        self.location().map_or_else(|| self.blamed.stack.place(), place)
    }

    /// The place, and where it was reached from if it lies in a helper of another file and no test tells.
    pub fn route(&self) -> String {
        if self.test.is_none() && self.blamed.stack.user_frame().is_some() {
            self.blamed.stack.route()
        } else {
            self.place()
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Told> {
        std::iter::once(&self.blamed).chain(&self.story)
    }

    /// It counts towards the verdict and the summary table.
    pub fn is_serious(&self) -> bool {
        self.severity >= Severity::Warning && !self.in_baseline
    }

    /// What `count` counts: "50 events", "3 times".
    pub fn extent(&self) -> String {
        match (self.rule, self.count) {
            (Rule::Leak | Rule::Growth, count) => self.kind.counted(count),
            (Rule::Backlog | Rule::PendingAtExit, count) => super::words::counted(count, "command", "commands"),
            (_, 1) => "once".to_owned(),
            (_, count) => format!("{count} times"),
        }
    }
}

/// A step of a story, with its stack.
pub struct Told {
    pub text: String,
    pub stack: Arc<Stack>,
}

impl Told {
    pub fn sentence(&self) -> String {
        if self.stack.call.is_empty() { self.text.clone() } else { format!("{} by {}", self.text, self.stack.call) }
    }
}

#[derive(Clone, Default)]
pub struct Origin {
    pub pid: u32,
    pub command: Vec<String>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((program, arguments)) = self.command.split_first() else { return write!(f, "process {}", self.pid) };
        let words: Vec<_> = std::iter::once(file_name(program)).chain(arguments.iter().map(String::as_str)).collect();
        write!(f, "process {} ({})", self.pid, shortened(&words.join(" "), 70))
    }
}

/// A process whose leaks were never judged.
pub struct Unfinished {
    pub origin: Origin,
    pub census: Vec<Alive>,
    pub calls: Vec<InCall>,
    pub unset_events: Vec<UnsetEvent>,
}

pub struct Alive {
    pub kind: Kind,
    pub count: u64,
    pub bytes: u64,
    pub stack: Arc<Stack>,
}

pub struct InCall {
    pub thread: u32,
    pub call: String,
    pub stack: Arc<Stack>,
}

pub struct UnsetEvent {
    pub event: Name,
    pub waiters: u64,
    pub stack: Arc<Stack>,
}
