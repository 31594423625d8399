//! `clsan driver-check`, on the test driver and on PoCL.

mod common;

use common::{CLSAN, Driver, Lab, Run, icd_library, in_repo, text};
use serde_json::Value;
use std::collections::BTreeSet;

/// A switch of the test driver, the verdict that it must cause, and on which probes.
const FAULTS: &[(&str, &str, &str)] = &[
    ("handle-with-error", "fail", "failed-create-returns-null"),
    ("duplicate-handle", "fail", "handles-are-distinct"),
    ("accepts-null", "fail", "null-handle-refused"),
    ("low-count", "fail", "count-covers-references"),
    ("counts-root-device", "fail", "root-device-count"),
    ("racy-counts", "fail", "concurrent-retain-release"),
    ("wrong-parent", "fail", "parent-queries"),
    ("shallow-clone", "fail", "clone-is-independent"),
    ("second-default-queue", "fail", "default-queue-is-shared"),
    ("rebuilds-under-kernels", "fail", "build-refused-under-kernels"),
    ("early-destruction", "fail", "buffer-outlives-pending-command,buffer-outlives-pending-launch"),
    ("early-destruction", "fail", "buffer-outlives-sub-buffer,image-buffer-outlives-pending-launch"),
    ("early-context-destruction", "fail", "context-outlives-children"),
    ("retains-kernel-args", "fail", "kernel-arg-not-retained"),
    ("destructors-in-order", "fail", "buffer-destructor-order,context-destructor-order"),
    ("repeated-callback", "fail", "buffer-destructor-order,context-destructor-order,callback-runs-once"),
    ("orphans-children", "fail", "kernel-outlives-program,sub-buffer-outlives-parent"),
    ("orphans-children", "fail", "children-outlive-context,queue-outlives-sub-device"),
    ("cancels-on-release", "fail", "launch-outlives-kernel,launch-outlives-sampler,command-outlives-events"),
    ("cancels-on-release", "fail", "replay-outlives-command-buffer,commands-outlive-semaphore"),
    ("release-does-not-flush", "fail", "queue-release-flushes"),
    ("only-last-release-flushes", "fail", "every-queue-release-flushes"),
    ("late-arguments", "fail", "arguments-fixed-at-enqueue"),
    ("borrows-host-data", "fail", "host-data-reusable"),
    ("incomplete-event", "fail", "complete-after-wait,complete-after-blocking-read,complete-after-blocking-write"),
    ("event-with-error", "fail", "failed-enqueue-yields-no-event"),
    ("runs-after-error", "fail", "error-aborts-waiters"),
    ("accepts-second-status", "fail", "user-event-set-once"),
    ("skips-error-callbacks", "fail", "callback-on-error-status"),
    ("hides-error-status", "fail", "callback-on-error-status"),
    ("skips-released-callbacks", "fail", "callback-after-release"),
    ("skips-late-callbacks", "fail", "callback-on-finished-event"),
    ("aborts-in-callback", "crash", "callback-releases-own-event"),
    ("early-free", "fail", "svm-free-waits,usm-blocking-free-waits"),
    ("finish-skips-flushed", "fail", "finish-waits-after-flush"),
    ("list-overrides-barrier", "fail", "barrier-follows-barrier,marker-follows-barrier"),
    ("passes-current-status", "fail", "running-callback-on-user-event,late-callback-gets-its-status"),
    ("early-destruction", "fail", "relatives-released-under-launch"),
    ("orphans-children", "fail", "buffer-outlives-sub-device,migration-outlives-context"),
    ("incomplete-event", "fail", "earlier-commands-complete,callback-queries-own-event"),
    ("early-free", "fail", "usm-blocking-free-covers-offset"),
    ("leaks-after=fill", "fail", "two-sub-devices-released"),
    ("leaks-after=map", "fail", "unmap-follows-pending-map"),
    ("queue-release-drops-callbacks", "fail", "callback-outlives-queue"),
    ("deadlocks-on-flush-in-callback", "hang", "callback-flushes-queue"),
    ("hangs-after-unset-event", "hang", "unset-user-event-released"),
    ("lists-root-device", "fail", "context-lists-sub-device"),
    ("leaks-with-sub-buffer", "fail", "no-leak-after-sub-buffer"),
    ("leaks-after=svm-free", "fail", "no-leak-after-svm-free"),
    ("leaks-after=read", "fail", "no-leak-after-read"),
    ("leaks-after=write", "fail", "no-leak-after-write"),
    ("leaks-after=copy", "fail", "no-leak-after-copy"),
    ("leaks-after=rect", "fail", "no-leak-after-rect"),
    ("leaks-after=fill", "fail", "no-leak-after-fill"),
    ("leaks-after=map", "fail", "no-leak-after-map"),
    ("leaks-after=migrate", "fail", "no-leak-after-migrate"),
    ("leaks-after=launch", "fail", "no-leak-after-launch,buffer-released-after-user-event"),
    ("leaks-after=image", "fail", "no-leak-after-image"),
    ("leaks-after=marker", "fail", "no-leak-after-marker"),
    ("leaks-after=svm", "fail", "no-leak-after-svm"),
    ("leaks-after=usm", "fail", "no-leak-after-usm"),
    ("leaks-after=command-buffer", "fail", "no-leak-after-command-buffer"),
    ("leaks-memory", "fail", "memory-stays-flat"),
];

const FIXED_IDS: &str =
    "kernel-arg-not-retained,buffer-outlives-pending-command,callback-on-error-status,failed-create-returns-null";

fn check(lab: &Lab, flags: &[&str]) -> Run {
    lab.finished(lab.command(CLSAN).args(["driver-check", "--json", "report.json"]).args(flags).output().unwrap())
}

fn on_icd(switches: &'static str, flags: &[&str]) -> Run {
    check(&Lab::new(Driver::Icd(switches)), flags)
}

fn probes(run: &Run) -> &[Value] {
    run.json["probes"].as_array().unwrap()
}

fn with_verdict<'a>(run: &'a Run, verdict: &str) -> BTreeSet<&'a str> {
    let matching = probes(run).iter().filter(|probe| probe["verdict"] == verdict);
    matching.map(|probe| probe["id"].as_str().unwrap()).collect()
}

fn profile(run: &Run) -> Vec<&str> {
    let traits = probes(run).iter().filter(|probe| probe["verdict"] == "info");
    traits.map(|probe| probe["seen"].as_str().unwrap()).collect()
}

/// Asserts the status for bad usage, and returns the message.
fn refusal(lab: &Lab, flags: &[&str]) -> String {
    let output = lab.command(CLSAN).arg("driver-check").args(flags).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{}", text(&output.stderr));
    text(&output.stderr)
}

#[test]
fn a_healthy_driver_passes_every_probe_in_each_personality() {
    let with_a_fault: BTreeSet<_> = FAULTS.iter().flat_map(|fault| fault.2.split(',')).collect();
    for (switches, expected) in [
        ("", ["no", "no", "caller", "yes", "caller", "yes"]),
        (
            "counts-children,reuse-addresses,threaded-callbacks,no-arg-info",
            ["yes", "yes", "other", "yes", "other", "yes"],
        ),
    ] {
        let run = on_icd(switches, &[]);
        assert_eq!((run.status, &run.json["schema"]), (Some(0), &Value::from(1)), "{}", run.stdout);
        assert_eq!(with_verdict(&run, "pass"), with_a_fault, "{}", run.stdout);
        assert_eq!(profile(&run), expected);
        assert_eq!(probes(&run).len(), with_a_fault.len() + expected.len(), "{}", run.stdout);
    }
}

#[test]
fn each_probe_fails_with_its_fault() {
    // Most of the time goes on waiting for callbacks that never come.
    std::thread::scope(|scope| {
        for faults in FAULTS.chunks(3) {
            scope.spawn(move || {
                for &(switch, verdict, ids) in faults {
                    let run =
                        on_icd(switch, &["--probe", ids, "--timeout", if verdict == "hang" { "5" } else { "150" }]);
                    assert_eq!(with_verdict(&run, verdict), ids.split(',').collect(), "{switch}:\n{}", run.stdout);
                    assert_eq!(run.status, Some(23), "{switch}");
                }
            });
        }
    });
}

#[test]
fn a_fault_fails_only_the_probe_for_it() {
    let run = on_icd("retains-kernel-args", &["--probe", FIXED_IDS]);
    assert_eq!((with_verdict(&run, "fail"), with_verdict(&run, "pass").len()), (["kernel-arg-not-retained"].into(), 3));
}

#[test]
fn pocl_returns_a_context_with_an_error_and_mishandles_callbacks_on_error() {
    let run = check(&Lab::new(Driver::Pocl), &["--probe", FIXED_IDS]);
    assert_eq!(with_verdict(&run, "fail"), ["callback-on-error-status", "failed-create-returns-null"].into());
    assert_eq!(with_verdict(&run, "pass"), ["buffer-outlives-pending-command", "kernel-arg-not-retained"].into());
}

#[test]
fn the_report_puts_devices_side_by_side_and_explains_failures() {
    let ids = "buffer-outlives-pending-command,parent-queries,callback-releases-own-event,counts-children";
    let run = on_icd("two-platforms,early-destruction,aborts-in-callback", &["--probe", ids]);
    insta::assert_snapshot!(run.stdout.replace(" (core dumped)", ""));
}

#[test]
fn what_shows_only_in_an_undefined_sequence_is_no_failure() {
    let run = on_icd("cancels-behind-user-event", &["--probe", "launch-outlives-kernel,commands-outlive-semaphore"]);
    assert_eq!((run.status, with_verdict(&run, "pass")), (Some(0), ["commands-outlive-semaphore"].into()));
    assert!(probes(&run)[0]["verdict"] == "info" && probes(&run)[0]["caveat"].is_string(), "{}", run.json);
    assert!(run.stdout.contains("info: launch-outlives-kernel") && run.stdout.contains("leaves undefined"));
}

#[test]
fn a_signal_may_block_until_its_wait_list_has_ended() {
    let run = on_icd("blocking-signal", &["--probe", "commands-outlive-semaphore"]);
    assert_eq!((run.status, with_verdict(&run, "pass").len()), (Some(0), 1), "{}", run.stdout);
}

#[test]
fn a_hang_is_a_verdict() {
    let run = on_icd("deadlocks-in-callback", &["--probe", "callback-releases-own-event", "--timeout", "1"]);
    assert_eq!((run.status, with_verdict(&run, "hang").len()), (Some(23), 1), "{}", run.stdout);
}

#[test]
fn the_rerun_command_repeats_one_probe_on_a_library_with_an_awkward_name() {
    let lab = Lab::new(Driver::Icd("two-platforms,wrong-parent"));
    let name = "it's a $driver & <more>.so";
    std::fs::copy(icd_library(), lab.path(name)).unwrap();
    std::fs::remove_file(lab.path("vendors/driver.icd")).unwrap();
    let first = check(&lab, &["--library", name, "--device", "SECOND", "--probe", "parent-queries,root-device-count"]);
    assert_eq!(probes(&first).len(), 2);
    let failure = probes(&first).iter().find(|probe| probe["verdict"] == "fail").unwrap();

    let script = format!(r#"clsan() {{ "$0" "$@"; }}; {} --json report.json"#, failure["rerun"].as_str().unwrap());
    let again = lab.finished(lab.command("sh").args(["-c", &script, CLSAN]).output().unwrap());
    let [probe] = probes(&again) else { panic!("{}", again.stdout) };
    assert_eq!(
        [&probe["id"], &probe["verdict"], &probe["platform"]],
        ["parent-queries", "fail", "clsan second test driver"]
    );
}

#[test]
fn a_loader_and_a_driver_can_be_compared() {
    let run = on_icd(
        "",
        &["--library", "libOpenCL.so.1", "--library", icd_library().to_str().unwrap(), "--probe", FIXED_IDS],
    );
    assert_eq!((run.status, probes(&run).len()), (Some(0), 8), "{}", run.stdout);
}

#[test]
fn a_layer_in_the_environment_does_not_see_the_probes() {
    let lab = Lab::new(Driver::Icd("handle-with-error"));
    let flags = ["driver-check", "--json", "report.json", "--probe", "failed-create-returns-null"];
    let run = lab.finished(lab.with_layer(CLSAN, "").args(flags).output().unwrap());
    assert_eq!((&probes(&run)[0]["verdict"], &probes(&run)[0]["output"]), (&"fail".into(), &Value::Array(vec![])));
}

#[test]
fn a_baseline_excuses_old_failures_only() {
    let ids = "parent-queries,user-event-set-once";
    let old = on_icd("wrong-parent", &["--probe", ids]).json.to_string();
    let against_old = |switches| {
        let lab = Lab::new(Driver::Icd(switches));
        std::fs::write(lab.path("report.json"), format!("\u{feff}{old}\r\n")).unwrap();
        check(&lab, &["--probe", ids, "--baseline", "report.json"])
    };
    let same = against_old("wrong-parent");
    assert_eq!((same.status, &probes(&same)[0]["known"]), (Some(0), &Value::Bool(true)));
    assert!(same.stdout.contains("known from the baseline: parent-queries"), "{}", same.stdout);
    let changed = against_old("accepts-second-status");
    assert_eq!(changed.status, Some(23));
    assert!(changed.stdout.contains("fixed since the baseline: parent-queries"), "{}", changed.stdout);
}

#[test]
fn another_platforms_baseline_excuses_nothing() {
    let lab = Lab::new(Driver::Icd("two-platforms,wrong-parent"));
    let old = check(&lab, &["--probe", "parent-queries", "--device", "second"]);
    std::fs::write(lab.path("old.json"), old.json.to_string()).unwrap();
    let run = check(&lab, &["--probe", "parent-queries", "--baseline", "old.json"]);
    let known = probes(&run).iter().filter(|probe| probe["known"] == true).count();
    assert_eq!((run.status, known), (Some(23), 1));
}

#[test]
fn junit_is_well_formed_and_counts_the_verdicts() {
    let lab = Lab::new(Driver::Icd("wrong-parent"));
    std::fs::copy(icd_library(), lab.path("a<&\">.so")).unwrap();
    check(
        &lab,
        &[
            "--library",
            "a<&\">.so",
            "--probe",
            "parent-queries,root-device-count,counts-children",
            "--junit",
            "out.xml",
        ],
    );
    let script = "import xml.etree.ElementTree as tree
suite = tree.parse('out.xml').getroot()[0]
print(suite.get('tests'), suite.get('failures'), suite.find('testcase/failure').text.splitlines()[-1])";
    let parsed = lab.command("python3").args(["-c", script]).output().unwrap();
    let expected = "3 1 rerun: clsan driver-check --library './a<&\">.so' --device 0:0 --probe parent-queries\n";
    assert_eq!(text(&parsed.stdout), expected, "needs python3: {}", text(&parsed.stderr));
}

#[test]
fn a_failed_preparation_is_neither_a_failure_nor_clean() {
    let run = on_icd("memory-limit=1500", &["--probe", "launch-outlives-sampler"]);
    assert_eq!((run.status, with_verdict(&run, "skip").len()), (Some(24), 1), "{}", run.stdout);
    assert!(run.stdout.contains("NOT CHECKED, as clCreateImage2D returned -4"), "{}", run.stdout);
}

#[test]
fn bad_input_is_named() {
    let lab = Lab::new(Driver::Icd(""));
    std::fs::write(lab.path("other.json"), r#"{"schema": 1, "findings": []}"#).unwrap();
    std::fs::File::create(lab.path("huge.json")).unwrap().set_len(17 << 20).unwrap();
    for (flags, expected) in [
        (["--probe", "nonsense"], "no such probe"),
        (["--device", "7:0"], "no device matches '7:0'; choose from:\n  0:0  clsan test driver"),
        (["--library", "./missing.so"], "cannot check ./missing.so"),
        (["--library", "libm.so.6"], "neither an OpenCL driver nor a loader"),
        (["--timeout", "0"], "a number of seconds above 0"),
        (["--baseline", "missing.json"], "missing.json cannot be read"),
        (["--baseline", "huge.json"], "huge.json is larger than the limit of 16 MiB"),
        (["--baseline", "other.json"], "other.json is not a JSON report of driver-check"),
        (["--json", "missing/report.json"], "cannot write missing/report.json"),
    ] {
        let message = refusal(&lab, &flags);
        assert!(message.contains(expected) && !message.contains("probing"), "{message}");
    }
    std::fs::remove_file(lab.path("vendors/driver.icd")).unwrap();
    assert!(refusal(&lab, &[]).contains("offers no OpenCL device"));
}

#[test]
fn a_driver_that_dies_while_loading_is_quoted() {
    let message = refusal(&Lab::new(Driver::Icd("nonsense")), &[]);
    assert!(message.contains("while listing the devices") && message.contains("memory-limit=BYTES"), "{message}");
}

#[test]
fn the_docs_have_a_row_for_each_probe() {
    let listed =
        text(&Lab::new(Driver::Icd("")).command(CLSAN).args(["driver-check", "--list"]).output().unwrap().stdout);
    let page = std::fs::read_to_string(in_repo("docs/driver-results.md")).unwrap();
    let ids: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(ids.contains(&"kernel-arg-not-retained"));
    assert_eq!(ids.into_iter().find(|id| !page.contains(&format!("| `{id}` |"))), None);
}
