//! The checks of the driver that need calls of our own.

use crate::api::call::CallState;
use crate::api::dispatch as api;
use crate::api::driver::{self, Valid};
use crate::api::entry::Entry;
use crate::graph::{Class, Handle};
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
        let status = match driver::event_status(event) {
            Some(cl::CL_QUEUED) => "CL_QUEUED",
            Some(cl::CL_SUBMITTED) => "CL_SUBMITTED",
            Some(cl::CL_RUNNING) => "CL_RUNNING",
            _ => return,
        };
        self.graph(|graph, op| graph.report_incomplete_event(op, event.handle(), status));
    }
}
