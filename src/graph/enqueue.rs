//! From an enqueue call to a command. It is recorded before the driver sees it, as callbacks may run and
//! the call may block, and is taken back if the driver refuses it.

use super::allocations::Pointer;
use super::commands::{CommandId, Order, Proof, Ticket};
use super::domain::ROOT;
use super::host_memory::HostEffects;
use super::lifetime::New;
use super::mappings::Map;
use super::object::{Birth, Id, NO_SLOT, Slot, flag};
use super::region::{Region, Span};
use super::validity::Class;
use super::{Graph, Handle, Later, Op, Tx};
use crate::rules::{Kind, Name};
use crate::trace::Change;
use smallvec::SmallVec;

/// A command as the application describes it. The same describes one that a command buffer records.
#[derive(Default)]
pub struct Work<'a> {
    pub call: &'static str,
    pub queue: Handle,
    pub waits: &'a [Handle],
    /// Every other object that the call names.
    pub objects: SmallVec<[Handle; 4]>,
    /// Commands that it follows without an event.
    pub follows: &'a [Ticket],
    pub is_blocking: bool,
    pub order: Order,
    pub action: Action<'a>,
    pub accesses: SmallVec<[Access<Handle>; 2]>,
    pub pointers: SmallVec<[Pointer; 2]>,
    /// Host memory that the command reads after the call has returned.
    pub source: Option<Span>,
    /// Host memory that it writes.
    pub target: Option<std::ops::Range<usize>>,
}

#[derive(Clone, Copy, Default)]
pub enum Action<'a> {
    #[default]
    None,
    Unmap {
        memory: Handle,
        pointer: usize,
    },
    /// With a callback, that does the freeing.
    Free {
        pointers: &'a [usize],
        by_callback: bool,
    },
    Signal,
}

#[derive(Clone, Copy)]
pub struct Access<T> {
    pub memory: T,
    pub region: Region,
    pub writes: bool,
}

/// What a command will hold and touch, gathered from the call, its kernel and its command buffer.
#[derive(Default)]
pub struct Footprint {
    pub queue: Slot,
    holds: SmallVec<[Slot; 8]>,
    after: SmallVec<[CommandId; 2]>,
    subject: Id,
    /// Only gathered while something is mapped.
    pub accesses: Vec<Access<Slot>>,
    pub host: HostEffects,
    pub pinned: bool,
}

impl Work<'_> {
    #[inline(always)]
    pub fn reads(&mut self, memory: Handle, region: Region) -> &mut Self {
        self.accesses.push(Access { memory, region, writes: false });
        self
    }

    #[inline(always)]
    pub fn writes(&mut self, memory: Handle, region: Region) -> &mut Self {
        self.accesses.push(Access { memory, region, writes: true });
        self
    }

    /// A pointer that must be SVM or USM.
    pub fn shared(&mut self, name: &'static str, address: usize) -> &mut Self {
        self.pointers.push(Pointer { name, address, may_be_host: false });
        self
    }

    pub fn uploads(&mut self, name: &'static str, source: Span) -> &mut Self {
        self.pointers.push(Pointer { name, address: source.start, may_be_host: true });
        self.source = Some(source);
        self
    }

    pub fn downloads(&mut self, name: &'static str, target: Span) -> &mut Self {
        self.pointers.push(Pointer { name, address: target.start, may_be_host: true });
        self.target = Some(target.hull());
        self
    }

    pub fn copies(&mut self, to: usize, from: usize, size: usize) -> &mut Self {
        self.downloads("dst_ptr", Span::flat(to, size)).uploads("src_ptr", Span::flat(from, size))
    }

    pub fn fills(&mut self, name: &'static str, address: usize, size: usize) -> &mut Self {
        self.target = Some(Span::flat(address, size).hull());
        self.shared(name, address)
    }

    pub fn runs_host_code(&mut self) -> &mut Self {
        self.target = Some(0..usize::MAX);
        self
    }

    pub fn unmaps(&mut self, memory: Handle, pointer: usize) -> &mut Self {
        self.action = Action::Unmap { memory, pointer };
        self
    }

    #[inline(always)]
    pub fn ordered(&mut self, order: Order) -> &mut Self {
        self.order = order;
        self
    }
}

impl Graph {
    /// `None` if the queue is unknown or the call is refused.
    pub fn enqueue(&self, op: &mut Op, work: &Work) -> Option<Ticket> {
        self.with_object(work.queue, op, |tx, queue| {
            tx.d.queue(queue).filter(|_| !tx.d[queue].is_deleted())?;
            let command = tx.enqueue(queue, work)?;
            Some(Ticket { domain: tx.d.id, command, queue: tx.d.id_of(queue) })
        })?
    }

    /// The driver accepted the command. `proof` is for a blocking call, and `event` may be 0.
    #[inline(always)]
    pub fn enqueued(&self, op: &mut Op, ticket: Ticket, event: Handle, map: Option<&Map>, proof: Option<Proof>) {
        let is_done = self.with(
            ticket.domain,
            op,
            #[inline(always)]
            |tx| tx.accept::<false>(ticket, event, map, proof),
        );
        if is_done.is_none() {
            self.enqueued_unusually(op, ticket, event, map, proof);
        }
    }

    /// The event's address may be taken, or the queue is gone.
    #[cold]
    #[inline(never)]
    fn enqueued_unusually(
        &self,
        op: &mut Op,
        ticket: Ticket,
        mut event: Handle,
        map: Option<&Map>,
        proof: Option<Proof>,
    ) {
        if self.is_owned(event) && self.is_handed_out_again(op, event, &New::of(Kind::Event, 0)) {
            self.retain(op, std::mem::take(&mut event), Class::Event);
        }
        if self.with(ticket.domain, op, |tx| tx.accept::<true>(ticket, event, map, proof)).is_none() {
            self.adopt(op, event, Kind::Event);
        }
    }

    /// We kept the command from the driver. What it would have done must not be missed as a second bug.
    #[cold]
    pub fn skipped(&self, op: &mut Op, work: &Work) {
        self.with_object(work.queue, op, |tx, queue| match work.action {
            Action::Unmap { pointer, .. } => tx.excuse_mappings_at(pointer),
            Action::Free { pointers, .. } => tx.excuse_from_leak(pointers, true),
            _ if work.is_blocking && tx.d.queue(queue).is_some_and(|queue| queue.in_order) => {
                tx.lose_track_of_queue(tx.d.id_of(queue))
            }
            _ => {}
        });
    }

    /// Whether the command uses an object that another API shares.
    pub fn is_external(&self, op: &mut Op, ticket: Ticket) -> bool {
        self.with(ticket.domain, op, |tx| tx.d.timeline.get(ticket.command).is_some_and(|command| command.pins_event))
    }

    /// The driver refused the command. If it `has_ended`, it did so after waiting for the work before it.
    pub fn withdraw(&self, op: &mut Op, ticket: Ticket, work: &Work, has_ended: bool) {
        self.with(ticket.domain, op, |tx| {
            match work.action {
                Action::Unmap { memory, .. } => tx.reopen_mapping(memory, ticket.command),
                Action::Free { pointers, .. } => tx.take_back_frees(ticket.command, pointers),
                _ => {}
            }
            if has_ended { tx.complete(ticket.command, Proof::None) } else { tx.withdraw(ticket.command) }
        });
    }

    /// The queue's name and the kernel's, if the queue has profiling.
    pub fn profiled(&self, op: &mut Op, ticket: Ticket) -> Option<(Name, Option<String>)> {
        self.with(ticket.domain, op, |tx| {
            let queue =
                tx.d.resolve(ticket.queue).filter(|&queue| tx.d.queue(queue).is_some_and(|queue| queue.profiling))?;
            let command = tx.d.timeline.get(ticket.command)?;
            let kernel = command.holds.iter().find_map(|&held| tx.d[held].label());
            Some((tx.d[queue].name(), kernel.map(str::to_owned)))
        })
    }
}

impl Tx<'_> {
    #[inline(always)]
    fn enqueue(&mut self, queue: Slot, work: &Work) -> Option<CommandId> {
        let mut print = Footprint { queue, ..Footprint::default() };
        self.gather_objects(work, &mut print);
        self.gather_waits(work.waits, &mut print);
        work.follows.iter().for_each(|ticket| print.after.push(ticket.command));
        for pointer in &work.pointers {
            self.gather_pointer(*pointer, &mut print);
        }
        if let Action::Free { pointers, by_callback } = work.action {
            self.gather_frees(pointers, by_callback, &mut print);
        }
        if self.op.refusal.is_some() {
            return None;
        }
        if let Some(target) = &work.target {
            print.host.writes.push(target.clone());
        }
        if let Some(source) =
            work.source.filter(|source| !work.is_blocking && self.live_allocation_at(source.start).is_none())
        {
            print.host.source = self.sample(source);
        }
        let Footprint { holds, after, accesses, host, subject, pinned, .. } = &mut print;
        self.d.host_writes.roaming += u32::from(host.reaches_everything);
        let (_, command) = self.d.timeline.draft();
        (command.queue, command.site, command.subject) = (queue, self.op.site, *subject);
        (command.order, command.pins_event) = (work.order, *pinned);
        holds.iter().for_each(|&held| command.holds.push(held));
        after.iter().for_each(|&earlier| command.after.push(earlier));
        if !host.is_empty() {
            command.host = Some(Box::new(std::mem::take(host)));
        }
        let id = self.append(!work.waits.is_empty());
        if !self.d.allocations.is_empty() {
            self.note_use_of_allocations(id);
        }
        if !accesses.is_empty() {
            self.check_use_while_mapped(id, accesses);
        }
        match work.action {
            Action::None => {}
            Action::Unmap { memory, pointer } => self.close_mapping(id, memory, pointer),
            Action::Free { pointers, by_callback } => self.free_in_order(id, pointers, by_callback),
            Action::Signal => {
                for semaphore in work.objects.iter().filter_map(|&handle| self.find_alive(handle)).collect::<Vec<_>>() {
                    self.mark_signal(semaphore, id);
                }
            }
        }
        if self.graph.settings.observed {
            self.tell_enqueued(id, work.call);
        }
        Some(id)
    }

    /// Does nothing if the queue is gone, or if the event's address may be taken and is not `KNOWN_FREE`.
    #[inline(always)]
    fn accept<const KNOWN_FREE: bool>(
        &mut self,
        ticket: Ticket,
        event: Handle,
        map: Option<&Map>,
        proof: Option<Proof>,
    ) -> Option<()> {
        let (id, queue) = (ticket.command, self.d.resolve(ticket.queue).filter(|&queue| !self.d[queue].is_deleted())?);
        if event != 0 {
            let is_pinned = self.d.timeline.get(id).is_some_and(|command| command.pins_event);
            let flags = if is_pinned { flag::PINNED } else { 0 };
            let birth = Birth { handle: event, kind: Kind::Event, parent: self.d[queue].parent, bytes: 0, flags };
            let slot = match KNOWN_FREE {
                true => self.add(birth, None),
                false => self.add_if_free(birth).inspect(|&slot| self.tell_created(slot))?,
            };
            self.attach_event(id, slot);
        }
        if let Some(map) = map {
            self.open_mapping(id, map);
        }
        match proof {
            Some(proof) => {
                self.synchronized(proof);
                self.complete(id, proof);
            }
            None => self.watch_backlog(queue),
        }
        Some(())
    }

    #[inline(always)]
    fn gather_objects(&mut self, work: &Work, print: &mut Footprint) {
        for &handle in &work.objects {
            let Some(slot) = self.find_alive(handle) else {
                self.op.met_stranger = true;
                continue;
            };
            self.gather(slot, print);
            match self.d[slot].kind {
                Kind::Kernel => self.gather_launch(slot, print),
                Kind::CommandBuffer => self.gather_replay(slot, print),
                Kind::Semaphore if !matches!(work.action, Action::Signal) => {
                    let signal = self.d.timeline.at(self.d[slot].command);
                    let holds_it =
                        |&id: &CommandId| self.d.timeline.get(id).is_some_and(|signal| signal.holds.contains(&slot));
                    print.after.extend(signal.filter(holds_it));
                }
                _ => {}
            }
        }
        if print.pinned || !self.d.mappings.is_empty() {
            for &Access { memory, region, writes } in &work.accesses {
                if let Some(memory) = self.find_alive(memory) {
                    self.gather_access(Access { memory, region, writes }, writes, print);
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn gather(&self, slot: Slot, print: &mut Footprint) {
        print.holds.push(slot);
        print.pinned |= self.d[slot].has(flag::PINNED);
        // The pictures lead from a buffer to the events of its commands, or from the kernel if it has none.
        if print.subject.generation == 0 || self.d[print.subject.slot].kind == Kind::Kernel {
            print.subject = self.d.id_of(slot);
        }
    }

    /// A kernel may write its arguments, but only conflicts with mappings as a reader would.
    #[inline(always)]
    pub(super) fn gather_access(&self, access: Access<Slot>, may_write: bool, print: &mut Footprint) {
        if !self.d.mappings.is_empty() {
            print.accesses.push(access);
        }
        if may_write && self.d[access.memory].has(flag::PINNED) {
            print.host.writes.extend(self.host_storage(access.memory));
        }
    }

    #[inline(always)]
    fn gather_waits(&mut self, waits: &[Handle], print: &mut Footprint) {
        for &handle in waits {
            let Some(entry) = self.graph.index.get(handle) else { continue };
            if entry.domain() == ROOT && self.d.id != ROOT {
                self.op.later.push(Later::ForgetCommands);
            }
            let Some(event) = self.d.slot_of(handle, entry) else {
                self.op.met_stranger = true;
                continue;
            };
            if self.d[event].kind == Kind::Event && !self.d[event].is_deleted() {
                print.holds.push(event);
                print.pinned |= self.d[event].has(flag::PINNED) && self.d[event].command != NO_SLOT;
                if let Some(earlier) = self.d.timeline.at(self.d[event].command) {
                    print.after.push(earlier);
                }
            }
        }
    }

    fn tell_enqueued(&self, id: CommandId, call: &'static str) {
        let Some(command) = self.d.timeline.get(id) else { return };
        let after: SmallVec<[u64; 8]> = command.after.iter().map(|earlier| earlier.serial).collect();
        let kernel = command.holds.iter().find_map(|&held| self.d[held].label());
        let queue = self.d[command.queue].name();
        self.graph.host.changed(&Change::Enqueued { command: id.serial, queue, call, kernel, after: &after });
    }
}
