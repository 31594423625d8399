//! Where log lines go.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Output {
    file: Option<PathBuf>,
    stderr: fn(&str),
    failed: AtomicBool,
}

/// Opened for each line, because the program may close any descriptor and reuse its number.
fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// One write for each line keeps the lines of several threads and processes whole.
fn append(path: &Path, line: &str) -> io::Result<()> {
    let (mut file, largest) = (open(path)?, crate::trace::largest_file());
    if largest != u64::MAX && file.metadata()?.len() + line.len() as u64 > largest {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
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
            let Err(error) = append(path, line) else { return };
            if !self.failed.swap(true, Relaxed) {
                (self.stderr)(&format!("clsan: cannot write the log {path:?}: {error}; it goes to stderr instead\n"));
            }
        }
        (self.stderr)(line);
    }
}
