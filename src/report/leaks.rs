//! Adds up the leaks from one source line, and tells their story.

use super::model::{Item, Reach, Told};
use super::process::Process;
use super::stacks::{Resolver, Stack};
use super::words::{amount, file_name, list, shortened};
use crate::rules::{Bytes, Calls, Kept, Kind, Leak, Name};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const NAMES_SHOWN: usize = 3;

#[derive(Default)]
pub struct LeakSum {
    /// Names hold for one process, so these are of the first.
    names: Vec<Name>,
    first_process: Option<usize>,
    handle: Option<u64>,
    labels: BTreeSet<String>,
    reach: Option<Reach>,
    lost: u64,
    kept_in: Option<String>,
    retains: CallSums,
    releases: CallSums,
    kept: BTreeMap<Kind, Kept>,
    seen_kept: FxHashSet<(usize, Name)>,
}

/// How often each stack made a call, in the order in which they first did.
#[derive(Default)]
struct CallSums {
    sums: Vec<(Arc<Stack>, u64)>,
    index: FxHashMap<usize, usize>,
}

impl LeakSum {
    pub fn add(&mut self, leak: &Leak, process: &mut Process, resolver: &mut Resolver) {
        if *self.first_process.get_or_insert(process.number) == process.number {
            self.names.extend(&leak.names);
            self.names.sort_unstable();
            self.names.truncate(NAMES_SHOWN);
        }
        self.handle = self.handle.or(leak.handles.first().copied());
        self.labels.extend(leak.labels.iter().cloned());
        self.reach = Some(self.reach.unwrap_or(Reach::Kept).min(Reach::of(leak.reachable)));
        self.lost = self.lost.saturating_add(leak.lost);
        if let (None, Some(global)) = (&self.kept_in, leak.kept_in) {
            self.kept_in = process.modules.get(&global.module).map(|module| {
                let name = resolver.variable(module, global.address);
                name.unwrap_or_else(|| format!("a variable of {}", file_name(&module.path)))
            });
        }
        for (sums, calls) in [(&mut self.retains, &leak.retains), (&mut self.releases, &leak.releases)] {
            for &Calls { site, count } in calls {
                sums.add(process.stack(site, resolver), count);
            }
        }
        for kept in leak.keeps_alive.iter().filter(|kept| self.seen_kept.insert((process.number, kept.first))) {
            let sum = self.kept.entry(kept.first.kind).or_insert(Kept { first: kept.first, count: 0, bytes: 0 });
            sum.count = sum.count.saturating_add(kept.count);
            sum.bytes = sum.bytes.saturating_add(kept.bytes);
        }
    }

    pub fn is_lost(&self) -> bool {
        self.reach == Some(Reach::Lost)
    }

    /// Writes the message and the story of `item`, whose count is final. A sum of no leak is of a census.
    pub fn tell(&self, item: &mut Item) {
        let one = item.count == 1;
        (item.handle, item.labels) = (self.handle, self.labels.iter().cloned().collect());
        let reach = self.reach.unwrap_or(Reach::Unfinished);
        // What one process kept and a later one lost is told again.
        item.printed &= std::mem::replace(&mut item.reach, reach) == reach;
        item.lost = self.lost;
        item.kept_in = self.kept_in.clone().filter(|_| item.reach == Reach::Kept);
        let objects = amount(item.kind, item.count, item.bytes) + &label_words(item);
        item.message = match item.reach {
            Reach::Unfinished => format!("a process that did not finish still owned {objects}"),
            _ => format!("leaked {objects}"),
        };
        if !self.kept.is_empty() {
            let kept: Vec<_> = self.kept.values().map(kept_words).collect();
            item.message += &format!(", which {} {} alive", if one { "keeps" } else { "keep" }, list(&kept));
        }

        let mut names: Vec<_> = self.names.iter().map(Name::to_string).collect();
        match item.count.saturating_sub(names.len() as u64) {
            0 => {}
            all if names.is_empty() => names.push(item.kind.counted(all)),
            more => names.push(format!("{more} more")),
        }
        let (made, given_up) = if item.kind.is_allocation() { ("allocated", "freed") } else { ("created", "released") };
        item.blamed.text = format!("{} {} {made}", list(&names), if one { "was" } else { "were" });

        item.story = self.retains.steps("retained").chain(self.releases.steps("released")).collect();
        let (taken, released) = (item.count.saturating_add(self.retains.total()), self.releases.total());
        let text = match released {
            0 => format!("and never {given_up}"),
            _ if taken > released => format!("that makes {taken} references taken and {released} released"),
            _ => return,
        };
        item.story.push(Told { text, stack: Arc::default() });
    }
}

/// ` "blur"` for kernels, and ` of clEnqueueNDRangeKernel "blur"` for their events.
fn label_words(item: &Item) -> String {
    let mut labels: Vec<_> = item.labels.iter().map(|label| format!("\"{}\"", shortened(label, 80))).collect();
    if labels.len() > NAMES_SHOWN {
        labels.splice(NAMES_SHOWN.., ["others".to_owned()]);
    }
    match item.kind {
        _ if labels.is_empty() => String::new(),
        Kind::Event => format!(" of {} {}", item.blamed.stack.call, list(&labels)),
        _ => format!(" {}", list(&labels)),
    }
}

fn kept_words(kept: &Kept) -> String {
    match (kept.count, kept.bytes) {
        (1, 0) => kept.first.to_string(),
        (1, bytes) => format!("{} ({})", kept.first, Bytes(bytes)),
        (count, bytes) => amount(kept.first.kind, count, bytes),
    }
}

impl CallSums {
    fn add(&mut self, stack: Arc<Stack>, count: u64) {
        let at = *self.index.entry(stack.id).or_insert(self.sums.len());
        match self.sums.get_mut(at) {
            Some((_, sum)) => *sum = sum.saturating_add(count),
            None => self.sums.push((stack, count)),
        }
    }

    fn total(&self) -> u64 {
        self.sums.iter().fold(0, |total, (_, count)| total.saturating_add(*count))
    }

    fn steps(&self, verb: &str) -> impl Iterator<Item = Told> {
        self.sums.iter().map(move |(stack, count)| {
            let times = if *count == 1 { "once".to_owned() } else { format!("{count} times") };
            let elsewhere = if stack.call.is_empty() { " elsewhere" } else { "" };
            Told { text: format!("{verb} {times}{elsewhere}"), stack: stack.clone() }
        })
    }
}
