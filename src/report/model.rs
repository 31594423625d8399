//! The merged and symbolised report, which every form renders.

use super::graph::Graph;
use super::stacks::Stack;
use super::suites::Suites;
use super::suppression::Suppression;
use super::unfinished::Unfinished;
use super::words::{file_name, shortened};
use crate::rules::{Kind, RacingCommand, Rule, Severity};
use crate::stack::symbols::Frame;
use serde::Serialize;
use std::collections::BTreeSet;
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
    /// Those that did not finish, and that `--allow-unfinished` accepts.
    pub accepted_processes: u64,
    pub processes: u64,
    pub suites: Suites,
    pub checked: Checked,
    /// Some record is of a version that did not count what it checked.
    pub lacks_counts: bool,
    pub skipped_calls: u64,
    pub suppressed: u64,
    pub unused_suppressions: Vec<Suppression>,
    pub has_baseline: bool,
    pub alive_at_exit: Graph,
    /// Only from `clsan inject`.
    pub injections: Option<Injections>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Injections {
    /// Those of the normal run that can fail, before any filter.
    pub stacks: u64,
    /// Without the normal run.
    pub runs: u64,
    /// The runs that came to their call.
    pub failed_calls: u64,
    /// The errors and warnings of the normal run, which the report leaves out.
    pub usual_findings: u64,
}

/// A call that `clsan inject` has failed.
pub struct Injected {
    pub id: String,
    pub error: String,
    pub stack: Arc<Stack>,
    /// Shell commands.
    pub repeat: String,
    pub debug: String,
}

impl Injected {
    pub fn describe(&self) -> String {
        format!("{} at {} (--inject {})", self.stack.call, self.stack.route(), self.id)
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Checked {
    pub contexts: u64,
    pub objects: u64,
    pub commands: u64,
}

/// Whether the program still had the handles of leaked objects. Of two that are merged, the lesser holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Lost,
    /// Also for findings that are no leaks.
    Unknown,
    Kept,
    /// The process did not finish, and that was accepted.
    Unfinished,
}

impl Reach {
    pub fn of(reachable: Option<bool>) -> Reach {
        reachable.map_or(Reach::Unknown, |is_kept| if is_kept { Reach::Kept } else { Reach::Lost })
    }

    /// The objects may be a cache, and only their totals tell something.
    pub fn is_kept(self) -> bool {
        self >= Reach::Kept
    }

    /// By how many objects and bytes equal runs may differ, as a pool is fuller in some.
    pub fn margin(self) -> (u64, u64) {
        if self.is_kept() { (4, 1 << 20) } else { (0, 0) }
    }
}

/// What one stack of one process added to an item.
pub struct Share {
    pub stack: Arc<Stack>,
    pub process: usize,
    pub program: Arc<str>,
    pub count: u64,
    pub bytes: u64,
}

impl Report {
    pub fn checked(&self) -> Option<Checked> {
        (!self.lacks_counts).then_some(self.checked)
    }

    /// The findings of one severity that the baseline does not excuse.
    pub fn count(&self, severity: Severity) -> u64 {
        self.items.iter().filter(|item| item.severity == severity && !item.in_baseline).count() as u64
    }

    /// The programs that had the item, if the report names suites.
    pub fn suite_of(&self, item: &Item) -> Option<String> {
        let programs = self.suites.are_named.then(|| item.programs())?;
        let first = programs.first()?;
        Some(if programs.len() == 1 { first.to_string() } else { format!("{first} and {} more", programs.len() - 1) })
    }

    /// The rows of the summary table, each with its index in `items`.
    pub fn by_test(&self) -> Vec<(usize, &Item)> {
        let mut items: Vec<_> = self.items.iter().enumerate().filter(|(_, item)| item.is_serious()).collect();
        items.sort_by_cached_key(|&(_, item)| (self.suite_of(item), item.test.is_none(), item.test.as_deref()));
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
    /// The earlier and the later command of a race, each with the stack of its enqueue.
    pub unordered: Vec<(RacingCommand, Arc<Stack>)>,
    pub shares: Vec<Share>,
    /// Of the first object, in the first process.
    pub handle: Option<u64>,
    /// The names of leaked kernels, or of those that leaked events are of.
    pub labels: Vec<String>,
    pub reach: Reach,
    /// The global variable through which the program had the handles.
    pub kept_in: Option<String>,
    /// How many of the leaked objects are lost.
    pub lost: u64,
    /// How it has outgrown the baseline, or the limit of a suppression.
    pub rise: Option<String>,
    /// A leak whose line leaked one object per process.
    pub one_off: bool,
    pub in_baseline: bool,
    /// It went to the terminal while the program ran.
    pub printed: bool,
    /// Each failure that leads to it. The counts and the story are those of the first.
    pub injected: Vec<Arc<Injected>>,
}

impl Item {
    /// Nothing is counted or told yet.
    pub fn new(rule: Rule, kind: Kind, test: Option<String>, origin: Origin, stack: Arc<Stack>) -> Item {
        Item {
            rule,
            severity: Severity::Off,
            kind,
            message: String::new(),
            count: 0,
            bytes: 0,
            test,
            origin,
            processes: 1,
            blamed: Told { text: String::new(), stack },
            story: Vec::new(),
            graph: Graph::default(),
            unordered: Vec::new(),
            shares: Vec::new(),
            handle: None,
            labels: Vec::new(),
            reach: Reach::Unknown,
            kept_in: None,
            lost: 0,
            rise: None,
            one_off: false,
            in_baseline: false,
            printed: false,
            injected: Vec::new(),
        }
    }

    /// The stack with the line to fix. The destructor of a global `cl::Buffer` has no frame of the user's, and a
    /// harness may create what a test retains, so the story is asked next.
    pub fn located(&self) -> &Stack {
        &self.steps().find(|step| step.stack.user_frame().is_some()).unwrap_or(&self.blamed).stack
    }

    pub fn location(&self) -> Option<&Frame> {
        self.located().location()
    }

    pub fn place(&self) -> String {
        self.located().place()
    }

    /// The place, and where it was reached from if it lies in a helper of another file and no test tells.
    pub fn route(&self) -> String {
        if self.test.is_none() && self.blamed.stack.user_frame().is_some() {
            self.blamed.stack.route()
        } else {
            self.located().named_place()
        }
    }

    pub fn programs(&self) -> BTreeSet<&str> {
        self.shares.iter().map(|share| &*share.program).collect()
    }

    pub fn steps(&self) -> impl Iterator<Item = &Told> {
        std::iter::once(&self.blamed).chain(&self.story)
    }

    /// Whether the program still had the handles.
    pub fn whereabouts(&self) -> Option<String> {
        let handles = if self.kind.is_allocation() { "pointer" } else { "handle" };
        match (self.reach, &self.kept_in) {
            (Reach::Lost, _) if self.count == 1 => Some(format!("lost: the program no longer had the {handles}")),
            // A stale copy often makes a few look kept, so only a minority is worth a number.
            (Reach::Lost, _) if (1..self.count.div_ceil(2)).contains(&self.lost) => {
                Some(format!("lost: the program no longer had {} of the {} {handles}s", self.lost, self.count))
            }
            (Reach::Lost, _) => Some(format!("lost: the program no longer had every {handles}")),
            (Reach::Kept, Some(variable)) => Some(format!("kept in {variable}")),
            (Reach::Kept, None) => Some("kept by the program".to_owned()),
            (Reach::Unknown | Reach::Unfinished, _) => None,
        }
    }

    /// A kept leak takes one line, unless it has grown.
    pub fn is_brief(&self) -> bool {
        self.severity == Severity::Note || self.reach.is_kept() && self.rise.is_none() && self.injected.is_empty()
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
            (Rule::LeftAtExit, count) => super::words::counted(count, "call stack", "call stacks"),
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
