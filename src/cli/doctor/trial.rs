//! Opens loaders and drivers in child processes, under a time limit.

use super::inspect::Answer;
use crate::cli::attach;
use crate::cli::loaders::Watch;
use crate::cli::records::Records;
use crate::cli::terminal::cannot;
use crate::options::Options;
use crate::sys::supervise::{End, Program, Signals, is_request_to_end};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    /// Only open the library.
    Open,
    /// List a loader's platforms.
    Bare,
    WithLayer,
    /// With the layer and the switch.
    AsInRun,
}

pub struct Trial {
    /// Or what went wrong.
    pub platforms: Result<Vec<String>, String>,
    pub layer_loaded: bool,
}

pub struct Trials {
    pub signals: Signals,
    pub limit: Duration,
}

impl Trials {
    pub fn run(&self, library: &Path, setting: Setting) -> Result<Trial, String> {
        let records = Records::create(None)?;
        let answer = records.path().join("answer");
        let mut command = Command::new(std::env::current_exe().map_err(cannot("find", "clsan"))?);
        command
            .arg("inspect")
            .args((setting != Setting::Open).then_some("--platforms"))
            .arg("--")
            .args([library, &answer]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).env_remove("OPENCL_LAYERS");
        if matches!(setting, Setting::WithLayer | Setting::AsInRun) {
            attach::layer(&mut command, &Options::default(), records.path(), None)?;
        }
        let _watch = Watch::attach(&mut command, setting != Setting::AsInRun)?;

        let program = Program::start(&mut command, self.signals).map_err(cannot("run", command.get_program()))?;
        let platforms = match program.wait(Some(self.limit), || ()).end {
            End::TimedOut => Err(format!("it hangs (no answer in {:?})", self.limit)),
            End::Signalled(signal) if is_request_to_end(signal) => return Err("interrupted".to_owned()),
            End::Signalled(signal) => Err(format!("it crashes (signal {signal})")),
            End::Exited(status) => match serde_json::from_slice(&std::fs::read(answer).unwrap_or_default()) {
                Ok(Answer::Platforms(platforms)) => Ok(platforms),
                Ok(Answer::Failure(failure)) => Err(failure),
                Err(_) => Err(format!("it ends the process (status {status})")),
            },
        };
        Ok(Trial { platforms, layer_loaded: !records.is_empty() })
    }
}
