//! Which processes belong to one run, and so to one trace.

use crate::options::Options;
use crate::sys::env;
use crate::sys::process::{parent_and_start, started_with};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// The same number in every process of a run. Those that share a `record` folder are one run, as under
/// `clsan run`. Otherwise a run is the first process that was started with these `CLSAN_OPTIONS`, such as a
/// test script, with its descendants.
pub fn number(options: &Options) -> u64 {
    if let Some(folder) = &options.record {
        return FxBuildHasher.hash_one(folder);
    }
    let setting = env::var("CLSAN_OPTIONS").unwrap_or_default();
    let mut first = std::process::id();
    while let Some((parent, _)) = parent_and_start(first) {
        if !started_with(parent, "CLSAN_OPTIONS", &setting) {
            break;
        }
        first = parent;
    }
    FxBuildHasher.hash_one((first, parent_and_start(first).map(|(_, start)| start)))
}
