//! Other processes, as an onlooker sees them. Nothing here stops or signals one.

use super::file::{identity, path_from_bytes};
use super::process::parent_and_start;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub fn exists(pid: u32) -> bool {
    parent_and_start(pid).is_some()
}

pub fn all() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn with_descendants(ancestor: u32) -> Vec<u32> {
    let mut rest: Vec<_> = all().into_iter().filter_map(|pid| Some((pid, parent_and_start(pid)?.0))).collect();
    let (mut family, mut next) = (vec![ancestor], 0);
    while let Some(&member) = family.get(next) {
        family.extend(rest.extract_if(.., |&mut (_, parent)| parent == member).map(|(pid, _)| pid));
        next += 1;
    }
    family
}

/// The files that a process has mapped, by the names that it knows them by.
pub fn mapped_files(pid: u32) -> io::Result<BTreeSet<PathBuf>> {
    let maps = fs::read(format!("/proc/{pid}/maps"))?;
    // The path is the last field, and no other has a slash.
    let paths =
        maps.split(|&byte| byte == b'\n').filter_map(|line| line.get(line.iter().position(|&byte| byte == b'/')?..));
    Ok(paths.map(|path| path_from_bytes(path).to_owned()).collect())
}

/// A way from here to a file of a process that may have other mounts. The plain path outlasts the process.
pub fn reach(pid: u32, path: &Path) -> Option<PathBuf> {
    let through_its_root = Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?);
    match (through_its_root.metadata(), path.metadata()) {
        (Ok(its), Ok(ours)) if identity(&its) == identity(&ours) => Some(path.to_owned()),
        (Ok(_), _) => Some(through_its_root),
        (Err(_), ours) => ours.ok().map(|_| path.to_owned()),
    }
}
