//! Expressions.

use super::builtins::may_be_predefined;
use super::operands::Operand;
use super::parser::{Function, Meaning, Parser};
use super::tokens::{STRING, integer, is_name};
use super::types::Type;
use crate::kernel_access::body::{Operator, Step, Value};

#[derive(Clone, Copy)]
pub enum Infix {
    /// `a >= b` is the negation of `a < b`, and `a > b` is `b < a`.
    Plain { operator: Operator, is_swapped: bool, is_negated: bool },
    /// An operand whose truth is `settled_by` decides the result.
    Logical { settled_by: bool },
}

/// With its precedence.
pub fn infix(text: &str) -> Option<(u8, Infix)> {
    let (precedence, operator) = match text {
        "||" => return Some((1, Infix::Logical { settled_by: true })),
        "&&" => return Some((2, Infix::Logical { settled_by: false })),
        "|" => (3, Operator::BitOr),
        "^" => (4, Operator::BitXor),
        "&" => (5, Operator::BitAnd),
        "==" | "!=" => (6, Operator::Equal),
        "<" | ">" | "<=" | ">=" => (7, Operator::Less),
        "<<" => (8, Operator::ShiftLeft),
        ">>" => (8, Operator::ShiftRight),
        "+" => (9, Operator::Add),
        "-" => (9, Operator::Subtract),
        "*" => (10, Operator::Multiply),
        "/" => (10, Operator::Divide),
        "%" => (10, Operator::Remainder),
        _ => return None,
    };
    let (is_swapped, is_negated) = (matches!(text, ">" | "<="), matches!(text, "!=" | "<=" | ">="));
    Some((precedence, Infix::Plain { operator, is_swapped, is_negated }))
}

impl<'a> Parser<'a> {
    pub fn expression(&mut self) -> Option<Operand> {
        let mut operand = self.assignment()?;
        while self.take(",") {
            operand = self.assignment()?;
        }
        Some(operand)
    }

    pub fn assignment(&mut self) -> Option<Operand> {
        let _level = self.budget.descend()?;
        let left = self.binary(1)?;
        if self.take("?") {
            return self.choice(left);
        }
        // Comparisons have been taken by now.
        let Some(symbol) = self.peek().strip_suffix('=').filter(|symbol| symbol.len() <= 2) else { return Some(left) };
        self.next()?;
        let right = self.assignment()?;
        let mut value = self.read(right);
        if !symbol.is_empty() {
            let (_, Infix::Plain { operator, .. }) = infix(symbol)? else { return None };
            let old = self.read(left);
            value = self.arithmetic(operator, old, value);
        }
        self.write(left, value)
    }

    /// What follows the `?`.
    fn choice(&mut self, condition: Operand) -> Option<Operand> {
        let (condition, before) = (self.test(condition), self.body.guard);
        self.body.guard = self.body.branch(before, condition, true);
        let one = self.expression()?;
        let (value, of) = self.read(one);
        let result = self.body.declare(value);
        self.expect(":")?;
        self.body.guard = self.body.branch(before, condition, false);
        let other = self.assignment()?;
        let (value, other_type) = self.read(other);
        self.body.assign(result, value);
        self.body.guard = before;
        // A null pointer takes the type of the other side.
        let may_be_null = match of {
            Type::Pointer(target) => self.types.get(target) == Type::NUMBER,
            _ => !of.is_address(),
        };
        let of = if may_be_null && other_type.is_address() { other_type } else { of };
        Some(Operand::value(self.body.add(Step::Get(result)), of))
    }

    pub fn binary(&mut self, least_precedence: u8) -> Option<Operand> {
        let mut left = self.unary()?;
        while let Some((precedence, infix)) = infix(self.peek()).filter(|&(found, _)| found >= least_precedence) {
            self.next()?;
            left = match infix {
                Infix::Logical { settled_by } => {
                    let (first, before) = (self.test(left), self.body.guard);
                    self.body.guard = self.body.branch(before, first, !settled_by);
                    let right = self.binary(precedence + 1)?;
                    let second = self.test(right);
                    self.body.guard = before;
                    let both = Step::Branch { within: first, condition: second, holds: true };
                    Operand::number(self.body.add(if settled_by { Step::Either(first, second) } else { both }))
                }
                Infix::Plain { operator, is_swapped, is_negated } => {
                    let first = self.read(left);
                    let right = self.binary(precedence + 1)?;
                    let second = self.read(right);
                    let (first, second) = if is_swapped { (second, first) } else { (first, second) };
                    let (value, of) = self.arithmetic(operator, first, second);
                    Operand::value(if is_negated { self.body.add(Step::Not(value)) } else { value }, of)
                }
            };
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Operand> {
        let _level = self.budget.descend()?;
        let symbol = self.peek();
        match symbol {
            "(" if self.is_type_at(1) => return self.cast(),
            "sizeof" | "vec_step" | "__alignof__" | "__alignof" | "_Alignof" => return self.size(),
            "++" | "--" | "&" | "*" | "+" | "-" | "~" | "!" => self.next()?,
            _ => {
                let primary = self.primary()?;
                return self.postfix(primary);
            }
        };
        let operand = self.unary()?;
        let step = match symbol {
            "++" | "--" => return self.increment(operand, symbol).map(|(_, new)| new),
            "&" => return Some(Operand::value(self.address(operand), Type::Pointer(self.types.id(operand.of)))),
            "*" => {
                let address = self.read(operand);
                return self.dereference(address);
            }
            "!" => Step::Not(self.test(operand)),
            "+" => Step::Binary(Operator::Add, Value::ZERO, self.read(operand).0),
            "-" => Step::Binary(Operator::Subtract, Value::ZERO, self.read(operand).0),
            _ => Step::Binary(Operator::Other, Value::ZERO, self.read(operand).0),
        };
        Some(Operand::number(self.body.add(step)))
    }

    /// The old value and the new.
    fn increment(&mut self, operand: Operand, symbol: &str) -> Option<(Operand, Operand)> {
        let (old, operator) = (self.read(operand), if symbol == "++" { Operator::Add } else { Operator::Subtract });
        let new = self.arithmetic(operator, old, (Value::ONE, Type::NUMBER));
        Some((Operand::value(old.0, old.1), self.write(operand, new)?))
    }

    fn size(&mut self) -> Option<Operand> {
        let is_size = self.next()? == "sizeof";
        let of = if self.peek() == "(" && self.is_type_at(1) {
            self.bracketed_type()?
        } else {
            let before = std::mem::replace(&mut self.body.guard, Value::ZERO);
            let of = self.unary()?.of;
            self.body.guard = before;
            of
        };
        Some(Operand::number(self.body.constant(of.bytes().filter(|_| is_size).map(i64::from))))
    }

    fn bracketed_type(&mut self) -> Option<Type> {
        self.expect("(")?;
        self.type_name().filter(|_| self.take(")"))
    }

    /// Or a literal of a vector or a structure.
    fn cast(&mut self) -> Option<Operand> {
        let of = self.bracketed_type()?;
        if self.peek() == "{" {
            let value = self.initializer()?.0;
            return self.postfix(Operand::value(value, of));
        }
        let operand = if matches!(of, Type::Number { .. }) && self.peek() == "(" && !self.is_type_at(1) {
            self.next()?;
            let mut parts = self.list()?;
            if parts.len() > 1 {
                let values: Vec<_> = parts.iter().map(|&(value, _)| value).collect();
                let vector = self.body.composite(values);
                return self.postfix(Operand::value(vector, of));
            }
            parts.pop().map(|(value, of)| Operand::value(value, of)).and_then(|only| self.postfix(only))?
        } else {
            self.unary()?
        };
        let value = self.read(operand);
        Some(Operand::value(self.convert(value, of), of))
    }

    /// Values up to a closing bracket.
    fn list(&mut self) -> Option<Vec<(Value, Type)>> {
        let mut values = Vec::new();
        while !self.take(")") {
            if !values.is_empty() {
                self.expect(",")?;
            }
            let operand = self.assignment()?;
            values.push(self.read(operand));
        }
        Some(values)
    }

    fn postfix(&mut self, mut operand: Operand) -> Option<Operand> {
        while matches!(self.peek(), "[" | "." | "->" | "++" | "--") {
            let symbol = self.next()?;
            if symbol == "->" {
                let address = self.read(operand);
                operand = self.dereference(address)?;
            }
            operand = match symbol {
                "[" => {
                    let index = self.expression().filter(|_| self.take("]"))?;
                    let index = self.read(index);
                    self.subscript(operand, index)?
                }
                "." | "->" => self.next().and_then(|name| self.member(operand, name))?,
                _ => self.increment(operand, symbol)?.0,
            };
        }
        Some(operand)
    }

    fn primary(&mut self) -> Option<Operand> {
        let text = self.next()?;
        let value = match (text, self.meaning(text)) {
            ("(", _) => return self.expression().filter(|_| self.take(")")),
            (_, Some(Meaning::Object(operand))) => return Some(operand),
            (STRING, _) => {
                while self.take(STRING) {}
                return Some(Operand::value(Value::OWN_MEMORY, Type::Pointer(self.types.id(Type::NUMBER))));
            }
            _ if is_name(text) && self.take("(") => return self.call(text),
            ("true", _) => Value::ONE,
            ("false" | "NULL", _) => Value::ZERO,
            ("asm" | "__asm" | "__asm__", _) => return None,
            ("__included_code", _) => self.body.unknown_code(),
            _ if may_be_predefined(text) => Value::UNKNOWN,
            _ if is_name(text) && self.has_header => self.body.unknown_code(),
            _ if text.starts_with(|first: char| first.is_ascii_digit() || first == '\'') => {
                self.body.constant(integer(text))
            }
            _ if text.starts_with('.') && text.len() > 1 => Value::UNKNOWN,
            _ => return None,
        };
        Some(Operand::number(value))
    }

    fn call(&mut self, name: &'a str) -> Option<Operand> {
        let arguments = self.list()?;
        match self.functions.get(name).cloned() {
            Some(Function::Defined(definition)) => self.inline(&definition, &arguments),
            Some(Function::Declared | Function::Unknown) => Some(Operand::number(self.body.unknown_code())),
            None => self.built_in(name, &arguments),
        }
    }
}
