//! What one process leaves behind for the report: `STEM.clsan`, which is append-only with one JSON [`Entry`]
//! on each line, and `STEM.live`, a shared mapping of [`cells`] that stays current through a crash.
//! A process that reaches its exit hook appends the cells' facts to the first file and removes the second.

pub mod injection;
pub mod lending;
#[cfg(feature = "cli")]
pub mod read;
pub mod unrecorded;
pub mod verdicts;
pub mod write;

pub use crate::rules::live::{self as cells, Fact, Tally};
use crate::rules::{Finding, Leak, Picture, SiteId};
use serde::{Deserialize, Serialize};

pub const FORMAT: &str = "clsan-record";
pub const VERSION: u32 = 1;
pub const EXTENSION: &str = "clsan";
pub const LIVE_EXTENSION: &str = "live";
/// Of the subfolder that has the records of a `clsan run` until it ends.
pub const RUN_FOLDER_PREFIX: &str = "clsan-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    /// Always the first line.
    Header(Header),
    /// Precedes the first site that has a frame in it.
    Module(Module),
    /// Precedes the first entry or cell that names it.
    Site(Site),
    /// The first occurrence. `id` is unique in the process; [`Fact::Repeats`] counts the rest.
    Finding {
        id: u32,
        millis: u64,
        finding: Finding,
    },
    /// What was pending when the exit began. It may be why the exit failed, so it counts if there is no `End`.
    /// A later one replaces it.
    Exiting(Vec<Finding>),
    Leak(Leak),
    /// What was alive at exit.
    Picture(Picture),
    /// The tallies that changed since the previous sample, each with its new value.
    Sample {
        millis: u64,
        tallies: Vec<Tally>,
    },
    Fact(Fact),
    /// Why checking was not whole.
    Incomplete(String),
    /// A sentence that names a function which clsan does not know, and the checks that its call has weakened.
    Weakened(String),
    /// Something that the reader of this process's findings should know.
    Advice(String),
    Injection(injection::Injection),
    /// What a conformance suite wrote to its results file.
    Verdicts(verdicts::Verdicts),
    /// Leaks were judged, and all of them precede this line.
    End,
    /// The command adds it for a process that did not end well.
    Fate(Fate),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// In a way that the command could not see.
    Ended,
    TimedOut,
    Crashed(Crash),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    pub thread: u32,
    pub signal: u8,
    /// As those of a [`Site`], but each with its module, whose id means nothing.
    pub frames: Vec<(Module, u64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: String,
    pub version: u32,
    pub pid: u32,
    pub command: Vec<String>,
    /// Since the Unix epoch. Every other `millis` in the record counts from here.
    pub started_millis: u64,
    /// `driver-*` findings are errors.
    pub audit_driver: bool,
    /// A record without [`Fact::Checked`] is of a process that made no object.
    #[serde(default)]
    pub counts_checked: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub id: u32,
    pub path: String,
    /// In hexadecimal. It keeps a rebuilt file from giving wrong lines.
    pub build_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub id: SiteId,
    pub call: String,
    /// Innermost first, without the frames of layers and loaders: a module's id, and the return address as
    /// a virtual address of that ELF file.
    pub frames: Vec<(u32, u64)>,
    /// Java or Python frames, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub script: Vec<ScriptFrame>,
    /// The test that the environment named at the time of the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScriptFrame {
    pub function: String,
    /// Empty, as the line is 0, if it is not known.
    pub file: String,
    pub line: u32,
    #[serde(default)]
    pub language: Language,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    #[default]
    Python,
    /// Or another language on a JVM.
    Java,
}
