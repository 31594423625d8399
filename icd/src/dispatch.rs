//! The dispatch table, the extension functions, and the one symbol that loaders look for.

use crate::driver::{release, retain, set_destructor};
use crate::prelude::*;
use crate::{
    command_buffer, context, event, image, interop, kernel, memory, platform, program, queue, semaphore, shared_memory,
    transfer, vendor,
};
use opencl_sys::cl_egl::{CL_COMMAND_ACQUIRE_EGL_OBJECTS_KHR, CL_COMMAND_RELEASE_EGL_OBJECTS_KHR};
use opencl_sys::cl_icd::cl_icd_dispatch;
use std::mem::offset_of;
use std::sync::LazyLock;

const SLOTS: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

const DEVICE: usize = Kind::Device as usize;
const CONTEXT: usize = Kind::Context as usize;
const QUEUE: usize = Kind::Queue as usize;
const MEMORY: usize = Kind::Memory as usize;
const SAMPLER: usize = Kind::Sampler as usize;
const PROGRAM: usize = Kind::Program as usize;
const KERNEL: usize = Kind::Kernel as usize;
const EVENT: usize = Kind::Event as usize;
const COMMAND_BUFFER: usize = Kind::CommandBuffer as usize;
const SEMAPHORE: usize = Kind::Semaphore as usize;

macro_rules! slots {
    ($($name:ident $function:expr,)*) => {
        &[$((stringify!($name), offset_of!(cl_icd_dispatch, $name) / size_of::<usize>(), $function as *const ())),*]
    };
}

macro_rules! by_name {
    ($wanted:expr; $($name:ident $function:expr,)*) => {
        match $wanted { $(stringify!($name) => Some($function as *const ()),)* _ => None }
    };
}

const IN_TABLE: &[(&str, usize, *const ())] = slots! {
    clGetPlatformIDs platform::platforms,
    clGetPlatformInfo platform::platform_info,
    clGetDeviceIDs platform::devices,
    clGetDeviceInfo platform::device_info,
    clCreateSubDevices platform::create_sub_devices,
    clCreateSubDevicesEXT platform::create_sub_devices,
    clRetainDevice retain::<DEVICE>,
    clRetainDeviceEXT retain::<DEVICE>,
    clReleaseDevice release::<DEVICE>,
    clReleaseDeviceEXT release::<DEVICE>,
    clUnloadPlatformCompiler platform::unload_compiler,
    clGetExtensionFunctionAddress address,
    clGetExtensionFunctionAddressForPlatform address_for_platform,

    clCreateContext context::create_on_devices,
    clCreateContextFromType context::create_from_type,
    clRetainContext retain::<CONTEXT>,
    clReleaseContext release::<CONTEXT>,
    clGetContextInfo context::info,
    clSetContextDestructorCallback set_destructor::<CONTEXT>,

    clCreateCommandQueue queue::create_plain,
    clCreateCommandQueueWithProperties queue::create_with_properties,
    clSetDefaultDeviceCommandQueue queue::set_default,
    clRetainCommandQueue retain::<QUEUE>,
    clReleaseCommandQueue release::<QUEUE>,
    clGetCommandQueueInfo queue::info,
    clFlush queue::flush,
    clFinish queue::finish,
    clEnqueueMarker queue::enqueue_marker,
    clEnqueueBarrier queue::enqueue_barrier,
    clEnqueueWaitForEvents queue::enqueue_wait,
    clEnqueueMarkerWithWaitList queue::enqueue_empty::<CL_COMMAND_MARKER>,
    clEnqueueBarrierWithWaitList queue::enqueue_empty::<CL_COMMAND_BARRIER>,

    clCreateBuffer memory::create_buffer,
    clCreateBufferWithProperties memory::create_buffer_with_properties,
    clCreateSubBuffer memory::create_sub_buffer,
    clCreatePipe memory::create_pipe,
    clGetPipeInfo memory::pipe_info,
    clRetainMemObject retain::<MEMORY>,
    clReleaseMemObject release::<MEMORY>,
    clGetMemObjectInfo memory::info,
    clSetMemObjectDestructorCallback set_destructor::<MEMORY>,
    clEnqueueReadBuffer transfer::read_or_write::<CL_COMMAND_READ_BUFFER>,
    clEnqueueWriteBuffer transfer::read_or_write::<CL_COMMAND_WRITE_BUFFER>,
    clEnqueueReadBufferRect transfer::read_or_write_rect::<CL_COMMAND_READ_BUFFER_RECT>,
    clEnqueueWriteBufferRect transfer::read_or_write_rect::<CL_COMMAND_WRITE_BUFFER_RECT>,
    clEnqueueCopyBuffer transfer::copy_buffer,
    clEnqueueCopyBufferRect transfer::copy_rect,
    clEnqueueFillBuffer transfer::fill_buffer,
    clEnqueueMapBuffer transfer::map_buffer,
    clEnqueueUnmapMemObject transfer::unmap,
    clEnqueueMigrateMemObjects transfer::migrate,

    clCreateImage image::create_image,
    clCreateImageWithProperties image::create_with_properties,
    clCreateImage2D image::create_2d,
    clCreateImage3D image::create_3d,
    clGetSupportedImageFormats image::formats,
    clGetImageInfo image::info,
    clEnqueueReadImage image::read_or_write::<CL_COMMAND_READ_IMAGE>,
    clEnqueueWriteImage image::read_or_write::<CL_COMMAND_WRITE_IMAGE>,
    clEnqueueCopyImage image::copy_image,
    clEnqueueCopyImageToBuffer image::copy_to_buffer,
    clEnqueueCopyBufferToImage image::copy_from_buffer,
    clEnqueueFillImage image::fill_image,
    clEnqueueMapImage image::map_image,
    clCreateSampler image::create_sampler,
    clCreateSamplerWithProperties image::create_sampler_with_properties,
    clRetainSampler retain::<SAMPLER>,
    clReleaseSampler release::<SAMPLER>,
    clGetSamplerInfo image::sampler_info,

    clCreateProgramWithSource program::from_source,
    clCreateProgramWithBinary program::from_binary,
    clCreateProgramWithIL program::from_il,
    clCreateProgramWithBuiltInKernels program::from_built_in,
    clRetainProgram retain::<PROGRAM>,
    clReleaseProgram release::<PROGRAM>,
    clBuildProgram program::build,
    clCompileProgram program::compile,
    clLinkProgram program::link,
    clGetProgramInfo program::info,
    clGetProgramBuildInfo program::build_info,
    clSetProgramReleaseCallback set_destructor::<PROGRAM>,

    clCreateKernel kernel::create_named,
    clCreateKernelsInProgram kernel::create_all,
    clCloneKernel kernel::clone,
    clRetainKernel retain::<KERNEL>,
    clReleaseKernel release::<KERNEL>,
    clSetKernelArg kernel::set_argument,
    clSetKernelArgSVMPointer kernel::set_pointer,
    clSetKernelExecInfo kernel::set_exec_info,
    clGetKernelInfo kernel::info,
    clGetKernelArgInfo kernel::argument_info,
    clGetKernelWorkGroupInfo kernel::work_group_info,
    clEnqueueNDRangeKernel kernel::enqueue_range,
    clEnqueueTask kernel::enqueue_task,
    clEnqueueNativeKernel kernel::enqueue_native,

    clCreateUserEvent event::create_user,
    clSetUserEventStatus event::set_user_status,
    clSetEventCallback event::set_callback,
    clWaitForEvents event::wait,
    clRetainEvent retain::<EVENT>,
    clReleaseEvent release::<EVENT>,
    clGetEventInfo event::info,
    clGetEventProfilingInfo event::profiling_info,

    clSVMAlloc shared_memory::svm_alloc,
    clSVMFree shared_memory::svm_free,
    clEnqueueSVMFree shared_memory::enqueue_svm_free,
    clEnqueueSVMMemcpy shared_memory::enqueue_copy::<CL_COMMAND_SVM_MEMCPY>,
    clEnqueueSVMMemFill shared_memory::enqueue_fill::<CL_COMMAND_SVM_MEMFILL>,
    clEnqueueSVMMap shared_memory::enqueue_svm_map,
    clEnqueueSVMUnmap shared_memory::enqueue_svm_unmap,
    clEnqueueSVMMigrateMem shared_memory::enqueue_svm_migrate,

    clCreateFromGLBuffer interop::from_gl::<CL_GL_OBJECT_BUFFER>,
    clCreateFromGLRenderbuffer interop::from_gl::<CL_GL_OBJECT_RENDERBUFFER>,
    clCreateFromGLTexture interop::from_gl_texture,
    clCreateFromGLTexture2D interop::from_gl_texture,
    clCreateFromGLTexture3D interop::from_gl_texture,
    clCreateFromEGLImageKHR interop::from_egl_image,
    clCreateEventFromGLsyncKHR interop::from_gl_sync,
    clCreateEventFromEGLSyncKHR interop::from_egl_sync,
    clGetGLObjectInfo interop::gl_object_info,
    clGetGLContextInfoKHR interop::gl_context_info,
    clEnqueueAcquireGLObjects transfer::touch::<CL_COMMAND_ACQUIRE_GL_OBJECTS>,
    clEnqueueReleaseGLObjects transfer::touch::<CL_COMMAND_RELEASE_GL_OBJECTS>,
    clEnqueueAcquireEGLObjectsKHR transfer::touch::<CL_COMMAND_ACQUIRE_EGL_OBJECTS_KHR>,
    clEnqueueReleaseEGLObjectsKHR transfer::touch::<CL_COMMAND_RELEASE_EGL_OBJECTS_KHR>,
};

/// The creators and the frees differ between the platforms, and refuse each other's objects.
fn extension<const PLATFORM: usize>(name: &str) -> usize {
    let outside_table = by_name! { name;
        clIcdGetPlatformIDsKHR platform::platforms,
        clCreateBufferCLSANTEST vendor::create_buffer::<PLATFORM>,
        clGetQueueDepthCLSANTEST vendor::queue_depth,
        clEnqueueDrainCLSANTEST vendor::enqueue_drain,
        clEnqueueReadGlobalVariableINTEL vendor::enqueue_read_variable,
        clSetKernelArgDevicePointerEXT kernel::set_pointer,
        clCreateBufferWithPropertiesINTEL memory::create_buffer_with_properties,
        clCreateCommandQueueWithPropertiesKHR queue::create_with_properties,
        clCreateProgramWithILKHR program::from_il,

        clHostMemAllocINTEL shared_memory::usm_host_alloc::<PLATFORM>,
        clDeviceMemAllocINTEL shared_memory::usm_alloc::<PLATFORM, CL_MEM_TYPE_DEVICE_INTEL>,
        clSharedMemAllocINTEL shared_memory::usm_alloc::<PLATFORM, CL_MEM_TYPE_SHARED_INTEL>,
        clMemFreeINTEL shared_memory::usm_free::<PLATFORM>,
        clMemBlockingFreeINTEL shared_memory::usm_blocking_free::<PLATFORM>,
        clGetMemAllocInfoINTEL shared_memory::usm_info,
        clSetKernelArgMemPointerINTEL kernel::set_pointer,
        clEnqueueMemcpyINTEL shared_memory::enqueue_copy::<CL_COMMAND_MEMCPY_INTEL>,
        clEnqueueMemFillINTEL shared_memory::enqueue_fill::<CL_COMMAND_MEMFILL_INTEL>,
        clEnqueueMemsetINTEL shared_memory::enqueue_memset,
        clEnqueueMigrateMemINTEL shared_memory::enqueue_usm_migrate,
        clEnqueueMemAdviseINTEL shared_memory::enqueue_usm_advice,

        clCreateCommandBufferKHR command_buffer::create_on_queue::<PLATFORM>,
        clRetainCommandBufferKHR retain::<COMMAND_BUFFER>,
        clReleaseCommandBufferKHR release::<COMMAND_BUFFER>,
        clFinalizeCommandBufferKHR command_buffer::finalize,
        clEnqueueCommandBufferKHR command_buffer::replay,
        clGetCommandBufferInfoKHR command_buffer::info,
        clCommandBarrierWithWaitListKHR command_buffer::barrier,
        clCommandCopyBufferKHR command_buffer::copy_buffer,
        clCommandCopyBufferRectKHR command_buffer::copy_rect,
        clCommandCopyBufferToImageKHR command_buffer::copy_to_image,
        clCommandCopyImageKHR command_buffer::copy_image,
        clCommandCopyImageToBufferKHR command_buffer::copy_from_image,
        clCommandFillBufferKHR command_buffer::fill_buffer,
        clCommandFillImageKHR command_buffer::fill_image,
        clCommandNDRangeKernelKHR command_buffer::launch,
        clCommandSVMMemcpyKHR command_buffer::svm_copy,
        clCommandSVMMemFillKHR command_buffer::svm_fill,
        clUpdateMutableCommandsKHR command_buffer::update,
        clGetMutableCommandInfoKHR command_buffer::mutable_info,

        clCreateSemaphoreWithPropertiesKHR semaphore::create_binary::<PLATFORM>,
        clRetainSemaphoreKHR retain::<SEMAPHORE>,
        clReleaseSemaphoreKHR release::<SEMAPHORE>,
        clEnqueueWaitSemaphoresKHR semaphore::enqueue_wait,
        clEnqueueSignalSemaphoresKHR semaphore::enqueue_signal,
        clGetSemaphoreInfoKHR semaphore::info,
    };
    let in_table = || IN_TABLE.iter().find(|slot| slot.0 == name).map(|slot| slot.2);
    outside_table.or_else(in_table).map_or(0, |function| function as usize)
}

/// Fills the other slots. Those that Linux has all return a status, and C lets a callee ignore its arguments.
extern "C" fn unsupported() -> cl_int {
    CL_INVALID_OPERATION
}

pub fn table() -> &'static [usize; SLOTS] {
    static TABLE: LazyLock<[usize; SLOTS]> = LazyLock::new(|| {
        let mut table = [unsupported as *const () as usize; SLOTS];
        IN_TABLE.iter().for_each(|&(_, slot, function)| table[slot] = function as usize);
        table
    });
    &TABLE
}

extern "C" fn address_for_platform(platform: Handle, name: Text) -> usize {
    match with(|driver| driver.platform(platform).map(|platform| platform.index)) {
        Ok(0) => address(name),
        Ok(_) => name.read().map_or(0, |name| extension::<1>(&name)),
        Err(_) => 0,
    }
}

extern "C" fn address(name: Text) -> usize {
    name.read().map_or(0, |name| extension::<0>(&name))
}

/// The table must not point here, as the dynamic linker would bind this name to the loader's function.
#[unsafe(no_mangle)]
extern "C" fn clGetExtensionFunctionAddress(name: Text) -> usize {
    address(name)
}
