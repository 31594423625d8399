//! Generated programs, run through the real loader and the layer on the test driver. A correct one must draw no
//! finding, and one with a planted bug exactly that one. `CLSAN_GENERATED=FIRST..END` chooses other seeds.
//!
//! `clsan generated --print [--faulty] SEED` shows a program as C.

mod common;

use common::{CLSAN, Driver, LAYER, Lab, text};
use std::collections::BTreeSet;
use std::ops::Range;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("CLSAN_GENERATED") else { return usual };
    let (first, end) = range.split_once("..").expect("CLSAN_GENERATED is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// What the programs printed, and what the layer did, without the stacks.
fn run(lab: &Lab, layer: &str, arguments: &[&str]) -> (String, String) {
    run_with(lab, layer, "", arguments)
}

fn run_with(lab: &Lab, layer: &str, options: &str, arguments: &[&str]) -> (String, String) {
    let mut command = lab.with_layer(CLSAN, &format!("stack_depth=0 {options}"));
    let output = command.env("OPENCL_LAYERS", layer).arg("generated").args(arguments).output().unwrap();
    assert!(output.status.success(), "generated {arguments:?} under {layer}:\n{}", text(&output.stderr));
    (text(&output.stdout), text(&output.stderr))
}

/// Of the errors and warnings.
fn rules(report: &str) -> Vec<&str> {
    let after_severity = |line: &'_ str| line.starts_with("clsan: error[") || line.starts_with("clsan: warning[");
    report.lines().filter(|line| after_severity(line)).filter_map(|line| line.split(['[', ']']).nth(1)).collect()
}

#[test]
fn correct_programs_draw_no_finding() {
    const IN_ONE_PROCESS: usize = 200;
    let personalities = ["", "reuse-addresses,no-arg-info", "counts-children,threaded-callbacks"];
    for (first, switches) in seeds(0..600).step_by(IN_ONE_PROCESS).zip(personalities.into_iter().cycle()) {
        let lab = Lab::new(Driver::Icd(switches));
        let (_, report) = run(&lab, LAYER, &[&first.to_string(), &IN_ONE_PROCESS.to_string()]);
        assert_eq!(rules(&report), [""; 0], "from seed {first}, with {switches:?}:\n{report}");
        // Only a count that includes children deserves a note.
        assert!(switches.contains("counts-children") || !report.contains("note["), "from seed {first}:\n{report}");
    }
}

#[test]
fn correct_programs_pass_the_audit() {
    for (first, switches) in [("600", "reuse-addresses"), ("800", "counts-children,threaded-callbacks")] {
        let (_, report) = run_with(&Lab::new(Driver::Icd(switches)), LAYER, "audit_driver=1", &[first, "200"]);
        assert_eq!(rules(&report), [""; 0], "from seed {first}, with {switches:?}:\n{report}");
    }
}

#[test]
fn a_planted_bug_is_the_only_finding() {
    let (lab, mut found) = (Lab::new(Driver::Icd("")), BTreeSet::new());
    let mut wrong = String::new();
    for seed in seeds(0..190) {
        let (planted, report) = run(&lab, LAYER, &["--faulty", &seed.to_string()]);
        if rules(&report) != Vec::from_iter(planted.lines()) {
            wrong += &format!("seed {seed} has {:?}, but the report is:\n{report}\n", planted.trim());
        }
        found.extend(planted.lines().map(String::from));
    }
    assert!(wrong.is_empty(), "{wrong}");
    assert!(found.len() >= 18, "only these were planted: {found:?}");
}

/// For a change that must not alter any finding. Every fourth program is correct.
#[test]
#[ignore = "needs CLSAN_OTHER_LAYER, the path of a layer to compare with"]
fn another_layer_gives_the_same_findings() {
    let (lab, other) = (Lab::new(Driver::Icd("")), std::env::var("CLSAN_OTHER_LAYER").expect("CLSAN_OTHER_LAYER"));
    let (mut with_findings, mut differing) = (0, Vec::new());
    for seed in seeds(0..3000) {
        let seed_text = seed.to_string();
        let arguments = if seed % 4 == 0 { vec![seed_text.as_str()] } else { vec!["--faulty", &seed_text] };
        let [ours, theirs] = [LAYER, &other].map(|layer| findings(&run(&lab, layer, &arguments).1));
        with_findings += usize::from(!ours.is_empty());
        if ours != theirs {
            eprintln!("generated {}:\n--- this layer\n{ours}--- the other\n{theirs}", arguments.join(" "));
            differing.push(seed);
        }
    }
    eprintln!("{with_findings} programs had findings");
    assert!(differing.is_empty() && with_findings > 0, "the findings differ for the seeds {differing:?}");
}

/// The report up to its summary, without the addresses, which change from run to run.
fn findings(report: &str) -> String {
    let lines = report.lines().take_while(|line| !line.starts_with("clsan: summary"));
    let stable = |line: &str| line.split(' ').filter(|word| !word.contains("0x")).collect::<Vec<_>>().join(" ") + "\n";
    lines.map(stable).collect()
}
