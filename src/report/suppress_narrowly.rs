//! `--gen-suppressions`: for each finding, the narrowest line that outlasts edits and another order of tests.

use super::model::{Item, Report};
use super::stacks::Stack;
use super::suppress::{Suppressions, exact_place};
use super::suppression::CALLED_BY;
use super::test_names::without_parameters;
use super::words::visible;
use crate::rules::{Kind, Rule, Severity};
use crate::stack::symbols::Frame;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Of a longer stack, the middle is left out.
const INNER_FRAMES: usize = 5;
const OUTER_FRAMES: usize = 3;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let items: Vec<_> = report.items.iter().filter(|item| item.severity >= Severity::Warning).collect();
    let mut lines = BTreeMap::<(Rule, Kind, String), &Item>::new();
    for &item in &items {
        for share in &item.shares {
            lines
                .entry((item.rule, item.kind, patterns(item, &share.stack).join(CALLED_BY)))
                .and_modify(|first| *first = if item.reach.is_kept() { first } else { item })
                .or_insert(item);
        }
    }
    let unlimited = lines.keys().map(|(rule, kind, patterns)| format!("{}({}):{patterns}\n", rule.id(), kind.id()));
    let most_hidden = most_hidden(Suppressions::parse(&unlimited.collect::<String>()).0, &items);
    for (at, ((rule, kind, patterns), item)) in lines.iter().enumerate() {
        let limit = most_hidden.get(&at).map_or_else(String::new, |&count| {
            format!(", max {}", count.saturating_add(count / 2).max(count.saturating_add(item.reach.margin().0)))
        });
        let (gap, comment) = (if at == 0 { "" } else { "\n" }, visible(&format!("{}: {}", item.place(), item.message)));
        let kept = if item.reach.is_kept() { ", kept" } else { "" };
        writeln!(out, "{gap}# {comment}\n{}({}{kept}{limit}):{patterns}", rule.id(), kind.id())?;
    }
    Ok(())
}

/// For each line, the most leaked objects of one process that it matches. Those of other lines may be among them.
fn most_hidden(mut lines: Suppressions, items: &[&Item]) -> FxHashMap<usize, u64> {
    let (mut by_process, mut most) = (FxHashMap::<_, u64>::default(), FxHashMap::<_, u64>::default());
    for item in items.iter().filter(|item| item.rule == Rule::Leak) {
        for share in &item.shares {
            for line in lines.matching(item.rule, item.kind, item.test.as_deref(), &share.stack.frames) {
                let (hidden, most) =
                    (by_process.entry((line, share.process)).or_default(), most.entry(line).or_default());
                *hidden = hidden.saturating_add(share.count);
                *most = (*most).max(*hidden);
            }
        }
    }
    most
}

fn patterns(item: &Item, stack: &Stack) -> Vec<String> {
    let own = stack.frames.iter().zip(&stack.is_wrapper).take(stack.inside_test);
    let mut frames: Vec<_> = own.filter(|(_, is_wrapper)| !**is_wrapper).map(|(frame, _)| frame).collect();
    if frames.is_empty() {
        frames = stack.frames.iter().collect();
    }
    // An address changes with every build, so it serves only where there is no name.
    if frames.iter().any(|frame| frame.function.is_some()) {
        frames.retain(|frame| frame.function.is_some());
    }
    // Whichever test comes first fills a cache.
    let is_of_any_test = item.reach.is_kept();
    if is_of_any_test && stack.test.is_some() && frames.len() > 1 {
        frames.pop();
    }
    let mut patterns: Vec<_> = frames.iter().map(|frame| exactly(&name(frame, frames.len() == 1))).collect();
    patterns.dedup();
    if patterns.len() > INNER_FRAMES + OUTER_FRAMES {
        patterns.drain(INNER_FRAMES..patterns.len() - OUTER_FRAMES);
    }
    if patterns.is_empty() {
        patterns.push(exactly(""));
    }
    if let Some(test) = item.test.as_deref().filter(|_| !is_of_any_test) {
        let family = without_parameters(test);
        patterns.push(exactly(&if family == test { test.to_owned() } else { format!("{family}[*") }));
    }
    patterns
}

/// A function outlasts edits, but an entry point is in every stack, and alone would say nothing.
fn name(frame: &Frame, is_alone: bool) -> String {
    let is_entry = |name: &str| matches!(name.rsplit("::").next(), Some("main" | "<module>")) || name == "TestBody";
    frame.function.clone().filter(|name| !(is_alone && is_entry(name))).unwrap_or_else(|| exact_place(frame))
}

fn exactly(name: &str) -> String {
    format!("^{}$", name.replace(|c: char| c.is_control() || c == '#', "*").replace(" <", " *"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::input::decode;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_generated_pattern_matches_its_name(name in "(?s)(.| < ){1,12}") {
            let (mut lines, _) = Suppressions::parse(&decode(format!("leak(event):{}", exactly(&name)).as_bytes()));
            let frame = Frame { function: Some(name), ..Frame::default() };
            prop_assert_eq!(lines.matching(Rule::Leak, Kind::Event, None, &[frame]), [0]);
        }
    }
}
