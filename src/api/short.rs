//! The short way through the layer, for the most frequent calls when their handles are plainly fine.
//! It checks all that [`Call`](super::call::Call) does, without the machinery that these calls do not need.
//! Each function returns `None`, having changed nothing, to send the call the long way.

use super::bind::is_scalar;
use super::call::{self, UNWRITTEN, call_target, invalid};
use super::create::is_out_of_memory;
use super::decode::{BufferArguments, Span};
use super::enqueue::NO_EVENT;
use super::entry::Entry;
use super::types::{Ptr, Role, Word, Words};
use crate::graph::{Caller, Class, Graph, Handle, New, Op, Refusal, Target, Work};
use crate::process::State;
use crate::process::thread::{Passing, Thread};
use crate::rules::{Kind, Name, SiteId};
use crate::stack;
use crate::trace::{Arguments, Outcome};
use opencl_sys as cl;
use std::hint::cold_path;
use std::mem::ManuallyDrop;

#[inline(always)]
pub fn is_fine(state: &State, role: Role, word: u64) -> bool {
    match role {
        Role::Handle(class) => state.graph.surely_owns(word as Handle, class),
        _ => true,
    }
}

/// The short way of each handler. `$is_fine` tells whether the call has one handle at most, and that is owned.
/// With `traced` someone listens, and fewer calls have a short way.
macro_rules! short_way {
    (quiet plain(), $way:expr, $words:ident, $is_fine:expr) => {
        if $is_fine { $way.pass(&$words) } else { None }
    };
    (quiet query(), $way:expr, $words:ident, $is_fine:expr) => {
        match $is_fine && $crate::api::query::is_inert($words[$words.len() - 4] as u32) {
            true => $way.pass(&$words),
            false => None,
        }
    };
    (quiet set_argument $arguments:tt, $way:expr, $words:ident, $is_fine:expr) => {
        $way.set_argument($words)
    };
    (quiet launch(), $way:expr, $words:ident, $is_fine:expr) => {
        $way.launch($words)
    };
    ($mode:ident retain(), $way:expr, $words:ident, $is_fine:expr) => {
        short::retain::<{ short_way!($mode) }>($way.entry, $way.state, $way.target, $words[0] as usize)
    };
    ($mode:ident release(), $way:expr, $words:ident, $is_fine:expr) => {
        short::release::<{ short_way!($mode) }>($way.entry, $way.state, $way.target, $words[0] as usize)
    };
    ($mode:ident create($new:expr), $way:expr, $words:ident, $is_fine:expr) => {
        $way.create_buffer::<{ short_way!($mode) }, WORDS>($words, $new)
    };
    ($mode:ident $other:ident $arguments:tt, $way:expr, $words:ident, $is_fine:expr) => {
        None::<u64>
    };
    (quiet) => {
        false
    };
    (traced) => {
        true
    };
}

pub(super) use short_way;

#[derive(Clone, Copy)]
pub struct Way {
    pub entry: &'static Entry,
    pub state: &'static State,
    pub target: usize,
}

/// An operation of a call that goes the short way.
struct Step {
    way: Way,
    thread: &'static Thread,
    op: ManuallyDrop<Op>,
}

impl Step {
    /// Also reports what the operation found, and makes the releases that have come due.
    #[inline(always)]
    fn graph<T: Default>(&mut self, operation: impl FnOnce(&Graph, &mut Op) -> T) -> T {
        let (state, op) = (self.way.state, &mut *self.op);
        let result = state.guarded(
            self.thread,
            #[inline(always)]
            || operation(&state.graph, op),
        );
        if op.has_memory() {
            settle_in_full(self.way.entry, state, self.thread, op);
        } else {
            call::make_due_releases(state, op);
        }
        result
    }

    #[cold]
    fn make_room(&mut self) -> bool {
        self.graph(|graph, op| {
            graph.drain_all(op);
            !op.due.is_empty()
        })
    }
}

#[cold]
fn settle_in_full(entry: &'static Entry, state: &'static State, thread: &Thread, op: &mut Op) {
    call::settle(state, thread, op, &entry.signature.name);
    op.free_memory();
}

impl Way {
    #[inline(always)]
    fn forward(self, words: &[u64]) -> u64 {
        call_target(self.entry, self.target, words)
    }

    #[inline(always)]
    fn take_stack(self, passing: &Passing) -> SiteId {
        let site = self.state.guarded(
            passing.thread,
            #[inline(always)]
            || self.state.site(passing.thread, stack::capture(&self.entry.signature.name)),
        );
        passing.thread.locate(site);
        site
    }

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
    fn step(self, thread: &'static Thread, site: SiteId) -> Step {
        let mut op = ManuallyDrop::new(Op::new(thread.id(), 0));
        op.site = site;
        Step { way: self, thread, op }
    }

    /// A call that changes nothing in the graph.
    #[inline(always)]
    pub fn pass(self, words: &[u64]) -> Option<u64> {
        let _noted = Thread::note(&self.entry.call_name)?;
        Some(self.forward(words))
    }

    #[inline(always)]
    pub fn set_argument(self, words: [u64; 4]) -> Option<u64> {
        if !is_scalar(words[2] as usize, Words::from_word(words[3])) {
            return self.bind(words);
        }
        self.state.graph.surely_owns(words[0] as Handle, Class::Kernel).then_some(())?;
        self.pass(&words)
    }

    #[inline(always)]
    fn bind(self, words: [u64; 4]) -> Option<u64> {
        let (kernel, index, address) = (words[0] as Handle, words[1] as u32, words[3] as Handle);
        let value = Words::from_word(words[3]).get()?;
        let passing = Thread::pass(&self.entry.call_name)?;
        let (state, thread) = (self.state, passing.thread);
        let caller = Caller { site: self.take_stack(&passing), thread: thread.id(), home: &thread.home };
        let is_bound = state.guarded(
            thread,
            #[inline(always)]
            || state.graph.quick_bind(caller, kernel, index, value),
        );
        if !is_bound && !state.guarded(thread, || state.graph.quick_number(caller.home, kernel, index, address, value))
        {
            return None;
        }
        let status = self.forward(&words);
        if status as i32 != cl::CL_SUCCESS && is_bound {
            self.step(thread, SiteId::NONE).graph(|graph, op| graph.unbind(op, Target::Kernel(kernel), index));
        }
        Some(status)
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

    /// The arguments start with the queue and the kernel, and end with the events.
    #[inline(always)]
    pub fn launch<const N: usize>(self, mut words: [u64; N]) -> Option<u64> {
        let passing = Thread::pass(&self.entry.call_name)?;
        let (thread, queue, kernel) = (passing.thread, words[0] as Handle, words[1] as Handle);
        let waits = Ptr::<Handle>::from_word(words[N - 2]).slice(words[N - 3] as u32 as usize);
        let mut step = self.step(thread, self.take_stack(&passing));
        let ticket = self.state.guarded(
            thread,
            #[inline(always)]
            || self.state.graph.quick_launch(&mut step.op, &thread.home, queue, kernel, waits),
        )?;
        let (wanted, mut event) = (Ptr::<Handle>::from_word(words[N - 1]), NO_EVENT);
        if !wanted.is_null() {
            words[N - 1] = (&raw mut event) as u64;
        }
        let mut status = self.forward(&words);
        if status as i32 == cl::CL_MEM_OBJECT_ALLOCATION_FAILURE && step.make_room() {
            status = self.forward(&words);
        }
        if event == NO_EVENT {
            event = 0;
        } else {
            wanted.set(event);
        }
        if status as i32 == cl::CL_SUCCESS {
            step.graph(
                #[inline(always)]
                |graph, op| graph.enqueued(op, ticket, event, None, None),
            );
        } else {
            step.withdraw(ticket);
        }
        Some(status)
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
            span.end(status, || Outcome::of(self.op.made, handle));
        }
    }

    #[cold]
    fn withdraw(&mut self, ticket: crate::graph::Ticket) {
        self.graph(|graph, op| graph.withdraw(op, ticket, &Work::default(), false));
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
    let passing = if class == Class::Context { None } else { Thread::pass(&entry.call_name) }?;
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
