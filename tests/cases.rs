//! Runs the programs in `tests/programs/cases` under `clsan run`, through the real loader.
//!
//! A line that ends in `// expect: RULE` must be blamed under that rule, and nothing else may be. Built with
//! `-DFIXED` a case must be silent, and so must every `legal-*` case. Status 77 means that the driver lacks a
//! feature. `CASE=text cargo test --test cases` runs only the cases whose name contains the text, and
//! `INSTA_UPDATE=always` rewrites the snapshots.

mod common;

use common::{CLSAN, Driver, Lab, Run, in_repo, text};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

const FOUND_ERRORS: i32 = 23;
const LACKS_FEATURE: i32 = 77;

const PLAIN: Driver = Driver::Icd("");
const REUSES_ADDRESSES: Driver = Driver::Icd("reuse-addresses");
const COUNTS_CHILDREN: Driver = Driver::Icd("counts-children,reuse-addresses,threaded-callbacks,two-platforms");

/// It shows a note that only a driver that counts children draws.
const COUNT_CASE: &str = "context-count-rises-with-children.c";

/// The switches of the test driver that break a rule. Each has a case of its name in `driver/`.
const DRIVER_FAULTS: [&str; 11] = [
    "handle-with-error",
    "duplicate-handle",
    "low-count",
    "wrong-parent",
    "early-destruction",
    "early-context-destruction",
    "repeated-callback",
    "incomplete-event",
    "finish-skips-flushed",
    "leaks-with-sub-buffer",
    "skips-late-callbacks",
];

/// One build of one program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Case {
    file: String,
    fixed: bool,
}

impl Case {
    fn new(file: &str) -> Case {
        Case { file: file.to_owned(), fixed: false }
    }

    fn fixed(&self) -> Case {
        Case { fixed: true, ..self.clone() }
    }

    /// Both builds of each program in `folder`.
    fn all_in(folder: &str) -> Vec<Case> {
        let entries = std::fs::read_dir(in_repo("tests/programs/cases").join(folder)).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let programs = names.filter(|name| name.ends_with(".c") || name.ends_with(".cpp"));
        let mut cases: Vec<_> = programs.map(|name| Case::new(&format!("{folder}{name}"))).collect();
        cases.extend(cases.clone().iter().filter(|case| case.source().contains("FIXED")).map(Case::fixed));
        cases.sort();
        cases
    }

    fn chosen() -> Vec<Case> {
        let wanted = std::env::var("CASE").unwrap_or_default();
        let mut cases: Vec<_> = Case::all_in("").into_iter().filter(|case| case.file.contains(&wanted)).collect();
        // Under emulation a case takes a second, and one of thousands of calls half a minute.
        let is_long = |case: &Case| {
            ["backlog", "growth", "set-up", "threads-share", "until-killed"].iter().any(|it| case.file.contains(it))
        };
        cases.retain(|case| common::emulated().is_none() || !case.fixed && !is_long(case));
        assert!(!cases.is_empty(), "no case has {wanted:?} in its name");
        cases
    }

    fn source(&self) -> String {
        std::fs::read_to_string(in_repo("tests/programs/cases").join(&self.file)).unwrap()
    }

    /// The word after each `// KEY: `, with its line.
    fn markers(&self, key: &str) -> Vec<(String, Option<u64>)> {
        let (source, prefix) = (if self.fixed { String::new() } else { self.source() }, format!("// {key}: "));
        let marker = |(number, line): (u64, &str)| Some((line.split_once(&prefix)?.1.to_owned(), Some(number)));
        (1..).zip(source.lines()).filter_map(marker).collect()
    }

    /// Built once, however many tests run it.
    fn binary(&self) -> PathBuf {
        static BUILT: Mutex<BTreeMap<Case, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
        let built = BUILT.lock().unwrap().entry(self.clone()).or_default().clone();
        let build = || {
            let lab = Lab::new(PLAIN);
            let binary = lab.compile(&format!("cases/{}", self.file), if self.fixed { &["-DFIXED"] } else { &[] });
            let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(if self.fixed { "fixed" } else { "cases" });
            std::fs::create_dir_all(&folder).unwrap();
            let kept = folder.join(binary.file_name().unwrap());
            // `cp`, as a file that this process had open for writing could stay busy in another thread's child.
            assert!(lab.command("cp").arg("--remove-destination").arg(binary).arg(&kept).status().unwrap().success());
            kept
        };
        built.get_or_init(build).clone()
    }

    fn run(&self, driver: Driver, flags: &[&str]) -> Run {
        let source = self.source();
        let own = source.lines().filter_map(|line| line.strip_prefix("// flags: "));
        Lab::new(driver).run(&own.chain(flags.iter().copied()).collect::<Vec<_>>(), self.binary(), &[])
    }

    fn check_findings(&self, run: &Run) -> Result<(), String> {
        let mut expected = self.markers("expect");
        let matters = |finding: &&Value| {
            finding["severity"] != "note" || expected.iter().any(|(rule, _)| finding["rule"] == **rule)
        };
        let blamed = |finding: &Value| {
            let is_in_case = finding["location"]["file"].as_str().is_some_and(|file| file.ends_with(&self.file));
            (finding["rule"].as_str().unwrap().to_owned(), finding["location"]["line"].as_u64().filter(|_| is_in_case))
        };
        let mut found: Vec<_> = run.findings().iter().filter(matters).map(blamed).collect();
        expected.sort();
        found.sort();
        if found == expected { Ok(()) } else { Err(format!("expected {expected:?}, found {found:?}")) }
    }

    fn check_status(&self, run: &Run) -> Result<(), String> {
        let has_errors = run.findings().iter().any(|finding| finding["severity"] == "error");
        let own = self.markers("status").first().map(|(status, _)| status.parse().unwrap());
        let expected = own.unwrap_or(if has_errors { FOUND_ERRORS } else { 0 });
        if run.status == Some(expected) { Ok(()) } else { Err(format!("status {:?}, not {expected}", run.status)) }
    }

    fn check(&self, run: &Run) -> Result<(), String> {
        let verdict = self.check_findings(run).and_then(|()| self.check_status(run));
        verdict.map_err(|problem| format!("{self:?}: {problem}\n{}", run.stderr))
    }

    #[track_caller]
    fn passes(&self, driver: Driver, flags: &[&str]) -> Run {
        let run = self.run(driver, flags);
        self.check(&run).unwrap_or_else(|problem| panic!("{problem}"));
        run
    }

    fn assert_snapshot(&self, run: &Run) {
        let name = self.file.trim_end_matches(".c").replace('/', "-");
        insta::with_settings!({ snapshot_path => "snapshots/cases", prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, steady(&run.stderr));
        });
    }
}

/// Hides what differs between two runs: the checkout's path, addresses, rates, and the ids of processes and threads.
fn steady(report: &str) -> String {
    let steady_line = |line: &str| {
        // How much a program has done can depend on timing.
        let clauses: Vec<_> = line.split("; ").filter(|clause| !clause.starts_with("checked ")).collect();
        let line = clauses.join("; ");
        let mut words: Vec<_> = line.split(' ').collect();
        for at in 0..words.len() {
            match words[..=at] {
                [.., word] if word.starts_with("0x") => {
                    words[at] = if word.ends_with(',') { "0x...," } else { "0x..." }
                }
                [.., "by", _, "a", unit] if unit.starts_with("second") || unit.starts_with("minute") => {
                    (words[at - 2], words[at]) = ("N", if unit.ends_with(';') { "second;" } else { "second" });
                }
                [.., "process", id] if id.starts_with(|first: char| first.is_ascii_digit()) => words[at] = "PID",
                [.., "thread", id] if id.parse::<u32>().is_ok() => words[at] = "TID",
                _ => {}
            }
        }
        words.join(" ") + "\n"
    };
    report.replace(&in_repo("").display().to_string(), "").lines().map(steady_line).collect()
}

/// Runs the cases that `is_wanted`. Only those that `may_lack` a feature may say so.
fn check_all(driver: Driver, is_wanted: impl Fn(&Case) -> bool, may_lack: impl Fn(&Case) -> bool) -> Vec<(Case, Run)> {
    let cases = Case::chosen().into_iter().filter(is_wanted);
    let mut runs: Vec<_> = cases.map(|case| (case.clone(), case.run(driver, &[]))).collect();
    runs.retain(|(case, run)| run.status != Some(LACKS_FEATURE) || !may_lack(case));
    let problems: Vec<_> = runs.iter().filter_map(|(case, run)| case.check(run).err()).collect();
    assert!(
        problems.is_empty(),
        "{} of {} failed on {driver:?}:\n\n{}",
        problems.len(),
        runs.len(),
        problems.join("\n")
    );
    runs
}

#[test]
fn cases_on_pocl() {
    let optional = [
        "need_test_driver",
        "need_usm",
        "INTEL",
        "\"pipes\"",
        "\"device queues\"",
        "\"a failed link",
        "\"no system SVM\"",
    ];
    check_all(Driver::Pocl, |_| true, |case| optional.iter().any(|feature| case.source().contains(feature)));
}

#[test]
fn cases_on_the_test_driver_and_their_text() {
    for (case, run) in check_all(PLAIN, |case| case.file != COUNT_CASE, |_| false) {
        // The frames of `opencl.hpp` depend on its version, and the names of objects on the order of threads.
        let is_steady = case.file.ends_with(".c") && !case.source().contains("pthread_create");
        if is_steady && !case.markers("expect").is_empty() {
            case.assert_snapshot(&run);
        }
    }
    for case in Case::chosen().into_iter().filter(|case| case.file == COUNT_CASE) {
        case.assert_snapshot(&case.passes(COUNTS_CHILDREN, &[]));
    }
}

#[test]
fn cases_on_a_driver_that_counts_children_reuses_addresses_and_calls_back_on_a_thread() {
    check_all(COUNTS_CHILDREN, |_| true, |_| false);
}

#[test]
fn cases_on_a_driver_without_argument_information() {
    let need_it =
        ["host-pointer-as-buffer-argument.c", "sampler-as-buffer-argument.c", "legal-scalar-equal-to-handle.c"];
    let sets_arguments =
        |case: &Case| ["set_buffer", "setArg", "KernelArg"].iter().any(|call| case.source().contains(call));
    let is_wanted = |case: &Case| sets_arguments(case) && !need_it.contains(&case.file.as_str());
    check_all(Driver::Icd("no-arg-info,reuse-addresses"), is_wanted, |_| false);
}

/// The audit turns the quarantine off, so this also has every address reused at once.
#[test]
fn correct_programs_on_a_correct_driver_pass_the_audit() {
    for case in Case::chosen().into_iter().filter(|case| case.markers("expect").is_empty()) {
        case.passes(COUNTS_CHILDREN, &["--audit-driver"]);
    }
}

#[test]
fn each_fault_of_a_driver_is_an_error_under_the_audit() {
    for fault in DRIVER_FAULTS {
        let case = Case::new(&format!("driver/{fault}.c"));
        let run = case.passes(Driver::Icd(fault), &["--audit-driver"]);
        assert_eq!(run.status, Some(FOUND_ERRORS), "{fault}");
        case.assert_snapshot(&run);
    }
}

#[test]
fn the_audit_is_silent_without_the_fault() {
    for case in Case::all_in("driver/") {
        for driver in [PLAIN, COUNTS_CHILDREN, Driver::Pocl] {
            case.run(driver, &["--audit-driver"]).assert_clean();
        }
    }
}

#[test]
fn the_audit_lets_a_driver_tidy_up_at_exit() {
    for driver in ["destroys-at-exit", "destroys-early-at-exit"] {
        Case::new("leak-buffer-on-error-path.c").passes(Driver::Icd(driver), &["--audit-driver"]);
    }
}

#[test]
fn the_audit_accuses_no_driver_of_what_follows_an_undefined_release() {
    let driver = Driver::Icd("early-destruction,incomplete-event,leaks-after=fill");
    let run = Case::new("options/released-under-user-event.c").run(driver, &["--audit-driver"]);
    assert!(run.rules().iter().all(|rule| !rule.starts_with("driver-")) && run.status != Some(1), "{}", run.stderr);
}

#[test]
fn the_audit_misses_no_callback_that_the_program_holds_up() {
    let case = Case::new("options/slow-callback-at-exit.c");
    for case in [case.fixed(), case] {
        case.run(Driver::Icd("threaded-callbacks"), &["--audit-driver"]).assert_clean();
    }
}

#[test]
fn without_the_audit_a_fault_of_the_driver_is_at_most_a_note() {
    let mut noted = BTreeSet::new();
    for fault in DRIVER_FAULTS {
        let run = Case::new(&format!("driver/{fault}.c")).run(Driver::Icd(fault), &[]);
        run.assert_clean();
        noted.extend(run.findings().iter().map(|finding| finding["rule"].as_str().unwrap().to_owned()));
    }
    // The others take calls of the layer's own to see.
    let seen =
        ["driver-duplicate-handle", "driver-handle-with-error", "driver-incomplete-event", "driver-repeated-callback"];
    assert_eq!(noted, seen.map(str::to_owned).into());
}

#[test]
fn every_rule_has_a_case_a_snapshot_and_a_section_of_the_manual() {
    let listed = text(&Lab::new(PLAIN).command(CLSAN).arg("explain").output().unwrap().stdout);
    let rules: BTreeSet<_> = listed.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect();
    let cases = [Case::all_in(""), Case::all_in("driver/")].concat();
    let expected = cases.iter().flat_map(|case| case.markers("expect")).map(|(rule, _)| rule);
    // tests/inject.rs has these.
    let injected = ["crash", "hang", "ignored-failure", "left-at-exit"].map(str::to_owned);
    assert_eq!(expected.chain(injected.clone()).collect::<BTreeSet<_>>(), rules);

    let manual = std::fs::read_to_string(in_repo("docs/rules.md")).unwrap();
    let sections = manual.lines().filter_map(|line| line.strip_prefix("## ")).map(str::to_owned);
    assert_eq!(sections.collect::<BTreeSet<_>>(), rules);
    for section in manual.split("\n## ").skip(1) {
        assert!(section.contains("// faulty") && section.contains("// fixed"), "an example is missing:\n{section}");
    }

    let files = std::fs::read_dir(in_repo("tests/snapshots/cases")).unwrap();
    let snapshots: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    for rule in rules.iter().filter(|rule| !injected.contains(rule)) {
        assert!(snapshots.contains(&format!("[{rule}]")), "no snapshot shows {rule}");
    }
}

#[test]
fn every_faulty_case_has_a_fixed_twin() {
    for case in Case::all_in("").into_iter().filter(|case| !case.fixed && case.file != COUNT_CASE) {
        let is_faulty = !case.file.starts_with("legal-");
        assert_eq!(
            (!case.markers("expect").is_empty(), case.source().contains("FIXED")),
            (is_faulty, is_faulty),
            "{case:?}"
        );
    }
}

#[test]
fn a_free_in_flight_is_an_error_unless_the_memory_has_atomics() {
    assert_eq!(Case::new("svm-freed-under-pending-kernel.c").passes(PLAIN, &[]).status, Some(FOUND_ERRORS));
    assert_eq!(Case::new("svm-with-atomics-freed-in-flight.c").passes(PLAIN, &[]).status, Some(0));
}

#[test]
fn memory_that_a_kernel_need_not_use_draws_only_warnings() {
    assert_eq!(Case::new("usm-freed-under-a-kernel-that-may-use-it.c").passes(PLAIN, &[]).status, Some(0));
}

#[test]
fn the_report_names_each_unknown_function_that_was_called() {
    let named = |run: Run| {
        let sentences = run.json["weakened"].as_array().unwrap().iter().map(|sentence| sentence.as_str().unwrap());
        let names = sentences.inspect(|sentence| assert!(run.stderr.contains(sentence), "{}", run.stderr));
        names.map(|sentence| sentence.split([' ', ',']).nth(4).unwrap().to_owned()).collect::<Vec<_>>()
    };
    let vendor = Case::new("unknown-function-hides-nothing-else.c").fixed();
    assert_eq!(named(vendor.passes(PLAIN, &[])), ["clCreateBufferCLSANTEST", "clEnqueueDrainCLSANTEST"]);
    let recording = Case::new("options/recording-without-versions.c");
    assert_eq!(named(recording.passes(PLAIN, &[])), [""; 0]);
    assert_eq!(named(recording.passes(Driver::Icd("no-extension-versions"), &[])), ["clCommandFillBufferKHR"]);
}

#[test]
fn a_profiling_query_that_succeeds_too_early_proves_nothing() {
    let (case, driver) = (Case::new("options/early-profiling.c"), Driver::Icd("early-profiling"));
    case.passes(driver, &[]);
    case.fixed().passes(driver, &[]);
}

#[test]
fn each_platform_keeps_its_own_extension_functions() {
    let (case, driver) = (Case::new("options/two-platforms.c"), Driver::Icd("two-platforms,memory-limit=1000000"));
    case.passes(driver, &[]);
    case.fixed().passes(driver, &[]);
}

#[test]
fn the_quarantine_changes_nothing_that_a_program_prints() {
    let case = Case::new("legal-quarantine-is-invisible.c");
    for driver in [Driver::Pocl, PLAIN, COUNTS_CHILDREN] {
        let bare = Lab::new(driver).command(case.binary()).output().unwrap();
        assert!(bare.status.success(), "{}", text(&bare.stderr));
        assert_eq!(case.passes(driver, &[]).stdout, text(&bare.stdout), "{driver:?}");
    }
}

#[test]
fn the_quarantine_gives_way_when_memory_runs_out() {
    Case::new("options/tight-memory.c").passes(Driver::Icd("memory-limit=1000000"), &[]);
}

#[test]
fn the_quarantine_keeps_to_its_bounds() {
    // Each buffer has 4 KiB.
    let rounds = [
        (&[][..], "256\n"),
        (&["--quarantine-objects=10"], "10\n"),
        (&["--quarantine-bytes=20K"], "5\n"),
        (&["--quarantine-bytes=1K"], "0\n"),
        (&["--quarantine-objects=0"], "0\n"),
        (&["--quarantine-bytes=0"], "0\n"),
    ];
    for (flags, expected) in rounds {
        assert_eq!(
            Case::new("options/rounds-until-reuse.c").passes(REUSES_ADDRESSES, flags).stdout,
            expected,
            "{flags:?}"
        );
    }
}

#[test]
fn a_finding_on_a_reused_address_tells_of_the_earlier_owner() {
    let case = Case::new("options/stale-handle-without-quarantine.c");
    case.assert_snapshot(&case.passes(REUSES_ADDRESSES, &["--quarantine-objects=0"]));
}

#[test]
fn on_error_decides_what_becomes_of_a_faulty_call() {
    let modes = [
        ("skip", FOUND_ERRORS, "status -38, event NULL, 0 traps\n"),
        ("forward", FOUND_ERRORS, "status -38, event untouched, 0 traps\n"),
        ("trap", FOUND_ERRORS, "status -38, event NULL, 1 traps\n"),
        ("abort", 128 + libc::SIGABRT, ""),
    ];
    let case = Case::new("options/on-error.c");
    for (mode, status, printed) in modes {
        let run = case.run(PLAIN, &["--on-error", mode]);
        assert_eq!((case.check_findings(&run), run.status, &*run.stdout), (Ok(()), Some(status), printed), "{mode}");
    }
}

#[test]
fn a_warning_does_not_abort() {
    Case::new("buffer-released-while-mapped.c").passes(PLAIN, &["--on-error=abort"]);
}

#[test]
fn the_limits_of_growth_and_backlog_are_options() {
    for (file, flag) in [
        ("growth-across-contexts.c", "--growth-objects=5000"),
        ("growth-context-created-every-request.c", "--growth-objects=5000"),
        ("backlog-of-commands.c", "--backlog-commands=12000"),
        ("backlog-of-few-large-buffers.c", "--backlog-bytes=200M"),
    ] {
        Case::new(file).run(PLAIN, &[flag]).assert_clean();
    }
    let by_bytes = ["--growth-objects=1000000", "--growth-bytes=200K"];
    Case::new("growth-across-contexts.c").passes(PLAIN, &by_bytes);
}
