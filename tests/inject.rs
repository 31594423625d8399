//! `clsan inject`, and the option that repeats one of its runs.

mod common;

use common::{CLSAN, Driver, Lab, Run, in_repo, text};
use serde_json::Value;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn command(lab: &Lab, flags: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = lab.command(CLSAN);
    command.arg("inject").args(flags).args(["--json", "report.json", "--"]).arg(program).args(arguments);
    command
}

fn inject(lab: &Lab, flags: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Run {
    lab.finished(command(lab, flags, program, arguments).output().unwrap())
}

fn ways() -> (Lab, PathBuf) {
    let lab = Lab::new(Driver::Icd(""));
    let program = lab.compile("inject/ways.c", &[]);
    (lab, program)
}

fn line_of(file: &str, comment: &str) -> u64 {
    let source = fs::read_to_string(in_repo("tests/programs/inject").join(file)).unwrap();
    source.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() as u64 + 1
}

fn of_rule<'a>(run: &'a Run, rule: &str) -> &'a Value {
    run.findings()
        .iter()
        .find(|finding| finding["rule"] == rule)
        .unwrap_or_else(|| panic!("no {rule}:\n{}", run.stderr))
}

fn shell(lab: &Lab, line: &Value) -> std::process::Output {
    let path = format!("{}:{}", Path::new(CLSAN).parent().unwrap().display(), std::env::var("PATH").unwrap());
    lab.command("bash").env("PATH", path).args(["-c", line.as_str().unwrap()]).output().unwrap()
}

#[test]
fn six_planted_bugs_are_found_at_their_lines_and_none_in_the_twin() {
    let rules = ["crash", "double-release", "hang", "invalid-handle", "leak", "use-after-release"];
    for driver in [Driver::Icd("reuse-addresses"), Driver::Pocl] {
        let lab = Lab::new(driver);
        let program = lab.compile("inject/six.c", &[]);
        lab.run(&[], &program, &[]).assert_clean();
        let run = inject(&lab, &["--jobs", "2"], &program, &[]);
        assert_eq!((run.status, run.rules()), (Some(23), rules.to_vec()), "{}", run.stderr);
        for rule in rules {
            let finding = of_rule(&run, rule);
            assert_eq!(finding["location"]["line"], line_of("six.c", &format!("expect: {rule}")), "{rule}");
            assert_eq!(finding["injected"]["location"]["line"], line_of("six.c", &format!("fails: {rule}")), "{rule}");
            assert_eq!((&finding["severity"], &finding["count"]), (&"error".into(), &1.into()), "{rule}");
        }
        inject(&lab, &["--jobs", "2"], lab.compile("inject/six.c", &["-DFIXED"]), &[]).assert_clean();
    }
}

#[test]
fn a_finding_gives_the_commands_that_repeat_its_run() {
    let (lab, program) = ways();
    let run = inject(&lab, &["--stack-depth", "3"], &program, &["exits", "", "it's $HOME", "a\nb\\"]);
    let injected = &of_rule(&run, "double-release")["injected"];
    assert_eq!(
        (&injected["call"], &injected["error"]),
        (&"clEnqueueMarkerWithWaitList".into(), &"CL_OUT_OF_RESOURCES".into())
    );
    assert!(run.stderr.contains(&format!("  repeat: {}\n", injected["repeat"].as_str().unwrap())), "{}", run.stderr);

    let repeat = injected["repeat"].as_str().unwrap().replacen("run", "run --json report.json", 1);
    let again = lab.finished(shell(&lab, &repeat.into()));
    assert_eq!(of_rule(&again, "double-release")["command"], of_rule(&run, "double-release")["command"]);
    assert!(again.stderr.contains("was made to return CL_OUT_OF_RESOURCES"), "{}", again.stderr);

    let debugged =
        shell(&lab, &format!("printf 'continue\\ncontinue\\n' | {}", injected["debug"].as_str().unwrap()).into());
    let stops = text(&debugged.stdout);
    assert!(stops.contains("mark(") && stops.contains("// twice"), "{debugged:?}");

    let stale = lab.run(&["--inject", "clCreateBuffer@000000000000"], &program, &[]);
    assert!(stale.status == Some(24) && stale.stderr.contains("no call came from"), "{}", stale.stderr);
}

#[test]
fn there_is_one_run_for_each_stack_and_not_for_each_call() {
    let (lab, program) = ways();
    let run = inject(&lab, &[], "sh", &["-c", "echo >>runs; exec \"$0\" loops", program.to_str().unwrap()]);
    run.assert_clean();
    // The context, the queue and the marker.
    assert_eq!(run.json["summary"]["injections"]["failed_calls"], 3);
    // What the failed creation of the queue leaves takes a second normal run.
    assert_eq!(fs::read(lab.path("runs")).unwrap().len(), 1 + 3 + 1);
}

#[test]
fn what_the_normal_run_has_is_left_out() {
    let (lab, program) = ways();
    for way in ["always-leaks", "cache", "warms-up"] {
        let run = inject(&lab, &[], &program, &[way]);
        run.assert_clean();
        assert_eq!(run.json["summary"]["injections"]["usual_findings"], 1, "{way}");
    }
}

#[test]
fn what_is_merely_left_at_an_error_exit_is_one_note() {
    let (lab, program) = ways();
    let run = inject(&lab, &[], &program, &["exits"]);
    assert_eq!((run.rules(), run.findings().len()), (vec!["double-release"], 2), "{}", run.stderr);
    assert_eq!(of_rule(&run, "double-release")["location"]["line"], line_of("ways.c", "twice"));
    assert_eq!(of_rule(&run, "left-at-exit")["severity"], "note");
    let unfolded = inject(&lab, &["--severity", "left-at-exit=warning"], &program, &["exits"]);
    assert!(unfolded.stderr.contains("5 runs left 1 context, made by clCreateContext"), "{}", unfolded.stderr);

    for (status, rules) in [("1", vec![]), ("0", vec!["pending-at-exit"])] {
        assert_eq!(inject(&lab, &["--call", "Marker"], &program, &["pends", status]).rules(), rules);
    }

    let run = inject(&lab, &[], &program, &["forgets"]);
    assert_eq!(run.rules(), ["leak"], "{}", run.stderr);
    assert_eq!(of_rule(&run, "leak")["location"]["line"], line_of("ways.c", "forgotten"));
}

#[test]
fn the_end_of_the_program_is_judged() {
    let (lab, program) = ways();
    for (way, flag, rule, severity, status) in [
        ("ignores", "--jobs=1", "ignored-failure", "note", 0),
        ("asserts", "--jobs=1", "crash", "warning", 0),
        ("aborts", "--jobs=1", "crash", "error", 23),
        ("aborts", "--no-crash-stack", "crash", "error", 23),
        ("sleeps", "--jobs=1", "hang", "error", 23),
        ("spins", "--jobs=1", "hang", "error", 23),
    ] {
        let run = inject(&lab, &["--call", "Marker", flag], &program, &[way]);
        assert_eq!((run.status, run.findings().len()), (Some(status), 1), "{way}: {}", run.stderr);
        assert_eq!(of_rule(&run, rule)["severity"], severity, "{way}");
    }
}

#[test]
fn a_handler_that_raises_the_signal_again_is_not_blamed() {
    let (lab, program) = ways();
    let run = inject(&lab, &["--call", "Marker"], &program, &["handler"]);
    assert_eq!(of_rule(&run, "crash")["location"]["line"], line_of("ways.c", "faults"), "{}", run.stderr);
}

#[test]
fn a_crash_in_an_exit_handler_counts_although_a_command_is_pending() {
    let (lab, program) = ways();
    let run = inject(&lab, &["--call", "Marker"], &program, &["exit-handler"]);
    assert_eq!(of_rule(&run, "crash")["location"]["line"], line_of("ways.c", "at exit"), "{}", run.stderr);
}

#[test]
fn a_usual_leak_does_not_excuse_another_from_its_line() {
    let (lab, program) = ways();
    let run = inject(&lab, &["--call", "Marker"], &program, &["helper"]);
    assert_eq!((run.status, run.rules()), (Some(23), vec!["leak"]), "{}", run.stderr);
}

#[test]
fn the_processes_of_a_suite_share_one_report() {
    let (lab, program) = ways();
    let suite = "for way in allocates aborts loops allocates; do \"$0\" $way; done; true";
    let run = inject(&lab, &["--jobs", "4"], "sh", &["-c", suite, program.to_str().unwrap()]);
    assert_eq!((run.status, run.rules()), (Some(23), vec!["crash", "leak"]), "{}", run.stderr);
    let leak = of_rule(&run, "leak");
    assert_eq!((&leak["count"], &leak["injected"]["error"]), (&1.into(), &"NULL".into()));
    assert!(leak["injected"]["debug"].as_str().unwrap().ends_with("/ways allocates"));
    assert_eq!(run.json["summary"]["injections"]["runs"], 6);
}

#[test]
fn filters_choose_the_calls() {
    let (lab, program) = ways();
    let listed = |flags: &[&str]| {
        let output = command(&lab, &[flags, &["--list"]].concat(), &program, &["forgets"]).output().unwrap();
        text(&output.stdout).lines().map(|line| line.split('@').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(listed(&[]).len(), 6);
    assert_eq!(listed(&["--call", "Buffer$,^clCreateCon"]), ["clCreateContext", "clCreateBuffer"]);
    assert_eq!(listed(&["--call", "Create", "--function", "forgets_once"]), ["clCreateBuffer"]);
    let run = inject(&lab, &["--function", "absent"], &program, &["forgets"]);
    assert!(run.status == Some(24) && run.stderr.contains("match none of the 6 call stacks"), "{}", run.stderr);
}

#[test]
fn forms_suppressions_and_baselines_apply() {
    let (lab, program) = ways();
    let suite = ["-c", "\"$0\" allocates; \"$0\" aborts", program.to_str().unwrap()];
    let files = ["--html=r.html", "--junit=r.xml", "--sarif=r.sarif", "--gen-suppressions=r.supp"];
    let run = inject(&lab, &files, "sh", &suite);
    assert_eq!(run.rules(), ["crash", "leak"]);
    for file in ["r.html", "r.xml", "r.sarif"] {
        let report = fs::read_to_string(lab.path(file)).unwrap();
        for rule in run.rules() {
            assert!(report.contains(of_rule(&run, rule)["injected"]["id"].as_str().unwrap()), "{file}");
        }
    }
    let suppressed = inject(&lab, &["--suppressions=r.supp"], "sh", &suite);
    suppressed.assert_clean();
    assert_eq!(suppressed.json["summary"]["suppressed"], 2);

    fs::write(lab.path("old.json"), run.json.to_string()).unwrap();
    assert_eq!(inject(&lab, &["--baseline=old.json"], "sh", &suite).status, Some(0));
    assert_eq!(inject(&lab, &["--baseline=old.json"], &program, &["exits"]).status, Some(23));
}

#[test]
fn a_run_that_tested_nothing_is_never_clean() {
    let (lab, program) = ways();
    let run = inject(&lab, &["--call", "Marker"], &program, &["varies"]);
    assert!(run.status == Some(24) && run.stderr.contains("never made the call"), "{}", run.stderr);
    let run = inject(&lab, &[], "sh", &["-c", "echo no device; exit 3"]);
    assert!(run.status == Some(24) && run.stderr.contains("exited with 3; its output ended with\n  no device"));
    assert_eq!(inject(&lab, &["--timeout", "0.1"], "sleep", &["1000"]).status, Some(124));
    for (flag, program, status, said) in [
        ("--jobs=1", "./absent", 127, "cannot run ./absent"),
        ("--trace=t", "true", 2, "the option trace is for a single run"),
    ] {
        let output = command(&lab, &[flag], program, &[]).output().unwrap();
        assert!(output.status.code() == Some(status) && text(&output.stderr).contains(said), "{output:?}");
    }
}

#[test]
fn every_run_reads_the_input_file_from_its_start() {
    let (lab, program) = ways();
    fs::write(lab.path("input"), "y").unwrap();
    let mut command = command(&lab, &[], &program, &["reads"]);
    let run = lab.finished(command.stdin(fs::File::open(lab.path("input")).unwrap()).output().unwrap());
    assert_eq!(run.json["summary"]["injections"]["failed_calls"], 3, "{}", run.stderr);
}

#[test]
fn an_interruption_keeps_what_was_found_and_leaves_no_files() {
    let (lab, program) = ways();
    fs::create_dir(lab.path("tmp")).unwrap();
    let script = "echo $PPID >worker; \"$0\" allocates; \"$0\" sleeps";
    let mut command = command(&lab, &["--timeout=1000"], "sh", &["-c", script, program.to_str().unwrap()]);
    let mut child = command.env("TMPDIR", lab.path("tmp")).stderr(Stdio::piped()).spawn().unwrap();
    while !lab.path("asleep").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    // `timeout` would send the signal twice, and the second ends clsan at once.
    let worker = fs::read_to_string(lab.path("worker")).unwrap();
    let stat = fs::read_to_string(format!("/proc/{}/stat", worker.trim())).unwrap();
    let clsan = stat.rsplit_once(") ").unwrap().1.split(' ').nth(1).unwrap();
    assert!(Command::new("sh").args(["-c", "kill -INT $0", clsan]).status().unwrap().success());
    let run = lab.finished(child.wait_with_output().unwrap());
    assert_eq!((run.status, run.rules()), (Some(130), vec!["leak"]), "{}", run.stderr);
    assert!(run.stderr.contains("interrupted after 4 of 5 runs"), "{}", run.stderr);
    let left: BTreeSet<_> = fs::read_dir(lab.path("tmp")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(left, BTreeSet::new());
}

#[test]
fn the_help_warns_of_many_runs() {
    let help = text(&Command::new(CLSAN).args(["inject", "--help"]).output().unwrap().stdout);
    assert!(help.starts_with("Warning: the program runs many times") && !help.contains("--record"), "{help}");
}
