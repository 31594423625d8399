//! The `clsan` command.

mod attach;
mod cache;
mod doctor;
mod drivers;
mod explain;
pub mod flags;
mod gdb;
mod inject;
mod install;
mod launch;
mod loaders;
mod manual;
#[cfg(test)]
mod option_docs;
mod records;
mod report;
mod run;
pub(crate) mod status;
pub(crate) mod terminal;
mod top;
mod watching;

use clap::Parser;
use std::process::ExitCode;

/// A sanitizer for OpenCL object lifetimes: leaks and release-order bugs, named by source line
#[derive(Parser)]
#[command(name = "clsan", version)]
enum Command {
    /// Run a program and report its lifetime bugs
    Run(run::Arguments),
    /// Run a program in gdb, which stops at a finding or at a named object
    Gdb(gdb::Arguments),
    /// Fail one OpenCL call in each of many runs, and report the bugs on the error paths
    Inject(inject::Arguments),
    /// Report on the records that earlier runs left in a folder
    Report(report::Arguments),
    /// Watch the objects, pending commands and findings of running programs
    Top(top::Arguments),
    /// Explain a rule, or list the rules
    Explain(explain::Arguments),
    #[command(flatten)]
    Drivers(drivers::Command),
    /// Print the path of the layer, for OPENCL_LAYERS
    LayerPath,
    /// Show the loaders, drivers and layers, and test that the layer loads
    Doctor(doctor::Arguments),
    /// Register the layer with a .lay file, for a folder or the system
    Install(install::Arguments),
    /// Remove what `install` wrote
    Uninstall(install::Arguments),
    /// Print a shell's completion script
    Completions(manual::Completions),
    #[command(hide = true)]
    ManPages(manual::Pages),
    #[command(hide = true)]
    InjectWorker(inject::worker::Arguments),
    #[command(hide = true)]
    Inspect(doctor::inspect::Arguments),
}

pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(arguments) => run::run(arguments),
        Command::Gdb(arguments) => gdb::run(arguments),
        Command::Inject(arguments) => inject::run(arguments),
        Command::InjectWorker(arguments) => inject::worker::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Top(arguments) => top::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Drivers(command) => drivers::run(command),
        Command::LayerPath => print_layer_path(),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Install(arguments) => install::install(arguments),
        Command::Uninstall(arguments) => install::uninstall(arguments),
        Command::Completions(arguments) => manual::print_completions(arguments),
        Command::ManPages(arguments) => manual::write_pages(arguments),
        Command::Inspect(arguments) => doctor::inspect::run(arguments),
    };
    ExitCode::from(outcome.unwrap_or_else(|problem| {
        terminal::say(problem);
        status::UNUSABLE
    }))
}

fn print_layer_path() -> Result<u8, String> {
    terminal::print([cache::LAYER.unpack()?.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(0)
}
