//! The layer's own calls to the driver. They go through the first loader's table.

use super::dispatch as api;
use super::entry::Entry;
use super::types::Word;
use crate::graph::{ArgumentType, Class, ContextTraits, Deferred, Handle, Intent};
use crate::process::thread::Thread;
use crate::rules::Kind;
use crate::{lock, sys};
use opencl_sys as cl;
use std::ffi::CStr;

/// A handle that the driver may be asked about during the call in progress.
#[derive(Clone, Copy)]
pub struct Valid(Handle);

impl Valid {
    /// # Safety
    /// The driver has the object until the call ends.
    pub unsafe fn new(handle: Handle) -> Valid {
        Valid(handle)
    }

    pub fn handle(self) -> Handle {
        self.0
    }
}

/// # Safety
/// `words` are valid arguments for `entry`.
pub unsafe fn call(entry: &Entry, words: &[u64]) -> Option<u64> {
    let target = entry.first_target();
    lock::assert_none_held();
    // SAFETY: the target came from the entry's own slot, and the arguments are the caller's promise.
    let forward = || unsafe { entry.forward(target, words) };
    (target != 0).then(|| sys::thread::without_cancellation(|| Thread::on_own_behalf(forward)))
}

/// Fills `buffer` from a `clGet*Info` call, and returns the size of the whole answer. `about` are the
/// arguments up to and including the name.
fn ask<T: Copy>(entry: &Entry, about: &[u64], buffer: &mut [T]) -> Option<usize> {
    let mut size = 0usize;
    let pointer = if buffer.is_empty() { 0 } else { buffer.as_mut_ptr() as u64 };
    let words = [about, &[size_of_val(buffer) as u64, pointer, (&raw mut size) as u64]].concat();
    // SAFETY: the buffer has the size that is passed, and every `T` used here takes any bit pattern.
    (unsafe { call(entry, &words) }? as i32 == cl::CL_SUCCESS).then_some(size)
}

pub fn value<T: Copy + Default>(entry: &Entry, Valid(handle): Valid, name: u32) -> Option<T> {
    let mut value = [T::default()];
    ask(entry, &[handle.word(), name.word()], &mut value).map(|_| value[0])
}

fn list<T: Copy>(entry: &Entry, about: &[u64], zero: T) -> Option<Vec<T>> {
    let mut items = vec![zero; ask::<T>(entry, about, &mut [])? / size_of::<T>()];
    ask(entry, about, &mut items).map(|_| items)
}

fn text(entry: &Entry, about: &[u64]) -> Option<String> {
    list(entry, about, 0u8).map(|bytes| until_nul(&bytes))
}

fn until_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// For the calls that end in a capacity, a list and a count.
fn enumerate(entry: &Entry, about: &[u64]) -> Vec<Handle> {
    let (mut handles, mut count) = (vec![0; 256], 0u32);
    let words = [about, &[handles.len() as u64, handles.as_mut_ptr() as u64, (&raw mut count) as u64]].concat();
    // SAFETY: the list has the capacity that is passed.
    let status = unsafe { call(entry, &words) };
    handles.truncate(if status.is_some_and(is_success) { count as usize } else { 0 });
    handles
}

fn devices(platform: Handle) -> Vec<Handle> {
    enumerate(&api::clGetDeviceIDs::ENTRY, &[platform.word(), cl::CL_DEVICE_TYPE_ALL])
}

pub fn all_platforms_and_devices() -> (Vec<Handle>, Vec<Handle>) {
    let platforms = enumerate(&api::clGetPlatformIDs::ENTRY, &[]);
    let devices = platforms.iter().flat_map(|&platform| devices(platform)).collect();
    (platforms, devices)
}

/// Major and minor. A call that is newer than the platform may hit a slot that does not exist.
fn platform_version(platform: Handle) -> Option<(u32, u32)> {
    let text = text(&api::clGetPlatformInfo::ENTRY, &[platform.word(), cl::CL_PLATFORM_VERSION.word()])?;
    let (major, minor) = text.split(' ').nth(1)?.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}

/// The platform whose function `name` is `function`.
pub fn platform_with(name: &CStr, function: usize) -> Option<Valid> {
    let look_up = &api::clGetExtensionFunctionAddressForPlatform::ENTRY;
    enumerate(&api::clGetPlatformIDs::ENTRY, &[])
        .into_iter()
        .find(|&platform| {
            // SAFETY: the name is a string, and the platform has this call.
            platform_version(platform) >= Some((1, 2))
                && unsafe { call(look_up, &[platform.word(), name.as_ptr() as u64]) } == Some(function.word())
        })
        .map(Valid)
}

/// An extension function of the platform of `context`, or 0.
pub fn function(context: Valid, name: &CStr) -> usize {
    let look_up = &api::clGetExtensionFunctionAddressForPlatform::ENTRY;
    // SAFETY: the name is a string, and a platform that has given us one such function has this call.
    let found = platform_of(&devices_of(context))
        .and_then(|platform| unsafe { call(look_up, &[platform.word(), name.as_ptr() as u64]) });
    found.unwrap_or(0) as usize
}

fn devices_of(Valid(context): Valid) -> Vec<Handle> {
    list(&api::clGetContextInfo::ENTRY, &[context.word(), cl::CL_CONTEXT_DEVICES.word()], 0).unwrap_or_default()
}

pub fn has_only_cpus(context: Valid) -> bool {
    let kind = |&device: &Handle| value::<u64>(&api::clGetDeviceInfo::ENTRY, Valid(device), cl::CL_DEVICE_TYPE);
    devices_of(context).iter().all(|device| kind(device).is_some_and(|kind| kind & cl::CL_DEVICE_TYPE_CPU != 0))
}

fn platform_of(devices: &[Handle]) -> Option<Handle> {
    value(&api::clGetDeviceInfo::ENTRY, Valid(*devices.first()?), cl::CL_DEVICE_PLATFORM)
}

pub fn extension_version(Valid(platform): Valid, extension: &str) -> Option<u32> {
    devices(platform).into_iter().find_map(|device| {
        let about = [device.word(), cl::CL_DEVICE_EXTENSIONS_WITH_VERSION.word()];
        let offered = list(&api::clGetDeviceInfo::ENTRY, &about, [0u8; size_of::<cl::cl_name_version>()])?;
        let (version, _) = offered
            .iter()
            .filter_map(|item| item.split_first_chunk())
            .find(|(_, name)| until_nul(name) == extension)?;
        Some(u32::from_ne_bytes(*version))
    })
}

pub struct ContextFacts {
    pub devices: Vec<Handle>,
    pub traits: ContextTraits,
    pub version: (u32, u32),
}

pub fn context_facts(context: Valid) -> ContextFacts {
    let (devices, device_info) = (devices_of(context), &api::clGetDeviceInfo::ENTRY);
    let version = platform_of(&devices).and_then(platform_version).unwrap_or_default();
    let has_system_svm = |&device: &Handle| {
        let svm = value::<u64>(device_info, Valid(device), cl::CL_DEVICE_SVM_CAPABILITIES).unwrap_or(0);
        let usm =
            value::<u64>(device_info, Valid(device), cl::CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL).unwrap_or(0);
        let types = list(device_info, &[device.word(), cl::CL_DEVICE_SVM_TYPE_CAPABILITIES_KHR.word()], 0u64)
            .unwrap_or_default();
        svm & cl::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0
            || usm != 0
            || types.iter().any(|svm_type| svm_type & cl::CL_SVM_CAPABILITY_SYSTEM_ALLOCATED_KHR != 0)
    };
    let traits = ContextTraits {
        describes_arguments: version >= (1, 2),
        system_svm: version >= (2, 0) && devices.iter().any(has_system_svm),
    };
    ContextFacts { devices, traits, version }
}

/// What a type of `cl_khr_unified_svm` can do.
pub fn svm_capabilities(context: Valid, svm_type: u32) -> Option<u64> {
    let about = [platform_of(&devices_of(context))?.word(), cl::CL_PLATFORM_SVM_TYPE_CAPABILITIES_KHR.word()];
    list(&api::clGetPlatformInfo::ENTRY, &about, 0u64)?.get(svm_type as usize).copied()
}

pub fn kernel_name(Valid(kernel): Valid) -> String {
    text(&api::clGetKernelInfo::ENTRY, &[kernel.word(), cl::CL_KERNEL_FUNCTION_NAME.word()]).unwrap_or_default()
}

#[cold]
pub fn argument_type(Valid(kernel): Valid, index: u32) -> ArgumentType {
    let (entry, about) = (&api::clGetKernelArgInfo::ENTRY, |name: u32| [kernel.word(), index.word(), name.word()]);
    let mut space = [0u32];
    if ask(entry, &about(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER), &mut space).is_none() {
        return ArgumentType::Undisclosed;
    }
    let type_name = text(entry, &about(cl::CL_KERNEL_ARG_TYPE_NAME)).unwrap_or_default();
    match (type_name.as_str(), space[0]) {
        ("sampler_t", _) => ArgumentType::Object(Class::Sampler),
        ("accelerator_intel_t", _) => ArgumentType::Object(Class::Accelerator),
        ("queue_t", _) => ArgumentType::Object(Class::Queue),
        (_, cl::CL_KERNEL_ARG_ADDRESS_CONSTANT) => ArgumentType::Memory(Intent::ReadOnly),
        (name, cl::CL_KERNEL_ARG_ADDRESS_GLOBAL) if name.starts_with("image") && !name.ends_with('*') => {
            let mut access = [0u32];
            ask(entry, &about(cl::CL_KERNEL_ARG_ACCESS_QUALIFIER), &mut access);
            ArgumentType::Memory(match access[0] {
                cl::CL_KERNEL_ARG_ACCESS_READ_ONLY => Intent::ReadOnly,
                cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY => Intent::WriteOnly,
                _ => Intent::Any,
            })
        }
        (_, cl::CL_KERNEL_ARG_ADDRESS_GLOBAL) => {
            let mut qualifiers = [0u64];
            ask(entry, &about(cl::CL_KERNEL_ARG_TYPE_QUALIFIER), &mut qualifiers);
            let is_const = qualifiers[0] & u64::from(cl::CL_KERNEL_ARG_TYPE_CONST) != 0;
            ArgumentType::Memory(if is_const { Intent::Const } else { Intent::Any })
        }
        // Drivers disagree on the address space of images, and programs from SPIR-V may lack type names.
        (name, cl::CL_KERNEL_ARG_ADDRESS_PRIVATE) if name.is_empty() || name.starts_with("image") => {
            ArgumentType::Undisclosed
        }
        _ => ArgumentType::Scalar,
    }
}

pub fn memory_size(memory: Valid) -> u64 {
    value::<usize>(&api::clGetMemObjectInfo::ENTRY, memory, cl::CL_MEM_SIZE).unwrap_or(0) as u64
}

pub fn event_status(event: Valid) -> Option<i32> {
    value(&api::clGetEventInfo::ENTRY, event, cl::CL_EVENT_COMMAND_EXECUTION_STATUS)
}

/// Takes a reference of the layer's own.
pub fn retain_event(Valid(event): Valid) -> bool {
    // SAFETY: the event is valid.
    unsafe { call(&api::clRetainEvent::ENTRY, &[event.word()]) }.is_some_and(is_success)
}

/// # Safety
/// The layer has a reference of its own to the event.
pub unsafe fn release_event(Valid(event): Valid) {
    // SAFETY: the caller's promise.
    unsafe { call(&api::clReleaseEvent::ENTRY, &[event.word()]) };
}

pub fn is_success(status: u64) -> bool {
    status as i32 == cl::CL_SUCCESS
}

/// # Safety
/// The quarantine took this release or free over, and it has not been made.
#[inline]
pub unsafe fn release(deferred: &Deferred) {
    lock::assert_none_held();
    let entry = match deferred.kind {
        Kind::Svm | Kind::Usm => {
            let words = [deferred.context.word(), crate::process::guard::allocation_for_driver(deferred.handle).word()];
            // SAFETY: it is the function that the application called, with its arguments. They all take these
            // two, and the status that some return is left in a register.
            unsafe { api::clSVMFree::ENTRY.forward(deferred.free_function, &words) };
            return;
        }
        Kind::Event => &api::clReleaseEvent::ENTRY,
        Kind::Kernel => &api::clReleaseKernel::ENTRY,
        Kind::Program => &api::clReleaseProgram::ENTRY,
        Kind::Sampler => &api::clReleaseSampler::ENTRY,
        _ => &api::clReleaseMemObject::ENTRY,
    };
    // SAFETY: the application's last reference, which the driver never saw go, keeps the object valid.
    unsafe { entry.forward(entry.first_target(), &[deferred.handle.word()]) };
}
