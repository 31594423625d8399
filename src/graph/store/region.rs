//! Which bytes or pixels a command touches.

use std::ops::Range;

/// Rows of `width` bytes, in slices. The numbers come from the application, so the arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: usize,
    pub width: usize,
    rows: usize,
    row_pitch: usize,
    slices: usize,
    slice_pitch: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Region {
    Whole,
    Bytes(Span),
    Pixels { origin: [usize; 3], size: [usize; 3] },
}

/// A command's use of a memory object, which is a handle or a slot.
#[derive(Clone, Copy)]
pub struct Access<T> {
    pub memory: T,
    pub region: Region,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Reads,
    Writes,
    /// It is a kernel's argument, so either may happen.
    Unknown,
}

impl Span {
    pub fn flat(start: usize, len: usize) -> Span {
        Span { start, width: len, rows: 1, row_pitch: len, slices: 1, slice_pitch: len }
    }

    /// A rectangle as the `*Rect` calls describe it: a pitch of 0 means tightly packed.
    pub fn rect(base: usize, origin: [usize; 3], [width, rows, slices]: [usize; 3], pitches: [usize; 2]) -> Span {
        let row_pitch = pitches[0].max(width);
        let slice_pitch = pitches[1].max(row_pitch.saturating_mul(rows));
        let offsets = [origin[0], origin[1].saturating_mul(row_pitch), origin[2].saturating_mul(slice_pitch)];
        Span {
            start: offsets.into_iter().fold(base, usize::saturating_add),
            width,
            rows,
            row_pitch,
            slices,
            slice_pitch,
        }
    }

    pub fn len(&self) -> usize {
        self.width.saturating_mul(self.rows).saturating_mul(self.slices)
    }

    /// The address of the `nth` byte.
    pub fn address(&self, nth: usize) -> usize {
        let (row, column) = (nth / self.width, nth % self.width);
        let offsets = [
            column,
            (row % self.rows).saturating_mul(self.row_pitch),
            (row / self.rows).saturating_mul(self.slice_pitch),
        ];
        offsets.into_iter().fold(self.start, usize::saturating_add)
    }

    /// From the first byte to the last, gaps included.
    pub fn hull(&self) -> Range<usize> {
        self.start..self.len().checked_sub(1).map_or(self.start, |last| self.address(last).saturating_add(1))
    }

    pub fn touches(&self, range: &Range<usize>) -> bool {
        // Addresses rise with `nth`: find the first byte that is not below the range.
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low + (high - low) / 2;
            (low, high) = if self.address(middle) < range.start { (middle + 1, high) } else { (low, middle) };
        }
        low < self.len() && self.address(low) < range.end
    }
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Region {
    /// Both must be regions of one object, and `mapped` has no gaps, as no mapping does.
    pub fn touches(&self, mapped: &Region) -> bool {
        match (self, mapped) {
            (Region::Bytes(own), Region::Bytes(mapped)) => own.touches(&mapped.hull()),
            (Region::Pixels { origin, size }, Region::Pixels { origin: other, size: other_size }) => {
                (0..3).all(|axis| {
                    overlap(
                        &(origin[axis]..origin[axis].saturating_add(size[axis])),
                        &(other[axis]..other[axis].saturating_add(other_size[axis])),
                    )
                })
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rectangle_leaves_its_gaps_alone() {
        let span = Span::rect(100, [2, 1, 0], [4, 2, 2], [10, 50]);
        let touched: Vec<_> = (100..200).filter(|&byte| span.touches(&(byte..byte + 1))).collect();
        assert_eq!(touched, [112..116, 122..126, 162..166, 172..176].into_iter().flatten().collect::<Vec<_>>());
        assert_eq!(span.hull(), 112..176);
    }

    #[test]
    fn absurd_sizes_do_not_overflow() {
        assert!(Span::rect(8, [0; 3], [usize::MAX; 3], [0, 0]).touches(&(9..10)));
        assert!(!Span::flat(8, 0).touches(&(0..100)));
    }
}
