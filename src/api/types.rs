//! The parameter types of the tables. Each name is both a C type and the [`Role`] that says what to check.

use crate::graph::{Class, Handle};
use crate::trace::Vocabulary;
use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Handle(Class),
    /// As many as the parameter before it says.
    Handles(Class),
    WaitList,
    EventOut,
    ErrorOut,
    /// Where a query puts its answer, or the answer's size.
    Answer,
    /// Points to a kernel argument, of the size that the parameter before it says.
    Argument,
    Blocking,
    Named(Vocabulary),
    Number,
    Signed,
    Address,
    Text,
    Triple,
    /// As many as the `work_dim` before it says.
    WorkSizes,
    /// Only as results.
    Status,
    Nothing,
}

/// Every OpenCL parameter and result fits one.
pub trait Word: Copy {
    fn from_word(word: u64) -> Self;
    fn word(self) -> u64;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn from_word(word: u64) -> Self { word as Self }
            #[inline(always)]
            fn word(self) -> u64 { self as u64 }
        }
    )*};
}

integers!(u32, i32, u64, usize);

impl Word for () {
    fn from_word(_: u64) {}
    fn word(self) -> u64 {
        0
    }
}

/// A pointer that the application passed to the call in progress. Its methods rely on what the driver relies
/// on too: that it is NULL, or valid for what the specification says of that parameter.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Ptr<T>(usize, PhantomData<T>);

impl<T: Copy> Word for Ptr<T> {
    #[inline(always)]
    fn from_word(word: u64) -> Self {
        Ptr(word as usize, PhantomData)
    }

    #[inline(always)]
    fn word(self) -> u64 {
        self.0 as u64
    }
}

impl<T: Copy> Ptr<T> {
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn get(self) -> Option<T> {
        // SAFETY: see the type.
        (!self.is_null()).then(|| unsafe { (self.0 as *const T).read_unaligned() })
    }

    #[inline(always)]
    pub fn set(self, value: T) {
        if !self.is_null() {
            // SAFETY: see the type.
            unsafe { (self.0 as *mut T).write_unaligned(value) }
        }
    }

    /// Not to be kept past the call.
    #[inline(always)]
    pub fn slice<'call>(self, len: usize) -> &'call [T] {
        if self.is_null() || !(self.0 as *const T).is_aligned() {
            return &[];
        }
        // SAFETY: see the type; the pointer is aligned and not NULL.
        unsafe { std::slice::from_raw_parts(self.0 as *const T, len) }
    }

    #[inline(always)]
    pub fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0, PhantomData)
    }

    pub fn skip(self, items: usize) -> Self {
        if self.is_null() { self } else { Ptr(self.0 + items * size_of::<T>(), PhantomData) }
    }
}

impl<T: Word> Ptr<T> {
    /// The names and values of a property list, which a name of 0 ends.
    pub fn properties(self) -> impl Iterator<Item = (u64, u64)> {
        let pair = move |nth: usize| {
            let name = self.skip(2 * nth).get().map(T::word).filter(|&name| name != 0)?;
            Some((name, self.skip(2 * nth + 1).get()?.word()))
        };
        (0..).map_while(pair)
    }
}

impl Ptr<c_char> {
    /// Not to be kept past the call.
    pub fn text<'call>(self) -> Option<Cow<'call, str>> {
        // SAFETY: see the type.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0 as *const c_char) }.to_string_lossy())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ImageDescription {
    _type: u32,
    _sizes_and_pitches: [usize; 6],
    _levels_and_samples: [u32; 2],
    pub mem_object: Handle,
}

macro_rules! types {
    ($($name:ident: $type:ty = $role:expr;)*) => {$(
        pub type $name = $type;
        #[allow(non_upper_case_globals)]
        pub const $name: Role = $role;
    )*};
}

types! {
    Platform: Handle = Role::Handle(Class::Platform);
    Device: Handle = Role::Handle(Class::Device);
    Context: Handle = Role::Handle(Class::Context);
    Queue: Handle = Role::Handle(Class::Queue);
    Mem: Handle = Role::Handle(Class::Memory);
    Sampler: Handle = Role::Handle(Class::Sampler);
    Program: Handle = Role::Handle(Class::Program);
    Kernel: Handle = Role::Handle(Class::Kernel);
    Event: Handle = Role::Handle(Class::Event);
    CommandBuffer: Handle = Role::Handle(Class::CommandBuffer);
    Semaphore: Handle = Role::Handle(Class::Semaphore);
    Devices: Ptr<Handle> = Role::Handles(Class::Device);
    Queues: Ptr<Handle> = Role::Handles(Class::Queue);
    Mems: Ptr<Handle> = Role::Handles(Class::Memory);
    Programs: Ptr<Handle> = Role::Handles(Class::Program);
    Events: Ptr<Handle> = Role::Handles(Class::Event);
    Semaphores: Ptr<Handle> = Role::Handles(Class::Semaphore);
    WaitList: Ptr<Handle> = Role::WaitList;
    EventOut: Ptr<Handle> = Role::EventOut;
    ErrorOut: Ptr<i32> = Role::ErrorOut;
    Answer: usize = Role::Answer;
    Argument: Ptr<usize> = Role::Argument;
    Blocking: u32 = Role::Blocking;
    Bool: u32 = Role::Named(Vocabulary::Bool);
    Enum: u32 = Role::Named(Vocabulary::Enumerant);
    Execution: i32 = Role::Named(Vocabulary::ExecutionStatus);
    DeviceType: u64 = Role::Named(Vocabulary::DeviceType);
    MemFlags: u64 = Role::Named(Vocabulary::MemFlags);
    MapFlags: u64 = Role::Named(Vocabulary::MapFlags);
    MigrationFlags: u64 = Role::Named(Vocabulary::MigrationFlags);
    QueueFlags: u64 = Role::Named(Vocabulary::QueueProperties);
    Uint: u32 = Role::Number;
    Ulong: u64 = Role::Number;
    Size: usize = Role::Number;
    Int: i32 = Role::Signed;
    Address: usize = Role::Address;
    Words: Ptr<usize> = Role::Address;
    Properties: Ptr<u64> = Role::Address;
    UintOut: Ptr<u32> = Role::Address;
    ImageDesc: Ptr<ImageDescription> = Role::Address;
    Text: Ptr<c_char> = Role::Text;
    Triple: Ptr<[usize; 3]> = Role::Triple;
    WorkSizes: Ptr<usize> = Role::WorkSizes;
    Status: i32 = Role::Status;
    Nothing: () = Role::Nothing;
}
