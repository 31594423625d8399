//! Runs generated programs on a driver, and reduces each failure to a small program of its own.

pub mod campaign;
mod child;
pub mod fault;
pub mod files;
mod interpreter;
mod patience;
mod shrink;
pub mod worker;
