//! The findings of an earlier JSON report, recognised by their functions and files and never by line numbers.

use super::forms::{SCHEMA, Sources};
use super::input::{json_problem, read_text};
use super::model::Item;
use super::stacks::is_script;
use super::words::{bare_name, file_name, visible};
use super::wrappers::Wrappers;
use crate::stack::symbols::Frame;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::path::Path;

const MAX_BYTES: u64 = 256 << 20;

/// Rules and kinds are plain strings here, so that a report with newer ones still opens.
#[derive(Deserialize)]
struct Earlier {
    rule: String,
    kind: String,
    test: Option<String>,
    location: Option<EarlierFrame>,
    stack: Vec<EarlierFrame>,
    source: Option<String>,
}

#[derive(Deserialize)]
struct EarlierFrame {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    module: Option<String>,
    offset: Option<u64>,
}

#[derive(Deserialize)]
struct EarlierReport {
    findings: Vec<Earlier>,
}

#[derive(Deserialize)]
struct Version {
    schema: Option<u64>,
}

pub struct Baseline {
    wrappers: Wrappers,
    findings: FxHashMap<String, Vec<Earlier>>,
}

impl Baseline {
    pub fn load(path: &Path, wrappers: Wrappers) -> Result<Baseline, String> {
        let report = read_text(path, MAX_BYTES).and_then(|text| parse(&text));
        let report = report.map_err(|problem| visible(&format!("the baseline {} {problem}", path.display())))?;
        let mut findings = FxHashMap::<_, Vec<_>>::default();
        for mut earlier in report.findings {
            let frames: Vec<_> = std::mem::take(&mut earlier.stack).into_iter().map(Frame::from).collect();
            let key = identity(&earlier.rule, &earlier.kind, earlier.test.as_deref(), &frames, &wrappers);
            findings.entry(key).or_default().push(earlier);
        }
        Ok(Baseline { wrappers, findings })
    }

    /// Whether it is in fact known can be told only when all findings are in.
    pub fn may_know(&self, item: &Item) -> bool {
        self.findings.contains_key(&fingerprint(item, &self.wrappers))
    }

    /// Each earlier finding excuses one item, so a second leak in the same function is new. The text of the
    /// line, and then its number, tell which of the two is the old one.
    pub fn mark(mut self, items: &mut [Item], sources: &mut Sources) {
        let keys: Vec<_> = items.iter().map(|item| fingerprint(item, &self.wrappers)).collect();
        for (by_text, by_number) in [(true, true), (true, false), (false, true), (false, false)] {
            for (item, key) in items.iter_mut().zip(&keys).filter(|(item, _)| !item.in_baseline) {
                let Some(candidates) = self.findings.get_mut(key) else { continue };
                let (source, line) = (sources.line(item.location()), item.location().and_then(|frame| frame.line));
                let same = candidates.iter().position(|earlier| {
                    (!by_text || earlier.source == source)
                        && (!by_number || earlier.location.as_ref().and_then(|frame| frame.line) == line)
                });
                item.in_baseline = same.map(|at| candidates.remove(at)).is_some();
            }
        }
    }
}

fn parse(text: &str) -> Result<EarlierReport, String> {
    let foreign = |why: &str| format!("is not a report that clsan wrote with --json: {why}");
    match serde_json::from_str::<Version>(text).map_err(|error| foreign(&json_problem(error)))?.schema {
        None => Err(foreign("it has no \"schema\" field")),
        Some(schema) if schema > SCHEMA => {
            Err(format!("has schema {schema}, and this clsan reads up to {SCHEMA}; use a newer clsan"))
        }
        Some(_) => serde_json::from_str(text).map_err(|error| foreign(&json_problem(error))),
    }
}

/// What stays the same about a finding when lines move or the checkout does.
pub fn fingerprint(item: &Item, wrappers: &Wrappers) -> String {
    identity(item.rule.id(), item.kind.id(), item.test.as_deref(), &item.blamed.stack.frames, wrappers)
}

fn identity(rule: &str, kind: &str, test: Option<&str>, frames: &[Frame], wrappers: &Wrappers) -> String {
    let mut parts = vec![rule.to_owned(), kind.to_owned(), test.unwrap_or_default().to_owned()];
    for frame in frames.iter().filter(|frame| !wrappers.contain(frame)) {
        // A library's version is in its file name.
        let home = frame.file.as_deref().map_or_else(|| frame.module.split(".so").next().unwrap_or(""), file_name);
        parts.push(format!("{} {home}", bare_name(frame.function.as_deref().unwrap_or(""))));
        // Objects are grouped by their Python line, so its callers are those of any one of them.
        if is_script(frame) {
            break;
        }
    }
    // A stripped library gives as many nameless frames as its build happens to have.
    parts.dedup();
    parts.join("\n")
}

impl From<EarlierFrame> for Frame {
    fn from(EarlierFrame { function, file, line, module, offset }: EarlierFrame) -> Frame {
        Frame { function, file, line, module: module.unwrap_or_default(), offset: offset.unwrap_or_default() }
    }
}
