//! A call just before CPython frees the program's objects, through its `atexit` module.

use crate::sys::modules::symbol;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Object = *mut c_void;

/// `PyMethodDef`.
#[repr(C)]
struct Method {
    name: *const c_char,
    run: unsafe extern "C" fn(Object, Object) -> Object,
    flags: c_int,
    doc: *const c_char,
}

// SAFETY: nothing changes it, or the string that it points to.
unsafe impl Sync for Method {}

const NO_ARGUMENTS: c_int = 4;
static METHOD: Method = Method { name: c"clsan".as_ptr(), run: at_exit, flags: NO_ARGUMENTS, doc: null() };

/// All of these are in the stable ABI.
struct Hook {
    run: fn(),
    import: unsafe extern "C" fn(*const c_char) -> Object,
    new_function: unsafe extern "C" fn(*const Method, Object, Object) -> Object,
    get_attribute: unsafe extern "C" fn(Object, *const c_char) -> Object,
    call: unsafe extern "C" fn(Object, ...) -> Object,
    new_bool: unsafe extern "C" fn(std::ffi::c_long) -> Object,
    release: unsafe extern "C" fn(Object),
    clear_error: unsafe extern "C" fn(),
}

static HOOK: OnceLock<Hook> = OnceLock::new();

/// Has `run` called when the interpreter of this process, if there is one, starts to shut down.
pub fn before_python_ends(run: fn()) {
    type Pending = unsafe extern "C" fn(*mut c_void) -> c_int;
    // SAFETY: the signatures are CPython's, and the two functions that are called here need no GIL.
    let request = || unsafe {
        let is_running: unsafe extern "C" fn() -> c_int = symbol(c"Py_IsInitialized")?;
        let call_with_gil: unsafe extern "C" fn(Pending, *mut c_void) -> c_int = symbol(c"Py_AddPendingCall")?;
        let hook = Hook {
            run,
            import: symbol(c"PyImport_ImportModule")?,
            new_function: symbol(c"PyCFunction_NewEx")?,
            get_attribute: symbol(c"PyObject_GetAttrString")?,
            call: symbol(c"PyObject_CallFunctionObjArgs")?,
            new_bool: symbol(c"PyBool_FromLong")?,
            release: symbol(c"Py_DecRef")?,
            clear_error: symbol(c"PyErr_Clear")?,
        };
        HOOK.set(hook).ok()?;
        (is_running() != 0).then(|| call_with_gil(register, null_mut()))
    };
    request();
}

/// # Safety
/// The caller holds the GIL, and no exception is set.
unsafe extern "C" fn register(_: *mut c_void) -> c_int {
    let Some(python) = HOOK.get() else { return 0 };
    let mut references = Vec::new();
    let mut own = |object: Object| {
        references.push(object);
        (!object.is_null()).then_some(object)
    };
    // SAFETY: each call gets objects that are not NULL, and each new reference is released once.
    unsafe {
        let mut try_register = || {
            let module = own((python.import)(c"atexit".as_ptr()))?;
            let register = own((python.get_attribute)(module, c"register".as_ptr()))?;
            let function = own((python.new_function)(&METHOD, null_mut(), null_mut()))?;
            own((python.call)(register, function, null_mut::<c_void>()))
        };
        if try_register().is_none() {
            (python.clear_error)();
        }
        references.into_iter().for_each(|object| (python.release)(object));
    }
    0
}

/// # Safety
/// The caller holds the GIL.
unsafe extern "C" fn at_exit(_: Object, _: Object) -> Object {
    let Some(python) = HOOK.get() else { return null_mut() };
    (python.run)();
    // SAFETY: passed on from the caller.
    unsafe { (python.new_bool)(0) }
}
