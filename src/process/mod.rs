//! The layer's place in its host process: start, exit, fork, and giving up.

pub mod audit;
pub mod debugger;
mod exit;
mod frees;
pub mod guard;
pub mod heap;
mod injector;
pub mod loaders;
mod off;
mod recorder;
mod scan;
mod stderr;
pub mod thread;

pub use exit::{exit_has_begun, note_deinit, watch_for_exit};
pub use off::{give_up, release_through};

use crate::graph::{self, Graph, Op};
use crate::lock::{Lock, rank};
use crate::options::{OnError, Options};
use crate::rules::{Name, Severity, SiteId};
use crate::{stack, sys, trace};
use injector::Injector;
use recorder::Recorder;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Arc, Once, OnceLock};
use thread::Thread;

/// Never dropped: calls come until the process is gone.
pub struct State {
    pub options: &'static Options,
    pub graph: Graph,
    pub recorder: &'static Recorder,
    pub injector: Option<Injector>,
    /// An option adds steps to the calls: a trace, a log, the guard, an injection, the audit or a debugger.
    pub has_extras: bool,
    pub error_callbacks: Lock<FxHashMap<[usize; 2], &'static [usize; 2]>, { rank::LEAF }>,
    /// By the command's serial.
    pub timings: Lock<FxHashMap<u64, Box<Timing>>, { rank::LEAF }>,
    /// Destructor callbacks that the driver has called and that we have yet to pass on.
    pub delayed_destructors: AtomicU32,
    /// Never freed, as nothing tells when a build has called back for the last device.
    pub build_callbacks: Lock<Registrations, { rank::LEAF }>,
    kept: [Lock<Registrations, { rank::LEAF }>; 8],
    /// That of the process which forked this one. LeakSanitizer must find it.
    _inherited: Option<&'static State>,
}

type Registrations = VecDeque<Arc<dyn Send + Sync>>;

/// A command whose device times the trace waits for.
pub struct Timing {
    pub command: u64,
    pub queue: Name,
    pub label: String,
    pub enqueued_at: u64,
    /// The application did not ask for the event.
    pub owns_event: bool,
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

#[inline]
pub fn state() -> Option<&'static State> {
    running().or_else(while_off)
}

#[inline]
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
        Thread::get().catching(|| {
            let options = OPTIONS.get_or_init(read_options);
            stack::init(stack::Settings { depth: options.stack_depth.into(), test_env: options.test_env.clone() });
            thread::init();
            sys::process::after_fork_in_child(after_fork);
            exit::listen_for_start();
            State::install(options, false);
            debugger::start(options);
        });
    });
    state().is_some()
}

fn read_options() -> Options {
    let (mut options, problems) = Options::parse(&sys::env::var("CLSAN_OPTIONS").unwrap_or_default().to_string_lossy());
    problems.iter().for_each(|problem| stderr::say(&format!("CLSAN_OPTIONS: {problem}")));
    // The program may change its directory.
    for path in [
        &mut options.record,
        &mut options.suppressions,
        &mut options.trace,
        &mut options.log_file,
        &mut options.binaries,
    ]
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
            Thread::get().catching(|| OPTIONS.get().map(|options| State::install(options, true)));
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
            skips: options.skips(),
            audits: options.audit_driver,
            observed: options.guard_host || trace::listening() || !options.stop_at.is_empty(),
            quarantine_objects: if has_quarantine { options.quarantine_objects as usize } else { 0 },
            quarantine_bytes: options.quarantine_bytes.0,
            growth_objects: options.growth_objects,
            growth_bytes: options.growth_bytes.0,
            backlog_commands: options.backlog_commands,
            backlog_bytes: options.backlog_bytes.0,
        };
        let has_extras = settings.observed || settings.audits || options.inject.is_some();
        let graph = Graph::new(settings, recorder);
        if is_forked {
            graph.allow_anything_unseen();
        }
        // SAFETY: it is NULL or a leaked box.
        let _inherited = unsafe { LATEST.load(Acquire).as_ref() };
        let (error_callbacks, timings, delayed_destructors, kept) = Default::default();
        let state = Box::into_raw(Box::new(State {
            options,
            graph,
            recorder,
            injector: options.inject.as_ref().map(Injector::new),
            has_extras,
            error_callbacks,
            timings,
            delayed_destructors,
            build_callbacks: Lock::default(),
            kept,
            _inherited,
        }));
        LATEST.store(state, Release);
        STATE.store(state, Release);
    }

    /// Runs code of ours that takes locks or may panic. The panic hook has turned checking off by then.
    #[inline(always)]
    pub fn guarded<T: Default>(&self, thread: &Thread, work: impl FnOnce() -> T) -> T {
        thread.catching(work).unwrap_or_else(|| {
            // The program may wait for a destructor callback without another call.
            off::empty_quarantine();
            T::default()
        })
    }

    /// Makes sure that the record has a site before anything names it.
    #[inline]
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
    pub fn report(&self, op: &mut Op, capture: impl Fn() -> SiteId) {
        let mut findings = op.take_findings();
        // Checking ended while this call was under way, and others have passed unseen since.
        if running().is_none() {
            return;
        }
        let mut site = op.site;
        for finding in findings.iter_mut().filter(|finding| finding.blamed.site == SiteId::NONE) {
            if site == SiteId::NONE {
                site = capture();
            }
            self.recorder.learn_site(site);
            finding.blamed.site = site;
        }
        let is_faulty_call =
            findings.iter().any(|finding| !finding.uncertain && finding.rule.default_severity() == Severity::Error);
        let errors = findings.iter().filter(|finding| self.recorder.report(finding)).count();
        match self.options.on_error {
            // The driver should answer as it would without us.
            OnError::Forward if is_faulty_call => self.graph.drain_all(op),
            OnError::Abort if errors > 0 => std::process::abort(),
            OnError::Trap if errors > 0 => sys::signal::raise_trap(),
            _ => {}
        }
    }

    /// For an operation that is no part of an OpenCL call.
    fn settle_outside_call(&self, thread: &Thread, mut op: Op) {
        self.guarded(thread, || self.report(&mut op, || SiteId::NONE));
        off::make_releases(&mut op);
    }

    /// Keeps a callback's registration past its run, for a driver that runs it twice.
    pub fn keep_for_a_while(&self, thread: &Thread, registration: Arc<dyn Send + Sync>) {
        let mut kept = self.kept[thread.id() as usize % self.kept.len()].lock();
        if kept.len() == 1024 {
            kept.pop_front();
        }
        kept.push_back(registration);
    }
}
