//! Every option, declared once. The table feeds `CLSAN_OPTIONS`, the command's flags and the docs.

mod parse;
mod severity;
mod stop;
mod value;

use std::path::PathBuf;
pub use stop::Stop;
use value::Value;
pub use value::{Colour, Inject, Leaks, LogFormat, OnError, Severities, Size};

/// One row of the table.
pub struct Declaration {
    pub name: &'static str,
    /// What a value looks like, as in `FILE` or `skip|forward`.
    pub shape: &'static str,
    pub default: &'static str,
    pub help: &'static str,
    set: fn(&mut Options, &str) -> Result<(), String>,
}

macro_rules! options {
    ($($name:ident: $type:ty = $default:literal, $shape:literal, $help:literal;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Options {
            $(#[doc = $help] pub $name: $type,)*
        }

        impl Default for Options {
            fn default() -> Options {
                Options { $($name: Value::parse($default).expect("defaults are valid"),)* }
            }
        }

        pub const DECLARATIONS: &[Declaration] = &[$(Declaration {
            name: stringify!($name),
            shape: $shape,
            default: $default,
            help: $help,
            set: |options, text| Value::parse(text).map(|value| options.$name = value),
        }),*];
    };
}

options! {
    on_error: OnError = "skip", "skip|forward|abort|trap",
        "What happens to a faulty call: keep it from the driver, pass it on, abort, or raise SIGTRAP for a debugger";
    stop_at: Vec<Stop> = "", "WHAT,...",
        "Where `clsan gdb` stops: at all findings (its default), at those of a rule, or at an object such as buffer#58";
    exitcode: Option<u8> = "", "0..255",
        "The exit status after an error finding, if the program's own is 0";
    record: Option<PathBuf> = "", "FOLDER",
        "Write one record per process into this folder, for `clsan report`";
    quiet: bool = "0", "0|1",
        "Print no findings on stderr";
    colour: Colour = "auto", "auto|always|never",
        "Colour in the text report; auto means on a terminal";
    suppressions: Option<PathBuf> = "", "FILE",
        "A file of rule:pattern lines that name findings to leave out";
    severity: Severities = "", "RULE=LEVEL,...",
        "Give rules another severity: error, warning, note or off";
    leaks: Leaks = "all", "all|lost",
        "Which leaks fail a run; with lost, those whose handles the program still had at exit, such as caches, are notes";
    allow_one_off_leaks: bool = "0", "0|1",
        "Make a note of a leak whose line leaked one object per process, such as a singleton context";
    wrappers: Vec<String> = "", "PATTERN,...",
        "More functions, files or modules that are never the line to fix; * matches anything";
    binaries: Option<PathBuf> = "", "FOLDER",
        "Look here first for the program and its libraries, as for a record that was made on another machine";
    test_frame: Vec<String> = "", "PATTERN,...",
        "Functions that run one test each; the function that they call names the test";
    test_env: Option<String> = "", "NAME",
        "An environment variable that names the running test";
    stack_depth: u16 = "64", "FRAMES",
        "The most frames kept of each call stack";
    quarantine_objects: u32 = "256", "COUNT",
        "Released objects kept per context so that their addresses are not reused (with events, up to twice as many); 0 turns this off";
    quarantine_bytes: Size = "64M", "SIZE",
        "Memory that those objects may hold in the whole process, with what events and kernels may keep alive; 0 turns the quarantine off";
    growth_objects: u64 = "4096", "COUNT",
        "Objects owned from one call stack beyond which any rise is growth; a fortieth for queues and contexts";
    growth_bytes: Size = "256M", "SIZE",
        "Memory owned from one call stack beyond which a steady rise is growth";
    backlog_commands: u32 = "10000", "COUNT",
        "Unwaited commands on one queue that make a backlog";
    backlog_bytes: Size = "128M", "SIZE",
        "Released memory under unwaited commands that makes a backlog";
    guard_host: bool = "0", "0|1",
        "Name the line that touches host memory which OpenCL has borrowed; it protects pages and copies data, and the program can notice";
    audit_driver: bool = "0", "0|1",
        "Check the driver too, and make its faults errors; forwards every call and turns the quarantine off";
    trace: Option<PathBuf> = "", "FILE",
        "Write a Perfetto trace";
    trace_limit: Size = "1G", "SIZE",
        "Stop the trace when its file reaches this size";
    profile_queues: bool = "0", "0|1",
        "Turn profiling on for every queue, for device times in the trace; the program can notice";
    log_file: Option<PathBuf> = "", "FILE",
        "Append what CLSAN_LOG selects to this file instead of stderr";
    log_format: LogFormat = "text", "text|json",
        "The form of the lines that CLSAN_LOG selects";
    inject: Option<Inject> = "", "CALL@ID",
        "Make the first call from one call stack fail, to repeat a run of `clsan inject`; the program notices";
    command_socket: Option<String> = "", "NAME",
        "Only `clsan run` sets this: how a process reaches the command, which keeps its record open";
}

impl Options {
    /// Whether faulty calls are kept from the driver.
    pub fn skips(&self) -> bool {
        self.on_error != OnError::Forward && !self.audit_driver
    }
}
