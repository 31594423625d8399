//! Turns a kernel's instructions, and those of the functions that it calls, into steps.

use super::blocks::{self, Block};
use super::module::{Global, Id, Instruction, Module};
use super::op::{self, opencl};
use crate::kernel_access::Budget;
use crate::kernel_access::body::{Body, Operator, Step, Touch, Value, Variable};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
enum Local {
    Value(Value),
    /// Unoptimized code keeps every value in one. It is followed while it is only loaded and stored.
    Variable(Variable),
    /// The vector of global ids, or its built-in variable.
    GlobalIds,
}

/// One call of a function.
struct Call<'a> {
    module: &'a Module<'a>,
    budget: &'a Budget,
    body: &'a mut Body,
    /// Each result with its type.
    locals: FxHashMap<Id, (Local, Id)>,
    /// For each block, the predecessors that have been seen and the guard of the way from each.
    ways: FxHashMap<Id, Vec<(Id, Value)>>,
    /// What `OpPhi` takes from blocks that come later.
    carried: Vec<(Variable, Id)>,
    result: Variable,
}

/// With the number of its arguments.
pub fn kernel(module: &Module, function: Id, budget: &Budget) -> Option<(Body, usize)> {
    let (mut body, mut arguments) = (Body::new(), Vec::new());
    for (index, &(of, _)) in module.functions.get(&function)?.parameters.iter().enumerate() {
        budget.spend(1)?;
        arguments.push(if module.type_of(of).is_address { body.add(Step::Argument(index)) } else { Value::UNKNOWN });
    }
    inline(module, budget, &mut body, function, &arguments)?;
    Some((body, arguments.len()))
}

fn inline(module: &Module, budget: &Budget, body: &mut Body, function: Id, arguments: &[Value]) -> Option<Value> {
    let _level = budget.descend()?;
    let function = module.functions.get(&function).filter(|function| function.parameters.len() == arguments.len())?;
    if function.blocks.is_empty() {
        return Some(body.unknown_code());
    }
    let locals = function.parameters.iter().zip(arguments).map(|(&(of, id), &value)| (id, (Local::Value(value), of)));
    let (before, result) = (body.guard, body.declare(Value::UNDEFINED));
    let ways = FxHashMap::from_iter([(function.blocks[0].0, vec![(0, before)])]);
    let mut call = Call { module, budget, body, locals: locals.collect(), ways, carried: Vec::new(), result };
    let mut starts = FxHashMap::<Id, usize>::default();
    for block in blocks::in_order(function, budget)? {
        for &start in block.follows_loops.iter().filter_map(|first| starts.get(first)) {
            budget.spend((call.body.next_step() - start) / 8)?;
            call.body.add(Step::EndLoop(start));
        }
        starts.insert(block.label, call.body.next_step());
        call.block(&block)?;
    }
    call.body.guard = Value::ZERO;
    for (variable, id) in std::mem::take(&mut call.carried) {
        let value = call.value(id);
        call.body.assign(variable, value);
    }
    body.guard = before;
    Some(body.add(Step::Get(result)))
}

/// The operator, whether its operands are swapped, and whether its result is negated.
fn binary(op: u16) -> Option<(Operator, bool, bool)> {
    let operator = match op {
        op::I_ADD => Operator::Add,
        op::I_SUB => Operator::Subtract,
        op::I_MUL => Operator::Multiply,
        op::U_DIV | op::S_DIV => Operator::Divide,
        op::U_MOD..=op::S_MOD => Operator::Remainder,
        op::SHIFT_LEFT_LOGICAL => Operator::ShiftLeft,
        op::SHIFT_RIGHT_LOGICAL | op::SHIFT_RIGHT_ARITHMETIC => Operator::ShiftRight,
        op::BITWISE_AND => Operator::BitAnd,
        op::BITWISE_OR => Operator::BitOr,
        op::BITWISE_XOR => Operator::BitXor,
        op::I_EQUAL | op::I_NOT_EQUAL => return Some((Operator::Equal, false, op == op::I_NOT_EQUAL)),
        op::U_LESS_THAN | op::S_LESS_THAN => Operator::Less,
        op::U_GREATER_THAN | op::S_GREATER_THAN => return Some((Operator::Less, true, false)),
        op::U_GREATER_THAN_EQUAL | op::S_GREATER_THAN_EQUAL => return Some((Operator::Less, false, true)),
        op::U_LESS_THAN_EQUAL | op::S_LESS_THAN_EQUAL => return Some((Operator::Less, true, true)),
        _ => return None,
    };
    Some((operator, false, false))
}

impl Call<'_> {
    fn block(&mut self, block: &Block) -> Option<()> {
        let ways = self.ways.remove(&block.label).unwrap_or_default();
        self.body.guard = ways.iter().rev().fold(Value::ZERO, |guard, &(_, way)| self.body.join(way, guard));
        let ways = FxHashMap::from_iter(ways);
        for &Instruction { op, operands } in block.instructions {
            self.budget.spend(1 + operands.len() / 4)?;
            match (op, operands) {
                (op::PHI, &[of, id, ref sources @ ..]) => {
                    let value = self.phi(sources, &ways);
                    self.locals.insert(id, (Local::Value(value), of));
                }
                (op::BRANCH..=op::SWITCH, _) => self.leave(block, op, operands),
                _ => self.instruction(op, operands)?,
            }
        }
        Some(())
    }

    fn phi(&mut self, sources: &[Id], ways: &FxHashMap<Id, Value>) -> Value {
        let (earlier, later): (Vec<_>, Vec<_>) =
            sources.as_chunks().0.iter().partition(|[_, from]| ways.contains_key(from));
        let first = earlier.first().map_or(Value::UNDEFINED, |&&[id, _]| self.value(id));
        let variable = self.body.declare(first);
        for &[id, from] in earlier.into_iter().skip(1) {
            let value = self.value(id);
            self.body.add(Step::Assign { variable, value, guard: ways[&from] });
        }
        self.carried.extend(later.into_iter().map(|&[id, _]| (variable, id)));
        self.body.add(Step::Get(variable))
    }

    fn leave(&mut self, block: &Block, op: u16, operands: &[u32]) {
        let within = self.body.guard;
        let tested = operands.first().filter(|_| op != op::BRANCH).map(|&id| self.value(id));
        for (at, &next) in blocks::successors(block.instructions).iter().enumerate() {
            let guard = match (tested, block.continues_at) {
                (None, _) => within,
                (Some(selector), _) if op == op::SWITCH => {
                    let matches = self.body.mix([selector]);
                    self.body.branch(within, matches, true)
                }
                (Some(condition), None) => self.body.branch(within, condition, at == 0),
                (Some(condition), Some(inside)) if inside == next => {
                    let stays = if at == 0 { condition } else { self.body.add(Step::Not(condition)) };
                    let runs = self.body.add(Step::Loop(stays));
                    self.body.branch(within, runs, true)
                }
                // Whoever enters a loop goes on behind it.
                (Some(_), Some(_)) => within,
            };
            self.ways.entry(next).or_default().push((block.label, guard));
        }
    }

    fn local(&mut self, id: Id) -> Local {
        if let Some(&(local, _)) = self.locals.get(&id) {
            return local;
        }
        Local::Value(match self.module.globals.get(&id) {
            Some(&Global::Constant(number)) => self.body.constant(Some(number)),
            Some(Global::Undefined) => Value::UNDEFINED,
            Some(Global::Variable) => Value::OWN_MEMORY,
            Some(Global::Id { is_global: true }) => return Local::GlobalIds,
            Some(Global::Id { is_global: false }) => Value::OTHER_ID,
            _ => Value::UNKNOWN,
        })
    }

    fn value(&mut self, id: Id) -> Value {
        match self.local(id) {
            Local::Value(value) => value,
            Local::Variable(variable) => self.body.address_of(variable),
            Local::GlobalIds => Value::OTHER_ID,
        }
    }

    fn values(&mut self, ids: &[Id]) -> Vec<Value> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn is_address(&self, id: Id) -> bool {
        self.locals.get(&id).is_some_and(|&(_, of)| self.module.type_of(of).is_address)
    }

    fn element_bytes(&self, pointer: Id) -> Option<u32> {
        self.module.type_of(self.module.type_of(self.locals.get(&pointer)?.1).target?).bytes
    }

    fn access(&mut self, touch: Touch, pointer: Id) -> Value {
        let (address, bytes) = (self.value(pointer), self.element_bytes(pointer));
        self.body.access(touch, address, bytes)
    }

    /// An access of unknown width.
    fn access_at(&mut self, touch: Touch, pointer: Id, index: Value) -> Value {
        let pointer = self.value(pointer);
        let address = self.body.offset(pointer, index, None);
        self.body.access(touch, address, None)
    }

    fn instruction(&mut self, op: u16, operands: &[u32]) -> Option<()> {
        match (op, operands) {
            (op::LINE | op::LOOP_MERGE | op::SELECTION_MERGE | op::LIFETIME_START | op::LIFETIME_STOP, _) => {}
            (op::GROUP_WAIT_EVENTS, _) => {}
            (op::ENQUEUE_KERNEL | op::FUNCTION_POINTER_CALL_INTEL | op::ASM_CALL_INTEL, _) => return None,
            (op::STORE, &[pointer, id, ..]) => {
                let value = self.value(id);
                match self.local(pointer) {
                    Local::Variable(variable) => self.body.assign(variable, value),
                    _ => drop(self.access(Touch::Write, pointer)),
                }
            }
            (op::COPY_MEMORY | op::COPY_MEMORY_SIZED, &[to, from, ..]) => drop(self.copy(to, from)),
            (op::IMAGE_WRITE, &[image, place, ..]) => {
                let place = self.value(place);
                self.access_at(Touch::Write, image, place);
            }
            (op::ATOMIC_STORE | op::ATOMIC_FLAG_CLEAR, &[pointer, ..]) => drop(self.access(Touch::Atomic, pointer)),
            (op::RETURN_VALUE, &[id]) => {
                let value = self.value(id);
                self.body.assign(self.result, value);
            }
            (_, &[of, id, ref rest @ ..]) if self.module.types.contains_key(&of) => {
                let local = self.result(op, of, rest)?;
                self.locals.insert(id, (local, of));
            }
            _ => drop(self.unlisted(operands)),
        }
        Some(())
    }

    fn copy(&mut self, to: Id, from: Id) -> Value {
        self.access_at(Touch::Read, from, Value::ZERO);
        self.access_at(Touch::Write, to, Value::ZERO)
    }

    fn result(&mut self, op: u16, of: Id, operands: &[u32]) -> Option<Local> {
        let of = self.module.type_of(of);
        let value = match (op, operands) {
            (op::UNDEF, _) => Value::UNDEFINED,
            (op::VARIABLE, _) => {
                let first = operands.get(1).map_or(Value::UNDEFINED, |&id| self.value(id));
                return Some(Local::Variable(self.body.declare(first)));
            }
            (op::LOAD, &[pointer, ..]) => match self.local(pointer) {
                Local::Variable(variable) => self.body.add(Step::Get(variable)),
                local @ (Local::GlobalIds | Local::Value(Value::OTHER_ID)) if !self.locals.contains_key(&pointer) => {
                    return Some(local);
                }
                _ => self.access(Touch::Read, pointer),
            },
            (op::COMPOSITE_EXTRACT, &[whole, 0]) if matches!(self.local(whole), Local::GlobalIds) => Value::GLOBAL_ID_0,
            (op::ACCESS_CHAIN..=op::PTR_ACCESS_CHAIN | op::IN_BOUNDS_PTR_ACCESS_CHAIN, &[base, ref indices @ ..]) => {
                self.chain(base, indices, !matches!(op, op::ACCESS_CHAIN | op::IN_BOUNDS_ACCESS_CHAIN))
            }
            (op::BITCAST | op::PTR_CAST_TO_GENERIC..=op::GENERIC_CAST_TO_PTR_EXPLICIT, &[from, ..])
            | (op::SAMPLED_IMAGE | op::IMAGE | op::COPY_OBJECT, &[from, ..])
                if of.is_address =>
            {
                self.value(from)
            }
            (op::U_CONVERT | op::S_CONVERT, &[from]) if of.is_integer && of.bytes >= Some(4) => self.value(from),
            (op::U_CONVERT | op::S_CONVERT | op::COMPOSITE_EXTRACT | op::VECTOR_EXTRACT_DYNAMIC, &[whole, ..]) => {
                let whole = self.value(whole);
                self.body.add(Step::Part(whole))
            }
            (op::COMPOSITE_CONSTRUCT | op::COMPOSITE_INSERT | op::VECTOR_SHUFFLE, _) => {
                let parts = self.values(if op == op::COMPOSITE_CONSTRUCT { operands } else { operands.get(..2)? });
                self.body.composite(parts)
            }
            (op::IMAGE_READ | op::IMAGE_SAMPLE_EXPLICIT_LOD, &[image, place, ..]) => {
                let place = self.value(place);
                self.access_at(Touch::Read, image, place)
            }
            (op::ATOMIC_LOAD..=op::ATOMIC_XOR | op::ATOMIC_FLAG_TEST_AND_SET, &[pointer, ..])
            | (op::ATOMIC_F_MIN_EXT | op::ATOMIC_F_MAX_EXT | op::ATOMIC_F_ADD_EXT, &[pointer, ..]) => {
                self.access(if op == op::ATOMIC_LOAD { Touch::AtomicLoad } else { Touch::Atomic }, pointer);
                // Each work-item gets a result of its own.
                self.body.mix([Value::OTHER_ID])
            }
            (op::GROUP_ASYNC_COPY, &[_, to, from, ..]) => self.copy(to, from),
            (op::FUNCTION_CALL, &[function, ref arguments @ ..]) => {
                let arguments = self.values(arguments);
                inline(self.module, self.budget, self.body, function, &arguments)?
            }
            (op::EXT_INST, &[set, number, ref rest @ ..]) => match self.module.globals.get(&set) {
                Some(Global::OpenClInstructions) => self.opencl(number, rest),
                Some(Global::DebugInstructions) => Value::UNKNOWN,
                _ => self.unlisted(rest),
            },
            (op::IMAGE_QUERY_FORMAT..=op::BIT_COUNT, _) => self.arithmetic(op, operands),
            _ => self.unlisted(operands),
        };
        Some(Local::Value(value))
    }

    /// The first index of a chain that `steps_over_elements` adds to the pointer. The others choose members.
    fn chain(&mut self, base: Id, indices: &[Id], steps_over_elements: bool) -> Value {
        let (mut pointer, indices, bytes) = (self.value(base), self.values(indices), self.element_bytes(base));
        let mut members = &indices[..];
        if steps_over_elements && let Some(&index) = members.split_off_first() {
            pointer = self.body.offset(pointer, index, bytes);
        }
        if members.is_empty() {
            return pointer;
        }
        let distance = self.body.mix(members.iter().copied());
        self.body.offset(pointer, distance, None)
    }

    /// These touch no memory.
    fn arithmetic(&mut self, op: u16, operands: &[Id]) -> Value {
        let values = self.values(operands);
        let step = match (op, &values[..], binary(op)) {
            (op::SELECT, &[condition, one, other], _) => {
                let variable = self.body.declare(other);
                self.body.add(Step::Assign { variable, value: one, guard: condition });
                Step::Get(variable)
            }
            (op::LOGICAL_AND, &[within, condition], _) => Step::Branch { within, condition, holds: true },
            (op::LOGICAL_OR, &[one, other], _) => Step::Either(one, other),
            (op::LOGICAL_NOT, &[value], _) => Step::Not(value),
            (_, &[left, right], Some((operator, is_swapped, is_negated))) if !self.is_address(operands[0]) => {
                let step =
                    if is_swapped { Step::Binary(operator, right, left) } else { Step::Binary(operator, left, right) };
                if is_negated { Step::Not(self.body.add(step)) } else { step }
            }
            _ => return self.body.mix(values),
        };
        self.body.add(step)
    }

    fn opencl(&mut self, number: u32, operands: &[Id]) -> Value {
        match *operands {
            _ if number == opencl::PRINTF || number == opencl::PREFETCH => Value::UNKNOWN,
            [index, pointer, ..] if opencl::VLOAD.contains(&number) => {
                let index = self.value(index);
                self.access_at(Touch::Read, pointer, index)
            }
            [_, index, pointer, ..] if opencl::VSTORE.contains(&number) => {
                let index = self.value(index);
                self.access_at(Touch::Write, pointer, index)
            }
            [ref values @ .., result] if opencl::WITH_SECOND_RESULT.contains(&number) => {
                self.access(Touch::Write, result);
                self.unlisted(values)
            }
            [left, right, ref rest @ ..] if opencl::MAD24.contains(&number) || opencl::MUL24.contains(&number) => {
                let product = self.arithmetic(op::I_MUL, &[left, right]);
                let addend = rest.first().map_or(Value::ZERO, |&id| self.value(id));
                self.body.add(Step::Binary(Operator::Add, product, addend))
            }
            _ => self.unlisted(operands),
        }
    }

    /// It may do anything with the pointers among its operands. A literal that equals an id is taken for one.
    fn unlisted(&mut self, operands: &[u32]) -> Value {
        for &id in operands {
            if self.is_address(id) {
                self.access_at(Touch::Unknown, id, Value::UNKNOWN);
            }
        }
        let values = self.values(operands);
        self.body.mix(values)
    }
}
