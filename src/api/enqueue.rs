//! The calls that enqueue commands.

use super::call::Call;
use super::entry::ABSENT;
use super::regions::{around_pixels, bytes, within_pixels};
use super::types::{Ptr, Role, Word, Words};
use crate::graph::{Action, Class, Handle, Map, Order, Proof, Purpose, Region, Span, Ticket, Work};
use crate::rules::Kind;
use opencl_sys as cl;

/// Fills our own event variable, to tell whether the driver wrote it.
pub const NO_EVENT: Handle = Handle::MAX;

impl Call<'_> {
    pub fn work<'call>(&self) -> Work<'call> {
        let mut work = Work::default();
        self.describe(&mut work);
        work
    }

    /// Fills in what the parameter types say about a command.
    #[inline(never)]
    fn describe(&self, work: &mut Work) {
        (work.call, work.queue) = (self.entry.signature.name, self.argument(0));
        for at in self.entry.handle_positions() {
            match self.entry.roles[at] {
                Role::Handle(Class::Queue) | Role::Handles(Class::Queue) => {}
                Role::Handle(_) => work.objects.push(self.argument(at)),
                Role::Handles(_) => work.objects.extend_from_slice(self.list(at)),
                _ => work.waits = self.list(at),
            }
        }
    }

    #[inline(always)]
    pub fn enqueue<'call>(&mut self, details: impl for<'w> FnOnce(&'w mut Work<'call>) -> &'w mut Work<'call>) {
        let mut work = Work::default();
        self.describe(&mut work);
        self.enqueue_work(details(&mut work));
    }

    pub fn launch(&mut self) {
        self.enqueue(|work| work);
    }

    #[inline(never)]
    pub fn enqueue_work(&mut self, work: &mut Work) -> Option<Ticket> {
        let ticket = self.prepare(work);
        self.submit(work, ticket, &|_| None)
    }

    fn is_blocking(&self) -> bool {
        self.optional::<u32>(self.entry.blocking) != 0
    }

    /// Checks a command and puts it on the timeline.
    #[inline]
    pub fn prepare(&mut self, work: &mut Work) -> Option<Ticket> {
        self.take_stack();
        if self.is_blocking() {
            self.may_block();
            work.is_blocking = true;
        }
        // The graph looks the objects up anyway, and so tells whether one may be of another context.
        let is_plain = self.surely_owns_all();
        let ticket = (is_plain || self.admit(Purpose::Use)).then(|| self.graph(|graph, op| graph.enqueue(op, work)))?;
        if is_plain && (self.op.met_stranger || ticket.is_none()) {
            self.admit(Purpose::Use);
        }
        ticket
    }

    /// Forwards a prepared command, and returns its ticket if the driver accepts it. `mapped` describes the
    /// mapping that the returned pointer opens.
    #[inline(always)]
    pub fn submit(
        &mut self,
        work: &Work,
        ticket: Option<Ticket>,
        mapped: &dyn Fn(usize) -> Option<Map>,
    ) -> Option<Ticket> {
        let timing = ticket.filter(|_| self.state.options.trace.is_some()).and_then(|ticket| self.timing(ticket));
        let wanted: Ptr<Handle> = self.optional(self.entry.event);
        let event = self.forward_command(wanted, timing.is_some());
        let accepted = self.status == cl::CL_SUCCESS && self.op.refusal.is_none();
        self.event = if accepted && !wanted.is_null() { event } else { 0 };
        let (returned, Some(ticket)) = (self.event, ticket) else {
            let returned = self.event;
            self.graph(|graph, op| match op.refusal {
                Some(_) => graph.skipped(op, work),
                None => graph.adopt(op, returned, Kind::Event),
            });
            return None;
        };
        if !accepted {
            // A blocking call fails like this when the work before it has ended abnormally.
            let has_ended = work.is_blocking && self.status == cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
            self.graph(|graph, op| graph.withdraw(op, ticket, work, has_ended));
            return None;
        }
        let map = mapped(self.result as usize);
        let is_upload =
            work.source.is_some() && work.target.is_none() || map.as_ref().is_some_and(|map| map.for_writing);
        let proof = work.is_blocking.then_some(if is_upload { Proof::Upload } else { Proof::Wait });
        self.graph(|graph, op| graph.enqueued(op, ticket, returned, map.as_ref(), proof));
        if let Some(timing) = timing.filter(|_| event != 0) {
            timing.watch(event, wanted.is_null());
        }
        if proof == Some(Proof::Wait) && returned != 0 && self.state.options.audit_driver {
            self.audit_ended(returned);
        }
        Some(ticket)
    }

    /// Returns the event that the driver gave, or 0. It is asked for one if either we or the application want it.
    #[inline(always)]
    fn forward_command(&mut self, wanted: Ptr<Handle>, is_needed: bool) -> Handle {
        let (at, mut event) = (self.entry.event, NO_EVENT);
        let asks = at != ABSENT && (is_needed || !wanted.is_null()) && self.op.refusal.is_none();
        if asks {
            self.words[at as usize] = (&raw mut event) as u64;
        }
        // Some drivers only allocate a buffer when a command first uses it.
        if !self.forward() && self.status == cl::CL_MEM_OBJECT_ALLOCATION_FAILURE && self.make_room() {
            self.call_driver();
        }
        if asks {
            self.words[at as usize] = wanted.word();
        }
        if event == NO_EVENT {
            return 0;
        }
        wanted.set(event);
        event
    }

    pub fn map(&mut self, memory: Handle, flags: u64, region: Region, host_bytes: impl Fn() -> usize) {
        let for_writing = flags & (cl::CL_MAP_WRITE | cl::CL_MAP_WRITE_INVALIDATE_REGION) != 0;
        self.map_with(&|pointer| {
            Some(Map { memory, region, for_writing, host: pointer..pointer.saturating_add(host_bytes()) })
        });
    }

    #[inline(never)]
    fn map_with(&mut self, mapped: &dyn Fn(usize) -> Option<Map>) {
        let mut work = self.work();
        let ticket = self.prepare(&mut work);
        self.submit(&work, ticket, mapped);
    }

    pub fn map_image(&mut self, image: Handle, flags: u64, pixels: Region, pitches: [Words; 2]) {
        self.map(image, flags, pixels, || {
            around_pixels(0, pixels, pitches.map(|pitch| pitch.get().unwrap_or(0))).hull().end
        });
    }

    pub fn read_image(&mut self, image: Handle, pixels: Region, pointer: usize, pitches: [usize; 2]) {
        self.enqueue(|work| work.reads(image, pixels).downloads("ptr", around_pixels(pointer, pixels, pitches)));
    }

    pub fn write_image(&mut self, image: Handle, pixels: Region, pointer: usize, pitches: [usize; 2]) {
        let is_watched = !self.is_blocking() && self.graph(|graph, _| graph.is_owned_image(image));
        let source = if is_watched { within_pixels(pointer, image, pixels, pitches) } else { Span::flat(pointer, 0) };
        self.enqueue(|work| work.writes(image, pixels).uploads("ptr", source));
    }

    pub fn copy_image_and_buffer(
        &mut self,
        image: Handle,
        pixels: Region,
        buffer: Handle,
        offset: usize,
        to_buffer: bool,
    ) {
        let size = if self.graph(|graph, _| graph.is_owned_image(image)) {
            within_pixels(0, image, pixels, [0, 0]).len()
        } else {
            0
        };
        self.enqueue(|work| match to_buffer {
            true => work.reads(image, pixels).writes(buffer, bytes(offset, size)),
            false => work.reads(buffer, bytes(offset, size)).writes(image, pixels),
        });
    }

    pub fn signal(&mut self) {
        let mut work = self.work();
        work.action = Action::Signal;
        let ticket = self.enqueue_work(work.ordered(Order::Handover));
        self.graph(|graph, op| {
            ticket.filter(|&ticket| graph.is_external(op, ticket)).map(|ticket| graph.lose_track_of(op, ticket))
        });
    }

    /// Gives objects back to another API, through which the application can then wait unseen.
    pub fn hand_over(&mut self) {
        let mut work = self.work();
        if let Some(ticket) = self.enqueue_work(work.ordered(Order::Handover)) {
            self.graph(|graph, op| graph.lose_track_of(op, ticket));
        }
    }
}
