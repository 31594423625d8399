//! The reports that both commands write.

use crate::cli::terminal;
use crate::report::destination::{Destination, Named, refuse_clashes};
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Files {
    /// Write the report as JSON. For both forms, - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fail only on faults that this earlier JSON report does not have
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
}

impl Files {
    fn wanted(&self) -> impl Iterator<Item = Named<'_>> {
        [("--json", &self.json), ("--junit", &self.junit)]
            .into_iter()
            .filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }

    /// Finds a bad path before the run.
    pub fn check(&self) -> Result<(), String> {
        refuse_clashes(&Vec::from_iter(self.wanted()), &[])?;
        // The JSON report is the next baseline.
        let others = Vec::from_iter(self.wanted().filter(|(flag, _)| *flag != "--json"));
        refuse_clashes(&others, self.baseline.as_deref().map(|path| ("the baseline", path)).as_slice())?;
        self.wanted().try_for_each(|(_, path)| Destination(path).check())
    }

    pub fn take_stdout(&self) -> bool {
        self.wanted().any(|(_, path)| path == Path::new("-"))
    }

    /// The report for people.
    pub fn print(&self, text: String) -> Result<(), String> {
        if !self.take_stdout() {
            return terminal::print(text);
        }
        // A closed stderr must not cost the other reports.
        let _ = std::io::stderr().write_all(text.as_bytes());
        Ok(())
    }

    pub fn write(&self, json: String, junit: String) -> [Result<(), String>; 2] {
        [(&self.json, json), (&self.junit, junit)]
            .map(|(path, text)| path.iter().try_for_each(|path| replace(path, &text)))
    }
}

pub fn replace(path: &Path, text: &str) -> Result<(), String> {
    Destination(path).write(|out| out.write_all(text.as_bytes()))
}
