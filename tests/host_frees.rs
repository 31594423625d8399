//! `host-memory-freed`: the ways in which a program frees lent memory, and the processes that it does that in.

mod common;
#[path = "programs/host/scenes.rs"]
mod scenes;

use common::{Driver, Lab, in_repo, text};
use scenes::{ADDRESS_SANITIZER, DRIVERS, Scenes};

const ICD: Driver = Driver::Icd("");

const FREES: [(&str, &str); 8] = [
    ("free", "error host-memory-freed at free"),
    ("pointer-to-free", "error host-memory-freed at pointer"),
    ("realloc", "error host-memory-freed at realloc"),
    ("thread", "error host-memory-freed at thread"),
    ("library", "error host-memory-freed at library"),
    ("source", "warning host-memory-changed at source"),
    ("idle", "warning host-memory-freed at idle"),
    ("released-and-busy", "error host-memory-freed at busy"),
];

fn frees(driver: Driver, build: &[&str]) -> Scenes {
    let mut scenes = Scenes::new(driver, "frees.c", build);
    scenes.argument = scenes.library("disposer.c", &[]);
    scenes
}

fn sees_each_free(scenes: &Scenes) {
    for (scene, finding) in FREES {
        let run = scenes.expect(scene, &[finding]);
        assert!(!run.stderr.contains("weakened"), "{}", run.stderr);
    }
}

#[test]
fn each_free_is_blamed_and_the_run_goes_on() {
    for scenes in DRIVERS.map(|driver| frees(driver, &[])) {
        sees_each_free(&scenes);
        scenes.expect("munmap", &["error host-memory-freed at munmap"]);
        scenes.expect("mapped-again", &["warning host-memory-freed at mapped-again"]);
    }
}

#[test]
fn correct_programs_are_silent() {
    for scenes in DRIVERS.map(|driver| frees(driver, &[])) {
        for scene in ["frames", "neighbours", "unmap-of-read-mapping", "cancelled", "sharing"] {
            scenes.expect(&format!("legal-{scene}"), &[]);
        }
    }
}

#[test]
fn a_kernel_that_writes_one_of_two_buffers_on_one_array() {
    frees(ICD, &[]).expect("kernel-in-place", &["warning host-memory-shared at in-place"]);
}

#[test]
fn memory_in_a_frame_that_has_returned() {
    let scenes = frees(ICD, &[]);
    scenes.expect("local-target", &["error host-memory-freed at local-target"]);
    scenes.expect("local-source", &["warning host-memory-changed at local-source"]);
    scenes.expect("local-storage", &["error host-memory-freed at local-storage"]);
}

#[test]
fn a_free_is_put_off_until_it_is_safe_unless_faulty_calls_are_forwarded() {
    let mut scenes = frees(ICD, &[]);
    let warning = ["warning host-memory-freed at held"];
    assert_eq!(scenes.expect("held-until-deleted", &warning).stdout, "held\nfreed\n");
    scenes.flags.push("--on-error=forward");
    assert_eq!(scenes.expect("held-until-deleted", &warning).stdout, "freed\nfreed\n");
}

#[test]
fn however_the_program_is_linked() {
    for build in [&["-fno-pie", "-no-pie"][..], &["-fno-plt", "-Wl,-z,now,-z,relro"], &["-Wl,-z,norelro,-z,lazy"]] {
        sees_each_free(&frees(ICD, build));
    }
}

#[test]
fn with_the_layer_alone() {
    let scenes = frees(ICD, &[]);
    let output = scenes.lab.with_layer(&scenes.program, "exitcode=9").arg("free").output().unwrap();
    assert_eq!(output.status.code(), Some(9));
    assert!(text(&output.stderr).contains("error[host-memory-freed]"), "{}", text(&output.stderr));
}

#[test]
fn beside_address_sanitizer() {
    sees_each_free(&frees(Driver::Pocl, &[ADDRESS_SANITIZER]));
}

#[test]
fn beside_a_replaced_allocator() {
    let mut scenes = frees(ICD, &[]);
    scenes.prefix.push(format!("LD_PRELOAD={}", scenes.library("allocator.c", &["-fno-builtin"])));
    sees_each_free(&scenes);

    scenes.library("allocator.c", &["-fno-builtin", "-DNO_SIZES"]);
    let run = scenes.expect("thread", &["error host-memory-freed at thread"]);
    assert!(run.json["weakened"][0].as_str().unwrap().contains("malloc_usable_size"), "{}", run.stderr);
}

#[test]
fn the_report_says_when_frees_cannot_be_seen() {
    let scenes = frees(ICD, &["-fno-builtin", in_repo("tests/programs/host/allocator.c").to_str().unwrap()]);
    let run = scenes.expect("free", &[]);
    assert!(run.json["weakened"][0].as_str().unwrap().contains("an allocator of its own"), "{}", run.stderr);
    assert!(!scenes.expect("legal-nothing-lent", &[]).stderr.contains("weakened"));
}

#[test]
fn with_forks_unloading_and_sixteen_threads_that_allocate() {
    frees(ICD, &[]).expect("hazards", &["warning host-memory-freed at library"]);
}

#[test]
fn in_cpp() {
    let expected = ["aligned", "array", "vector"].map(|mark| format!("error host-memory-freed at {mark}"));
    for build in [&[][..], &["-static-libstdc++"], &[ADDRESS_SANITIZER]] {
        Scenes::new(ICD, "deletes.cpp", build).expect("", &expected.each_ref().map(String::as_str));
    }
}

#[test]
fn in_rust() {
    let lab = Lab::new(Driver::Pocl);
    let program = lab.path("drops");
    let mut rustc = std::process::Command::new("rustc");
    let built = rustc.args(["--edition=2024", "-g", "-o"]).arg(&program).arg(in_repo("tests/programs/host/drops.rs"));
    assert!(built.status().unwrap().success());
    Scenes::of(lab, program).expect("", &["error host-memory-freed at drop"]);
}

#[test]
fn in_python() {
    let scenes = Scenes::in_python("arrays.py");
    scenes.expect("dropped", &["error host-memory-freed at dropped"]);
    scenes.expect("legal-dropped", &[]);
}
