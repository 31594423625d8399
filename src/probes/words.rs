//! Names and paths in messages.

use std::ffi::OsStr;
use std::io;

/// With its control characters escaped.
pub fn shown(text: impl AsRef<OsStr>) -> String {
    crate::report::visible(&text.as_ref().to_string_lossy())
}

/// For `map_err`: "cannot VERB PATH: why".
pub fn cannot(verb: &str, path: impl AsRef<OsStr>) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", shown(&path))
}
