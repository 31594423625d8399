//! The few functions of the JVM's tool interface that stacks need. A running JVM gives them to any library that asks.

use crate::sys::modules::symbol;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

const JNI_VERSION: i32 = 0x0001_0006;
const JVMTI_VERSION: i32 = 0x3001_0000;
/// `can_get_source_file_name` and `can_get_line_numbers`, which cost the JVM nothing.
const CAPABILITIES: [u32; 4] = [1 << 11 | 1 << 12, 0, 0, 0];

// Places in the tables of functions. The specification of JVMTI counts from 1.
const VM_GET_ENV: usize = 6;
const JNI_DELETE_LOCAL_REF: usize = 23;
const DEALLOCATE: usize = 47 - 1;
const GET_CLASS_SIGNATURE: usize = 48 - 1;
const GET_SOURCE_FILE_NAME: usize = 50 - 1;
const GET_METHOD_NAME: usize = 64 - 1;
const GET_METHOD_DECLARING_CLASS: usize = 65 - 1;
const GET_LINE_NUMBER_TABLE: usize = 70 - 1;
const GET_STACK_TRACE: usize = 104 - 1;
const ADD_CAPABILITIES: usize = 142 - 1;

/// A `JavaVM *`, a `JNIEnv *` or a `jvmtiEnv *`: it points to a pointer to a table of functions.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Interface(*const *const usize);

/// Calls a function of an interface, whose parameters after the first have the types of these arguments.
macro_rules! call {
    ($interface:expr, $index:expr, $($argument:expr => $type:ty),* ; $result:ty) => {{
        type Function = unsafe extern "C" fn(Interface, $($type),*) -> $result;
        std::mem::transmute::<usize, Function>(*(*$interface.0).add($index))($interface, $($argument),*)
    }};
}

/// `jvmtiFrameInfo`. HotSpot never gives the id of one method to another, even after unloading its class.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Position {
    method: usize,
    /// -1 in a native method.
    bytecode: i64,
}

#[repr(C)]
struct LineStart {
    bytecode: i64,
    line: i32,
}

pub struct Description {
    /// As in `Lcom/example/Pool;`.
    pub class: String,
    pub method: String,
    /// Without its folder.
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct Jvm {
    vm: Interface,
    tools: Interface,
}

// SAFETY: any thread may use these two interfaces.
unsafe impl Send for Jvm {}
// SAFETY: as above.
unsafe impl Sync for Jvm {}

/// The JVM as one of its threads sees it, during one native call.
pub struct JavaThread<'a> {
    jvm: &'a Jvm,
    jni: Interface,
}

/// # Safety
/// `vm` is a `JavaVM *`.
unsafe fn interface_of(vm: Interface, version: i32) -> Option<Interface> {
    let mut found = Interface(null());
    // SAFETY: passed on from the caller. It fails on a thread that the JVM does not know, and after its end.
    let status = unsafe { call!(vm, VM_GET_ENV, &mut found => *mut Interface, version => i32; i32) };
    (status == 0).then_some(found)
}

/// The function that lists the process's JVMs.
#[derive(Clone, Copy)]
pub struct Library(unsafe extern "C" fn(*mut Interface, i32, *mut i32) -> i32);

impl Library {
    pub fn find() -> Option<Library> {
        // SAFETY: this is the signature in jni.h.
        unsafe { symbol(c"JNI_GetCreatedJavaVMs") }.map(Library)
    }

    /// `None` unless the calling thread is one of a running JVM's.
    pub fn connect(self) -> Option<Jvm> {
        let (mut vm, mut count) = (Interface(null()), 0);
        // SAFETY: there is room for one JVM, and each interface is used only if it was given.
        unsafe {
            if (self.0)(&mut vm, 1, &mut count) != 0 || count < 1 {
                return None;
            }
            interface_of(vm, JNI_VERSION)?;
            let tools = interface_of(vm, JVMTI_VERSION)?;
            // Without them there are still the names of methods.
            call!(tools, ADD_CAPABILITIES, &CAPABILITIES => *const [u32; 4]; i32);
            Some(Jvm { vm, tools })
        }
    }
}

impl Jvm {
    pub fn current_thread(&self) -> Option<JavaThread<'_>> {
        // SAFETY: a `JavaVM` is static, and outlasts the JVM.
        unsafe { interface_of(self.vm, JNI_VERSION) }.map(|jni| JavaThread { jvm: self, jni })
    }
}

impl JavaThread<'_> {
    /// Replaces `positions` by the thread's innermost `depth` frames.
    pub fn read_stack(&self, depth: u16, positions: &mut Vec<Position>) {
        positions.clear();
        positions.reserve(depth.into());
        let (start, mut count) = (positions.as_mut_ptr(), 0);
        // SAFETY: NULL is the current thread. It writes `count` frames, and there is room for the most.
        unsafe {
            let status = call!(self.jvm.tools, GET_STACK_TRACE, null() => *const c_void, 0 => i32, depth.into() => i32,
                start => *mut Position, &mut count => *mut i32; i32);
            positions.set_len(if status == 0 { count as usize } else { 0 });
        }
    }

    /// The JVM checks the id of the method.
    pub fn describe(&self, position: Position) -> Option<Description> {
        let (tools, mut class) = (self.jvm.tools, 0);
        type Text = *mut *mut c_char;
        // SAFETY: the signatures are those of jvmti.h, and the reference to the class is deleted after its last use.
        unsafe {
            let method = self.text(|name| {
                call!(tools, GET_METHOD_NAME, position.method => usize, name => Text, null_mut() => Text,
                    null_mut() => Text; i32)
            })?;
            if call!(tools, GET_METHOD_DECLARING_CLASS, position.method => usize, &mut class => *mut usize; i32) != 0 {
                return None;
            }
            let signature = self
                .text(|name| call!(tools, GET_CLASS_SIGNATURE, class => usize, name => Text, null_mut() => Text; i32));
            let file = self.text(|name| call!(tools, GET_SOURCE_FILE_NAME, class => usize, name => Text; i32));
            call!(self.jni, JNI_DELETE_LOCAL_REF, class => usize; ());
            Some(Description { class: signature?, method, file, line: self.line(position) })
        }
    }

    fn line(&self, position: Position) -> Option<u32> {
        let (tools, mut count, mut table) = (self.jvm.tools, 0, null_mut::<LineStart>());
        // SAFETY: on success the table has `count` entries, and is ours to free.
        unsafe {
            let status = call!(tools, GET_LINE_NUMBER_TABLE, position.method => usize, &mut count => *mut i32,
                &mut table => *mut *mut LineStart; i32);
            if status != 0 || table.is_null() {
                return None;
            }
            let starts = std::slice::from_raw_parts(table, count as usize).iter();
            let start = starts.filter(|start| start.bytecode <= position.bytecode).max_by_key(|start| start.bytecode);
            let line = start.map(|start| start.line as u32);
            call!(tools, DEALLOCATE, table.cast() => *mut c_void; i32);
            line
        }
    }

    /// # Safety
    /// If `get` returns 0, it has stored a C string that JVMTI allocated.
    unsafe fn text(&self, get: impl FnOnce(*mut *mut c_char) -> i32) -> Option<String> {
        let mut text = null_mut();
        // SAFETY: passed on from the caller.
        (get(&mut text) == 0).then(|| unsafe {
            let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
            call!(self.jvm.tools, DEALLOCATE, text.cast() => *mut c_void; i32);
            copy
        })
    }
}
