//! Vendor functions. Those that end in `CLSANTEST` are made up, so no header has them and no layer knows them.

use crate::prelude::*;

/// The device query for the bytes that memory objects and allocations take now.
pub const MEMORY_IN_USE: cl_uint = 0x7C15;

/// `clCreateBufferCLSANTEST`.
pub extern "C" fn create_buffer<const PLATFORM: usize>(context: Handle, size: usize) -> Handle {
    create(None, |driver| {
        require(driver.platform_index(context)? == PLATFORM, CL_INVALID_CONTEXT)?;
        driver.add_buffer(context, 0, size, Pointer::NULL)
    })
}

/// `clGetQueueDepthCLSANTEST`, which changes nothing.
pub extern "C" fn queue_depth(queue: Handle, depth: Out<cl_uint>) -> cl_int {
    status(|driver| driver.queue(queue).map(|queue| set(depth, queue.pending.len() as cl_uint)))
}

/// `clEnqueueDrainCLSANTEST`, a marker that can block.
pub extern "C" fn enqueue_drain(
    queue: Handle,
    blocking: cl_bool,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, blocking, Order(waits, list, event), |_| Ok(Command::new(CL_COMMAND_MARKER, &[])))
}

/// `clEnqueueReadGlobalVariableINTEL`. No program has variables, so nothing is read.
pub extern "C" fn enqueue_read_variable(
    queue: Handle,
    _program: Handle,
    _name: usize,
    blocking: cl_bool,
    _size: usize,
    _offset: usize,
    _target: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue_drain(queue, blocking, waits, list, event)
}
