//! What the command needs to start the checked program, follow its processes and write its reports.

pub mod files;
pub mod host;
mod inherited;
mod program;
mod signals;
mod tree;
mod witness;

pub use program::{End, Program};
pub use signals::{Signals, describe_signal, is_request_to_end};
