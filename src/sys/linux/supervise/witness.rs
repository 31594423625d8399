//! Tells a signal for clsan alone, which must be forwarded, from one for the whole process group, which the
//! program has had already. The kernel does not say which it was, so an idle member of the group is asked.
//! Linux signals a group's newest member first: the witness has the signal by the time that clsan does.

use super::signals;
use libc::{c_char, c_int, pid_t};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

const NAME: &std::ffi::CStr = c"signal-witness";
/// Somebody may have stopped the witness.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Witness {
    pid: pid_t,
    line: UnixStream,
}

impl Witness {
    /// All signals must be blocked.
    pub fn start() -> Option<Witness> {
        let (line, far_end) = UnixStream::pair().ok()?;
        line.set_read_timeout(Some(PATIENCE)).ok()?;
        let command_line_bytes = std::env::args_os().map(|argument| argument.len() + 1).sum();
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        match unsafe { libc::fork() } {
            -1 => None,
            0 => {
                drop(line);
                rename(command_line_bytes);
                answer(far_end)
            }
            pid => Some(Witness { pid, line }),
        }
    }

    pub fn saw(&mut self, signal: c_int) -> bool {
        let mut byte = [signal as u8];
        self.line.write_all(&byte).and_then(|()| self.line.read_exact(&mut byte)).is_ok() && byte == [signal as u8]
    }
}

/// `pkill clsan` must not reach the witness, or it would pass for a signal to the group.
fn rename(command_line_bytes: usize) {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    // SAFETY: the C library points this at the first argument, which the others follow, and this process
    // never reads them again.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
        program_invocation_name.write_bytes(0, command_line_bytes);
        program_invocation_name.copy_from(NAME.as_ptr(), NAME.count_bytes().min(command_line_bytes - 1));
    }
}

fn answer(mut line: UnixStream) -> ! {
    let mut signal = [0];
    while line.read_exact(&mut signal).is_ok() {
        let _ = line.write_all(&if signals::take(signal[0].into()) { signal } else { [0] });
    }
    // SAFETY: it ends this process without running the parent's destructors.
    unsafe { libc::_exit(0) }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: neither call touches memory. The first shows that the id is still that of our child.
        unsafe {
            if libc::waitpid(self.pid, std::ptr::null_mut(), libc::WNOHANG) == 0 {
                signals::send(self.pid, libc::SIGKILL);
                libc::waitpid(self.pid, std::ptr::null_mut(), 0);
            }
        }
    }
}
