//! Sends the calls that other modules make of a function to a hook, by changing their imports. That needs no
//! preloading, and costs nothing until it is done.
//!
//! A library that is loaded later is changed when the program next calls `dlsym`, or on [`catch_up`]. Nothing can
//! run right after `dlopen`: that searches by who calls it, so a hook must leave the return address alone.

use super::cpu::{self, call_first};
use super::modules::{self, Image};
use super::process::{after_fork_in_child, around_fork};
use super::thread::keeping_errno;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::cell::Cell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A function that is hooked.
pub struct Original {
    pub name: &'static CStr,
    address: AtomicUsize,
}

impl Original {
    pub const fn named(name: &'static CStr) -> Original {
        Original { name, address: AtomicUsize::new(0) }
    }

    /// It is known by the time that a hook runs.
    #[inline]
    pub fn address(&self) -> usize {
        self.address.load(Acquire)
    }
}

/// The first module in the process's global scope that has a function.
#[derive(Clone)]
pub struct Definition {
    pub address: usize,
    pub module: Range<usize>,
    pub is_in_executable: bool,
    pub is_in_libc: bool,
}

/// Unlike `dlsym`, it takes no lock that a library's constructor runs under, and never gives an executable's stub.
pub fn definition(name: &CStr) -> Option<Definition> {
    modules::find_map(|image| {
        let (address, module) = (image.function(name)?, image.extent());
        Some(Definition {
            address,
            module,
            is_in_executable: image.file_name().is_empty(),
            is_in_libc: is_libc(&image),
        })
    })
}

fn is_libc(image: &Image) -> bool {
    [&b"libc.so"[..], b"libc-2.", b"libdl", b"libpthread", b"ld-"]
        .iter()
        .any(|start| image.file_name().starts_with(start))
}

struct Hook {
    original: &'static Original,
    definition: Definition,
    replacement: usize,
}

struct Hooks {
    all: Vec<Hook>,
    is_exempt: fn(&Image) -> bool,
    /// The starts of the modules that have been changed.
    done: FxHashSet<usize>,
    /// The dynamic linker's counts when that was all of them.
    loads: u64,
    unloads: u64,
}

/// It is held while the dynamic linker's list is locked, which a forked child could never unlock.
static HOOKS: Mutex<Hooks> = Mutex::new(Hooks {
    all: Vec::new(),
    is_exempt: |_| false,
    done: FxHashSet::with_hasher(FxBuildHasher),
    loads: 0,
    unloads: 0,
});
static WAS_REFUSED: AtomicBool = AtomicBool::new(cpu::ADDRESS_RELOCATIONS.is_empty());
/// Another thread may have had the dynamic linker's list locked at the fork. Only a `dlopen` shows that none had.
static IS_FRESH_CHILD: AtomicBool = AtomicBool::new(false);
/// The flags of all the calls of `dlopen` that were seen.
static OPEN_FLAGS: AtomicI32 = AtomicI32::new(0);
static DLOPEN: Original = Original::named(c"dlopen");
static DLSYM: Original = Original::named(c"dlsym");

thread_local! {
    static ACROSS_FORK: Cell<Option<ManuallyDrop<MutexGuard<'static, Hooks>>>> = const { Cell::new(None) };
}

fn lock() -> MutexGuard<'static, Hooks> {
    HOOKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Comes once, before any hook. The C library and the module that has a function are always left alone.
pub fn start(is_exempt: fn(&Image) -> bool) {
    extern "C" fn before_fork() {
        ACROSS_FORK.set(Some(ManuallyDrop::new(lock())));
    }
    extern "C" fn after_fork() {
        drop(ACROSS_FORK.take().map(ManuallyDrop::into_inner));
    }
    extern "C" fn in_child() {
        IS_FRESH_CHILD.store(true, Relaxed);
    }
    extern "C" fn before_dlsym() -> usize {
        catch_up();
        DLSYM.address()
    }
    extern "C" fn before_dlopen(name: usize, flags: i32) -> usize {
        catch_up();
        OPEN_FLAGS.fetch_or(flags, Relaxed);
        IS_FRESH_CHILD.fetch_and(name == 0 || flags & libc::RTLD_NOLOAD != 0, Relaxed);
        DLOPEN.address()
    }
    call_first!(fn dlopen => before_dlopen);
    call_first!(fn dlsym => before_dlsym);

    around_fork(before_fork, after_fork);
    after_fork_in_child(in_child);
    lock().is_exempt = is_exempt;
    // SAFETY: each goes on to its original.
    unsafe {
        add(&DLOPEN, dlopen as *const () as usize);
        add(&DLSYM, dlsym as *const () as usize);
    }
}

/// Takes effect with the next [`catch_up`]. It does nothing if the process has no such function.
///
/// # Safety
/// `replacement` is a function that can stand in for `original`, and so does `original` have its name's usual meaning.
pub unsafe fn add(original: &'static Original, replacement: usize) {
    let mut hooks = lock();
    if let Some(definition) = definition(original.name) {
        original.address.store(definition.address, Release);
        hooks.all.push(Hook { original, definition, replacement });
        hooks.done.clear();
        hooks.loads = 0;
    }
}

/// Changes the modules that are new. It leaves that to another thread which is at it.
pub fn catch_up() {
    let (false, Ok(mut hooks)) = (IS_FRESH_CHILD.load(Relaxed), HOOKS.try_lock()) else { return };
    let (loads, unloads) = modules::loads_and_unloads();
    if std::mem::replace(&mut hooks.unloads, unloads) != unloads {
        hooks.done.clear();
    }
    if hooks.loads != loads && keeping_errno(|| hooks.apply_to_all()) {
        hooks.loads = loads;
    }
}

/// Whether the system has forbidden a change.
pub fn was_refused() -> bool {
    WAS_REFUSED.load(Relaxed)
}

impl Hooks {
    /// Returns false if a module has to wait.
    #[cold]
    fn apply_to_all(&mut self) -> bool {
        let (mut is_complete, mut came_with_executable, flags) = (true, true, OPEN_FLAGS.load(Relaxed));
        // AddressSanitizer refuses RTLD_DEEPBIND.
        let are_opened_plainly = flags != 0 && flags & libc::RTLD_DEEPBIND == 0 || definition(c"__asan_init").is_some();
        modules::find_map(|image| {
            came_with_executable &= !image.file_name().starts_with(b"ld-");
            if self.done.contains(&image.start()) || is_libc(&image) || (self.is_exempt)(&image) {
                return None::<()>;
            }
            if image.is_being_linked() {
                is_complete &= came_with_executable;
            } else {
                self.apply(&image, came_with_executable || are_opened_plainly);
                self.done.insert(image.start());
            }
            None
        });
        is_complete
    }

    fn apply(&self, image: &Image, is_opened_plainly: bool) {
        let hooks: Vec<_> =
            self.all.iter().filter(|hook| hook.definition.module != image.extent() && !image.is_this_code()).collect();
        for import in image.imports() {
            let Some(hook) = hooks.iter().find(|hook| import.is_of(hook.original.name)) else { continue };
            // Under RTLD_DEEPBIND a library would find the C library's function, and not one that replaces it.
            let uses_replacement = || image.imports().any(|other| hook.definition.module.contains(&other.target()));
            let has_usual_scope = || hook.definition.is_in_libc || is_opened_plainly || uses_replacement();
            let target = import.target();
            if target == hook.definition.address || image.is_unresolved(&import) && has_usual_scope() {
                // SAFETY: the promise of `add`. The lock keeps other threads out.
                let is_done = unsafe { image.redirect(&import, target, hook.replacement) };
                WAS_REFUSED.fetch_or(!is_done, Relaxed);
            }
        }
    }
}
