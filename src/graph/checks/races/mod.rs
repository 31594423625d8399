//! `race`: two commands with no order between them touch the same bytes, and one writes.
//!
//! A command is compared with the pending ones once no user event holds it back, as until then the application can
//! still wait for them. Nothing is done while all pending commands are on one in-order queue; they are taken in when
//! another comes.

mod group;
mod kernels;
mod report;
mod uses;
mod verdict;

use super::{Op, Shadow};
use crate::graph::store::{CommandId, ContextId, Flags, Slot};
use crate::graph::timeline::{Action, Command, Order, Work};
use crate::kernel_access::Access;
use crate::rules::{Finding, Kind, SiteId};
use group::Group;
use kernels::Kernels;
use report::Race;
use rustc_hash::{FxHashMap, FxHashSet};
use uses::Use;
use verdict::{Certainty, Side};

/// The groups are swept when they have doubled, and grown by this many commands at least.
const LEAST_SWEEP: usize = 1024;

#[derive(Default)]
pub struct Races {
    groups: FxHashMap<Option<Slot>, Vec<Group>>,
    pub kernels: Kernels,
    /// The commands up to this serial have been taken in, or will be when they are unblocked.
    last_serial: u64,
    /// How many commands the groups had after the last sweep, and have gained since.
    kept: usize,
    gained: usize,
    /// The semaphores that have been signalled more often than waited for, and by how much.
    signals: FxHashMap<Slot, u32>,
    /// Commands that wait for something whose order we cannot see. Nothing is judged while one is pending.
    behind_unseen: Vec<CommandId>,
    /// The findings of commands that the driver may yet refuse.
    unconfirmed: Vec<(CommandId, Finding)>,
    parties: FxHashSet<CommandId>,
    told: FxHashSet<(SiteId, Kind, Certainty)>,
}

impl Races {
    /// Gives `each` the storage of all that a pending command uses, and whether that is certainly written. A kernel's
    /// code is only read for a storage that `matters`.
    pub fn writes_of(
        &mut self,
        shadow: &Shadow,
        id: CommandId,
        matters: impl Fn(Slot) -> bool,
        mut each: impl FnMut(Slot, bool),
    ) {
        uses::of_command(shadow, id, |Use { storage, user, .. }| {
            let Some(storage) = storage else { return };
            let effect =
                if matters(storage) { self.kernels.effect(&shadow.store, user) } else { kernels::declared(user) };
            if effect.access != Access::Unused {
                each(storage, effect.surely_writes());
            }
        });
    }

    /// Whether a kernel of the pending command certainly writes its argument `memory`.
    pub fn kernel_writes(&mut self, shadow: &Shadow, id: CommandId, memory: Slot) -> bool {
        let mut writes = false;
        uses::of_arguments(&shadow.store, &shadow.timeline[id], |argument, used| {
            writes |= argument == memory && self.kernels.effect(&shadow.store, used.user).surely_writes();
        });
        writes
    }

    #[inline]
    pub fn enqueued(&mut self, shadow: &Shadow, op: &Op, work: &Work, id: CommandId, command: &Command) {
        if work.order == Order::Handover || command.is_shared || op.names_other_context {
            self.note_unseen_order(shadow, op, work, id);
        }
    }

    #[inline(never)]
    pub fn enqueued_among_others(&mut self, shadow: &Shadow, op: &Op, id: CommandId) {
        // We know neither the order of an adopted queue nor what adopted objects share.
        if shadow.store.id == ContextId::NONE {
            return;
        }
        if self.last_serial + 1 < id.serial {
            let mut skipped: Vec<_> = shadow.timeline.pending_since(self.last_serial).filter(|&old| old < id).collect();
            skipped.sort_unstable();
            for old in skipped {
                self.take_in(shadow, op, old);
            }
        }
        self.last_serial = id.serial;
        if let Some(finding) = self.take_in(shadow, op, id) {
            self.unconfirmed.push((id, finding));
        }
    }

    /// A user event has been set, and nothing holds these commands back any more.
    pub fn unblocked(&mut self, shadow: &Shadow, op: &mut Op, commands: &[CommandId]) {
        for &id in commands {
            if id.serial <= self.last_serial
                && let Some(finding) = self.take_in(shadow, op, id)
            {
                op.add_finding(finding);
            }
        }
    }

    /// The driver has accepted or refused the command.
    #[inline]
    pub fn answered(&mut self, id: CommandId) -> Option<Finding> {
        let at = self.unconfirmed.iter().position(|&(unconfirmed, _)| unconfirmed == id)?;
        Some(self.unconfirmed.swap_remove(at).1)
    }

    pub fn withdrawn(&mut self, id: CommandId) {
        if self.answered(id).is_some() {
            self.told.clear();
        }
    }

    #[inline(never)]
    pub fn deleted(&mut self, shadow: &Shadow, slot: Slot) {
        match shadow.store[slot].kind {
            Kind::Program => _ = self.kernels.forget(slot),
            Kind::Semaphore => _ = self.signals.remove(&slot),
            _ => {}
        }
    }

    /// The program is about to be built, and has no kernels.
    pub fn rebuilt(&mut self, shadow: &Shadow, program: Slot) {
        if self.kernels.forget(program) {
            self.sweep(shadow);
        }
    }

    /// Whether an error or a warning has named the command.
    pub fn has_named(&self, id: CommandId) -> bool {
        self.parties.contains(&id)
    }

    /// Another API or context, or a signal that is yet to be enqueued, can put a command after any other.
    #[inline(never)]
    fn note_unseen_order(&mut self, Shadow { store, timeline, .. }: &Shadow, op: &Op, work: &Work, id: CommandId) {
        let mut is_unseen = op.names_other_context;
        for held in timeline[id].held() {
            let is_external = store[held].has(Flags::SHARED);
            match store[held].kind {
                Kind::Event => is_unseen |= is_external && store[held].related.is_none(),
                Kind::Semaphore if matches!(work.action, Action::SignalSemaphores) => {
                    *self.signals.entry(held).or_default() += 1;
                }
                Kind::Semaphore => {
                    let signals = self.signals.entry(held).or_default();
                    is_unseen |= is_external || *signals == 0;
                    *signals = signals.saturating_sub(1);
                }
                _ => {}
            }
        }
        if is_unseen {
            if self.behind_unseen.len() == self.behind_unseen.capacity() {
                self.behind_unseen.retain(|&id| timeline.get(id).is_some());
            }
            self.behind_unseen.push(id);
        }
    }

    /// Adds a command's uses, and returns its surest race.
    fn take_in(&mut self, shadow: &Shadow, op: &Op, id: CommandId) -> Option<Finding> {
        let Shadow { store, timeline, .. } = shadow;
        while self.behind_unseen.pop_if(|&mut id| timeline.get(id).is_none()).is_some() {}
        if timeline.is_blocked(id) || timeline[id].never_runs || !self.behind_unseen.is_empty() {
            return None;
        }
        if self.gained > self.kept.max(LEAST_SWEEP) {
            self.sweep(shadow);
        }
        let mut surest = None;
        uses::of_command(shadow, id, |used| self.compare(shadow, id, used, true, &mut surest));
        // What comes after a map is for `use-while-mapped` to judge.
        if let Some(mapped) = timeline[id].footprint.as_ref().and_then(|it| uses::of_access(store, &it.mapped?)) {
            self.compare(shadow, id, mapped, false, &mut surest);
        }
        let race = surest?;
        let (certainty, later) = (race.conflict.certainty, &timeline[race.later.0]);
        if certainty >= Certainty::Likely {
            self.parties.extend([race.earlier.0, race.later.0]);
            self.gained += 1;
        }
        let is_new = self.told.insert((later.site, store[race.storage.unwrap_or(later.queue)].kind, certainty));
        Some(race.finding(shadow, op, !is_new))
    }

    #[inline]
    fn compare(&mut self, shadow: &Shadow, id: CommandId, used: Use, is_kept: bool, surest: &mut Option<Race>) {
        let Shadow { store, timeline, .. } = shadow;
        let (groups, list) = (self.groups.entry(used.storage).or_default(), timeline[id].list);
        let own = groups.iter().position(|group| group.list == list && group.user == used.user).unwrap_or_else(|| {
            groups.push(Group::new(list, used.user));
            self.gained += 1;
            groups.len() - 1
        });
        for at in 0..groups.len() {
            if !verdict::may_conflict(groups[at].effect.access, groups[own].effect.access)
                || groups[at].is_before(timeline, id)
            {
                continue;
            }
            if !(groups[at].is_examined && groups[own].is_examined) {
                let range = groups[own].side(used.place).at_most().hull();
                if groups[at].find_unordered(timeline, range, id, |_, _| Some(())).is_none() {
                    continue;
                }
                for suspect in [at, own] {
                    if !groups[suspect].is_examined {
                        let effect = self.kernels.effect(store, groups[suspect].user);
                        groups[suspect].learn(timeline, effect);
                    }
                }
            }
            let side = groups[own].side(used.place);
            if let Some(race) = find_race(shadow, &mut groups[at], used.storage, id, side)
                && surest.as_ref().is_none_or(|known| known.conflict.certainty < race.conflict.certainty)
            {
                *surest = Some(race);
            }
        }
        if is_kept {
            self.gained += usize::from(groups[own].add(timeline, used.place, id));
        }
    }

    #[cold]
    fn sweep(&mut self, Shadow { timeline, .. }: &Shadow) {
        self.parties.retain(|&id| timeline.get(id).is_some());
        (self.kept, self.gained) = (self.parties.len(), 0);
        self.groups.retain(|_, groups| {
            groups.retain_mut(|group| {
                let commands = group.sweep(timeline);
                self.kept += commands;
                commands > 0
            });
            !groups.is_empty()
        });
    }
}

#[inline(never)]
fn find_race(shadow: &Shadow, group: &mut Group, storage: Option<Slot>, id: CommandId, side: Side) -> Option<Race> {
    if !verdict::may_conflict(group.effect.access, side.effect.access) {
        return None;
    }
    group.find_unordered(&shadow.timeline, side.at_most().hull(), id, |its_side, other| {
        let conflict = verdict::judge(&side, &its_side)?;
        let (own, other) = ((id, side), (other, its_side));
        let (earlier, later) = if other.0 < id { (other, own) } else { (own, other) };
        Some(Race { storage, conflict, earlier, later })
    })
}
