//! The commands that test a driver.

mod check;
mod devices;
mod fuzz;
mod generated;
mod outputs;
mod table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Test whether a driver keeps its lifetime obligations
    DriverCheck(check::Arguments),
    /// Look for unknown faults of a driver with random legal programs
    DriverFuzz(fuzz::Arguments),
    #[command(hide = true)]
    Generated(generated::Arguments),
}

pub fn run(command: Command) -> Result<u8, String> {
    match command {
        Command::DriverCheck(arguments) => check::run(arguments),
        Command::DriverFuzz(arguments) => fuzz::run(arguments),
        Command::Generated(arguments) => generated::run(arguments),
    }
}
