//! Calling OpenCL from a probe. The macros hide `unsafe`: a probe runs in a process of its own, where a crash is
//! a verdict.

/// The typed pointer to a core function, if there is one.
macro_rules! find {
    ($api:expr, $name:ident) => {
        $api.core(stringify!($name), std::mem::offset_of!(opencl_sys::cl_icd::cl_icd_dispatch, $name), |table| {
            table.$name
        })
    };
}

/// Calls `rig.clFunction(...)`, or a pointer in a variable named as its function, and yields what it returns.
macro_rules! raw {
    ($rig:ident.$name:ident($($argument:expr),* $(,)?)) => {{
        #[allow(non_snake_case)]
        let $name = find!($rig.api, $name).ok_or_else(|| $crate::probes::rig::lacks(stringify!($name)))?;
        raw!($name($($argument),*))
    }};
    ($function:ident($($argument:expr),* $(,)?)) => {{
        $crate::probes::last_call::note(stringify!($function));
        // SAFETY: probes pass what the specification asks for, and their host memory is never freed early.
        unsafe { $function($($argument),*) }
    }};
}

/// A call that must return `CL_SUCCESS`.
macro_rules! ok {
    ($first:ident$(.$name:ident)?($($argument:expr),* $(,)?)) => {
        $crate::probes::rig::succeeded(stringify!($first$(.$name)?), raw!($first$(.$name)?($($argument),*)))?
    };
}

/// A creation without its last argument. Yields the handle and the error code.
macro_rules! attempt {
    ($first:ident$(.$name:ident)?($($argument:expr),* $(,)?)) => {{
        let mut error = opencl_sys::CL_SUCCESS;
        (raw!($first$(.$name)?($($argument,)* &mut error)), error)
    }};
}

/// A creation that must succeed, without its last argument.
macro_rules! new {
    ($first:ident$(.$name:ident)?($($argument:expr),* $(,)?)) => {{
        let (handle, error) = attempt!($first$(.$name)?($($argument),*));
        $crate::probes::rig::succeeded(stringify!($first$(.$name)?), error)?;
        handle
    }};
}

/// An enqueue that must succeed, with the events to wait for in place of its last three arguments. Yields the event.
macro_rules! enqueue {
    ($first:ident$(.$name:ident)?($($argument:expr),*; $waits:expr)) => {{
        let waits: &[$crate::probes::library::Handle] = $waits;
        let list = if waits.is_empty() { std::ptr::null() } else { waits.as_ptr() };
        let mut event = std::ptr::null_mut();
        ok!($first$(.$name)?($($argument,)* waits.len() as opencl_sys::cl_uint, list, &mut event));
        event
    }};
}

/// A query of a fixed size that must succeed.
macro_rules! query {
    ($rig:ident.$name:ident($($argument:expr),*) as $type:ty) => {{
        let mut value = <$type>::default();
        ok!($rig.$name($($argument,)* size_of::<$type>(), (&raw mut value).cast(), std::ptr::null_mut()));
        value
    }};
}

/// A query of a string that must succeed.
macro_rules! query_text {
    ($rig:ident.$name:ident($($argument:expr),*)) => {{
        let mut size = 0;
        ok!($rig.$name($($argument,)* 0, std::ptr::null_mut(), &mut size));
        let mut bytes = vec![0u8; size];
        ok!($rig.$name($($argument,)* size, bytes.as_mut_ptr().cast(), std::ptr::null_mut()));
        String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ', '\n']).to_owned()
    }};
}

/// Fails the probe, saying what was seen, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($seen:tt)+) => {
        if !$condition {
            return Err($crate::probes::rig::Stop::Fail(format!($($seen)+)));
        }
    };
}
