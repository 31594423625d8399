//! A gate for a library with caches: lost or kept, baselines, generated suppressions, and what was checked.

mod common;

use common::{CLSAN, Driver, Lab, Run, text};
use serde_json::{Value, json};
use std::fs;

fn lab() -> Lab {
    let lab = Lab::new(Driver::Icd(""));
    lab.compile("report/caches.c", &["-O0"]);
    lab
}

fn run(lab: &Lab, flags: &str, steps: &str) -> Run {
    let flags: Vec<_> = flags.split_whitespace().chain(["--test-env", "TEST"]).collect();
    lab.run(&flags, "./caches", &steps.split_whitespace().collect::<Vec<_>>())
}

fn write_baseline(lab: &Lab, flags: &str, steps: &str) {
    fs::write(lab.path("old.json"), run(lab, flags, steps).json.to_string()).unwrap();
}

#[track_caller]
fn assert_statuses(lab: &Lab, flags: &str, expected: &[(&str, i32)]) {
    for &(steps, status) in expected {
        let run = run(lab, flags, steps);
        assert_eq!(run.status, Some(status), "{steps}:\n{}", run.stderr);
    }
}

fn field<'a>(run: &'a Run, name: &str) -> Vec<&'a Value> {
    run.findings().iter().map(|finding| &finding[name]).collect()
}

#[test]
fn lost_leaks_come_first_and_kept_ones_take_a_line() {
    let lab = lab();
    let both = run(&lab, "", "cache=9 blur");
    assert_eq!(field(&both, "reachable"), [false, true]);
    assert_eq!(field(&both, "kept_in"), [&json!(null), &json!("cache")]);
    assert!(field(&both, "handle").iter().all(|handle| handle.as_str().unwrap().starts_with("0x")));
    insta::assert_snapshot!(both.stderr);

    assert_statuses(&lab, "", &[("cache", 23)]);
    assert_statuses(&lab, "--leaks lost", &[("cache=9", 0), ("cache blur", 23), ("cache forget-cache", 23)]);
    let alone = |steps| lab.with_layer("./caches", "leaks=lost:exitcode=9").arg(steps).output().unwrap().status.code();
    assert_eq!([alone("cache"), alone("blur")], [Some(0), Some(9)]);
}

#[test]
fn a_line_that_is_lost_in_any_process_is_lost() {
    let run = lab().run(&["--leaks", "lost"], "sh", &["-c", "./caches cache forget-cache; ./caches cache"]);
    assert_eq!((run.status, field(&run, "reachable")), (Some(23), vec![&json!(false)]));
}

#[test]
fn a_baseline_knows_a_leak_under_another_test_or_other_parameters() {
    let lab = lab();
    write_baseline(&lab, "", "test:a[cpu] blur test:b cache");
    assert_statuses(
        &lab,
        "--baseline old.json",
        &[
            ("test:c cache", 0),
            ("test:c blur", 0),
            ("test:c sharpen", 0),
            ("test:a[gpu] blur test:a[fpga] blur", 0),
            ("test:a[cpu] blur test:c blur", 23),
            ("test:a[cpu] blur sharpen", 23),
        ],
    );
}

#[test]
fn a_clear_rise_is_new() {
    let lab = lab();
    write_baseline(&lab, "", "blur sharpen=100 cache=2");
    let rises = [("blur=2 sharpen=120", 0), ("blur=1001", 23), ("sharpen=200", 23), ("size=1000000 blur", 23)];
    assert_statuses(&lab, "--baseline old.json", &rises);
    assert!(run(&lab, "--baseline old.json", "blur=1001").stderr.contains("the baseline has 1 buffer (64 B)"));
    // More processes that each leak as before.
    let many =
        lab.run(&["--baseline", "old.json"], "sh", &["-c", "for i in 1 2 3 4 5 6; do ./caches blur cache=2; done"]);
    assert_eq!(many.status, Some(0), "{}", many.stderr);
}

#[test]
fn one_lost_object_does_not_excuse_the_loss_of_a_whole_cache() {
    let lab = lab();
    let first = run(&lab, "", "cache forget-cache cache=60");
    assert!(first.stderr.contains("no longer had 1 of the 61 handles"), "{}", first.stderr);
    write_baseline(&lab, "", "cache forget-cache cache=60");
    assert_statuses(
        &lab,
        "--baseline old.json",
        &[("cache=2 forget-cache cache=60", 0), ("cache=61 forget-cache", 23)],
    );
}

#[test]
fn kept_objects_are_compared_as_totals_even_if_they_are_notes() {
    let lab = lab();
    for leaks in ["all", "lost"] {
        write_baseline(&lab, &format!("--leaks {leaks}"), "test:a cache=2");
        let flags = format!("--baseline old.json --leaks {leaks}");
        let spread = "test:b cache=3 test:c cache=3 test:d cache=3";
        assert_statuses(
            &lab,
            &flags,
            &[
                ("test:b cache test:c cache=2", 0),
                (spread, 23),
                ("size=9000000 cache", 23),
                ("test:a cache=2 forget-cache", 23),
            ],
        );
        let risen = run(&lab, &flags, "test:a cache=2 test:b cache=50");
        assert_eq!((risen.status, field(&risen, "in_baseline")), (Some(23), vec![&json!(false), &json!(true)]));
        assert!(risen.stderr.contains("had 52 buffers (3.2 KiB) at its end, against 2 buffers"), "{}", risen.stderr);
    }
}

#[test]
fn a_baseline_without_totals_is_judged_by_test_and_not_by_count() {
    let lab = lab();
    let mut old = run(&lab, "", "test:a blur cache").json;
    old.as_object_mut().unwrap().remove("kept");
    fs::write(lab.path("old.json"), old.to_string()).unwrap();
    assert_statuses(
        &lab,
        "--baseline old.json",
        &[("test:a blur=1001 cache=50", 0), ("test:b blur", 23), ("test:b cache", 23)],
    );
}

#[test]
fn a_generated_suppression_hides_one_thing() {
    let lab = lab();
    run(&lab, "--gen-suppressions known.supp", "test:a[cpu] blur=2 cache");
    insta::assert_snapshot!(fs::read_to_string(lab.path("known.supp")).unwrap());
    assert_statuses(
        &lab,
        "--suppressions known.supp",
        &[
            ("test:a[gpu] blur=2 test:b cache=3", 0),
            ("test:a[cpu] sharpen", 23),
            ("test:b blur", 23),
            ("test:a[cpu] blur=50", 23),
            ("test:a[cpu] cache=50", 23),
            ("test:a[cpu] cache forget-cache", 23),
        ],
    );
    let more = run(&lab, "--suppressions known.supp", "test:a[cpu] blur=50").stderr;
    assert!(more.contains("of the suppression file allows 3 buffers"), "{more}");
}

#[test]
fn the_callers_of_one_helper_are_told_apart() {
    let lab = lab();
    for steps in ["blur=3 sharpen=2", "blur=3 sharpen=2 _exit"] {
        let said = run(&lab, "", steps).stderr;
        let row = |count| said.lines().find(|line| line.contains(count) && line.contains(", from ")).expect(&said);
        assert!(row("3 buffers").ends_with("caches.c:13, from caches.c:25"), "{said}");
        assert!(row("2 buffers").ends_with("caches.c:13, from caches.c:26"), "{said}");
    }
}

#[test]
fn workers_that_do_not_finish_can_be_accepted_and_are_still_watched() {
    let lab = lab();
    let refused = run(&lab, "", "cache _exit");
    assert_eq!((refused.status, refused.stderr.contains("--allow-unfinished")), (Some(24), true));

    write_baseline(&lab, "--allow-unfinished", "cache _exit");
    assert_statuses(&lab, "--allow-unfinished", &[("cache=50 _exit", 0), ("cache", 23)]);
    assert_statuses(&lab, "--allow-unfinished --baseline old.json", &[("cache=2 _exit", 0), ("blur=50 _exit", 23)]);

    lab.compile("report/faults.c", &[]);
    let faulty = lab.run(&["--allow-unfinished"], "sh", &["-c", "./faults dangling kill; true"]);
    assert_eq!((faulty.status, faulty.rules()), (Some(23), vec!["dangling-kernel-arg"]));
    let crashed = lab.run(&["--allow-unfinished"], "./faults", &["kill"]);
    assert!(crashed.stderr.contains("census"), "{}", crashed.stderr);
}

#[test]
fn a_leak_names_its_kernels() {
    let lab = lab();
    let leak = |kind: &str, labels: &[&str]| {
        json!({ "leak": {
            "kind": kind, "site": 1, "count": 2, "bytes": 0, "names": [], "retains": [], "releases": [], "labels": labels,
            "keeps_alive": [], "witnesses": [], "surroundings": { "nodes": [], "edges": [] },
        } })
    };
    let lines = [
        json!({ "header": { "format": "clsan-record", "version": 1, "pid": 1, "command": [], "started_millis": 0, "audit_driver": false } }),
        json!({ "site": { "id": 1, "call": "clEnqueueTask", "frames": [] } }),
        leak("kernel", &["blur", "sharpen"]),
        leak("event", &["blur"]),
        json!("end"),
    ];
    fs::write(lab.path("1.clsan"), lines.map(|line| format!("{line}\n")).concat()).unwrap();
    let said = text(&lab.command(CLSAN).args(["report", "1.clsan"]).output().unwrap().stderr);
    assert!(said.contains(r#"leaked 2 kernels "blur" and "sharpen""#), "{said}");
    assert!(said.contains(r#"leaked 2 events of clEnqueueTask "blur""#), "{said}");
}
