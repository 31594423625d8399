//! Starts a program under the layer, and follows it to its end.

use super::loaders::Watch;
use super::terminal::{cannot, say, shown};
use super::{attach, cache, status, watching};
use crate::options::Options;
use crate::record::lending::{Keeper, OpenFiles};
use crate::record::{read, unrecorded, verdicts};
use crate::report::session::Ending;
use crate::sys::supervise::files::raise_descriptor_limit;
use crate::sys::supervise::{Program, Signals, Supervision};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub struct Launch<'a> {
    command: Command,
    records: &'a Path,
    keeper: Option<Keeper>,
    layer: PathBuf,
    loaders: Watch,
    supervision: Supervision,
}

impl Launch<'_> {
    /// `words` are the program and its arguments, and `records` is the folder for its records.
    pub fn new<'a>(
        words: &[OsString],
        options: &Options,
        records: &'a Path,
        keep_loader: bool,
    ) -> Result<Launch<'a>, String> {
        // A sandbox may forbid sockets. The processes then make their own records.
        let keeper = Keeper::bind(records).ok();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        let layer = attach::layer(&mut command, options, records, keeper.as_ref().map(Keeper::socket))?;
        let loaders = Watch::attach(&mut command, keep_loader)?;
        Ok(Launch { command, records, keeper, layer, loaders, supervision: Supervision::default() })
    }

    pub fn supervise(&mut self, supervision: Supervision) -> Result<(), String> {
        if self.keeper.is_none() && supervision != Supervision::default() {
            return Err("--process-timeout and --crash-stack need a local socket, which this system refuses".to_owned());
        }
        self.supervision = supervision;
        Ok(())
    }

    /// Has each conformance suite write a results file, unless the user has named one.
    pub fn ask_for_verdicts(&mut self) {
        if std::env::var_os(verdicts::VARIABLE).is_none() {
            self.command.env(verdicts::VARIABLE, verdicts::OWN_FILE);
        }
    }

    pub fn open_files(&self) -> OpenFiles {
        self.keeper.as_ref().map(Keeper::files).unwrap_or_default()
    }

    /// Calls `tick` now and then. The error is the exit status for a program that cannot be started.
    pub fn run(&mut self, signals: Signals, timeout: Option<Duration>, mut tick: impl FnMut()) -> Result<Ending, u8> {
        let unrecorded = self.keeper.as_ref().and_then(|keeper| unrecorded::Pipe::create(&self.layer, keeper.socket()));
        let program = Program::start(&mut self.command, signals).map_err(|error| {
            let status = if error.kind() == ErrorKind::NotFound { status::NOT_FOUND } else { status::CANNOT_EXECUTE };
            say(cannot("run", self.command.get_program())(error));
            status
        })?;
        raise_descriptor_limit();
        let (watchlist, registrar) = watching::watchlist(self.supervision, self.open_files());
        if let Some(keeper) = &mut self.keeper {
            keeper.serve(registrar);
        }
        let outcome = program.watching(watchlist).wait(timeout, || {
            self.loaders.poll();
            tick();
        });

        let unrecorded = unrecorded.map(|pipe| pipe.processes()).unwrap_or_default();
        let any_record = !unrecorded.is_empty()
            || !read::find(self.records).unwrap_or_default().is_empty()
            || !self.open_files().paths().is_empty();
        let survivors = outcome.survivors.iter().map(|survivor| survivor.pid as u32).collect();
        let mut ending = Ending { survivors, program: Some(outcome.end), incomplete: self.loaders.gaps(any_record) };
        let reason = |process| format!("{process} could not write a record, so its findings went only to its stderr");
        ending.incomplete.extend(unrecorded.into_iter().map(reason));
        if !self.layer.exists() {
            let layer = shown(&self.layer);
            ending.incomplete.push(format!("{layer} was removed during the run, so later processes were not checked"));
        }
        for survivor in outcome.survivors {
            let text = format!("process {} ({}) outlived the program", survivor.pid, shown(&survivor.name));
            match survivor.has_mapped(cache::LAYER.name) {
                true => ending.incomplete.push(format!("{text}, so the rest of its run is not in this report")),
                false => say(format_args!("{text}; what it does from now on is not in this report")),
            }
        }
        Ok(ending)
    }
}
