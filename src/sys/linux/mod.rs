//! Linux with glibc.

pub mod any_call;
pub mod clock;
pub mod cpu;
pub mod debugger;
#[cfg(feature = "cli")]
pub mod debuginfod;
pub mod env;
pub mod file;
pub mod frame_rules;
pub mod frees;
#[cfg(feature = "cli")]
pub mod isolate;
pub mod lending;
pub mod malloc;
pub mod memory;
pub mod modules;
pub mod process;
pub mod redirect;
pub mod signal;
pub mod stderr;
#[cfg(feature = "cli")]
pub mod supervise;
pub mod thread;
pub mod thread_memory;
pub mod unwind;
