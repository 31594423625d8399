//! Turns recorded sites into symbolised stacks, and finds in each the line to fix and the test.

use super::test_names::{CTS_RUNNER, TestNames, rust_test, without_stage};
use super::words::{bare_name, file_name, named_place, place};
use super::wrappers::{Wrappers, is_sanitizer};
use crate::options::Options;
use crate::record::{Language, Module, ScriptFrame, Site};
use crate::rules::SiteId;
use crate::stack::symbols::{Frame, Symbolizer};
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::Arc;

/// The modules of Python and Java frames.
const PYTHON_MODULE: &str = "python";
const JAVA_MODULE: &str = "java";

/// These and their callers only start a program or a thread.
const STARTERS: &[&str] = &["__libc_start_", "start_thread", "__rust_begin_short_backtrace"];

#[derive(Debug, Default)]
pub struct Stack {
    /// Equal for stacks with the same source lines, in any process.
    pub id: usize,
    /// As `id`, but the callers of a Python or Java line count too.
    pub id_with_callers: usize,
    pub call: String,
    pub frames: Vec<Frame>,
    pub is_wrapper: Vec<bool>,
    /// How many frames lie inside the test, or all of them outside a harness.
    pub inside_test: usize,
    pub test: Option<String>,
    /// Version 0.1.0 did not name those, and its baselines must still match.
    pub is_of_rust_test: bool,
    /// The main thread made the call outside a harness, so no test is to blame.
    pub outside_tests: bool,
    /// The location is in a library or program that a package manager installed.
    pub is_packaged: bool,
    user_frame: Option<usize>,
}

impl Stack {
    /// The first frame outside wrappers.
    pub fn user_frame(&self) -> Option<&Frame> {
        self.user_frame.map(|at| &self.frames[at])
    }

    /// The user's frame, or else the best that there is.
    pub fn location(&self) -> Option<&Frame> {
        self.user_frame().or_else(|| self.frames.first())
    }

    pub fn in_harness(&self) -> bool {
        self.inside_test < self.frames.len()
    }

    pub fn in_conformance_harness(&self) -> bool {
        let runner = self.frames.get(self.inside_test).and_then(|frame| frame.function.as_deref());
        runner.is_some_and(|runner| bare_name(runner) == CTS_RUNNER)
    }

    /// The user's frame and its callers, without wrappers and the harness.
    pub fn own_frames(&self) -> impl Iterator<Item = &Frame> {
        let depths = self.user_frame.unwrap_or(self.inside_test)..self.inside_test;
        depths.filter(|&at| !self.is_wrapper[at]).map(|at| &self.frames[at])
    }

    /// The place. Where there is no line, with the nearest function that has a name.
    pub fn named_place(&self) -> String {
        let Some(location) = self.location() else { return self.place() };
        match self.own_frames().find(|frame| frame.function.is_some()) {
            Some(caller) if location.function.is_none() && caller.line.is_none() => {
                format!("{}, under {}", place(location), bare_name(caller.function.as_deref().unwrap_or_default()))
            }
            _ => named_place(location),
        }
    }

    /// "pool.h:12, from app.c:40": the first caller in another file tells apart the users of one helper.
    pub fn route(&self) -> String {
        let home = self.location().and_then(|frame| frame.file.as_ref());
        let caller = self.own_frames().find(|caller| caller.file.is_some() && caller.file.as_ref() != home);
        caller.map_or_else(|| self.named_place(), |caller| format!("{}, from {}", self.named_place(), place(caller)))
    }

    pub fn place(&self) -> String {
        self.location().map_or_else(|| "an unknown place".to_owned(), place)
    }
}

/// A site without the ids that hold for one process only, as a suite runs one program many times.
type SiteKey = (Vec<(Option<usize>, u64)>, String, Vec<ScriptFrame>, Option<String>);

pub struct Resolver {
    pub wrappers: Wrappers,
    test_names: TestNames,
    symbolizer: Symbolizer,
    known: FxHashMap<SiteKey, Arc<Stack>>,
    /// Numbers for what the keys of many stacks would otherwise each have a copy of.
    modules: FxHashMap<Module, usize>,
    lines: FxHashMap<Frame, usize>,
    ids: FxHashMap<Vec<usize>, usize>,
}

impl Resolver {
    pub fn new(options: &Options) -> Resolver {
        Resolver {
            wrappers: Wrappers { patterns: options.wrappers.clone() },
            test_names: TestNames::new(options.test_frame.clone()),
            symbolizer: Symbolizer::new(options.binaries.as_deref()),
            known: FxHashMap::default(),
            modules: FxHashMap::default(),
            lines: FxHashMap::default(),
            ids: FxHashMap::default(),
        }
    }

    pub fn resolve(&mut self, site: &Site, modules: &FxHashMap<u32, Module>) -> Arc<Stack> {
        let mut module =
            |id| modules.get(id).map(|module| number(&mut self.modules, Module { id: 0, ..module.clone() }));
        let addresses = site.frames.iter().map(|(id, address)| (module(id), *address)).collect();
        let key = (addresses, site.call.clone(), site.script.clone(), site.test.clone());
        if let Some(stack) = self.known.get(&key) {
            return stack.clone();
        }
        let frames = self.symbolizer.stack(site, modules);
        let mut stack = self.interpret(site, frames);
        let mut paths = site.frames.iter().filter_map(|(id, _)| Some(modules.get(id)?.path.as_str()));
        let home = paths.find(|path| stack.location().is_some_and(|frame| frame.module == file_name(path)));
        stack.is_packaged = home.is_some_and(is_packaged);
        self.known.entry(key).or_insert(Arc::new(stack)).clone()
    }

    /// It keeps no stack, as it is asked about every site of a run.
    pub fn test_of(&mut self, site: &Site, modules: &FxHashMap<u32, Module>) -> Option<String> {
        named_test(site).or_else(|| {
            let frames = self.symbolizer.stack(site, modules);
            self.interpret(site, frames).test
        })
    }

    /// Says which binaries have frames without names because their files are not here.
    pub fn advice_on_missing_files(&self) -> Option<String> {
        let mut paths: Vec<_> = self.symbolizer.missing().filter(|path| !path.contains("linux-vdso")).collect();
        paths.sort_unstable();
        let more = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
        Some(format!(
            "{}{more} cannot be found, or is another build than the one that ran; \
             `clsan report --binaries FOLDER` takes copies from a folder",
            paths.first()?
        ))
    }

    /// The name of the global variable at an address of the module.
    pub fn variable(&mut self, module: &Module, address: u64) -> Option<String> {
        self.symbolizer.variable(module, address)
    }

    fn id_of<'a>(&mut self, frames: impl Iterator<Item = &'a Frame>) -> usize {
        let lines = frames.map(|frame| number(&mut self.lines, source_line(frame))).collect();
        number(&mut self.ids, lines)
    }

    fn interpret(&mut self, site: &Site, mut frames: Vec<Frame>) -> Stack {
        if site.call == SiteId::HOST_CALL && !frames.is_empty() {
            // What led from the access to the layer: a sanitizer's report, or else the return from a signal handler.
            let has_return =
                ["libc.so", "libc-2.", "libpthread", "vdso"].iter().any(|name| frames[0].module.contains(name));
            frames.drain(..frames.iter().take_while(|frame| is_sanitizer(frame)).count().max(has_return.into()));
        }
        let on_main_thread = frames.iter().any(|frame| is_named(frame, "main") || is_named(frame, "__libc_start_main"));
        let rust_test = rust_test(&frames);
        if site.script.is_empty() {
            trim_start_up(&mut frames);
        } else {
            frames.truncate(frames.iter().position(is_interpreter).unwrap_or(frames.len()));
            frames.extend(site.script.iter().map(script_frame));
        }
        let in_test = self.test_names.find(&frames, &self.wrappers);
        let inside_test = in_test.as_ref().map_or(frames.len(), |test| test.harness);
        let is_wrapper: Vec<_> = frames.iter().map(|frame| self.wrappers.contain_for(frame, &site.call)).collect();

        let users = || (0..inside_test).filter(|&at| !is_wrapper[at]);
        // A Python or Java line says more than an address in an extension module.
        let with_line = users().find(|&at| frames[at].line.is_some()).filter(|_| !site.script.is_empty());
        let user_frame = with_line.or_else(|| users().next());
        let (id, id_with_callers) = match user_frame {
            Some(user) if is_script(&frames[user]) && frames[user].line.is_some() => {
                let callers = users().filter(|&at| at >= user).map(|at| &frames[at]);
                (self.id_of(std::iter::once(&frames[user])), self.id_of(callers))
            }
            _ => [self.id_of(frames.iter()); 2].into(),
        };

        let outside_tests = on_main_thread && in_test.is_none();
        let named = named_test(site);
        let test = named.or_else(|| in_test?.name);
        let (is_of_rust_test, test) = (test.is_none() && rust_test.is_some(), test.or(rust_test));
        let (call, is_packaged) = (site.call.clone(), false);
        Stack {
            id,
            id_with_callers,
            call,
            frames,
            is_wrapper,
            inside_test,
            test,
            is_of_rust_test,
            outside_tests,
            is_packaged,
            user_frame,
        }
    }
}

/// The test that the environment named.
fn named_test(site: &Site) -> Option<String> {
    site.test.as_deref().map(without_stage).filter(|test| !test.is_empty()).map(str::to_owned)
}

/// From 1, in the order in which the keys were first seen.
fn number<K: Eq + Hash>(numbers: &mut FxHashMap<K, usize>, key: K) -> usize {
    let next = numbers.len() + 1;
    *numbers.entry(key).or_insert(next)
}

fn is_packaged(path: &str) -> bool {
    ["/usr/lib", "/usr/bin/", "/lib/", "/lib64/", "/bin/", "/nix/store/"].iter().any(|start| path.starts_with(start))
        || ["/site-packages/", "/dist-packages/"].iter().any(|folder| path.contains(folder))
}

/// A frame without what differs between two copies of one line, as in an unrolled loop or another program.
pub fn source_line(frame: &Frame) -> Frame {
    if frame.line.is_some() { Frame { module: String::new(), offset: 0, ..frame.clone() } } else { frame.clone() }
}

pub fn is_script(frame: &Frame) -> bool {
    (frame.module == PYTHON_MODULE || frame.module == JAVA_MODULE) && frame.offset == 0
}

pub fn is_java(frame: &Frame) -> bool {
    frame.module == JAVA_MODULE && frame.offset == 0
}

fn script_frame(frame: &ScriptFrame) -> Frame {
    let ScriptFrame { function, file, line, language } = frame.clone();
    let module = if language == Language::Java { JAVA_MODULE } else { PYTHON_MODULE }.to_owned();
    let (file, line) = (Some(file).filter(|file| !file.is_empty()), Some(line).filter(|&line| line != 0));
    Frame { function: Some(function), file, line, module, offset: 0 }
}

fn is_named(frame: &Frame, start: &str) -> bool {
    frame.function.as_deref().is_some_and(|name| name == start || start.starts_with('_') && name.starts_with(start))
}

fn is_interpreter(frame: &Frame) -> bool {
    frame.module.trim_start_matches("lib").starts_with("python") || is_named(frame, "_Py")
}

fn trim_start_up(frames: &mut Vec<Frame>) {
    let name = |frame: &Frame| bare_name(frame.function.as_deref().unwrap_or(""));
    let is_starter = |frame: &Frame| {
        let name = name(frame);
        STARTERS.iter().any(|starter| name.rsplit("::").next().is_some_and(|name| name.starts_with(starter)))
    };
    let is_glue = |frame: &Frame| {
        let name = name(frame);
        let in_runtime = ["libc.so", "libpthread", "libstdc++"].iter().any(|start| frame.module.starts_with(start));
        let in_library = |file: &str| file.contains("/include/c++/") || file.starts_with("/rustc/");
        in_runtime && name != "exit" || frame.file.as_deref().map_or(name.starts_with("std::"), in_library)
    };
    let after_main = frames.iter().position(|frame| name(frame) == "main").map(|main| main + 1);
    let end = after_main.into_iter().chain(frames.iter().position(is_starter)).min().unwrap_or(frames.len());
    if let Some(last) = frames[..end].iter().rposition(|frame| !is_glue(frame)) {
        frames.truncate(last + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames are written as `function`, or as `function file`.
    fn stack(options: &str, frames: &[&str], script: &[&str]) -> Stack {
        let frame = |text: &&str| {
            let (function, file) = text.split_once(' ').map_or((*text, None), |(name, file)| (name, Some(file)));
            let (function, line) = (Some(function.to_owned()), file.map(|_| 1));
            Frame { function, file: file.map(Into::into), line, module: "app".into(), offset: 1 }
        };
        let script = script.iter().map(|&file| ScriptFrame {
            function: "f".into(),
            file: file.into(),
            line: 2,
            language: Language::Python,
        });
        let site = Site { id: SiteId(1), call: "clX".into(), frames: vec![], script: script.collect(), test: None };
        Resolver::new(&Options::parse(options).0).interpret(&site, frames.iter().map(frame).collect())
    }

    fn functions(stack: &Stack) -> Vec<&str> {
        stack.frames.iter().map(|frame| frame.function.as_deref().unwrap()).collect()
    }

    #[test]
    fn frames_below_main_or_a_threads_function_are_left_out() {
        assert_eq!(functions(&stack("", &["f", "main", "__libc_start_main", "_start"], &[])), ["f", "main"]);
        assert_eq!(functions(&stack("", &["f", "std::thread::_M_run", "start_thread", "clone3"], &[])), ["f"]);
        assert_eq!(functions(&stack("", &["start_thread", "clone3"], &[])), ["start_thread", "clone3"]);
    }

    #[test]
    fn the_frame_under_a_runner_names_the_test() {
        let test = |options, frames| stack(options, frames, &[]).test;
        assert_eq!(test("", &["f", "test_clone_kernel", "callSingleTestFunction", "main"]).unwrap(), "clone_kernel");
        assert_eq!(test("", &["get_version test_common/harness/a.cpp", "callSingleTestFunction", "main"]), None);
        assert_eq!(test("", &["f", "app::Copy_LeaksOne_Test<int>::TestBody", "main"]).unwrap(), "Copy.LeaksOne");
        assert_eq!(test("test_frame=run_*", &["f", "blur", "std::function::call", "run_one"]).unwrap(), "blur");
        assert_eq!(test("", &["f", "main"]), None);
    }

    #[test]
    fn the_main_of_a_harness_is_not_the_line_to_fix() {
        assert_eq!(stack("", &["callSingleTestFunction", "main main.cpp"], &[]).user_frame(), None);
    }

    #[test]
    fn a_python_line_is_preferred_to_an_address_but_not_to_a_native_line() {
        let script = ["/lib/pyopencl/array.py", "/src/app.py"];
        let through_extension = stack("", &["create", "_PyEval_EvalFrame", "main"], &script);
        assert_eq!((through_extension.place().as_str(), through_extension.frames.len()), ("app.py:2", 3));
        assert_eq!(stack("", &["create /src/ext.c", "_PyEval_EvalFrame"], &script).place(), "ext.c:1");
    }
}
