//! Runs a program of this folder without the layer, with it, and with bugs planted.
#![allow(dead_code, reason = "each test binary uses its own part")]

use crate::common::{CLSAN, Driver, LAYER, Lab, Run, in_repo, text};
use serde_json::Value;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

pub const ICD: Driver = Driver::Icd("reuse-addresses");

pub struct Hazard {
    pub lab: Lab,
    program: PathBuf,
    pub arguments: Vec<String>,
    pub options: String,
    pub environment: Vec<(&'static str, OsString)>,
    /// `OPENCL_LAYERS`, from the driver up. Only libraries that are not clsan's are in the plain run.
    pub layers: Vec<PathBuf>,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The current ocl-icd that the pyopencl wheel bundles.
pub fn wheel_loader() -> PathBuf {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    entries(in_repo("target/test-venv/lib"))
        .flat_map(|python| ["pyopencl/.libs", "pyopencl.libs"].map(|libs| python.join("site-packages").join(libs)))
        .flat_map(entries)
        .find(|library| library.file_name().unwrap().to_string_lossy().starts_with("libOpenCL"))
        .expect("the tests need the pyopencl wheel in target/test-venv; `make test` installs it")
}

pub fn library(lab: &Lab, source: &str) -> PathBuf {
    lab.compile(&format!("hazards/{source}"), &["-shared", "-fPIC", "-Wl,--as-needed"])
}

/// `file:line` of a finding or a row of the census.
pub fn place(located: &Value) -> String {
    let file = Path::new(located["location"]["file"].as_str().unwrap_or("?"));
    format!("{}:{}", file.file_name().unwrap().display(), located["location"]["line"])
}

/// The rule and place of each bug that the program says it has planted.
fn planted(stdout: &str) -> Vec<String> {
    let places: BTreeSet<_> = stdout.lines().filter_map(|line| line.strip_prefix("planted at ")).collect();
    assert!(!places.is_empty(), "nothing was planted:\n{stdout}");
    ["double-release", "leak"].iter().flat_map(|rule| places.iter().map(move |at| format!("{rule} {at}"))).collect()
}

/// The errors on `stderr` are the planted ones, each told once.
#[track_caller]
pub fn assert_printed(stdout: &str, stderr: &str) {
    let describe = |finding: &str| {
        let place = finding.split([' ', '\n', ')']).find(|word| word.contains(".c:") || word.contains(".cpp:"));
        format!("{} {}", finding.split(']').next().unwrap(), place.unwrap_or("?").rsplit('/').next().unwrap())
    };
    let mut printed: Vec<_> = stderr.split("clsan: error[").skip(1).map(describe).collect();
    printed.sort();
    assert_eq!(printed, planted(stdout), "{stderr}");
}

/// The errors in the report are the planted ones.
#[track_caller]
pub fn assert_reported(run: &Run) {
    let errors = run.findings().iter().filter(|finding| finding["severity"] == "error");
    let errors: BTreeSet<_> =
        errors.map(|error| format!("{} {}", error["rule"].as_str().unwrap(), place(error))).collect();
    assert_eq!((run.status, Vec::from_iter(errors)), (Some(23), planted(&run.stdout)), "{}", run.stderr);
}

fn outcome(mut command: Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Hazard {
    pub fn new(source: &str) -> Hazard {
        Hazard::built(Lab::new(ICD), source, &[])
    }

    pub fn built(lab: Lab, source: &str, flags: &[&str]) -> Hazard {
        let program = lab.compile(&format!("hazards/{source}"), &[flags, &["-ldl"]].concat());
        let layers = vec![LAYER.into()];
        Hazard { lab, program, arguments: Vec::new(), options: String::new(), environment: Vec::new(), layers }
    }

    pub fn with(&mut self, arguments: &[&str]) -> &mut Hazard {
        self.arguments = arguments.iter().map(|&argument| argument.to_owned()).collect();
        self
    }

    /// Puts the wheel's loader in the place of the system's.
    pub fn on_wheel_loader(&mut self) -> &mut Hazard {
        std::fs::create_dir(self.lab.path("loader")).unwrap();
        std::os::unix::fs::symlink(wheel_loader(), self.lab.path("loader/libOpenCL.so.1")).unwrap();
        self.environment.push(("LD_LIBRARY_PATH", self.lab.path("loader").into()));
        self
    }

    fn command(&self, program: impl AsRef<OsStr>, plants: bool) -> Command {
        let mut command = self.lab.with_layer(program, &self.options);
        command.env("OPENCL_LAYERS", std::env::join_paths(&self.layers).unwrap()).env_remove("PLANT");
        command.envs(self.environment.iter().cloned()).envs(plants.then_some(("PLANT", "1")));
        command
    }

    pub fn without_layer(&self) -> Outcome {
        let others = self.layers.iter().filter(|layer| !layer.file_name().unwrap().to_string_lossy().contains("clsan"));
        let mut command = self.command(&self.program, false);
        command.args(&self.arguments).env("OPENCL_LAYERS", std::env::join_paths(others).unwrap());
        outcome(command)
    }

    pub fn bare(&self, plants: bool) -> Outcome {
        let mut command = self.command(&self.program, plants);
        command.args(&self.arguments);
        outcome(command)
    }

    /// As `bare`, with a time limit that a debug build meets for millions of calls on a loaded machine.
    pub fn bare_and_long(&self, plants: bool) -> Outcome {
        let usual = self.command(&self.program, plants);
        let mut command = Command::new("timeout");
        command.args(["-k", "5", "1800"]).arg(&self.program).args(&self.arguments).current_dir(self.lab.path(""));
        for (name, value) in usual.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        outcome(command)
    }

    pub fn run(&self, flags: &[&str], plants: bool) -> Run {
        let mut command = self.command(CLSAN, plants);
        command.arg("run").args(flags).args(["--json", "report.json", "--"]).arg(&self.program).args(&self.arguments);
        self.lab.finished(command.output().unwrap())
    }

    /// With the layer alone, the program cannot be told from a plain run, and its planted bugs are printed.
    #[track_caller]
    pub fn check_bare(&self) -> Outcome {
        let plain = self.without_layer();
        assert_eq!(plain.status, Some(0), "it fails without the layer: {plain:?}");
        assert_eq!(self.bare(false), plain);
        let faulty = self.bare(true);
        assert_eq!(faulty.status, Some(0), "{faulty:?}");
        assert_printed(&faulty.stdout, &faulty.stderr);
        plain
    }

    /// The same under `clsan run`. Returns the program's output.
    #[track_caller]
    pub fn check_run(&self) -> String {
        let run = self.run(&[], false);
        run.assert_clean();
        let faulty = self.run(&[], true);
        assert_reported(&faulty);
        assert_eq!(faulty.json["incomplete"], serde_json::json!([]));
        run.stdout
    }

    #[track_caller]
    pub fn check(&self) -> String {
        let plain = self.check_bare();
        assert_eq!(self.check_run(), plain.stdout);
        plain.stdout
    }
}
