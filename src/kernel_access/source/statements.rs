//! Statements. Each leaves the body's guard as the next one finds it.

use super::parser::{Parser, Scope};
use crate::kernel_access::body::{Operator, Step, Value};

impl Parser<'_> {
    pub fn statement(&mut self) -> Option<()> {
        let _level = self.budget.descend()?;
        self.skip_attributes()?;
        while matches!(self.peek(), "case" | "default") {
            self.case()?;
        }
        if self.is_type_at(0) {
            return self.declaration();
        }
        match self.next()? {
            ";" => Some(()),
            "{" => self.in_scope(Parser::block),
            "if" => self.conditional(),
            "for" => self.in_scope(|this| this.repeated(Parser::for_loop)),
            "while" => self.repeated(Parser::while_loop),
            "do" => self.repeated(Parser::do_loop),
            "switch" => self.breakable(Parser::switch),
            "return" => self.result(),
            "break" | "continue" => {
                self.body.guard = Value::ZERO;
                self.expect(";")
            }
            "goto" => None,
            _ => {
                self.at -= 1;
                self.expression()?;
                self.expect(";")
            }
        }
    }

    fn in_scope(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.frame.scopes.push(Scope::default());
        let parsed = parse(self);
        self.frame.scopes.pop();
        parsed
    }

    fn block(&mut self) -> Option<()> {
        while !self.take("}") {
            self.statement()?;
        }
        Some(())
    }

    fn bracketed_condition(&mut self) -> Option<Value> {
        self.expect("(")?;
        let condition = self.expression().filter(|_| self.take(")"))?;
        Some(self.test(condition))
    }

    /// A chain of `else if` can be long, so it does not recurse.
    fn conditional(&mut self) -> Option<()> {
        let mut ends = Vec::new();
        loop {
            let (condition, before) = (self.bracketed_condition()?, self.body.guard);
            self.body.guard = self.body.branch(before, condition, true);
            self.statement()?;
            ends.push(self.body.guard);
            self.body.guard = self.body.branch(before, condition, false);
            if !self.take("else") {
                break;
            } else if !self.take("if") {
                self.statement()?;
                break;
            }
        }
        for end in ends.into_iter().rev() {
            self.body.guard = self.body.join(end, self.body.guard);
        }
        Some(())
    }

    /// Whoever enters a loop or a `switch` goes on behind it, unless they return.
    fn breakable(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let (mut guard, earlier_returns) = (self.body.guard, self.frame.returns.len());
        parse(self)?;
        self.budget.spend(self.frame.returns.len() - earlier_returns)?;
        for &returned in &self.frame.returns[earlier_returns..] {
            guard = self.body.branch(guard, returned, false);
        }
        self.body.guard = guard;
        Some(())
    }

    fn repeated(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let start = self.body.next_step();
        self.breakable(parse)?;
        self.budget.spend((self.body.next_step() - start) / 8)?;
        self.body.add(Step::EndLoop(start));
        Some(())
    }

    fn enter_loop(&mut self, condition: Value) {
        let runs = self.body.add(Step::Loop(condition));
        self.body.guard = self.body.branch(self.body.guard, runs, true);
    }

    fn for_loop(&mut self) -> Option<()> {
        self.expect("(")?;
        self.statement()?;
        if self.peek() != ";" {
            let condition = self.expression()?;
            let condition = self.test(condition);
            self.enter_loop(condition);
        }
        self.expect(";")?;
        let (advance, inside) = (self.at, self.body.guard);
        self.skip_to_closing()?;
        self.statement()?;
        let end = std::mem::replace(&mut self.at, advance);
        self.body.guard = inside;
        if self.peek() != ")" {
            self.expression()?;
        }
        self.expect(")")?;
        self.at = end;
        Some(())
    }

    fn while_loop(&mut self) -> Option<()> {
        let condition = self.bracketed_condition()?;
        self.enter_loop(condition);
        self.statement()
    }

    fn do_loop(&mut self) -> Option<()> {
        self.statement()?;
        self.expect("while")?;
        self.bracketed_condition()?;
        self.expect(";")
    }

    fn switch(&mut self) -> Option<()> {
        let value = self.bracketed_condition()?;
        let outer = self.frame.switch.replace((std::mem::replace(&mut self.body.guard, Value::ZERO), value));
        self.statement()?;
        self.frame.switch = outer;
        Some(())
    }

    fn case(&mut self) -> Option<()> {
        let (within, value) = self.frame.switch?;
        let label =
            if self.next()? == "case" { self.binary(1).map(|label| self.read(label).0)? } else { Value::UNKNOWN };
        let matches = self.body.add(Step::Binary(Operator::Equal, value, label));
        let jumped = self.body.branch(within, matches, true);
        self.body.guard = self.body.join(self.body.guard, jumped);
        self.expect(":")
    }

    fn result(&mut self) -> Option<()> {
        if self.peek() != ";" {
            let (operand, (result, of)) = (self.expression()?, self.frame.result?);
            let value = self.read(operand);
            let value = self.convert(value, of);
            self.body.assign(result, value);
        }
        self.frame.returns.push(std::mem::replace(&mut self.body.guard, Value::ZERO));
        self.expect(";")
    }
}
