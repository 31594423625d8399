//! Starting and ending a child, and talking to it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

pub type Socket = std::os::unix::net::UnixStream;

/// The child dies with the thread that starts it, so that a hung one cannot outlive the command. It does not hear
/// the terminal's Ctrl-C, which would look like a crash, and leaves no core file.
pub fn tie_to_this_thread(command: &mut Command) {
    command.process_group(0);
    // SAFETY: both calls are async-signal-safe, and get valid arguments.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            Ok(())
        });
    }
}

/// A path to this program, also once an upgrade or a build has replaced its file.
pub fn own_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// Asks the process group that `leader` has started to end.
pub fn ask_group_to_end(leader: u32) {
    // SAFETY: it touches no memory.
    unsafe { libc::killpg(leader as libc::pid_t, libc::SIGTERM) };
}

/// Kills the process group that `leader` has started, if it has started one.
pub fn kill_group(leader: u32) {
    // SAFETY: it touches no memory.
    unsafe { libc::killpg(leader as libc::pid_t, libc::SIGKILL) };
}

/// Makes the other end of the socket the child's standard input.
pub fn socket_to(command: &mut Command) -> io::Result<Socket> {
    let (ours, theirs) = Socket::pair()?;
    command.stdin(OwnedFd::from(theirs));
    Ok(ours)
}

pub fn socket_from_parent() -> io::Result<Socket> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// As in "signal 11 (SIGSEGV)".
pub fn ending_signal(status: ExitStatus) -> Option<String> {
    status.signal().map(|_| status.to_string().replace(':', ""))
}

/// Ends the process without running any exit handler.
pub fn exit_at_once() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Notes the first Ctrl-C or request to terminate. The second ends the process.
#[derive(Clone, Copy)]
pub struct Interruption(());

impl Interruption {
    pub fn catch() -> Interruption {
        extern "C" fn note(_signal: libc::c_int) {
            INTERRUPTED.store(true, Ordering::SeqCst);
        }
        for signal in [libc::SIGINT, libc::SIGTERM] {
            // SAFETY: zeros are a valid `sigaction`, and the handler only stores to an atomic.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = note as *const () as usize;
                action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
        Interruption(())
    }

    pub fn has_come(self) -> bool {
        INTERRUPTED.load(Ordering::SeqCst)
    }
}
