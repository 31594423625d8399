//! The option `inject`: lists the call stacks that can be made to fail, or fails the first call from one of them.

use super::thread::Thread;
use super::{State, debugger};
use crate::lock::{Lock, rank};
use crate::options::Inject;
use crate::record::injection::{self, Exit, Failure, Injection};
use crate::rules::{Kind, SiteId};
use crate::stack;
use rustc_hash::FxHashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub struct Injector {
    goal: &'static Inject,
    seen: Lock<FxHashSet<SiteId>, { rank::LEAF }>,
    has_failed: AtomicBool,
}

impl Injector {
    pub(super) fn new(goal: &'static Inject) -> Injector {
        Injector { goal, seen: Lock::default(), has_failed: AtomicBool::new(false) }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// Whether the call from `site` is to fail with `error`.
    pub fn fails(&self, state: &State, site: SiteId, kind: Kind, error: &str) -> bool {
        if site == SiteId::NONE || !self.seen.lock().insert(site) {
            return false;
        }
        let id = injection::id_of(&stack::site(site), stack::module);
        let Inject::Fail(wanted) = self.goal else {
            state.recorder.note_injection(Injection::CanFail { site, id });
            return false;
        };
        if *wanted != id || self.has_failed.swap(true, Relaxed) {
            return false;
        }
        let owned = state.recorder.owned();
        state.recorder.note_injection(Injection::Failed(Failure { site, kind, error: error.to_owned(), owned }));
        debugger::injected(state.options, &id, error);
        true
    }

    pub(super) fn note_exit(&self, state: &State, status: u8) {
        if self.has_failed() {
            let site = state.site(Thread::get(), stack::capture(&"exit"));
            state.recorder.note_injection(Injection::Exited(Exit { site, status, owned: state.recorder.owned() }));
        }
    }
}
