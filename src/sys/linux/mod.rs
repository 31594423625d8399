//! Linux with glibc.

#[cfg(feature = "cli")]
pub mod isolate;
#[cfg(feature = "cli")]
pub mod supervise;
