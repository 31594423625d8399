//! The C boundary. Only a C caller can make these pointer types, so OpenCL's contract for each argument vouches
//! for them, and the entry points that take them are safe code.

use crate::storage::Span;
use opencl_sys::*;
use std::ffi::{CStr, c_char};

pub type Handle = usize;
pub type Outcome<T = ()> = Result<T, cl_int>;
pub type Out<'a, T> = Option<&'a mut T>;
/// A destructor or build callback, which takes the object and the user's data.
pub type Notify = Option<extern "C" fn(Handle, usize)>;

pub fn require(condition: bool, error: cl_int) -> Outcome {
    if condition { Ok(()) } else { Err(error) }
}

pub fn set<T>(out: Out<T>, value: T) {
    if let Some(out) = out {
        *out = value;
    }
}

/// An array to read.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct List<T>(*const T);

impl<T: Copy> List<T> {
    pub const NULL: List<T> = List(std::ptr::null());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The first `count` items, or none of a NULL array.
    pub fn take(self, count: cl_uint) -> Vec<T> {
        if self.is_null() { Vec::new() } else { (0..count as usize).map(|index| self.item(index)).collect() }
    }

    /// Like `take`, where the specification wants at least one item.
    pub fn non_empty(self, count: cl_uint) -> Outcome<Vec<T>> {
        require(!self.is_null() && count > 0, CL_INVALID_VALUE).map(|()| self.take(count))
    }

    fn item(self, index: usize) -> T {
        // SAFETY: the caller passed an array as long as its count or terminator says.
        unsafe { self.0.add(index).read_unaligned() }
    }
}

impl<T: Copy + Default + PartialEq> List<T> {
    /// A list that ends with a zero where an entry of `width` items would start, with that zero.
    pub fn terminated(self, width: usize) -> Vec<T> {
        if self.is_null() {
            return Vec::new();
        }
        let end = (0..).step_by(width).find(|&index| self.item(index) == T::default()).unwrap_or_default();
        (0..=end).map(|index| self.item(index)).collect()
    }
}

pub fn property(list: &[u64], name: impl Into<u64>) -> Option<u64> {
    let name = name.into();
    list.chunks_exact(2).find(|pair| pair[0] == name).map(|pair| pair[1])
}

/// An array to fill.
#[repr(transparent)]
pub struct Room<T>(*mut T);

impl<T> Room<T> {
    pub const NULL: Room<T> = Room(std::ptr::null_mut());

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn fill(&self, capacity: cl_uint, items: impl IntoIterator<Item = T>) {
        let capacity = if self.is_null() { 0 } else { capacity as usize };
        for (index, item) in items.into_iter().take(capacity).enumerate() {
            // SAFETY: the caller passed room for `capacity` items.
            unsafe { self.0.add(index).write_unaligned(item) }
        }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn read(self) -> Option<String> {
        // SAFETY: the caller passed a terminated string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }

    /// A `length` of 0 means that the string is terminated.
    pub fn read_sized(self, length: usize) -> Option<String> {
        if length == 0 {
            return self.read();
        }
        Some(String::from_utf8_lossy(&Pointer(self.0 as usize).span(length).ok()?.read()).into_owned())
    }
}

/// The application's memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Pointer(usize);

impl Pointer {
    pub const NULL: Pointer = Pointer(0);

    pub fn address(self) -> usize {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn span(self, size: usize) -> Outcome<Span> {
        require(!self.is_null(), CL_INVALID_VALUE)?;
        // SAFETY: the caller lends `size` bytes for as long as the specification says.
        Ok(unsafe { Span::borrowed(self.0, size) })
    }

    /// The pointers in an array that the caller passed as untyped memory.
    pub fn pointers(self, size: usize) -> Outcome<Vec<Pointer>> {
        require(!self.is_null(), CL_INVALID_VALUE)?;
        Ok(List(self.0 as *const Pointer).take((size / size_of::<Pointer>()) as cl_uint))
    }
}

/// The bytes that answer a `clGet*Info` query.
pub struct Answer(pub Vec<u8>);

macro_rules! answers {
    ($($number:ty)*) => {$(
        impl From<$number> for Answer {
            fn from(number: $number) -> Answer {
                Answer(number.to_ne_bytes().to_vec())
            }
        }
        impl From<&[$number]> for Answer {
            fn from(numbers: &[$number]) -> Answer {
                Answer(numbers.iter().flat_map(|number| number.to_ne_bytes()).collect())
            }
        }
    )*};
}
answers!(i32 u32 u64 usize isize);

impl From<&str> for Answer {
    fn from(text: &str) -> Answer {
        Answer(text.bytes().chain([0]).collect())
    }
}

impl From<bool> for Answer {
    fn from(truth: bool) -> Answer {
        cl_bool::from(truth).into()
    }
}

pub fn answer(
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
    query: impl FnOnce(&mut crate::driver::Driver) -> Outcome<Answer>,
) -> cl_int {
    crate::driver::status(|driver| {
        let Answer(bytes) = query(driver)?;
        if let Ok(room) = value.span(size) {
            room.part(0, bytes.len())?.write(&bytes);
        }
        set(size_ret, bytes.len());
        Ok(())
    })
}
