//! `clsan driver-check`.

use super::{devices, table};
use crate::cli::flags::seconds;
use crate::cli::status;
use crate::cli::terminal::{self, cannot};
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
    /// Write the verdicts as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fail only on what did not fail in this earlier JSON report
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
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
    let baseline = arguments.baseline.as_deref().map(Baseline::load).transpose()?.unwrap_or_default();
    let targets = arguments.devices.targets(arguments.timeout)?;
    let forms = [(&arguments.json, files::json as fn(&[Column]) -> String), (&arguments.junit, files::junit)];
    for path in forms.iter().filter_map(|(path, _)| path.as_ref()) {
        // Finds a bad path before the run, and spares an earlier report until there is a new one.
        std::fs::File::options().append(true).create(true).open(path).map_err(cannot("write", path))?;
    }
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
    let mut written = vec![terminal::print(table::render(&columns, colour))];
    for (path, form) in forms {
        written.extend(path.iter().map(|path| std::fs::write(path, form(&columns)).map_err(cannot("write", path))));
    }
    written.into_iter().collect::<Result<(), _>>()?;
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
