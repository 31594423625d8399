//! The interface that `api/decode.rs` and `api/short` still use, on top of the stream.

use super::event::{self, Signature};
use super::{Change, Span, Vocabulary};
use crate::rules::Name;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Object(Name),
    Objects(&'a [Name]),
    Address(usize),
    Number(u64),
    Signed(i64),
    Numbers(&'a [usize]),
    Text(&'a str),
    Named(Vocabulary, u64),
}

pub trait Arguments {
    fn each(&self, listener: &mut impl Listener);

    #[allow(dead_code, reason = "the stream does not ask")]
    fn sole_object(&self) -> Option<Name> {
        None
    }
}

pub trait Listener {
    fn take(&mut self, at: usize, value: Value);
}

#[derive(Default)]
struct Collected {
    values: SmallVec<[event::Value<'static>; 8]>,
    lists: Vec<(usize, Vec<usize>)>,
}

impl Listener for Collected {
    fn take(&mut self, at: usize, value: Value) {
        self.values.push(match value {
            Value::Object(name) => event::Value::Object(name),
            Value::Objects(names) => event::Value::Objects(names.to_vec()),
            Value::Address(address) => event::Value::Address(address),
            Value::Number(number) => event::Value::Number(number),
            Value::Signed(number) => event::Value::Signed(number),
            Value::Text(text) => event::Value::Text(text.to_owned().into()),
            Value::Named(vocabulary, value) => event::Value::Named(vocabulary, value),
            Value::Numbers(numbers) => {
                self.lists.push((at, numbers.to_vec()));
                event::Value::Numbers(&[])
            }
        });
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    None,
    Object(Name),
    Address(usize),
    Created { object: Name, parent: Name, bytes: u64 },
    Deleted { object: Name, bytes: u64 },
}

impl Outcome {
    pub fn of(name: Option<Name>, handle: usize) -> Outcome {
        name.map_or(Outcome::Address(handle), Outcome::Object)
    }
}

#[derive(Default)]
pub struct CallSpan(Span);

impl CallSpan {
    pub fn begin(signature: &'static Signature, arguments: &impl Arguments) -> CallSpan {
        let mut collected = Collected::default();
        arguments.each(&mut collected);
        let mut values: Vec<event::Value> = collected.values.into_iter().collect();
        for (at, numbers) in &collected.lists {
            values[*at] = event::Value::Numbers(numbers);
        }
        CallSpan(Span::begin(signature, &values))
    }

    pub fn end(self, status: i32, outcome: Outcome) {
        let result = match outcome {
            Outcome::None => None,
            Outcome::Object(name) => Some(event::Value::Object(name)),
            Outcome::Address(address) => Some(event::Value::Address(address)),
            Outcome::Created { object, parent, bytes } => {
                super::changed(&Change::Created { object, parent: Some(parent), bytes, label: None });
                Some(event::Value::Object(object))
            }
            Outcome::Deleted { object, bytes } => {
                super::changed(&Change::Deleted { object, bytes });
                None
            }
        };
        self.0.end(status, result);
    }
}
