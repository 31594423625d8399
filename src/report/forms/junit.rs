//! JUnit XML, in the subset that both Ant's and Jenkins's schema accept.

use super::escape;
use crate::report::model::{Item, Report};
use crate::report::text::Style;
use crate::rules::Severity;
use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

/// One case for each test with findings, one for each finding outside a test, and one for the checking itself.
pub fn render(report: &Report) -> String {
    let mut cases = BTreeMap::<String, Vec<&Item>>::new();
    for item in report.items.iter().filter(|item| item.is_serious()) {
        let name = item.test.clone().unwrap_or_else(|| format!("{} at {}", item.rule.id(), item.place()));
        cases.entry(name).or_default().push(item);
    }
    let (mut body, mut failures) = (String::new(), 0);
    for (name, items) in &cases {
        let errors = || items.iter().copied().filter(|item| item.severity == Severity::Error);
        let failure = errors().next().map(|first| {
            failures += 1;
            let message = format!("{} at {}", first.message, first.place());
            outcome("failure", first.rule.id(), &message, &findings(errors()))
        });
        body += &case(name, failure);
    }
    let incomplete = report.incomplete.first().map(|first| {
        let censuses: String = report.unfinished.iter().map(|process| Style::default().unfinished(process)).collect();
        let reasons: String = report.incomplete.iter().map(|reason| escape(reason) + "\n").collect();
        outcome("error", "incomplete", first, &(reasons + &lines(&censuses)))
    });
    let errors = u8::from(incomplete.is_some());
    body += &case("checking is complete", incomplete);

    let warnings = findings(cases.values().flatten().copied().filter(|item| item.severity == Severity::Warning));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="clsan" package="clsan" id="0" tests="{}" failures="{failures}" errors="{errors}" skipped="0" time="0" timestamp="{}" hostname="localhost">
    <properties/>
{body}    <system-out>{warnings}</system-out>
    <system-err/>
  </testsuite>
</testsuites>
"#,
        cases.len() + 1,
        timestamp(now),
    )
}

fn case(name: &str, outcome: Option<String>) -> String {
    let start = format!(r#"    <testcase classname="clsan" name="{}" time="0""#, escape(name));
    outcome.map_or_else(|| format!("{start}/>\n"), |outcome| format!("{start}>\n      {outcome}\n    </testcase>\n"))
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

/// In UTC.
fn timestamp(seconds: u64) -> String {
    let time = seconds as libc::time_t;
    // SAFETY: all zeros is a valid `tm`, and both pointers are to locals that outlive the call.
    let tm = unsafe {
        let mut tm: libc::tm = std::mem::zeroed();
        libc::gmtime_r(&time, &mut tm);
        tm
    };
    let date = format!("{}-{:02}-{:02}", tm.tm_year + 1900, tm.tm_mon + 1, tm.tm_mday);
    format!("{date}T{:02}:{:02}:{:02}", tm.tm_hour, tm.tm_min, tm.tm_sec)
}
