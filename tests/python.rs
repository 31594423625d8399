//! pyopencl programs: findings name Python lines and pytest's tests.

mod common;

use common::{Driver, Lab, Run, in_repo};
use serde_json::Value;

/// Runs Python with `arguments` and then a copy of the script `name`.
fn python(lab: &Lab, arguments: &[&str], name: &str) -> Run {
    let python = in_repo("target/test-venv/bin/python");
    assert!(python.exists(), "the tests need pyopencl and pytest in target/test-venv; `make test` installs them");
    std::fs::copy(in_repo("tests/programs/stacks").join(name), lab.path(name)).unwrap();
    lab.run(&[], python, &[arguments, &[name]].concat())
}

/// The word after `at:` on the frame's line, or else its file and line.
fn mark(frame: &Value) -> String {
    let (file, line) = (frame["file"].as_str().unwrap_or("?"), frame["line"].as_u64().unwrap_or(1));
    let source = std::fs::read_to_string(file).unwrap_or_default();
    let marked = source.lines().nth(line as usize - 1).and_then(|line| line.split_once("at: "));
    marked.map_or_else(|| format!("{file}:{line}"), |(_, mark)| mark.to_owned())
}

fn leaks(run: &Run, kind: &str, describe: impl Fn(&Value) -> String) -> Vec<String> {
    let leaks = run.findings().iter().filter(|finding| finding["rule"] == "leak" && finding["kind"] == kind);
    let mut leaks: Vec<_> = leaks.map(|leak| format!("{} x{}", describe(leak), leak["count"])).collect();
    leaks.sort();
    leaks
}

fn location(finding: &Value) -> String {
    mark(&finding["location"])
}

#[test]
fn leaks_are_grouped_by_the_users_python_line_with_or_without_the_gil() {
    let lab = Lab::new(Driver::Pocl);
    let run = python(&lab, &[], "leaks.py");
    assert_eq!(run.status, Some(23), "{}", run.stderr);
    let expected = ["<made up>:1 x1", "<made up>:2 x1", "<made up>:3 x1", "<made up>:4 x1", "three x3", "two x2"];
    assert_eq!(leaks(&run, "buffer", location), expected, "{}", run.stderr);
    assert_eq!(leaks(&run, "event", location), ["read x1"], "{}", run.stderr);

    let three = run.findings().iter().find(|finding| location(finding) == "three").unwrap();
    let stack = three["stack"].as_array().unwrap();
    assert_eq!(three["location"]["function"], "größe");
    assert!(stack.iter().any(|frame| mark(frame) == "caller"), "{stack:?}");
    assert!(!stack.iter().any(|frame| frame["module"].as_str().unwrap().starts_with("libOpenCL")), "{stack:?}");
}

#[test]
fn lines_are_still_read_while_the_interpreter_shuts_down() {
    let lab = Lab::new(Driver::Pocl);
    let run = python(&lab, &[], "shutdown.py");
    assert_eq!((run.status, run.stdout.as_str()), (Some(23), "finalized\n"), "{}", run.stderr);
    assert!(leaks(&run, "buffer", location).contains(&"finalizer x1".to_owned()), "{}", run.stderr);
}

#[test]
fn pytest_names_the_test() {
    let lab = Lab::new(Driver::Pocl);
    let run = python(&lab, &["-m", "pytest", "-q"], "test_leaks.py");
    assert!(run.stdout.contains("3 passed"), "{}", run.stdout);
    let expected = ["leak in test_leaks.py::test_buffers[1] x1", "leak in test_leaks.py::test_buffers[2] x2"];
    let describe = |leak: &Value| format!("{} in {}", location(leak), leak["test"].as_str().unwrap_or("none"));
    assert_eq!(leaks(&run, "buffer", describe), expected, "{}", run.stderr);
}

/// It needs no package, so it also runs on an emulated processor.
#[test]
fn a_script_on_ctypes_has_its_lines() {
    let python = common::emulated().map_or("python3".into(), |folder| folder.join("system/usr/bin/python3"));
    let script = in_repo("tests/programs/stacks/plain.py");
    let run = Lab::new(Driver::Icd("")).run(&[], python, &[script.to_str().unwrap()]);
    assert_eq!(leaks(&run, "context", location), ["context x3"], "{}", run.stderr);
    assert_eq!(mark(run.findings()[0]["stack"].as_array().unwrap().last().unwrap()), "caller");
}
