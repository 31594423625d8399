//! Which test a call stack belongs to.

use super::input::read_source;
use super::pattern::matches;
use super::words::bare_name;
use super::wrappers::Wrappers;
use crate::stack::symbols::Frame;
use rustc_hash::FxHashMap;

pub const CTS_RUNNER: &str = "callSingleTestFunction";

/// A stack that passes through a test harness.
pub struct InTest {
    /// `None` for the harness's own calls, and for a fixture's.
    pub name: Option<String>,
    /// The frames from this one outwards are the harness.
    pub harness: usize,
}

pub struct TestNames {
    runners: Vec<String>,
    /// The GoogleTest macros of each source file: line, suite and name.
    macros: FxHashMap<String, Vec<(u32, String, String)>>,
}

impl TestNames {
    pub fn new(runners: Vec<String>) -> TestNames {
        TestNames { runners, macros: FxHashMap::default() }
    }

    pub fn find(&mut self, frames: &[Frame], wrappers: &Wrappers) -> Option<InTest> {
        let names: Vec<_> = frames.iter().map(|frame| bare_name(frame.function.as_deref().unwrap_or(""))).collect();
        let is_runner = |name: &String| !name.is_empty() && self.runners.iter().any(|runner| matches(runner, name));
        if let Some(harness) = names.iter().position(is_runner) {
            // A harness may reach its test through std::function.
            let test = frames[..harness].iter().rfind(|frame| !wrappers.contain(frame));
            return Some(InTest { name: test.and_then(|frame| frame.function.clone()), harness });
        }
        if let Some(harness) = frames.iter().position(super::java::runs_tests) {
            let test = frames[..harness].iter().rfind(|frame| !wrappers.contain(frame));
            return Some(InTest { name: test.and_then(|frame| frame.function.clone()), harness });
        }
        if let Some(harness) = names.iter().position(|name| name == CTS_RUNNER) {
            let test = harness.checked_sub(1).filter(|&at| !names[at].is_empty() && !wrappers.contain(&frames[at]));
            let name = test.map(|at| names[at].strip_prefix("test_").unwrap_or(&names[at]).to_owned());
            return Some(InTest { name, harness });
        }
        if let Some(body) = names.iter().rposition(|name| name.rsplit("::").next() == Some("TestBody")) {
            return Some(InTest { name: self.google_test(&names[body], &frames[body]), harness: body + 1 });
        }
        let fixture = |name: &String| name == "testing::Test::Run" || name == "testing::TestInfo::Run";
        names.iter().position(fixture).map(|harness| InTest { name: None, harness })
    }

    /// `A_B_C_Test` may be `A.B_C` or `A_B.C`, so the source decides where it is at hand.
    fn google_test(&mut self, function: &str, frame: &Frame) -> Option<String> {
        let joined = function.rsplit("::").nth(1).and_then(|class| class.strip_suffix("_Test"));
        if let (Some(file), Some(here)) = (&frame.file, frame.line) {
            let macros = self.macros.entry(file.clone());
            let macros = macros.or_insert_with(|| test_macros(&read_source(file).unwrap_or_default()));
            let found = macros.iter().rfind(|(line, suite, name)| {
                joined.map_or(*line <= here, |joined| joined == format!("{suite}_{name}"))
            });
            if let Some((_, suite, name)) = found {
                return Some(format!("{suite}.{name}"));
            }
        }
        joined.map(|joined| joined.replacen('_', ".", 1))
    }
}

fn test_macros(source: &str) -> Vec<(u32, String, String)> {
    let (mut macros, mut rest) = (Vec::new(), source);
    for (number, line) in (1..).zip(source.split_inclusive('\n')) {
        let word = line.split_once('(').map(|(word, _)| word.trim());
        if matches!(word, Some("TEST" | "TEST_F" | "TEST_P" | "TYPED_TEST" | "TYPED_TEST_P" | "GTEST_TEST"))
            && let Some((suite, name)) = rest.split(['(', ')']).nth(1).and_then(|inside| inside.split_once(','))
        {
            macros.push((number, suite.trim().to_owned(), name.trim().to_owned()));
        }
        rest = &rest[line.len()..];
    }
    macros
}

/// The test as `cargo test` names it. Rust's harness calls it through a closure that has its path.
pub fn rust_test(frames: &[Frame]) -> Option<String> {
    let names = frames.iter().rev().map(|frame| frame.function.as_deref().unwrap_or(""));
    let mut inner = names.skip_while(|name| !name.starts_with("test::__rust_begin_short_backtrace")).skip(1);
    let (path, _) = inner.find(|name| !name.contains("call_once"))?.rsplit_once("::{")?;
    Some(path.split_once("::")?.1.to_owned())
}

/// pytest appends the stage to the name of the running test.
pub fn without_stage(test: &str) -> &str {
    [" (call)", " (setup)", " (teardown)"].iter().find_map(|stage| test.strip_suffix(stage)).unwrap_or(test)
}

/// pytest and JUnit append them in square brackets.
#[cfg(feature = "cli")]
pub fn without_parameters(test: &str) -> &str {
    test.split_once('[').map_or(test, |(name, _)| name)
}
