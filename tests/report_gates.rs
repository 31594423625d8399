//! What decides whether a run fails: severities, suppressions and baselines.

mod common;

use common::{CLSAN, Driver, Lab, in_repo, text};
use serde_json::json;
use std::fs;

fn lab() -> Lab {
    let lab = Lab::new(Driver::Icd(""));
    lab.compile("report/faults.c", &[]);
    lab
}

/// The message of a run that is refused before the program starts.
fn refusal(lab: &Lab, flags: &[&str]) -> String {
    let output = lab.command(CLSAN).arg("run").args(flags).args(["--", "echo", "started"]).output().unwrap();
    assert_eq!((output.status.code(), text(&output.stdout).as_str()), (Some(2), ""));
    text(&output.stderr)
}

#[test]
fn severities_can_be_changed_per_rule() {
    let run = lab().run(&["--severity", "leak=warning,dangling-kernel-arg=off"], "./faults", &["dangling", "10"]);
    assert_eq!((run.status, run.rules(), &run.findings()[0]["severity"]), (Some(0), vec!["leak"], &json!("warning")));
}

#[test]
fn one_off_leaks_sort_last_and_can_be_allowed() {
    let lab = lab();
    let run = lab.run(&[], "./faults", &["retained", "programs"]);
    assert_eq!(run.findings().iter().map(|leak| &leak["one_off"]).collect::<Vec<_>>(), [false, true]);
    let status = |script| lab.run(&["--allow-one-off-leaks"], "sh", &["-c", script]).status;
    assert_eq!(status("./faults retained; ./faults retained"), Some(0));
    assert_eq!(status("./faults retained retained"), Some(23));
}

#[test]
fn generated_suppressions_silence_their_run_and_nothing_else() {
    let lab = lab();
    lab.run(&["--gen-suppressions", "known.supp"], "./faults", &["dangling", "10"]);
    let run = lab.run(&["--suppressions", "known.supp"], "./faults", &["dangling", "10"]);
    run.assert_clean();
    assert_eq!((&run.json["summary"]["suppressed"], &run.json["unused_suppressions"]), (&json!(2), &json!([])));
    let alone = lab.with_layer("./faults", "suppressions=known.supp").args(["dangling", "10"]).output().unwrap();
    assert_eq!(text(&alone.stderr), "");

    let run = lab.run(&["--suppressions", "known.supp"], "./faults", &["dangling", "programs"]);
    assert_eq!(run.rules(), ["leak"]);
    assert!(run.stderr.contains(": leak(event, max 15):^leak_events$ < ^main$\n"), "{}", run.stderr);
}

#[test]
fn findings_without_a_stack_can_be_suppressed_without_silencing_their_rule() {
    let lab = lab();
    lab.run(&["--stack-depth=0", "--gen-suppressions", "known.supp"], "./faults", &["retained"]);
    fs::write(lab.path("all.supp"), "leak:*").unwrap();
    for file in ["known.supp", "all.supp"] {
        lab.run(&["--stack-depth=0", "--suppressions", file], "./faults", &["retained"]).assert_clean();
    }
    assert_eq!(lab.run(&["--suppressions", "known.supp"], "./faults", &["retained"]).rules(), ["leak"]);
}

#[test]
fn unusable_files_stop_the_run_before_it_starts() {
    let lab = lab();
    fs::write(lab.path("bad.supp"), "\u{feff}# known\r\n\r\nleek:main\r\n").unwrap();
    fs::write(lab.path("good.supp"), "leak:main\n").unwrap();
    fs::write(lab.path("newer.json"), r#"{"schema": 2, "findings": "differ"}"#).unwrap();
    fs::File::create(lab.path("huge")).unwrap().set_len(257 << 20).unwrap();
    fs::write(lab.path("long.json"), json!({ "schema": "x".repeat(9999) }).to_string()).unwrap();
    for (flags, message) in [
        (&["--suppressions", "bad.supp"][..], "bad.supp, line 3: unknown rule \"leek\""),
        (&["--suppressions", "missing"], "missing cannot be read"),
        (&["--suppressions", "huge"], "limit of 4 MiB"),
        (&["--suppressions", "good.supp", "--gen-suppressions", "./good.supp"], "would overwrite"),
        (&["--baseline", "good.supp"], "is not a report that clsan wrote"),
        (&["--baseline", "newer.json"], "has schema 2"),
        (&["--baseline", "huge"], "limit of 256 MiB"),
        (&["--baseline", "/dev/zero"], "limit of 256 MiB"),
        (&["--baseline", "long.json"], "xxx...\n"),
    ] {
        let said = refusal(&lab, flags);
        assert!(said.contains(message), "{said}");
    }
}

#[test]
fn a_baseline_survives_moved_lines_and_blames_only_the_new_leak() {
    let lab = lab();
    let old = lab.run(&[], "./faults", &["retained", "dangling"]);
    fs::write(lab.path("old.json"), old.json.to_string()).unwrap();
    let rebuild = |source: String| {
        fs::write(lab.path("faults.c"), source).unwrap();
        lab.compile(lab.path("faults.c").to_str().unwrap(), &["-O0"]);
        lab.run(&["--baseline", "old.json"], "./faults", &["retained", "dangling"])
    };
    let source = fs::read_to_string(in_repo("tests/programs/report/faults.c")).unwrap();

    let moved = rebuild(format!("\n\n\n{source}"));
    assert_eq!(moved.status, Some(0), "{}", moved.stderr);
    assert!(moved.stderr.starts_with("clsan: summary: no new errors or warnings; 2 findings in the baseline"));

    // The new leak takes the function, the kind and even the line number of the old one.
    let added = "    clCreateBuffer(ctx, 0, 8, NULL, &err);\n    cl_mem buffer = clCreateBuffer";
    let worse = rebuild(source.replace("    cl_mem buffer = clCreateBuffer", added));
    let new: Vec<_> = worse.findings().iter().filter(|finding| finding["in_baseline"] == false).collect();
    assert_eq!((worse.status, new.len(), &new[0]["bytes"]), (Some(23), 1, &json!(8)));
    assert_eq!(worse.stderr.matches("clsan: error").count(), 1);
}
