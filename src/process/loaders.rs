//! The other libraries in the process that the layer depends on.

use std::ffi::{c_int, c_void};

#[cfg(target_pointer_width = "64")]
type Header = libc::Elf64_Phdr;
#[cfg(target_pointer_width = "32")]
type Header = libc::Elf32_Phdr;

/// Keeps the libraries behind a dispatch table loaded for good: the loader, and the layers below. Our wrappers
/// point into them, and a loader that is closed and opened again must find its objects still known.
pub fn pin(table: &[usize]) {
    // `dladdr` searches a symbol table, so only the functions that are far from a pinned one are looked up.
    let mut pinned: Vec<usize> = Vec::new();
    for &function in table.iter().filter(|&&function| function != 0) {
        if pinned.iter().any(|near| near.abs_diff(function) < 16 * 1024) {
            continue;
        }
        pinned.push(function);
        // SAFETY: `dladdr` fills `info` or fails; the name that it gives belongs to a loaded library, and
        // with RTLD_NOLOAD no code of that library runs.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(function as *const c_void, &mut info) != 0 && !info.dli_fname.is_null() {
                libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
            }
        }
    }
}

/// An ELF note by which copies of the layer know each other, whatever their files are called: the lengths of
/// its name and its content, its type, and its name.
const MARK: [u32; 5] = [6, 0, 1, u32::from_ne_bytes(*b"clsa"), u32::from_ne_bytes(*b"n\0\0\0")];

#[cfg(not(feature = "cli"))]
#[used]
#[unsafe(link_section = ".note.clsan")]
static NOTE: [u32; 5] = MARK;

/// Whether another copy of the layer was loaded before this one, as when it is both installed and named in
/// `OPENCL_LAYERS`. Only the first checks, or each finding would come twice.
pub fn has_earlier_copy() -> bool {
    const OWN: c_int = 1;
    const OTHER: c_int = 2;
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker passes a valid description, with its program headers.
        let (info, headers) = unsafe {
            let info = &*info;
            (info, std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
        };
        let own_offset = (has_earlier_copy as *const () as usize).wrapping_sub(info.dlpi_addr as usize);
        if headers.iter().any(|header| own_offset.wrapping_sub(header.p_vaddr as usize) < header.p_memsz as usize) {
            return OWN;
        }
        let is_loaded = |notes: &&Header| {
            let mut loads =
                headers.iter().filter(|load| load.p_type == libc::PT_LOAD && load.p_flags & libc::PF_R != 0);
            loads.any(|load| {
                load.p_vaddr <= notes.p_vaddr && notes.p_vaddr + notes.p_memsz <= load.p_vaddr + load.p_memsz
            })
        };
        let is_marked = headers.iter().filter(|header| header.p_type == libc::PT_NOTE).filter(is_loaded).any(|notes| {
            let start = info.dlpi_addr.wrapping_add(notes.p_vaddr) as *const u8;
            // SAFETY: the notes lie in a readable segment, which stays loaded during the visit.
            let bytes = unsafe { std::slice::from_raw_parts(start, notes.p_memsz as usize) };
            bytes.as_chunks::<4>().0.windows(MARK.len()).any(|words| words == MARK.map(u32::to_ne_bytes))
        });
        if is_marked { OTHER } else { 0 }
    }
    // SAFETY: `visit` has the type that is asked for, and uses no data pointer.
    unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) == OTHER }
}
