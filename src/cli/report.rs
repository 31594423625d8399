//! `clsan report`: the report of records that were written earlier.

use super::flags::ReportFlags;
use super::status;
use super::terminal::cannot;
use crate::report::session::{Ending, Outputs, Session};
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
    let verdict = Session::new(&options, arguments.outputs)?.finish(&arguments.folder, Ending::default());
    Ok(status::of(&verdict, &options))
}
