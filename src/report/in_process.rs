//! The report of one process, printed from inside it, for runs without the command.

use crate::options::Options;
use crate::record::Entry;

/// It must cost nothing until the first finding, and keep no thread-local state: it also runs at exit.
pub struct Printer {}

/// What an entry came to.
#[derive(Default)]
pub struct Printed {
    /// For stderr. Empty if the entry is not a finding, is suppressed, or repeats a printed one.
    pub text: String,
    /// The entry is a finding of severity error that is not suppressed; for `Entry::End`, any entry was.
    pub is_error: bool,
}

impl Printer {
    /// Also returns messages about the options, such as a bad line in the suppression file.
    pub fn new(_options: &Options, _stderr_is_terminal: bool) -> (Printer, Vec<String>) {
        (Printer {}, Vec::new())
    }

    /// Takes the entries of this process's record in order, without samples and the picture. `Entry::End`
    /// gives the leaks and the summary, or nothing after a clean run.
    pub fn take(&mut self, _entry: &Entry) -> Printed {
        Printed::default()
    }
}
