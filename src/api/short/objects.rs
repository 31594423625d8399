//! Making a buffer, retaining and releasing. These go the short way under a trace too.

use super::{Step, Way};
use crate::api::call::{self, UNWRITTEN, invalid};
use crate::api::create::is_out_of_memory;
use crate::api::decode::{BufferArguments, Span};
use crate::api::entry::Entry;
use crate::api::types::{Ptr, Word};
use crate::graph::{Caller, Class, Handle, New, Refusal};
use crate::process::State;
use crate::process::thread::Thread;
use crate::rules::{Kind, Name};
use crate::trace::{Arguments, Outcome};
use opencl_sys as cl;
use std::hint::cold_path;

impl Way {
    /// Checks that the application owns `handle`, and if someone listens begins the span. `arguments` takes its name.
    #[inline(always)]
    fn admit<const TRACED: bool, A: Arguments>(
        self,
        thread: &'static Thread,
        (handle, class): (Handle, Class),
        arguments: impl FnOnce(Name) -> A,
    ) -> Option<Option<(Span, Name)>> {
        let graph = &self.state.graph;
        if !TRACED {
            return graph.surely_owns(handle, class).then_some(None);
        }
        let mut subject = Name { kind: class.usual_kind(), serial: 0 };
        let span = Span::begin(
            self.entry,
            self.state,
            thread,
            #[inline(always)]
            || {
                let Name { kind, serial } = graph.name_if_owned(&thread.home, handle, class)?;
                (subject.kind, subject.serial) = (kind, serial);
                Some(arguments(Name { kind, serial }))
            },
        )?;
        Some(Some((span, subject)))
    }

    #[inline(always)]
    pub fn create_buffer<const TRACED: bool, const N: usize>(self, mut words: [u64; N], new: New) -> Option<u64> {
        let is_plain = matches!(N, 5 | 6) && new.kind == Kind::Buffer && new.storage == 0 && !new.interop;
        let passing =
            if is_plain && !self.state.options.audit_driver { Thread::pass(&self.entry.call_name) } else { None }?;
        let (thread, (context, bytes)) = (passing.thread, (new.parent, new.bytes));
        let span =
            self.admit::<TRACED, _>(thread, (context, Class::Context), move |name| BufferArguments(name, words))?;
        let mut step = self.step(thread, self.take_stack(&passing));
        let mut answer = UNWRITTEN;
        let error = Ptr::<i32>::from_word(std::mem::replace(&mut words[N - 1], (&raw mut answer) as u64));
        let mut handle = self.forward(&words) as Handle;
        if handle == 0 && is_out_of_memory(answer) && step.make_room() {
            handle = self.forward(&words) as Handle;
        }
        let status = call::hand_on(answer, error);
        let made = match handle != 0 && status == cl::CL_SUCCESS {
            true => step.graph(
                #[inline(always)]
                |graph, op| graph.quick_buffer(op, &thread.home, context, handle, bytes),
            ),
            false => None,
        };
        match (made, span) {
            (Some(Name { serial, .. }), Some((span, parent))) => {
                span.end(status, move || Outcome::Created {
                    object: Name { kind: Kind::Buffer, serial },
                    parent,
                    bytes,
                });
            }
            (Some(_), None) => {}
            (None, span) => step.register_buffer(
                &New { bytes, ..New::of(Kind::Buffer, context) },
                handle,
                status,
                span.map(|(span, _)| span),
            ),
        }
        Some(handle.word())
    }
}

impl Step {
    #[cold]
    fn register_buffer(&mut self, new: &New, handle: Handle, status: i32, span: Option<Span>) {
        self.graph(|graph, op| {
            if (handle == 0) == (status == cl::CL_SUCCESS) {
                graph.report_contradiction(op, Kind::Buffer, status);
            }
            if handle != 0 {
                graph.create(op, handle, new, status != cl::CL_SUCCESS);
            }
        });
        if let Some(span) = span {
            span.end(status, || Outcome::of(self.op.made.or_else(|| self.way.state.graph.name(handle)), handle));
        }
    }
}

/// One function serves all entry points of this family, as does `release`.
#[inline(never)]
pub fn retain<const TRACED: bool>(
    entry: &'static Entry,
    state: &'static State,
    target: usize,
    handle: Handle,
) -> Option<u64> {
    let passing = if state.options.audit_driver { None } else { Thread::pass(&entry.call_name) }?;
    let (way, thread, class) = (Way { entry, state, target }, passing.thread, entry.class());
    let span = way.admit::<TRACED, _>(thread, (handle, class), |name| name)?;
    let caller = Caller { site: way.take_stack(&passing), thread: thread.id(), home: &thread.home };
    let status = way.forward(&[handle.word()]);
    if status as i32 == cl::CL_SUCCESS
        && !state.guarded(
            thread,
            #[inline(always)]
            || state.graph.quick_retain(caller, handle, class),
        )
    {
        way.step(thread, caller.site).graph(|graph, op| graph.retain(op, handle, class));
    }
    if let Some((span, _)) = span {
        span.end(status as i32, || Outcome::None);
    }
    Some(status)
}

#[inline(never)]
pub fn release<const TRACED: bool>(
    entry: &'static Entry,
    state: &'static State,
    target: usize,
    handle: Handle,
) -> Option<u64> {
    let class = entry.class();
    let passing = Thread::pass(&entry.call_name)?;
    let (way, thread) = (Way { entry, state, target }, passing.thread);
    let span = way.admit::<TRACED, _>(thread, (handle, class), |name| name)?;
    let mut step = way.step(thread, way.take_stack(&passing));
    step.op.takes_deletion = TRACED;
    step.graph(
        #[inline(always)]
        |graph, op| {
            if !graph.quick_release(op, &thread.home, handle, class) {
                cold_path();
                graph.release(op, handle, class);
            }
        },
    );
    let status = match step.op.refusal {
        None => way.forward(&[handle.word()]),
        Some(Refusal::Handle(class)) => {
            cold_path();
            state.recorder.count_skipped();
            invalid(class).word()
        }
        Some(_) => cl::CL_SUCCESS.word(),
    };
    if let Some((span, object)) = span {
        let deleted_bytes = step.op.deleted_bytes;
        span.end(status as i32, move || {
            deleted_bytes.map_or(Outcome::None, |bytes| Outcome::Deleted { object, bytes })
        });
    }
    Some(status)
}
