//! Small pieces of wording that all forms share.

use crate::rules::{Bytes, Kind};
use crate::stack::symbols::Frame;
use std::fmt::Write;
use std::path::Path;

/// The user's text with control characters spelled out, so that it cannot move a cursor or forge a line.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        // Line separators, direction overrides, and the two characters that XML forbids.
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}') {
            let _ = write!(shown, "{}", c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// "50 events", "2 buffers (8 KiB)".
pub fn amount(kind: Kind, count: u64, bytes: u64) -> String {
    if bytes == 0 { kind.counted(count) } else { format!("{} ({})", kind.counted(count), Bytes(bytes)) }
}

/// "a", "a and b", "a, b and c".
pub fn list(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some(_) => text.chars().take(most.saturating_sub(3)).chain("...".chars()).collect(),
        None => text.to_owned(),
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `path` from the working directory, if it lies below that.
pub fn relative(path: &str) -> Option<&str> {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some())?;
    Path::new(path).strip_prefix(here).ok()?.to_str()
}

/// `src/app.c:27`, or `app+0x11d4` without line information.
pub fn place(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{}:{line}", relative(file).unwrap_or_else(|| file_name(file))),
        // A Java method without lines.
        _ if frame.offset == 0
            && let Some(function) = &frame.function =>
        {
            function.clone()
        }
        _ => format!("{}+{:#x}", frame.module, frame.offset),
    }
}

/// The place, after its function if there is no line.
pub fn named_place(frame: &Frame) -> String {
    match &frame.function {
        Some(function) if frame.line.is_none() && frame.offset != 0 => {
            format!("{} ({})", bare_name(function), place(frame))
        }
        _ => place(frame),
    }
}

/// A function's qualified name without template arguments, return type or the suffix of a compiler's clone.
pub fn bare_name(function: &str) -> String {
    let function = function.split(" [clone").next().unwrap_or(function).replace("(anonymous namespace)::", "");
    let (mut name, mut depth) = (String::new(), 0u32);
    // Rust writes a method as `<Type as Trait>::name`.
    for c in function.trim_start_matches(['<', '&']).chars() {
        match c {
            '<' | '(' if !name.ends_with("operator") => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            ' ' if name.ends_with("operator") || function.starts_with('<') => break,
            ' ' => name.clear(),
            '.' | '@' => break,
            _ => name.push(c),
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_names() {
        for (function, bare) in [
            ("int cl::Kernel::setArg<cl::Buffer, unsigned int>", "cl::Kernel::setArg"),
            ("std::vector<int> app::(anonymous namespace)::fill", "app::fill"),
            ("cl::Buffer::operator bool", "cl::Buffer::operator"),
            ("<opencl3::memory::Buffer<T> as core::ops::Drop>::drop", "opencl3::memory::Buffer"),
            ("test_clone.constprop.0", "test_clone"),
            ("run [clone .cold]", "run"),
        ] {
            assert_eq!(bare_name(function), bare);
        }
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(visible("é\x1b[2J\n\u{9b}\u{202e}"), "é\\u{1b}[2J\\n\\u{9b}\\u{202e}");
    }
}
