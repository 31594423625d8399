//! Which calls the option `inject` can fail, and with what.

use opencl_sys as cl;

/// One that the specification lists for the call, and that a driver may return whatever the arguments are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ErrorCode {
    pub status: i32,
    pub name: &'static str,
}

macro_rules! code {
    ($name:ident) => {
        Some(&ErrorCode { status: cl::$name, name: stringify!($name) })
    };
}

/// The first row whose text the call's name starts with decides.
const ROWS: &[(&str, Option<&ErrorCode>)] = &[
    // All their error codes blame the arguments.
    ("clCreateEventFrom", None),
    ("clImportMemoryARM", code!(CL_OUT_OF_HOST_MEMORY)),
    ("clCreateFromVA_API", code!(CL_OUT_OF_HOST_MEMORY)),
    ("clEnqueueAcquireVA_API", code!(CL_OUT_OF_HOST_MEMORY)),
    ("clEnqueueReleaseVA_API", code!(CL_OUT_OF_HOST_MEMORY)),
    ("clCreateBuffer", code!(CL_MEM_OBJECT_ALLOCATION_FAILURE)),
    ("clCreateImage", code!(CL_MEM_OBJECT_ALLOCATION_FAILURE)),
    ("clCreatePipe", code!(CL_MEM_OBJECT_ALLOCATION_FAILURE)),
    ("clCreate", code!(CL_OUT_OF_RESOURCES)),
    ("clCloneKernel", code!(CL_OUT_OF_RESOURCES)),
    // A failed compilation would have a log, and call back.
    ("clBuildProgram", code!(CL_OUT_OF_RESOURCES)),
    ("clCompileProgram", code!(CL_OUT_OF_RESOURCES)),
    ("clLinkProgram", code!(CL_OUT_OF_RESOURCES)),
    ("clSetKernelArg", code!(CL_OUT_OF_RESOURCES)),
    ("clSetKernelExecInfo", code!(CL_OUT_OF_RESOURCES)),
    ("clEnqueue", code!(CL_OUT_OF_RESOURCES)),
    ("clCommand", code!(CL_OUT_OF_RESOURCES)),
    ("clFinalizeCommandBuffer", code!(CL_OUT_OF_RESOURCES)),
    ("clRemapCommandBuffer", code!(CL_OUT_OF_RESOURCES)),
    ("clUpdateMutableCommands", code!(CL_OUT_OF_RESOURCES)),
    ("clSVMAllocWithProperties", code!(CL_OUT_OF_RESOURCES)),
    ("clSVMAlloc", Some(&ErrorCode { status: cl::CL_OUT_OF_RESOURCES, name: "NULL" })),
    ("clHostMemAlloc", code!(CL_OUT_OF_RESOURCES)),
    ("clDeviceMemAlloc", code!(CL_OUT_OF_RESOURCES)),
    ("clSharedMemAlloc", code!(CL_OUT_OF_RESOURCES)),
];

pub const fn of_call(name: &str) -> Option<&'static ErrorCode> {
    let mut row = 0;
    while row < ROWS.len() {
        if starts_with(name.as_bytes(), ROWS[row].0.as_bytes()) {
            return ROWS[row].1;
        }
        row += 1;
    }
    None
}

const fn starts_with(text: &[u8], start: &[u8]) -> bool {
    match (text, start) {
        ([first, text @ ..], [wanted, start @ ..]) => *first == *wanted && starts_with(text, start),
        _ => start.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use crate::api::entry::ABSENT;
    use crate::api::{dispatch, extensions};

    #[test]
    fn every_call_that_makes_an_object_or_an_event_can_fail() {
        for entry in dispatch::ENTRIES.iter().chain(extensions::ENTRIES) {
            let name = entry.signature.name;
            if (entry.error != ABSENT || entry.event != ABSENT) && !name.starts_with("clCreateEventFrom") {
                assert!(entry.failure.is_some(), "{name}");
            }
        }
    }
}
