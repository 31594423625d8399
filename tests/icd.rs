//! The test driver itself. `probes.rs` covers its faults.

mod common;

use common::{Driver, Lab, in_repo, text};

#[test]
fn the_driver_behaves_as_its_readme_says() {
    let lab = Lab::new(Driver::Icd(""));
    let tour = lab.compile("icd/tour.c", &[]);
    for (part, switches) in [
        ("bad_handles", ""),
        ("programs", ""),
        ("no_arg_info", "no-arg-info"),
        ("out_of_order", ""),
        ("odd_creators", ""),
        ("two_platforms", "two-platforms"),
        ("room_for_one_buffer", "memory-limit=6000, reuse-addresses"),
        ("holds_memory", "holds-memory"),
        ("vendor_functions", ""),
    ] {
        let output = lab.command(&tour).arg(part).env("CLSAN_ICD", switches).output().unwrap();
        assert!(output.status.success(), "{part}: {}", text(&output.stderr));
    }
}

#[test]
fn leftovers_are_destroyed_before_or_after_other_exit_handlers() {
    let lab = Lab::new(Driver::Icd(""));
    let tour = lab.compile("icd/tour.c", &[]);
    for (switch, said) in
        [("", "exit "), ("destroys-at-exit", "exit destroyed "), ("destroys-early-at-exit", "destroyed exit ")]
    {
        let output = lab.command(&tour).arg("leaks_a_buffer").env("CLSAN_ICD", switch).output().unwrap();
        assert_eq!(text(&output.stdout), said, "{switch}");
    }
}

#[test]
fn an_unknown_switch_is_named_with_the_valid_ones_which_are_all_documented() {
    let lab = Lab::new(Driver::Icd("reuse-addresses,nonsense"));
    let output = lab.command(lab.compile("icd/tour.c", &[])).arg("programs").output().unwrap();
    let message = text(&output.stderr);
    let (problem, valid) = message.trim().split_once("; choose from ").expect(&message);
    assert_eq!((output.status.code(), problem), (Some(2), r#"clsan-icd: CLSAN_ICD: unknown switch "nonsense""#));
    let readme = std::fs::read_to_string(in_repo("icd/README.md")).unwrap();
    assert_eq!(valid.split(", ").find(|switch| !readme.contains(&format!("`{switch}`"))), None);
}
