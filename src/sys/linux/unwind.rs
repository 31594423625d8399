//! The system's unwinder: a hundred times slower than the memo, but it knows every architecture and frame.

use std::ffi::{c_int, c_void};

type Visit<'a> = &'a mut dyn FnMut(usize, usize, *mut c_void) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(each: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, interrupted: *mut c_int) -> usize;
    fn _Unwind_GetGR(frame: *mut c_void, register: c_int) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Gives `visit` the return address of each frame above the stack address `anchor`, until it returns false.
pub fn walk(anchor: usize, mut visit: impl FnMut(usize) -> bool) {
    let mut passed = false;
    each_frame(&mut |address, sp, _| {
        passed |= sp > anchor;
        !passed || visit(address)
    });
}

/// The start of the function whose frame holds the stack address `place`, if the unwinder gets there.
pub fn owner_of(place: usize) -> Option<usize> {
    let (mut below, mut owner) = (None, None);
    each_frame(&mut |address, sp, frame| {
        if sp > place {
            owner = below;
        }
        // SAFETY: `frame` comes from the unwinder.
        below = (address != 0).then(|| unsafe { _Unwind_GetRegionStart(frame) });
        sp <= place
    });
    owner
}

/// Where the function whose frame holds `place` returns to, or 0, and the stack pointer of the outermost frame.
/// `None` unless all frames lie on this thread's own stack.
pub fn return_address_of(place: usize) -> Option<(usize, usize)> {
    let stack = super::thread::stack()?;
    let (mut found, mut below, mut is_plain) = (0, 0, true);
    each_frame(&mut |address, sp, _| {
        is_plain &= sp >= below && (stack.start..=stack.end).contains(&sp);
        if below != 0 && (below..sp).contains(&place) {
            found = address;
        }
        below = sp;
        is_plain
    });
    (is_plain && place < below).then_some((found, below))
}

/// A running function's part of the machine.
pub struct Frame {
    pub stack_pointer: usize,
    /// Those that calls preserve.
    pub registers: Vec<usize>,
}

/// The innermost frame whose return address is `wanted`.
pub fn first_frame(mut wanted: impl FnMut(usize) -> bool) -> Option<Frame> {
    let mut found = None;
    each_frame(&mut |address, stack_pointer, frame| {
        if address != 0 && wanted(address) {
            // SAFETY: the unwinder saves these registers when it starts, so it knows them in every frame.
            let read = |&register| unsafe { _Unwind_GetGR(frame, register) };
            found =
                Some(Frame { stack_pointer, registers: super::cpu::PRESERVED_REGISTERS.iter().map(read).collect() });
        }
        found.is_none()
    });
    found
}

fn each_frame(mut visit: Visit) {
    unsafe extern "C" fn each(frame: *mut c_void, visit: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        let mut interrupted = 0;
        // SAFETY: `frame` comes from the unwinder, and `visit` is the caller's.
        unsafe {
            // A signal leaves the address of an instruction, where a call leaves the address after one.
            let address = _Unwind_GetIPInfo(frame, &mut interrupted) + usize::from(interrupted != 0);
            if (*visit.cast::<Visit>())(address, _Unwind_GetCFA(frame), frame) { GO_ON } else { STOP }
        }
    }
    // SAFETY: `visit` outlives the call.
    unsafe { _Unwind_Backtrace(each, (&raw mut visit).cast()) };
}
