pub use crate::sys::memory::{is_unmapped, read};
