//! The application's callbacks, wrapped: their running tells the graph what the application now knows.

use super::call::{self, Call};
use super::programs::Linked;
use super::types::{Ptr, Word};
use crate::graph::{Class, Graph, Handle, Op, Proof, Purpose, Ticket, Token, lock};
use crate::process::thread::{Callback, Finally, Thread};
use crate::process::{self, State};
use crate::rules::{Kind, SiteId};
use opencl_sys as cl;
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
    token: Token,
    site: SiteId,
    /// It keeps its event or program in the graph.
    holds: AtomicBool,
    runs: AtomicU32,
    /// The state that `token` belongs to, which is not a forked child's.
    state: &'static State,
}

impl Registration {
    /// Runs the application's function through `invoke`, between what the graph must hear.
    fn run(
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
            return if own.function != 0 {
                invoke(own.function, own.user_data)
            };
        };
        let delays = matches!(own.trigger, Trigger::Destructor) && own.function != 0;
        if delays {
            state.delayed_destructors.fetch_add(1, AcqRel);
        }
        let thread = Thread::current(state);
        let tell = |operation: &mut dyn FnMut(&Graph, &mut Op)| {
            let mut op = thread.op();
            op.site = own.site;
            state.guarded(thread, || operation(&state.graph, &mut op));
            call::settle(state, thread, &mut op, &"a callback");
        };
        let mut before = Some(before);
        tell(&mut |graph, op| match own.trigger {
            _ if is_first => before.take().into_iter().for_each(|before| before(&own, graph, op)),
            // A build may call back once for each device.
            Trigger::Build | Trigger::Link(_) => {}
            _ if own.function == 0 => {}
            _ => graph.report_repeated_callback(op, own.token),
        });
        let _afterwards = Finally(|| {
            if own.holds.swap(false, AcqRel) {
                tell(&mut |graph, op| graph.callback_returned(op, own.token));
            }
            if is_first {
                // SAFETY: the driver's reference, which only the first run takes.
                state.keep_for_a_while(thread, unsafe { Arc::from_raw(raw) });
            }
        });
        if own.function != 0 {
            let forbids_blocking = matches!(own.trigger, Trigger::Event(_) | Trigger::Destructor);
            let callback = Callback { object, token: own.token, site: own.site, forbids_blocking };
            thread.in_callback(callback, || {
                if delays {
                    state.delayed_destructors.fetch_sub(1, AcqRel);
                }
                invoke(own.function, own.user_data);
            });
        }
    }
}

extern "C-unwind" fn on_event(event: Handle, status: i32, registration: *const Registration) {
    let before = |own: &Registration, graph: &Graph, op: &mut Op| match own.trigger {
        _ if status < 0 => graph.event_callback_runs(op, own.token, Proof::None),
        Trigger::Event(cl::CL_COMPLETE) => graph.event_callback_runs(op, own.token, Proof::Signal),
        _ => {}
    };
    type Function = unsafe extern "C-unwind" fn(Handle, i32, usize);
    // SAFETY: the application registered a function of this type.
    Registration::run(registration, event, before, |function, data| unsafe {
        std::mem::transmute::<usize, Function>(function)(event, status, data)
    });
}

/// Destructor, build and link callbacks have one type.
extern "C-unwind" fn on_object(object: Handle, registration: *const Registration) {
    let before = |own: &Registration, graph: &Graph, op: &mut Op| match &own.trigger {
        Trigger::Destructor => graph.destructor_runs(op, own.token, own.function != 0),
        Trigger::Link(linked) => {
            let returned = linked.sees(object, |new| graph.create(op, object, new, false));
            if returned == Some(0) {
                graph.borrow(op, object, Class::Program);
            }
        }
        _ => {}
    };
    type Function = unsafe extern "C-unwind" fn(Handle, usize);
    // SAFETY: the application registered a function of this type.
    Registration::run(registration, object, before, |function, data| unsafe {
        std::mem::transmute::<usize, Function>(function)(object, data)
    });
}

extern "C-unwind" fn on_free(queue: Handle, count: u32, pointers: Ptr<usize>, registration: *const Registration) {
    let before = |own: &Registration, graph: &Graph, op: &mut Op| {
        if let Trigger::Free(ticket) = own.trigger {
            graph.hand_to_callback(op, ticket, pointers.slice(count as usize));
        }
    };
    type Function = unsafe extern "C-unwind" fn(Handle, u32, Ptr<usize>, usize);
    // SAFETY: the application registered a function of this type.
    Registration::run(registration, queue, before, |function, data| unsafe {
        std::mem::transmute::<usize, Function>(function)(queue, count, pointers, data)
    });
}

/// A context's error callback. The application must not hear of the errors of our own queries.
extern "C-unwind" fn on_error(text: usize, info: usize, size: usize, &[function, user_data]: &[usize; 2]) {
    type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize);
    // SAFETY: the application registered a function of this type.
    let invoke = || unsafe { std::mem::transmute::<usize, Function>(function)(text, info, size, user_data) };
    match process::state().map(Thread::current) {
        Some(thread) if thread.is_on_own_behalf() => {}
        Some(thread) => thread.in_callback(Callback::default(), invoke),
        None => invoke(),
    }
}

impl Call<'_> {
    /// Returns the trampoline and the user data to give to the driver.
    pub fn registration(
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
            token: token.unwrap_or_default(),
            site: self.op.site,
            holds: AtomicBool::new(holds && token.is_some()),
            runs: AtomicU32::new(0),
            state: self.state,
        };
        (trampoline, Arc::new(registration))
    }

    /// Puts a trampoline in place of the callback at `at` and its user data, unless the callback is NULL.
    /// If the driver never runs it, its few bytes stay: no error code proves that it will not.
    pub fn intercept(&mut self, at: usize, object: Handle, trigger: Trigger) -> Option<Arc<Registration>> {
        if self.words[at] == 0 {
            return None;
        }
        let (trampoline, registration) = self.registration([self.argument(at), self.argument(at + 1)], object, trigger);
        (self.words[at], self.words[at + 1]) = (trampoline, Arc::into_raw(registration.clone()) as u64);
        Some(registration)
    }

    pub fn withdraw_hold(&mut self, registration: Option<&Registration>) {
        if let Some(registration) = registration.filter(|registration| registration.holds.swap(false, AcqRel)) {
            self.graph(|graph, op| graph.callback_returned(op, registration.token));
        }
    }

    pub fn set_event_callback(&mut self, event: Handle, status: i32) {
        self.take_stack();
        let registration = self.admit(Purpose::Use).then(|| self.intercept(2, event, Trigger::Event(status))).flatten();
        if !self.forward() {
            self.withdraw_hold(registration.as_deref());
        }
    }

    pub fn set_destructor(&mut self, object: Handle) {
        self.take_stack();
        let registration = self.admit(Purpose::Use).then(|| self.intercept(1, object, Trigger::Destructor)).flatten();
        if let (true, Some(registration)) = (self.forward(), registration) {
            self.graph(|graph, op| graph.expect_destructor(op, registration.token));
        }
    }

    /// The audit's own destructor callback.
    pub fn audit_destruction(&mut self, object: Handle, kind: Kind) {
        use super::dispatch::{clSetContextDestructorCallback, clSetMemObjectDestructorCallback};
        let entry = if kind == Kind::Context {
            &clSetContextDestructorCallback::ENTRY
        } else {
            &clSetMemObjectDestructorCallback::ENTRY
        };
        let (trampoline, registration) = self.registration([0, 0], object, Trigger::Destructor);
        // SAFETY: the object has just been made, and the trampoline takes this user data.
        unsafe { super::driver::call(entry, &[object.word(), trampoline, Arc::into_raw(registration) as u64]) };
    }

    /// For the calls that make a context, which end in the callback, its user data and the error code.
    pub fn watch_error_callback(&mut self) {
        let at = self.words.len() - 3;
        let callback = [self.argument(at), self.argument(at + 1)];
        if callback[0] != 0 {
            // Nothing tells when the driver is done with it, so equal ones share a place that is never freed.
            let place: &'static _ =
                *lock(&self.state.error_callbacks).entry(callback).or_insert_with(|| Box::leak(Box::new(callback)));
            (self.words[at], self.words[at + 1]) = (on_error as *const () as u64, std::ptr::from_ref(place) as u64);
        }
    }
}
