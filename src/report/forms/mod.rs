//! The files that a report can be written to.

pub mod graphs;
pub mod html;
pub mod json;
pub mod junit;
pub mod sarif;

use super::input::read_source;
use super::words::{shortened, visible};
use crate::stack::symbols::Frame;
use rustc_hash::FxHashMap;

/// Of the JSON report and the JSON graph.
pub const SCHEMA: u64 = 1;

const MAX_LINE_CHARACTERS: usize = 200;

/// The source files that findings point into, each read once.
#[derive(Default)]
pub struct Sources(FxHashMap<String, Vec<String>>);

impl Sources {
    /// The numbered lines within `reach` of the frame's. Empty if this machine lacks the file.
    pub fn around(&mut self, frame: Option<&Frame>, reach: usize) -> Vec<(usize, String)> {
        let Some((file, line)) = frame.and_then(|frame| frame.file.as_ref().zip(frame.line)) else { return Vec::new() };
        let read = || read_source(file).unwrap_or_default().lines().map(str::to_owned).collect();
        let (lines, line) = (self.0.entry(file.clone()).or_insert_with(read), line as usize);
        let numbers = line.saturating_sub(reach).max(1)..=(line + reach).min(lines.len());
        numbers.map(|number| (number, shortened(&lines[number - 1], MAX_LINE_CHARACTERS))).collect()
    }

    pub fn line(&mut self, frame: Option<&Frame>) -> Option<String> {
        self.around(frame, 0).pop().map(|(_, text)| text.trim().to_owned())
    }
}

/// One line of text, for an element or a quoted attribute of XML or HTML.
pub fn escape(text: &str) -> String {
    let markup = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    markup.iter().fold(visible(text), |text, (special, entity)| text.replace(*special, entity))
}
