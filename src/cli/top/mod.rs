//! `clsan top`: a live view of checked processes. It only reads their records, so they never wait for it.

mod record;
mod screen;
mod tables;
mod target;
mod trend;
mod watch;

use super::flags::ReportFlags;
use super::terminal;
use crate::options::Colour;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use tables::Order;
use target::Target;
use watch::Watch;

#[derive(clap::Args)]
pub struct Arguments {
    /// A checked process or an ancestor, such as `clsan run`, or a folder of records [default: every checked process]
    #[arg(value_name = "PID | FOLDER")]
    target: Option<PathBuf>,
    /// Print one snapshot, as without a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    flags: ReportFlags,
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    let options = arguments.flags.over_environment()?;
    let mut watch = Watch::new(Target::new(arguments.target)?, &options)?;
    watch.refresh();
    if has_screen() && !arguments.once {
        screen::show(watch, options.colour != Colour::Never)
            .map_err(|error| format!("the terminal failed: {error}"))?;
    } else if watch.is_empty() {
        return Err(watch.why_empty());
    } else {
        terminal::print(snapshot(&watch))?;
    }
    Ok(0)
}

fn has_screen() -> bool {
    io::stdout().is_terminal()
        && io::stdin().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

fn snapshot(watch: &Watch) -> String {
    let state = watch.state();
    let mut text = tables::heading(&state).join("\n") + "\n";
    let sites = tables::sites(&tables::sorted(&state, None, Order::Growth), None, false);
    for table in [sites, tables::queues(&state, None), tables::findings(&state, None)] {
        text += "\n";
        text += &table.text();
    }
    text
}
