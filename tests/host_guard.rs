//! `--guard-host`: each early touch is blamed on its line, and a correct program cannot tell.

mod common;
#[path = "programs/host/scenes.rs"]
mod scenes;

use common::Driver;
use scenes::{ADDRESS_SANITIZER, DRIVERS, Scenes, told};

const ICD: Driver = Driver::Icd("");

fn guarded(mut scenes: Scenes) -> Scenes {
    scenes.flags.push("--guard-host");
    scenes
}

#[test]
fn each_touch_of_a_protected_page_is_blamed_and_the_program_goes_on() {
    for scenes in DRIVERS.map(|driver| guarded(Scenes::new(driver, "touches.c", &[]))) {
        for (scene, mark) in [
            ("target", "target"),
            ("target-copied", "copied"),
            ("target-on-thread", "thread"),
            ("target-given-to-driver", "given"),
            ("source", "source"),
            ("before-map", "before-map"),
            ("after-unmap", "after-unmap"),
            ("read-only-mapping", "read-only"),
            ("handlers", "handlers"),
        ] {
            scenes.expect(scene, &[&format!("error host-access at {mark}")]);
        }
        scenes.expect("storage", &["error host-access at storage", "warning host-access at storage-not-used-again"]);
        scenes.expect("storage-refilled-for-the-next-buffer", &["warning host-access at refilled"]);
        scenes.expect("storage-in-use", &["error host-access at in-use"]);
        scenes.expect("freed", &["error host-memory-freed at freed"]);
    }
}

#[test]
fn svm_is_guarded_on_a_cpu_and_the_report_says_where_it_is_not() {
    let expected = ["error host-access at svm-read-only", "error host-access at svm-unmapped"];
    guarded(Scenes::new(Driver::Pocl, "touches.c", &[])).expect("svm", &expected);
    let run = guarded(Scenes::new(ICD, "touches.c", &[])).expect("svm", &[]);
    assert!(run.json["weakened"][0].as_str().unwrap().contains("only on CPU devices"), "{}", run.stderr);
}

#[test]
fn without_a_whole_page_a_read_gets_the_pattern_and_a_write_is_noticed_afterwards() {
    let scenes = guarded(Scenes::new(Driver::Pocl, "touches.c", &[]));
    for (scene, reads) in [("small-target-read", 2), ("small-mapping-read", 1)] {
        let run = scenes.expect(scene, &[]);
        assert_eq!(run.stdout, "ffffc15a\n".repeat(reads));
        assert!(run.stderr.contains("but gets 0xffffc15a"), "{}", run.stderr);
    }
    scenes.expect("small-target-written", &["error host-access at small-written"]);
    scenes.expect("small-source", &["warning host-memory-changed at small-source"]);
    scenes.expect("small-storage", &["error host-access at small-storage"]);
}

#[test]
fn address_sanitizer_stops_at_the_byte_and_the_report_has_the_finding() {
    let scenes = guarded(Scenes::new(Driver::Pocl, "touches.c", &[ADDRESS_SANITIZER]));
    let run = scenes.run("small-target-read");
    assert_eq!(told(&run), ["error host-access at small"], "{}", run.stderr);
    assert!(run.stderr.contains("use-after-poison"), "{}", run.stderr);
    scenes.expect("target-copied", &["error host-access at copied"]);
}

#[test]
fn a_real_crash_is_still_one() {
    let run = guarded(Scenes::new(ICD, "touches.c", &[])).run("crash");
    assert_eq!((run.status, told(&run)), (Some(128 + libc::SIGSEGV), vec![]), "{}", run.stderr);
}

#[test]
fn correct_programs_get_their_data() {
    let source = std::fs::read_to_string(common::in_repo("tests/programs/host/legal.c")).unwrap();
    let names: Vec<_> = source.split("SCENE(\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(names.len() > 10);
    let builds = [(Driver::Pocl, &[][..]), (Driver::Icd("holds-memory"), &[]), (DRIVERS[1], &[ADDRESS_SANITIZER])];
    for (driver, build) in builds {
        let scenes = guarded(Scenes::new(driver, "legal.c", build));
        for &scene in &names {
            let run = scenes.expect(scene, &[]);
            assert_eq!(run.stderr.contains("was not guarded"), scene == "native-kernel", "{scene}:\n{}", run.stderr);
        }
    }
}

#[test]
fn with_forks_unloading_and_sixteen_threads_that_allocate() {
    let mut scenes = guarded(Scenes::new(ICD, "frees.c", &[]));
    scenes.argument = scenes.library("disposer.c", &[]);
    scenes.expect("hazards", &["warning host-memory-freed at library"]);
}

#[test]
fn in_python() {
    let scenes = guarded(Scenes::in_python("arrays.py"));
    assert_eq!(scenes.expect("read", &["error host-access at early"]).stdout, "False\n");
    assert_eq!(scenes.expect("legal-read", &[]).stdout, "True\n");
}
