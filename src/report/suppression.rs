//! One line of a suppression file: `RULE:PATTERN`, or `RULE(KIND, kept, max N):PATTERN < CALLER < ...`.

use super::pattern::matches;
use super::words::shortened;
use crate::rules::{Kind, Rule};

/// Between the patterns of a frame and of its caller.
pub const CALLED_BY: &str = " < ";

#[derive(Clone, Debug, PartialEq)]
pub struct Suppression {
    pub line: usize,
    /// What stands before the colon.
    head: String,
    rules: Vec<Rule>,
    /// `None` for any.
    kind: Option<Kind>,
    /// The most leaked objects of one process that it hides.
    pub limit: Option<u64>,
    /// It hides no leak that is lost.
    pub is_for_kept: bool,
    /// Innermost first. Never empty.
    pub patterns: Vec<String>,
}

impl Suppression {
    /// `None` for a line with nothing but a comment.
    pub fn parse(number: usize, line: &str) -> Result<Option<Suppression>, String> {
        let line = without_comment(line).trim();
        if line.is_empty() {
            return Ok(None);
        }
        let Some((head, patterns)) = line.split_once(':') else {
            return Err(format!("expected RULE:PATTERN, as in leak:my_function, but found {:?}", shortened(line, 60)));
        };
        let (head, patterns) = (head.trim().to_ascii_lowercase().replace('_', "-"), unquoted(patterns));
        let (rule, terms) = match head.split_once('(') {
            Some((rule, rest)) => (rule.trim(), Some(rest.strip_suffix(')').ok_or("a ) is missing before the colon")?)),
            None => (head.as_str(), None),
        };
        let rules = rules_named(rule)?;
        let (kind, limit, is_for_kept) = parse_terms(terms.unwrap_or_default())?;
        if (limit.is_some() || is_for_kept) && rules != [Rule::Leak] {
            return Err("max and kept are only for the rule leak".to_owned());
        }
        // Without brackets the separator is ordinary text, as in the name of a test.
        let patterns: Vec<_> = match terms {
            Some(_) => patterns.split(CALLED_BY).map(|pattern| pattern.trim().to_owned()).collect(),
            None => vec![patterns.to_owned()],
        };
        if patterns.iter().any(String::is_empty) {
            return Err("the pattern after the colon is missing; write * to match everything".to_owned());
        }
        Ok(Some(Suppression { line: number, head, rules, kind, limit, is_for_kept, patterns }))
    }

    pub fn covers(&self, rule: Rule, kind: Kind) -> bool {
        self.rules.contains(&rule) && self.kind.is_none_or(|own| own == kind)
    }

    pub fn text(&self) -> String {
        format!("{}:{}", self.head, self.patterns.join(CALLED_BY))
    }
}

/// A `#` inside a word belongs to it, as in `{lambda#1}`.
fn without_comment(line: &str) -> &str {
    let starts_word = |&at: &usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    &line[..line.match_indices('#').map(|(at, _)| at).find(starts_word).unwrap_or(line.len())]
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

fn rules_named(name: &str) -> Result<Vec<Rule>, String> {
    let whole_id = format!("^{name}$");
    let rules: Vec<_> = Rule::ALL.iter().copied().filter(|rule| matches(&whole_id, rule.id())).collect();
    if rules.is_empty() {
        let ids: Vec<_> = Rule::ALL.iter().map(|rule| rule.id()).collect();
        return Err(format!("unknown rule {:?}; the rules are {}, and * for any", shortened(name, 60), ids.join(", ")));
    }
    Ok(rules)
}

/// What stands in the brackets.
fn parse_terms(terms: &str) -> Result<(Option<Kind>, Option<u64>, bool), String> {
    let (mut kind, mut limit, mut is_for_kept) = (None, None, false);
    for term in terms.split(',').map(str::trim).filter(|term| !matches!(*term, "" | "*")) {
        let is_repeated = if let Some(number) = term.strip_prefix("max") {
            let number = number.trim_start_matches([' ', '\t', '=']).parse();
            limit.replace(number.map_err(|_| "expected a whole number after max")?).is_some()
        } else if term == "kept" {
            is_for_kept = true;
            false
        } else if let Some(named) = Kind::ALL.into_iter().find(|kind| kind.id() == term) {
            kind.replace(named).is_some()
        } else {
            let (unknown, kinds) = (shortened(term, 60), Kind::ALL.map(Kind::id).join(", "));
            return Err(format!("unknown kind {unknown:?}; the kinds are {kinds}, and * for any"));
        };
        if is_repeated {
            return Err("a line takes one kind and one max; write another line for the other".to_owned());
        }
    }
    Ok((kind, limit, is_for_kept))
}
