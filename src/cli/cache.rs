//! The libraries that the command embeds, and the per-user folder from which programs load them.

use super::terminal::shown;
use crate::sys::supervise::files::{self, Draft, create_folders, create_own_folder, is_own};
use crate::sys::supervise::host::user;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// For root's runs. Unlike `/tmp`, it looks the same to every service.
const SYSTEM_CACHE: &str = "/var/cache/clsan";

pub struct Library {
    pub name: &'static str,
    pub bytes: &'static [u8],
    hash: &'static str,
}

/// The layer recognises a second copy of itself by this file name.
pub static LAYER: Library =
    Library { name: "libclsan.so", bytes: include_bytes!(env!("CLSAN_LAYER")), hash: env!("CLSAN_LAYER_HASH") };

pub static SWITCH: Library = Library {
    name: "libclsan-switch.so",
    bytes: include_bytes!(env!("CLSAN_SWITCH")),
    hash: env!("CLSAN_SWITCH_HASH"),
};

impl Library {
    /// The library's path in the first cache that can hold it.
    pub fn unpack(&self) -> Result<PathBuf, String> {
        let mut refusals = String::new();
        for cache in caches() {
            match self.unpack_into(&cache) {
                Ok(path) => return Ok(path),
                Err(error) => refusals += &format!("\n  {}: {error}", shown(cache)),
            }
        }
        Err(format!("no folder can hold {}; set XDG_CACHE_HOME to one that can{refusals}", self.name))
    }

    /// As [`Library::unpack`], but root gets a path that also serves the children that take another user.
    pub fn unpack_for_children(&self) -> Result<PathBuf, String> {
        let usual = self.unpack()?;
        if user() != 0 || usual.parent().is_some_and(files::is_open_to_all) {
            return Ok(usual);
        }
        Ok(files::for_all_users(|| self.unpack_into(Path::new(SYSTEM_CACHE))).unwrap_or(usual))
    }

    fn unpack_into(&self, cache: &Path) -> io::Result<PathBuf> {
        if cache.as_os_str().as_encoded_bytes().contains(&b':') {
            return Err(io::Error::other("OPENCL_LAYERS cannot name a path with a colon"));
        }
        // Code is loaded from this folder, so nobody else may be able to write to it.
        create_own_folder(cache)?;
        files::require_executable_mount(cache)?;
        let path = cache.join(self.hash).join(self.name);
        if !fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() == self.bytes.len() as u64) {
            create_folders(&cache.join(self.hash))?;
            write_atomically(&path, self.bytes)?;
        }
        Ok(path)
    }
}

fn caches() -> impl Iterator<Item = PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    // Under sudo HOME may be another user's, who could not remove what root leaves there.
    let home = variable("HOME").filter(|home| is_own(home)).map(|home| home.join(".cache"));
    let personal = [variable("XDG_CACHE_HOME"), home, variable("XDG_RUNTIME_DIR").filter(|folder| is_own(folder))];
    let shared = variable("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let personal = personal.into_iter().flatten().map(|folder| folder.join("clsan"));
    personal.chain(shared.map(|folder| folder.join(format!("clsan-{}", user()))))
}

pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = Draft::of(path)?;
    draft.file().write_all(bytes)?;
    draft.let_all_read()?;
    draft.commit()
}
