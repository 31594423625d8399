//! The loader's dispatch table, in its order. The Direct3D and DX9 slots do not exist on Linux.

use super::entry::{Entry, entry_points};
use super::handlers::bind::exec_info;
use super::handlers::create::Listing;
use super::handlers::describe::{buffer, from_interop, image, program, sub_buffer, with_properties};
use super::handlers::regions::{bytes, host_rect, pixels, rect, work_items};
use super::types::*;
use crate::graph::{Action, Class, New, Order, Particulars, PointerType, Span, WorkItems};
use crate::rules::Kind;

pub const SLOTS: usize = 150;

/// Each entry with its slot.
pub fn slots() -> impl Iterator<Item = (usize, &'static Entry)> {
    (0..SLOTS).filter(|slot| !matches!(slot, 75..=80 | 109..=118)).zip(ENTRIES.iter().copied())
}

entry_points! {
    first index 0;
    clGetPlatformIDs(num_entries: Uint, platforms: Words, num_platforms: UintOut)
        => enumerate(Class::Platform, Listing::new(num_entries, platforms, num_platforms));
    clGetPlatformInfo(platform: Platform) [info] => plain();
    clGetDeviceIDs(platform: Platform, device_type: DeviceType, num_entries: Uint, devices: Words, num_devices: UintOut)
        => enumerate(Class::Device, Listing::new(num_entries, devices, num_devices));
    clGetDeviceInfo(device: Device) [info] => query();
    clCreateContext(properties: Words, num_devices: Uint, devices: Devices, pfn_notify: Address, user_data: Address)
        [error] -> Context => create_context(&properties.properties(), devices.slice(num_devices));
    clCreateContextFromType(properties: Words, device_type: DeviceType, pfn_notify: Address, user_data: Address)
        [error] -> Context => create_context(&properties.properties(), &[]);
    clRetainContext(context: Context) => retain();
    clReleaseContext(context: Context) => release();
    clGetContextInfo(context: Context) [info] => query();
    clCreateCommandQueue(context: Context, device: Device, properties: QueueFlags) [error] -> Queue
        => create_queue(properties);
    clRetainCommandQueue(command_queue: Queue) => retain();
    clReleaseCommandQueue(command_queue: Queue) => release();
    clGetCommandQueueInfo(command_queue: Queue) [info] => query();
    clSetCommandQueueProperty(command_queue: Queue, properties: QueueFlags, enable: Bool, old_properties: Address)
        => set_queue_property(command_queue, properties, enable != 0);
    #[hot] clCreateBuffer(context: Context, flags: MemFlags, size: Size, host_ptr: Address) [error] -> Mem
        => create(buffer(context, flags, size, host_ptr));
    clCreateImage2D(context: Context, flags: MemFlags, image_format: Address, image_width: Size, image_height: Size,
        image_row_pitch: Size, host_ptr: Address) [error] -> Mem => create_measured(image(context, flags, host_ptr));
    clCreateImage3D(context: Context, flags: MemFlags, image_format: Address, image_width: Size, image_height: Size,
        image_depth: Size, image_row_pitch: Size, image_slice_pitch: Size, host_ptr: Address) [error] -> Mem
        => create_measured(image(context, flags, host_ptr));
    #[hot] clRetainMemObject(memobj: Mem) => retain();
    #[hot] clReleaseMemObject(memobj: Mem) => release();
    clGetSupportedImageFormats(context: Context, flags: MemFlags, image_type: Enum, num_entries: Uint,
        image_formats: Address, num_image_formats: Address) => plain();
    clGetMemObjectInfo(memobj: Mem) [info] => query();
    clGetImageInfo(image: Mem) [info] => query();
    clCreateSampler(context: Context, normalized_coords: Bool, addressing_mode: Enum, filter_mode: Enum) [error]
        -> Sampler => create(New::of(Kind::Sampler, context));
    clRetainSampler(sampler: Sampler) => retain();
    clReleaseSampler(sampler: Sampler) => release();
    clGetSamplerInfo(sampler: Sampler) [info] => query();
    clCreateProgramWithSource(context: Context, count: Uint, strings: Texts, lengths: Words) [error] -> Program
        => create_from_source(context, count, strings, lengths);
    clCreateProgramWithBinary(context: Context, num_devices: Uint, device_list: Devices, lengths: Words,
        binaries: Address, binary_status: Address) [error] -> Program
        => create(program(context, lengths.slice(num_devices)));
    clRetainProgram(program: Program) => retain();
    clReleaseProgram(program: Program) => release();
    clBuildProgram(program: Program, num_devices: Uint, device_list: Devices, options: Text, pfn_notify: Address,
        user_data: Address) => build(options);
    clUnloadCompiler() => plain();
    clGetProgramInfo(program: Program) [info] => query();
    clGetProgramBuildInfo(program: Program, device: Device) [info] => plain();
    clCreateKernel(program: Program, kernel_name: Text) [error] -> Kernel => create_kernel(program, kernel_name);
    clCreateKernelsInProgram(program: Program, num_kernels: Uint, kernels: Words, num_kernels_ret: UintOut)
        => create_kernels(program, Listing::new(num_kernels, kernels, num_kernels_ret));
    clRetainKernel(kernel: Kernel) => retain();
    clReleaseKernel(kernel: Kernel) => release();
    #[hot] clSetKernelArg(kernel: Kernel, arg_index: Uint, arg_size: Size, arg_value: Argument)
        => set_argument(kernel, arg_index, arg_size, arg_value);
    clGetKernelInfo(kernel: Kernel) [info] => query();
    clGetKernelWorkGroupInfo(kernel: Kernel, device: Device) [info] => plain();
    clWaitForEvents(num_events: Uint, event_list: Events) => wait(event_list.slice(num_events));
    clGetEventInfo(event: Event) [info] => query();
    #[hot] clRetainEvent(event: Event) => retain();
    #[hot] clReleaseEvent(event: Event) => release();
    clGetEventProfilingInfo(event: Event) [info] => query_profiling(event);
    clFlush(command_queue: Queue) => flush(command_queue);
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
        => copy_image_to_buffer(src_image, pixels(src_origin, region), dst_buffer, dst_offset);
    clEnqueueCopyBufferToImage(command_queue: Queue, src_buffer: Mem, dst_image: Mem, src_offset: Size,
        dst_origin: Triple, region: Triple) [events]
        => copy_buffer_to_image(src_buffer, src_offset, dst_image, pixels(dst_origin, region));
    clEnqueueMapBuffer(command_queue: Queue, buffer: Mem, blocking_map: Blocking, map_flags: MapFlags, offset: Size,
        size: Size) [events_and_error] -> Address => map(buffer, map_flags, bytes(offset, size), &|| size);
    clEnqueueMapImage(command_queue: Queue, image: Mem, blocking_map: Blocking, map_flags: MapFlags, origin: Triple,
        region: Triple, image_row_pitch: SizeOut, image_slice_pitch: SizeOut) [events_and_error] -> Address
        => map_image(image, map_flags, pixels(origin, region), [image_row_pitch, image_slice_pitch]);
    clEnqueueUnmapMemObject(command_queue: Queue, memobj: Mem, mapped_ptr: Address) [events]
        => enqueue(|work| work.does(Action::Unmap { memory: memobj, pointer: mapped_ptr }));
    #[hot] clEnqueueNDRangeKernel(command_queue: Queue, kernel: Kernel, work_dim: Uint, global_work_offset: WorkSizes,
        global_work_size: WorkSizes, local_work_size: WorkSizes) [events]
        => enqueue(|work| work.launches(work_items(work_dim, global_work_offset, global_work_size)));
    clEnqueueTask(command_queue: Queue, kernel: Kernel) [events]
        => enqueue(|work| work.launches(WorkItems { count: 1, ..WorkItems::default() }));
    clEnqueueNativeKernel(command_queue: Queue, user_func: Address, args: Address, cb_args: Size, num_mem_objects: Uint,
        mem_list: Mems, args_mem_loc: Words) [events]
        => enqueue_native(user_func, args, cb_args, num_mem_objects, args_mem_loc);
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
        => create(sub_buffer(buffer, flags, buffer_create_type, buffer_create_info));
    clSetMemObjectDestructorCallback(memobj: Mem, pfn_notify: Address, user_data: Address) => set_destructor(memobj);
    clCreateUserEvent(context: Context) [error] -> Event
        => create(New::of(Kind::Event, context).with(Particulars::UserEvent));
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
        num_devices: UintOut) => create_sub_devices(in_device, Listing::new(num_entries, out_devices, num_devices));
    clRetainDeviceEXT(device: Device) => retain();
    clReleaseDeviceEXT(device: Device) => release();
    clCreateEventFromGLsyncKHR(context: Context, sync: Address) [error] -> Event
        => create(from_interop(Kind::Event, context));
    clCreateSubDevices(in_device: Device, properties: Address, num_devices: Uint, out_devices: Words,
        num_devices_ret: UintOut)
        => create_sub_devices(in_device, Listing::new(num_devices, out_devices, num_devices_ret));
    clRetainDevice(device: Device) => retain();
    clReleaseDevice(device: Device) => release();
    clCreateImage(context: Context, flags: MemFlags, image_format: Address, image_desc: ImageDesc, host_ptr: Address)
        [error] -> Mem => create_image(image(context, flags, host_ptr), image_desc);
    clCreateProgramWithBuiltInKernels(context: Context, num_devices: Uint, device_list: Devices, kernel_names: Text)
        [error] -> Program => create(New::of(Kind::Program, context));
    clCompileProgram(program: Program, num_devices: Uint, device_list: Devices, options: Text, num_input_headers: Uint,
        input_headers: Programs, header_include_names: Address, pfn_notify: Address, user_data: Address)
        => build(options);
    clLinkProgram(context: Context, num_devices: Uint, device_list: Devices, options: Text, num_input_programs: Uint,
        input_programs: Programs, pfn_notify: Address, user_data: Address) [error] -> Program
        => link(context, input_programs.slice(num_input_programs));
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
        => create_queue_with(&properties.properties());
    clCreatePipe(context: Context, flags: MemFlags, pipe_packet_size: Uint, pipe_max_packets: Uint, properties: Address)
        [error] -> Mem => create_measured(New::of(Kind::Pipe, context));
    clGetPipeInfo(pipe: Mem) [info] => plain();
    clSVMAlloc(context: Context, flags: MemFlags, size: Size, alignment: Uint) -> Address
        => allocate_svm(size, flags);
    clSVMFree(context: Context, svm_pointer: Address) -> Nothing => free(Kind::Svm, context, svm_pointer);
    clEnqueueSVMFree(command_queue: Queue, num_svm_pointers: Uint, svm_pointers: Words, pfn_free_func: Address,
        user_data: Address) [events] => enqueue_free(svm_pointers.slice(num_svm_pointers), pfn_free_func);
    clEnqueueSVMMemcpy(command_queue: Queue, blocking_copy: Blocking, dst_ptr: Address, src_ptr: Address, size: Size)
        [events] => enqueue(|work| work.copies(Span::flat(dst_ptr, size), Span::flat(src_ptr, size)));
    clEnqueueSVMMemFill(command_queue: Queue, svm_ptr: Address, pattern: Address, pattern_size: Size, size: Size)
        [events] => enqueue(|work| work.fills("svm_ptr", Span::flat(svm_ptr, size)));
    clEnqueueSVMMap(command_queue: Queue, blocking_map: Blocking, flags: MapFlags, svm_ptr: Address, size: Size)
        [events] => map_svm(flags, svm_ptr, size);
    clEnqueueSVMUnmap(command_queue: Queue, svm_ptr: Address) [events] => unmap_svm(svm_ptr);
    clCreateSamplerWithProperties(context: Context, sampler_properties: Address) [error] -> Sampler
        => create(New::of(Kind::Sampler, context));
    clSetKernelArgSVMPointer(kernel: Kernel, arg_index: Uint, arg_value: Address)
        => set_pointer_argument(kernel, arg_index, arg_value, PointerType::Svm);
    clSetKernelExecInfo(kernel: Kernel, param_name: Enum, param_value_size: Size, param_value: Words)
        => set_exec_info(kernel, exec_info(param_name, param_value_size, param_value));
    clGetKernelSubGroupInfoKHR(in_kernel: Kernel, in_device: Device, param_name: Enum, input_value_size: Size,
        input_value: Address, param_value_size: Size, param_value: Address, param_value_size_ret: Address) => plain();
    clCloneKernel(source_kernel: Kernel) [error] -> Kernel
        => create(New::of(Kind::Kernel, source_kernel).with(Particulars::KernelCopy));
    clCreateProgramWithIL(context: Context, il: Address, length: Size) [error] -> Program
        => create_from_code(context, &[(il, length)], true);
    clEnqueueSVMMigrateMem(command_queue: Queue, num_svm_pointers: Uint, svm_pointers: Words, sizes: Address,
        flags: MigrationFlags) [events]
        => enqueue(|work| work.uses_all("svm_pointers", svm_pointers.slice(num_svm_pointers)));
    clGetDeviceAndHostTimer(device: Device, device_timestamp: Address, host_timestamp: Address) => plain();
    clGetHostTimer(device: Device, host_timestamp: Address) => plain();
    clGetKernelSubGroupInfo(kernel: Kernel, device: Device, param_name: Enum, input_value_size: Size,
        input_value: Address, param_value_size: Size, param_value: Address, param_value_size_ret: Address) => plain();
    clSetDefaultDeviceCommandQueue(context: Context, device: Device, command_queue: Queue) => plain();
    clSetProgramReleaseCallback(program: Program, pfn_notify: Address, user_data: Address) => set_destructor(program);
    clSetProgramSpecializationConstant(program: Program, spec_id: Uint, spec_size: Size, spec_value: Address)
        => plain();
    clCreateBufferWithProperties(context: Context, properties: Properties, flags: MemFlags, size: Size,
        host_ptr: Address) [error] -> Mem => create(with_properties(buffer(context, flags, size, host_ptr), properties));
    clCreateImageWithProperties(context: Context, properties: Properties, flags: MemFlags, image_format: Address,
        image_desc: ImageDesc, host_ptr: Address) [error] -> Mem
        => create_image(with_properties(image(context, flags, host_ptr), properties), image_desc);
    clSetContextDestructorCallback(context: Context, pfn_notify: Address, user_data: Address)
        => set_destructor(context);
    clGetKernelSuggestedLocalWorkSize(command_queue: Queue, kernel: Kernel, work_dim: Uint,
        global_work_offset: WorkSizes, global_work_size: WorkSizes, suggested_local_work_size: Address) => plain();
}
