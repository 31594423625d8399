//! The environment under which a program loads the layer.

use super::cache::{LAYER, Library};
use super::flags;
use crate::options::Options;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const LAYERS: &str = "OPENCL_LAYERS";

/// Makes `command` load the layer, which then reports only into `records`. Returns the layer's path.
pub fn layer(
    command: &mut Command,
    options: &Options,
    records: &Path,
    socket: Option<&str>,
) -> Result<PathBuf, String> {
    let for_layer = Options {
        record: Some(records.to_owned()),
        command_socket: socket.map(str::to_owned),
        quiet: true,
        exitcode: None,
        ..options.clone()
    };
    layer_with(command, &for_layer)
}

/// Makes `command` load the layer with just these options. Returns the layer's path.
pub fn layer_with(command: &mut Command, options: &Options) -> Result<PathBuf, String> {
    command.env(flags::VARIABLE, flags::spell(options)?);
    // The last layer is nearest the application.
    command.env(LAYERS, list_ending_with(LAYERS, &LAYER)?);
    // Otherwise a current loader shuts layers down before the last destructors have released their objects.
    command.env("OCL_ICD_FORCE_LEGACY_TERMINATION", "1");
    LAYER.unpack_for_children()
}

pub fn other_layers() -> Vec<PathBuf> {
    others(LAYERS, &LAYER)
}

/// The user's list of libraries in `variable`, with ours as its last entry and nowhere else.
pub fn list_ending_with(variable: &str, ours: &Library) -> Result<OsString, String> {
    let list = others(variable, ours).into_iter().chain([ours.unpack_for_children()?]);
    env::join_paths(list).map_err(|error| format!("cannot set {variable}: {error}"))
}

fn others(variable: &str, ours: &Library) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|path| !path.as_os_str().is_empty() && !path.ends_with(ours.name)).collect()
}
