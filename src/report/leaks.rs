//! Adds up the leaks from one source line, and tells their story.

use super::model::{Item, Told};
use super::process::Process;
use super::stacks::{Resolver, Stack};
use super::words::{amount, list};
use crate::rules::{Bytes, Calls, Kept, Kind, Leak, Name};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::sync::Arc;

const NAMES_SHOWN: usize = 3;

#[derive(Default)]
pub struct LeakSum {
    /// Names hold for one process, so these are of the first.
    names: Vec<Name>,
    first_process: Option<usize>,
    retains: Vec<(Arc<Stack>, u64)>,
    releases: Vec<(Arc<Stack>, u64)>,
    kept: BTreeMap<Kind, Kept>,
    seen_kept: FxHashSet<(usize, Name)>,
}

impl LeakSum {
    pub fn add(&mut self, leak: &Leak, process: &mut Process, resolver: &mut Resolver) {
        if *self.first_process.get_or_insert(process.number) == process.number {
            self.names.extend(&leak.names);
            self.names.sort_unstable();
            self.names.truncate(NAMES_SHOWN);
        }
        for (sums, calls) in [(&mut self.retains, &leak.retains), (&mut self.releases, &leak.releases)] {
            for &Calls { site, count } in calls {
                let stack = process.stack(site, resolver);
                match sums.iter_mut().find(|(known, _)| known.id == stack.id) {
                    Some((_, sum)) => *sum = sum.saturating_add(count),
                    None => sums.push((stack, count)),
                }
            }
        }
        for kept in leak.keeps_alive.iter().filter(|kept| self.seen_kept.insert((process.number, kept.first))) {
            let sum = self.kept.entry(kept.first.kind).or_insert(Kept { first: kept.first, count: 0, bytes: 0 });
            sum.count = sum.count.saturating_add(kept.count);
            sum.bytes = sum.bytes.saturating_add(kept.bytes);
        }
    }

    /// Writes the message and the story of `item`, whose count is final.
    pub fn tell(&self, item: &mut Item) {
        let one = item.count == 1;
        item.message = format!("leaked {}", amount(item.kind, item.count, item.bytes));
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

        item.story = steps("retained", &self.retains).chain(steps("released", &self.releases)).collect();
        let total = |calls: &[(Arc<Stack>, u64)]| calls.iter().fold(0u64, |sum, (_, count)| sum.saturating_add(*count));
        let (taken, released) = (item.count.saturating_add(total(&self.retains)), total(&self.releases));
        let text = match released {
            0 => format!("and never {given_up}"),
            _ if taken > released => format!("that makes {taken} references taken and {released} released"),
            _ => return,
        };
        item.story.push(Told { text, stack: Arc::default() });
    }
}

fn kept_words(kept: &Kept) -> String {
    match (kept.count, kept.bytes) {
        (1, 0) => kept.first.to_string(),
        (1, bytes) => format!("{} ({})", kept.first, Bytes(bytes)),
        (count, bytes) => amount(kept.first.kind, count, bytes),
    }
}

fn steps<'a>(verb: &'a str, calls: &'a [(Arc<Stack>, u64)]) -> impl Iterator<Item = Told> + 'a {
    calls.iter().map(move |(stack, count)| {
        let times = if *count == 1 { "once".to_owned() } else { format!("{count} times") };
        let elsewhere = if stack.call.is_empty() { " elsewhere" } else { "" };
        Told { text: format!("{verb} {times}{elsewhere}"), stack: stack.clone() }
    })
}
