//! The tables against the installed C headers.

use super::dispatch::{ENTRIES, SIZES, SLOTS, slots};
use super::handlers::lookup::{is_harmless, row_for};
use super::types::Role;
use std::io::Write;
use std::process::{Command, Stdio};

const PROLOGUE: &str = "
        #define CL_TARGET_OPENCL_VERSION 300
        #include <CL/cl_icd.h>
        #include <cstddef>
        #include <type_traits>
        template <class T> constexpr int shape = sizeof(T) * 10 + std::is_pointer_v<T>;
        template <> constexpr int shape<void> = 0;
        template <int... N> struct shapes {};
        template <class R, class... A> shapes<shape<R>, shape<A>...> shapes_of(R (*)(A...));
    ";

/// As `shape` in the prologue: the size times 10, plus 1 for a pointer.
fn shape((role, &size): (Role, &usize)) -> String {
    let is_integer =
        matches!(role, Role::Status | Role::Nothing | Role::Signed | Role::Blocking | Role::Number | Role::Named(_));
    (size * 10 + usize::from(!is_integer)).to_string()
}

#[test]
fn the_table_matches_the_c_headers() {
    let mut source = PROLOGUE.to_owned();
    // Older headers end before the last slot, which the bindings cover below.
    for (slot, entry) in slots().filter(|&(slot, _)| slot < SLOTS - 1) {
        let name = entry.signature.name;
        let roles = std::iter::once(entry.result).chain(entry.roles.iter().copied());
        let expected: Vec<_> = roles.zip(SIZES[entry.signature.index as usize]).map(shape).collect();
        source += &format!(
            "static_assert(offsetof(cl_icd_dispatch, {name}) == {slot} * sizeof(void *), \"slot of {name}\");\n\
                 static_assert(std::is_same_v<decltype(shapes_of(cl_icd_dispatch().{name})), shapes<{}>>, \"{name}\");\n",
            expected.join(", ")
        );
    }
    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++17", "-w", "-fsyntax-only", "-xc++", "-"]).stdin(Stdio::piped());
    let mut compiler = compiler.spawn().expect("this test needs c++ and the OpenCL headers");
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());

    use opencl_sys::cl_icd::cl_icd_dispatch;
    let (last, entry) = slots().last().unwrap();
    assert_eq!((slots().count(), entry.signature.name), (ENTRIES.len(), "clGetKernelSuggestedLocalWorkSize"));
    assert_eq!(std::mem::offset_of!(cl_icd_dispatch, clGetKernelSuggestedLocalWorkSize), last * size_of::<usize>());
    assert_eq!(size_of::<cl_icd_dispatch>(), SLOTS * size_of::<usize>());
}

#[test]
fn each_function_of_the_headers_is_wrapped_or_harmless() {
    let mut names = Vec::new();
    for header in std::fs::read_dir("/usr/include/CL").expect("this test needs the OpenCL headers") {
        let path = header.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "h") {
            let text = std::fs::read_to_string(&path).unwrap();
            let after_each = text.split("CL_API_CALL").skip(1);
            let declared = after_each.filter_map(|rest| rest.split_once('(')).map(|(name, _)| name.trim().to_owned());
            names.extend(declared.filter(|name| {
                name.starts_with("cl") && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            }));
        }
    }
    // Direct3D does not exist on Linux.
    names.retain(|name| !name.contains("D3D") && !name.contains("DX9"));
    assert!(names.len() > 180 && names.contains(&"clCommandFillBufferKHR".to_owned()), "{names:?}");
    let (harmless, unknown): (Vec<_>, Vec<_>) = names
        .iter()
        .map(String::as_str)
        .filter(|name| row_for(name, |_| Some(0)).is_none())
        .partition(|name| is_harmless(name));
    assert_eq!(unknown, [""; 0]);
    // Each of these has been read: it neither takes a handle that could be stale nor returns one.
    let read = [
        "clLogMessages",
        "clIcd",
        "clGetLayerInfo",
        "clInitLayer",
        "clDeinitLayer",
        "clGetICDLoaderInfoOCLICD",
        "clGetMutableCommandInfoKHR",
    ];
    assert_eq!(
        harmless.into_iter().filter(|name| !read.iter().any(|start| name.starts_with(start))).collect::<Vec<_>>(),
        [""; 0]
    );
}
