//! Choosing the devices to test.

use crate::cli::terminal::shown;
use crate::probes::model::Target;
use crate::probes::runner;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A short `--timeout` is meant for the probes, and must not keep a slow driver from being found.
const LEAST_TIME_TO_LOAD: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Choice {
    /// Check this driver or loader in place of the system's loader; repeat it to compare
    #[arg(long, value_name = "PATH")]
    pub library: Vec<PathBuf>,
    /// Check only this device: PLATFORM:DEVICE by index, or part of a platform's or device's name; repeatable
    #[arg(long, value_name = "WHICH")]
    device: Vec<String>,
}

impl Choice {
    pub fn targets(&self, timeout: Duration) -> Result<Vec<Target>, String> {
        select(all_targets(self, timeout)?, &self.device)
    }
}

fn all_targets(arguments: &Choice, timeout: Duration) -> Result<Vec<Target>, String> {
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
        let devices = runner::devices(library.as_deref(), timeout.max(LEAST_TIME_TO_LOAD))?;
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
