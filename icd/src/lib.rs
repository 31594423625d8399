//! A small OpenCL driver for testing clsan. `README.md` lists its switches.
//!
//! All state is behind one lock. A command runs as soon as nothing blocks it, on the thread that unblocked it,
//! so a test keeps a command pending with a user event. Only the kernel `slow` takes time.

mod command_buffer;
mod context;
mod dispatch;
mod driver;
mod event;
mod exit;
mod ffi;
mod image;
mod interop;
mod kernel;
mod memory;
mod platform;
mod program;
mod queue;
mod schedule;
mod semaphore;
mod shared_memory;
mod source;
mod storage;
mod switches;
mod transfer;
mod vendor;

/// What every group of entry points needs.
mod prelude {
    pub(crate) use crate::driver::{Body, Driver, Kind, create, status, with};
    pub(crate) use crate::ffi::{
        Answer, Handle, List, Notify, Out, Outcome, Pointer, Room, Text, answer, require, set,
    };
    pub(crate) use crate::schedule::{Command, Order, enqueue};
    pub(crate) use crate::storage::Span;
    pub(crate) use crate::switches::{Switch, on};
    pub(crate) use opencl_sys::*;
}
