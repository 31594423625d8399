//! From return addresses to functions, files and lines.

mod debug_info;
mod elf;
mod names;

use crate::record::Module;
use debug_info::DebugInfo;
use elf::{Elf, SymbolTable};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::path::{Component, Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled, without the parameter list.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The file name of the executable or library.
    pub module: String,
    /// An address inside the call instruction, as `addr2line -e MODULE` takes it.
    pub offset: u64,
}

#[derive(Default)]
pub struct Symbolizer {
    /// By path and build id, since a module's id holds for one process only.
    binaries: FxHashMap<(String, Option<String>), Binary>,
}

impl Symbolizer {
    /// The frames of one entry of `Site::frames`, inlined ones first. Never empty.
    pub fn frames(&mut self, module: &Module, return_address: u64) -> Vec<Frame> {
        self.binary(module).frames(return_address.saturating_sub(1))
    }

    fn binary(&mut self, module: &Module) -> &mut Binary {
        self.binaries.entry((module.path.clone(), module.build_id.clone())).or_insert_with(|| Binary::open(module))
    }
}

/// What the files on disk tell about one module. That may be nothing.
#[derive(Default)]
struct Binary {
    name: String,
    symbols: SymbolTable,
    debug_info: Option<DebugInfo>,
    frames: FxHashMap<u64, Vec<Frame>>,
}

impl Binary {
    fn open(module: &Module) -> Binary {
        let name = module.path.rsplit('/').next().unwrap_or_default().to_owned();
        let Some(elf) = Elf::open(Path::new(&module.path)).filter(|elf| elf.build_id() == module.build_id) else {
            return Binary { name, ..Binary::default() };
        };
        // These are at the bottom of every stack, and unpacking their debug files takes 50 ms.
        let is_c_library = ["libc.so", "libc-2.", "libpthread", "ld-linux"].iter().any(|start| name.starts_with(start));
        let separate = if elf.has_dwarf() { None } else { elf.separate_debug_file() };
        let symbols = SymbolTable::new([Some(&elf), separate.as_ref()].into_iter().flatten());
        let debug_info = if is_c_library { None } else { DebugInfo::load(separate.as_ref().unwrap_or(&elf), &elf) };
        Binary { name, symbols, debug_info, frames: FxHashMap::default() }
    }

    fn frames(&mut self, address: u64) -> Vec<Frame> {
        let look_up = || {
            let mut frames = self.debug_info.as_mut().map(|info| info.frames(address)).unwrap_or_default();
            if frames.is_empty() {
                frames.push(Frame::default());
            }
            if let Some(outermost @ Frame { function: None, .. }) = frames.last_mut() {
                outermost.function = self.symbols.name_at(address).map(names::demangle);
            }
            frames.into_iter().map(|frame| Frame { module: self.name.clone(), offset: address, ..frame }).collect()
        };
        self.frames.entry(address).or_insert_with(look_up).clone()
    }
}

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
