//! The HTML report: one file, which loads nothing. Only its filter needs a script.

mod chart;
mod drawing;
mod layout;

use super::{Sources, escape};
use crate::report::model::{Item, Report, Told};
use crate::report::summary::totals;
use crate::report::text::Style;
use crate::report::timeline::Timeline;
use crate::report::words::place;
use crate::rules::{Rule, Severity};
use crate::stack::symbols::Frame;
use std::collections::BTreeMap;

/// Later findings start folded, so that a long report opens at once.
const OPEN_FINDINGS: usize = 20;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub fn render(report: &Report, timeline: &mut Timeline, sources: &mut Sources) -> String {
    let verdict = match (report.count(Severity::Error), report.count(Severity::Warning)) {
        (0, 0) if report.incomplete.is_empty() => "clean",
        (0, _) => "warning",
        _ => "error",
    };
    let totals = escape(&totals(report));
    let mut body = format!(r#"<header><h1>clsan</h1><p id="summary" class="{verdict}">{totals}</p></header><main>"#);
    if !report.incomplete.is_empty() {
        let reasons: String = report.incomplete.iter().map(|reason| format!("<li>{}</li>", escape(reason))).collect();
        let text: String = report.unfinished.iter().map(|process| Style::default().unfinished(process)).collect();
        let censuses: String = text.lines().map(|line| escape(line) + "\n").collect();
        body += &section("incomplete", "Checking was incomplete", &format!("<ul>{reasons}</ul><pre>{censuses}</pre>"));
    }
    if report.by_test().len() > 2 {
        body += &section("overview", "Summary", &overview(report));
    }
    if !report.items.is_empty() {
        body += &findings(&report.items, sources);
    }
    let plot = timeline.plot(chart::MOST_LINES);
    if !plot.lines.is_empty() {
        body += &section("timeline", "Live objects over time, by creation site", &chart::draw(&plot));
    }
    if !report.alive_at_exit.nodes.is_empty() {
        body += &section("alive", "Alive at exit", &drawing::draw(&report.alive_at_exit));
    }
    if !report.unused_suppressions.is_empty() {
        let unused = report.unused_suppressions.iter();
        let lines =
            unused.map(|unused| format!("<li>line {}: <code>{}</code></li>", unused.line, escape(&unused.text())));
        body += &section("unused", "Unused suppressions", &format!("<ul>{}</ul>", lines.collect::<String>()));
    }
    format!(
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>clsan: {totals}</title>
<style>{}</style></head>
<body>{}{body}</main>
<script>{}</script></body></html>
"#,
        include_str!("report.css"),
        drawing::DEFINITIONS,
        include_str!("filter.js"),
    )
}

fn section(id: &str, title: &str, content: &str) -> String {
    format!("<section id=\"{id}\"><h2>{title}</h2><div class=\"card\">{content}</div></section>\n")
}

fn overview(report: &Report) -> String {
    let by_test = report.items.iter().any(|item| item.test.is_some());
    let mut rows = String::new();
    for (number, item) in report.by_test() {
        let test = if by_test { format!("<td>{}</td>", escape(test_label(item))) } else { String::new() };
        let (severity, rule, extent, place) =
            (item.severity.id(), item.rule.id(), item.extent(), escape(&item.route()));
        rows += &format!(r#"<tr class="{severity}">{test}<td><span class="badge">{severity}: {rule}</span></td>"#);
        rows += &format!(r##"<td>{extent}</td><td><a href="#finding-{number}"><code>{place}</code></a></td></tr>"##);
    }
    let test = if by_test { "<th>Test</th>" } else { "" };
    format!(
        "<table><thead><tr>{test}<th>Rule</th><th>Count</th><th>Location</th></tr></thead><tbody>{rows}</tbody></table>"
    )
}

fn findings(items: &[Item], sources: &mut Sources) -> String {
    let mut html = String::from(r#"<section id="findings"><div class="bar"><h2>Findings</h2>"#);
    html += &format!(r#"<output id="shown">{0} of {0}</output>"#, items.len());
    html += &select("rule", "Rule", items.iter().map(|item| item.rule.id()));
    html += &select("test", "Test", items.iter().map(test_label));
    html += r#"<input id="search" type="search" placeholder="Search" aria-label="Search the findings"></div>"#;
    for (number, item) in items.iter().enumerate() {
        html += &finding(number, item, sources);
    }
    html + "</section>\n"
}

fn test_label(item: &Item) -> &str {
    item.test.as_deref().unwrap_or("(no test)")
}

fn select<'a>(id: &str, label: &str, values: impl Iterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    values.for_each(|value| *counts.entry(escape(value)).or_default() += 1);
    let options: String =
        counts.iter().map(|(name, n)| format!(r#"<option value="{name}">{name} ({n})</option>"#)).collect();
    format!(r#"<label>{label} <select id="{id}"><option value="">all</option>{options}</select></label>"#)
}

fn finding(number: usize, item: &Item, sources: &mut Sources) -> String {
    let open = number < OPEN_FINDINGS && item.is_serious();
    let (rule, severity) = (item.rule.id(), item.severity.id());
    let mut facts = vec![format!("<code>{}</code>", escape(&item.place())), item.extent()];
    facts.extend(item.test.as_ref().map(|test| format!("test <b>{}</b>", escape(test))));
    facts.push(if item.processes > 1 {
        format!("{} processes", item.processes)
    } else {
        escape(&item.origin.to_string())
    });
    facts.extend(item.in_baseline.then(|| "in the baseline".to_owned()));
    let steps: String = item.steps().enumerate().map(|(number, told)| step(told, number == 0, sources)).collect();
    // The surroundings of growth show only the newest of the objects.
    let graph = if item.graph.nodes.len() > 1 && item.rule != Rule::Growth {
        drawing::draw(&item.graph)
    } else {
        String::new()
    };
    format!(
        r#"<details id="finding-{number}" class="finding card {severity}" data-rule="{rule}" data-test="{}"{}>
<summary><span class="badge">{severity}: {rule}</span> <span class="message">{}</span><span class="facts">{}</span></summary>
<ol class="story">{steps}</ol>{graph}<p class="help"><b>Help:</b> {}.</p></details>
"#,
        escape(test_label(item)),
        if open { " open" } else { "" },
        escape(&item.message),
        facts.join(" &middot; "),
        escape(item.rule.help()),
    )
}

fn step(told: &Told, is_blamed: bool, sources: &mut Sources) -> String {
    let stack = &told.stack;
    let (mut near, mut far) = (String::new(), String::new());
    let first_user = stack.is_wrapper.iter().position(|is_wrapper| !is_wrapper).unwrap_or(0);
    let shown = stack.inside_test.min(first_user + 6).max(1);
    for (depth, (frame, &is_wrapper)) in stack.frames.iter().zip(&stack.is_wrapper).enumerate() {
        *if depth < shown { &mut near } else { &mut far } += &format!(
            r#"<div class="frame{}"><span title="{1}">{1}</span> <span title="{2}">{3}</span></div>"#,
            if is_wrapper { " wrapper" } else { "" },
            escape(frame.function.as_deref().unwrap_or("??")),
            escape(frame.file.as_deref().unwrap_or(&frame.module)),
            escape(&place(frame)),
        );
    }
    if !far.is_empty() {
        near += &format!(r#"<details class="quiet"><summary>outer frames</summary>{far}</details>"#);
    }
    let (sentence, source) =
        (escape(&told.sentence()), excerpt(stack.location(), if is_blamed { 3 } else { 1 }, sources));
    format!(r#"<li><div><p>{sentence}</p>{near}</div><div class="source">{source}</div></li>"#)
}

/// The lines around a frame's, without their common indentation.
fn excerpt(frame: Option<&Frame>, reach: usize, sources: &mut Sources) -> String {
    let mut lines = sources.around(frame, reach);
    lines.iter_mut().for_each(|(_, text)| *text = text.trim_end().replace('\t', "    "));
    let indentation = lines.iter().filter_map(|(_, text)| text.find(|c| c != ' ')).min().unwrap_or(0);
    let line = |(number, text): &(usize, String)| {
        let class = if frame.and_then(|frame| frame.line) == Some(*number as u32) { r#" class="here""# } else { "" };
        format!("<div{class}><i>{number}</i><span>{}</span></div>", escape(text.get(indentation..).unwrap_or("")))
    };
    lines.iter().map(line).collect()
}
