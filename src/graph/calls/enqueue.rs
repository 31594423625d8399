//! From an enqueue call to a command. It is put on the timeline before the driver sees it, as callbacks may run and
//! the call may block, and is taken back if the driver refuses it.

use super::gather::Gatherer;
use super::{Context, Graph, New, Suspect, Vetting};
use crate::graph::checks::{Op, Shadow};
use crate::graph::store::{Class, CommandId, ContextId, Flags, Handle, IfTaken, NewObject, ObjectId, QueueSlot, Slot};
use crate::graph::timeline::{Action, Map, Proof, Work};
use crate::rules::{Change, Kind, Name};
use smallvec::SmallVec;

/// Past this many on one queue, or twice the backlog limit, the oldest commands are forgotten.
const REMEMBERED_COMMANDS: u32 = 32 * 1024;

/// A command, as kept outside the graph.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub(super) context: ContextId,
    pub command: CommandId,
    pub(super) queue: ObjectId,
    list: QueueSlot,
}

/// What the driver made of an enqueue that it accepted.
#[derive(Clone, Copy)]
pub struct Accepted<'a> {
    /// 0 if the application asked for none.
    pub event: Handle,
    pub map: Option<&'a Map>,
    /// Of a blocking call.
    pub proof: Option<Proof>,
}

impl Graph {
    /// `None` if the queue is unknown or the call is refused.
    #[inline(always)]
    pub fn enqueue(&self, op: &mut Op, work: &Work, vetting: Vetting) -> Result<Option<Ticket>, Suspect> {
        self.with_handle(
            (work.queue, Class::Queue),
            vetting,
            op,
            #[inline(always)]
            move |context, op, queue| context.enqueue(op, queue, work, vetting),
        )?
        .unwrap_or(Ok(None))
    }

    #[inline(always)]
    pub fn accept(&self, op: &mut Op, ticket: Ticket, accepted: Accepted) {
        // Not `with_context`, as `enqueue` has noted this call's site.
        let is_done = self.context(ticket.context).lock().accept(op, ticket, accepted, IfTaken::Stop);
        if op.has_later() {
            self.do_later(op);
        }
        if !is_done {
            self.accept_with_care(op, ticket, accepted);
        }
    }

    /// The event's address may be taken, or the queue is gone.
    #[cold]
    fn accept_with_care(&self, op: &mut Op, ticket: Ticket, mut accepted: Accepted) {
        if self.is_handed_out_again(op, accepted.event, &New::of(Kind::Event, 0)) {
            accepted.event = 0;
        }
        if !self.with_context(ticket.context, op, |context, op| context.accept(op, ticket, accepted, IfTaken::Displace))
        {
            self.adopt(op, accepted.event, Kind::Event);
        }
    }

    /// The driver refused the command. If it `has_ended`, it did so after waiting for the work before it.
    #[cold]
    pub fn withdraw(&self, op: &mut Op, ticket: Ticket, work: &Work, has_ended: bool) {
        self.with_context(ticket.context, op, |context, op| {
            if work.is_blocking {
                context.checks.wait_ended(&context.shadow, op);
            }
            context.checks.withdrawn(&context.shadow, work, ticket.command);
            if let Action::Free { pointers, .. } = work.action {
                context.take_back_frees(op, ticket.command, pointers);
            }
            if has_ended {
                context.complete(op, ticket.command, Proof::Aborted);
            } else if context.timeline.get(ticket.command).is_some() {
                context.timeline.take_back_barrier(ticket.command);
                context.retire(op, ticket.command, Proof::Aborted);
            }
        });
    }

    /// We kept the command from the driver. What it would have done must not be missed as a second bug.
    #[cold]
    pub fn skipped(&self, op: &mut Op, work: &Work) {
        self.with_object(work.queue, op, |context, op, queue| {
            context.checks.skipped(work);
            let is_in_order =
                context.store[queue].queue().is_some_and(|queue| context.timeline[queue.commands].in_order);
            if let Action::Free { pointers, .. } = work.action {
                context.excuse_from_leak(pointers, true);
            } else if work.is_blocking && is_in_order {
                context.lose_track_of_queue(op, queue);
            }
        });
    }

    /// Whether the command signals a semaphore that another API shares.
    pub fn is_external(&self, ticket: Ticket) -> bool {
        let Shadow { store, timeline, .. } = &self.context(ticket.context).lock().shadow;
        let mut held = timeline.get(ticket.command).into_iter().flat_map(|command| command.held());
        held.any(|held| store[held].kind == Kind::Semaphore && store[held].has(Flags::SHARED))
    }

    /// The queue's name and the kernel's, if the queue has profiling.
    pub fn profiled(&self, ticket: Ticket) -> Option<(Name, Option<String>)> {
        let Shadow { store, timeline, .. } = &self.context(ticket.context).lock().shadow;
        let command = timeline.get(ticket.command)?;
        let kernel = command.function.map(|function| store.function_name(function).to_owned());
        store[command.queue].queue()?.has_profiling.then(|| (store[command.queue].name(), kernel))
    }
}

impl Context {
    #[inline(always)]
    fn enqueue(&mut self, op: &mut Op, queue: Slot, work: &Work, vetting: Vetting) -> Result<Option<Ticket>, Suspect> {
        let object = &self.store[queue];
        let Some(list) = object.queue().map(|queue| queue.commands) else { return Ok(None) };
        let queue = object.id(queue);
        let mut command = self.timeline.draft(queue.slot, list, op.site, work);
        let wants_accesses = self.checks.want_accesses();
        let gatherer = Gatherer { shadow: &self.shadow, command: &mut command, vetting, wants_accesses };
        let runs = gatherer.gather(op, work)?;
        self.checks.before_command(&self.shadow, op, work, Some(&command), runs);
        self.note_launch(op, runs);
        if op.refusal.is_some() {
            return Ok(None);
        }
        let Shadow { store, timeline, .. } = &mut self.shadow;
        let (id, flags_of_held) = timeline.append(store, command, op.thread);
        if flags_of_held.contains(Flags::UNSET_USER_EVENT) {
            self.note_blocked_command(op, id);
        }
        self.checks.enqueued(&self.shadow, op, work, id);
        if work.is_blocking {
            self.begin_blocking_call(op, queue.slot, id);
        }
        match work.action {
            Action::Free { pointers, by_callback } => self.enqueue_frees(op, id, pointers, by_callback),
            Action::SignalSemaphores => self.note_signal(id),
            _ => {}
        }
        if self.store.process.settings.observed {
            self.tell_enqueued(id, work.call);
        }
        Ok(Some(Ticket { context: self.store.id, command: id, queue, list }))
    }

    #[inline(never)]
    fn begin_blocking_call(&mut self, op: &mut Op, queue: Slot, id: CommandId) {
        self.flush(op, queue);
        self.checks.wait_begins(&self.shadow, op, [id].into_iter(), [].into_iter());
    }

    #[cold]
    fn note_signal(&mut self, id: CommandId) {
        let Shadow { store, timeline, .. } = &mut self.shadow;
        for held in timeline[id].held() {
            if store[held].kind == Kind::Semaphore {
                store[held].command = Some(id.slot);
            }
        }
    }

    #[cold]
    fn tell_enqueued(&self, id: CommandId, call: &'static str) {
        let (store, command) = (&self.store, &self.timeline[id]);
        let after: SmallVec<[u64; 8]> = command.after.iter().map(|earlier| earlier.serial).collect();
        let (queue, kernel) =
            (store[command.queue].name(), command.function.map(|function| store.function_name(function)));
        store.process.host.changed(&Change::Enqueued { command: id.serial, queue, call, kernel, after: &after });
    }

    /// Returns false, having done nothing, if the queue is gone or the event's address is taken and it must stop.
    #[inline(always)]
    fn accept(&mut self, op: &mut Op, ticket: Ticket, accepted: Accepted, if_taken: IfTaken) -> bool {
        let (Accepted { event, map, proof }, Ticket { command: id, list, .. }) = (accepted, ticket);
        let Some(queue) = self.store.get(ticket.queue).filter(|queue| !queue.is_deleted()) else { return false };
        let proof = proof.or(queue.has(Flags::RUNS_ON_CALLER).then_some(Proof::Notice));
        if event != 0 {
            // A callback or another thread may have retired the command already.
            let command = self.timeline.get(id);
            let is_pending = command.is_some();
            let flags = if command.is_some_and(|command| command.is_shared) { Flags::SHARED } else { Flags::empty() };
            let new =
                NewObject { handle: event, kind: Kind::Event, parent: queue.parent, bytes: 0, flags, function: None };
            let Some(event) = self.add(op, new, None, if_taken) else { return false };
            if is_pending {
                let Shadow { store, timeline, quarantine } = &mut self.shadow;
                let command = timeline.attach_event(store, id, event);
                quarantine.note_wait_list(store, event, command.held());
            }
        }
        self.checks.accepted(&self.shadow, op, id, map);
        if let Some(proof) = proof {
            self.end_blocking_call(op, id, proof);
            return true;
        }
        let len = self.timeline[list].len;
        self.checks.left_pending(&self.shadow, op, ticket.queue.slot, len);
        if len > REMEMBERED_COMMANDS
            && len > self.store.process.settings.backlog_commands.saturating_mul(2)
            && let Some(oldest) = self.timeline.oldest(list)
        {
            self.complete(op, oldest, Proof::Lost);
        }
        true
    }

    #[inline(never)]
    fn end_blocking_call(&mut self, op: &mut Op, id: CommandId, proof: Proof) {
        self.checks.wait_ended(&self.shadow, op);
        self.synchronized(op, proof);
        self.complete(op, id, proof);
    }
}
