//! `clsan driver-check`: active probes of a driver's lifetime obligations.

#[macro_use]
mod calls;

mod baseline;
mod checks;
mod files;
mod last_call;
mod library;
mod model;
mod rig;
mod runner;
mod table;
mod watch;
mod worker;

use crate::cli::flags::seconds;
use crate::cli::status;
use crate::cli::terminal::{self, cannot, shown};
use baseline::Baseline;
use checks::Probe;
use indicatif::{ProgressBar, ProgressStyle};
use model::{Column, Target, Trial};
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

/// A short `--timeout` is meant for the probes, and must not keep a slow driver from being found.
const LEAST_TIME_TO_LOAD: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// Check this driver or loader in place of the system's loader; repeat it to compare
    #[arg(long, value_name = "PATH")]
    library: Vec<PathBuf>,
    /// Check only this device: PLATFORM:DEVICE by index, or part of a platform's or device's name; repeatable
    #[arg(long, value_name = "WHICH")]
    device: Vec<String>,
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

pub fn run(arguments: Arguments) -> ExitCode {
    let outcome = match &arguments.worker[..] {
        [task, folder] => {
            worker::run(&task.to_string_lossy(), Path::new(folder), arguments.library.first().map(PathBuf::as_path))
        }
        _ if arguments.list => list(),
        _ => check(&arguments),
    };
    ExitCode::from(outcome.unwrap_or_else(|problem| {
        terminal::say(problem);
        status::UNUSABLE
    }))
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
    let targets = select(targets(arguments)?, &arguments.device)?;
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

fn targets(arguments: &Arguments) -> Result<Vec<Target>, String> {
    // The dynamic linker searches for a bare name, and would miss a file of that name in this folder.
    let located = |path: &PathBuf| {
        Some(if path.is_file() && path.parent() == Some(Path::new("")) {
            Path::new(".").join(path)
        } else {
            path.clone()
        })
    };
    let libraries =
        if arguments.library.is_empty() { vec![None] } else { arguments.library.iter().map(located).collect() };
    let mut targets = Vec::new();
    for library in libraries {
        let devices = runner::devices(library.as_deref(), arguments.timeout.max(LEAST_TIME_TO_LOAD))?;
        targets.extend(devices.into_iter().map(|device| Target { library: library.clone(), device }));
    }
    Ok(targets)
}

fn select(mut targets: Vec<Target>, selectors: &[String]) -> Result<Vec<Target>, String> {
    let matches = |target: &Target, selector: &String| match selector.split_once(':') {
        Some((platform, device)) if [platform, device].iter().all(|index| index.parse::<usize>().is_ok()) => {
            target.selector() == *selector
        }
        _ => target.name().to_lowercase().contains(&selector.to_lowercase()),
    };
    if let Some(selector) = selectors.iter().find(|selector| !targets.iter().any(|target| matches(target, selector))) {
        let choices: String =
            targets.iter().map(|target| format!("\n  {}  {}", target.selector(), target.name())).collect();
        return Err(format!("no device matches '{}'; choose from:{choices}", shown(selector)));
    }
    targets.retain(|target| selectors.is_empty() || selectors.iter().any(|selector| matches(target, selector)));
    Ok(targets)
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
