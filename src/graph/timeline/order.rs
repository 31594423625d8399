//! Which commands follow which, and which of them a user event holds back.

use super::{Command, Timeline};
use crate::graph::store::{CommandId, Flags, Slot, Store};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// An ordering that takes more steps than this to trace is taken to hold.
const SEARCH_STEPS: usize = 512;

impl Timeline {
    /// The pending commands that `command` waits for by its wait list or through a barrier.
    #[inline]
    pub fn awaited_by<'a>(&'a self, command: &'a Command) -> impl Iterator<Item = CommandId> + 'a {
        command.barrier.iter().chain(&command.after).copied().filter(|&id| self.get(id).is_some())
    }

    /// The commands that must end before `command` starts, without those that follow from them.
    pub fn predecessors<'a>(&'a self, command: &'a Command) -> impl Iterator<Item = CommandId> + 'a {
        let earlier = std::iter::successors(self.at(command.previous), |&id| self.at(self[id].previous));
        let implied = match (self[command.list].in_order, command.follows_all) {
            (true, _) => 1,
            (false, true) => usize::MAX,
            (false, false) => 0,
        };
        earlier.take(implied).chain(self.awaited_by(command))
    }

    /// Whether `from`, or a command that it follows and that is no older than `oldest`, is `wanted`.
    /// The answer is yes if finding out takes too long.
    fn leads_back_to(&self, from: CommandId, oldest: u64, wanted: impl Fn(CommandId, &Command) -> bool) -> bool {
        let (mut open, mut seen) = (SmallVec::<[_; 8]>::from_slice(&[from]), FxHashSet::default());
        while let Some(id) = open.pop() {
            let Some(command) = self.get(id) else { continue };
            if wanted(id, command) || seen.len() >= SEARCH_STEPS {
                return true;
            }
            let earlier = self.predecessors(command).take(SEARCH_STEPS);
            open.extend(earlier.filter(|earlier| earlier.serial >= oldest && seen.insert(earlier.serial)));
        }
        false
    }

    /// Whether `first` has ended by the time that `then` starts.
    pub fn is_ordered(&self, first: CommandId, then: CommandId) -> bool {
        let Some(list) = self.get(first).map(|command| command.list) else { return true };
        self.leads_back_to(then, first.serial, |id, command| {
            id == first || command.list == list && (self[list].in_order || command.follows_all)
        })
    }

    pub fn on_one_in_order_queue(&self, a: CommandId, b: CommandId) -> bool {
        self.get(a).zip(self.get(b)).is_some_and(|(a, b)| a.list == b.list && self[a.list].in_order)
    }

    /// Whether any command waits for an unset user event.
    pub fn has_blocked_commands(&self) -> bool {
        self.blocking_events > 0
    }

    /// Whether the command waits for an unset user event, directly or not.
    pub fn is_blocked(&self, store: &Store, id: CommandId) -> bool {
        let waits_itself = |_, command: &Command| command.held().any(|held| store[held].has(Flags::UNSET_USER_EVENT));
        self.has_blocked_commands() && self.leads_back_to(id, 0, waits_itself)
    }

    /// Notes whether commands wait for the unset user event `event`.
    pub fn set_blocking(&mut self, store: &mut Store, event: Slot, blocks: bool) {
        let flags = &mut store[event].flags;
        self.blocking_events =
            self.blocking_events + u32::from(blocks) - u32::from(flags.contains(Flags::BLOCKS_COMMANDS));
        flags.set(Flags::BLOCKS_COMMANDS, blocks);
    }

    /// Whether the command was pending when a user event failed, after which a driver may abort any.
    pub fn may_be_aborted(&self, id: CommandId) -> bool {
        id.serial <= self.last_before_failure
    }

    /// A user event is set to an error or abandoned, so what waits for it never runs.
    pub fn fail_user_event(&mut self, store: &mut Store, event: Slot) {
        store[event].flags |= Flags::FAILED;
        self.last_before_failure = self.last_serial;
        let Some(&first) = self.users_of(store, event).first() else { return };
        let mut later: Vec<_> = self.pending_since(first.serial - 1).collect();
        later.sort_unstable();
        for id in later {
            self.inherit_failure(store, id);
        }
    }

    #[cold]
    pub(super) fn inherit_failure(&mut self, store: &Store, id: CommandId) {
        let (command, queue) = (&self[id], &self[self[id].list]);
        let (count, first) = queue.never_running;
        let never_runs = (command.follows_all || queue.in_order) && count > 0 && first < id.serial
            || command.held().any(|held| store[held].has(Flags::FAILED))
            || self.awaited_by(command).any(|earlier| self[earlier].never_runs);
        if never_runs && !command.never_runs {
            let list = command.list;
            self.queues[list.index()].never_running =
                (count + 1, if count == 0 { id.serial } else { first.min(id.serial) });
            self.commands[id.slot.index()].never_runs = true;
            self.last_before_failure = self.last_before_failure.max(1);
        }
    }
}
