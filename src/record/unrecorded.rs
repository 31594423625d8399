//! How a process tells `clsan run` that it has no record.
//!
//! One with its own `/tmp` and its own network namespace reaches neither the folder nor the socket. But it has loaded
//! the layer, so it can see the layer's folder, and a named pipe there can be written even on a read-only mount.

use super::Header;
use super::lending::public_name;
use crate::sys::file::options_without_blocking;
use crate::sys::modules;
use crate::sys::signal::without_signals;
use std::io::Write;
use std::path::{Path, PathBuf};

fn path(layer: &Path, socket: &str) -> Option<PathBuf> {
    Some(layer.with_file_name(format!("{}.pipe", public_name(socket)?)))
}

/// `socket` is the option `command_socket`. Only the processes of the run know all of it, so it starts the line.
pub fn announce(socket: &str, header: &Header) {
    let layer = modules::find_map(|image| image.is_this_code().then(|| image.path()));
    let Some(path) = layer.and_then(|layer| path(&layer, socket)) else { return };
    let program = header.command.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    let line = format!("{socket}process {} ({:.100})\n", header.pid, program.replace('\n', " "));
    let _ = without_signals(|| options_without_blocking().write(true).open(path)?.write_all(line.as_bytes()));
}

/// The command's end of the pipe, which it removes when dropped.
#[cfg(feature = "cli")]
pub struct Pipe {
    path: PathBuf,
    file: std::fs::File,
    socket: String,
}

#[cfg(feature = "cli")]
impl Pipe {
    pub fn create(layer: &Path, socket: &str) -> Option<Pipe> {
        let path = path(layer, socket)?;
        let file = crate::sys::supervise::files::create_pipe_for_all_writers(&path).ok()?;
        Some(Pipe { path, file, socket: socket.to_owned() })
    }

    /// "process 12 (app)" for each that has announced itself, as far as the pipe had room.
    pub fn processes(&self) -> Vec<String> {
        use std::io::Read;
        let mut bytes = Vec::new();
        // It fails, after the last byte, if a process still has the pipe open.
        let _ = (&self.file).take(1 << 20).read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        text.lines().filter_map(|line| Some(line.strip_prefix(&self.socket)?.to_owned())).collect()
    }
}

#[cfg(feature = "cli")]
impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
