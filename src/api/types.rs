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
    /// # Safety
    /// If `Self` is a pointer, `word` is valid for it.
    unsafe fn from_word(word: u64) -> Self;
    fn word(self) -> u64;
}

macro_rules! words {
    ($($(<$generic:ident>)? for $type:ty: $word:ident => $from:expr, $value:ident => $to:expr;)*) => {$(
        impl$(<$generic: Copy>)? Word for $type {
            #[inline]
            unsafe fn from_word($word: u64) -> Self { $from }
            #[inline]
            fn word(self) -> u64 { let $value = self; $to }
        }
    )*};
}

words! {
    for u32: word => word as u32, value => value.into();
    for i32: word => word as i32, value => value as u64;
    for u64: word => word, value => value;
    for usize: word => word as usize, value => value as u64;
    for (): _word => (), _value => 0;
    <T> for Ptr<'_, T>: word => Ptr(word as usize, PhantomData), pointer => pointer.0 as u64;
    <T> for Array<'_, T>: word => Array(word as usize, PhantomData), array => array.0 as u64;
    for Text<'_>: word => CText(word as usize, PhantomData), text => text.0 as u64;
}

/// A parameter that is NULL or points to one `T`, for the length of the call.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Ptr<'call, T>(usize, PhantomData<&'call T>);

/// A parameter that is NULL or points to as many `T` as the call says in some other way.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Array<'call, T>(usize, PhantomData<&'call T>);

/// A parameter that is NULL or a C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct CText<'call>(usize, PhantomData<&'call c_char>);

impl<T: Copy> Ptr<'_, T> {
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn get(self) -> Option<T> {
        // SAFETY: see the type.
        (!self.is_null()).then(|| unsafe { (self.0 as *const T).read_unaligned() })
    }

    /// # Safety
    /// The parameter is one that takes a result.
    #[inline]
    pub unsafe fn set(self, value: T) {
        if !self.is_null() {
            // SAFETY: see the type, and the caller's promise.
            unsafe { (self.0 as *mut T).write_unaligned(value) }
        }
    }
}

impl<'call, T: Copy> Array<'call, T> {
    pub fn address(self) -> usize {
        self.0
    }

    /// It is empty if the array is NULL or not aligned.
    ///
    /// # Safety
    /// The array has `len` items.
    #[inline]
    pub unsafe fn slice(self, len: impl Word) -> &'call [T] {
        if self.0 == 0 || !(self.0 as *const T).is_aligned() {
            return &[];
        }
        // SAFETY: the caller's promise; the pointer is aligned and not NULL.
        unsafe { std::slice::from_raw_parts(self.0 as *const T, len.word() as usize) }
    }

    /// # Safety
    /// The array is NULL or starts with a `U`.
    #[inline]
    pub unsafe fn read<U: Copy>(self) -> Option<U> {
        Ptr::<U>(self.0, PhantomData).get()
    }

    /// Reads each item as it is asked for.
    ///
    /// # Safety
    /// None is asked for past the array's end.
    pub unsafe fn items(self) -> impl Iterator<Item = T> + use<'call, T> {
        (0..).map_while(move |nth| Ptr::<T>(self.0 + nth * size_of::<T>(), PhantomData).get())
    }

    /// The names and values of a property list.
    ///
    /// # Safety
    /// The array is NULL or such a list, which a name of 0 ends.
    pub unsafe fn properties(self) -> Vec<(u64, u64)>
    where
        T: Word,
    {
        // SAFETY: it stops at the name of 0.
        let mut words = unsafe { self.items() }.map(T::word);
        std::iter::from_fn(|| Some((words.next().filter(|&name| name != 0)?, words.next()?))).collect()
    }
}

impl<'call> CText<'call> {
    pub fn get(self) -> Option<&'call CStr> {
        // SAFETY: see the type.
        (self.0 != 0).then(|| unsafe { CStr::from_ptr(self.0 as *const c_char) })
    }

    pub fn text(self) -> Option<Cow<'call, str>> {
        self.get().map(CStr::to_string_lossy)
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
    ($($name:ident$(<$call:lifetime>)?: $type:ty = $role:expr;)*) => {$(
        pub type $name$(<$call>)? = $type;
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
    Accelerator: Handle = Role::Handle(Class::Accelerator);
    Devices<'call>: Array<'call, Handle> = Role::Handles(Class::Device);
    Queues<'call>: Array<'call, Handle> = Role::Handles(Class::Queue);
    Mems<'call>: Array<'call, Handle> = Role::Handles(Class::Memory);
    Programs<'call>: Array<'call, Handle> = Role::Handles(Class::Program);
    Events<'call>: Array<'call, Handle> = Role::Handles(Class::Event);
    Semaphores<'call>: Array<'call, Handle> = Role::Handles(Class::Semaphore);
    WaitList<'call>: Array<'call, Handle> = Role::WaitList;
    EventOut<'call>: Ptr<'call, Handle> = Role::EventOut;
    ErrorOut<'call>: Ptr<'call, i32> = Role::ErrorOut;
    Answer: usize = Role::Answer;
    Argument<'call>: Array<'call, usize> = Role::Argument;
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
    Words<'call>: Array<'call, usize> = Role::Address;
    Properties<'call>: Array<'call, u64> = Role::Address;
    Texts<'call>: Array<'call, CText<'call>> = Role::Address;
    Structures<'call>: Array<'call, Array<'call, usize>> = Role::Address;
    Uints<'call>: Array<'call, u32> = Role::Address;
    SizeOut<'call>: Ptr<'call, usize> = Role::Address;
    UintOut<'call>: Ptr<'call, u32> = Role::Address;
    ImageDesc<'call>: Ptr<'call, ImageDescription> = Role::Address;
    Text<'call>: CText<'call> = Role::Text;
    Triple<'call>: Ptr<'call, [usize; 3]> = Role::Triple;
    WorkSizes<'call>: Array<'call, usize> = Role::WorkSizes;
    Status: i32 = Role::Status;
    Nothing: () = Role::Nothing;
}
