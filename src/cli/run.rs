//! `clsan run`: a program under the layer, with a live report.

use super::flags::{self, RunFlags};
use super::launch::{End, Program, Signals};
use super::records::Records;
use super::terminal::{cannot, say, shown};
use super::{cache, status};
use crate::options::Options;
use crate::report::session::{Ending, Outputs, Session};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    outputs: Outputs,
    /// End the program and its children after this long, and report where they were blocked
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: RunFlags,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    let options = arguments.flags.over_environment()?;
    let signals = Signals::hold();
    let mut session = Session::new(&options, arguments.outputs)?;
    let records = Records::create(options.record.as_deref())?;
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    attach_layer(&mut command, &options, records.path())?;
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
    let outcome = program.wait(arguments.timeout, || session.poll(records.path()));

    let mut ending = Ending { timed_out: outcome.end == End::TimedOut, ..Ending::default() };
    for survivor in outcome.survivors {
        let text = format!("process {} ({}) outlived the program", survivor.pid, shown(&survivor.name));
        match survivor.has_mapped(cache::LAYER.name) {
            true => ending.incomplete.push(format!("{text}, so the rest of its run is not in this report")),
            false => say(format_args!("{text}; what it does from now on is not in this report")),
        }
    }
    let _ = records.is_empty();
    let verdict = session.finish(records.path(), ending);
    Ok(match outcome.end {
        End::Exited(0) => status::of(&verdict, &options),
        End::Exited(own) => own,
        End::Signalled(signal) => status::SIGNAL_BASE + signal,
        End::TimedOut => status::TIMED_OUT,
    })
}

/// Makes `command` load the layer, which then reports only into `records`.
pub fn attach_layer(command: &mut Command, options: &Options, records: &Path) -> Result<(), String> {
    let for_layer = Options { record: Some(records.to_owned()), quiet: true, exitcode: None, ..options.clone() };
    command.env(flags::VARIABLE, flags::spell(&for_layer)?);

    // The last layer is nearest the application.
    let mut layers = OsString::new();
    for other in other_layers() {
        layers.extend([other.as_os_str(), ":".as_ref()]);
    }
    layers.push(cache::LAYER.unpack()?);
    command.env("OPENCL_LAYERS", layers);
    // Otherwise a current loader shuts layers down before the last destructors have released their objects.
    command.env("OCL_ICD_FORCE_LEGACY_TERMINATION", "1");
    Ok(())
}

/// The user's `OPENCL_LAYERS`, without any copy of ours.
pub fn other_layers() -> Vec<std::path::PathBuf> {
    let is_other = |path: &Path| !path.as_os_str().as_bytes().is_empty() && !path.ends_with(cache::LAYER.name);
    env::split_paths(&env::var_os("OPENCL_LAYERS").unwrap_or_default()).filter(|path| is_other(path)).collect()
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
