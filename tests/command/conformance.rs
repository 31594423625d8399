//! A run of many suites: their names and verdicts, a time limit for each, and crashes.

use crate::*;
use common::Run;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// With the suite under two names.
fn lab() -> Lab {
    let lab = crate::lab();
    let suite = lab.compile("command/suite.c", &["-O0", "-w"]);
    for name in ["test_api", "test_basic"] {
        fs::copy(&suite, lab.path(name)).unwrap();
    }
    lab
}

fn run(lab: &Lab, flags: &str, script: &str) -> Run {
    let script = format!("ulimit -c 0; {script}; true");
    lab.run(&flags.split_whitespace().collect::<Vec<_>>(), "sh", &["-c", &script])
}

fn line(tag: &str) -> usize {
    let source = fs::read_to_string(common::in_repo("tests/programs/command/suite.c")).unwrap();
    source.lines().position(|line| line.contains(&format!("@{tag} "))).unwrap() + 1
}

/// Each case of `report.xml` as its class, its name and the element inside it.
fn cases(lab: &Lab) -> Vec<String> {
    let script = "import xml.etree.ElementTree as tree\n\
        suite = tree.parse('report.xml').find('testsuite')\n\
        for total, tag in dict(tests='testcase', failures='failure', errors='error', skipped='skipped').items():\n \
        assert int(suite.get(total)) == len(list(suite.iter(tag)))\n\
        for case in suite.iter('testcase'): print(case.get('classname'), case.get('name'), *(e.tag for e in case))";
    expect(0, lab.command("python3").args(["-c", script])).stdout.lines().map(str::to_owned).collect()
}

fn functions(stack: &Value) -> Vec<&str> {
    let own = stack.as_array().unwrap().iter().filter(|frame| frame["module"] == "test_api");
    own.map(|frame| frame["function"].as_str().unwrap()).collect()
}

#[test]
fn each_sub_test_shows_its_suite_and_verdict_beside_its_findings() {
    let lab = lab();
    let script = "./test_api clean leaks fails & ./test_basic skips leaks_and_fails; wait; ./test_basic crashes";
    let run = run(&lab, "--cts --junit report.xml --record kept", script);
    let summary = |stderr: &str| stderr[stderr.find("clsan: summary").unwrap()..].to_owned();
    insta::assert_snapshot!(summary(&run.stderr));
    assert_has(&run.stderr, "(test_api clean leaks fails) has ended; 2 passed, 1 failed; 1 error\n");
    let expected = [
        "clsan.test_api clean",
        "clsan.test_api fails failure",
        "clsan.test_api leaks failure",
        "clsan.test_basic crashes error",
        "clsan.test_basic leaks_and_fails failure",
        "clsan.test_basic skips skipped",
        "clsan checking is complete error",
    ];
    assert_eq!(cases(&lab), expected);
    let failed = run.findings().iter().find(|finding| finding["verdict"] == "fail").unwrap();
    assert_eq!((&failed["test"], &failed["programs"]), (&json!("leaks_and_fails"), &json!(["test_basic"])));
    assert_eq!(summary(&expect(23, &mut clsan(&lab, &["report", "kept"])).stderr), summary(&run.stderr));
    assert!(names_in(&lab.path("kept")).iter().all(|name| !name.ends_with("results")));
}

#[test]
fn the_users_own_results_file_is_read_and_left_and_never_taken_for_another_runs() {
    let lab = lab();
    let script = "export CL_CONFORMANCE_RESULTS_FILENAME=r.json; ./test_api fails; ./test_api; ./test_basic clean";
    let run = run(&lab, "", script);
    let suites = run.json["suites"].as_array().unwrap().iter().map(|suite| json!([suite["name"], suite["verdicts"]]));
    let mut suites: Vec<_> = suites.map(|suite| suite.to_string()).collect();
    suites.sort();
    assert_eq!(suites, [r#"["test_api",{"fails":"fail"}]"#, r#"["test_basic",{"clean":"pass"}]"#]);
    assert_has(&fs::read_to_string(lab.path("r.json")).unwrap(), "test_basic");
    run.assert_clean();
}

#[test]
fn junit_lists_the_tests_without_findings_even_without_verdicts() {
    let lab = lab();
    run(&lab, "--junit report.xml", "./test_api clean leaks");
    assert_eq!(cases(&lab), ["clsan.test_api clean", "clsan.test_api leaks failure", "clsan checking is complete"]);
}

#[test]
fn a_suite_is_reported_as_it_ends_and_only_once() {
    let lab = lab();
    let script = "ulimit -c 0; ./test_api leaks; ./test_api crashes; ./test_basic waits_for_input";
    let mut command = clsan(&lab, &["run", "sh", "-c", script]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let early = ["error[leak]", "has ended; 1 error", "did not finish; its last OpenCL call was in test crashes"];
    for part in early {
        assert!(lines.any(|line| line.contains(part)), "{part}");
    }
    drop(child.stdin.take());
    let rest = lines.collect::<Vec<_>>().join("\n");
    assert!(early.iter().all(|part| !rest.contains(part)), "{rest}");
    assert_eq!(child.wait().unwrap().code(), Some(23));
}

#[test]
fn a_process_past_its_time_is_ended_with_its_children_and_the_run_goes_on() {
    let lab = lab();
    // A busy machine may need longer.
    let runs = ["1", "8", "60"].into_iter().map(|limit| {
        run(&lab, &format!("--allow-unfinished --process-timeout {limit}"), "./test_api hangs; ./test_basic leaks")
    });
    let is_in_time = |run: &Run| run.rules().contains(&"leak") && run.stderr.contains("was in clWaitForEvents");
    let run = runs.into_iter().find(is_in_time).unwrap();
    assert_has(&run.json["incomplete"].to_string(), "(test_api hangs) was stopped at its time limit in test hangs");
    assert!(!Path::new("/proc").join(fs::read_to_string(lab.path("child")).unwrap().trim()).exists());
    assert_eq!(lab.run(&["--process-timeout", "0.5"], "./test_api", &["hangs"]).status, Some(124));
}

#[test]
fn a_crash_outside_any_call_names_the_test_and_each_threads_last_call() {
    let lab = lab();
    let crashed = lab.run(&[], "sh", &["-c", "ulimit -c 0; exec ./test_api clean crashes"]);
    let process = &crashed.json["unfinished"][0];
    let last = &process["last_calls"][0];
    assert_eq!((&process["test"], &last["call"]), (&json!("crashes"), &json!("clGetMemObjectInfo")));
    assert_eq!((&last["location"], &last["after"]["location"]["line"]), (&Value::Null, &json!(line("last"))));
    assert_has(&crashed.stderr, "had last called clGetMemObjectInfo, after clCreateBuffer in test crashes");
    assert_has(&crashed.stderr, "signal 11 (Segmentation fault); --crash-stack shows where");

    let process = &run(&lab, "", "./test_api crashes_on_a_worker").json["unfinished"][0];
    let worker = process["last_calls"].as_array().unwrap().iter().find(|last| last["thread"] != process["pid"]);
    assert_eq!(worker.unwrap()["location"]["line"], line("worker"));
    assert_eq!(process["test"], "crashes_on_a_worker");
}

#[test]
fn a_traced_process_gives_the_stack_of_its_crash() {
    let lab = lab();
    let untraced = run(&lab, "--crash-stack", "./test_api recovers clean");
    if untraced.stderr.contains("cannot trace process") {
        return eprintln!("skipped: this machine forbids ptrace");
    }
    untraced.assert_clean();
    assert_eq!(run(&lab, "--crash-stack --allow-unfinished", "./test_api crashes; true").status, Some(24));
    for (test, signal, innermost, tag) in [
        ("crashes", libc::SIGSEGV, &["compare", "test_crashes"][..], "crash"),
        ("crashes_on_a_worker", libc::SIGSEGV, &["compare", "work"], "crash"),
        ("calls_nothing", libc::SIGSEGV, &["test_calls_nothing"], "null"),
        ("aborts_in_a_handler", libc::SIGABRT, &["compare", "test_aborts_in_a_handler"], "crash"),
    ] {
        let run = run(&lab, "--crash-stack", &format!("./test_api recovers {test}; echo $?"));
        let (process, crash) = (&run.json["unfinished"][0], &run.json["unfinished"][0]["crash"]);
        assert_eq!(run.stdout, format!("{}\n", 128 + signal));
        assert_eq!((&crash["signal"], &process["test"]), (&json!(signal), &json!(test)), "{}", run.stderr);
        assert!(functions(&crash["stack"]).starts_with(innermost), "{}", run.stderr);
        assert_has(&run.stderr, &format!("suite.c:{}\n", line(tag)));
        assert!(!run.stderr.contains("wrapper frame"), "{}", run.stderr);
    }
}
