//! Reduces a failing recipe, finds out which of its traits matter, and confirms the result.

use super::child::{Child, Outcome, Verdict};
use super::fault::{Failure, OF_TIMING, Traits, traits_of};
use super::patience::Patience;
use super::worker::{Checks, Request, script_of};
use crate::generator::c::SECONDS_OF_REPEATS;
use crate::generator::recipe::{Action, Step};
use crate::generator::symptom::Symptom;
use crate::generator::{self, Features, Recipe, Script};
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

/// Commands that can stand in for each other, the plainest first.
const STAND_INS: [Action; 5] = [Action::Fill, Action::Write, Action::Read, Action::Marker, Action::Migrate];
const OTHER_COMMANDS: [Action; 6] =
    [Action::Copy, Action::Map, Action::Launch, Action::Native, Action::Replay, Action::Barrier];

/// The traits that only name one of those.
const COMMAND_WORDS: &[&str] =
    &["fill", "write", "read", "marker", "migrate", "copy", "map", "launch", "native-kernel", "replay", "barrier"];

/// With those, the traits that make a callback run at some moment or on some thread.
const WAYS_TO_RUN: &[&str] =
    &["blocking", "flush", "finish", "several-queues", "wait-across-queues", "event-already-complete"];

/// A failure that takes more runs than this may pass with another command by mere chance.
const STEADY_RUNS: u32 = 3;

/// The runs that a failure gets to show again before it is dropped.
const RUNS_TO_REPEAT: u32 = 200;

pub struct Shrinker<'a, 'b> {
    child: &'a mut Child<'b>,
    features: &'a Features,
    patience: Patience,
    deadline: Instant,
    pub recipe: Recipe,
    pub failure: Failure,
    checks: Checks,
    /// About how many runs it takes to fail.
    rarity: u32,
    /// The scripts that passed, with the number of runs.
    passed: HashSet<(u64, u32)>,
    hasher: RandomState,
    is_interrupted: bool,
}

pub struct Confirmation {
    pub failed_runs: u32,
    pub runs: u32,
    pub output: Vec<String>,
}

impl<'a, 'b> Shrinker<'a, 'b> {
    pub fn new(
        child: &'a mut Child<'b>,
        features: &'a Features,
        (recipe, failure): (Recipe, Failure),
        patience: Patience,
        deadline: Instant,
    ) -> Self {
        let (passed, hasher) = Default::default();
        Shrinker {
            child,
            features,
            patience,
            deadline,
            recipe,
            failure,
            checks: Checks::ALL,
            rarity: 1,
            passed,
            hasher,
            is_interrupted: false,
        }
    }

    pub fn script(&self) -> Script {
        script_of(&self.recipe, self.features, &self.checks)
    }

    pub fn is_cut_short(&self) -> bool {
        self.is_interrupted || Instant::now() > self.deadline
    }

    /// The outcome, and whether it is the failure in question.
    fn run(
        &mut self,
        recipe: &Recipe,
        runs: u32,
        time: Duration,
        patience: Patience,
    ) -> Result<(Outcome, bool), String> {
        let outcome = self.child.run(&Request {
            recipe: recipe.to_string(),
            checks: self.checks.clone(),
            runs,
            time,
            patience,
        })?;
        self.is_interrupted |= matches!(outcome.verdict, Verdict::Interrupted);
        let fails = matches!(&outcome.verdict, Verdict::Failed(failure) if failure.resembles(&self.failure));
        Ok((outcome, fails))
    }

    /// Whether the failure shows again. If it does without the other checks, they are left out from now on.
    pub fn repeats(&mut self) -> Result<bool, String> {
        for checks in [Checks::Only(self.failure.symptom), Checks::ALL] {
            self.checks = checks;
            let (outcome, fails) =
                self.run(&self.recipe.clone(), RUNS_TO_REPEAT, Duration::from_millis(500), self.patience)?;
            if fails {
                self.rarity = outcome.runs;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `effort` is how many times the usual number of runs it gets.
    fn fails(&mut self, recipe: &Recipe, effort: u32) -> Result<bool, String> {
        let runs = (self.rarity * effort).clamp(2, 2 * RUNS_TO_REPEAT);
        let key = (self.hasher.hash_one(script_of(recipe, self.features, &self.checks)), effort);
        if self.is_cut_short() || self.passed.contains(&key) {
            return Ok(false);
        }
        let (outcome, fails) = self.run(recipe, runs, Duration::from_millis(40) * effort, self.patience)?;
        if fails {
            self.rarity = outcome.runs.max((self.rarity + outcome.runs) / 2);
        } else {
            self.passed.insert(key);
        }
        Ok(fails)
    }

    /// Takes the changed recipe if it is no longer and still fails.
    fn try_change(&mut self, effort: u32, change: impl FnOnce(&mut Vec<Step>)) -> Result<bool, String> {
        let mut candidate = self.recipe.clone();
        change(&mut candidate.0);
        let (old, new) = (self.script(), script_of(&candidate, self.features, &self.checks));
        let is_simpler = candidate != self.recipe && new.statements().len() <= old.statements().len();
        let is_taken = is_simpler && (new == old || self.fails(&candidate, effort)?);
        if is_taken {
            self.recipe = candidate;
        }
        Ok(is_taken)
    }

    fn delete_chunks(&mut self, size: usize, effort: u32) -> Result<bool, String> {
        let (mut end, mut has_changed) = (self.recipe.0.len(), false);
        while end > 0 {
            let start = end.saturating_sub(size);
            has_changed |= self.try_change(effort, |steps| _ = steps.drain(start..end))?;
            end = start;
        }
        Ok(has_changed)
    }

    fn simplify_steps(&mut self, effort: u32) -> Result<bool, String> {
        let mut has_changed = false;
        // Steps that share a queue or a memory slot must move together.
        for slot in 1..=4 {
            let to_first = |field: &mut u8| *field = if *field == slot { 0 } else { *field };
            has_changed |=
                self.try_change(effort, |steps| steps.iter_mut().for_each(|step| to_first(&mut step.queue)))?;
            has_changed |= self.try_change(effort, |steps| {
                steps.iter_mut().flat_map(|step| [&mut step.memory, &mut step.other]).for_each(to_first)
            })?;
        }
        for index in (0..self.recipe.0.len()).rev() {
            for field in 0..Step::FIELDS {
                has_changed |= self.try_change(effort, |steps| *steps[index].fields()[field] = 0)?;
            }
            has_changed |= self.try_fewer_traits(effort, index)? || self.try_plain_flush(effort, index)?;
            let action = self.recipe.0[index].action;
            let plainer =
                STAND_INS[..2].iter().take_while(|&&stand_in| stand_in != action).filter(|_| is_command(action));
            for &stand_in in plainer {
                if self.try_change(effort, |steps| (steps[index].action, steps[index].variant) = (stand_in, 0))? {
                    has_changed = true;
                    break;
                }
            }
        }
        Ok(has_changed)
    }

    /// Tries the other variants and memory slots that only take something away, as a plain image does from one on
    /// host memory.
    fn try_fewer_traits(&mut self, effort: u32, index: usize) -> Result<bool, String> {
        let (step, traits) = (self.recipe.0[index], self.traits(&self.recipe));
        let variants = (1..20).map(|variant| Step { variant, ..step });
        for other in variants.chain((1..4).map(|memory| Step { memory, ..step })) {
            let mut candidate = self.recipe.clone();
            candidate.0[index] = other;
            let fewer = self.traits(&candidate);
            if fewer != traits && fewer.is_subset(&traits) && self.try_change(effort, |steps| steps[index] = other)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Many steps flush a queue on the side, and may matter only for that.
    fn try_plain_flush(&mut self, effort: u32, index: usize) -> Result<bool, String> {
        let steps = generator::build(&self.recipe, self.features).traits;
        let causes = |word| steps.get(word).is_some_and(|steps| steps.contains(&Some(index)));
        let flushes = (causes("flush") || causes("flush-in-callback")) && self.recipe.0[index].action != Action::Flush;
        for queue in (0..3).filter(|_| flushes) {
            if self.try_change(4 * effort, |steps| steps[index] = Step { queue, ..Step::plain(Action::Flush) })? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn shrink(&mut self) -> Result<(), String> {
        // These cost the most time in each run.
        for action in [Action::OwnContext, Action::Launch, Action::Slow, Action::Peek] {
            self.try_change(3, |steps| steps.retain(|step| step.action != action))?;
        }
        let mut size = self.recipe.0.len() / 3;
        while size > 1 {
            self.delete_chunks(size, 3)?;
            size = (size / 2).min(self.recipe.0.len() / 2);
        }
        // A step that stays by bad luck would make one fault look like two, so the end is more thorough.
        while self.delete_chunks(1, 3)? | self.simplify_steps(3)?
            || self.delete_chunks(1, 12)? | self.delete_chunks(2, 3)?
        {}
        Ok(())
    }

    fn traits(&self, recipe: &Recipe) -> Traits {
        let mut traits = traits_of(&generator::build(recipe, self.features));
        traits.retain(|word| !OF_TIMING.contains(&word.as_str()));
        traits
    }

    /// Whether most other commands can stand in for this one.
    fn is_any_command(&mut self, index: usize) -> Result<bool, String> {
        let (step, mut failing) = (self.recipe.0[index], 0);
        for stand_in in STAND_INS.into_iter().filter(|&stand_in| stand_in != step.action && is_command(step.action)) {
            let mut candidate = self.recipe.clone();
            candidate.0[index] = Step { action: stand_in, variant: 0, ..step };
            failing += u32::from(failing < 2 && self.fails(&candidate, 6)?);
        }
        Ok(failing == 2)
    }

    /// The traits that the fault needs.
    pub fn needs(&mut self) -> Result<Traits, String> {
        let (mut needs, mut steps) = (self.traits(&self.recipe), generator::build(&self.recipe, self.features).traits);
        for (index, step) in self.recipe.0.clone().into_iter().enumerate() {
            let is_observer =
                self.failure.symptom == Symptom::WrongData && step.action == Action::Read && needs.len() > 2;
            let words: &[_] = match is_observer {
                true => &["read", "blocking"],
                false if self.is_any_command(index)? => COMMAND_WORDS,
                false => &[],
            };
            words.iter().filter_map(|word| Some(steps.get_mut(word)?.remove(&Some(index)))).for_each(drop);
        }
        needs.retain(|word| !steps[word.as_str()].is_empty());
        let symptom = self.failure.symptom;
        let is_about_callback = matches!(symptom, Symptom::Hang | Symptom::CallbackMissing | Symptom::CallbackStatus)
            && needs.iter().any(|word| word.ends_with("-in-callback") || word == "callback-for-earlier-status");
        if is_about_callback {
            needs.retain(|word| ![COMMAND_WORDS, WAYS_TO_RUN].concat().contains(&word.as_str()));
        } else if self.rarity > STEADY_RUNS && matches!(symptom, Symptom::Incomplete | Symptom::EarlierIncomplete) {
            needs.retain(|word| !COMMAND_WORDS.contains(&word.as_str()));
        }
        // With an event for each command, the clean-up waits for those instead.
        let mut with_events = self.recipe.clone();
        for (slot, step) in
            (10..36).zip(&mut with_events.0).filter(|(_, step)| step.event == 0 && step.action.enqueues())
        {
            step.event = slot;
        }
        if needs.contains("finish") && !self.traits(&with_events).contains("finish") && self.fails(&with_events, 6)? {
            needs.remove("finish");
        }
        Ok(needs)
    }

    /// Runs the recipe as its C program will: in new processes, for as long, and once with full patience.
    pub fn confirm(&mut self) -> Result<Option<Confirmation>, String> {
        const PROCESSES: u32 = 3;
        let mut found = Confirmation { failed_runs: 0, runs: 0, output: Vec::new() };
        for process in 0..PROCESSES {
            self.child.renew();
            let patience = if process == 1 { Patience::FULL } else { self.patience };
            let (outcome, fails) =
                self.run(&self.recipe.clone(), 2000, Duration::from_secs(SECONDS_OF_REPEATS), patience)?;
            found.runs += outcome.runs;
            match outcome.verdict {
                Verdict::Failed(failure) if fails => {
                    (self.failure, found.output) = (failure, outcome.output);
                    found.failed_runs += 1;
                }
                _ if process < 2 => return Ok(None),
                _ => break,
            }
        }
        Ok(Some(found))
    }
}

fn is_command(action: Action) -> bool {
    STAND_INS.contains(&action) || OTHER_COMMANDS.contains(&action)
}
