//! Owners, permissions, descriptors, and replacing a file in one step.

use super::host::user;
use std::ffi::{CString, OsStr};
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, mem};
use tempfile::{NamedTempFile, TempDir};

/// The file that `execvp` would run.
pub fn locate_program(program: &OsStr) -> Option<PathBuf> {
    let folders = if program.as_bytes().contains(&b'/') { ".".into() } else { env::var_os("PATH")? };
    let is_program = |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    env::split_paths(&folders).map(|folder| folder.join(program)).find(is_program)?.canonicalize().ok()
}

pub fn is_own(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.uid() == user())
}

/// Whether every user can enter `folder`, which is absolute.
pub fn is_open_to_all(folder: &Path) -> bool {
    let is_open = |folder: &Path| fs::metadata(folder).is_ok_and(|folder| folder.mode() & 0o001 != 0);
    folder.canonicalize().is_ok_and(|folder| folder.ancestors().all(is_open))
}

/// Runs `create` so that every user can enter the folders that it makes. No other thread may make files meanwhile.
pub fn for_all_users<T>(create: impl FnOnce() -> T) -> T {
    // SAFETY: `umask` has no preconditions.
    let before = unsafe { libc::umask(0o022) };
    let created = create();
    // SAFETY: as above.
    unsafe { libc::umask(before) };
    created
}

pub fn create_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(path)
}

/// A folder to which nobody else can write. It may exist already.
pub fn create_own_folder(path: &Path) -> io::Result<()> {
    create_folders(path)?;
    let (entry, folder) = (fs::symlink_metadata(path)?, fs::metadata(path)?);
    if entry.uid() != user() || folder.uid() != user() || folder.mode() & 0o022 != 0 {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "other users can write to it"));
    }
    Ok(())
}

/// A new folder that nobody else can enter.
pub fn create_private_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// Makes a private folder again that somebody has removed.
pub fn restore_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    create_own_folder(path)
}

/// A named pipe that only its owner can read. Reading the file that this returns never blocks.
pub fn create_pipe_for_all_writers(path: &Path) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the name is a C string.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let pipe = crate::sys::file::options_without_blocking().read(true).open(path)?;
    pipe.set_permissions(Permissions::from_mode(0o622)).map(|()| pipe)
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

/// The next version of a file. Readers see the old one or the whole new one, and programs that have the old one
/// mapped keep it. Nothing is left of a draft that is dropped.
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    /// It has the owner and the permissions of `target`, or else those of any new file.
    pub fn of(target: &Path) -> io::Result<Draft> {
        let folder = target.parent().unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().prefix(".clsan-").make_in(folder, |path| File::create_new(path))?;
        if let Ok(old) = target.metadata() {
            // Only root can give a file away, and some file systems have no permissions.
            let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
            let _ = file.as_file().set_permissions(old.permissions());
        }
        Ok(Draft { file, target: target.to_owned() })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn let_all_read(&self) -> io::Result<()> {
        self.file().set_permissions(Permissions::from_mode(0o644))
    }

    pub fn commit(self) -> io::Result<()> {
        self.file().sync_data()?;
        match self.file.persist(&self.target) {
            // A file that is mounted into a container cannot be replaced, only rewritten.
            Err(failure) if failure.error.kind() == ErrorKind::ResourceBusy => {
                io::copy(&mut failure.file.reopen()?, &mut File::create(&self.target)?).map(drop)
            }
            outcome => outcome.map(drop).map_err(|failure| failure.error),
        }
    }
}

/// Whether the entries of `folder` stand for open files, as those of `/dev/fd` do.
pub fn lists_descriptors(folder: &Path) -> bool {
    folder.starts_with("/proc") && folder.ends_with("fd")
}

/// Of the file behind a standard stream.
pub fn stream_metadata(stream: impl AsFd) -> io::Result<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned()?).metadata()
}

fn descriptor_limits() -> libc::rlimit {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limits` is a valid place to write.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limits) };
    limits
}

/// Children that start afterwards inherit it.
pub fn raise_descriptor_limit() {
    let most = descriptor_limits().rlim_max;
    // SAFETY: the argument is valid for the call.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: most, rlim_max: most }) };
}

/// Whether `newest` can stay open. It got the lowest free number, which tells how many are in use.
pub fn has_descriptors_to_spare(newest: &File) -> bool {
    newest.as_raw_fd() as libc::rlim_t + 64 < descriptor_limits().rlim_cur
}
