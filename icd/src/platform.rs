//! Platforms, devices and sub-devices.

use crate::driver::parent;
use crate::prelude::*;
use crate::queue::{DEVICE_QUEUE_SIZE, HOST_PROPERTIES};
use crate::switches::SETTINGS;

pub const MAX_ALLOCATION: usize = 1 << 30;
pub const WORK_GROUP_SIZE: usize = 256;
const COMPUTE_UNITS: u32 = 4;
const DEVICE_TYPE: cl_device_type = CL_DEVICE_TYPE_GPU;
const VERSION: &str = "OpenCL 3.0 clsan";

const fn version(major: u32, minor: u32, patch: u32) -> u32 {
    major << 22 | minor << 12 | patch
}

const EXTENSIONS: &[(&str, u32)] = &[
    ("cl_khr_icd", version(1, 0, 0)),
    ("cl_khr_command_buffer", version(0, 9, 8)),
    ("cl_khr_command_buffer_mutable_dispatch", version(0, 9, 5)),
    ("cl_khr_create_command_queue", version(1, 0, 0)),
    ("cl_khr_egl_event", version(1, 0, 0)),
    ("cl_khr_egl_image", version(1, 0, 0)),
    ("cl_khr_gl_event", version(1, 0, 0)),
    ("cl_khr_gl_sharing", version(1, 0, 0)),
    ("cl_khr_il_program", version(1, 0, 0)),
    ("cl_khr_semaphore", version(1, 0, 0)),
    ("cl_ext_device_fission", version(1, 0, 0)),
    ("cl_intel_create_buffer_with_properties", version(1, 0, 0)),
    ("cl_intel_unified_shared_memory", version(1, 0, 0)),
];

pub struct Platform {
    pub index: usize,
    pub device: Handle,
}

#[derive(Clone, Copy)]
pub struct Device {
    pub platform: Handle,
    pub parent: Handle,
    units: u32,
}

impl Driver {
    pub fn all_platforms(&mut self) -> Vec<Handle> {
        if on(Switch::DestroysAtExit) {
            crate::exit::destroy_leftovers_at_exit();
        }
        for index in self.platforms.len()..1 + usize::from(on(Switch::TwoPlatforms)) {
            let platform = self.add(Body::Platform(Platform { index, device: 0 }), 0, &[]);
            let device = self.add(Body::Device(Device { platform, parent: 0, units: COMPUTE_UNITS }), 0, &[]);
            self.platform(platform).expect("it was just added").device = device;
            self.platforms.push(platform);
        }
        self.platforms.clone()
    }

    fn add_sub_devices(
        &mut self,
        parent: Handle,
        scheme: &[u64],
        capacity: cl_uint,
        out: Room<Handle>,
        count: Out<cl_uint>,
    ) -> Outcome {
        let Device { platform, units, .. } = *self.device(parent)?;
        let is = |name: u64, core: isize, extension: u64| name == core as u64 || name == extension;
        let sizes = match *scheme {
            [name, each, _] if is(name, CL_DEVICE_PARTITION_EQUALLY, CL_DEVICE_PARTITION_EQUALLY_EXT) => {
                vec![each; (u64::from(units) / each) as usize]
            }
            [name, ref counts @ .., _]
                if is(name, CL_DEVICE_PARTITION_BY_COUNTS, CL_DEVICE_PARTITION_BY_COUNTS_EXT) =>
            {
                counts.to_vec()
            }
            _ => return Err(CL_INVALID_VALUE),
        };
        let total = sizes.iter().fold(0u64, |total, &size| total.saturating_add(size));
        require((1..=units.into()).contains(&total), CL_DEVICE_PARTITION_FAILED)?;
        require(out.is_null() || capacity as usize >= sizes.len(), CL_INVALID_VALUE)?;
        set(count, sizes.len() as cl_uint);
        let devices = sizes.into_iter().map(|units| Device { platform, parent, units: units as u32 });
        out.fill(capacity, devices.map(|device| self.add(Body::Device(device), 0, &[parent])));
        Ok(())
    }
}

pub fn has_device_of(wanted: cl_device_type) -> Outcome {
    require(wanted != 0, CL_INVALID_DEVICE_TYPE)?;
    require(wanted & (DEVICE_TYPE | CL_DEVICE_TYPE_DEFAULT) != 0, CL_DEVICE_NOT_FOUND)
}

fn extension_names() -> Answer {
    EXTENSIONS.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(" ").as_str().into()
}

fn with_versions(items: &[(&str, u32)]) -> Answer {
    let entry = |&(name, version): &(&str, u32)| [&version.to_ne_bytes(), format!("{name:\0<64}").as_bytes()].concat();
    Answer(items.iter().flat_map(entry).collect())
}

fn list(handles: Vec<Handle>, capacity: cl_uint, out: Room<Handle>, count: Out<cl_uint>) -> Outcome {
    require(if out.is_null() { count.is_some() } else { capacity > 0 }, CL_INVALID_VALUE)?;
    set(count, handles.len() as cl_uint);
    out.fill(capacity, handles);
    Ok(())
}

pub extern "C" fn platforms(capacity: cl_uint, out: Room<Handle>, count: Out<cl_uint>) -> cl_int {
    status(|driver| list(driver.all_platforms(), capacity, out, count))
}

pub extern "C" fn devices(
    platform: Handle,
    wanted: cl_device_type,
    capacity: cl_uint,
    out: Room<Handle>,
    count: Out<cl_uint>,
) -> cl_int {
    status(|driver| {
        let device = driver.platform(platform)?.device;
        if let Err(error) = has_device_of(wanted) {
            set(count, 0);
            return Err(error);
        }
        list(vec![device], capacity, out, count)
    })
}

/// Also serves `clCreateSubDevicesEXT`.
pub extern "C" fn create_sub_devices(
    device: Handle,
    scheme: List<u64>,
    capacity: cl_uint,
    out: Room<Handle>,
    count: Out<cl_uint>,
) -> cl_int {
    status(|driver| driver.add_sub_devices(device, &scheme.terminated(1), capacity, out, count))
}

pub extern "C" fn unload_compiler(platform: Handle) -> cl_int {
    status(|driver| driver.platform(platform).map(drop))
}

pub extern "C" fn platform_info(
    handle: Handle,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let index = driver.platform(handle)?.index;
        Ok(match name {
            CL_PLATFORM_NAME => ["clsan test driver", "clsan second test driver"][index].into(),
            CL_PLATFORM_VENDOR => "clsan".into(),
            CL_PLATFORM_PROFILE => "FULL_PROFILE".into(),
            CL_PLATFORM_VERSION => VERSION.into(),
            CL_PLATFORM_NUMERIC_VERSION => version(3, 0, 0).into(),
            CL_PLATFORM_EXTENSIONS => extension_names(),
            CL_PLATFORM_EXTENSIONS_WITH_VERSION => with_versions(EXTENSIONS),
            CL_PLATFORM_ICD_SUFFIX_KHR => "CLSANTEST".into(),
            CL_PLATFORM_HOST_TIMER_RESOLUTION => 0u64.into(),
            CL_PLATFORM_SEMAPHORE_TYPES_KHR => CL_SEMAPHORE_TYPE_BINARY_KHR.into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn device_info(
    handle: Handle,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let device = *driver.device(handle)?;
        Ok(match name {
            CL_DEVICE_PLATFORM => device.platform.into(),
            CL_DEVICE_PARENT_DEVICE => parent(handle, device.parent),
            CL_DEVICE_REFERENCE_COUNT => driver.reference_count(handle),
            CL_DEVICE_MAX_COMPUTE_UNITS | CL_DEVICE_PARTITION_MAX_SUB_DEVICES => device.units.into(),
            crate::vendor::MEMORY_IN_USE => (driver.bytes_in_use as u64).into(),
            _ => return fixed_device_info(name),
        })
    })
}

fn fixed_device_info(name: cl_uint) -> Outcome<Answer> {
    Ok(match name {
        CL_DEVICE_TYPE => DEVICE_TYPE.into(),
        CL_DEVICE_NAME => "clsan test device".into(),
        CL_DEVICE_VENDOR => "clsan".into(),
        CL_DEVICE_PROFILE => "FULL_PROFILE".into(),
        CL_DEVICE_VERSION => VERSION.into(),
        CL_DEVICE_NUMERIC_VERSION => version(3, 0, 0).into(),
        CL_DRIVER_VERSION => "1.0".into(),
        CL_DEVICE_OPENCL_C_VERSION => "OpenCL C 1.2".into(),
        CL_DEVICE_OPENCL_C_ALL_VERSIONS => with_versions(&[("OpenCL C", version(1, 2, 0))]),
        CL_DEVICE_EXTENSIONS => extension_names(),
        CL_DEVICE_EXTENSIONS_WITH_VERSION if !on(Switch::NoExtensionVersions) => with_versions(EXTENSIONS),
        CL_DEVICE_BUILT_IN_KERNELS => crate::source::BUILT_IN_NAME.into(),
        CL_DEVICE_IL_VERSION => "SPIR-V_1.0".into(),
        CL_DEVICE_AVAILABLE
        | CL_DEVICE_COMPILER_AVAILABLE
        | CL_DEVICE_LINKER_AVAILABLE
        | CL_DEVICE_IMAGE_SUPPORT
        | CL_DEVICE_PIPE_SUPPORT
        | CL_DEVICE_HOST_UNIFIED_MEMORY => true.into(),
        CL_DEVICE_ENDIAN_LITTLE => cfg!(target_endian = "little").into(),
        CL_DEVICE_VENDOR_ID | CL_DEVICE_ERROR_CORRECTION_SUPPORT => 0u32.into(),
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR..=CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT => 1u32.into(),
        CL_DEVICE_MAX_CLOCK_FREQUENCY => 2000u32.into(),
        CL_DEVICE_ADDRESS_BITS => usize::BITS.into(),
        CL_DEVICE_MEM_BASE_ADDR_ALIGN => (crate::storage::ALIGNMENT as u32 * 8).into(),
        CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => 3u32.into(),
        CL_DEVICE_MAX_WORK_ITEM_SIZES => [WORK_GROUP_SIZE; 3][..].into(),
        CL_DEVICE_MAX_WORK_GROUP_SIZE => WORK_GROUP_SIZE.into(),
        CL_DEVICE_MAX_MEM_ALLOC_SIZE => (MAX_ALLOCATION as u64).into(),
        CL_DEVICE_GLOBAL_MEM_SIZE => SETTINGS.memory_limit.map_or(4 << 30, |limit| limit as u64).into(),
        CL_DEVICE_LOCAL_MEM_SIZE | CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => 65536u64.into(),
        CL_DEVICE_IMAGE2D_MAX_WIDTH..=CL_DEVICE_IMAGE3D_MAX_DEPTH | CL_DEVICE_MAX_PARAMETER_SIZE => 2048usize.into(),
        CL_DEVICE_PROFILING_TIMER_RESOLUTION => 1usize.into(),
        CL_DEVICE_EXECUTION_CAPABILITIES => (CL_EXEC_KERNEL | CL_EXEC_NATIVE_KERNEL).into(),
        CL_DEVICE_QUEUE_ON_HOST_PROPERTIES
        | CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES
        | CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR => HOST_PROPERTIES.into(),
        CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE | CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE => DEVICE_QUEUE_SIZE.into(),
        CL_DEVICE_MAX_ON_DEVICE_QUEUES | CL_DEVICE_MAX_PIPE_ARGS | CL_DEVICE_MAX_SAMPLERS => 16u32.into(),
        CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES => {
            (CL_DEVICE_QUEUE_SUPPORTED | CL_DEVICE_QUEUE_REPLACEABLE_DEFAULT).into()
        }
        CL_DEVICE_PARTITION_PROPERTIES => [CL_DEVICE_PARTITION_EQUALLY, CL_DEVICE_PARTITION_BY_COUNTS][..].into(),
        CL_DEVICE_SVM_CAPABILITIES => {
            (CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | CL_DEVICE_SVM_FINE_GRAIN_BUFFER | CL_DEVICE_SVM_ATOMICS).into()
        }
        CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL
        | CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL
        | CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL => CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL.into(),
        CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR => CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR.into(),
        CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR => CL_MUTABLE_DISPATCH_ARGUMENTS_KHR.into(),
        CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR | CL_DEVICE_DOUBLE_FP_CONFIG => 0u64.into(),
        CL_DEVICE_SEMAPHORE_TYPES_KHR => CL_SEMAPHORE_TYPE_BINARY_KHR.into(),
        _ => return Err(CL_INVALID_VALUE),
    })
}
