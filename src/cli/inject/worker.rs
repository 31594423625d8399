//! Follows one run. That takes a process of its own, as it adopts the program's orphans and takes all signals.

use crate::cli::flags::{self, seconds};
use crate::cli::launch::Launch;
use crate::cli::terminal::cannot;
use crate::options::Options;
use crate::report::session::Ending;
use crate::sys::isolate::{kill_group, own_program};
use crate::sys::supervise::{End, FairLimit, Signals, Supervision};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// In the folder of the records.
const OUTCOME_FILE: &str = "outcome.json";

/// The error is the exit status for a program that cannot be started.
pub type Outcome = Result<Ending, u8>;

#[derive(clap::Args)]
pub struct Program {
    /// Do not trace the program as a debugger does, which LeakSanitizer does not bear. A crash then has no stack
    #[arg(long)]
    no_crash_stack: bool,
    /// Leave the program its loader, even one that ignores layers, and do not set LD_AUDIT
    #[arg(long)]
    pub keep_loader: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub words: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long)]
    records: PathBuf,
    #[arg(long, value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    program: Program,
}

pub fn command(
    program: &Program,
    options: &Options,
    records: &Path,
    timeout: Option<Duration>,
) -> Result<Command, String> {
    let mut command = Command::new(own_program());
    command.env(flags::VARIABLE, flags::spell(options)?).args(["inject-worker", "--records"]).arg(records);
    command.args(timeout.map(|timeout| format!("--timeout={}", timeout.as_secs_f64())));
    command.args(program.no_crash_stack.then_some("--no-crash-stack"));
    command.args(program.keep_loader.then_some("--keep-loader"));
    command.arg("--").args(&program.words);
    Ok(command)
}

/// `None` if the worker did not get to its end.
pub fn outcome(records: &Path) -> Option<Outcome> {
    serde_json::from_slice(&fs::read(records.join(OUTCOME_FILE)).ok()?).ok()
}

pub fn run(Arguments { records, timeout, program }: Arguments) -> Result<u8, String> {
    let (options, signals) = (Options::parse(&flags::in_environment()).0, Signals::hold());
    let mut launch = Launch::new(&program.words, &options, &records, program.keep_loader)?;
    // Where a sandbox forbids it, crashes are told by the exit status alone.
    let _ = launch.supervise(Supervision { time_limit: None, traces_crashes: !program.no_crash_stack });
    let mut limit = timeout.map(FairLimit::new);
    let mut outcome: Outcome = launch.run(signals, None, || limit.iter_mut().for_each(FairLimit::enforce));
    if let Ok(ending) = &mut outcome
        && limit.is_some_and(|limit| limit.has_expired)
    {
        ending.program = Some(End::TimedOut);
    }
    drop(launch);
    let path = records.join(OUTCOME_FILE);
    fs::write(&path, serde_json::to_vec(&outcome).expect("it has no map")).map_err(cannot("write", &path))?;
    // Children that have outlived the program would pile up over the runs.
    kill_group(std::process::id());
    Ok(0)
}
