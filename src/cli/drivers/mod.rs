//! The commands that test a driver.

mod check;
mod devices;
mod table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Test whether a driver keeps its lifetime obligations
    DriverCheck(check::Arguments),
}

pub fn run(command: Command) -> Result<u8, String> {
    match command {
        Command::DriverCheck(arguments) => check::run(arguments),
    }
}
