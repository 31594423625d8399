//! Call stacks: captured and stored once while the program runs, turned into lines only for a report.

mod context;
mod depot;
mod java;
mod memo;
mod modules;
mod python;
mod python_exit;
mod shared;
pub mod symbols;
#[cfg(test)]
mod tests;
mod thread;
mod walk;

#[cfg(feature = "cli")]
pub use modules::hexadecimal;
pub use modules::{is_plumbing, looks_like_driver};
pub use python_exit::before_python_ends;

use crate::record::{Module, Site};
use crate::rules::{Global, SiteId};
use crate::sys::modules::Finder;
use crate::sys::thread::ExitHook;
use rustc_hash::FxHashSet;
use std::sync::OnceLock;

/// The name of an OpenCL call. The second reference makes it one word, which is cheap to compare.
type Call = &'static &'static str;

pub struct Settings {
    pub depth: usize,
    /// An environment variable that names the running test, besides pytest's.
    pub test_env: Option<String>,
}

/// What is found out once. Finding it takes the dynamic linker's locks, which a capture must not need.
struct Process {
    depth: usize,
    images: Finder,
    context: Option<context::Sources>,
    thread_exit: Option<ExitHook>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

impl Process {
    fn new(settings: Settings) -> Process {
        shared::guard_forks();
        Process {
            depth: settings.depth,
            images: Finder::new(),
            context: context::Sources::find(settings.test_env),
            thread_exit: ExitHook::new(thread::free_state),
        }
    }

    fn get() -> &'static Process {
        PROCESS.get_or_init(|| Process::new(Settings { depth: 64, test_env: None }))
    }
}

/// Called once, before the first capture, and before registering a fork handler that takes a lock under which
/// this module is used.
pub fn init(settings: Settings) {
    PROCESS.get_or_init(|| Process::new(settings));
}

/// The site of the OpenCL call `call` that this thread is in. Equal stacks give equal ids. It is `NONE` only if
/// a signal or fork handler interrupts this module while it holds its lock.
#[inline(always)]
pub fn capture(call: Call) -> SiteId {
    thread::capture(call)
}

/// Any id from 1 to the highest that `capture` has returned.
pub fn site(id: SiteId) -> Site {
    let trace = shared::with(|shared| shared.depot.get(id)).flatten();
    trace.unwrap_or_default().to_site(id)
}

/// Whether no frames of the site's stack may have been left out.
pub fn is_whole(id: SiteId) -> bool {
    shared::with(|shared| shared.depot.is_whole(id, Process::get().depth)) == Some(true)
}

/// A module that one of the sites names.
pub fn module(id: u32) -> Module {
    let module = shared::with(|shared| shared.modules.get(id).cloned()).flatten();
    module.unwrap_or(Module { id, path: String::new(), build_id: None })
}

/// The start addresses of the modules that have called OpenCL, themselves or through others.
pub fn calling_modules() -> FxHashSet<usize> {
    let callers = shared::with(|shared| shared.modules.callers(shared.depot.traces().map(|trace| &trace.frames[..])));
    callers.unwrap_or_default()
}

/// The variable at this address, in a form that outlasts the process.
pub fn global_at(address: usize) -> Option<Global> {
    crate::sys::modules::find_map(|image| {
        let module = image.contains(address).then(|| modules::id_of(&image))??;
        Some(Global { module, address: address.wrapping_sub(image.bias()) as u64 })
    })
}

/// Where a virtual address of one of the sites' modules is now.
pub fn loaded_address(module: u32, address: u64) -> Option<usize> {
    crate::sys::modules::find_map(|image| {
        (modules::id_of(&image) == Some(module)).then(|| image.bias().wrapping_add(address as usize))
    })
}
