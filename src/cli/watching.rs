//! Adds to each record what only the command can know: how its process ended.

use super::terminal::say;
use crate::record::lending::OpenFiles;
use crate::record::{Crash, Entry, Fate, LIVE_EXTENSION, Module};
use crate::stack::hexadecimal;
use crate::sys::supervise::{self, News, Registrar, Supervision, Watchlist};
use std::io::{self, Write};
use std::path::Path;

pub fn watchlist(supervision: Supervision, files: OpenFiles) -> (Watchlist, Registrar) {
    Watchlist::new(supervision, move |pid, record, news| {
        let fate = match news {
            // The layer removes that file once it has ended the record itself.
            News::Ended if !record.with_extension(LIVE_EXTENSION).exists() => return,
            News::Ended => Fate::Ended,
            News::TimedOut => Fate::TimedOut,
            News::Crashed(crash) => Fate::Crashed(for_record(crash)),
            News::Untraceable(error) => return say(format_args!("--crash-stack cannot trace process {pid}: {error}")),
        };
        // The record has no end, so the report is incomplete without this too.
        let _ = append(&files, record, fate);
    })
}

fn append(files: &OpenFiles, record: &Path, fate: Fate) -> io::Result<()> {
    // The process may have died in the middle of a line.
    let line = format!("\n{}\n", serde_json::to_string(&Entry::Fate(fate))?);
    files.open(record)?.write_all(line.as_bytes())
}

fn for_record(crash: supervise::Crash) -> Crash {
    let frame = |code: supervise::CodeAddress| {
        let (path, build_id) = (code.file.display().to_string(), code.build_id.as_deref().map(hexadecimal));
        (Module { id: 0, path, build_id }, code.address)
    };
    Crash { thread: crash.thread, signal: crash.signal, frames: crash.stack.into_iter().map(frame).collect() }
}
