//! A report never costs another file, and never half of itself.

use crate::*;
use std::os::unix::fs::{PermissionsExt, symlink};

#[test]
fn an_output_that_would_cost_a_file_is_refused_before_the_run() {
    let lab = lab();
    steps(&lab, &[]);
    fs::write(lab.path("known.supp"), "leak:main\n").unwrap();
    fs::write(lab.path("notes"), "mine").unwrap();
    fs::write(lab.path("old.json"), r#"{"schema": 1, "findings": []}"#).unwrap();
    symlink("known.supp", lab.path("link")).unwrap();
    symlink("future", lab.path("dangling")).unwrap();
    let contents = || ["steps", "known.supp", "notes", "old.json"].map(|name| fs::read(lab.path(name)).unwrap());
    let (before, names) = (contents(), names_in(&lab.path("")));
    for (words, said) in [
        ("--trace ./steps touch ran", "which is a program"),
        ("--trace notes touch ran", "which is not a trace"),
        ("--html steps ./steps", "which is the program"),
        ("--log-file steps ./steps", "which is the program"),
        ("--dot notes touch ran notes", "which is an argument of the program"),
        ("--json link --suppressions known.supp touch ran", "the suppression file"),
        ("--sarif old.json --baseline old.json touch ran", "which is the baseline"),
        ("--json r --html vendors/../r touch ran", "--json and --html both name"),
        ("--junit dangling --trace future touch ran", "--junit and --trace both name"),
        ("--json - --sarif - touch ran", "both name -"),
        ("--json missing/r touch ran", "cannot write missing/r"),
        ("--trace missing/t touch ran", "cannot write missing/t"),
        ("--json vendors touch ran", "is a directory"),
    ] {
        assert_has(&expect(2, clsan(&lab, &["run"]).args(words.split(' '))).stderr, said);
        assert!(contents() == before && names_in(&lab.path("")) == names, "{words}");
    }
    expect(23, &mut clsan(&lab, &["run", "--baseline", "old.json", "--json", "old.json", "./steps", "leak"]));
    expect(0, &mut clsan(&lab, &["run", "--baseline", "old.json", "--json", "old.json", "./steps", "leak"]));
    expect(0, &mut clsan(&lab, &["run", "--json", "/dev/null", "--html", "/dev/null", "./steps"]));
}

#[test]
fn a_report_does_not_replace_a_record() {
    let lab = lab();
    lab.run(&["--record", "kept"], steps(&lab, &[]), &["leak"]);
    let record = format!("kept/{}", names_in(&lab.path("kept"))[0]);
    assert_has(&expect(2, &mut clsan(&lab, &["report", "kept", "--json", &record])).stderr, "which is a record");
    expect(23, &mut clsan(&lab, &["report", "kept"]));
}

#[test]
fn a_file_is_replaced_whole_or_not_at_all_and_keeps_its_link_and_mode() {
    let lab = lab();
    lab.run(&["--record", "kept"], steps(&lab, &[]), &["leak", "double-release"]);
    fs::write(lab.path("baseline"), "older").unwrap();
    fs::set_permissions(lab.path("baseline"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("baseline", lab.path("link")).unwrap();
    let names = names_in(&lab.path(""));

    let full_disk = r#"trap '' XFSZ; ulimit -f 1; exec "$0" report kept --json link"#;
    assert_has(&expect(23, lab.command("sh").args(["-c", full_disk, CLSAN])).stderr, "cannot write link");
    assert_eq!((text(&fs::read(lab.path("baseline")).unwrap()), names_in(&lab.path(""))), ("older".into(), names));

    expect(23, &mut clsan(&lab, &["report", "kept", "--json", "link"]));
    assert_has(&fs::read_to_string(lab.path("baseline")).unwrap(), "double-release");
    assert_eq!(lab.path("baseline").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_report_can_go_to_standard_output_or_a_descriptor() {
    let lab = lab();
    steps(&lab, &[]);
    let stdout = expect(23, &mut clsan(&lab, &["run", "--json", "-", "./steps", "leak"])).stdout;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&stdout).unwrap()["summary"]["errors"], 1);
    assert!(!lab.path("-").exists());

    let script = r#""$0" run --json /dev/stdout --junit /dev/fd/3 ./steps 'echo first' >out 3>xml; cat out xml"#;
    let both = expect(0, lab.command("sh").args(["-c", script, CLSAN])).stdout;
    assert!(both.starts_with("first\n{") && both.ends_with("</testsuites>\n"), "{both}");
}
