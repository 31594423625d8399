//! From return addresses to functions, files and lines.

use crate::record::Module;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled, without the parameter list.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The file name of the executable or library.
    pub module: String,
    /// An address inside the call instruction, as `addr2line -e MODULE` takes it.
    pub offset: u64,
}

#[derive(Default)]
pub struct Symbolizer {}

impl Symbolizer {
    /// The frames of one entry of `Site::frames`, inlined ones first. Never empty.
    pub fn frames(&mut self, module: &Module, return_address: u64) -> Vec<Frame> {
        vec![Frame { module: module.path.clone(), offset: return_address.saturating_sub(1), ..Frame::default() }]
    }
}
