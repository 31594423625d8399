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
use serde::{Serialize, Serializer};
use std::cell::RefCell;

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

/// A JSON array whose elements are made as they are written, so that only one is in memory at a time.
pub struct Streamed<I>(RefCell<I>);

pub fn streamed<I: Iterator<Item: Serialize>>(elements: I) -> Streamed<I> {
    Streamed(RefCell::new(elements))
}

impl<I: Iterator<Item: Serialize>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}

/// A JSON object with the fields of `head` and then one more, which may be [`Streamed`].
pub struct WithField<T>(pub serde_json::Value, pub &'static str, pub T);

impl<T: Serialize> Serialize for WithField<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let WithField(head, name, last) = self;
        let mut object = serializer.serialize_map(None)?;
        head.as_object().into_iter().flatten().try_for_each(|(name, value)| object.serialize_entry(name, value))?;
        object.serialize_entry(name, last)?;
        object.end()
    }
}

/// One line of text, for an element or a quoted attribute of XML or HTML.
pub fn escape(text: &str) -> String {
    let markup = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    markup.iter().fold(visible(text), |text, (special, entity)| text.replace(*special, entity))
}
