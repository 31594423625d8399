//! Findings as text for a terminal.

use super::model::{Item, Told};
use super::routes::callers_that_differ;
use super::stacks::Stack;
use super::unfinished::{LastCall, Unfinished};
use super::words::{amount, bare_name, counted, place, shortened, visible};
use crate::options::Colour;
use crate::rules::{Rule, Severity};
use crate::stack::symbols::Frame;
use std::sync::Arc;

const MAX_ROWS: usize = 10;
/// Of those, how many are the user's line and its callers if they lie further out.
const OUTER_ROWS: usize = 3;
const MAX_CENSUS_SITES: usize = 12;
const MAX_LAST_CALLS: usize = 6;
const MAX_FUNCTION_WIDTH: usize = 60;

pub const BOLD: &str = "1";
pub const DIM: &str = "2";

#[derive(Clone, Copy, Default)]
pub struct Style {
    colour: bool,
    /// There are several, so a finding says which one it is from.
    pub names_processes: bool,
}

/// A heading and the stack under it.
type Section<'a> = (String, &'a Stack);

enum Line<'a> {
    Frame(Row<'a>),
    LeftOut(u64),
}

struct Row<'a> {
    frame: &'a Frame,
    is_wrapper: bool,
    /// The wrapper frames that this one stands for, besides itself.
    folded: usize,
}

impl Style {
    pub fn new(colour: Colour, is_terminal: bool) -> Style {
        let declined = crate::sys::env::var("NO_COLOR").is_some_and(|value| !value.is_empty())
            || crate::sys::env::var("TERM").is_some_and(|terminal| terminal == "dumb");
        let colour = colour == Colour::Always || colour == Colour::Auto && is_terminal && !declined;
        Style { colour, names_processes: false }
    }

    /// All text passes through here or through `visible`.
    pub fn paint(self, code: &str, text: &str) -> String {
        if self.colour && !code.is_empty() { format!("\x1b[{code}m{}\x1b[0m", visible(text)) } else { visible(text) }
    }

    pub fn finding(self, item: &Item) -> String {
        let label = self.paint(tint(item.severity), &format!("{}[{}]", item.severity.id(), item.rule.id()));
        if item.is_brief() {
            let cause = item.injected.first().map_or_else(String::new, |first| format!("; --inject {}", first.id));
            return format!("clsan: {label}: {}{cause}\n", visible(&brief(item)));
        }
        let mut text = format!("clsan: {label}: {}\n", self.paint(BOLD, &item.message));
        if let Some(test) = &item.test {
            text += &format!("  in test {}\n", self.paint(BOLD, test));
        }
        if item.processes > 1 {
            text += &format!("  in {} processes, first in {}\n", item.processes, visible(&item.origin.to_string()));
        } else if self.names_processes {
            text += &format!("  in {}\n", visible(&item.origin.to_string()));
        }
        let sections: Vec<_> = item.steps().map(|step| (step.sentence(), &*step.stack)).collect();
        text += &self.sections(&sections, item.location());
        text.extend(item.whereabouts().map(|whereabouts| format!("  {}\n", visible(&whereabouts))));
        text + &format!("  {}: {}\n", self.paint("1;32", "help"), item.rule.help())
    }

    /// The history of an object, outside any finding.
    pub fn story(self, heading: &str, steps: &[Told]) -> String {
        let sections: Vec<_> = steps.iter().map(|step| (step.sentence(), &*step.stack)).collect();
        format!("clsan: {}\n{}", self.paint(BOLD, heading), self.sections(&sections, None))
    }

    pub fn unfinished(self, process: &Unfinished) -> String {
        let mut sections = Vec::new();
        if let Some(crash) = &process.crash {
            sections.push((format!("thread {} crashed{}", crash.thread, within(&crash.stack)), &*crash.stack));
        }
        for call in &process.calls {
            sections
                .push((format!("thread {} was in {}{}", call.thread, call.call, within(&call.stack)), &*call.stack));
        }
        sections.extend(last_calls(&process.last_calls));
        for unset in &process.unset_events {
            let waiting = counted(unset.waiters, "command or thread waited", "commands or threads waited");
            let heading = format!("{waiting} for {}, a user event that was never set; it was created", unset.event);
            sections.push((format!("{heading}{}", within(&unset.stack)), &*unset.stack));
        }
        let heading = self.paint(BOLD, &format!("{} {}", process.origin, process.how_it_ended()));
        let mut text =
            format!("clsan: {}: {heading}\n{}", self.paint("1;35", "census"), self.sections(&sections, None));
        if !process.census.is_empty() {
            text += "  it still owned these objects, which need not be leaks:\n";
        }
        let keyed = process.census.iter().map(|alive| ((alive.kind, alive.stack.place()), &*alive.stack));
        let rows =
            process.census.iter().zip(callers_that_differ(keyed)).take(MAX_CENSUS_SITES).map(|(alive, callers)| {
                let route = if callers.is_empty() { alive.stack.route() } else { alive.stack.named_place() + &callers };
                let place = route + &within(&alive.stack);
                vec![("", amount(alive.kind, alive.count, alive.bytes)), ("", alive.stack.call.clone()), ("", place)]
            });
        text += &self.table("      ", &rows.collect::<Vec<_>>());
        if let Some(more @ 1..) = process.census.len().checked_sub(MAX_CENSUS_SITES) {
            text += &format!("      ... and those of {more} more sites, which the JSON report lists\n");
        }
        text
    }

    /// Rows of cells, each with its colour, in aligned columns.
    pub fn table(self, indent: &str, rows: &[Vec<(&str, String)>]) -> String {
        let width = |text: &str| visible(text).chars().count();
        let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
        for (column, (_, cell)) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            widths[column] = widths[column].max(width(cell));
        }
        let line = |row: &Vec<(&str, String)>| {
            let cells = row.iter().zip(&widths);
            let padded = cells.map(|((code, cell), most)| self.paint(code, cell) + &" ".repeat(most - width(cell) + 2));
            format!("{indent}{}\n", padded.collect::<String>().trim_end())
        };
        rows.iter().map(line).collect()
    }

    fn sections(self, sections: &[Section], location: Option<&Frame>) -> String {
        let stacks: Vec<_> = sections.iter().map(|(_, stack)| lines(stack)).collect();
        let widths = stacks.iter().flatten().map(|line| match line {
            Line::Frame(row) => function(row.frame).chars().count(),
            Line::LeftOut(_) => 0,
        });
        let width = widths.max().unwrap_or(0);
        let mut text = String::new();
        for (number, ((heading, _), lines)) in sections.iter().zip(&stacks).enumerate() {
            text += &format!("  {}\n", visible(heading));
            for (depth, line) in lines.iter().enumerate() {
                text += &match line {
                    Line::LeftOut(frames) => format!("      ... {}\n", counted(*frames, "more frame", "more frames")),
                    Line::Frame(row) => {
                        let is_location = location.is_some_and(|location| std::ptr::eq(location, row.frame));
                        // The first line needs no pointer.
                        let marker = if is_location && number == 0 && depth != 0 { "  --> " } else { "      " };
                        format!("{marker}{}\n", self.row(row, width, is_location))
                    }
                };
            }
        }
        text
    }

    fn row(self, row: &Row, width: usize, is_location: bool) -> String {
        let mut line = format!("{:width$}  {}", function(row.frame), place(row.frame));
        if row.folded > 0 {
            line += &format!("  (+{})", counted(row.folded as u64, "wrapper frame", "wrapper frames"));
        }
        match (is_location, row.is_wrapper) {
            (true, _) => self.paint(BOLD, &line),
            (false, true) => self.paint(DIM, &line),
            (false, false) => visible(&line),
        }
    }
}

fn within(stack: &Stack) -> String {
    stack.test.as_ref().map_or_else(String::new, |test| format!(" in test {test}"))
}

/// The threads of a pool, which have done the same, share a section.
fn last_calls(calls: &[LastCall]) -> Vec<Section<'_>> {
    let (mut groups, mut left_out) = (Vec::<(&LastCall, u64)>::new(), 0);
    for call in calls {
        let is_same = |first: &LastCall| first.call == call.call && Arc::ptr_eq(&first.stack, &call.stack);
        match groups.iter().position(|(first, _)| is_same(first)) {
            Some(at) => groups[at].1 += 1,
            None if groups.len() < MAX_LAST_CALLS => groups.push((call, 0)),
            None => left_out += 1,
        }
    }
    let section = |(LastCall { thread, call, stack, is_of_call }, others): (&'_ LastCall, u64)| {
        let others = if others == 0 { String::new() } else { format!(" and {others} more") };
        let earlier =
            if *is_of_call || stack.call.is_empty() { String::new() } else { format!(", after {}", stack.call) };
        format!("thread {thread}{others} had last called {call}{earlier}{}", within(stack))
    };
    let mut sections: Vec<_> = groups.into_iter().map(|group| (section(group), &*group.0.stack)).collect();
    if let Some((heading, _)) = sections.last_mut().filter(|_| left_out > 0) {
        *heading += &format!(" (the JSON report has {})", counted(left_out, "more thread", "more threads"));
    }
    sections
}

/// A finding in one line.
fn brief(item: &Item) -> String {
    let test = item.test.as_ref().map_or_else(String::new, |test| format!(", in test {test}"));
    if item.rule != Rule::Leak {
        return format!("{} (at {}{test})", item.message, item.place());
    }
    let whereabouts = item.whereabouts().map_or_else(String::new, |whereabouts| format!("; {whereabouts}"));
    let retain = item.story.first().filter(|step| step.text.starts_with("retained") && !step.stack.call.is_empty());
    let retain = retain.map_or_else(String::new, |step| format!(", retained at {}", step.stack.place()));
    format!("{}{whereabouts} ({} at {}{retain}{test})", item.message, item.blamed.stack.call, item.route())
}

pub fn tint(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "1;31",
        Severity::Warning => "1;33",
        Severity::Note | Severity::Off => "1;36",
    }
}

/// At most `MAX_ROWS` frames, and the user's is always one of them.
fn lines(stack: &Stack) -> Vec<Line<'_>> {
    let rows = rows(stack);
    let is_own = |row: &Row| stack.user_frame().is_some_and(|own| std::ptr::eq(own, row.frame));
    let (inner, outer) = match rows.iter().position(is_own) {
        Some(own) if own >= MAX_ROWS => (MAX_ROWS - OUTER_ROWS, own..own + OUTER_ROWS),
        _ => (MAX_ROWS, 0..0),
    };
    let mut lines = Vec::new();
    for (at, row) in rows.into_iter().enumerate() {
        match lines.last_mut() {
            _ if at < inner || outer.contains(&at) => lines.push(Line::Frame(row)),
            Some(Line::LeftOut(frames)) => *frames += row.folded as u64 + 1,
            _ => lines.push(Line::LeftOut(row.folded as u64 + 1)),
        }
    }
    lines
}

/// The frames up to the test. Of a run of wrappers only the outermost is left: the one that the user called.
fn rows(stack: &Stack) -> Vec<Row<'_>> {
    let Some(last) = (0..stack.inside_test).rfind(|&at| !stack.is_wrapper[at]) else {
        return stack.frames.iter().map(|frame| Row { frame, is_wrapper: true, folded: 0 }).collect();
    };
    let end = if stack.test.is_some() || stack.in_harness() { last + 1 } else { stack.frames.len() };
    // A stack that ends in no OpenCL call is that of a crash, whose innermost frames matter wherever they are.
    let folds = !stack.call.is_empty();
    let mut rows: Vec<Row> = Vec::new();
    for (frame, &is_wrapper) in stack.frames[..end].iter().zip(&stack.is_wrapper) {
        let folded = rows.pop_if(|row| folds && row.is_wrapper && is_wrapper).map_or(0, |row| row.folded + 1);
        rows.push(Row { frame, is_wrapper, folded });
    }
    rows
}

fn function(frame: &Frame) -> String {
    let name = frame.function.as_deref().unwrap_or("??");
    let name = if name.len() > MAX_FUNCTION_WIDTH { bare_name(name) } else { name.to_owned() };
    visible(&shortened(&name, MAX_FUNCTION_WIDTH))
}
