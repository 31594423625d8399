//! Reports a process as it ends, so that a conformance run of hours does not keep its leaks to the last.

use super::collect::Collector;
use super::process::Process;
use super::suites::tally;
use super::summary::Console;
use super::unfinished::Unfinished;
use super::words::{counted, visible};
use crate::record::Fate;
use crate::record::read::Reader;
use crate::rules::Severity;

/// Nothing for an ordinary process. With `has_baseline` its leaks wait, as only the whole run tells which are new.
pub fn of_ended(
    process: &mut Process,
    reader: &Reader,
    collector: &mut Collector,
    console: &mut Console,
    has_baseline: bool,
) -> Option<String> {
    let facts = if process.ended { None } else { reader.live() }.map(|live| live.facts).unwrap_or_default();
    let state = Unfinished::of(process, &facts, &mut collector.resolver);
    if !process.is_conformance_suite() && matches!(process.fate, None | Some(Fate::Ended)) {
        return None;
    }
    let (mut text, mut severities) = (String::new(), Vec::new());
    if !has_baseline {
        collector.preview(process, |item| {
            text += &console.once(item);
            severities.push(item.severity);
        });
    }
    if process.fate.is_some() {
        text += &(console.style.unfinished(&state) + "\n");
    }
    let count = |severity, one, many| {
        let count = severities.iter().filter(|&&found| found == severity).count() as u64;
        (count > 0).then(|| counted(count, one, many))
    };
    let findings = [count(Severity::Error, "error", "errors"), count(Severity::Warning, "warning", "warnings")];
    let findings = findings.into_iter().flatten().reduce(|errors, warnings| format!("{errors}, {warnings}"));
    let verdicts = tally(process.verdicts.values().copied());
    let outcome: String = verdicts.into_iter().chain(findings).map(|part| format!("; {part}")).collect();
    if process.fate.is_none() || !outcome.is_empty() {
        text += &format!("clsan: {} has ended{outcome}\n", visible(&state.origin.to_string()));
    }
    Some(text)
}
