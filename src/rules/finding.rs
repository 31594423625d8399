//! What a check finds. Call stacks are ids here; the report turns them into lines.

use super::{Kind, Name, Rule};
use serde::{Deserialize, Serialize};

/// An OpenCL call together with the stack that made it. Ids are dense, start at 1 and hold for one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId(pub u32);

impl SiteId {
    pub const NONE: SiteId = SiteId(0);
    /// Stands for the call in a site at which the program has touched memory.
    pub const HOST_CALL: &str = "the host";
}

/// Any finding but a leak.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Rule,
    pub kind: Kind,
    pub message: String,
    /// The blamed call, with the words that introduce it.
    pub blamed: Step,
    /// What else happened to the objects involved, in reading order.
    pub story: Vec<Step>,
    /// Objects or commands that the finding is about; 1 where occurrences are counted instead.
    pub count: u64,
    pub bytes: u64,
    /// The specification allows a way to do this that clsan cannot see, so an error is only a warning.
    pub uncertain: bool,
    /// clsan cannot tell whether it is a fault at all, so it is at most a note.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undecided: bool,
    /// Calls by the thread that made the context. They name the test when the blamed call is on a worker thread.
    pub witnesses: Vec<SiteId>,
    pub surroundings: Picture,
    /// The handle or pointer that the finding is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<u64>,
    /// The earlier and the later command of a race.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unordered: Option<[RacingCommand; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RacingCommand {
    /// As in [`Change::Enqueued`](super::Change::Enqueued).
    pub serial: u64,
    pub queue: Name,
    /// The function that it launches.
    pub kernel: Option<String>,
    pub site: SiteId,
}

/// One line of a story: `text` then " by clFoo" and its stack, or `text` alone if there is no site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub text: String,
    pub site: SiteId,
}

/// The objects from one site, and one test's context, that the application still owned at exit.
/// It has no prose, because the report adds up the leaks that come from one source line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    pub kind: Kind,
    pub site: SiteId,
    pub count: u64,
    pub bytes: u64,
    /// The first few of them.
    pub names: Vec<Name>,
    pub retains: Vec<Calls>,
    pub releases: Vec<Calls>,
    /// Objects that the application did release, and that these keep from deletion.
    pub keeps_alive: Vec<Kept>,
    pub witnesses: Vec<SiteId>,
    pub surroundings: Picture,
    /// Oldest first. The graph gives all of them, and a record keeps as many as there are `names`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handles: Vec<u64>,
    /// The first few distinct ones: the function of a kernel, or of the kernel that an event's command launched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// Whether the program's memory still had every one of the handles. `None` if that is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reachable: Option<bool>,
    /// How many of them it no longer had.
    #[serde(default)]
    pub lost: u64,
    /// The global variable through which it had the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_in: Option<Global>,
}

/// A place in a module's writable data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Global {
    /// A module of the record.
    pub module: u32,
    /// A virtual address of that ELF file.
    pub address: u64,
}

/// How often a site was called. `SiteId::NONE` stands for the sites that a full history had no room for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub site: SiteId,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub first: Name,
    pub count: u64,
    pub bytes: u64,
}

/// Part of the object graph, with the objects of one kind, state and creation site folded into a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub first: Name,
    /// A kernel's function name.
    pub label: Option<String>,
    pub state: State,
    pub site: SiteId,
    pub count: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// The application has a reference.
    Owned,
    /// It has none, but a child or pending work keeps the object.
    Held,
    Deleted,
}

/// `from` and `to` index `Picture::nodes`, in the order context → program → kernel → buffer → event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub relation: Relation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    /// `to` keeps `from` alive.
    Child,
    /// `to` is bound to the kernel `from`. Neither keeps the other.
    Argument,
    /// `to` is the event of a command that used `from`.
    Command,
}
