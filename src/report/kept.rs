//! Kept objects as totals. Which test fills a cache, and how full a pool is at exit, differ between equal runs.

use super::model::Item;
use crate::rules::Kind;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Amount {
    pub count: u64,
    pub bytes: u64,
}

impl Amount {
    /// By more than half, and by more than the objects or bytes of `margin`.
    pub fn is_clear_rise_from(self, before: Amount, margin: (u64, u64)) -> bool {
        let rose = |now: u64, before: u64, least: u64| now.saturating_sub(before) > (before / 2).max(least);
        rose(self.count, before.count, margin.0) || rose(self.bytes, before.bytes, margin.1)
    }

    pub fn max(self, other: Amount) -> Amount {
        Amount { count: self.count.max(other.count), bytes: self.bytes.max(other.bytes) }
    }

    pub fn per_process(self, processes: u64) -> Amount {
        Amount { count: self.count.div_ceil(processes.max(1)), bytes: self.bytes.div_ceil(processes.max(1)) }
    }
}

/// The most objects of one kind that any process of a program kept.
#[derive(Serialize, Deserialize)]
pub struct Total {
    pub program: String,
    pub kind: String,
    #[serde(flatten)]
    pub amount: Amount,
}

/// What each process kept, with the name of its program.
pub fn by_process<'a>(items: impl Iterator<Item = &'a Item>) -> BTreeMap<(usize, Kind), (&'a str, Amount)> {
    let mut totals = BTreeMap::new();
    for item in items.filter(|item| item.reach.is_kept()) {
        for share in &item.shares {
            let (_, total) = totals.entry((share.process, item.kind)).or_insert((&*share.program, Amount::default()));
            total.count = total.count.saturating_add(share.count);
            total.bytes = total.bytes.saturating_add(share.bytes);
        }
    }
    totals
}

pub fn by_program(items: &[Item]) -> Vec<Total> {
    let mut totals = BTreeMap::<_, Amount>::new();
    for ((_, kind), (program, amount)) in by_process(items.iter()) {
        let most = totals.entry((program, kind)).or_default();
        *most = most.max(amount);
    }
    let total = |((program, kind), amount): ((&str, Kind), _)| Total {
        program: program.to_owned(),
        kind: kind.id().to_owned(),
        amount,
    };
    totals.into_iter().map(total).collect()
}
