//! Spans, logs and the Perfetto trace. The rest of the layer tells this module what happens, if `listening()`.

mod constants;
mod log;
pub mod names;
mod perfetto;

use crate::options::{Options, Severities};
use crate::rules::{Finding, Kind, Leak, Name, Rule, Severity};
pub use names::Vocabulary;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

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

impl Value<'_> {
    #[inline(always)]
    fn status(status: i32) -> Self {
        Value::Named(Vocabulary::Status, i64::from(status) as u64)
    }
}

/// The arguments of a call, up to those that only take results. They are decoded as a listener asks for them.
pub trait Arguments {
    fn each(&self, listener: &mut impl Listener);

    /// What a retain or a release is about, if that is known.
    fn sole_object(&self) -> Option<Name> {
        None
    }
}

/// Not a closure, so that it can be inlined wherever it is called.
pub trait Listener {
    fn take(&mut self, at: usize, value: Value);
}

/// What a call gave, besides its status.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    None,
    Object(Name),
    Address(usize),
    /// These two stand for a [`Change`] too, which is cheaper to tell together with the call's end.
    Created {
        object: Name,
        parent: Name,
        bytes: u64,
    },
    Deleted {
        object: Name,
        bytes: u64,
    },
}

impl Outcome {
    #[inline(always)]
    pub fn of(name: Option<Name>, handle: usize) -> Outcome {
        name.map_or(Outcome::Address(handle), Outcome::Object)
    }
}

/// A call between `begin` and `end`. Calls nest, when a callback makes some.
#[derive(Default)]
pub struct CallSpan {
    /// Who saw it begin. A forked child has other listeners, and they must not see it end.
    listeners: Option<&'static Listeners>,
    logged: Option<Box<log::Call>>,
    traced: Option<perfetto::Call>,
}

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

/// A finding or a leak, as far as logs and traces show it.
struct Mark<'a> {
    rule: Rule,
    severity: Severity,
    kind: Kind,
    message: &'a str,
}

struct Listeners {
    log: Option<log::Log>,
    trace: Option<perfetto::Trace>,
    severities: Severities,
    audit_driver: bool,
}

/// Null, or leaked: calls keep coming while the process exits.
static LISTENERS: AtomicPtr<Listeners> = AtomicPtr::new(ptr::null_mut());

#[inline(always)]
fn listeners() -> Option<&'static Listeners> {
    // SAFETY: `init` stores only pointers that are never freed.
    unsafe { LISTENERS.load(Ordering::Acquire).as_ref() }
}

/// Opens what `options` and `CLSAN_LOG` ask for. `stderr` writes text there as it is, for messages and logs.
/// It is called again in a forked child, after `forked`, if the child makes OpenCL calls.
pub fn init(options: &Options, stderr: fn(&str)) {
    let (log, trace) = (log::Log::open(options, stderr), perfetto::Trace::open(options, stderr));
    if log.is_some() || trace.is_some() {
        let listeners =
            Listeners { log, trace, severities: options.severity.clone(), audit_driver: options.audit_driver };
        LISTENERS.store(Box::into_raw(Box::new(listeners)), Ordering::Release);
    }
}

/// Called in the child of a `fork`, where any lock may be held for good. Stops listening.
pub fn forked() {
    LISTENERS.store(ptr::null_mut(), Ordering::Release);
}

/// Called after leaks were judged. Other threads may still be making calls.
pub fn finish() {
    if let Some(trace) = listeners().and_then(|listeners| listeners.trace.as_ref()) {
        trace.finish();
    }
}

#[inline(always)]
pub fn listening() -> bool {
    !LISTENERS.load(Ordering::Relaxed).is_null()
}

/// The trace's clock, in nanoseconds.
#[inline]
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl CallSpan {
    #[inline(always)]
    pub fn begin(signature: &'static Signature, arguments: &impl Arguments) -> CallSpan {
        let Some(listeners) = listeners() else { return CallSpan::default() };
        let logged = listeners.log.as_ref().map(|log| log.call_begins(signature, arguments));
        let traced = if let Some(trace) = &listeners.trace { trace.call_begins(signature, arguments) } else { None };
        CallSpan { listeners: Some(listeners), logged, traced }
    }

    /// `status` is the OpenCL error code.
    #[inline(always)]
    pub fn end(self, status: i32, outcome: Outcome) {
        let logged = ManuallyDrop::new(self.logged);
        // Closing the span of a parent process would take its lock.
        let Some(listeners) = self.listeners.filter(|&then| ptr::eq(then, LISTENERS.load(Ordering::Relaxed))) else {
            return;
        };
        if let (Some(trace), Some(call)) = (&listeners.trace, self.traced) {
            trace.call_ends(call, status, outcome);
        }
        if let Some(call) = ManuallyDrop::into_inner(logged)
            && let Some(log) = &listeners.log
        {
            log.call_ends(*call, status, outcome);
        }
    }
}

#[inline(always)]
pub fn changed(change: &Change) {
    let Some(listeners) = listeners() else { return };
    if let Some(trace) = &listeners.trace {
        trace.changed(change);
    }
    if let Some(log) = &listeners.log {
        log.changed(change);
    }
}

pub fn ran(times: DeviceTimes) {
    if let Some(trace) = listeners().and_then(|listeners| listeners.trace.as_ref()) {
        trace.ran(&times);
    }
}

/// Told inside the offending call, on each occurrence.
pub fn found(finding: &Finding) {
    mark(finding.rule, finding.uncertain, finding.kind, &finding.message);
}

pub fn leaked(leak: &Leak) {
    let mut names: Vec<_> = leak.names.iter().map(Name::to_string).collect();
    if leak.count > names.len() as u64 {
        names.push("...".to_owned());
    }
    let message = format!("{} still owned at exit: {}", leak.kind.counted(leak.count), names.join(", "));
    mark(Rule::Leak, false, leak.kind, &message);
}

fn mark(rule: Rule, uncertain: bool, kind: Kind, message: &str) {
    let Some(listeners) = listeners() else { return };
    let severity = match listeners.severities.of(rule) {
        Some(Severity::Off) => return,
        Some(chosen) => chosen,
        None if listeners.audit_driver && rule.blames_driver() => Severity::Error,
        None if uncertain => rule.default_severity().min(Severity::Warning),
        None => rule.default_severity(),
    };
    let mark = Mark { rule, severity, kind, message };
    if let Some(trace) = &listeners.trace {
        trace.mark(&mark);
    }
    if let Some(log) = &listeners.log {
        log.mark(&mark);
    }
}

fn thread_id() -> i32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// Writing past this size would kill the program with SIGXFSZ.
fn largest_file() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is a valid place to write.
    unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
