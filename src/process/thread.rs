//! What each thread is doing. It has no Rust destructor, so it also works in thread-local and static ones.

use super::State;
use crate::graph::{ContextId, Handle, Host, Op, RecentContext, Token};
use crate::rules::SiteId;
use crate::rules::live::{self, CallName, Fact};
use crate::sys::thread::ExitHook;
use crate::{lock, sys};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;

pub struct Thread {
    id: Cell<u32>,
    /// [`NO_CELL`] until its first call.
    cell: Cell<&'static live::Cell>,
    /// The parts of the `Activity`, if there is one.
    call: Cell<Option<&'static CallName>>,
    site: Cell<SiteId>,
    stack: Cell<usize>,
    /// That of the last call that took a stack.
    latest_site: Cell<SiteId>,
    pub recent_context: RecentContext,
    /// With the stack address at which it was entered, which gives away a `longjmp` out of it.
    callback: Cell<Option<(Callback, usize)>>,
    on_own_behalf: Cell<bool>,
    /// It may hold a lock of ours, and a panic would be caught.
    pub(super) is_busy: Cell<bool>,
    /// A debugger is to stop it before the call goes on.
    pub must_stop: Cell<bool>,
    pub(super) calls_until_sample: Cell<u64>,
}

/// A call in progress.
#[derive(Clone, Copy)]
struct Activity {
    call: &'static CallName,
    site: SiteId,
    stack: usize,
}

/// A call that has begun. It ends when this is dropped, also on the way of a C++ exception.
pub struct Entered {
    pub thread: &'static Thread,
    /// The call that it is nested in.
    outer: Option<Activity>,
}

/// A call that is only on record, until this is dropped.
pub struct Noted(&'static live::Cell, &'static Thread);

impl Drop for Noted {
    #[inline]
    fn drop(&mut self) {
        self.0.end_call(self.1.latest_site.get());
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.leave();
    }
}

impl Entered {
    /// In place of dropping it.
    #[inline]
    pub fn leave(&self) {
        match self.outer {
            None => self.thread.resume(None),
            Some(outer) => self.thread.resume_outer(outer),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Callback {
    pub object: Handle,
    /// The object and the site of the registration, if the callback must not block.
    pub forbids_blocking: Option<(Token, SiteId)>,
}

/// Takes the writes of the threads that have no cell in the record.
static NO_CELL: live::Cell = live::Cell::new();

thread_local! {
    static THREAD: Thread = const {
        Thread {
            id: Cell::new(0),
            cell: Cell::new(&NO_CELL),
            call: Cell::new(None),
            site: Cell::new(SiteId::NONE),
            stack: Cell::new(0),
            latest_site: Cell::new(SiteId::NONE),
            recent_context: Cell::new(ContextId::NONE),
            callback: Cell::new(None),
            on_own_behalf: Cell::new(false),
            is_busy: Cell::new(false),
            must_stop: Cell::new(false),
            calls_until_sample: Cell::new(0),
        }
    };
}

static AT_THREAD_EXIT: OnceLock<Option<ExitHook>> = OnceLock::new();

pub(super) fn init() {
    fn free_cell() {
        let thread = Thread::get();
        let cell = thread.has_cell().then(|| thread.cell.replace(&NO_CELL));
        if let Some((cell, state)) = cell.zip(super::running()) {
            state.guarded(thread, || state.recorder.free_cell(cell));
        }
    }
    AT_THREAD_EXIT.get_or_init(|| ExitHook::new(free_cell));
}

/// The cell is the parent's.
pub(super) fn forked() {
    let thread = Thread::get();
    thread.cell.set(&NO_CELL);
    thread.latest_site.set(SiteId::NONE);
    thread.callback.set(None);
    thread.calls_until_sample.set(0);
}

/// Runs its function when dropped, also on the way of a C++ exception.
pub struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Thread {
    #[inline]
    pub(super) fn get() -> &'static Thread {
        // SAFETY: it lives as long as the thread, and the reference cannot leave the thread as it is not `Sync`.
        THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
    }

    #[inline]
    pub fn current(state: &State) -> &'static Thread {
        let thread = Thread::get();
        if !thread.has_cell() {
            thread.introduce(state);
        }
        thread
    }

    #[inline]
    fn has_cell(&self) -> bool {
        !std::ptr::eq(self.cell.get(), &NO_CELL)
    }

    #[cold]
    fn introduce(&self, state: &State) {
        self.id.set(sys::thread::id());
        // A signal handler's call is turned away later, and must not wait for a lock here.
        if !self.is_busy.get() {
            self.cell.set(state.guarded(self, || Some(state.recorder.cell())).unwrap_or(&NO_CELL));
        }
        if let Some(Some(hook)) = AT_THREAD_EXIT.get() {
            hook.arm();
        }
    }

    /// Runs code of ours that takes locks or may panic. Returns `None` after a panic.
    #[inline(always)]
    pub(super) fn catching<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.is_busy.set(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        self.is_busy.set(false);
        outcome.ok()
    }

    #[inline]
    pub fn id(&self) -> u32 {
        self.id.get()
    }

    #[inline]
    pub fn op(&'static self) -> Op {
        Op::new(self.id.get(), self.callback.get().map_or(0, |(callback, _)| callback.object), &self.recent_context)
    }

    /// As `enter`, for a call that takes no lock and does no harm if it is seen twice. `None` if it needs `enter`.
    #[inline(always)]
    pub fn note(call: &'static CallName) -> Option<Noted> {
        let thread = Thread::get();
        let cell = (thread.has_cell() && thread.call.get().is_none()).then_some(thread.cell.get())?;
        cell.set(Fact::InCall { thread: thread.id.get(), call: *call, site: SiteId::NONE });
        Some(Noted(cell, thread))
    }

    /// Begins a call. `None` if it must pass unchecked.
    #[inline(always)]
    pub fn enter(&'static self, call: &'static CallName) -> Option<Entered> {
        let in_this_frame = std::mem::MaybeUninit::<u8>::uninit();
        let stack = in_this_frame.as_ptr() as usize;
        let is_outermost = self.call.get().is_none() && self.callback.get().is_none();
        let outer = if is_outermost { None } else { self.enter_nested(call, stack)? };
        self.resume(Some(Activity { call, site: SiteId::NONE, stack }));
        Some(Entered { thread: self, outer })
    }

    pub fn is_in_call(&self) -> bool {
        self.call.get().is_some()
    }

    /// That of the call in progress, if it has taken its stack.
    pub(super) fn site_of_call(&self) -> Option<SiteId> {
        self.activity().map(|activity| activity.site).filter(|&site| site != SiteId::NONE)
    }

    /// Returns the call that this one is nested in.
    #[cold]
    fn enter_nested(&self, call: &'static CallName, stack: usize) -> Option<Option<Activity>> {
        if self.callback.get().is_some_and(|(_, entered)| stack > entered) {
            self.callback.set(None);
        }
        if self.on_own_behalf.get() && self.call.get().is_some() {
            return None;
        }
        if self.is_busy.get() {
            super::give_up("a signal handler called OpenCL while the layer was at work");
            return None;
        }
        match self.activity().filter(|outer| stack < outer.stack) {
            // A driver whose table points back at the loader, or a looked-up function that is the loader's.
            Some(outer) if std::ptr::eq(outer.call, call) => None,
            outer => Some(outer),
        }
    }

    #[inline]
    pub fn locate(&self, site: SiteId) {
        self.site.set(site);
        self.latest_site.set(site);
        self.cell.get().set_site_of_call(self.id.get(), site);
    }

    fn activity(&self) -> Option<Activity> {
        Some(Activity { call: self.call.get()?, site: self.site.get(), stack: self.stack.get() })
    }

    #[cold]
    #[inline(never)]
    fn resume_outer(&self, outer: Activity) {
        self.resume(Some(outer));
    }

    #[inline(always)]
    fn resume(&self, activity: Option<Activity>) {
        self.call.set(activity.map(|activity| activity.call));
        let Some(Activity { call, site, stack }) = activity else {
            return self.cell.get().end_call(self.latest_site.get());
        };
        self.site.set(site);
        self.stack.set(stack);
        self.cell.get().set(Fact::InCall { thread: self.id.get(), call: *call, site });
    }

    #[inline]
    pub fn callback(&self) -> Option<Callback> {
        let (callback, entered) = self.callback.get()?;
        // After a `longjmp` out of it, other frames, ours too, may reach further down than the callback did.
        let is_overwritten =
            || sys::unwind::owner_of(entered).is_some_and(|owner| owner != Thread::run_callback as *const () as usize);
        if callback.forbids_blocking.is_some() && is_overwritten() {
            self.callback.set(None);
            return None;
        }
        Some(callback)
    }

    /// Runs the application's code from inside the driver.
    pub fn in_callback(&self, callback: Callback, invoke: impl FnOnce()) {
        let mut invoke = Some(invoke);
        self.run_callback(callback, &mut || invoke.take().into_iter().for_each(|invoke| invoke()));
    }

    /// Its frame on the stack shows that the callback still runs.
    #[inline(never)]
    fn run_callback(&self, callback: Callback, invoke: &mut dyn FnMut()) {
        let (activity, own) = (self.activity(), self.on_own_behalf.replace(false));
        self.call.set(None);
        let outer = self.callback.replace(Some((callback, (&raw const activity) as usize)));
        let _restore = Finally(|| {
            self.callback.set(outer);
            self.on_own_behalf.set(own);
            self.resume(activity);
        });
        lock::assert_none_held();
        invoke();
    }

    /// Runs a call of the layer's own.
    pub fn on_own_behalf<T>(call: impl FnOnce() -> T) -> T {
        let thread = Thread::get();
        let outer = thread.on_own_behalf.replace(true);
        let _restore = Finally(|| thread.on_own_behalf.set(outer));
        call()
    }

    pub fn is_on_own_behalf(&self) -> bool {
        self.on_own_behalf.get()
    }
}
