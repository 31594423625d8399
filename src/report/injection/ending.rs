//! The findings about how a process ended after a failed call: `crash`, `hang` and `ignored-failure`.

use super::Run;
use super::usual::Usual;
use crate::record::injection::Injection;
use crate::report::collect::Collector;
use crate::report::model::{Injected, Told};
use crate::report::process::Process;
use crate::report::unfinished::Unfinished;
use crate::report::words::shortened;
use crate::rules::{Kind, Rule};
use crate::stack::symbols::Frame;
use crate::sys::supervise::{End, describe_signal, is_abort, is_fault};
use std::sync::Arc;

/// What C, C++ and Rust print before an abort that the program has asked for.
const DELIBERATE: [&str; 4] = ["Assertion ", "terminate called after throwing", "uncaught exception", "panicked at"];
/// A shell exits with this plus the signal that ended its command.
const SHELL_SIGNAL_BASE: u8 = 128;

pub struct Judge<'a> {
    pub run: &'a Run<'a>,
    pub usual: &'a Usual,
    pub injected: &'a Injected,
    /// What the failed call is about.
    pub kind: Kind,
    /// The end of the whole run is put down to this process.
    pub ends_run: bool,
}

struct Verdict {
    rule: Rule,
    message: String,
    is_uncertain: bool,
    /// The first with a line of the program's is blamed, or else the failed call.
    steps: Vec<Told>,
}

impl Judge<'_> {
    /// Returns whether the process has ended in a way that is understood.
    pub fn judge(&self, process: &mut Process, collector: &mut Collector) -> bool {
        let state = Unfinished::of(process, &process.facts.clone(), &mut collector.resolver);
        let end = self.run.ending.program.filter(|&end| self.ends_run && Some(end) != self.usual.end);
        let signal = match (&state.crash, end) {
            (Some(crash), _) if self.usual.has_crash(crash) => return true,
            (Some(crash), _) => Some(crash.signal),
            (None, Some(End::Signalled(signal))) => Some(signal),
            (None, Some(End::Exited(status))) if !process.ended => {
                status.checked_sub(SHELL_SIGNAL_BASE).filter(|&signal| is_fault(signal))
            }
            _ => None,
        };
        let was_exiting_under_work = !process.ended && !process.unless_ended.is_empty();
        let crashed_at = state.crash.as_ref().and_then(|crash| crash.stack.user_frame());
        let verdict = match signal {
            // A driver that is unloaded under its work crashes in some runs. That is a `pending-at-exit`.
            Some(_) if was_exiting_under_work && !crashed_at.is_some_and(|frame| self.is_programs(frame)) => None,
            Some(signal) => Some(self.crash(signal, &state)),
            None if end == Some(End::TimedOut) => Some(self.hang(&state)),
            None => self.ignored(process),
        };
        if !process.ended {
            collector.take_last_words(process);
        }
        // A harness may have killed it at a time limit of its own.
        if !process.ended && signal.is_none() && verdict.is_none() {
            collector.take_deadlocks(process, matches!(self.run.ending.program, Some(End::Exited(_))));
        }
        let is_understood = process.ended || verdict.is_some();
        verdict.into_iter().for_each(|verdict| self.report(verdict, process, collector));
        is_understood
    }

    fn crash(&self, signal: u8, state: &Unfinished) -> Verdict {
        let lines = || self.run.output.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        let is_deliberate =
            is_abort(signal) && lines().take(4).any(|line| DELIBERATE.iter().any(|words| line.contains(words)));
        let crashed =
            state.crash.iter().map(|crash| Told { text: "it crashed".to_owned(), stack: crash.stack.clone() });
        let mut steps: Vec<_> = crashed.chain(calls(state)).collect();
        let said = lines().next().map(|line| format!("its last output: {}", shortened(line, 200)));
        steps.extend(said.map(|text| Told { text, stack: Arc::default() }));
        let may_be_drivers = state.calls.iter().any(|call| call.call == "clSetUserEventStatus");
        let doubt = may_be_drivers.then(|| "some drivers crash when a user event is set to an error".to_owned());
        steps.extend(doubt.map(|text| Told { text, stack: Arc::default() }));
        let message =
            format!("signal {signal} ({}) ended the program after {}", describe_signal(signal), self.failure());
        Verdict { rule: Rule::Crash, message, is_uncertain: is_deliberate || may_be_drivers, steps }
    }

    fn hang(&self, state: &Unfinished) -> Verdict {
        let unset = state.unset_events.iter().map(|unset| Told {
            text: format!("work waited for {}, a user event that was never set; it was created", unset.event),
            stack: unset.stack.clone(),
        });
        let seconds = self.run.time_limit.as_secs_f32();
        let message =
            format!("the program had not ended within {seconds} s, after {}; --timeout allows longer", self.failure());
        let is_uncertain = self.run.is_limit_tight && state.unset_events.is_empty();
        Verdict { rule: Rule::Hang, message, is_uncertain, steps: calls(state).chain(unset).collect() }
    }

    fn ignored(&self, process: &Process) -> Option<Verdict> {
        let has_succeeded = |step: &Injection| matches!(step, Injection::Exited(exit) if exit.status == 0);
        let is_ignored = self.run.ending.program == Some(End::Exited(0)) && process.injection.iter().any(has_succeeded);
        let message = format!("the program exited with 0 after {}", self.failure());
        is_ignored.then_some(Verdict { rule: Rule::IgnoredFailure, message, is_uncertain: false, steps: Vec::new() })
    }

    /// Not a driver or a kernel, which may have lines too.
    fn is_programs(&self, frame: &Frame) -> bool {
        self.injected.stack.frames.iter().any(|own| own.module == frame.module)
    }

    fn failure(&self) -> String {
        format!("{} had failed", self.injected.stack.call)
    }

    fn report(&self, verdict: Verdict, process: &mut Process, collector: &mut Collector) {
        let Verdict { rule, message, is_uncertain, mut steps } = verdict;
        let is_programs = |frame: &Frame| self.is_programs(frame);
        let is_wait = |step: &Told| !step.stack.call.starts_with("clCreateUserEvent");
        let begins_there = |step: &Told| is_wait(step) && step.stack.user_frame().is_some_and(is_programs);
        let passes_there = |step: &Told| is_wait(step) && step.stack.own_frames().any(is_programs);
        let blamed = match steps.iter().position(begins_there).or_else(|| steps.iter().position(passes_there)) {
            Some(at) => steps.remove(at),
            None => Told { text: String::new(), stack: self.injected.stack.clone() },
        };
        if let Some(item) = collector.add_of_process(process, rule, self.kind, &blamed.stack, is_uncertain) {
            (item.message, item.blamed, item.story) = (message, blamed, steps);
        }
    }
}

fn calls(state: &Unfinished) -> impl Iterator<Item = Told> {
    state.calls.iter().map(|call| {
        let text = if call.stack.call.is_empty() { format!("was in {}", call.call) } else { "was held up".to_owned() };
        Told { text: format!("thread {} {text}", call.thread), stack: call.stack.clone() }
    })
}
