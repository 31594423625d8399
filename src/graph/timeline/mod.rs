//! The commands of one context. A command is pending, and holds its objects, until the application could know that
//! it is complete. Then it is retired.

mod blocked;
mod clock;
mod command;
mod order;
mod users;
mod work;

pub use command::{Command, Hold};
pub use work::{Action, Map, Order, Pointer, Work};

use crate::graph::store::{ChainSlot, CommandId, CommandSlot, Flags, QueueSlot, Slot, Store};
use crate::rules::SiteId;
use blocked::Blocked;
use order::Chains;
use std::ops::{Index, Range};

/// The memory of a command with more holds is not used again, so that one large replay does not make all commands large.
const SPARE_HOLDS: usize = 64;

/// How the application learnt that a command has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    /// A finish, a wait or a blocking read: the driver must now report the command as ended.
    Wait,
    /// A blocking write, which by older texts only frees its source, or a blocking map for one.
    Upload,
    /// A callback or a query.
    Notice,
    /// It ended abnormally. Nothing is checked.
    Aborted,
    /// It may end unseen, or is no longer followed. Nothing is checked.
    Lost,
}

/// A command that has just left the timeline.
#[derive(Clone, Copy)]
pub struct Retired {
    pub id: CommandId,
    pub queue: Slot,
    pub list: QueueSlot,
    pub left_on_list: u32,
    pub event: Option<Slot>,
    /// How many holds it has.
    pub holds: usize,
}

/// The pending commands of one queue, as a linked list.
pub struct QueueCommands {
    pub in_order: bool,
    pub len: u32,
    oldest: Option<CommandSlot>,
    newest: Option<CommandSlot>,
    barrier: Option<CommandId>,
    /// That of the commands which follow all earlier ones of the queue.
    chain: ChainSlot,
    /// How many never run, and the serial of the first of them.
    never_running: (u32, u64),
}

#[derive(Default)]
pub struct Timeline {
    #[expect(clippy::vec_box, reason = "a command is filled in apart from the timeline, and then changes places")]
    commands: Vec<Box<Command>>,
    /// A retired one, whose memory the next takes over.
    spare: Option<Box<Command>>,
    vacant: Vec<CommandSlot>,
    queues: Vec<QueueCommands>,
    vacant_queues: Vec<QueueSlot>,
    chains: Chains,
    blocked: Blocked,
    last_serial: u64,
    /// The commands up to this one were pending when a user event failed or was abandoned.
    last_before_failure: u64,
    /// Unset user events that commands wait for.
    blocking_events: u32,
    /// Pending commands that reach any memory.
    unbounded_commands: u32,
    /// The last thread that enqueued, or 0. The order of several threads' commands is only a guess.
    thread: u32,
    has_several_threads: bool,
}

/// Also gives a command that is being retired.
impl Index<CommandId> for Timeline {
    type Output = Command;

    fn index(&self, id: CommandId) -> &Command {
        &self.commands[id.slot.index()]
    }
}

impl Index<QueueSlot> for Timeline {
    type Output = QueueCommands;

    fn index(&self, list: QueueSlot) -> &QueueCommands {
        &self.queues[list.index()]
    }
}

impl Timeline {
    /// `number` is unique in the process, and makes the serials so.
    pub fn new(number: u64) -> Timeline {
        Timeline { last_serial: number << 40, ..Timeline::default() }
    }

    pub fn open_queue(&mut self, in_order: bool) -> QueueSlot {
        let chain = self.chains.open();
        let queue =
            QueueCommands { in_order, len: 0, oldest: None, newest: None, barrier: None, chain, never_running: (0, 0) };
        let Some(list) = self.vacant_queues.pop() else {
            self.queues.push(queue);
            return QueueSlot::new(self.queues.len() - 1);
        };
        self.queues[list.index()] = queue;
        list
    }

    pub fn close_queue(&mut self, list: QueueSlot) {
        self.chains.close(self[list].chain);
        self.vacant_queues.push(list);
    }

    /// The queue must have no pending command.
    pub fn set_in_order(&mut self, list: QueueSlot, in_order: bool) {
        self.queues[list.index()].in_order = in_order;
    }

    pub fn last_serial(&self) -> u64 {
        self.last_serial
    }

    pub fn has_unbounded_commands(&self) -> bool {
        self.unbounded_commands > 0
    }

    pub fn has_several_threads(&self) -> bool {
        self.has_several_threads
    }

    /// The command, if it is pending.
    pub fn get(&self, id: CommandId) -> Option<&Command> {
        self.commands.get(id.slot.index()).map(|command| &**command).filter(|command| command.serial == id.serial)
    }

    /// The pending command in `slot`, if there is one.
    pub fn at(&self, slot: Option<CommandSlot>) -> Option<CommandId> {
        let serial = self.commands[slot?.index()].serial;
        (serial != 0).then_some(CommandId { serial, slot: slot? })
    }

    pub fn oldest(&self, list: QueueSlot) -> Option<CommandId> {
        self.at(self[list].oldest)
    }

    /// The queue of a pending command, if that follows all earlier ones of it.
    pub fn queue_followed_by(&self, command: &Command) -> Option<QueueSlot> {
        (command.follows_all || self[command.list].in_order).then_some(command.list)
    }

    /// The next command to retire so that `id` can be: the oldest of the queue that it follows, if any, or else itself.
    #[inline(always)]
    pub fn next_to_retire(&self, id: CommandId, followed: Option<QueueSlot>) -> (CommandId, &Command) {
        let slot = followed.and_then(|list| self[list].oldest).unwrap_or(id.slot);
        let command = &*self.commands[slot.index()];
        (CommandId { serial: command.serial, slot }, command)
    }

    pub fn newest_first(&self, list: QueueSlot) -> impl Iterator<Item = CommandId> + '_ {
        std::iter::successors(self.at(self[list].newest), |&id| self.at(self[id].previous))
    }

    /// The pending commands of a queue, without those that plainly come before one of these.
    pub fn last_commands(&self, list: QueueSlot) -> impl Iterator<Item = CommandId> + Clone + '_ {
        let follows_queue = move |id: CommandId| self[list].in_order || self[id].follows_all;
        std::iter::successors(self.at(self[list].newest), move |&id| {
            self.at(self[id].previous).filter(|_| !follows_queue(id))
        })
    }

    pub fn lists(&self) -> impl Iterator<Item = QueueSlot> + use<> {
        (0..self.queues.len()).map(QueueSlot::new)
    }

    /// The pending commands that came after the one with `serial`, in no particular order.
    pub fn pending_since(&self, serial: u64) -> impl Iterator<Item = CommandId> + '_ {
        self.lists().flat_map(move |list| self.newest_first(list).take_while(move |id| id.serial > serial))
    }

    pub fn pending(&self) -> impl Iterator<Item = CommandId> + '_ {
        self.pending_since(0)
    }

    /// A command that is not on the timeline yet, and holds nothing.
    #[inline(always)]
    pub fn draft(&mut self, queue: Slot, list: QueueSlot, site: SiteId, work: &Work) -> Box<Command> {
        let is_small = |spare: &Command| spare.holds.capacity() <= SPARE_HOLDS;
        let mut command = self.spare.take().filter(|spare| is_small(spare)).unwrap_or_else(Command::blank);
        // `append` sets the other fields.
        (command.queue, command.list, command.site, command.order) = (queue, list, site, work.order);
        (command.next, command.event, command.subject, command.function) = (None, None, None, None);
        (command.is_shared, command.never_runs, command.has_suspect_argument) = (false, false, false);
        (command.items, command.subject_is_open) = (work.items, true);
        command.follows_all = matches!(work.order, Order::Marker | Order::Barrier) && work.waits.is_empty();
        if command.footprint.is_some() || !command.runs_alone {
            (command.footprint, command.clock) = Default::default();
        }
        command.holds.clear();
        command.after.clear();
        work.follows.iter().for_each(|&earlier| command.after.push(earlier));
        command
    }

    /// Puts a command at the end of its queue, and holds its objects. Also returns their flags, combined.
    #[inline(always)]
    pub fn append(&mut self, store: &mut Store, mut command: Box<Command>, thread: u32) -> (CommandId, Flags) {
        if self.thread != thread {
            self.has_several_threads |= std::mem::replace(&mut self.thread, thread) != 0;
        }
        self.last_serial += 1;
        if command.reaches_any_memory() {
            self.unbounded_commands += 1;
        }
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        let (id, pending) = (CommandId { serial: self.last_serial, slot }, self.commands.len() - self.vacant.len());
        let mut flags = Flags::empty();
        for hold in &mut command.holds {
            let object = &mut store[hold.object];
            object.work += 1;
            hold.previous_user = object.last_user.replace(slot);
            flags |= object.flags;
        }
        store[command.queue].work += 1;
        let queue = &mut self.queues[command.list.index()];
        queue.len += 1;
        let runs_alone = queue.in_order && queue.len as usize == pending;
        (command.serial, command.previous, command.barrier) = (id.serial, queue.newest, queue.barrier);
        (command.chain, command.thread, command.runs_alone) = (queue.chain, thread, runs_alone);
        if command.order == Order::Barrier {
            queue.barrier = Some(id);
        }
        match queue.newest.replace(slot) {
            Some(previous) => self.commands[previous.index()].next = Some(slot),
            None => queue.oldest = Some(slot),
        }
        self.spare = Some(std::mem::replace(&mut self.commands[slot.index()], command));
        // Otherwise it follows all that is pending, which its queue's chain says.
        if !runs_alone {
            self.place(id);
        }
        if flags.intersects(Flags::UNSET_USER_EVENT | Flags::FAILED)
            || !self.blocked.is_empty()
            || self.last_before_failure != 0
        {
            self.inherit_from_user_events(store, id, flags);
        }
        (id, flags)
    }

    #[cold]
    fn inherit_from_user_events(&mut self, store: &Store, id: CommandId, flags_of_held: Flags) {
        if !self.blocked.is_empty() || flags_of_held.contains(Flags::UNSET_USER_EVENT) {
            self.inherit_blocking(store, id);
        }
        if self.last_before_failure != 0 || flags_of_held.contains(Flags::FAILED) {
            self.inherit_failure(store, id);
        }
    }

    #[cold]
    fn grow(&mut self) -> CommandSlot {
        self.commands.push(Command::blank());
        CommandSlot::new(self.commands.len() - 1)
    }

    /// Gives a pending command the event that its enqueue returned.
    #[inline(always)]
    pub fn attach_event(&mut self, store: &mut Store, id: CommandId, event: Slot) -> &Command {
        let (command, object) = (&mut *self.commands[id.slot.index()], &mut store[event]);
        command.event = Some(event);
        (object.command, object.work) = (Some(id.slot), 1);
        (object.related, object.function) = (command.subject, command.function);
        command
    }

    /// For a command that the driver refused, before it is retired.
    pub fn take_back_barrier(&mut self, id: CommandId) {
        let Command { list, barrier, .. } = self[id];
        let queue = &mut self.queues[list.index()];
        if queue.barrier == Some(id) {
            queue.barrier = barrier;
        }
    }

    /// Takes a pending command out of its queue. It can be read by its id until the next `append`. The caller drops
    /// its holds, and those on the event and the queue.
    #[inline(always)]
    pub fn retire(&mut self, id: CommandId) -> Retired {
        let command = &mut *self.commands[id.slot.index()];
        command.serial = 0;
        if command.reaches_any_memory() {
            self.unbounded_commands -= 1;
        }
        let Command { queue: owner, list, event, previous, next, .. } = *command;
        let (holds, queue) = (command.holds.len(), &mut self.queues[list.index()]);
        queue.len -= 1;
        let retired = Retired { id, queue: owner, list, left_on_list: queue.len, event, holds };
        queue.never_running.0 -= u32::from(command.never_runs);
        if command.chain != queue.chain {
            self.chains.leave(command.chain);
        }
        match previous {
            Some(previous) => self.commands[previous.index()].next = next,
            None => queue.oldest = next,
        }
        match next {
            Some(next) => self.commands[next.index()].previous = previous,
            None => queue.newest = previous,
        }
        self.vacant.push(id.slot);
        retired
    }

    /// Drops the holds of a retired command that are `left`, up to the first whose object is then idle or is an
    /// unset user event, and returns that.
    #[inline(always)]
    pub fn drop_holds(&self, store: &mut Store, id: CommandId, left: &mut Range<usize>) -> Option<Slot> {
        let holds = self[id].holds.get(..left.end)?;
        left.find_map(|nth| {
            let hold = &holds[nth];
            let object = &mut store[hold.object];
            if object.last_user == Some(id.slot) {
                object.last_user = hold.previous_user;
            }
            object.drop_work_hold().then_some(hold.object)
        })
    }
}
