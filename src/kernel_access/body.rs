//! A kernel as one straight list of steps. Calls are inlined, a loop's body stands once, and branches are replaced
//! by guards: each assignment and access names the value that is true when it is reached.

/// Past it, a kernel is not judged.
const MOST_STEPS: usize = 300_000;

/// The result of an earlier step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(u32);

impl Value {
    pub const ZERO: Value = Value(0);
    pub const ONE: Value = Value(1);
    /// A number that is the same for a whole launch, or a pointer to anywhere.
    pub const UNKNOWN: Value = Value(2);
    /// What a variable holds before it is assigned.
    pub const UNDEFINED: Value = Value(3);
    /// A pointer to memory that no argument reaches: a private, local or program-scope variable.
    pub const OWN_MEMORY: Value = Value(4);
    pub const GLOBAL_ID_0: Value = Value(5);
    /// Any other id of a work-item or its group.
    pub const OTHER_ID: Value = Value(6);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Known by the step that declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(Value);

impl Variable {
    pub fn index(self) -> usize {
        self.0.index()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Less,
    Equal,
    /// Any other function of its operands.
    Other,
}

impl Operator {
    /// Nothing where the result depends on the types, which are not followed.
    pub fn apply(self, left: i64, right: i64) -> Option<i64> {
        let result = match self {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            _ if left < 0 || right < 0 => None,
            Operator::Divide => left.checked_div(right),
            Operator::Remainder => left.checked_rem(right),
            Operator::ShiftLeft => (right < 32).then(|| left << right),
            Operator::ShiftRight => (right < 32).then(|| left >> right),
            Operator::BitAnd => Some(left & right),
            Operator::BitOr => Some(left | right),
            Operator::BitXor => Some(left ^ right),
            Operator::Less => Some(i64::from(left < right)),
            Operator::Equal => Some(i64::from(left == right)),
            Operator::Other => None,
        };
        result.filter(|&result| i32::try_from(result).is_ok())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    Atomic,
    AtomicLoad,
    /// The pointer goes to code that is not known.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Constant(i64),
    Unknown,
    Undefined,
    OwnMemory,
    Id {
        is_global_0: bool,
    },
    /// A kernel's pointer or image argument.
    Argument(usize),
    Binary(Operator, Value, Value),
    /// A component or a conversion, which is zero if the whole is.
    Part(Value),
    /// Whether the value is zero.
    Not(Value),
    /// True if `within` is, and `condition` is true or false as `holds` says.
    Branch {
        within: Value,
        condition: Value,
        holds: bool,
    },
    Either(Value, Value),
    /// A loop's condition. A loop is taken to run at least once, unless it plainly does not.
    Loop(Value),
    /// The loop that began at this step is over, so what it has computed is no longer that of its first round.
    EndLoop(usize),
    Offset {
        pointer: Value,
        index: Value,
        element_bytes: Option<u32>,
    },
    Declare(Value),
    Assign {
        variable: Variable,
        value: Value,
        guard: Value,
    },
    Get(Variable),
    /// Its result is what was read.
    Access {
        touch: Touch,
        pointer: Value,
        bytes: Option<u32>,
        guard: Value,
    },
}

pub struct Body {
    steps: Vec<Step>,
    /// True when the next step is reached.
    pub guard: Value,
}

impl Body {
    pub fn new() -> Body {
        // In the order of the constants of `Value`.
        let mut steps = vec![Step::Constant(0), Step::Constant(1), Step::Unknown, Step::Undefined, Step::OwnMemory];
        steps.extend([Step::Id { is_global_0: true }, Step::Id { is_global_0: false }]);
        Body { steps, guard: Value::ONE }
    }

    /// Nothing if some were dropped.
    pub fn steps(&self) -> Option<&[Step]> {
        (self.steps.len() < MOST_STEPS).then_some(&self.steps)
    }

    pub fn add(&mut self, step: Step) -> Value {
        if self.steps.len() == MOST_STEPS {
            return Value::UNKNOWN;
        }
        self.steps.push(step);
        Value(self.steps.len() as u32 - 1)
    }

    pub fn next_step(&self) -> usize {
        self.steps.len()
    }

    pub fn constant(&mut self, number: Option<i64>) -> Value {
        number.map_or(Value::UNKNOWN, |number| self.add(Step::Constant(number)))
    }

    pub fn is_zero(&self, value: Value) -> bool {
        matches!(self.steps[value.index()], Step::Constant(0))
    }

    /// Something that is computed from all of `values`.
    pub fn mix(&mut self, values: impl IntoIterator<Item = Value>) -> Value {
        values.into_iter().fold(Value::UNKNOWN, |mixed, value| self.add(Step::Binary(Operator::Other, mixed, value)))
    }

    /// A vector or structure, which is zero if all of `parts` are.
    pub fn composite(&mut self, parts: impl IntoIterator<Item = Value>) -> Value {
        let all = parts.into_iter().fold(Value::ZERO, |all, part| self.add(Step::Binary(Operator::BitOr, all, part)));
        self.add(Step::Part(all))
    }

    pub fn offset(&mut self, pointer: Value, index: Value, element_bytes: Option<u32>) -> Value {
        self.add(Step::Offset { pointer, index, element_bytes })
    }

    pub fn declare(&mut self, value: Value) -> Variable {
        Variable(self.add(Step::Declare(value)))
    }

    pub fn assign(&mut self, variable: Variable, value: Value) {
        self.add(Step::Assign { variable, value, guard: self.guard });
    }

    /// Once its address is out, a variable may hold anything.
    pub fn address_of(&mut self, variable: Variable) -> Value {
        self.assign(variable, Value::UNKNOWN);
        Value::OWN_MEMORY
    }

    pub fn access(&mut self, touch: Touch, pointer: Value, bytes: Option<u32>) -> Value {
        self.add(Step::Access { touch, pointer, bytes, guard: self.guard })
    }

    /// Code that is not known runs here, and may touch any memory.
    pub fn unknown_code(&mut self) -> Value {
        self.access(Touch::Unknown, Value::UNKNOWN, None)
    }

    pub fn branch(&mut self, within: Value, condition: Value, holds: bool) -> Value {
        if within == Value::ZERO { within } else { self.add(Step::Branch { within, condition, holds }) }
    }

    /// The guard of the place where two paths meet.
    pub fn join(&mut self, one: Value, other: Value) -> Value {
        match (self.steps[one.index()], self.steps[other.index()]) {
            _ if one == Value::ZERO => other,
            _ if other == Value::ZERO || other == one => one,
            (Step::Branch { within, condition, holds }, Step::Branch { within: w, condition: c, holds: h })
                if (within, condition, holds) == (w, c, !h) =>
            {
                within
            }
            _ => self.add(Step::Either(one, other)),
        }
    }
}
