//! Sees a crash as a debugger does, through `ptrace`, so that the program needs no signal handler of ours.

use super::remote_stack::{self, CodeAddress, SavedRegisters};
use libc::{c_int, c_void, pid_t};
use std::collections::HashSet;
use std::{fs, io, mem, ptr};

const FAULTS: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];
const STOP_SIGNALS: [c_int; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

pub struct Crash {
    pub pid: u32,
    pub thread: u32,
    pub signal: u8,
    /// Innermost first.
    pub stack: Vec<CodeAddress>,
}

/// Why a thread has stopped.
pub enum Stop {
    /// It is not traced, or its job was stopped.
    OfJob,
    /// Only because it is traced. It runs again.
    Passing,
    Fatal(Crash),
}

/// Whether a process gets this signal for what it has done itself.
pub fn is_fault(signal: u8) -> bool {
    FAULTS.contains(&signal.into())
}

/// Traces every thread of a process, and those that it starts later, until the calling thread ends.
pub fn trace(pid: pid_t) -> io::Result<()> {
    let seize = |thread| request(libc::PTRACE_SEIZE as _, thread, libc::PTRACE_O_TRACECLONE as usize);
    let mut seen = HashSet::new();
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    // A thread that is not traced yet may start another meanwhile.
    loop {
        let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
        let threads = threads.filter_map(|thread| thread.file_name().to_str()?.parse::<pid_t>().ok());
        let new: Vec<_> = threads.filter(|&thread| seen.insert(thread)).collect();
        if new.is_empty() {
            return outcome;
        }
        // It fails for a thread that has just ended, or that a traced one has started.
        outcome = new.into_iter().map(seize).fold(outcome, Result::or);
    }
}

/// Lets a thread go on as it would without a tracer. `status` is that of a stop, from `waitpid`.
pub fn resume(thread: pid_t, status: c_int) -> Stop {
    let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
    let go_on = |signal: c_int| _ = request(libc::PTRACE_CONT as _, thread, signal as usize);
    match event {
        libc::PTRACE_EVENT_STOP if STOP_SIGNALS.contains(&signal) => {
            let _ = request(libc::PTRACE_LISTEN as _, thread, 0);
            Stop::OfJob
        }
        0 => {
            let Some(registers) = registers(thread) else { return Stop::OfJob };
            let crash = process_that_dies(thread, signal).map(|pid| Crash {
                pid,
                thread: thread as u32,
                signal: signal as u8,
                stack: remote_stack::unwind(thread, &registers),
            });
            go_on(signal);
            crash.map_or(Stop::Passing, Stop::Fatal)
        }
        _ => {
            go_on(0);
            Stop::Passing
        }
    }
}

/// A fault that the program handles is none of our business: a JVM has many.
fn process_that_dies(thread: pid_t, signal: c_int) -> Option<u32> {
    let status = FAULTS.contains(&signal).then(|| fs::read(format!("/proc/{thread}/status")).ok())??;
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
    let signals = |name| u64::from_str_radix(field(name)?, 16).ok();
    let survives = (signals("SigCgt:")? | signals("SigIgn:")?) >> (signal - 1) & 1 == 1;
    if survives { None } else { field("Tgid:")?.parse().ok() }
}

/// `None` unless this thread traces that one, and it is stopped.
fn registers(thread: pid_t) -> Option<SavedRegisters> {
    // SAFETY: all zeros are valid registers, and the kernel writes no more than the length that it is given.
    unsafe {
        let mut registers: SavedRegisters = mem::zeroed();
        let mut buffer = libc::iovec { iov_base: (&raw mut registers).cast(), iov_len: size_of_val(&registers) };
        let failed = libc::ptrace(libc::PTRACE_GETREGSET, thread, libc::NT_PRSTATUS as usize, &raw mut buffer) != 0;
        (!failed).then_some(registers)
    }
}

/// For the requests whose argument is a number.
fn request(request: u32, thread: pid_t, number: usize) -> io::Result<()> {
    // SAFETY: such a request touches no memory.
    let status = unsafe { libc::ptrace(request as _, thread, ptr::null_mut::<c_void>(), number) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
