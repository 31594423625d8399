//! Counts the owned objects of each creation site, for `growth` and for the report of a process that is killed.
//!
//! A context counts exactly, under its own lock, and passes changes on to the process-wide [`Trends`] in
//! batches, so that a loop that creates and releases never leaves its context.

use super::{Op, Shadow};
use crate::graph::explain::rate;
use crate::graph::store::{Flags, PerObject, Settings, Slot};
use crate::graph::timeline::Proof;
use crate::lock::{Lock, rank};
use crate::rules::live::{Cell, Fact, Tally};
use crate::rules::{Bytes, Kind, Rule, SiteId};
use rustc_hash::FxHashMap;

/// How many times the count must reach a new high after a synchronization point.
const RISES: u32 = 16;
/// A batch is this fraction of the limit.
const BATCHES: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
struct CounterSlot(u32);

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
    /// The counts and bytes that it need not hear of.
    quiet: [Band; 2],
}

#[derive(Clone, Copy)]
struct Band {
    low: u64,
    width: u64,
}

impl Band {
    fn around(middle: u64, reach: u64) -> Band {
        Band { low: middle.wrapping_sub(reach), width: reach.saturating_mul(2) }
    }

    fn contains(self, value: u64) -> bool {
        value.wrapping_sub(self.low) <= self.width
    }
}

fn quiet_around(now: Tally, settings: &Settings) -> [Band; 2] {
    let bytes = if now.kind == Kind::SubBuffer { u64::MAX } else { settings.growth_bytes / BATCHES };
    [Band::around(now.count, settings.growth_objects / BATCHES), Band::around(now.bytes, bytes)]
}

#[derive(Default)]
pub struct Trends(Lock<FxHashMap<(SiteId, Kind), Trend>, { rank::TABLE }>);

#[derive(Default)]
struct Trend {
    count: u64,
    bytes: u64,
    high: u64,
    rises: u32,
    /// The time and the count when the rise began.
    since: Option<(u64, u64)>,
    is_reported: bool,
}

impl Growth {
    pub fn new(trends: &'static Trends) -> Growth {
        let (counters, by_origin, counter_of) = Default::default();
        Growth { trends, counters, by_origin, latest: CounterSlot(0), counter_of, synchronizations: 0 }
    }

    pub fn free_cells(&self, shadow: &Shadow) {
        for counter in &self.counters {
            shadow.store.process.host.free_cell(counter.cell);
        }
    }

    pub fn test_site(&self, slot: Slot) -> SiteId {
        self.counter_of.get(slot).map_or(SiteId::NONE, |counter| self.counters[counter.0 as usize].test_site)
    }

    pub fn synchronized(&mut self, proof: Proof) {
        self.synchronizations += u64::from(proof != Proof::Upload);
    }

    #[inline]
    pub fn created(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        let object = &shadow.store[slot];
        if object.has(Flags::NO_LEAK) {
            return self.counter_of.set(slot, None);
        }
        let latest = self.counters.get(self.latest.0 as usize);
        if latest.is_none_or(|latest| (latest.now.site, latest.now.kind) != (object.created, object.kind)) {
            self.latest = self.counter_for(shadow, op, object.created, object.kind);
        }
        self.counter_of.set(slot, Some(self.latest));
        self.add(shadow, op, self.latest, slot, 1);
    }

    pub fn revived(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        if let Some(counter) = self.counter_of.get(slot) {
            self.add(shadow, op, counter, slot, 1);
        }
    }

    #[inline]
    pub fn disowned(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        if let Some(counter) = self.counter_of.get(slot) {
            self.add(shadow, op, counter, slot, -1);
        }
        // A function that makes a context, leaks a little and releases the context never fills a batch.
        if shadow.store[slot].kind == Kind::Context {
            for counter in 0..self.counters.len() {
                self.pass_on(shadow, op, CounterSlot(counter as u32), slot);
            }
        } else if let Some(counter) = self.counter_of.get(slot).filter(|_| shadow.store.is_released) {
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
                quiet: quiet_around(now, &shadow.store.process.settings),
            });
            CounterSlot(self.counters.len() as u32 - 1)
        })
    }

    /// `sign` is 1 or -1.
    #[inline]
    fn add(&mut self, shadow: &Shadow, op: &mut Op, counter: CounterSlot, slot: Slot, sign: i64) {
        let Counter { now, cell, quiet, .. } = &mut self.counters[counter.0 as usize];
        now.count = now.count.wrapping_add_signed(sign);
        now.bytes = now.bytes.wrapping_add(shadow.store[slot].bytes.wrapping_mul(sign as u64));
        cell.set_numbers_of_tally(now.count, now.bytes);
        if !quiet[0].contains(now.count) || !quiet[1].contains(now.bytes) {
            self.pass_on(shadow, op, counter, slot);
        }
    }

    /// Tells the trend. A finding shows the surroundings of `near`.
    #[cold]
    fn pass_on(&mut self, shadow: &Shadow, op: &mut Op, counter: CounterSlot, near: Slot) {
        let (counter, settings) = (&mut self.counters[counter.0 as usize], &shadow.store.process.settings);
        let now = counter.now;
        // A sub-buffer has no memory of its own.
        let own_bytes = if now.kind == Kind::SubBuffer { 0 } else { now.bytes };
        let more_objects = now.count.wrapping_sub(std::mem::replace(&mut counter.passed_count, now.count));
        let more_bytes = own_bytes.wrapping_sub(std::mem::replace(&mut counter.passed_bytes, own_bytes));
        let has_waited =
            std::mem::replace(&mut counter.passed_synchronizations, self.synchronizations) != self.synchronizations;
        counter.quiet = quiet_around(now, settings);
        if (more_objects, more_bytes) == (0, 0) {
            return;
        }
        let mut trends = self.trends.0.lock();
        let trend = trends.entry((now.site, now.kind)).or_default();
        (trend.count, trend.bytes) = (trend.count.wrapping_add(more_objects), trend.bytes.wrapping_add(more_bytes));
        if trend.count <= trend.high / 2 {
            (trend.high, trend.rises, trend.since) = (0, 0, None);
            return;
        }
        let millis = shadow.store.process.host.millis();
        let (first_millis, first_count) = *trend.since.get_or_insert((millis, trend.count));
        trend.rises += u32::from(trend.count > trend.high && has_waited);
        trend.high = trend.high.max(trend.count);
        let is_past_limit = trend.count > settings.growth_objects || trend.bytes > settings.growth_bytes;
        if trend.is_reported || trend.rises < RISES || !is_past_limit || trend.count < trend.high {
            return;
        }
        trend.is_reported = true;
        let rate = rate(trend.count - first_count, millis - first_millis);
        let size = if trend.bytes > 0 { format!(" ({})", Bytes(trend.bytes)) } else { String::new() };
        let objects = now.kind.counted(trend.count);
        let message = format!("{objects}{size} from this line are alive, and their number rises by {rate}");
        let draft = op.finding(&shadow.store, Rule::Growth, near, message, "created");
        op.report(draft.of_kind(now.kind).blaming(now.site).counting(trend.count, trend.bytes));
    }
}
