//! `host-memory-shared`: memory objects on overlapping `CL_MEM_USE_HOST_PTR` storage.

use super::loans::Loans;
use super::races::Races;
use super::{Op, Shadow};
use crate::graph::explain::{step, title};
use crate::graph::store::{CommandId, Intervals, Slot, Store};
use crate::graph::timeline::Map;
use crate::rules::{Bytes, Rule, SiteId};
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
pub struct SharedStorage {
    /// The objects that a command has used.
    users: FxHashMap<Slot, User>,
    used: Intervals,
    written: Intervals,
}

struct User {
    storage: Range<usize>,
    /// Its first write, or else its first use.
    site: SiteId,
    writes: bool,
}

fn id(memory: Slot) -> u64 {
    memory.index() as u64
}

impl SharedStorage {
    #[inline]
    pub fn enqueued(&mut self, shadow: &Shadow, op: &mut Op, loans: &Loans, races: &mut Races, id: CommandId) {
        if loans.has_storages() && shadow.timeline[id].is_shared {
            self.command_uses(shadow, op, loans, races, id);
        }
    }

    #[inline(never)]
    fn command_uses(&mut self, shadow: &Shadow, op: &mut Op, loans: &Loans, races: &mut Races, id: CommandId) {
        let is_lent_twice = |memory| {
            loans
                .intact_storage(&shadow.store, memory)
                .is_some_and(|(_, storage)| loans.touching(&storage).nth(1).is_some())
        };
        races.writes_of(shadow, id, is_lent_twice, |memory, writes| self.uses(shadow, op, loans, memory, writes));
    }

    pub fn mapped(&mut self, shadow: &Shadow, op: &mut Op, loans: &Loans, map: &Map) {
        if let Some(memory) = shadow.store.find_alive(map.memory) {
            self.uses(shadow, op, loans, memory, map.for_writing);
        }
    }

    fn uses(&mut self, shadow: &Shadow, op: &mut Op, loans: &Loans, memory: Slot, writes: bool) {
        let store = &shadow.store;
        let Some((memory, storage)) = loans.intact_storage(store, memory) else { return };
        if self.users.get(&memory).is_some_and(|known| known.writes || !writes) {
            return;
        }
        let is_rival = |&other: &Slot| other != memory && loans.is_needed(shadow, other);
        let others = if writes { &self.used } else { &self.written }.overlapping(storage.clone());
        let other = others.map(|other| Slot::new(other as usize)).find(is_rival);
        self.used.insert(&storage, id(memory));
        if writes {
            self.written.insert(&storage, id(memory));
        }
        self.users.insert(memory, User { storage, site: op.site, writes });
        if let Some(other) = other {
            self.report(store, op, [other, memory]);
        }
    }

    #[inline]
    pub fn deleted(&mut self, memory: Slot) {
        if !self.users.is_empty() {
            self.forget(memory);
        }
    }

    #[inline(never)]
    fn forget(&mut self, memory: Slot) {
        if let Some(user) = self.users.remove(&memory) {
            self.used.remove(&user.storage, id(memory));
            self.written.remove(&user.storage, id(memory));
        }
    }

    #[cold]
    fn report(&self, store: &Store, op: &mut Op, mut both: [Slot; 2]) {
        both.sort_by_key(|&memory| store.creation_rank(memory));
        let ([earlier, later], [a, b]) = (both, both.map(|memory| &self.users[&memory].storage));
        let shared = Bytes((a.end.min(b.end) - a.start.max(b.start)) as u64);
        let (name, other) = (title(store, later), title(store, earlier));
        let message = format!("{name} has {shared} of its CL_MEM_USE_HOST_PTR storage in common with {other}");
        let uses = both.map(|memory| {
            let user = &self.users[&memory];
            step(format!("{} is {}", title(store, memory), if user.writes { "written" } else { "used" }), user.site)
        });
        let draft = op.finding(store, Rule::HostMemoryShared, later, message, "created").blaming(store[later].created);
        op.report(draft.creation_of(earlier).steps(uses).involving(earlier));
    }
}
