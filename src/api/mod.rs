//! The C boundary. Each entry point is a row in [`dispatch`] or [`extensions`]: its parameter types say what
//! to check, and it names the handler, a method of [`call::Call`], that tells the graph the rest.

mod allocate;
mod audit;
mod bind;
mod call;
mod callbacks;
mod create;
mod decode;
mod dispatch;
mod driver;
mod enqueue;
mod entry;
mod exports;
mod extensions;
mod lookup;
mod profiling;
mod programs;
mod query;
mod record;
mod regions;
mod short;
mod types;
mod wait;
