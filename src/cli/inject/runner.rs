//! Starts a worker for one run, and keeps the end of the program's output.

use super::worker::{self, Outcome, Program};
use crate::cli::records::Records;
use crate::cli::terminal::cannot;
use crate::options::{Inject, Options};
use crate::sys::isolate::{Interruption, ask_group_to_end, kill_group, tie_to_this_thread};
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

const OUTPUT_BYTES: usize = 4096;
const TICK: Duration = Duration::from_millis(5);
/// For an interrupted run to end.
const GRACE: Duration = Duration::from_secs(5);
/// For the pipe to close, which a daemon may keep open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub struct Runner<'a> {
    pub program: &'a Program,
    pub options: &'a Options,
    pub interruption: Interruption,
}

pub struct Finished {
    pub records: Records,
    pub ending: Outcome,
    pub output: String,
    pub time: Duration,
}

impl Runner<'_> {
    /// `None` if it was interrupted.
    pub fn run(&self, goal: Inject, timeout: Option<Duration>) -> Result<Option<Finished>, String> {
        let records = Records::create(None)?;
        let options = Options { inject: Some(goal), ..self.options.clone() };
        let mut command = worker::command(self.program, &options, records.path(), timeout)?;
        let failed = cannot("start", "a worker");
        let (pipe, writer) = io::pipe().map_err(&failed)?;
        command.stdin(input()).stdout(writer.try_clone().map_err(&failed)?).stderr(writer);
        tie_to_this_thread(&mut command);
        let started = Instant::now();
        let mut child = command.spawn().map_err(&failed)?;
        drop(command);
        let output = keep_end(pipe);
        self.wait(&mut child).map_err(&failed)?;
        let (time, output) = (started.elapsed(), output());
        match worker::outcome(records.path()) {
            _ if self.interruption.has_come() => Ok(None),
            Some(ending) => Ok(Some(Finished { records, ending, output, time })),
            None => Err(match output.lines().last().and_then(|line| line.strip_prefix("clsan: ")) {
                Some(problem) => problem.to_owned(),
                None => "the process that followed the run was killed".to_owned(),
            }),
        }
    }

    fn wait(&self, child: &mut Child) -> io::Result<()> {
        let mut asked = None;
        while child.try_wait()?.is_none() {
            match asked {
                None if self.interruption.has_come() => {
                    ask_group_to_end(child.id());
                    asked = Some(Instant::now());
                }
                Some(asked) if asked.elapsed() > GRACE => kill_group(child.id()),
                _ => {}
            }
            std::thread::sleep(TICK);
        }
        Ok(())
    }
}

/// Every run reads a file from its start. A pipe or a terminal could feed only one.
fn input() -> Stdio {
    let path = Path::new("/dev/stdin");
    path.is_file().then(|| File::open(path).ok()).flatten().map_or_else(Stdio::null, Stdio::from)
}

/// Reads the pipe on another thread. The result gives the last bytes.
fn keep_end(mut pipe: PipeReader) -> impl FnOnce() -> String {
    let (end, (sender, closed)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel::<()>());
    let filled = end.clone();
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            let mut end = filled.lock().unwrap_or_else(PoisonError::into_inner);
            end.extend_from_slice(&buffer[..length]);
            let excess = end.len().saturating_sub(OUTPUT_BYTES);
            end.drain(..excess);
        }
        drop(sender);
    });
    move || {
        let _ = closed.recv_timeout(LAST_OUTPUT);
        String::from_utf8_lossy(&end.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}
