//! `clsan gdb` with a real gdb, which gets its commands on stdin.

mod common;

use common::{CLSAN, Driver, Lab, text};
use std::fs::{self, File};

fn lab(driver: Driver, flags: &[&str]) -> Lab {
    let lab = Lab::new(driver);
    lab.compile("debugger/frames.cpp", flags);
    lab
}

/// The exit status, and all that gdb, the layer and the command printed.
fn debug(lab: &Lab, arguments: &[&str], commands: &[&str]) -> (Option<i32>, String) {
    fs::write(lab.path("commands"), commands.join("\n") + "\n").unwrap();
    let output = File::create(lab.path("output")).unwrap();
    let mut command = lab.command(CLSAN);
    command.arg("gdb").args(arguments).env("HOME", lab.path("")).stdin(File::open(lab.path("commands")).unwrap());
    let status = command.stdout(output.try_clone().unwrap()).stderr(output).status().unwrap();
    (status.code(), text(&fs::read(lab.path("output")).unwrap()))
}

/// The values that `print` gave.
fn values(output: &str) -> Vec<&str> {
    output.lines().filter_map(|line| Some(line.split_once('$')?.1.split_once(" = ")?.1)).collect()
}

#[test]
fn it_stops_in_the_users_frame_at_each_step_of_a_named_object() {
    for flags in [&[][..], &["-O0"]] {
        let commands = ["print mark", "continue"].repeat(4);
        let (status, output) = debug(&lab(Driver::Icd(""), flags), &["--stop-at", "buffer#2", "./frames"], &commands);
        assert_eq!((status, values(&output)), (Some(0), vec!["1", "2", "2", "3"]), "{output}");
        let told = output.lines().filter_map(|line| line.split_once("clsan: buffer#2 is ")?.1.split(',').next());
        assert_eq!(told.collect::<Vec<_>>(), ["created", "retained", "released", "deleted"], "{output}");
        assert!(output.contains("exited normally"), "{output}");
    }
}

#[test]
fn it_stops_once_at_a_finding_and_tells_stories_there_and_after_a_crash() {
    let commands = [
        &["print mark", "clsan-story last", "print mark", "continue"][..],
        &["clsan-story last", "clsan-story 0x1234", "print mark"],
    ];
    let (_, output) = debug(&lab(Driver::Pocl, &[]), &["./frames", "crash now"], &commands.concat());
    assert_eq!(values(&output), ["4", "4", "5"], "{output}");
    let (before, after) = output.split_once("received signal SIGSEGV").expect(&output);
    assert!(before.contains("error[use-after-release]"), "{output}");
    for part in [before, after] {
        let story = part.split_once(" is buffer#3\n").expect(&output).1;
        for words in ["buffer#3 (64 B) was created", "frames.cpp:12", "retained by", "frames.cpp:19", "frames.cpp:26"] {
            assert!(story.contains(words), "{words}:\n{output}");
        }
    }
    assert!(after.contains("no story of 0x1234"), "{output}");
}

#[test]
fn it_stops_only_at_the_rules_that_are_named_and_not_suppressed() {
    let lab = lab(Driver::Icd(""), &[]);
    fs::write(lab.path("known"), "use-after-release:use\n").unwrap();
    for (flags, stops) in
        [("--stop-at=use-after-release", &["4"][..]), ("--stop-at=double-release", &[]), ("--suppressions=known", &[])]
    {
        let (_, output) = debug(&lab, &[flags, "./frames"], &["print mark", "continue"]);
        assert_eq!(values(&output), stops, "{flags}:\n{output}");
        assert!(output.contains("exited normally"), "{output}");
    }
}

#[test]
fn what_cannot_work_is_said() {
    let lab = Lab::new(Driver::Icd(""));
    for (arguments, status, words) in [
        (&["--stop-at=bufer#1", "true"][..], 2, "the kinds of object are"),
        (&["--stop-at=leak", "true"], 2, "name the leaked object"),
        (&["--gdb=no-such-gdb", "true"], 2, "no-such-gdb"),
        (&["./absent"], 127, "./absent"),
        (&["true"], 24, "incomplete"),
    ] {
        let (found, output) = debug(&lab, arguments, &[]);
        assert!(found == Some(status) && output.contains(words), "{arguments:?}: {found:?}\n{output}");
    }
}

#[test]
fn json_has_the_handle_and_a_trap_counts_once() {
    let lab = Lab::new(Driver::Icd(""));
    let program = lab.compile("debugger/trap.c", &[]);
    for (argument, status) in [("survive", 23), ("die", 128 + libc::SIGTRAP)] {
        let run = lab.run(&["--on-error=trap"], &program, &[argument]);
        assert_eq!((run.status, run.rules()), (Some(status), vec!["use-after-release"]), "{}", run.stderr);
        let finding = run.findings().iter().find(|finding| finding["rule"] == "use-after-release").unwrap();
        assert_eq!((&finding["count"], finding["handle"].as_str()), (&1.into(), run.stdout.lines().next()));
        assert_eq!(run.stdout.matches("trap").count(), usize::from(argument == "survive"));
    }
}
