//! Makes one finding of the same one in many runs, and one note of all that was merely left at exit.

use super::giving_up::{Departure, Habits, Manner};
use super::usual::{Key, LeakedByLine, Usual, key};
use crate::options::Options;
use crate::report::model::{Injected, Item, Told};
use crate::report::words::counted;
use crate::rules::{Rule, Severity};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

const OTHERS_SHOWN: usize = 5;

#[derive(Default)]
pub struct Merger {
    findings: BTreeMap<Key, Merged>,
    suppressed: FxHashSet<Key>,
    habits: Habits,
}

struct Merged {
    /// As the process with the lowest rank had it, so that its counts are those of one run.
    item: Item,
    rank: Rank,
    /// The most that a process with this finding leaked from its line.
    leaked_at_line: u64,
    occurrences: Vec<(Rank, Arc<Injected>)>,
}

/// The lowest is the clearest case.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    severity: Reverse<Severity>,
    manner: Manner,
    is_kept: bool,
    run: usize,
}

impl Merger {
    pub fn add(
        &mut self,
        run: usize,
        injected: &Arc<Injected>,
        departure: Departure,
        items: Vec<Item>,
        hidden: &[Item],
        leaked: &LeakedByLine,
    ) {
        self.habits.count(&departure);
        self.suppressed.extend(hidden.iter().map(key));
        for item in items {
            let (severity, is_kept) = (Reverse(item.severity), item.reach.is_kept());
            let rank = Rank { severity, manner: departure.manner, is_kept, run };
            let leaked_at_line = leaked.at_line_of(&item);
            let Some(merged) = self.findings.get_mut(&key(&item)) else {
                self.findings.insert(
                    key(&item),
                    Merged { item, rank, leaked_at_line, occurrences: vec![(rank, injected.clone())] },
                );
                continue;
            };
            merged.occurrences.push((rank, injected.clone()));
            merged.leaked_at_line = merged.leaked_at_line.max(leaked_at_line);
            if rank < merged.rank {
                (merged.item, merged.rank) = (item, rank);
            }
        }
    }

    pub fn has_serious_findings(&self) -> bool {
        self.findings.values().any(|merged| merged.item.is_serious())
    }

    pub fn leave_out(&mut self, usual: &Usual) {
        self.findings.retain(|_, merged| !usual.has(&merged.item, merged.leaked_at_line));
    }

    pub fn suppressed(&self) -> u64 {
        self.suppressed.len() as u64
    }

    pub fn finish(self, options: &Options) -> Vec<Item> {
        let (mut items, mut left, mut left_in) = (Vec::new(), Vec::new(), BTreeMap::new());
        for Merged { mut item, mut occurrences, .. } in self.findings.into_values() {
            occurrences.sort_by_key(|&(rank, _)| rank);
            let (folded, others): (Vec<_>, Vec<_>) = occurrences
                .into_iter()
                .partition(|(rank, _)| self.habits.is_merely_left(&item, rank.is_kept, rank.manner));
            if others.is_empty() {
                let runs: BTreeMap<_, _> = folded.into_iter().map(|(rank, injected)| (rank.run, injected)).collect();
                left.push((Reverse(runs.len()), item));
                left_in.extend(runs);
                continue;
            }
            let mut runs = FxHashSet::default();
            item.injected = others.into_iter().filter(|(rank, _)| runs.insert(rank.run)).map(|(_, it)| it).collect();
            items.push(item);
        }
        left.sort_by_cached_key(|(runs, item)| (*runs, item.kind, item.place()));
        items.extend(fold(left, left_in.into_values().collect(), options));
        items.iter_mut().for_each(tell_of_failure);
        items
    }
}

/// `left` has what was left in the most runs first.
fn fold(left: Vec<(Reverse<usize>, Item)>, injected: Vec<Arc<Injected>>, options: &Options) -> Option<Item> {
    let (_, first) = left.first()?;
    let mut item = Item::new(Rule::LeftAtExit, first.kind, None, first.origin.clone(), first.blamed.stack.clone());
    let mut steps = left.iter().map(|(Reverse(runs), left)| Told {
        text: format!("{} left {}, made", counted(*runs as u64, "run", "runs"), left.extent()),
        stack: left.blamed.stack.clone(),
    });
    (item.blamed, item.story) = (steps.next()?, steps.collect());
    item.message = format!(
        "in {} the program gave up without cleaning up, and left what {} had made",
        counted(injected.len() as u64, "run", "runs"),
        counted(left.len() as u64, "call stack", "call stacks"),
    );
    (item.count, item.injected) = (left.len() as u64, injected);
    item.severity = options.severity_of_rule(Rule::LeftAtExit, false, false);
    (item.severity != Severity::Off).then_some(item)
}

/// As steps of the story, which every form shows.
fn tell_of_failure(item: &mut Item) {
    let Some((first, others)) = item.injected.split_first() else { return };
    let told = Told { text: format!("after an injected {} was returned", first.error), stack: first.stack.clone() };
    if item.blamed.text.is_empty() {
        item.blamed = told;
    } else {
        item.story.push(told);
    }
    let mut lines: Vec<_> = others.iter().map(|other| format!("also after a failed {}", other.describe())).collect();
    if lines.len() > OTHERS_SHOWN + 1 {
        lines.splice(
            OTHERS_SHOWN..,
            [format!("and after {} more, which the JSON report lists", others.len() - OTHERS_SHOWN)],
        );
    }
    lines.extend([format!("repeat: {}", first.repeat), format!("debug: {}", first.debug)]);
    item.story.extend(lines.into_iter().map(|text| Told { text, stack: Arc::default() }));
}
