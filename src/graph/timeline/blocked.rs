//! The commands that user events hold back: until the event is set, or for good if it fails.

use super::Timeline;
use crate::graph::store::{CommandId, Flags, ObjectId, Slot, Store};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

#[derive(Default)]
pub(super) struct Blocked {
    /// By serial. An entry outlasts a command that is retired early, as those behind it stay blocked.
    commands: FxHashMap<u64, Waiting>,
    /// The commands that have an unset user event in their wait list.
    by_event: FxHashMap<ObjectId, Waiters>,
}

type Waiters = SmallVec<[CommandId; 1]>;

struct Waiting {
    /// The unset user events and the blocked commands that it waits for directly.
    causes: usize,
    waiters: Waiters,
}

impl Blocked {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }
}

impl Timeline {
    /// Whether any command has an unset user event in its wait list.
    pub fn has_blocked_commands(&self) -> bool {
        self.blocking_events > 0
    }

    /// Whether the command is pending and waits for an unset user event, directly or not.
    #[inline]
    pub fn is_blocked(&self, id: CommandId) -> bool {
        !self.blocked.is_empty() && self.blocked.commands.contains_key(&id.serial) && self.get(id).is_some()
    }

    /// Finds out whether a new command is blocked.
    #[inline(never)]
    pub(super) fn inherit_blocking(&mut self, store: &Store, id: CommandId) {
        let earlier: SmallVec<[_; 4]> = self.predecessors(&self[id]).collect();
        let Blocked { commands, by_event } = &mut self.blocked;
        let mut causes = 0;
        for event in self.commands[id.slot.index()].held().filter(|&held| store[held].has(Flags::UNSET_USER_EVENT)) {
            by_event.entry(store.id_of(event)).or_default().push(id);
            causes += 1;
        }
        for earlier in earlier {
            if let Some(waiting) = commands.get_mut(&earlier.serial) {
                waiting.waiters.push(id);
                causes += 1;
            }
        }
        if causes > 0 {
            commands.insert(id.serial, Waiting { causes, waiters: Waiters::new() });
        }
    }

    /// The user event has been set. Returns the pending commands that nothing holds back any more, oldest first.
    pub fn unblock(&mut self, event: ObjectId) -> Vec<CommandId> {
        let Blocked { commands, by_event } = &mut self.blocked;
        let (mut open, mut freed) = (by_event.remove(&event).unwrap_or_default(), Vec::new());
        while let Some(id) = open.pop() {
            let Some(waiting) = commands.get_mut(&id.serial) else { continue };
            waiting.causes -= 1;
            if waiting.causes == 0 {
                open.append(&mut waiting.waiters);
                commands.remove(&id.serial);
                freed.push(id);
            }
        }
        freed.retain(|&id| self.get(id).is_some());
        freed.sort_unstable();
        freed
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
        let mut open = self.blocked.by_event.get(&store.id_of(event)).cloned().unwrap_or_default();
        let (mut later, mut seen) = (Vec::new(), FxHashSet::default());
        while let Some(id) = open.pop() {
            // What is behind a command that never runs has been marked with it.
            if seen.insert(id.serial) && self.get(id).is_none_or(|command| !command.never_runs) {
                later.extend(self.get(id).map(|_| id));
                open.extend(self.blocked.commands.get(&id.serial).into_iter().flat_map(|own| own.waiters.clone()));
            }
        }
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
