//! Lost or kept: whether the program's memory still has the handle of a leaked object.
//!
//! The search starts at the program's global variables, thread-locals and running frames, and follows whatever looks
//! like a pointer from block to block, but never into an OpenCL object or a block of the layer's. Other threads run
//! on meanwhile, so the kernel does all the reading.
//!
//! An interpreter or a static container lets go of its handles on the way out, so there is a search before each of
//! those too. A handle is kept if any search found it.

mod blocks;
mod memory;
mod own_blocks;
mod python_pools;
mod roots;
mod search;

use crate::graph::Graph;
use crate::lock::{Lock, rank};
use crate::rules::{Global, Leak};
use crate::{stack, sys};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// Before the interpreter is finalised.
    ScriptEnd,
    /// Before static destructors.
    ExitStart,
    /// After them.
    ExitEnd,
}

#[derive(Clone, Copy)]
enum Verdict {
    Kept(Option<Global>),
    /// The search was cut short, or found it where it cannot tell used memory from free.
    Unknown,
}

/// What the searches of one process have found. A handle that is not here is lost.
struct Verdicts {
    process: u32,
    by_handle: FxHashMap<usize, Verdict>,
}

static VERDICTS: Lock<Option<Verdicts>, { rank::LEAF }> = Lock::new(None);

/// Looks for the objects that the application owns now. It ends as soon as it has found them all.
pub fn note_kept(graph: &Graph, moment: Moment) {
    let owned = graph.living_handles().into_iter().filter(|&(_, _, is_owned)| is_owned);
    look_for(graph, owned.map(|(handle, _, _)| handle).collect(), moment);
}

/// Fills in `reachable`, `lost` and `kept_in`.
pub fn judge(graph: &Graph, leaks: &mut [Leak]) {
    if leaks.is_empty() {
        return;
    }
    let handles = leaks.iter().flat_map(|leak| &leak.handles).map(|&handle| handle as usize);
    look_for(graph, handles.collect(), Moment::ExitEnd);
    let Some(verdicts) = VERDICTS.lock().take() else { return };
    for leak in leaks.iter_mut().filter(|leak| !leak.handles.is_empty()) {
        let each = || leak.handles.iter().map(|&handle| verdicts.by_handle.get(&(handle as usize)).copied());
        leak.lost = each().filter(Option::is_none).count() as u64;
        if leak.lost > 0 {
            leak.reachable = Some(false);
        } else if each().all(|verdict| matches!(verdict, Some(Verdict::Kept(_)))) {
            if let Some(Some(Verdict::Kept(global))) = each().next() {
                leak.kept_in = global;
            }
            leak.reachable = Some(true);
        }
    }
}

fn look_for(graph: &Graph, mut handles: Vec<usize>, moment: Moment) {
    // Another thread may be searching, or have been when this process was forked.
    let Some(mut verdicts) = VERDICTS.try_lock() else { return };
    let process = std::process::id();
    verdicts.take_if(|verdicts| verdicts.process != process);
    let by_handle =
        &mut verdicts.get_or_insert_with(|| Verdicts { process, by_handle: FxHashMap::default() }).by_handle;
    handles.retain(|handle| !matches!(by_handle.get(handle), Some(Verdict::Kept(_))));
    if handles.is_empty() {
        return;
    }
    let objects = graph.living_handles().into_iter().filter(|(_, kind, _)| !kind.is_allocation());
    let objects = objects.map(|(handle, _, _)| handle).collect();
    let outcome = sys::thread::without_cancellation(|| search::run(&handles, objects, moment));
    let mut globals = FxHashMap::default();
    for handle in handles {
        if let Some(&variable) = outcome.kept.get(&handle) {
            let global = *globals.entry(variable).or_insert_with(|| variable.and_then(stack::global_at));
            by_handle.insert(handle, Verdict::Kept(global));
        } else if !outcome.is_complete || outcome.doubtful.contains(&handle) {
            by_handle.insert(handle, Verdict::Unknown);
        }
    }
}
