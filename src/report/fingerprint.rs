//! What stays the same about a finding when lines move or the checkout does.

use super::model::Item;
use super::stacks::{is_java, is_script, source_line};
use super::words::{bare_name, file_name};
use super::wrappers::Wrappers;
use crate::stack::symbols::Frame;

/// The user's functions and files in a stack. Objects are grouped by their Python or Java line, so there the other
/// frames are those of any one of them, and do not count.
pub fn of_stack(frames: &[Frame], call: &str, wrappers: &Wrappers) -> String {
    let own = || frames.iter().filter(|frame| !wrappers.contain_for(frame, call));
    match own().find(|frame| frame.line.is_some()) {
        Some(first) if is_script(first) => of_frame(first),
        _ => of_frames(own()).join("\n"),
    }
}

pub fn of_frame(frame: &Frame) -> String {
    // A library's version is in its file name.
    let home = frame.file.as_deref().map_or_else(|| frame.module.split(".so").next().unwrap_or(""), file_name);
    let function = frame.function.as_deref().unwrap_or("");
    format!("{} {home}", if is_java(frame) { function.to_owned() } else { bare_name(function) })
}

/// The fingerprint of version 0.1.0. Its baselines and the alerts that a forge has stored depend on it.
pub fn version_1(item: &Item, wrappers: &Wrappers) -> String {
    let stack = of_stack_version_1(&item.blamed.stack.frames, wrappers);
    let head = [item.rule.id(), item.kind.id(), test_in_version_1(item).unwrap_or_default()].join("\n");
    if stack.is_empty() { head } else { format!("{head}\n{stack}") }
}

pub fn test_in_version_1(item: &Item) -> Option<&str> {
    item.test.as_deref().filter(|_| !item.blamed.stack.is_of_rust_test)
}

pub fn of_stack_version_1(frames: &[Frame], wrappers: &Wrappers) -> String {
    of_frames(own_in_version_1(frames, wrappers)).join("\n")
}

/// Equal for the stacks that version 0.1.0 made one finding of, as it knew fewer wrappers and no Java frames.
pub fn group_in_version_1(frames: &[Frame], wrappers: &Wrappers) -> Vec<Frame> {
    match own_in_version_1(frames, wrappers).find(|frame| frame.line.is_some()) {
        Some(first) if is_script(first) => vec![source_line(first)],
        _ => frames.iter().filter(|frame| !is_java(frame)).map(source_line).collect(),
    }
}

fn own_in_version_1<'a>(frames: &'a [Frame], wrappers: &'a Wrappers) -> impl Iterator<Item = &'a Frame> {
    frames.iter().filter(|frame| !is_java(frame) && !wrappers.contain_native_or_named(frame))
}

/// Up to the first Python or Java frame.
fn of_frames<'a>(frames: impl Iterator<Item = &'a Frame>) -> Vec<String> {
    let mut parts = Vec::new();
    for frame in frames {
        parts.push(of_frame(frame));
        if is_script(frame) {
            break;
        }
    }
    // A stripped library gives as many nameless frames as its build happens to have.
    parts.dedup();
    parts
}
