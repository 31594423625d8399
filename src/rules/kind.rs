//! The kinds of OpenCL object, and the stable names that objects get.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[repr(u8)]
pub enum Kind {
    #[default]
    Platform,
    Device,
    SubDevice,
    Context,
    Queue,
    Buffer,
    SubBuffer,
    Image,
    Pipe,
    Sampler,
    Program,
    Kernel,
    Event,
    Svm,
    Usm,
    CommandBuffer,
    Semaphore,
    Accelerator,
}

impl Kind {
    /// In the order of the discriminants, which stored records rely on: add at the end.
    pub const ALL: [Kind; 18] = {
        use Kind::*;
        [
            Platform,
            Device,
            SubDevice,
            Context,
            Queue,
            Buffer,
            SubBuffer,
            Image,
            Pipe,
            Sampler,
            Program,
            Kernel,
            Event,
            Svm,
            Usm,
            CommandBuffer,
            Semaphore,
            Accelerator,
        ]
    };

    pub const fn id(self) -> &'static str {
        match self {
            Kind::Platform => "platform",
            Kind::Device => "device",
            Kind::SubDevice => "sub-device",
            Kind::Context => "context",
            Kind::Queue => "queue",
            Kind::Buffer => "buffer",
            Kind::SubBuffer => "sub-buffer",
            Kind::Image => "image",
            Kind::Pipe => "pipe",
            Kind::Sampler => "sampler",
            Kind::Program => "program",
            Kind::Kernel => "kernel",
            Kind::Event => "event",
            Kind::Svm => "svm",
            Kind::Usm => "usm",
            Kind::CommandBuffer => "command-buffer",
            Kind::Semaphore => "semaphore",
            Kind::Accelerator => "accelerator",
        }
    }

    /// The kind as a word in a sentence.
    pub const fn noun(self) -> &'static str {
        match self {
            Kind::Svm => "SVM allocation",
            Kind::Usm => "USM allocation",
            Kind::CommandBuffer => "command buffer",
            other => other.id(),
        }
    }

    /// "1 event", "50 events".
    pub fn counted(self, count: u64) -> String {
        format!("{count} {}{}", self.noun(), if count == 1 { "" } else { "s" })
    }

    /// SVM and USM have no reference count: they are freed, not released.
    pub const fn is_allocation(self) -> bool {
        matches!(self, Kind::Svm | Kind::Usm)
    }
}

/// `buffer#3`: unique within a process, unlike a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    pub kind: Kind,
    pub serial: u64,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.kind.id(), self.serial)
    }
}

/// A size that prints as "512 B", "2 KiB" or "1.5 MiB".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = (self.0.max(1).ilog2() / 10).min(4);
        let (size, unit) = (1u64 << (10 * scale), ["B", "KiB", "MiB", "GiB", "TiB"][scale as usize]);
        if self.0.is_multiple_of(size) {
            write!(f, "{} {unit}", self.0 / size)
        } else {
            write!(f, "{:.1} {unit}", self.0 as f64 / size as f64)
        }
    }
}
