//! The layer as a library: what it exports and needs, and how loaders start it.

mod common;
#[path = "programs/hazards/harness.rs"]
mod harness;

use common::{LAYER, Lab, text};
use harness::{Hazard, ICD, assert_printed};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::Command;

fn binutils(tool: &str, flags: &[&str]) -> String {
    let output =
        Command::new(tool).args(flags).arg(LAYER).env("LC_ALL", "C").output().expect("the tests need binutils");
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout)
}

#[test]
fn only_the_four_entry_points_are_exported() {
    let symbols = binutils("nm", &["--dynamic", "--defined-only"]);
    let names: Vec<_> = symbols.lines().filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(names, ["clDeinitLayer", "clGetLayerInfo", "clInitLayer", "clInitLayerWithProperties"]);
}

#[test]
fn it_needs_only_the_c_runtime_and_is_never_unloaded() {
    let dynamic = binutils("readelf", &["--dynamic"]);
    let needed: Vec<_> = dynamic.lines().filter_map(|line| Some(line.split_once("Shared library: [")?.1)).collect();
    let runtime = ["libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so", "libgcc_s.so", "ld-"];
    assert!(!needed.is_empty(), "{dynamic}");
    assert!(needed.iter().all(|name| runtime.iter().any(|part| name.starts_with(part))), "{needed:?}");
    assert!(dynamic.contains("NODELETE"), "{dynamic}");
    // Static thread-local storage can run out in a program that has loaded many libraries.
    assert!(!dynamic.contains("STATIC_TLS"), "{dynamic}");
}

#[test]
fn each_init_gets_its_own_table_of_the_right_size() {
    let outcome = Hazard::built(Lab::new(ICD), "fake_loader.c", &["-Wl,--as-needed"]).with(&[LAYER]).without_layer();
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    assert_eq!(outcome.stdout, format!("clsan {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_systems_loader_and_a_current_one_load_it() {
    let mut hazard = Hazard::new("plain.c");
    hazard.check();
    hazard.on_wheel_loader().check();
}

#[test]
fn a_bad_option_is_named_and_the_program_is_still_checked() {
    let mut hazard = Hazard::new("plain.c");
    let long = "x".repeat(100_000);
    for options in [
        b"no_such_option=1".as_slice(),
        b"on_error=\xff\xfe",
        b"on_error=\x1b[2J",
        b"exitcode=256",
        b"stack_depth=-1",
        b"quarantine_bytes=99999999999999999999G",
        b"severity=leak",
        b"record=\"unclosed",
        b"=",
        b"suppressions=missing",
        b"suppressions=vendors",
        b"trace=vendors",
        long.as_bytes(),
    ] {
        hazard.environment = vec![("CLSAN_OPTIONS", OsString::from_vec(options.to_vec()))];
        let (clean, faulty) = (hazard.bare(false), hazard.bare(true));
        let shown = text(&options[..options.len().min(40)]);
        assert_eq!((clean.status, &*clean.stdout, faulty.status), (Some(0), "done\n", Some(0)), "{shown}");
        assert!(clean.stderr.starts_with("clsan: ") && !clean.stderr.contains('\x1b'), "{shown}: {clean:?}");
        assert_printed(&faulty.stdout, &faulty.stderr);
    }
}

#[test]
fn extreme_limits_change_no_verdict() {
    let mut hazard = Hazard::new("plain.c");
    for options in [
        "quarantine_objects=0",
        "quarantine_objects=1:quarantine_bytes=1",
        "quarantine_objects=4294967295:quarantine_bytes=18446744073709551615",
        "growth_objects=18446744073709551615:growth_bytes=18446744073709551615",
        "backlog_commands=4294967295:backlog_bytes=18446744073709551615",
        "growth_objects=0:growth_bytes=0:backlog_commands=0:backlog_bytes=0",
        "stack_depth=1",
    ] {
        hazard.options = options.into();
        let bare = hazard.bare(true);
        assert!(bare.status == Some(0) && !bare.stderr.contains("CLSAN_OPTIONS"), "{options}: {bare:?}");
        assert_printed(&bare.stdout, &bare.stderr);
    }
}
