//! The search on one device: several workers run seeds, and steer around what has been found.

use super::child::{Child, Verdict};
use super::fault::{Failure, Fault, Signature, Traits};
use super::patience::Patience;
use super::shrink::Shrinker;
use super::worker::{Checks, Request};
use crate::generator::recipe::{Action, Step};
use crate::generator::symptom::Symptom;
use crate::generator::{self, Features, Program, Recipe};
use crate::probes::model::Target;
use crate::sys::isolate::Interruption;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const LONGEST_SHRINK: Duration = Duration::from_secs(40);
/// For the reductions that are under way when the time is up.
const OVERTIME: Duration = Duration::from_secs(10);

pub struct Plan<'a> {
    pub target: &'a Target,
    pub time: Duration,
    pub first_seed: u64,
    /// The most programs to run.
    pub programs: u64,
    pub jobs: usize,
    /// These run before any seed, as they are.
    pub replays: Vec<Recipe>,
    pub interruption: Interruption,
}

#[derive(Default)]
pub struct Results {
    pub faults: Vec<Fault>,
    pub programs: u64,
    /// Programs that the driver could not run for lack of resources or a working compiler, by the reason.
    pub given_up: BTreeMap<String, u64>,
    /// Failures that did not show again, or not in a new process.
    pub unconfirmed: u64,
    /// Failures whose reduction the end of the run cut short.
    pub unexamined: u64,
    pub elapsed: Duration,
}

impl Results {
    /// Whether finding nothing would mean anything.
    pub fn is_meaningful(&self) -> bool {
        self.programs > 0 && self.given_up.values().sum::<u64>() <= self.programs / 4
    }
}

struct State {
    results: Results,
    seeds_taken: u64,
    replays: Vec<Recipe>,
    /// Of every reduction, also of those that turned out to be a known fault.
    avoided: Vec<Signature>,
    /// Another failure with one of these is likely to be the same, and waits for the result.
    being_shrunk: HashSet<Symptom>,
    patience: Patience,
    has_failed: bool,
}

/// Hears of progress, and of each new fault, which it may rename.
pub trait Observer: Sync {
    fn ran(&self, results: &Results);
    fn found(&self, fault: &mut Fault) -> Result<(), String>;
    /// A fault that it has heard of has turned out to be a special case of a later one.
    fn merged(&self, earlier: &Fault, into: &Fault) -> Result<(), String>;
}

struct Campaign<'a> {
    plan: &'a Plan<'a>,
    observer: &'a dyn Observer,
    start: Instant,
    state: Mutex<State>,
    shrunk: Condvar,
}

/// One worker's right to reduce a failure with this symptom.
struct Turn<'a> {
    campaign: &'a Campaign<'a>,
    symptom: Symptom,
    seed: u64,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.campaign.state().being_shrunk.remove(&self.symptom);
        self.campaign.shrunk.notify_all();
    }
}

/// What was found is kept even if the search had to stop.
pub fn run(plan: &Plan, observer: &dyn Observer) -> (Results, Result<(), String>) {
    let state = State {
        results: Results::default(),
        seeds_taken: 0,
        replays: plan.replays.iter().rev().cloned().collect(),
        avoided: Vec::new(),
        being_shrunk: HashSet::new(),
        patience: Patience::SHORT,
        has_failed: false,
    };
    let campaign = Campaign { plan, observer, start: Instant::now(), state: Mutex::new(state), shrunk: Condvar::new() };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let work = || campaign.work().inspect_err(|_| campaign.state().has_failed = true);
        let threads: Vec<_> = (0..plan.jobs).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    let results = Results { elapsed: campaign.start.elapsed(), ..std::mem::take(&mut campaign.state().results) };
    (results, outcomes.into_iter().collect())
}

fn has_all(program: &Program, traits: &Traits) -> bool {
    traits.iter().all(|word| program.traits.contains_key(word.as_str()))
}

/// Deletes steps until the program lacks a trait of each known fault. The seed chooses which, so that over many
/// programs each trait is still tried without the others.
fn steer(mut recipe: Recipe, features: &Features, avoided: &[Signature], seed: u64) -> (Recipe, Program) {
    let mut random = fastrand::Rng::with_seed(seed);
    loop {
        let program = generator::build(&recipe, features);
        let doomed = avoided.iter().filter(|known| has_all(&program, &known.needs)).find_map(|known| {
            let causes = known.needs.iter().map(|word| &program.traits[word.as_str()]);
            random.choice(causes.filter(|steps| !steps.contains(&None)).collect::<Vec<_>>())
        });
        match doomed {
            Some(steps) => steps.iter().rev().flatten().for_each(|&index| _ = recipe.0.remove(index)),
            None => return (recipe, program),
        }
    }
}

impl Campaign<'_> {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the command")
    }

    fn is_over(&self) -> bool {
        self.plan.interruption.has_come() || self.start.elapsed() > self.plan.time || self.state().has_failed
    }

    fn work(&self) -> Result<(), String> {
        let mut child = Child::new(self.plan.target, self.plan.interruption);
        let features = child.features()?;
        loop {
            let replay = self.state().replays.pop();
            if let Some(recipe) = replay {
                self.replay(&mut child, &features, recipe)?;
                continue;
            }
            if self.is_over() {
                return Ok(());
            }
            let mut state = self.state();
            if state.seeds_taken >= self.plan.programs {
                return Ok(());
            }
            let seed = self.plan.first_seed.wrapping_add(state.seeds_taken);
            state.seeds_taken += 1;
            drop(state);
            self.try_seed(&mut child, &features, seed)?;
        }
    }

    fn attempt(
        &self,
        child: &mut Child,
        recipe: &Recipe,
        checks: Checks,
        runs: u32,
    ) -> Result<Option<Failure>, String> {
        let (time, patience) = (Duration::from_secs(generator::c::SECONDS_OF_REPEATS), self.state().patience);
        let outcome = child.run(&Request { recipe: recipe.to_string(), checks, runs, time, patience })?;
        let results = &mut self.state().results;
        let failure = match outcome.verdict {
            Verdict::Interrupted => return Ok(None),
            Verdict::GaveUp(why) => {
                *results.given_up.entry(why).or_default() += 1;
                return Ok(None);
            }
            Verdict::Passed => None,
            Verdict::Failed(failure) => Some(failure),
        };
        results.programs += 1;
        self.observer.ran(results);
        Ok(failure)
    }

    fn replay(&self, child: &mut Child, features: &Features, recipe: Recipe) -> Result<(), String> {
        let Some(failure) = self.attempt(child, &recipe, Checks::ALL, 2000)? else { return Ok(()) };
        self.examine(child, features, (recipe, failure), None)
    }

    fn try_seed(&self, child: &mut Child, features: &Features, seed: u64) -> Result<(), String> {
        while !self.is_over() {
            let avoided = self.state().avoided.clone();
            let (recipe, program) = steer(Recipe::from_seed(seed), features, &avoided, seed);
            // Some faults need nothing that a program can do without, and must not end it before its other checks.
            let unavoidable = avoided.iter().filter(|known| has_all(&program, &known.needs)).map(|known| known.symptom);
            let Some(failure) = self.attempt(child, &recipe, Checks::Without(unavoidable.collect()), 1)? else { break };
            let symptom = failure.symptom;
            let mut state = self.state();
            if state.avoided.iter().any(|known| known.symptom == symptom && has_all(&program, &known.needs)) {
                break;
            }
            if state.being_shrunk.insert(symptom) {
                drop(state);
                return self.examine(child, features, (recipe, failure), Some(Turn { campaign: self, symptom, seed }));
            }
            drop(self.shrunk.wait_while(state, |state| state.being_shrunk.contains(&symptom)));
        }
        Ok(())
    }

    fn examine(
        &self,
        child: &mut Child,
        features: &Features,
        failed: (Recipe, Failure),
        turn: Option<Turn>,
    ) -> Result<(), String> {
        let seed = turn.as_ref().map(|turn| turn.seed);
        let left = self.plan.time.saturating_add(OVERTIME).saturating_sub(self.start.elapsed());
        let deadline = Instant::now() + if seed.is_some() { left.min(LONGEST_SHRINK) } else { LONGEST_SHRINK };
        let (symptom, patience) = (failed.1.symptom, self.state().patience);
        let mut shrinker = Shrinker::new(child, features, failed, patience, deadline);
        if !shrinker.repeats()? {
            self.state().results.unconfirmed += 1;
            return Ok(());
        }
        if seed.is_some() {
            shrinker.shrink()?;
        }
        if symptom.is_timeout() && matches!(shrinker.recipe.0[..], [Step { action: Action::Slow, .. }]) {
            // The device is not stuck, but too slow for that kernel.
            self.state().avoided.push(Signature { symptom, needs: ["slow".into()].into() });
            *self.state().results.given_up.entry("the slow kernel takes too long".into()).or_default() += 1;
            return Ok(());
        }
        let signature = Signature { symptom, needs: shrinker.needs()? };
        let is_known = |state: &State| {
            let mut same = state.results.faults.iter().filter(|fault| fault.signature.is_same_fault(&signature));
            same.any(|fault| !signature.needs_less_than(&fault.signature))
        };
        let mut state = self.state();
        if is_known(&state) {
            state.avoided.push(signature);
            return Ok(());
        }
        // Half reduced, it cannot be told from another fault with this symptom.
        if shrinker.is_cut_short() && state.results.faults.iter().any(|fault| fault.signature.symptom == symptom) {
            state.results.unexamined += 1;
            return Ok(());
        }
        // The other workers need not wait for the confirmation.
        state.avoided.push(signature.clone());
        drop(state);
        drop(turn);
        let confirmation = shrinker.confirm()?;
        let mut state = self.state();
        let Some(confirmation) = confirmation else {
            state.avoided.retain(|known| known.symptom != symptom || known.needs != signature.needs);
            if self.plan.interruption.has_come() {
                state.results.unexamined += 1;
                return Ok(());
            }
            state.results.unconfirmed += 1;
            if symptom.is_timeout() {
                state.patience = patience.doubled();
            }
            return Ok(());
        };
        if is_known(&state) {
            return Ok(());
        }
        let mut fault = Fault {
            id: signature.name(),
            signature,
            script: shrinker.script(),
            failure: shrinker.failure,
            output: confirmation.output,
            seed,
            recipe: shrinker.recipe,
            failed_runs: confirmation.failed_runs,
            runs: confirmation.runs,
            is_known: false,
            file: Default::default(),
        };
        let mut written = self.observer.found(&mut fault);
        for earlier in state.results.faults.extract_if(.., |earlier| earlier.signature.is_same_fault(&fault.signature))
        {
            written = written.and_then(|()| self.observer.merged(&earlier, &fault));
        }
        state.results.faults.push(fault);
        written
    }
}
