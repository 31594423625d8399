//! A part of a file as a slice of bytes.

use crate::sys::file::SharedMapping;
use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};

pub struct Mapping(SharedMapping);

impl Mapping {
    /// # Safety
    /// While the mapping lives, nothing else may write these bytes or cut them off the file.
    pub unsafe fn new(file: &File, start: u64, length: usize) -> io::Result<Mapping> {
        SharedMapping::new(file, start, length).map(Mapping)
    }

    pub fn populate(&self) {
        self.0.populate();
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are mapped, and by the contract of `new` they are ours alone.
        unsafe { std::slice::from_raw_parts(self.0.start(), self.0.length()) }
    }
}

impl DerefMut for Mapping {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.0.start(), self.0.length()) }
    }
}
