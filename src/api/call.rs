//! One call on its way through the layer: check the handles, tell the graph, report, forward.

use super::driver;
use super::entry::{ABSENT, Entry, Position};
use super::types::{Ptr, Role, Word};
use crate::graph::{Class, Graph, Handle, Op, Parameter, Purpose, Refusal, Vetted};
use crate::process::thread::{Activity, Thread};
use crate::process::{self, State};
use crate::record::write::undisturbed;
use crate::{stack, trace};
use opencl_sys as cl;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

/// Fills an output parameter of ours, to tell whether the driver wrote it.
pub const UNWRITTEN: i32 = i32::MAX;

pub struct Call<'a> {
    pub entry: &'static Entry,
    pub target: usize,
    /// The arguments. A handler may replace some before it forwards.
    pub words: &'a mut [u64],
    pub state: &'static State,
    pub thread: &'static Thread,
    pub op: ManuallyDrop<Op>,
    pub status: i32,
    pub result: u64,
    /// The event that an enqueue returned.
    pub event: Handle,
    /// The call that this one is nested in.
    outer: Option<Activity>,
}

/// The body of every entry point, unless the call takes the short way.
#[inline(never)]
pub fn run(entry: &'static Entry, target: usize, words: &mut [u64], handle: &dyn Fn(&mut Call)) -> u64 {
    let Some(state) = process::state() else { return call_target(entry, target, words) };
    let thread = Thread::current(state);
    let Some(outer) = thread.enter(&entry.call_name, words.as_ptr() as usize) else {
        return call_target(entry, target, words);
    };
    let op = ManuallyDrop::new(thread.op());
    let mut call = Call { entry, target, words, state, thread, op, status: 0, result: 0, event: 0, outer };
    if trace::listening() {
        call.traced(handle);
    } else {
        handle(&mut call);
        call.settle();
    }
    call.result
}

#[inline(always)]
pub fn call_target(entry: &Entry, target: usize, words: &[u64]) -> u64 {
    // SAFETY: the application's own call, to the function that it would have reached without us.
    unsafe { (entry.forward)(target, words) }
}

/// Gives the application what the driver wrote to our variable in place of its `error`. Returns the status.
#[inline(always)]
pub fn hand_on(written: i32, error: Ptr<i32>) -> i32 {
    if written == UNWRITTEN {
        return cl::CL_SUCCESS;
    }
    error.set(written);
    written
}

/// Also runs when a callback throws a C++ exception through the driver.
impl Drop for Call<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.thread.resume(self.outer);
        if self.op.has_memory() {
            self.op.free_memory();
        }
    }
}

/// Reports what an operation found, and makes the releases that have come due.
#[inline(always)]
pub fn settle(state: &'static State, thread: &Thread, op: &mut Op, call: &'static &'static str) {
    if !op.findings.is_empty() {
        state.guarded(thread, || state.report(op, || stack::capture(call)));
    }
    make_due_releases(state, op);
    if !op.due.is_empty() {
        await_releases_elsewhere(state, op);
    }
}

/// Bounded, as the other thread may be stuck in the driver.
#[cold]
fn await_releases_elsewhere(state: &State, op: &mut Op) {
    let began = Instant::now();
    while state.graph.is_settling(&mut op.due) && began.elapsed() < Duration::from_secs(1) {
        undisturbed(|| std::thread::sleep(Duration::from_micros(50)));
    }
    op.due.stop_waiting();
}

#[inline(always)]
pub fn make_due_releases(state: &State, op: &mut Op) {
    op.due.take_each(
        #[inline(always)]
        |deferred| {
            driver::release(deferred);
            state.graph.settled(deferred);
        },
    );
}

impl Call<'_> {
    /// Runs an operation of the graph. After a panic in it, the call goes on unchecked.
    #[inline(always)]
    pub fn graph<T: Default>(&mut self, operation: impl FnOnce(&Graph, &mut Op) -> T) -> T {
        self.state.guarded(
            self.thread,
            #[inline(always)]
            || operation(&self.state.graph, &mut self.op),
        )
    }

    #[inline(always)]
    pub fn settle(&mut self) {
        if !self.op.is_quiet() {
            self.settle_now();
        }
    }

    #[inline(never)]
    fn settle_now(&mut self) {
        settle(self.state, self.thread, &mut self.op, &self.entry.signature.name);
    }

    #[inline(always)]
    pub fn argument<T: Word>(&self, at: usize) -> T {
        T::from_word(self.words[at])
    }

    #[inline(always)]
    pub fn optional<T: Word>(&self, at: Position) -> T {
        T::from_word(if at == ABSENT { 0 } else { self.words[at as usize] })
    }

    /// The argument that stands `back` places before the last.
    #[inline(always)]
    pub fn trailing<T: Word>(&self, back: usize) -> T {
        self.argument(self.words.len() - 1 - back)
    }

    /// The handles in a list parameter, which follows its length.
    #[inline(always)]
    pub fn list<'call>(&self, at: usize) -> &'call [Handle] {
        self.argument::<Ptr<Handle>>(at).slice(self.argument::<u32>(at - 1) as usize)
    }

    #[inline(always)]
    pub fn take_stack(&mut self) {
        self.op.site = self.state.guarded(
            self.thread,
            #[inline(always)]
            || self.state.site(self.thread, stack::capture(&self.entry.signature.name)),
        );
        self.thread.locate(self.op.site);
    }

    #[inline(always)]
    pub fn owned(&self, handle: Handle, class: Class) -> Option<Vetted> {
        self.state.guarded(self.thread, || self.state.graph.owned(handle, class))
    }

    /// Checks every handle among the arguments, and returns whether the call goes on.
    pub fn admit(&mut self, purpose: Purpose) -> bool {
        if self.entry.has_one_context && self.surely_owns_all() {
            return true;
        }
        let mut home = Vetted::ANY_CONTEXT;
        let mut is_fine = |handle: Handle, class| {
            let vetted = self.owned(handle, class).filter(|vetted| !vetted.clashes_with(home));
            vetted.inspect(|&vetted| home = home.or(vetted)).is_some() || handle == 0
        };
        let all_fine = self.entry.handle_positions().all(|at| match self.entry.roles[at] {
            Role::Handle(class) => is_fine(self.argument(at), class),
            Role::Handles(class) => self.list(at).iter().all(|&handle| is_fine(handle, class)),
            _ => self.list(at).iter().all(|&handle| is_fine(handle, Class::Event)),
        });
        all_fine || self.admit_suspects(purpose)
    }

    /// Whether every handle is plainly owned, whatever its context.
    #[inline(always)]
    pub fn surely_owns_all(&self) -> bool {
        let owns = |&handle: &Handle, class| self.state.graph.surely_owns(handle, class);
        for at in self.entry.handle_positions() {
            let is_owned = match self.entry.roles[at] {
                Role::Handle(class) => owns(&self.argument(at), class),
                Role::Handles(Class::Queue) => false,
                Role::Handles(class) => self.list(at).iter().all(|handle| owns(handle, class)),
                _ => self.list(at).iter().all(|handle| owns(handle, Class::Event)),
            };
            if !is_owned {
                return false;
            }
        }
        true
    }

    #[cold]
    fn admit_suspects(&mut self, purpose: Purpose) -> bool {
        let mut first: Option<(Handle, Vetted)> = None;
        for (at, &role) in self.entry.roles.iter().enumerate() {
            let single = [self.argument(at)];
            let (class, handles) = match role {
                Role::Handle(class) => (class, &single[..]),
                Role::Handles(class) => (class, self.list(at)),
                Role::WaitList => (Class::Event, self.list(at)),
                _ => continue,
            };
            let was_refused = self.op.refusal.is_some();
            for (element, &handle) in handles.iter().enumerate() {
                let element = (!matches!(role, Role::Handle(_))).then_some(element);
                let parameter = Parameter { name: self.entry.signature.parameters[at], element };
                match (self.vet(handle, class, parameter, purpose), first) {
                    (None | Some(Vetted::ANY_CONTEXT), _) => {}
                    (Some(vetted), None) => first = Some((handle, vetted)),
                    (Some(vetted), Some((first, home))) if vetted.clashes_with(home) => {
                        self.graph(|graph, op| graph.report_mismatch(op, first, handle, parameter));
                    }
                    _ => {}
                }
            }
            if role == Role::WaitList && self.entry.event != ABSENT && !was_refused && self.op.refusal.is_some() {
                self.op.refusal = Some(Refusal::WaitList);
            }
        }
        self.op.refusal.is_none()
    }

    /// Checks one handle. NULL has a defined error code, so it passes.
    pub fn vet(&mut self, handle: Handle, class: Class, parameter: Parameter, purpose: Purpose) -> Option<Vetted> {
        if handle == 0 {
            return None;
        }
        if matches!(class, Class::Platform | Class::Device) && !self.state.graph.knows(handle) {
            // Another loader in the process, or a query that we do not know, may have handed it out.
            let (platforms, devices) = driver::all_platforms_and_devices();
            self.borrow(&platforms, Class::Platform);
            self.borrow(&devices, Class::Device);
        }
        self.graph(|graph, op| graph.owned(handle, class).or_else(|| graph.vet(op, handle, class, parameter, purpose)))
    }

    pub fn borrow(&mut self, handles: &[Handle], class: Class) {
        self.graph(|graph, op| handles.iter().for_each(|&handle| graph.borrow(op, handle, class)));
    }

    /// For a call that may block. Its stack must have been taken.
    #[inline(always)]
    pub fn may_block(&mut self) {
        if let Some(callback) = self.thread.callback().filter(|callback| callback.forbids_blocking) {
            let name = self.entry.signature.name;
            self.graph(|graph, op| graph.report_blocking_call(op, name, callback.token, callback.site));
        }
    }

    /// Passes the call on, unless it is refused. Returns whether the driver accepted it.
    #[inline(always)]
    pub fn forward(&mut self) -> bool {
        self.settle();
        if let Some(refusal) = self.op.refusal {
            self.refuse(refusal);
            return false;
        }
        self.call_driver();
        self.status == cl::CL_SUCCESS
    }

    #[inline(always)]
    pub fn call_driver(&mut self) {
        let (error_at, mut status) = (self.entry.error, UNWRITTEN);
        let error: Ptr<i32> = self.optional(error_at);
        if error_at != ABSENT {
            self.words[error_at as usize] = (&raw mut status) as u64;
        }
        // SAFETY: the application's own call. What a handler replaced is of the same type and outlives it.
        self.result = unsafe { (self.entry.forward)(self.target, self.words) };
        self.status = match self.entry.result {
            Role::Status => self.result as i32,
            _ if error_at != ABSENT => {
                self.words[error_at as usize] = error.word();
                hand_on(status, error)
            }
            _ => cl::CL_SUCCESS,
        };
    }

    /// After a failure for want of memory: lets go of what the quarantine holds, and says whether it held any.
    #[cold]
    pub fn make_room(&mut self) -> bool {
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

    #[inline]
    fn refuse(&mut self, refusal: Refusal) {
        self.status = match refusal {
            Refusal::Postponed => return,
            // As a kernel argument it is a device queue.
            Refusal::Handle(Class::Queue) if self.entry.roles.contains(&Role::Argument) => cl::CL_INVALID_DEVICE_QUEUE,
            Refusal::Handle(class) => invalid(class),
            Refusal::WaitList => cl::CL_INVALID_EVENT_WAIT_LIST,
            Refusal::KernelArguments => cl::CL_INVALID_KERNEL_ARGS,
            Refusal::Pointer => cl::CL_INVALID_VALUE,
        };
        self.result = if self.entry.result == Role::Status { self.status.word() } else { 0 };
        self.optional::<Ptr<i32>>(self.entry.error).set(self.status);
        self.optional::<Ptr<Handle>>(self.entry.event).set(0);
        self.state.recorder.count_skipped();
    }

    /// A call that changes nothing in the graph.
    pub fn plain(&mut self) -> bool {
        self.admit(Purpose::Use);
        self.forward()
    }

    #[inline(never)]
    pub fn retain(&mut self) {
        let (handle, class) = (self.argument(0), self.entry.class());
        self.take_stack();
        self.admit(Purpose::Retain);
        if self.forward() {
            self.graph(|graph, op| graph.retain(op, handle, class));
            if self.state.options.audit_driver {
                self.audit_count(handle, class);
            }
        }
    }

    #[inline(never)]
    pub fn release(&mut self) {
        let (handle, class) = (self.argument(0), self.entry.class());
        self.take_stack();
        if self.admit(Purpose::Release) {
            self.graph(|graph, op| graph.release(op, handle, class));
        }
        self.forward();
    }
}

pub fn invalid(class: Class) -> i32 {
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
    }
}
