//! Where a report goes, in such a way that no other file of the user's is lost.

use super::words::visible;
use crate::sys::file::identity;
use crate::sys::supervise::files::{Draft, lists_descriptors, stream_metadata};
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A file with what it is for, such as `--json` or `the program`.
pub type Named<'a> = (&'a str, &'a Path);

/// The value of a flag that names an output. `-` is standard output.
pub struct Destination<'a>(pub &'a Path);

enum Way {
    Stdout,
    Stderr,
    /// A device, a pipe, or a descriptor that the caller has opened.
    InPlace,
    /// The file at the end of any links.
    Replace(PathBuf),
}

impl Destination<'_> {
    /// Finds out, without changing anything, whether [`Destination::write`] can work.
    pub fn check(&self) -> Result<(), String> {
        let check = || match self.way()? {
            Way::Replace(target) => draft_of(&target).map(drop),
            Way::Stdout | Way::Stderr | Way::InPlace => Ok(()),
        };
        check().map_err(|error| self.failure(error))
    }

    /// An old file stays as it was unless the new one is whole.
    pub fn write(&self, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), String> {
        let write = || match self.way()? {
            Way::Stdout => match buffered(io::stdout().lock(), render) {
                // A reader that has seen enough, such as `head`, is no failure.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                outcome => outcome,
            },
            Way::Stderr => buffered(io::stderr().lock(), render),
            Way::InPlace => buffered(File::create(self.0)?, render),
            Way::Replace(target) => match draft_of(&target)? {
                Some(draft) => buffered(draft.file(), render).and_then(|()| draft.commit()),
                None => buffered(File::create(target)?, render),
            },
        };
        write().map_err(|error| self.failure(error))
    }

    fn way(&self) -> io::Result<Way> {
        let existing = self.0.metadata().ok();
        let is_behind = |stream: io::Result<Metadata>| {
            existing.as_ref().zip(stream.ok()).is_some_and(|(file, stream)| identity(file) == identity(&stream))
        };
        if self.0 == Path::new("-") || is_behind(stream_metadata(io::stdout())) {
            return Ok(Way::Stdout);
        }
        if is_behind(stream_metadata(io::stderr())) {
            return Ok(Way::Stderr);
        }
        if existing.as_ref().is_some_and(Metadata::is_dir) || self.0.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(ErrorKind::IsADirectory.into());
        }
        if existing.is_some_and(|file| !file.is_file()) {
            return Ok(Way::InPlace);
        }
        Ok(follow_links(self.0)?.map_or(Way::InPlace, Way::Replace))
    }

    fn failure(&self, error: io::Error) -> String {
        format!("cannot write {}: {error}", shown(self.0))
    }
}

fn buffered(file: impl Write, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    render(&mut out)?;
    out.flush()
}

/// `None` for a file that may be written in a folder that may not.
fn draft_of(target: &Path) -> io::Result<Option<Draft>> {
    let exists = target.try_exists()?;
    if exists {
        // Replacing it would get round its write protection.
        OpenOptions::new().write(true).open(target)?;
    }
    match Draft::of(target) {
        Err(error) if exists && matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
            Ok(None)
        }
        draft => draft.map(Some),
    }
}

/// The one name of a file that need not exist yet, or `None` if `path` stands for a descriptor.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { break };
        let folder = folder.canonicalize()?;
        if lists_descriptors(&folder) {
            return Ok(None);
        }
        match path.read_link() {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(Some(folder.join(name))),
        }
    }
    Err(io::Error::other("it does not lead to a file"))
}

/// Equal for two names of one file.
#[derive(PartialEq)]
enum Identity {
    Existing((u64, u64)),
    Future(PathBuf),
}

impl Identity {
    /// `None` for what any number of writers can share, such as `/dev/null`.
    fn of(path: &Path) -> Option<Identity> {
        match path.metadata() {
            Ok(file) => file.is_file().then(|| Identity::Existing(identity(&file))),
            Err(_) => follow_links(path).unwrap_or_else(|_| std::path::absolute(path).ok()).map(Identity::Future),
        }
    }
}

/// Refuses an output that is one of the inputs, another output, or any program.
pub fn refuse_clashes(outputs: &[Named], inputs: &[Named]) -> Result<(), String> {
    let mut earlier = Vec::new();
    for &(flag, path) in outputs {
        let is_stdout = path == Path::new("-");
        let own = if is_stdout { Some(Identity::Future(path.to_owned())) } else { Identity::of(path) };
        let Some(own) = own else { continue };
        if let Some((other, _)) = earlier.iter().find(|(_, identity)| *identity == own) {
            return Err(format!("{other} and {flag} both name {}; give each a file of its own", shown(path)));
        }
        if matches!(own, Identity::Existing(_)) {
            let input = inputs.iter().find(|(_, input)| Identity::of(input).as_ref() == Some(&own));
            let is_program = || starts_with(path, b"\x7fELF") || starts_with(path, b"#!");
            if let Some(what) = input.map(|(what, _)| *what).or_else(|| is_program().then_some("a program")) {
                return Err(format!("{flag} would overwrite {}, which is {what}; name another file", shown(path)));
            }
        }
        earlier.push((flag, own));
    }
    Ok(())
}

pub fn starts_with(file: &Path, start: &[u8]) -> bool {
    let mut found = vec![0; start.len()];
    File::open(file).and_then(|mut file| file.read_exact(&mut found)).is_ok() && found == start
}

fn shown(path: &Path) -> String {
    visible(&path.to_string_lossy())
}
