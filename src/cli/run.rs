//! `clsan run`: a program under the layer, with a live report.

use super::flags::{self, RunFlags};
use super::loaders::Watch;
use super::records::Records;
use super::terminal::{cannot, say, shown};
use super::{attach, cache, status};
use crate::options::Options;
use crate::record::lending::Keeper;
use crate::report::destination::{Destination, starts_with};
use crate::report::files::Outputs;
use crate::report::session::{Ending, Session};
use crate::sys::supervise::files::{locate_program, raise_descriptor_limit};
use crate::sys::supervise::{End, Program, Signals, describe_signal};
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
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
    protect_files(&arguments, &options)?;
    let signals = Signals::hold();
    let records = Records::create(options.record.as_deref())?;
    // Only now, as they may lie in the folder for records.
    arguments.outputs.check_writable()?;
    [&options.trace, &options.log_file].into_iter().flatten().try_for_each(|path| Destination(path).check())?;
    // A sandbox may forbid sockets. The processes then make their own records.
    let mut keeper = Keeper::bind(records.path()).ok();
    let open_files = keeper.as_ref().map(Keeper::files).unwrap_or_default();
    let mut session = Session::new(&options, arguments.outputs)?.reading_through(open_files.clone());
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    let layer = attach::layer(&mut command, &options, records.path(), keeper.as_ref().map(Keeper::socket))?;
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
    raise_descriptor_limit();
    if let Some(keeper) = &mut keeper {
        keeper.serve();
    }
    let outcome = program.wait(arguments.timeout, || {
        loaders.poll();
        session.poll(records.path());
    });

    let any_record = !records.is_empty() || !open_files.paths().is_empty();
    let mut ending = Ending { program: Some(outcome.end), incomplete: loaders.gaps(any_record) };
    if !layer.exists() {
        ending
            .incomplete
            .push(format!("{} was removed during the run, so later processes were not checked", shown(layer)));
    }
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
        say(format_args!("the program was killed by signal {signal} ({})", describe_signal(signal)));
    }
    Ok(match outcome.end {
        End::Exited(0) => status::of(&verdict, &options),
        End::Exited(own) => own,
        End::Signalled(signal) => status::SIGNAL_BASE + signal,
        End::TimedOut => status::TIMED_OUT,
    })
}

/// A flag that lacks its value takes the next word, which is often the program.
fn protect_files(arguments: &Arguments, options: &Options) -> Result<(), String> {
    let program = locate_program(&arguments.command[0]).unwrap_or_else(|| arguments.command[0].clone().into());
    let mut inputs = vec![("the program", program.as_path()), ("the program's input", Path::new("/dev/stdin"))];
    inputs.extend(arguments.command[1..].iter().map(|word| ("an argument of the program", Path::new(word))));
    let outputs = [("--trace", &options.trace), ("--log-file", &options.log_file)];
    let outputs: Vec<_> = outputs.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?))).collect();
    arguments.outputs.refuse_clashes(options, &outputs, &inputs)?;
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
