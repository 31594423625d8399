//! The tests that each process ran, with the verdicts of a conformance suite.

use super::model::{Item, Origin};
use crate::record::verdicts::Verdict;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A process that ran tests.
pub struct Suite {
    pub origin: Origin,
    pub name: Arc<str>,
    pub tests: BTreeMap<String, Option<Verdict>>,
}

#[derive(Default)]
pub struct Suites {
    /// By the number of the process.
    pub all: BTreeMap<usize, Suite>,
    /// The run had several programs, or verdicts, so the name of a test says too little.
    pub are_named: bool,
}

impl Suites {
    pub fn have_verdicts(&self) -> bool {
        self.verdicts().next().is_some()
    }

    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        self.all.values().flat_map(|suite| suite.tests.values().flatten().copied())
    }

    /// That of the item's test: the worst, if several processes had the item.
    pub fn verdict_of(&self, item: &Item) -> Option<Verdict> {
        let test = item.test.as_ref()?;
        item.shares.iter().filter_map(|share| *self.all.get(&share.process)?.tests.get(test)?).max()
    }

    /// The suites and names of the tests that failed or did not finish, and that none of `items` is of.
    pub fn failures_without(&self, items: &[&Item]) -> BTreeMap<(&str, &str), Verdict> {
        let with_findings: BTreeSet<_> = items
            .iter()
            .flat_map(|item| item.programs().into_iter().map(|name| (name, item.test.as_deref())))
            .collect();
        let mut failures = self.worst_verdicts();
        failures.retain(|&(suite, test), _| !with_findings.contains(&(suite, Some(test))));
        let failures = failures.into_iter().filter_map(|(test, verdict)| Some((test, verdict?)));
        failures.filter(|&(_, verdict)| verdict >= Verdict::Fail).collect()
    }

    /// By suite and test. One program may run a test several times, with other arguments or on other devices.
    pub fn worst_verdicts(&self) -> BTreeMap<(&str, &str), Option<Verdict>> {
        let mut verdicts = BTreeMap::<_, Option<Verdict>>::new();
        for suite in self.all.values() {
            for (test, &verdict) in &suite.tests {
                let worst = verdicts.entry((&*suite.name, test.as_str())).or_default();
                *worst = verdict.max(*worst);
            }
        }
        verdicts
    }
}

pub fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Skip => "skipped",
        Verdict::Pass => "passed",
        Verdict::Fail => "failed",
        Verdict::Unfinished => "unfinished",
    }
}

/// "137 passed, 9 failed, 15 skipped", or nothing without a verdict.
pub fn tally(verdicts: impl Iterator<Item = Verdict>) -> Option<String> {
    let mut counts = BTreeMap::<_, u64>::new();
    verdicts.for_each(|verdict| *counts.entry(verdict).or_default() += 1);
    let order = [Verdict::Pass, Verdict::Fail, Verdict::Unfinished, Verdict::Skip];
    let parts = order.into_iter().filter_map(|verdict| Some(format!("{} {}", counts.get(&verdict)?, word(verdict))));
    parts.reduce(|all, part| format!("{all}, {part}"))
}
