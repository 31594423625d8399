//! The JSON and JUnit reports.

use super::model::{Column, Trial, Verdict};
use crate::report::escape;
use serde_json::{Value, json};

pub const SCHEMA: u32 = 1;

fn entry(Column { target, .. }: &Column, trial: &Trial) -> Value {
    json!({
        "id": trial.probe.id,
        "verdict": trial.verdict,
        "platform": target.device.platform,
        "device": target.device.device,
        "driver_version": target.device.driver_version,
        "expected": trial.probe.expected,
        "seen": trial.seen,
        "section": trial.probe.section,
        "caveat": trial.caveat(),
        "output": trial.output,
        "known": trial.verdict.is_failure() && trial.failed_before,
        "rerun": target.rerun(trial.probe),
    })
}

pub fn json(columns: &[Column]) -> String {
    let probes: Vec<_> =
        columns.iter().flat_map(|column| column.trials.iter().map(|trial| entry(column, trial))).collect();
    format!("{:#}\n", json!({ "schema": SCHEMA, "probes": probes }))
}

fn test_case(column: &Column, trial: &Trial) -> String {
    let seen = escape(trial.seen.as_deref().unwrap_or_default());
    let inside = match trial.verdict {
        Verdict::Pass => String::new(),
        Verdict::Info => {
            let caveat = trial.caveat().map(|caveat| format!(" ({caveat})")).unwrap_or_default();
            format!("<system-out>{seen}{caveat}</system-out>")
        }
        Verdict::Skip => format!(r#"<skipped message="{seen}"/>"#),
        _ if trial.failed_before => format!(r#"<skipped message="known failure: {seen}"/>"#),
        verdict => {
            let lines = trial
                .explanation(&column.target)
                .into_iter()
                .map(|(label, text)| format!("{label}: {}\n", escape(&text)));
            format!(r#"<failure type="{}" message="{seen}">{}</failure>"#, verdict.id(), lines.collect::<String>())
        }
    };
    let (class, id, seconds) = (escape(&column.target.name()), trial.probe.id, trial.seconds);
    format!("    <testcase classname=\"{class}\" name=\"{id}\" time=\"{seconds:.3}\">{inside}</testcase>\n")
}

pub fn junit(columns: &[Column]) -> String {
    let suite = |column: &Column| {
        let count = |counts: fn(&Trial) -> bool| column.trials.iter().filter(|trial| counts(trial)).count();
        format!(
            "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n{}  </testsuite>\n",
            escape(&column.target.name()),
            column.trials.len(),
            count(Trial::is_new_failure),
            count(|trial| trial.verdict == Verdict::Skip || trial.verdict.is_failure() && trial.failed_before),
            column.trials.iter().map(|trial| test_case(column, trial)).collect::<String>(),
        )
    };
    let suites: String = columns.iter().map(suite).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"clsan driver-check\">\n{suites}</testsuites>\n"
    )
}
