//! The report says how much was checked, and what was not.

use crate::*;
use serde_json::json;

#[test]
fn the_counts_add_up_over_processes_however_they_end() {
    let lab = lab();
    steps(&lab, &[]);
    let run = lab.run(&["--allow-unfinished"], "sh", &["-c", "./steps work work; ./steps leak work _exit"]);
    assert_eq!(run.json["summary"]["checked"], json!({ "contexts": 2, "objects": 5, "commands": 3 }));
    assert_has(&run.stderr, "checked 2 contexts, 5 objects, 3 commands");
}

#[test]
fn a_forked_worker_counts_only_its_own_work() {
    let lab = lab();
    let run = lab.run(&["--allow-unfinished", "--require-work"], steps(&lab, &[]), &["work", "worker"]);
    run.assert_clean();
    assert_eq!(run.json["summary"]["checked"], json!({ "contexts": 2, "objects": 4, "commands": 2 }));
}

#[test]
fn a_program_that_finds_no_device_is_named_and_can_be_refused() {
    let lab = lab();
    steps(&lab, &[]);
    let falls_back = ["-c", "./no_device || true"];
    lab.compile("command/no_device.c", &[]);
    let run = lab.run(&[], "sh", &falls_back);
    assert_eq!((run.status, &run.json["summary"]["checked"]["contexts"]), (Some(0), &json!(0)));
    assert_has(&run.stderr, "no context was created, so nothing was checked");

    let required = |program, arguments: &[&str]| lab.run(&["--require-work"], program, arguments).status;
    let statuses = [required("sh", &falls_back), required("./steps", &[]), required("./steps", &["work"])];
    assert_eq!(statuses, [Some(24), Some(24), Some(0)]);
}

#[test]
fn an_unknown_function_is_named_once_it_is_called() {
    let lab = lab();
    steps(&lab, &[]);
    assert_eq!(lab.run(&[], "./steps", &["look-up-unknown"]).json["weakened"], json!([]));
    let run = lab.run(&[], "./steps", &["call-unknown"]);
    run.assert_clean();
    let alone = text(&lab.with_layer("./steps", "").arg("call-unknown").output().unwrap().stderr);
    for form in [run.json["weakened"].to_string(), run.stderr, alone] {
        assert_has(&form, "clCreateBufferCLSANTEST");
    }
}
