//! The layer inside programs that make its life hard: it must change nothing, and go on checking.

mod common;
#[path = "programs/hazards/harness.rs"]
mod harness;

use common::{Driver, LAYER, Lab, Run, icd_library, in_repo};
use harness::{Hazard, ICD, assert_printed, assert_reported, library, place, wheel_loader};
use serde_json::Value;
use std::fs;

const OFF: &str = "CHECKING IS OFF";

#[test]
fn forks_from_a_threaded_parent() {
    let hazard = Hazard::new("fork.c");
    let second_driver = hazard.lab.path("libsecond.so");
    fs::copy(icd_library(), &second_driver).unwrap();
    fs::write(hazard.lab.path("vendors/second.icd"), second_driver.to_str().unwrap()).unwrap();
    hazard.check();
}

#[test]
fn exec_passes_nothing_on_and_does_not_hide_what_was_owned() {
    let mut hazard = Hazard::new("exec.c");
    hazard.check();
    let run = hazard.with(&["owning"]).run(&[], false);
    assert_eq!((run.status, run.rules()), (Some(24), vec![]), "{}", run.stderr);
    assert_eq!(rows(&run, "census", |row| row["kind"].to_string()), ["\"context\"", "\"queue\""]);
}

#[test]
fn a_death_during_exit_names_the_commands_that_were_pending() {
    let mut hazard = Hazard::new("dies_in_exit.c");
    let run = hazard.with(&["during"]).run(&[], false);
    assert_eq!((run.status, run.rules()), (Some(128 + 9), vec!["pending-at-exit"]), "{}", run.stderr);
    assert_eq!(place(&run.findings()[0]), "dies_in_exit.c:13");
    for (mode, status) in [("before", 128 + 9), ("after", 128 + 9), ("never", 0)] {
        let run = hazard.with(&[mode]).run(&[], false);
        assert_eq!((run.status, run.rules()), (Some(status), vec![]), "{}", run.stderr);
    }
}

#[test]
fn a_count_query_comes_after_the_releases_that_another_thread_makes_for_the_quarantine() {
    let run = Hazard::built(Lab::new(Driver::Icd("counts-children")), "count_during_wait.c", &[]).run(&[], false);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
}

#[test]
fn a_plug_in_and_its_loader_come_and_go() {
    let mut hazard = Hazard::built(Lab::new(ICD), "plugin_host.c", &["-Wl,--as-needed"]);
    let plugin = library(&hazard.lab, "plugin.c");
    assert_eq!(hazard.with(&[plugin.to_str().unwrap()]).check(), "unloaded\nclosed\n".repeat(12));
    hazard.on_wheel_loader().check();
}

#[test]
fn objects_pass_between_two_loaders() {
    Hazard::new("two_loaders.c").with(&[wheel_loader().to_str().unwrap()]).check();
}

#[test]
fn another_layer_above_or_below_sees_every_call() {
    let mut hazard = Hazard::new("plain.c");
    let other = library(&hazard.lab, "counting_layer.c");
    for layers in [[LAYER.into(), other.clone()], [other, LAYER.into()]] {
        hazard.layers = layers.into();
        assert!(hazard.check().contains("saw 3 buffers and 3 releases"));
    }
}

#[test]
fn two_copies_of_the_layer_report_once() {
    let mut hazard = Hazard::new("plain.c");
    for name in ["libclsan.so", "renamed-clsan.so"] {
        fs::copy(LAYER, hazard.lab.path(name)).unwrap();
        hazard.layers = vec![hazard.lab.path(name), LAYER.into()];
        hazard.check();
        assert_eq!(hazard.run(&[], true).json["summary"]["processes"], 1);
    }
}

#[test]
fn calls_from_every_kind_of_destructor() {
    let lab = Lab::new(ICD);
    let late = library(&lab, "late_library.c");
    let mut hazard = Hazard::built(lab, "destructors.cpp", &["-lOpenCL", late.to_str().unwrap()]);
    assert_eq!(hazard.check(), "torn down\n");
    assert_eq!(hazard.on_wheel_loader().check_run(), "torn down\n");
}

#[test]
fn a_set_id_program_takes_no_orders_from_its_environment() {
    let lab = Lab::new(ICD);
    let program = lab.compile("hazards/privileged.c", &["-ldl"]);
    for (mode, obeys) in [("set-id", false), ("ordinary", true)] {
        let mut command = lab.with_layer(&program, "record=records:trace=trace:exitcode=9");
        let output = command.env("CLSAN_LOG", "trace").arg(mode).output().unwrap();
        let stderr = common::text(&output.stderr);
        assert!(stderr.contains("error[leak]"), "{stderr}");
        let logs = stderr.contains("clGetPlatformIDs") || stderr.contains("clReleaseContext");
        let obeyed = [lab.path("records").exists(), lab.path("trace").exists(), !output.status.success(), logs];
        assert_eq!(obeyed, [obeys; 4], "{mode}: {stderr}");
    }
}

#[test]
fn exit_while_other_threads_are_in_calls() {
    let mut hazard = Hazard::new("exits.c");
    fs::write(hazard.lab.path("busy.supp"), "leak:stay_busy\n").unwrap();
    hazard.options = "suppressions=busy.supp".into();
    for _ in 0..3 {
        hazard.with(&["threads"]).check();
    }
}

#[test]
fn exit_from_a_signal_handler_during_a_wait() {
    assert_eq!(Hazard::new("exits.c").with(&["signal"]).check(), "cleaned up\n");
}

#[test]
fn exit_from_a_signal_handler_that_interrupts_the_layer_is_never_clean() {
    let mut hazard = Hazard::new("exits.c");
    hazard.options = "on_error=trap:exitcode=9".into();
    let bare = hazard.with(&["trap"]).bare(true);
    assert_eq!((bare.status, bare.stderr.matches(OFF).count()), (Some(24), 1), "{bare:?}");
    let run = hazard.run(&[], true);
    assert_eq!(run.rules(), ["double-release"]);
    assert!(run.json["incomplete"].to_string().contains("a signal handler ended the process"), "{}", run.stderr);
}

#[test]
fn exit_from_a_callback() {
    for driver in [ICD, Driver::Icd("threaded-callbacks")] {
        assert_eq!(Hazard::built(Lab::new(driver), "exits.c", &[]).with(&["callback"]).check(), "cleaned up\n");
    }
}

#[test]
fn an_exception_or_a_longjmp_leaves_a_callback() {
    let mut hazard = Hazard::built(Lab::new(Driver::Pocl), "escapes.cpp", &[]);
    assert_eq!(hazard.with(&["throw", "deep"]).check(), "caught 7\n");
    hazard.with(&["jump"]).check();
}

#[test]
fn a_deep_frame_after_a_longjmp_is_not_in_the_callback() {
    let mut hazard = Hazard::built(Lab::new(Driver::Pocl), "escapes.cpp", &[]);
    hazard.with(&["jump", "deep"]).check();
    hazard.with(&["sweep"]).check();
}

#[test]
fn findings_on_a_small_stack() {
    Hazard::new("small_stack.c").check();
}

#[test]
fn the_layer_adds_no_cancellation_point() {
    let hazard = Hazard::new("cancel.c");
    assert_eq!(hazard.without_layer().status, Some(0));
    let bare = hazard.bare(true);
    assert!(bare.status == Some(0) && bare.stderr.contains("error[double-release]"), "{bare:?}");
    let run = hazard.run(&[], true);
    assert_eq!((run.status, run.rules()), (Some(23), vec!["double-release"]), "{}", run.stderr);
}

#[test]
fn address_and_leak_sanitizer_find_nothing_in_the_layer() {
    let mut hazard = Hazard::built(Lab::new(ICD), "null_pointers.c", &["-fsanitize=address"]);
    // Older sanitizers fail on kernels with much address randomisation. Containers may not let it be turned off.
    // SAFETY: it changes only how this thread's children are laid out.
    unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
    hazard.environment.push(("ASAN_OPTIONS", "detect_leaks=1".into()));
    hazard.check();
    hazard.on_wheel_loader().check();
}

#[test]
fn null_for_every_optional_pointer() {
    for driver in [ICD, Driver::Pocl] {
        let mut hazard = Hazard::built(Lab::new(driver), "null_pointers.c", &[]);
        let plain = hazard.check();
        assert!(plain.contains("first item: 1\n"), "{plain}");
        hazard.options = "trace=trace.pftrace:log_file=log".into();
        hazard.environment.push(("CLSAN_LOG", "trace".into()));
        assert_eq!(hazard.bare(false).stdout, plain);
    }
}

#[test]
fn findings_never_land_in_a_file_that_took_the_place_of_stderr() {
    let mut hazard = Hazard::new("stderr.c");
    let reaches_stderr = ["closed-after", "closefrom", "diverted-at-first"];
    for mode in ["closed-before", "taken-before", "stream-closed-before", "closefrom-2"].iter().chain(&reaches_stderr) {
        hazard.options = "exitcode=9".into();
        let bare = hazard.with(&[mode]).bare(true);
        assert_eq!(bare.status, Some(9), "{mode}: {bare:?}");
        assert_eq!(fs::read_to_string(hazard.lab.path("data")).unwrap(), "mine", "{mode}");
        if reaches_stderr.contains(mode) {
            assert_printed(&bare.stdout, &bare.stderr);
        }
        hazard.options.clear();
        assert_reported(&hazard.run(&[], true));
        assert_eq!(fs::read_to_string(hazard.lab.path("data")).unwrap(), "mine", "{mode}");
    }
}

#[test]
fn a_forked_child_reports_to_its_own_stderr() {
    let mut hazard = Hazard::new("stderr.c");
    let bare = hazard.with(&["child-logs"]).bare(true);
    assert_eq!((bare.status, &*bare.stderr), (Some(0), ""));
    assert_printed(&bare.stdout, &fs::read_to_string(hazard.lab.path("log")).unwrap());
}

#[test]
fn a_broken_pipe_raises_no_signal() {
    let mut hazard = Hazard::new("stderr.c");
    hazard.options = "exitcode=9".into();
    for mode in ["broken-pipe", "broken-pipe-masked"] {
        assert_eq!(hazard.with(&[mode]).bare(true).status, Some(9), "{mode}");
    }
}

#[test]
fn a_chain_of_a_million_events_takes_bounded_memory() {
    let bare = Hazard::new("chain.c").bare_and_long(true);
    assert_eq!(bare.status, Some(0), "{bare:?}");
    assert_printed(&bare.stdout, &bare.stderr);
    let grown_kib: u64 = bare.stdout.split(' ').next().unwrap().parse().unwrap();
    assert!(grown_kib < 8 * 1024, "{}", bare.stdout);
}

#[test]
fn sixteen_threads_share_objects() {
    for driver in [Driver::Icd("reuse-addresses,threaded-callbacks"), Driver::Pocl] {
        Hazard::built(Lab::new(driver), "threads.c", &[]).check();
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_turns_checking_off_and_the_program_runs_on() {
    let mut hazard = Hazard::built(Lab::new(Driver::Icd("")), "after_panic.c", &[]);
    assert_eq!(hazard.without_layer().stdout, "ran on\n");
    hazard.environment.push(("CLSAN_DEBUG_PANIC", "1".into()));
    let bare = hazard.bare(false);
    assert_eq!((bare.status, &*bare.stdout, bare.stderr.lines().count()), (Some(0), "ran on\n", 1), "{bare:?}");
    assert!(bare.stderr.contains(OFF) && bare.stderr.contains("a test asked for it"), "{bare:?}");
    let run = hazard.run(&[], false);
    assert_eq!((run.status, &*run.stdout), (Some(24), "ran on\n"), "{}", run.stderr);
    assert!(run.json["incomplete"].to_string().contains("checking was turned off: an internal error"), "{}", run.json);
    hazard.options = "exitcode=9".into();
    assert_eq!(hazard.bare(false).status, Some(24));
}

#[test]
fn a_full_disk_moves_the_findings_to_stderr() {
    let mut hazard = Hazard::new("full_disk.c");
    for mode in ["from-the-start", "no-live-file", "later"] {
        let run = hazard.with(&[mode]).run(&[], true);
        assert_eq!(
            (run.status, run.stderr.matches("cannot write the record").count()),
            (Some(24), 1),
            "{}",
            run.stderr
        );
        assert_printed(&run.stdout, &run.stderr);
    }
}

#[test]
fn a_process_that_loses_its_record_folder_keeps_its_findings() {
    let run = Hazard::new("lost_folder.c").run(&["--record", "records"], false);
    assert_eq!((run.status, run.rules()), (Some(23), vec!["double-release"]), "{}", run.stderr);
}

#[test]
fn an_unwritable_record_folder_moves_the_findings_to_stderr() {
    let mut hazard = Hazard::new("plain.c");
    hazard.options = "record=plain/below-a-file:quiet".into();
    let bare = hazard.bare(true);
    assert!(bare.status == Some(0) && bare.stderr.starts_with("clsan: cannot write the record"), "{bare:?}");
    assert_printed(&bare.stdout, &bare.stderr);
}

#[test]
fn exitcode_replaces_only_a_success_after_an_error() {
    let mut hazard = Hazard::new("plain.c");
    for (options, own, plants, status) in [
        ("exitcode=9", "0", false, 0),
        ("exitcode=9", "0", true, 9),
        ("exitcode=9", "256", true, 9),
        ("exitcode=9", "5", true, 5),
        ("exitcode=9:quiet", "0", true, 9),
        ("exitcode=9:severity=leak=warning", "0", true, 9),
        ("exitcode=9:severity=leak=warning,double-release=off", "0", true, 0),
    ] {
        hazard.options = options.into();
        let bare = hazard.with(&[own]).bare(plants);
        assert_eq!(bare.status, Some(status), "{options} {own}: {bare:?}");
        assert!(bare.stdout.ends_with("done\n"), "buffered output was lost: {bare:?}");
    }
}

fn rows(run: &Run, table: &str, describe: impl Fn(&Value) -> String) -> Vec<String> {
    let rows = run.json["unfinished"][0][table].as_array().unwrap_or_else(|| panic!("no census:\n{}", run.stderr));
    let mut rows: Vec<_> = rows.iter().map(describe).collect();
    rows.sort();
    rows
}

#[track_caller]
fn assert_shows_where_it_was_stuck(run: &Run, status: i32) {
    let source = fs::read_to_string(in_repo("tests/programs/hazards/stuck.c")).unwrap();
    let at = |mark| format!("stuck.c:{}", source.lines().position(|line| line.contains(mark)).unwrap() + 1);
    assert_eq!((run.status, run.rules()), (Some(status), vec!["deadlock"]), "{}", run.stderr);
    assert_eq!(place(&run.findings()[0]), at("at: finish"));
    let census = rows(run, "census", |row| format!("{} {} {}", row["count"], row["bytes"], place(row)));
    assert!(census.contains(&format!("3 300 {}", at("at: buffers"))), "{census:?}");
    let threads = rows(run, "threads", |row| format!("{} {}", row["call"], place(row)));
    assert_eq!(threads, [format!("\"clFinish\" {}", at("at: finish"))]);
    assert_eq!(rows(run, "unset_user_events", place), [at("at: gate")]);
}

#[test]
fn a_process_that_runs_no_exit_hook_leaves_a_census() {
    let mut hazard = Hazard::new("stuck.c");
    assert_shows_where_it_was_stuck(&hazard.with(&["_exit"]).run(&[], false), 24);
    assert_shows_where_it_was_stuck(&hazard.with(&["kill"]).run(&[], false), 137);
}

#[test]
fn a_timeout_leaves_a_census() {
    let mut hazard = Hazard::new("stuck.c");
    hazard.with(&["stay"]);
    // A loaded machine may need longer to get as far as the hang.
    let mut runs = ["1", "8", "60"].into_iter().map(|seconds| hazard.run(&["--timeout", seconds], false));
    assert_shows_where_it_was_stuck(&runs.find(|run| run.stdout == "blocked\n").expect("it never blocked"), 124);
}
