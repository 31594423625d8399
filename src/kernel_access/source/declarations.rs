//! Declarations of types, variables and functions.

use super::operands::{Operand, Place};
use super::parser::{Definition, Function, Meaning, Parser, is_attribute};
use super::tokens::is_name;
use super::types::{StructId, Type};
use crate::kernel_access::body::Value;
use std::rc::Rc;

#[derive(Clone, Copy)]
struct Specifiers {
    of: Type,
    is_typedef: bool,
    is_kernel: bool,
    /// Others see the variable too: other work-items, or later launches.
    is_shared: bool,
    is_overloadable: bool,
}

struct Declarator<'a> {
    /// Empty in a cast, or for a parameter without one.
    name: &'a str,
    /// Of a function, its result.
    of: Type,
    parameters: Option<Vec<(&'a str, Type)>>,
    is_overloadable: bool,
}

fn is_qualifier(text: &str) -> bool {
    let word = text.trim_matches('_');
    let is_keyword = matches!(word, "const" | "volatile" | "restrict" | "inline" | "kernel" | "global" | "local")
        || matches!(word, "constant" | "private" | "generic" | "read_only" | "write_only" | "read_write");
    (is_keyword && (text == word || text.starts_with("__")))
        || matches!(text, "typedef" | "static" | "extern" | "register" | "signed" | "unsigned")
}

impl<'a> Parser<'a> {
    /// Whether a type starts `ahead` tokens from here.
    pub fn is_type_at(&self, ahead: usize) -> bool {
        let text = self.peek_past(ahead);
        match self.meaning(text) {
            Some(meaning) => matches!(meaning, Meaning::Typedef(_)),
            None => is_qualifier(text) || matches!(text, "struct" | "union" | "enum") || Type::built_in(text).is_some(),
        }
    }

    pub fn type_name(&mut self) -> Option<Type> {
        let base = self.specifiers()?.of;
        Some(self.declarator(base)?.of)
    }

    pub fn declaration(&mut self) -> Option<()> {
        if self.take(";") {
            return Some(());
        }
        let specifiers = self.specifiers()?;
        while !self.take(";") {
            let declarator = self.declarator(specifiers.of)?;
            if declarator.name.is_empty() {
                return None;
            } else if declarator.parameters.is_none() {
                self.variable(specifiers, &declarator)?;
            } else if self.function(specifiers, declarator)? {
                break;
            }
            if self.peek() != ";" {
                self.expect(",")?;
            }
        }
        Some(())
    }

    /// Says whether it had a body.
    fn function(&mut self, specifiers: Specifiers, declarator: Declarator<'a>) -> Option<bool> {
        let (name, start) = (declarator.name, self.at);
        if specifiers.is_typedef || !self.frame.scopes.is_empty() {
            return None;
        }
        let has_body = self.take("{");
        if has_body {
            self.skip_to_closing()?;
        }
        let known = self.functions.entry(name).or_insert(Function::Declared);
        match known {
            _ if specifiers.is_overloadable || declarator.is_overloadable => *known = Function::Unknown,
            _ if !has_body => {}
            Function::Declared => {
                let definition = Definition { result: declarator.of, parameters: declarator.parameters?, start };
                *known = Function::Defined(Rc::new(definition));
            }
            _ => *known = Function::Unknown,
        }
        self.kernel_names.extend(specifiers.is_kernel.then_some(name));
        Some(has_body)
    }

    fn variable(&mut self, specifiers: Specifiers, &Declarator { name, of, .. }: &Declarator<'a>) -> Option<()> {
        if specifiers.is_typedef {
            self.innermost_scope().names.insert(name, Meaning::Typedef(of));
            return Some(());
        }
        let is_in_function = !self.frame.scopes.is_empty();
        let is_in_memory = !is_in_function || specifiers.is_shared || matches!(of, Type::Array(_));
        let mut operand = Operand { of, place: Place::Memory(Value::OWN_MEMORY) };
        // The name is in scope in its own initializer.
        self.innermost_scope().names.insert(name, Meaning::Object(operand));
        let mut value = Value::UNDEFINED;
        if self.take("=") {
            if !is_in_function && self.take("{") {
                return self.skip_to_closing();
            }
            let initializer = self.initializer()?;
            value = self.convert(initializer, of);
        }
        if !is_in_memory {
            operand.place = Place::Variable(self.body.declare(value));
            self.innermost_scope().names.insert(name, Meaning::Object(operand));
        }
        Some(())
    }

    pub fn initializer(&mut self) -> Option<(Value, Type)> {
        let _level = self.budget.descend()?;
        if !self.take("{") {
            let operand = self.assignment()?;
            return Some(self.read(operand));
        }
        let mut parts = Vec::new();
        while !self.take("}") {
            if matches!(self.peek(), "." | "[") {
                while self.next()? != "=" {}
            }
            parts.push(self.initializer()?.0);
            self.take(",");
        }
        Some((self.body.composite(parts), Type::NUMBER))
    }

    fn specifiers(&mut self) -> Option<Specifiers> {
        let _level = self.budget.descend()?;
        let (mut of, mut words, mut is_overloadable) = (None, Vec::new(), false);
        loop {
            is_overloadable |= self.skip_attributes()?;
            let text = self.peek();
            // `long int` and `long long` are one type in two words.
            let continues = matches!(text, "int" | "long" | "short" | "double")
                && words.iter().any(|word| matches!(*word, "int" | "long" | "short"));
            let has_sign = words.iter().any(|word| matches!(*word, "signed" | "unsigned"));
            match text {
                _ if words.len() > 32 => return None,
                "struct" | "union" | "enum" => {
                    of = Some(if text == "enum" { self.enumeration()? } else { Type::Struct(self.structure()?) });
                    continue;
                }
                "pipe" if of.is_none() && self.is_type_at(1) => {}
                "int" if continues => {}
                _ if continues => of = Some(Type::NUMBER),
                _ if is_qualifier(text) => {}
                _ if of.is_some() => break,
                _ => match (self.meaning(text), Type::built_in(text)) {
                    (Some(Meaning::Typedef(named)), _) if !has_sign => of = Some(named),
                    (None, Some(built_in)) => of = Some(built_in),
                    _ => break,
                },
            }
            words.push(self.next()?);
        }
        let has = |word: &str| words.iter().any(|said| said.trim_matches('_') == word);
        let implied = Type::built_in("int").filter(|_| has("signed") || has("unsigned"));
        let of = if has("pipe") { Type::Image } else { of.or(implied)? };
        let is_shared = has("static") || has("extern");
        Some(Specifiers { of, is_typedef: has("typedef"), is_kernel: has("kernel"), is_shared, is_overloadable })
    }

    fn tag(&mut self) -> Option<&'a str> {
        self.next()?;
        self.skip_attributes()?;
        if is_name(self.peek()) { self.next() } else { Some("") }
    }

    fn enumeration(&mut self) -> Option<Type> {
        self.tag()?;
        if self.take("{") {
            while !self.take("}") {
                let name = self.next()?;
                if self.take("=") {
                    self.assignment()?;
                }
                let constant = Operand::value(Value::UNKNOWN, Type::NUMBER);
                self.innermost_scope().names.insert(name, Meaning::Object(constant));
                self.take(",");
            }
        }
        Some(Type::NUMBER)
    }

    fn structure(&mut self) -> Option<StructId> {
        let tag = self.tag()?;
        let is_definition = self.take("{");
        let visible = if is_definition { 1 } else { usize::MAX };
        let known = self.scopes().take(visible).find_map(|scope| scope.tags.get(tag)).copied();
        let id = known.filter(|_| !tag.is_empty()).unwrap_or_else(|| self.types.new_struct());
        self.innermost_scope().tags.insert(tag, id);
        while is_definition && !self.take("}") {
            let base = self.specifiers()?.of;
            if let (Type::Struct(anonymous), ";") = (base, self.peek()) {
                let members = self.types.members(anonymous).clone();
                self.budget.spend(members.len())?;
                self.types.members(id).extend(members);
            }
            while !self.take(";") {
                let member = self.declarator(base).filter(|member| !member.name.is_empty())?;
                self.types.members(id).insert(member.name, member.of);
                self.take(",");
            }
        }
        Some(id)
    }

    fn declarator(&mut self, mut of: Type) -> Option<Declarator<'a>> {
        let _level = self.budget.descend()?;
        let mut is_overloadable = self.skip_attributes()?;
        while self.peek() == "*" || is_qualifier(self.peek()) {
            if self.next()? == "*" {
                of = Type::Pointer(self.types.id(of));
            }
            is_overloadable |= self.skip_attributes()?;
        }
        // In `int (*rows)[4]`, what follows the brackets applies first.
        if self.take("(") {
            let inner = self.at;
            self.skip_to_closing()?;
            of = self.dimensions(of)?;
            let end = std::mem::replace(&mut self.at, inner);
            let declarator = self.declarator(of)?;
            self.expect(")")?;
            self.at = end;
            return Some(declarator);
        }
        let name = if is_name(self.peek()) && !is_attribute(self.peek()) { self.next()? } else { "" };
        let parameters = if self.take("(") { Some(self.parameters()?) } else { None };
        of = self.dimensions(of)?;
        is_overloadable |= self.skip_attributes()?;
        Some(Declarator { name, of, parameters, is_overloadable })
    }

    /// OpenCL C has no arrays of variable length, so a dimension has no effects.
    fn dimensions(&mut self, mut of: Type) -> Option<Type> {
        while self.take("[") {
            self.skip_to_closing()?;
            of = Type::Array(self.types.id(of));
        }
        Some(of)
    }

    fn parameters(&mut self) -> Option<Vec<(&'a str, Type)>> {
        let mut parameters = Vec::new();
        if (self.peek(), self.peek_past(1)) == ("void", ")") {
            self.next()?;
        }
        while !self.take(")") {
            let base = self.specifiers()?.of;
            let Declarator { name, of, .. } = self.declarator(base)?;
            parameters.push((name, if let Type::Array(element) = of { Type::Pointer(element) } else { of }));
            if self.peek() != ")" {
                self.expect(",")?;
            }
        }
        Some(parameters)
    }
}
