//! From records to what the user reads. `collect` merges entries into the `model`; the forms only render it.

#[cfg(feature = "cli")]
mod baseline;
pub mod collect;
#[cfg(feature = "cli")]
pub mod destination;
#[cfg(feature = "cli")]
mod earlier;
#[cfg(feature = "cli")]
pub mod files;
#[cfg(feature = "cli")]
mod fingerprint;
#[cfg(feature = "cli")]
mod forms;
mod graph;
pub mod in_process;
#[cfg(feature = "cli")]
pub mod injection;
pub mod input;
mod java;
#[cfg(feature = "cli")]
mod kept;
mod leaks;
#[cfg(feature = "cli")]
mod long_waits;
pub mod model;
mod pattern;
#[cfg(feature = "cli")]
mod preview;
pub mod process;
pub mod routes;
#[cfg(feature = "cli")]
pub mod session;
pub mod stacks;
mod suites;
mod summary;
pub mod suppress;
#[cfg(feature = "cli")]
mod suppress_narrowly;
mod suppression;
mod test_names;
mod text;
#[cfg(feature = "cli")]
mod timeline;
mod unfinished;
pub mod words;
mod wrappers;

#[cfg(feature = "cli")]
pub use {forms::escape, words::visible};
