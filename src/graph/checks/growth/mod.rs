//! Counts the owned objects of each creation site, for `growth` and for the report of a process that is killed.
//!
//! A context counts exactly, under its own lock, and passes changes on to the process-wide [`Trends`] in
//! batches, so that a loop that creates and releases never leaves its context.

mod trend;

use super::{Op, Shadow};
use crate::graph::explain::rate;
use crate::graph::store::{CounterSlot, Flags, ObjectRef, PerObject, Settings, Slot};
use crate::graph::timeline::Proof;
use crate::lock::{Lock, rank};
use crate::rules::live::{Cell, Fact, Tally};
use crate::rules::{Bytes, Kind, Rule, SiteId};
use rustc_hash::FxHashMap;
use std::mem::replace;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use trend::{Limits, Trend};

/// Drivers run out of queues and contexts after a hundred or two, so their limit is this fraction of the others'.
const SCARCE: u64 = 40;
/// A batch is this fraction of the limit.
const BATCHES: u64 = 256;

pub struct Growth {
    trends: &'static Trends,
    counters: Vec<Counter>,
    by_origin: FxHashMap<(SiteId, Kind), CounterSlot>,
    latest: CounterSlot,
    counter_of: PerObject<Option<CounterSlot>>,
    /// Waits, other than for an upload: a set-up phase makes those too.
    synchronizations: u64,
}

struct Counter {
    now: Tally,
    cell: &'static Cell,
    /// Where the context's creator was when a worker thread first made such an object.
    test_site: SiteId,
    /// What the trend has heard of.
    passed_count: u64,
    passed_bytes: u64,
    passed_synchronizations: u64,
    passed_high: u64,
    /// What it need not hear of.
    quiet_counts: Band,
    quiet_bytes: Band,
}

#[derive(Clone, Copy)]
struct Band {
    low: u64,
    width: u64,
}

impl Band {
    /// The first change leaves it.
    const ZERO: Band = Band { low: 0, width: 0 };

    fn new(low: u64, high: u64) -> Band {
        Band { low, width: high - low }
    }

    fn contains(self, value: u64) -> bool {
        value.wrapping_sub(self.low) <= self.width
    }
}

fn limits(kind: Kind, settings: &Settings) -> Limits {
    let is_scarce = matches!(kind, Kind::Context | Kind::Queue);
    Limits { objects: settings.growth_objects / if is_scarce { SCARCE } else { 1 }, bytes: settings.growth_bytes }
}

impl Counter {
    /// A slow rise never fills a batch, so below the limit each new high is passed on, and so is the return to zero.
    fn start_batch(&mut self, limits: Limits) {
        let Tally { kind, count, bytes, .. } = self.now;
        self.passed_high = self.passed_high.max(count);
        let next_high = if self.passed_high <= limits.objects { self.passed_high } else { u64::MAX };
        let reach = limits.objects / BATCHES;
        let low = count.saturating_sub(reach).max(count.min(1));
        self.quiet_counts = Band::new(low, count.saturating_add(reach).min(next_high));
        let reach = if kind == Kind::SubBuffer { u64::MAX } else { limits.bytes / BATCHES };
        self.quiet_bytes = Band::new(bytes.saturating_sub(reach), bytes.saturating_add(reach));
    }
}

#[derive(Default)]
pub struct Trends {
    /// Each with the value of `waited_contexts` that it last saw.
    by_origin: Lock<FxHashMap<(SiteId, Kind), (Trend, u64)>, { rank::TABLE }>,
    /// Contexts that have had a wait. A program that makes one for each request waits in a new one every time.
    waited_contexts: AtomicU64,
}

impl Growth {
    pub fn new(trends: &'static Trends) -> Growth {
        let (counters, by_origin, counter_of) = Default::default();
        Growth { trends, counters, by_origin, latest: CounterSlot::new(0), counter_of, synchronizations: 0 }
    }

    pub fn free_cells(&self, shadow: &Shadow) {
        for counter in &self.counters {
            shadow.store.process.host.free_cell(counter.cell);
        }
    }

    pub fn test_site(&self, slot: Slot) -> SiteId {
        self.counter_of.get(slot).map_or(SiteId::NONE, |counter| self.counters[counter.index()].test_site)
    }

    pub fn synchronized(&mut self, proof: Proof) {
        if proof == Proof::Upload {
            return;
        }
        if self.synchronizations == 0 {
            self.trends.waited_contexts.fetch_add(1, Relaxed);
        }
        self.synchronizations += 1;
    }

    #[inline(always)]
    pub fn created(&mut self, shadow: &Shadow, op: &mut Op, object: ObjectRef) {
        let slot = object.slot;
        if object.has(Flags::NO_LEAK) {
            return self.counter_of.set(slot, None);
        }
        let latest = self.counters.get(self.latest.index());
        if latest.is_none_or(|latest| (latest.now.site, latest.now.kind) != (object.created, object.kind)) {
            self.latest = self.counter_for(shadow, op, object.created, object.kind);
        }
        let counter = self.latest;
        self.add(shadow, op, counter, slot, 1, object.bytes);
        self.counter_of.set(slot, Some(counter));
    }

    pub fn revived(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        if let Some(counter) = self.counter_of.get(slot) {
            self.add(shadow, op, counter, slot, 1, shadow.store[slot].bytes);
        }
    }

    #[inline(always)]
    pub fn disowned(&mut self, shadow: &Shadow, op: &mut Op, object: ObjectRef) {
        let slot = object.slot;
        if let Some(counter) = self.counter_of.get(slot) {
            self.add(shadow, op, counter, slot, -1, object.bytes);
        }
        if object.kind == Kind::Context || shadow.store.is_released {
            self.pass_on_at_end(shadow, op, slot);
        }
    }

    /// A function that makes a context, leaks a little and releases the context never fills a batch.
    #[cold]
    fn pass_on_at_end(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        if shadow.store[slot].kind == Kind::Context {
            for counter in 0..self.counters.len() {
                self.pass_on(shadow, op, CounterSlot::new(counter), slot);
            }
        } else if let Some(counter) = self.counter_of.get(slot) {
            self.pass_on(shadow, op, counter, slot);
        }
    }

    #[inline(never)]
    fn counter_for(&mut self, shadow: &Shadow, op: &Op, site: SiteId, kind: Kind) -> CounterSlot {
        *self.by_origin.entry((site, kind)).or_insert_with(|| {
            let (now, cell) = (Tally { site, kind, count: 0, bytes: 0 }, shadow.store.process.host.cell());
            cell.set(Fact::Alive(now));
            self.counters.push(Counter {
                now,
                cell,
                test_site: shadow.store.test_sites.latest(op.thread),
                passed_count: 0,
                passed_bytes: 0,
                passed_synchronizations: 0,
                passed_high: 0,
                quiet_counts: Band::ZERO,
                quiet_bytes: Band::ZERO,
            });
            CounterSlot::new(self.counters.len() - 1)
        })
    }

    /// Counts an object of this size in or out: `sign` is 1 or -1.
    #[inline(always)]
    fn add(&mut self, shadow: &Shadow, op: &mut Op, counter: CounterSlot, slot: Slot, sign: i64, size: u64) {
        let Counter { now, cell, quiet_counts, quiet_bytes, .. } = &mut self.counters[counter.index()];
        let (count, bytes) =
            (now.count.wrapping_add_signed(sign), now.bytes.wrapping_add(size.wrapping_mul(sign as u64)));
        (now.count, now.bytes) = (count, bytes);
        cell.set_numbers_of_tally(count, bytes);
        if !quiet_counts.contains(count) || !quiet_bytes.contains(bytes) {
            self.pass_on(shadow, op, counter, slot);
        }
    }

    /// Tells the trend. A finding shows the surroundings of `near`.
    #[cold]
    fn pass_on(&mut self, shadow: &Shadow, op: &mut Op, counter: CounterSlot, near: Slot) {
        let (counter, process) = (&mut self.counters[counter.index()], shadow.store.process);
        let (now, limits) = (counter.now, limits(counter.now.kind, &process.settings));
        // A sub-buffer has no memory of its own.
        let own_bytes = if now.kind == Kind::SubBuffer { 0 } else { now.bytes };
        let more_objects = now.count.wrapping_sub(replace(&mut counter.passed_count, now.count));
        let more_bytes = own_bytes.wrapping_sub(replace(&mut counter.passed_bytes, own_bytes));
        let has_waited = replace(&mut counter.passed_synchronizations, self.synchronizations) != self.synchronizations;
        counter.start_batch(limits);
        if (more_objects, more_bytes) == (0, 0) {
            return;
        }
        let mut trends = self.trends.by_origin.lock();
        let (trend, seen_contexts) = trends.entry((now.site, now.kind)).or_default();
        let waited_contexts = self.trends.waited_contexts.load(Relaxed);
        trend.has_waited |= replace(seen_contexts, waited_contexts) != waited_contexts || has_waited;
        (trend.count, trend.bytes) = (trend.count.wrapping_add(more_objects), trend.bytes.wrapping_add(more_bytes));
        let Some(rise) = trend.judge(limits, process.host.millis()) else { return };
        let rate = rate(rise.objects, rise.millis);
        let size = if trend.bytes > 0 { format!(" ({})", Bytes(trend.bytes)) } else { String::new() };
        let objects = now.kind.counted(trend.count);
        let message = format!("{objects}{size} from this line are alive, and their number rises by {rate}");
        let draft = op.finding(&shadow.store, Rule::Growth, near, message, "created");
        op.report(draft.of_kind(now.kind).blaming(now.site).counting(trend.count, trend.bytes));
    }
}
