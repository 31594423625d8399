//! Building, compiling and linking, whose callbacks may run before the call returns or long after.

use super::call::Call;
use super::callbacks::{Registration, Trigger};
use crate::graph::{Handle, New, Purpose, lock};
use crate::rules::Kind;
use opencl_sys as cl;
use std::sync::Mutex;

/// The program that a link makes. The first to see its handle, the call or its callback, creates it.
#[derive(Default)]
pub struct Linked {
    pub context: Handle,
    program: Mutex<Option<Handle>>,
}

impl Linked {
    /// Returns the handle that was seen first, if this is not the first.
    pub fn sees(&self, program: Handle, create: impl FnOnce(&New)) -> Option<Handle> {
        let mut seen = lock(&self.program);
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
    pub fn build(&mut self) {
        self.take_stack();
        let (program, callback_at) = (self.argument(0), self.words.len() - 2);
        if !self.admit(Purpose::Use) {
            self.forward();
            return;
        }
        self.drain(program);
        if self.words[callback_at] == 0 {
            self.may_block();
        }
        let registration = self.intercept(callback_at, program, Trigger::Build);
        if !self.forward() {
            // Some drivers call back after a failure and some do not.
            self.withdraw_hold(registration.as_deref());
        }
    }

    pub fn link(&mut self, context: Handle) {
        self.take_stack();
        let callback_at = self.words.len() - 3;
        if self.words[callback_at] == 0 {
            self.may_block();
        }
        let linked = || Linked { context, ..Linked::default() };
        let registration =
            self.admit(Purpose::Use).then(|| self.intercept(callback_at, 0, Trigger::Link(linked()))).flatten();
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
