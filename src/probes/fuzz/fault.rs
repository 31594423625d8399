//! Failures, the faults that they are reduced to, and when two are the same.

use crate::generator::symptom::Symptom;
use crate::generator::{Program, Recipe};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub symptom: Symptom,
    /// The part of the specification that the check stands on, or the last call before a crash or a hang.
    pub section: String,
    pub seen: String,
}

impl Failure {
    /// Whether a smaller program that fails like this still shows `original`.
    pub fn resembles(&self, original: &Failure) -> bool {
        self.symptom == original.symptom && (self.symptom != Symptom::CallFails || self.section == original.section)
    }
}

/// Words for what a program does, as in `Program::traits`.
pub type Traits = BTreeSet<String>;

pub fn traits_of(program: &Program) -> Traits {
    program.traits.keys().map(|&word| word.into()).collect()
}

/// They only keep work pending or wait for it, and another program may do that in another way.
pub const OF_TIMING: &[&str] = &["slow", "wait", "unmap", "poll"];
/// They only make a fault visible.
const OF_OBSERVATION: &[&str] = &[
    "own-context",
    "destructor",
    "context-destructor",
    "host-memory-given-back",
    "callback",
    "user-event",
    "finish",
    "early-release",
];

/// The parts of the specification that a trait brings into play.
const SECTIONS: &[(&str, &str)] = &[
    ("release-busy-memory", "clReleaseMemObject"),
    ("release-busy-queue", "clReleaseCommandQueue"),
    ("release-busy-sampler", "clReleaseSampler"),
    ("release-busy-kernel", "clReleaseKernel"),
    ("release-busy-event", "clReleaseEvent"),
    ("release-busy-command-buffer", "clReleaseCommandBufferKHR"),
    ("context-released-first", "clReleaseContext"),
    ("release-in-callback", "clSetEventCallback"),
    ("flush-in-callback", "clSetEventCallback"),
    ("set-event-in-callback", "clSetEventCallback"),
    ("barrier", "clEnqueueBarrierWithWaitList"),
    ("marker", "clEnqueueMarkerWithWaitList"),
    ("kernel-alive", "clSetKernelArg"),
    ("clone", "clCloneKernel"),
    ("sub-buffer", "clCreateSubBuffer"),
    ("image-buffer", "Image Descriptor"),
    ("sub-device", "clCreateSubDevices"),
    ("queued-free", "clEnqueueSVMFree"),
    ("blocking-free", "clMemBlockingFreeINTEL"),
    ("map", "Accessing Mapped Regions of a Memory Object"),
    ("wait-in-thread", "Multiple Host Threads"),
    ("finish-in-thread", "Multiple Host Threads"),
    ("read-in-thread", "Multiple Host Threads"),
    ("set-event-in-thread", "Multiple Host Threads"),
    ("retains-in-thread", "Multiple Host Threads"),
];

/// What tells one fault from another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub symptom: Symptom,
    /// What every program that showed it has in common.
    pub needs: Traits,
}

impl Signature {
    /// What is left without the means of observation, or these if nothing is.
    fn causes(&self) -> Vec<&str> {
        let words = self.needs.iter().map(String::as_str);
        let causes: Vec<_> = words.clone().filter(|word| !OF_OBSERVATION.contains(word)).collect();
        if causes.is_empty() { words.collect() } else { causes }
    }

    /// One needs all that the other does, and they look alike or one is a likely consequence of the other.
    pub fn is_same_fault(&self, other: &Signature) -> bool {
        let mut both = [self.causes(), other.causes()];
        both.sort_by_key(Vec::len);
        let [fewer, more] = both;
        // One word in common says too little.
        let contains = |one: &Self, other: &Self| other.needs.len() >= 2 && one.needs.is_superset(&other.needs);
        let share_enough = fewer.len() >= 2 || contains(self, other) || contains(other, self);
        let are_related = self.symptom.is_consequence() && other.symptom.is_consequence() && share_enough;
        (self.symptom == other.symptom || are_related) && fewer.iter().all(|word| more.contains(word))
    }

    /// Of two that are the same fault, whether this one shows it better.
    pub fn needs_less_than(&self, other: &Signature) -> bool {
        self.causes().len() < other.causes().len()
    }

    /// Fit for a file's name.
    pub fn name(&self) -> String {
        let causes = self.causes();
        let is_implied = |word: &&str| causes.iter().any(|other| other != word && other.contains(word));
        let words: Vec<_> = causes.iter().copied().filter(|word| !is_implied(word)).take(4).collect();
        let name = [self.symptom.id().into(), words.join("+")].join("--");
        name.trim_end_matches('-').to_lowercase().replace('_', "-")
    }
}

pub struct Fault {
    pub id: String,
    pub signature: Signature,
    pub failure: Failure,
    pub output: Vec<String>,
    /// The seed of the program that first showed it, and what that was reduced to.
    pub seed: Option<u64>,
    pub recipe: Recipe,
    pub script: crate::generator::Script,
    /// Of the reduced program.
    pub failed_runs: u32,
    pub runs: u32,
    /// The baseline has it.
    pub is_known: bool,
    /// Its C program.
    pub file: std::path::PathBuf,
}

impl Fault {
    pub fn section(&self) -> String {
        let is_only_a_place = matches!(self.failure.symptom, Symptom::Crash | Symptom::Hang);
        let involved = SECTIONS.iter().filter(|row| self.signature.needs.contains(row.0)).map(|row| row.1);
        let mut sections: Vec<_> = involved.collect();
        if !is_only_a_place || sections.is_empty() {
            sections.insert(0, &self.failure.section);
        }
        let mut listed = BTreeSet::new();
        sections.retain(|section| listed.insert(*section));
        sections.join(", ")
    }
}

#[test]
fn failures_are_one_fault_if_one_needs_all_that_the_other_does() {
    use Symptom::*;
    let of = |symptom, words: &str| Signature { symptom, needs: words.split(' ').map(String::from).collect() };
    let unfinished = of(WrongData, "finish flush");
    for (other, is_same) in [
        (of(Crash, "finish flush host-memory-given-back use-host-ptr"), true),
        (of(WrongData, "flush map"), true),
        (of(Crash, "flush sub-buffer"), false),
        (of(NeverDestroyed, "destructor finish flush map"), false),
        (of(WrongData, "fill image-buffer"), false),
    ] {
        assert_eq!(
            (unfinished.is_same_fault(&other), other.is_same_fault(&unfinished)),
            (is_same, is_same),
            "{other:?}"
        );
        assert!(!other.needs_less_than(&unfinished));
    }
}
