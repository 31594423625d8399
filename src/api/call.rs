//! One call on its way through the layer: enter, let the handler tell the graph, report, forward.

use super::driver;
use super::entry::{ABSENT, Entry, MOST_PARAMETERS, Position};
use super::handlers::guard;
use super::types::{Array, Ptr, Role, Word};
use crate::graph::{Class, Graph, Handle, Op, Refusal};
use crate::process::thread::{Entered, Thread};
use crate::process::{self, State};
use crate::{lock, stack, sys, trace};
use opencl_sys as cl;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

/// These fill output variables of ours, to tell whether the driver wrote them.
const UNWRITTEN_STATUS: i32 = i32::MAX;
const UNWRITTEN_EVENT: Handle = Handle::MAX;

/// Where a handler gets its row from: the call, or for a hot row a constant.
pub trait Row {
    fn entry(call: &CallState) -> &'static Entry;
}

pub struct AnyRow;

impl Row for AnyRow {
    fn entry(call: &CallState) -> &'static Entry {
        call.entry
    }
}

/// A call in progress. Its methods are compiled once for each hot row and once for all the others, and those of
/// [`CallState`] once.
pub struct Call<'call, R = AnyRow>(CallState<'call>, PhantomData<R>);

pub struct CallState<'call> {
    entry: &'static Entry,
    target: usize,
    /// The arguments, which are valid for `entry` and `'call`.
    words: [u64; MOST_PARAMETERS],
    pub state: &'static State,
    pub thread: &'static Thread,
    pub op: Op,
    pub status: i32,
    pub result: u64,
    /// The event that the driver gave an enqueue, or 0.
    pub event: Handle,
    /// The driver is asked for one even if the application wants none.
    pub needs_event: bool,
    /// The option `inject` has failed it, and fails every retry of ours too.
    is_injected: bool,
    pub(super) span: Option<trace::Span>,
    entered: Entered,
    _arguments: PhantomData<&'call ()>,
}

impl<'call, R> Deref for Call<'call, R> {
    type Target = CallState<'call>;

    fn deref(&self) -> &CallState<'call> {
        &self.0
    }
}

impl<R> DerefMut for Call<'_, R> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The way of every call that may change the graph.
///
/// # Safety
/// `target` is a function of the type of `entry`, and `words` are arguments for it that are valid for `'call`.
#[inline]
pub unsafe fn run<'call, R: Row>(
    entry: &'static Entry,
    target: usize,
    words: &[u64],
    handler: impl FnOnce(&mut Call<'call, R>),
) -> u64 {
    let entered = process::state().and_then(|state| Some((state, Thread::current(state).enter(&entry.call_name)?)));
    // SAFETY: the caller's promise.
    let Some((state, entered)) = entered else { return unsafe { entry.forward(target, words) } };
    let thread = entered.thread;
    let mut call = Call(
        CallState {
            entry,
            target,
            words: [0; MOST_PARAMETERS],
            state,
            thread,
            op: thread.op(),
            status: cl::CL_SUCCESS,
            result: 0,
            event: 0,
            needs_event: false,
            is_injected: false,
            span: None,
            entered,
            _arguments: PhantomData,
        },
        PhantomData,
    );
    call.words[..words.len()].copy_from_slice(words);
    if state.has_extras && trace::listening() {
        call.begin_span();
    }
    handler(&mut call);
    let result = call.result;
    if state.has_extras || !call.op.is_quiet() {
        call.finish();
        return result;
    }
    // Nothing is left to drop, and finding that out again would cost a call.
    call.entered.leave();
    std::mem::forget(call);
    result
}

/// The copy of [`run`] that all rows share which are not hot.
///
/// # Safety
/// As for `run`.
#[inline(never)]
pub unsafe fn run_any<'call>(
    entry: &'static Entry,
    target: usize,
    words: &[u64],
    handler: &dyn Fn(&mut Call<'call>),
) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { run(entry, target, words, handler) }
}

/// Forwards a call that changes nothing, without a lock. Returns `None`, having done nothing, if someone listens, the
/// call may have to fail, or a handle needs a closer look.
///
/// # Safety
/// As for [`run`].
#[inline(always)]
pub unsafe fn pass(entry: &'static Entry, target: usize, words: &[u64]) -> Option<u64> {
    let state = process::running()?;
    if state.has_extras && (trace::listening() || entry.failure.is_some() && state.injector.is_some()) {
        return None;
    }
    entry.surely_owns_all(&state.graph, |at| words[at] as Handle).then_some(())?;
    let _noted = Thread::note(&entry.call_name)?;
    // SAFETY: the caller's promise.
    Some(unsafe { entry.forward(target, words) })
}

/// Also runs when a callback throws a C++ exception through the driver.
impl Drop for CallState<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.span.is_some() {
            self.end_span();
        }
    }
}

/// Reports what an operation found, and makes the releases that have come due.
#[inline]
pub fn settle(state: &'static State, thread: &Thread, op: &mut Op, call: &'static &'static str) {
    if op.has_findings() {
        state.guarded(thread, || state.report(op, || stack::capture(call)));
    }
    if thread.must_stop.get() {
        process::debugger::stop(state, thread, || stack::capture(call));
    }
    let mut began = None;
    // Bounded, as the other thread may be stuck in the driver.
    let pause = || {
        sys::thread::sleep(Duration::from_micros(50));
        began.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(1)
    };
    let large_bytes = op.due.large_bytes();
    // SAFETY: the quarantine gives each release out once.
    op.due.make(|deferred| unsafe { driver::release(deferred) }, pause);
    if large_bytes > 0 {
        state.guarded(thread, || process::heap::note_late_frees(large_bytes));
    }
}

impl<'call> CallState<'call> {
    pub fn row(&self) -> &'static Entry {
        self.entry
    }

    pub fn target(&self) -> usize {
        self.target
    }

    /// An argument as a number, a handle or an address.
    #[inline]
    pub fn argument(&self, at: usize) -> usize {
        self.words[at] as usize
    }

    pub fn word(&self, at: usize) -> u64 {
        self.words[at]
    }

    /// The position that is `back` places before the last.
    pub fn before_last(&self, back: usize) -> usize {
        self.entry.roles.len() - 1 - back
    }

    /// # Safety
    /// `T` is the type of the parameter.
    #[inline]
    pub unsafe fn typed<T: Word + 'call>(&self, at: usize) -> T {
        // SAFETY: the words are valid arguments.
        unsafe { T::from_word(self.words[at]) }
    }

    /// Gives the driver another argument than the application's.
    ///
    /// # Safety
    /// The arguments are valid with it whenever the call is forwarded.
    pub unsafe fn replace(&mut self, at: usize, word: u64) {
        self.words[at] = word;
    }

    /// The handles of a parameter of `entry`, which is this call's row.
    #[inline]
    pub(super) fn handles(&self, entry: &Entry, at: usize) -> &'call [Handle] {
        match entry.roles[at] {
            // SAFETY: such a list follows its length.
            Role::Handles(_) | Role::WaitList if std::ptr::eq(entry, self.entry) => unsafe {
                self.typed::<Array<'call, Handle>>(at).slice(self.words[at - 1] as u32)
            },
            _ => &[],
        }
    }

    /// Runs an operation of the graph. After a panic in it, the call goes on unchecked.
    #[inline(always)]
    pub fn graph<T: Default>(&mut self, operation: impl FnOnce(&Graph, &mut Op) -> T) -> T {
        let (graph, op) = (&self.state.graph, &mut self.op);
        self.state.guarded(
            self.thread,
            #[inline(always)]
            move || operation(graph, op),
        )
    }

    #[inline]
    pub fn settle(&mut self) {
        if !self.op.is_quiet() || self.state.has_extras {
            self.settle_now();
        }
    }

    #[inline(never)]
    fn finish(&mut self) {
        if self.state.options.guard_host {
            guard::catch_up(self.state, self.thread, &mut self.op);
        }
        self.settle_now();
    }

    #[inline(never)]
    fn settle_now(&mut self) {
        settle(self.state, self.thread, &mut self.op, &self.entry.signature.name);
    }

    /// For a call that may block. Its stack must have been taken.
    pub fn may_block(&mut self) {
        if let Some((object, registered)) = self.thread.callback().and_then(|callback| callback.forbids_blocking) {
            let name = self.entry.signature.name;
            self.graph(|graph, op| graph.report_blocking_call(op, name, object, registered));
        }
    }

    /// After a failure for want of memory: lets go of what the quarantine holds, and says whether it held any.
    #[cold]
    pub fn make_room(&mut self) -> bool {
        if self.is_injected {
            return false;
        }
        self.graph(|graph, op| graph.drain_all(op));
        let made_room = !self.op.due.is_empty();
        self.settle();
        made_room && self.op.refusal.is_none()
    }

    /// Makes the deferred releases of `handle`'s context, and waits for those that other threads are making.
    pub fn drain(&mut self, handle: Handle) {
        self.graph(|graph, op| graph.drain(op, handle));
        self.settle();
    }

    #[cold]
    fn refuse(&mut self, refusal: Refusal) {
        let status = match refusal {
            Refusal::Deferred => return,
            // As a kernel argument it is a device queue.
            Refusal::Handle(Class::Queue) if self.entry.roles.contains(&Role::Argument) => cl::CL_INVALID_DEVICE_QUEUE,
            Refusal::Handle(class) => invalid(class),
            Refusal::WaitList => cl::CL_INVALID_EVENT_WAIT_LIST,
            Refusal::KernelArguments => cl::CL_INVALID_KERNEL_ARGS,
            Refusal::ArgumentValue => cl::CL_INVALID_ARG_VALUE,
            Refusal::Pointer => cl::CL_INVALID_VALUE,
        };
        self.fail(status);
        // SAFETY: that is the position of the event.
        unsafe { self.give::<Handle>(self.entry.event, 0) };
        self.state.guarded(self.thread, || self.state.recorder.count_skipped());
    }

    /// Fails the call if it is the one that the option `inject` names. Returns whether it did.
    #[inline(never)]
    fn inject(&mut self) -> bool {
        let (state, thread, signature) = (self.state, self.thread, &self.entry.signature);
        let Some((injector, error)) = state.injector.as_ref().zip(self.entry.failure) else { return false };
        let site = || state.site(thread, stack::capture(&signature.name));
        self.is_injected = self.is_injected
            || !injector.has_failed()
                && state.guarded(thread, || injector.fails(state, site(), signature.subject, error.name));
        if self.is_injected {
            self.fail(error.status);
        }
        self.is_injected
    }

    /// Returns an error in the driver's place. As a driver does, it leaves the variable for the event alone.
    fn fail(&mut self, status: i32) {
        self.status = status;
        self.result = if self.entry.result == Role::Status { status.word() } else { 0 };
        // SAFETY: that is the position of the error code.
        unsafe { self.give(self.entry.error, status) };
    }

    /// # Safety
    /// The parameter, if there is one, takes a `T` as a result.
    #[inline]
    unsafe fn give<T: Copy>(&self, at: Position, value: T) {
        if at != ABSENT {
            // SAFETY: the caller's promise.
            unsafe { Ptr::from_word(self.words[at as usize]).set(value) };
        }
    }
}

impl<R: Row> Call<'_, R> {
    #[inline]
    pub fn entry(&self) -> &'static Entry {
        R::entry(self)
    }

    /// The argument at a position that the row may not have, or 0.
    #[inline]
    pub fn optional(&self, at: Position) -> usize {
        if at == ABSENT { 0 } else { self.argument(at as usize) }
    }

    /// Inlined, so that the caller finds all its thread-locals with one call.
    #[inline(always)]
    pub fn take_stack(&mut self) {
        let (state, thread, name) = (self.state, self.thread, &self.entry().signature.name);
        self.op.site = state.guarded(thread, || state.site(thread, stack::capture(name)));
        thread.locate(self.op.site);
    }

    /// Passes the call on, unless it is refused. Returns whether the driver accepted it.
    #[inline]
    pub fn forward(&mut self) -> bool {
        self.settle();
        match self.op.refusal {
            None => self.call_driver(),
            Some(Refusal::Deferred) => return false,
            Some(refusal) => self.refuse(refusal),
        }
        self.status == cl::CL_SUCCESS
    }

    /// As `forward`, but tries again with an empty quarantine if `lacks_memory` says so of the failure.
    #[inline]
    pub fn forward_with_room(&mut self, lacks_memory: impl FnOnce(&CallState) -> bool) {
        self.forward();
        if lacks_memory(self) && self.make_room() {
            self.call_driver();
        }
    }

    /// The driver writes its error code and its event to variables of ours, which are then handed on.
    #[inline]
    fn call_driver(&mut self) {
        let entry = self.entry();
        if entry.failure.is_some() && self.state.has_extras && self.inject() {
            return;
        }
        let (mut words, mut status, mut event) = (self.words, UNWRITTEN_STATUS, UNWRITTEN_EVENT);
        if entry.error != ABSENT {
            words[entry.error as usize] = (&raw mut status) as u64;
        }
        if entry.event != ABSENT && (self.needs_event || self.optional(entry.event) != 0) {
            words[entry.event as usize] = (&raw mut event) as u64;
        }
        lock::assert_none_held();
        // SAFETY: the words are valid arguments, and so are our two variables in place of the application's.
        unsafe {
            self.result = entry.forward(self.target, &words[..entry.roles.len()]);
            self.status = if entry.result == Role::Status { self.result as i32 } else { cl::CL_SUCCESS };
            if status != UNWRITTEN_STATUS {
                self.status = status;
                self.give(entry.error, status);
            }
            if event != UNWRITTEN_EVENT {
                self.event = event;
                self.give(entry.event, event);
            }
        }
    }
}

fn invalid(class: Class) -> i32 {
    match class {
        Class::Platform => cl::CL_INVALID_PLATFORM,
        Class::Device => cl::CL_INVALID_DEVICE,
        Class::Context => cl::CL_INVALID_CONTEXT,
        Class::Queue => cl::CL_INVALID_COMMAND_QUEUE,
        Class::Memory => cl::CL_INVALID_MEM_OBJECT,
        Class::Sampler => cl::CL_INVALID_SAMPLER,
        Class::Program => cl::CL_INVALID_PROGRAM,
        Class::Kernel => cl::CL_INVALID_KERNEL,
        Class::Event => cl::CL_INVALID_EVENT,
        Class::CommandBuffer => cl::CL_INVALID_COMMAND_BUFFER_KHR,
        Class::Semaphore => cl::CL_INVALID_SEMAPHORE_KHR,
        Class::Accelerator => cl::CL_INVALID_ACCELERATOR_INTEL,
    }
}
