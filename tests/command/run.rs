//! Statuses, options, records and the small commands.

use crate::*;

#[test]
fn the_status_is_the_programs_then_errors_then_incomplete() {
    let lab = lab();
    let steps = steps(&lab, &[]);
    lab.run(&[], &steps, &[]).assert_clean();
    for (flags, arguments, status) in [
        (&[][..], &["leak"][..], 23),
        (&[], &["leak", "fail"], 7),
        (&[], &["double-release", "kill"], 137),
        (&["--exitcode", "9"], &["leak"], 9),
        (&["--exitcode", "9"], &["leak", "fail"], 7),
        (&["--exitcode", "0"], &["leak"], 0),
        (&["--severity", "leak=warning"], &["leak"], 0),
    ] {
        let run = lab.run(flags, &steps, arguments);
        assert_eq!((run.status, run.rules().len()), (Some(status), 1), "{flags:?} {arguments:?}\n{}", run.stderr);
    }
    assert_eq!(lab.run(&[], "true", &[]).status, Some(24));
    assert_eq!(lab.run(&[], "sh", &["-c", "./steps kill; true"]).status, Some(24));
    assert_eq!(lab.run(&[], "sh", &["-c", "./steps kill; ./steps leak"]).status, Some(23));
    let unwritable = expect(2, &mut clsan(&lab, &["run", "--json", "missing/report.json", "./steps"]));
    assert_has(&unwritable.stderr, "missing/report.json");
}

#[test]
fn exitcode_does_not_change_what_a_script_sees() {
    let lab = lab();
    steps(&lab, &[]);
    let mut command = clsan(&lab, &["run", "sh", "-c", "./steps leak; echo $?"]);
    assert_eq!(expect(9, command.env("CLSAN_OPTIONS", "exitcode=9")).stdout, "0\n");
}

#[test]
fn a_program_that_cannot_start_and_bad_usage_are_named() {
    let lab = lab();
    fs::write(lab.path("data"), "").unwrap();
    assert_has(&expect(127, &mut clsan(&lab, &["run", "--", "no\x1b[2Jsuch"])).stderr, "cannot run no\\u{1b}[2Jsuch");
    assert_has(&expect(126, &mut clsan(&lab, &["run", "--", "./data"])).stderr, "Permission denied");
    for (arguments, named) in [
        (&["run"][..], "PROGRAM"),
        (&["run", "--timeout", "0", "touch", "ran"], "above 0"),
        (&["run", "--timeout", "NaN", "touch", "ran"], "above 0"),
        (&["run", "--on-eror", "skip", "touch", "ran"], "--on-error"),
        (&["run", "--on-error", "explode", "touch", "ran"], "skip, forward, abort, trap"),
        (&["run", "--suppressions", "missing", "touch", "ran"], "missing"),
        (&["report", "missing"], "cannot read missing"),
        (&["install"], "--system"),
    ] {
        assert_has(&expect(2, &mut clsan(&lab, arguments)).stderr, named);
    }
    assert!(!lab.path("ran").exists());
}

#[test]
fn flags_override_the_environment_whose_bad_entries_are_reported_once() {
    let lab = lab();
    steps(&lab, &[]);
    let mut command = clsan(&lab, &["run", "--exitcode=5", "sh", "-c", "./steps leak; ./steps double-release"]);
    let done = expect(5, command.env("CLSAN_OPTIONS", "exitcode=6:on_eror=1:severity=leak=off:trace='open"));
    for (part, times) in [("on_eror", 1), ("no closing", 1), ("[double-release]", 1), ("[leak]", 0)] {
        assert_eq!(done.stderr.matches(part).count(), times, "{part}\n{}", done.stderr);
    }
    expect(128 + libc::SIGABRT, &mut clsan(&lab, &["run", "--on-error", "abort", "./steps", "double-release"]));
}

#[test]
fn the_trace_replaces_the_old_one_wherever_the_program_goes() {
    let lab = lab();
    let steps = steps(&lab, &[]);
    lab.run(&["--trace", "a: b.trace"], &steps, &["leak"]);
    lab.run(&["--trace", "a: b.trace"], "env", &["-C", "vendors", steps.to_str().unwrap()]).assert_clean();
    let trace = text(&fs::read(lab.path("a: b.trace")).unwrap());
    assert!(trace.contains("clCreateContext") && !trace.contains("clCreateBuffer"));
}

#[test]
fn older_records_are_kept_but_not_reported() {
    let lab = lab();
    let steps = steps(&lab, &[]);
    assert_eq!(lab.run(&["--record", "kept"], &steps, &["leak"]).rules(), ["leak"]);
    assert_eq!(lab.run(&["--record", "kept"], &steps, &["double-release", "kill"]).rules(), ["double-release"]);
    assert_eq!(lab.run(&["--record", "kept"], "true", &[]).status, Some(24));
    assert_eq!(names_in(&lab.path("kept")).len(), 3, "two records and one .live file");
    let all = lab.finished(clsan(&lab, &["report", "kept", "--json", "report.json"]).output().unwrap());
    assert_eq!((all.status, all.rules()), (Some(23), vec!["double-release", "leak"]));
    assert_has(&all.json["incomplete"].to_string(), "owned objects");
    expect(24, &mut clsan(&lab, &["report", "kept", "--severity", "leak=off", "--severity", "double-release=note"]));
}

#[test]
fn an_unusable_record_folder_costs_only_the_records() {
    let lab = lab();
    let run = lab.run(&["--record", "steps/kept"], steps(&lab, &[]), &["leak"]);
    assert_eq!(run.rules(), ["leak"]);
    assert_has(&run.stderr, "cannot write records to steps/kept");
}

#[test]
fn no_temporary_file_is_left() {
    let lab = lab();
    steps(&lab, &[]);
    fs::create_dir(lab.path("tmp")).unwrap();
    let mut command = clsan(&lab, &["run", "sh", "-c", "./steps leak; ls tmp"]);
    let done = expect(23, command.env("TMPDIR", lab.path("tmp")).env("XDG_CACHE_HOME", lab.path("cache")));
    assert_has(&done.stdout, "clsan-");
    assert_eq!(names_in(&lab.path("tmp")), [""; 0]);
    expect(23, command.env("TMPDIR", lab.path("missing")));
}

#[test]
fn the_annotated_options_file_works_as_its_heading_says() {
    let lab = lab();
    steps(&lab, &[]);
    let file = fs::read_to_string(common::in_repo("layer-manifest/clsan.options")).unwrap();
    fs::write(lab.path("clsan.options"), file.replace("exitcode=\"\"", "exitcode=42")).unwrap();
    let load = file.lines().find_map(|line| line.strip_prefix("#     ")).unwrap();
    let done = expect(42, lab.with_layer("sh", "").args(["-c", &format!("{load}; ./steps leak")]));
    assert!(!done.stderr.contains("option"), "{}", done.stderr);
}

#[test]
fn every_listed_rule_is_explained() {
    let lab = lab();
    let list = expect(0, &mut clsan(&lab, &["explain"])).stdout;
    assert_has(&list, "dangling-kernel-arg");
    for rule in list.lines().map(|line| line.split(' ').next().unwrap()) {
        let explanation = expect(0, &mut clsan(&lab, &["explain", &rule.to_uppercase()])).stdout;
        assert!(explanation.starts_with(rule) && explanation.lines().count() > 2, "{explanation}");
    }
    assert_has(&expect(2, &mut clsan(&lab, &["explain", "leek"])).stderr, &list);
}
