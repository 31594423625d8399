//! JUnit XML, as Jenkins and GitLab read it.

use super::escape;
use crate::report::model::{Item, Report};
use crate::report::text::Style;
use crate::rules::Severity;
use crate::sys::supervise::host::timestamp;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// One case for each test with findings, one for each finding outside a test, and one for the checking itself.
pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let mut cases = BTreeMap::<String, Vec<&Item>>::new();
    for item in report.items.iter().filter(|item| item.is_serious()) {
        let name = item.test.clone().unwrap_or_else(|| format!("{} at {}", item.rule.id(), item.place()));
        cases.entry(name).or_default().push(item);
    }
    let failures = cases.values().filter(|items| of_severity(items, Severity::Error).next().is_some()).count();
    writeln!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="clsan" package="clsan" id="0" tests="{}" failures="{failures}" errors="{}" skipped="0" time="0" timestamp="{}" hostname="localhost">
    <properties/>"#,
        cases.len() + 1,
        u8::from(!report.incomplete.is_empty()),
        timestamp(),
    )?;
    for (name, items) in &cases {
        let failure = of_severity(items, Severity::Error).next().map(|first| {
            let message = format!("{} at {}", first.message, first.place());
            outcome("failure", first.rule.id(), &message, &findings(of_severity(items, Severity::Error)))
        });
        write_case(out, name, failure, &findings(of_severity(items, Severity::Warning)))?;
    }
    let incomplete = report.incomplete.first().map(|first| {
        let censuses: String = report.unfinished.iter().map(|process| Style::default().unfinished(process)).collect();
        let reasons: String = report.incomplete.iter().map(|reason| escape(reason) + "\n").collect();
        outcome("error", "incomplete", first, &(reasons + &lines(&censuses)))
    });
    let remarks: String = report.weakened.iter().chain(&report.advice).map(|text| escape(text) + "\n").collect();
    write_case(out, "checking is complete", incomplete, &remarks)?;
    writeln!(out, "    <system-out/>\n    <system-err/>\n  </testsuite>\n</testsuites>")
}

fn of_severity<'a>(items: &[&'a Item], severity: Severity) -> impl Iterator<Item = &'a Item> {
    items.iter().copied().filter(move |item| item.severity == severity)
}

/// GitLab shows only the output that lies inside a case.
fn write_case(out: &mut dyn Write, name: &str, outcome: Option<String>, output: &str) -> io::Result<()> {
    writeln!(out, r#"    <testcase classname="clsan" name="{}" time="0">"#, escape(name))?;
    if let Some(outcome) = outcome {
        writeln!(out, "      {outcome}")?;
    }
    if !output.is_empty() {
        writeln!(out, "      <system-out>{output}</system-out>")?;
    }
    writeln!(out, "    </testcase>")
}

fn outcome(element: &str, kind: &str, message: &str, content: &str) -> String {
    format!(r#"<{element} type="{kind}" message="{}">{content}</{element}>"#, escape(message))
}

fn findings<'a>(items: impl Iterator<Item = &'a Item>) -> String {
    items.map(|item| lines(&Style::default().finding(item))).collect::<Vec<_>>().join("\n")
}

fn lines(text: &str) -> String {
    text.lines().map(|line| escape(line) + "\n").collect()
}
