//! Which processes belong to one run, and so to one trace.

use crate::options::Options;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;

/// The same number in every process of a run. Those that share a `record` folder are one run, as under
/// `clsan run`. Otherwise a run is the first process that was started with these `CLSAN_OPTIONS`, such as a
/// test script, with its descendants.
pub fn identity(options: &Options) -> u64 {
    if let Some(folder) = &options.record {
        return FxBuildHasher.hash_one(folder);
    }
    let setting = [b"CLSAN_OPTIONS=", crate::sys::env::var("CLSAN_OPTIONS").unwrap_or_default().as_bytes()].concat();
    let started_with_setting = |pid: u32| {
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == setting)
    };
    let mut first = std::process::id();
    while let Some((parent, _)) = parent_and_start(first).filter(|&(parent, _)| started_with_setting(parent)) {
        first = parent;
    }
    FxBuildHasher.hash_one((first, parent_and_start(first).map(|(_, start)| start)))
}

fn parent_and_start(pid: u32) -> Option<(u32, u64)> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The program's name comes first, in brackets, and may contain anything.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.nth(1)?.parse().ok()?, fields.nth(17)?.parse().ok()?))
}
