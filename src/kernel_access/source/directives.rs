//! The preprocessor's directives. A condition that depends on the compiler, or on a header, is guessed, and the
//! caller tries every combination of guesses.

use super::builtins::may_be_predefined;
use super::expressions::{Infix, infix};
use super::macros::{MOST_TOKENS, Macros};
use super::tokens::{Token, integer, is_name};
use crate::kernel_access::Budget;

/// No more can be tried in any case.
const MOST_GUESSES: usize = super::MOST_VARIANTS;

#[derive(PartialEq)]
pub struct Variant {
    pub tokens: Vec<Token>,
    /// Headers are not read: the files may have changed since the build, or may never have been files.
    pub has_header: bool,
}

pub enum Outcome {
    Compiles(Variant),
    /// It has an `#error`, so a guess was wrong.
    Fails,
}

/// Each condition's text with its answer, in the order in which they were met.
#[derive(Default)]
pub struct Guesses(Vec<(String, bool)>);

impl Guesses {
    fn guess(&mut self, condition: String) -> Option<bool> {
        if let Some(&(_, answer)) = self.0.iter().find(|(known, _)| *known == condition) {
            return Some(answer);
        }
        self.0.push((condition, false));
        (self.0.len() <= MOST_GUESSES).then_some(false)
    }

    /// Moves to the next combination, if there is one.
    pub fn advance(&mut self) -> bool {
        while self.0.pop_if(|(_, answer)| *answer).is_some() {}
        let Some((_, answer)) = self.0.last_mut() else { return false };
        *answer = true;
        true
    }
}

/// The state of an `#if` with its `#elif` and `#else`.
#[derive(Clone, Copy, PartialEq)]
enum Group {
    Taken,
    NoneTakenYet,
    Skipped,
}

struct Preprocessor<'a> {
    budget: &'a Budget,
    guesses: &'a mut Guesses,
    macros: Macros<'a>,
    has_header: bool,
}

pub fn preprocess(lines: &[Vec<Token>], guesses: &mut Guesses, budget: &Budget) -> Option<Outcome> {
    let mut this = Preprocessor { budget, guesses, macros: Macros::new(budget), has_header: false };
    let (mut groups, mut unexpanded, mut tokens) = (Vec::new(), Vec::new(), Vec::new());
    for (number, line) in lines.iter().enumerate() {
        budget.spend(1 + line.len() / 8)?;
        let is_taken = groups.last().is_none_or(|&group| group == Group::Taken);
        let (directive, rest) = match &line[..] {
            [hash, directive, rest @ ..] if hash.is("#") => (&*directive.text, rest),
            [hash] if hash.is("#") => continue,
            _ if is_taken => {
                unexpanded.extend_from_slice(line);
                continue;
            }
            _ => continue,
        };
        match directive {
            "if" | "ifdef" | "ifndef" if !is_taken => groups.push(Group::Skipped),
            "ifndef" if is_include_guard(rest, lines.get(number + 1)) && this.is_unmentioned(rest) => {
                groups.push(Group::Taken);
            }
            "if" | "ifdef" | "ifndef" => groups.push(this.group(directive, rest)?),
            "elif" | "else" | "elifdef" | "elifndef" => {
                let group = groups.last_mut()?;
                *group =
                    if *group == Group::NoneTakenYet { this.group(&directive[2..], rest)? } else { Group::Skipped };
            }
            "endif" => drop(groups.pop()?),
            _ if !is_taken => {}
            "define" | "undef" => {
                tokens.append(&mut this.macros.expand(std::mem::take(&mut unexpanded))?);
                match directive {
                    "define" => this.macros.define(rest)?,
                    _ => this.macros.undefine(rest.first()?),
                }
            }
            // In the midst of a function, a header could be any of its statements.
            "include" | "include_next" | "import" => {
                this.has_header = true;
                unexpanded.extend([Token::new("__included_code"), Token::new(";")]);
            }
            "error" => return Some(Outcome::Fails),
            "pragma" if rest.first().is_some_and(|word| word.is("pop_macro")) => return None,
            _ => {}
        }
        if tokens.len() > MOST_TOKENS {
            return None;
        }
    }
    tokens.append(&mut this.macros.expand(unexpanded)?);
    Some(Outcome::Compiles(Variant { tokens, has_header: this.has_header }))
}

/// `#ifndef NAME_H` with `#define NAME_H` under it. Such names often start like the compiler's own.
fn is_include_guard(tested: &[Token], next_line: Option<&Vec<Token>>) -> bool {
    let Some([_, directive, name]) = next_line.map(Vec::as_slice) else { return false };
    let is_file_name = ["_H", "_CL", "_INCLUDED"].iter().any(|end| name.text.trim_end_matches('_').ends_with(end));
    directive.is("define") && is_file_name && matches!(tested, [tested] if tested.text == name.text)
}

impl Preprocessor<'_> {
    fn is_unmentioned(&self, names: &[Token]) -> bool {
        names.iter().all(|name| self.macros.is_defined(&name.text).is_none())
    }

    fn may_be_defined_elsewhere(&self, name: &str) -> bool {
        self.macros.is_defined(name).is_none() && (self.has_header || may_be_predefined(name))
    }

    fn is_defined(&mut self, name: &str) -> Option<bool> {
        if self.may_be_defined_elsewhere(name) {
            return self.guesses.guess(format!("defined {name}"));
        }
        Some(self.macros.is_defined(name) == Some(true))
    }

    fn group(&mut self, directive: &str, rest: &[Token]) -> Option<Group> {
        let is_taken = match directive {
            "if" => self.condition(rest)?,
            "ifdef" => self.is_defined(&rest.first()?.text)?,
            "ifndef" => !self.is_defined(&rest.first()?.text)?,
            _ => true,
        };
        Some(if is_taken { Group::Taken } else { Group::NoneTakenYet })
    }

    fn condition(&mut self, line: &[Token]) -> Option<bool> {
        let mut protected = line.to_vec();
        for at in (0..line.len()).filter(|&at| line[at].is("defined")) {
            protected.iter_mut().skip(at + 1).take(2).find(|token| is_name(&token.text))?.is_final = true;
        }
        let tokens = self.macros.expand(protected)?;
        let mut rest = &tokens[..];
        match self.evaluate(&mut rest, 0) {
            Some(Some(value)) if rest.is_empty() => Some(value != 0),
            _ => {
                // What is left may name macros of the program's, whose state is part of the question.
                let word = |token: &Token| format!("{}:{:?} ", token.text, self.macros.is_defined(&token.text));
                let question = tokens.iter().map(word).collect();
                self.guesses.guess(question)
            }
        }
    }

    /// The outer `None` is an expression that is not understood, and the inner one a value that is not known.
    fn evaluate(&self, rest: &mut &[Token], least_precedence: u8) -> Option<Option<i64>> {
        let _level = self.budget.descend()?;
        let mut value = self.operand(rest)?;
        while let Some((precedence, operator)) = rest.first().and_then(|token| infix(&token.text))
            && precedence >= least_precedence
        {
            rest.split_off_first();
            let right = self.evaluate(rest, precedence + 1)?;
            value = match operator {
                Infix::Logical { settled_by } => match (value.map(|left| left != 0), right.map(|right| right != 0)) {
                    (left, right) if left == Some(settled_by) || right == Some(settled_by) => Some(settled_by.into()),
                    (left, right) => left.and(right).map(i64::from),
                },
                Infix::Plain { operator, is_swapped, is_negated } => {
                    let (left, right) = if is_swapped { (right, value) } else { (value, right) };
                    let result = left.zip(right).and_then(|(left, right)| operator.apply(left, right));
                    result.map(|result| if is_negated { 1 - result } else { result })
                }
            };
        }
        Some(value)
    }

    fn operand(&self, rest: &mut &[Token]) -> Option<Option<i64>> {
        let text = &*rest.split_off_first()?.text;
        match text {
            "(" => self.evaluate(rest, 0).filter(|_| rest.split_off_first().is_some_and(|token| token.is(")"))),
            "!" => Some(self.evaluate(rest, u8::MAX)?.map(|value| i64::from(value == 0))),
            "-" => Some(self.evaluate(rest, u8::MAX)?.and_then(i64::checked_neg)),
            "defined" => {
                let is_bracketed = rest.first()?.is("(");
                let name = &rest.split_off(..if is_bracketed { 3 } else { 1 })?[usize::from(is_bracketed)].text;
                let is_defined = self.macros.is_defined(name) == Some(true);
                Some((!self.may_be_defined_elsewhere(name)).then_some(is_defined.into()))
            }
            _ if is_name(text) => Some((!self.may_be_defined_elsewhere(text)).then_some(0)),
            _ => integer(text).map(Some),
        }
    }
}
