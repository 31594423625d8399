//! What an expression stands for, and the steps that read it, write it or take a part of it.

use super::parser::Parser;
use super::types::Type;
use crate::kernel_access::body::{Operator, Step, Touch, Value, Variable};

#[derive(Clone, Copy)]
pub enum Place {
    Value(Value),
    Variable(Variable),
    /// A member or a component of one.
    PartOf(Variable),
    /// At this address.
    Memory(Value),
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub of: Type,
    pub place: Place,
}

impl Operand {
    pub fn value(value: Value, of: Type) -> Operand {
        Operand { of, place: Place::Value(value) }
    }

    pub fn number(value: Value) -> Operand {
        Operand::value(value, Type::NUMBER)
    }
}

impl Parser<'_> {
    /// An array gives the address of its first element.
    pub fn read(&mut self, operand: Operand) -> (Value, Type) {
        if let Type::Array(element) = operand.of {
            return (self.address(operand), Type::Pointer(element));
        }
        let value = match operand.place {
            Place::Value(value) => value,
            Place::Variable(variable) => self.body.add(Step::Get(variable)),
            Place::PartOf(variable) => {
                let whole = self.body.add(Step::Get(variable));
                self.body.add(Step::Part(whole))
            }
            Place::Memory(address) => self.body.access(Touch::Read, address, operand.of.bytes()),
        };
        (value, operand.of)
    }

    pub fn write(&mut self, operand: Operand, value: (Value, Type)) -> Option<Operand> {
        let value = self.convert(value, operand.of);
        match operand.place {
            Place::Value(_) => return None,
            Place::Variable(variable) => self.body.assign(variable, value),
            Place::PartOf(variable) => {
                let old = self.body.add(Step::Get(variable));
                let new = self.body.composite([old, value]);
                self.body.assign(variable, new);
            }
            Place::Memory(address) => drop(self.body.access(Touch::Write, address, operand.of.bytes())),
        }
        Some(Operand::value(value, operand.of))
    }

    pub fn address(&mut self, operand: Operand) -> Value {
        match operand.place {
            Place::Value(_) => Value::OWN_MEMORY,
            Place::Variable(variable) | Place::PartOf(variable) => self.body.address_of(variable),
            Place::Memory(address) => address,
        }
    }

    pub fn convert(&mut self, (value, from): (Value, Type), to: Type) -> Value {
        match to {
            Type::Number { .. } if from.is_address() => self.body.mix([value]),
            Type::Number { bytes: Some(_), holds_id: false } if from != to => self.body.add(Step::Part(value)),
            // A `bool` or an enumeration has the truth of an id, but is no longer that id.
            Type::NUMBER if from != to => self.body.add(Step::Binary(Operator::Add, value, Value::ZERO)),
            _ => value,
        }
    }

    pub fn dereference(&mut self, (address, of): (Value, Type)) -> Option<Operand> {
        let Type::Pointer(target) = of else { return None };
        Some(Operand { of: self.types.get(target), place: Place::Memory(address) })
    }

    /// A member of a structure, or components of a vector.
    pub fn member(&mut self, whole: Operand, name: &str) -> Option<Operand> {
        let of = match whole.of {
            Type::Struct(id) => *self.types.members(id).get(name)?,
            // `ndrange_t` and the like have members too, but those hold no addresses of buffers.
            Type::Number { .. } => Type::NUMBER,
            _ => return None,
        };
        let place = match whole.place {
            Place::Value(value) => Place::Value(self.body.add(Step::Part(value))),
            Place::Variable(variable) | Place::PartOf(variable) => Place::PartOf(variable),
            Place::Memory(address) => Place::Memory(self.body.offset(address, Value::UNKNOWN, None)),
        };
        Some(Operand { of, place })
    }

    pub fn subscript(&mut self, base: Operand, index: (Value, Type)) -> Option<Operand> {
        if matches!(base.of, Type::Number { .. }) && !index.1.is_address() {
            return self.member(base, "");
        }
        let base = self.read(base);
        let element = self.arithmetic(Operator::Add, base, index);
        self.dereference(element)
    }

    pub fn arithmetic(&mut self, operator: Operator, left: (Value, Type), right: (Value, Type)) -> (Value, Type) {
        let (pointer, target, index) = match (operator, left.1, right.1) {
            (Operator::Add, Type::Pointer(target), _) => (left, target, right.0),
            (Operator::Add, _, Type::Pointer(target)) => (right, target, left.0),
            (Operator::Subtract, Type::Pointer(target), Type::Number { .. }) => {
                (left, target, self.body.add(Step::Binary(operator, Value::ZERO, right.0)))
            }
            // A pointer's value here is its distance from the argument, which says nothing of how two compare.
            (_, Type::Pointer(_), _) | (_, _, Type::Pointer(_)) => {
                return (self.body.mix([left.0, right.0]), Type::NUMBER);
            }
            _ => return (self.body.add(Step::Binary(operator, left.0, right.0)), Type::NUMBER),
        };
        (self.body.offset(pointer.0, index, self.types.get(target).bytes()), pointer.1)
    }

    /// Reads it for its truth.
    pub fn test(&mut self, operand: Operand) -> Value {
        let (value, of) = self.read(operand);
        if of.is_address() { Value::UNKNOWN } else { value }
    }
}
