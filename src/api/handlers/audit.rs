//! The checks of the driver that need calls of our own.

use crate::api::call::CallState;
use crate::api::dispatch as api;
use crate::api::driver::{self, Valid};
use crate::api::entry::Entry;
use crate::graph::{Class, Handle, Token};
use crate::rules::Kind;
use opencl_sys as cl;

/// A class's query, and the names in it of the count and of the context (0 if there is none).
fn queries(class: Class) -> Option<(&'static Entry, u32, u32)> {
    Some(match class {
        Class::Context => (&api::clGetContextInfo::ENTRY, cl::CL_CONTEXT_REFERENCE_COUNT, 0),
        Class::Queue => (&api::clGetCommandQueueInfo::ENTRY, cl::CL_QUEUE_REFERENCE_COUNT, cl::CL_QUEUE_CONTEXT),
        Class::Memory => (&api::clGetMemObjectInfo::ENTRY, cl::CL_MEM_REFERENCE_COUNT, cl::CL_MEM_CONTEXT),
        Class::Sampler => (&api::clGetSamplerInfo::ENTRY, cl::CL_SAMPLER_REFERENCE_COUNT, cl::CL_SAMPLER_CONTEXT),
        Class::Program => (&api::clGetProgramInfo::ENTRY, cl::CL_PROGRAM_REFERENCE_COUNT, cl::CL_PROGRAM_CONTEXT),
        Class::Kernel => (&api::clGetKernelInfo::ENTRY, cl::CL_KERNEL_REFERENCE_COUNT, cl::CL_KERNEL_CONTEXT),
        Class::Event => (&api::clGetEventInfo::ENTRY, cl::CL_EVENT_REFERENCE_COUNT, cl::CL_EVENT_CONTEXT),
        _ => return None,
    })
}

impl CallState<'_> {
    #[cold]
    pub fn audit_creation(&mut self, handle: Handle, kind: Kind) {
        let Some(class) = Class::of(kind) else { return };
        let (Some((query, _, context)), Some(object)) = (queries(class), self.if_owned(handle, class)) else { return };
        self.audit_count(handle, class);
        let parent = match kind {
            Kind::SubBuffer => (Class::Memory, cl::CL_MEM_ASSOCIATED_MEMOBJECT),
            Kind::Kernel => (Class::Program, cl::CL_KERNEL_PROGRAM),
            _ => (Class::Context, 0),
        };
        for (class, name) in [(Class::Context, context), parent].into_iter().filter(|&(_, name)| name != 0) {
            if let Some(answer) = driver::value(query, object, name) {
                self.graph(|graph, op| graph.check_parent(op, handle, class, answer));
            }
        }
        if class == Class::Memory {
            self.audit_destruction(object, kind);
        }
    }

    #[cold]
    pub fn audit_count(&mut self, handle: Handle, class: Class) {
        let (Some((query, name, _)), Some(object)) = (queries(class), self.if_owned(handle, class)) else { return };
        let before = self.graph(|graph, op| graph.before_count(op, handle));
        if let Some((before, count)) = before.zip(driver::value(query, object, name)) {
            self.graph(|graph, op| graph.after_count(op, handle, before, count, false));
        }
    }

    /// A wait has covered the event.
    #[cold]
    pub fn audit_ended(&mut self, event: Valid) {
        if let Some(status) = unfinished_status(event) {
            self.graph(|graph, op| graph.report_incomplete_event(op, event.handle(), status));
        }
    }

    /// A finish has covered the events.
    #[cold]
    pub fn audit_finished(&mut self, events: Vec<Token>) {
        events.into_iter().for_each(|event| self.with_pinned(event, Self::audit_ended));
    }

    /// Asks whether the commands whose memory the driver has destroyed have even started. A status only moves on, so
    /// that can wait for a call from outside a callback, where the driver holds no lock.
    #[cold]
    pub fn audit_destructions(&mut self, of_context: Handle) {
        if self.thread.callback().is_some() {
            return;
        }
        for (token, destruction) in self.graph(|graph, op| graph.take_destructions(op, of_context)) {
            self.with_pinned(token, |call, event| {
                // A driver may let go of the memory a moment before it calls the command complete.
                if let Some(status) = unfinished_status(event).filter(|&status| status != "CL_RUNNING") {
                    call.graph(|graph, op| graph.report_destroyed_in_use(op, token, destruction, status));
                }
            });
        }
    }

    /// For an event that the call in progress does not name. It does nothing if the application has released it.
    fn with_pinned(&mut self, token: Token, ask: impl FnOnce(&mut Self, Valid)) {
        let Some(handle) = self.graph(|graph, op| graph.pin_event(op, token)) else { return };
        // SAFETY: its last release is kept from the driver until it is unpinned.
        let event = unsafe { Valid::new(handle) };
        ask(self, event);
        if self.graph(|graph, op| graph.unpin_event(op, token, handle)) {
            // SAFETY: the application's last reference has become ours.
            unsafe { driver::release_event(event) };
        }
    }
}

fn unfinished_status(event: Valid) -> Option<&'static str> {
    match driver::event_status(event)? {
        cl::CL_QUEUED => Some("CL_QUEUED"),
        cl::CL_SUBMITTED => Some("CL_SUBMITTED"),
        cl::CL_RUNNING => Some("CL_RUNNING"),
        _ => None,
    }
}
