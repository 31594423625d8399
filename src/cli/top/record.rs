//! One process, as its record shows it from one moment to the next.

use super::target::records_of;
use super::trend::{Amount, Trend};
use crate::record::lending::OpenFiles;
use crate::record::read::Reader;
use crate::record::{Entry, Fact, Tally};
use crate::report::collect::Collector;
use crate::report::process::Process;
use crate::report::stacks::{Resolver, Stack};
use crate::rules::{Kind, Name, SiteId};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// A process that cannot be seen from here, as in another container, counts as running for this long after a change.
const SIGN_OF_LIFE: Duration = Duration::from_secs(5);

/// A kind of object, and the id of the stack that created it.
pub type SiteKey = (Kind, usize);

pub struct Record {
    pub path: PathBuf,
    pub process: Process,
    /// Whether a process had the record mapped at the last look.
    pub is_mapped: bool,
    /// The cells of its `.live` file, as last read.
    pub facts: Vec<Fact>,
    pub sites: FxHashMap<SiteKey, (Arc<Stack>, Trend)>,
    /// Each queue, with the stack that created it and the number of its pending commands.
    pub queues: Vec<(Name, Arc<Stack>, u64)>,
    /// Milliseconds since the process started. It stands still once the process has gone.
    pub now: u64,
    reader: Reader,
    /// What the samples of the record say. They give a history to a process that ran before `top` did.
    sampled: FxHashMap<(SiteId, Kind), Amount>,
    was_mapped: bool,
    last_change: Option<Instant>,
}

impl Record {
    pub fn new(path: PathBuf, number: usize) -> Record {
        Record {
            // It stays open, because `clsan run` removes or moves a record as soon as its process has ended.
            reader: Reader::through(path.clone(), OpenFiles::of(&path)),
            path,
            process: Process::new(number),
            is_mapped: false,
            facts: Vec::new(),
            sites: FxHashMap::default(),
            queues: Vec::new(),
            now: 0,
            sampled: FxHashMap::default(),
            was_mapped: false,
            last_change: None,
        }
    }

    pub fn is_running(&self) -> bool {
        let changed_lately = self.last_change.is_some_and(|at| at.elapsed() < SIGN_OF_LIFE);
        !self.process.ended && self.process.fate.is_none() && (self.is_mapped || changed_lately && !self.was_mapped)
    }

    /// What is wrong with the file. One that has gone with its run, or has no header yet, is no problem.
    pub fn problems(&self) -> Vec<String> {
        let has_content = self.path.metadata().is_ok_and(|file| file.len() > 0);
        if has_content { self.reader.problems() } else { Vec::new() }
    }

    /// Reads what is new. `take` gets every entry but the samples.
    pub fn refresh(&mut self, collector: &mut Collector, mut take: impl FnMut(&mut Collector, &mut Process, Entry)) {
        if self.process.ended {
            return;
        }
        // Before the entries, which then have every site that the cells name.
        let live = self.reader.live();
        let mut samples = Vec::new();
        self.reader.read(false, |entry| match entry {
            Entry::Sample { millis, tallies } => samples.push((millis, tallies)),
            entry => take(collector, &mut self.process, entry),
        });
        for (millis, tallies) in samples {
            self.take_sample(millis, &tallies, &mut collector.resolver);
        }
        if self.process.ended {
            self.reader.close_files();
            self.facts = self.process.facts.clone();
            self.queues.clear();
            let at_exit: Vec<_> = self.sampled.iter().map(|(&site, &amount)| (site, amount)).collect();
            self.observe_all(at_exit, &mut collector.resolver);
        } else if let Some(live) = live {
            self.take_cells(live.facts, &mut collector.resolver);
        }
    }

    fn take_sample(&mut self, millis: u64, tallies: &[Tally], resolver: &mut Resolver) {
        // Once the cells have been read they are more recent than any sample.
        let is_history = self.facts.is_empty();
        self.now = self.now.max(millis);
        for tally in tallies {
            let amount = Amount { count: tally.count, bytes: tally.bytes };
            let before = self.sampled.insert((tally.site, tally.kind), amount).unwrap_or_default();
            if !is_history {
                continue;
            }
            // Several sites can share a line, so only this one's part changes.
            let Some(key) = self.key(tally.site, tally.kind, resolver) else { continue };
            let Some((_, trend)) = self.sites.get_mut(&key) else { continue };
            let Amount { count, bytes } = trend.latest();
            let mut total =
                Amount { count: count.saturating_sub(before.count), bytes: bytes.saturating_sub(before.bytes) };
            total.add(amount);
            trend.observe(millis, total);
        }
    }

    fn take_cells(&mut self, facts: Vec<Fact>, resolver: &mut Resolver) {
        if !self.facts.is_empty() && facts != self.facts {
            self.last_change = Some(Instant::now());
        }
        if !self.is_mapped {
            let mapped = self.process.header.as_ref().map(|header| records_of(header.pid)).unwrap_or_default();
            self.is_mapped = mapped.iter().any(|record| record.file_name() == self.path.file_name());
        }
        self.was_mapped |= self.is_mapped;
        if self.is_running() {
            let started = self.process.header.as_ref().map_or(0, |header| header.started_millis);
            let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
            self.now = self.now.max(today.saturating_sub(started));
        }
        let alive = facts.iter().filter_map(|fact| match *fact {
            Fact::Alive(Tally { site, kind, count, bytes }) if count > 0 => {
                Some(((site, kind), Amount { count, bytes }))
            }
            _ => None,
        });
        self.observe_all(alive.collect(), resolver);
        self.queues.clear();
        for fact in &facts {
            if let Fact::Pending { queue, site, commands } = *fact {
                self.queues.push((queue, self.process.stack(site, resolver), commands));
            }
        }
        self.facts = facts;
    }

    /// A site that is not in `alive` has no objects.
    fn observe_all(&mut self, alive: Vec<((SiteId, Kind), Amount)>, resolver: &mut Resolver) {
        let mut totals = FxHashMap::<SiteKey, Amount>::default();
        for ((site, kind), amount) in alive {
            if let Some(key) = self.key(site, kind, resolver) {
                totals.entry(key).or_default().add(amount);
            }
        }
        self.sites.retain(|key, (_, trend)| {
            trend.observe(self.now, totals.get(key).copied().unwrap_or_default());
            !trend.is_idle(self.now)
        });
    }

    /// Adds the site to `sites`. Platforms and root devices have no place there, as nobody releases them.
    fn key(&mut self, site: SiteId, kind: Kind, resolver: &mut Resolver) -> Option<SiteKey> {
        if matches!(kind, Kind::Platform | Kind::Device) {
            return None;
        }
        let stack = self.process.stack(site, resolver);
        let key = (kind, stack.id_with_callers);
        self.sites.entry(key).or_insert_with(|| (stack, Trend::default()));
        Some(key)
    }
}
