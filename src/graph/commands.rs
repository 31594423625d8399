//! The command timeline. A command is pending, and holds its objects, until the application could know
//! that it is complete. Each is retired once, so the cost per call is constant when spread over the calls.

use super::backlog::Filling;
use super::domain::{Domain, DomainId, ROOT};
use super::host_memory::HostEffects;
use super::object::{Detail, Id, NO_SLOT, Slot, flag};
use super::{Graph, Handle, Later, Op, Tx};
use crate::rules::{Kind, SiteId};
use crate::trace::Change;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// An ordering that takes more steps than this to trace is taken to hold.
const SEARCH_STEPS: usize = 512;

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
    pub holds: SmallVec<[Slot; 8]>,
    pub after: SmallVec<[CommandId; 2]>,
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

impl Domain {
    #[inline(always)]
    pub(super) fn queue(&self, slot: Slot) -> Option<&Queue> {
        if let Some(Detail::Queue(queue)) = self[slot].detail.as_deref() { Some(queue) } else { None }
    }

    #[inline(always)]
    pub(super) fn queue_mut(&mut self, slot: Slot) -> &mut Queue {
        let Some(Detail::Queue(queue)) = self[slot].detail.as_deref_mut() else {
            unreachable!("commands go to queues")
        };
        queue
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
        self.d[slot].work -= 1;
        if self.d[slot].has(flag::UNSET_USER_EVENT) {
            self.show_waiters(slot);
        }
        if self.d[slot].work == 0 && self.d[slot].refs == 0 {
            self.count_out_of_backlog(slot);
            self.delete_if_unheld(slot);
        }
    }

    /// Moves `command`, whose objects are not held yet, to the end of its queue.
    #[inline(always)]
    pub(super) fn append(&mut self, command: &mut Command, has_wait_list: bool) -> CommandId {
        let timeline = &mut self.d.timeline;
        timeline.has_several_threads |= *timeline.thread.get_or_insert(self.op.thread) != self.op.thread;
        timeline.last_serial += 1;
        let place = timeline.vacant.pop().unwrap_or_else(|| {
            timeline.commands.push(Command::default());
            timeline.commands.len() as Place - 1
        });
        let id = CommandId { place, serial: timeline.last_serial };
        self.hold(command.queue);
        for &held in &command.holds {
            self.hold(held);
            if !matches!(self.d[held].kind, Kind::Event | Kind::Semaphore) {
                self.d[held].command = place;
            }
        }
        let queue = self.d.queue_mut(command.queue);
        (command.serial, command.previous, command.next, command.event) = (id.serial, queue.tail, NO_SLOT, NO_SLOT);
        (command.barrier, command.follows_all) =
            (queue.barrier, matches!(command.order, Order::Marker | Order::Barrier) && !has_wait_list);
        if command.order == Order::Barrier {
            queue.barrier = id;
        }
        (queue.tail, queue.len) = (place, queue.len + 1);
        match command.previous {
            NO_SLOT => queue.head = place,
            previous => self.d.timeline.commands[previous as usize].next = place,
        }
        std::mem::swap(&mut self.d.timeline.commands[place as usize], command);
        id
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
            let (queue, follows_all) = (command.queue, command.follows_all);
            while (follows_all || self.d.queue_mut(queue).in_order) && self.d.queue_mut(queue).head != id.place {
                let head = self.d.queue_mut(queue).head;
                self.retire(head, proof, &mut open);
            }
            self.retire(id.place, proof, &mut open);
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

    fn retire(&mut self, place: Place, proof: Proof, open: &mut SmallVec<[CommandId; 8]>) {
        let timeline = &mut self.d.timeline;
        let command = &mut timeline.commands[place as usize];
        let (serial, holds, host) =
            (std::mem::take(&mut command.serial), std::mem::take(&mut command.holds), command.host.take());
        let command @ &Command { queue: queue_slot, previous, next, event, .. } = &timeline.commands[place as usize];
        for &earlier in command.after.iter().chain([&command.barrier]) {
            if timeline.get(earlier).is_some() {
                open.push(earlier);
            }
        }
        timeline.vacant.push(place);
        if let Some(previous) = timeline.commands.get_mut(previous as usize) {
            previous.next = next;
        }
        if let Some(next) = timeline.commands.get_mut(next as usize) {
            next.previous = previous;
        }
        let is_doomed = serial <= timeline.last_doomed;
        let is_proven = proof == Proof::Wait && !timeline.has_several_threads && !is_doomed;
        let queue = self.d.queue_mut(queue_slot);
        queue.len -= 1;
        if queue.head == place {
            queue.head = next;
        }
        if queue.tail == place {
            queue.tail = previous;
        }
        self.tell(|d| Change::Completed { command: serial, queue: d[queue_slot].name() });
        if let Some(effects) = host {
            let Command { site, subject, .. } = self.d.timeline.commands[place as usize];
            let target = self.d.resolve(subject).unwrap_or(queue_slot);
            self.settle_host_effects(&effects, site, target, proof != Proof::None && !is_doomed);
        }
        if event != NO_SLOT {
            self.d[event].command = NO_SLOT;
            self.d[event].flags |= if is_proven { flag::WAITED_FOR } else { 0 };
            self.drop_hold(event);
        }
        holds.iter().for_each(|&held| self.drop_hold(held));
        self.drop_hold(queue_slot);
    }
}

impl Command {
    /// Whether it uses `slot` or an object made from it.
    pub fn uses(&self, d: &Domain, slot: Slot) -> bool {
        self.holds.iter().chain([&self.queue]).any(|&held| d.lineage(held).any(|kept| kept == slot))
    }
}
