//! The command's report: reads a folder of records, while they grow too, and writes every form asked for.

use crate::options::Options;
use std::path::{Path, PathBuf};

/// The flags that `clsan run` and `clsan report` share.
#[derive(clap::Args)]
pub struct Outputs {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

pub struct Session {}

/// What the launcher knows about the run, and the records do not.
#[derive(Default)]
pub struct Ending {
    pub timed_out: bool,
    /// More reasons why checking was not whole, such as a loader that ignores layers.
    pub incomplete: Vec<String>,
}

pub struct Verdict {
    pub errors: bool,
    pub incomplete: bool,
    /// An output file could not be written; the message has been printed.
    pub output_failed: bool,
}

impl Session {
    /// Fails before the program runs if the suppressions or the baseline are unusable.
    pub fn new(_options: &Options, _outputs: Outputs) -> Result<Session, String> {
        Ok(Session {})
    }

    /// Reads what the records in `folder` have gained, and prints the new findings on stderr.
    pub fn poll(&mut self, _folder: &Path) {}

    /// Reads the rest, prints what has not been printed and the summary, and writes the files.
    /// A folder without records is incomplete, never clean.
    pub fn finish(self, _folder: &Path, _ending: Ending) -> Verdict {
        Verdict { errors: false, incomplete: true, output_failed: false }
    }
}
