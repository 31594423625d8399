//! Follows the records of a target, and adds them up.

use super::record::{Record, SiteKey};
use super::target::{Found, Target};
use super::trend::{Amount, HISTORY, Rate};
use crate::options::Options;
use crate::record::{Entry, Fact};
use crate::report::collect::Collector;
use crate::report::model::{Item, Origin};
use crate::report::stacks::Stack;
use crate::report::suppress::Suppressions;
use crate::rules::{Kind, Name, Rule, Severity};
use crate::sys;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The number of counts in a site's history.
pub const HISTORY_POINTS: usize = 12;

pub struct Watch {
    target: Target,
    collector: Collector,
    records: Vec<Record>,
    by_path: FxHashMap<PathBuf, usize>,
    by_inode: FxHashMap<(u64, u64), usize>,
    findings: Findings,
    /// Why checking is not whole.
    gaps: BTreeSet<String>,
}

/// All that is shown of one moment.
#[derive(Clone, Default)]
pub struct State {
    /// The running processes, or all of them if none runs.
    pub processes: Vec<Origin>,
    pub running: usize,
    pub finished: usize,
    /// These left no verdict, as when they were killed.
    pub gone: usize,
    pub seconds: u64,
    pub problems: Vec<String>,
    pub sites: BTreeMap<SiteKey, Site>,
    /// By record and name.
    pub queues: BTreeMap<(usize, Name), Queue>,
    /// A finding keeps its place from one state to the next.
    pub findings: Vec<Finding>,
}

#[derive(Clone)]
pub struct Site {
    pub kind: Kind,
    pub stack: Arc<Stack>,
    pub amount: Amount,
    pub rate: Rate,
    pub is_rising: bool,
    pub history: [u64; HISTORY_POINTS],
}

#[derive(Clone)]
pub struct Queue {
    pub pid: u32,
    pub stack: Arc<Stack>,
    pub pending: u64,
}

#[derive(Clone)]
pub struct Finding {
    pub severity: Severity,
    pub rule: Rule,
    pub place: String,
    pub message: String,
    pub count: u64,
}

#[derive(Default)]
struct Findings {
    /// Their counts are those of first occurrences, without the repeats that the cells count.
    rows: Vec<Finding>,
    by_line: FxHashMap<(Rule, Kind, usize), usize>,
    /// For a record and the id of a finding in it: the row, and the count that it has had from there.
    by_id: FxHashMap<(usize, u32), (usize, u64)>,
}

impl Findings {
    fn add(&mut self, item: &Item, count: u64) -> usize {
        let new = Finding {
            severity: item.severity,
            rule: item.rule,
            place: item.route(),
            message: item.message.clone(),
            count,
        };
        let at = *self.by_line.entry((item.rule, item.kind, item.blamed.stack.id)).or_insert(self.rows.len());
        match self.rows.get_mut(at) {
            Some(row) => (row.severity, row.count) = (row.severity.max(new.severity), row.count.saturating_add(count)),
            None => self.rows.push(new),
        }
        at
    }
}

impl Watch {
    pub fn new(target: Target, options: &Options) -> Result<Watch, String> {
        let (suppressions, problems) = Suppressions::load(options.suppressions.as_deref());
        if !problems.is_empty() {
            return Err(problems.join("\n"));
        }
        Ok(Watch {
            target,
            collector: Collector::new(options, suppressions),
            records: Vec::new(),
            by_path: FxHashMap::default(),
            by_inode: FxHashMap::default(),
            findings: Findings::default(),
            gaps: BTreeSet::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn why_empty(&self) -> String {
        self.target.why_empty()
    }

    pub fn refresh(&mut self) {
        self.discover();
        let mut has_leaks = false;
        for record in &mut self.records {
            record.refresh(&mut self.collector, |collector, process, entry| {
                match (&entry, collector.take(process, &entry)) {
                    (Entry::Finding { id, finding, .. }, Some(item)) => {
                        let row = self.findings.add(item, finding.count);
                        self.findings.by_id.insert((process.number, *id), (row, finding.count));
                    }
                    (Entry::Leak(_), _) => has_leaks = true,
                    (Entry::Incomplete(reason), _) => {
                        _ = self.gaps.insert(format!("incomplete: {}: {reason}", process.origin()))
                    }
                    (Entry::Weakened(how), _) => _ = self.gaps.insert(format!("weakened: {how}")),
                    _ => {}
                }
            });
        }
        if has_leaks {
            for leak in self.collector.finish().items.iter().filter(|item| item.rule == Rule::Leak) {
                self.findings.add(leak, leak.count);
            }
        }
    }

    fn discover(&mut self) {
        self.records.iter_mut().for_each(|record| record.is_mapped = false);
        for Found { record: path, pid } in self.target.find() {
            let Some(record) = self.record_at(path) else { continue };
            record.is_mapped |= pid.is_some();
        }
    }

    fn record_at(&mut self, path: PathBuf) -> Option<&mut Record> {
        if let Some(&at) = self.by_path.get(&path) {
            return Some(&mut self.records[at]);
        }
        let inode = sys::file::identity(&path.metadata().ok()?);
        // At its end `clsan run --record` moves records, and puts a prefix before their names.
        let moved =
            self.by_inode.get(&inode).copied().filter(|&at| name(&path).ends_with(&name(&self.records[at].path)));
        let at = moved.unwrap_or(self.records.len());
        if moved.is_none() {
            self.records.push(Record::new(path.clone(), at));
        }
        self.by_path.insert(path, at);
        self.by_inode.insert(inode, at);
        Some(&mut self.records[at])
    }

    pub fn state(&self) -> State {
        let records = || self.records.iter().filter(|record| record.process.header.is_some());
        let running = records().filter(|record| record.is_running()).count();
        let finished = records().filter(|record| record.process.ended).count();
        let damage = self.records.iter().flat_map(Record::problems).map(|problem| format!("incomplete: {problem}"));
        let mut state = State {
            running,
            finished,
            gone: records().count().saturating_sub(running + finished),
            problems: damage.chain(self.gaps.iter().cloned()).collect(),
            findings: self.findings.rows.clone(),
            ..State::default()
        };
        for record in records() {
            self.add_repeats(record, &mut state);
            if running == 0 || record.is_running() {
                state.processes.push(record.process.origin());
                state.seconds = state.seconds.max(record.now / 1000);
                add_sites(record, &mut state);
                add_queues(record, &mut state);
            }
            if record.facts.contains(&Fact::Unrecorded) {
                state.problems.push(format!("incomplete: {} can no longer write its record", record.process.origin()));
            }
        }
        state
    }

    fn add_repeats(&self, record: &Record, state: &mut State) {
        for fact in &record.facts {
            let Fact::Repeats { finding, count } = *fact else { continue };
            if let Some(&(row, counted)) = self.findings.by_id.get(&(record.process.number, finding)) {
                state.findings[row].count = state.findings[row].count.saturating_add(count.saturating_sub(counted));
            }
        }
    }
}

fn add_queues(record: &Record, state: &mut State) {
    let pid = record.process.origin().pid;
    for (name, stack, pending) in &record.queues {
        state.queues.insert((record.process.number, *name), Queue { pid, stack: stack.clone(), pending: *pending });
    }
}

fn add_sites(record: &Record, state: &mut State) {
    for (&(kind, id), (stack, trend)) in &record.sites {
        let site = state.sites.entry((kind, id)).or_insert_with(|| Site {
            kind,
            stack: stack.clone(),
            amount: Amount::default(),
            rate: Rate::default(),
            is_rising: false,
            history: [0; HISTORY_POINTS],
        });
        site.amount.add(trend.latest());
        for (steps_back, count) in site.history.iter_mut().rev().enumerate() {
            let Some(time) = record.now.checked_sub(steps_back as u64 * HISTORY / HISTORY_POINTS as u64) else { break };
            *count = count.saturating_add(trend.at(time).count);
        }
        if record.is_running() {
            let rise = trend.rise(record.now);
            let rate = rise.unwrap_or_else(|| trend.recent_rate(record.now));
            site.is_rising |= rise.is_some();
            site.rate = Rate { count: site.rate.count + rate.count, bytes: site.rate.bytes + rate.bytes };
        }
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
