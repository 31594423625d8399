//! The verdict at exit: what the application still owns, and what that keeps alive.

use super::domain::Domain;
use super::object::{Slot, flag};
use super::picture::{self, Folder};
use super::{Graph, Op};
use crate::rules::{Calls, Finding, Kept, Kind, Leak, Name, Picture, Relation, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::SeqCst;

const NAMES_SHOWN: usize = 4;

#[derive(Default)]
struct Group {
    count: u64,
    bytes: u64,
    names: Vec<Name>,
    handles: Vec<(u64, u64)>,
    labels: BTreeSet<String>,
    retains: BTreeMap<SiteId, u64>,
    releases: BTreeMap<SiteId, u64>,
    kept: BTreeMap<Kind, Kept>,
    picture: Folder,
}

impl Graph {
    /// Gives `tell` the `pending-at-exit` findings, were the process to end now. The host hears when they are outdated.
    pub fn judge_pending(&self, mut op: Op, tell: impl FnOnce(Vec<Finding>)) {
        self.pending_is_current.store(true, SeqCst);
        self.all_domains().for_each(|domain| self.with(domain, &mut op, |tx| tx.report_pending_at_exit()));
        if !op.findings.is_empty() {
            tell(op.findings);
        }
        if !self.pending_is_current.load(SeqCst) {
            self.host.outdate_pending();
        }
    }

    /// Every object that is not deleted, and whether the application owns it.
    pub fn living_handles(&self) -> Vec<(super::Handle, Kind, bool)> {
        let mut handles = Vec::new();
        for domain in self.all_domains() {
            let d = self.shelf(domain).domain.lock();
            handles.extend(d.alive().map(|slot| (d[slot].handle, d[slot].kind, d[slot].refs > 0)));
        }
        handles
    }

    /// The leaks and a picture of all that is alive. `pending-at-exit` findings go into `op`.
    pub fn judge_exit(&self, op: &mut Op) -> (Vec<Leak>, Picture) {
        let mut groups: BTreeMap<_, Group> = BTreeMap::new();
        let mut everything = Folder::default();
        for domain in self.all_domains() {
            self.with(domain, op, |tx| {
                tx.report_pending_at_exit();
                let d = &*tx.d;
                everything.add(d, d.alive(), |slot| !d[slot].is_deleted());
                let mut by_origin: FxHashMap<_, Vec<Slot>> = FxHashMap::default();
                for slot in d.alive().filter(|&slot| d[slot].refs > 0 && !d[slot].has(flag::NO_LEAK)) {
                    // Tests that each retain an object of their harness must stay apart.
                    let last_retain = d[slot].history.calls(false).last().map(|calls| calls.site);
                    by_origin.entry((d[slot].tally, last_retain)).or_default().push(slot);
                }
                for ((tally, last_retain), slots) in by_origin {
                    let (first, witnesses) = (&d[slots[0]], d.witnesses(d.tallies.witness(tally)));
                    groups.entry((first.created, first.kind, witnesses, last_retain)).or_default().add(d, &slots);
                }
            });
        }
        let leaks =
            groups.into_iter().map(|((site, kind, witnesses, _), group)| group.into_leak(site, kind, witnesses));
        (leaks.collect(), everything.finish())
    }
}

impl Group {
    fn add(&mut self, d: &Domain, slots: &[Slot]) {
        let mut kept = FxHashSet::default();
        let mut holders = Vec::new();
        for &slot in slots {
            let object = &d[slot];
            self.count += 1;
            self.handles.push((object.serial, object.handle as u64));
            self.labels.extend(object.label().map(str::to_owned));
            self.bytes += object.bytes;
            if self.names.len() < NAMES_SHOWN || Some(&object.name()) < self.names.last() {
                self.names.push(object.name());
                self.names.sort_unstable();
                self.names.truncate(NAMES_SHOWN);
            }
            for (tally, releases) in [(&mut self.retains, false), (&mut self.releases, true)] {
                object.history.calls(releases).for_each(|calls| *tally.entry(calls.site).or_default() += calls.count);
            }
            holders.push(slot);
            while let Some(holder) = holders.pop() {
                let held =
                    picture::neighbours(d, holder).into_iter().filter(|&(_, relation)| relation == Relation::Child);
                holders.extend(held.map(|(held, _)| held).filter(|&held| d[held].refs == 0 && kept.insert(held)));
            }
        }
        for object in kept.into_iter().map(|slot| &d[slot]) {
            let total = self.kept.entry(object.kind).or_insert(Kept { first: object.name(), count: 0, bytes: 0 });
            *total = Kept {
                first: total.first.min(object.name()),
                count: total.count + 1,
                bytes: total.bytes + object.bytes,
            };
        }
        self.picture.add(d, picture::reach(d, slots).into_iter(), |_| true);
    }

    fn into_leak(mut self, site: SiteId, kind: Kind, witnesses: Vec<SiteId>) -> Leak {
        self.handles.sort_unstable();
        let calls =
            |tally: BTreeMap<SiteId, u64>| tally.into_iter().map(|(site, count)| Calls { site, count }).collect();
        Leak {
            kind,
            site,
            count: self.count,
            bytes: self.bytes,
            names: self.names,
            retains: calls(self.retains),
            releases: calls(self.releases),
            keeps_alive: self.kept.into_values().rev().collect(),
            witnesses,
            surroundings: self.picture.finish(),
            handles: self.handles.into_iter().map(|(_, handle)| handle).collect(),
            labels: self.labels.into_iter().take(NAMES_SHOWN).collect(),
            reachable: None,
            kept_in: None,
        }
    }
}
