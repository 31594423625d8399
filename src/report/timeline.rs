//! The objects that the application owned over time, by creation site, added up over all processes.

use super::process::Process;
use super::stacks::{Resolver, Stack};
use crate::record::Tally;
use crate::rules::{Kind, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::sync::Arc;

/// Below this share of the run, a rise would be drawn as a wall.
const LEAST_RISE: f64 = 0.15;

#[derive(Default)]
pub struct Timeline {
    sources: Vec<(Kind, Arc<Stack>)>,
    index: FxHashMap<(Kind, usize), usize>,
    latest: FxHashMap<(usize, SiteId, Kind), u64>,
    /// The time since the epoch, and how the count of each source changed then.
    samples: Vec<(u64, Vec<(usize, f64)>)>,
    started: Option<u64>,
}

pub struct Plot {
    /// The length of the run, if the x axis is time and not the order of the samples.
    pub millis: Option<u64>,
    /// Those that end highest come first.
    pub lines: Vec<Line>,
    pub left_out: usize,
}

pub struct Line {
    pub kind: Kind,
    pub stack: Arc<Stack>,
    /// x from 0 to 1, and the count.
    pub points: Vec<(f64, f64)>,
    pub peak: u64,
    pub last: u64,
}

impl Timeline {
    pub fn add(&mut self, millis: u64, tallies: &[Tally], process: &mut Process, resolver: &mut Resolver) {
        let started = process.header.as_ref().map_or(0, |header| header.started_millis);
        self.started = Some(self.started.map_or(started, |earliest| earliest.min(started)));
        let mut changes = Vec::new();
        for tally in tallies.iter().filter(|tally| !matches!(tally.kind, Kind::Platform | Kind::Device)) {
            let before = self.latest.insert((process.number, tally.site, tally.kind), tally.count).unwrap_or(0);
            let stack = process.stack(tally.site, resolver);
            let source = *self.index.entry((tally.kind, stack.id)).or_insert_with(|| {
                self.sources.push((tally.kind, stack));
                self.sources.len() - 1
            });
            changes.push((source, tally.count as f64 - before as f64));
        }
        self.samples.push((started.saturating_add(millis), changes));
    }

    pub fn plot(&mut self, most_lines: usize) -> Plot {
        self.samples.sort_by_key(|(time, _)| *time);
        let (mut last, mut peak) = (vec![0.0; self.sources.len()], vec![0.0f64; self.sources.len()]);
        for (_, changes) in &self.samples {
            changes.iter().for_each(|&(source, change)| last[source] += change);
            changes.iter().for_each(|&(source, _)| peak[source] = peak[source].max(last[source]));
        }
        let mut chosen: Vec<_> = (0..self.sources.len()).filter(|&source| peak[source] > 0.0).collect();
        chosen.sort_by_key(|&source| Reverse((last[source] as u64, peak[source] as u64)));
        let left_out = chosen.len().saturating_sub(most_lines);
        chosen.truncate(most_lines);

        let start = self.started.unwrap_or(0);
        let length = self.samples.last().map_or(0, |(end, _)| end - start);
        let by_time = length > 0 && chosen.first().is_some_and(|&top| self.rise(top) >= LEAST_RISE * length as f64);
        let line = |source: usize| {
            let (mut points, mut count) = (vec![(0.0, 0.0)], 0.0);
            for (order, (time, changes)) in self.samples.iter().enumerate() {
                count += changes.iter().filter(|(changed, _)| *changed == source).map(|(_, by)| by).sum::<f64>();
                let by_order = (order + 1) as f64 / self.samples.len() as f64;
                points.push((if by_time { (time - start) as f64 / length as f64 } else { by_order }, count));
            }
            let (kind, stack) = self.sources[source].clone();
            Line { kind, stack, points, peak: peak[source] as u64, last: last[source] as u64 }
        };
        Plot { millis: by_time.then_some(length), lines: chosen.iter().copied().map(line).collect(), left_out }
    }

    /// The time from the first change of a source to its last, or 0 if the clock is too coarse to show it.
    fn rise(&self, source: usize) -> f64 {
        let changed = self.samples.iter().filter(|(_, changes)| changes.iter().any(|(changed, _)| *changed == source));
        let times: Vec<_> = changed.map(|(time, _)| *time).collect();
        let span = times.last().zip(times.first()).map_or(0, |(last, first)| last - first);
        if span < 20 { 0.0 } else { span as f64 }
    }
}
