//! The regions of a transfer, from the way its call spells them.

use crate::api::dispatch::{clGetImageInfo, clGetMemObjectInfo};
use crate::api::driver::{self, Valid};
use crate::api::types::{Triple, WorkSizes};
use crate::graph::{ImageLayout, Region, Span, WorkItems};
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

/// # Safety
/// These are the arguments of a launch.
#[inline(always)]
pub unsafe fn work_items(work_dim: u32, offsets: WorkSizes, sizes: WorkSizes) -> WorkItems {
    // A test that passes too many dimensions on purpose need not have that many sizes.
    let work_dim = if work_dim <= 3 { work_dim } else { 0 };
    // SAFETY: each list is NULL or has a number for each dimension.
    let (offsets, sizes) = unsafe { (offsets.slice(work_dim), sizes.slice(work_dim)) };
    let offset = |dimension| offsets.get(dimension).copied().unwrap_or(0);
    let is_zero = |dimension| sizes.get(dimension) == Some(&0);
    let count = sizes.first().copied().unwrap_or(0);
    let (has_other_offsets, is_empty) = (offset(1) | offset(2) != 0, count == 0 || is_zero(1) || is_zero(2));
    WorkItems { first: offset(0), count, has_other_offsets, is_empty }
}

/// `None` for an image with mipmaps, whose level a transfer may give past the three coordinates that we read.
pub fn image_layout(image: Valid) -> Option<ImageLayout> {
    let number = |name| driver::value::<usize>(&clGetImageInfo::ENTRY, image, name);
    let or_one = |name| number(name).unwrap_or(0).max(1);
    let pixel = number(cl::CL_IMAGE_ELEMENT_SIZE).filter(|&pixel| pixel > 0)?;
    let (width, pitches) = (or_one(cl::CL_IMAGE_WIDTH), [cl::CL_IMAGE_ROW_PITCH, cl::CL_IMAGE_SLICE_PITCH].map(number));
    let [row_pitch, slice_pitch] = pitches.map(Option::unwrap_or_default);
    let (size, pitches) = match driver::value(&clGetMemObjectInfo::ENTRY, image, cl::CL_MEM_TYPE)? {
        cl::CL_MEM_OBJECT_IMAGE1D | cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => ([width, 1, 1], [0, 0]),
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => ([width, or_one(cl::CL_IMAGE_ARRAY_SIZE), 1], [slice_pitch, 0]),
        cl::CL_MEM_OBJECT_IMAGE2D => ([width, or_one(cl::CL_IMAGE_HEIGHT), 1], [row_pitch, 0]),
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => {
            ([width, or_one(cl::CL_IMAGE_HEIGHT), or_one(cl::CL_IMAGE_ARRAY_SIZE)], [row_pitch, slice_pitch])
        }
        _ => ([width, or_one(cl::CL_IMAGE_HEIGHT), or_one(cl::CL_IMAGE_DEPTH)], [row_pitch, slice_pitch]),
    };
    let levels: u32 = driver::value(&clGetImageInfo::ENTRY, image, cl::CL_IMAGE_NUM_MIP_LEVELS).unwrap_or(0);
    (levels <= 1).then_some(ImageLayout { pixel, size, pitches })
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
