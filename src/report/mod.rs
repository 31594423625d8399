//! From records to what the user reads. `collect` merges entries into the `model`; the forms only render it.

#[cfg(feature = "cli")]
mod baseline;
mod collect;
#[cfg(feature = "cli")]
pub mod destination;
#[cfg(feature = "cli")]
pub mod files;
#[cfg(feature = "cli")]
mod forms;
mod graph;
pub mod in_process;
pub mod input;
mod java;
mod leaks;
mod model;
mod pattern;
mod process;
#[cfg(feature = "cli")]
pub mod session;
mod stacks;
mod summary;
mod suppress;
mod test_names;
mod text;
#[cfg(feature = "cli")]
mod timeline;
mod words;
mod wrappers;

#[cfg(feature = "cli")]
pub use {forms::escape, words::visible};
