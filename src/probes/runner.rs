//! Runs each task in a child process under a time limit, and turns its end into a verdict.

use super::checks::Probe;
use super::model::{Device, Target, Trial, Verdict};
use super::words::{cannot, shown};
use super::worker::{MESSAGES, Message, Task};
use crate::sys::isolate;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// Probes mostly wait, so a few at once save time even on one core, and do not exhaust a GPU.
const AT_ONCE: usize = 4;
const OUTPUT_LINES: usize = 4;
const OUTPUT_BYTES: u64 = 1024;

struct Ending {
    messages: Vec<Message>,
    /// `None` if the time ran out.
    status: Option<ExitStatus>,
    output: Vec<String>,
    last_call: Option<String>,
}

impl Ending {
    fn without_answer(&self, limit: Duration) -> (Verdict, String) {
        let (verdict, how) = match self.status {
            None => (Verdict::Hang, format!("was still running after {} s", limit.as_secs_f64())),
            Some(status) => (Verdict::Crash, end_of(status)),
        };
        let call = self.last_call.as_ref().map(|call| format!("; its last call was {call}")).unwrap_or_default();
        let preparing = matches!(self.messages.last(), Some(Message::Preparing(true)));
        let stage = if preparing { ", in a preparation that does not test lifetimes" } else { "" };
        (verdict, format!("the process {how}{call}{stage}"))
    }
}

/// Completes "the process ...".
pub fn end_of(status: ExitStatus) -> String {
    isolate::ending_signal(status)
        .map_or_else(|| format!("ended early ({status})"), |signal| format!("died of {signal}"))
}

/// Kills it after `limit`, and then gives `None`.
pub fn wait(child: &mut Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill()?;
    // A process that is stuck in a kernel driver cannot die, and must not stop the other probes.
    (0..200)
        .map_while(|_| child.try_wait().ok()?.is_none().then_some(5))
        .for_each(|ms| std::thread::sleep(Duration::from_millis(ms)));
    Ok(None)
}

pub fn last_lines(mut file: File) -> io::Result<Vec<String>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
    file.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect();
    Ok(lines[lines.len().saturating_sub(OUTPUT_LINES)..].to_vec())
}

/// This program again, as the worker of `subcommand`.
pub fn worker_command(
    subcommand: &str,
    task: &str,
    library: Option<&Path>,
    folder: &Path,
    output: &File,
) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([subcommand, "--worker", task]).arg(folder);
    command.args(library.into_iter().flat_map(|path| [Path::new("--library"), path]));
    // A layer, clsan's own included, would answer in the driver's place. The folder has no .lay file.
    command.env_remove("OPENCL_LAYERS").env("OPENCL_LAYER_PATH", folder);
    command.env(isolate::POISONED_HEAP.0, isolate::POISONED_HEAP.1);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
    isolate::tie_to_this_thread(&mut command);
    Ok(command)
}

fn perform(task: &Task, library: Option<&Path>, limit: Duration) -> Result<Ending, String> {
    let folder = tempfile::tempdir().map_err(cannot("create a folder in", std::env::temp_dir()))?;
    let run = || {
        let (messages, output) = (folder.path().join(MESSAGES), tempfile::tempfile_in(folder.path())?);
        let mut command =
            worker_command("driver-check", &serde_json::to_string(task)?, library, folder.path(), &output)?;
        let status = wait(&mut command.spawn()?, limit)?;
        let messages = std::fs::read_to_string(messages).unwrap_or_default();
        let messages = messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Ok(Ending { messages, status, output: last_lines(output)?, last_call: super::last_call::read(folder.path()) })
    };
    run().map_err(|error: io::Error| format!("cannot run a probe: {error}"))
}

pub fn devices(library: Option<&Path>, limit: Duration) -> Result<Vec<Device>, String> {
    let mut ending = perform(&Task::List, library, limit)?;
    let why = match ending.messages.pop() {
        Some(Message::Devices(devices)) if !devices.is_empty() => return Ok(devices),
        Some(Message::Devices(_)) => "it offers no OpenCL device".into(),
        Some(Message::Unusable(why) | Message::Judged(_, Some(why))) => why,
        _ => format!("while listing the devices, {}", ending.without_answer(limit).1),
    };
    let output: String = ending.output.iter().map(|line| format!("\n  {}", shown(line))).collect();
    Err(format!("cannot check {}: {}{output}", library.map_or("the system's OpenCL loader".into(), shown), shown(why)))
}

fn try_probe(target: &Target, probe: &'static Probe, limit: Duration) -> Result<Trial, String> {
    let ([platform, device], start) = (target.device.index, Instant::now());
    let ending = perform(&Task::Probe { id: probe.id.into(), platform, device }, target.library.as_deref(), limit)?;
    let left_specification = ending.messages.iter().any(|message| matches!(message, Message::LeftSpecification));
    let (verdict, seen, unusable) = match ending.messages.last() {
        Some(Message::Judged(verdict, seen)) => (*verdict, seen.clone(), false),
        Some(Message::Unusable(why)) => (Verdict::Skip, Some(why.clone()), true),
        _ => {
            let (verdict, seen) = ending.without_answer(limit);
            (verdict, Some(seen), false)
        }
    };
    let output = if verdict.is_failure() { ending.output } else { Vec::new() };
    let verdict = if left_specification && verdict.is_failure() { Verdict::Info } else { verdict };
    let seconds = start.elapsed().as_secs_f64();
    Ok(Trial { probe, verdict, seen, output, left_specification, unusable, failed_before: false, seconds })
}

/// The trials in the order of `probes`. `done` hears of each as it ends.
pub fn try_all(
    target: &Target,
    probes: &[&'static Probe],
    limit: Duration,
    done: impl Fn(&Trial) + Sync,
) -> Result<Vec<Trial>, String> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < probes.len());
        indices.map(|index| (index, try_probe(target, probes[index], limit).inspect(&done))).collect::<Vec<_>>()
    };
    let mut trials: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    trials.sort_by_key(|&(index, _)| index);
    trials.into_iter().map(|(_, trial)| trial).collect()
}
