//! Executables and libraries as they lie in this process's memory.

use rustc_hash::FxBuildHasher;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::BuildHasher;
use std::ops::Range;

#[cfg(target_pointer_width = "32")]
use libc::{Elf32_Ehdr as FileHeader, Elf32_Phdr as Segment, Elf32_Sym as Symbol};
#[cfg(target_pointer_width = "64")]
use libc::{Elf64_Ehdr as FileHeader, Elf64_Phdr as Segment, Elf64_Sym as Symbol};

/// No page is smaller.
pub const PAGE: usize = 4096;

/// Valid while the file stays loaded, which it does while one of its functions is on this thread's stack.
#[derive(Clone, Copy)]
pub struct Image {
    /// What was added to the file's virtual addresses.
    pub bias: usize,
    /// As the dynamic linker has it: maybe relative, and empty for the executable.
    pub name: &'static CStr,
    segments: &'static [Segment],
}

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
    permanent: Vec<Image>,
    /// `_dl_find_object`, of glibc 2.35 and later, which takes no lock.
    find_object: Option<FindObject>,
}

impl Finder {
    pub fn new() -> Finder {
        // SAFETY: this only reads the auxiliary vector.
        let linker = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
        // The list is in load order, so all up to the dynamic linker itself came with the executable.
        let (mut permanent, mut at_start) = (Vec::new(), true);
        find_loaded(|image| {
            if at_start || image.is_this_code() {
                permanent.push(image);
            }
            at_start &= linker != 0 && image.bias != linker;
            false
        });
        // SAFETY: glibc's function of this name has this signature, and NULL becomes `None`.
        let find_object = unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
            std::mem::transmute::<*mut c_void, Option<FindObject>>(address)
        };
        Finder { permanent, find_object }
    }

    /// The image with this address in it, and its guard unless it is permanent.
    pub fn at(&self, address: usize) -> Option<(Image, Option<Guard>)> {
        if let Some(image) = self.permanent.iter().find(|image| image.contains(address)) {
            return Some((*image, None));
        }
        let image = match self.find_object {
            Some(find) => Image::from_header(find_with(find, address)?),
            None => None,
        };
        let image = image.or_else(|| find_loaded(|image| image.contains(address)))?;
        Some((image, Some(image.guard())))
    }

    pub fn still_loaded(&self, guard: &Guard) -> bool {
        match (self.find_object, guard.mark_offset) {
            (Some(find), Some(offset)) => find_with(find, guard.start).is_some_and(|(start, _)| {
                // SAFETY: a library starts at this address, so its first page is mapped.
                start == guard.start
                    && unsafe { ((start + offset as usize) as *const u64).read_unaligned() } == guard.mark
            }),
            _ => self.at(guard.start).is_some_and(|(_, now)| now == Some(*guard)),
        }
    }
}

fn find_with(find: FindObject, address: usize) -> Option<(usize, *const LinkMap)> {
    let mut found = std::mem::MaybeUninit::<FoundObject>::uninit();
    let found = found.as_mut_ptr();
    // SAFETY: the function takes any address, and sets these members when it returns 0.
    unsafe { (find(address, found) == 0).then(|| ((*found).start, (*found).link_map)) }
}

/// The first loaded image that `wanted` accepts. It runs under a lock of the dynamic linker.
fn find_loaded(mut wanted: impl FnMut(Image) -> bool) -> Option<Image> {
    type Visit<'a> = &'a mut dyn FnMut(Image) -> bool;
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: `info` describes a loaded file, and `visit` is the closure below.
        unsafe {
            let info = &*info;
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            (*visit.cast::<Visit>())(Image { bias: info.dlpi_addr as usize, name, segments }).into()
        }
    }
    let mut found = None;
    let mut visit: Visit = &mut |image| {
        found = wanted(image).then_some(image);
        found.is_some()
    };
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
    found
}

impl Image {
    /// `None` in the rare case that the program headers are not in the first page.
    fn from_header((start, link_map): (usize, *const LinkMap)) -> Option<Image> {
        // SAFETY: the dynamic linker has just described this library, and only its first page is read.
        unsafe {
            let header = &*(start as *const FileHeader);
            let (offset, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
            if !header.e_ident.starts_with(b"\x7fELF") || offset.saturating_add(count * size_of::<Segment>()) > PAGE {
                return None;
            }
            let segments = std::slice::from_raw_parts((start + offset) as *const Segment, count);
            Some(Image { bias: (*link_map).bias, name: CStr::from_ptr((*link_map).name), segments })
        }
    }

    fn ranges(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.segments.iter().filter(move |segment| segment.p_type == kind).map(|segment| {
            let start = self.bias.wrapping_add(segment.p_vaddr as usize);
            start..start + segment.p_memsz as usize
        })
    }

    pub fn start(&self) -> usize {
        self.ranges(libc::PT_LOAD).next().map_or(self.bias, |range| range.start & !(PAGE - 1))
    }

    fn contains(&self, address: usize) -> bool {
        self.ranges(libc::PT_LOAD).any(|range| range.contains(&address))
    }

    pub fn is_this_code(&self) -> bool {
        self.contains(Finder::new as fn() -> Finder as usize)
    }

    /// From `address` to the end of the segment that it is in.
    pub fn bytes_from(&self, address: usize) -> Option<&'static [u8]> {
        let range = self.ranges(libc::PT_LOAD).find(|range| range.contains(&address))?;
        // SAFETY: the segment is mapped, and callers read only tables that stay as they are after loading.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, range.end - address) })
    }

    pub fn segments(&self, kind: u32) -> impl Iterator<Item = &'static [u8]> {
        self.ranges(kind).filter_map(|range| self.bytes_from(range.start)?.get(..range.len()))
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        self.segments(libc::PT_NOTE).find_map(|mut notes| {
            loop {
                let (name_size, size, kind) = (word(notes, 0)? as usize, word(notes, 1)? as usize, word(notes, 2)?);
                let (name, rest) = notes[12..].split_at_checked(name_size.next_multiple_of(4))?;
                if kind == object::elf::NT_GNU_BUILD_ID && name == b"GNU\0" {
                    return rest.get(..size);
                }
                notes = rest.get(size.next_multiple_of(4)..)?;
            }
        })
    }

    /// Differs between two files that are loaded at one address in turn.
    pub fn fingerprint(&self) -> u64 {
        let sizes = self.segments.iter().fold(0, |sum, segment| FxBuildHasher.hash_one((sum, segment.p_memsz)));
        FxBuildHasher.hash_one((self.name, self.build_id(), sizes))
    }

    fn guard(&self) -> Guard {
        let start = self.start();
        let marked = self.build_id().and_then(|id| {
            let offset = (id.as_ptr() as usize).checked_sub(start).filter(|offset| offset + 8 <= PAGE)?;
            Some(Guard { start, mark_offset: Some(offset as u16), mark: u64::from_ne_bytes(*id.first_chunk()?) })
        });
        marked.unwrap_or_else(|| Guard { start, mark_offset: None, mark: self.fingerprint() })
    }

    /// The table that an entry of the dynamic section points to.
    fn table(&self, tag: usize) -> Option<&'static [u8]> {
        let (words, _) = self.segments(libc::PT_DYNAMIC).next()?.as_chunks();
        let mut entries = words.chunks_exact(2).map(|pair| [pair[0], pair[1]].map(usize::from_ne_bytes));
        let [_, address] = entries.find(|entry| entry[0] == tag)?;
        // Whether the dynamic linker relocates these entries depends on the architecture.
        self.bytes_from(address).or_else(|| self.bytes_from(address.wrapping_add(self.bias)))
    }

    /// Like `dlsym`, but without its lock and without looking in dependencies.
    pub fn exports(&self, name: &CStr) -> bool {
        use object::elf::{DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB};
        let search = || {
            let (symbols, strings) = (self.table(DT_SYMTAB as usize)?, self.table(DT_STRTAB as usize)?);
            let mut candidates = match self.table(DT_GNU_HASH as usize) {
                Some(table) => hash_chain(table, object::elf::gnu_hash(name.to_bytes()))?,
                None => 0..word(self.table(DT_HASH as usize)?, 1)? as usize,
            };
            candidates.find_map(|index| {
                let bytes = symbols.chunks_exact(size_of::<Symbol>()).nth(index)?;
                // SAFETY: these are enough bytes, and any value of them is a `Symbol`.
                let symbol = unsafe { bytes.as_ptr().cast::<Symbol>().read_unaligned() };
                let named = strings.get(symbol.st_name as usize..)?.starts_with(name.to_bytes_with_nul());
                (named && symbol.st_shndx != 0).then_some(())
            })
        };
        search().is_some()
    }
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.as_chunks().0.get(index).copied().map(u32::from_ne_bytes)
}

/// The indices of the symbols that a GNU hash table lists for `hash`.
fn hash_chain(table: &[u8], hash: u32) -> Option<Range<usize>> {
    let (bucket_count, first_hashed) = (word(table, 0)? as usize, word(table, 1)? as usize);
    let buckets = 4 + word(table, 2)? as usize * (size_of::<usize>() / 4);
    let first = word(table, buckets + (hash as usize).checked_rem(bucket_count)?)? as usize;
    let chain = buckets + bucket_count + first.checked_sub(first_hashed).filter(|_| first != 0)?;
    let last = (0..).map_while(|link| word(table, chain + link)).position(|hash| hash & 1 == 1)?;
    Some(first..first + last + 1)
}
