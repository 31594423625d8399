//! The text report: devices side by side, then the reasons.

use crate::cli::terminal::shown;
use crate::probes::model::{Column, Trial, Verdict};
use std::collections::BTreeMap;

const CELL: usize = 8;

fn painted(text: &str, trial: &Trial, colour: bool) -> String {
    let code = match trial.verdict {
        _ if trial.is_new_failure() => "1;31",
        Verdict::Pass => "32",
        Verdict::Info => return text.into(),
        Verdict::Skip => "2",
        _ => "33",
    };
    if colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
}

fn cell(trial: &Trial, colour: bool) -> String {
    let text = match (trial.verdict, &trial.seen) {
        (Verdict::Info, Some(answer)) if trial.probe.is_trait() => answer.clone(),
        (verdict, _) if verdict.is_failure() && trial.failed_before => format!("({})", verdict.id()),
        (verdict, _) => verdict.id().into(),
    };
    painted(&text, trial, colour) + &" ".repeat(CELL.saturating_sub(text.len()))
}

fn grid(title: &str, columns: &[Column], traits: bool, colour: bool) -> Vec<String> {
    let probes = columns[0].trials.iter().map(|trial| trial.probe);
    let width = probes.clone().map(|probe| probe.id.len()).fold(title.len(), usize::max);
    let line = |name: &str, cells: String| format!("{name:width$}  {cells}").trim_end().to_owned();
    let rows = probes.enumerate().filter(|(_, probe)| probe.is_trait() == traits);
    let rows: Vec<_> = rows
        .map(|(row, probe)| line(probe.id, columns.iter().map(|column| cell(&column.trials[row], colour)).collect()))
        .collect();
    let head = line(title, (1..=columns.len()).map(|number| format!("{:CELL$}", format!("[{number}]"))).collect());
    if rows.is_empty() { rows } else { [vec![head], rows].concat() }
}

fn failure(number: usize, column: &Column, trial: &Trial, colour: bool) -> Vec<String> {
    let head = format!(
        "{}: {} on [{number}] {}",
        painted(trial.verdict.id(), trial, colour),
        trial.probe.id,
        shown(&column.target.device.platform)
    );
    let lines = trial.explanation(&column.target).into_iter().map(|(label, text)| format!("  {label:8}  {text}"));
    std::iter::once(head).chain(lines).collect()
}

fn summary(number: usize, Column { trials, .. }: &Column) -> Vec<String> {
    let counts =
        Verdict::ALL.map(|verdict| (trials.iter().filter(|trial| trial.verdict == verdict).count(), verdict.id()));
    let counts: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, id)| format!("{count} {id}")).collect();
    let mut remarks = BTreeMap::<String, Vec<&str>>::new();
    for trial in trials {
        let why = shown(trial.seen.as_deref().unwrap_or_default());
        let remark = match trial.verdict {
            Verdict::Skip if trial.unusable => format!("NOT CHECKED, as {why}"),
            Verdict::Skip => format!("skipped, {why}"),
            Verdict::Pass if trial.failed_before => "fixed since the baseline".into(),
            verdict if verdict.is_failure() && trial.failed_before => "known from the baseline".into(),
            _ => continue,
        };
        remarks.entry(remark).or_default().push(trial.probe.id);
    }
    let remarks = remarks.into_iter().map(|(remark, ids)| format!("  {remark}: {}", ids.join(", ")));
    std::iter::once(format!("[{number}] {}", counts.join(", "))).chain(remarks).collect()
}

pub fn render(columns: &[Column], colour: bool) -> String {
    let numbered = || (1..).zip(columns);
    let legend = numbered()
        .map(|(number, Column { target, .. })| format!("[{number}] {} ({})", target.name(), target.versions()));
    let mut paragraphs = vec![
        legend.collect(),
        grid("Obligation", columns, false, colour),
        grid("Profile (never a fault)", columns, true, colour),
    ];
    for (number, column) in numbered() {
        let failures = column.trials.iter().filter(|trial| trial.is_new_failure() || trial.caveat().is_some());
        paragraphs.extend(failures.map(|trial| failure(number, column, trial, colour)));
    }
    paragraphs.push(numbered().flat_map(|(number, column)| summary(number, column)).collect());
    let paragraphs: Vec<_> =
        paragraphs.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n").collect();
    paragraphs.join("\n")
}
