//! The switch: a library for `LD_AUDIT` (see rtld-audit(7)) that gives a process a loader with layer support
//! at the moment when it would open one without. Unlike `LD_PRELOAD` and `LD_LIBRARY_PATH` it acts only then,
//! leaves the order of libraries alone, and works however the program finds its loader.
//!
//! It is a crate of its own, which src/build.rs compiles. It runs in every process of a run, so it has no `std`.
#![cfg_attr(switch_library, no_std)]

mod side_effects;
#[cfg(switch_library)]
mod support;
mod system;

#[cfg(not(switch_library))]
use super::support;
use core::ffi::{CStr, c_char, c_long, c_uint};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use support::Support;
use system::{Mapping, SavedVariable};

static REPLACEMENT: SavedVariable = SavedVariable::new();
static NOTES: SavedVariable = SavedVariable::new();
static LAYERS: SavedVariable = SavedVariable::new();
static LAYERS_IN_ENVIRONMENT: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

const LA_ACT_CONSISTENT: c_uint = 0;

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
    dynamic: *const [usize; 2],
}

#[unsafe(no_mangle)]
extern "C" fn la_version(newest: c_uint) -> c_uint {
    REPLACEMENT.save(support::REPLACEMENT_VARIABLE);
    NOTES.save(support::NOTES_VARIABLE);
    LAYERS_IN_ENVIRONMENT.store(LAYERS.save(c"OPENCL_LAYERS"), Relaxed);
    // Nothing here differs between versions, but AArch64 accepts only its newest.
    newest.min(2)
}

/// Called with each name asked for, and with each path that is then tried.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char, _cookie: *mut usize, _origin: c_uint) -> *const c_char {
    // SAFETY: the dynamic linker passes a C string.
    let path = unsafe { CStr::from_ptr(name) };
    if !path.to_bytes().contains(&b'/') || !support::is_loader_name(path.to_bytes()) {
        return name;
    }
    let Some(support) = Mapping::of(path).and_then(|file| Support::of(file.bytes())) else {
        return name;
    };
    if let Some(notes) = NOTES.get() {
        system::append(notes, [&[support as u8], path.to_bytes_with_nul()]);
    }
    REPLACEMENT.get().filter(|_| support == Support::NoLayers).map_or(name, CStr::as_ptr)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(object: &LinkMap, _namespace: c_long, _cookie: *mut usize) -> c_uint {
    // SAFETY: a link map's path is a C string.
    let path = unsafe { CStr::from_ptr(object.path) };
    side_effects::object_is_mapped(object, path);
    if path.to_bytes().ends_with(b"/libclsan.so") {
        mend_layer_list();
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn la_activity(_cookie: *mut usize, activity: c_uint) {
    if activity == LA_ACT_CONSISTENT {
        side_effects::libraries_are_loaded();
    }
}

/// Old loaders split `OPENCL_LAYERS` in place, so that children would get only its first layer. Ours is the
/// last, so the loader is done with the others when it opens ours.
fn mend_layer_list() {
    let Some(whole) = LAYERS.get().map(CStr::to_bytes) else { return };
    // SAFETY: the strings of the initial environment are writable and are never freed.
    let live = unsafe { core::slice::from_raw_parts_mut(LAYERS_IN_ENVIRONMENT.load(Relaxed).cast(), whole.len()) };
    if live.iter().zip(whole).all(|(&now, &before)| now == before || (now, before) == (0, b':')) {
        live.copy_from_slice(whole);
    }
}

#[cfg(switch_library)]
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    system::abort()
}
