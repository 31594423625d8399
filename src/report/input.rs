//! Reads the text files that a report draws on, however an editor or a shell saved them.

use crate::rules::Bytes;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// The error is a predicate, as in "cannot be read: …".
pub fn read_text(path: &Path, limit: u64) -> Result<String, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    // A pipe has no length, and must be read to find out.
    if file.metadata().map_err(unreadable)?.len() > limit
        || file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit
    {
        return Err(format!("is larger than the limit of {}", Bytes(limit)));
    }
    Ok(decode(&bytes))
}

/// The parser quotes a value of the wrong type, however long it is.
#[cfg(feature = "cli")]
pub fn json_problem(error: serde_json::Error) -> String {
    super::words::shortened(&error.to_string(), 200)
}

/// A file that debug information names, if this machine has it.
pub fn read_source(path: &str) -> Option<String> {
    let [path] = &crate::stack::symbols::paths_spelled(path)[..] else { return None };
    path.is_file().then(|| read_text(path, MAX_SOURCE_BYTES).ok())?
}

/// UTF-8 or UTF-16, with or without a byte-order mark; else Latin-1, in which every byte is valid.
pub fn decode(bytes: &[u8]) -> String {
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => wide(u16::from_be_bytes),
        _ => str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(|&byte| char::from(byte)).collect(), str::to_owned),
    };
    // Files that were joined have a mark on a later line too. One inside a line is part of a name.
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}
