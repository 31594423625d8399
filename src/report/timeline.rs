//! The objects that the application owned over time, by creation site, added up over all processes.

use super::process::Process;
use super::stacks::{Resolver, Stack};
use crate::record::Tally;
use crate::rules::{Bytes, Kind, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::sync::Arc;

/// Below this share of the run, a rise would be drawn as a wall.
const LEAST_RISE: f64 = 0.15;
/// A rise shorter than this is mostly the clock's steps.
const LEAST_RISE_MILLIS: u64 = 20;

#[derive(Default)]
pub struct Timeline {
    sources: Vec<(Kind, Arc<Stack>)>,
    index: FxHashMap<(Kind, usize), usize>,
    /// The count and the bytes of each site of each process.
    latest: FxHashMap<(usize, SiteId, Kind), (u64, u64)>,
    /// The time since the epoch, and what changed then.
    samples: Vec<(u64, Vec<Change>)>,
    started: Option<u64>,
}

struct Change {
    source: usize,
    count: f64,
    bytes: f64,
}

pub struct Plot {
    /// The length of the run, if the x axis is time and not the order of the samples.
    pub millis: Option<u64>,
    /// Where each value of a series lies, from 0 to 1.
    pub xs: Vec<f64>,
    /// Those that end with most objects come first.
    pub lines: Vec<Line>,
    pub left_out: usize,
}

pub struct Line {
    pub kind: Kind,
    pub stack: Arc<Stack>,
    pub count: Series,
    pub bytes: Series,
}

pub struct Series {
    pub values: Vec<f64>,
    pub peak: u64,
    pub last: u64,
}

impl Line {
    pub fn peak_size(&self) -> Bytes {
        Bytes(self.bytes.peak)
    }

    pub fn last_size(&self) -> Bytes {
        Bytes(self.bytes.last)
    }
}

impl Timeline {
    pub fn add(&mut self, millis: u64, tallies: &[Tally], process: &mut Process, resolver: &mut Resolver) {
        let started = process.header.as_ref().map_or(0, |header| header.started_millis);
        self.started = Some(self.started.map_or(started, |earliest| earliest.min(started)));
        let mut changes = Vec::new();
        for tally in tallies.iter().filter(|tally| !matches!(tally.kind, Kind::Platform | Kind::Device)) {
            let key = (process.number, tally.site, tally.kind);
            let (count, bytes) = self.latest.insert(key, (tally.count, tally.bytes)).unwrap_or_default();
            let stack = process.stack(tally.site, resolver);
            let source = *self.index.entry((tally.kind, stack.id)).or_insert_with(|| {
                self.sources.push((tally.kind, stack));
                self.sources.len() - 1
            });
            let (count, bytes) = (tally.count as f64 - count as f64, tally.bytes as f64 - bytes as f64);
            changes.push(Change { source, count, bytes });
        }
        self.samples.push((started.saturating_add(millis), changes));
    }

    pub fn plot(&mut self, most_lines: usize) -> Plot {
        self.samples.sort_by_key(|(time, _)| *time);
        let mut chosen = self.ranked(|change| change.count);
        let left_out = chosen.len().saturating_sub(most_lines);
        // A few large buffers can matter more than many small objects, so they get up to half of the lines.
        let mut largest = self.ranked(|change| change.bytes);
        largest.truncate(most_lines / 2);
        let others = chosen.iter().copied().filter(|source| !largest.contains(source));
        let others: Vec<_> = others.take(most_lines - largest.len()).collect();
        chosen.retain(|source| largest.contains(source) || others.contains(source));

        let start = self.started.unwrap_or(0);
        let length = self.samples.last().map_or(0, |(end, _)| end - start);
        let rise = chosen.first().map_or(0, |&top| self.rise(top));
        let by_time = rise >= LEAST_RISE_MILLIS && rise as f64 >= LEAST_RISE * length as f64;
        let mut xs = vec![0.0];
        if by_time {
            xs.extend(self.samples.iter().map(|(time, _)| (time - start) as f64 / length as f64));
        } else {
            xs.extend((1..=self.samples.len()).map(|order| order as f64 / self.samples.len() as f64));
        }
        let line = |&source: &usize| {
            let (kind, stack) = self.sources[source].clone();
            let (count, bytes) =
                (self.series(source, |change| change.count), self.series(source, |change| change.bytes));
            Line { kind, stack, count, bytes }
        };
        Plot { millis: by_time.then_some(length), xs, lines: chosen.iter().map(line).collect(), left_out }
    }

    /// The sources that ever had any of a quantity: first those that end highest, and then by their peaks.
    fn ranked(&self, quantity: fn(&Change) -> f64) -> Vec<usize> {
        let (mut last, mut peak) = (vec![0.0; self.sources.len()], vec![0.0f64; self.sources.len()]);
        for (_, changes) in &self.samples {
            changes.iter().for_each(|change| last[change.source] += quantity(change));
            changes.iter().for_each(|&Change { source, .. }| peak[source] = peak[source].max(last[source]));
        }
        let mut ranked: Vec<_> = (0..self.sources.len()).filter(|&source| peak[source] > 0.0).collect();
        ranked.sort_by_key(|&source| Reverse((last[source] as u64, peak[source] as u64)));
        ranked
    }

    fn series(&self, source: usize, quantity: fn(&Change) -> f64) -> Series {
        let (mut values, mut value) = (vec![0.0], 0.0);
        for (_, changes) in &self.samples {
            value += changes.iter().filter(|change| change.source == source).map(quantity).sum::<f64>();
            values.push(value);
        }
        Series { peak: values.iter().copied().fold(0.0, f64::max) as u64, last: value as u64, values }
    }

    /// The time from the first change of a source to its last.
    fn rise(&self, source: usize) -> u64 {
        let changed = self.samples.iter().filter(|(_, changes)| changes.iter().any(|change| change.source == source));
        let times: Vec<_> = changed.map(|(time, _)| *time).collect();
        times.last().zip(times.first()).map_or(0, |(last, first)| last - first)
    }
}
