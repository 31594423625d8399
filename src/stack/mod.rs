//! Call stacks: captured and stored once while the program runs, turned into lines only for a report.

pub mod symbols;

use crate::record::{Module, Site};
use crate::rules::SiteId;

pub struct Settings {
    pub depth: usize,
    /// An environment variable that names the running test, besides pytest's.
    pub test_env: Option<String>,
}

/// Called once, before the first capture.
pub fn init(_settings: Settings) {}

/// The site of the OpenCL call `call` that this thread is in. Equal stacks give equal ids.
#[inline(always)]
pub fn capture(_call: &'static &'static str) -> SiteId {
    SiteId(1)
}

/// Any id from 1 to the highest that `capture` has returned.
pub fn site(id: SiteId) -> Site {
    Site { id, call: String::new(), frames: Vec::new(), script: Vec::new(), test: None }
}

/// A module that one of the sites names.
pub fn module(id: u32) -> Module {
    Module { id, path: String::new(), build_id: None }
}
