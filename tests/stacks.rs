//! Call stacks of real programs: against the system's unwinder, and against the lines in their source.

mod common;

use common::{Driver, LAYER, Lab, Run, in_repo, text};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

fn lab() -> Lab {
    Lab::new(Driver::Icd(""))
}

fn source(name: &str) -> String {
    in_repo("tests/programs/stacks").join(name).display().to_string()
}

fn tool(lab: &Lab, program: &str, arguments: &[&str]) {
    let output = lab.command(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "the tests need {program} (Debian: binutils): {}", text(&output.stderr));
}

fn library(lab: &Lab, source: &str, name: &str, flags: &[&str]) -> PathBuf {
    std::fs::rename(lab.compile(source, &[&["-shared", "-fPIC"], flags].concat()), lab.path(name)).unwrap();
    lab.path(name)
}

/// How many buffers leaked from each recorded stack, and what the program printed.
fn recorded_leaks(lab: &Lab, program: &Path, argument: &str) -> (Vec<(Vec<String>, u64)>, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = lab.with_layer(program, &format!("quiet=1:record={}", folder.path().display()));
    let output = command.env("ASAN_OPTIONS", "detect_leaks=0").arg(argument).output().unwrap();
    assert!(output.status.success(), "{argument}: {}\n{}", output.status, text(&output.stderr));
    let record = folder.path().read_dir().unwrap().next().expect("a record").unwrap().path();
    let (mut modules, mut sites, mut leaks) = (HashMap::new(), HashMap::new(), Vec::new());
    for line in std::fs::read_to_string(record).unwrap().lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        if let Some(module) = entry.get("module") {
            let name = module["path"].as_str().unwrap().rsplit('/').next().unwrap();
            modules.insert(module["id"].clone(), name.to_owned());
        } else if let Some(site) = entry.get("site") {
            let frames = site["frames"].as_array().unwrap().iter();
            let frames: Vec<_> = frames.map(|frame| format!("{}+{}", modules[&frame[0]], frame[1])).collect();
            sites.insert(site["id"].clone(), frames);
        } else if let Some(leak) = entry.get("leak").filter(|leak| leak["kind"] == "buffer") {
            leaks.push((sites[&leak["site"]].clone(), leak["count"].as_u64().unwrap()));
        }
    }
    (leaks, text(&output.stdout))
}

/// The program prints the system unwinder's stack for each buffer that it leaks.
#[track_caller]
fn assert_as_the_system_sees_it(lab: &Lab, program: &Path, argument: &str) {
    let (leaks, printed) = recorded_leaks(lab, program, argument);
    let (mut ours, mut theirs) = (BTreeMap::new(), BTreeMap::new());
    for (frames, count) in leaks {
        *ours.entry(frames[1..].join(" ")).or_insert(0) += count;
    }
    for line in printed.lines() {
        *theirs.entry(line.trim().to_owned()).or_insert(0) += 1;
    }
    assert!(!theirs.is_empty(), "{argument} leaked nothing");
    // A signal's frame has the interrupted instruction, which we record one byte on, like a return address.
    let is_same = |ours: &str, theirs: &str| {
        let one_on =
            |frame: &str| frame.rsplit_once('+').map(|(file, at)| format!("{file}+{}", at.parse::<u64>().unwrap() + 1));
        let differing: Vec<_> = ours.split(' ').zip(theirs.split(' ')).filter(|(a, b)| a != b).collect();
        ours.len().abs_diff(theirs.len()) <= 1 && matches!(differing[..], [(a, b)] if one_on(b).as_deref() == Some(a))
    };
    if argument == "signals" {
        let all_same = ours.iter().zip(&theirs).all(|(a, b)| a.1 == b.1 && is_same(a.0, b.0));
        assert!(ours.len() == theirs.len() && all_same, "{ours:#?}\n{theirs:#?}");
    } else {
        assert_eq!(ours, theirs, "{argument}");
    }
}

fn hazards(flags: &[&str], kinds: &[&str]) {
    let lab = lab();
    let program = lab.compile("stacks/hazards.c", flags);
    kinds.iter().for_each(|kind| assert_as_the_system_sees_it(&lab, &program, kind));
}

const HAZARDS: &[&str] = &["shared-starts", "alloca", "longjmp", "fibres", "signals", "small-threads"];

#[test]
fn awkward_stacks_are_as_the_system_sees_them() {
    hazards(&[], HAZARDS);
}

#[test]
fn so_they_are_with_frame_pointers_and_at_a_fixed_address() {
    hazards(&["-O0", "-fno-pie", "-no-pie"], HAZARDS);
}

#[test]
fn so_they_are_under_address_sanitizer() {
    hazards(&["-fsanitize=address"], &["shared-starts", "alloca", "longjmp", "small-threads"]);
}

#[test]
fn so_they_are_in_exceptions_and_late_destructors() {
    let lab = lab();
    assert_as_the_system_sees_it(&lab, &lab.compile("stacks/exceptions.cpp", &[]), "");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_stack_ends_at_generated_code_or_at_a_wrong_table() {
    let lab = lab();
    let program = lab.compile("stacks/hazards.c", &[]);
    assert_as_the_system_sees_it(&lab, &program, "generated-code");
    let run = lab.run(&[], &program, &["wrong-table"]);
    assert_eq!(functions(only(&run)), ["leak_unwitnessed", "with_wrong_table"]);
}

#[track_caller]
fn only(run: &Run) -> &Value {
    assert_eq!((run.status, run.findings().len()), (Some(23), 1), "{}", run.stderr);
    &run.findings()[0]
}

fn functions(finding: &Value) -> Vec<&str> {
    finding["stack"].as_array().unwrap().iter().map(|frame| frame["function"].as_str().unwrap_or("?")).collect()
}

/// For each frame, the word after `at:` on its line.
fn marks(finding: &Value) -> Vec<String> {
    let mark = |frame: &Value| {
        let source = std::fs::read_to_string(frame["file"].as_str()?).ok()?;
        Some(source.lines().nth(frame["line"].as_u64()? as usize - 1)?.split_once("at: ")?.1.to_owned())
    };
    finding["stack"].as_array().unwrap().iter().map(|frame| mark(frame).unwrap_or("?".into())).collect()
}

#[track_caller]
fn assert_full_names(lab: &Lab) {
    let run = lab.run(&[], lab.path("names"), &[]);
    let expected =
        ["app::Pool<int>::grow", "app::reserve", "app::(anonymous namespace)::Stage::prepare", "app::run", "main"];
    assert_eq!(functions(only(&run)), expected);
    assert_eq!(marks(only(&run)), ["grow", "reserve", "prepare", "run", "main"]);
    assert_eq!(only(&run)["location"]["file"], source("names.cpp"));
}

#[test]
fn inlined_frames_have_qualified_names_in_each_form_of_dwarf() {
    let lab = lab();
    for flags in [&[][..], &["-gdwarf-4"], &["-gz"], &["-gsplit-dwarf"], &["-Wl,--build-id=none"]] {
        lab.compile("stacks/names.cpp", flags);
        assert_full_names(&lab);
    }
}

#[test]
fn a_binary_has_lines_under_a_path_that_is_not_utf_8() {
    use std::os::unix::ffi::OsStrExt;
    let lab = lab();
    // The two folders read the same in a report, and have different builds.
    let programs = [(b"caf\xe9", "-O2"), (b"caf\xe8", "-O0")].map(|(name, flag)| {
        let folder = lab.path("").join(std::ffi::OsStr::from_bytes(name));
        std::fs::create_dir(&folder).unwrap();
        std::fs::rename(lab.compile("stacks/names.cpp", &[flag, "-Wl,--build-id"]), folder.join("names")).unwrap();
        folder.join("names")
    });
    for program in programs {
        assert_eq!(marks(only(&lab.run(&[], &program, &[]))), ["grow", "reserve", "prepare", "run", "main"]);
        let alone = text(&lab.with_layer(&program, "").output().unwrap().stderr);
        assert!(alone.contains("names.cpp:"), "{alone}");
    }
}

#[test]
fn a_dwarf_package_stands_in_for_its_split_files() {
    let lab = lab();
    lab.compile("stacks/names.cpp", &["-gdwarf-4", "-gsplit-dwarf"]);
    tool(&lab, "dwp", &["-e", "names"]);
    std::fs::remove_file(lab.path("names.dwo")).unwrap();
    assert_full_names(&lab);
}

#[test]
fn a_debug_link_is_followed_unless_it_leads_to_another_build() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let lab = lab();
        lab.compile("stacks/names.cpp", &["-O0", build_id]);
        tool(&lab, "objcopy", &["--only-keep-debug", "names", "other.debug"]);
        lab.compile("stacks/names.cpp", &[build_id]);
        tool(&lab, "objcopy", &["--only-keep-debug", "--compress-debug-sections", "names", "names.debug"]);
        tool(&lab, "objcopy", &["--strip-all", "--add-gnu-debuglink=names.debug", "names"]);
        assert_full_names(&lab);

        std::fs::rename(lab.path("other.debug"), lab.path("names.debug")).unwrap();
        assert_eq!(functions(only(&lab.run(&[], lab.path("names"), &[])))[..3], ["?"; 3]);
    }
}

#[test]
fn a_record_from_elsewhere_has_lines_given_a_folder_with_its_binaries() {
    let lab = lab();
    let report = |flags: &[&str]| {
        let mut command = lab.command(common::CLSAN);
        lab.finished(command.args(["report", "records", "--json", "report.json"]).args(flags).output().unwrap())
    };
    std::fs::create_dir_all(lab.path("copies/usr/debug")).unwrap();
    std::fs::rename(lab.compile("stacks/names.cpp", &["-O0", "-Wl,--build-id"]), lab.path("copies/names")).unwrap();
    std::os::unix::fs::symlink("..", lab.path("copies/usr/circle")).unwrap();
    lab.compile("stacks/names.cpp", &["-Wl,--build-id"]);
    tool(&lab, "cp", &["names", "unstripped"]);
    tool(&lab, "strip", &["names"]);
    lab.run(&["--record", "records"], lab.path("names"), &[]);
    std::fs::remove_file(lab.path("names")).unwrap();

    for flags in [&[][..], &["--binaries", "copies"]] {
        let run = report(flags);
        assert_eq!(functions(only(&run))[..3], ["?"; 3]);
        assert!(run.stderr.contains("/names cannot be found") && run.stderr.contains("--binaries"), "{}", run.stderr);
    }
    std::fs::rename(lab.path("unstripped"), lab.path("copies/usr/debug/any-name")).unwrap();
    let run = report(&["--binaries", "copies"]);
    assert_eq!(marks(only(&run)), ["grow", "reserve", "prepare", "run", "main"]);
    assert!(!run.stderr.contains("cannot be found"), "{}", run.stderr);

    let refused = lab.command(common::CLSAN).args(["report", "records", "--binaries", "absent"]).output().unwrap();
    assert!(refused.status.code() == Some(2) && text(&refused.stderr).contains("absent"));
}

/// A server on this machine that gives `file` for every request, and the paths that it was asked for.
fn serve(file: Vec<u8>) -> (String, std::sync::mpsc::Receiver<String>) {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (asked, paths)) = (format!("http://{}", listener.local_addr().unwrap()), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            asked.send(request[0].split(' ').nth(1).unwrap().to_owned()).unwrap();
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", file.len()).unwrap();
            stream.write_all(&file).unwrap();
        }
    });
    (url, paths)
}

#[test]
fn a_debuginfod_server_is_asked_once_and_believed_only_for_the_same_build() {
    let lab = lab();
    let other_build = std::fs::read(lab.compile("stacks/names.cpp", &["-O0", "-Wl,--build-id=0x5678"])).unwrap();
    let this_build = std::fs::read(lab.compile("stacks/names.cpp", &["-Wl,--build-id=0x1234"])).unwrap();
    tool(&lab, "strip", &["names"]);
    for (file, cache, first_line) in [(other_build, "other", "?"), (this_build, "same", "grow")] {
        let (url, paths) = serve(file);
        let mut command = lab.command(common::CLSAN);
        command.env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_CACHE_PATH", lab.path(cache)).env("no_proxy", "*");
        command.env("DEBUGINFOD_TIMEOUT", "100").args(["run", "--json", "report.json", "--", "./names"]);
        for _ in 0..2 {
            assert_eq!(marks(only(&lab.finished(command.output().unwrap())))[0], first_line);
        }
        assert_eq!(paths.try_iter().collect::<Vec<_>>(), ["/buildid/1234/debuginfo"], "the tests need libdebuginfod1");
    }
}

#[test]
fn without_dwarf_there_are_symbols_and_without_those_an_offset_for_addr2line() {
    let lab = lab();
    lab.compile("stacks/names.cpp", &["-rdynamic"]);
    tool(&lab, "strip", &["--strip-debug", "names", "-o", "symbols"]);
    let run = lab.run(&[], lab.path("symbols"), &[]);
    assert_eq!(functions(only(&run)), ["app::(anonymous namespace)::Stage::prepare", "app::run", "main"]);

    tool(&lab, "strip", &["names", "-o", "stripped"]);
    let run = lab.run(&[], lab.path("stripped"), &[]);
    assert_eq!(functions(only(&run)), ["?", "app::run", "main"]);
    let offset = run.stderr.split_once("stripped+").expect(&run.stderr).1.split_whitespace().next().unwrap();
    let line = text(&lab.command("addr2line").args(["-e", "names", offset]).output().unwrap().stdout);
    let line: usize = line.rsplit_once(':').unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(std::fs::read_to_string(source("names.cpp")).unwrap().lines().nth(line - 1).unwrap().ends_with("at: grow"));
}

#[test]
fn frames_lost_to_tail_calls_come_back_where_only_one_chain_fits() {
    let (lab, elsewhere) = (lab(), source("elsewhere.c"));
    for flag in ["-gdwarf-5", "-gdwarf-4", "-gsplit-dwarf", "-flto"] {
        let run = lab.run(&[], lab.compile("stacks/tail_calls.c", &[&elsewhere, flag]), &[]);
        let mut stacks: Vec<_> = run.findings().iter().map(|finding| marks(finding).join(" ")).collect();
        stacks.sort();
        let expected = [
            "by-pointer main-by-pointer",
            "drop relay main-relay",
            "elsewhere main-elsewhere",
            "main-either",
            "stay hop main-hop",
        ];
        assert_eq!(stacks, expected, "{flag}\n{}", run.stderr);
    }
}

#[test]
fn a_function_that_gcc_split_in_two_is_one_frame() {
    let lab = lab();
    let run = lab.run(&[], lab.compile("stacks/split.c", &[]), &[]);
    let mut stacks: Vec<_> = run.findings().iter().map(|finding| marks(finding).join(" ")).collect();
    stacks.sort();
    assert_eq!(stacks, ["create bottom again again main-deep", "create main-first", "create main-second"]);
}

#[test]
fn a_driver_that_calls_back_leaves_no_frames() {
    let lab = lab();
    let run = lab.run(&[], lab.compile("stacks/callback.c", &[]), &[]);
    assert_eq!(functions(only(&run)), ["on_deleted", "main"]);
}

#[test]
fn a_library_that_only_looks_like_a_driver_keeps_its_frames() {
    let lab = lab();
    library(&lab, "stacks/plugin.c", "a.so", &["-Wl,--defsym=clGetExtensionFunctionAddress=work"]);
    let run = lab.run(&[], lab.compile("stacks/plugin_host.c", &["-ldl"]), &["./a.so"]);
    assert_eq!(marks(only(&run))[0], "first");
}

#[test]
fn a_plugin_is_told_from_its_twin_at_the_same_address() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let lab = lab();
        library(&lab, "stacks/plugin.c", "a.so", &[build_id]);
        library(&lab, "stacks/plugin.c", "b.so", &[build_id, "-DSECOND"]);
        lab.compile("stacks/plugin_host.c", &["-ldl"]);
        let run = lab.run(&[], "./plugin_host", &["./a.so", "./b.so", "./a.so", "./b.so", "./b.so"]);
        let addresses: Vec<_> = run.stdout.lines().collect();
        assert!(addresses[..4].windows(2).any(|pair| pair[0] == pair[1]), "no address was reused: {addresses:?}");
        let leak = |finding: &Value| (marks(finding).remove(0), finding["count"].as_u64().unwrap());
        let leaks: BTreeMap<_, _> = run.findings().iter().map(leak).collect();
        assert_eq!(leaks, [("first".into(), 2), ("second".into(), 3)].into());
    }
}

#[test]
fn another_layers_frames_are_left_out() {
    for hash_style in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        let lab = lab();
        let other = library(&lab, "stacks/other_layer.c", "other.so", &[hash_style]);
        let mut command = lab.with_layer(lab.compile("stacks/names.cpp", &[]), "");
        let output = command.env("OPENCL_LAYERS", format!("{LAYER}:{}", other.display())).output().unwrap();
        let report = text(&output.stderr);
        assert_eq!(text(&output.stdout), "passed the other layer\n");
        assert!(report.contains("app::reserve") && !report.contains("create_buffer"), "{report}");
    }
}

#[test]
fn a_variable_names_the_test() {
    let lab = lab();
    let run = lab.run(&["--test-env", "RUNNING"], lab.compile("stacks/named_tests.c", &[]), &["a", "b", "a"]);
    let leak = |finding: &Value| (finding["test"].as_str().unwrap().to_owned(), finding["count"].as_u64().unwrap());
    assert_eq!(run.findings().iter().map(leak).collect::<BTreeMap<_, _>>(), [("a".into(), 2), ("b".into(), 1)].into());
}
