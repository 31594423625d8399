//! The library that swaps a process's ICD loader. `lib.rs` is a crate of its own; the command shares only `support`.

// Only so that the formatter and the linter see that crate.
#[cfg(clippy)]
#[path = "lib.rs"]
mod library;
pub mod support;
