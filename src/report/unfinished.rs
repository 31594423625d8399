//! The last state of a process whose leaks were never judged.

use super::model::Origin;
use super::process::Process;
use super::stacks::{Resolver, Stack};
use super::words::file_name;
use crate::record::{self, Fact, Fate, Site};
use crate::rules::{Kind, Name, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Unfinished {
    pub origin: Origin,
    pub census: Vec<Alive>,
    pub calls: Vec<InCall>,
    /// Of the threads that were in none.
    pub last_calls: Vec<LastCall>,
    pub unset_events: Vec<UnsetEvent>,
    pub crash: Option<Crash>,
    /// `--process-timeout` has ended it.
    pub timed_out: bool,
    /// It went to the terminal while the program ran.
    pub printed: bool,
}

pub struct Alive {
    pub kind: Kind,
    pub count: u64,
    pub bytes: u64,
    pub stack: Arc<Stack>,
}

pub struct InCall {
    pub thread: u32,
    pub call: String,
    pub stack: Arc<Stack>,
}

pub struct LastCall {
    pub thread: u32,
    pub call: String,
    pub stack: Arc<Stack>,
    /// Otherwise the call took no stack, as queries do not, and this is that of the last one that did.
    pub is_of_call: bool,
}

pub struct UnsetEvent {
    pub event: Name,
    pub waiters: u64,
    pub stack: Arc<Stack>,
}

pub struct Crash {
    pub thread: u32,
    pub signal: u8,
    pub stack: Arc<Stack>,
}

impl Unfinished {
    pub fn of(process: &mut Process, facts: &[Fact], resolver: &mut Resolver) -> Unfinished {
        let mut state = Unfinished { origin: process.origin(), ..Unfinished::default() };
        match &process.fate {
            Some(Fate::Crashed(crash)) => state.crash = Some(Crash::resolve(crash, resolver)),
            Some(Fate::TimedOut) => state.timed_out = true,
            Some(Fate::Ended) | None => {}
        }
        let mut stack = |site| process.stack(site, resolver);
        let mut census = BTreeMap::<(usize, Kind), Alive>::new();
        for &fact in facts {
            match fact {
                Fact::Alive(tally) if tally.count > 0 && !matches!(tally.kind, Kind::Platform | Kind::Device) => {
                    let (stack, kind) = (stack(tally.site), tally.kind);
                    let key = (stack.id_with_callers, kind);
                    let alive = census.entry(key).or_insert(Alive { kind, count: 0, bytes: 0, stack });
                    alive.count = alive.count.saturating_add(tally.count);
                    alive.bytes = alive.bytes.saturating_add(tally.bytes);
                }
                Fact::InCall { thread, call, site } => {
                    state.calls.push(InCall { thread, call: call.to_string(), stack: stack(site) });
                }
                Fact::LastCall { thread, call, site, latest_site } => {
                    let is_of_call = site != SiteId::NONE;
                    let stack = stack(if is_of_call { site } else { latest_site });
                    state.last_calls.push(LastCall { thread, call: call.to_string(), stack, is_of_call });
                }
                Fact::UnsetUserEvent { event, site, waiters } if waiters > 0 => {
                    state.unset_events.push(UnsetEvent { event, waiters, stack: stack(site) });
                }
                _ => {}
            }
        }
        state.census = census.into_values().collect();
        state.census.sort_by_key(|alive| (Reverse(alive.count), Reverse(alive.bytes), alive.kind));
        state.calls.sort_by_key(|call| call.thread);
        let crashed = state.crash.as_ref().map(|crash| crash.thread);
        state.last_calls.sort_by_key(|call| (Some(call.thread) != crashed, call.thread));
        state.unset_events.sort_by_key(|unset| unset.event);
        state
    }

    /// It was at work, or ended badly. A process that calls `_exit` after it has released everything is neither.
    pub fn is_remarkable(&self) -> bool {
        let was_at_work = !self.census.is_empty() || !self.calls.is_empty() || !self.unset_events.is_empty();
        was_at_work || self.crash.is_some() || self.timed_out
    }

    /// The test that was running, and whether that is certain. After its last OpenCL call another may have begun.
    pub fn test(&self) -> Option<(&str, bool)> {
        let running = self.crash.iter().map(|crash| &crash.stack).chain(self.calls.iter().map(|call| &call.stack));
        let running = running.map(|stack| (stack, true));
        // The last call of an idle worker may be long past.
        let has_main_thread_gone_on = self.last_calls.iter().any(|call| call.stack.outside_tests);
        let mut latest: Vec<_> = self.last_calls.iter().filter(|_| !has_main_thread_gone_on).collect();
        latest.sort_by_key(|call| call.thread != self.origin.pid);
        let latest = latest.into_iter().map(|call| (&call.stack, false));
        running.chain(latest).find_map(|(stack, is_certain)| Some((stack.test.as_deref()?, is_certain)))
    }

    /// "crashed with signal 11 in test blur".
    pub fn how_it_ended(&self) -> String {
        let how = match &self.crash {
            Some(crash) => format!("crashed with signal {}", crash.signal),
            None if self.timed_out => "was stopped at its time limit".to_owned(),
            None => "did not finish".to_owned(),
        };
        match self.test() {
            Some((test, true)) => format!("{how} in test {test}"),
            Some((test, false)) => format!("{how}; its last OpenCL call was in test {test}"),
            None => how,
        }
    }
}

impl Crash {
    fn resolve(crash: &record::Crash, resolver: &mut Resolver) -> Crash {
        let is_plumbing = |path: &str| ["libclsan", "libOpenCL"].iter().any(|start| file_name(path).starts_with(start));
        // The frames of the layer and the loader stay only if the crash is in them.
        let innermost = crash.frames.iter().take_while(|(module, _)| is_plumbing(&module.path));
        let others = crash.frames.iter().filter(|(module, _)| !is_plumbing(&module.path));
        let (mut ids, mut frames) = (FxHashMap::default(), Vec::new());
        for (module, address) in innermost.chain(others) {
            let next = ids.len() as u32;
            frames.push((*ids.entry(module).or_insert(next), *address));
        }
        let modules = ids.into_iter().map(|(module, id)| (id, module.clone())).collect();
        let site = Site { id: SiteId::NONE, call: String::new(), frames, script: Vec::new(), test: None };
        Crash { thread: crash.thread, signal: crash.signal, stack: resolver.resolve(&site, &modules) }
    }
}
