//! What the report makes of real programs: the line to fix, merging, tests, and runs that do not end well.

mod common;

use common::{CLSAN, Driver, Lab, Run, in_repo, text};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

fn lab() -> Lab {
    Lab::new(Driver::Icd(""))
}

/// The line of `tests/programs/report/FILE` that has `@TAG` in its comment.
fn line(file: &str, tag: &str) -> usize {
    let source = std::fs::read_to_string(in_repo("tests/programs/report").join(file)).unwrap();
    1 + source.lines().position(|line| line.contains(&format!("@{tag}"))).unwrap()
}

#[track_caller]
fn the<'a>(run: &'a Run, field: &str, value: &str) -> &'a Value {
    let found: Vec<_> = run.findings().iter().filter(|finding| finding[field] == value).collect();
    assert_eq!(found.len(), 1, "{field} = {value}:\n{}", run.stderr);
    found[0]
}

/// Each test with the objects that it leaked, sorted.
fn leaks_by_test(run: &Run) -> Vec<(&str, u64)> {
    let mut counts = std::collections::BTreeMap::new();
    for leak in run.findings().iter().filter(|finding| finding["rule"] == "leak") {
        *counts.entry(leak["test"].as_str().unwrap_or("none")).or_default() += leak["count"].as_u64().unwrap();
    }
    counts.into_iter().collect()
}

#[test]
fn the_text_report_tells_each_story_once_with_or_without_the_command() {
    let lab = lab();
    let (program, faults) = (lab.compile("report/faults.c", &[]), ["retained", "dangling", "50", "programs"]);
    let run = lab.run(&[], &program, &faults);
    insta::assert_snapshot!(run.stderr);
    assert_eq!(text(&lab.with_layer(&program, "").args(faults).output().unwrap().stderr), run.stderr);

    let dangling = the(&run, "rule", "dangling-kernel-arg");
    assert_eq!((&dangling["count"], &dangling["location"]["line"]), (&json!(3), &json!(line("faults.c", "dangling"))));
    assert_eq!(dangling["stack"].as_array().unwrap().last().unwrap()["function"], "main");
    assert_eq!(the(&run, "kind", "program")["message"], "leaked 2 programs, which keep context#2 alive");
    assert_eq!((run.status, &run.json["summary"]["skipped_calls"]), (Some(23), &json!(3)));
}

#[test]
fn a_clean_run_is_one_line_and_with_the_layer_alone_none() {
    let lab = lab();
    let program = lab.compile("report/faults.c", &[]);
    let summary = "clsan: summary: no errors or warnings; checked 1 context, 2 objects, 0 commands\n";
    assert_eq!(lab.run(&[], &program, &[]).stderr, summary);
    assert_eq!(text(&lab.with_layer(&program, "").output().unwrap().stderr), "");
}

#[test]
fn colour_is_for_terminals_unless_asked_for() {
    let lab = lab();
    lab.compile("report/faults.c", &[]);
    let on_a_terminal = |settings: &str| {
        let command = format!("env -u NO_COLOR TERM=xterm {settings} '{CLSAN}' run ./faults retained");
        let output = lab.command("script").args(["-qc", &command, "/dev/null"]).output().unwrap();
        assert!(text(&output.stdout).contains("leaked 1 buffer"), "the test needs `script` (Debian: bsdutils)");
        output.stdout.contains(&0x1b)
    };
    assert_eq!(["", "NO_COLOR=1", "CLSAN_OPTIONS=colour=never"].map(on_a_terminal), [true, false, false]);
    assert!(!lab.run(&[], "./faults", &["retained"]).stderr.contains('\x1b'));
    assert!(lab.run(&["--colour", "always"], "./faults", &["retained"]).stderr.contains('\x1b'));
}

#[test]
fn the_line_to_fix_is_outside_the_bindings() {
    for optimisation in ["-O0", "-O2"] {
        let lab = lab();
        let run = lab.run(&[], lab.compile("report/bindings.cpp", &[optimisation]), &[]);
        let place = |finding: &Value| (finding["location"]["function"].clone(), finding["location"]["line"].clone());
        let mut places: Vec<_> = run.findings().iter().map(place).collect();
        places.sort_by_key(|(_, line)| line.as_u64());
        let expected = ["leak", "scope", "global"].map(|tag| (json!("main"), json!(line("bindings.cpp", tag))));
        assert_eq!(places, expected, "{}", run.stderr);
        assert!(run.stderr.contains("wrapper frames)\n  --> main"), "{}", run.stderr);
    }
}

#[test]
fn bindings_are_known_by_name_without_debug_information() {
    let lab = lab();
    let run = lab.run(&[], lab.compile("report/bindings.cpp", &["-g0", "-O0"]), &[]);
    assert_eq!(run.findings().iter().map(|found| &found["location"]["function"]).collect::<Vec<_>>(), ["main"; 3]);
    assert!(run.stderr.contains("build with -g"));
}

#[test]
fn an_option_names_more_wrappers() {
    let lab = lab();
    let run = lab.run(&["--wrappers", "retain_*"], lab.compile("report/faults.c", &[]), &["retained"]);
    assert_eq!(the(&run, "rule", "leak")["location"]["function"], "main");
}

#[test]
fn equal_findings_of_many_processes_become_one() {
    let lab = lab();
    lab.compile("report/faults.c", &[]);
    let run = lab.run(&[], "sh", &["-c", "for i in 1 2 3 4 5 6; do ./faults dangling 10 & done; ./faults; wait"]);
    let extent = |rule| ["count", "processes"].map(|field| the(&run, "rule", rule)[field].clone());
    assert_eq!([extent("leak"), extent("dangling-kernel-arg")], [[60, 6], [18, 6]]);
    assert_eq!(run.stderr.matches("error[dangling-kernel-arg]").count(), 1);
    assert_eq!(run.json["summary"]["processes"], 7);
}

#[test]
fn a_finding_is_printed_while_the_program_still_runs() {
    let lab = lab();
    let mut command = lab.command(CLSAN);
    command.arg("run").arg(lab.compile("report/faults.c", &[])).args(["dangling", "wait"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().starts_with("clsan: error[dangling-kernel-arg]"));
    drop(child.stdin.take());
    assert!(lines.any(|line| line.unwrap().starts_with("clsan: summary: 1 error")));
    assert_eq!(child.wait().unwrap().code(), Some(23));
}

#[test]
fn a_killed_process_keeps_its_findings_and_gets_a_census_instead_of_leaks() {
    let lab = lab();
    lab.compile("report/faults.c", &[]);
    let run = lab.run(&[], "sh", &["-c", "./faults dangling 20 kill; true"]);
    assert_eq!(run.rules(), ["dangling-kernel-arg"]);
    assert_eq!(run.findings()[0]["count"], 3);
    let largest = &run.json["unfinished"][0]["census"][0];
    assert_eq!((&largest["count"], &largest["location"]["line"]), (&json!(20), &json!(line("faults.c", "events"))));
    assert!(run.stderr.contains("20 events"));
    assert_eq!(lab.run(&[], "sh", &["-c", "./faults kill; true"]).status, Some(24));
}

#[test]
fn a_hang_names_the_blocked_call_and_the_unset_user_event() {
    let lab = lab();
    let program = lab.compile("report/faults.c", &[]);
    // A longer limit is tried only if the machine was too busy to reach the hang.
    let mut runs = ["2", "10", "60"].into_iter().map(|seconds| lab.run(&["--timeout", seconds], &program, &["hang"]));
    let run = runs.find(|run| run.json["unfinished"][0]["threads"][0]["call"] == "clFinish").unwrap();
    let process = &run.json["unfinished"][0];
    assert_eq!(process["threads"][0]["location"]["line"], line("faults.c", "hang"));
    assert_eq!(process["unset_user_events"][0]["location"]["line"], line("faults.c", "gate"));
    assert!(run.stderr.contains("was in clFinish") && run.stderr.contains("never set"), "{}", run.stderr);
    assert_eq!((run.status, run.rules()), (Some(124), vec!["deadlock"]));
}

#[test]
fn conformance_sub_tests_are_named_on_worker_threads_too() {
    let lab = lab();
    let program = lab.compile("report/harness.c", &["-DRUNNER=callSingleTestFunction"]);
    let run = lab.run(&[], program, &[]);
    assert_eq!(
        leaks_by_test(&run),
        [("leaks_a_buffer", 1), ("leaks_on_a_worker", 1), ("leaks_too", 2), ("none", 1), ("retains_the_context", 1)]
    );
    assert_eq!(the(&run, "kind", "context")["location"]["line"], line("harness.c", "retain"));
    insta::assert_snapshot!(run.stderr[run.stderr.find("clsan: summary").unwrap()..]);
}

#[test]
fn an_option_names_the_runner_of_another_harness() {
    let lab = lab();
    let program = lab.compile("report/harness.c", &["-DRUNNER=run_one"]);
    assert_eq!(leaks_by_test(&lab.run(&[], &program, &[])), [("none", 6)]);
    assert!(leaks_by_test(&lab.run(&["--test-frame", "run_*"], &program, &[])).contains(&("test_leaks_too", 2)));
}

#[test]
fn google_tests_are_named() {
    let lab = lab();
    let run = lab.run(&[], lab.compile("report/google.cpp", &["-lgtest"]), &[]);
    let expected = [("Fixture.Leaks", 1), ("Plain.Leaks", 1), ("Sizes.Leak", 3), ("snake_suite.leaks_as_well", 1)];
    assert_eq!(leaks_by_test(&run), expected);
}

#[test]
fn pytest_findings_are_grouped_by_python_line_and_test() {
    let lab = Lab::new(Driver::Pocl);
    let python = in_repo("target/test-venv/bin/python");
    assert!(python.exists(), "the test needs tests/requirements.txt in target/test-venv; `make test` installs it");
    std::fs::copy(in_repo("tests/programs/report/test_pool.py"), lab.path("test_pool.py")).unwrap();
    let run = lab.run(&[], python, &["-m", "pytest", "-q", "test_pool.py"]);
    assert_eq!(leaks_by_test(&run), [("test_pool.py::test_leaks", 2)], "{}{}", run.stdout, run.stderr);
    let leak = the(&run, "rule", "leak");
    assert_eq!(leak["location"]["line"], line("test_pool.py", "leak"));
    assert!(leak["stack"].as_array().unwrap().iter().any(|frame| frame["function"] == "test_leaks"));
}
