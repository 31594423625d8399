//! The stream of what happened. The log and the Perfetto trace each get every event, and nothing else.

use super::names::Vocabulary;
use crate::rules::{Change, Kind, Name, Rule, Severity};
use std::borrow::Cow;

/// An event is told on the thread on which it happens, so it lies in that thread's innermost open call.
pub enum Event<'a> {
    /// The arguments are in the order of the parameters, up to those that only take results.
    CallBegan {
        signature: &'static Signature,
        arguments: &'a [Value<'a>],
    },
    /// Ends the innermost call. Calls nest when a callback makes some.
    CallEnded {
        signature: &'static Signature,
        status: i32,
        result: Option<&'a Value<'a>>,
    },
    Changed(&'a Change<'a>),
    /// One occurrence of a finding, or a leak.
    Found(Found<'a>),
    Ran(DeviceTimes<'a>),
    /// Leaks have been judged. Other threads may still make calls.
    Exiting,
}

/// What never changes about an entry point.
pub struct Signature {
    /// Dense from 0.
    pub index: u16,
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    /// The kind of object that the call is about, which picks its log target.
    pub subject: Kind,
}

/// A decoded argument or result.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Object(Name),
    Objects(Vec<Name>),
    /// A host pointer, NULL, or a handle that names no object.
    Address(usize),
    Number(u64),
    Signed(i64),
    Numbers(&'a [usize]),
    Text(Cow<'a, str>),
    Named(Vocabulary, u64),
}

impl<'a> Value<'a> {
    pub fn status(status: i32) -> Self {
        Value::Named(Vocabulary::Status, i64::from(status) as u64)
    }

    pub fn text(text: &'a str) -> Self {
        Value::Text(Cow::Borrowed(text))
    }
}

pub struct Found<'a> {
    pub rule: Rule,
    pub severity: Severity,
    pub kind: Kind,
    pub message: &'a str,
    /// The earlier and the later command of a race.
    pub unordered: Option<[u64; 2]>,
}

/// When the device ran a command, in nanoseconds of the device's clock. It comes from a driver's thread,
/// before or after `Change::Completed`.
#[derive(Clone, Copy, Debug)]
pub struct DeviceTimes<'a> {
    pub command: u64,
    pub queue: Name,
    pub label: &'a str,
    /// `trace::now()` at the enqueue, which is the device's `queued`.
    pub enqueued_at: u64,
    pub queued: u64,
    pub start: u64,
    pub end: u64,
}
