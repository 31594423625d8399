//! The C boundary. Each entry point is a row in [`dispatch`] or [`extensions`]: its parameter types say what
//! to check, and it names the handler, a method of [`call::Call`], that tells the graph the rest.

mod admit;
mod call;
mod decode;
mod dispatch;
mod driver;
mod entry;
mod exports;
mod extensions;
mod failure;
mod handlers;
#[cfg(test)]
mod header_tests;
mod types;
mod unknown;
