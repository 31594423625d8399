//! What the normal run had, which no failed call is to blame for.

use crate::report::model::{Item, Report};
use crate::report::stacks::source_line;
use crate::report::unfinished::Crash;
use crate::rules::{Kind, Rule};
use crate::stack::symbols::Frame;
use crate::sys::supervise::End;
use rustc_hash::{FxHashMap, FxHashSet};

/// Equal for one finding in different runs.
pub type Key = (Rule, Kind, usize, Option<String>);

pub fn key(item: &Item) -> Key {
    (item.rule, item.kind, item.blamed.stack.id, item.test.clone())
}

type Line = (Kind, Option<Frame>);

fn line(item: &Item) -> Line {
    (item.kind, item.blamed.stack.location().map(source_line))
}

/// How many objects one process leaked from each line, by any stack.
pub struct LeakedByLine(FxHashMap<Line, u64>);

impl LeakedByLine {
    pub fn of(items: &[Item]) -> LeakedByLine {
        let mut leaked = FxHashMap::<Line, u64>::default();
        for item in items.iter().filter(|item| item.rule == Rule::Leak) {
            let count = leaked.entry(line(item)).or_default();
            *count = count.saturating_add(item.count);
        }
        LeakedByLine(leaked)
    }

    pub fn at_line_of(&self, item: &Item) -> u64 {
        self.0.get(&line(item)).copied().unwrap_or(0)
    }
}

pub struct Usual {
    pub end: Option<End>,
    /// The most that one process had.
    counts: FxHashMap<Key, u64>,
    /// What is made on first use comes from another stack once the first user has failed.
    caches: FxHashSet<Line>,
    singletons: FxHashSet<Line>,
    crashes: FxHashSet<usize>,
}

impl Usual {
    pub fn of(report: &Report, end: Option<End>) -> Usual {
        let mut by_process = FxHashMap::<_, u64>::default();
        let mut counts = FxHashMap::<_, u64>::default();
        for (item, share) in report.items.iter().flat_map(|item| item.shares.iter().map(move |share| (item, share))) {
            let count = by_process.entry((key(item), share.process)).or_default();
            *count = count.saturating_add(share.count);
            counts.entry(key(item)).and_modify(|most| *most = (*most).max(*count)).or_insert(*count);
        }
        let lines = |wanted: fn(&Item) -> bool| report.items.iter().filter(|item| wanted(item)).map(line).collect();
        let crashes = report.unfinished.iter().filter_map(|process| Some(process.crash.as_ref()?.stack.id)).collect();
        Usual {
            end,
            counts,
            caches: lines(|item| item.reach.is_kept()),
            singletons: lines(|item| item.one_off),
            crashes,
        }
    }

    pub fn has_crash(&self, crash: &Crash) -> bool {
        self.crashes.contains(&crash.stack.id)
    }

    /// `items` are those of one process.
    pub fn leave_out(&self, items: &mut Vec<Item>) {
        let leaked = LeakedByLine::of(items);
        items.retain(|item| !self.has(item, leaked.at_line_of(item)));
    }

    pub fn has(&self, item: &Item, leaked_at_line: u64) -> bool {
        match self.counts.get(&key(item)) {
            Some(&most) => item.rule != Rule::Leak || item.reach.is_kept() || item.count <= most,
            None if item.rule != Rule::Leak => false,
            None => {
                let line = line(item);
                item.reach.is_kept() && self.caches.contains(&line)
                    || leaked_at_line == 1 && self.singletons.contains(&line)
            }
        }
    }
}
