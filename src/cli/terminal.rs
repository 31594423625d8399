//! The command's own words.

use crate::report::visible;
use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// One write, so that the program's output cannot split the line. A closed stderr must not cost the report.
pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("clsan: {message}\n").as_bytes());
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: impl AsRef<[u8]>) -> Result<(), String> {
    match io::stdout().write_all(text.as_ref()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write to stdout: {error}")),
        _ => Ok(()),
    }
}

/// A path or name with its control characters escaped.
pub fn shown(text: impl AsRef<OsStr>) -> String {
    visible(&text.as_ref().to_string_lossy())
}

/// A path or an argument as one word of a shell command.
pub fn quoted(text: impl AsRef<OsStr>) -> String {
    let (bytes, text) = (text.as_ref().as_encoded_bytes(), shown(&text));
    if text.as_bytes() != bytes {
        let spelled = |&byte: &u8| match byte {
            b' '..=b'~' if byte != b'\'' && byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\x{byte:02x}"),
        };
        return format!("$'{}'", bytes.iter().map(spelled).collect::<String>());
    }
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-+=:,".contains(c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// For `map_err`: "cannot VERB PATH: why".
pub fn cannot(verb: &str, path: impl AsRef<OsStr>) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", shown(&path))
}
