//! The loader's dispatch table, in its order. The Direct3D and DX9 slots do not exist on Linux.

use super::create::{buffer, from_interop, image, kernel_copy, sub_buffer, user_event};
use super::entry::{Entry, entry_points};
use super::regions::{bytes, host_rect, pixels, rect};
use super::types::*;
use crate::graph::{Class, New, Order, Span};
use crate::rules::Kind;

pub const SLOTS: usize = 150;

/// Each entry with its slot.
pub fn slots() -> impl Iterator<Item = (usize, &'static Entry)> {
    (0..SLOTS).filter(|slot| !matches!(slot, 75..=80 | 109..=118)).zip(ENTRIES.iter().copied())
}

entry_points! {
    first index 0;
    clGetPlatformIDs(num_entries: Uint, platforms: Words, num_platforms: UintOut) => enumerate(Class::Platform);
    clGetPlatformInfo(platform: Platform) [info] => plain();
    clGetDeviceIDs(platform: Platform, device_type: DeviceType, num_entries: Uint, devices: Words, num_devices: UintOut)
        => enumerate(Class::Device);
    clGetDeviceInfo(device: Device) [info] => query();
    clCreateContext(properties: Words, num_devices: Uint, devices: Devices, pfn_notify: Address, user_data: Address)
        [error] -> Context => create_context(properties, devices.slice(num_devices as usize));
    clCreateContextFromType(properties: Words, device_type: DeviceType, pfn_notify: Address, user_data: Address)
        [error] -> Context => create_context(properties, &[]);
    clRetainContext(context: Context) => retain();
    clReleaseContext(context: Context) => release();
    clGetContextInfo(context: Context) [info] => query();
    clCreateCommandQueue(context: Context, device: Device, properties: QueueFlags) [error] -> Queue
        => create_queue(properties);
    clRetainCommandQueue(command_queue: Queue) => retain();
    clReleaseCommandQueue(command_queue: Queue) => release();
    clGetCommandQueueInfo(command_queue: Queue) [info] => query();
    clSetCommandQueueProperty(command_queue: Queue, properties: QueueFlags, enable: Bool, old_properties: Address)
        => set_queue_property(properties, enable != 0);
    clCreateBuffer(context: Context, flags: MemFlags, size: Size, host_ptr: Address) [error] -> Mem
        => create(buffer(context, flags, size, host_ptr));
    clCreateImage2D(context: Context, flags: MemFlags, image_format: Address, image_width: Size, image_height: Size,
        image_row_pitch: Size, host_ptr: Address) [error] -> Mem => create_measured(image(context, flags, host_ptr));
    clCreateImage3D(context: Context, flags: MemFlags, image_format: Address, image_width: Size, image_height: Size,
        image_depth: Size, image_row_pitch: Size, image_slice_pitch: Size, host_ptr: Address) [error] -> Mem
        => create_measured(image(context, flags, host_ptr));
    clRetainMemObject(memobj: Mem) => retain();
    clReleaseMemObject(memobj: Mem) => release();
    clGetSupportedImageFormats(context: Context, flags: MemFlags, image_type: Enum, num_entries: Uint,
        image_formats: Address, num_image_formats: Address) => plain();
    clGetMemObjectInfo(memobj: Mem) [info] => query();
    clGetImageInfo(image: Mem) [info] => query();
    clCreateSampler(context: Context, normalized_coords: Bool, addressing_mode: Enum, filter_mode: Enum) [error]
        -> Sampler => create(New::of(Kind::Sampler, context));
    clRetainSampler(sampler: Sampler) => retain();
    clReleaseSampler(sampler: Sampler) => release();
    clGetSamplerInfo(sampler: Sampler) [info] => query();
    clCreateProgramWithSource(context: Context, count: Uint, strings: Address, lengths: Address) [error] -> Program
        => create(New::of(Kind::Program, context));
    clCreateProgramWithBinary(context: Context, num_devices: Uint, device_list: Devices, lengths: Address,
        binaries: Address, binary_status: Address) [error] -> Program => create(New::of(Kind::Program, context));
    clRetainProgram(program: Program) => retain();
    clReleaseProgram(program: Program) => release();
    clBuildProgram(program: Program, num_devices: Uint, device_list: Devices, options: Text, pfn_notify: Address,
        user_data: Address) => build();
    clUnloadCompiler() => plain();
    clGetProgramInfo(program: Program) [info] => query();
    clGetProgramBuildInfo(program: Program, device: Device) [info] => plain();
    clCreateKernel(program: Program, kernel_name: Text) [error] -> Kernel => create_kernel(kernel_name);
    clCreateKernelsInProgram(program: Program, num_kernels: Uint, kernels: Words, num_kernels_ret: UintOut)
        => create_kernels();
    clRetainKernel(kernel: Kernel) => retain();
    clReleaseKernel(kernel: Kernel) => release();
    clSetKernelArg(kernel: Kernel, arg_index: Uint, arg_size: Size, arg_value: Argument)
        => set_argument(kernel, arg_index, arg_size, arg_value);
    clGetKernelInfo(kernel: Kernel) [info] => query();
    clGetKernelWorkGroupInfo(kernel: Kernel, device: Device) [info] => plain();
    clWaitForEvents(num_events: Uint, event_list: Events) => wait(event_list.slice(num_events as usize));
    clGetEventInfo(event: Event) [info] => query();
    clRetainEvent(event: Event) => retain();
    clReleaseEvent(event: Event) => release();
    clGetEventProfilingInfo(event: Event) [info] => query_profiling(event);
    clFlush(command_queue: Queue) => plain();
    clFinish(command_queue: Queue) => finish(command_queue);
    clEnqueueReadBuffer(command_queue: Queue, buffer: Mem, blocking_read: Blocking, offset: Size, size: Size,
        ptr: Address) [events]
        => enqueue(|work| work.reads(buffer, bytes(offset, size)).downloads("ptr", Span::flat(ptr, size)));
    clEnqueueWriteBuffer(command_queue: Queue, buffer: Mem, blocking_write: Blocking, offset: Size, size: Size,
        ptr: Address) [events]
        => enqueue(|work| work.writes(buffer, bytes(offset, size)).uploads("ptr", Span::flat(ptr, size)));
    clEnqueueCopyBuffer(command_queue: Queue, src_buffer: Mem, dst_buffer: Mem, src_offset: Size, dst_offset: Size,
        size: Size) [events]
        => enqueue(|work| work.reads(src_buffer, bytes(src_offset, size)).writes(dst_buffer, bytes(dst_offset, size)));
    clEnqueueReadImage(command_queue: Queue, image: Mem, blocking_read: Blocking, origin: Triple, region: Triple,
        row_pitch: Size, slice_pitch: Size, ptr: Address) [events]
        => read_image(image, pixels(origin, region), ptr, [row_pitch, slice_pitch]);
    clEnqueueWriteImage(command_queue: Queue, image: Mem, blocking_write: Blocking, origin: Triple, region: Triple,
        input_row_pitch: Size, input_slice_pitch: Size, ptr: Address) [events]
        => write_image(image, pixels(origin, region), ptr, [input_row_pitch, input_slice_pitch]);
    clEnqueueCopyImage(command_queue: Queue, src_image: Mem, dst_image: Mem, src_origin: Triple, dst_origin: Triple,
        region: Triple) [events] => enqueue(|work| {
            work.reads(src_image, pixels(src_origin, region)).writes(dst_image, pixels(dst_origin, region))
        });
    clEnqueueCopyImageToBuffer(command_queue: Queue, src_image: Mem, dst_buffer: Mem, src_origin: Triple,
        region: Triple, dst_offset: Size) [events]
        => copy_image_and_buffer(src_image, pixels(src_origin, region), dst_buffer, dst_offset, true);
    clEnqueueCopyBufferToImage(command_queue: Queue, src_buffer: Mem, dst_image: Mem, src_offset: Size,
        dst_origin: Triple, region: Triple) [events]
        => copy_image_and_buffer(dst_image, pixels(dst_origin, region), src_buffer, src_offset, false);
    clEnqueueMapBuffer(command_queue: Queue, buffer: Mem, blocking_map: Blocking, map_flags: MapFlags, offset: Size,
        size: Size) [events_and_error] -> Address => map(buffer, map_flags, bytes(offset, size), || size);
    clEnqueueMapImage(command_queue: Queue, image: Mem, blocking_map: Blocking, map_flags: MapFlags, origin: Triple,
        region: Triple, image_row_pitch: Words, image_slice_pitch: Words) [events_and_error] -> Address
        => map_image(image, map_flags, pixels(origin, region), [image_row_pitch, image_slice_pitch]);
    clEnqueueUnmapMemObject(command_queue: Queue, memobj: Mem, mapped_ptr: Address) [events]
        => enqueue(|work| work.unmaps(memobj, mapped_ptr));
    clEnqueueNDRangeKernel(command_queue: Queue, kernel: Kernel, work_dim: Uint, global_work_offset: WorkSizes,
        global_work_size: WorkSizes, local_work_size: WorkSizes) [events] => launch();
    clEnqueueTask(command_queue: Queue, kernel: Kernel) [events] => launch();
    clEnqueueNativeKernel(command_queue: Queue, user_func: Address, args: Address, cb_args: Size, num_mem_objects: Uint,
        mem_list: Mems, args_mem_loc: Address) [events] => enqueue(|work| work.runs_host_code());
    clEnqueueMarker(command_queue: Queue, event: EventOut) => enqueue(|work| work.ordered(Order::Marker));
    clEnqueueWaitForEvents(command_queue: Queue, num_events: Uint, event_list: WaitList)
        => enqueue(|work| work.ordered(Order::Barrier));
    clEnqueueBarrier(command_queue: Queue) => enqueue(|work| work.ordered(Order::Barrier));
    clGetExtensionFunctionAddress(func_name: Text) -> Address => look_up(0, func_name);
    clCreateFromGLBuffer(context: Context, flags: MemFlags, bufobj: Uint) [error] -> Mem
        => create_measured(from_interop(Kind::Buffer, context));
    clCreateFromGLTexture2D(context: Context, flags: MemFlags, texture_target: Uint, miplevel: Int, texture: Uint)
        [error] -> Mem => create_measured(from_interop(Kind::Image, context));
    clCreateFromGLTexture3D(context: Context, flags: MemFlags, texture_target: Uint, miplevel: Int, texture: Uint)
        [error] -> Mem => create_measured(from_interop(Kind::Image, context));
    clCreateFromGLRenderbuffer(context: Context, flags: MemFlags, renderbuffer: Uint) [error] -> Mem
        => create_measured(from_interop(Kind::Image, context));
    clGetGLObjectInfo(memobj: Mem, gl_object_type: Address, gl_object_name: Address) => plain();
    clGetGLTextureInfo(memobj: Mem) [info] => plain();
    clEnqueueAcquireGLObjects(command_queue: Queue, num_objects: Uint, mem_objects: Mems) [events]
        => enqueue(|work| work.ordered(Order::Handover));
    clEnqueueReleaseGLObjects(command_queue: Queue, num_objects: Uint, mem_objects: Mems) [events] => hand_over();
    clGetGLContextInfoKHR(properties: Words) [info] => query();
    clSetEventCallback(event: Event, command_exec_callback_type: Execution, pfn_notify: Address, user_data: Address)
        => set_event_callback(event, command_exec_callback_type);
    clCreateSubBuffer(buffer: Mem, flags: MemFlags, buffer_create_type: Enum, buffer_create_info: Words) [error] -> Mem
        => create(sub_buffer(buffer, buffer_create_type, buffer_create_info));
    clSetMemObjectDestructorCallback(memobj: Mem, pfn_notify: Address, user_data: Address) => set_destructor(memobj);
    clCreateUserEvent(context: Context) [error] -> Event => create(user_event(context));
    clSetUserEventStatus(event: Event, execution_status: Execution) => set_user_event(event, execution_status);
    clEnqueueReadBufferRect(command_queue: Queue, buffer: Mem, blocking_read: Blocking, buffer_origin: Triple,
        host_origin: Triple, region: Triple, buffer_row_pitch: Size, buffer_slice_pitch: Size, host_row_pitch: Size,
        host_slice_pitch: Size, ptr: Address) [events] => enqueue(|work| {
            work.reads(buffer, rect(buffer_origin, region, [buffer_row_pitch, buffer_slice_pitch]))
                .downloads("ptr", host_rect(ptr, host_origin, region, [host_row_pitch, host_slice_pitch]))
        });
    clEnqueueWriteBufferRect(command_queue: Queue, buffer: Mem, blocking_write: Blocking, buffer_origin: Triple,
        host_origin: Triple, region: Triple, buffer_row_pitch: Size, buffer_slice_pitch: Size, host_row_pitch: Size,
        host_slice_pitch: Size, ptr: Address) [events] => enqueue(|work| {
            work.writes(buffer, rect(buffer_origin, region, [buffer_row_pitch, buffer_slice_pitch]))
                .uploads("ptr", host_rect(ptr, host_origin, region, [host_row_pitch, host_slice_pitch]))
        });
    clEnqueueCopyBufferRect(command_queue: Queue, src_buffer: Mem, dst_buffer: Mem, src_origin: Triple,
        dst_origin: Triple, region: Triple, src_row_pitch: Size, src_slice_pitch: Size, dst_row_pitch: Size,
        dst_slice_pitch: Size) [events] => enqueue(|work| {
            work.reads(src_buffer, rect(src_origin, region, [src_row_pitch, src_slice_pitch]))
                .writes(dst_buffer, rect(dst_origin, region, [dst_row_pitch, dst_slice_pitch]))
        });
    clCreateSubDevicesEXT(in_device: Device, properties: Address, num_entries: Uint, out_devices: Words,
        num_devices: UintOut) => create_sub_devices();
    clRetainDeviceEXT(device: Device) => retain();
    clReleaseDeviceEXT(device: Device) => release();
    clCreateEventFromGLsyncKHR(context: Context, sync: Address) [error] -> Event
        => create(from_interop(Kind::Event, context));
    clCreateSubDevices(in_device: Device, properties: Address, num_devices: Uint, out_devices: Words,
        num_devices_ret: UintOut) => create_sub_devices();
    clRetainDevice(device: Device) => retain();
    clReleaseDevice(device: Device) => release();
    clCreateImage(context: Context, flags: MemFlags, image_format: Address, image_desc: ImageDesc, host_ptr: Address)
        [error] -> Mem => create_image(image(context, flags, host_ptr), image_desc);
    clCreateProgramWithBuiltInKernels(context: Context, num_devices: Uint, device_list: Devices, kernel_names: Text)
        [error] -> Program => create(New::of(Kind::Program, context));
    clCompileProgram(program: Program, num_devices: Uint, device_list: Devices, options: Text, num_input_headers: Uint,
        input_headers: Programs, header_include_names: Address, pfn_notify: Address, user_data: Address) => build();
    clLinkProgram(context: Context, num_devices: Uint, device_list: Devices, options: Text, num_input_programs: Uint,
        input_programs: Programs, pfn_notify: Address, user_data: Address) [error] -> Program => link(context);
    clUnloadPlatformCompiler(platform: Platform) => plain();
    clGetKernelArgInfo(kernel: Kernel, arg_index: Uint) [info] => plain();
    clEnqueueFillBuffer(command_queue: Queue, buffer: Mem, pattern: Address, pattern_size: Size, offset: Size,
        size: Size) [events] => enqueue(|work| work.writes(buffer, bytes(offset, size)));
    clEnqueueFillImage(command_queue: Queue, image: Mem, fill_color: Address, origin: Triple, region: Triple) [events]
        => enqueue(|work| work.writes(image, pixels(origin, region)));
    clEnqueueMigrateMemObjects(command_queue: Queue, num_mem_objects: Uint, mem_objects: Mems, flags: MigrationFlags)
        [events] => enqueue(|work| work);
    clEnqueueMarkerWithWaitList(command_queue: Queue) [events] => enqueue(|work| work.ordered(Order::Marker));
    clEnqueueBarrierWithWaitList(command_queue: Queue) [events] => enqueue(|work| work.ordered(Order::Barrier));
    clGetExtensionFunctionAddressForPlatform(platform: Platform, func_name: Text) -> Address
        => look_up(platform, func_name);
    clCreateFromGLTexture(context: Context, flags: MemFlags, texture_target: Uint, miplevel: Int, texture: Uint) [error]
        -> Mem => create_measured(from_interop(Kind::Image, context));
    clCreateFromEGLImageKHR(context: Context, egldisplay: Address, eglimage: Address, flags: MemFlags,
        properties: Address) [error] -> Mem => create_measured(from_interop(Kind::Image, context));
    clEnqueueAcquireEGLObjectsKHR(command_queue: Queue, num_objects: Uint, mem_objects: Mems) [events]
        => enqueue(|work| work.ordered(Order::Handover));
    clEnqueueReleaseEGLObjectsKHR(command_queue: Queue, num_objects: Uint, mem_objects: Mems) [events] => hand_over();
    clCreateEventFromEGLSyncKHR(context: Context, sync: Address, display: Address) [error] -> Event
        => create(from_interop(Kind::Event, context));
    clCreateCommandQueueWithProperties(context: Context, device: Device, properties: Properties) [error] -> Queue
        => create_queue_with(properties);
    clCreatePipe(context: Context, flags: MemFlags, pipe_packet_size: Uint, pipe_max_packets: Uint, properties: Address)
        [error] -> Mem => create_measured(New::of(Kind::Pipe, context));
    clGetPipeInfo(pipe: Mem) [info] => plain();
    clSVMAlloc(context: Context, flags: MemFlags, size: Size, alignment: Uint) -> Address
        => allocate(Kind::Svm, size, flags);
    clSVMFree(context: Context, svm_pointer: Address) -> Nothing => free(Kind::Svm, svm_pointer, false);
    clEnqueueSVMFree(command_queue: Queue, num_svm_pointers: Uint, svm_pointers: Words, pfn_free_func: Address,
        user_data: Address) [events] => enqueue_free(svm_pointers.slice(num_svm_pointers as usize));
    clEnqueueSVMMemcpy(command_queue: Queue, blocking_copy: Blocking, dst_ptr: Address, src_ptr: Address, size: Size)
        [events] => enqueue(|work| work.copies(dst_ptr, src_ptr, size));
    clEnqueueSVMMemFill(command_queue: Queue, svm_ptr: Address, pattern: Address, pattern_size: Size, size: Size)
        [events] => enqueue(|work| work.fills("svm_ptr", svm_ptr, size));
    clEnqueueSVMMap(command_queue: Queue, blocking_map: Blocking, flags: MapFlags, svm_ptr: Address, size: Size)
        [events] => enqueue(|work| work.shared("svm_ptr", svm_ptr));
    clEnqueueSVMUnmap(command_queue: Queue, svm_ptr: Address) [events]
        => enqueue(|work| work.shared("svm_ptr", svm_ptr));
    clCreateSamplerWithProperties(context: Context, sampler_properties: Address) [error] -> Sampler
        => create(New::of(Kind::Sampler, context));
    clSetKernelArgSVMPointer(kernel: Kernel, arg_index: Uint, arg_value: Address)
        => set_pointer_argument(kernel, arg_index, arg_value);
    clSetKernelExecInfo(kernel: Kernel, param_name: Enum, param_value_size: Size, param_value: Words)
        => set_exec_info(kernel, param_name, param_value_size, param_value);
    clGetKernelSubGroupInfoKHR(in_kernel: Kernel, in_device: Device, param_name: Enum, input_value_size: Size,
        input_value: Address, param_value_size: Size, param_value: Address, param_value_size_ret: Address) => plain();
    clCloneKernel(source_kernel: Kernel) [error] -> Kernel => create(kernel_copy(source_kernel));
    clCreateProgramWithIL(context: Context, il: Address, length: Size) [error] -> Program
        => create(New::of(Kind::Program, context));
    clEnqueueSVMMigrateMem(command_queue: Queue, num_svm_pointers: Uint, svm_pointers: Words, sizes: Address,
        flags: MigrationFlags) [events] => enqueue(|work| {
            let pointers = svm_pointers.slice(num_svm_pointers as usize);
            pointers.iter().fold(work, |work, &pointer| work.shared("svm_pointers", pointer))
        });
    clGetDeviceAndHostTimer(device: Device, device_timestamp: Address, host_timestamp: Address) => plain();
    clGetHostTimer(device: Device, host_timestamp: Address) => plain();
    clGetKernelSubGroupInfo(kernel: Kernel, device: Device, param_name: Enum, input_value_size: Size,
        input_value: Address, param_value_size: Size, param_value: Address, param_value_size_ret: Address) => plain();
    clSetDefaultDeviceCommandQueue(context: Context, device: Device, command_queue: Queue) => plain();
    clSetProgramReleaseCallback(program: Program, pfn_notify: Address, user_data: Address) => set_destructor(program);
    clSetProgramSpecializationConstant(program: Program, spec_id: Uint, spec_size: Size, spec_value: Address)
        => plain();
    clCreateBufferWithProperties(context: Context, properties: Properties, flags: MemFlags, size: Size,
        host_ptr: Address) [error] -> Mem => create(buffer(context, flags, size, host_ptr).with(properties));
    clCreateImageWithProperties(context: Context, properties: Properties, flags: MemFlags, image_format: Address,
        image_desc: ImageDesc, host_ptr: Address) [error] -> Mem
        => create_image(image(context, flags, host_ptr).with(properties), image_desc);
    clSetContextDestructorCallback(context: Context, pfn_notify: Address, user_data: Address)
        => set_destructor(context);
    clGetKernelSuggestedLocalWorkSize(command_queue: Queue, kernel: Kernel, work_dim: Uint,
        global_work_offset: WorkSizes, global_work_size: WorkSizes, suggested_local_work_size: Address) => plain();
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use std::process::{Command, Stdio};

    const PROLOGUE: &str = "
        #define CL_TARGET_OPENCL_VERSION 300
        #include <CL/cl_icd.h>
        #include <cstddef>
        #include <type_traits>
        template <class T> constexpr int shape = sizeof(T) * 10 + std::is_pointer_v<T>;
        template <> constexpr int shape<void> = 0;
        template <int... N> struct shapes {};
        template <class R, class... A> shapes<shape<R>, shape<A>...> shapes_of(R (*)(A...));
    ";

    /// As `shape` in the prologue: the size times 10, plus 1 for a pointer.
    fn shape((role, &size): (Role, &usize)) -> String {
        let is_integer = matches!(
            role,
            Role::Status | Role::Nothing | Role::Signed | Role::Blocking | Role::Number | Role::Named(_)
        );
        (size * 10 + usize::from(!is_integer)).to_string()
    }

    #[test]
    fn the_table_matches_the_c_headers() {
        let mut source = PROLOGUE.to_owned();
        // Older headers end before the last slot, which the bindings cover below.
        for (slot, entry) in slots().filter(|&(slot, _)| slot < SLOTS - 1) {
            let name = entry.signature.name;
            let roles = std::iter::once(entry.result).chain(entry.roles.iter().copied());
            let expected: Vec<_> = roles.zip(SIZES[entry.signature.index as usize]).map(shape).collect();
            source += &format!(
                "static_assert(offsetof(cl_icd_dispatch, {name}) == {slot} * sizeof(void *), \"slot of {name}\");\n\
                 static_assert(std::is_same_v<decltype(shapes_of(cl_icd_dispatch().{name})), shapes<{}>>, \"{name}\");\n",
                expected.join(", ")
            );
        }
        let mut compiler = Command::new("c++");
        compiler.args(["-std=c++17", "-w", "-fsyntax-only", "-xc++", "-"]).stdin(Stdio::piped());
        let mut compiler = compiler.spawn().expect("this test needs c++ and the OpenCL headers");
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success());

        use opencl_sys::cl_icd::cl_icd_dispatch;
        let (last, entry) = slots().last().unwrap();
        assert_eq!((slots().count(), entry.signature.name), (ENTRIES.len(), "clGetKernelSuggestedLocalWorkSize"));
        assert_eq!(std::mem::offset_of!(cl_icd_dispatch, clGetKernelSuggestedLocalWorkSize), last * size_of::<usize>());
        assert_eq!(size_of::<cl_icd_dispatch>(), SLOTS * size_of::<usize>());
    }
}
