//! The end of the text report: what was not printed while the program ran, and the table by test.

use super::model::{Checked, Item, Reach, Report};
use super::routes::callers_that_differ;
use super::stacks::Stack;
use super::suites::{tally, word};
use super::text::{BOLD, DIM, Style, tint};
use super::words::{counted, list, visible};
use crate::record::verdicts::Verdict;
use crate::rules::{Rule, Severity};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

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
            return self.style.finding(item) + if item.is_brief() { "" } else { "\n" };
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
            .filter(|process| !process.printed)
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
        let (kept, items): (Vec<_>, Vec<_>) =
            report.by_test().into_iter().map(|(_, item)| item).partition(|item| item.is_brief());
        let mut text = format!("clsan: summary: {}\n", self.style.paint(BOLD, &totals(report)));
        text += &self.style.table("  ", &table(report, &items));
        if let Some(tally) = tally(report.suites.verdicts()) {
            text += &format!("clsan: verdicts of the sub-tests: {tally}\n");
        }
        let kept_count = kept.iter().filter(|item| item.reach == Reach::Kept).count() as u64;
        if kept_count > 0 {
            text += &format!(
                "clsan: {} kept, not lost: the program still had the handles, as with a cache; \
                 --leaks lost makes notes of those\n",
                counted(kept_count, "leak is", "leaks are")
            );
        }
        text + &advice_on_lines(items.iter().chain(&kept).map(|item| item.located()))
    }
}

fn table(report: &Report, items: &[&Item]) -> Vec<Vec<(&'static str, String)>> {
    let verdict_cell = |verdict: Option<Verdict>| {
        let has_failed = verdict >= Some(Verdict::Fail);
        (if has_failed { tint(Severity::Error) } else { "" }, verdict.map_or("-", word).to_owned())
    };
    let parts: Vec<_> =
        items.iter().flat_map(|&item| by_caller(item).into_iter().map(move |part| (item, part))).collect();
    let keyed = parts.iter().map(|(item, (stack, _))| ((&item.test, item.rule, item.kind, item.place()), *stack));
    let mut rows = Vec::new();
    for ((item, (stack, extent)), callers) in parts.iter().zip(callers_that_differ(keyed)) {
        rows.push(vec![
            ("", report.suite_of(item).unwrap_or_default()),
            (BOLD, item.test.as_deref().unwrap_or("(no test)").to_owned()),
            verdict_cell(report.suites.verdict_of(item)),
            (tint(item.severity), item.severity.id().to_owned()),
            ("", item.rule.id().to_owned()),
            ("", extent.clone()),
            ("", if callers.is_empty() { item.route() } else { stack.named_place() + &callers }),
        ]);
    }
    let failures = report.suites.failures_without(items);
    let by_test = !failures.is_empty() || items.iter().any(|item| item.test.is_some());
    for ((suite, test), verdict) in failures {
        rows.push(vec![("", suite.to_owned()), (BOLD, test.to_owned()), verdict_cell(Some(verdict))]);
    }
    if by_test {
        rows.sort_by(|one, other| one[0].cmp(&other[0]));
        let titles = ["suite", "test", "verdict", "severity", "rule", "count", "location"];
        rows.insert(0, titles.map(|title| (DIM, title.to_owned())).to_vec());
    }
    let are_shown = [by_test && report.suites.are_named, by_test, by_test && report.suites.have_verdicts()];
    for row in &mut rows {
        let mut are_shown = are_shown.into_iter();
        row.retain(|_| are_shown.next().unwrap_or(true));
    }
    rows
}

/// The leaks of one Python or Java line are one finding, but each of its callers gets a row.
fn by_caller(item: &Item) -> Vec<(&Stack, String)> {
    let mut callers = BTreeMap::<usize, (&Stack, u64)>::new();
    for share in item.shares.iter().filter(|_| item.rule == Rule::Leak) {
        let (_, count) = callers.entry(share.stack.id_with_callers).or_insert((&share.stack, 0));
        *count = count.saturating_add(share.count);
    }
    if callers.len() < 2 {
        return vec![(item.located(), item.extent())];
    }
    let mut callers: Vec<_> = callers.into_values().collect();
    callers.sort_by_key(|&(_, count)| Reverse(count));
    callers.into_iter().map(|(stack, count)| (stack, item.kind.counted(count))).collect()
}

/// Nobody rebuilds the libraries of their distribution.
fn advice_on_lines<'a>(stacks: impl Iterator<Item = &'a Stack>) -> String {
    let (mut packaged, mut has_own) = (BTreeSet::new(), false);
    for stack in stacks {
        match stack.location().filter(|frame| frame.line.is_none()) {
            Some(frame) if stack.is_packaged => _ = packaged.insert(visible(&frame.module)),
            Some(_) => has_own = true,
            None => {}
        }
    }
    let mut text = String::new();
    if has_own {
        text += "clsan: some locations have no line; build with -g, and keep that build until the report is made\n";
    }
    if !packaged.is_empty() {
        let modules = list(&Vec::from_iter(packaged));
        text += &format!("clsan: for lines in {modules}, install the debug package or set DEBUGINFOD_URLS\n");
    }
    text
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
        (report.accepted_processes, "process did not finish", "processes did not finish"),
        (report.skipped_calls, "faulty call skipped", "faulty calls skipped"),
    ] {
        if count > 0 {
            text += &format!("; {}", counted(count, one, many));
        }
    }
    if let Some(Checked { contexts, objects, commands }) = report.checked() {
        let counts =
            [(contexts, "context", "contexts"), (objects, "object", "objects"), (commands, "command", "commands")];
        text += &format!("; checked {}", counts.map(|(count, one, many)| counted(count, one, many)).join(", "));
    }
    if let Some(injections) = report.injections {
        text += &format!(", and {}", counted(injections.failed_calls, "failed call", "failed calls"));
    }
    if !report.weakened.is_empty() {
        text += "; some checks were weakened";
    }
    if report.incomplete.is_empty() { text } else { text + "; checking was incomplete" }
}
