//! What the switch library and the command agree on. It uses only `core`.

use core::ffi::{CStr, c_void};

/// The loader that replaces those without layer support.
pub const REPLACEMENT_VARIABLE: &CStr = c"CLSAN_SWITCH_TO";
/// A file that gets a note for each OpenCL library that a process opens: its [`Support`], its path and a NUL.
pub const NOTES_VARIABLE: &CStr = c"CLSAN_SWITCH_NOTES";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Support {
    Layers = b'L',
    /// An ICD loader that ignores layers, like the CUDA toolkit's.
    NoLayers = b'N',
    /// A driver or a tool under the loader's name. Replacing it would change what the program runs on.
    NotALoader = b'D',
}

impl Support {
    /// Judged by the strings that a loader cannot do without. `None` if the dynamic linker would skip the file.
    pub fn of(library: &[u8]) -> Option<Support> {
        let has = |text: &str| contains(library, text.as_bytes());
        is_native(library).then(|| match has("OCL_ICD_VENDORS") || has("OpenCL/vendors") {
            true if has("OPENCL_LAYERS") && has("clGetLayerInfo") => Support::Layers,
            true => Support::NoLayers,
            false => Support::NotALoader,
        })
    }
}

/// Wheels rename their copy to `libOpenCL-HASH.so`.
pub fn is_loader_name(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    name.starts_with(b"libOpenCL.so") || name.starts_with(b"libOpenCL-")
}

/// An ELF file of the same class, byte order and machine as the one that holds this code.
pub fn is_native(file: &[u8]) -> bool {
    unsafe extern "C" {
        /// The linker puts this at the ELF header.
        safe static __ehdr_start: [u8; 20];
    }
    file.get(..6) == __ehdr_start.get(..6) && file.get(18..20) == __ehdr_start.get(18..20)
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    unsafe extern "C" {
        fn memmem(bytes: *const c_void, length: usize, part: *const c_void, part_length: usize) -> *mut c_void;
    }
    // SAFETY: each pointer comes with its slice's length.
    !unsafe { memmem(bytes.as_ptr().cast(), bytes.len(), part.as_ptr().cast(), part.len()) }.is_null()
}
