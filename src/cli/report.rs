//! `clsan report`: the report of records that were written earlier.

use super::flags::ReportFlags;
use super::status;
use super::terminal::cannot;
use crate::record::{LIVE_EXTENSION, read};
use crate::report::files::Outputs;
use crate::report::session::{Ending, Session};
use crate::sys::others;
use std::collections::HashSet;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder that the option `record` named, or one record in it
    folder: PathBuf,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    flags: ReportFlags,
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    let options = arguments.flags.over_environment()?;
    std::fs::metadata(&arguments.folder).map_err(cannot("read", &arguments.folder))?;
    let records = read::find(&arguments.folder).unwrap_or_default();
    let live: Vec<_> = records.iter().map(|record| record.with_extension(LIVE_EXTENSION)).collect();
    let inputs: Vec<_> = records.iter().chain(&live).map(|path| ("a record", path.as_path())).collect();
    arguments.outputs.refuse_clashes(&options, &[], &inputs)?;
    let unended = read::unended_runs(&arguments.folder)
        .into_iter()
        .map(|folder| format!("the run that records into {} is still going, or clsan was killed", folder.display()));
    let ending = Ending { incomplete: unended.collect(), survivors: writers_of(&live), program: None };
    let verdict = Session::new(&options, arguments.outputs)?.finish(&arguments.folder, ending);
    Ok(status::of(&verdict, &options))
}

/// The processes that still run, and so have one of these `.live` files mapped.
fn writers_of(live: &[PathBuf]) -> Vec<u32> {
    let live: HashSet<_> = live.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let writes = |&pid: &u32| others::mapped_files(pid).unwrap_or_default().iter().any(|file| live.contains(file));
    if live.is_empty() { Vec::new() } else { others::all().into_iter().filter(writes).collect() }
}
