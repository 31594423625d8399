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
    pub const fn of(kind: Kind) -> Option<Class> {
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

    #[inline(always)]
    pub fn admits(self, kind: Kind) -> bool {
        // A bit for each kind, as the compiler makes an indirect jump of `of`.
        const KINDS: [u32; Class::Accelerator as usize + 1] = {
            let (mut kinds, mut at) = ([0; Class::Accelerator as usize + 1], 0);
            while at < Kind::ALL.len() {
                if let Some(class) = Class::of(Kind::ALL[at]) {
                    kinds[class as usize] |= 1 << Kind::ALL[at] as u32;
                }
                at += 1;
            }
            kinds
        };
        KINDS[self as usize] & 1 << kind as u32 != 0
    }

    /// Whether its handles can be passed to `clSetKernelArg`.
    pub fn can_be_argument(self) -> bool {
        matches!(self, Class::Memory | Class::Sampler | Class::Queue | Class::Accelerator)
    }

    pub fn noun(self) -> &'static str {
        if self == Class::Memory { "memory object" } else { self.usual_kind().noun() }
    }
}
