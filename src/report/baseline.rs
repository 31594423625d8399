//! Which findings an earlier report excuses. Each earlier finding excuses one that has not clearly risen, and kept
//! objects are compared as totals.

use super::earlier::{EarlierFinding, EarlierReport};
use super::fingerprint;
use super::forms::Sources;
use super::kept::{self, Amount, Total};
use super::model::{Item, Reach};
use super::test_names::without_parameters;
use super::words::amount;
use super::wrappers::Wrappers;
use crate::rules::{Kind, Rule};
use crate::stack::symbols::Frame;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::path::Path;

/// A baseline forgives this many more lost objects, or bytes, than it has.
const LOST_MARGIN: (u64, u64) = (2, 64 << 10);

pub struct Baseline {
    wrappers: Wrappers,
    /// The largest first.
    findings: Vec<Traits>,
    stacks: FxHashSet<String>,
    /// `None` if version 0.1.0 wrote it. It is then judged as that version did: by test, and whatever the counts.
    kept: Option<Vec<Total>>,
}

/// What a finding is recognised by, then or now.
struct Traits {
    /// The rule, the kind and the stack.
    stack: String,
    /// The kind and the function of the location, for a leak of one object per process in a test.
    singleton: Option<String>,
    test: Option<String>,
    source: Option<String>,
    line: Option<u32>,
    amount: Amount,
    /// Of a lost leak, which may have kept objects too.
    lost: Option<u64>,
    processes: u64,
    is_kept: bool,
}

/// What two findings must share to be paired.
#[derive(Clone, Copy)]
struct Likeness {
    origin: Origin,
    source: bool,
    line: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    StackAndTest,
    /// A test's parameters may name a device.
    StackAndTestFamily,
    Stack,
    /// What is made on first use is charged to whichever test comes first.
    Singleton,
}

const fn likeness(origin: Origin, source: bool, line: bool) -> Likeness {
    Likeness { origin, source, line }
}

/// The closest first, so that of two leaks in one function the old one gets the excuse.
const LIKENESSES: [Likeness; 8] = [
    likeness(Origin::StackAndTest, true, true),
    likeness(Origin::StackAndTest, true, false),
    likeness(Origin::StackAndTestFamily, true, false),
    likeness(Origin::Stack, true, false),
    likeness(Origin::StackAndTest, false, true),
    likeness(Origin::StackAndTest, false, false),
    likeness(Origin::StackAndTestFamily, false, false),
    likeness(Origin::Singleton, true, false),
];

type Key<'a> = (&'a str, Option<&'a str>, Option<&'a str>, Option<u32>);

impl Traits {
    fn key(&self, likeness: Likeness) -> Option<Key<'_>> {
        let (origin, test) = match likeness.origin {
            Origin::StackAndTest => (&self.stack, self.test.as_deref()),
            Origin::StackAndTestFamily => (&self.stack, self.test.as_deref().map(without_parameters)),
            Origin::Stack => (&self.stack, None),
            Origin::Singleton => (self.singleton.as_ref()?, None),
        };
        Some((origin, test, self.source.as_deref().filter(|_| likeness.source), self.line.filter(|_| likeness.line)))
    }

    /// More processes that each leak as much as before are no rise.
    fn has_risen_from(&self, earlier: &Traits) -> bool {
        self.is_rise(self.amount, earlier, earlier.amount)
    }

    fn has_lost_more_than(&self, earlier: &Traits) -> bool {
        let [now, before] = [self, earlier].map(|traits| traits.lost.map(|count| Amount { count, bytes: 0 }));
        now.zip(before).is_some_and(|(now, before)| self.is_rise(now, earlier, before))
    }

    fn is_rise(&self, now: Amount, earlier: &Traits, before: Amount) -> bool {
        now.is_clear_rise_from(before, LOST_MARGIN)
            && now.per_process(self.processes).is_clear_rise_from(before.per_process(earlier.processes), LOST_MARGIN)
    }
}

impl Baseline {
    pub fn load(path: &Path, wrappers: Wrappers) -> Result<Baseline, String> {
        let EarlierReport { findings, kept } = EarlierReport::load(path)?;
        let mut baseline = Baseline { wrappers, findings: Vec::new(), stacks: FxHashSet::default(), kept };
        baseline.findings = findings.into_iter().map(|earlier| baseline.traits_of_earlier(earlier)).collect();
        baseline.findings.sort_by_key(|traits| Reverse((traits.amount.count, traits.amount.bytes)));
        baseline.stacks = baseline.findings.iter().map(|traits| traits.stack.clone()).collect();
        Ok(baseline)
    }

    /// Whether it is in fact known can be told only when all findings are in.
    pub fn may_know(&self, item: &Item) -> bool {
        self.stacks.contains(&self.stack_of_item(item))
    }

    /// Sets `in_baseline`, or `rise` for what has outgrown the baseline.
    pub fn mark(&self, items: &mut [Item], sources: &mut Sources) {
        let traits: Vec<_> = items.iter().map(|item| self.traits_of_item(item, sources)).collect();
        let mut pairs = Pairs { now: &traits, earlier: &self.findings, of_item: vec![None; items.len()] };
        let Some(totals) = &self.kept else {
            pairs.add(|likeness| likeness.origin == Origin::StackAndTest, |_| true, |_| true);
            return self.mark_as_version_1(items, &pairs);
        };
        // An object that was kept and is now lost is new.
        pairs.add(|_| true, |at| items[at].reach == Reach::Lost, |earlier| !earlier.is_kept);
        pairs.add(|_| true, |at| items[at].reach == Reach::Unknown, |_| true);
        pairs.add(|_| true, |at| items[at].reach.is_kept(), |_| true);
        pairs.add_new_parameters(|at| !items[at].reach.is_kept());

        let mut is_in_totals = vec![false; items.len()];
        for (at, item) in items.iter_mut().enumerate() {
            let earlier = pairs.earlier_of(at);
            if item.reach.is_kept() && earlier.is_none_or(|earlier| earlier.is_kept) {
                is_in_totals[at] = true;
            } else if let Some(earlier) = earlier {
                let has_risen = item.rule == Rule::Leak && traits[at].has_risen_from(earlier);
                item.rise = has_risen.then(|| format!("the baseline has {}", words(item.kind, earlier.amount)));
                if !has_risen && traits[at].has_lost_more_than(earlier) {
                    item.rise = earlier.lost.map(|lost| format!("the baseline has only {lost} lost"));
                }
                item.in_baseline = item.rise.is_none();
            }
        }
        mark_kept(items, &is_in_totals, &pairs, totals);
    }

    fn mark_as_version_1(&self, items: &mut [Item], pairs: &Pairs) {
        let group = |item: &Item| {
            let frames = fingerprint::group_in_version_1(&item.blamed.stack.frames, &self.wrappers);
            (item.rule, item.kind, item.test.clone(), frames)
        };
        let paired = items.iter().enumerate().filter(|(at, _)| pairs.earlier_of(*at).is_some());
        let known: FxHashSet<_> = paired.map(|(_, item)| group(item)).collect();
        for item in items {
            item.in_baseline = known.contains(&group(item));
        }
    }

    fn stack(&self, rule: &str, kind: &str, frames: &[Frame], call: &str) -> String {
        let stack = match self.kept {
            Some(_) => fingerprint::of_stack(frames, call, &self.wrappers),
            None => fingerprint::of_stack_version_1(frames, &self.wrappers),
        };
        format!("{rule} {kind}\n{stack}")
    }

    fn stack_of_item(&self, item: &Item) -> String {
        self.stack(item.rule.id(), item.kind.id(), &item.blamed.stack.frames, &item.blamed.stack.call)
    }

    fn traits_of_item(&self, item: &Item, sources: &mut Sources) -> Traits {
        let test = if self.kept.is_some() { item.test.as_deref() } else { fingerprint::test_in_version_1(item) };
        let is_singleton = item.rule == Rule::Leak && item.count == item.processes && test.is_some();
        Traits {
            stack: self.stack_of_item(item),
            singleton: singleton(item.kind.id(), item.location()).filter(|_| is_singleton),
            test: test.map(str::to_owned),
            source: sources.line(item.location()),
            line: item.location().and_then(|frame| frame.line),
            amount: Amount { count: item.count, bytes: item.bytes },
            lost: (item.reach == Reach::Lost).then_some(item.lost),
            processes: item.processes,
            is_kept: item.reach.is_kept(),
        }
    }

    fn traits_of_earlier(&self, earlier: EarlierFinding) -> Traits {
        let frames: Vec<_> = earlier.stack.into_iter().map(Frame::from).collect();
        let is_singleton =
            earlier.rule == Rule::Leak.id() && earlier.count == earlier.processes && earlier.test.is_some();
        let location = earlier.location.map(Frame::from);
        Traits {
            stack: self.stack(&earlier.rule, &earlier.kind, &frames, earlier.call.as_deref().unwrap_or_default()),
            singleton: singleton(&earlier.kind, location.as_ref()).filter(|_| is_singleton),
            test: earlier.test,
            source: earlier.source,
            line: location.and_then(|frame| frame.line),
            amount: Amount { count: earlier.count, bytes: earlier.bytes },
            lost: earlier.lost,
            processes: earlier.processes,
            is_kept: earlier.reachable == Some(true) || earlier.unfinished,
        }
    }
}

fn singleton(kind: &str, location: Option<&Frame>) -> Option<String> {
    Some(format!("{kind} {}", fingerprint::of_frame(location?)))
}

fn words(kind: Kind, Amount { count, bytes }: Amount) -> String {
    amount(kind, count, bytes)
}

/// Where a process's total has clearly risen, the findings that have grown are new.
fn mark_kept(items: &mut [Item], is_in_totals: &[bool], pairs: &Pairs, totals: &[Total]) {
    let mut most = FxHashMap::<(Option<&str>, &str), Amount>::default();
    for Total { program, kind, amount } in totals {
        for program in [Some(program.as_str()), None] {
            let most = most.entry((program, kind)).or_default();
            *most = most.max(*amount);
        }
    }
    let programs: FxHashSet<_> = totals.iter().map(|total| total.program.as_str()).collect();
    let members: Vec<_> = (0..items.len()).filter(|&at| is_in_totals[at]).collect();
    let mut rises = FxHashMap::default();
    for ((process, kind), (program, now)) in kept::by_process(members.iter().map(|&at| &items[at])) {
        // A program that is new, or renamed, may keep as much as any other did.
        let before = most.get(&(programs.get(program).copied(), kind.id())).copied().unwrap_or_default();
        if now.is_clear_rise_from(before, Reach::Kept.margin()) {
            let text = format!(
                "the process had {} at its end, against {} in the baseline",
                words(kind, now),
                words(kind, before)
            );
            rises.insert((process, kind), text);
        }
    }
    let has_grown = |at: usize| {
        let (now, each) = (&pairs.now[at], |traits: &Traits| traits.amount.per_process(traits.processes));
        pairs
            .earlier_of(at)
            .is_none_or(|earlier| each(now).count > each(earlier).count || each(now).bytes > each(earlier).bytes)
    };
    let totals_of = |item: &Item| item.shares.iter().map(|share| (share.process, item.kind)).collect::<Vec<_>>();
    let explained: FxHashSet<_> =
        members.iter().filter(|&&at| has_grown(at)).flat_map(|&at| totals_of(&items[at])).collect();
    for at in members {
        let mut blamed_for =
            totals_of(&items[at]).into_iter().filter(|total| has_grown(at) || !explained.contains(total));
        items[at].rise = blamed_for.find_map(|total| rises.get(&total)).cloned();
        items[at].in_baseline = items[at].rise.is_none();
    }
}

/// Which earlier finding each of this run's is.
struct Pairs<'a> {
    now: &'a [Traits],
    earlier: &'a [Traits],
    of_item: Vec<Option<usize>>,
}

impl<'a> Pairs<'a> {
    fn earlier_of(&self, item: usize) -> Option<&'a Traits> {
        self.of_item[item].map(|at| &self.earlier[at])
    }

    /// Pairs those that pass the filters and have no partner yet, the largest with the largest.
    fn add(&mut self, by: impl Fn(&Likeness) -> bool, item: impl Fn(usize) -> bool, earlier: impl Fn(&Traits) -> bool) {
        let mut items: Vec<_> = (0..self.now.len()).filter(|&at| item(at)).collect();
        items.sort_by_key(|&at| Reverse((self.now[at].amount.count, self.now[at].amount.bytes)));
        for likeness in LIKENESSES.into_iter().filter(&by) {
            items.retain(|&at| self.of_item[at].is_none());
            let taken: FxHashSet<_> = self.of_item.iter().flatten().copied().collect();
            let mut free = FxHashMap::<_, Vec<_>>::default();
            for (at, traits) in self.earlier.iter().enumerate().rev() {
                if let Some(key) = traits.key(likeness).filter(|_| earlier(traits) && !taken.contains(&at)) {
                    free.entry(key).or_default().push(at);
                }
            }
            for &at in &items {
                self.of_item[at] = self.now[at].key(likeness).and_then(|key| free.get_mut(&key)?.pop());
            }
        }
    }

    /// A test that now runs with more parameters, such as a second device, has no more bugs than it had.
    fn add_new_parameters(&mut self, item: impl Fn(usize) -> bool) {
        let (test, family) =
            (likeness(Origin::StackAndTest, false, false), likeness(Origin::StackAndTestFamily, true, false));
        let tests: FxHashSet<_> = self.earlier.iter().map(|traits| traits.key(test)).collect();
        let numbered = self.earlier.iter().enumerate().rev().filter(|(_, traits)| !traits.is_kept);
        let families: FxHashMap<_, _> = numbered.map(|(at, traits)| (traits.key(family), at)).collect();
        for (at, traits) in self.now.iter().enumerate() {
            if self.of_item[at].is_none() && item(at) && !tests.contains(&traits.key(test)) {
                self.of_item[at] = families.get(&traits.key(family)).copied();
            }
        }
    }
}
