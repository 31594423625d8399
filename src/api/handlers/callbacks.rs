//! The application's callbacks, wrapped: their running tells the graph what the application now knows.

use super::programs::Linked;
use crate::api::call::{self, Call, CallState};
use crate::api::dispatch::{clSetContextDestructorCallback, clSetMemObjectDestructorCallback};
use crate::api::driver::{self, Valid};
use crate::api::types::{Word, Words};
use crate::graph::{Class, Destruction, Graph, Handle, Op, Proof, Purpose, Ticket, Token};
use crate::process::thread::{Callback, Finally, Thread};
use crate::process::{self, State};
use crate::rules::{Kind, SiteId};
use opencl_sys as cl;
use std::mem::transmute;
use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::atomic::{AtomicBool, AtomicU32};

pub enum Trigger {
    /// With the status that it was registered for.
    Event(i32),
    Destructor,
    Build,
    Link(Linked),
    Free(Ticket),
}

/// What the driver gets as `user_data`. It owns one reference, which the first run takes over.
pub struct Registration {
    /// 0 for the audit's own destructor callbacks.
    function: usize,
    user_data: usize,
    pub trigger: Trigger,
    token: Option<Token>,
    site: SiteId,
    /// It keeps its event or program in the graph.
    holds: AtomicBool,
    runs: AtomicU32,
    /// The state that `token` belongs to, which is not a forked child's.
    state: &'static State,
}

/// Runs an operation of the graph from inside the driver. Its findings blame `site`.
pub fn tell(state: &'static State, thread: &'static Thread, site: SiteId, operation: impl FnOnce(&Graph, &mut Op)) {
    let mut op = thread.op();
    op.site = site;
    state.guarded(thread, || operation(&state.graph, &mut op));
    if state.options.guard_host {
        super::guard::catch_up(state, thread, &mut op);
    }
    call::settle(state, thread, &mut op, &"a callback");
}

impl Registration {
    /// The object, if the audit waits for this callback.
    fn audited(&self) -> Option<Token> {
        let is_owed = self.function == 0 || matches!(self.trigger, Trigger::Event(cl::CL_COMPLETE));
        self.token.filter(|_| self.state.options.audit_driver && is_owed)
    }

    fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// It has run, or the driver has refused it.
    fn drop_hold(&self, graph: &Graph, op: &mut Op) {
        if let Some(token) = self.audited() {
            graph.stop_awaiting(op, token, self.key());
        }
        if let Some(token) = self.token.filter(|_| self.holds.swap(false, AcqRel)) {
            graph.callback_returned(op, token);
        }
    }

    /// Runs the application's function through `invoke`, between what the graph must hear.
    ///
    /// # Safety
    /// `raw` is the user data that the driver was given.
    unsafe fn run(
        raw: *const Registration,
        object: Handle,
        before: impl FnOnce(&Self, &Graph, &mut Op),
        invoke: impl FnOnce(usize, usize),
    ) {
        // SAFETY: it came from `Arc::into_raw`. That reference lasts until the first run ends, and then for as
        // long as the state remembers the registration, which covers a driver that calls twice.
        let own = unsafe {
            Arc::increment_strong_count(raw);
            Arc::from_raw(raw)
        };
        let is_first = own.runs.fetch_add(1, AcqRel) == 0;
        let Some(state) = process::state().filter(|&state| std::ptr::eq(state, own.state)) else {
            if own.function != 0 {
                invoke(own.function, own.user_data);
            }
            return;
        };
        let delays = matches!(own.trigger, Trigger::Destructor) && own.function != 0;
        if delays {
            state.delayed_destructors.fetch_add(1, AcqRel);
        }
        let thread = Thread::current(state);
        // A build may call back once for each device.
        let is_of_build = matches!(own.trigger, Trigger::Build | Trigger::Link(_));
        let may_repeat = own.function == 0 || is_of_build;
        tell(state, thread, own.site, |graph, op| match own.token {
            _ if is_first => before(&own, graph, op),
            Some(token) if !may_repeat => graph.report_repeated_callback(op, token),
            _ => {}
        });
        let _afterwards = Finally(|| {
            tell(state, thread, own.site, |graph, op| own.drop_hold(graph, op));
            if is_first {
                // SAFETY: the driver's reference, which only the first run takes.
                let drivers = unsafe { Arc::from_raw(raw) };
                if is_of_build {
                    state.build_callbacks.lock().push_back(drivers);
                } else {
                    state.keep_for_a_while(thread, drivers);
                }
            }
        });
        if own.function != 0 {
            let _running = state.options.audit_driver.then(process::audit::running_callback);
            let token = own.token.filter(|_| matches!(own.trigger, Trigger::Event(_) | Trigger::Destructor));
            let callback = Callback { object, forbids_blocking: token.map(|token| (token, own.site)) };
            thread.in_callback(callback, || {
                if delays {
                    state.delayed_destructors.fetch_sub(1, AcqRel);
                }
                invoke(own.function, own.user_data);
            });
        }
    }
}

unsafe extern "C-unwind" fn on_event(event: Handle, status: i32, registration: *const Registration) {
    let before = |own: &Registration, graph: &Graph, op: &mut Op| match (own.token, &own.trigger) {
        (Some(token), _) if status < 0 => graph.event_callback_runs(op, token, Proof::Aborted),
        (Some(token), Trigger::Event(cl::CL_COMPLETE)) => graph.event_callback_runs(op, token, Proof::Notice),
        (Some(_), Trigger::Event(cl::CL_RUNNING)) => graph.event_runs(op, event),
        _ => {}
    };
    type Function = unsafe extern "C-unwind" fn(Handle, i32, usize);
    // SAFETY: the driver passes our user data, and the application registered a function of this type.
    unsafe {
        Registration::run(registration, event, before, |function, data| {
            transmute::<usize, Function>(function)(event, status, data)
        })
    };
}

/// Destructor, build and link callbacks have one type.
unsafe extern "C-unwind" fn on_object(object: Handle, registration: *const Registration) {
    let before = |own: &Registration, graph: &Graph, op: &mut Op| match (own.token, &own.trigger) {
        (Some(token), Trigger::Destructor) => {
            let may_be_shutdown = process::exit_has_begun() && !Thread::current(own.state).is_in_call();
            graph.destructor_runs(op, token, Destruction { is_seen: own.function != 0, may_be_shutdown });
        }
        (_, Trigger::Link(linked)) => {
            let returned = linked.sees(object, |new| graph.create(op, object, new, false));
            if returned == Some(0) {
                graph.borrow(op, object, Class::Program);
            }
        }
        _ => {}
    };
    type Function = unsafe extern "C-unwind" fn(Handle, usize);
    // SAFETY: as in `on_event`.
    unsafe {
        Registration::run(registration, object, before, |function, data| {
            transmute::<usize, Function>(function)(object, data)
        })
    };
}

unsafe extern "C-unwind" fn on_free(queue: Handle, count: u32, pointers: Words, registration: *const Registration) {
    let before = |own: &Registration, graph: &Graph, op: &mut Op| {
        if let Trigger::Free(ticket) = own.trigger {
            // SAFETY: the driver says how many there are.
            graph.free_callback_runs(op, ticket, unsafe { pointers.slice(count) });
        }
    };
    type Function = unsafe extern "C-unwind" fn(Handle, u32, Words, usize);
    // SAFETY: as in `on_event`.
    unsafe {
        Registration::run(registration, queue, before, |function, data| {
            transmute::<usize, Function>(function)(queue, count, pointers, data)
        })
    };
}

/// A context's error callback. The application must not hear of the errors of our own queries.
unsafe extern "C-unwind" fn on_error(text: usize, info: usize, size: usize, &[function, user_data]: &[usize; 2]) {
    type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize);
    // SAFETY: the application registered a function of this type.
    let invoke = || unsafe { transmute::<usize, Function>(function)(text, info, size, user_data) };
    match process::state().map(Thread::current) {
        Some(thread) if thread.is_on_own_behalf() => {}
        Some(thread) => thread.in_callback(Callback::default(), invoke),
        None => invoke(),
    }
}

impl CallState<'_> {
    /// Returns the trampoline and the user data to give to the driver.
    fn registration(
        &mut self,
        [function, user_data]: [usize; 2],
        object: Handle,
        trigger: Trigger,
    ) -> (u64, Arc<Registration>) {
        let holds = matches!(trigger, Trigger::Event(_) | Trigger::Build);
        let token =
            self.graph(|graph, op| if holds { graph.expect_callback(op, object) } else { graph.token(op, object) });
        let trampoline = match trigger {
            Trigger::Event(_) => on_event as *const () as u64,
            Trigger::Free(_) => on_free as *const () as u64,
            _ => on_object as *const () as u64,
        };
        let registration = Registration {
            function,
            user_data,
            trigger,
            token,
            site: self.op.site,
            holds: AtomicBool::new(holds),
            runs: AtomicU32::new(0),
            state: self.state,
        };
        let registration = Arc::new(registration);
        if let Some(token) = registration.audited() {
            self.graph(|graph, op| graph.await_callback(op, token, registration.key()));
        }
        (trampoline, registration)
    }

    /// Puts a trampoline in place of the callback at `at` and its user data, unless the callback is NULL or the
    /// call is refused. If the driver never runs it, its few bytes stay: no error code proves that it will not.
    ///
    /// # Safety
    /// The parameter at `at` is a callback of the type that `trigger` stands for, and its user data comes next.
    pub unsafe fn intercept(&mut self, at: usize, object: Handle, trigger: Trigger) -> Option<Arc<Registration>> {
        if self.argument(at) == 0 || self.op.refusal.is_some() {
            return None;
        }
        let (trampoline, registration) = self.registration([self.argument(at), self.argument(at + 1)], object, trigger);
        // SAFETY: the trampoline has the callback's type, and takes this user data.
        unsafe {
            self.replace(at, trampoline);
            self.replace(at + 1, Arc::into_raw(registration.clone()) as u64);
        }
        Some(registration)
    }

    pub fn withdraw_hold(&mut self, registration: Option<&Registration>) {
        if let Some(registration) = registration {
            self.graph(|graph, op| registration.drop_hold(graph, op));
        }
    }

    /// The audit's own destructor callback, for a context or a memory object.
    pub fn audit_destruction(&mut self, object: Valid, kind: Kind) {
        let entry = if kind == Kind::Context {
            &clSetContextDestructorCallback::ENTRY
        } else {
            &clSetMemObjectDestructorCallback::ENTRY
        };
        let (trampoline, registration) = self.registration([0, 0], object.handle(), Trigger::Destructor);
        let words = [object.handle().word(), trampoline, Arc::into_raw(registration.clone()) as u64];
        // SAFETY: the object is valid, and the trampoline takes this user data.
        if !unsafe { driver::call(entry, &words) }.is_some_and(driver::is_success) {
            self.withdraw_hold(Some(&registration));
        }
    }

    /// # Safety
    /// The call makes a context, and so ends in the callback, its user data and the error code.
    pub unsafe fn watch_error_callback(&mut self) {
        let (at, state) = (self.before_last(2), self.state);
        let callback = [self.argument(at), self.argument(at + 1)];
        // Nothing tells when the driver is done with it, so equal ones share a place that is never freed.
        let place =
            || Some(*state.error_callbacks.lock().entry(callback).or_insert_with(|| Box::leak(Box::new(callback))));
        if callback[0] != 0
            && let Some(place) = state.guarded(self.thread, place)
        {
            // SAFETY: `on_error` has the callback's type, and takes this user data.
            unsafe {
                self.replace(at, on_error as *const () as u64);
                self.replace(at + 1, std::ptr::from_ref(place) as u64);
            }
        }
    }
}

impl Call<'_> {
    /// # Safety
    /// The call is `clSetEventCallback`.
    pub unsafe fn set_event_callback(&mut self, event: Handle, status: i32) {
        self.take_stack();
        self.admit(Purpose::Use);
        // SAFETY: the caller's promise.
        let registration = unsafe { self.intercept(2, event, Trigger::Event(status)) };
        if !self.forward() {
            self.withdraw_hold(registration.as_deref());
        }
    }

    /// # Safety
    /// The call takes the object, a destructor callback and its user data.
    pub unsafe fn set_destructor(&mut self, object: Handle) {
        self.take_stack();
        self.admit(Purpose::Use);
        // SAFETY: the caller's promise.
        let registration = unsafe { self.intercept(1, object, Trigger::Destructor) };
        if self.forward()
            && let Some(token) = registration.and_then(|registration| registration.token)
        {
            self.graph(|graph, op| graph.expect_destructor(op, token));
        }
    }
}
