//! The types that options have, and how each is read from text.

use crate::rules::{Rule, Severity};
use std::path::PathBuf;

pub trait Value: Sized {
    /// The error says what was expected.
    fn parse(text: &str) -> Result<Self, String>;
}

fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        format!("expected one of {}", choices.iter().map(|&(word, _)| word).collect::<Vec<_>>().join(", "))
    })
}

macro_rules! choices {
    ($($type:ident { $($variant:ident = $word:literal),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type { $($variant),* }

        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                choose(text, &[$(($word, $type::$variant)),*])
            }
        }
    )*};
}

choices! {
    OnError { Skip = "skip", Forward = "forward", Abort = "abort", Trap = "trap" }
    Colour { Auto = "auto", Always = "always", Never = "never" }
    Leaks { All = "all", Lost = "lost" }
    LogFormat { Text = "text", Json = "json" }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                text.parse().map_err(|_| format!("expected a whole number from 0 to {}", <$type>::MAX))
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64);

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        let (yes, no) = (["1", "true", "yes", "on"], ["0", "false", "no", "off"]);
        choose(text, [yes.map(|word| (word, true)), no.map(|word| (word, false))].as_flattened())
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }
}

impl<T: Value> Value for Vec<T> {
    fn parse(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::parse).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Inject {
    /// Record the call stacks that can fail, for `clsan inject`.
    Learn,
    /// With the id of a call stack.
    Fail(String),
}

impl Value for Inject {
    fn parse(text: &str) -> Result<Self, String> {
        let is_hash = |hash: &str| hash.len() == 12 && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
        match text.split_once('@') {
            None if text == "learn" => Ok(Inject::Learn),
            Some((call, hash)) if is_hash(hash) => Ok(Inject::Fail(format!("{call}@{}", hash.to_ascii_lowercase()))),
            _ => Err("expected an id that `clsan inject` has printed, such as clCreateKernel@0123456789ab".to_owned()),
        }
    }
}

/// A number of bytes, written as in `4096`, `64M` or `2 GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl Value for Size {
    fn parse(text: &str) -> Result<Self, String> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let scale: Option<u64> = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => Some(1),
            "k" | "kb" | "kib" => Some(1 << 10),
            "m" | "mb" | "mib" => Some(1 << 20),
            "g" | "gb" | "gib" => Some(1 << 30),
            _ => None,
        };
        let bytes = scale.zip(digits.parse().ok()).and_then(|(scale, number)| scale.checked_mul(number));
        bytes.map(Size).ok_or_else(|| "expected a size such as 4096, 512K, 64M or 2G".to_owned())
    }
}

/// The severities that the user has changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Severities(Vec<(Rule, Severity)>);

impl Severities {
    pub fn of(&self, rule: Rule) -> Option<Severity> {
        self.0.iter().rev().find(|(changed, _)| *changed == rule).map(|&(_, severity)| severity)
    }
}

impl Value for (Rule, Severity) {
    fn parse(text: &str) -> Result<Self, String> {
        let (rule, level) = text.split_once('=').ok_or("expected RULE=LEVEL, as in leak=warning")?;
        let rules: Vec<_> = Rule::ALL.iter().map(|&rule| (rule.id(), rule)).collect();
        let levels = Severity::ALL.map(|severity| (severity.id(), severity));
        Ok((choose(&rule.trim().replace('_', "-"), &rules)?, choose(level.trim(), &levels)?))
    }
}

impl Value for Severities {
    fn parse(text: &str) -> Result<Self, String> {
        Vec::parse(text).map(Severities)
    }
}
