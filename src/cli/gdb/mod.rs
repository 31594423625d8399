//! `clsan gdb`: a program under the layer and in gdb, which stops in the user's frame.

use super::flags::RunFlags;
use super::loaders::Watch;
use super::records::{self, Records};
use super::terminal::{self, cannot, say};
use super::{attach, status};
use crate::options::{Options, Stop};
use crate::sys::supervise::files::locate_program;
use crate::sys::supervise::{End, Program, Signals};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use tempfile::NamedTempFile;

const SCRIPT: &str = include_str!("clsan.gdb");

#[derive(clap::Args)]
pub struct Arguments {
    /// The debugger, such as cuda-gdb or gdb-oneapi
    #[arg(long, value_name = "PROGRAM", default_value = "gdb")]
    gdb: OsString,
    /// A command for gdb before the program starts, such as 'break main'
    #[arg(long, value_name = "COMMAND")]
    ex: Vec<OsString>,
    /// Only print the commands that gdb needs, for an IDE or a remote gdb
    #[arg(long, exclusive = true)]
    print_script: bool,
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
    if arguments.print_script {
        return terminal::print(SCRIPT).map(|()| 0);
    }
    let mut options = arguments.flags.over_environment()?;
    if options.stop_at.is_empty() {
        options.stop_at.push(Stop::Findings);
    }
    let name = &arguments.command[0];
    if !locate_program(name).is_some_and(|program| program.is_file()) {
        say(cannot("run", name)(io::ErrorKind::NotFound.into()));
        return Ok(status::NOT_FOUND);
    }
    let signals = Signals::hold();
    // The layer prints its findings itself, before it stops. Its records only show that it was loaded.
    let records = Records::create(options.record.as_deref())?;
    let mut program = Command::new(name);
    attach::layer_with(&mut program, &Options { record: Some(records.path().to_owned()), ..options })?;
    let mut loaders = Watch::attach(&mut program, arguments.keep_loader)?;
    let script = records::in_temporary_folder(write_script)?;

    let mut gdb = Command::new(&arguments.gdb);
    for (variable, value) in program.get_envs() {
        match value {
            Some(value) => gdb.env(variable, value),
            None => gdb.env_remove(variable),
        };
    }
    gdb.args(["-q", "-x"]).arg(script.path());
    for command in &arguments.ex {
        gdb.arg("-ex").arg(command);
    }
    gdb.args(["-ex", "run", "--args"]).args(&arguments.command);
    let gdb = Program::start(&mut gdb, signals).map_err(cannot("run the debugger", &arguments.gdb))?;
    let outcome = gdb.wait(None, || loaders.poll());

    let gaps = loaders.gaps(!records.is_empty());
    gaps.iter().for_each(|gap| say(format_args!("incomplete: {gap}")));
    Ok(match outcome.end {
        End::Exited(0) if !gaps.is_empty() => status::INCOMPLETE,
        End::Exited(own) => own,
        End::Signalled(signal) => status::SIGNAL_BASE + signal,
        End::TimedOut => status::TIMED_OUT,
    })
}

fn write_script(folder: &Path) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::with_prefix_in("clsan-", folder)?;
    file.write_all(SCRIPT.as_bytes())?;
    Ok(file)
}
