//! Hears of accesses to protected pages before the program's own handler, which gets all other faults as if it were
//! the only one.
//!
//! Each action that we cover gets a handler of its own. So one that passes a fault on to the handler that it replaced
//! reaches the action below that, and never itself.

use super::memory::is_writable;
use super::redirect::{self, Original};
use super::thread::keeping_errno;
use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGSEGV, siginfo_t};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

const SEGV_ACCERR: c_int = 2;

macro_rules! handlers {
    ($($nth:literal)*) => { [$(on_signal::<$nth>),*] };
}
static HANDLERS: [Handler; 16] = handlers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
static COVERED: [OnceLock<libc::sigaction>; 16] = [const { OnceLock::new() }; 16];
static ON_FAULT: OnceLock<fn(usize) -> bool> = OnceLock::new();
static SIGACTION: Original = Original::named(c"sigaction");
static SIGNAL: Original = Original::named(c"signal");

/// Comes once, after [`redirect::start`]. `on_fault` returns whether it has made the address accessible.
pub fn start(on_fault: fn(usize) -> bool) {
    let _ = ON_FAULT.set(on_fault);
    // SAFETY: each hook has its original's type, and calls that.
    unsafe {
        redirect::add(&SIGACTION, sigaction as *const () as usize);
        redirect::add(&SIGNAL, signal as *const () as usize);
    }
}

/// Makes ours the process's handler again, as a library may have replaced it. Returns whether it is.
pub fn listen() -> bool {
    // SAFETY: the actions are locals, and our handlers are never unloaded.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(SIGSEGV, null(), &mut current) != 0 || covered_by(current.sa_sigaction).is_some() {
            return covered_by(current.sa_sigaction).is_some();
        }
        let is_current = |covered: &libc::sigaction| {
            (covered.sa_sigaction, covered.sa_flags) == (current.sa_sigaction, current.sa_flags)
        };
        let Some(nth) = COVERED.iter().position(|covered| is_current(covered.get_or_init(|| current))) else {
            return false;
        };
        let on_stack = if matches!(current.sa_sigaction, SIG_DFL | SIG_IGN) { SA_ONSTACK } else { 0 };
        let sa_flags = current.sa_flags & (SA_ONSTACK | SA_NODEFER | SA_RESTART) | SA_SIGINFO | on_stack;
        libc::sigaction(
            SIGSEGV,
            &libc::sigaction { sa_sigaction: HANDLERS[nth] as usize, sa_flags, ..current },
            null_mut(),
        ) == 0
    }
}

fn covered_by(handler: usize) -> Option<&'static libc::sigaction> {
    COVERED[HANDLERS.iter().position(|&own| own as usize == handler)?].get()
}

fn is_ours(address: usize) -> bool {
    thread_local!(static RETRIED: Cell<usize> = const { Cell::new(0) });
    let is_handled = ON_FAULT.get().is_some_and(|on_fault| on_fault(address));
    // Another thread may have lifted the protection since the fault. A jump into data would fault again.
    let tries_again = !is_handled && RETRIED.get() != address && is_writable(address);
    RETRIED.set(if tries_again { address } else { 0 });
    is_handled || tries_again
}

unsafe extern "C-unwind" fn on_signal<const NTH: usize>(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel gives a valid `info`, though a handler that passes the signal on may give none. The covered
    // action has the type that its flags say.
    unsafe {
        let (code, address) = info.as_ref().map_or((0, 0), |info| (info.si_code, info.si_addr() as usize));
        let Some(covered) = COVERED[NTH].get() else { return };
        if code == SEGV_ACCERR && keeping_errno(|| is_ours(address)) {
            return;
        }
        let was_sent = code <= 0;
        if covered.sa_sigaction == SIG_IGN && was_sent {
            return;
        }
        if matches!(covered.sa_sigaction, SIG_DFL | SIG_IGN) || covered.sa_flags & SA_RESETHAND != 0 {
            libc::signal(signal, SIG_DFL);
        }
        match covered.sa_sigaction {
            SIG_DFL if was_sent => _ = libc::raise(signal),
            // The instruction faults again.
            SIG_DFL | SIG_IGN => {}
            handler => transmute::<usize, Handler>(handler)(signal, info, context),
        }
    }
}

/// Keeps our handler on top, and out of the program's sight.
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    type Function = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    // SAFETY: these are the program's arguments for the original, which has accepted them when they are used.
    unsafe {
        let status = transmute::<usize, Function>(SIGACTION.address())(signal, new, old);
        if signal == SIGSEGV && status == 0 {
            if let Some(covered) = old.as_ref().and_then(|old| covered_by(old.sa_sigaction)) {
                old.write(*covered);
            }
            if !new.is_null() {
                keeping_errno(listen);
            }
        }
        status
    }
}

unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: these are the program's arguments for the original.
    let old =
        unsafe { transmute::<usize, unsafe extern "C" fn(c_int, usize) -> usize>(SIGNAL.address())(signal, handler) };
    if signal == SIGSEGV {
        keeping_errno(listen);
    }
    covered_by(old).map_or(old, |covered| covered.sa_sigaction)
}
