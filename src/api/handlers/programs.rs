//! Building, compiling and linking, whose callbacks may run before the call returns or long after.

use super::callbacks::{Registration, Trigger};
use crate::api::call::Call;
use crate::graph::{Handle, New, Purpose};
use crate::lock::{Lock, rank};
use crate::rules::Kind;
use opencl_sys as cl;

/// The program that a link makes. The first to see its handle, the call or its callback, creates it.
#[derive(Default)]
pub struct Linked {
    pub context: Handle,
    program: Lock<Option<Handle>, { rank::OUTER }>,
}

impl Linked {
    /// Returns the handle that was seen first, if this is not the first.
    pub fn sees(&self, program: Handle, create: impl FnOnce(&New)) -> Option<Handle> {
        let mut seen = self.program.lock();
        let earlier = *seen;
        if earlier.is_none() {
            *seen = Some(program);
            if program != 0 {
                create(&New::of(Kind::Program, self.context));
            }
        }
        earlier
    }
}

impl Call<'_> {
    /// # Safety
    /// The call ends in a build's callback and its user data.
    pub unsafe fn build(&mut self) {
        self.take_stack();
        let (program, callback_at) = (self.argument(0), self.before_last(1));
        if !self.admit(Purpose::Use) {
            self.forward();
            return;
        }
        self.drain(program);
        if self.argument(callback_at) == 0 {
            self.may_block();
        }
        // SAFETY: the caller's promise.
        let registration = unsafe { self.intercept(callback_at, program, Trigger::Build) };
        if !self.forward() {
            // Some drivers call back after a failure and some do not.
            self.withdraw_hold(registration.as_deref());
        }
    }

    /// # Safety
    /// The call is `clLinkProgram`.
    pub unsafe fn link(&mut self, context: Handle) {
        self.take_stack();
        let callback_at = self.before_last(2);
        if self.argument(callback_at) == 0 {
            self.may_block();
        }
        let linked = || Linked { context, ..Linked::default() };
        self.admit(Purpose::Use);
        // SAFETY: the caller's promise.
        let registration = unsafe { self.intercept(callback_at, 0, Trigger::Link(linked())) };
        self.forward();
        let (program, without_callback) = (self.result as Handle, linked());
        let linked = match registration.as_deref() {
            Some(Registration { trigger: Trigger::Link(linked), .. }) => linked,
            _ => &without_callback,
        };
        // A failed link returns a program too, and the application must release it.
        let despite_error = !matches!(self.status, cl::CL_SUCCESS | cl::CL_LINK_PROGRAM_FAILURE);
        self.graph(|graph, op| {
            let earlier = linked.sees(program, |new| graph.create(op, program, new, despite_error));
            if let Some(never_returned) = earlier.filter(|_| program == 0) {
                graph.disown(op, never_returned);
            }
        });
    }
}
