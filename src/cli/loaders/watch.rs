//! The command's side of the switch: when a run gets it, and what its notes mean for the user.

use super::support::{NOTES_VARIABLE, REPLACEMENT_VARIABLE};
use super::{GET_A_DRIVER, GET_A_LOADER, Loader, Support, registry, search};
use crate::cli::terminal::{say, shown};
use crate::cli::{attach, cache, records};
use crate::sys::file::path_from_bytes;
use crate::sys::supervise::host::auditing_is_cheap;
use std::ffi::CStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::{NamedTempFile, TempDir};

/// Follows which OpenCL libraries the processes of a run open.
pub struct Watch {
    seen: Vec<(Support, PathBuf)>,
    /// Only with the switch.
    notes: Option<NamedTempFile>,
    unfinished_note: Vec<u8>,
    replacement: Option<PathBuf>,
    /// Gives the replacement the drivers that it would miss.
    driver_folder: Option<TempDir>,
    /// Why a loader that ignores layers stays in place.
    no_switch: String,
}

impl Watch {
    /// Gives `command` the switch, unless it is plain that its loader will do.
    pub fn attach(command: &mut Command, keep_loader: bool) -> Result<Watch, String> {
        let (installed, linked) = (search::installed(), search::linked_to(command.get_program()));
        let mut watch = Watch {
            seen: Vec::new(),
            notes: None,
            unfinished_note: Vec::new(),
            replacement: None,
            driver_folder: None,
            no_switch: match keep_loader {
                true => "run without --keep-loader".to_owned(),
                false => format!("{GET_A_LOADER}, or add the folder of one to LD_LIBRARY_PATH"),
            },
        };
        let known_bad = linked.iter().chain(installed.first()).any(|loader| loader.support != Support::Layers);
        let uncertain = linked.is_empty() || !attach::other_layers().is_empty();
        if keep_loader || !(known_bad || uncertain && auditing_is_cheap()) {
            watch.seen = linked.into_iter().map(|loader| (loader.support, loader.path)).collect();
            return Ok(watch);
        }

        let notes = records::in_temporary_folder(|folder| NamedTempFile::with_prefix_in("clsan-", folder))?;
        let name = |variable: &'static CStr| path_from_bytes(variable.to_bytes());
        command.env("LD_AUDIT", attach::list_ending_with("LD_AUDIT", &cache::SWITCH)?);
        command.env(name(NOTES_VARIABLE), notes.path()).env_remove(name(REPLACEMENT_VARIABLE));
        if let Some(replacement) = search::replacement(&installed) {
            command.env(name(REPLACEMENT_VARIABLE), &replacement.path);
            watch.replacement = Some(replacement.path.clone());
            if known_bad && registry::misses_listed_drivers(replacement) && registry::uses_default_folder() {
                let folder = records::in_temporary_folder(registry::write_driver_folder)?;
                command.env("OCL_ICD_VENDORS", folder.path().join(""));
                watch.driver_folder = Some(folder);
            }
        }
        watch.notes = Some(notes);
        Ok(watch)
    }

    /// Announces each loader that has been replaced since the last call.
    pub fn poll(&mut self) {
        let Some(notes) = &mut self.notes else { return };
        let _ = notes.read_to_end(&mut self.unfinished_note);
        let whole = self.unfinished_note.iter().rposition(|&byte| byte == 0).map_or(0, |last| last + 1);
        let notes: Vec<u8> = self.unfinished_note.drain(..whole).collect();
        for (support, path) in notes.split(|&byte| byte == 0).filter_map(read_note) {
            if !self.seen.iter().any(|(_, known)| *known == path) {
                if let (Support::NoLayers, Some(replacement)) = (support, &self.replacement) {
                    announce(&path, replacement, self.driver_folder.is_some());
                }
                self.seen.push((support, path));
            }
        }
    }

    /// Why processes went unchecked, as far as loaders explain it.
    pub fn gaps(&mut self, any_record: bool) -> Vec<String> {
        self.poll();
        let opened = |wanted| self.seen.iter().filter(move |(support, _)| *support == wanted).map(|(_, path)| path);
        if self.replacement.is_none() && opened(Support::NoLayers).next().is_some() {
            let gap =
                |path| format!("{} ignores layers, so its users were not checked; {}", shown(path), self.no_switch);
            return opened(Support::NoLayers).map(gap).collect();
        }
        if any_record {
            return Vec::new();
        }
        let capable =
            opened(Support::Layers).chain(opened(Support::NoLayers).filter_map(|_| self.replacement.as_ref()));
        vec![match (capable.map(shown).next(), opened(Support::NotALoader).next()) {
            (Some(_), _) if registry::drivers().is_empty() => {
                format!("no OpenCL driver is registered in {}; {GET_A_DRIVER}", shown(registry::driver_folder()))
            }
            (Some(loader), _) => format!(
                "{loader} supports layers, so the program made no OpenCL call, changed OPENCL_LAYERS, \
                 or found no driver that loads; `clsan doctor` tests the drivers"
            ),
            (None, Some(library)) => {
                format!("{} is not an ICD loader, and only a loader can load layers; {GET_A_LOADER}", shown(library))
            }
            (None, None) => "no process was seen to open libOpenCL: the program does not use OpenCL, has a loader or \
                             driver linked into it, runs under Valgrind, or clears the environment, as sudo and containers do"
                .to_owned(),
        }]
    }
}

fn read_note(note: &[u8]) -> Option<(Support, PathBuf)> {
    let (&mark, path) = note.split_first()?;
    let support = [Support::Layers, Support::NoLayers, Support::NotALoader].into_iter().find(|&it| it as u8 == mark)?;
    Some((support, path_from_bytes(path).into()))
}

fn announce(ignored: &Path, replacement: &Path, has_all_drivers: bool) {
    say(format_args!("{} ignores layers; switched to the loader {}", shown(ignored), shown(replacement)));
    if !has_all_drivers && Loader::read(replacement).is_some_and(|loader| registry::misses_listed_drivers(&loader)) {
        say(format_args!(
            "that loader ignores {}; it finds only the drivers that have an .icd file in {}",
            registry::DRIVER_LIST_VARIABLE,
            shown(registry::driver_folder())
        ));
    }
}
