//! From an address to the module that has it, if possible without a lock.

use super::{Image, find_map_unbounded, symbol};
use crate::sys::memory::SMALLEST_PAGE as PAGE;
use std::ffi::{CStr, c_char, c_int};

/// Tells whether a library that `dlclose` could unload is still the one at its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Guard {
    start: usize,
    /// The offset of the build id, if it is in the first page.
    mark_offset: Option<u16>,
    /// The start of that build id, or else the fingerprint.
    mark: u64,
}

/// glibc's `struct dl_find_object`, with room for the members that differ between architectures.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    rest: [u64; 12],
}

#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;

pub struct Finder {
    /// What cannot be unloaded.
    permanent: Vec<Image<'static>>,
    /// `_dl_find_object`, of glibc 2.35 and later, which takes no lock.
    find_object: Option<FindObject>,
}

impl Finder {
    pub fn new() -> Finder {
        // SAFETY: this only reads the auxiliary vector.
        let linker = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
        // The list is in load order, so all up to the dynamic linker itself came with the executable.
        let (mut permanent, mut at_start) = (Vec::new(), true);
        let keep = |image: Image<'static>| {
            if at_start || image.is_this_code() {
                permanent.push(image);
            }
            at_start &= linker != 0 && image.bias() != linker;
            None::<()>
        };
        // SAFETY: only images that are never unloaded are kept.
        unsafe { find_map_unbounded(keep) };
        // SAFETY: glibc's function of this name has this signature.
        let find_object = unsafe { symbol(c"_dl_find_object") };
        Finder { permanent, find_object }
    }

    /// The image with this address in it, and its guard unless it is permanent.
    ///
    /// # Safety
    /// No library at this address is unloaded during `'a`, as when it is a return address of this thread.
    pub unsafe fn at<'a>(&self, address: usize) -> Option<(Image<'a>, Option<Guard>)> {
        if let Some(image) = self.permanent.iter().find(|image| image.contains(address)) {
            return Some((*image, None));
        }
        let mut image = None;
        if let Some(find) = self.find_object {
            let (start, link_map) = find_with(find, address)?;
            // SAFETY: the dynamic linker has just described this library, and the caller says that it stays.
            image = unsafe { Image::from_header(start, (*link_map).bias, CStr::from_ptr((*link_map).name)) };
        }
        // SAFETY: as above.
        let image =
            image.or_else(|| unsafe { find_map_unbounded(|image| image.contains(address).then_some(image)) })?;
        Some((image, Some(Guard::of(&image))))
    }

    pub fn still_loaded(&self, guard: &Guard) -> bool {
        let (Some(find), Some(offset)) = (self.find_object, guard.mark_offset) else {
            // SAFETY: the image is not kept.
            return unsafe { self.at(guard.start) }.is_some_and(|(_, now)| now == Some(*guard));
        };
        if find_with(find, guard.start).is_none_or(|(start, _)| start != guard.start) {
            return false;
        }
        // SAFETY: a library starts at this address, so its first page is mapped.
        unsafe { ((guard.start + offset as usize) as *const u64).read_unaligned() == guard.mark }
    }
}

impl Guard {
    fn of(image: &Image) -> Guard {
        let start = image.start();
        let marked = image.build_id().and_then(|id| {
            let offset = (id.as_ptr() as usize).checked_sub(start).filter(|offset| offset + 8 <= PAGE)?;
            Some(Guard { start, mark_offset: Some(offset as u16), mark: u64::from_ne_bytes(*id.first_chunk()?) })
        });
        marked.unwrap_or_else(|| Guard { start, mark_offset: None, mark: image.fingerprint() })
    }
}

fn find_with(find: FindObject, address: usize) -> Option<(usize, *const LinkMap)> {
    let mut found = std::mem::MaybeUninit::<FoundObject>::uninit();
    let found = found.as_mut_ptr();
    // SAFETY: the function takes any address, and sets these members when it returns 0.
    unsafe { (find(address, found) == 0).then(|| ((*found).start, (*found).link_map)) }
}
