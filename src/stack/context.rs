//! What tells two calls with one native stack apart: the Java and Python frames, and the running test.

use super::depot::Trace;
use super::{Process, java, python, shared};
use crate::record::ScriptFrame;
use crate::rules::SiteId;
use crate::sys::env;
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;

/// The caches of one thread start afresh beyond this many entries.
const MOST_CACHED: usize = 1 << 13;

pub struct Sources {
    java: Option<java::Runtime>,
    python: Option<python::Interpreter>,
    test_env: Option<CString>,
}

impl Sources {
    /// `None` if there is nothing to look at, as in most programs.
    pub fn find(test_env: Option<String>) -> Option<Sources> {
        let (java, python) = (java::Runtime::find(), python::Interpreter::find());
        let test_env = test_env.and_then(|name| CString::new(name).ok());
        (java.is_some() || python.is_some() || test_env.is_some()).then_some(Sources { java, python, test_env })
    }

    /// Gives `read` the name of the running test.
    fn with_running_test(&self, mut read: impl FnMut(Option<&[u8]>)) {
        if let Some(name) = &self.test_env
            && with_value(name, |test| read(Some(test)))
        {
            return;
        }
        if self.python.is_some() && with_value(c"PYTEST_CURRENT_TEST", |test| read(Some(without_phase(test)))) {
            return;
        }
        read(None);
    }
}

/// Returns whether the variable has a value.
fn with_value(name: &CStr, read: impl FnOnce(&[u8])) -> bool {
    env::with_var(name, |value| value.filter(|value| !value.is_empty()).map(read).is_some())
}

fn without_phase(test: &[u8]) -> &[u8] {
    let phases = [&b" (call)"[..], b" (setup)", b" (teardown)"];
    phases.into_iter().find_map(|phase| test.strip_suffix(phase)).unwrap_or(test)
}

/// The frames that one thread has seen.
#[derive(Default)]
struct Lines {
    java: java::Lines,
    python: python::Lines,
    frames: Vec<Arc<ScriptFrame>>,
}

pub struct Context {
    sources: &'static Sources,
    lines: Lines,
    /// The native site, and then the number in `lines` of each frame.
    key: Vec<u32>,
    /// The sites seen during `test`.
    sites: FxHashMap<Box<[u32]>, SiteId>,
    test: Option<Box<[u8]>>,
}

impl Context {
    pub fn new(sources: &'static Sources) -> Context {
        Context { sources, lines: Lines::default(), key: Vec::new(), sites: FxHashMap::default(), test: None }
    }

    /// The site that is `native` with the present frames and test.
    pub fn refine(&mut self, native: SiteId) -> SiteId {
        self.sources.with_running_test(|test| {
            if test != self.test.as_deref() {
                self.test = test.map(Box::from);
                self.sites.clear();
            }
        });
        if self.sites.len().max(self.lines.frames.len()) > MOST_CACHED {
            self.lines = Lines::default();
            self.sites.clear();
        }
        self.key.clear();
        self.key.push(native.0);
        let (lines, depth) = (&mut self.lines, Process::get().depth);
        if let Some(java) = &self.sources.java {
            lines.java.read(java, depth, &mut lines.frames, &mut self.key);
        }
        if let Some(python) = &self.sources.python {
            lines.python.read(python, depth, &mut lines.frames, &mut self.key);
        }
        if self.key.len() == 1 && self.test.is_none() {
            return native;
        }
        self.sites.get(&self.key[..]).copied().or_else(|| self.intern(native)).unwrap_or(native)
    }

    fn intern(&mut self, native: SiteId) -> Option<SiteId> {
        let script = self.key[1..].iter().map(|&number| self.lines.frames[number as usize].clone()).collect();
        let test = self.test.as_deref().map(|test| Arc::from(String::from_utf8_lossy(test)));
        let site = shared::with(|shared| {
            let native = shared.depot.get(native)?;
            Some(shared.depot.intern(Trace { call: native.call, frames: native.frames.clone(), script, test }))
        })??;
        self.sites.insert(self.key[..].into(), site);
        Some(site)
    }
}
