//! clsan is a sanitizer for OpenCL object lifetimes. This crate is the `clsan` command and, built without
//! the `cli` feature, the layer that it embeds. It offers no Rust API.

// The layer leaves the command's half of the shared modules unused.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod api;
#[cfg(feature = "cli")]
mod cli;
mod graph;
mod options;
#[cfg(feature = "cli")]
mod probes;
mod process;
mod record;
mod report;
mod rules;
mod stack;
mod trace;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
