//! Active tests of a driver's lifetime obligations. Only child processes load a driver.

#[macro_use]
mod calls;

pub mod baseline;
pub mod checks;
mod delay;
pub mod files;
pub mod fuzz;
mod last_call;
mod library;
pub mod model;
mod rig;
pub mod runner;
mod watch;
mod words;
pub mod worker;
