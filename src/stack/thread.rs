//! A capture from start to end, and the state that each thread keeps for it.

use super::context::Context;
use super::depot::Trace;
use super::memo::{Link, Memo, Start};
use super::walk::Walker;
use super::{Call, Process, shared};
use crate::rules::SiteId;
use crate::sys::cpu::call_with_anchor;
use crate::sys::thread::keeping_errno;
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

struct State {
    process: &'static Process,
    memo: Memo,
    walker: Walker,
    context: Option<Box<Context>>,
}

/// The state is in use further up this stack, or the thread is ending.
const UNAVAILABLE: *mut State = ptr::without_provenance_mut(1);

thread_local! {
    static STATE: Cell<*mut State> = const { Cell::new(ptr::null_mut()) };
}

/// For the end of the thread.
pub fn free_state() {
    let state = STATE.replace(UNAVAILABLE);
    if state.addr() > UNAVAILABLE.addr() {
        // SAFETY: it is the box that `capture_without_state` made, and nothing can reach it now.
        drop(unsafe { Box::from_raw(state) });
    }
}

/// Inlined, so that the caller finds all its thread-locals with one call.
#[inline(always)]
pub fn capture(call: Call) -> SiteId {
    // SAFETY: it is this thread's `STATE`.
    SiteId(unsafe { enter(call, STATE.with(ptr::from_ref)) })
}

call_with_anchor! {
    /// # Safety
    /// `slot` is this thread's `STATE`.
    unsafe fn enter(call: Call, slot: *const Cell<*mut State>) -> u32 => capture_at
}

/// # Safety
/// Only `enter` calls it, and `slot` is this thread's `STATE`.
unsafe extern "C-unwind" fn capture_at(call: Call, slot: *const Cell<*mut State>, anchor: usize) -> u32 {
    // SAFETY: a thread-local without a destructor lasts as long as its thread.
    let slot = unsafe { &*slot };
    let pointer = slot.get();
    if pointer.addr() <= UNAVAILABLE.addr() {
        // SAFETY: the anchor is that of the running stack.
        return unsafe { capture_without_state(call, anchor) }.0;
    }
    // A signal handler could change the memo meanwhile, so the slot is emptied first.
    slot.set(UNAVAILABLE);
    compiler_fence(Ordering::SeqCst);
    // SAFETY: only this thread has the pointer, and the anchor is that of the running stack.
    unsafe {
        match (*pointer).memo.repeated(Start::new(anchor, call)) {
            Some(site) if (*pointer).context.is_none() => put_back(slot, pointer, site),
            native => capture_in_full(call, slot, anchor, pointer, native),
        }
    }
}

#[inline(always)]
fn put_back(slot: &Cell<*mut State>, state: *mut State, site: SiteId) -> u32 {
    compiler_fence(Ordering::SeqCst);
    slot.set(state);
    site.0
}

/// # Safety
/// `anchor` is that of the running stack, and `state` was taken from `slot`.
#[cold]
#[inline(never)]
unsafe fn capture_in_full(
    call: Call,
    slot: &Cell<*mut State>,
    anchor: usize,
    state: *mut State,
    native: Option<SiteId>,
) -> u32 {
    // SAFETY: passed on from the caller.
    put_back(slot, state, unsafe { (*state).capture(call, anchor, native) })
}

/// # Safety
/// `anchor` is that of the running stack.
#[cold]
#[inline(never)]
unsafe fn capture_without_state(call: Call, anchor: usize) -> SiteId {
    let is_first = STATE.replace(UNAVAILABLE).is_null();
    let process = Process::get();
    let context = process.context.as_ref().map(|sources| Box::new(Context::new(sources)));
    let mut state = Box::new(State { process, memo: Memo::default(), walker: Walker::default(), context });
    // SAFETY: passed on from the caller.
    let site = unsafe { state.capture(call, anchor, None) };
    if is_first {
        if let Some(hook) = process.thread_exit {
            hook.arm();
        }
        STATE.set(Box::into_raw(state));
    }
    site
}

impl State {
    /// # Safety
    /// `anchor` is that of the running stack.
    #[inline(always)]
    unsafe fn capture(&mut self, call: Call, anchor: usize, native: Option<SiteId>) -> SiteId {
        // SAFETY: passed on from the caller.
        let found =
            native.map_or_else(|| unsafe { self.memo.find(Start::new(anchor, call), &self.process.images) }, Ok);
        // SAFETY: as above.
        let native = found.unwrap_or_else(|link| keeping_errno(|| unsafe { self.unwind(call, anchor, link) }));
        match &mut self.context {
            Some(context) if native != SiteId::NONE => keeping_errno(|| context.refine(native)),
            _ => native,
        }
    }

    /// # Safety
    /// `anchor` is that of the running stack.
    #[cold]
    unsafe fn unwind(&mut self, call: Call, anchor: usize, link: Link) -> SiteId {
        // Without the lock a walk could not name its modules, and would remember that.
        if shared::is_held() {
            return SiteId::NONE;
        }
        // SAFETY: passed on from the caller.
        let walk = unsafe { self.walker.walk(self.process, anchor) };
        let trace = Trace { call, frames: walk.frames, ..Trace::default() };
        let site = shared::with(|shared| shared.depot.intern(trace)).unwrap_or(SiteId::NONE);
        if walk.proven {
            self.memo.insert(Start::new(anchor, call), link, walk.proof, site);
        }
        site
    }
}
