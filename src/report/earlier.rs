//! Reads a JSON report as a baseline. Rules and kinds are plain strings here, so that one with newer ones opens.

use super::forms::SCHEMA;
use super::input::{json_problem, read_text};
use super::kept::Total;
use super::words::visible;
use crate::stack::symbols::Frame;
use serde::Deserialize;
use std::path::Path;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
pub struct EarlierReport {
    pub findings: Vec<EarlierFinding>,
    /// Version 0.1.0 did not write it.
    pub kept: Option<Vec<Total>>,
}

#[derive(Deserialize)]
pub struct EarlierFinding {
    pub rule: String,
    pub kind: String,
    pub test: Option<String>,
    pub call: Option<String>,
    pub location: Option<EarlierFrame>,
    pub stack: Vec<EarlierFrame>,
    pub source: Option<String>,
    pub reachable: Option<bool>,
    pub lost: Option<u64>,
    #[serde(default)]
    pub count: u64,
    #[serde(default)]
    pub bytes: u64,
    #[serde(default)]
    pub processes: u64,
    #[serde(default)]
    pub unfinished: bool,
}

#[derive(Deserialize)]
pub struct EarlierFrame {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    module: Option<String>,
    offset: Option<u64>,
}

#[derive(Deserialize)]
struct Version {
    schema: Option<u64>,
}

impl EarlierReport {
    pub fn load(path: &Path) -> Result<EarlierReport, String> {
        let report = read_text(path, MAX_BYTES).and_then(|text| parse(&text));
        report.map_err(|problem| visible(&format!("the baseline {} {problem}", path.display())))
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

impl From<EarlierFrame> for Frame {
    fn from(EarlierFrame { function, file, line, module, offset }: EarlierFrame) -> Frame {
        Frame { function, file, line, module: module.unwrap_or_default(), offset: offset.unwrap_or_default() }
    }
}
