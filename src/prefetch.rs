pub use crate::sys::cpu::prefetch;
