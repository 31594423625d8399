//! Devices and what the probes found on them.

use super::checks::Probe;
use super::words::shown;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Why what went wrong behind a user event is no failure.
pub const CAVEAT: &str = "no fault, as it shows only when an object is released while a command waits for a user event, \
which the note under clSetUserEventStatus leaves undefined";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Crash,
    Hang,
    Skip,
    Info,
}

impl Verdict {
    pub const ALL: [Verdict; 6] =
        [Verdict::Pass, Verdict::Fail, Verdict::Crash, Verdict::Hang, Verdict::Skip, Verdict::Info];

    pub fn id(self) -> &'static str {
        match self {
            Verdict::Pass => "pass",
            Verdict::Fail => "fail",
            Verdict::Crash => "crash",
            Verdict::Hang => "hang",
            Verdict::Skip => "skip",
            Verdict::Info => "info",
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Verdict::Fail | Verdict::Crash | Verdict::Hang)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub platform: String,
    pub device: String,
    pub version: String,
    pub driver_version: String,
    /// The platform's place in its library, and the device's in its platform.
    pub index: [usize; 2],
}

pub struct Target {
    /// `None` for the system's loader.
    pub library: Option<PathBuf>,
    pub device: Device,
}

impl Target {
    pub fn selector(&self) -> String {
        format!("{}:{}", self.device.index[0], self.device.index[1])
    }

    pub fn name(&self) -> String {
        shown(format!("{}: {}", self.device.platform, self.device.device))
    }

    pub fn versions(&self) -> String {
        shown(format!("{}, driver {}", self.device.version, self.device.driver_version))
    }

    pub fn rerun(&self, probe: &Probe) -> String {
        format!("clsan driver-check {} --probe {}", self.flags(), probe.id)
    }

    /// Those that choose this device, for a shell.
    pub fn flags(&self) -> String {
        let library =
            self.library.iter().map(|path| format!("--library {} ", for_shell(path.as_os_str().as_encoded_bytes())));
        format!("{}--device {}", library.collect::<String>(), self.selector())
    }
}

fn for_shell(word: &[u8]) -> String {
    match std::str::from_utf8(word) {
        Ok(text) if text.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-+".contains(letter)) => {
            text.into()
        }
        Ok(text) if !text.contains(char::is_control) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", word.escape_ascii()),
    }
}

/// One probe on one device.
pub struct Trial {
    pub probe: &'static Probe,
    pub verdict: Verdict,
    /// What went wrong, the reason for a skip, or a trait's answer.
    pub seen: Option<String>,
    /// The last lines that the driver printed before a failure.
    pub output: Vec<String>,
    pub left_specification: bool,
    /// Skipped because a preparation failed.
    pub unusable: bool,
    /// The baseline has a failure here.
    pub failed_before: bool,
    pub seconds: f64,
}

impl Trial {
    pub fn is_new_failure(&self) -> bool {
        self.verdict.is_failure() && !self.failed_before
    }

    pub fn caveat(&self) -> Option<&'static str> {
        (self.left_specification && self.verdict == Verdict::Info).then_some(CAVEAT)
    }

    /// The labelled lines that explain a failure, or what would be one without its caveat.
    pub fn explanation(&self, target: &Target) -> Vec<(&'static str, String)> {
        let mut lines =
            vec![("expected", self.probe.expected.into()), ("seen", shown(self.seen.as_deref().unwrap_or_default()))];
        lines.extend(self.output.iter().map(|line| ("output", shown(line))));
        lines.push(("section", self.probe.section.into()));
        lines.extend(self.caveat().map(|caveat| ("caveat", caveat.into())));
        lines.push(("rerun", target.rerun(self.probe)));
        lines
    }
}

/// Every column has the same probes in the same order.
pub struct Column {
    pub target: Target,
    pub trials: Vec<Trial>,
}
