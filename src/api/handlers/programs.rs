//! Making programs, and building, compiling and linking them, whose callbacks may run before the call returns or long after.

use super::callbacks::{Registration, Trigger};
use super::describe;
use crate::api::call::Call;
use crate::api::types::{Array, Text, Texts, Word, Words};
use crate::graph::{Handle, New, Purpose};
use crate::lock::{Lock, rank};
use opencl_sys as cl;

/// Of longer code we keep no copy.
const LONGEST_CODE: usize = 16 << 20;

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
                create(&describe::program(self.context, &[]));
            }
        }
        earlier
    }
}

impl Call<'_> {
    /// # Safety
    /// Both lists are NULL or have `count` items, and each string has the length that they give it.
    pub unsafe fn create_from_source(&mut self, context: Handle, count: u32, strings: Texts, lengths: Words) {
        // SAFETY: the caller's promise. Only a string without a length is read as a C string.
        let (strings, lengths) = unsafe { (strings.slice(count), lengths.slice(count)) };
        let piece = |(nth, string): (usize, &Text)| match lengths.get(nth) {
            None | Some(0) => (string.word() as usize, string.get().map_or(0, |text| text.count_bytes())),
            Some(&length) => (string.word() as usize, length),
        };
        // SAFETY: the caller's promise.
        unsafe { self.create_from_code(context, &strings.iter().enumerate().map(piece).collect::<Vec<_>>(), false) };
    }

    /// # Safety
    /// If the driver accepts the call, each address in `pieces` has as many bytes as stand beside it.
    pub unsafe fn create_from_code(&mut self, context: Handle, pieces: &[(usize, usize)], is_il: bool) {
        let sizes: Vec<_> = pieces.iter().map(|&(_, size)| size).collect();
        self.create(describe::program(context, &sizes));
        let (program, size) = (self.result as Handle, sizes.into_iter().fold(0, usize::saturating_add));
        if program != 0 && self.status == cl::CL_SUCCESS && size <= LONGEST_CODE {
            // SAFETY: the caller's promise.
            let read =
                |&(address, size): &(usize, usize)| unsafe { Array::<u8>::from_word(address as u64).slice(size) };
            let code = pieces.iter().map(read).collect::<Vec<_>>().concat();
            self.graph(|graph, op| graph.set_code(op, program, &code, is_il));
        }
    }

    /// # Safety
    /// The call ends in a build's callback and its user data.
    pub unsafe fn build(&mut self, options: Text) {
        self.take_stack();
        let (program, callback_at) = (self.argument(0), self.before_last(1));
        if !self.admit(Purpose::Use) {
            self.forward();
            return;
        }
        self.drain(program);
        self.graph(|graph, op| graph.set_build_options(op, program, options.get().unwrap_or_default().to_bytes()));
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
    pub unsafe fn link(&mut self, context: Handle, inputs: &[Handle]) {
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
            graph.link_code(op, program, inputs);
        });
    }
}
