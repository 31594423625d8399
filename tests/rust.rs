//! The example in Rust, under `cargo test`.

mod common;

use common::{Driver, Lab, in_repo};

#[test]
fn a_leak_under_cargo_test_is_blamed_on_its_line_and_its_test() {
    let (manifest, built) = (in_repo("examples/rust/Cargo.toml"), concat!(env!("CARGO_TARGET_TMPDIR"), "/rust"));
    let arguments = ["test", "--offline", "--manifest-path", manifest.to_str().unwrap(), "--target-dir", built];
    let lab = Lab::new(Driver::Pocl);
    let run = lab.run(&[], env!("CARGO"), &arguments);
    assert!(run.stdout.contains("2 passed"), "{}\n{}", run.stdout, run.stderr);
    assert_eq!((run.status, run.rules()), (Some(23), vec!["leak"]), "{}", run.stderr);

    let (leak, source) = (&run.findings()[0], in_repo("examples/rust/src/lib.rs"));
    assert_eq!(leak["location"]["file"], source.to_str().unwrap());
    assert!(leak["source"].as_str().unwrap().contains("let buffer = unsafe { clCreateBuffer("), "{leak}");
    assert_eq!(leak["test"], "tests::a_buffer_can_grow", "{}", run.stderr);

    // As version 0.1.0 wrote it.
    let mut earlier = serde_json::json!({ "schema": 1, "findings": [leak] });
    earlier["findings"][0]["test"].take();
    std::fs::write(lab.path("baseline.json"), earlier.to_string()).unwrap();
    assert_eq!(lab.run(&["--baseline", "baseline.json"], env!("CARGO"), &arguments).status, Some(0));
}
