//! The words of a module in which the dynamic linker stores the addresses of other modules' functions.

use super::Image;
use super::image::symbol_at;
use crate::sys::{cpu, memory};
use object::elf::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_STRTAB, DT_SYMTAB};
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

const WORD: usize = size_of::<usize>();
/// The place, the symbol with the type, and the addend.
const RELOCATION: usize = 3 * WORD;

pub struct Import<'a> {
    /// The string table from the function's name on.
    name: &'a [u8],
    word: &'a AtomicUsize,
    /// It may be filled in only by the first call.
    may_be_lazy: bool,
}

impl Import<'_> {
    pub fn is_of(&self, name: &CStr) -> bool {
        self.name.starts_with(name.to_bytes_with_nul())
    }

    pub fn target(&self) -> usize {
        self.word.load(SeqCst)
    }
}

impl<'a> Image<'a> {
    /// Those of the functions that it does not define itself.
    pub fn imports(&self) -> impl Iterator<Item = Import<'a>> {
        let value = |tag: i64| self.dynamic_values(tag as usize).next().unwrap_or(0);
        let table = |tag: i64| self.table(tag as usize).unwrap_or_default();
        // The relative ones come first, and are nearly all.
        let data = table(DT_RELA).get(value(DT_RELACOUNT) * RELOCATION..value(DT_RELASZ)).unwrap_or_default();
        let calls = table(DT_JMPREL).get(..value(DT_PLTRELSZ)).unwrap_or_default();
        let (symbols, strings) = (table(DT_SYMTAB), table(DT_STRTAB));
        let writable: Vec<_> = self.loaded_with(libc::PF_W).collect();
        data.chunks_exact(RELOCATION).chain(calls.chunks_exact(RELOCATION)).filter_map(move |relocation| {
            let [place, info, addend] = [0, 1, 2].map(|nth| usize::from_ne_bytes(relocation.as_chunks().0[nth]));
            let kind = cpu::ADDRESS_RELOCATIONS.iter().position(|&kind| kind == info as u32)?;
            let symbol = symbol_at(symbols, (info as u64 >> 32) as usize)
                .filter(|symbol| symbol.st_shndx == 0 && addend == 0)?;
            let place = self.bias().wrapping_add(place);
            (place.is_multiple_of(WORD) && writable.iter().any(|segment| segment.contains(&place))).then_some(())?;
            // SAFETY: the word is aligned, and in a segment that stays mapped for `'a`.
            let word = unsafe { AtomicUsize::from_ptr(place as *mut usize) };
            Some(Import { name: strings.get(symbol.st_name as usize..)?, word, may_be_lazy: kind == 0 })
        })
    }

    /// Whether the import still leads to the dynamic linker, which has yet to look for the function.
    pub fn is_unresolved(&self, import: &Import) -> bool {
        import.may_be_lazy && self.contains(import.target())
    }

    /// The pages that the dynamic linker makes read-only once it has filled them.
    fn sealed_pages(&self) -> Range<usize> {
        let mask = !(memory::page_size() - 1);
        self.ranges(libc::PT_GNU_RELRO).next().map_or(0..0, |range| range.start & mask..range.end & mask)
    }

    /// Whether another thread's `dlopen` may still be filling in its imports.
    pub fn is_being_linked(&self) -> bool {
        let sealed = self.sealed_pages();
        !sealed.is_empty() && memory::is_writable(sealed.start)
    }

    /// Does nothing if the import no longer leads to `from`. Returns false if the system forbids the change.
    ///
    /// # Safety
    /// `to` can stand in for the function for good, the module is not being linked, and no other thread is in here.
    pub unsafe fn redirect(&self, import: &Import, from: usize, to: usize) -> bool {
        let (place, page) = (import.word.as_ptr() as usize, memory::page_size());
        let is_sealed = self.sealed_pages().contains(&place);
        // SAFETY: the page is the module's, and ends as it was.
        let protect = |access| unsafe { libc::mprotect((place & !(page - 1)) as *mut c_void, page, access) == 0 };
        let is_open = if is_sealed { protect(libc::PROT_READ | libc::PROT_WRITE) } else { memory::is_writable(place) };
        if is_open {
            let _ = import.word.compare_exchange(from, to, SeqCst, SeqCst);
        }
        is_open && (!is_sealed || protect(libc::PROT_READ))
    }
}
