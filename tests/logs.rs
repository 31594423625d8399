//! The log that `CLSAN_LOG` selects.

mod common;

use common::{Driver, Lab, text};
use serde_json::{Value, json};
use std::path::PathBuf;

struct Program(Lab, PathBuf);

impl Program {
    fn new(source: &str) -> Program {
        let lab = Lab::new(Driver::Pocl);
        let binary = lab.compile(source, &[]);
        Program(lab, binary)
    }

    fn scenes() -> Program {
        Program::new("trace/scenes.c")
    }

    /// Returns stdout and stderr.
    #[track_caller]
    fn run(&self, directives: &str, options: &str, arguments: &[&str]) -> (String, String) {
        let output = self.0.with_layer(&self.1, options).env("CLSAN_LOG", directives).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        (text(&output.stdout), text(&output.stderr))
    }

    fn take_log(&self) -> String {
        let log = std::fs::read_to_string(self.0.path("log")).unwrap();
        std::fs::remove_file(self.0.path("log")).unwrap();
        log
    }

    /// The lines of text, without time, process and thread.
    fn lines(&self, directives: &str, arguments: &[&str]) -> Vec<String> {
        self.run(directives, "log_file=log", arguments);
        let shorten = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            format!("{} {}", words[1], words[3..].join(" "))
        };
        self.take_log().lines().map(shorten).collect()
    }

    fn json(&self, directives: &str, arguments: &[&str]) -> Vec<Value> {
        self.run(directives, "log_file=log:log_format=json", arguments);
        self.take_log().lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }
}

fn count(lines: &[String], words: &[&str]) -> usize {
    lines.iter().filter(|line| words.iter().all(|word| line.contains(word))).count()
}

#[test]
fn calls_show_decoded_arguments_and_results() {
    let lines = Program::scenes().lines("debug", &["objects"]);
    let failed = "DEBUG clCreateBuffer{context=context#1 flags=CL_MEM_READ_ONLY size=0 host_ptr=NULL";
    assert_eq!(count(&lines, &[failed, "clsan::buffer: returned status=CL_INVALID_BUFFER_SIZE"]), 1, "{lines:#?}");
    assert_eq!(count(&lines, &["CL_BUFFER_CREATE_TYPE_REGION", "status=CL_SUCCESS result=sub-buffer#1"]), 1);
    assert_eq!(count(&lines, &["TRACE"]), 0);
}

#[test]
fn a_target_selects_one_kind_of_object() {
    let span = "context{object=context#1}:queue{object=queue#1 parent=context#1}";
    assert_eq!(
        Program::scenes().lines("clsan::queue=info", &["objects"]),
        [format!("INFO {span}: clsan::queue: created"), format!("INFO {span}: clsan::queue: deleted")]
    );
}

#[test]
fn span_directives_follow_one_object_or_one_call() {
    let scenes = Program::scenes();
    let lines = scenes.lines("[{object=buffer#1}]=info", &["objects"]);
    let mut endings: Vec<_> = lines.iter().map(|line| line.split_once("clsan::").unwrap().1).collect();
    endings[3..].sort_unstable();
    assert_eq!(
        endings,
        ["buffer: created", "sub_buffer: created", "buffer: held", "buffer: deleted", "sub_buffer: deleted"]
    );
    let lines = scenes.lines("off,[clCreateBuffer{size=0,context}]", &["objects"]);
    assert_eq!((lines.len(), count(&lines, &["clCreateBuffer{", " size=0 "])), (2, 2), "{lines:#?}");
}

#[test]
fn a_finding_is_an_event_in_its_call() {
    let lines = Program::scenes().json("error", &["objects"]);
    let brief = |line: &Value| json!([line["level"], line["target"], line["fields"]["rule"], line["spans"]]);
    let call = json!({"name": "clReleaseMemObject", "fields": {"memobj": "sub-buffer#1"}});
    assert_eq!(
        lines.iter().map(brief).collect::<Vec<_>>(),
        [
            json!(["ERROR", "clsan::sub_buffer", "double-release", [call]]),
            json!(["ERROR", "clsan::buffer", "leak", []])
        ]
    );
}

#[test]
fn the_log_has_the_device_time_that_the_trace_has() {
    let scenes = Program::scenes();
    let (on_device, _) = scenes.run("clsan::queue=trace", "log_file=log", &["commands"]);
    let log = scenes.take_log();
    assert!(log.contains(&format!(" queue=queue#2 nanoseconds={on_device}")), "{log}");
}

#[test]
fn calls_from_static_and_thread_local_destructors_are_logged() {
    let program = Program::new("trace/destructors.cpp");
    for directives in ["debug", "[clReleaseMemObject]=debug"] {
        let lines = program.lines(directives, &[]);
        for buffer in ["buffer#1}", "buffer#2}", "buffer#3}"] {
            assert_eq!(count(&lines, &["clReleaseMemObject{", buffer, "status=CL_SUCCESS"]), 1, "{lines:#?}");
        }
    }
}

#[test]
fn bad_directives_are_named_and_the_rest_apply() {
    let (_, stderr) =
        Program::scenes().run("clsan::buffer=loud,clsan::bufer,[oops,]x,clsan::queue=info", "", &["churn"]);
    for complaint in [
        r#""clsan::buffer=loud" in CLSAN_LOG: the level must be"#,
        r#""clsan::bufer" in CLSAN_LOG: it is no level, and the targets are clsan::platform"#,
        r#""[oops,]x" in CLSAN_LOG: expected TARGET["#,
    ] {
        assert!(stderr.contains(complaint), "{stderr}");
    }
    assert!(stderr.contains("clsan::queue: created") && !stderr.contains("clsan::buffer: created"), "{stderr}");
}

#[test]
fn a_log_file_that_cannot_be_written_gives_way_to_stderr() {
    let (_, stderr) = Program::scenes().run("info", "log_file=no/folder", &["churn"]);
    assert_eq!(stderr.matches("cannot write the log").count(), 1, "{stderr}");
    assert!(stderr.contains("clsan::buffer: created"), "{stderr}");
}

#[test]
fn the_programs_text_stays_text() {
    let scenes = Program::scenes();
    assert_eq!(count(&scenes.lines("[clCreateKernel]=debug", &["text"]), &[r#"kernel_name="a\"\n\u{1b}[2Jb""#]), 1);
    let lines = scenes.json("[clCreateKernel]=debug", &["text"]);
    assert_eq!(lines[1]["spans"][0]["fields"]["kernel_name"], "a\"\n\x1b[2Jb");
}

#[test]
fn threads_and_forked_children_write_whole_lines() {
    let scenes = Program::scenes();
    for (arguments, writer, writers, calls) in [(["threads", "2"], "tid", 201, 600), (["fork", "100"], "pid", 2, 300)] {
        let lines = scenes.json("[clCreateBuffer]=debug", &arguments);
        let ids: std::collections::HashSet<_> = lines.iter().map(|line| line[writer].as_u64().unwrap()).collect();
        assert_eq!((ids.len(), lines.len()), (writers, calls));
    }
}

#[test]
fn a_program_that_takes_over_every_descriptor_gets_none_of_the_log() {
    let scenes = Program::scenes();
    assert_eq!(scenes.lines("clsan::buffer=info", &["descriptors", "10"]).len(), 20);
    assert_eq!(std::fs::read(scenes.0.path("own.txt")).unwrap(), b"");
}

#[test]
fn memory_stays_flat() {
    let (rise_in_kib, _) = Program::scenes().run("warn", "", &["memory", "2000"]);
    assert!(rise_in_kib.trim().parse::<u64>().unwrap() < 1024, "{rise_in_kib}");
}

/// The test driver has no cancellation point.
#[test]
fn a_thread_with_a_cancellation_pending_is_logged_and_goes_on() {
    let lab = Lab::new(Driver::Icd(""));
    let binary = lab.compile("trace/scenes.c", &[]);
    let scenes = Program(lab, binary);
    for (scene, buffers) in [("cancelled", 4), ("cancelled_child", 3)] {
        assert_eq!(count(&scenes.lines("debug", &[scene, "3"]), &["clsan::buffer: created"]), buffers);
        for options in ["", "log_file=/dev/full"] {
            assert_eq!(
                scenes.run("debug", options, &[scene, "3"]).1.matches("clsan::buffer: created").count(),
                buffers
            );
        }
    }
}
