//! The frames of Java's bindings, runtime and test harnesses.

use crate::stack::symbols::Frame;

/// How the names of their methods start. JOCL's samples and LWJGL's demos are in packages beside these.
const WRAPPERS: &[&str] = &[
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "com.sun.",
    "$Proxy",
    "kotlin.",
    "scala.",
    "org.jocl.CL.",
    "org.lwjgl.opencl.",
    "org.lwjgl.system.",
    "com.jogamp.opencl.",
    "org.bytedeco.opencl.global.",
    "org.junit.",
    "junit.",
    "org.testng.",
    "Java_com_sun_jna_",
    "Java_org_jocl_",
    "Java_org_lwjgl_",
    "Java_com_jogamp_",
];

/// The bindings' native halves, under the names that they get when they are unpacked from a jar too.
const LIBRARIES: &[&str] = &["libjnidispatch", "libJOCL", "liblwjgl", "libjocl", "libjvm.so"];

/// Each calls one test method by reflection.
const RUNNERS: &[&str] = &[
    "org.junit.runners.model.FrameworkMethod",
    "org.junit.platform.commons.util.ReflectionUtils.invokeMethod",
    "junit.framework.TestCase.runTest",
    "org.testng.internal.",
];

fn is_one_of(frame: &Frame, starts: &[&str]) -> bool {
    frame.function.as_ref().is_some_and(|function| starts.iter().any(|start| function.starts_with(start)))
}

pub fn is_wrapper(frame: &Frame) -> bool {
    let is_generated =
        frame.function.as_ref().is_some_and(|name| name.contains("$$Lambda.") || name.contains(".$Proxy."));
    let is_unpacked_jna = frame.module.starts_with("jna") && frame.module.ends_with(".tmp");
    is_one_of(frame, WRAPPERS)
        || is_generated
        || is_unpacked_jna
        || LIBRARIES.iter().any(|start| frame.module.starts_with(start))
}

pub fn runs_tests(frame: &Frame) -> bool {
    is_one_of(frame, RUNNERS)
}
