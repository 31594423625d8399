//! An OpenCL client with one bug. Its tests pass, and `clsan run -- cargo test -p clsan-example` finds the leak.

use cl_sys::*;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

pub struct Context(cl_context);

pub struct Buffer(cl_mem);

fn check(status: cl_int) -> Result<(), cl_int> {
    if status == CL_SUCCESS { Ok(()) } else { Err(status) }
}

impl Context {
    /// On the first device of the first platform that has one.
    pub fn new() -> Result<Context, cl_int> {
        // PoCL 3 finds no device if two threads ask for the first time at once.
        static ASKING: Mutex<()> = Mutex::new(());
        let _asking = ASKING.lock();
        let (mut platforms, mut device, mut status) = ([null_mut(); 16], null_mut(), CL_SUCCESS);
        // SAFETY: each call writes only to these locals.
        unsafe {
            check(clGetPlatformIDs(16, platforms.as_mut_ptr(), null_mut()))?;
            let mut platforms = platforms.into_iter().filter(|platform| !platform.is_null());
            if !platforms.any(|it| clGetDeviceIDs(it, CL_DEVICE_TYPE_ALL, 1, &mut device, null_mut()) == CL_SUCCESS) {
                return Err(CL_DEVICE_NOT_FOUND);
            }
            let context = clCreateContext(null(), 1, &device, None, null_mut(), &mut status);
            check(status).map(|()| Context(context))
        }
    }

    pub fn buffer(&self, bytes: usize) -> Result<Buffer, cl_int> {
        let mut status = CL_SUCCESS;
        // SAFETY: the context is valid until `self` is dropped.
        let buffer = unsafe { clCreateBuffer(self.0, CL_MEM_READ_WRITE, bytes, null_mut(), &mut status) };
        check(status).map(|()| Buffer(buffer))
    }

    /// Replaces `buffer` with a new one. The bug: nothing releases the old handle.
    pub fn reallocate(&self, buffer: &mut Buffer, bytes: usize) -> Result<(), cl_int> {
        let mut status = CL_SUCCESS;
        // SAFETY: as above.
        buffer.0 = unsafe { clCreateBuffer(self.0, CL_MEM_READ_WRITE, bytes, null_mut(), &mut status) };
        check(status)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `new` got.
        unsafe { clReleaseContext(self.0) };
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this is the reference that its creation got.
        unsafe { clReleaseMemObject(self.0) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_can_be_made() {
        assert!(Context::new().unwrap().buffer(64).is_ok());
    }

    #[test]
    fn a_buffer_can_grow() {
        let context = Context::new().unwrap();
        let mut buffer = context.buffer(64).unwrap();
        assert_eq!(context.reallocate(&mut buffer, 4096), Ok(()));
    }
}
