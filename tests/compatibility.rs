//! Files that release 0.1.0 wrote work as they did. They are in `fixtures/release-0.1.0`; never write them again.

mod common;

use common::{CLSAN, Driver, Lab, Run, in_repo};
use serde_json::{Value, json};

/// What the baseline and the suppressions are of.
const SUITE: &str = "./faults dangling retained 10; ./harness";

fn fixture(name: &str) -> String {
    in_repo("tests/fixtures/release-0.1.0").join(name).to_str().unwrap().to_owned()
}

fn lab() -> Lab {
    let lab = Lab::new(Driver::Icd(""));
    lab.compile("report/faults.c", &["-O0"]);
    lab.compile("report/harness.c", &["-O0", "-DRUNNER=callSingleTestFunction"]);
    lab
}

fn clsan(lab: &Lab, arguments: &[&str]) -> Run {
    lab.finished(lab.command(CLSAN).args(arguments).args(["--json", "report.json"]).output().unwrap())
}

/// Fields may have been added, and sentences reworded.
#[track_caller]
fn assert_extends(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => {
            for (name, then) in fields.iter().filter(|(name, _)| !["message", "help"].contains(&name.as_str())) {
                let path = format!("{path}.{name}");
                assert_extends(now.get(name).unwrap_or_else(|| panic!("{path} is gone")), then, &path);
            }
        }
        Value::Array(elements) => {
            assert_eq!(now.as_array().map(Vec::len), Some(elements.len()), "{path}");
            elements.iter().enumerate().for_each(|(at, then)| assert_extends(&now[at], then, &format!("{path}[{at}]")));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn its_records_give_the_report_that_it_made_of_them() {
    let then: Value = serde_json::from_slice(&std::fs::read(fixture("records.json")).unwrap()).unwrap();
    let now = clsan(&Lab::new(Driver::Icd("")), &["report", &fixture("records")]);
    assert_eq!((now.status, now.findings().len()), (Some(23), 4));
    assert_extends(&now.json, &then, "report");
    assert_eq!(now.json["summary"]["checked"], Value::Null);
}

#[test]
fn its_baseline_excuses_what_it_did_and_no_more() {
    let (lab, baseline) = (lab(), fixture("baseline.json"));
    let run = |script: &str| lab.run(&["--baseline", &baseline], "sh", &["-c", script]);
    let same = run(SUITE);
    assert_eq!((same.status, &same.json["summary"]["errors"]), (Some(0), &json!(0)), "{}", same.stderr);
    assert_eq!(same.findings().len(), 8);
    // It did not compare counts.
    assert_eq!(run("./faults 1000").status, Some(0));
    assert_eq!(run("./faults 10 programs").status, Some(23));
}

#[test]
fn its_suppressions_hide_what_they_did_and_no_more() {
    let lab = lab();
    let run = |file, script: &str| lab.run(&["--suppressions", &fixture(file)], "sh", &["-c", script]);
    let generated = run("generated.supp", SUITE);
    generated.assert_clean();
    assert_eq!(generated.json["unused_suppressions"], json!([]));
    assert_eq!(run("generated.supp", "./faults 1000 programs").findings()[0]["kind"], "program");

    let written = run("written.supp", SUITE);
    let mut left: Vec<_> = written.findings().iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
    left.sort_unstable();
    assert_eq!(left, ["context", "sampler"]);
    assert_eq!(written.json["unused_suppressions"], json!([{ "line": 6, "text": "driver-*:*" }]));
}

#[test]
fn its_baseline_of_a_driver_excuses_the_old_failure_only() {
    let check = |faults| {
        let probes = "parent-queries,user-event-set-once";
        let arguments = ["driver-check", "--probe", probes, "--baseline", &fixture("driver-check.json")];
        let run = clsan(&Lab::new(Driver::Icd(faults)), &arguments);
        let known = run.json["probes"].as_array().unwrap().iter().filter(|probe| probe["known"] == true).count();
        (run.status, known)
    };
    assert_eq!([check("wrong-parent"), check("wrong-parent,accepts-second-status")], [(Some(0), 1), (Some(23), 1)]);
}
