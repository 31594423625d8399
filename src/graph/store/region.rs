//! Which bytes or pixels a command touches.

use std::ops::Range;

/// Rows of `width` bytes, in slices. The numbers come from the application, so the arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// The work-items of a launch in its first dimension.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct WorkItems {
    pub first: usize,
    /// 0 if unknown.
    pub count: usize,
    /// In the other dimensions.
    pub has_other_offsets: bool,
    /// It has no work-item in some dimension, and so runs nothing.
    pub is_empty: bool,
}

/// Where an image's pixels are in the buffer that it is made on. One with storage of its own counts as tightly packed.
#[derive(Clone, Copy, PartialEq)]
pub struct ImageLayout {
    pub pixel: usize,
    /// The images of an array count as its last dimension. None is 0.
    pub size: [usize; 3],
    /// 0 means tightly packed.
    pub pitches: [usize; 2],
}

impl ImageLayout {
    fn whole(&self) -> Span {
        Span::rect(0, [0; 3], [self.size[0].saturating_mul(self.pixel), self.size[1], self.size[2]], self.pitches)
    }

    pub fn bytes(&self) -> usize {
        self.whole().hull().end
    }

    /// The bytes of some pixels, if the image starts at `base`.
    pub fn span(&self, base: usize, [x, y, z]: [usize; 3], [width, rows, slices]: [usize; 3]) -> Span {
        let (whole, [x, width]) = (self.whole(), [x, width].map(|pixels| pixels.saturating_mul(self.pixel)));
        Span::rect(base, [x, y, z], [width, rows, slices], [whole.row_pitch, whole.slice_pitch])
    }

    pub fn pixel_at(&self, byte: usize) -> [usize; 3] {
        let Span { row_pitch, slice_pitch, .. } = self.whole();
        [byte % slice_pitch % row_pitch / self.pixel, byte % slice_pitch / row_pitch, byte / slice_pitch]
    }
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
        self.run_from(range.start).is_some_and(|run| run.start < range.end)
    }

    /// Whether it has no gaps, and has all of `range`.
    pub fn covers(&self, range: &Range<usize>) -> bool {
        let hull = self.hull();
        hull.len() == self.len() && hull.start <= range.start && range.end <= hull.end
    }

    /// Its first bytes at or after `address`, up to a gap.
    fn run_from(&self, address: usize) -> Option<Range<usize>> {
        let hull = self.hull();
        let from = Some(address.max(hull.start)).filter(|&from| from < hull.end)?;
        if hull.len() == self.len() {
            return Some(from..hull.end);
        }
        let (slice, in_slice) = ((from - self.start) / self.slice_pitch, (from - self.start) % self.slice_pitch);
        let row = in_slice / self.row_pitch + usize::from(in_slice % self.row_pitch >= self.width);
        let start = self.address((slice * self.rows + row.min(self.rows)).saturating_mul(self.width));
        Some(start.max(from)..start.saturating_add(self.width)).filter(|run| !run.is_empty())
    }

    /// The first bytes that both have, up to a gap.
    pub fn first_common(&self, other: &Span) -> Option<Range<usize>> {
        let mut from = if self.is_beside(other) { return None } else { 0 };
        loop {
            let own = self.run_from(from)?;
            let others = other.run_from(own.start)?;
            if others.start < own.end {
                return Some(others.start..own.end.min(others.end));
            }
            from = others.start;
        }
    }

    /// Whether the two are in different columns of one grid, which saves a walk along their rows.
    fn is_beside(&self, other: &Span) -> bool {
        let pitch = self.row_pitch;
        let is_on_grid = |span: &Span| span.row_pitch == pitch && span.slice_pitch.is_multiple_of(pitch);
        let distance = |a: &Span, b: &Span| {
            (b.start % pitch).checked_sub(a.start % pitch).unwrap_or_else(|| pitch - a.start % pitch + b.start % pitch)
        };
        pitch > 0
            && is_on_grid(self)
            && is_on_grid(other)
            && distance(self, other) >= self.width
            && distance(other, self) >= other.width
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
    use proptest::prelude::*;

    fn spans() -> impl Strategy<Value = Span> {
        (0..30usize, [0..7usize, 0..4, 0..3], prop::sample::select(&[0, 8, 9]), prop::sample::select(&[0, 32, 35]))
            .prop_map(|(base, size, row_pitch, slice_pitch)| Span::rect(base, [0; 3], size, [row_pitch, slice_pitch]))
    }

    proptest! {
        #[test]
        fn common_bytes_are_those_of_two_lists(a in spans(), b in spans()) {
            let [of_a, of_b] = [a, b].map(|span| (0..span.len()).map(|nth| span.address(nth)).collect::<Vec<_>>());
            let common: Vec<_> = of_a.into_iter().filter(|byte| of_b.contains(byte)).collect();
            let found = a.first_common(&b);
            prop_assert_eq!(found.as_ref().map(|run| run.start), common.first().copied());
            prop_assert!(found.into_iter().flatten().all(|byte| common.contains(&byte)));
        }
    }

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
