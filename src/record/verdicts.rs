//! The results file of the conformance tests. Every suite of a run overwrites the same one, so each process copies
//! its verdicts into its record as it exits.

use super::Entry;
use crate::sys::env;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const VARIABLE: &str = "CL_CONFORMANCE_RESULTS_FILENAME";
/// The value that asks the layer for a file beside the record, so that suites can run side by side. A suite without
/// the layer can write to it too.
pub const OWN_FILE: &str = "/dev/./null";
pub const EXTENSION: &str = "results";

const MAX_BYTES: u64 = 16 << 20;

/// Of two runs of one sub-test, the greater holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Skip,
    Pass,
    Fail,
    /// The suite crashed or was stopped in it.
    Unfinished,
}

pub type Verdicts = BTreeMap<String, Verdict>;

pub struct ResultsFile {
    path: PathBuf,
    /// What it holds until this changes is an earlier suite's.
    modified: Option<SystemTime>,
    is_ours: bool,
}

impl ResultsFile {
    /// The file that this process will write if it is a suite.
    pub fn expect(record: &Path) -> Option<ResultsFile> {
        let named = env::var(VARIABLE).filter(|named| !named.is_empty())?;
        // A suite fails if it cannot write the file, as where the record is only lent.
        let is_ours = named == OWN_FILE && record.exists();
        let path = if is_ours { record.with_extension(EXTENSION) } else { std::path::absolute(named).ok()? };
        if is_ours {
            env::replace_var(VARIABLE, path.as_os_str());
        }
        Some(ResultsFile { modified: modified(&path), path, is_ours })
    }

    /// Nothing if this process, which was started as `program`, has not written the file.
    pub fn take(&self, program: &str) -> Option<Entry> {
        let is_new = modified(&self.path).is_some_and(|now| Some(now) != self.modified);
        let bytes = is_new.then(|| fs::read(&self.path).ok())??;
        if self.is_ours {
            let _ = fs::remove_file(&self.path);
        }
        parse(&String::from_utf8_lossy(&bytes), program).map(Entry::Verdicts)
    }
}

/// `None` for what must not be read, such as a pipe.
fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?.modified().ok()
}

/// The suites do not escape their command line, so only the rest of the file is sure to be JSON.
fn parse(text: &str, program: &str) -> Option<Verdicts> {
    let (head, results) = text.rsplit_once("\"results\":")?;
    let verdicts = serde_json::Deserializer::from_str(results).into_iter().next()?.ok();
    verdicts.filter(|_| head.contains(&format!("\"{program}\"")))
}
