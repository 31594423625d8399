//! `clsan driver-fuzz`, on the test driver.

mod common;

use common::{CLSAN, Driver, Lab, Run, text};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// A switch of the test driver, and a part of the name of the fault that it must cause.
const FAULTS: &[(&str, &str)] = &[
    ("early-destruction", "destroyed-early"),
    ("list-overrides-barrier", "-with-list"),
    ("finish-skips-flushed", "flush"),
    ("leaks-after=map", "never-destroyed--map"),
    ("aborts-in-callback", "release-in-callback"),
    ("deadlocks-on-flush-in-callback", "flush-in-callback"),
];

fn fuzz(lab: &Lab, flags: &[&str]) -> Run {
    let mut command = lab.command(CLSAN);
    lab.finished(command.args(["driver-fuzz", "--out", "out", "--json", "report.json"]).args(flags).output().unwrap())
}

fn search(lab: &Lab, programs: &str, flags: &[&str]) -> Run {
    fuzz(lab, &[&["--seed", "1", "--programs", programs, "--jobs", "2"], flags].concat())
}

/// Presses Ctrl-C once a fault with `word` in its name is found.
fn search_until(lab: &Lab, word: &str) -> Run {
    let mut command = lab.command(CLSAN);
    command.args(["driver-fuzz", "--seed", "1", "--programs", "3000", "--jobs", "1"]);
    command.args(["--out", "out", "--json", "report.json"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("clsan: found") && line.contains(word)), "no fault is named {word}");
    // `timeout` would send the signal twice, and the second ends the command at once.
    let command = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id())).unwrap();
    // SAFETY: it is the child of our own child.
    unsafe { libc::kill(command.trim().parse().unwrap(), libc::SIGINT) };
    lab.finished(child.wait_with_output().unwrap())
}

fn faults(run: &Run) -> &[Value] {
    run.json["faults"].as_array().unwrap()
}

/// The exit status of a fault's C program on the faulty driver, and on a healthy one.
fn run_c_program(lab: &Lab, fault: &Value) -> [Option<i32>; 2] {
    let file = lab.path(fault["file"].as_str().unwrap());
    assert!(std::fs::read_to_string(&file).unwrap().lines().count() <= 80, "{fault}");
    let built = lab.command("cc").arg(file).args(["-Werror", "-o", "fault", "-lOpenCL", "-pthread"]).output().unwrap();
    assert!(built.status.success(), "{}", text(&built.stderr));
    let healthy = lab.command("./fault").env("CLSAN_ICD", "").output().unwrap();
    [lab.command("./fault").output().unwrap().status.code(), healthy.status.code()]
}

#[test]
fn each_fault_is_found_and_kept_and_its_program_fails_only_where_the_fault_is() {
    std::thread::scope(|scope| {
        for &(switch, word) in FAULTS {
            scope.spawn(move || {
                let lab = Lab::new(Driver::Icd(switch));
                let run = search_until(&lab, word);
                let files = std::fs::read_dir(lab.path("out")).unwrap().count();
                assert_eq!((run.status, files), (Some(23), faults(&run).len()), "{switch}:\n{}", run.stdout);
                let fault = &faults(&run)[0];
                let [faulty, healthy] = run_c_program(&lab, fault);
                assert!(![Some(0), Some(77)].contains(&faulty), "{fault}");
                assert_eq!(healthy, Some(0), "{fault}");
            });
        }
    });
}

#[test]
fn a_healthy_driver_has_no_fault() {
    for switches in ["", "counts-children,reuse-addresses,threaded-callbacks"] {
        let lab = Lab::new(Driver::Icd(switches));
        let run = search(&lab, "300", &[]);
        assert_eq!((run.status, &run.json["devices"][0]["programs"]), (Some(0), &300.into()), "{}", run.stdout);
        assert!(faults(&run).is_empty() && !lab.path("out").exists());
    }
}

#[test]
fn many_failures_of_one_fault_are_reported_once_and_its_command_repeats_it() {
    let lab = Lab::new(Driver::Icd("destructors-in-order"));
    let run = search(&lab, "120", &["--junit", "report.xml"]);
    let of_buffers: Vec<_> =
        faults(&run).iter().filter(|fault| fault["needs"] == Value::from(["destructor"])).collect();
    assert!(of_buffers.len() == 1 && faults(&run).len() <= 2, "{}", run.stdout);

    let count = "import xml.etree.ElementTree as tree; print(len(tree.parse('report.xml').findall('*/*/failure')))";
    let counted = text(&lab.command("python3").args(["-c", count]).output().unwrap().stdout);
    assert_eq!(counted.trim(), faults(&run).len().to_string());

    let script = format!(r#"clsan() {{ "$0" "$@"; }}; {} --json -"#, of_buffers[0]["rerun"].as_str().unwrap());
    let again = lab.command("sh").args(["-c", &script, CLSAN]).output().unwrap();
    let report: Value = serde_json::from_slice(&again.stdout).unwrap();
    assert_eq!((again.status.code(), &report["faults"][0]["id"]), (Some(23), &of_buffers[0]["id"]));
}

#[test]
fn a_baseline_excuses_old_faults_only() {
    let old = fuzz(&Lab::new(Driver::Icd("accepts-second-status")), &["--replay", "refused.3"]).json.to_string();
    let against_old = |switches| {
        let lab = Lab::new(Driver::Icd(switches));
        std::fs::write(lab.path("report.json"), format!("\u{feff}{old}\r\n")).unwrap();
        search(&lab, "40", &["--baseline", "report.json"])
    };
    let same = against_old("accepts-second-status");
    assert_eq!((same.status, &faults(&same)[0]["known"]), (Some(0), &Value::Bool(true)), "{}", same.stdout);
    let changed = against_old("incomplete-event");
    assert_eq!(changed.status, Some(23));
    assert!(
        changed.stdout.contains("no longer seen since the baseline: not-refused--second-status"),
        "{}",
        changed.stdout
    );
}

#[test]
fn a_search_that_could_run_too_few_programs_is_not_clean() {
    let run = search(&Lab::new(Driver::Icd("memory-limit=1")), "10", &[]);
    assert!(run.status == Some(24) && run.stdout.contains("NOT CHECKED"), "{}", run.stdout);
}

#[test]
fn bad_input_is_named() {
    let lab = Lab::new(Driver::Icd(""));
    std::fs::write(lab.path("other.json"), r#"{"schema": 1, "probes": []}"#).unwrap();
    for (flags, expected) in [
        (&["--replay", "fill,nonsense"][..], "\"nonsense\" is not a step"),
        (&["--replay", "bug"], "has a bug on purpose"),
        (&["--baseline", "other.json"], "other.json is not a JSON report of driver-fuzz"),
        (&["--json", "same", "--junit", "same"], "both name same"),
        (&["--json", "missing/report.json"], "cannot write missing/report.json"),
        (&["--out", "other.json/out"], "cannot write in other.json/out"),
    ] {
        let output = lab.command(CLSAN).arg("driver-fuzz").args(flags).output().unwrap();
        let message = text(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(expected), "{flags:?}: {message}");
    }
}
