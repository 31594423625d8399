//! The calls that enqueue commands.

use super::guard::Guarded;
use super::regions::{around_pixels, bytes, within_pixels};
use crate::api::call::{Call, CallState, Row};
use crate::api::driver::Valid;
use crate::api::types::{Role, SizeOut};
use crate::graph::{
    Accepted, Access, Action, Class, Handle, Map, Mode, Order, Proof, Purpose, Region, Span, Ticket, Work,
};
use crate::process::Timing;
use crate::rules::Kind;
use crate::trace;
use opencl_sys as cl;

/// Describes the mapping that a returned pointer opens.
type Mapped<'a> = Option<&'a dyn Fn(usize) -> Map>;

impl<'call, R: Row> Call<'call, R> {
    /// What the parameter types say about a command.
    #[inline]
    pub fn work(&self) -> Work<'call> {
        let entry = self.entry();
        let is_blocking = self.optional(entry.blocking) as u32 != 0;
        let mut work = Work { call: entry.signature.name, queue: self.argument(0), is_blocking, ..Work::default() };
        let mut named = 0;
        for at in entry.handle_positions() {
            match entry.roles[at] {
                Role::Handle(Class::Queue) | Role::Handles(Class::Queue) => {}
                Role::Handle(_) if self.argument(at) == 0 => {}
                Role::Handle(class) => {
                    work.named[named] = Some((self.argument(at), class));
                    named += 1;
                }
                Role::Handles(_) => work.listed = self.handles(entry, at),
                _ => work.waits = self.handles(entry, at),
            }
        }
        work
    }

    /// `details` adds what the types do not say.
    #[inline]
    pub fn enqueue(
        &mut self,
        details: impl for<'w> FnOnce(&'w mut Work<'call>) -> &'w mut Work<'call>,
    ) -> Option<Ticket> {
        let mut work = self.work();
        self.enqueue_work(details(&mut work), None)
    }

    pub fn enqueue_work(&mut self, work: &Work, mapped: Mapped) -> Option<Ticket> {
        let ticket = self.prepare(work);
        self.submit(work, ticket, mapped)
    }

    /// Checks a command and puts it on the timeline.
    #[inline]
    pub fn prepare(&mut self, work: &Work) -> Option<Ticket> {
        self.take_stack();
        if work.is_blocking {
            self.may_block();
        }
        self.graph_vetting(
            Purpose::Use,
            #[inline(always)]
            move |graph, op, vetting| graph.enqueue(op, work, vetting),
        )
    }

    /// Forwards a prepared command, and returns its ticket if the driver accepts it.
    #[inline]
    pub fn submit(&mut self, work: &Work, ticket: Option<Ticket>, mapped: Mapped) -> Option<Ticket> {
        let extras = if self.state.has_extras { self.before_submission(work, ticket) } else { None };
        // Some drivers only allocate a buffer when a command first uses it.
        self.forward_with_room(|call| call.status == cl::CL_MEM_OBJECT_ALLOCATION_FAILURE);
        let is_accepted = self.status == cl::CL_SUCCESS && self.op.refusal.is_none();
        let made = self.event;
        if !is_accepted || self.optional(self.entry().event) == 0 {
            self.event = 0;
        }
        let Some(ticket) = ticket.filter(|_| is_accepted) else {
            self.take_back(work, ticket, extras.and_then(|extras| extras.guarded));
            return None;
        };
        let event = self.event;
        let mut map = mapped.map(|mapped| mapped(self.result as usize));
        let is_upload =
            || work.source.is_some() && work.target.is_none() || map.as_ref().is_some_and(|map| map.for_writing);
        let proof = work.is_blocking.then(|| if is_upload() { Proof::Upload } else { Proof::Wait });
        // SAFETY: the driver has just made it, and the application has not seen the call return.
        let made = (made != 0).then(|| unsafe { Valid::new(made) });
        let timed = extras.map(|extras| self.after_submission(*extras, work, made, map.as_mut()));
        let accepted = Accepted { event, map: map.as_ref(), proof };
        self.graph(
            #[inline(always)]
            move |graph, op| graph.accept(op, ticket, accepted),
        );
        if let Some((timing, made)) = timed.zip(made) {
            self.after_acceptance(timing, made, proof);
        }
        Some(ticket)
    }
}

/// What the options add to a command.
struct Extras {
    timing: Option<Box<Timing>>,
    guarded: Option<Guarded>,
}

impl CallState<'_> {
    #[inline(never)]
    fn before_submission(&mut self, work: &Work, ticket: Option<Ticket>) -> Option<Box<Extras>> {
        let timing = ticket.filter(|_| trace::listening()).and_then(|ticket| self.timing(ticket));
        let guarded = if self.state.options.guard_host { self.guard_command(work, ticket) } else { None };
        self.needs_event = timing.is_some() || guarded.as_ref().is_some_and(|guarded| guarded.needs_event);
        Some(Box::new(Extras { timing, guarded }))
    }

    /// The driver has accepted the command, and the graph has yet to hear of that.
    #[inline(never)]
    fn after_submission(
        &mut self,
        extras: Extras,
        work: &Work,
        made: Option<Valid>,
        map: Option<&mut Map>,
    ) -> Option<Box<Timing>> {
        if let Some(guarded) = extras.guarded {
            let made = made.map(|made| (made, self.event == 0 && extras.timing.is_none()));
            self.guard_outcome(guarded, work.is_blocking, made, map);
        }
        extras.timing
    }

    #[inline(never)]
    fn after_acceptance(&mut self, timing: Option<Box<Timing>>, made: Valid, proof: Option<Proof>) {
        if let Some(timing) = timing {
            self.watch(timing, made, self.event == 0);
        }
        if proof == Some(Proof::Wait) && self.event != 0 && self.state.options.audit_driver {
            self.audit_ended(made);
        }
    }

    /// For a command that was refused, or that the graph could not place.
    #[cold]
    fn take_back(&mut self, work: &Work, ticket: Option<Ticket>, guarded: Option<Guarded>) {
        guarded.into_iter().for_each(|guarded| self.guard_refusal(guarded));
        // A blocking call fails like this when the work before it has ended abnormally.
        let has_ended = work.is_blocking && self.status == cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
        let event = self.event;
        self.graph(|graph, op| match ticket {
            Some(ticket) => graph.withdraw(op, ticket, work, has_ended),
            None if op.refusal.is_some() => graph.skipped(op, work),
            None => graph.adopt(op, event, Kind::Event),
        });
    }
}

fn mode_of_map(flags: u64) -> Mode {
    if flags & (cl::CL_MAP_WRITE | cl::CL_MAP_WRITE_INVALIDATE_REGION) != 0 { Mode::Writes } else { Mode::Reads }
}

impl Call<'_> {
    pub fn map(&mut self, memory: Handle, flags: u64, region: Region, host_bytes: &dyn Fn() -> usize) {
        let mode = mode_of_map(flags);
        let for_writing = mode == Mode::Writes;
        let mapped =
            |pointer: usize| Map { memory, region, for_writing, host: pointer..pointer.saturating_add(host_bytes()) };
        self.enqueue_work(self.work().does(Action::Map(Access { memory, region, mode })), Some(&mapped));
    }

    pub fn map_svm(&mut self, flags: u64, pointer: usize, size: usize) {
        let (region, mode) = (bytes(pointer, size), mode_of_map(flags));
        let host = pointer..pointer.saturating_add(size);
        let mapped = |_| Map { memory: 0, region, for_writing: mode == Mode::Writes, host: host.clone() };
        let action = Action::Map(Access { memory: 0, region, mode });
        self.enqueue_work(self.work().uses("svm_ptr", pointer).does(action), Some(&mapped));
    }

    pub fn unmap_svm(&mut self, pointer: usize) {
        self.enqueue(|work| work.uses("svm_ptr", pointer).does(Action::Unmap { memory: 0, pointer }));
    }

    pub fn map_image(&mut self, image: Handle, flags: u64, pixels: Region, pitches: [SizeOut; 2]) {
        self.map(image, flags, pixels, &|| {
            around_pixels(0, pixels, pitches.map(|pitch| pitch.get().unwrap_or(0))).hull().end
        });
    }

    /// At most the host memory at `base` that `pixels` take.
    fn span_of_pixels(&mut self, base: usize, image: Handle, pixels: Region, pitches: [usize; 2]) -> Span {
        let is_image = self.graph(|graph, _| graph.kind_of_owned(image)) == Some(Kind::Image);
        let image = self.if_owned(image, Class::Memory).filter(|_| is_image);
        image.map_or(Span::flat(base, 0), |image| within_pixels(base, image, pixels, pitches))
    }

    pub fn read_image(&mut self, image: Handle, pixels: Region, pointer: usize, pitches: [usize; 2]) {
        let target = self.span_of_pixels(pointer, image, pixels, pitches);
        self.enqueue(|work| work.reads(image, pixels).downloads("ptr", target));
    }

    pub fn write_image(&mut self, image: Handle, pixels: Region, pointer: usize, pitches: [usize; 2]) {
        let source = self.span_of_pixels(pointer, image, pixels, pitches);
        self.enqueue(|work| work.writes(image, pixels).uploads("ptr", source));
    }

    pub fn copy_image_to_buffer(&mut self, image: Handle, pixels: Region, buffer: Handle, offset: usize) {
        let size = self.span_of_pixels(0, image, pixels, [0, 0]).len();
        self.enqueue(|work| work.reads(image, pixels).writes(buffer, bytes(offset, size)));
    }

    pub fn copy_buffer_to_image(&mut self, buffer: Handle, offset: usize, image: Handle, pixels: Region) {
        let size = self.span_of_pixels(0, image, pixels, [0, 0]).len();
        self.enqueue(|work| work.reads(buffer, bytes(offset, size)).writes(image, pixels));
    }

    pub fn signal(&mut self) {
        let ticket = self.enqueue(|work| work.does(Action::SignalSemaphores).ordered(Order::Handover));
        self.graph(|graph, op| {
            if let Some(ticket) = ticket.filter(|&ticket| graph.is_external(ticket)) {
                graph.lose_track_of(op, ticket);
            }
        });
    }

    /// Gives objects back to another API, through which the application can then wait unseen.
    pub fn hand_over(&mut self) {
        if let Some(ticket) = self.enqueue(|work| work.ordered(Order::Handover)) {
            self.graph(|graph, op| graph.lose_track_of(op, ticket));
        }
    }
}
