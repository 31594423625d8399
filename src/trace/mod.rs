//! Logs and the Perfetto trace. The layer tells this module what happens, if `listening()`, and both are made
//! from that one stream of [`Event`]s.
//!
//! A system call made here must not cancel the program's thread or change its `errno`. The log makes some for every
//! line. The trace makes them only as it opens, meets a new thread or claims a chunk, and guards those.

mod constants;
pub mod event;
mod log;
pub mod names;
mod perfetto;

use crate::options::Options;
pub use crate::rules::Change;
use crate::rules::{Finding, Leak, Name, Rule, Severity};
pub use crate::sys::clock::since_boot as now;
use crate::sys::thread::without_cancellation;
pub use event::{DeviceTimes, Signature, Value};
use event::{Event, Found};
pub use names::Vocabulary;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

struct Listeners {
    log: Option<log::Log>,
    trace: Option<perfetto::Trace>,
    options: Options,
}

impl Listeners {
    fn tell(&'static self, event: &Event) {
        if let Some(trace) = &self.trace {
            trace.write(event);
        }
        if let Some(log) = &self.log {
            log.write(event);
        }
    }
}

/// Null, or leaked: calls keep coming while the process exits.
static LISTENERS: AtomicPtr<Listeners> = AtomicPtr::new(ptr::null_mut());

fn listeners() -> Option<&'static Listeners> {
    // SAFETY: `init` stores only pointers that are never freed.
    unsafe { LISTENERS.load(Ordering::Acquire).as_ref() }
}

fn tell(event: &Event) {
    if let Some(listeners) = listeners() {
        listeners.tell(event);
    }
}

/// Opens what `options` and `CLSAN_LOG` ask for. `stderr` writes text there as it is, for messages and logs.
/// It is called again in a forked child, after `forked`, if the child makes OpenCL calls.
pub fn init(options: &Options, stderr: fn(&str)) {
    let (log, trace) =
        without_cancellation(|| (log::Log::open(options, stderr), perfetto::Trace::open(options, stderr)));
    if log.is_some() || trace.is_some() {
        let listeners = Listeners { log, trace, options: options.clone() };
        LISTENERS.store(Box::into_raw(Box::new(listeners)), Ordering::Release);
    }
}

/// Called in the child of a `fork`, where any lock may be held for good. Stops listening.
pub fn forked() {
    LISTENERS.store(ptr::null_mut(), Ordering::Release);
}

#[inline]
pub fn listening() -> bool {
    !LISTENERS.load(Ordering::Relaxed).is_null()
}

/// A call that has begun. It must end on the same thread, after the calls inside it.
#[derive(Default)]
#[must_use]
pub struct Span(Option<(&'static Listeners, &'static Signature)>);

impl Span {
    pub fn begin(signature: &'static Signature, arguments: &[Value]) -> Span {
        let Some(listeners) = listeners() else { return Span(None) };
        listeners.tell(&Event::CallBegan { signature, arguments });
        Span(Some((listeners, signature)))
    }

    /// `status` is the OpenCL error code.
    pub fn end(self, status: i32, result: Option<Value>) {
        let Some((listeners, signature)) = self.0 else { return };
        // If a callback forked, the child has other listeners, which did not see the call begin.
        if ptr::eq(listeners, LISTENERS.load(Ordering::Relaxed)) {
            listeners.tell(&Event::CallEnded { signature, status, result: result.as_ref() });
        }
    }
}

/// Told under the graph's lock.
pub fn changed(change: &Change) {
    tell(&Event::Changed(change));
}

pub fn ran(times: DeviceTimes) {
    tell(&Event::Ran(times));
}

/// Told inside the offending call, on each occurrence.
pub fn found(finding: &Finding) {
    let Some(listeners) = listeners() else { return };
    let (severity, Finding { rule, kind, message, .. }) = (listeners.options.severity_of(finding, false), finding);
    let unordered = finding.unordered.as_ref().map(|[earlier, later]| [earlier.serial, later.serial]);
    tell_finding(Found { rule: *rule, severity, kind: *kind, message, unordered });
}

pub fn leaked(leak: &Leak) {
    let Some(listeners) = listeners() else { return };
    let mut names: Vec<_> = leak.names.iter().map(Name::to_string).collect();
    if leak.count > names.len() as u64 {
        names.push("...".to_owned());
    }
    let message = &format!("{} still owned at exit: {}", leak.kind.counted(leak.count), names.join(", "));
    let severity = listeners.options.severity_of_rule(Rule::Leak, false, false);
    tell_finding(Found { rule: Rule::Leak, severity, kind: leak.kind, message, unordered: None });
}

fn tell_finding(found: Found) {
    if found.severity != Severity::Off {
        tell(&Event::Found(found));
    }
}

/// Called after leaks were judged.
pub fn finish() {
    tell(&Event::Exiting);
}
