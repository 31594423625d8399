//! Defines and expands macros.

use super::tokens::{STRING, Token};
use crate::kernel_access::Budget;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// Of a program, or of one expansion.
pub const MOST_TOKENS: usize = 1_000_000;
const MOST_PARAMETERS: usize = 256;
const MOST_PASTED_BYTES: usize = 1024;

struct Macro {
    /// Nothing for a macro without brackets.
    parameters: Option<Vec<Rc<str>>>,
    is_variadic: bool,
    body: Vec<Token>,
}

enum Pending {
    Token(Token),
    /// The named macro's expansion ends here.
    End(Rc<str>),
}

pub struct Macros<'a> {
    budget: &'a Budget,
    /// Nothing for a name that `#undef` has removed.
    known: FxHashMap<Rc<str>, Option<Rc<Macro>>>,
    expanding: FxHashSet<Rc<str>>,
}

impl<'a> Macros<'a> {
    pub fn new(budget: &'a Budget) -> Macros<'a> {
        Macros { budget, known: FxHashMap::default(), expanding: FxHashSet::default() }
    }

    /// Nothing if the program has not said.
    pub fn is_defined(&self, name: &str) -> Option<bool> {
        self.known.get(name).map(Option::is_some)
    }

    pub fn undefine(&mut self, name: &Token) {
        self.known.insert(name.text.clone(), None);
    }

    /// `line` follows `#define`.
    pub fn define(&mut self, line: &[Token]) -> Option<()> {
        let (name, mut body) = line.split_first()?;
        let (mut parameters, mut is_variadic) = (None, false);
        if body.first().is_some_and(|next| next.is("(") && !next.follows_space) {
            let end = body.iter().take(2 * MOST_PARAMETERS).position(|token| token.is(")"))?;
            is_variadic = body[end - 1].is("...");
            let names = body[1..end].split(|token| token.is(",")).filter_map(<[Token]>::first);
            let name = |first: &Token| if first.is("...") { "__VA_ARGS__".into() } else { first.text.clone() };
            (parameters, body) = (Some(names.map(name).collect()), &body[end + 1..]);
        }
        self.known.insert(name.text.clone(), Some(Rc::new(Macro { parameters, is_variadic, body: body.to_vec() })));
        Some(())
    }

    pub fn expand(&mut self, tokens: Vec<Token>) -> Option<Vec<Token>> {
        let _level = self.budget.descend()?;
        let mut pending: Vec<_> = tokens.into_iter().rev().map(Pending::Token).collect();
        let mut expanded = Vec::new();
        while let Some(mut token) = self.next(&mut pending) {
            self.budget.spend(1 + token.text.len() / 64)?;
            let found = self.known.get(&token.text).cloned().flatten();
            token.is_final |= found.is_some() && self.expanding.contains(&token.text);
            match found.filter(|found| !token.is_final && (found.parameters.is_none() || is_call(&pending))) {
                Some(found) => {
                    let arguments = self.arguments(&found, &mut pending)?;
                    let replacement = self.substitute(&found, &arguments)?;
                    self.expanding.insert(token.text.clone());
                    pending.push(Pending::End(token.text));
                    pending.extend(replacement.into_iter().rev().map(Pending::Token));
                }
                None => expanded.push(token),
            }
            if expanded.len() + pending.len() > MOST_TOKENS {
                return None;
            }
        }
        Some(expanded)
    }

    fn next(&mut self, pending: &mut Vec<Pending>) -> Option<Token> {
        loop {
            match pending.pop()? {
                Pending::Token(token) => return Some(token),
                Pending::End(name) => self.expanding.remove(&name),
            };
        }
    }

    fn arguments(&mut self, called: &Macro, pending: &mut Vec<Pending>) -> Option<Vec<Vec<Token>>> {
        let Some(parameters) = &called.parameters else { return Some(Vec::new()) };
        self.next(pending)?;
        let (mut arguments, mut depth) = (vec![Vec::new()], 0);
        loop {
            self.budget.spend(1)?;
            let token = self.next(pending)?;
            let takes_the_rest = called.is_variadic && arguments.len() == parameters.len();
            match &*token.text {
                ")" if depth == 0 => break,
                "," if depth == 0 && !takes_the_rest => {
                    arguments.push(Vec::new());
                    continue;
                }
                "(" => depth += 1,
                ")" => depth -= 1,
                _ => {}
            }
            arguments.last_mut()?.push(token);
        }
        arguments.resize(parameters.len(), Vec::new());
        Some(arguments)
    }

    fn substitute(&mut self, called: &Macro, arguments: &[Vec<Token>]) -> Option<Vec<Token>> {
        let parameters = called.parameters.as_deref().unwrap_or_default();
        let (mut replacement, mut expanded) = (Vec::<Token>::new(), vec![None; arguments.len()]);
        // Where the left operand of a `##` starts. It is empty if that is the end.
        let (mut operand_at, mut is_pasted) = (0, false);
        let mut body = called.body.iter().peekable();
        while let Some(token) = body.next() {
            if token.is("##") {
                is_pasted = true;
                continue;
            }
            let is_verbatim = is_pasted || body.peek().is_some_and(|next| next.is("##"));
            let mut tokens = match parameters.iter().position(|name| *name == token.text) {
                None if token.is("#") && called.parameters.is_some() => {
                    body.next().map(|_| vec![Token::new(STRING)])?
                }
                None => vec![token.clone()],
                Some(at) if is_verbatim => arguments[at].clone(),
                Some(at) => match &expanded[at] {
                    Some(tokens) => Vec::clone(tokens),
                    None => expanded[at].insert(self.expand(arguments[at].clone())?).clone(),
                },
            };
            self.budget.spend(1 + tokens.len() + parameters.len() / 16)?;
            if !std::mem::take(&mut is_pasted) {
                operand_at = replacement.len();
            } else if let Some(left) = replacement.get_mut(operand_at..).and_then(<[Token]>::last_mut) {
                // `, ## __VA_ARGS__` pastes nothing, and drops the comma if there are no arguments.
                match (left.is(","), tokens.is_empty()) {
                    (true, true) if called.is_variadic => drop(replacement.pop()),
                    (false, false) => *left = paste(left, &tokens.remove(0))?,
                    _ => {}
                }
            }
            replacement.append(&mut tokens);
            if replacement.len() > MOST_TOKENS {
                return None;
            }
        }
        Some(replacement)
    }
}

fn paste(left: &Token, right: &Token) -> Option<Token> {
    let fits = left.text.len() + right.text.len() <= MOST_PASTED_BYTES;
    fits.then(|| Token::new(&[&*left.text, &*right.text].concat()))
}

fn is_call(pending: &[Pending]) -> bool {
    let next = pending.iter().rev().find(|pending| matches!(pending, Pending::Token(_)));
    matches!(next, Some(Pending::Token(token)) if token.is("("))
}
