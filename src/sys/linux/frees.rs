//! Sees the program free heap blocks and unmap pages, and can put that off.

use super::memory::page_size;
use super::redirect::{self, Definition, Original};
use super::thread::keeping_errno;
use std::ffi::{CStr, c_int};
use std::mem::transmute;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub struct Free {
    pub call: &'static &'static str,
    pub range: Range<usize>,
    /// A watcher that keeps a copy puts the free off until it drops that. `None` if it cannot be put off.
    pub hold: Option<Arc<Hold>>,
}

/// The first two run in every free of the process.
pub trait Watcher {
    fn is_watching() -> bool;
    fn may_care_about(block: Range<usize>) -> bool;
    /// Returns whether it has kept the hold.
    fn freeing(free: &Free) -> bool;
}

/// What cannot be seen.
pub enum Blindness {
    /// The executable has its own `free`, and does not import it.
    OwnAllocator,
    /// The allocator does not tell the sizes of its blocks.
    NoSizes,
}

/// A free that is made when this is dropped.
#[derive(Default)]
pub struct Hold(OnceLock<(Postponed, usize)>);

enum Postponed {
    Block(Release, [usize; 3]),
    /// They are in `HELD_PAGES` with this number, unless the program has needed their place since.
    Pages(usize),
}

/// All forms of `free` and `delete` take the block first, and at most two more words.
type Release = unsafe extern "C" fn(usize, usize, usize);
type NumberedRanges = Vec<(usize, Range<usize>)>;
type Measure = unsafe extern "C" fn(usize) -> usize;

const RELEASES: [(&CStr, &str); 17] = [
    (c"free", "free"),
    (c"free_sized", "free"),
    (c"free_aligned_sized", "free"),
    (c"sdallocx", "free"),
    (c"mi_free", "free"),
    (c"_ZdlPv", "delete"),
    (c"_ZdlPvm", "delete"),
    (c"_ZdlPvSt11align_val_t", "delete"),
    (c"_ZdlPvmSt11align_val_t", "delete"),
    (c"_ZdlPvRKSt9nothrow_t", "delete"),
    (c"_ZdlPvSt11align_val_tRKSt9nothrow_t", "delete"),
    (c"_ZdaPv", "delete[]"),
    (c"_ZdaPvm", "delete[]"),
    (c"_ZdaPvSt11align_val_t", "delete[]"),
    (c"_ZdaPvmSt11align_val_t", "delete[]"),
    (c"_ZdaPvRKSt9nothrow_t", "delete[]"),
    (c"_ZdaPvSt11align_val_tRKSt9nothrow_t", "delete[]"),
];

static ORIGINAL_RELEASES: [Original; RELEASES.len()] = {
    let (mut originals, mut nth) = ([const { Original::named(c"") }; RELEASES.len()], 0);
    while nth < RELEASES.len() {
        originals[nth].name = RELEASES[nth].0;
        nth += 1;
    }
    originals
};
static REALLOC: Original = Original::named(c"realloc");
static REALLOCARRAY: Original = Original::named(c"reallocarray");
static MUNMAP: Original = Original::named(c"munmap");
static MMAP: [Original; 2] = [Original::named(c"mmap"), Original::named(c"mmap64")];

static MEASURE: AtomicUsize = AtomicUsize::new(0);
/// A sanitizer's test of a pointer. Asking it for the size of a bad one would change its report.
static SANITIZER: OnceLock<(unsafe extern "C" fn(usize) -> c_int, Measure)> = OnceLock::new();
static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);
static HELD_PAGES: Mutex<NumberedRanges> = Mutex::new(Vec::new());
/// The process that has put an unmap off, or 0. A forked child may find `HELD_PAGES` locked for good.
static HOLDER: AtomicU32 = AtomicU32::new(0);

/// Comes once, after [`redirect::start`].
pub fn watch<W: Watcher>() -> Option<Blindness> {
    macro_rules! each {
        ($($nth:literal)*) => { [$(release::<W, $nth> as Release),*] };
    }
    let releases: [Release; RELEASES.len()] = each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    let allocator = redirect::definition(c"free")?;
    // Only its blocks can be measured. Another module's `delete` leads to `free`, or to a pool that we do not know.
    let its = |name| redirect::definition(name).filter(|other| other.module == allocator.module);
    let address = |definition: Definition| definition.address;
    let sanitizer = its(c"__sanitizer_get_ownership").zip(its(c"__sanitizer_get_allocated_size"));
    let measure = its(c"malloc_usable_size").map(address);
    // SAFETY: the functions of these names have these types, and each hook ends in its original.
    unsafe {
        if let Some((owns, size)) = sanitizer {
            let _ = SANITIZER
                .set(transmute::<[usize; 2], (unsafe extern "C" fn(_) -> _, Measure)>([owns, size].map(address)));
        }
        let measure = if SANITIZER.get().is_some() { Some(measure_if_owned as *const () as usize) } else { measure };
        MEASURE.store(measure.unwrap_or(first_byte as *const () as usize), Relaxed);
        for (original, hook) in
            ORIGINAL_RELEASES.iter().zip(releases).filter(|(original, _)| its(original.name).is_some())
        {
            redirect::add(original, hook as usize);
        }
        if its(c"realloc").is_some() {
            redirect::add(&REALLOC, realloc::<W> as *const () as usize);
            redirect::add(&REALLOCARRAY, reallocarray::<W> as *const () as usize);
        }
        redirect::add(&MUNMAP, munmap::<W> as *const () as usize);
        redirect::add(&MMAP[0], mmap::<0> as *const () as usize);
        redirect::add(&MMAP[1], mmap::<1> as *const () as usize);
        match its(c"__sanitizer_install_malloc_and_free_hooks").filter(|_| allocator.is_in_executable) {
            Some(install) => {
                type Install = unsafe extern "C" fn(extern "C" fn(usize, usize), extern "C" fn(usize)) -> c_int;
                extern "C" fn allocated(_: usize, _: usize) {}
                let is_installed = transmute::<usize, Install>(install.address)(allocated, sanitizer_frees::<W>) != 0;
                (!is_installed).then_some(Blindness::OwnAllocator)
            }
            None if allocator.is_in_executable => Some(Blindness::OwnAllocator),
            None => measure.is_none().then_some(Blindness::NoSizes),
        }
    }
}

/// The size of all that is put off.
pub fn held_bytes() -> usize {
    HELD_BYTES.load(Relaxed)
}

extern "C" fn first_byte(_: usize) -> usize {
    1
}

extern "C" fn measure_if_owned(block: usize) -> usize {
    // SAFETY: the first takes any pointer, and the second those that the first accepts.
    SANITIZER.get().map_or(0, |(owns, size)| unsafe { if owns(block) != 0 { size(block) } else { 0 } })
}

/// The block's addresses, if the watcher may care about them.
///
/// # Safety
/// `block` is NULL or one that the program is freeing.
#[inline(always)]
unsafe fn watched<W: Watcher>(block: usize) -> Option<Range<usize>> {
    (block != 0 && W::is_watching()).then_some(())?;
    // SAFETY: it is the function of the block's allocator.
    let end = block.wrapping_add(unsafe { transmute::<usize, Measure>(MEASURE.load(Relaxed))(block) });
    W::may_care_about(block..end).then_some(block..end)
}

/// Returns the hold if the watcher has kept it.
#[cold]
fn offer<W: Watcher>(call: &'static &'static str, range: Range<usize>, can_wait: bool) -> Option<Arc<Hold>> {
    keeping_errno(|| {
        let free = Free { call, range, hold: can_wait.then(Arc::default) };
        W::freeing(&free).then_some(free.hold)?
    })
}

unsafe extern "C" fn release<W: Watcher, const NTH: usize>(block: usize, second: usize, third: usize) {
    // SAFETY: these are the program's arguments for the original.
    unsafe {
        let original = transmute::<usize, Release>(ORIGINAL_RELEASES[NTH].address());
        if let Some(range) = watched::<W>(block)
            && let Some(hold) = offer::<W>(const { &RELEASES[NTH].1 }, range.clone(), true)
        {
            return hold.postpone(Postponed::Block(original, [block, second, third]), range.len());
        }
        original(block, second, third);
    }
}

extern "C" fn sanitizer_frees<W: Watcher>(block: usize) {
    // SAFETY: the sanitizer is about to free it.
    if let Some(range) = unsafe { watched::<W>(block) } {
        offer::<W>(&"free", range, false);
    }
}

unsafe extern "C" fn realloc<W: Watcher>(block: usize, size: usize) -> usize {
    // SAFETY: these are the program's arguments for the original. A copy stays within both blocks.
    unsafe {
        let original = transmute::<usize, unsafe extern "C" fn(usize, usize) -> usize>(REALLOC.address());
        let Some(range) = watched::<W>(block) else { return original(block, size) };
        let can_copy = MEASURE.load(Relaxed) != first_byte as *const () as usize;
        let Some(hold) = offer::<W>(&"realloc", range.clone(), can_copy) else { return original(block, size) };
        let moved = if size == 0 { 0 } else { original(0, size) };
        if moved != 0 {
            (moved as *mut u8).copy_from_nonoverlapping(block as *const u8, size.min(range.len()));
        }
        if moved != 0 || size == 0 {
            let free = transmute::<usize, Release>(ORIGINAL_RELEASES[0].address());
            hold.postpone(Postponed::Block(free, [block, 0, 0]), range.len());
        }
        moved
    }
}

unsafe extern "C" fn reallocarray<W: Watcher>(block: usize, count: usize, size: usize) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, usize) -> usize;
    // SAFETY: these are the program's arguments, and that is what the function does with them.
    unsafe {
        match count.checked_mul(size) {
            Some(size) => realloc::<W>(block, size),
            None => transmute::<usize, Function>(REALLOCARRAY.address())(block, count, size),
        }
    }
}

fn pages(start: usize, len: usize) -> Option<Range<usize>> {
    let end = start.checked_add(len.checked_next_multiple_of(page_size())?)?;
    (start.is_multiple_of(page_size()) && len != 0).then_some(start..end)
}

unsafe extern "C" fn munmap<W: Watcher>(start: usize, len: usize) -> c_int {
    static UNMAPS: AtomicUsize = AtomicUsize::new(0);
    if let Some(range) = pages(start, len) {
        make_way(&range);
        if W::is_watching()
            && let Some(hold) = offer::<W>(&"munmap", range.clone(), true)
            && let Some(mut held) = held_pages(true)
        {
            let number = UNMAPS.fetch_add(1, Relaxed);
            held.push((number, range.clone()));
            drop(held);
            hold.postpone(Postponed::Pages(number), range.len());
            return 0;
        }
    }
    // SAFETY: these are the program's arguments for the original.
    unsafe { unmap(start, len) }
}

/// # Safety
/// The program has asked for it.
unsafe fn unmap(start: usize, len: usize) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { transmute::<usize, unsafe extern "C" fn(usize, usize) -> c_int>(MUNMAP.address())(start, len) }
}

unsafe extern "C" fn mmap<const NTH: usize>(
    at: usize,
    len: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, i64) -> usize;
    if at != 0
        && let Some(range) = pages(at, len)
    {
        make_way(&range);
    }
    // SAFETY: these are the program's arguments for the original.
    unsafe { transmute::<usize, Function>(MMAP[NTH].address())(at, len, access, flags, file, offset) }
}

fn held_pages(adds: bool) -> Option<MutexGuard<'static, NumberedRanges>> {
    if adds {
        let _ = HOLDER.compare_exchange(0, std::process::id(), Relaxed, Relaxed);
    }
    let holder = HOLDER.load(Relaxed);
    (holder != 0 && holder == std::process::id()).then(|| HELD_PAGES.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The program takes held pages to be gone, so it may use their addresses again. A late unmap would then hit that.
fn make_way(wanted: &Range<usize>) {
    unmap_held(|_, held| held.start < wanted.end && wanted.start < held.end);
}

fn unmap_held(is_due: impl Fn(usize, &Range<usize>) -> bool) {
    if let Some(mut held) = held_pages(false) {
        for (_, range) in held.extract_if(.., |(number, range)| is_due(*number, range)) {
            // SAFETY: the program has asked for it, and nothing has been mapped there since.
            unsafe { unmap(range.start, range.len()) };
        }
    }
}

impl Hold {
    fn postpone(&self, free: Postponed, bytes: usize) {
        HELD_BYTES.fetch_add(bytes, Relaxed);
        let _ = self.0.set((free, bytes));
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let Some((free, bytes)) = self.0.take() else { return };
        HELD_BYTES.fetch_sub(bytes, Relaxed);
        match free {
            // SAFETY: the program made this call, and it was not passed on.
            Postponed::Block(release, [block, second, third]) => unsafe { release(block, second, third) },
            Postponed::Pages(own) => unmap_held(|number, _| number == own),
        }
    }
}
