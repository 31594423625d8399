//! The Perfetto trace. Calls go to it directly and not through `tracing`, whose dispatch alone would cost
//! as much as writing them.

mod annotations;
mod clock;
mod file;
mod proto;
mod run;
mod sequence;
mod stream;
mod threads;
mod tracks;
mod writer;

use super::{Arguments, Change, DeviceTimes, Mark, Outcome, Signature, now};
use crate::options::Options;
use crate::rules::{Bytes, Kind, Name};
use file::{Chunk, Earlier, TraceFile};
use rustc_hash::FxHashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use threads::{Seats, with_writer};
use tracks::Track;
pub use writer::Call;
use writer::{Level, Writer};

pub struct Trace {
    file: TraceFile,
    path: PathBuf,
    limit: u64,
    program: String,
    counter_is_reliable: bool,
    stderr: fn(&str),
    stopped: AtomicBool,
    seats: Seats,
    kinds: [Population; Kind::ALL.len()],
    pending_commands: Alone<AtomicU64>,
}

/// On a cache line of its own, away from what every call reads.
#[derive(Default)]
#[repr(align(64))]
struct Alone<T>(T);

/// The objects of one kind that are owned or held.
#[derive(Default)]
#[repr(align(64))]
struct Population {
    count: AtomicU64,
    bytes: AtomicU64,
    /// Whether each of the two has ever changed.
    used: AtomicBool,
    sized: AtomicBool,
    /// The size of `held`, which spares most deletions the lock.
    held_count: AtomicU64,
    held: Mutex<FxHashSet<u64>>,
}

impl Population {
    #[inline(always)]
    fn add(&self, count: u64, bytes: u64) -> Level {
        let add = |total: &AtomicU64, amount| total.fetch_add(amount, Relaxed).wrapping_add(amount);
        Level { count: add(&self.count, count), bytes: if bytes == 0 { 0 } else { add(&self.bytes, bytes) } }
    }

    /// Whether that is a change.
    fn set_held(&self, object: Name, is_held: bool) -> bool {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        let changed = if is_held { held.insert(object.serial) } else { held.remove(&object.serial) };
        self.held_count.store(held.len() as u64, Relaxed);
        changed
    }
}

impl Trace {
    pub fn open(options: &Options, stderr: fn(&str)) -> Option<Trace> {
        let path = options.trace.clone()?;
        let (file, earlier) = TraceFile::join(&path, run::identity(options))
            .inspect_err(|error| stderr(&format!("clsan: cannot write the trace {path:?}: {error}\n")))
            .ok()?;
        match earlier {
            Some(Earlier::Replaced) => stderr(&format!("clsan: replacing the trace {path:?} of an earlier run\n")),
            Some(Earlier::StillWritten) => {
                stderr(&format!("clsan: adding to the trace {path:?}, which another run is still writing\n"));
            }
            None => {}
        }
        let command = std::fs::read("/proc/self/cmdline").unwrap_or_default();
        Some(Trace {
            file,
            path,
            limit: options.trace_limit.0,
            program: String::from_utf8_lossy(&command).replace('\0', " ").trim_end().to_owned(),
            counter_is_reliable: clock::counter_is_reliable(),
            stderr,
            stopped: AtomicBool::new(false),
            seats: Seats::default(),
            kinds: Default::default(),
            pending_commands: Alone::default(),
        })
    }

    #[inline(always)]
    fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Stops the trace, and says why, if there is no chunk to be had `reserve` bytes short of the limit.
    fn claim(&self, needed: usize, granule: usize, reserve: u64) -> Option<Chunk> {
        let reason = match self.file.claim(needed, granule, self.limit.saturating_sub(reserve)) {
            Ok(Some(chunk)) => return Some(chunk),
            Ok(None) => format!("it has reached trace_limit ({})", Bytes(self.limit)),
            Err(error) => error.to_string(),
        };
        if !self.stopped.swap(true, Relaxed) {
            (self.stderr)(&format!("clsan: the trace {:?} stops here: {reason}; checking goes on\n", self.path));
        }
        None
    }

    #[inline(always)]
    pub fn call_begins(&'static self, signature: &Signature, arguments: &impl Arguments) -> Option<Call> {
        with_writer(
            self,
            #[inline(always)]
            |writer| writer.call_begins(signature, arguments),
        )
    }

    #[inline(always)]
    pub fn call_ends(&'static self, call: Call, status: i32, outcome: Outcome) {
        with_writer(
            self,
            #[inline(always)]
            |writer| {
                match outcome {
                    Outcome::Created { object, parent, bytes } => {
                        self.created(writer, object, None, bytes, Some(parent))
                    }
                    Outcome::Deleted { object, bytes } => self.deleted(writer, object, bytes),
                    _ => {}
                }
                writer.call_ends(call, status, outcome);
            },
        );
    }

    #[inline(always)]
    pub fn changed(&'static self, change: &Change) {
        match *change {
            // Nobody deletes these, so they would look leaked.
            Change::Created { object: Name { kind: Kind::Platform | Kind::Device, .. }, .. } => {}
            Change::Created { object, parent, bytes, label } => {
                with_writer(self, |writer| self.created(writer, object, label, bytes, parent));
            }
            Change::Deleted { object, bytes } => _ = with_writer(self, |writer| self.deleted(writer, object, bytes)),
            Change::Held { object } => self.held(object, true),
            Change::Revived { object } => self.held(object, false),
            Change::Enqueued { command, queue, call, kernel, after } => {
                self.enqueued(command, queue, call, kernel, after)
            }
            Change::Completed { command, .. } => self.completed(command),
        }
    }

    #[inline(always)]
    fn created(&self, writer: &mut Writer, object: Name, label: Option<&str>, bytes: u64, parent: Option<Name>) {
        let population = &self.kinds[object.kind as usize];
        population.used.store(true, Relaxed);
        if bytes != 0 {
            population.sized.store(true, Relaxed);
        }
        writer.created(object, parent, bytes, label, population.add(1, bytes));
    }

    #[inline(always)]
    fn deleted(&self, writer: &mut Writer, object: Name, bytes: u64) {
        let population = &self.kinds[object.kind as usize];
        let was_held = population.held_count.load(Relaxed) != 0 && population.set_held(object, false);
        writer.deleted(object, bytes, was_held, population.add(1u64.wrapping_neg(), bytes.wrapping_neg()));
    }

    #[inline(never)]
    fn held(&'static self, object: Name, is_held: bool) {
        with_writer(self, |writer| {
            if self.kinds[object.kind as usize].set_held(object, is_held) {
                if is_held { writer.held(object) } else { writer.end(Track::Object(object)) }
            }
        });
    }

    #[inline(never)]
    fn enqueued(&'static self, command: u64, queue: Name, call: &str, kernel: Option<&str>, after: &[u64]) {
        with_writer(self, |writer| {
            writer.enqueued(command, queue, call, kernel, after, self.pending_commands.0.fetch_add(1, Relaxed));
        });
    }

    #[inline(never)]
    fn completed(&'static self, command: u64) {
        with_writer(self, |writer| {
            self.pending_commands.0.fetch_sub(1, Relaxed);
            writer.end(Track::Pending(command));
        });
    }

    pub fn ran(&'static self, times: &DeviceTimes) {
        if let Some((start, end)) = on_host_clock(times, now()) {
            with_writer(self, |writer| writer.ran(times, start, end));
        }
    }

    pub(super) fn mark(&'static self, mark: &Mark) {
        with_writer(self, |writer| writer.mark(mark));
    }

    /// Two threads can stamp their changes to a counter in the wrong order, so the last values are repeated.
    pub fn finish(&'static self) {
        with_writer(self, |writer| {
            for (&kind, population) in Kind::ALL.iter().zip(&self.kinds) {
                if population.used.load(Relaxed) {
                    writer.counter(kind, Track::Count(kind), population.count.load(Relaxed));
                }
                if population.sized.load(Relaxed) {
                    writer.counter(kind, Track::Bytes(kind), population.bytes.load(Relaxed));
                }
            }
        });
    }
}

/// Whatever the device's clock says, the command ran between its enqueue and `now`.
fn on_host_clock(times: &DeviceTimes, now: u64) -> Option<(u64, u64)> {
    let available = now.checked_sub(times.enqueued_at)?;
    let duration = times.end.checked_sub(times.start)?.min(available);
    let start = times.enqueued_at + times.start.saturating_sub(times.queued).min(available - duration);
    Some((start, start + duration))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_times_stay_between_the_enqueue_and_now() {
        let placed = |queued, start, end| {
            let queue = Name { kind: Kind::Queue, serial: 1 };
            on_host_clock(&DeviceTimes { command: 1, queue, label: "", enqueued_at: 100, queued, start, end }, 200)
        };
        assert_eq!(placed(5000, 5010, 5040), Some((110, 140)));
        assert_eq!(placed(0, 5010, 5040), Some((170, 200)));
        assert_eq!(placed(6000, 5010, 5040), Some((100, 130)));
        assert_eq!(placed(0, 0, u64::MAX), Some((100, 200)));
        assert_eq!(placed(5000, 5040, 5010), None);
    }
}
