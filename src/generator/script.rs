//! A program as a list of calls and checks. The interpreter runs it and `c.rs` prints it, so that the two agree.

use super::Features;
use super::symptom::Symptom;
use std::collections::BTreeSet;

/// Memory is modelled in cells whose ints are all equal. A cell is a row of an image.
pub const CELL_INTS: usize = 256;
pub const CELL_BYTES: usize = CELL_INTS * 4;
/// The cells of a buffer, an image, an allocation or a piece of host memory.
pub const CELLS: usize = 4;
pub const BYTES: usize = CELLS * CELL_BYTES;

/// The store never happens, but a compiler cannot know that.
pub const SLOW_SOURCE: &str = "kernel void slow(global uint *v, uint rounds) { \
    uint x = rounds; for (uint i = 0; i < rounds; i++) x = x * x + i; if (x == 1234567) *v = x; }";

/// For a device that gives 0 as its clock frequency. A simulator gives about 1.
pub const USUAL_MEGAHERTZ: u32 = 2000;
/// The rounds of the kernel `slow` and the length of a nap, which are both multiplied by the pace.
pub const SLOW_ROUNDS_PER_MEGAHERTZ: u32 = 1000;
pub const NAP_MICROSECONDS: u32 = 500;
/// Every fourth run of a script has this pace, and the others 1: some faults need time, and others haste.
pub const SLOW_PACE: u32 = 10;

pub fn pace_of_run(run: u32) -> u32 {
    if run % 4 == 1 { SLOW_PACE } else { 1 }
}

/// A core function.
macro_rules! cl {
    ($name:ident) => {
        $crate::generator::script::Function {
            name: stringify!($name),
            offset: Some(std::mem::offset_of!(opencl_sys::cl_icd::cl_icd_dispatch, $name)),
        }
    };
}

pub(crate) use cl;

/// An extension function.
macro_rules! ext {
    ($name:ident) => {
        $crate::generator::script::Function { name: stringify!($name), offset: None }
    };
}

/// A constant of the headers, or several joined by `|`.
macro_rules! constant {
    ($($name:ident)|+) => {
        $crate::generator::script::Value::Constant(stringify!($($name)|+), 0 $(| opencl_sys::$name as i64)+)
    };
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::generator::script::Value::from($value)),*] };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub name: &'static str,
    /// Its place in the dispatch table, which an extension function does not have.
    pub offset: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable(pub usize);

/// The device under test, which is set before a script starts.
pub const DEVICE: Variable = Variable(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RoutineId(pub usize);

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Value {
    Null,
    Number(i64),
    Constant(&'static str, i64),
    Variable(Variable),
    /// A pointer, advanced by whole cells.
    Cell(Variable, usize),
    Address(Variable),
    /// A compound literal with elements of this C type. A `cl_uint` has 32 bits, and every other type 64.
    Array(&'static str, Vec<Value>),
    Text(&'static str),
    /// Four channels of one unsigned byte, so that a pixel is an int.
    ImageFormat,
    /// A 2D image, or a 1D image on this buffer.
    ImageDescription(Option<Variable>),
    SlowRounds,
    Callback(RoutineId),
    /// The user data of a callback.
    Tally(RoutineId),
    /// Adds 1 to each int in the first cell of its buffer.
    NativeKernel,
    /// How often a routine has run to its end.
    Runs(RoutineId),
    /// The status that an event callback was given.
    StatusGiven(RoutineId),
    /// A routine's place among those that have run.
    Turn(RoutineId),
    /// The int that fills this cell behind the pointer, or -1 if they differ.
    Content(Variable, usize),
    /// The answer to a query, which has this C type.
    Info(Function, Variable, Box<Value>, &'static str),
}

impl From<usize> for Value {
    fn from(number: usize) -> Value {
        Value::Number(number as i64)
    }
}

impl From<Variable> for Value {
    fn from(variable: Variable) -> Value {
        Value::Variable(variable)
    }
}

impl Value {
    pub fn status(event: Variable) -> Value {
        Value::Info(cl!(clGetEventInfo), event, constant!(CL_EVENT_COMMAND_EXECUTION_STATUS).into(), "cl_int")
    }

    pub fn megahertz() -> Value {
        Value::Info(cl!(clGetDeviceInfo), DEVICE, constant!(CL_DEVICE_MAX_CLOCK_FREQUENCY).into(), "cl_uint")
    }

    pub fn sizes(sizes: &[usize]) -> Value {
        Value::Array("size_t", sizes.iter().map(|&size| size.into()).collect())
    }

    pub fn is(self, relation: Relation, other: impl Into<Value>) -> Comparison {
        Comparison(self, relation, other.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Relation {
    Equal,
    Unequal,
    Above,
    AtMost,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Comparison(pub Value, pub Relation, pub Value);

/// What must hold, and what to say if it does not.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Claim {
    /// One must be true. They are tried in order.
    pub any: Vec<Comparison>,
    pub symptom: Symptom,
    /// The part of the specification that demands it.
    pub section: &'static str,
    pub seen: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Returns {
    /// `CL_SUCCESS`.
    Success,
    /// A handle or pointer, with `CL_SUCCESS` through a last argument that is not listed.
    Created(Variable),
    /// A pointer, or NULL for lack of memory.
    Allocated(Variable),
    /// A handle, for a later check.
    Handle(Variable),
    /// An error code, for a later check.
    Code(Variable),
    Ignored,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Statement {
    Call(Function, Vec<Value>, Returns),
    /// Host memory on a page of its own, with this in every int.
    NewHostMemory(Variable, u32),
    /// Fills the cells `0..count` behind a pointer.
    Store(Variable, usize, u32),
    /// Makes any later access to the host memory a crash.
    GiveBack(Variable),
    Assign(Variable, Value),
    Nap,
    Check(Claim),
    /// Polls until the claim holds.
    Await(Claim),
    Spawn(RoutineId),
    Join(RoutineId),
    Repeat(usize, Vec<Statement>),
    /// A command was terminated, so the rest is implementation-defined and only tidies up.
    EndOfChecks,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Caller {
    Event,
    MemoryDestructor,
    ContextDestructor,
    SvmFree,
    Thread,
}

/// A callback, or the body of a thread.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Routine {
    pub caller: Caller,
    pub body: Vec<Statement>,
}

/// A context or program that is made once for many runs, as that takes far longer than a run.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Fixture {
    /// The same in every script that can share it.
    pub key: &'static str,
    pub variable: Variable,
    pub create: Vec<Statement>,
    pub release: Function,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Script {
    /// The C type and the name of each.
    pub variables: Vec<(&'static str, String)>,
    pub fixtures: Vec<Fixture>,
    pub body: Vec<Statement>,
    pub routines: Vec<Routine>,
    pub needs: Features,
}

impl Script {
    /// Those of the fixtures, the body and the routines, nested ones too.
    pub fn statements(&self) -> Vec<&Statement> {
        let fixtures = self.fixtures.iter().flat_map(|fixture| &fixture.create);
        let routines = self.routines.iter().flat_map(|routine| &routine.body);
        let mut all = Vec::new();
        for statement in fixtures.chain(&self.body).chain(routines) {
            all.push(statement);
            if let Statement::Repeat(_, inner) = statement {
                all.extend(inner);
            }
        }
        all
    }

    pub fn functions(&self) -> BTreeSet<Function> {
        let mut functions: BTreeSet<_> = self.fixtures.iter().map(|fixture| fixture.release).collect();
        // The slow kernel's rounds depend on the device.
        functions.insert(cl!(clGetDeviceInfo));
        for statement in self.statements() {
            match statement {
                Statement::Call(function, ..) => _ = functions.insert(*function),
                Statement::Check(claim) | Statement::Await(claim) => {
                    for side in claim.any.iter().flat_map(|comparison| [&comparison.0, &comparison.2]) {
                        if let Value::Info(function, ..) = side {
                            functions.insert(*function);
                        }
                    }
                }
                _ => {}
            }
        }
        functions
    }

    pub fn keep_checks(&mut self, is_wanted: impl Fn(Symptom) -> bool) {
        for statements in self.routines.iter_mut().map(|routine| &mut routine.body).chain([&mut self.body]) {
            statements.retain(|statement| !matches!(statement, Statement::Check(claim) if !is_wanted(claim.symptom)));
        }
    }
}

/// Any call may fail with these, whatever the program does.
pub fn is_lack_of_resources(code: i32) -> bool {
    use opencl_sys::*;
    [CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES, CL_OUT_OF_HOST_MEMORY, CL_DEVICE_PARTITION_FAILED]
        .contains(&code)
}
