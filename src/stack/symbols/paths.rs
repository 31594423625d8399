//! Paths as reports spell them.

use std::path::{Component, Path, PathBuf};

/// Without `.` and `..`. Links are kept as the user wrote them, unless a `..` leads out of one.
pub fn normalise(path: &Path) -> String {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => {
                if plain.is_symlink() {
                    plain = plain.canonicalize().unwrap_or(plain);
                }
                plain.pop();
            }
            Component::ParentDir if plain.has_root() => {}
            other => plain.push(other),
        }
    }
    plain.to_string_lossy().into_owned()
}

/// The paths that `text` may stand for. Records and reports have U+FFFD where a name is not UTF-8, so such a name
/// is looked up in its folder.
pub fn paths_spelled(text: &str) -> Vec<PathBuf> {
    Path::new(text).iter().fold(vec![PathBuf::new()], |folders, name| {
        if !name.to_string_lossy().contains(char::REPLACEMENT_CHARACTER) {
            return folders.iter().map(|folder| folder.join(name)).collect();
        }
        let entries =
            folders.iter().filter_map(|folder| Path::new(".").join(folder).read_dir().ok()).flatten().flatten();
        entries.filter(|entry| *entry.file_name().to_string_lossy() == *name).map(|entry| entry.path()).collect()
    })
}
