//! `clsan driver-check`.

use super::{devices, outputs, table};
use crate::cli::flags::seconds;
use crate::cli::status;
use crate::cli::terminal;
use crate::probes::baseline::Baseline;
use crate::probes::checks::{self, Probe};
use crate::probes::model::{Column, Target, Trial};
use crate::probes::{files, runner, worker};
use indicatif::{ProgressBar, ProgressStyle};
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    devices: devices::Choice,
    /// Run only these probes
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = known_probe)]
    probe: Vec<&'static Probe>,
    /// List the probes and run nothing
    #[arg(long)]
    list: bool,
    /// The time after which a probe has hung
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    files: outputs::Files,
    /// The task of a child process, and the folder for its answers.
    #[arg(long, hide = true, num_args = 2)]
    worker: Vec<OsString>,
}

fn known_probe(id: &str) -> Result<&'static Probe, String> {
    checks::find(id.trim()).ok_or_else(|| "no such probe; `clsan driver-check --list` names them".into())
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    let library = arguments.devices.library.first().map(PathBuf::as_path);
    match &arguments.worker[..] {
        [task, folder] => worker::run(&task.to_string_lossy(), Path::new(folder), library),
        _ if arguments.list => list(),
        _ => check(&arguments),
    }
}

fn list() -> Result<u8, String> {
    let width = checks::all().map(|probe| probe.id.len()).max().unwrap_or(0);
    terminal::print(
        checks::all().map(|probe| format!("{:width$}  {}\n", probe.id, probe.expected)).collect::<String>(),
    )?;
    Ok(0)
}

fn check(arguments: &Arguments) -> Result<u8, String> {
    let baseline = arguments.files.baseline.as_deref().map(Baseline::load).transpose()?.unwrap_or_default();
    arguments.files.check()?;
    let targets = arguments.devices.targets(arguments.timeout)?;
    let wanted =
        |probe: &&Probe| arguments.probe.is_empty() || arguments.probe.iter().any(|chosen| chosen.id == probe.id);
    let probes: Vec<_> = checks::all().filter(wanted).collect();

    let mut columns = Vec::new();
    for target in targets {
        let mut column = Column { trials: try_with_progress(&target, &probes, arguments.timeout)?, target };
        baseline.mark(&mut column);
        columns.push(column);
    }

    let colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let printed = arguments.files.print(table::render(&columns, colour && !arguments.files.take_stdout()));
    arguments
        .files
        .write(files::json(&columns), files::junit(&columns))
        .into_iter()
        .try_for_each(|written| written)
        .and(printed)?;
    let trials = || columns.iter().flat_map(|column| &column.trials);
    Ok(match (trials().any(Trial::is_new_failure), trials().any(|trial| trial.unusable)) {
        (true, _) => status::ERRORS,
        (false, true) => status::INCOMPLETE,
        (false, false) => 0,
    })
}

/// A bar on a terminal, and a line now and then in a log.
fn try_with_progress(target: &Target, probes: &[&'static Probe], limit: Duration) -> Result<Vec<Trial>, String> {
    const LOG_EVERY: usize = 20;
    terminal::say(format!("probing {}", target.name()));
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").expect("the template is valid");
    let (bar, done) = (ProgressBar::new(probes.len() as u64).with_style(style), std::sync::atomic::AtomicUsize::new(0));
    let trials = runner::try_all(target, probes, limit, |trial| {
        bar.set_message(format!("{}: {}", trial.probe.id, trial.verdict.id()));
        bar.inc(1);
        let done = done.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1;
        if bar.is_hidden() && done.is_multiple_of(LOG_EVERY) {
            terminal::say(format!("{done} of {} probes done", probes.len()));
        }
    });
    bar.finish_and_clear();
    trials
}
