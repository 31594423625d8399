//! Where log lines go.

use crate::sys::{self, signal::without_signals};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Output {
    file: Option<PathBuf>,
    stderr: fn(&str),
    failed: AtomicBool,
}

/// One write for each line keeps the lines of several threads and processes whole. The file is opened for each,
/// because the program may close any descriptor and reuse its number.
fn append(path: &Path, line: &str) -> io::Result<()> {
    let mut file = sys::file::options_without_blocking().append(true).create(true).open(path)?;
    let limit = sys::file::size_limit();
    if limit != u64::MAX && file.metadata()?.len() + line.len() as u64 > limit {
        return Err(sys::file::too_large());
    }
    file.write_all(line.as_bytes())
}

impl Output {
    pub fn new(file: Option<&Path>, stderr: fn(&str)) -> Output {
        let file = file.map(|path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        let output = Output { file, stderr, failed: AtomicBool::new(false) };
        output.write("");
        output
    }

    pub fn write(&self, line: &str) {
        if let Some(path) = self.file.as_ref().filter(|_| !self.failed.load(Relaxed)) {
            let Err(error) = without_signals(|| append(path, line)) else { return };
            if !self.failed.swap(true, Relaxed) {
                (self.stderr)(&format!("clsan: cannot write the log {path:?}: {error}; it goes to stderr instead\n"));
            }
        }
        (self.stderr)(line);
    }
}
