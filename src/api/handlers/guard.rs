//! `--guard-host`: gives the driver the twins of the program's memory, and the program ours of the driver's.

use super::regions::within_pixels;
use crate::api::call::CallState;
use crate::api::dispatch::clSetEventCallback;
use crate::api::driver::{self, Valid};
use crate::api::types::{SizeOut, Word};
use crate::graph::{Action, Class, Handle, Map, Op, Region, Span, Ticket, Work};
use crate::guard::{self, ClaimId, Command, Guard, Lender, NewMapping, Witness};
use crate::process::thread::Thread;
use crate::process::{self, State};
use crate::sys;
use opencl_sys as cl;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a call waits for a command that the program takes to have ended, and the driver does not.
const PATIENCE: Duration = Duration::from_secs(1);

/// A command that the guard has heard of.
pub struct Guarded {
    ticket: Ticket,
    lender: Lender,
    /// It delivers data after the call has returned.
    pub needs_event: bool,
    closes: Option<ClaimId>,
    is_held_back: bool,
}

/// A reference of the layer's own.
struct OwnEvent(Valid);

impl Drop for OwnEvent {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { driver::release_event(self.0) };
    }
}

impl OwnEvent {
    fn has_ended(&self) -> bool {
        driver::event_status(self.0).is_none_or(|status| status <= cl::CL_COMPLETE)
    }
}

fn with_guard<T: Default>(state: &State, thread: &Thread, work: impl FnOnce(&mut Guard) -> T) -> T {
    state.guarded(thread, || work(&mut guard::lock()))
}

/// Delivers the data of the commands that have been retired, by any thread. It comes before the program goes on.
#[inline(never)]
pub fn catch_up(state: &State, thread: &Thread, op: &mut Op) {
    let began = Instant::now();
    loop {
        let doubtful = with_guard(state, thread, Guard::deliver);
        let (ended, running): (Vec<_>, Vec<_>) = doubtful.into_iter().partition(|(_, has_ended, _)| has_ended());
        let awaited: Vec<_> = running.iter().filter_map(|&(serial, _, waits)| waits.then_some(serial)).collect();
        if !ended.is_empty() {
            drop(with_guard(state, thread, |guard| {
                Vec::from_iter(ended.iter().map(|&(serial, ..)| guard.ended(serial)))
            }));
        } else if awaited.is_empty() {
            break;
        } else if began.elapsed() < PATIENCE {
            sys::thread::sleep(Duration::from_micros(100));
        } else {
            with_guard(state, thread, |guard| guard.stop_waiting(&awaited));
        }
    }
    state.guarded(thread, || process::guard::take_news(state, op));
}

/// The driver may use host memory at addresses that we cannot change.
#[cold]
pub fn give_way(state: &State, thread: &Thread, op: &mut Op, cause: &str) {
    with_guard(state, thread, |guard| guard.give_way(cause));
    catch_up(state, thread, op);
}

/// Lets go of our event, which may keep an object whose destructor the program waits for.
unsafe extern "C" fn on_end(_event: Handle, _status: i32, serial: u64) {
    if let Some(state) = process::running() {
        drop(with_guard(state, Thread::current(state), |guard| (guard.ended(serial), guard.deliver())));
    }
}

/// The host may have written to a mapping whose unmap waits for this moment.
pub fn before_commands_go_on(state: &State, thread: &Thread) {
    if state.options.guard_host {
        with_guard(state, thread, Guard::before_commands_go_on);
    }
}

/// Whether the spans are all that the driver will touch. Drivers disagree on the pitch of a 1D image array.
fn is_exact(span: &Span, region: Region) -> bool {
    let Region::Pixels { size: [_, rows, slices], .. } = region else { return true };
    span.len() == span.width.saturating_mul(rows).saturating_mul(slices)
}

/// Room to align the start and the end of an allocation to pages.
fn svm_padding() -> usize {
    2 * sys::memory::page_size()
}

impl CallState<'_> {
    fn guard<T: Default>(&mut self, work: impl FnOnce(&mut Guard) -> T) -> T {
        self.state.guarded(self.thread, || process::guard::start(self.state));
        with_guard(self.state, self.thread, work)
    }

    fn position_of(&self, parameter: &str) -> Option<usize> {
        self.row().signature.parameters.iter().position(|&name| name == parameter)
    }

    fn program_thread(&self) -> Option<u32> {
        self.thread.callback().is_none().then_some(self.op.thread)
    }

    fn lender(&mut self, object: Handle) -> Option<Lender> {
        Some(Lender { site: self.op.site, object: self.graph(|graph, op| graph.memory_facts(op, object))?.name })
    }

    fn give_way(&mut self, cause: &str) {
        give_way(self.state, self.thread, &mut self.op, cause);
    }

    /// A command buffer keeps the pointers that it is given.
    #[cold]
    pub fn guard_recording(&mut self, work: &Work) {
        let mut pointers = work.source.iter().chain(&work.target);
        if pointers.any(|(pointer, _)| !self.guard(|guard| guard.is_direct(pointer.address))) {
            self.give_way("a command buffer uses host memory");
        }
    }

    /// Before the driver sees the command. `guard_outcome` must follow.
    #[cold]
    pub fn guard_command(&mut self, work: &Work, ticket: Option<Ticket>) -> Option<Guarded> {
        self.op.refusal.is_none().then_some(())?;
        let Some(ticket) = ticket else {
            if work.queue != 0 {
                self.give_way("a queue was made unseen");
            }
            return None;
        };
        let mut uses = self.graph(|graph, _| Some(graph.host_uses(ticket)))?;
        let region = work.accesses.iter().flatten().next().map_or(Region::Whole, |access| access.region);
        let transfers = [work.source, work.target].map(|transfer| {
            transfer
                .filter(|(pointer, _)| pointer.may_be_host)
                .and_then(|(pointer, span)| Some((self.position_of(pointer.name)?, span)))
        });
        if uses.reaches_host_memory || matches!(work.action, Action::RunHostCode) {
            self.give_way("a kernel can reach any host memory");
        } else if transfers.iter().flatten().any(|(_, span)| !is_exact(span, region)) {
            self.give_way("a 1D image array is transferred with a pitch");
        }
        let is_map = matches!(work.action, Action::Map(_));
        let unmapped = if let Action::Unmap { memory, pointer } = work.action { Some((memory, pointer)) } else { None };
        if is_map || unmapped.is_some() {
            uses.objects.retain(|(name, _)| !name.kind.is_allocation());
        }
        let lender = Lender { site: self.op.site, object: uses.subject };
        let [source, target] = transfers.map(|transfer| transfer.map(|(_, span)| span));
        let (serial, is_blocking, thread) = (ticket.command.serial, work.is_blocking, self.program_thread());
        let (distances, closes) = self.guard(|guard| {
            // SAFETY: the call lends them, and `guard_outcome` follows.
            let distances =
                unsafe { guard.begin(&Command { serial, lender, is_blocking, source, target, uses: &uses, thread }) };
            (distances, unmapped.and_then(|(memory, pointer)| guard.before_unmap(memory, pointer)))
        });
        // SAFETY: a twin has the bytes of the memory that it stands for, and a mapping's is the driver's own pointer.
        unsafe {
            for ((at, _), distance) in
                transfers.into_iter().zip(distances).filter_map(|(transfer, distance)| transfer.zip(distance))
            {
                self.replace(at, self.argument(at).wrapping_add(distance) as u64);
            }
            if let Some(((_, pointer), at)) = closes.zip(self.position_of("mapped_ptr")) {
                self.replace(at, pointer as u64);
            }
        }
        let needs_event = !is_blocking && (is_map || distances != [None, None]);
        Some(Guarded { ticket, lender, needs_event, closes: closes.map(|(id, _)| id), is_held_back: uses.is_held_back })
    }

    /// The driver has refused the command.
    #[cold]
    pub fn guard_refusal(&mut self, guarded: Guarded) {
        self.guard(|guard| guard.refused(guarded.ticket.command.serial));
    }

    /// The driver has accepted the command, and made `event`, which may be ours alone. A mapping may move.
    #[cold]
    pub fn guard_outcome(
        &mut self,
        guarded: Guarded,
        is_blocking: bool,
        event: Option<(Valid, bool)>,
        map: Option<&mut Map>,
    ) {
        let Guarded { ticket, lender, needs_event, closes, is_held_back } = guarded;
        let serial = ticket.command.serial;
        if let Some(map) = map {
            self.guard_mapping(serial, lender, map, is_blocking);
        }
        let event = event.filter(|&(event, is_ours)| needs_event && (is_ours || driver::retain_event(event)));
        let own = event.map(|(event, _)| Arc::new(OwnEvent(event)));
        let witness = own.clone().map(|own| Arc::new(move || own.has_ended()) as Witness);
        self.guard(|guard| {
            closes.into_iter().for_each(|id| guard.unmap(serial, id, lender.site, is_held_back));
            guard.accepted(serial, is_blocking, witness);
        });
        // Another thread's wait may have retired it before the guard knew of it.
        if !self.graph(|graph, _| graph.is_pending(ticket)) {
            self.guard(|guard| guard.retire(serial));
        }
        if let Some(own) = own {
            let words = [own.0.handle().word(), cl::CL_COMPLETE.word(), on_end as *const () as u64, serial];
            // SAFETY: the event is ours, and the callback takes this user data.
            unsafe { driver::call(&clSetEventCallback::ENTRY, &words) };
        }
    }

    fn guard_mapping(&mut self, serial: u64, mut lender: Lender, map: &mut Map, is_blocking: bool) {
        let (pointer, facts) = (map.host.start, self.graph(|graph, op| graph.memory_facts(op, map.memory)));
        let span = match (map.region, self.position_of("image_row_pitch")) {
            (Region::Pixels { .. }, Some(at)) => {
                // SAFETY: the slice pitch follows, and the driver has filled in both.
                let pitches = [at, at + 1].map(|at| unsafe { self.typed::<SizeOut>(at) }.get().unwrap_or(0));
                let image = self.if_owned(map.memory, Class::Memory);
                image.map_or(Span::flat(pointer, 0), |image| within_pixels(pointer, image, map.region, pitches))
            }
            _ => Span::flat(pointer, map.host.len()),
        };
        lender.object = facts.map_or(lender.object, |facts| facts.name);
        let must_stay = facts.is_none_or(|facts| facts.is_shared) || !is_exact(&span, map.region);
        let (memory, storage, for_writing) = (map.memory, facts.and_then(|facts| facts.storage), map.for_writing);
        let new = NewMapping { serial, lender, memory, storage, must_stay, span, for_writing, is_blocking };
        // SAFETY: the driver has mapped it, and the caller goes on to `accepted`.
        if let Some(moved) = self.guard(|guard| Some(unsafe { guard.map(new) })).filter(|&moved| moved != pointer) {
            (self.result, map.host) = (moved as u64, moved..moved + span.hull().len());
        }
    }

    /// Before the driver makes a buffer on `storage`. `guard_storage` must follow.
    #[cold]
    pub fn lend_storage(&mut self, storage: Range<usize>) -> Option<ClaimId> {
        let (at, site) = (self.position_of("host_ptr").filter(|_| self.op.refusal.is_none())?, self.op.site);
        if let Some(size) = self.position_of("size").filter(|_| self.guard(|guard| guard.overruns_svm(&storage))) {
            // SAFETY: a size replaces a size. The driver must refuse it, and our padding would make it fit.
            unsafe { self.replace(size, storage.len().saturating_add(svm_padding()) as u64) };
        }
        // SAFETY: the call lends it, and the twin has its bytes.
        unsafe {
            let (claim, twin) = self.guard(|guard| guard.lend_storage(storage, site))?;
            self.replace(at, twin as u64);
            Some(claim)
        }
    }

    /// After a call that makes a memory object on `storage`, and after the graph has heard of that.
    #[cold]
    pub fn guard_storage(&mut self, storage: Range<usize>, claim: Option<ClaimId>) {
        let lender = self.lender(self.result as Handle);
        self.guard(|guard| match (claim, lender) {
            (Some(claim), Some(lender)) => guard.made(claim, lender.object),
            (Some(claim), None) => guard.not_made(claim),
            (None, Some(lender)) => guard.leave_to_driver(storage, lender),
            (None, None) => {}
        });
    }

    #[cold]
    pub fn storage_for_program(&mut self, memory: Handle, pointer: usize) -> usize {
        let storage = self.graph(|graph, op| graph.memory_facts(op, memory)).and_then(|facts| facts.storage);
        storage
            .and_then(|storage| self.guard(|guard| Some(guard.storage_for_program(storage, pointer))))
            .unwrap_or(pointer)
    }

    /// Where the size is and what to ask for, so that whole pages can be cut from coarse-grained SVM. A GPU's driver
    /// protects such pages itself, to move them on demand.
    #[cold]
    pub fn padded_svm(&mut self, size: usize) -> Option<(usize, usize)> {
        // With a type index, the program can ask for the start and the size.
        self.position_of("alignment").filter(|_| size != 0 && self.position_of("flags").is_some())?;
        let is_on_cpu = driver::has_only_cpus(self.if_owned(self.argument(0), Class::Context)?);
        if !is_on_cpu {
            self.guard(Guard::leave_svm_alone);
        }
        (is_on_cpu && !self.guard(|guard| guard.is_off())).then_some(())?;
        self.position_of("size").zip(size.checked_add(svm_padding()))
    }

    /// After the graph has heard that the program gets `given` of what the driver has `allocated`.
    #[cold]
    pub fn guard_allocation(&mut self, allocated: Range<usize>, given: Range<usize>) {
        let (context, thread) = (self.argument(0), self.program_thread());
        let Some((object, context)) = self.graph(|graph, op| graph.allocation_names(op, context, given.start)) else {
            return;
        };
        let (guarded, lender) =
            ((given != allocated).then_some((given, context)), Lender { site: self.op.site, object });
        // SAFETY: only we know of the padding.
        self.guard(|guard| unsafe { guard.allocated(allocated, guarded, lender, thread) });
    }
}
