//! From return addresses to functions, files and lines.

mod call_sites;
mod copies;
mod debug_info;
mod elf;
mod names;
mod paths;
mod tail_calls;

pub use paths::{normalise, paths_spelled};

use crate::record::{Module, Site};
use call_sites::CallSites;
use copies::Copies;
use debug_info::{DebugInfo, UnitKey};
use elf::{Elf, SymbolTable};
use object::SymbolKind;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::path::Path;
use tail_calls::{Goal, Search};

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
    copies: Option<Copies>,
}

impl Symbolizer {
    /// Looks for each module in `folder` first, and then where the process had it.
    pub fn new(folder: Option<&Path>) -> Symbolizer {
        Symbolizer { copies: folder.map(Copies::new), ..Symbolizer::default() }
    }

    /// The paths of the modules that were needed, and whose files were not found.
    pub fn missing(&self) -> impl Iterator<Item = &str> {
        self.binaries.iter().filter(|(_, binary)| binary.files.is_empty()).map(|((path, _), _)| path.as_str())
    }

    /// A site's native frames, innermost first, with those that inlining and tail calls kept off the stack.
    /// Those of a driver that called the application back are left out.
    pub fn stack(&mut self, site: &Site, modules: &FxHashMap<u32, Module>) -> Vec<Frame> {
        let (mut frames, mut inner) = (Vec::<Frame>::new(), None);
        let mut is_in_split_part = false;
        for &(id, return_address) in &site.frames {
            let goal = match inner.replace((id, return_address)) {
                None => (!site.call.is_empty()).then_some(Goal::Call(&site.call)),
                Some((inner_id, inner)) => (inner_id == id).then_some(Goal::Code(inner.saturating_sub(1))),
            };
            let Some(module) = modules.get(&id) else {
                frames.push(Frame { module: "?".to_owned(), offset: return_address, ..Frame::default() });
                continue;
            };
            let binary = self.binary(module);
            // A library with a loader linked into it looks like a driver, but makes the call itself. A stack without
            // a call is that of a crash, which may be the driver's.
            if binary.is_driver && id != site.frames[0].0 && !site.call.is_empty() {
                continue;
            }
            let jumps = goal.and_then(|goal| binary.jumps(return_address, goal)).unwrap_or_default();
            for address in jumps.into_iter().rev().chain([return_address.saturating_sub(1)]) {
                let was_in_split_part = std::mem::replace(&mut is_in_split_part, binary.is_in_split_part(address));
                let found = binary.frames(address);
                let is_head = was_in_split_part && frames.last().is_some_and(|part| part.function == found[0].function);
                frames.extend_from_slice(&found[usize::from(is_head)..]);
            }
        }
        frames
    }

    /// The name of the global or static variable that has this virtual address of the module.
    pub fn variable(&mut self, module: &Module, address: u64) -> Option<String> {
        let Binary { variables, files, .. } = self.binary(module);
        variables.get_or_insert_with(|| SymbolTable::new(files, SymbolKind::Data)).name_at(address).map(names::demangle)
    }

    fn binary(&mut self, module: &Module) -> &mut Binary {
        let mut copies = || self.copies.as_mut().map(|copies| copies.of(module)).unwrap_or_default();
        self.binaries
            .entry((module.path.clone(), module.build_id.clone()))
            .or_insert_with(|| Binary::open(module, copies()))
    }
}

/// What the files on disk tell about one module. That may be nothing.
#[derive(Default)]
struct Binary {
    name: String,
    is_driver: bool,
    /// The module, and then the file with its debug information if that is another.
    files: Vec<Elf>,
    symbols: SymbolTable,
    variables: Option<SymbolTable>,
    debug_info: Option<DebugInfo>,
    frames: FxHashMap<u64, Vec<Frame>>,
    call_sites: FxHashMap<UnitKey, CallSites>,
    /// The jumps between two neighbours on a stack, which many sites share.
    gaps: FxHashMap<(u64, u64), Option<Vec<u64>>>,
}

impl Binary {
    fn open(module: &Module, copies: Vec<Elf>) -> Binary {
        let name = module.path.rsplit('/').next().unwrap_or_default().to_owned();
        let mut files = paths_spelled(&module.path).into_iter().filter_map(|path| Elf::open(&path));
        // A file of debug information alone lacks the exported symbols, so a stripped copy comes before it.
        let (mut with_dwarf, mut stripped): (Vec<_>, Vec<_>) = copies.into_iter().partition(Elf::has_dwarf);
        let copy = stripped.pop().or_else(|| with_dwarf.pop());
        let Some(elf) = copy.or_else(|| files.find(|elf| elf.build_id() == module.build_id)) else {
            return Binary { name, ..Binary::default() };
        };
        let is_one_of = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        // These are at the bottom of every stack, and unpacking their DWARF takes 50 ms.
        let is_c_library = is_one_of(&["libc.so", "libc-2.", "libpthread", "ld-linux"]);
        // The one symbol that all drivers export.
        let is_driver = elf.exports("clGetExtensionFunctionAddress");
        let is_runtime =
            is_c_library || is_one_of(&["libstdc++", "libffi", "python", "libpython", "_ctypes", "libjvm"]);
        let download = || elf::from_server(module.build_id.as_deref().filter(|_| !is_runtime && !is_driver)?);
        let separate = if elf.has_dwarf() {
            None
        } else {
            with_dwarf.pop().or_else(|| elf.separate_debug_file()).or_else(download)
        };
        let debug_info = if is_c_library { None } else { DebugInfo::load(separate.as_ref().unwrap_or(&elf), &elf) };
        let files: Vec<_> = [elf].into_iter().chain(separate).collect();
        let symbols = SymbolTable::new(&files, SymbolKind::Text);
        Binary { name, is_driver, files, symbols, debug_info, ..Binary::default() }
    }

    /// To inline only the head of `f`, GCC moves the rest into `f.part.0`, and has the head call that.
    fn is_in_split_part(&self, address: u64) -> bool {
        self.symbols.name_at(address).is_some_and(|symbol| symbol.contains(".part."))
    }

    fn jumps(&mut self, return_address: u64, goal: Goal) -> Option<Vec<u64>> {
        let units = &self.debug_info.as_ref()?.units;
        let mut search = Search { units, symbols: &self.symbols, call_sites: &mut self.call_sites, goal };
        match goal {
            Goal::Call(_) => search.jumps(return_address),
            Goal::Code(inner) => {
                self.gaps.entry((return_address, inner)).or_insert_with(|| search.jumps(return_address)).clone()
            }
        }
    }

    /// Inlined ones first. Never empty.
    fn frames(&mut self, address: u64) -> &[Frame] {
        let look_up = || {
            let mut frames = self.debug_info.as_mut().map(|info| info.frames(address)).unwrap_or_default();
            if frames.is_empty() {
                frames.push(Frame::default());
            }
            if let Some(Frame { function, .. }) = frames.last_mut() {
                // With -g1 a method in an anonymous namespace has only its bare name in the debug information.
                let is_better =
                    |symbol: &String| function.as_ref().is_none_or(|bare| symbol.ends_with(&format!("::{bare}")));
                *function = self.symbols.name_at(address).map(names::demangle).filter(is_better).or(function.take());
            }
            frames.into_iter().map(|frame| Frame { module: self.name.clone(), offset: address, ..frame }).collect()
        };
        self.frames.entry(address).or_insert_with(look_up)
    }
}
