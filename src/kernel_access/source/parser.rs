//! Walks a program's tokens. There is no syntax tree: a function's tokens are parsed at each call of it, straight
//! into the steps of the kernel.

use super::directives::Variant;
use super::operands::{Operand, Place};
use super::tokens::{Token, is_name};
use super::types::{StructId, Type, Types};
use crate::kernel_access::body::{Body, Step, Value, Variable};
use crate::kernel_access::verdict::judge;
use crate::kernel_access::{Argument, Budget, Kernels};
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub enum Meaning {
    Object(Operand),
    Typedef(Type),
}

#[derive(Default)]
pub struct Scope<'a> {
    pub names: FxHashMap<&'a str, Meaning>,
    pub tags: FxHashMap<&'a str, StructId>,
}

pub struct Definition<'a> {
    pub result: Type,
    pub parameters: Vec<(&'a str, Type)>,
    /// The position of its opening brace.
    pub start: usize,
}

#[derive(Clone)]
pub enum Function<'a> {
    Declared,
    Defined(Rc<Definition<'a>>),
    /// It is overloaded, or its declaration was not understood.
    Unknown,
}

/// The state of the function that is being inlined.
#[derive(Default)]
pub struct Frame<'a> {
    /// Innermost last.
    pub scopes: Vec<Scope<'a>>,
    pub result: Option<(Variable, Type)>,
    /// The guard of each `return` so far.
    pub returns: Vec<Value>,
    /// The guard and the value of the innermost `switch`.
    pub switch: Option<(Value, Value)>,
}

pub struct Parser<'a> {
    tokens: &'a [Token],
    pub at: usize,
    pub budget: &'a Budget,
    pub has_header: bool,
    pub types: Types<'a>,
    program_scope: Scope<'a>,
    pub functions: FxHashMap<&'a str, Function<'a>>,
    pub kernel_names: Vec<&'a str>,
    pub frame: Frame<'a>,
    pub body: Body,
}

impl<'a> Parser<'a> {
    pub fn new(variant: &'a Variant, budget: &'a Budget) -> Parser<'a> {
        let (types, program_scope, functions, kernel_names, frame) = Default::default();
        let (tokens, has_header, body) = (&variant.tokens, variant.has_header, Body::new());
        Parser { tokens, at: 0, budget, has_header, types, program_scope, functions, kernel_names, frame, body }
    }

    pub fn kernels(mut self) -> Option<Kernels> {
        while self.at < self.tokens.len() {
            let start = self.at;
            if self.declaration().is_none() {
                self.at = start;
                self.skip_declaration()?;
            }
        }
        let mut names = std::mem::take(&mut self.kernel_names);
        names.sort_unstable();
        names.dedup();
        Some(names.into_iter().map(|name| (name.to_owned(), self.kernel(name).unwrap_or_default())).collect())
    }

    /// Any name before a bracket may be that of a function, or of a kernel, which must not pass for a built-in.
    fn skip_declaration(&mut self) -> Option<()> {
        loop {
            let text = self.next()?;
            match text {
                ";" => return Some(()),
                "{" => return self.skip_to_closing(),
                _ if is_name(text) && self.peek() == "(" => {
                    self.functions.insert(text, Function::Unknown);
                    self.kernel_names.push(text);
                }
                _ => {}
            }
        }
    }

    fn kernel(&mut self, name: &str) -> Option<Vec<Argument>> {
        let Function::Defined(definition) = self.functions.get(name)?.clone() else { return None };
        (self.body, self.frame) = (Body::new(), Frame::default());
        let mut arguments = Vec::new();
        for (index, &(_, of)) in definition.parameters.iter().enumerate() {
            let value = if of.is_address() { self.body.add(Step::Argument(index)) } else { Value::UNKNOWN };
            arguments.push((value, of));
        }
        self.inline(&definition, &arguments)?;
        let mut answers = judge(&self.body, arguments.len(), self.budget)?;
        for (answer, &(_, of)) in answers.iter_mut().zip(&arguments) {
            answer.is_number = of.bytes().is_some() || of == Type::SIZE;
        }
        Some(answers)
    }

    pub fn inline(&mut self, definition: &Definition<'a>, arguments: &[(Value, Type)]) -> Option<Operand> {
        if arguments.len() != definition.parameters.len() {
            return None;
        }
        let mut scope = Scope::default();
        for (&(name, of), &argument) in definition.parameters.iter().zip(arguments) {
            let value = self.convert(argument, of);
            scope.names.insert(name, Meaning::Object(Operand { of, place: Place::Variable(self.body.declare(value)) }));
        }
        let result = self.body.declare(Value::UNDEFINED);
        let frame = Frame { scopes: vec![scope], result: Some((result, definition.result)), ..Frame::default() };
        let caller = (std::mem::replace(&mut self.frame, frame), self.at, self.body.guard);
        self.at = definition.start;
        let parsed = self.statement();
        (self.frame, self.at, self.body.guard) = caller;
        parsed.map(|()| Operand::value(self.body.add(Step::Get(result)), definition.result))
    }

    pub fn innermost_scope(&mut self) -> &mut Scope<'a> {
        self.frame.scopes.last_mut().unwrap_or(&mut self.program_scope)
    }

    /// Innermost first.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope<'a>> {
        self.frame.scopes.iter().rev().chain([&self.program_scope])
    }

    pub fn meaning(&self, name: &str) -> Option<Meaning> {
        self.scopes().find_map(|scope| scope.names.get(name)).copied()
    }

    /// Empty at the end.
    pub fn peek(&self) -> &'a str {
        self.peek_past(0)
    }

    pub fn peek_past(&self, count: usize) -> &'a str {
        self.tokens.get(self.at + count).map_or("", |token| &token.text)
    }

    pub fn next(&mut self) -> Option<&'a str> {
        let text = &*self.tokens.get(self.at)?.text;
        self.budget.spend(1 + text.len() / 64)?;
        self.at += 1;
        Some(text)
    }

    pub fn take(&mut self, text: &str) -> bool {
        self.peek() == text && self.next().is_some()
    }

    pub fn expect(&mut self, text: &str) -> Option<()> {
        self.take(text).then_some(())
    }

    /// Passes the bracket that closes the one that is open.
    pub fn skip_to_closing(&mut self) -> Option<()> {
        let mut depth = 1;
        while depth > 0 {
            match self.next()? {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
        }
        Some(())
    }

    /// Says whether one of them was `overloadable`.
    pub fn skip_attributes(&mut self) -> Option<bool> {
        let start = self.at;
        while is_attribute(self.peek()) {
            self.next()?;
            self.expect("(")?;
            self.skip_to_closing()?;
        }
        let has = |word| self.tokens[start..self.at].iter().any(|token| token.text.trim_matches('_') == word);
        // These call a function, or choose one, out of sight.
        (!has("cleanup") && !has("alias")).then(|| has("overloadable") || has("weak"))
    }
}

pub fn is_attribute(text: &str) -> bool {
    matches!(text, "__attribute__" | "__attribute" | "_Pragma" | "_Alignas")
}
