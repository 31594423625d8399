//! `clsan run`: a program under the layer, with a live report.

use super::flags::{self, RunFlags};
use super::launch::Launch;
use super::records::Records;
use super::status;
use super::terminal::{cannot, say, shown};
use crate::options::Options;
use crate::report::destination::{Destination, starts_with};
use crate::report::files::Outputs;
use crate::report::session::Session;
use crate::sys::supervise::files::locate_program;
use crate::sys::supervise::{End, Signals, Supervision, describe_signal, is_fault};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::Duration;

/// How every trace that clsan writes to a file begins.
const TRACE_START: &[u8] = b"\x0a\x02\x50\x01\x12\x32clsan-pf-";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    outputs: Outputs,
    /// End the program and its children after this long, and report where they were blocked
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds)]
    timeout: Option<Duration>,
    /// End each process that has used OpenCL for this long, with its children, and let the rest of the run go on
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds)]
    process_timeout: Option<Duration>,
    /// Give the stack of a thread that crashes. This traces processes as a debugger does, so neither another debugger
    /// nor LeakSanitizer can attach to them
    #[arg(long)]
    crash_stack: bool,
    /// Show the verdict of each conformance sub-test beside its findings. The suites then write a results file
    #[arg(long)]
    cts: bool,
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
    protect_files(&arguments.command, &arguments.outputs, &options)?;
    let signals = Signals::hold();
    let records = Records::create(options.record.as_deref())?;
    // Only now, as they may lie in the folder for records.
    arguments.outputs.check_writable()?;
    [&options.trace, &options.log_file].into_iter().flatten().try_for_each(|path| Destination(path).check())?;
    let session = Session::new(&options, arguments.outputs)?;
    let mut launch = Launch::new(&arguments.command, &options, records.path(), arguments.keep_loader)?;
    launch.supervise(Supervision { time_limit: arguments.process_timeout, traces_crashes: arguments.crash_stack })?;
    if arguments.cts {
        launch.ask_for_verdicts();
    }
    let mut session = session.reading_through(launch.open_files()).following(&arguments.command);
    if let Some(trace) = &options.trace {
        clear_trace(trace);
    }

    let ending = match launch.run(signals, arguments.timeout, || session.poll(records.path())) {
        Ok(ending) => ending,
        Err(status) => return Ok(status),
    };
    let end = ending.program;
    let verdict = session.finish(records.path(), ending);
    // The shell would have said so, but now sees only our exit status.
    if let Some(End::Signalled(signal)) = end {
        let hint = if is_fault(signal) && !arguments.crash_stack { "; --crash-stack shows where" } else { "" };
        say(format_args!("the program was killed by signal {signal} ({}){hint}", describe_signal(signal)));
    }
    Ok(match end {
        Some(End::Exited(0)) | None => status::of(&verdict, &options),
        Some(End::Exited(own)) => own,
        Some(End::Signalled(signal)) => status::SIGNAL_BASE + signal,
        Some(End::TimedOut) => status::TIMED_OUT,
    })
}

/// A flag that lacks its value takes the next word, which is often the program.
pub(super) fn protect_files(command: &[OsString], reports: &Outputs, options: &Options) -> Result<(), String> {
    let program = locate_program(&command[0]).unwrap_or_else(|| command[0].clone().into());
    let mut inputs = vec![("the program", program.as_path()), ("the program's input", Path::new("/dev/stdin"))];
    inputs.extend(command[1..].iter().map(|word| ("an argument of the program", Path::new(word))));
    let outputs = [("--trace", &options.trace), ("--log-file", &options.log_file)];
    let outputs: Vec<_> = outputs.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?))).collect();
    reports.refuse_clashes(options, &outputs, &inputs)?;
    if let Some(trace) = &options.trace
        && trace.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
        && !starts_with(trace, TRACE_START)
    {
        return Err(format!("--trace would overwrite {}, which is not a trace; name another file", shown(trace)));
    }
    Ok(())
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
