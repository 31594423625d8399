//! The Perfetto trace. Each thread encodes its own events, straight into the file.

mod annotations;
mod chunk;
mod clock;
mod counters;
mod device;
mod encoder;
mod fields;
mod file;
mod mapping;
mod packets;
mod run;
mod sequence;
mod threads;
mod tracks;
mod writer;

use super::event::Event;
use crate::options::Options;
use crate::rules::Bytes;
use crate::sys::{self, signal::without_signals};
use chunk::Chunk;
use counters::Counters;
use file::{Earlier, TraceFile};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use threads::Writers;

pub struct Trace {
    file: TraceFile,
    path: PathBuf,
    limit: u64,
    program: String,
    ticks_are_reliable: bool,
    stderr: fn(&str),
    stopped: AtomicBool,
    writers: Writers,
    counters: Counters,
}

impl Trace {
    pub fn open(options: &Options, stderr: fn(&str)) -> Option<Trace> {
        let path = options.trace.clone()?;
        let (file, earlier) = TraceFile::join(&path, run::number(options))
            .inspect_err(|error| stderr(&format!("clsan: cannot write the trace {path:?}: {error}\n")))
            .ok()?;
        match earlier {
            Some(Earlier::Replaced) => stderr(&format!("clsan: replacing the trace {path:?} of an earlier run\n")),
            Some(Earlier::StillWritten) => {
                stderr(&format!("clsan: adding to the trace {path:?}, which another run is still writing\n"));
            }
            None => {}
        }
        Some(Trace {
            file,
            path,
            limit: options.trace_limit.0,
            program: sys::process::command_line().join(" "),
            ticks_are_reliable: sys::clock::ticks_are_reliable(),
            stderr,
            stopped: AtomicBool::new(false),
            writers: Writers::default(),
            counters: Counters::default(),
        })
    }

    pub fn write(&'static self, event: &Event) {
        if !self.is_stopped() {
            threads::with_writer(self, |writer| writer.write(event));
        }
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Stops the trace, and says why, if there is no chunk to be had `reserve` bytes short of the limit.
    fn claim(&self, needed: usize, granule: usize, reserve: u64) -> Option<Chunk> {
        let reason = match without_signals(|| self.file.claim(needed, granule, self.limit.saturating_sub(reserve))) {
            Ok(Some(chunk)) => return Some(chunk),
            Ok(None) => format!("it has reached trace_limit ({})", Bytes(self.limit)),
            Err(error) => error.to_string(),
        };
        if !self.stopped.swap(true, Relaxed) {
            (self.stderr)(&format!("clsan: the trace {:?} stops here: {reason}; checking goes on\n", self.path));
        }
        None
    }
}
