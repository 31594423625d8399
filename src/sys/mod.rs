//! What is particular to an operating system or a processor, behind small safe functions. A port is a new folder here.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
