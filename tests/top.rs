//! `clsan top`, in a pseudo-terminal and without one.

mod common;
mod terminal;

use common::{CLSAN, Driver, Lab, in_repo, text};
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use terminal::Terminal;

/// `frames.c` with a full cache. It ends when this is dropped.
struct Frames {
    started: Child,
    pid: String,
}

impl Frames {
    fn start(command: &mut Command) -> Frames {
        let mut started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut pid = String::new();
        BufReader::new(started.stdout.as_mut().unwrap()).read_line(&mut pid).unwrap();
        Frames { started, pid: pid.trim().to_owned() }
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        // It closes the program's input first.
        let _ = self.started.wait();
    }
}

fn lab() -> Lab {
    let lab = Lab::new(Driver::Icd(""));
    lab.compile("top/frames.c", &["-O0"]);
    lab
}

fn line(marker: &str) -> String {
    let source = std::fs::read_to_string(in_repo("tests/programs/top/frames.c")).unwrap();
    format!("frames.c:{}", source.lines().position(|line| line.ends_with(marker)).unwrap() + 1)
}

fn top(lab: &Lab, target: &str, columns: u16, rows: u16) -> Terminal {
    let mut command = Command::new(CLSAN);
    command.args(["top", target]).current_dir(lab.path("")).env_remove("CLSAN_OPTIONS");
    Terminal::start(command, columns, rows)
}

#[track_caller]
fn snapshot(lab: &Lab, arguments: &[&str]) -> String {
    let output = lab.command(CLSAN).arg("top").args(arguments).output().unwrap();
    assert!(output.status.success() && !output.stdout.contains(&0x1b), "{output:?}");
    text(&output.stdout)
}

/// The words of the first line that has `part`.
fn row<'a>(screen: &'a str, part: &str) -> Vec<&'a str> {
    screen.lines().find(|line| line.contains(part)).unwrap_or("").split_whitespace().collect()
}

fn first_site(screen: &str) -> &str {
    screen.lines().skip_while(|line| !line.starts_with("KIND")).nth(1).unwrap_or("")
}

fn signal(pid: u32, signal: i32) {
    // SAFETY: the process is one that this test started and has not waited for.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}

#[test]
fn a_slow_leak_stands_out_beside_a_larger_cache() {
    let lab = lab();
    let frames = Frames::start(lab.command(CLSAN).args(["run", "--", "./frames"]));
    let mut terminal = top(&lab, &frames.started.id().to_string(), 80, 24);
    let (leak, cache) = (line("@leak"), line("@cache"));
    let screen =
        terminal.wait_for(|screen| first_site(screen).contains(&leak) && screen.matches("rising").count() == 1);
    assert!(first_site(&screen).contains("rising") && screen.contains("(frames), running"), "{screen}");
    // In the program's own time: before it has leaked as many buffers as the cache holds, which takes 12 seconds.
    assert!(row(&screen, &leak)[1].parse::<u32>().unwrap() < 47, "{screen}");
    assert!(row(&screen, &leak)[4].starts_with('+') && ["47", "48"].contains(&row(&screen, &cache)[1]), "{screen}");

    terminal.press("m");
    let gain = |screen: &str| row(screen, &leak).get(4).and_then(|gain| gain.parse::<u32>().ok()).unwrap_or(0);
    let screen = terminal.wait_for(|screen| screen.contains("SINCE MARK") && gain(screen) >= 3);
    assert!(first_site(&screen).contains(&leak), "{screen}");
    assert!(gain(&screen) < row(&screen, &leak)[1].parse().unwrap(), "{screen}");

    terminal.press("c\x1b[B");
    let screen = terminal.wait_for(|screen| screen.contains("Created by clCreateBuffer"));
    assert!(screen.contains(&format!("{leak}  take_thumbnail")) && screen.contains("PER SECOND"), "{screen}");
    terminal.press("ss");
    terminal.wait_for(|screen| screen.contains("sort: bytes") && first_site(screen).contains(&cache));
    // `clsan run` removes the record at once.
    drop(frames);
    terminal.wait_for(|screen| screen.contains("finished") && row(screen, "error[leak]").contains(&&*leak));
    terminal.press("q");
    assert_eq!(terminal.finish().code(), Some(0));
}

#[test]
fn a_folder_is_followed_from_before_its_first_record_to_the_leaks() {
    let lab = lab();
    std::fs::create_dir(lab.path("records")).unwrap();
    let mut terminal = top(&lab, "records", 140, 30);
    terminal.wait_for(|screen| screen.contains("Waiting: there is no record in records"));
    let frames = Frames::start(lab.command(CLSAN).args(["run", "--record", "records", "--", "./frames", "--faults"]));
    terminal.wait_for(|screen| screen.contains("running") && row(screen, "error[double-release]").get(1) == Some(&"3"));
    drop(frames);
    let screen = terminal.wait_for(|screen| screen.contains("(frames --faults), finished"));
    assert_eq!(row(&screen, "error[leak]")[2], line("@leak"), "{screen}");
    assert_eq!(row(&screen, "error[double-release]")[1..3], ["3", &line("@double")], "{screen}");
    assert!(first_site(&screen).contains(&line("@leak")) && !screen.contains(&line("@cache")), "{screen}");
    signal(terminal.child.id(), libc::SIGTERM);
    assert_eq!(terminal.finish().code(), Some(0));
}

#[test]
fn without_a_terminal_there_is_one_snapshot_by_pid_or_folder() {
    let lab = lab();
    let frames = Frames::start(lab.with_layer("./frames", "record=records").arg("--faults"));
    for target in [&frames.pid, &frames.started.id().to_string(), "records"] {
        let shown = snapshot(&lab, &[target]);
        assert!(shown.starts_with(&format!("clsan top: process {} (frames --faults), running", frames.pid)), "{shown}");
        assert!(["47", "48"].contains(&row(&shown, &line("@cache"))[1]), "{shown}");
        assert_eq!(row(&shown, "error[double-release]")[1], "3", "{shown}");
    }
    assert!(snapshot(&lab, &[]).contains(&line("@cache")));
    assert!(!snapshot(&lab, &["records", "--severity", "double-release=off"]).contains("double-release"));

    signal(frames.pid.parse().unwrap(), libc::SIGKILL);
    drop(frames);
    let shown = snapshot(&lab, &["records"]);
    assert!(shown.contains("not running") && shown.contains(&line("@cache")) && !shown.contains("rising"), "{shown}");
}

#[test]
fn a_target_without_records_is_named_with_the_cure() {
    let lab = lab();
    let frames = Frames::start(&mut lab.with_layer("./frames", ""));
    for (target, why) in [
        (&*frames.pid, "under `clsan run` or with the option `record`"),
        ("vendors", "there is no record in vendors"),
        ("missing", "cannot read missing"),
        ("4000000000", "there is no process 4000000000"),
    ] {
        let output = lab.command(CLSAN).args(["top", target]).output().unwrap();
        assert!(output.status.code() == Some(2) && text(&output.stderr).contains(why), "{output:?}");
    }
}

#[test]
fn odd_records_stay_text_on_a_screen_of_any_size() {
    const ODD: &str = "a\x1b[2J\nb";
    let lab = Lab::new(Driver::Icd(""));
    let tally = json!({ "site": 1, "kind": "buffer", "count": u64::MAX, "bytes": u64::MAX });
    let entries = [
        json!({ "header": { "format": "clsan-record", "version": 1, "pid": 0, "command": [ODD], "started_millis": u64::MAX, "audit_driver": false } }),
        json!({ "site": { "id": 1, "call": ODD, "frames": [], "script": [{ "function": ODD, "file": ODD, "line": 1 }] } }),
        json!({ "sample": { "millis": u64::MAX, "tallies": [tally] } }),
        json!({ "sample": { "millis": 0, "tallies": [tally] } }),
        json!({ "incomplete": ODD }),
        json!("no entry"),
    ];
    std::fs::write(lab.path("1.clsan"), entries.map(|entry| format!("{entry}\n")).concat()).unwrap();
    let shown = snapshot(&lab, &["."]);
    assert!(shown.contains(r"a\u{1b}[2J\nb:1") && shown.contains("is damaged in line 6"), "{shown}");
    for (columns, rows, last_seen) in [(160, 24, r"Created by a\u{1b}[2J\nb"), (8, 2, "clsan to")] {
        let mut terminal = top(&lab, ".", columns, rows);
        terminal.wait_for(|screen| screen.contains("q quit"));
        terminal.press("mj");
        terminal.wait_for(|screen| screen.contains(last_seen));
        terminal.press("\x03");
        assert_eq!(terminal.finish().code(), Some(0));
    }
}
