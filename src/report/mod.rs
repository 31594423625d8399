//! From records to what the user reads.

pub mod in_process;
#[cfg(feature = "cli")]
pub mod session;
