//! The command timeline. A command is pending, and holds its objects, until the application could know
//! that it is complete. Each is retired once, so the cost per call is constant when spread over the calls.

use super::backlog::Filling;
use super::domain::{Domain, DomainId, ROOT};
use super::host_memory::HostEffects;
use super::object::{Detail, Id, NO_SLOT, Object, Slot, flag};
use super::{Graph, Handle, Later, Op, Tx};
use crate::rules::{Kind, SiteId};
use crate::trace::Change;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// An ordering that takes more steps than this to trace is taken to hold.
const SEARCH_STEPS: usize = 512;

/// A vacant place keeps its lists for the next command, unless they are longer than this.
const LONGEST_KEPT: usize = 64;

/// A command's place in its timeline.
pub type Place = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CommandId {
    place: Place,
    /// Rises with each enqueue, is unique in the process, and is never 0.
    pub serial: u64,
}

/// A command, as kept outside the graph.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ticket {
    pub(super) domain: DomainId,
    pub(super) command: CommandId,
    pub(super) queue: Id,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Order {
    #[default]
    Work,
    /// It passes objects or control between queues or APIs, and does no work that must be waited for.
    Handover,
    /// With an empty wait list it follows all earlier commands of its queue.
    Marker,
    /// A marker that all later commands follow.
    Barrier,
}

/// How the application learnt that a command has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    /// A finish, a wait or a blocking read: the driver must now report the command as ended.
    Wait,
    /// A blocking write, which by older texts only frees its source, or a blocking map for one.
    Upload,
    /// A callback or a query.
    Signal,
    /// It ended abnormally, or the layer lost track of it. Nothing is checked.
    None,
}

#[derive(Default)]
pub struct Command {
    /// 0 in a vacant place.
    serial: u64,
    pub queue: Slot,
    previous: Place,
    next: Place,
    pub site: SiteId,
    pub event: Slot,
    pub subject: Id,
    pub order: Order,
    /// Some drivers let an event hold what its command used, and this one used something pinned.
    pub pins_event: bool,
    follows_all: bool,
    /// The barrier that was its queue's last when it came.
    barrier: CommandId,
    pub holds: Vec<Slot>,
    pub after: Vec<CommandId>,
    pub host: Option<Box<HostEffects>>,
}

pub struct Queue {
    pub in_order: bool,
    pub profiling: bool,
    pub devices: Vec<Id>,
    pub head: Place,
    tail: Place,
    pub len: u32,
    barrier: CommandId,
    pub filling: Filling,
}

#[derive(Default)]
pub struct Timeline {
    commands: Vec<Command>,
    vacant: Vec<Place>,
    pub last_serial: u64,
    /// The commands up to this one were pending when a user event failed or was abandoned.
    pub last_doomed: u64,
    /// Unset user events that have had a waiter.
    pub gates: u32,
    /// The first thread that enqueued. The order of several threads' commands is only a guess.
    thread: Option<u32>,
    has_several_threads: bool,
    /// Commands are being retired that may still run.
    pub is_guessing: bool,
}

impl Queue {
    pub fn new(in_order: bool, profiling: bool, devices: Vec<Id>) -> Queue {
        let (head, tail, barrier) = (NO_SLOT, NO_SLOT, CommandId::default());
        Queue { in_order, profiling, devices, head, tail, len: 0, barrier, filling: Filling::default() }
    }
}

impl Timeline {
    pub fn new(number: u64) -> Timeline {
        Timeline { last_serial: number << 40, ..Timeline::default() }
    }

    #[inline(always)]
    pub fn get(&self, id: CommandId) -> Option<&Command> {
        self.commands.get(id.place as usize).filter(|command| command.serial == id.serial && id.serial != 0)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: CommandId) -> Option<&mut Command> {
        self.commands.get_mut(id.place as usize).filter(|command| command.serial == id.serial && id.serial != 0)
    }

    /// The command that `append` will add, with empty lists. The caller fills in its public fields but `event`.
    #[inline(always)]
    pub fn draft(&mut self) -> (Place, &mut Command) {
        let place = self.vacant.last().copied().unwrap_or_else(|| self.grow());
        let command = &mut self.commands[place as usize];
        command.holds.clear();
        command.after.clear();
        (place, command)
    }

    /// Makes the draft at `place` wait for an event, whose command is at `awaited` if it is pending.
    #[inline(always)]
    pub fn add_wait(&mut self, place: Place, event: Slot, awaited: Place) {
        let awaited = self.at(awaited);
        let command = &mut self.commands[place as usize];
        command.holds.push(event);
        if let Some(awaited) = awaited {
            command.after.push(awaited);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) -> Place {
        let place = self.commands.len() as Place;
        self.commands.push(Command::default());
        self.vacant.push(place);
        place
    }

    /// The pending command at `place`, if there is one.
    #[inline(always)]
    pub fn at(&self, place: Place) -> Option<CommandId> {
        self.commands
            .get(place as usize)
            .filter(|command| command.serial != 0)
            .map(|command| CommandId { place, serial: command.serial })
    }

    /// In no particular order.
    pub fn pending(&self) -> impl Iterator<Item = (CommandId, &Command)> {
        (0..)
            .zip(&self.commands)
            .filter(|(_, command)| command.serial != 0)
            .map(|(place, command)| (CommandId { place, serial: command.serial }, command))
    }
}

impl Object {
    #[inline(always)]
    fn as_queue(&mut self) -> &mut Queue {
        let Some(Detail::Queue(queue)) = self.detail.as_deref_mut() else { unreachable!("commands go to queues") };
        queue
    }
}

impl Domain {
    #[inline(always)]
    pub(super) fn queue(&self, slot: Slot) -> Option<&Queue> {
        if let Some(Detail::Queue(queue)) = self[slot].detail.as_deref() { Some(queue) } else { None }
    }

    #[inline(always)]
    pub(super) fn queue_mut(&mut self, slot: Slot) -> &mut Queue {
        self[slot].as_queue()
    }

    pub(super) fn is_in_order(&self, queue: Slot) -> bool {
        self.queue(queue).is_some_and(|queue| queue.in_order)
    }

    /// The commands that must end before `command` starts, without those that follow from them.
    fn predecessors<'a>(&'a self, command: &'a Command) -> impl Iterator<Item = CommandId> + 'a {
        let in_order = self.is_in_order(command.queue);
        let earlier = std::iter::successors(self.timeline.at(command.previous), |&id| {
            self.timeline.at(self.timeline.get(id)?.previous)
        });
        let implied = earlier.take(if in_order {
            1
        } else if command.follows_all {
            usize::MAX
        } else {
            0
        });
        implied
            .chain(command.after.iter().copied())
            .chain([command.barrier])
            .filter(|&id| self.timeline.get(id).is_some())
    }

    /// Whether `from`, or a command that it follows and that is no older than `oldest`, is `wanted`.
    /// The answer is yes if finding out takes too long.
    fn leads_back_to(&self, from: CommandId, oldest: u64, wanted: impl Fn(CommandId, &Command) -> bool) -> bool {
        let (mut open, mut seen) = (SmallVec::<[_; 8]>::from_slice(&[from]), FxHashSet::default());
        while let Some(id) = open.pop() {
            let Some(command) = self.timeline.get(id) else { continue };
            if wanted(id, command) || seen.len() >= SEARCH_STEPS {
                return true;
            }
            let earlier = self.predecessors(command).take(SEARCH_STEPS);
            open.extend(earlier.filter(|earlier| earlier.serial >= oldest && seen.insert(earlier.serial)));
        }
        false
    }

    /// Whether `first` has ended by the time that `then` starts.
    pub(super) fn is_ordered(&self, first: CommandId, then: CommandId) -> bool {
        let Some(queue) = self.timeline.get(first).map(|command| command.queue) else { return true };
        let in_order = self.is_in_order(queue);
        self.leads_back_to(then, first.serial, |id, command| {
            id == first || command.queue == queue && (in_order || command.follows_all)
        })
    }

    /// Whether the command waits for an unset user event, directly or not.
    pub(super) fn is_gated(&self, id: CommandId) -> bool {
        self.timeline.gates > 0
            && self.leads_back_to(id, 0, |_, command| {
                command.holds.iter().any(|&held| self[held].has(flag::UNSET_USER_EVENT))
            })
    }

    /// The pending commands that will run, oldest first: not those behind a failed or abandoned user event.
    pub(super) fn runnable(&self) -> Vec<(CommandId, &Command)> {
        let mut pending: Vec<_> = self.timeline.pending().collect();
        pending.sort_unstable_by_key(|(id, _)| id.serial);
        let (mut doomed, mut doomed_queues) = (FxHashSet::default(), FxHashSet::default());
        pending.retain(|&(id, command)| {
            let follows_queue = command.follows_all || self.is_in_order(command.queue);
            let is_doomed = follows_queue && doomed_queues.contains(&command.queue)
                || command.holds.iter().any(|&held| self[held].has(flag::DOOMS_WAITERS))
                || command.after.iter().chain([&command.barrier]).any(|earlier| doomed.contains(&earlier.serial));
            if is_doomed {
                doomed.insert(id.serial);
                doomed_queues.insert(command.queue);
            }
            !is_doomed
        });
        pending
    }
}

impl Ticket {
    pub fn serial(&self) -> u64 {
        self.command.serial
    }
}

impl Graph {
    /// Stands for all that is on `queue` now, for `finished`.
    pub fn before_finish(&self, op: &mut Op, queue: Handle) -> Option<Ticket> {
        self.with_object(queue, op, |tx, slot| {
            let command = CommandId { place: NO_SLOT, serial: tx.d.timeline.last_serial };
            Ticket { domain: tx.d.id, command, queue: tx.d.id_of(slot) }
        })
    }

    pub fn finished(&self, op: &mut Op, ticket: Ticket, proof: Proof) {
        self.with(ticket.domain, op, |tx| {
            tx.synchronized(proof);
            while let Some(oldest) = tx.oldest(ticket.queue).filter(|oldest| oldest.serial <= ticket.command.serial) {
                tx.complete(oldest, proof);
            }
        });
    }

    /// The command, and so all that it follows, may end unseen.
    pub fn lose_track_of(&self, op: &mut Op, ticket: Ticket) {
        self.with(ticket.domain, op, |tx| tx.lose_track_of(ticket.command));
    }

    /// The commands of `context` have ended, or may end unseen.
    pub fn lose_track_of_commands(&self, op: &mut Op, context: Handle) {
        self.with_object(context, op, |tx, _| tx.complete_where(Proof::None, |_, _| true));
    }

    /// Its signals, past and future, may be waited for through another API.
    pub fn export_semaphore(&self, op: &mut Op, semaphore: Handle) {
        self.with_object(semaphore, op, |tx, slot| {
            tx.d[slot].flags |= flag::PINNED;
            tx.complete_users_of(slot, Proof::None);
        });
    }

    pub fn set_queue_order(&self, op: &mut Op, queue: Handle, in_order: bool) {
        self.with_object(queue, op, |tx, slot| {
            if tx.d.queue(slot).is_some() {
                tx.d.queue_mut(slot).in_order = in_order;
            }
        });
    }

    /// The application has waited for something that we cannot place, which may have covered any command.
    pub(super) fn forget_commands(&self, op: &mut Op) {
        self.all_domains().for_each(|domain| self.with(domain, op, |tx| tx.complete_where(Proof::None, |_, _| true)));
    }
}

impl Tx<'_> {
    #[inline(always)]
    pub(super) fn hold(&mut self, slot: Slot) {
        self.d[slot].work += 1;
        if self.d[slot].has(flag::UNSET_USER_EVENT) {
            self.show_waiters(slot);
        }
    }

    #[inline(always)]
    pub(super) fn drop_hold(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        object.work -= 1;
        if object.has(flag::UNSET_USER_EVENT | flag::BACKLOGGED) {
            self.note_dropped_hold(slot);
        } else if object.is_unheld() {
            self.delete(slot);
        }
    }

    #[cold]
    #[inline(never)]
    fn note_dropped_hold(&mut self, slot: Slot) {
        if self.d[slot].has(flag::UNSET_USER_EVENT) {
            self.show_waiters(slot);
        }
        if self.d[slot].work == 0 && self.d[slot].refs == 0 {
            self.count_out_of_backlog(slot);
            self.delete_if_unheld(slot);
        }
    }

    /// Puts the timeline's draft at the end of its queue, and holds its objects.
    #[inline(always)]
    pub(super) fn append(&mut self, has_wait_list: bool) -> CommandId {
        let Domain { objects, timeline, .. } = &mut *self.d;
        if timeline.thread != Some(self.op.thread) {
            timeline.has_several_threads |= *timeline.thread.get_or_insert(self.op.thread) != self.op.thread;
        }
        timeline.last_serial += 1;
        let place = timeline.vacant.pop().expect("there is a draft");
        let (id, objects) = (CommandId { place, serial: timeline.last_serial }, &mut **objects);
        let command = &mut timeline.commands[place as usize];
        let mut flags = 0;
        for &held in &command.holds {
            let object = &mut objects[held as usize];
            object.work += 1;
            flags |= object.flags;
            if !matches!(object.kind, Kind::Event | Kind::Semaphore) {
                object.command = place;
            }
        }
        let queue = &mut objects[command.queue as usize];
        queue.work += 1;
        let queue = queue.as_queue();
        (command.serial, command.previous, command.next, command.event) = (id.serial, queue.tail, NO_SLOT, NO_SLOT);
        (command.barrier, command.follows_all) =
            (queue.barrier, matches!(command.order, Order::Marker | Order::Barrier) && !has_wait_list);
        if command.order == Order::Barrier {
            queue.barrier = id;
        }
        match timeline.commands.get_mut(queue.tail as usize) {
            Some(previous) => previous.next = place,
            None => queue.head = place,
        }
        (queue.tail, queue.len) = (place, queue.len + 1);
        if flags & flag::UNSET_USER_EVENT != 0 {
            self.show_new_waiter(place);
        }
        id
    }

    #[cold]
    #[inline(never)]
    fn show_new_waiter(&mut self, place: Place) {
        for held in self.d.timeline.commands[place as usize].holds.clone() {
            if self.d[held].has(flag::UNSET_USER_EVENT) {
                self.show_waiters(held);
            }
        }
    }

    /// Gives a pending command the event that its enqueue returned.
    #[inline(always)]
    pub(super) fn attach_event(&mut self, id: CommandId, event: Slot) {
        if let Some(command) = self.d.timeline.get_mut(id) {
            command.event = event;
            let subject = command.subject;
            let object = &mut self.d[event];
            (object.command, object.work, object.subject) = (id.place, 1, subject);
        }
    }

    pub(super) fn mark_signal(&mut self, semaphore: Slot, id: CommandId) {
        self.d[semaphore].command = id.place;
    }

    fn oldest(&self, queue: Id) -> Option<CommandId> {
        self.d.timeline.at(self.d.queue(self.d.resolve(queue)?)?.head)
    }

    #[inline(always)]
    pub(super) fn synchronized(&mut self, proof: Proof) {
        self.d.tallies.synchronizations += u64::from(proof != Proof::Upload);
        if self.d.id == ROOT {
            self.op.later.push(Later::ForgetCommands);
        }
    }

    /// Retires a command and all that must have ended before it. A loop, as chains can be millions long.
    pub(super) fn complete(&mut self, id: CommandId, proof: Proof) {
        let mut open = SmallVec::<[CommandId; 8]>::from_slice(&[id]);
        while let Some(id) = open.pop() {
            let Some(command) = self.d.timeline.get(id) else { continue };
            let (slot, follows_all) = (command.queue, command.follows_all);
            let queue = self.d.queue_mut(slot);
            let mut place = if follows_all || queue.in_order { queue.head } else { id.place };
            loop {
                let next = self.retire(place, proof, &mut open);
                if std::mem::replace(&mut place, next) == id.place {
                    break;
                }
            }
        }
    }

    /// Retires a command that may still run. A postponed free that waits for it is never made.
    pub(super) fn lose_track_of(&mut self, id: CommandId) {
        self.d.timeline.is_guessing = true;
        self.complete(id, Proof::None);
        self.d.timeline.is_guessing = false;
    }

    pub(super) fn lose_track_of_queue(&mut self, queue: Id) {
        while let Some(oldest) = self.oldest(queue) {
            self.lose_track_of(oldest);
        }
    }

    pub(super) fn complete_where(&mut self, proof: Proof, is_done: impl Fn(&Domain, &Command) -> bool) {
        let done = self.d.timeline.pending().filter(|(_, command)| is_done(self.d, command)).map(|(id, _)| id);
        done.collect::<Vec<_>>().into_iter().for_each(|id| self.complete(id, proof));
    }

    /// Retires the commands that use `slot`, or an object made from it.
    pub(super) fn complete_users_of(&mut self, slot: Slot, proof: Proof) {
        let id = self.d.id_of(slot);
        let last_user = self.d.timeline.at(self.d[slot].command);
        if let Some(last) =
            last_user.filter(|&last| self.d.timeline.get(last).is_some_and(|last| last.holds.contains(&slot)))
        {
            self.complete(last, proof);
        }
        if self.d.resolve(id).is_some_and(|slot| self.d[slot].work + self.d[slot].children > 0) {
            self.complete_where(proof, |d, command| command.uses(d, slot));
        }
    }

    /// Takes back a command that the driver refused.
    pub(super) fn withdraw(&mut self, id: CommandId) {
        if let Some(&Command { queue, barrier, .. }) = self.d.timeline.get(id) {
            if self.d.queue_mut(queue).barrier == id {
                self.d.queue_mut(queue).barrier = barrier;
            }
            self.retire(id.place, Proof::None, &mut SmallVec::new());
        }
    }

    /// Adds the pending commands that it followed to `open`, and returns the place of the next in its queue.
    #[inline(always)]
    fn retire(&mut self, place: Place, proof: Proof, open: &mut SmallVec<[CommandId; 8]>) -> Place {
        let Domain { objects, timeline, .. } = &mut *self.d;
        let command = &timeline.commands[place as usize];
        let Command { serial, queue: queue_slot, previous, next, event, barrier, .. } = *command;
        if timeline.get(barrier).is_some() {
            open.push(barrier);
        }
        for &earlier in &command.after {
            if timeline.get(earlier).is_some() {
                open.push(earlier);
            }
        }
        let queue = objects[queue_slot as usize].as_queue();
        queue.len -= 1;
        match timeline.commands.get_mut(previous as usize) {
            Some(previous) => previous.next = next,
            None => queue.head = next,
        }
        match timeline.commands.get_mut(next as usize) {
            Some(next) => next.previous = previous,
            None => queue.tail = previous,
        }
        let command = &mut timeline.commands[place as usize];
        command.serial = 0;
        let (holds, has_host_effects) = (std::mem::take(&mut command.holds), command.host.is_some());
        timeline.vacant.push(place);
        let is_doomed = serial <= timeline.last_doomed;
        let is_proven = proof == Proof::Wait && !timeline.has_several_threads && !is_doomed;
        self.tell(|d| Change::Completed { command: serial, queue: d[queue_slot].name() });
        if has_host_effects {
            self.retire_host_effects(place, proof != Proof::None && !is_doomed);
        }
        if let Some(object) = self.d.objects.get_mut(event as usize) {
            object.command = NO_SLOT;
            object.flags |= if is_proven { flag::WAITED_FOR } else { 0 };
            self.drop_hold(event);
        }
        for &held in &holds {
            self.drop_hold(held);
        }
        self.drop_hold(queue_slot);
        let command = &mut self.d.timeline.commands[place as usize];
        if holds.len() <= LONGEST_KEPT {
            command.holds = holds;
        } else {
            command.after = Vec::new();
        }
        next
    }

    #[cold]
    #[inline(never)]
    fn retire_host_effects(&mut self, place: Place, ran: bool) {
        let command = &mut self.d.timeline.commands[place as usize];
        let (Some(effects), &mut Command { site, subject, queue, .. }) = (command.host.take(), command) else { return };
        let target = self.d.resolve(subject).unwrap_or(queue);
        self.settle_host_effects(&effects, site, target, ran);
    }
}

impl Command {
    /// Whether it uses `slot` or an object made from it.
    pub fn uses(&self, d: &Domain, slot: Slot) -> bool {
        self.holds.iter().chain([&self.queue]).any(|&held| d.lineage(held).any(|kept| kept == slot))
    }
}
