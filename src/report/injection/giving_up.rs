//! Tells what a program merely leaves behind when it gives up from what its clean-up forgets.

use crate::record::Tally;
use crate::record::injection::{Failure, Injection};
use crate::report::model::Item;
use crate::report::process::Process;
use crate::report::stacks::Resolver;
use crate::rules::{Kind, Rule};
use rustc_hash::FxHashMap;

/// The objects of one kind from one stack.
pub type Origin = (Kind, usize);

/// How a process went from the failed call to its end.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manner {
    /// It released nothing, or not even its context.
    gave_up: bool,
    /// It called `exit`, so the functions on its stack had no chance to clean up.
    called_exit: bool,
    released_nothing: bool,
    is_error_exit: bool,
}

#[derive(Default)]
pub struct Departure {
    pub manner: Manner,
    /// What it owned when the call failed, and whether it still owned as many of them at its end.
    owned: Vec<(Origin, bool)>,
}

impl Departure {
    /// `new` are its findings that the normal run did not have.
    pub fn of(process: &mut Process, failure: &Failure, new: &[Item], resolver: &mut Resolver) -> Departure {
        let exit = |step: &Injection| if let Injection::Exited(exit) = step { Some(exit.clone()) } else { None };
        let Some(exit) = process.injection.iter().find_map(exit) else { return Departure::default() };
        let mut by_origin = |tallies: &[Tally]| {
            let mut counts = FxHashMap::<Origin, u64>::default();
            for tally in tallies.iter().filter(|tally| !matches!(tally.kind, Kind::Platform | Kind::Device)) {
                let count = counts.entry((tally.kind, process.stack(tally.site, resolver).id)).or_default();
                *count = count.saturating_add(tally.count);
            }
            counts
        };
        let (before, after) = (by_origin(&failure.owned), by_origin(&exit.owned));
        let is_left = |(origin, count)| (origin, after.get(&origin).is_some_and(|&left| left >= count));
        let owned: Vec<_> = before.into_iter().map(is_left).collect();
        let released_nothing = owned.iter().all(|&(_, is_left)| is_left);
        let left_context = new.iter().any(|item| (item.rule, item.kind) == (Rule::Leak, Kind::Context));
        let called_exit = process.stack(exit.site, resolver).user_frame().is_some();
        let manner = Manner {
            gave_up: released_nothing || left_context,
            called_exit,
            released_nothing,
            is_error_exit: exit.status != 0,
        };
        Departure { manner, owned }
    }
}

#[derive(Clone, Copy, Default)]
struct Frequency {
    times: u64,
    out_of: u64,
}

impl Frequency {
    fn count(&mut self, has_happened: bool) {
        self.times += u64::from(has_happened);
        self.out_of += 1;
    }

    fn is_nearly_always(self) -> bool {
        self.times * 4 >= self.out_of * 3
    }
}

/// What the processes of all runs did after the failed call.
#[derive(Default)]
pub struct Habits {
    giving_up: Frequency,
    leaving: FxHashMap<Origin, Frequency>,
}

impl Habits {
    pub fn count(&mut self, departure: &Departure) {
        if !departure.owned.is_empty() {
            self.giving_up.count(departure.manner.gave_up);
        }
        for &(origin, is_left) in &departure.owned {
            self.leaving.entry(origin).or_default().count(is_left);
        }
    }

    /// Whether a process that ended in this manner merely left what `item` is about.
    pub fn is_merely_left(&self, item: &Item, is_kept: bool, manner: Manner) -> bool {
        let is_habit = self.giving_up.is_nearly_always();
        let leaving = self.leaving.get(&(item.kind, item.blamed.stack.id)).copied().unwrap_or_default();
        match item.rule {
            Rule::PendingAtExit => manner.gave_up || manner.is_error_exit,
            _ if !manner.gave_up => false,
            Rule::Leak if is_habit => is_kept || leaving.is_nearly_always(),
            Rule::Leak => manner.called_exit && (manner.released_nothing || is_kept),
            _ => false,
        }
    }
}
