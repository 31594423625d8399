//! What each thread is doing. It has no Rust destructor, so it also works in thread-local and static ones.

use super::State;
use crate::graph::{Handle, Home, Host, Op, Token};
use crate::record::Fact;
use crate::record::cells::{self, CallName};
use crate::rules::SiteId;
use std::cell::Cell;
use std::ffi::c_void;
use std::hint::cold_path;
use std::sync::OnceLock;

pub struct Thread {
    id: Cell<u32>,
    cell: Cell<Option<&'static cells::Cell>>,
    /// The parts of the `Activity`, if there is one.
    call: Cell<Option<&'static CallName>>,
    site: Cell<SiteId>,
    stack: Cell<usize>,
    pub home: Home,
    /// With the stack address at which it was entered, which gives away a `longjmp` out of it.
    callback: Cell<Option<(Callback, usize)>>,
    on_own_behalf: Cell<bool>,
    /// It may hold a lock of ours.
    pub(super) is_busy: Cell<bool>,
    pub(super) calls_until_sample: Cell<u64>,
}

/// A call in progress.
#[derive(Clone, Copy)]
pub struct Activity {
    call: &'static CallName,
    site: SiteId,
    stack: usize,
}

/// A call in progress that took the short way.
pub struct Passing {
    pub thread: &'static Thread,
}

pub struct Noted(&'static cells::Cell);

impl Drop for Noted {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.clear();
    }
}

impl Drop for Passing {
    #[inline(always)]
    fn drop(&mut self) {
        self.thread.resume(None);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Callback {
    pub object: Handle,
    pub token: Token,
    pub site: SiteId,
    pub forbids_blocking: bool,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            id: Cell::new(0),
            cell: Cell::new(None),
            call: Cell::new(None),
            site: Cell::new(SiteId::NONE),
            stack: Cell::new(0),
            home: Home::new(),
            callback: Cell::new(None),
            on_own_behalf: Cell::new(false),
            is_busy: Cell::new(false),
            calls_until_sample: Cell::new(0),
        }
    };
}

static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

pub(super) fn init() {
    extern "C" fn at_thread_exit(_: *mut c_void) {
        if let Some((cell, state)) = Thread::get().cell.take().zip(super::running()) {
            state.recorder.free_cell(cell);
        }
    }
    let mut key = 0;
    // SAFETY: the key is a local, and the layer is never unloaded under its destructor.
    if unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0 {
        let _ = KEY.set(key);
    }
}

/// The cell is the parent's.
pub(super) fn forked() {
    let thread = Thread::get();
    thread.cell.set(None);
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
    #[inline(always)]
    pub(super) fn get() -> &'static Thread {
        // SAFETY: it lives as long as the thread, and the reference cannot leave the thread as it is not `Sync`.
        THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
    }

    #[inline(always)]
    pub fn current(state: &State) -> &'static Thread {
        let thread = Thread::get();
        if thread.cell.get().is_none() {
            thread.introduce(state);
        }
        thread
    }

    #[cold]
    fn introduce(&self, state: &State) {
        // SAFETY: it has no preconditions.
        self.id.set(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
        self.cell.set(Some(state.recorder.cell()));
        if let Some(&key) = KEY.get() {
            // SAFETY: the key is valid, and the value is only there to make its destructor run.
            unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(self).cast()) };
        }
    }

    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.id.get()
    }

    #[inline(always)]
    pub fn op(&self) -> Op {
        Op::new(self.id.get(), self.callback.get().map_or(0, |(callback, _)| callback.object))
    }

    /// As `pass`, for a call that takes no lock and cannot be counted twice, and so only needs to be on record.
    #[inline(always)]
    pub fn note(call: &'static CallName) -> Option<Noted> {
        let thread = Thread::get();
        let cell = thread.cell.get().filter(|_| thread.call.get().is_none())?;
        cell.set(Fact::InCall { thread: thread.id.get(), call: *call, site: SiteId::NONE });
        Some(Noted(cell))
    }

    /// Begins a call, unless it is the thread's first or is nested in something.
    #[inline(always)]
    pub fn pass(call: &'static CallName) -> Option<Passing> {
        let in_this_frame = std::mem::MaybeUninit::<u8>::uninit();
        let stack = in_this_frame.as_ptr() as usize;
        let thread = Thread::get();
        if thread.cell.get().is_none() || !thread.is_outermost() {
            cold_path();
            return None;
        }
        thread.resume(Some(Activity { call, site: SiteId::NONE, stack }));
        Some(Passing { thread })
    }

    #[inline(always)]
    fn is_outermost(&self) -> bool {
        self.call.get().is_none() && self.callback.get().is_none()
    }

    /// Begins a call whose frame is at `stack`. Returns the call that it is nested in, or `None` if it must
    /// pass unchecked.
    #[inline(always)]
    pub fn enter(&self, call: &'static CallName, stack: usize) -> Option<Option<Activity>> {
        let outer = if self.is_outermost() { None } else { self.enter_nested(call, stack)? };
        self.resume(Some(Activity { call, site: SiteId::NONE, stack }));
        Some(outer)
    }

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

    #[inline(always)]
    pub fn locate(&self, site: SiteId) {
        self.site.set(site);
        self.cell.get().inspect(|cell| cell.set_site_of_call(self.id.get(), site));
    }

    fn activity(&self) -> Option<Activity> {
        Some(Activity { call: self.call.get()?, site: self.site.get(), stack: self.stack.get() })
    }

    #[inline(always)]
    pub fn resume(&self, activity: Option<Activity>) {
        self.call.set(activity.map(|activity| activity.call));
        if let Some(Activity { site, stack, .. }) = activity {
            self.site.set(site);
            self.stack.set(stack);
        }
        match (self.cell.get(), activity) {
            (Some(cell), Some(Activity { call, site, .. })) => {
                cell.set(Fact::InCall { thread: self.id.get(), call: *call, site })
            }
            (Some(cell), None) => cell.clear(),
            (None, _) => {}
        }
    }

    #[inline(always)]
    pub fn callback(&self) -> Option<Callback> {
        let (callback, entered) = self.callback.get()?;
        // After a `longjmp` out of it, the program's own frames may reach further down than the callback did.
        if callback.forbids_blocking && crate::stack::has_foreign_frame_at(entered) {
            self.callback.set(None);
            return None;
        }
        Some(callback)
    }

    /// Runs the application's code from inside the driver.
    pub fn in_callback(&self, callback: Callback, invoke: impl FnOnce()) {
        let (activity, own) = (self.activity(), self.on_own_behalf.replace(false));
        self.call.set(None);
        let outer = self.callback.replace(Some((callback, (&raw const callback) as usize)));
        let _restore = Finally(|| {
            self.callback.set(outer);
            self.on_own_behalf.set(own);
            self.resume(activity);
        });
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
