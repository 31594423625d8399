//! The regions of a transfer, from the way its call spells them.

use crate::api::dispatch::{clGetImageInfo, clGetMemObjectInfo};
use crate::api::driver::{self, Valid};
use crate::api::types::Triple;
use crate::graph::{Region, Span};
use opencl_sys as cl;

/// The largest pixel of any format.
const WIDEST_PIXEL: usize = 16;

pub fn bytes(offset: usize, size: usize) -> Region {
    Region::Bytes(Span::flat(offset, size))
}

pub fn host_rect(base: usize, origin: Triple, region: Triple, pitches: [usize; 2]) -> Span {
    Span::rect(base, origin.get().unwrap_or_default(), region.get().unwrap_or_default(), pitches)
}

pub fn rect(origin: Triple, region: Triple, pitches: [usize; 2]) -> Region {
    Region::Bytes(host_rect(0, origin, region, pitches))
}

pub fn pixels(origin: Triple, region: Triple) -> Region {
    Region::Pixels { origin: origin.get().unwrap_or_default(), size: region.get().unwrap_or_default() }
}

fn size(pixels: Region) -> [usize; 3] {
    if let Region::Pixels { size, .. } = pixels { size } else { [0; 3] }
}

/// At least the host memory that `pixels` take at `base`, whatever the image's format.
pub fn around_pixels(base: usize, pixels: Region, [row_pitch, slice_pitch]: [usize; 2]) -> Span {
    let [width, rows, slices] = size(pixels);
    // The images of a 1D array count as rows, and lie a slice pitch apart.
    let row_pitch = if slices == 1 { row_pitch.max(slice_pitch) } else { row_pitch };
    Span::rect(base, [0; 3], [width.saturating_mul(WIDEST_PIXEL), rows, slices], [row_pitch, slice_pitch])
}

/// At most the host memory that `pixels` of `image` take at `base`.
pub fn within_pixels(base: usize, image: Valid, pixels: Region, pitches: [usize; 2]) -> Span {
    let [width, mut rows, slices] = size(pixels);
    let pixel: usize = driver::value(&clGetImageInfo::ENTRY, image, cl::CL_IMAGE_ELEMENT_SIZE).unwrap_or(0);
    // Drivers disagree on which pitch parts the images of a 1D array.
    if pitches != [0, 0]
        && driver::value(&clGetMemObjectInfo::ENTRY, image, cl::CL_MEM_TYPE) == Some(cl::CL_MEM_OBJECT_IMAGE1D_ARRAY)
    {
        rows = rows.min(1);
    }
    Span::rect(base, [0; 3], [width.saturating_mul(pixel), rows, slices], pitches)
}
