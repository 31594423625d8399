//! Runs a program so that it, and whoever started clsan, can hardly tell that clsan is between them.

use super::crashes::{self, Stop};
use super::inherited;
use super::signals::{self, Signals, is_request_to_end};
use super::tree::{Process, Tree};
use super::watchlist::Watchlist;
use super::witness::Witness;
use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGTSTP, SIGTTIN, SIGTTOU, c_int, pid_t};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// How often the caller gets to look at the records. Signals, the time limit and the program's end do not wait for it.
const TICK: Duration = Duration::from_millis(100);
/// How long children get to finish after the program. A daemon never would.
const GRACE: Duration = Duration::from_secs(2);
/// How long killed processes get to go. One that is stuck in a device's kernel driver may never.
const DYING: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum End {
    Exited(u8),
    Signalled(u8),
    TimedOut,
}

pub struct Outcome {
    pub end: End,
    /// Descendants that are still running.
    pub survivors: Vec<Process>,
}

/// It stays in clsan's process group, so the terminal and the shell treat the two as one job.
pub struct Program {
    pid: pid_t,
    tree: Tree,
    witness: Option<Witness>,
    watchlist: Option<Watchlist>,
    next_review: Instant,
    /// The time limit of the watchlist has ended it.
    was_too_slow: bool,
    stopped: bool,
    /// A signal that asked the job to stop. Clsan follows once the program has.
    stop_request: Option<c_int>,
}

impl Program {
    pub fn start(command: &mut Command, signals: Signals) -> io::Result<Program> {
        let tree = Tree::adopt_orphans();
        let witness = Witness::start();
        let parent = std::process::id();
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe {
            command.pre_exec(move || {
                // SIGKILL cannot be forwarded.
                libc::prctl(libc::PR_SET_PDEATHSIG, SIGKILL as libc::c_ulong);
                if std::os::unix::process::parent_id() != parent {
                    libc::raise(SIGKILL);
                }
                inherited::restore();
                signals.restore();
                Ok(())
            });
        }
        let pid = command.spawn()?.id() as pid_t;
        let (watchlist, next_review) = (None, Instant::now());
        Ok(Program {
            pid,
            tree,
            witness,
            watchlist,
            next_review,
            was_too_slow: false,
            stopped: false,
            stop_request: None,
        })
    }

    pub fn watching(self, watchlist: Watchlist) -> Program {
        Program { watchlist: Some(watchlist), ..self }
    }

    /// Calls `tick` now and then until the program and its children have ended. Another thread follows them, as
    /// `tick` may take any time: it reads debug information, and writes to a stderr that may be stalled.
    pub fn wait(self, timeout: Option<Duration>, mut tick: impl FnMut()) -> Outcome {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let (sender, outcome) = mpsc::channel();
        thread::spawn(move || sender.send(self.follow(deadline)));
        loop {
            match outcome.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => tick(),
                outcome => return outcome.expect("following the program does not panic"),
            }
        }
    }

    fn follow(mut self, deadline: Option<Instant>) -> Outcome {
        let end = self.wait_for_program(deadline);
        self.witness = None;
        if end != End::TimedOut {
            let grace = Instant::now() + GRACE;
            self.wait_for_descendants(deadline.map_or(grace, |deadline| deadline.min(grace)));
        }
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) && self.tree.kill() {
            self.wait_for_descendants(Instant::now() + DYING);
            return Outcome { end: End::TimedOut, survivors: self.tree.members() };
        }
        Outcome { end: if self.was_too_slow { End::TimedOut } else { end }, survivors: self.tree.members() }
    }

    fn wait_for_program(&mut self, deadline: Option<Instant>) -> End {
        loop {
            if let Some(end) = self.reap() {
                return end;
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                self.witness = None;
                self.tree.kill();
                // Without /proc the tree is invisible.
                signals::send(self.pid, SIGKILL);
                return End::TimedOut;
            }
            if let Some(signal) = self.stop_request.take_if(|_| self.stopped) {
                signals::stop_self(signal);
            }
            let next_tick = Instant::now() + TICK;
            match signals::next(deadline.map_or(next_tick, |deadline| deadline.min(next_tick))) {
                None | Some(SIGCHLD) => {}
                Some(signal) => self.forward(signal),
            }
        }
    }

    fn wait_for_descendants(&mut self, until: Instant) {
        loop {
            self.reap();
            if self.tree.members().is_empty() || Instant::now() >= until {
                return;
            }
            if signals::next(until.min(Instant::now() + TICK)).is_some_and(|signal| is_request_to_end(signal as u8)) {
                return;
            }
        }
    }

    fn forward(&mut self, signal: c_int) {
        let sent_to_group = self.witness.as_mut().is_some_and(|witness| witness.saw(signal));
        // SAFETY: neither call has preconditions.
        let in_group = unsafe { libc::getpgid(self.pid) == libc::getpgrp() };
        if !(sent_to_group && in_group) {
            signals::send(self.pid, signal);
        }
        match signal {
            SIGTSTP | SIGTTIN | SIGTTOU => self.stop_request = Some(signal),
            SIGCONT => self.stop_request = None,
            _ => {}
        }
    }

    fn tend_watchlist(&mut self) {
        let Some(watchlist) = &mut self.watchlist else { return };
        watchlist.admit_arrivals();
        // A traced program may get thousands of signals in a second.
        if Instant::now() >= self.next_review {
            self.was_too_slow |= watchlist.review(&self.tree).contains(&self.pid);
            self.next_review = Instant::now() + TICK / 2;
        }
    }

    fn stays_stopped(&mut self, thread: pid_t, status: c_int) -> bool {
        match (crashes::resume(thread, status), &mut self.watchlist) {
            (Stop::OfJob, _) => return true,
            (Stop::Fatal(crash), Some(watchlist)) => watchlist.crashed(crash),
            (Stop::Fatal(_) | Stop::Passing, _) => {}
        }
        false
    }

    /// Collects every child that has ended, adopted ones too, and tells whether the program was among them.
    fn reap(&mut self) -> Option<End> {
        self.tend_watchlist();
        let mut end = None;
        loop {
            let mut raw = 0;
            // SAFETY: `raw` is valid for the call.
            let pid = unsafe { libc::waitpid(-1, &mut raw, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED) };
            if pid <= 0 {
                return end;
            }
            let status = ExitStatus::from_raw(raw);
            let is_stopped = libc::WIFSTOPPED(raw) && self.stays_stopped(pid, raw);
            if pid == self.pid {
                self.stopped = is_stopped;
                let signalled = status.signal().map(|signal| End::Signalled(signal as u8));
                end = status.code().map(|code| End::Exited(code as u8)).or(signalled);
            }
        }
    }
}
