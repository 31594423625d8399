//! `clsan run`: a program under the layer, with a live report.

use super::flags::{self, RunFlags};
use super::launch::{End, Program, Signals};
use super::loaders::Watch;
use super::records::Records;
use super::terminal::{cannot, say, shown};
use super::{attach, cache, status};
use crate::report::session::{Ending, Outputs, Session};
use std::ffi::{CStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    outputs: Outputs,
    /// End the program and its children after this long, and report where they were blocked
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds)]
    timeout: Option<Duration>,
    /// Leave the program its loader, even one that ignores layers, and do not set LD_AUDIT
    #[arg(long)]
    keep_loader: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    let options = arguments.flags.over_environment()?;
    let mut session = Session::new(&options, arguments.outputs)?;
    let signals = Signals::hold();
    let records = Records::create(options.record.as_deref())?;
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    attach::layer(&mut command, &options, records.path())?;
    let mut loaders = Watch::attach(&mut command, arguments.keep_loader)?;
    if let Some(trace) = &options.trace {
        clear_trace(trace);
    }

    let program = match Program::start(&mut command, signals) {
        Ok(program) => program,
        Err(error) => {
            let status = if error.kind() == ErrorKind::NotFound { status::NOT_FOUND } else { status::CANNOT_EXECUTE };
            say(cannot("run", command.get_program())(error));
            return Ok(status);
        }
    };
    let outcome = program.wait(arguments.timeout, || {
        loaders.poll();
        session.poll(records.path());
    });

    let mut ending = Ending { timed_out: outcome.end == End::TimedOut, incomplete: loaders.gaps(!records.is_empty()) };
    for survivor in outcome.survivors {
        let text = format!("process {} ({}) outlived the program", survivor.pid, shown(&survivor.name));
        match survivor.has_mapped(cache::LAYER.name) {
            true => ending.incomplete.push(format!("{text}, so the rest of its run is not in this report")),
            false => say(format_args!("{text}; what it does from now on is not in this report")),
        }
    }
    let verdict = session.finish(records.path(), ending);
    // The shell would have said so, but now sees only our exit status.
    if let End::Signalled(signal) = outcome.end {
        say(format_args!("the program was killed by signal {signal} ({})", describe(signal)));
    }
    Ok(match outcome.end {
        End::Exited(0) => status::of(&verdict, &options),
        End::Exited(own) => own,
        End::Signalled(signal) => status::SIGNAL_BASE + signal,
        End::TimedOut => status::TIMED_OUT,
    })
}

fn describe(signal: u8) -> String {
    // SAFETY: `strsignal` returns a string for any number, and no other thread calls it.
    unsafe { CStr::from_ptr(libc::strsignal(signal.into())) }.to_string_lossy().into_owned()
}

/// Every process appends to the trace. Links, devices and pipes stay in place.
fn clear_trace(path: &Path) {
    let cleared = match (path.is_file(), path.is_symlink()) {
        (true, false) => fs::remove_file(path),
        (true, true) => fs::write(path, []),
        (false, _) => Ok(()),
    };
    if let Err(error) = cleared {
        say(cannot("remove the old trace", path)(error));
    }
}
