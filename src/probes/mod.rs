//! `clsan driver-check`: active probes of a driver's lifetime obligations.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_arguments: Arguments) -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
