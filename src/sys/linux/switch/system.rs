//! The little that the switch needs from the C library, of which an audit library gets a copy of its own.

use core::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

#[link(name = "c")]
unsafe extern "C" {
    #[cfg(switch_library)]
    pub safe fn abort() -> !;
    pub safe fn getauxval(kind: c_ulong) -> c_ulong;
    pub fn asprintf(text: *mut *mut c_char, format: *const c_char, ...) -> c_int;
    pub fn execv(path: *const c_char, arguments: *const *const c_char) -> c_int;
    pub fn getenv(name: *const c_char) -> *mut c_char;
    pub fn realpath(path: *const c_char, resolved: *mut c_char) -> *mut c_char;
    pub fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int;
    pub fn strstr(text: *const c_char, part: *const c_char) -> *mut c_char;
    pub fn strtoul(text: *const c_char, end: *mut *mut c_char, base: c_int) -> c_ulong;
    fn close(file: c_int) -> c_int;
    fn lseek(file: c_int, offset: c_long, from: c_int) -> c_long;
    fn mmap(at: *mut c_void, length: usize, access: c_int, flags: c_int, file: c_int, offset: c_long) -> *mut c_void;
    fn munmap(at: *mut c_void, length: usize) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn strdup(text: *const c_char) -> *mut c_char;
    fn writev(file: c_int, parts: *const [usize; 2], count: c_int) -> isize;
}

const O_WRONLY: c_int = 0o1;
const O_APPEND: c_int = 0o2000;
const O_CLOEXEC: c_int = 0o2000000;
const SEEK_END: c_int = 2;
const PROT_READ: c_int = 1;
const MAP_PRIVATE: c_int = 2;

/// A copy of an environment variable, as programs overwrite their environment to set their title.
pub struct SavedVariable(AtomicPtr<c_char>);

impl SavedVariable {
    pub const fn new() -> SavedVariable {
        SavedVariable(AtomicPtr::new(null_mut()))
    }

    /// Returns where the value is in the environment.
    pub fn save(&self, name: &CStr) -> *mut c_char {
        // SAFETY: `getenv` gives NULL or a C string.
        unsafe {
            let value = getenv(name.as_ptr());
            if !value.is_null() {
                self.0.store(strdup(value), Relaxed);
            }
            value
        }
    }

    pub fn get(&self) -> Option<&CStr> {
        let value = self.0.load(Relaxed);
        // SAFETY: the copy is never freed.
        (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) })
    }
}

pub struct Mapping {
    start: *mut c_void,
    length: usize,
}

impl Mapping {
    pub fn of(path: &CStr) -> Option<Mapping> {
        // SAFETY: the descriptor is this function's own, and the kernel picks the address.
        unsafe {
            let file = Some(open(path.as_ptr(), O_CLOEXEC)).filter(|&file| file >= 0)?;
            let length = lseek(file, 0, SEEK_END) as usize;
            let start = mmap(null_mut(), length, PROT_READ, MAP_PRIVATE, file, 0);
            close(file);
            (start as isize != -1).then(|| Mapping { start, length })
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is readable until it is dropped.
        unsafe { core::slice::from_raw_parts(self.start.cast(), self.length) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        unsafe { munmap(self.start, self.length) };
    }
}

/// In one write, as other processes append to the same file.
pub fn append(path: &CStr, parts: [&[u8]; 2]) {
    let parts = parts.map(|part| [part.as_ptr() as usize, part.len()]);
    // SAFETY: each pair has the layout of an `iovec`, and the descriptor is this function's own.
    unsafe {
        let file = open(path.as_ptr(), O_WRONLY | O_APPEND | O_CLOEXEC);
        if file >= 0 {
            writev(file, parts.as_ptr(), 2);
            close(file);
        }
    }
}
