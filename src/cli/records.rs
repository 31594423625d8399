//! The folder into which the processes of one run write their records.

use super::terminal::{cannot, say, shown};
use crate::record::RUN_FOLDER_PREFIX;
use crate::sys::supervise::files::create_private_folder;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// Always a new folder, so that older records and those of runs beside this one stay out of its report.
pub struct Records {
    folder: TempDir,
    /// The user's folder, which holds `folder` and gets the records when this is dropped.
    keep_in: Option<PathBuf>,
}

impl Records {
    pub fn create(keep_in: Option<&Path>) -> Result<Records, String> {
        if let Some(parent) = keep_in {
            match fs::create_dir_all(parent).and_then(|()| new_folder(parent)) {
                Ok(mut folder) => {
                    folder.disable_cleanup(true);
                    return Ok(Records { folder, keep_in: Some(parent.to_owned()) });
                }
                Err(error) => say(format_args!("{}; they will not be kept", cannot("write records to", parent)(error))),
            }
        }
        Ok(Records { folder: in_temporary_folder(new_folder)?, keep_in: None })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn is_empty(&self) -> bool {
        let is_record = |name: &OsString| Path::new(name).extension().is_some_and(|it| it == crate::record::EXTENSION);
        !self.names().unwrap_or_default().iter().any(is_record)
    }

    fn names(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(self.path())?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn move_into(&self, parent: &Path) -> io::Result<()> {
        // Process ids repeat, in containers on every run. One prefix for all keeps a record's two files paired.
        let mut prefix = self.path().file_name().unwrap_or_default().to_owned();
        prefix.push("-");
        for name in self.names()? {
            fs::rename(self.path().join(&name), parent.join(OsString::from_iter([&*prefix, &*name])))?;
        }
        fs::remove_dir(self.path())
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        if let Some(parent) = &self.keep_in
            && let Err(error) = self.move_into(parent)
        {
            let fate = if self.path().exists() { "are left in" } else { "were removed from" };
            say(format_args!("records {fate} {}: {error}", shown(self.path())));
        }
    }
}

fn new_folder(parent: &Path) -> io::Result<TempDir> {
    create_private_folder(&std::path::absolute(parent)?, RUN_FOLDER_PREFIX)
}

/// Creates something in TMPDIR or, failing that, in another of the usual places.
pub fn in_temporary_folder<T>(create: impl Fn(&Path) -> io::Result<T>) -> Result<T, String> {
    let usual = std::env::temp_dir();
    create(&usual).or_else(|error| {
        let other = ["/tmp", "/var/tmp", "/dev/shm"].iter().find_map(|folder| create(Path::new(folder)).ok());
        other.ok_or_else(|| cannot("create temporary files in", &usual)(error))
    })
}
