//! Spans, logs and the Perfetto trace. The rest of the layer tells this module what happens, if `listening()`.

pub mod names;

use crate::options::Options;
use crate::rules::{Finding, Kind, Name};
pub use names::Vocabulary;

/// What never changes about an entry point.
pub struct Signature {
    /// Dense from 0, below 512.
    pub index: u16,
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    /// The kind of object that the call is about, which picks its log target.
    pub subject: Kind,
}

/// A decoded argument or result.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Object(Name),
    Objects(&'a [Name]),
    /// A host pointer, NULL, or a handle that names no object.
    Address(usize),
    Number(u64),
    Signed(i64),
    Numbers(&'a [usize]),
    Text(&'a str),
    Named(Vocabulary, u64),
}

/// A call between `call_begins` and `call_ends`. Calls nest, when a callback makes some.
pub struct CallSpan {}

/// Something that happened in the graph. It is told under the graph's lock, so listeners must not call back.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Created {
        object: Name,
        parent: Option<Name>,
        bytes: u64,
        label: Option<&'a str>,
    },
    /// The last reference went, but a holder lives. An object without one goes straight to `Deleted`.
    Held {
        object: Name,
    },
    /// A held object was retained.
    Revived {
        object: Name,
    },
    Deleted {
        object: Name,
        bytes: u64,
    },
    /// Told inside the enqueue call. `command` is unique in the process; `after` are the pending commands
    /// in its wait list.
    Enqueued {
        command: u64,
        queue: Name,
        call: &'static str,
        kernel: Option<&'a str>,
        after: &'a [u64],
    },
    /// The application can now know that the command is complete, or the enqueue failed.
    Completed {
        command: u64,
        queue: Name,
    },
}

/// When the device ran a command, in nanoseconds of the device's clock. It comes from a driver's thread,
/// before or after `Change::Completed`.
#[derive(Clone, Copy, Debug)]
pub struct DeviceTimes<'a> {
    pub command: u64,
    pub queue: Name,
    pub label: &'a str,
    /// `now()` at the enqueue, which is the device's `queued`.
    pub enqueued_at: u64,
    pub queued: u64,
    pub start: u64,
    pub end: u64,
}

/// Opens what `options` and `CLSAN_LOG` ask for. `stderr` writes text there as it is, for messages and logs.
/// It is called again in a forked child, after `forked`, if the child makes OpenCL calls.
pub fn init(_options: &Options, _stderr: fn(&str)) {}

/// Called in the child of a `fork`, where any lock may be held for good. Stops listening.
pub fn forked() {}

/// Called after leaks were judged. Other threads may still be making calls.
pub fn finish() {}

#[inline(always)]
pub fn listening() -> bool {
    false
}

/// The trace's clock, in nanoseconds.
pub fn now() -> u64 {
    0
}

/// `arguments` has one value for each of the signature's parameters.
pub fn call_begins(_signature: &'static Signature, _arguments: &[Value]) -> CallSpan {
    CallSpan {}
}

/// `status` is the OpenCL error code, and `result` the object, event or pointer that the call gave.
pub fn call_ends(_span: CallSpan, _status: i32, _result: Option<Value>) {}

pub fn changed(_change: Change) {}

pub fn ran(_times: DeviceTimes) {}

/// Told inside the offending call, on each occurrence.
pub fn found(_finding: &Finding) {}

pub fn leaked(_leak: &crate::rules::Leak) {}
