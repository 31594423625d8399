//! The command timeline. A command is pending, and holds its objects, until the application could know
//! that it is complete.

mod completion;

pub use completion::Proof;

use super::Tx;
use super::backlog::Filling;
use super::domain::{Domain, DomainId};
use super::host_memory::HostEffects;
use super::object::{Detail, Id, NO_SLOT, Object, Slot, flag};
use crate::rules::{Kind, SiteId};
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

    /// The command that `append` will add, with empty lists. The caller fills in its public fields but `event`.
    #[inline(always)]
    pub fn draft(&mut self) -> (Place, &mut Command) {
        let place = self.vacant.last().copied().unwrap_or_else(|| self.grow());
        let command = &mut self.commands[place as usize];
        (command.holds, command.after) = Default::default();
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

impl Tx<'_> {
    #[inline(always)]
    pub(super) fn hold(&mut self, slot: Slot) {
        self.d[slot].work += 1;
        if self.d[slot].has(flag::UNSET_USER_EVENT) {
            self.show_waiters(slot);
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
}

impl Command {
    /// Whether it uses `slot` or an object made from it.
    pub fn uses(&self, d: &Domain, slot: Slot) -> bool {
        self.holds.iter().chain([&self.queue]).any(|&held| d.lineage(held).any(|kept| kept == slot))
    }
}
