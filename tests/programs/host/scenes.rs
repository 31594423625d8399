//! Runs the scenes of a program in this folder, and tells their findings by the marks on the blamed lines.
#![allow(dead_code, reason = "each test binary uses its own part")]

use crate::common::{CLSAN, Driver, Lab, Run, in_repo};
use serde_json::Value;
use std::path::{Path, PathBuf};

pub const DRIVERS: [Driver; 2] = [Driver::Pocl, Driver::Icd("threaded-callbacks")];
pub const ADDRESS_SANITIZER: &str = "-fsanitize=address";

pub struct Scenes {
    pub lab: Lab,
    pub program: PathBuf,
    pub flags: Vec<&'static str>,
    /// The variables that the program gets, and then any program that runs it.
    pub prefix: Vec<String>,
    pub argument: String,
}

impl Scenes {
    pub fn new(driver: Driver, source: &str, build: &[&str]) -> Scenes {
        let lab = Lab::new(driver);
        let cases = format!("-I{}", in_repo("tests/programs/cases").display());
        let program = lab.compile(&format!("host/{source}"), &[&[&*cases, "-O1"], build].concat());
        Scenes::of(lab, program)
    }

    pub fn of(lab: Lab, program: PathBuf) -> Scenes {
        // Drivers leak host memory.
        let prefix = vec!["ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0".to_owned()];
        Scenes { lab, program, flags: Vec::new(), prefix, argument: String::new() }
    }

    pub fn in_python(script: &str) -> Scenes {
        let mut scenes = Scenes::of(Lab::new(Driver::Pocl), in_repo("tests/programs/host").join(script));
        scenes.prefix.push(in_repo("target/test-venv/bin/python").display().to_string());
        scenes
    }

    pub fn library(&self, source: &str, build: &[&str]) -> String {
        let build = [&["-shared", "-fPIC", "-Wl,--as-needed"], build].concat();
        self.lab.compile(&format!("host/{source}"), &build).display().to_string()
    }

    pub fn run(&self, scene: &str) -> Run {
        let mut command = self.lab.command(CLSAN);
        command.arg("run").args(&self.flags).args(["--json", "report.json", "--", "env"]).args(&self.prefix);
        self.lab.finished(command.arg(&self.program).args([scene, &self.argument]).output().unwrap())
    }

    /// The program must get to its end, with exactly these errors and warnings.
    #[track_caller]
    pub fn expect(&self, scene: &str, expected: &[&str]) -> Run {
        let run = self.run(scene);
        let status = if expected.iter().any(|finding| finding.starts_with("error")) { 23 } else { 0 };
        assert_eq!(told(&run), expected, "{scene}:\n{}", run.stderr);
        assert_eq!(run.status, Some(status), "{scene}:\n{}", run.stderr);
        assert!(!run.stderr.contains("case: "), "{scene}:\n{}", run.stderr);
        run
    }
}

/// "SEVERITY RULE at MARK" for each error and warning, sorted.
pub fn told(run: &Run) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or("?").to_owned();
    let tell = |finding: &Value| {
        let (file, line) = (text(&finding["location"]["file"]), finding["location"]["line"].as_u64().unwrap_or(1));
        let source = std::fs::read_to_string(Path::new(&file)).unwrap_or_default();
        let mark = source.lines().nth(line as usize - 1).and_then(|line| line.split_once("at: "));
        let place = mark.map_or_else(|| format!("{file}:{line}"), |(_, mark)| mark.to_owned());
        format!("{} {} at {place}", text(&finding["severity"]), text(&finding["rule"]))
    };
    let mut told: Vec<_> = run.findings().iter().filter(|finding| finding["severity"] != "note").map(tell).collect();
    told.sort();
    told
}
