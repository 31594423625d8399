//! `clsan layer-path`.

use crate::*;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

fn layer_path(lab: &Lab, home: Option<&Path>) -> Command {
    let mut command = clsan(lab, &["layer-path"]);
    command
        .env_remove("XDG_CACHE_HOME")
        .env_remove("XDG_RUNTIME_DIR")
        .env_remove("HOME")
        .env("TMPDIR", lab.path("tmp"));
    command.envs(home.map(|home| ("HOME", home)));
    command
}

#[track_caller]
fn unpacked(stdout: &str) -> PathBuf {
    let path = PathBuf::from(stdout.strip_suffix('\n').unwrap());
    assert!(path.ends_with("libclsan.so") && fs::read(&path).unwrap() == fs::read(common::LAYER).unwrap(), "{stdout}");
    path
}

#[test]
fn commands_that_race_all_get_a_whole_layer_and_a_damaged_one_is_replaced() {
    let lab = lab();
    let mut command = layer_path(&lab, Some(&lab.path("")));
    let racing: Vec<_> = (0..4).map(|_| command.stdout(Stdio::piped()).spawn().unwrap()).collect();
    let paths: Vec<_> = racing.into_iter().map(|it| unpacked(&text(&it.wait_with_output().unwrap().stdout))).collect();
    assert!(paths.iter().all(|path| *path == paths[0] && path.starts_with(lab.path(".cache/clsan"))));
    assert_eq!(names_in(paths[0].parent().unwrap()), ["libclsan.so"]);

    fs::write(&paths[0], "cut short").unwrap();
    assert_eq!(unpacked(&expect(0, &mut command).stdout), paths[0]);
    let done = expect(0, lab.command(steps(&lab, &[])).arg("leak").env("OPENCL_LAYERS", &paths[0]));
    assert_has(&done.stderr, "error[leak]");
}

#[test]
fn an_unusable_home_is_passed_over() {
    let lab = lab();
    for folder in ["a:b", "blocked", "shared/.cache/clsan"] {
        fs::create_dir_all(lab.path(folder)).unwrap();
    }
    fs::write(lab.path("blocked/.cache"), "").unwrap();
    fs::set_permissions(lab.path("shared/.cache/clsan"), fs::Permissions::from_mode(0o777)).unwrap();
    let homes = ["a:b", "blocked", "shared", "missing"].map(|home| Some(lab.path(home)));
    for home in homes.into_iter().chain([None, Some("vendors".into())]) {
        let path = unpacked(&expect(0, &mut layer_path(&lab, home.as_deref())).stdout);
        assert!(path.starts_with(lab.path("tmp")), "{home:?} gave {path:?}");
    }
    assert!(!lab.path("missing").exists());
}
