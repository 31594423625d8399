//! Finds loaders where the dynamic linker would.

use super::support::is_loader_name;
use super::{Loader, Support};
use crate::sys::supervise::linker;
use std::collections::HashSet;
use std::ffi::OsStr;

pub const SONAME: &str = "libOpenCL.so.1";

/// In the order of the dynamic linker, so the first is the one that programs get by default.
pub fn installed() -> Vec<Loader> {
    let (paths, mut seen) = (linker::places_of(SONAME), HashSet::new());
    let distinct = paths.iter().filter(|path| path.canonicalize().is_ok_and(|file| seen.insert(file)));
    distinct.filter_map(|path| Loader::read(path)).collect()
}

/// The loader to use in place of one that ignores layers. It should find the same drivers.
pub fn replacement(installed: &[Loader]) -> Option<&Loader> {
    let capable = installed.iter().filter(|loader| loader.support == Support::Layers);
    capable.min_by_key(|loader| super::registry::misses_listed_drivers(loader))
}

/// The loaders that `program` is linked to, directly or not. Empty for a script.
pub fn linked_to(program: &OsStr) -> Vec<Loader> {
    let libraries = linker::libraries_of(program);
    let loaders = libraries.iter().filter(|path| is_loader_name(path.as_os_str().as_encoded_bytes()));
    loaders.filter_map(|path| Loader::read(path)).collect()
}
