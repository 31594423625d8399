//! Undoes what the mere presence of an audit library does to a process. Glibc then sizes static thread-local
//! storage before it has seen the program's libraries, with these results:
//!
//! - Libraries with much of it (ThreadSanitizer, jemalloc) fail to load.
//! - The storage of the others comes from `malloc`, where older LeakSanitizers misjudge its size and crash.
//! - Valgrind reports glibc's own clean-up as an invalid free.
//!
//! In the first two cases the process is started again with a setting that helps, before any of its code has run.

use super::support::{contains, is_native};
use super::system::{self, Mapping};
use core::ffi::{CStr, c_char, c_int, c_ulong};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

const TUNABLES: &CStr = c"GLIBC_TUNABLES";
/// What follows the user's own tunables in a restarted process. Glibc ignores the name that marks it as ours.
const WITH_ROOM: &CStr = c"%s:clsan.room=%zu:glibc.rtld.optional_static_tls=%zu";
const MARK: &CStr = c":clsan.room=";
/// Spares a restart for each further library.
const SLACK: usize = 4096;
/// AddressSanitizer reads it too. Both still scan that storage, as a block that the dynamic linker allocated.
const LEAK_OPTIONS: &CStr = c"LSAN_OPTIONS";
const WITHOUT_GUESS: &CStr = c"intercept_tls_get_addr=0:%s";
const AT_BASE: c_ulong = 7;
const AT_EXECFN: c_ulong = 31;
const PT_TLS: usize = 7;
const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;

/// At first the part of glibc's reserve that may go, leaving the rest for `dlopen`.
static ROOM: AtomicUsize = AtomicUsize::new(768);
static NEEDED: AtomicUsize = AtomicUsize::new(0);
/// NULL once a restart is out of the question.
static ARGUMENTS: AtomicPtr<*const c_char> = AtomicPtr::new(null_mut());

#[used]
#[cfg_attr(switch_library, unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn(c_int, *mut *const c_char) = on_load;

extern "C" fn on_load(_count: c_int, arguments: *mut *const c_char) {
    // A restart would lose the options of a dynamic linker that was run by name.
    if system::getauxval(AT_BASE) != 0 {
        ARGUMENTS.store(arguments, Relaxed);
    }
    // SAFETY: the mark lies inside a writable string of the environment.
    unsafe {
        let mark = system::strstr(variable(TUNABLES).as_ptr(), MARK.as_ptr());
        if !mark.is_null() {
            ROOM.store(system::strtoul(mark.add(MARK.count_bytes()), null_mut(), 10) as usize, Relaxed);
            // Children must not inherit the room, as it comes out of every thread's stack.
            *mark = 0;
        }
    }
}

/// Called whenever the set of libraries is whole, first at the end of start-up.
pub fn libraries_are_loaded() {
    let was_starting = !ARGUMENTS.swap(null_mut(), Relaxed).is_null();
    let name = started_as().to_bytes().rsplit(|&byte| byte == b'/').next();
    if was_starting && matches!(name, Some(b"valgrind" | b"valgrind.bin")) {
        let list = variable(c"LD_AUDIT");
        let ours = list.to_bytes().iter().rposition(|&byte| byte == b':').unwrap_or(0);
        if list.to_bytes().ends_with(b"/libclsan-switch.so") {
            // SAFETY: the variable is set, and the environment's strings are writable.
            unsafe { *system::getenv(c"LD_AUDIT".as_ptr()).add(ours) = 0 };
        }
    }
}

/// `path` is empty for the program itself.
pub fn object_is_mapped(object: &super::LinkMap, path: &CStr) {
    if ARGUMENTS.load(Relaxed).is_null() {
        return;
    }
    let size = Mapping::of(path).and_then(|file| thread_local_size(file.bytes())).unwrap_or(0);
    let needed = NEEDED.fetch_add(size, Relaxed) + size;
    let names = if path.is_empty() { symbol_names(object).unwrap_or_default() } else { path.to_bytes() };
    let will_guess = ["__asan_init", "__lsan_init", "libasan.so", "liblsan.so", "libclang_rt.asan"]
        .iter()
        .any(|sign| contains(names, sign.as_bytes()))
        && !contains(variable(LEAK_OPTIONS).to_bytes(), b"intercept_tls_get_addr");
    if will_guess || needed > ROOM.load(Relaxed) {
        restart(ROOM.load(Relaxed).max(needed + SLACK), will_guess);
        ARGUMENTS.store(null_mut(), Relaxed);
    }
}

/// The size and alignment of a 64-bit little-endian ELF file's TLS segment, added up.
fn thread_local_size(file: &[u8]) -> Option<usize> {
    let number = |at: usize, bytes: usize| {
        Some(file.get(at..at + bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let (table, entry_size, entries) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
    let segment = (0..entries).map(|index| table + index * entry_size).find(|&at| number(at, 4) == Some(PT_TLS))?;
    Some(number(segment + 0x28, 8)? + number(segment + 0x30, 8)?)
}

fn symbol_names(object: &super::LinkMap) -> Option<&[u8]> {
    // SAFETY: the dynamic section is a list of tags and values that ends with the tag 0.
    let entries =
        (0..).map_while(|index| unsafe { object.dynamic.wrapping_add(index).as_ref() }.filter(|it| it[0] != 0));
    let value = |tag| entries.clone().find(|entry| entry[0] == tag).map(|entry| entry[1]);
    let (address, size) = (value(DT_STRTAB)?, value(DT_STRSZ)?);
    // Glibc has added the base already, unless the section is read-only.
    let address = if address < object.base { address + object.base } else { address };
    // SAFETY: the string table is mapped for as long as its object.
    Some(unsafe { core::slice::from_raw_parts(address as *const u8, size) })
}

fn restart(room: usize, stop_guessing: bool) {
    let extend = |name: &CStr, format: &CStr| {
        let mut value = null_mut();
        // SAFETY: each format takes the old value and at most two sizes, and there is no other thread yet.
        unsafe {
            system::asprintf(&mut value, format.as_ptr(), variable(name).as_ptr(), room, room) >= 0
                && system::setenv(name.as_ptr(), value, 1) == 0
        }
    };
    // SAFETY: the strings are C strings, and the arguments are the process's own.
    unsafe {
        // The name under which the process was started stays its name, unless that was a script's.
        let program = match Mapping::of(started_as()).is_some_and(|file| is_native(file.bytes())) {
            true => started_as().as_ptr(),
            false => system::realpath(c"/proc/self/exe".as_ptr(), null_mut()),
        };
        if !program.is_null() && extend(TUNABLES, WITH_ROOM) && (!stop_guessing || extend(LEAK_OPTIONS, WITHOUT_GUESS))
        {
            system::execv(program, ARGUMENTS.load(Relaxed));
        }
    }
}

fn started_as() -> &'static CStr {
    // SAFETY: this entry is absent or a C string on the initial stack.
    unsafe { text(system::getauxval(AT_EXECFN) as *const c_char) }
}

fn variable(name: &CStr) -> &'static CStr {
    // SAFETY: `getenv` gives NULL or a C string that is never freed.
    unsafe { text(system::getenv(name.as_ptr())) }
}

unsafe fn text(pointer: *const c_char) -> &'static CStr {
    // SAFETY: the caller passes NULL or a C string that lives for good.
    if pointer.is_null() { c"" } else { unsafe { CStr::from_ptr(pointer) } }
}
