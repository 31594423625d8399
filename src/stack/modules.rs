//! The files that stacks have passed through. Each is noted when first seen, as it may be unloaded later.

use super::shared;
use crate::record::Module;
use crate::sys::modules::Image;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub struct Modules {
    list: Vec<Module>,
    /// By start address and fingerprint. `None` is a module whose frames are left out.
    loaded: FxHashMap<(usize, u64), Option<u32>>,
}

impl Modules {
    pub const fn new() -> Modules {
        Modules { list: Vec::new(), loaded: FxHashMap::with_hasher(FxBuildHasher) }
    }

    pub fn get(&self, id: u32) -> Option<&Module> {
        self.list.get((id as usize).checked_sub(1)?)
    }

    fn intern(&mut self, path: String, build_id: Option<String>) -> u32 {
        if let Some(known) = self.list.iter().find(|known| known.path == path && known.build_id == build_id) {
            return known.id;
        }
        let id = self.list.len() as u32 + 1;
        self.list.push(Module { id, path, build_id });
        id
    }
}

/// The module's id, or `None` for a layer or a loader.
pub fn id_of(image: &Image) -> Option<u32> {
    let key = (image.start(), image.fingerprint());
    if let Some(known) = shared::with(|shared| shared.modules.loaded.get(&key).copied())? {
        return known;
    }
    let file = (!is_plumbing(image)).then(|| (image.path().display().to_string(), image.build_id().map(hexadecimal)));
    shared::with(|shared| {
        let id = file.map(|(path, build_id)| shared.modules.intern(path, build_id));
        shared.modules.loaded.insert(key, id);
        id
    })?
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The executable never is, whatever was linked into it.
fn is_plumbing(image: &Image) -> bool {
    let name = image.file_name();
    let is_loader = || name.starts_with(b"libOpenCL") && image.exports(c"clGetPlatformIDs");
    !name.is_empty() && (image.is_this_code() || image.exports(c"clGetLayerInfo") || is_loader())
}
