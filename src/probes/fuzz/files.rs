//! What a search leaves behind: the C programs, JSON and JUnit. An earlier JSON report is the baseline.

use super::campaign::Results;
use super::fault::{Fault, Signature};
use crate::generator::{Recipe, c};
use crate::probes::model::Target;
use crate::probes::words::shown;
use crate::report::escape;
use crate::report::input::{json_problem, read_text};
use crate::sys::isolate::POISONED_HEAP;
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::Path;

const SCHEMA: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

/// The search on one device.
pub struct Search {
    pub target: Target,
    pub first_seed: u64,
    pub results: Results,
}

impl Fault {
    pub fn rerun(&self, target: &Target) -> String {
        format!("clsan driver-fuzz {} --replay {}", target.flags(), self.recipe)
    }

    /// The labelled lines that explain it.
    pub fn explanation(&self, target: &Target) -> Vec<(&'static str, String)> {
        let mut lines = vec![("expected", self.failure.symptom.expected().into()), ("seen", shown(&self.failure.seen))];
        lines.extend(self.output.iter().map(|line| ("output", shown(line))));
        if !self.signature.needs.is_empty() {
            lines.push(("needs", Vec::from_iter(self.signature.needs.iter().cloned()).join(", ")));
        }
        lines.extend([
            ("section", self.section()),
            ("shows", format!("in {} of {} runs", self.failed_runs, self.runs)),
            ("program", shown(&self.file)),
            ("rerun", self.rerun(target)),
        ]);
        lines
    }

    pub fn c_program(&self, target: &Target) -> String {
        let heading = [
            format!("Expected: {} ({}).", self.failure.symptom.expected(), self.section()),
            format!("Seen in {} of {} runs: {}.", self.failed_runs, self.runs, shown(&self.failure.seen)),
            format!("Driver: {} ({}).", target.name(), target.versions()),
            format!(
                "Build: cc {}.c -lOpenCL -pthread. It exits with 0 if the first device behaves, and with 77 if that lacks a feature.",
                self.id
            ),
        ];
        c::print(&self.script, &heading, POISONED_HEAP)
    }
}

fn entry(target: &Target, fault: &Fault) -> Value {
    json!({
        "id": fault.id,
        "platform": target.device.platform,
        "device": target.device.device,
        "driver_version": target.device.driver_version,
        "symptom": fault.signature.symptom,
        "needs": fault.signature.needs,
        "expected": fault.failure.symptom.expected(),
        "seen": fault.failure.seen,
        "section": fault.section(),
        "output": fault.output,
        "failed_runs": fault.failed_runs,
        "runs": fault.runs,
        "seed": fault.seed,
        "recipe": fault.recipe.to_string(),
        "file": fault.file.to_string_lossy(),
        "known": fault.is_known,
        "rerun": fault.rerun(target),
    })
}

pub fn json(searches: &[Search]) -> String {
    let device = |Search { target, first_seed, results }: &Search| {
        json!({
            "platform": target.device.platform,
            "device": target.device.device,
            "driver_version": target.device.driver_version,
            "first_seed": first_seed,
            "programs": results.programs,
            "seconds": (results.elapsed.as_secs_f64() * 1000.0).round() / 1000.0,
            "given_up": results.given_up,
            "unconfirmed": results.unconfirmed,
            "unexamined": results.unexamined,
        })
    };
    let faults =
        searches.iter().flat_map(|search| search.results.faults.iter().map(|fault| entry(&search.target, fault)));
    let (devices, faults): (Vec<_>, Vec<_>) = (searches.iter().map(device).collect(), faults.collect());
    format!("{:#}\n", json!({ "schema": SCHEMA, "devices": devices, "faults": faults }))
}

pub fn junit(searches: &[Search]) -> String {
    let mut text =
        String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"clsan driver-fuzz\">\n");
    for Search { target, results, .. } in searches {
        let (name, known) = (escape(&target.name()), results.faults.iter().filter(|fault| fault.is_known).count());
        let (tests, failures, errors) =
            (results.faults.len() + 1, results.faults.len() - known, usize::from(!results.is_meaningful()));
        text += &format!(
            "  <testsuite name=\"{name}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{known}\">\n"
        );
        let search = match results.is_meaningful() {
            true => format!("<system-out>{} programs</system-out>", results.programs),
            false => "<error message=\"too few programs could be run\"/>".into(),
        };
        let seconds = results.elapsed.as_secs_f64();
        text +=
            &format!("    <testcase classname=\"{name}\" name=\"search\" time=\"{seconds:.3}\">{search}</testcase>\n");
        for fault in &results.faults {
            let (seen, symptom) = (escape(&shown(&fault.failure.seen)), fault.failure.symptom.id());
            let lines =
                fault.explanation(target).into_iter().map(|(label, text)| format!("{label}: {}\n", escape(&text)));
            let inside = match fault.is_known {
                true => format!(r#"<skipped message="known fault: {seen}"/>"#),
                false => {
                    format!(r#"<failure type="{symptom}" message="{seen}">{}</failure>"#, lines.collect::<String>())
                }
            };
            text += &format!("    <testcase classname=\"{name}\" name=\"{}\">{inside}</testcase>\n", escape(&fault.id));
        }
        text += "  </testsuite>\n";
    }
    text + "</testsuites>\n"
}

#[derive(Default, Deserialize)]
pub struct Baseline {
    schema: u32,
    faults: Vec<KnownFault>,
}

#[derive(Deserialize)]
pub struct KnownFault {
    pub id: String,
    platform: String,
    #[serde(flatten)]
    pub signature: Signature,
    pub recipe: Recipe,
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Baseline, String> {
        let text = read_text(path, MAX_BYTES).map_err(|problem| format!("the baseline {} {problem}", shown(path)))?;
        let unfit = |why: String| format!("{} is not a JSON report of driver-fuzz: {}", shown(path), shown(why));
        let baseline: Baseline = serde_json::from_str(&text).map_err(|error| unfit(json_problem(error)))?;
        if baseline.schema != SCHEMA {
            return Err(unfit(format!("its schema is {}", baseline.schema)));
        }
        Ok(baseline)
    }

    /// Those of its platform, as a CI machine's hardware may change.
    pub fn faults_of(&self, target: &Target) -> Vec<&KnownFault> {
        self.faults.iter().filter(|fault| fault.platform == target.device.platform).collect()
    }
}
