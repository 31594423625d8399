//! The layer's own messages.

pub use crate::sys::stderr::*;

pub fn say(message: &str) {
    write(&format!("clsan: {message}\n"));
}
