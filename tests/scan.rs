//! Lost or kept: whether a program still had the handles that it leaked.

mod common;

use common::{Driver, Lab, in_repo, text};
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;

/// What the source says of the buffers of each line.
fn expected(source: &str, ends_by_exit: bool) -> BTreeMap<u64, String> {
    let source = std::fs::read_to_string(in_repo("tests/programs/scan").join(source)).unwrap();
    let verdict = |line: &str| {
        let comment = line.rsplit_once(" // ").or(line.rsplit_once(" # "))?.1;
        let word = comment.split(' ').next().filter(|word| ["kept", "lost", "unknown"].contains(word))?;
        (ends_by_exit || comment != "kept on exit").then(|| word.to_owned())
    };
    (1..).zip(source.lines()).filter_map(|(number, line)| Some((number, verdict(line)?))).collect()
}

/// What the record says of the buffers of each size.
fn verdicts(mut command: Command) -> BTreeMap<u64, String> {
    let folder = tempfile::tempdir().unwrap();
    let output = command.env("CLSAN_OPTIONS", format!("quiet=1:record={}", folder.path().display())).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    let record = std::fs::read_to_string(folder.path().read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
    let leaks = record.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["leak"].clone());
    let mut verdicts = BTreeMap::new();
    for leak in leaks.filter(|leak| leak["kind"] == "buffer") {
        let verdict = leak["reachable"].as_bool().map_or("unknown", |is_kept| if is_kept { "kept" } else { "lost" });
        let size = leak["bytes"].as_u64().unwrap() / leak["count"].as_u64().unwrap();
        // The compiler may unroll a loop, and one lost handle makes its line lost.
        if verdicts.get(&size).is_none_or(|earlier| earlier == "kept" || verdict == "lost") {
            verdicts.insert(size, verdict.to_owned());
        }
    }
    verdicts
}

#[test]
fn each_way_to_keep_or_lose_a_handle() {
    for driver in [Driver::Pocl, Driver::Icd("")] {
        let lab = Lab::new(driver);
        let program = lab.compile("scan/ways.cpp", &[]);
        for arguments in [&[][..], &["exit"]] {
            let mut command = lab.with_layer(&program, "");
            command.args(arguments);
            assert_eq!(verdicts(command), expected("ways.cpp", !arguments.is_empty()), "{driver:?} {arguments:?}");
        }
    }
}

#[test]
fn another_allocator_makes_nothing_that_is_kept_look_lost() {
    let lab = Lab::new(Driver::Icd(""));
    let mut command = lab.with_layer(lab.compile("scan/ways.cpp", &["-fsanitize=address"]), "");
    command.env("ASAN_OPTIONS", "detect_leaks=0");
    let found = verdicts(command);
    assert!(found.values().any(|verdict| verdict == "kept"), "{found:?}");
    for (line, verdict) in expected("ways.cpp", false) {
        assert!(found[&line] == verdict || found[&line] == "unknown", "line {line}: {found:?}");
    }
}

#[test]
fn python_objects_count_until_the_script_ends() {
    let lab = Lab::new(Driver::Pocl);
    // Debian's interpreter has its heap at low addresses.
    for python in ["python3", "/usr/bin/python3"] {
        let mut command = lab.with_layer(python, "");
        command.arg(in_repo("tests/programs/scan/keeps.py"));
        assert_eq!(verdicts(command), expected("keeps.py", false), "{python}");
    }
}

#[test]
fn a_heap_that_grows_under_the_scan_is_walked_to_its_end() {
    let lab = Lab::new(Driver::Icd(""));
    let program = lab.compile("scan/grows.c", &[]);
    assert_eq!(verdicts(lab.with_layer(&program, "")), expected("grows.c", false));
}

#[test]
fn memory_that_changes_under_the_scan_does_no_harm() {
    let lab = Lab::new(Driver::Icd(""));
    let program = lab.compile("scan/busy.c", &[]);
    for _ in 0..3 {
        assert_eq!(verdicts(lab.with_layer(&program, "")), expected("busy.c", false));
    }
}
