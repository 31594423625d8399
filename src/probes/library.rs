//! Finds OpenCL's functions in a loader, or in a vendor's library with no loader in between.

use crate::sys::isolate::SYSTEM_LOADER;
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;

/// Any OpenCL object.
pub type Handle = *mut c_void;

/// Stands in the first slot of a driver that follows `cl_khr_icd` 2.0.
const ICD2_TAG: usize = if usize::BITS == 64 { 0x4F50_454E_434C_3331_u64 as usize } else { 0x434C_3331 };

type ByName = unsafe extern "C" fn(*const c_char) -> *const c_void;
type ByPlatformAndName = unsafe extern "C" fn(Handle, *const c_char) -> *const c_void;
type ListPlatforms = unsafe extern "C" fn(cl_uint, *mut Handle, *mut cl_uint) -> cl_int;

pub struct Library {
    file: libloading::Library,
    is_driver: bool,
    pub platforms: Vec<Handle>,
}

/// The functions of one platform.
#[derive(Clone, Copy)]
pub struct Api {
    library: &'static Library,
    pub platform: Handle,
}

impl Library {
    /// Never unloaded, as drivers leave threads behind.
    pub fn open(path: Option<&Path>) -> Result<&'static Library, String> {
        // SAFETY: running this library's code is the purpose, and this process exists only for that.
        let file = unsafe { libloading::Library::new(path.unwrap_or(Path::new(SYSTEM_LOADER))) };
        let file = file.map_err(|error| match path {
            Some(_) => error.to_string(),
            None => {
                format!("{error}; install an ICD loader (Debian: ocl-icd-libopencl1), or name a driver with --library")
            }
        })?;
        let library = Box::leak(Box::new(Library { file, is_driver: false, platforms: Vec::new() }));
        let as_driver = path.and_then(|_| library.extension("clIcdGetPlatformIDsKHR"));
        library.is_driver = as_driver.is_some();
        let list: ListPlatforms = as_driver
            .or_else(|| library.exported("clGetPlatformIDs"))
            .ok_or("it is neither an OpenCL driver nor a loader")?;
        let mut count = 0;
        // SAFETY: each call gets the room that it is told of. A failure leaves the count at 0.
        unsafe {
            list(0, null_mut(), &mut count);
            library.platforms = vec![null_mut(); count as usize];
            if count > 0 && list(count, library.platforms.as_mut_ptr(), null_mut()) != CL_SUCCESS {
                return Err("it fails to list its platforms".into());
            }
        }
        Ok(library)
    }

    pub fn api(&'static self, platform: usize) -> Option<Api> {
        Some(Api { library: self, platform: *self.platforms.get(platform)? })
    }

    fn exported<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: callers ask for the type that OpenCL gives this name.
        unsafe { self.file.get::<F>(name.as_bytes()) }.ok().map(|symbol| *symbol)
    }

    fn extension<F: Copy>(&self, name: &str) -> Option<F> {
        let look_up: ByName = self.exported("clGetExtensionFunctionAddress")?;
        // SAFETY: the name is terminated, and callers ask for the type that OpenCL gives it.
        unsafe { function(look_up(CString::new(name).ok()?.as_ptr())) }
    }
}

impl Api {
    /// `offset` is the function's place in the dispatch table, and `_field` only gives its type.
    pub fn core<F: Copy>(self, name: &str, offset: usize, _field: fn(&cl_icd_dispatch) -> Option<F>) -> Option<F> {
        if !self.library.is_driver {
            return self.library.exported(name);
        }
        // SAFETY: a driver's objects start with their table, and probes ask only for the functions of its version.
        unsafe {
            let table = *self.platform.cast::<*const *const c_void>();
            if *table as usize != ICD2_TAG {
                return function(*table.byte_add(offset));
            }
            let look_up: ByPlatformAndName = self.library.extension("clIcdGetFunctionAddressForPlatformKHR")?;
            function(look_up(self.platform, CString::new(name).ok()?.as_ptr()))
        }
    }

    pub fn extension<F: Copy>(self, name: &str) -> Option<F> {
        let look_up = find!(self, clGetExtensionFunctionAddressForPlatform)?;
        // SAFETY: the name is terminated, and callers ask for the type that the extension gives it.
        unsafe { function(look_up(self.platform, CString::new(name).ok()?.as_ptr())) }
    }
}

/// # Safety
/// `address` must be NULL or a function of type `F`.
unsafe fn function<F: Copy>(address: *const c_void) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<*const c_void>()) };
    // SAFETY: the caller vouches for the type.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}
