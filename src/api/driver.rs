//! The layer's own calls to the driver. They go through the first loader's table, and take only handles that
//! the call in progress vouches for.

use super::dispatch as api;
use super::entry::Entry;
use super::types::{Text, Word};
use crate::graph::{ArgumentType, Class, ContextTraits, Deferred, Handle};
use crate::process::thread::Thread;
use crate::record::write::undisturbed;
use crate::rules::Kind;
use opencl_sys as cl;
use std::ffi::CStr;
use std::sync::atomic::Ordering::Acquire;

/// # Safety
/// `words` are valid arguments for `entry`.
pub unsafe fn call(entry: &Entry, words: &[u64]) -> Option<u64> {
    let target = entry.targets[0].load(Acquire);
    // SAFETY: the target came from the entry's own slot, and the arguments are the caller's promise.
    (target != 0).then(|| undisturbed(|| Thread::on_own_behalf(|| unsafe { (entry.forward)(target, words) })))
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

pub fn value<T: Copy + Default>(entry: &Entry, handle: Handle, name: u32) -> Option<T> {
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
    handles.truncate(if status.map(i32::from_word) == Some(cl::CL_SUCCESS) { count as usize } else { 0 });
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
pub fn platform_with(name: Text, function: usize) -> Option<Handle> {
    let look_up = &api::clGetExtensionFunctionAddressForPlatform::ENTRY;
    enumerate(&api::clGetPlatformIDs::ENTRY, &[]).into_iter().find(|&platform| {
        // SAFETY: the name is the application's string, and the platform has this call.
        platform_version(platform) >= Some((1, 2))
            && unsafe { call(look_up, &[platform.word(), name.word()]) } == Some(function.word())
    })
}

/// An extension function of the platform of `context`, or 0.
pub fn function(context: Handle, name: &CStr) -> usize {
    let look_up = &api::clGetExtensionFunctionAddressForPlatform::ENTRY;
    // SAFETY: the name is a string, and a platform that has given us one such function has this call.
    let found = platform_of(&devices_of(context))
        .and_then(|platform| unsafe { call(look_up, &[platform.word(), name.as_ptr() as u64]) });
    found.map_or(0, usize::from_word)
}

fn devices_of(context: Handle) -> Vec<Handle> {
    list(&api::clGetContextInfo::ENTRY, &[context.word(), cl::CL_CONTEXT_DEVICES.word()], 0).unwrap_or_default()
}

fn platform_of(devices: &[Handle]) -> Option<Handle> {
    value(&api::clGetDeviceInfo::ENTRY, *devices.first()?, cl::CL_DEVICE_PLATFORM)
}

pub fn extension_version(platform: Handle, extension: &str) -> Option<u32> {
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

pub fn context_facts(context: Handle) -> ContextFacts {
    let (devices, device_info) = (devices_of(context), &api::clGetDeviceInfo::ENTRY);
    let version = platform_of(&devices).and_then(platform_version).unwrap_or_default();
    let has_system_svm = |&device: &Handle| {
        let svm = value::<u64>(device_info, device, cl::CL_DEVICE_SVM_CAPABILITIES).unwrap_or(0);
        let usm = value::<u64>(device_info, device, cl::CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL).unwrap_or(0);
        svm & cl::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0 || usm != 0
    };
    let traits = ContextTraits {
        describes_arguments: version >= (1, 2),
        system_svm: version >= (2, 0) && devices.iter().any(has_system_svm),
    };
    ContextFacts { devices, traits, version }
}

pub fn kernel_name(kernel: Handle) -> String {
    text(&api::clGetKernelInfo::ENTRY, &[kernel.word(), cl::CL_KERNEL_FUNCTION_NAME.word()]).unwrap_or_default()
}

#[cold]
pub fn argument_type(kernel: Handle, index: u32) -> ArgumentType {
    let (entry, about) = (&api::clGetKernelArgInfo::ENTRY, |name: u32| [kernel.word(), index.word(), name.word()]);
    let mut space = [0u32];
    if ask(entry, &about(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER), &mut space).is_none() {
        return ArgumentType::Undisclosed;
    }
    let type_name = text(entry, &about(cl::CL_KERNEL_ARG_TYPE_NAME)).unwrap_or_default();
    match (type_name.as_str(), space[0]) {
        ("sampler_t", _) => ArgumentType::Object(Class::Sampler),
        ("queue_t", _) => ArgumentType::Object(Class::Queue),
        (_, cl::CL_KERNEL_ARG_ADDRESS_GLOBAL | cl::CL_KERNEL_ARG_ADDRESS_CONSTANT) => {
            ArgumentType::Object(Class::Memory)
        }
        // Drivers disagree on the address space of images, and programs from SPIR-V may lack type names.
        (name, cl::CL_KERNEL_ARG_ADDRESS_PRIVATE) if name.is_empty() || name.starts_with("image") => {
            ArgumentType::Undisclosed
        }
        _ => ArgumentType::Scalar,
    }
}

pub fn memory_size(memory: Handle) -> u64 {
    value::<usize>(&api::clGetMemObjectInfo::ENTRY, memory, cl::CL_MEM_SIZE).unwrap_or(0) as u64
}

pub fn event_status(event: Handle) -> Option<i32> {
    value(&api::clGetEventInfo::ENTRY, event, cl::CL_EVENT_COMMAND_EXECUTION_STATUS)
}

pub fn retain_event(event: Handle) -> bool {
    // SAFETY: the call in progress vouches for the event.
    unsafe { call(&api::clRetainEvent::ENTRY, &[event.word()]) }.map(i32::from_word) == Some(cl::CL_SUCCESS)
}

/// Gives up a reference of the layer's own.
pub fn release_event(event: Handle) {
    // SAFETY: that reference keeps the event valid.
    unsafe { call(&api::clReleaseEvent::ENTRY, &[event.word()]) };
}

/// Makes a release or a free that the quarantine took over.
#[inline(always)]
pub fn release(deferred: &Deferred) {
    let entry = match deferred.kind {
        Kind::Svm | Kind::Usm => {
            type Free = unsafe extern "C-unwind" fn(Handle, usize);
            // SAFETY: it is the function that the application called, with its arguments. They all take these
            // two, and the status that some return is left in a register.
            return unsafe { std::mem::transmute::<usize, Free>(deferred.free)(deferred.context, deferred.handle) };
        }
        Kind::Event => &api::clReleaseEvent::ENTRY,
        Kind::Kernel => &api::clReleaseKernel::ENTRY,
        Kind::Program => &api::clReleaseProgram::ENTRY,
        Kind::Sampler => &api::clReleaseSampler::ENTRY,
        _ => &api::clReleaseMemObject::ENTRY,
    };
    // SAFETY: the application's last reference, which the driver never saw go, keeps the object valid.
    unsafe { (entry.forward)(entry.targets[0].load(Acquire), &[deferred.handle.word()]) };
}
