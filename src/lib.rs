//! clsan is a sanitizer for OpenCL object lifetimes. This crate is the `clsan` command and, built without
//! the `cli` feature, the layer that it embeds. It offers no Rust API.

// The layer and the command each use a part of the shared modules. The tests have both, and find dead code.
#![cfg_attr(not(all(test, feature = "cli")), allow(dead_code, unused_imports))]

#[cfg(any(not(feature = "cli"), test))]
mod api;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod generator;
#[cfg(any(not(feature = "cli"), test))]
mod graph;
#[cfg(any(not(feature = "cli"), test))]
mod guard;
#[cfg(any(not(feature = "cli"), test))]
mod kernel_access;
mod lock;
mod options;
#[cfg(feature = "cli")]
mod probes;
#[cfg(any(not(feature = "cli"), test))]
mod process;
mod record;
mod report;
mod rules;
mod stack;
mod sys;
#[cfg(any(not(feature = "cli"), test))]
mod trace;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
