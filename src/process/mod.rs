//! The layer's place in its host process: start, exit, fork, and giving up.

mod exit;
pub mod loaders;
mod memory;
mod off;
mod recorder;
mod scan;
mod stderr;
pub mod thread;

#[allow(unused_imports)]
pub use exit::{exit_has_begun, note_deinit, watch_for_exit};
pub use off::{give_up, release_through};

use crate::graph::{self, Graph, Op, lock};
use crate::options::{OnError, Options};
use crate::rules::{Severity, SiteId};
use crate::{stack, trace};
use recorder::Recorder;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex, Once, OnceLock};
use thread::Thread;

/// Never dropped: calls come until the process is gone.
pub struct State {
    pub options: &'static Options,
    pub graph: Graph,
    pub recorder: &'static Recorder,
    pub error_callbacks: Mutex<FxHashMap<[usize; 2], &'static [usize; 2]>>,
    /// Destructor callbacks that the driver has called and that we have yet to pass on.
    pub delayed_destructors: AtomicU32,
    kept: [Mutex<VecDeque<Arc<dyn Send + Sync>>>; 8],
    /// That of the process which forked this one. LeakSanitizer must find it.
    _inherited: Option<&'static State>,
}

/// NULL while checking is off.
static STATE: AtomicPtr<State> = AtomicPtr::new(std::ptr::null_mut());
/// It stays when checking is off.
static LATEST: AtomicPtr<State> = AtomicPtr::new(std::ptr::null_mut());
/// This is a forked child that has made no OpenCL call yet.
static FORKED: AtomicBool = AtomicBool::new(false);
/// One of that child's threads is starting the checks.
static STARTING: AtomicBool = AtomicBool::new(false);
static OPTIONS: OnceLock<Options> = OnceLock::new();

#[inline(always)]
pub fn state() -> Option<&'static State> {
    running().or_else(while_off)
}

#[inline(always)]
pub fn running() -> Option<&'static State> {
    // SAFETY: it is NULL or a leaked box.
    unsafe { STATE.load(Acquire).as_ref() }
}

/// Starts checking, once. Returns whether it is on.
pub fn start() -> bool {
    static START: Once = Once::new();
    START.call_once(|| {
        stderr::remember();
        off::give_up_on_panic();
        let _ = panic::catch_unwind(|| {
            let options = OPTIONS.get_or_init(read_options);
            stack::init(stack::Settings { depth: options.stack_depth.into(), test_env: options.test_env.clone() });
            thread::init();
            // SAFETY: the handler only stores to atomics and thread-locals, and closes a descriptor.
            unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
            exit::listen_for_start();
            State::install(options, false);
        });
    });
    state().is_some()
}

fn read_options() -> Options {
    let (mut options, problems) =
        Options::parse(&crate::sys::env::var("CLSAN_OPTIONS").unwrap_or_default().to_string_lossy());
    problems.iter().for_each(|problem| stderr::say(&format!("CLSAN_OPTIONS: {problem}")));
    // The program may change its directory.
    for path in [&mut options.record, &mut options.suppressions, &mut options.trace, &mut options.log_file]
        .into_iter()
        .flatten()
    {
        *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
    }
    options
}

/// The parent's state may be locked for good, and its objects are not this process's to release.
extern "C" fn after_fork() {
    if !STATE.swap(std::ptr::null_mut(), AcqRel).is_null() {
        FORKED.store(true, Release);
    }
    STARTING.store(false, Release);
    off::forked();
    thread::forked();
    stderr::forked();
    exit::forked();
    trace::forked();
}

#[cold]
fn while_off() -> Option<&'static State> {
    start_in_child();
    off::empty_quarantine();
    running()
}

fn start_in_child() {
    while FORKED.load(Acquire) {
        if STARTING.swap(true, AcqRel) {
            std::thread::yield_now();
            continue;
        }
        if FORKED.load(Acquire) {
            stderr::remember();
            let _ = panic::catch_unwind(|| OPTIONS.get().map(|options| State::install(options, true)));
            FORKED.store(false, Release);
        }
        STARTING.store(false, Release);
    }
}

impl State {
    fn install(options: &'static Options, is_forked: bool) {
        trace::init(options, stderr::write);
        let recorder = Box::leak(Box::new(Recorder::new(options)));
        let has_quarantine = !options.audit_driver && options.quarantine_bytes.0 > 0;
        let settings = graph::Settings {
            skips: options.on_error != OnError::Forward && !options.audit_driver,
            audits: options.audit_driver,
            observed: trace::listening(),
            quarantine_objects: if has_quarantine { options.quarantine_objects as usize } else { 0 },
            quarantine_bytes: options.quarantine_bytes.0,
            growth_objects: options.growth_objects,
            growth_bytes: options.growth_bytes.0,
            backlog_commands: options.backlog_commands,
            backlog_bytes: options.backlog_bytes.0,
        };
        let graph = Graph::new(settings, recorder);
        if is_forked {
            graph.start_adopting();
        }
        // SAFETY: it is NULL or a leaked box.
        let _inherited = unsafe { LATEST.load(Acquire).as_ref() };
        let (error_callbacks, delayed_destructors, kept) = Default::default();
        let state = Box::into_raw(Box::new(State {
            options,
            graph,
            recorder,
            error_callbacks,
            delayed_destructors,
            kept,
            _inherited,
        }));
        LATEST.store(state, Release);
        STATE.store(state, Release);
    }

    /// Runs code of ours that takes locks or may panic. The panic hook has turned checking off by then.
    #[inline(always)]
    pub fn guarded<T: Default>(&self, thread: &Thread, work: impl FnOnce() -> T) -> T {
        thread.is_busy.set(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        thread.is_busy.set(false);
        outcome.unwrap_or_else(|_| {
            // The program may wait for a destructor callback without another call.
            off::empty_quarantine();
            T::default()
        })
    }

    /// Makes sure that the record has a site before anything names it.
    #[inline(always)]
    pub fn site(&self, thread: &Thread, site: SiteId) -> SiteId {
        if site.0 > self.recorder.highest_site.load(Relaxed) {
            self.recorder.learn_site(site);
        }
        match thread.calls_until_sample.get() {
            0 => thread.calls_until_sample.set(self.recorder.sample()),
            calls => thread.calls_until_sample.set(calls - 1),
        }
        site
    }

    /// Tells the findings of `op`, and does what `on_error` asks.
    #[cold]
    pub fn report(&self, op: &mut Op, capture: impl FnOnce() -> SiteId) {
        // Checking ended while this call was under way, and others have passed unseen since.
        if running().is_none() {
            return op.findings.clear();
        }
        if op.findings.iter().any(|finding| finding.blamed.site == SiteId::NONE) {
            let site = if op.site == SiteId::NONE { capture() } else { op.site };
            self.recorder.learn_site(site);
            op.findings
                .iter_mut()
                .filter(|finding| finding.blamed.site == SiteId::NONE)
                .for_each(|finding| finding.blamed.site = site);
        }
        let is_faulty_call = op.findings.iter().any(|finding| finding.rule.default_severity() == Severity::Error);
        let errors = op.findings.drain(..).filter(|finding| self.recorder.report(finding)).count();
        match self.options.on_error {
            // The driver should answer as it would without us.
            OnError::Forward if is_faulty_call => self.graph.drain_all(op),
            OnError::Abort if errors > 0 => std::process::abort(),
            // SAFETY: it has no preconditions.
            OnError::Trap if errors > 0 => _ = unsafe { libc::raise(libc::SIGTRAP) },
            _ => {}
        }
    }

    /// Keeps a callback's registration past its run, for a driver that runs it twice.
    pub fn keep_for_a_while(&self, thread: &Thread, registration: Arc<dyn Send + Sync>) {
        let mut kept = lock(&self.kept[thread.id() as usize % self.kept.len()]);
        if kept.len() == 1024 {
            kept.pop_front();
        }
        kept.push_back(registration);
    }
}
