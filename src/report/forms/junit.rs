//! JUnit XML, as Jenkins and GitLab read it.

use super::escape;
use crate::record::verdicts::Verdict;
use crate::report::model::{Item, Report};
use crate::report::suites::word;
use crate::report::text::Style;
use crate::rules::Severity;
use crate::sys::supervise::host::timestamp;
use std::collections::BTreeMap;
use std::io::{self, Write};

#[derive(Default)]
struct Case<'a> {
    items: Vec<&'a Item>,
    verdict: Option<Verdict>,
}

/// The element that says why a case has not passed.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Failure,
    Error,
    Skipped,
}

impl Case<'_> {
    fn of_severity(&self, severity: Severity) -> impl Iterator<Item = &Item> {
        self.items.iter().copied().filter(move |item| item.severity == severity)
    }

    fn outcome(&self) -> Option<Outcome> {
        match self.verdict {
            _ if self.of_severity(Severity::Error).next().is_some() => Some(Outcome::Failure),
            Some(Verdict::Fail) => Some(Outcome::Failure),
            Some(Verdict::Unfinished) => Some(Outcome::Error),
            Some(Verdict::Skip) => Some(Outcome::Skipped),
            Some(Verdict::Pass) | None => None,
        }
    }

    fn element(&self) -> Option<String> {
        let verdict = self.verdict.map(|verdict| format!("the suite's verdict: {}", word(verdict)));
        if let Some(first) = self.of_severity(Severity::Error).next() {
            let verdict = verdict.map_or_else(String::new, |verdict| format!(" ({verdict})"));
            let message = format!("{} at {}{verdict}", first.message, first.place());
            return Some(element("failure", first.rule.id(), &message, &findings(self.of_severity(Severity::Error))));
        }
        Some(match self.outcome()? {
            Outcome::Failure => element("failure", "conformance", &verdict?, ""),
            Outcome::Error => element("error", "unfinished", "the suite crashed or was stopped in this test", ""),
            Outcome::Skipped => "<skipped/>".to_owned(),
        })
    }
}

/// By suite and name. A finding outside a test is a case of its own, in no suite.
fn cases(report: &Report) -> BTreeMap<(Option<&str>, String), Case<'_>> {
    let mut cases = BTreeMap::<_, Case>::new();
    for ((suite, test), verdict) in report.suites.worst_verdicts() {
        cases.insert((Some(suite), test.to_owned()), Case { items: Vec::new(), verdict });
    }
    for item in report.items.iter().filter(|item| item.is_serious()) {
        let keys = match &item.test {
            Some(test) => item.programs().into_iter().map(|suite| (Some(suite), test.clone())).collect(),
            None => vec![(None, format!("{} at {}", item.rule.id(), item.place()))],
        };
        keys.into_iter().for_each(|key| cases.entry(key).or_default().items.push(item));
    }
    cases
}

/// One case for each test, one for each finding outside a test, and one for the checking itself.
pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let cases = cases(report);
    let count = |outcome| cases.values().filter(|case| case.outcome() == Some(outcome)).count();
    writeln!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="clsan" package="clsan" id="0" tests="{}" failures="{}" errors="{}" skipped="{}" time="0" timestamp="{}" hostname="localhost">
    <properties/>"#,
        cases.len() + 1,
        count(Outcome::Failure),
        count(Outcome::Error) + usize::from(!report.incomplete.is_empty()),
        count(Outcome::Skipped),
        timestamp(),
    )?;
    for ((suite, name), case) in &cases {
        write_case(out, *suite, name, case.element(), &findings(case.of_severity(Severity::Warning)))?;
    }
    let incomplete = report.incomplete.first().map(|first| {
        let censuses: String = report.unfinished.iter().map(|process| Style::default().unfinished(process)).collect();
        let reasons: String = report.incomplete.iter().map(|reason| escape(reason) + "\n").collect();
        element("error", "incomplete", first, &(reasons + &lines(&censuses)))
    });
    let remarks: String = report.weakened.iter().chain(&report.advice).map(|text| escape(text) + "\n").collect();
    write_case(out, None, "checking is complete", incomplete, &remarks)?;
    writeln!(out, "    <system-out/>\n    <system-err/>\n  </testsuite>\n</testsuites>")
}

/// GitLab shows only the output that lies inside a case.
fn write_case(
    out: &mut dyn Write,
    suite: Option<&str>,
    name: &str,
    outcome: Option<String>,
    output: &str,
) -> io::Result<()> {
    let class = suite.map_or_else(|| "clsan".to_owned(), |suite| format!("clsan.{}", escape(suite)));
    writeln!(out, r#"    <testcase classname="{class}" name="{}" time="0">"#, escape(name))?;
    if let Some(outcome) = outcome {
        writeln!(out, "      {outcome}")?;
    }
    if !output.is_empty() {
        writeln!(out, "      <system-out>{output}</system-out>")?;
    }
    writeln!(out, "    </testcase>")
}

fn element(element: &str, kind: &str, message: &str, content: &str) -> String {
    format!(r#"<{element} type="{kind}" message="{}">{content}</{element}>"#, escape(message))
}

fn findings<'a>(items: impl Iterator<Item = &'a Item>) -> String {
    items.map(|item| lines(&Style::default().finding(item))).collect::<Vec<_>>().join("\n")
}

fn lines(text: &str) -> String {
    text.lines().map(|line| escape(line) + "\n").collect()
}
