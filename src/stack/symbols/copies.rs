//! A folder with copies of the binaries of another machine, in any layout: a sysroot, a build tree or a heap of files.

use super::elf::Elf;
use crate::record::Module;
use rustc_hash::FxHashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    BuildId(String),
    /// Of a file that has no build id.
    Name(OsString),
}

pub struct Copies {
    folder: PathBuf,
    /// Made when first needed.
    index: Option<FxHashMap<Identity, Vec<PathBuf>>>,
}

impl Copies {
    pub fn new(folder: &Path) -> Copies {
        Copies { folder: folder.to_owned(), index: None }
    }

    /// The module itself, and its separate debug information.
    pub fn of(&mut self, module: &Module) -> Vec<Elf> {
        let path = Path::new(&module.path);
        let identity = match &module.build_id {
            Some(build_id) => Identity::BuildId(build_id.clone()),
            None => Identity::Name(path.file_name().unwrap_or_default().to_owned()),
        };
        let index = self.index.get_or_insert_with(|| index(&self.folder));
        let mut paths = index.get(&identity).cloned().unwrap_or_default();
        // Of several files that share only a name, any but the one in the module's own place may be another program.
        if module.build_id.is_none() && paths.len() > 1 {
            paths.retain(|copy| *copy == self.folder.join(path.strip_prefix("/").unwrap_or(path)));
        }
        paths.iter().filter_map(|path| Elf::open(path)).collect()
    }
}

/// Links to folders are not followed: in a sysroot they lead in circles, or out into this machine's files.
fn index(folder: &Path) -> FxHashMap<Identity, Vec<PathBuf>> {
    let (mut index, mut folders) = (FxHashMap::<_, Vec<_>>::default(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            } else if let Some(file) = Elf::open(&entry.path()) {
                let identity = file.build_id().map_or(Identity::Name(entry.file_name()), Identity::BuildId);
                index.entry(identity).or_default().push(entry.path());
            }
        }
    }
    index.values_mut().for_each(|paths| paths.sort());
    index
}
