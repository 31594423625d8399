//! Java programs on JNA: findings name Java lines and JUnit's tests.

mod common;

use common::{Driver, Lab, Run, in_repo, text};
use serde_json::Value;

const CLASS_PATH: &str = "classes:/usr/share/java/jna.jar:/usr/share/java/junit4.jar:/usr/share/java/hamcrest.jar";

/// A project with its sources where Maven has them.
fn project(driver: Driver, flags: &[&str]) -> Lab {
    let lab = Lab::new(driver);
    std::fs::create_dir_all(lab.path("src/main")).unwrap();
    std::os::unix::fs::symlink(in_repo("tests/programs/java"), lab.path("src/main/java")).unwrap();
    let sources =
        ["Device", "Faults", "BufferTest", "EarlyRead"].map(|class| format!("src/main/java/app/{class}.java"));
    let built =
        lab.command("javac").args(["-cp", CLASS_PATH, "-d", "classes"]).args(flags).args(sources).output().unwrap();
    assert!(built.status.success(), "the tests need a JDK, libjna-java and junit4: {}", text(&built.stderr));
    lab
}

fn java(lab: &Lab, arguments: &[&str]) -> Run {
    java_with(lab, &[], arguments)
}

fn java_with(lab: &Lab, flags: &[&str], arguments: &[&str]) -> Run {
    let native_half = format!("-Djna.boot.library.path=/usr/lib/{}-linux-gnu/jni", std::env::consts::ARCH);
    lab.run(flags, "java", &[&["-cp", CLASS_PATH, &native_half], arguments].concat())
}

/// The word after `at:` on the frame's line, or else its function.
fn mark(frame: &Value) -> String {
    let marked = || {
        let source = std::fs::read_to_string(frame["file"].as_str()?).ok()?;
        Some(source.lines().nth(frame["line"].as_u64()? as usize - 1)?.split_once("at: ")?.1.to_owned())
    };
    marked().unwrap_or_else(|| frame["function"].as_str().unwrap_or("?").to_owned())
}

fn findings(run: &Run) -> Vec<String> {
    let describe = |it: &Value| format!("{} {} x{}", it["rule"].as_str().unwrap(), mark(&it["location"]), it["count"]);
    let mut all: Vec<_> = run.findings().iter().map(describe).collect();
    all.sort();
    all
}

#[test]
fn two_leaks_and_a_use_after_release_are_blamed_on_their_java_lines() {
    let lab = project(Driver::Pocl, &[]);
    let run = java(&lab, &["app.Faults"]);
    assert_eq!(findings(&run), ["leak frame x1000", "leak worker x1", "use-after-release stale x1"], "{}", run.stderr);
    let in_loop = run.findings().iter().find(|finding| finding["count"] == 1000).unwrap();
    assert_eq!(mark(in_loop["stack"].as_array().unwrap().last().unwrap()), "caller");
    java(&lab, &["app.Faults", "fixed"]).assert_clean();
}

#[test]
fn classes_without_lines_give_their_methods() {
    let run = java(&project(Driver::Icd(""), &["-g:none"]), &["-Xcheck:jni", "app.Faults"]);
    let expected =
        ["leak app.Faults.frame x1000", "leak app.Faults.lambda$main$0 x1", "use-after-release app.Faults.main x1"];
    assert_eq!(findings(&run), expected, "{}", run.stderr);
}

#[test]
fn junit_names_the_test() {
    let lab = project(Driver::Icd(""), &[]);
    let run = java(&lab, &["org.junit.runner.JUnitCore", "app.BufferTest"]);
    assert!(run.stdout.contains("OK (2 tests)"), "{}", run.stdout);
    assert_eq!(findings(&run), ["leak allocate x1"], "{}", run.stderr);
    assert_eq!(run.findings()[0]["test"], "app.BufferTest.forgets");
}

#[test]
fn the_guard_blames_an_early_read_and_leaves_the_jvm_its_own_faults() {
    let lab = project(Driver::Pocl, &[]);
    let run = java_with(&lab, &["--guard-host"], &["app.EarlyRead"]);
    assert_eq!((findings(&run), &*run.stdout), (vec!["host-access early x1".to_owned()], "101 7\n"), "{}", run.stderr);
    let fixed = java_with(&lab, &["--guard-host"], &["app.EarlyRead", "fixed"]);
    fixed.assert_clean();
    assert_eq!(fixed.stdout, run.stdout);
}
