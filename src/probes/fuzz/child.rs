//! The parent's side of a worker, which is replaced whenever a failure may have damaged it.

use super::fault::Failure;
use super::worker::{Message, Request};
use crate::generator::Features;
use crate::generator::symptom::Symptom;
use crate::probes::model::Target;
use crate::probes::{last_call, runner};
use crate::sys::isolate::{self, Interruption, Socket};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::time::{Duration, Instant};

/// A worker never frees what it has lent to the driver.
const RUNS_PER_PROCESS: u32 = 3000;
/// The worker tells a hang itself. This is for one that is stuck as a whole, and for a driver that does not load.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub enum Verdict {
    Passed,
    Failed(Failure),
    GaveUp(String),
    Interrupted,
}

pub struct Outcome {
    pub verdict: Verdict,
    pub runs: u32,
    /// The last lines that the driver printed before a crash or a hang.
    pub output: Vec<String>,
}

struct Process {
    child: std::process::Child,
    socket: BufReader<Socket>,
    folder: tempfile::TempDir,
    output: File,
    runs: u32,
}

enum Heard {
    Message(Message),
    End,
    Silence,
    Interruption,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = runner::wait(&mut self.child, Duration::ZERO);
    }
}

impl Process {
    fn start(target: &Target) -> io::Result<Process> {
        let folder = tempfile::tempdir()?;
        let output = tempfile::tempfile_in(folder.path())?;
        let (library, task) = (target.library.as_deref(), target.selector());
        let mut command = runner::worker_command("driver-fuzz", &task, library, folder.path(), &output)?;
        let socket = isolate::socket_to(&mut command)?;
        socket.set_read_timeout(Some(Duration::from_millis(100)))?;
        Ok(Process { child: command.spawn()?, socket: BufReader::new(socket), folder, output, runs: 0 })
    }

    fn listen(&mut self, interruption: Interruption) -> Heard {
        let (mut line, start) = (Vec::new(), Instant::now());
        while !interruption.has_come() {
            match self.socket.read_until(b'\n', &mut line) {
                Ok(_) => return serde_json::from_slice(&line).map_or(Heard::End, Heard::Message),
                Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                    return Heard::End;
                }
                // A process that the driver started may keep the socket open.
                Err(_) if !matches!(self.child.try_wait(), Ok(None)) => return Heard::End,
                Err(_) if start.elapsed() > LONGEST_SILENCE => return Heard::Silence,
                Err(_) => {}
            }
        }
        Heard::Interruption
    }

    fn last_words(&self) -> Vec<String> {
        self.output.try_clone().and_then(runner::last_lines).unwrap_or_default()
    }

    fn ending(&mut self, has_hung: bool) -> Failure {
        let status = if has_hung { None } else { runner::wait(&mut self.child, Duration::from_secs(5)).ok().flatten() };
        let call = last_call::read(self.folder.path()).unwrap_or_else(|| "clGetPlatformIDs".into());
        let (symptom, seen) = match status {
            Some(status) => (Symptom::Crash, format!("the process {} in or after {call}", runner::end_of(status))),
            None => (Symptom::Hang, format!("{call} did not return")),
        };
        Failure { symptom, section: call, seen }
    }
}

pub struct Child<'a> {
    target: &'a Target,
    interruption: Interruption,
    process: Option<Process>,
    features: Features,
}

impl<'a> Child<'a> {
    pub fn new(target: &'a Target, interruption: Interruption) -> Child<'a> {
        Child { target, interruption, process: None, features: Features::new() }
    }

    /// The next request gets a process that has run nothing.
    pub fn renew(&mut self) {
        self.process.take_if(|process| process.runs > 0);
    }

    /// `None` after an interruption.
    fn started(&mut self) -> Result<Option<Process>, String> {
        if let Some(process) = self.process.take().filter(|process| process.runs < RUNS_PER_PROCESS) {
            return Ok(Some(process));
        }
        let mut process = Process::start(self.target).map_err(|error| format!("cannot start a worker: {error}"))?;
        let why = match process.listen(self.interruption) {
            Heard::Message(Message::Ready(features)) => {
                self.features = features;
                return Ok(Some(process));
            }
            Heard::Interruption => return Ok(None),
            Heard::Message(Message::Unusable(why)) => why,
            heard => format!("while the driver was loading, {}", process.ending(matches!(heard, Heard::Silence)).seen),
        };
        Err([vec![why], process.last_words()].concat().join("; "))
    }

    pub fn features(&mut self) -> Result<Features, String> {
        self.process = self.started()?;
        Ok(self.features.clone())
    }

    pub fn run(&mut self, request: &Request) -> Result<Outcome, String> {
        let mut outcome = Outcome { verdict: Verdict::Interrupted, runs: 0, output: Vec::new() };
        let Some(mut process) = self.started()? else { return Ok(outcome) };
        let line = serde_json::to_string(request).map_err(|error| error.to_string())? + "\n";
        // A worker that has died shows as such in the answer.
        let _ = process.socket.get_ref().write_all(line.as_bytes());
        outcome.verdict = loop {
            let has_hung = match process.listen(self.interruption) {
                Heard::Message(Message::Running) => {
                    outcome.runs += 1;
                    continue;
                }
                Heard::Message(Message::Passed) => break Verdict::Passed,
                Heard::Message(Message::Failed(failure)) => break Verdict::Failed(failure),
                Heard::Message(Message::GaveUp(why)) => break Verdict::GaveUp(why),
                Heard::Interruption => break Verdict::Interrupted,
                Heard::Message(_) | Heard::Silence => true,
                Heard::End => false,
            };
            if outcome.runs == 0 && process.runs > 0 {
                // It died of what an earlier program left behind.
                drop(process);
                return self.run(request);
            }
            outcome.output = process.last_words();
            break Verdict::Failed(process.ending(has_hung));
        };
        process.runs += outcome.runs;
        let is_sound = match &outcome.verdict {
            Verdict::Passed => true,
            Verdict::Failed(failure) => {
                use Symptom::*;
                !matches!(failure.symptom, Crash | Hang | DestroyedEarly | CallFails | NeverCompletes)
            }
            Verdict::GaveUp(_) | Verdict::Interrupted => false,
        };
        self.process = is_sound.then_some(process);
        Ok(outcome)
    }
}
