//! A finding reaches the command whatever happens to the folder of records, or the run says that one is missing.

use crate::*;
use common::Run;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

/// `clsan run sh -c SCRIPT`, with a temporary folder of its own.
fn run_script(lab: &Lab, script: &str) -> Run {
    fs::create_dir_all(lab.path("tmp")).unwrap();
    let mut command = clsan(lab, &["run", "--json", "report.json", "sh", "-c", script]);
    lab.finished(command.env("TMPDIR", lab.path("tmp")).output().unwrap())
}

#[track_caller]
fn assert_whole(run: &Run) {
    assert_eq!((run.status, run.rules()), (Some(23), vec!["double-release", "leak"]), "{}", run.stderr);
    assert_eq!(run.json["incomplete"], serde_json::json!([]));
}

fn is_root(lab: &Lab) -> bool {
    lab.path("").metadata().unwrap().uid() == 0
}

#[test]
fn emptying_the_temporary_folder_loses_nothing() {
    let lab = lab();
    steps(&lab, &[]);
    let empty = r#"rm -rf "${TMPDIR:?}"/*"#;
    for script in [
        format!("./steps leak double-release; {empty}; ./steps"),
        format!("./steps leak double-release; sleep 0.3; {empty}"),
        format!("./steps '{empty}' double-release leak"),
        format!("{empty}; ./steps leak double-release"),
    ] {
        assert_whole(&run_script(&lab, &script));
        assert_eq!(names_in(&lab.path("tmp")), [""; 0]);
    }
    let killed = run_script(&lab, &format!("./steps leak '{empty}' kill; true"));
    assert_eq!(killed.status, Some(24));
    assert_has(&killed.json["unfinished"][0]["census"].to_string(), "buffer");
}

#[test]
fn a_child_with_a_private_temporary_folder_is_reported() {
    let lab = lab();
    steps(&lab, &[]);
    if !lab.command("unshare").args(["-rm", "true"]).status().unwrap().success() {
        return eprintln!("skipped: this machine has no user namespaces");
    }
    let child = r#"mount -t tmpfs none "${TMPDIR:?}" && ./steps leak double-release"#;
    assert_whole(&run_script(&lab, &format!("./steps; unshare -rm sh -c '{child}'")));

    // With its own network too it reaches nothing of the command's but the layer.
    let cut_off = run_script(&lab, &format!("./steps; unshare -rmn sh -c '{child}'"));
    assert_eq!(cut_off.status, Some(24), "{}", cut_off.stderr);
    assert_has(&cut_off.stderr, "error[double-release]");
    assert_has(&cut_off.json["incomplete"].to_string(), "(steps) could not write a record");
}

#[test]
fn a_child_of_another_user_is_reported() {
    let lab = lab();
    if !is_root(&lab) {
        return eprintln!("skipped: only root can become another user");
    }
    steps(&lab, &[]);
    fs::set_permissions(lab.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    fs::copy(common::icd_library(), lab.path("driver.so")).unwrap();
    fs::write(lab.path("vendors/driver.icd"), lab.path("driver.so").to_str().unwrap()).unwrap();
    assert_whole(&run_script(
        &lab,
        "./steps; setpriv --reuid 65534 --regid 65534 --clear-groups ./steps leak double-release",
    ));
}

#[test]
fn a_moment_without_descriptors_loses_nothing() {
    let lab = lab();
    steps(&lab, &[]);
    let run = run_script(&lab, "./steps no-descriptors double-release descriptors leak");
    assert_whole(&run);
    assert!(!run.stderr.contains("cannot write"), "{}", run.stderr);

    for ending in ["kill", ""] {
        let run = run_script(&lab, &format!("./steps no-descriptors double-release {ending}; true"));
        assert_eq!(
            (run.status, run.stderr.contains("error[double-release]")),
            (Some(24), ending.is_empty()),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn when_recording_fails_there_is_one_summary_and_it_does_not_deny_the_findings() {
    let lab = lab();
    steps(&lab, &[]);
    let run = run_script(&lab, "./steps no-writes double-release");
    assert_eq!((run.status, run.stderr.matches("summary").count()), (Some(24), 1), "{}", run.stderr);
    assert_has(&run.stderr, "error[double-release]");
    assert_has(&run.stderr, "summary: no recorded errors or warnings");
}

#[test]
fn a_later_report_says_that_the_loader_may_have_hidden_releases() {
    let lab = lab();
    let program = steps(&lab, &["-ldl"]);
    expect(0, lab.with_layer(program, "record=kept:quiet").args(["leak", "deinit"]));
    assert_has(&expect(23, &mut clsan(&lab, &["report", "kept"])).stderr, "OCL_ICD_FORCE_LEGACY_TERMINATION=1");
}
