//! Shell completions and man pages, made from the same declarations as `--help`.

use super::Command;
use super::terminal::{self, cannot};
use clap::CommandFactory;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct Pages {
    folder: PathBuf,
}

pub fn print_completions(arguments: Completions) -> Result<u8, String> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Command::command(), "clsan", &mut script);
    terminal::print(script).map(|()| 0)
}

/// One for the command, and one for each subcommand.
pub fn write_pages(Pages { folder }: Pages) -> Result<u8, String> {
    let write = || clap_mangen::generate_to(Command::command(), &folder);
    std::fs::create_dir_all(&folder).and_then(|()| write()).map_err(cannot("write man pages to", &folder))?;
    Ok(0)
}
