//! The other libraries in the process that the layer depends on.

use crate::sys::modules::{self, Note};

/// Keeps the libraries behind a dispatch table loaded for good: the loader, and the layers below. Our wrappers
/// point into them, and a loader that is closed and opened again must find its objects still known.
pub fn pin(table: &[usize]) {
    // A look-up searches a symbol table, so only the functions that are far from a pinned one get one.
    let mut pinned: Vec<usize> = Vec::new();
    for &function in table.iter().filter(|&&function| function != 0) {
        if pinned.iter().all(|near| near.abs_diff(function) >= 16 * 1024) {
            pinned.push(function);
            modules::keep_loaded(function);
        }
    }
}

/// By this, copies of the layer know each other whatever their files are called.
const MARK: Note = Note::new(*b"clsan\0\0\0", 6, 1);

#[cfg(not(feature = "cli"))]
modules::embed_note!(".note.clsan", MARK);

/// Whether another copy of the layer was loaded before this one, as when it is both installed and named in
/// `OPENCL_LAYERS`. Only the first checks, or each finding would come twice.
pub fn has_earlier_copy() -> bool {
    let first = modules::find_map(|image| {
        let is_this = image.is_this_code();
        (is_this || image.has_note(MARK)).then_some(is_this)
    });
    first == Some(false)
}
