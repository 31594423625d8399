//! The executable and the libraries that are loaded in this process.

mod finder;
mod image;
mod imports;

pub use finder::{Finder, Guard};
pub use image::{Image, Note};

use std::ffi::{CStr, c_int, c_void};

/// Puts a [`Note`] into this library's file.
#[cfg(not(feature = "cli"))]
macro_rules! embed_note {
    ($section:literal, $note:expr) => {
        #[used]
        #[unsafe(link_section = $section)]
        static NOTE: $crate::sys::modules::Note = $note;
    };
}
#[cfg(not(feature = "cli"))]
pub(crate) use embed_note;

/// Visits the modules in load order until `visit` gives a result. It runs under a lock of the dynamic linker.
pub fn find_map<T>(mut visit: impl FnMut(Image) -> Option<T>) -> Option<T> {
    // SAFETY: the lock keeps each image loaded during its visit, and the closure's type lets none leave it.
    unsafe { find_map_unbounded(&mut visit) }
}

/// # Safety
/// An image that is used after its visit stays loaded for that long.
unsafe fn find_map_unbounded<'a, T>(mut visit: impl FnMut(Image<'a>) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: `info` describes a loaded file, and `visit` is the closure below.
        unsafe { (*visit.cast::<Visit>())(&*info).into() }
    }
    let mut found = None;
    let mut visit: Visit = &mut |info| {
        // SAFETY: passed on from the caller.
        found = visit(unsafe { Image::from_info(info) });
        found.is_some()
    };
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
    found
}

/// How many modules have been loaded, and how many unloaded.
pub fn loads_and_unloads() -> (u64, u64) {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, loads: *mut c_void) -> c_int {
        // SAFETY: `info` comes from the dynamic linker, and `loads` is the local below.
        unsafe { loads.cast::<(u64, u64)>().write(((*info).dlpi_adds, (*info).dlpi_subs)) };
        1
    }
    let mut loads = (0u64, 0u64);
    // SAFETY: the local outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut loads).cast()) };
    loads
}

/// What the process's global scope has under this name.
///
/// # Safety
/// `T` is `usize`, or the type of that function.
pub unsafe fn symbol<T: Copy>(name: &CStr) -> Option<T> {
    // SAFETY: the name is a C string, and the caller vouches for `T`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            // The program must not find our failure in its next `dlerror`.
            libc::dlerror();
            return None;
        }
        Some(std::mem::transmute_copy(&address))
    }
}

/// Makes `dlclose` leave the library that has this address, if any, loaded.
pub fn keep_loaded(address: usize) {
    // SAFETY: `dladdr` fills `info` or fails; the name that it gives belongs to a loaded library, and
    // with RTLD_NOLOAD no code of that library runs.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address as *const c_void, &mut info) != 0 && !info.dli_fname.is_null() {
            libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}
