//! What only some kinds of object have.

use super::ids::{CommandId, ObjectId, QueueSlot, Slot};
use super::region::{Access, ImageLayout, Mode, Span, WorkItems};
use super::{Class, Handle, Object};
use crate::rules::{Kind, SiteId};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// With a tag of its own, here and in [`Value`], a variant is told by one comparison.
#[repr(u8)]
pub enum Detail {
    /// The sub-devices that it holds, which belong to no context.
    Context(Vec<ObjectId>),
    Queue(Queue),
    Memory(Memory),
    Program(Program),
    Kernel(Kernel),
    Allocation(Allocation),
    CommandBuffer(Recording),
}

macro_rules! accessors {
    ($($variant:ident($type:ty): $get:ident $($get_mut:ident)?;)*) => {
        impl Object {$(
            pub fn $get(&self) -> Option<&$type> {
                if let Some(Detail::$variant(detail)) = self.detail.as_deref() { Some(detail) } else { None }
            }
            $(pub fn $get_mut(&mut self) -> Option<&mut $type> {
                if let Some(Detail::$variant(detail)) = self.detail.as_deref_mut() { Some(detail) } else { None }
            })?
        )*}
    };
}

accessors! {
    Queue(Queue): queue;
    Memory(Memory): memory;
    Program(Program): program program_mut;
    Kernel(Kernel): kernel kernel_mut;
    Allocation(Allocation): allocation allocation_mut;
    CommandBuffer(Recording): recording recording_mut;
}

pub struct Queue {
    pub commands: QueueSlot,
    pub has_profiling: bool,
    /// The sub-device that it holds, if any.
    pub devices: Vec<ObjectId>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Memory {
    /// A sub-buffer's origin in its parent.
    pub offset: usize,
    /// The `CL_MEM_USE_HOST_PTR` address, or 0.
    pub host_storage: usize,
    /// Of an image, if we know where its pixels are.
    pub image: Option<ImageLayout>,
}

pub struct Program {
    /// Of the source, the IL or the binaries.
    pub source_bytes: u64,
    /// A linked program has that of each input, and one from a binary has none.
    pub code: Vec<Code>,
}

/// A copy of a program's source or IL. By the time that it is needed, the driver may have deleted the program.
#[derive(Clone)]
pub struct Code {
    pub bytes: Arc<[u8]>,
    pub is_il: bool,
    /// Of its latest build.
    pub options: Box<[u8]>,
}

/// What kernels do with some memory, by its flags or by the qualifiers of a parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Intent {
    #[default]
    Any,
    ReadOnly,
    /// A pointer to `const`, which the kernel can cast away.
    Const,
    WriteOnly,
}

bitflags::bitflags! {
    /// The memory that a kernel may reach through pointers that it was not given.
    #[derive(Clone, Copy, Default, PartialEq)]
    pub struct IndirectAccess: u8 {
        const SYSTEM = 1;
        const SVM = 1 << 1;
        const HOST_USM = 1 << 2;
        const DEVICE_USM = 1 << 3;
        const SHARED_USM = 1 << 4;
    }
}

pub struct Allocation {
    /// The one kind of indirect access that reaches it.
    pub reached_by: IndirectAccess,
    /// The serial of the context's last command before it was made.
    pub made_after: u64,
    /// The function that frees it without waiting, once it is freed.
    pub free_function: usize,
    /// The `clEnqueueSVMFree` command, if that is how it was freed.
    pub freed_by: Option<CommandId>,
}

/// What a pointer-sized argument is, by the driver's account.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArgumentType {
    Memory(Intent),
    Object(Class),
    Scalar,
    /// The driver does not say, so bytes that equal a known handle are that handle.
    Undisclosed,
}

impl ArgumentType {
    #[inline(always)]
    pub fn takes(self, object: &Object) -> bool {
        match self {
            ArgumentType::Memory(_) | ArgumentType::Undisclosed if object.is_memory() => true,
            _ => self.expects(Class::of(object.kind)).is_some_and(|class| class.admits(object.kind)),
        }
    }

    /// The class that a value must have if it is an object of the class `actual`, or none at all.
    #[inline(never)]
    pub fn expects(self, actual: Option<Class>) -> Option<Class> {
        match self {
            ArgumentType::Scalar => None,
            // Drivers declare an accelerator as a sampler.
            _ if actual == Some(Class::Accelerator) => actual,
            ArgumentType::Memory(_) => Some(Class::Memory),
            ArgumentType::Object(class) => Some(class),
            ArgumentType::Undisclosed => actual.filter(|class| class.can_be_argument()),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct KernelParameter {
    /// `None` until the driver has been asked.
    pub declared: Option<ArgumentType>,
    pub latest: Setting,
}

#[derive(Clone, Default)]
pub struct Kernel {
    pub parameters: Vec<KernelParameter>,
    pub arguments: Arguments,
    /// How often it has been launched or recorded, and by which thread last.
    pub launches: u32,
    pub launcher: u32,
}

/// A call that set an argument.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    /// 0 if there has been none.
    pub thread: u32,
    pub site: SiteId,
    pub after_launches: u32,
    /// A handle, a pointer, or a hash of other bytes.
    pub value: usize,
}

#[derive(Clone, Default)]
pub struct Arguments {
    pub by_index: Vec<Argument>,
    /// The pointers from `clSetKernelExecInfo`, each with the number of the list that had it.
    pub by_exec_info: Vec<(u32, Value)>,
    pub indirect: IndirectAccess,
}

#[derive(Clone, Copy, Default)]
pub struct Argument {
    pub value: Value,
    /// What it replaced, for when the driver refuses the new value.
    pub previous: Value,
}

#[derive(Clone, Copy, Default)]
#[repr(u8)]
pub enum Value {
    /// Unset, NULL, or no object.
    #[default]
    Other,
    Object(Binding),
    HostMemory,
}

#[derive(Clone, Copy)]
pub struct Binding {
    pub object: ObjectId,
    pub kind: Kind,
    pub site: SiteId,
    /// How far into the object a pointer is, or `u32::MAX` if that is unknown or too far.
    pub offset: u32,
    /// It was set as a pointer that may dangle as long as the kernel does not use it.
    pub may_dangle: bool,
    /// The fault was reported when the argument was set.
    pub is_reported: bool,
}

impl Arguments {
    /// Each value, with its index if it is an argument proper.
    #[inline]
    pub fn values(&self) -> impl Iterator<Item = (Option<usize>, &Value)> {
        let proper = self.by_index.iter().enumerate().map(|(index, argument)| (Some(index), &argument.value));
        proper.chain(self.by_exec_info.iter().map(|(_, value)| (None, value)))
    }

    #[inline]
    pub fn bindings(&self) -> impl Iterator<Item = (Option<usize>, &Binding)> {
        self.values()
            .filter_map(|(index, value)| if let Value::Object(binding) = value { Some((index, binding)) } else { None })
    }

    pub fn bindings_mut(&mut self) -> impl Iterator<Item = &mut Binding> {
        let proper = self.by_index.iter_mut().map(|argument| &mut argument.value);
        let values = proper.chain(self.by_exec_info.iter_mut().map(|(_, value)| value));
        values.filter_map(|value| if let Value::Object(binding) = value { Some(binding) } else { None })
    }
}

/// A command buffer holds the queues, memory objects and kernels that its commands name, but not the kernels'
/// arguments.
#[derive(Clone, Default)]
pub struct Recording {
    /// The queues come first.
    pub holds: Vec<Slot>,
    pub launches: Vec<Launch>,
    /// The place in `launches` of each mutable command.
    pub mutable_commands: FxHashMap<Handle, usize>,
    pub accesses: Vec<Access<Slot>>,
    pub allocations: Vec<(ObjectId, Kind, SiteId)>,
    pub host_writes: Vec<Range<usize>>,
    pub pointers: Vec<(Span, Mode)>,
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Slot,
    pub arguments: Arguments,
    pub items: WorkItems,
}
