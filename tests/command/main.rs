//! The `clsan` command, as a user meets it.

#[path = "../common/mod.rs"]
mod common;

mod cache;
mod checked;
mod conformance;
mod doctor;
mod files;
mod install;
mod loaders;
mod processes;
mod records;
mod run;

use common::{CLSAN, Driver, Lab, text};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn lab() -> Lab {
    Lab::new(Driver::Icd(""))
}

fn steps(lab: &Lab, flags: &[&str]) -> PathBuf {
    lab.compile("command/steps.c", flags)
}

/// `command/library.c` as the shared library `name`.
fn library(lab: &Lab, name: &str, flags: &[&str]) -> PathBuf {
    let built = lab.compile("command/library.c", &[&["-shared", "-fPIC", "-Wl,--as-needed"], flags].concat());
    fs::create_dir_all(lab.path(name).parent().unwrap()).unwrap();
    fs::rename(built, lab.path(name)).unwrap();
    lab.path(name)
}

fn clsan(lab: &Lab, arguments: &[&str]) -> Command {
    let mut command = lab.command(CLSAN);
    command.args(arguments);
    command
}

struct Done {
    status: i32,
    stdout: String,
    stderr: String,
}

/// Runs `command` to its end, which must be `status`.
#[track_caller]
fn expect(status: i32, command: &mut Command) -> Done {
    let output = command.output().unwrap();
    let done =
        Done { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) };
    assert_eq!(done.status, status, "{command:?}\n{}{}", done.stdout, done.stderr);
    done
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A folder with the system's loader, edited so that it never finds the string `forgotten`.
fn loader_without(lab: &Lab, forgotten: &str) -> PathBuf {
    let found = Command::new("cc").arg("-print-file-name=libOpenCL.so").output().unwrap();
    let mut bytes = fs::read(text(&found.stdout).trim()).expect("the tests need a loader (Debian: ocl-icd-opencl-dev)");
    while let Some(at) = bytes.windows(forgotten.len()).position(|part| part == forgotten.as_bytes()) {
        bytes[at] = b'X';
    }
    let folder = lab.path(&format!("without-{forgotten}"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("libOpenCL.so.1"), bytes).unwrap();
    folder
}

/// A folder with a working loader that ignores layers, as the CUDA toolkit's does.
fn layerless_loader(lab: &Lab) -> PathBuf {
    loader_without(lab, "OPENCL_LAYERS")
}

/// The ocl-icd that the pyopencl wheel bundles, which reads .lay files.
fn current_loader() -> PathBuf {
    let needed = "the tests need pyopencl in target/test-venv; `make test` installs it";
    let pythons = common::in_repo("target/test-venv/lib").read_dir().expect(needed).flatten();
    let folders = pythons.flat_map(|python| {
        ["pyopencl/.libs", "pyopencl.libs"].map(|libraries| python.path().join("site-packages").join(libraries))
    });
    let mut files = folders.flat_map(|folder| folder.read_dir()).flatten().flatten();
    files.find(|file| file.file_name().to_string_lossy().starts_with("libOpenCL-")).expect(needed).path()
}
