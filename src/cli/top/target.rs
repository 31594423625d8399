//! What the user asked to watch, and the way from there to records.

use crate::cli::terminal::{cannot, shown};
use crate::record::{EXTENSION, LIVE_EXTENSION, read};
use crate::sys::others;
use std::path::PathBuf;

pub enum Target {
    Everything,
    /// With its descendants.
    Process(u32),
    Folder(PathBuf),
}

pub struct Found {
    pub record: PathBuf,
    /// The process that writes it, if that is how it was found.
    pub pid: Option<u32>,
}

impl Target {
    pub fn new(argument: Option<PathBuf>) -> Result<Target, String> {
        let Some(path) = argument else { return Ok(Target::Everything) };
        match path.to_str().and_then(|text| text.parse().ok()) {
            Some(pid) if others::exists(pid) => {
                others::mapped_files(pid).map_err(cannot("look into process", &path))?;
                Ok(Target::Process(pid))
            }
            Some(pid) if !path.exists() => Err(format!("there is no process {pid}, and no folder of that name")),
            _ => {
                read::find(&path).map_err(cannot("read", &path))?;
                Ok(Target::Folder(path))
            }
        }
    }

    /// Processes and files may go at any moment, so what cannot be read is left out.
    pub fn find(&self) -> Vec<Found> {
        let pids = match self {
            Target::Everything => others::all(),
            Target::Process(pid) => others::with_descendants(*pid),
            Target::Folder(folder) => {
                let records = read::find(folder).unwrap_or_default();
                return records.into_iter().map(|record| Found { record, pid: None }).collect();
            }
        };
        let found = |pid| records_of(pid).into_iter().map(move |record| Found { record, pid: Some(pid) });
        pids.into_iter().flat_map(found).collect()
    }

    pub fn why_empty(&self) -> String {
        const HOW: &str =
            "a process keeps one from its first OpenCL call, under `clsan run` or with the option `record`";
        match self {
            Target::Everything => format!("no process of yours keeps a record; {HOW}"),
            Target::Process(pid) => format!("neither process {pid} nor any descendant keeps a record; {HOW}"),
            Target::Folder(folder) => format!("there is no record in {}; {HOW}", shown(folder)),
        }
    }
}

/// A process has the `.live` file of its record mapped for as long as it runs.
pub fn records_of(pid: u32) -> Vec<PathBuf> {
    let files = others::mapped_files(pid).unwrap_or_default().into_iter();
    let live = files.filter(|file| file.extension().is_some_and(|extension| extension == LIVE_EXTENSION));
    live.filter_map(|live| others::reach(pid, &live.with_extension(EXTENSION))).collect()
}
