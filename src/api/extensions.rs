//! The extension functions that have no dispatch slot. The application gets them by name; see `lookup`.

use super::entry::entry_points;
use super::handlers::bind::exec_info;
use super::handlers::create::Listing;
use super::handlers::describe::{buffer, command_buffer, from_interop, with_properties};
use super::handlers::regions::{around_pixels, bytes, host_rect, pixels, rect, work_items};
use super::types::*;
use crate::graph::{Class, IndirectAccess, New, Order, PointerType, Region, Sharing, Span};
use crate::rules::Kind;

entry_points! {
    first index 150;
    clCreateCommandQueueWithPropertiesKHR(context: Context, device: Device, properties: Properties) [error] -> Queue
        => create_queue_with(&properties.properties());
    clCreateProgramWithILKHR(context: Context, il: Address, length: Size) [error] -> Program
        => create_from_code(context, &[(il, length)], true);
    clTerminateContextKHR(context: Context) => terminate(context);
    clGetKernelSuggestedLocalWorkSizeKHR(command_queue: Queue, kernel: Kernel, work_dim: Uint,
        global_work_offset: WorkSizes, global_work_size: WorkSizes, suggested_local_work_size: Address) => plain();
    clEnqueueMigrateMemObjectEXT(command_queue: Queue, num_mem_objects: Uint, mem_objects: Mems, flags: MigrationFlags)
        [events] => enqueue(|work| work);
    clSetKernelArgDevicePointerEXT(kernel: Kernel, arg_index: Uint, arg_value: Ulong)
        => set_pointer_argument(kernel, arg_index, arg_value as usize, PointerType::DeviceAddress);
    clSetMemObjectDestructorAPPLE(memobj: Mem, pfn_notify: Address, user_data: Address) => set_destructor(memobj);
    clGetImageRequirementsInfoEXT(context: Context, properties: Address, flags: MemFlags, image_format: Address,
        image_desc: Address) [info] => plain();

    // cl_khr_unified_svm
    clSVMAllocWithPropertiesKHR(context: Context, properties: Address, svm_type_index: Uint, size: Size) [error]
        -> Address => allocate_svm_of_type(context, size, svm_type_index);
    clSVMFreeWithPropertiesKHR(context: Context, properties: Properties, flags: Ulong, ptr: Address)
        => free_with_properties(context, ptr, flags != 0 || properties.read::<u64>().is_some_and(|name| name != 0));
    clGetSVMPointerInfoKHR(context: Context, device: Device, ptr: Address) [info] => query_allocation(context, ptr);
    clGetSVMSuggestedTypeIndexKHR(context: Context, required_capabilities: Ulong, desired_capabilities: Ulong,
        properties: Address, size: Size, suggested_svm_type_index: Address) => plain();

    // cl_khr_semaphore, cl_khr_external_semaphore and cl_khr_external_memory
    clCreateSemaphoreWithPropertiesKHR(context: Context, sema_props: Properties) [error] -> Semaphore
        => create(with_properties(New::of(Kind::Semaphore, context), sema_props));
    clRetainSemaphoreKHR(sema_object: Semaphore) => retain();
    clReleaseSemaphoreKHR(sema_object: Semaphore) => release();
    clGetSemaphoreInfoKHR(sema_object: Semaphore) [info] => query();
    clGetSemaphoreHandleForTypeKHR(sema_object: Semaphore, device: Device, handle_type: Enum, handle_size: Size,
        handle_ptr: Address, handle_size_ret: Address) => export_semaphore(sema_object);
    clReImportSemaphoreSyncFdKHR(sema_object: Semaphore, reimport_props: Address, fd: Int) => plain();
    clEnqueueWaitSemaphoresKHR(command_queue: Queue, num_sema_objects: Uint, sema_objects: Semaphores,
        sema_payload_list: Address) [events] => enqueue(|work| work.ordered(Order::Handover));
    clEnqueueSignalSemaphoresKHR(command_queue: Queue, num_sema_objects: Uint, sema_objects: Semaphores,
        sema_payload_list: Address) [events] => signal();
    clEnqueueAcquireExternalMemObjectsKHR(command_queue: Queue, num_mem_objects: Uint, mem_objects: Mems) [events]
        => enqueue(|work| work.ordered(Order::Handover));
    clEnqueueReleaseExternalMemObjectsKHR(command_queue: Queue, num_mem_objects: Uint, mem_objects: Mems) [events]
        => hand_over();

    // cl_khr_command_buffer and its layered extensions; the calls that changed between versions are below.
    clCreateCommandBufferKHR(num_queues: Uint, queues: Queues, properties: Address) [error] -> CommandBuffer
        => create(command_buffer(None, queues.slice(num_queues)));
    clRemapCommandBufferKHR(command_buffer: CommandBuffer, automatic: Bool, num_queues: Uint, queues: Queues,
        num_handles: Uint, handles: Words, handles_ret: Words) [error] -> CommandBuffer
        => remap(command_buffer, queues.slice(num_queues), handles.slice(num_handles), handles_ret);
    clRetainCommandBufferKHR(command_buffer: CommandBuffer) => retain();
    clReleaseCommandBufferKHR(command_buffer: CommandBuffer) => release();
    clFinalizeCommandBufferKHR(command_buffer: CommandBuffer) => plain();
    clGetCommandBufferInfoKHR(command_buffer: CommandBuffer) [info] => query();
    clEnqueueCommandBufferKHR(num_queues: Uint, queues: Queues, command_buffer: CommandBuffer) [events]
        => replay(queues.slice(num_queues), command_buffer);
    clCommandNDRangeKernelKHR(command_buffer: CommandBuffer, command_queue: Queue, properties: Address, kernel: Kernel,
        work_dim: Uint, global_work_offset: WorkSizes, global_work_size: WorkSizes, local_work_size: WorkSizes)
        [sync_points] => record(|work| work.launches(work_items(work_dim, global_work_offset, global_work_size)));

    // cl_intel_unified_shared_memory
    clHostMemAllocINTEL(context: Context, properties: Address, size: Size, alignment: Uint) [error] -> Address
        => allocate(size, IndirectAccess::HOST_USM, Sharing::CoarseGrained);
    clDeviceMemAllocINTEL(context: Context, device: Device, properties: Address, size: Size, alignment: Uint) [error]
        -> Address => allocate(size, IndirectAccess::DEVICE_USM, Sharing::CoarseGrained);
    clSharedMemAllocINTEL(context: Context, device: Device, properties: Address, size: Size, alignment: Uint) [error]
        -> Address => allocate(size, IndirectAccess::SHARED_USM, Sharing::CoarseGrained);
    clMemFreeINTEL(context: Context, ptr: Address) => free(Kind::Usm, context, ptr);
    clMemBlockingFreeINTEL(context: Context, ptr: Address) => free_blocking(context, ptr);
    clGetMemAllocInfoINTEL(context: Context, ptr: Address) [info] => query_allocation(context, ptr);
    clSetKernelArgMemPointerINTEL(kernel: Kernel, arg_index: Uint, arg_value: Address)
        => set_pointer_argument(kernel, arg_index, arg_value, PointerType::Usm);
    clEnqueueMemsetINTEL(command_queue: Queue, dst_ptr: Address, value: Int, size: Size) [events]
        => enqueue(|work| work.fills("dst_ptr", Span::flat(dst_ptr, size)));
    clEnqueueMemFillINTEL(command_queue: Queue, dst_ptr: Address, pattern: Address, pattern_size: Size, size: Size)
        [events] => enqueue(|work| work.fills("dst_ptr", Span::flat(dst_ptr, size)));
    clEnqueueMemcpyINTEL(command_queue: Queue, blocking: Blocking, dst_ptr: Address, src_ptr: Address, size: Size)
        [events] => enqueue(|work| work.copies(Span::flat(dst_ptr, size), Span::flat(src_ptr, size)));
    clEnqueueMigrateMemINTEL(command_queue: Queue, ptr: Address, size: Size, flags: MigrationFlags) [events]
        => enqueue(|work| work.uses("ptr", ptr));
    clEnqueueMemAdviseINTEL(command_queue: Queue, ptr: Address, size: Size, advice: Uint) [events]
        => enqueue(|work| work.uses("ptr", ptr));

    // Intel's other extensions
    clCreateBufferWithPropertiesINTEL(context: Context, properties: Properties, flags: MemFlags, size: Size,
        host_ptr: Address) [error] -> Mem => create(with_properties(buffer(context, flags, size, host_ptr), properties));
    clEnqueueReadHostPipeINTEL(command_queue: Queue, program: Program, pipe_symbol: Text, blocking_read: Blocking,
        ptr: Address, size: Size) [events] => enqueue(|work| work.downloads("ptr", Span::flat(ptr, size)));
    clEnqueueWriteHostPipeINTEL(command_queue: Queue, program: Program, pipe_symbol: Text, blocking_write: Blocking,
        ptr: Address, size: Size) [events] => enqueue(|work| work.uploads("ptr", Span::flat(ptr, size)));
    clGetDeviceIDsFromVA_APIMediaAdapterINTEL(platform: Platform, media_adapter_type: Enum, media_adapter: Address,
        media_adapter_set: Enum, num_entries: Uint, devices: Words, num_devices: UintOut)
        => enumerate(Class::Device, Listing::new(num_entries, devices, num_devices));
    clCreateFromVA_APIMediaSurfaceINTEL(context: Context, flags: MemFlags, surface: Address, plane: Uint) [error] -> Mem
        => create_measured(from_interop(Kind::Image, context));
    clEnqueueAcquireVA_APIMediaSurfacesINTEL(command_queue: Queue, num_objects: Uint, mem_objects: Mems) [events]
        => enqueue(|work| work.ordered(Order::Handover));
    clEnqueueReleaseVA_APIMediaSurfacesINTEL(command_queue: Queue, num_objects: Uint, mem_objects: Mems) [events]
        => hand_over();
    clGetSupportedVA_APIMediaSurfaceFormatsINTEL(context: Context, flags: MemFlags, image_type: Enum, plane: Uint,
        num_entries: Uint, va_api_formats: Address, num_surface_formats: Address) => plain();
    clGetSupportedGLTextureFormatsINTEL(context: Context, flags: MemFlags, image_type: Enum, num_entries: Uint,
        gl_formats: Address, num_texture_formats: Address) => plain();
    clCreateAcceleratorINTEL(context: Context, accelerator_type: Uint, descriptor_size: Size, descriptor: Address)
        [error] -> Accelerator => create(New::of(Kind::Accelerator, context));
    clRetainAcceleratorINTEL(accelerator: Accelerator) => retain();
    clReleaseAcceleratorINTEL(accelerator: Accelerator) => release();
    clGetAcceleratorInfoINTEL(accelerator: Accelerator) [info] => query();
    clCreatePipeINTEL(context: Context, flags: MemFlags, pipe_packet_size: Uint, pipe_max_packets: Uint,
        properties: Address, host_ptr: Address, size_ret: Address) [error] -> Mem
        => create_if_any(from_interop(Kind::Pipe, context));
    clEnqueueReadGlobalVariableINTEL(command_queue: Queue, program: Program, name: Text, blocking_read: Blocking,
        size: Size, offset: Size, ptr: Address) [events]
        => enqueue(|work| work.downloads("ptr", Span::flat(ptr, size)));
    clEnqueueWriteGlobalVariableINTEL(command_queue: Queue, program: Program, name: Text, blocking_write: Blocking,
        size: Size, offset: Size, ptr: Address) [events] => enqueue(|work| work.uploads("ptr", Span::flat(ptr, size)));
    clGetDeviceGlobalVariablePointerINTEL(device: Device, program: Program, name: Text, size_ret: Address,
        pointer_ret: Address) => plain();
    clGetDeviceFunctionPointerINTEL(device: Device, program: Program, name: Text, pointer_ret: Address) => plain();
    clGetKernelMaxConcurrentWorkGroupCountINTEL(command_queue: Queue, kernel: Kernel, work_dim: Uint,
        global_work_offset: WorkSizes, local_work_size: WorkSizes, suggested_work_group_count: Address) => plain();

    // PoCL
    clSetContentSizeBufferPoCL(buffer: Mem, content_size_buffer: Mem) => plain();
    clCreateProgramWithDefinedBuiltInKernelsEXP(context: Context, num_devices: Uint, device_list: Devices,
        num_kernels: Uint, kernel_ids: Address, kernel_names: Address, kernel_attributes: Address,
        device_support: Address) [error] -> Program => create(New::of(Kind::Program, context));
    clEnqueueSVMMemcpyRectPOCL(command_queue: Queue, blocking: Blocking, dst_ptr: Address, src_ptr: Address,
        dst_origin: Triple, src_origin: Triple, region: Triple, dst_row_pitch: Size, dst_slice_pitch: Size,
        src_row_pitch: Size, src_slice_pitch: Size) [events] => enqueue(|work| work.copies(
            host_rect(dst_ptr, dst_origin, region, [dst_row_pitch, dst_slice_pitch]),
            host_rect(src_ptr, src_origin, region, [src_row_pitch, src_slice_pitch]),
        ));
    clEnqueueSVMMemFillRectPOCL(command_queue: Queue, svm_ptr: Address, origin: Triple, region: Triple, row_pitch: Size,
        slice_pitch: Size, pattern: Address, pattern_size: Size, size: Size) [events]
        => enqueue(|work| work.fills("svm_ptr", host_rect(svm_ptr, origin, region, [row_pitch, slice_pitch])));
    clCommandSVMMemcpyPOCL(command_buffer: CommandBuffer, command_queue: Queue, dst_ptr: Address, src_ptr: Address,
        size: Size) [sync_points] => record(|work| work.copies(Span::flat(dst_ptr, size), Span::flat(src_ptr, size)));
    clCommandSVMMemcpyRectPOCL(command_buffer: CommandBuffer, command_queue: Queue, dst_ptr: Address, src_ptr: Address,
        dst_origin: Triple, src_origin: Triple, region: Triple, dst_row_pitch: Size, dst_slice_pitch: Size,
        src_row_pitch: Size, src_slice_pitch: Size) [sync_points] => record(|work| work.copies(
            host_rect(dst_ptr, dst_origin, region, [dst_row_pitch, dst_slice_pitch]),
            host_rect(src_ptr, src_origin, region, [src_row_pitch, src_slice_pitch]),
        ));
    clCommandSVMMemfillPOCL(command_buffer: CommandBuffer, command_queue: Queue, svm_ptr: Address, size: Size,
        pattern: Address, pattern_size: Size) [sync_points]
        => record(|work| work.fills("svm_ptr", Span::flat(svm_ptr, size)));
    clCommandSVMMemfillRectPOCL(command_buffer: CommandBuffer, command_queue: Queue, svm_ptr: Address, origin: Triple,
        region: Triple, row_pitch: Size, slice_pitch: Size, pattern: Address, pattern_size: Size) [sync_points]
        => record(|work| work.fills("svm_ptr", host_rect(svm_ptr, origin, region, [row_pitch, slice_pitch])));
    clCommandReadBufferPOCL(command_buffer: CommandBuffer, command_queue: Queue, buffer: Mem, offset: Size, size: Size,
        ptr: Address) [sync_points]
        => record(|work| work.reads(buffer, bytes(offset, size)).downloads("ptr", Span::flat(ptr, size)));
    clCommandWriteBufferPOCL(command_buffer: CommandBuffer, command_queue: Queue, buffer: Mem, offset: Size, size: Size,
        ptr: Address) [sync_points]
        => record(|work| work.writes(buffer, bytes(offset, size)).uploads("ptr", Span::flat(ptr, size)));
    clCommandReadBufferRectPOCL(command_buffer: CommandBuffer, command_queue: Queue, buffer: Mem, buffer_origin: Triple,
        host_origin: Triple, region: Triple, buffer_row_pitch: Size, buffer_slice_pitch: Size, host_row_pitch: Size,
        host_slice_pitch: Size, ptr: Address) [sync_points] => record(|work| {
            work.reads(buffer, rect(buffer_origin, region, [buffer_row_pitch, buffer_slice_pitch]))
                .downloads("ptr", host_rect(ptr, host_origin, region, [host_row_pitch, host_slice_pitch]))
        });
    clCommandWriteBufferRectPOCL(command_buffer: CommandBuffer, command_queue: Queue, buffer: Mem,
        buffer_origin: Triple, host_origin: Triple, region: Triple, buffer_row_pitch: Size, buffer_slice_pitch: Size,
        host_row_pitch: Size, host_slice_pitch: Size, ptr: Address) [sync_points] => record(|work| {
            work.writes(buffer, rect(buffer_origin, region, [buffer_row_pitch, buffer_slice_pitch]))
                .uploads("ptr", host_rect(ptr, host_origin, region, [host_row_pitch, host_slice_pitch]))
        });
    clCommandReadImagePOCL(command_buffer: CommandBuffer, command_queue: Queue, image: Mem, origin: Triple,
        region: Triple, row_pitch: Size, slice_pitch: Size, ptr: Address) [sync_points] => record(|work| {
            let pixels = pixels(origin, region);
            work.reads(image, pixels).downloads("ptr", around_pixels(ptr, pixels, [row_pitch, slice_pitch]))
        });
    clCommandWriteImagePOCL(command_buffer: CommandBuffer, command_queue: Queue, image: Mem, origin: Triple,
        region: Triple, row_pitch: Size, slice_pitch: Size, ptr: Address) [sync_points]
        => record(|work| work.writes(image, pixels(origin, region)).uploads("ptr", Span::flat(ptr, 0)));

    // Arm, Imagination and Qualcomm
    clGetDeviceImageInfoQCOM(device: Device, image_width: Size, image_height: Size, image_format: Address) [info]
        => plain();
    clSetPerfHintQCOM(context: Context, perf_hint: Uint) => plain();
    clCancelCommandsIMG(event_list: Words, num_events_in_list: Size) => cancel(event_list.slice(num_events_in_list));
    clImportMemoryARM(context: Context, flags: MemFlags, properties: Address, memory: Address, size: Size) [error]
        -> Mem => create_measured(from_interop(Kind::Buffer, context));
    clSVMAllocARM(context: Context, flags: MemFlags, size: Size, alignment: Uint) -> Address
        => allocate_svm(size, flags);
    clSVMFreeARM(context: Context, svm_pointer: Address) -> Nothing => free(Kind::Svm, context, svm_pointer);
    clEnqueueSVMFreeARM(command_queue: Queue, num_svm_pointers: Uint, svm_pointers: Words, pfn_free_func: Address,
        user_data: Address) [events] => enqueue_free(svm_pointers.slice(num_svm_pointers), pfn_free_func);
    clEnqueueSVMMemcpyARM(command_queue: Queue, blocking_copy: Blocking, dst_ptr: Address, src_ptr: Address, size: Size)
        [events] => enqueue(|work| work.copies(Span::flat(dst_ptr, size), Span::flat(src_ptr, size)));
    clEnqueueSVMMemFillARM(command_queue: Queue, svm_ptr: Address, pattern: Address, pattern_size: Size, size: Size)
        [events] => enqueue(|work| work.fills("svm_ptr", Span::flat(svm_ptr, size)));
    clEnqueueSVMMapARM(command_queue: Queue, blocking_map: Blocking, flags: MapFlags, svm_ptr: Address, size: Size)
        [events] => map_svm(flags, svm_ptr, size);
    clEnqueueSVMUnmapARM(command_queue: Queue, svm_ptr: Address) [events] => unmap_svm(svm_ptr);
    clSetKernelArgSVMPointerARM(kernel: Kernel, arg_index: Uint, arg_value: Address)
        => set_pointer_argument(kernel, arg_index, arg_value, PointerType::Svm);
    clSetKernelExecInfoARM(kernel: Kernel, param_name: Enum, param_value_size: Size, param_value: Words)
        => set_exec_info(kernel, exec_info(param_name, param_value_size, param_value));
    clEnqueueAcquireGrallocObjectsIMG(command_queue: Queue, num_objects: Uint, mem_objects: Mems) [events]
        => enqueue(|work| work.ordered(Order::Handover));
    clEnqueueReleaseGrallocObjectsIMG(command_queue: Queue, num_objects: Uint, mem_objects: Mems) [events]
        => hand_over();
    clEnqueueGenerateMipmapIMG(command_queue: Queue, src_image: Mem, dst_image: Mem, mipmap_filter_mode: Enum,
        array_region: Address, mip_region: Address) [events]
        => enqueue(|work| work.reads(src_image, Region::Whole).writes(dst_image, Region::Whole));
}

/// Version 0.9.5 of `cl_khr_command_buffer` gave these a `properties` parameter.
macro_rules! recorders {
    ($($name:ident($($parameter:ident: $type:ident),*) => $work:expr;)*) => {
        pub mod recorders {
            use super::*;
            entry_points! {
                first index 300;
                $($name(command_buffer: CommandBuffer, command_queue: Queue, properties: Address $(, $parameter: $type)*)
                    [sync_points] => record($work);)*
            }
        }

        pub mod recorders_before_0_9_5 {
            use super::*;
            entry_points! {
                first index 320;
                $($name(command_buffer: CommandBuffer, command_queue: Queue $(, $parameter: $type)*)
                    [sync_points] => record($work);)*
            }
        }
    };
}

recorders! {
    clCommandBarrierWithWaitListKHR() => |work| work;
    clCommandCopyBufferKHR(src_buffer: Mem, dst_buffer: Mem, src_offset: Size, dst_offset: Size, size: Size)
        => |work| work.reads(src_buffer, bytes(src_offset, size)).writes(dst_buffer, bytes(dst_offset, size));
    clCommandCopyBufferRectKHR(src_buffer: Mem, dst_buffer: Mem, src_origin: Triple, dst_origin: Triple, region: Triple,
        src_row_pitch: Size, src_slice_pitch: Size, dst_row_pitch: Size, dst_slice_pitch: Size) => |work| {
            work.reads(src_buffer, rect(src_origin, region, [src_row_pitch, src_slice_pitch]))
                .writes(dst_buffer, rect(dst_origin, region, [dst_row_pitch, dst_slice_pitch]))
        };
    clCommandCopyBufferToImageKHR(src_buffer: Mem, dst_image: Mem, src_offset: Size, dst_origin: Triple, region: Triple)
        => |work| work.reads(src_buffer, bytes(src_offset, 1)).writes(dst_image, pixels(dst_origin, region));
    clCommandCopyImageKHR(src_image: Mem, dst_image: Mem, src_origin: Triple, dst_origin: Triple, region: Triple)
        => |work| work.reads(src_image, pixels(src_origin, region)).writes(dst_image, pixels(dst_origin, region));
    clCommandCopyImageToBufferKHR(src_image: Mem, dst_buffer: Mem, src_origin: Triple, region: Triple, dst_offset: Size)
        => |work| work.reads(src_image, pixels(src_origin, region)).writes(dst_buffer, bytes(dst_offset, 1));
    clCommandFillBufferKHR(buffer: Mem, pattern: Address, pattern_size: Size, offset: Size, size: Size)
        => |work| work.writes(buffer, bytes(offset, size));
    clCommandFillImageKHR(image: Mem, fill_color: Address, origin: Triple, region: Triple)
        => |work| work.writes(image, pixels(origin, region));
    clCommandSVMMemcpyKHR(dst_ptr: Address, src_ptr: Address, size: Size)
        => |work| work.copies(Span::flat(dst_ptr, size), Span::flat(src_ptr, size));
    clCommandSVMMemFillKHR(svm_ptr: Address, pattern: Address, pattern_size: Size, size: Size)
        => |work| work.fills("svm_ptr", Span::flat(svm_ptr, size));
}

pub mod update {
    use super::*;
    entry_points! {
        first index 340;
        clUpdateMutableCommandsKHR(command_buffer: CommandBuffer, num_configs: Uint, config_types: Uints,
            configs: Structures) => update(config_types.slice(num_configs), configs.slice(num_configs));
    }
}

/// Until version 0.9.2 of `cl_khr_command_buffer_mutable_dispatch` the changes came in one structure.
pub mod update_before_0_9_2 {
    use super::*;
    entry_points! {
        first index 341;
        clUpdateMutableCommandsKHR(command_buffer: CommandBuffer, mutable_config: Words)
            => update_from_base(mutable_config);
    }
}
