//! Follows the first work-item through the first round of every loop, with the values of the arguments unknown.
//! That tells whether an access is at the start of its buffer, and whether an argument can switch it off.

use super::body::{Operator, Step, Value};

#[derive(Clone, Copy)]
pub struct Number {
    /// What the first work-item has. Of a pointer, its distance from the argument.
    pub first: Option<i64>,
    /// It depends on the work-item.
    varies: bool,
    /// It may be zero, or else true, in every work-item of a launch.
    may_be_all_false: bool,
    may_be_all_true: bool,
}

impl Number {
    fn new(first: Option<i64>, varies: bool) -> Number {
        let (may_be_false, may_be_true) = (first.is_none_or(|first| first == 0), first != Some(0));
        Number { first, varies, may_be_all_false: !varies && may_be_false, may_be_all_true: !varies && may_be_true }
    }

    pub fn truth(self) -> Option<bool> {
        self.first.map(|first| first != 0)
    }

    /// As a guard: a whole launch may pass it by.
    pub fn is_optional(self) -> bool {
        self.may_be_all_false
    }

    /// Whether its truth is `holds`.
    pub fn is(self, holds: bool) -> Number {
        let first = self.truth().map(|truth| i64::from(truth == holds));
        let Number { varies, may_be_all_false, may_be_all_true, .. } = self;
        if holds {
            Number { first, ..self }
        } else {
            Number { first, varies, may_be_all_false: may_be_all_true, may_be_all_true: may_be_all_false }
        }
    }

    fn and(self, other: Number) -> Number {
        let first = match (self.truth(), other.truth()) {
            (Some(false), _) | (_, Some(false)) => Some(0),
            (Some(true), Some(true)) => Some(1),
            _ => None,
        };
        Number {
            first,
            varies: self.varies || other.varies,
            may_be_all_false: self.may_be_all_false || other.may_be_all_false,
            may_be_all_true: self.may_be_all_true && other.may_be_all_true,
        }
    }

    /// What a variable that held `self` holds after an assignment.
    fn assigned(self, new: Number, guard: Number) -> Number {
        let first = match guard.truth() {
            Some(true) => new.first,
            Some(false) => self.first,
            None => new.first.filter(|_| new.first == self.first),
        };
        let may_stay = guard.is_optional();
        Number {
            first,
            varies: new.varies && (self.varies || !may_stay),
            may_be_all_false: new.may_be_all_false || (may_stay && self.may_be_all_false),
            may_be_all_true: new.may_be_all_true || (may_stay && self.may_be_all_true),
        }
    }
}

fn binary(operator: Operator, left: Number, right: Number) -> Number {
    use Operator::*;
    if operator == Equal && right.first == Some(0) && !right.may_be_all_true && !right.varies {
        return left.is(false);
    }
    let first = match (operator, left.first, right.first) {
        (Multiply | Divide | Remainder | ShiftLeft | ShiftRight | BitAnd, Some(0), _) => Some(0),
        (Multiply | BitAnd, _, Some(0)) => Some(0),
        (_, Some(left), Some(right)) => operator.apply(left, right),
        // `id < count` lets the first work-item through, and `id >= start` does not.
        (Less, Some(_), None) if left.varies => Some(1),
        (Less, None, Some(_)) if right.varies => Some(0),
        _ => None,
    };
    let mut number = Number::new(first, left.varies || right.varies);
    // Conditions are also joined with `&` and `|`.
    number.may_be_all_false |= operator == BitAnd && (left.may_be_all_false || right.may_be_all_false);
    number.may_be_all_true |= operator == BitOr && (left.may_be_all_true || right.may_be_all_true);
    number
}

/// One for each step.
pub fn follow(steps: &[Step]) -> Vec<Number> {
    // `found` is what later steps see, which assignments and the ends of loops change.
    let (mut found, mut when_reached) = (Vec::<Number>::new(), Vec::with_capacity(steps.len()));
    for (at, step) in steps.iter().enumerate() {
        let of = |value: Value| found[value.index()];
        let number = match *step {
            Step::Constant(number) => Number::new(Some(number), false),
            Step::Unknown | Step::OwnMemory => Number::new(None, false),
            Step::Undefined => Number::new(Some(0), false),
            Step::Id { .. } => Number::new(Some(0), true),
            // An argument may be null, or not.
            Step::Argument(_) => Number { first: Some(0), ..Number::new(None, false) },
            Step::Binary(operator, left, right) => binary(operator, of(left), of(right)),
            Step::Part(whole) => {
                let part = Number::new(of(whole).first.filter(|&first| first == 0), of(whole).varies);
                Number { may_be_all_false: part.may_be_all_false || of(whole).may_be_all_false, ..part }
            }
            Step::Not(value) => of(value).is(false),
            Step::Branch { within, condition, holds } => of(within).and(of(condition).is(holds)),
            Step::Either(one, other) => of(one).is(false).and(of(other).is(false)).is(false),
            Step::Loop(condition) => Number::new(of(condition).first.or(Some(1)), of(condition).varies),
            Step::EndLoop(start) => {
                for (inside, step) in (start..at).zip(&steps[start..at]) {
                    match *step {
                        Step::Assign { variable, .. } => found[variable.index()].first = None,
                        Step::Binary(..) | Step::Part(_) | Step::Offset { .. } | Step::Get(_) => {
                            found[inside].first = None;
                        }
                        _ => {}
                    }
                }
                Number::new(None, false)
            }
            Step::Offset { pointer, index, .. } => {
                let Number { first, varies, .. } = binary(Operator::Add, of(pointer), of(index));
                Number { first, varies, ..of(pointer) }
            }
            Step::Declare(value) => of(value),
            Step::Get(variable) => found[variable.index()],
            Step::Assign { variable, value, guard } => {
                let assigned = found[variable.index()].assigned(of(value), of(guard));
                found[variable.index()] = assigned;
                assigned
            }
            Step::Access { pointer, .. } => Number::new(None, of(pointer).varies),
        };
        found.push(number);
        when_reached.push(number);
    }
    when_reached
}
