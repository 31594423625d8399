//! What only some devices offer, and how to ask for it.

use super::script::Value;
use serde::{Deserialize, Serialize};

pub enum Requirement {
    /// As in "2.1".
    Version(&'static str),
    Extension(&'static str),
    /// The answer to this device query has one of these bits.
    AnyOf(Value, Value),
    NoneOf(Value, Value),
    /// It has this among its first `LISTED` words.
    Lists(Value, Value),
}

pub const LISTED: usize = 3;

macro_rules! features {
    ($($(#[$doc:meta])* $feature:ident $name:literal [$($requirement:expr),*],)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Feature { $($(#[$doc])* $feature,)* }

        impl Feature {
            pub const ALL: &[Feature] = &[$(Feature::$feature),*];

            pub fn name(self) -> &'static str {
                match self { $(Feature::$feature => $name,)* }
            }

            pub fn requirements(self) -> Vec<Requirement> {
                use Requirement::*;
                match self { $(Feature::$feature => vec![$($requirement),*],)* }
            }
        }
    };
}

const ONE: Value = Value::Number(1);
const USM: Requirement = Requirement::Extension("cl_intel_unified_shared_memory");

features! {
    OpenCl12 "OpenCL 1.2" [Version("1.2")],
    OpenCl2 "OpenCL 2.0" [Version("2.0")],
    Clones "OpenCL 2.1" [Version("2.1")],
    OpenCl3 "OpenCL 3.0" [Version("3.0")],
    Compiler "a compiler" [AnyOf(constant!(CL_DEVICE_COMPILER_AVAILABLE), ONE)],
    OutOfOrder "out-of-order queues" [AnyOf(constant!(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES), constant!(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))],
    Images "images" [Version("1.2"), AnyOf(constant!(CL_DEVICE_IMAGE_SUPPORT), ONE)],
    NativeKernels "native kernels" [AnyOf(constant!(CL_DEVICE_EXECUTION_CAPABILITIES), constant!(CL_EXEC_NATIVE_KERNEL))],
    Svm "SVM" [Version("2.0"), AnyOf(constant!(CL_DEVICE_SVM_CAPABILITIES), constant!(CL_DEVICE_SVM_COARSE_GRAIN_BUFFER))],
    FineSvm "fine-grained SVM" [Version("2.0"), AnyOf(constant!(CL_DEVICE_SVM_CAPABILITIES), constant!(CL_DEVICE_SVM_FINE_GRAIN_BUFFER))],
    DeviceUsm "device USM" [USM, AnyOf(constant!(CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL), ONE)],
    HostUsm "host USM" [USM, AnyOf(constant!(CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL), ONE)],
    SharedUsm "shared USM" [USM, AnyOf(constant!(CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL), ONE)],
    CommandBuffers "cl_khr_command_buffer" [
        Extension("cl_khr_command_buffer"),
        NoneOf(constant!(CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR), Value::Number(-1))
    ],
    SubDevices "sub-devices" [
        AnyOf(constant!(CL_DEVICE_PARTITION_MAX_SUB_DEVICES), Value::Constant("~1", !1)),
        Lists(constant!(CL_DEVICE_PARTITION_PROPERTIES), constant!(CL_DEVICE_PARTITION_BY_COUNTS))
    ],
    DeviceQueues "device queues" [Version("2.0"), AnyOf(constant!(CL_DEVICE_MAX_ON_DEVICE_QUEUES), Value::Number(-1))],
    /// A sub-buffer may start at any cell. The query counts bits.
    SubBuffers "sub-buffers at any KiB" [NoneOf(constant!(CL_DEVICE_MEM_BASE_ADDR_ALIGN), Value::Constant("~0x3fff", !0x3fff))],
}

pub type Features = std::collections::BTreeSet<Feature>;
