//! The command's exit statuses.

use crate::options::Options;
use crate::report::session::Verdict;

/// Bad usage, or a file that clsan needs cannot be read or written.
pub const UNUSABLE: u8 = 2;
pub const ERRORS: u8 = 23;
pub const INCOMPLETE: u8 = 24;
pub const TIMED_OUT: u8 = 124;
pub const CANNOT_EXECUTE: u8 = 126;
pub const NOT_FOUND: u8 = 127;
pub const SIGNAL_BASE: u8 = 128;
/// As if by SIGINT.
pub const INTERRUPTED: u8 = SIGNAL_BASE + 2;

pub fn of(verdict: &Verdict, options: &Options) -> u8 {
    match options.exitcode.unwrap_or(ERRORS) {
        status if verdict.errors && status != 0 => status,
        _ if verdict.incomplete => INCOMPLETE,
        _ if verdict.output_failed => UNUSABLE,
        _ => 0,
    }
}
