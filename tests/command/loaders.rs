//! The layer attaches, or the run says why not.

use crate::*;

const SWITCHED: &str = "ignores layers; switched to the loader";

fn rpath(folder: &Path, tags: &str) -> String {
    format!("-Wl,--{tags}-new-dtags,-rpath,{}", folder.display())
}

#[track_caller]
fn assert_switched(status: i32, command: &mut Command) -> Done {
    let done = expect(status, command);
    assert_eq!(done.stderr.matches(SWITCHED).count(), 1, "{}", done.stderr);
    done
}

#[test]
fn a_loader_that_ignores_layers_is_replaced_however_it_is_linked() {
    let lab = lab();
    let folder = layerless_loader(&lab);
    steps(&lab, &[]);
    assert_switched(23, clsan(&lab, &["run", "./steps", "leak"]).env("LD_LIBRARY_PATH", &folder));
    assert_switched(23, clsan(&lab, &["run", "./steps", "leak"]).env("LD_PRELOAD", folder.join("libOpenCL.so.1")));
    let script = format!("export LD_LIBRARY_PATH={}; ./steps; ./steps leak", folder.display());
    assert_switched(23, &mut clsan(&lab, &["run", "sh", "-c", &script]));
    for tags in ["enable", "disable"] {
        steps(&lab, &[&rpath(&folder, tags)]);
        assert_switched(23, &mut clsan(&lab, &["run", "./steps", "leak"]));
        assert_switched(23, &mut clsan(&lab, &["run", "sh", "-c", "cd /; \"$OLDPWD\"/steps leak"]));
    }
}

#[test]
fn a_loader_that_ignores_layers_is_replaced_in_dlopen() {
    let lab = lab();
    let folder = layerless_loader(&lab);
    lab.compile("command/opens.c", &["-Wl,--as-needed", &rpath(&folder, "enable")]);
    for name in ["libOpenCL.so.1", folder.join("libOpenCL.so.1").to_str().unwrap()] {
        assert_eq!(assert_switched(0, &mut clsan(&lab, &["run", "./opens", name])).stdout, "1\n");
    }
}

#[test]
fn the_replacement_finds_the_drivers_that_only_a_variable_names() {
    let lab = lab();
    lab.compile("command/opens.c", &["-Wl,--as-needed"]);
    let folder = layerless_loader(&lab);
    let platforms = |listed: Option<&Path>| {
        let mut command = clsan(&lab, &["run", "./opens", "libOpenCL.so.1"]);
        command.env("LD_LIBRARY_PATH", &folder).env_remove("OCL_ICD_VENDORS");
        command.envs(listed.map(|driver| ("OCL_ICD_FILENAMES", driver)));
        assert_switched(0, &mut command).stdout.trim().parse::<u32>().unwrap()
    };
    assert_eq!(platforms(Some(&common::icd_library())), platforms(None) + 1);
}

#[test]
fn sanitized_programs_run_with_and_without_a_switch() {
    let lab = lab();
    let folder = layerless_loader(&lab);
    for sanitizer in ["-fsanitize=address", "-fsanitize=leak"] {
        steps(&lab, &[sanitizer]);
        // Older sanitizers fail on kernels with much address randomisation. Containers may not let it be turned off.
        let script = "setarch -R true && fixed='setarch -R'; $fixed ./steps double-release";
        let mut command = clsan(&lab, &["run", "sh", "-c", script]);
        command.env("LSAN_OPTIONS", "exitcode=0");
        for done in [expect(23, &mut command), assert_switched(23, command.env("LD_LIBRARY_PATH", &folder))] {
            assert!(!done.stderr.contains("fatal error"), "{}", done.stderr);
        }
    }
}

#[test]
fn a_library_with_much_thread_local_storage_loads() {
    let lab = lab();
    let big = library(&lab, "libbig.so", &["-DTHREAD_LOCAL_BYTES=500000"]);
    steps(&lab, &["-Wl,--no-as-needed", big.to_str().unwrap(), &rpath(&layerless_loader(&lab), "enable")]);
    let mut command = clsan(&lab, &["run", "./steps", "leak", "echo $GLIBC_TUNABLES; cat /proc/$PPID/comm"]);
    let done = assert_switched(23, command.env("GLIBC_TUNABLES", "glibc.malloc.perturb=1"));
    assert_eq!(done.stdout, "glibc.malloc.perturb=1\nsteps\n");
}

#[test]
fn a_loader_that_supports_layers_is_left_alone() {
    let lab = lab();
    let preload = library(&lab, "libpreload.so", &[]);
    steps(&lab, &[]);
    let mut command = clsan(&lab, &["run", "./steps", "echo \"$LD_PRELOAD|$LD_LIBRARY_PATH|$LD_AUDIT\""]);
    assert_eq!(expect(0, command.env("LD_PRELOAD", &preload)).stdout, format!("{}||\n", preload.display()));

    let mut command = clsan(&lab, &["run", "sh", "-c", "./steps leak 'cat /proc/$PPID/maps'"]);
    let done = expect(23, command.env("LD_PRELOAD", current_loader()));
    assert!(!done.stderr.contains(SWITCHED), "{}", done.stderr);
    assert_has(&done.stdout, "/libOpenCL-");
}

#[test]
fn other_layers_stay_below_ours_in_children_too() {
    let lab = lab();
    let other = library(&lab, "libother.so", &["-DON_LOAD=(void)!write(1, \"other\\n\", 6)"]);
    steps(&lab, &[]);
    let ours = expect(0, &mut clsan(&lab, &["layer-path"])).stdout;
    let mut command = clsan(&lab, &["run", "./steps", "echo $OPENCL_LAYERS", "./steps leak"]);
    let done = expect(23, command.env("OPENCL_LAYERS", format!("{}::{}", common::LAYER, other.display())));
    assert_eq!(done.stdout, format!("other\n{}:{ours}other\n", other.display()));
}

#[test]
fn a_run_without_a_record_says_why() {
    let lab = lab();
    let why = |command: &mut Command| expect(24, command).stderr;
    assert_has(&why(&mut clsan(&lab, &["run", "true"])), "no process was seen to open libOpenCL");

    steps(&lab, &[]);
    let mut kept = clsan(&lab, &["run", "--keep-loader", "./steps", "leak"]);
    assert_has(
        &why(kept.env("LD_LIBRARY_PATH", layerless_loader(&lab))),
        "ignores layers, so its users were not checked",
    );

    lab.compile("command/opens.c", &["-Wl,--as-needed"]);
    let driver = library(&lab, "driver/libOpenCL.so.1", &[]);
    assert_has(&why(clsan(&lab, &["run", "./opens"]).arg(driver)), "is not an ICD loader");

    lab.compile("command/opens.c", &["-Wl,--no-as-needed"]);
    assert_has(&why(&mut clsan(&lab, &["run", "./opens"])), "made no OpenCL call");
    fs::remove_file(lab.path("vendors/driver.icd")).unwrap();
    assert_has(&why(&mut clsan(&lab, &["run", "./opens"])), "no OpenCL driver is registered");
}
