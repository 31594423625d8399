//! Builds the layer as a shared library, so that the command can embed it and `cargo install` is enough.

use std::env;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

const NESTED: &str = "CLSAN_BUILDING_LAYER";
/// Puts the release build of the layer into a debug build of the command, for the tests.
const RELEASE_LAYER: &str = "CLSAN_RELEASE_LAYER";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(switch_library)");
    println!("cargo::rerun-if-env-changed={NESTED}");
    if env::var_os(NESTED).is_some() {
        return;
    }
    println!("cargo::rerun-if-env-changed={RELEASE_LAYER}");
    for input in ["src", "docs/rules.md", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let linting = env::var("RUSTC_WORKSPACE_WRAPPER").is_ok_and(|wrapper| wrapper.contains("clippy"));
    embed("CLSAN_SWITCH", &if linting { placeholder(&out) } else { build_switch(&out) });
    embed("CLSAN_LAYER", &if linting { placeholder(&out) } else { build_layer(&out) });
}

/// The hash names the library's folder in the user's cache.
fn embed(variable: &str, library: &Path) {
    let mut hasher = DefaultHasher::new();
    hasher.write(&std::fs::read(library).expect("the library was built"));
    println!("cargo::rustc-env={variable}={}", library.display());
    println!("cargo::rustc-env={variable}_HASH={:016x}", hasher.finish());
}

/// Clippy links nothing, and its builds are kept apart from real ones.
fn placeholder(out: &Path) -> PathBuf {
    let path = out.join("no-layer");
    std::fs::write(&path, []).expect("OUT_DIR is writable");
    path
}

fn build_layer(out: &Path) -> PathBuf {
    let is_release = env::var("PROFILE").as_deref() == Ok("release") || env::var_os(RELEASE_LAYER).is_some();
    let profile = if is_release { "layer" } else { "layer-dev" };
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let status = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args(["rustc", "--lib", "--crate-type", "cdylib", "--no-default-features"])
        .args(["--profile", profile, "--target", &target, "--target-dir"])
        .arg(out)
        // Loaders may unload a layer, but its exit hook and the driver's callbacks still point into it.
        .args(["--", "-C", "link-arg=-Wl,-z,nodelete"])
        .env(NESTED, "1")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo can be started");
    assert!(status.success(), "the layer did not build");
    out.join(target).join(profile).join("libclsan.so")
}

/// The switch has no dependency, not even `std`, so the compiler alone builds it.
fn build_switch(out: &Path) -> PathBuf {
    let library = out.join("libclsan-switch.so");
    let status = Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC"))
        .args(["src/sys/linux/switch/lib.rs", "--crate-name=switch", "--crate-type=cdylib", "--edition=2024"])
        .args(["--cfg=switch_library", "-Copt-level=2", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(["-Clink-arg=-Wl,--no-undefined", "--target", &env::var("TARGET").expect("cargo sets TARGET")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg("-o")
        .arg(&library)
        .status()
        .expect("rustc can be started");
    assert!(status.success(), "the switch did not build");
    library
}
