//! The end of the text report: what was not printed while the program ran, and the table by test.

use super::model::{Item, Report};
use super::text::{BOLD, DIM, Style, tint};
use super::words::{counted, visible};
use crate::rules::Severity;

/// A program that asks for reference counts may do so from hundreds of lines.
const MAX_NOTES: usize = 10;
const MAX_UNFINISHED: usize = 10;
const MAX_REASONS: usize = 10;

/// Prints each item once, and only the first few notes.
#[derive(Default)]
pub struct Console {
    pub style: Style,
    notes: usize,
}

impl Console {
    pub fn new(style: Style) -> Console {
        Console { style, notes: 0 }
    }

    pub fn once(&mut self, item: &mut Item) -> String {
        if std::mem::replace(&mut item.printed, true) || item.in_baseline {
            return String::new();
        }
        if item.severity > Severity::Note {
            return self.style.finding(item) + "\n";
        }
        self.notes += 1;
        if self.notes <= MAX_NOTES { self.style.finding(item) } else { String::new() }
    }

    /// The leaks, and whatever else had to wait for the end, one finding at a time.
    pub fn remainder(&mut self, report: &mut Report, mut print: impl FnMut(&str)) {
        report.items.iter_mut().for_each(|item| print(&self.once(item)));
        report
            .unfinished
            .iter()
            .take(MAX_UNFINISHED)
            .for_each(|process| print(&(self.style.unfinished(process) + "\n")));
        if let Some(more @ 1..) = self.notes.checked_sub(MAX_NOTES) {
            print(&format!("clsan: {} left out here\n", counted(more as u64, "more note is", "more notes are")));
        }
        print(&self.listed("hint", &report.advice));
    }

    /// What was not checked, or not in full.
    pub fn gaps(&self, report: &Report) -> String {
        self.listed("weakened", &report.weakened) + &self.listed("incomplete", &report.incomplete)
    }

    fn listed(&self, label: &str, reasons: &[String]) -> String {
        let label = self.style.paint("1;35", label);
        let more = reasons.len().saturating_sub(MAX_REASONS);
        let more = (more > 0).then(|| format!("and {more} more reasons, which the JSON report lists"));
        let reasons = reasons.iter().take(MAX_REASONS).chain(&more);
        reasons.map(|reason| format!("clsan: {label}: {}\n", visible(reason))).collect()
    }

    pub fn unused_suppressions(&self, report: &Report) -> String {
        let unused = report.unused_suppressions.iter();
        unused.map(|s| format!("clsan: unused suppression in line {}: {}\n", s.line, visible(&s.text()))).collect()
    }

    pub fn summary(&self, report: &Report) -> String {
        let items: Vec<_> = report.by_test().into_iter().map(|(_, item)| item).collect();
        let by_test = items.iter().any(|item| item.test.is_some());
        let mut rows = Vec::new();
        if by_test {
            rows.push(["test", "severity", "rule", "count", "location"].map(|title| (DIM, title.to_owned())).to_vec());
        }
        for item in &items {
            let test = by_test.then(|| (BOLD, item.test.as_deref().unwrap_or("(no test)").to_owned()));
            let severity = (tint(item.severity), item.severity.id().to_owned());
            let cells = [severity, ("", item.rule.id().to_owned()), ("", item.extent()), ("", item.route())];
            rows.push(test.into_iter().chain(cells).collect());
        }
        let mut text = format!("clsan: summary: {}\n", self.style.paint(BOLD, &totals(report)));
        text += &self.style.table("  ", &rows);
        if items.iter().any(|item| item.location().is_some_and(|frame| frame.line.is_none())) {
            text += "clsan: some locations have no line; build with -g, and keep that build until the report is made\n";
        }
        text
    }
}

/// "2 errors, 1 warning in 3 processes; 1 faulty call skipped".
pub fn totals(report: &Report) -> String {
    let new = match (report.has_baseline, report.lacks_findings) {
        (false, false) => "",
        (false, true) => "recorded ",
        (true, false) => "new ",
        (true, true) => "new recorded ",
    };
    let phrase = |severity: Severity| {
        let count = report.count(severity);
        (count > 0).then(|| format!("{count} {new}{}{}", severity.id(), if count == 1 { "" } else { "s" }))
    };
    let mut counts: Vec<_> = [Severity::Error, Severity::Warning].into_iter().filter_map(phrase).collect();
    if counts.is_empty() {
        counts.push(format!("no {new}errors or warnings"));
    }
    counts.extend(phrase(Severity::Note));
    let mut text = counts.join(", ");
    if report.processes > 1 {
        text += &format!(" in {} processes", report.processes);
    }
    let known = report.items.iter().filter(|item| item.in_baseline).count() as u64;
    for (count, one, many) in [
        (known, "finding in the baseline", "findings in the baseline"),
        (report.suppressed, "finding suppressed", "findings suppressed"),
        (report.skipped_calls, "faulty call skipped", "faulty calls skipped"),
    ] {
        if count > 0 {
            text += &format!("; {}", counted(count, one, many));
        }
    }
    if !report.weakened.is_empty() {
        text += "; some checks were weakened";
    }
    if report.incomplete.is_empty() { text } else { text + "; checking was incomplete" }
}
