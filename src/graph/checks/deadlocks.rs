//! `deadlock`: keeps the record current on each wait that an unset user event holds up. The finding is made from that
//! if the process ends in the wait.

use super::{Op, Shadow};
use crate::graph::store::{CommandId, Flags, Slot};
use crate::rules::live::{Cell, Fact};
use crate::rules::{BlockedWait, Link, SiteId};

#[derive(Default)]
pub struct Deadlocks(Vec<Wait>);

struct Wait {
    thread: u32,
    site: SiteId,
    /// What it waits for and was blocked, or unset, when last seen.
    commands: Vec<CommandId>,
    events: Vec<Slot>,
    /// The one event that the record names.
    cause: Option<Slot>,
    cell: &'static Cell,
}

impl Deadlocks {
    /// The wait holds the `events`.
    #[inline]
    pub fn wait_begins(
        &mut self,
        shadow: &Shadow,
        op: &Op,
        commands: impl Iterator<Item = CommandId>,
        events: impl Iterator<Item = Slot> + Clone,
    ) {
        let Shadow { store, timeline, .. } = shadow;
        let events = events.filter(|&event| store[event].has(Flags::UNSET_USER_EVENT));
        if timeline.has_blocked_commands() || events.clone().next().is_some() {
            self.watch(shadow, op, commands.filter(|&id| timeline.is_blocked(id)).collect(), events.collect());
        }
    }

    #[cold]
    fn watch(&mut self, shadow: &Shadow, op: &Op, mut commands: Vec<CommandId>, events: Vec<Slot>) {
        self.wait_ended(shadow, op);
        if commands.is_empty() && events.is_empty() {
            return;
        }
        commands.sort_unstable();
        let cell = shadow.store.process.host.cell();
        let mut wait = Wait { thread: op.thread, site: op.site, commands, events, cause: None, cell };
        wait.show(shadow);
        self.0.push(wait);
    }

    #[inline]
    pub fn wait_ended(&mut self, shadow: &Shadow, op: &Op) {
        if let Some(at) = self.0.iter().position(|wait| wait.thread == op.thread) {
            shadow.store.process.host.free_cell(self.0.swap_remove(at).cell);
        }
    }

    pub fn user_event_set(&mut self, shadow: &Shadow, event: Slot) {
        self.0.iter_mut().filter(|wait| wait.cause == Some(event)).for_each(|wait| wait.show(shadow));
    }
}

impl Wait {
    /// It names the latest cause, as that is mostly the last to go.
    fn show(&mut self, shadow: &Shadow) {
        let Shadow { store, timeline, .. } = shadow;
        while self.events.pop_if(|&mut event| !store[event].has(Flags::UNSET_USER_EVENT)).is_some() {}
        while self.commands.pop_if(|&mut id| !timeline.is_blocked(id)).is_some() {}
        let found = match self.events.last() {
            Some(&event) => Some((event, Vec::new())),
            None => self.commands.last().and_then(|&id| trace(shadow, id)),
        };
        self.cause = found.as_ref().map(|&(event, _)| event);
        self.cell.clear();
        let Some((event, commands)) = found else { return };
        let link = |&id: &CommandId| Link { queue: store[timeline[id].queue].serial as u32, site: timeline[id].site };
        self.cell.set(Fact::BlockedWait(BlockedWait {
            thread: self.thread,
            site: self.site,
            event: store[event].serial,
            created: store[event].created,
            chain: std::array::from_fn(|nth| commands.get(nth).map(link)),
        }));
    }
}

/// An unset user event that the blocked command `id` is behind, and the commands on the way there: the first, the
/// last, and as many as fit of those where the queue changes.
fn trace(Shadow { store, timeline, .. }: &Shadow, mut id: CommandId) -> Option<(Slot, Vec<CommandId>)> {
    let mut commands = vec![id];
    loop {
        let command = &timeline[id];
        if let Some(event) = command.held().find(|&held| store[held].has(Flags::UNSET_USER_EVENT)) {
            commands.push(id);
            commands.dedup();
            return Some((event, commands));
        }
        id = timeline.predecessors(command).find(|&earlier| timeline.is_blocked(earlier))?;
        if timeline[id].list != command.list && commands.len() + 1 < BlockedWait::LINKS {
            commands.push(id);
        }
    }
}
