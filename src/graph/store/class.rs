//! The handle types of the C API.

use crate::rules::Kind;

/// An OpenCL handle or an SVM pointer, as a number: it is never read through.
pub type Handle = usize;

/// A handle type. Some cover several kinds of object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Platform,
    Device,
    Context,
    Queue,
    Memory,
    Sampler,
    Program,
    Kernel,
    Event,
    CommandBuffer,
    Semaphore,
    Accelerator,
}

impl Class {
    /// An allocation has no handle, and so no class.
    pub fn of(kind: Kind) -> Option<Class> {
        // A table, as the compiler makes an indirect jump of the match.
        const BY_KIND: [Option<Class>; Kind::ALL.len()] = {
            let (mut classes, mut at) = ([None; Kind::ALL.len()], 0);
            while at < classes.len() {
                classes[Kind::ALL[at] as usize] = Class::by_definition(Kind::ALL[at]);
                at += 1;
            }
            classes
        };
        BY_KIND[kind as usize]
    }

    const fn by_definition(kind: Kind) -> Option<Class> {
        Some(match kind {
            Kind::Svm | Kind::Usm => return None,
            Kind::Platform => Class::Platform,
            Kind::Device | Kind::SubDevice => Class::Device,
            Kind::Context => Class::Context,
            Kind::Queue => Class::Queue,
            Kind::Buffer | Kind::SubBuffer | Kind::Image | Kind::Pipe => Class::Memory,
            Kind::Sampler => Class::Sampler,
            Kind::Program => Class::Program,
            Kind::Kernel => Class::Kernel,
            Kind::Event => Class::Event,
            Kind::CommandBuffer => Class::CommandBuffer,
            Kind::Semaphore => Class::Semaphore,
            Kind::Accelerator => Class::Accelerator,
        })
    }

    pub const fn usual_kind(self) -> Kind {
        match self {
            Class::Platform => Kind::Platform,
            Class::Device => Kind::Device,
            Class::Context => Kind::Context,
            Class::Queue => Kind::Queue,
            Class::Memory => Kind::Buffer,
            Class::Sampler => Kind::Sampler,
            Class::Program => Kind::Program,
            Class::Kernel => Kind::Kernel,
            Class::Event => Kind::Event,
            Class::CommandBuffer => Kind::CommandBuffer,
            Class::Semaphore => Kind::Semaphore,
            Class::Accelerator => Kind::Accelerator,
        }
    }

    pub fn admits(self, kind: Kind) -> bool {
        Class::of(kind) == Some(self)
    }

    /// Whether its handles can be passed to `clSetKernelArg`.
    pub fn can_be_argument(self) -> bool {
        matches!(self, Class::Memory | Class::Sampler | Class::Queue | Class::Accelerator)
    }

    pub fn noun(self) -> &'static str {
        if self == Class::Memory { "memory object" } else { self.usual_kind().noun() }
    }
}
