//! Where a search starts: the memory that is the program's for certain, and not the driver's, the loader's, a
//! layer's or the C library's.

use super::Moment;
use super::memory::{Memory, WORD};
use crate::stack;
use crate::sys::malloc::Words;
use crate::sys::memory::{Backing, Mapping, page_size};
use crate::sys::modules;
use crate::sys::thread_memory::{self, ThreadMemory};
use crate::sys::{thread, unwind};
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
pub struct Roots {
    /// The writable data of modules, the executable's first.
    pub globals: Vec<Range<usize>>,
    /// Running frames and thread-local storage.
    pub locals: Vec<Range<usize>>,
    pub registers: Vec<usize>,
    /// The stacks of threads that are running, so that nobody knows which part is in use.
    pub doubtful: Vec<Range<usize>>,
    /// The data of every module and the stack of every thread. Pointers into them are not followed.
    pub excluded: Vec<Range<usize>>,
    /// Blocks that are not the program's, though it may point to them.
    pub foreign_blocks: Vec<usize>,
    /// The program's modules, and those that are neither its own nor a loader, a layer or a runtime. Both are sorted,
    /// and empty if pointers to them say nothing about whose memory it is.
    pub own_modules: Vec<Range<usize>>,
    pub other_modules: Vec<Range<usize>>,
    pub has_python: bool,
    /// Java's heap has garbage, and references that are no pointers.
    pub has_java: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Program,
    /// The C and C++ libraries, which run everybody's threads.
    Runtime,
    Other,
}

struct Module {
    side: Side,
    name: Vec<u8>,
    needs: Vec<Vec<u8>>,
    extent: Range<usize>,
    data: Vec<Range<usize>>,
    /// Its thread-local index, and the size of its block.
    locals: Option<(usize, usize)>,
    is_driver: bool,
    is_plumbing: bool,
    is_this_code: bool,
}

fn is_c_library(name: &[u8]) -> bool {
    [&b"libc.so"[..], b"libc-2.", b"libpthread", b"ld-linux"].iter().any(|start| name.starts_with(start))
}

/// The program's modules are those that were loaded before the first driver, those that have called OpenCL, and the
/// libraries that these need. Nothing tells whether the driver or the program has loaded any other.
fn classify_modules(roots: &mut Roots) -> Vec<Module> {
    let callers = stack::calling_modules();
    let (mut all, mut is_before_drivers) = (Vec::new(), true);
    modules::find_map(|image| {
        let is_plumbing = stack::is_plumbing(&image);
        let is_caller = callers.contains(&image.start());
        let is_driver = !is_plumbing && !is_caller && stack::looks_like_driver(&image);
        let is_java = image.exports(c"JNI_CreateJavaVM");
        is_before_drivers &= !is_driver;
        roots.has_java |= is_java;
        roots.has_python |= image.exports(c"Py_GetVersion");
        let side = match image.file_name() {
            name if is_c_library(name) || name.starts_with(b"libstdc++") => Side::Runtime,
            _ if is_plumbing || is_java => Side::Other,
            _ if is_before_drivers || is_caller => Side::Program,
            _ => Side::Other,
        };
        all.push(Module {
            side,
            name: image.file_name().to_vec(),
            needs: image.needed().map(<[u8]>::to_vec).collect(),
            extent: image.extent(),
            data: image.variables().collect(),
            locals: image.thread_locals(),
            is_driver: is_driver || is_plumbing || is_java,
            is_plumbing,
            is_this_code: image.is_this_code(),
        });
        None::<()>
    });
    let by_name: FxHashMap<_, _> = all.iter().enumerate().map(|(at, module)| (module.name.clone(), at)).collect();
    let mut open: Vec<_> = (0..all.len()).filter(|&at| all[at].side == Side::Program).collect();
    while let Some(user) = open.pop() {
        for at in std::mem::take(&mut all[user].needs).iter().filter_map(|name| by_name.get(name).copied()) {
            if all[at].side == Side::Other && !all[at].is_driver {
                all[at].side = Side::Program;
                open.push(at);
            }
        }
    }
    all
}

/// `None` if the system does not tell enough.
pub fn find(memory: &mut Memory, mappings: &[Mapping], moment: Moment) -> Option<Roots> {
    let mut roots = Roots::default();
    let mut modules = classify_modules(&mut roots);
    for module in &modules {
        roots.excluded.push(module.extent.start..module.extent.end.next_multiple_of(page_size()));
        if module.side == Side::Program {
            roots.globals.extend(module.data.iter().cloned());
        }
    }
    modules.sort_unstable_by_key(|module| module.extent.start);
    // A replaced `malloc` mixes everybody's blocks.
    let has_usual_malloc = modules::find_map(|image| image.exports(c"malloc").then(|| is_c_library(image.file_name())));
    for module in modules.iter().filter(|module| !module.is_plumbing && has_usual_malloc == Some(true)) {
        match module.side {
            Side::Program => roots.own_modules.push(module.extent.clone()),
            Side::Other => roots.other_modules.push(module.extent.clone()),
            Side::Runtime => {}
        }
    }
    for thread in thread_memory::all()? {
        roots.add_thread(memory, mappings, &modules, &thread, moment);
    }
    Some(roots)
}

fn module_at(modules: &[Module], address: usize) -> Option<&Module> {
    let after = modules.partition_point(|module| module.extent.start <= address);
    modules[..after].last().filter(|module| address < module.extent.end)
}

fn mapping_at(mappings: &[Mapping], address: usize) -> Option<&Mapping> {
    let after = mappings.partition_point(|mapping| mapping.range.start <= address);
    mappings[..after].last().filter(|mapping| address < mapping.range.end)
}

impl Roots {
    fn add_thread(
        &mut self,
        memory: &mut Memory,
        mappings: &[Mapping],
        modules: &[Module],
        thread: &ThreadMemory,
        moment: Moment,
    ) {
        let is_main = thread.id == std::process::id();
        let Some(home) = mapping_at(mappings, thread.descriptor.start) else { return };
        // Below the descriptor are the thread-locals of the first modules, and then the stack unless this is the
        // main thread.
        let mut lowest_local = thread.descriptor.start;
        for module in modules {
            let Some((index, size)) = module.locals else { continue };
            let Some(start) = thread.locals(memory, index) else { continue };
            if (home.range.start..lowest_local).contains(&start) && lowest_local - start < size + MOST_SPARE_LOCALS {
                lowest_local = start;
            }
            match module.side {
                Side::Program => self.locals.push(start..start.saturating_add(size)),
                _ => self.foreign_blocks.push(start),
            }
        }
        self.foreign_blocks.extend(thread.table_of_locals(memory));
        let stack = if is_main {
            self.excluded.push(lowest_local..thread.descriptor.end);
            mappings.iter().find(|mapping| mapping.backing == Backing::Stack).map_or(0..0, |stack| stack.range.clone())
        } else {
            // A stack without a guard below it may be a block of the program's.
            let has_guard = mapping_at(mappings, home.range.start - 1).is_some_and(|below| !below.is_readable);
            if has_guard {
                self.excluded.push(home.range.start..thread.descriptor.end.next_multiple_of(page_size()));
            }
            home.range.start..lowest_local
        };
        if !is_main && !is_the_programs(memory, modules, &stack) {
            return;
        }
        self.locals.push(thread.descriptor.clone());
        let mut stack_pointer = thread.stack_pointer;
        if thread.id == thread::id() {
            // An interpreter's frames have nothing that its objects do not, but much that is stale.
            let is_exiting =
                |address| module_at(modules, address).is_some_and(|at| at.is_this_code || is_c_library(&at.name));
            let caller =
                unwind::first_frame(|address| !is_exiting(address - 1)).filter(|_| moment != Moment::ScriptEnd);
            let Some(caller) = caller else { return };
            self.registers = caller.registers;
            stack_pointer = Some(caller.stack_pointer);
        }
        match stack_pointer {
            _ if self.has_java => {}
            Some(pointer) if stack.contains(&pointer) => self.locals.push(pointer..stack.end),
            // It may also be on a fibre's stack, which only the program's own pointers lead to.
            _ => self.doubtful.push(stack),
        }
    }
}

/// How far apart two modules' thread-locals may be, if both are next to the descriptor.
const MOST_SPARE_LOCALS: usize = 1 << 20;

/// A thread belongs to the outermost code on its stack that is not the runtime's.
fn is_the_programs(memory: &mut Memory, modules: &[Module], stack: &Range<usize>) -> bool {
    const OUTERMOST_BYTES: usize = 16 << 10;
    let outermost = stack.end.saturating_sub(OUTERMOST_BYTES).max(stack.start).next_multiple_of(WORD)..stack.end;
    let words = outermost.step_by(WORD).rev().filter_map(|address| memory.word(address));
    let is_code = |module: &Module, word: usize| !module.data.iter().any(|data| data.contains(&word));
    let mut sides = words
        .filter_map(|word| module_at(modules, word).filter(|module| is_code(module, word)))
        .map(|module| module.side);
    sides.find(|&side| side != Side::Runtime) == Some(Side::Program)
}
