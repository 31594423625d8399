//! The failures of an earlier run, which no longer fail this one.

use super::model::{Column, Device, Verdict};
use super::words::shown;
use crate::report::input::{json_problem, read_text};
use serde::Deserialize;
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Default, Deserialize)]
pub struct Baseline {
    schema: u32,
    probes: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    id: String,
    verdict: Verdict,
    platform: Option<String>,
    device: Option<String>,
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Baseline, String> {
        let text = read_text(path, MAX_BYTES).map_err(|problem| format!("the baseline {} {problem}", shown(path)))?;
        let unfit = |why: String| format!("{} is not a JSON report of driver-check: {}", shown(path), shown(why));
        let baseline: Baseline = serde_json::from_str(&text).map_err(|error| unfit(json_problem(error)))?;
        if baseline.schema != super::files::SCHEMA {
            return Err(unfit(format!("its schema is {}", baseline.schema)));
        }
        Ok(baseline)
    }

    /// The entries for this device. A CI machine's hardware may change, so failing that, those for its platform.
    fn entries_for(&self, device: &Device) -> Vec<&Entry> {
        let fits = |name: &Option<String>, wanted: &String| name.as_ref().is_none_or(|name| name == wanted);
        let mut entries: Vec<_> = self.probes.iter().filter(|entry| fits(&entry.platform, &device.platform)).collect();
        if entries.iter().any(|entry| entry.device.as_ref() == Some(&device.device)) {
            entries.retain(|entry| fits(&entry.device, &device.device));
        }
        entries
    }

    pub fn mark(&self, column: &mut Column) {
        let entries = self.entries_for(&column.target.device);
        for trial in &mut column.trials {
            trial.failed_before = entries.iter().any(|entry| entry.id == trial.probe.id && entry.verdict.is_failure());
        }
    }
}
