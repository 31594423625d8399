//! Builds real programs and runs them through the real loader.
#![allow(dead_code, reason = "each test binary uses its own part")]

use serde_json::Value;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const CLSAN: &str = env!("CARGO_BIN_EXE_clsan");
pub const LAYER: &str = env!("CLSAN_LAYER");

#[derive(Clone, Copy, Debug)]
pub enum Driver {
    Pocl,
    /// The test driver, with this value of `CLSAN_ICD`.
    Icd(&'static str),
}

/// A scratch folder in which exactly one driver is visible.
pub struct Lab {
    folder: tempfile::TempDir,
    driver: Driver,
}

/// A finished `clsan run`.
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub json: Value,
}

pub fn in_repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Under `make test-aarch64`, the folder with that processor's layer, test driver and `system`. Programs are then
/// cross-compiled and run under qemu, and the command stays this machine's.
pub fn emulated() -> Option<PathBuf> {
    std::env::var_os("CLSAN_TEST_AARCH64").map(PathBuf::from)
}

pub fn icd_library() -> PathBuf {
    let folder = emulated().unwrap_or_else(|| std::env::current_exe().unwrap().with_file_name(""));
    folder.join("libclsan_icd.so")
}

/// The words that start `program`.
fn launch(program: impl AsRef<OsStr>) -> Vec<OsString> {
    let emulator = emulated().map(|_| in_repo("scripts/aarch64-run").into());
    emulator.into_iter().chain([program.as_ref().to_owned()]).collect()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Lab {
    pub fn new(driver: Driver) -> Lab {
        let lab = Lab { folder: tempfile::tempdir().unwrap(), driver };
        let library = match driver {
            Driver::Pocl => std::fs::read_to_string("/etc/OpenCL/vendors/pocl.icd")
                .expect("the tests need PoCL (Debian: pocl-opencl-icd); `make test` installs it"),
            Driver::Icd(_) => icd_library().display().to_string(),
        };
        std::fs::create_dir(lab.path("vendors")).unwrap();
        std::fs::write(lab.path("vendors/driver.icd"), library).unwrap();
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Compiles `tests/programs/SOURCE` with `-g -O2` and then `flags`.
    pub fn compile(&self, source: &str, flags: &[&str]) -> PathBuf {
        let source = in_repo("tests/programs").join(source);
        let binary = self.folder.path().join(source.file_stem().unwrap());
        let is_cpp = source.extension().unwrap() == "cpp";
        let mut command = Command::new(if is_cpp { "c++" } else { "cc" });
        if let Some(folder) = emulated() {
            command = Command::new(if is_cpp { "aarch64-linux-gnu-g++" } else { "aarch64-linux-gnu-gcc" });
            command.args(["-mbranch-protection=standard", "-L"]).arg(folder.join("system/usr/lib/aarch64-linux-gnu"));
        }
        command.args(["-g", "-O2", "-I"]).arg(in_repo("tests/programs")).arg(&source).arg("-o").arg(&binary);
        let built = command.args(flags).args(["-lOpenCL", "-pthread"]).output().expect("the tests need cc and c++");
        assert!(built.status.success(), "{}", text(&built.stderr));
        binary
    }

    /// `program` under a time limit, in this folder, with nothing of clsan inherited.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("timeout");
        command.args(["-k", "5", "200"]).arg(program).current_dir(self.folder.path());
        for name in ["OPENCL_LAYERS", "CLSAN_OPTIONS", "CLSAN_LOG", "OCL_ICD_FILENAMES", "LD_LIBRARY_PATH"] {
            command.env_remove(name);
        }
        command.env_remove("DEBUGINFOD_URLS");
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.env("OCL_ICD_VENDORS", self.path("vendors/"));
        if let Driver::Icd(settings) = self.driver {
            command.env("CLSAN_ICD", settings);
        }
        command
    }

    /// `program` with `OPENCL_LAYERS` alone.
    pub fn with_layer(&self, program: impl AsRef<OsStr>, options: &str) -> Command {
        let words = launch(program);
        let mut command = self.command(&words[0]);
        command.args(&words[1..]).env("OPENCL_LAYERS", LAYER).env("CLSAN_OPTIONS", options);
        command
    }

    /// `clsan run FLAGS --json FILE -- PROGRAM ARGUMENTS`.
    pub fn run(&self, flags: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Run {
        let mut command = self.command(CLSAN);
        command.arg("run").args(flags).args(emulated().map(|_| "--keep-loader"));
        command.args(["--json", "report.json", "--"]).args(launch(program)).args(arguments);
        self.finished(command.output().unwrap())
    }

    /// Reads the `report.json` that a command left in this folder.
    pub fn finished(&self, output: Output) -> Run {
        let stderr = text(&output.stderr);
        let json = std::fs::read(self.path("report.json")).unwrap_or_else(|_| panic!("no report:\n{stderr}"));
        std::fs::remove_file(self.path("report.json")).unwrap();
        let json = serde_json::from_slice(&json).unwrap();
        Run { status: output.status.code(), stdout: text(&output.stdout), stderr, json }
    }
}

impl Run {
    pub fn findings(&self) -> &[Value] {
        self.json["findings"].as_array().unwrap()
    }

    /// The rules of the errors and warnings, sorted.
    pub fn rules(&self) -> Vec<&str> {
        let serious = self.findings().iter().filter(|finding| finding["severity"] != "note");
        let mut rules: Vec<_> = serious.map(|finding| finding["rule"].as_str().unwrap()).collect();
        rules.sort_unstable();
        rules
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!((self.status, self.rules()), (Some(0), vec![]), "{}", self.stderr);
    }
}
