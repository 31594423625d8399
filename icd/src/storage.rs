//! Ranges of memory. A span keeps the driver's own storage alive, so neither a faulty program nor a fault switch
//! can make a command touch freed driver memory.

use crate::ffi::{Outcome, require};
use opencl_sys::*;
use std::sync::Arc;

pub const ALIGNMENT: usize = 128;

struct Block(usize);

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block came from `calloc`, and no span is left on it.
        unsafe { libc::free(self.0 as *mut _) }
    }
}

#[derive(Clone)]
pub struct Span {
    address: usize,
    size: usize,
    block: Option<Arc<Block>>,
}

impl Span {
    pub fn zeroed(size: usize) -> Outcome<Span> {
        // SAFETY: `calloc` has no preconditions. It leaves large blocks untouched, which keeps big tests cheap.
        let start = unsafe { libc::calloc(size.saturating_add(ALIGNMENT), 1) } as usize;
        require(start != 0, CL_OUT_OF_HOST_MEMORY)?;
        Ok(Span { address: start.next_multiple_of(ALIGNMENT), size, block: Some(Arc::new(Block(start))) })
    }

    /// # Safety
    /// The range must be valid whenever the span is read or written.
    pub unsafe fn borrowed(address: usize, size: usize) -> Span {
        Span { address, size, block: None }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn part(&self, offset: usize, size: usize) -> Outcome<Span> {
        require(offset.checked_add(size).is_some_and(|end| end <= self.size), CL_INVALID_VALUE)?;
        Ok(Span { address: self.address + offset, size, block: self.block.clone() })
    }

    pub fn read(&self) -> Vec<u8> {
        // Not `to_vec`: if the application has freed its source, the new block may be that very memory.
        let mut bytes = vec![0; self.size];
        // SAFETY: the range is in a block that the span keeps, or is lent by the application.
        unsafe { std::ptr::copy(self.address as *const u8, bytes.as_mut_ptr(), self.size) };
        bytes
    }

    pub fn write(&self, bytes: &[u8]) {
        // SAFETY: as in `read`, and no more is copied than either side has.
        unsafe { std::ptr::copy(bytes.as_ptr(), self.address as *mut u8, bytes.len().min(self.size)) }
    }

    pub fn fill(&self, pattern: &[u8]) {
        self.write(&pattern.repeat(self.size / pattern.len()));
    }
}

/// A box of bytes inside a span.
pub struct Window {
    span: Span,
    region: [usize; 3],
    pitches: [usize; 2],
}

impl Window {
    /// The first coordinates count bytes. A pitch of 0 means tightly packed.
    pub fn new(
        origin: [usize; 3],
        region: [usize; 3],
        [row, slice]: [usize; 2],
        part: impl FnOnce(usize, usize) -> Outcome<Span>,
    ) -> Outcome<Window> {
        require(!region.contains(&0), CL_INVALID_VALUE)?;
        let row = if row == 0 { region[0] } else { row };
        let slice = if slice == 0 { row.saturating_mul(region[1]) } else { slice };
        let offset =
            |[x, y, z]: [usize; 3]| x.saturating_add(y.saturating_mul(row)).saturating_add(z.saturating_mul(slice));
        let span = part(offset(origin), offset([region[0], region[1] - 1, region[2] - 1]))?;
        Ok(Window { span, region, pitches: [row, slice] })
    }

    pub fn line(span: Span) -> Window {
        Window { region: [span.size, 1, 1], pitches: [0, 0], span }
    }

    pub fn address(&self) -> usize {
        self.span.address
    }

    pub fn rows(&self) -> impl Iterator<Item = Span> {
        let [width, height, depth] = self.region;
        (0..height * depth).filter_map(move |row| {
            self.span.part(row % height * self.pitches[0] + row / height * self.pitches[1], width).ok()
        })
    }

    pub fn copy_from(&self, source: &Window) {
        self.rows().zip(source.rows()).for_each(|(to, from)| to.write(&from.read()));
    }
}
