//! `leak`: what the application still owns at exit, and what that keeps alive.

use super::Shadow;
use crate::graph::explain::picture::{self, PictureBuilder};
use crate::graph::store::{Flags, Slot, Store};
use crate::rules::{Calls, Kept, Kind, Leak, Name, Picture, Relation, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

const NAMES_SHOWN: usize = 4;

/// Gathers the leaks of all contexts.
#[derive(Default)]
pub struct Leaks {
    /// By creation site, kind, the sites that name the test, and the last retain.
    groups: BTreeMap<(SiteId, Kind, Vec<SiteId>, Option<SiteId>), Group>,
    alive: PictureBuilder,
}

#[derive(Default)]
struct Group {
    bytes: u64,
    /// Each object's serial and handle.
    objects: Vec<(u64, u64)>,
    labels: BTreeSet<String>,
    retains: BTreeMap<SiteId, u64>,
    releases: BTreeMap<SiteId, u64>,
    kept: BTreeMap<Kind, Kept>,
    picture: PictureBuilder,
}

impl Leaks {
    /// `test_site` gives the call that names the test for which a worker thread made an object.
    pub(super) fn add(&mut self, Shadow { store, .. }: &Shadow, test_site: impl Fn(Slot) -> SiteId) {
        self.alive.add(store, store.alive(), |slot| !store[slot].is_deleted());
        let mut by_origin: FxHashMap<_, Vec<Slot>> = FxHashMap::default();
        for slot in store.alive().filter(|&slot| store[slot].is_owned() && !store[slot].has(Flags::NO_LEAK)) {
            // Tests that each retain an object of their harness must stay apart.
            let last_retain = store[slot].history.calls(false).last().map(|calls| calls.site);
            by_origin.entry((store[slot].created, store[slot].kind, last_retain)).or_default().push(slot);
        }
        for ((site, kind, last_retain), slots) in by_origin {
            let test_sites = store.test_sites.starting_with(test_site(slots[0]));
            self.groups.entry((site, kind, test_sites, last_retain)).or_default().add(store, &slots);
        }
    }

    /// Also gives a picture of all that is alive.
    pub fn finish(self) -> (Vec<Leak>, Picture) {
        let leaks =
            self.groups.into_iter().map(|((site, kind, test_sites, _), group)| group.into_leak(site, kind, test_sites));
        (leaks.collect(), self.alive.finish())
    }
}

impl Group {
    fn add(&mut self, store: &Store, slots: &[Slot]) {
        let (mut kept, mut holders) = (FxHashSet::default(), Vec::new());
        for &slot in slots {
            let object = &store[slot];
            self.bytes += object.bytes;
            self.objects.push((object.serial, object.handle as u64));
            if let Some(label) = object.function.map(|function| store.function_name(function))
                && self.labels.len() < NAMES_SHOWN
                && !self.labels.contains(label)
            {
                self.labels.insert(label.to_owned());
            }
            for (counts, releases) in [(&mut self.retains, false), (&mut self.releases, true)] {
                for calls in object.history.calls(releases) {
                    *counts.entry(calls.site).or_default() += calls.count;
                }
            }
            holders.push(slot);
            while let Some(holder) = holders.pop() {
                for (held, relation) in picture::neighbours(store, holder) {
                    if relation == Relation::Child && !store[held].is_owned() && kept.insert(held) {
                        holders.push(held);
                    }
                }
            }
        }
        for object in kept.into_iter().map(|slot| &store[slot]) {
            let total = self.kept.entry(object.kind).or_insert(Kept { first: object.name(), count: 0, bytes: 0 });
            (total.first, total.count, total.bytes) =
                (total.first.min(object.name()), total.count + 1, total.bytes + object.bytes);
        }
        self.picture.add(store, picture::reach(store, slots).into_iter(), |_| true);
    }

    fn into_leak(mut self, site: SiteId, kind: Kind, witnesses: Vec<SiteId>) -> Leak {
        let calls =
            |counts: BTreeMap<SiteId, u64>| counts.into_iter().map(|(site, count)| Calls { site, count }).collect();
        self.objects.sort_unstable();
        Leak {
            kind,
            site,
            count: self.objects.len() as u64,
            bytes: self.bytes,
            names: self.objects.iter().take(NAMES_SHOWN).map(|&(serial, _)| Name { kind, serial }).collect(),
            retains: calls(self.retains),
            releases: calls(self.releases),
            keeps_alive: self.kept.into_values().rev().collect(),
            witnesses,
            surroundings: self.picture.finish(),
            handles: self.objects.into_iter().map(|(_, handle)| handle).collect(),
            labels: self.labels.into_iter().collect(),
            reachable: None,
            lost: 0,
            kept_in: None,
        }
    }
}
