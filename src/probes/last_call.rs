//! The name of the child's latest OpenCL call, in a mapped file so that it survives a crash and costs no system call.

use memmap2::MmapMut;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Mutex;

const FILE: &str = "last-call";
const SIZE: usize = 64;

static NAME: Mutex<Option<MmapMut>> = Mutex::new(None);

pub fn keep_in(folder: &Path) -> io::Result<()> {
    let file = File::create_new(folder.join(FILE))?;
    file.set_len(SIZE as u64)?;
    // SAFETY: the file is new, and the parent reads it only after this process has ended.
    let map = unsafe { MmapMut::map_mut(&file) }?;
    if let Ok(mut name) = NAME.lock() {
        *name = Some(map);
    }
    Ok(())
}

pub fn note(call: &str) {
    if let Ok(Some(name)) = NAME.lock().as_deref_mut() {
        name.fill(0);
        name.iter_mut().zip(call.bytes()).for_each(|(to, from)| *to = from);
    }
}

pub fn read(folder: &Path) -> Option<String> {
    let name = std::fs::read_to_string(folder.join(FILE)).ok()?;
    Some(name.trim_end_matches('\0').to_owned()).filter(|name| !name.is_empty())
}
