//! `clsan install` and `clsan uninstall`.

use crate::*;

#[test]
fn the_lay_file_alone_makes_a_current_loader_report() {
    let lab = lab();
    let steps = steps(&lab, &[]);
    let installed = expect(0, &mut clsan(&lab, &["install", "it's: here"])).stdout;
    let export = installed.lines().find_map(|line| line.strip_prefix("to use it: ")).unwrap();
    let mut program = lab.command("sh");
    program
        .args(["-c", &format!("{export}; \"$@\" {} leak", steps.display()), "sh"])
        .env("LD_PRELOAD", current_loader());
    assert_has(&expect(0, &mut program).stderr, "error[leak]");

    // Under `clsan run` there are two copies of the layer, and one report.
    assert_eq!(expect(23, program.args([CLSAN, "run"])).stderr.matches("error[leak]").count(), 1);
}

#[test]
fn install_warns_only_if_the_loader_ignores_lay_files() {
    let lab = lab();
    let mut install = clsan(&lab, &["install", "layers"]);
    let old = expect(0, install.env("LD_LIBRARY_PATH", loader_without(&lab, "OPENCL_LAYER_PATH")));
    assert_has(&old.stderr, "ignores .lay files");
    std::os::unix::fs::symlink(current_loader(), lab.path("libOpenCL.so.1")).unwrap();
    assert_eq!(expect(0, install.env("LD_LIBRARY_PATH", lab.path(""))).stderr, "");
}

#[test]
fn uninstall_removes_only_what_install_wrote() {
    let lab = lab();
    expect(0, &mut clsan(&lab, &["install", "layers"]));
    fs::write(lab.path("layers/other.lay"), "libother.so\n").unwrap();
    expect(0, &mut clsan(&lab, &["uninstall", "layers"]));
    assert_eq!(names_in(&lab.path("layers")), ["other.lay"]);
    assert_has(&expect(0, &mut clsan(&lab, &["uninstall", "layers"])).stdout, "not installed");

    fs::write(lab.path("layers/clsan.lay"), "/my/build/libclsan.so\n").unwrap();
    for verb in ["install", "uninstall"] {
        assert_has(&expect(2, &mut clsan(&lab, &[verb, "layers"])).stderr, "was not written by `clsan install`");
    }
    assert_eq!(fs::read_to_string(lab.path("layers/clsan.lay")).unwrap(), "/my/build/libclsan.so\n");
    assert_has(&expect(2, &mut clsan(&lab, &["install", "two\nlines"])).stderr, "line break");
}

#[test]
fn a_system_install_can_be_staged() {
    let lab = lab();
    expect(0, clsan(&lab, &["install", "--system"]).env("DESTDIR", lab.path("root")));
    let library = fs::read_to_string(lab.path("root/etc/OpenCL/layers/clsan.lay")).unwrap();
    assert_eq!(library, "/usr/local/lib/clsan-layer/libclsan.so\n");
    assert!(lab.path(&format!("root{}", library.trim())).is_file());
    expect(0, clsan(&lab, &["uninstall", "--system"]).env("DESTDIR", lab.path("root")));
    for folder in ["root/etc/OpenCL/layers", "root/usr/local/lib"] {
        assert_eq!(names_in(&lab.path(folder)), [""; 0]);
    }
}
