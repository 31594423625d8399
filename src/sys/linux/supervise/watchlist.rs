//! The processes of a run that have loaded the layer, and what becomes of each.

use super::crashes::{self, Crash};
use super::signals;
use super::tree::{Process, Tree};
use libc::pid_t;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Supervision {
    /// From the moment that a process loads the layer.
    pub time_limit: Option<Duration>,
    pub traces_crashes: bool,
}

pub enum News {
    Ended,
    /// It has been killed, with its descendants.
    TimedOut,
    /// The process dies of it once this is told.
    Crashed(Crash),
    /// It has a debugger already, or the system forbids one.
    Untraceable(io::Error),
}

type Listener = Box<dyn FnMut(u32, &Path, News) + Send>;

/// Only the thread that follows the program uses it, as no other may work on a process that this one traces.
pub struct Watchlist {
    supervision: Supervision,
    arrivals: Receiver<Arrival>,
    members: HashMap<pid_t, Member>,
    listener: Listener,
}

struct Member {
    /// It tells the process from a later one with its id.
    start_time: u64,
    deadline: Option<Instant>,
    record: PathBuf,
}

struct Arrival {
    pid: pid_t,
    member: Member,
    /// Dropped once the process is on the list.
    _pending: Sender<()>,
}

/// Adds to a [`Watchlist`] from another thread.
pub struct Registrar {
    supervision: Supervision,
    arrivals: Sender<Arrival>,
}

impl Registrar {
    /// The process must be waiting for the caller, so that it cannot crash before it is traced.
    pub fn register(&self, pid: u32, record: &Path) {
        let Some(Process { pid, start_time, .. }) = Process::read(pid as pid_t) else { return };
        let deadline = self.supervision.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let (_pending, admitted) = mpsc::channel();
        let member = Member { start_time, deadline, record: record.to_owned() };
        let _ = self.arrivals.send(Arrival { pid, member, _pending });
        if self.supervision.traces_crashes {
            signals::wake_self();
            let _ = admitted.recv();
        }
    }
}

impl Watchlist {
    /// `listener` gets a process's id and record with each piece of news.
    pub fn new(
        supervision: Supervision,
        listener: impl FnMut(u32, &Path, News) + Send + 'static,
    ) -> (Watchlist, Registrar) {
        let (sender, arrivals) = mpsc::channel();
        let watchlist = Watchlist { supervision, arrivals, members: HashMap::new(), listener: Box::new(listener) };
        (watchlist, Registrar { supervision, arrivals: sender })
    }

    pub(super) fn admit_arrivals(&mut self) {
        while let Ok(Arrival { pid, member, _pending }) = self.arrivals.try_recv() {
            match self.members.get_mut(&pid).filter(|known| known.start_time == member.start_time) {
                // It has called `exec`, or loaded a second copy of the layer.
                Some(known) => known.record = member.record,
                None => {
                    if self.supervision.traces_crashes
                        && let Err(error) = crashes::trace(pid)
                    {
                        (self.listener)(pid as u32, &member.record, News::Untraceable(error));
                    }
                    self.members.insert(pid, member);
                }
            }
        }
    }

    /// Takes off the list those that have ended or are past their time. Returns the latter.
    pub(super) fn review(&mut self, tree: &Tree) -> Vec<pid_t> {
        let mut killed = Vec::new();
        self.members.retain(|&pid, member| {
            let runs = Process::read(pid).is_some_and(|now| now.start_time == member.start_time && !now.has_ended);
            let news = match member.deadline {
                _ if !runs => News::Ended,
                Some(deadline) if Instant::now() >= deadline => {
                    tree.kill_branch(pid);
                    killed.push(pid);
                    News::TimedOut
                }
                _ => return true,
            };
            (self.listener)(pid as u32, &member.record, news);
            false
        });
        killed
    }

    pub(super) fn crashed(&mut self, crash: Crash) {
        if let Some((pid, member)) = self.members.remove_entry(&(crash.pid as pid_t)) {
            (self.listener)(pid as u32, &member.record, News::Crashed(crash));
        }
    }
}
