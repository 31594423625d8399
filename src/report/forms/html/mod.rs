//! The HTML report: one file, which loads nothing. Only its filter needs a script.
//!
//! All markup is in the templates beside this file, which pass every value through [`Escaper`]. They mark as `safe`
//! only other templates, the style sheet and the script.

mod chart;
mod drawing;
mod finding;
mod layout;

use super::Sources;
use crate::report::model::{Item, Report};
use crate::report::suites;
use crate::report::summary::totals;
use crate::report::text::Style;
use crate::report::timeline::Timeline;
use crate::report::words::visible;
use crate::rules::Severity;
use askama::Template;
use askama::filters::Html;
use chart::Chart;
use drawing::Drawing;
use finding::Finding;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::{fmt, io};

/// Escapes markup, and spells out control characters as the text report does. `askama.toml` makes it the default.
#[derive(Clone, Copy)]
pub struct Escaper;

impl askama::filters::Escaper for Escaper {
    fn write_escaped_str<W: fmt::Write>(&self, out: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(out, &visible(text))
    }
}

pub fn write(
    out: &mut dyn io::Write,
    report: &Report,
    timeline: &mut Timeline,
    sources: &mut Sources,
) -> io::Result<()> {
    let mut overview = report.by_test();
    overview.sort_by_key(|(_, item)| Reverse(item.severity));
    let page =
        Page { report, totals: totals(report), overview, chart: Chart::new(timeline), sources: RefCell::new(sources) };
    page.write_into(out)
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report,
    totals: String,
    overview: Vec<(usize, &'a Item)>,
    chart: Option<Chart>,
    sources: RefCell<&'a mut Sources>,
}

impl Page<'_> {
    const STYLE: &'static str = include_str!("report.css");
    const SCRIPT: &'static str = include_str!("filter.js");

    fn verdict(&self) -> &'static str {
        match (self.report.count(Severity::Error), self.report.count(Severity::Warning)) {
            (0, 0) if self.report.incomplete.is_empty() && self.report.unfinished.is_empty() => "clean",
            (0, _) => "warning",
            _ => "error",
        }
    }

    fn censuses(&self) -> String {
        self.report.unfinished.iter().map(|process| Style::default().unfinished(process)).collect()
    }

    fn has_tests(&self) -> bool {
        self.report.items.iter().any(|item| item.test.is_some())
    }

    fn verdict_of(&self, item: &Item) -> &'static str {
        self.report.suites.verdict_of(item).map_or("", suites::word)
    }

    /// The suite, the name and the verdict of each such test.
    fn failures_without_findings(&self) -> Vec<(&str, &str, &'static str)> {
        let items: Vec<_> = self.overview.iter().map(|&(_, item)| item).collect();
        let failures = self.report.suites.failures_without(&items).into_iter();
        failures.map(|((suite, test), verdict)| (suite, test, suites::word(verdict))).collect()
    }

    fn findings_by_rule(&self) -> BTreeMap<&str, usize> {
        count_each(self.report.items.iter().map(|item| item.rule.id()))
    }

    fn findings_by_test(&self) -> BTreeMap<&str, usize> {
        count_each(self.report.items.iter().map(test_label))
    }

    /// One at a time, so that a long report needs little memory.
    fn findings(&self) -> impl Iterator<Item = Finding<'_>> {
        let numbered = self.report.items.iter().enumerate();
        numbered.map(|(number, item)| Finding::new(number, item, &mut self.sources.borrow_mut()))
    }
}

fn count_each<'a>(values: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts
}

fn test_label(item: &Item) -> &str {
    item.test.as_deref().unwrap_or("(no test)")
}
