//! The files that stacks have passed through. Each is noted when first seen, as it may be unloaded later.

use super::shared;
use crate::record::Module;
use crate::sys::modules::Image;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub struct Modules {
    list: Vec<Module>,
    drivers: Vec<u32>,
    /// By start address and fingerprint. `None` is a module whose frames are left out.
    loaded: FxHashMap<(usize, u64), Option<u32>>,
}

impl Modules {
    pub const fn new() -> Modules {
        Modules { list: Vec::new(), drivers: Vec::new(), loaded: FxHashMap::with_hasher(FxBuildHasher) }
    }

    pub fn get(&self, id: u32) -> Option<&Module> {
        self.list.get((id as usize).checked_sub(1)?)
    }

    /// The start addresses of the modules that these frames pass through before any driver that called back.
    pub fn callers<'a>(&self, stacks: impl Iterator<Item = &'a [(u32, u64)]>) -> FxHashSet<usize> {
        let mut ids = FxHashSet::default();
        for frames in stacks {
            // A library with a loader linked into it looks like a driver, but makes the call itself.
            let is_caller = |id: &u32| *id == frames[0].0 || !self.drivers.contains(id);
            ids.extend(frames.iter().map(|&(id, _)| id).take_while(is_caller));
        }
        let loaded = self.loaded.iter().filter(|(_, id)| id.is_some_and(|id| ids.contains(&id)));
        loaded.map(|(&(start, _), _)| start).collect()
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
        shared.modules.drivers.extend(id.filter(|_| looks_like_driver(image)));
        shared.modules.loaded.insert(key, id);
        id
    })?
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether it is a library with the one symbol that all drivers export.
pub fn looks_like_driver(image: &Image) -> bool {
    !image.file_name().is_empty() && image.exports(c"clGetExtensionFunctionAddress")
}

/// Whether it is a layer or a loader. The executable never is, whatever was linked into it.
pub fn is_plumbing(image: &Image) -> bool {
    let name = image.file_name();
    let is_loader = || name.starts_with(b"libOpenCL") && image.exports(c"clGetPlatformIDs");
    !name.is_empty() && (image.is_this_code() || image.exports(c"clGetLayerInfo") || is_loader())
}
