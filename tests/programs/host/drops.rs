//! A vector is dropped under a pending read.

#[link(name = "OpenCL")]
unsafe extern "C" {
    fn clGetPlatformIDs(room: u32, platforms: &mut usize, count: usize) -> i32;
    fn clGetDeviceIDs(platform: usize, kind: u64, room: u32, devices: &mut usize, count: usize) -> i32;
    fn clCreateContext(properties: usize, count: u32, devices: &usize, _: usize, _: usize, error: usize) -> usize;
    fn clCreateCommandQueue(context: usize, device: usize, flags: u64, error: usize) -> usize;
    fn clCreateBuffer(context: usize, flags: u64, size: usize, host: usize, error: usize) -> usize;
    fn clEnqueueReadBuffer(_: usize, _: usize, _: u32, _: usize, _: usize, to: *mut u8, _: u32, _: usize, _: usize) -> i32;
    fn clFinish(queue: usize) -> i32;
    fn clReleaseMemObject(buffer: usize) -> i32;
    fn clReleaseCommandQueue(queue: usize) -> i32;
    fn clReleaseContext(context: usize) -> i32;
}

fn main() {
    let (mut platform, mut device, mut target) = (0, 0, vec![0u8; 4096]);
    unsafe {
        assert_eq!(clGetPlatformIDs(1, &mut platform, 0) | clGetDeviceIDs(platform, 1, 1, &mut device, 0), 0);
        let context = clCreateContext(0, 1, &device, 0, 0, 0);
        let (queue, buffer) = (clCreateCommandQueue(context, device, 0, 0), clCreateBuffer(context, 1, 4096, 0, 0));
        assert_eq!(clEnqueueReadBuffer(queue, buffer, 0, 0, 4096, target.as_mut_ptr(), 0, 0, 0), 0);
        drop(target); // at: drop
        assert_eq!(clFinish(queue) | clReleaseMemObject(buffer), 0);
        assert_eq!(clReleaseCommandQueue(queue) | clReleaseContext(context), 0);
    }
}
