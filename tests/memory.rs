//! What the layer and its quarantine keep must follow the live objects, and not the number of calls.

mod common;

use common::{Driver, Lab, text};

/// The number that the program prints, with the layer or without.
fn measure(driver: Driver, source: &str, scenes: &[&[&str]]) -> Vec<(i64, i64)> {
    let lab = Lab::new(driver);
    let program = lab.compile(source, &[]);
    let bare_and_checked = |arguments: &&[&str]| {
        [lab.command(&program), lab.with_layer(&program, "")].map(|mut command| {
            let output = command.args(*arguments).output().unwrap();
            assert!(output.status.success(), "{arguments:?}: {}", text(&output.stderr));
            text(&output.stdout).trim().parse().unwrap()
        })
    };
    scenes.iter().map(bare_and_checked).map(<(i64, i64)>::from).collect()
}

#[test]
fn the_quarantine_counts_what_its_events_and_kernels_hold_in_all_contexts() {
    let scenes: [&[&str]; 4] = [&["events"], &["kernels"], &["images"], &["contexts"]];
    let held = measure(Driver::Icd("holds-memory"), "cases/options/held-memory.c", &scenes);
    for (scene, (bare, checked)) in scenes.iter().zip(held) {
        assert!(bare == 0 && (16..=72).contains(&checked), "{scene:?}: {bare} MiB bare, {checked} MiB checked");
    }
}

#[test]
fn the_quarantine_releases_nothing_while_a_command_waits_for_an_unset_user_event() {
    assert_eq!(measure(Driver::Icd(""), "cases/options/held-memory.c", &[&["gate"]]), [(0, 0)]);
}

fn assert_levels_off(switches: &'static str, scenes: &[&[&str]], bytes_a_round: i64) {
    for (scene, (bare, checked)) in
        scenes.iter().zip(measure(Driver::Icd(switches), "cases/options/levels-off.c", scenes))
    {
        assert!(checked - bare < bytes_a_round, "{scene:?}: a round takes {bare} bytes bare, {checked} checked");
    }
}

#[test]
fn the_histories_level_off() {
    assert_levels_off("reuse-addresses", &[&["waits", "20000"], &["never-waits", "40000"], &["contexts", "4000"]], 16);
}

/// A round has three objects of 128 bytes. The index may take a new table meanwhile, as the addresses move on.
#[test]
fn objects_are_forgotten_although_their_addresses_are_never_used_again() {
    assert_levels_off("", &[&["waits", "40000"]], 256);
}
