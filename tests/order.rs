//! How sure each race is, and what is said of a wait that a user event holds up.

mod common;

use common::{CLSAN, Driver, Lab, in_repo};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

fn numbered_lines(program: &str) -> Vec<(u64, String)> {
    let source = std::fs::read_to_string(in_repo("tests/programs").join(program)).unwrap();
    (1..).zip(source.lines().map(String::from)).collect()
}

#[test]
fn the_level_of_a_race_says_how_much_is_known() {
    let lab = Lab::new(Driver::Icd(""));
    let run = lab.run(&[], lab.compile("order/levels.c", &[]), &[]);
    let marked = |(line, text): (u64, String)| Some(format!("{line:3} race {}", text.split_once("; // ")?.1));
    let expected: Vec<_> = numbered_lines("order/levels.c").into_iter().filter_map(marked).collect();
    let told = |finding: &Value| {
        let [rule, level] = ["rule", "severity"].map(|field| finding[field].as_str().unwrap());
        format!("{:3} {rule} {level}", finding["location"]["line"].as_u64().unwrap())
    };
    let mut found: Vec<_> = run.findings().iter().map(told).collect();
    found.sort();
    assert_eq!(found, expected, "{}", run.stderr);
}

#[test]
fn a_long_wait_is_explained_while_it_lasts_and_when_the_process_exits() {
    let lab = Lab::new(Driver::Icd(""));
    let mut command = lab.command(CLSAN);
    command.args(["run", "--"]).arg(lab.compile("order/stuck.c", &[]));
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut paragraph_with = |words: &str| {
        let paragraph = lines.by_ref().skip_while(|line| !line.contains(words)).take_while(|line| !line.is_empty());
        paragraph.map(|line| line + "\n").collect::<String>()
    };
    let while_it_lasts = paragraph_with("behind event#1, a user event that nobody has set");
    drop(child.stdin.take());
    let at_exit = paragraph_with("warning[deadlock]");
    lines.for_each(drop);
    child.wait().unwrap();

    let source = numbered_lines("order/stuck.c");
    for told in [while_it_lasts, at_exit] {
        let places = ["at: read", "at: marker", "at: fill", "at: event"].map(|mark| {
            let (line, _) = source.iter().find(|(_, text)| text.contains(mark)).unwrap();
            told.find(&format!("stuck.c:{line}\n")).unwrap_or_else(|| panic!("{mark} is not in:\n{told}"))
        });
        assert!(places.is_sorted(), "{told}");
    }
}
