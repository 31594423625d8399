//! Streams, signals, job control, time limits and children.

use crate::*;
use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1};
use std::io::{BufRead, BufReader, Lines, Write};
use std::os::fd::FromRawFd;
use std::process::{Child, ChildStdout, Stdio};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

/// A `clsan run` whose program begins by printing its parent's id and its own.
struct Job {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    clsan: i32,
    program: i32,
}

impl Job {
    /// `wrapper` runs clsan in its own place.
    fn start(lab: &Lab, wrapper: &[&str], program: &[&str], stdin: Stdio) -> Job {
        let mut command = lab.command("env");
        command.arg("--default-signal").args(wrapper).args([CLSAN, "run", "--json", "report.json"]).args(program);
        command.env("TMPDIR", lab.path("."));
        let mut child = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut job = Job { child, lines, clsan: 0, program: 0 };
        (job.clsan, job.program) = (job.number(), job.number());
        job
    }

    fn signals(lab: &Lab, wrapper: &[&str], stdin: Stdio) -> Job {
        lab.compile("command/signals.c", &[]);
        Job::start(lab, wrapper, &["./signals"], stdin)
    }

    fn number(&mut self) -> i32 {
        self.lines.next().unwrap().unwrap().parse().unwrap()
    }

    #[track_caller]
    fn assert_no_more_signals(mut self) {
        send(self.clsan, libc::SIGRTMAX());
        assert_eq!(self.lines.map(Result::unwrap).collect::<Vec<_>>(), [""; 0]);
        assert_eq!(self.child.wait().unwrap().code(), Some(24));
    }
}

fn send(pid: i32, signal: i32) {
    // SAFETY: `kill` touches no memory, and the ids are those of this test's children.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

/// `None` once the process has ended.
fn state(pid: i32) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|&state| state != 'Z')
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(100));
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn streams_and_arguments_pass_through() {
    let lab = lab();
    let script = r#"echo in | "$0" run sh -c 'cat; echo "$@" >&3' sh --json '' -- 'a b' 3>&1"#;
    assert_eq!(expect(24, lab.command("sh").args(["-c", script, CLSAN])).stdout, "in\n--json  -- a b\n");
}

#[test]
fn the_signal_state_and_open_files_are_inherited() {
    let lab = lab();
    for settings in ["--default-signal", "--ignore-signal=PIPE,CHLD,HUP --block-signal=USR1,TERM"] {
        for probe in ["grep -E '^Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"] {
            let under = |launcher| format!("exec env {settings} {launcher} {probe} <&-");
            let bare = expect(0, lab.command("sh").args(["-c", &under("")]));
            assert_eq!(expect(24, lab.command("sh").args(["-c", &under("\"$0\" run"), CLSAN])).stdout, bare.stdout);
        }
    }
}

#[test]
fn findings_appear_while_the_program_runs() {
    let lab = lab();
    steps(&lab, &[]);
    let mut job = Job::start(&lab, &[], &["./steps", "ids", "double-release", "read"], Stdio::piped());
    let mut stderr = BufReader::new(job.child.stderr.take().unwrap()).lines();
    assert_has(&stderr.next().unwrap().unwrap(), "error[double-release]");
    assert!(state(job.program).is_some());
    // The report's reader goes away too, which must cost neither the status nor the file.
    drop(stderr);
    assert_eq!(lab.finished(job.child.wait_with_output().unwrap()).status, Some(23));
}

#[test]
fn a_signal_to_clsan_ends_the_program_and_the_report_is_written() {
    let lab = lab();
    steps(&lab, &[]);
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGUSR1] {
        let job = Job::start(&lab, &[], &["./steps", "double-release", "ids", "block"], Stdio::null());
        send(job.clsan, signal);
        let run = lab.finished(job.child.wait_with_output().unwrap());
        // If the wait had begun, it is a deadlock too.
        assert_eq!((run.status, run.rules().last()), (Some(128 + signal), Some(&"double-release")));
    }
}

#[test]
fn a_signal_arrives_once_whether_it_is_for_clsan_or_for_the_group() {
    let lab = lab();
    let mut job = Job::signals(&lab, &["setsid"], Stdio::null());
    for round in 0..20 {
        let signal = libc::SIGRTMIN() + round;
        for target in [-job.clsan, job.clsan] {
            send(target, signal);
            assert_eq!(job.number(), signal);
        }
    }
    job.assert_no_more_signals();
}

#[test]
fn ctrl_c_arrives_once() {
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: `openpty` gives two new descriptors, which nothing else owns.
    let (mut keyboard, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut keyboard, &mut terminal, null_mut(), null(), null()), 0);
        (fs::File::from_raw_fd(keyboard), Stdio::from_raw_fd(terminal))
    };
    let lab = lab();
    let mut job = Job::signals(&lab, &["setsid", "--ctty"], terminal);
    // Held back, so that a second SIGINT could not merge with the first.
    send(job.clsan, SIGSTOP);
    eventually(|| state(job.clsan) == Some('T'));
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(job.number(), SIGINT);
    send(job.clsan, SIGCONT);
    job.assert_no_more_signals();
}

#[test]
fn the_job_stops_and_continues_as_one() {
    let lab = lab();
    let job = Job::signals(&lab, &[], Stdio::null());
    for _ in 0..2 {
        send(job.clsan, SIGTSTP);
        eventually(|| [job.clsan, job.program].map(state) == [Some('T'); 2]);
        send(job.clsan, SIGCONT);
        eventually(|| [job.clsan, job.program].map(state) == [Some('S'); 2]);
    }
    job.assert_no_more_signals();
}

#[test]
fn a_traced_program_stops_continues_and_gets_its_signals() {
    let lab = lab();
    steps(&lab, &[]);
    let job = Job::start(&lab, &[], &["--crash-stack", "./steps", "ids", "block"], Stdio::null());
    send(job.clsan, SIGTSTP);
    eventually(|| state(job.clsan) == Some('T') && matches!(state(job.program), Some('t' | 'T')));
    send(job.clsan, SIGCONT);
    eventually(|| [job.clsan, job.program].map(state) == [Some('S'); 2]);
    send(job.clsan, SIGTERM);
    assert_eq!(lab.finished(job.child.wait_with_output().unwrap()).status, Some(128 + SIGTERM));
}

#[test]
fn killing_clsan_kills_the_program() {
    let lab = lab();
    let mut job = Job::signals(&lab, &[], Stdio::null());
    send(job.clsan, SIGKILL);
    job.child.wait().unwrap();
    eventually(|| state(job.program).is_none());
}

#[test]
fn the_timeout_ends_the_whole_tree_and_shows_what_was_blocked() {
    let lab = lab();
    steps(&lab, &[]);
    let script = "trap '' TERM; (setsid ./steps survive-term ids block &); ./steps survive-term ids block";
    // A busy machine may need longer to get both into the call.
    let runs = ["1", "8", "60"].into_iter().map(|limit| lab.run(&["--timeout", limit], "sh", &["-c", script]));
    let run = runs.into_iter().find(|run| run.stdout.matches("blocking").count() == 2).unwrap();
    assert_eq!(run.status, Some(124), "{}", run.stderr);
    assert_has(&run.stderr, "clWaitForEvents");
    let left: Vec<_> = run.stdout.lines().filter_map(|line| state(line.parse().ok()?)).collect();
    assert_eq!(left, []);
}

#[test]
fn the_timeout_does_not_wait_for_the_report() {
    let lab = lab();
    steps(&lab, &[]);
    // `yes` fills the stderr that nobody reads, so printing the finding blocks.
    let script = "echo $PPID; echo $$; yes >&2 & sleep 0.3; ./steps double-release; exec sleep 150";
    let mut job = Job::start(&lab, &[], &["--timeout", "3", "sh", "-c", script], Stdio::null());
    eventually(|| state(job.program).is_none());
    drop(job.child.stderr.take());
    assert_eq!(job.child.wait().unwrap().code(), Some(124));
}

#[test]
fn records_can_be_reported_during_the_run_and_after_clsan_is_killed() {
    let lab = lab();
    steps(&lab, &[]);
    let mut job =
        Job::start(&lab, &[], &["--record", "kept", "./steps", "double-release", "ids", "block"], Stdio::null());
    let report = || lab.finished(clsan(&lab, &["report", "kept", "--json", "report.json"]).output().unwrap());
    eventually(|| report().stderr.contains("never set"));
    let during = report();
    send(job.clsan, SIGKILL);
    job.child.wait().unwrap();
    eventually(|| state(job.program).is_none());
    // A wait is a deadlock only once the process has ended in it.
    for (run, rules) in [(during, vec!["double-release"]), (report(), vec!["deadlock", "double-release"])] {
        assert_eq!((run.status, run.rules()), (Some(23), rules), "{}", run.stderr);
        assert_has(&run.stderr, "is still going, or clsan was killed");
    }
}

#[test]
fn the_timeout_spares_children_from_before_the_program() {
    let lab = lab();
    let script = r#"sleep 200 >&- 2>&- & echo $!; exec "$0" run --timeout 0.1 sleep 200"#;
    let earlier = expect(124, lab.command("sh").args(["-c", script, CLSAN])).stdout.trim().parse().unwrap();
    assert!(state(earlier).is_some());
    send(earlier, SIGKILL);
}

#[test]
fn a_child_that_outlives_the_program_is_left_running_and_named() {
    let lab = lab();
    steps(&lab, &[]);
    let script = "./steps ids 'touch up' block >ids 2>&- & until [ -e up ]; do sleep 0.01; done";
    let run = lab.run(&[], "sh", &["-c", script]);
    let child = fs::read_to_string(lab.path("ids")).unwrap().lines().nth(1).unwrap().parse().unwrap();
    assert!(state(child).is_some());
    send(child, SIGKILL);
    assert_eq!(run.status, Some(24));
    assert_has(&run.json["incomplete"].to_string(), &format!("process {child} (steps) outlived the program"));

    let run = lab.run(&[], "sh", &["-c", "./steps; sleep 200 >&- 2>&- & echo $!"]);
    send(run.stdout.trim().parse().unwrap(), SIGKILL);
    run.assert_clean();
    assert_has(&run.stderr, "(sleep) outlived the program");
}
