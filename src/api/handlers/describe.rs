//! From the arguments of a call that makes an object to what the graph needs to know of it.

use crate::api::types::{Properties, Words};
use crate::graph::{Handle, Intent, New, Particulars};
use crate::rules::Kind;
use opencl_sys as cl;

#[inline]
pub fn buffer(context: Handle, flags: u64, size: usize, host_ptr: usize) -> New<'static> {
    New { kind: Kind::Buffer, bytes: size as u64, ..image(context, flags, host_ptr) }
}

#[inline]
pub fn image(context: Handle, flags: u64, host_ptr: usize) -> New<'static> {
    let uses_host_ptr = flags & cl::CL_MEM_USE_HOST_PTR != 0 && host_ptr != 0;
    let particulars = if uses_host_ptr { Particulars::HostStorage(host_ptr) } else { Particulars::None };
    New { intent: intent(flags), ..New::of(Kind::Image, context).with(particulars) }
}

#[inline]
fn intent(flags: u64) -> Intent {
    match flags & (cl::CL_MEM_READ_ONLY | cl::CL_MEM_WRITE_ONLY) {
        cl::CL_MEM_READ_ONLY => Intent::ReadOnly,
        cl::CL_MEM_WRITE_ONLY => Intent::WriteOnly,
        _ => Intent::Any,
    }
}

/// # Safety
/// `info` is what `create_type` says.
pub unsafe fn sub_buffer(parent: Handle, flags: u64, create_type: u32, info: Words) -> New<'static> {
    let [origin, size]: [usize; 2] = match create_type {
        // SAFETY: a region is two sizes.
        cl::CL_BUFFER_CREATE_TYPE_REGION => unsafe { info.read() }.unwrap_or_default(),
        _ => [0, 0],
    };
    New {
        bytes: size as u64,
        intent: intent(flags),
        ..New::of(Kind::SubBuffer, parent).with(Particulars::SubBuffer { origin })
    }
}

pub fn from_interop(kind: Kind, context: Handle) -> New<'static> {
    New { is_interop: true, ..New::of(kind, context) }
}

/// A memory object or a semaphore. A property that we do not know may import or export it.
///
/// # Safety
/// `properties` is NULL or a property list.
pub unsafe fn with_properties<'a>(new: New<'a>, properties: Properties) -> New<'a> {
    const SEMAPHORE_TYPE: u64 = cl::CL_SEMAPHORE_TYPE_KHR as u64;
    const SEMAPHORE_DEVICES: u64 = cl::CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR as u64;
    // SAFETY: the search ends at the list's end, or at the first property whose length is unknown.
    let mut words = unsafe { properties.items() };
    loop {
        let is_interop = match words.next().unwrap_or(0) {
            0 => return new,
            SEMAPHORE_TYPE | cl::CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT => words.next().is_none(),
            SEMAPHORE_DEVICES | cl::CL_MEM_DEVICE_HANDLE_LIST_KHR => !words.any(|device| device == 0),
            cl::CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR => words.next() != Some(0),
            _ => true,
        };
        if is_interop {
            return New { is_interop, ..new };
        }
    }
}

/// `sizes` are those of its sources or binaries.
pub fn program(context: Handle, sizes: &[usize]) -> New<'static> {
    let source_bytes =
        sizes.iter().fold(0u32, |sum, &size| sum.saturating_add(size.try_into().unwrap_or(u32::MAX))).into();
    New::of(Kind::Program, context).with(Particulars::Program { source_bytes })
}

pub fn command_buffer(source: Option<Handle>, queues: &[Handle]) -> New<'_> {
    New::of(Kind::CommandBuffer, source.or(queues.first().copied()).unwrap_or(0))
        .with(Particulars::CommandBuffer { queues })
}
