//! The Perfetto trace, as Perfetto's own trace processor reads it.

mod common;
mod perfetto;

use common::{Driver, Lab, text};
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

const TRACE: &str = "out.pftrace";
const UNFINISHED: &str = "select category, name from slice where dur = -1 order by ts";
const BUFFERS_BY_PROCESS: &str = "select count(*) from slice join process_track t on t.id = track_id
    where slice.name like 'buffer#%' group by upid order by 1";

fn lab() -> (Lab, PathBuf) {
    let lab = Lab::new(Driver::Pocl);
    let scenes = lab.compile("trace/scenes.c", &[]);
    (lab, scenes)
}

/// Returns what the command wrote to stdout and stderr.
#[track_caller]
fn succeed(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (text(&output.stdout), text(&output.stderr))
}

fn size(lab: &Lab) -> u64 {
    lab.path(TRACE).metadata().unwrap().len()
}

fn counter(name: &str) -> String {
    format!("select cast(value as int) from counter join track t on t.id = track_id where name = '{name}' order by ts")
}

#[test]
fn calls_lifetimes_counters_and_findings() {
    let (lab, scenes) = lab();
    let run = lab.run(&["--trace", TRACE], scenes, &["objects"]);
    assert_eq!(run.rules(), ["double-release", "leak"]);
    assert!(size(&lab) <= 16 << 10, "{}", size(&lab));
    let arguments = |call: &str, keys: &[&str]| {
        let columns: Vec<_> = keys.iter().map(|key| format!("extract_arg(arg_set_id, 'debug.{key}')")).collect();
        format!("select {} from slice where name like '{call}' order by ts", columns.join(", "))
    };
    let copied = "CL_MEM_READ_WRITE|CL_MEM_COPY_HOST_PTR";
    perfetto::check(
        &lab.path(TRACE),
        &[
            (
                &arguments("clCreateBuffer", &["context", "flags", "size", "status"]),
                json!([
                    ["context#1", copied, 4096, "CL_SUCCESS"],
                    ["context#1", "CL_MEM_READ_ONLY", 0, "CL_INVALID_BUFFER_SIZE"],
                    ["context#1", copied, 4096, "CL_SUCCESS"]
                ]),
            ),
            (&arguments("clCreateSubBuffer", &["buffer", "result"]), json!([["buffer#1", "sub-buffer#1"]])),
            (&arguments("clGetMemObjectInfo", &["param_name"]), json!([["CL_MEM_SIZE"]])),
            (&arguments("%buffer#%", &["parent"]), json!([["context#1"], ["buffer#1"], ["context#1"]])),
            (
                // Each object's life, and each time that it is held, begins and ends inside these calls.
                "select coalesce(o.name, '') || s.name,
                    (select name from slice where category = 'call' and s.ts between ts and ts + dur),
                    (select name from slice where category = 'call' and s.dur >= 0
                        and s.ts + s.dur between ts and ts + dur)
                 from slice s left join slice o on o.id = s.parent_id
                 where s.category in ('object', 'held') order by s.ts",
                json!([
                    ["context#1", "clCreateContext", null],
                    ["queue#1", "clCreateCommandQueue", "clReleaseCommandQueue"],
                    ["buffer#1", "clCreateBuffer", "clReleaseMemObject"],
                    ["sub-buffer#1", "clCreateSubBuffer", "clReleaseMemObject"],
                    ["buffer#2", "clCreateBuffer", null],
                    ["buffer#1held", "clReleaseMemObject", "clReleaseMemObject"],
                    ["context#1held", "clReleaseContext", null]
                ]),
            ),
            (&counter("buffer count"), json!([[1], [2], [1], [1]])),
            (&counter("buffer bytes"), json!([[4096], [8192], [4096], [4096]])),
            (
                "select f.name, extract_arg(f.arg_set_id, 'debug.severity'), call.name from slice f
                 left join flow on slice_in = f.id left join slice link on link.id = slice_out
                 left join slice call on call.id = link.parent_id where f.category = 'finding' order by f.ts",
                json!([["double-release", "error", "clReleaseMemObject"], ["leak", "error", null]]),
            ),
        ],
    );
}

#[test]
fn commands_flows_and_device_times() {
    let (lab, scenes) = lab();
    let run = lab.run(&["--trace", TRACE], scenes, &["commands"]);
    run.assert_clean();
    let on_device: u64 = run.stdout.trim().parse().unwrap();
    let flows_from = |link: &str| {
        format!(
            "select origin.name, command.name from flow join slice link on link.id = slice_out
             join slice origin on origin.id = link.parent_id join slice command on command.id = slice_in
             where link.name = '{link}' order by command.ts"
        )
    };
    let (fill, marker, refused) = ("clEnqueueFillBuffer", "clEnqueueMarkerWithWaitList", "clEnqueueMarker");
    perfetto::check(
        &lab.path(TRACE),
        &[
            (UNFINISHED, json!([])),
            (
                "select queue.name, slice.name from slice join track t on t.id = track_id
                 join track queue on queue.id = t.parent_id where category = 'command' order by ts",
                json!([["queue#1", fill], ["queue#2", "bump"], ["queue#2", marker], ["queue#2", refused]]),
            ),
            (&flows_from("enqueue"), json!([[fill, fill], ["clEnqueueNDRangeKernel", "bump"], [marker, marker], [refused, refused]])),
            (&flows_from("awaited"), json!([[fill, "bump"], [fill, marker]])),
            (
                "select command.name, device.dur from slice device join flow on slice_in = device.id
                 join slice command on command.id = slice_out where device.category = 'device' and device.name = 'bump'",
                json!([["bump", on_device]]),
            ),
            ("select count(*) from slice where category = 'device' and name like '%Fill%'", json!([[0]])),
        ],
    );
}

#[test]
fn a_race_has_an_arrow_from_its_earlier_command_to_its_later_one() {
    let edge = "select earlier.name, later.name, finding.name from flow missing
        join slice start on start.id = missing.slice_out join slice earlier on earlier.id = start.parent_id
        join slice stop on stop.id = missing.slice_in join slice later on later.id = stop.parent_id
        join flow onward on onward.slice_out = stop.id join slice finding on finding.id = onward.slice_in
        where start.name = 'not awaited' and stop.name = 'missing wait'";
    for (case, earlier, later) in [
        ("cases/race-read-overtakes-kernel.c", "bump", "clEnqueueReadBuffer"),
        ("cases/race-pooled-buffer-on-second-queue.c", "slow_copy", "clEnqueueFillBuffer"),
    ] {
        let lab = Lab::new(Driver::Pocl);
        assert_eq!(lab.run(&["--trace", TRACE], lab.compile(case, &[]), &[]).rules(), ["race"]);
        perfetto::check(&lab.path(TRACE), &[(edge, json!([[earlier, later, "race"]]))]);
    }
}

/// The C library fills freed memory, so that a second run of the callback could not get by on what was there.
#[test]
fn a_repeated_callback_times_a_command_once() {
    let lab = Lab::new(Driver::Icd("repeated-callback"));
    let scenes = lab.compile("trace/scenes.c", &[]);
    let mut command = lab.with_layer(scenes, "trace=out.pftrace:profile_queues=1");
    succeed(command.arg("commands").env("GLIBC_TUNABLES", "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"));
    let timed = "select name from slice where category = 'device' and name not like '%Marker%' order by name";
    perfetto::check(&lab.path(TRACE), &[(timed, json!([["bump"], ["clEnqueueFillBuffer"]]))]);
}

#[test]
fn profile_queues_times_every_queue() {
    let (lab, scenes) = lab();
    succeed(lab.with_layer(scenes, "trace=out.pftrace:profile_queues=1").arg("commands"));
    let timed = "select name from slice where category = 'device' and name not like '%Marker%' order by name";
    perfetto::check(&lab.path(TRACE), &[(timed, json!([["bump"], ["clEnqueueFillBuffer"]]))]);
}

#[test]
fn a_killed_process_shows_the_call_in_progress() {
    let (lab, scenes) = lab();
    assert_eq!(lab.run(&["--trace", TRACE], scenes, &["killed", "500"]).status, Some(128 + 9));
    let in_progress =
        "select name, extract_arg(arg_set_id, 'debug.memobj') from slice where category = 'call' and dur = -1";
    perfetto::check(
        &lab.path(TRACE),
        &[(in_progress, json!([["clReleaseMemObject", "buffer#501"]])), (BUFFERS_BY_PROCESS, json!([[501]]))],
    );
}

#[test]
fn kills_at_any_moment_spoil_nothing_for_later_processes() {
    let (lab, _) = lab();
    let script = "for n in 1 2 3 4 5 6; do ./scenes killed_midway ${n}00; done; ./scenes pile 7";
    lab.run(&["--trace", TRACE], "sh", &["-c", script]);
    perfetto::check(
        &lab.path(TRACE),
        &[
            ("select count(*) from process where name like '%scenes%'", json!([[7]])),
            ("select count(*) from slice where name like 'event#%'", json!([[7]])),
        ],
    );
}

#[test]
fn threads_get_their_own_tracks_and_pass_on_their_chunks() {
    let (lab, scenes) = lab();
    lab.run(&["--trace", TRACE], scenes, &["threads", "1"]).assert_clean();
    assert!(size(&lab) < 200 * 4096, "{}", size(&lab));
    perfetto::check(
        &lab.path(TRACE),
        &[
            (UNFINISHED, json!([])),
            (BUFFERS_BY_PROCESS, json!([[400]])),
            (
                "select calls, count(*) from (select count(*) calls from slice join thread_track t on t.id = track_id
                 where slice.name = 'clReleaseMemObject' group by utid) group by calls",
                json!([[2, 200]]),
            ),
            (&format!("{} desc limit 1", counter("buffer count")), json!([[0]])),
        ],
    );
}

#[test]
fn processes_in_turn_at_once_and_forked_give_one_trace() {
    let (lab, _) = lab();
    let script = "./scenes churn 1; ./scenes churn 700 & ./scenes churn 800 & wait; ./scenes fork 300";
    let expected = [(BUFFERS_BY_PROCESS, json!([[1], [300], [600], [700], [800]])), (UNFINISHED, json!([]))];
    lab.run(&["--trace", TRACE], "sh", &["-c", script]);
    perfetto::check(&lab.path(TRACE), &expected);
    succeed(lab.with_layer("sh", "trace=bare.pftrace").args(["-c", script]));
    perfetto::check(&lab.path("bare.pftrace"), &expected);
}

#[test]
fn a_second_run_replaces_a_finished_trace_and_joins_a_running_one() {
    let (lab, scenes) = lab();
    let scene = |arguments: [&str; 2]| {
        let mut command = lab.with_layer(&scenes, "trace=out.pftrace");
        command.args(arguments);
        command
    };
    assert!(!succeed(&mut scene(["churn", "1"])).1.contains("trace"));
    let mut slow = scene(["wait", "200"]);
    let mut slow = slow.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(slow.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    assert!(succeed(&mut scene(["churn", "3"])).1.contains("which another run is still writing"));
    assert!(text(&slow.wait_with_output().unwrap().stderr).contains("out.pftrace\" of an earlier run"));
    perfetto::check(&lab.path(TRACE), &[(BUFFERS_BY_PROCESS, json!([[3], [200]]))]);
}

#[test]
fn other_files_are_left_alone() {
    let (lab, scenes) = lab();
    std::fs::write(lab.path("notes"), "precious").unwrap();
    for (path, why) in [("notes", "is not a trace"), ("no/folder", "No such file"), ("vendors", "Is a directory")] {
        let (_, stderr) = succeed(lab.with_layer(&scenes, &format!("trace={}", lab.path(path).display())).arg("churn"));
        assert!(
            stderr.contains(&format!("cannot write the trace {:?}", lab.path(path))) && stderr.contains(why),
            "{stderr}"
        );
    }
    assert_eq!(std::fs::read(lab.path("notes")).unwrap(), b"precious");
}

#[test]
fn the_limit_stops_the_trace_with_one_message_and_a_mark() {
    let (lab, scenes) = lab();
    let (_, stderr) = succeed(lab.with_layer(scenes, "trace=out.pftrace:trace_limit=50K").args(["churn", "2000"]));
    assert_eq!(stderr.matches("it has reached trace_limit (50 KiB)").count(), 1, "{stderr}");
    assert!((45 << 10..=50 << 10).contains(&size(&lab)), "{}", size(&lab));
    perfetto::check(
        &lab.path(TRACE),
        &[("select name from slice order by ts desc limit 1", json!([["trace stopped"]]))],
    );
}

#[test]
fn a_file_that_cannot_grow_stops_the_trace_and_not_the_program() {
    let (lab, _) = lab();
    let (_, stderr) =
        succeed(lab.with_layer("sh", "trace=out.pftrace").args(["-c", "ulimit -f 200; ./scenes churn 2000"]));
    assert!(stderr.contains("stops here: File too large"), "{stderr}");
    perfetto::check(&lab.path(TRACE), &[("select count(*) > 100 from slice", json!([[1]]))]);
}

#[test]
fn a_program_that_takes_over_every_descriptor_gets_none_of_the_trace() {
    let (lab, scenes) = lab();
    succeed(lab.with_layer(scenes, "trace=out.pftrace").args(["descriptors", "500"]));
    assert_eq!(std::fs::read(lab.path("own.txt")).unwrap(), b"");
    perfetto::check(&lab.path(TRACE), &[(BUFFERS_BY_PROCESS, json!([[500]]))]);
}

#[test]
fn memory_stays_flat() {
    let (lab, scenes) = lab();
    let (rise_in_kib, _) = succeed(lab.with_layer(scenes, "trace=out.pftrace").args(["memory", "10000"]));
    assert!(size(&lab) > 20 << 20);
    assert!(rise_in_kib.trim().parse::<u64>().unwrap() < 1024, "{rise_in_kib}");
}

#[test]
fn a_pile_of_objects_is_spread_over_tracks_of_bounded_height() {
    let (lab, scenes) = lab();
    lab.run(&["--trace", TRACE], scenes, &["pile", "1000"]);
    let rows = "select t.name, count(*) from slice join track t on t.id = track_id
        where slice.name like 'event#%' group by 1 order by 1";
    let expected = json!([["event", 256], ["event 2", 256], ["event 3", 256], ["event 4", 232]]);
    perfetto::check(&lab.path(TRACE), &[(rows, expected)]);
}

#[test]
fn calls_from_destructors_are_traced() {
    let lab = Lab::new(Driver::Pocl);
    lab.run(&["--trace", TRACE], lab.compile("trace/destructors.cpp", &[]), &[]).assert_clean();
    perfetto::check(&lab.path(TRACE), &[(BUFFERS_BY_PROCESS, json!([[3]])), (UNFINISHED, json!([]))]);
}

/// The test driver has no cancellation point. The thread meets the trace, fills several chunks and passes the limit.
#[test]
fn a_thread_with_a_cancellation_pending_is_traced_and_goes_on() {
    let lab = Lab::new(Driver::Icd(""));
    let scenes = lab.compile("trace/scenes.c", &[]);
    for (scene, buffers) in [("cancelled", 501), ("cancelled_child", 500)] {
        succeed(lab.with_layer(&scenes, &format!("trace={scene}")).args([scene, "500"]));
        perfetto::check(&lab.path(scene), &[(BUFFERS_BY_PROCESS, json!([[buffers]]))]);
    }
    let (_, stderr) = succeed(lab.with_layer(&scenes, "trace=short:trace_limit=20K").args(["cancelled", "500"]));
    assert!(stderr.contains("it has reached trace_limit"), "{stderr}");
}
