//! Counts the owned objects of each creation site, for the census after a crash and for `growth`.
//!
//! A context counts exactly, under its own lock, and passes changes on to the process-wide [`Trends`] in
//! batches, so that a loop that creates and releases never leaves its context.

use super::object::{NO_SLOT, Slot};
use super::{Host, Settings, Tx, lock, story};
use crate::record::cells::Cell;
use crate::record::{self, Fact};
use crate::rules::{Bytes, Kind, Rule, SiteId};
use rustc_hash::FxHashMap;

/// How many times the count must reach a new high after a synchronization point.
const RISES: u32 = 16;
/// A batch is this fraction of the limit.
const BATCHES: u64 = 256;

#[derive(Default)]
pub struct Tallies {
    all: Vec<Tally>,
    places: FxHashMap<(SiteId, Kind), u32>,
    latest: u32,
    /// Waits, other than for an upload: a set-up phase makes those too.
    pub synchronizations: u64,
}

struct Tally {
    now: record::Tally,
    cell: &'static Cell,
    witness: SiteId,
    /// The count, bytes and synchronizations that the trend has heard of.
    passed_on: (u64, u64, u64),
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

    #[inline(always)]
    fn contains(self, value: u64) -> bool {
        value.wrapping_sub(self.low) <= self.width
    }
}

#[derive(Default)]
pub struct Trends(FxHashMap<(SiteId, Kind), Trend>);

#[derive(Default)]
struct Trend {
    count: u64,
    bytes: u64,
    high: u64,
    rises: u32,
    /// The time and the count when the rise began.
    since: Option<(u64, u64)>,
    reported: bool,
}

impl Tallies {
    pub fn witness(&self, tally: u32) -> SiteId {
        self.all[tally as usize].witness
    }

    pub fn free_cells(&self, host: &dyn Host) {
        self.all.iter().for_each(|tally| host.free_cell(tally.cell));
    }
}

impl Tally {
    /// A sub-buffer has no memory of its own.
    fn weight(&self) -> u64 {
        if self.now.kind == Kind::SubBuffer { 0 } else { self.now.bytes }
    }

    fn quiet_around(now: record::Tally, settings: &Settings) -> [Band; 2] {
        let bytes = if now.kind == Kind::SubBuffer { u64::MAX } else { settings.growth_bytes / BATCHES };
        [Band::around(now.count, settings.growth_objects / BATCHES), Band::around(now.bytes, bytes)]
    }

    /// Returns whether the trend must hear of it.
    #[inline(always)]
    fn add(&mut self, count: u64, bytes: u64) -> bool {
        let (count, bytes) = (self.now.count.wrapping_add(count), self.now.bytes.wrapping_add(bytes));
        (self.now.count, self.now.bytes) = (count, bytes);
        self.cell.set_numbers_of_tally(count, bytes);
        !(self.quiet[0].contains(count) && self.quiet[1].contains(bytes))
    }
}

impl Tx<'_> {
    #[inline(always)]
    pub(super) fn count_in(&mut self, slot: Slot, kind: Kind, bytes: u64) {
        let (site, tallies) = (self.op.site, &self.d.tallies);
        let is_latest = |tally: &Tally| (tally.now.site, tally.now.kind) == (site, kind);
        let place = match tallies.all.get(tallies.latest as usize).is_some_and(is_latest) {
            true => tallies.latest,
            false => self.find_tally(site, kind),
        };
        self.d[slot].tally = place;
        self.recount(place, 1, bytes, slot);
    }

    pub(super) fn count_in_again(&mut self, slot: Slot) {
        self.recount(self.d[slot].tally, 1, self.d[slot].bytes, slot);
    }

    #[inline(always)]
    pub(super) fn count_out(&mut self, slot: Slot, place: u32, bytes: u64) {
        self.recount(place, 1u64.wrapping_neg(), bytes.wrapping_neg(), slot);
    }

    /// A function that makes a context, leaks a little and releases the context never fills a batch.
    #[cold]
    pub(super) fn flush_tallies_of_closed_context(&mut self, released: Slot) {
        match self.d[released].kind {
            Kind::Context => (0..self.d.tallies.all.len() as u32).for_each(|tally| self.pass_on(tally, released)),
            _ if self.d[released].tally != NO_SLOT => self.pass_on(self.d[released].tally, released),
            _ => {}
        }
    }

    #[cold]
    #[inline(never)]
    fn find_tally(&mut self, site: SiteId, kind: Kind) -> u32 {
        let known = self.d.tallies.places.get(&(site, kind)).copied();
        self.d.tallies.latest = known.unwrap_or_else(|| self.open_tally(site, kind));
        self.d.tallies.latest
    }

    #[cold]
    fn open_tally(&mut self, site: SiteId, kind: Kind) -> u32 {
        let (now, cell) = (record::Tally { site, kind, count: 0, bytes: 0 }, self.graph.host.cell());
        cell.set(Fact::Alive(now));
        let (witness, quiet) = (self.d.witness_of(self.op), Tally::quiet_around(now, &self.graph.settings));
        let tallies = &mut self.d.tallies;
        tallies.all.push(Tally { now, cell, witness, passed_on: (0, 0, 0), quiet });
        *tallies.places.entry((site, kind)).or_insert(tallies.all.len() as u32 - 1)
    }

    #[inline(always)]
    fn recount(&mut self, place: u32, count: u64, bytes: u64, slot: Slot) {
        if self.d.tallies.all.get_mut(place as usize).is_some_and(|tally| tally.add(count, bytes)) {
            self.pass_on(place, slot);
        }
    }

    #[cold]
    fn pass_on(&mut self, place: u32, near: Slot) {
        let synchronizations = self.d.tallies.synchronizations;
        let tally = &mut self.d.tallies.all[place as usize];
        let (now, weight) = (tally.now, tally.weight());
        let (count, bytes, synchronized) =
            std::mem::replace(&mut tally.passed_on, (now.count, weight, synchronizations));
        let settings = &self.graph.settings;
        tally.quiet = Tally::quiet_around(now, settings);
        if (count, bytes) == (now.count, weight) {
            return;
        }
        let mut trends = lock(&self.graph.trends);
        let trend = trends.0.entry((now.site, now.kind)).or_default();
        trend.count = trend.count + now.count - count;
        trend.bytes = trend.bytes.wrapping_add(weight).wrapping_sub(bytes);
        if trend.count <= trend.high / 2 {
            (trend.high, trend.rises, trend.since) = (0, 0, None);
            return;
        }
        let millis = self.graph.host.millis();
        let (first_millis, first_count) = *trend.since.get_or_insert((millis, trend.count));
        trend.rises += u32::from(trend.count > trend.high && synchronizations != synchronized);
        trend.high = trend.high.max(trend.count);
        let is_past_limit = trend.count > settings.growth_objects || trend.bytes > settings.growth_bytes;
        if trend.reported || trend.rises < RISES || !is_past_limit || trend.count < trend.high {
            return;
        }
        trend.reported = true;
        let (count, bytes) = (trend.count, trend.bytes);
        drop(trends);
        let rate = story::rate(count - first_count, millis - first_millis);
        let size = if bytes > 0 { format!(" ({})", Bytes(bytes)) } else { String::new() };
        let message =
            format!("{}{size} from this line are alive, and their number rises by {rate}", now.kind.counted(count));
        self.finding(Rule::Growth, near, message, "created")
            .edit(|finding| {
                (finding.kind, finding.blamed.site, finding.count, finding.bytes) = (now.kind, now.site, count, bytes)
            })
            .report();
    }
}
