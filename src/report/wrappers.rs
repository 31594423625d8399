//! Which frames belong to a binding, a runtime or a test harness, and so are never the line to fix.

use super::pattern::matches;
use super::words::bare_name;
use crate::stack::symbols::Frame;

const FILES: &[&str] = &[
    "^/usr/include/",
    "^/usr/local/include/",
    "^/usr/lib/gcc/",
    "/include/c++/",
    "/opencl.hpp$",
    "/cl.hpp$",
    "/cl2.hpp$",
    "/boost/compute/",
    "/test_common/harness/",
    "/googletest/src/",
    "/include/gtest/",
    "^/rustc/",
    "/rustlib/src/",
    "/pyopencl/",
    "/pytools/",
    "^/<pytools",
    "^/<pyopencl",
    "^/<generated code",
    "^/<frozen ",
    "/_pytest/",
    "/pluggy/",
    "/pytest/__main__.py$",
    "/bin/pytest$",
];

/// Cargo unpacks a crate into `NAME-VERSION`, and vendors it into `NAME`.
const CRATES: &[&str] = &["opencl3", "cl3", "ocl", "ocl-core", "cl-sys", "opencl-sys"];

/// How function names start. They decide only where there is no file: a project may have its own `cl::`.
const FUNCTIONS: &[&str] = &[
    "cl::",
    "std::",
    "__gnu_cxx::",
    "boost::compute::",
    "opencl3::",
    "cl3::",
    "ocl::",
    "ocl_core::",
    "core::ptr::",
    "core::mem::",
    "core::ops::",
    "alloc::",
    "pyopencl::",
    "testing::",
    "wrapper_details::",
    "clProtected",
    "create_single_kernel_helper",
    "build_program_create_kernel_helper",
    "callSingleTestFunction",
    "callTestFunctions",
    "parseAndCallCommandLineTests",
    "runTestHarness",
];

const MODULES: &[&str] =
    &["libc.so", "libc-2.", "libpthread", "ld-linux", "libstdc++", "libc++", "libffi", "_cl.", "_ctypes.", "libgtest"];

#[derive(Clone)]
pub struct Wrappers {
    /// From the option of that name.
    pub patterns: Vec<String>,
}

impl Wrappers {
    pub fn contain(&self, frame: &Frame) -> bool {
        self.contain_native_or_named(frame)
            || super::java::is_wrapper(frame)
            || is_installed_python(frame)
            || is_generated_python(frame)
            || is_sanitizer(frame)
    }

    /// In a stack that ends in the OpenCL function `call`.
    pub fn contain_for(&self, frame: &Frame, call: &str) -> bool {
        self.contain(frame) || frame.function.as_deref().is_some_and(|function| is_stub_of(function, call))
    }

    /// Those of the lists above and of the option. Stored fingerprints depend on this.
    pub fn contain_native_or_named(&self, frame: &Frame) -> bool {
        let by_name = match (&frame.file, &frame.function) {
            (Some(file), _) => is_wrapper_file(file),
            (None, Some(function)) => {
                let name = bare_name(function);
                FUNCTIONS.iter().any(|start| name.starts_with(start))
            }
            (None, None) => false,
        };
        by_name
            || MODULES.iter().any(|start| frame.module.starts_with(start))
            || self.patterns.iter().any(|pattern| names(frame).any(|name| matches(pattern, name)))
    }
}

/// The function, file and module, as far as they are known.
pub fn names(frame: &Frame) -> impl Iterator<Item = &str> {
    [frame.function.as_deref(), frame.file.as_deref(), Some(&frame.module)].into_iter().flatten()
}

/// AddressSanitizer's runtime, which reports a touch of lent memory and stands in for `memcpy` and `free`.
pub fn is_sanitizer(frame: &Frame) -> bool {
    let starts = |name: &str| {
        ["__asan", "__sanitizer", "__interceptor_", "___interceptor_"].iter().any(|start| name.starts_with(start))
    };
    ["libasan.", "libclang_rt."].iter().any(|start| frame.module.starts_with(start))
        || frame.function.as_deref().is_some_and(starts)
}

/// A package, or the standard library.
fn is_installed_python(frame: &Frame) -> bool {
    let folders = ["/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3."];
    frame.file.as_ref().is_some_and(|file| folders.iter().any(|folder| file.contains(folder)))
}

/// A function that a package made with `exec`, as tinygrad does for each entry point and pyopencl for each kernel.
fn is_generated_python(frame: &Frame) -> bool {
    let is_generated = |file: &str| file == "<string>" || file.starts_with("<generated: ");
    frame.file.as_deref().is_some_and(is_generated) && frame.function.as_deref() != Some("<module>")
}

/// Bindings and run-time loaders name a function after the entry point that it calls.
fn is_stub_of(function: &str, call: &str) -> bool {
    if call.is_empty() || !function.contains(call) {
        return false;
    }
    let is_call = |name: &str| {
        let name = name.rsplit([':', '.']).next().unwrap_or(name).trim_start_matches('_');
        name == call || name == format!("OPENCL_FN_{call}_switch_fn")
    };
    is_call(function) || is_call(&bare_name(function))
}

fn is_wrapper_file(file: &str) -> bool {
    let rooted = format!("/{}", file.trim_start_matches('/'));
    FILES.iter().any(|pattern| matches(pattern, &rooted)) || is_in_wrapper_crate(file)
}

fn is_in_wrapper_crate(file: &str) -> bool {
    let folders: Vec<_> = file.split('/').collect();
    let is_wrapper = |parent: &str, folder: &str| {
        CRATES.iter().filter_map(|name| folder.strip_prefix(name)).any(|rest| match rest.as_bytes() {
            [] => parent == "vendor",
            [b'-', digit, ..] => digit.is_ascii_digit(),
            _ => false,
        })
    };
    file.ends_with(".rs") && folders.windows(3).any(|path| path[2] == "src" && is_wrapper(path[0], path[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_wrapper(function: &str, file: Option<&str>) -> bool {
        let frame = Frame { function: Some(function.into()), file: file.map(Into::into), ..Frame::default() };
        Wrappers { patterns: vec!["^gpu::*".into()] }.contain(&frame)
    }

    #[test]
    fn bindings_are_wrappers_wherever_they_live() {
        for file in [
            "third_party/CL/cl2.hpp",
            "opencl.hpp",
            "<generated: 'pyopencl invoker for 'sum'-5ac9'>",
            "/opt/gcc/bin/../include/c++/14/bits/unique_ptr.h",
            "/home/u/.cargo/registry/src/index/opencl3-0.12.1/src/memory.rs",
            "/src/app/vendor/cl3/src/memory.rs",
            "../../test_common/harness/typeWrappers.h",
        ] {
            assert!(is_wrapper("f", Some(file)), "{file}");
        }
        assert!(is_wrapper("int cl::Kernel::setArg<cl::Buffer>", None));
        assert!(is_wrapper("gpu::alloc", Some("/src/gpu.cpp")));
    }

    #[test]
    fn installed_packages_and_stubs_of_the_call_are_wrappers() {
        assert!(is_wrapper("wrapper", Some("/venv/lib/python3.11/site-packages/tinygrad/runtime/c.py")));
        assert!(is_wrapper("run", Some("/usr/lib/python3.11/threading.py")));
        for function in ["clFinish", "ocl::clFinish", "OPENCL_FN_clFinish_switch_fn", "clFinish.cold", "Cl.clFinish"] {
            assert!(is_stub_of(function, "clFinish"), "{function}");
        }
        assert!(!is_stub_of("test_clFinish", "clFinish") && !is_stub_of("clFinishAll", "clFinish"));
    }

    #[test]
    fn the_users_look_alikes_are_not() {
        for file in ["/src/my_opencl.hpp", "/src/ocl/src/main.rs", "/src/ocl-demo/src/main.rs", "/src/pyopencl_a.py"] {
            assert!(!is_wrapper("f", Some(file)), "{file}");
        }
        assert!(!is_wrapper("cl::helper", Some("/src/helper.cpp")));
        assert!(!is_wrapper("cl::Buffer make<std::string>", None));
    }
}
