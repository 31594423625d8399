//! One executable or library as it lies in this process's memory.

use crate::sys::file::path_from_bytes;
use crate::sys::memory::{self, Backing, SMALLEST_PAGE as PAGE};
use rustc_hash::FxBuildHasher;
use std::ffi::CStr;
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::PathBuf;

#[cfg(target_pointer_width = "32")]
use libc::{Elf32_Ehdr as FileHeader, Elf32_Phdr as Segment, Elf32_Sym as Symbol};
#[cfg(target_pointer_width = "64")]
use libc::{Elf64_Ehdr as FileHeader, Elf64_Phdr as Segment, Elf64_Sym as Symbol};

/// The file stays loaded for `'a`.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    bias: usize,
    /// As the dynamic linker has it: maybe relative, and empty for the executable.
    name: &'a CStr,
    segments: &'a [Segment],
    /// Its place in each thread's table of thread-local blocks; 0 if it has none or that is not known.
    locals_index: usize,
}

/// An ELF note without content: the lengths of its name and its content, its type, and its name.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Note([u32; 3], [u8; 8]);

impl Note {
    pub const fn new(padded_name: [u8; 8], name_length: u32, kind: u32) -> Note {
        Note([name_length, 0, kind], padded_name)
    }
}

impl<'a> Image<'a> {
    /// # Safety
    /// `info` comes from the dynamic linker, and the file stays loaded for `'a`.
    pub(super) unsafe fn from_info(info: &libc::dl_phdr_info) -> Image<'a> {
        // SAFETY: passed on from the caller.
        unsafe {
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            Image { bias: info.dlpi_addr as usize, name, segments, locals_index: info.dlpi_tls_modid }
        }
    }

    /// `None` in the rare case that the program headers are not in the first page.
    ///
    /// # Safety
    /// A file is loaded at `start` with this bias, and stays for `'a`.
    pub(super) unsafe fn from_header(start: usize, bias: usize, name: &'a CStr) -> Option<Image<'a>> {
        // SAFETY: only the file's first page is read.
        unsafe {
            let header = &*(start as *const FileHeader);
            let (offset, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
            if !header.e_ident.starts_with(b"\x7fELF") || offset.saturating_add(count * size_of::<Segment>()) > PAGE {
                return None;
            }
            let segments = std::slice::from_raw_parts((start + offset) as *const Segment, count);
            Some(Image { bias, name, segments, locals_index: 0 })
        }
    }

    /// What was added to the file's virtual addresses.
    pub fn bias(&self) -> usize {
        self.bias
    }

    /// Without its folder. It is empty for the executable.
    pub fn file_name(&self) -> &'a [u8] {
        self.name.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// An absolute path, if it can be found out.
    pub fn path(&self) -> PathBuf {
        let name = path_from_bytes(self.name.to_bytes());
        if name.is_absolute() && !name.starts_with("/proc") {
            return name.to_owned();
        }
        // A relative name was relative to a folder that the program may have left since.
        let mapping = memory::mappings().into_iter().flatten().find(|mapping| mapping.range.contains(&self.start()));
        match mapping.map(|mapping| mapping.backing) {
            Some(Backing::File(path)) => path,
            _ if self.name.is_empty() => std::env::current_exe().unwrap_or_default(),
            _ => std::path::absolute(name).unwrap_or_default(),
        }
    }

    pub(super) fn ranges(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.segments.iter().filter(move |segment| segment.p_type == kind).map(|segment| self.range_of(segment))
    }

    pub(super) fn loaded_with(&self, access: u32) -> impl Iterator<Item = Range<usize>> {
        let is_wanted = move |segment: &&Segment| segment.p_type == libc::PT_LOAD && segment.p_flags & access != 0;
        self.segments.iter().filter(is_wanted).map(|segment| self.range_of(segment))
    }

    fn range_of(&self, segment: &Segment) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    }

    pub fn start(&self) -> usize {
        self.ranges(libc::PT_LOAD).next().map_or(self.bias, |range| range.start & !(PAGE - 1))
    }

    /// From its first byte to its last.
    pub fn extent(&self) -> Range<usize> {
        self.start()..self.ranges(libc::PT_LOAD).last().map_or(self.bias, |range| range.end)
    }

    /// Its global variables: the writable data without the dynamic linker's tables at its start.
    pub fn variables(&self) -> impl Iterator<Item = Range<usize>> {
        /// One of them leads to the dynamic linker's records of all modules.
        const RESERVED_WORDS: usize = 3;
        let constants = self.ranges(libc::PT_GNU_RELRO).map(|range| range.end);
        let table = self.table(object::elf::DT_PLTGOT as usize);
        let reserved = table.map(|table| table.as_ptr() as usize + RESERVED_WORDS * size_of::<usize>());
        let ends = [constants.last(), reserved];
        self.loaded_with(libc::PF_W).map(move |range| {
            let inside = ends.into_iter().flatten().filter(|end| (range.start..range.end + PAGE).contains(end));
            inside.max().unwrap_or(range.start).min(range.end)..range.end
        })
    }

    /// Its thread-local index, and the size of its block.
    pub fn thread_locals(&self) -> Option<(usize, usize)> {
        let size = self.ranges(libc::PT_TLS).next()?.len();
        (self.locals_index != 0).then_some((self.locals_index, size))
    }

    /// The file names of the libraries that it is linked with.
    pub fn needed(&self) -> impl Iterator<Item = &'a [u8]> {
        let strings = self.table(object::elf::DT_STRTAB as usize).unwrap_or_default();
        let names = self.dynamic_values(object::elf::DT_NEEDED as usize);
        names.filter_map(move |at| {
            CStr::from_bytes_until_nul(strings.get(at..)?).ok()?.to_bytes().rsplit(|&byte| byte == b'/').next()
        })
    }

    pub fn contains(&self, address: usize) -> bool {
        self.ranges(libc::PT_LOAD).any(|range| range.contains(&address))
    }

    pub fn is_this_code(&self) -> bool {
        self.contains(word as fn(_, _) -> _ as usize)
    }

    /// From `address` to the end of the segment that it is in.
    pub(in crate::sys) fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let range = self.loaded_with(libc::PF_R).find(|range| range.contains(&address))?;
        // SAFETY: the segment is mapped, and callers read only tables that stay as they are after loading.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, range.end - address) })
    }

    pub(in crate::sys) fn segments(&self, kind: u32) -> impl Iterator<Item = &'a [u8]> {
        self.ranges(kind).filter_map(|range| self.bytes_from(range.start)?.get(..range.len()))
    }

    /// The content of the first note with this padded name and this type.
    fn note(&self, wanted_name: &[u8], wanted_kind: u32) -> Option<&'a [u8]> {
        self.segments(libc::PT_NOTE).find_map(|mut notes| {
            loop {
                let (name_size, size, kind) = (word(notes, 0)? as usize, word(notes, 1)? as usize, word(notes, 2)?);
                let (name, rest) = notes[12..].split_at_checked(name_size.next_multiple_of(4))?;
                if kind == wanted_kind && name == wanted_name {
                    return rest.get(..size);
                }
                notes = rest.get(size.next_multiple_of(4)..)?;
            }
        })
    }

    pub fn has_note(&self, Note([_, _, kind], name): Note) -> bool {
        self.note(&name, kind).is_some()
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        self.note(b"GNU\0", object::elf::NT_GNU_BUILD_ID)
    }

    /// Differs between two files that are loaded at one address in turn.
    pub fn fingerprint(&self) -> u64 {
        let sizes = self.segments.iter().fold(0, |sum, segment| FxBuildHasher.hash_one((sum, segment.p_memsz)));
        FxBuildHasher.hash_one((self.name, self.build_id(), sizes))
    }

    pub(super) fn dynamic_values(&self, tag: usize) -> impl Iterator<Item = usize> {
        let (words, _) = self.segments(libc::PT_DYNAMIC).next().unwrap_or_default().as_chunks();
        let entries = words.chunks_exact(2).map(|pair| [pair[0], pair[1]].map(usize::from_ne_bytes));
        entries.filter(move |entry| entry[0] == tag).map(|[_, value]| value)
    }

    /// The table that an entry of the dynamic section points to.
    pub(super) fn table(&self, tag: usize) -> Option<&'a [u8]> {
        let address = self.dynamic_values(tag).next()?;
        // Whether the dynamic linker relocates these entries depends on the architecture.
        self.bytes_from(address).or_else(|| self.bytes_from(address.wrapping_add(self.bias)))
    }

    /// Like `dlsym`, but without its lock and without looking in dependencies.
    pub fn exports(&self, name: &CStr) -> bool {
        self.exported(name).is_some()
    }

    /// The address of a plain function that it [exports](Self::exports).
    pub fn function(&self, name: &CStr) -> Option<usize> {
        let symbol = self.exported(name).filter(|symbol| symbol.st_info & 0xf == object::elf::STT_FUNC)?;
        Some(self.bias.wrapping_add(symbol.st_value as usize))
    }

    fn exported(&self, name: &CStr) -> Option<Symbol> {
        use object::elf::{DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB};
        let (symbols, strings) = (self.table(DT_SYMTAB as usize)?, self.table(DT_STRTAB as usize)?);
        let mut candidates = match self.table(DT_GNU_HASH as usize) {
            Some(table) => hash_chain(table, object::elf::gnu_hash(name.to_bytes()))?,
            None => 0..word(self.table(DT_HASH as usize)?, 1)? as usize,
        };
        candidates.find_map(|index| {
            let symbol = symbol_at(symbols, index)?;
            let named = strings.get(symbol.st_name as usize..)?.starts_with(name.to_bytes_with_nul());
            (named && symbol.st_shndx != 0).then_some(symbol)
        })
    }
}

pub(super) fn symbol_at(symbols: &[u8], index: usize) -> Option<Symbol> {
    let bytes = symbols.chunks_exact(size_of::<Symbol>()).nth(index)?;
    // SAFETY: these are enough bytes, and any value of them is a `Symbol`.
    Some(unsafe { bytes.as_ptr().cast::<Symbol>().read_unaligned() })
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
