//! Adds up a kernel's accesses for each argument.

use super::body::{Body, Step, Touch, Value};
use super::conditions::{self, Number};
use super::pointers::{self, Form, Targets};
use super::{Access, Argument, Budget, Index};
use rustc_hash::FxHashSet;

#[derive(Clone, Default)]
struct Uses {
    reads: Evidence,
    writes: Evidence,
    has_atomics: bool,
    updates: Evidence,
    is_unknown: bool,
    form: Form,
}

#[derive(Clone, Default)]
struct Evidence {
    is_possible: bool,
    is_sure: bool,
    starts_at_zero: bool,
    is_unconditional: bool,
    /// The branches that have such an access, each as the fields of its step.
    branches: FxHashSet<(Value, Value, bool)>,
}

impl Evidence {
    /// An access is sure if a launch cannot pass it by, or if the other side of each such branch has one too.
    fn add(&mut self, mut guard: Value, steps: &[Step], numbers: &[Number]) {
        while numbers[guard.index()].is_optional() {
            let Step::Branch { within, condition, holds } = steps[guard.index()] else { return };
            let is_new = self.branches.insert((within, condition, holds));
            let is_optional = numbers[condition.index()].is(holds).is_optional();
            if !is_new || (is_optional && !self.branches.contains(&(within, condition, !holds))) {
                return;
            }
            guard = within;
        }
        self.is_sure = true;
    }
}

impl Uses {
    fn argument(&self) -> Argument {
        let (access, evidence) = match self {
            Uses { writes, .. } if writes.is_sure => (Access::Writes, writes),
            Uses { writes, is_unknown, .. } if writes.is_possible || *is_unknown => {
                (Access::Unknown, &Evidence::default())
            }
            Uses { has_atomics: true, .. } => (Access::Atomics, &Evidence::default()),
            Uses { reads, .. } if reads.is_sure => (Access::Reads, reads),
            Uses { reads, .. } if reads.is_possible => (Access::MayRead, &Evidence::default()),
            _ => (Access::Unused, &Evidence::default()),
        };
        let &Evidence { starts_at_zero, is_unconditional, .. } = evidence;
        let index = match self.form {
            Form::AtGlobalId(element_bytes) => Index::GlobalId { element_bytes, is_unconditional },
            _ => Index::Other,
        };
        Argument { access, index, starts_at_zero, surely_updates: self.updates.is_sure, is_number: false }
    }
}

pub fn judge(body: &Body, arguments: usize, budget: &Budget) -> Option<Vec<Argument>> {
    let steps = body.steps()?;
    let (pointers, numbers) = (pointers::follow(steps, budget)?, conditions::follow(steps));
    let mut all = vec![Uses::default(); arguments.min(Targets::MOST_ARGUMENTS)];
    for step in steps {
        let &Step::Access { touch, pointer, bytes, guard } = step else { continue };
        let (targets, form) = (pointers[pointer.index()].targets, pointers[pointer.index()].form);
        let is_one_element = bytes.is_some_and(|bytes| form == Form::AtGlobalId(bytes));
        let is_at_zero = numbers[pointer.index()].first == Some(0) && numbers[guard.index()].truth() == Some(true);
        for argument in targets.arguments(all.len()) {
            let uses = &mut all[argument];
            uses.form = uses.form.or(if is_one_element { form } else { Form::Other });
            let evidence = match touch {
                Touch::Read => &mut uses.reads,
                Touch::Write => &mut uses.writes,
                Touch::Atomic if targets.is_single() => {
                    uses.has_atomics = true;
                    &mut uses.updates
                }
                Touch::AtomicLoad if targets.is_single() => {
                    uses.has_atomics = true;
                    continue;
                }
                Touch::Atomic | Touch::AtomicLoad | Touch::Unknown => {
                    uses.is_unknown = true;
                    continue;
                }
            };
            evidence.is_possible = true;
            if targets.is_single() {
                evidence.add(guard, steps, &numbers);
                evidence.starts_at_zero |= is_at_zero;
                evidence.is_unconditional |= guard == Value::ONE;
            }
        }
    }
    Some(all.iter().map(Uses::argument).collect())
}
