//! The handlers that the rows of the tables name, by family.

mod allocate;
mod audit;
pub mod bind;
mod callbacks;
pub mod create;
pub mod describe;
mod enqueue;
pub mod guard;
pub mod lookup;
mod native;
mod profiling;
mod programs;
pub mod query;
mod record;
mod references;
pub mod regions;
mod wait;
