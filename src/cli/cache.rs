//! The libraries that the command embeds, and the per-user folder from which programs load them.

use super::terminal::shown;
use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, mem};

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

    fn unpack_into(&self, cache: &Path) -> io::Result<PathBuf> {
        if cache.as_os_str().as_bytes().contains(&b':') {
            return Err(io::Error::other("OPENCL_LAYERS cannot name a path with a colon"));
        }
        create_own_folder(cache)?;
        require_executable_mount(cache)?;
        let path = cache.join(self.hash).join(self.name);
        if !fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() == self.bytes.len() as u64) {
            create_folders(&cache.join(self.hash))?;
            write_atomically(&path, self.bytes)?;
        }
        Ok(path)
    }
}

fn user() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

fn caches() -> impl Iterator<Item = PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    // Under sudo HOME may be another user's, who could not remove what root leaves there.
    let is_own = |path: &PathBuf| fs::metadata(path).is_ok_and(|folder| folder.uid() == user());
    let home = variable("HOME").filter(is_own).map(|home| home.join(".cache"));
    let personal = [variable("XDG_CACHE_HOME"), home, variable("XDG_RUNTIME_DIR").filter(is_own)];
    let shared = variable("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let personal = personal.into_iter().flatten().map(|folder| folder.join("clsan"));
    personal.chain(shared.map(|folder| folder.join(format!("clsan-{}", user()))))
}

/// Code is loaded from this folder, so nobody else may be able to write to it.
fn create_own_folder(path: &Path) -> io::Result<()> {
    create_folders(path)?;
    let (entry, folder) = (fs::symlink_metadata(path)?, fs::metadata(path)?);
    if entry.uid() != user() || folder.uid() != user() || folder.mode() & 0o022 != 0 {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "other users can write to it"));
    }
    Ok(())
}

pub fn create_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(path)
}

pub fn require_executable_mount(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: all zeros is a valid `statvfs`, and both pointers are valid for the call.
    let forbidden = unsafe {
        let mut mount = mem::zeroed();
        libc::statvfs(path.as_ptr(), &mut mount) == 0 && mount.f_flag & libc::ST_NOEXEC != 0
    };
    if forbidden { Err(io::Error::other("it is mounted noexec")) } else { Ok(()) }
}

/// Readers see the old file or the whole new one, and programs that have the old one mapped keep it.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.as_file().sync_data()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
