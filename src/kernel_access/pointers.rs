//! Where each value may point. The order of the steps and their guards are ignored, so the answer holds on every
//! path. "Only reads" rests on this file alone.
//!
//! Whatever comes from memory or from arithmetic on integers may point anywhere. There is thus no need to follow a
//! pointer that is stored or turned into a number.

use super::Budget;
use super::body::Step;

/// A set of a kernel's arguments.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Targets(u128);

impl Targets {
    /// Later arguments are not judged.
    pub const MOST_ARGUMENTS: usize = 127;
    const ELSEWHERE: Targets = Targets(1 << Targets::MOST_ARGUMENTS);
    const ANYWHERE: Targets = Targets(u128::MAX);

    pub fn arguments(self, count: usize) -> impl Iterator<Item = usize> {
        (0..count).filter(move |argument| self.0 >> argument & 1 == 1)
    }

    pub fn is_single(self) -> bool {
        self.0.is_power_of_two()
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Form {
    #[default]
    Undefined,
    /// The number `get_global_id(0)`.
    GlobalId,
    /// An argument as it was passed.
    Start,
    /// An argument, advanced by `get_global_id(0)` elements of this many bytes.
    AtGlobalId(u32),
    Other,
}

impl Form {
    pub fn or(self, other: Form) -> Form {
        match (self, other) {
            (Form::Undefined, form) | (form, Form::Undefined) => form,
            _ if self == other => self,
            _ => Form::Other,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Pointer {
    pub targets: Targets,
    pub form: Form,
}

/// One for each step.
pub fn follow(steps: &[Step], budget: &Budget) -> Option<Vec<Pointer>> {
    let mut found = vec![Pointer::default(); steps.len()];
    // Only a variable carries a value to an earlier step, and what it may hold only grows.
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        budget.spend(steps.len() / 8)?;
        for (at, step) in steps.iter().enumerate() {
            let (variable, value) = match *step {
                Step::Declare(value) => (at, value),
                Step::Assign { variable, value, .. } => (variable.index(), value),
                _ => {
                    found[at] = result(step, &found);
                    continue;
                }
            };
            let (old, new) = (found[variable], found[value.index()]);
            found[variable] = Pointer { targets: Targets(old.targets.0 | new.targets.0), form: old.form.or(new.form) };
            has_grown |= found[variable] != old;
        }
    }
    Some(found)
}

fn result(step: &Step, found: &[Pointer]) -> Pointer {
    let (targets, form) = match *step {
        Step::Undefined => (Targets::default(), Form::Undefined),
        Step::Constant(0) => (Targets::default(), Form::Other),
        Step::OwnMemory => (Targets::ELSEWHERE, Form::Other),
        Step::Argument(index) => (Targets(1 << index.min(Targets::MOST_ARGUMENTS)), Form::Start),
        Step::Id { is_global_0: true } => (Targets::ANYWHERE, Form::GlobalId),
        Step::Get(variable) => return found[variable.index()],
        Step::Offset { pointer, index, element_bytes } => {
            let Pointer { targets, form } = found[pointer.index()];
            let form = match (form, found[index.index()].form, element_bytes) {
                (Form::Start, Form::GlobalId, Some(bytes)) => Form::AtGlobalId(bytes),
                _ => Form::Other,
            };
            // A null pointer plus a number is that number.
            (if targets == Targets::default() { Targets::ANYWHERE } else { targets }, form)
        }
        _ => (Targets::ANYWHERE, Form::Other),
    };
    Pointer { targets, form }
}
