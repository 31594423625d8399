//! Where a debugger is to stop.

use super::value::Value;
use crate::rules::{Kind, Name, Rule};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// Each error and warning.
    Findings,
    Rule(Rule),
    /// Its creation, each retain and release, and its deletion.
    Object(Name),
}

impl Value for Stop {
    fn parse(text: &str) -> Result<Stop, String> {
        let text = text.to_ascii_lowercase().replace('_', "-");
        if let Some((kind, serial)) = text.split_once('#') {
            let kinds = || format!("the kinds of object are {}", Kind::ALL.map(Kind::id).join(", "));
            let kind = Kind::ALL.into_iter().find(|known| known.id() == kind).ok_or_else(kinds)?;
            let serial = serial.parse().ok().filter(|&serial| serial > 0).ok_or("objects are numbered from 1")?;
            return Ok(Stop::Object(Name { kind, serial }));
        }
        match Rule::ALL.iter().find(|rule| rule.id() == text) {
            Some(Rule::Leak) => Err("a leak is known only at exit; name the leaked object, as in buffer#58".into()),
            Some(&rule) => Ok(Stop::Rule(rule)),
            None if text == "findings" => Ok(Stop::Findings),
            None => Err("expected findings, a rule that `clsan explain` lists, or an object such as buffer#58".into()),
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stop::Findings => f.write_str("findings"),
            Stop::Rule(rule) => f.write_str(rule.id()),
            Stop::Object(name) => name.fmt(f),
        }
    }
}
