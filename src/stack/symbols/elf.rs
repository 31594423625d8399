//! ELF files on disk: their sections, their symbols and their companions with debug information.

use crate::stack::modules::hexadecimal;
use crate::sys::file::path_from_bytes;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

pub type Reader = gimli::EndianReader<gimli::NativeEndian, Bytes>;

#[derive(Clone, Debug)]
pub enum Bytes {
    Mapped(Arc<Mmap>),
    Unpacked(Arc<Vec<u8>>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Bytes::Mapped(map) => map,
            Bytes::Unpacked(bytes) => bytes,
        }
    }
}

// SAFETY: the bytes are behind an `Arc` that nothing changes, so they stay where they are.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares that `Arc`.
unsafe impl gimli::CloneStableDeref for Bytes {}

pub fn no_bytes() -> Reader {
    Reader::new(Bytes::Unpacked(Arc::default()), gimli::NativeEndian)
}

pub struct Elf {
    pub path: PathBuf,
    bytes: Bytes,
}

impl Elf {
    pub fn open(path: &Path) -> Option<Elf> {
        // Opening a pipe would block.
        let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        // SAFETY: linkers replace a file instead of writing into it, so the mapped bytes stay as they are.
        let map = unsafe { Mmap::map(&file) }.ok()?;
        let elf = Elf { path: path.canonicalize().ok()?, bytes: Bytes::Mapped(Arc::new(map)) };
        elf.parse().is_some().then_some(elf)
    }

    fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    pub fn build_id(&self) -> Option<String> {
        self.parse()?.build_id().ok()?.map(hexadecimal)
    }

    pub fn has_dwarf(&self) -> bool {
        self.parse().is_some_and(|file| file.has_debug_symbols())
    }

    pub fn exports(&self, name: &str) -> bool {
        let Some(file) = self.parse() else { return false };
        file.dynamic_symbols().any(|symbol| !symbol.is_undefined() && symbol.name_bytes() == Ok(name.as_bytes()))
    }

    /// Unpacked if need be, and empty if it is missing or damaged.
    pub fn section(&self, name: &str) -> Reader {
        let bytes = self.parse().and_then(|file| file.section_by_name(name)?.uncompressed_data().ok());
        match bytes {
            Some(Cow::Borrowed(bytes)) if !bytes.is_empty() => {
                let start = bytes.as_ptr().addr() - self.bytes.as_ptr().addr();
                Reader::new(self.bytes.clone(), gimli::NativeEndian).range(start..start + bytes.len())
            }
            Some(Cow::Owned(bytes)) => Reader::new(Bytes::Unpacked(Arc::new(bytes)), gimli::NativeEndian),
            _ => no_bytes(),
        }
    }

    /// Looks where GDB does, and takes only a file that belongs to this build.
    pub fn separate_debug_file(&self) -> Option<Elf> {
        let build_id = self.build_id();
        build_id.as_deref().and_then(by_build_id).or_else(|| {
            let (name, checksum) = self.parse()?.gnu_debuglink().ok()??;
            let folder = self.path.parent()?;
            let in_system = Path::new(SYSTEM_DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?);
            let folders = [folder.to_owned(), folder.join(".debug"), in_system];
            let mut files = folders.iter().filter_map(|folder| Elf::open(&folder.join(path_from_bytes(name))));
            files.find(|file| match build_id {
                Some(_) => file.build_id() == build_id && file.path != self.path,
                None => crc32fast::hash(&file.bytes) == checksum,
            })
        })
    }

    /// Where `dwz` moved what several debug files have in common.
    pub fn supplement(&self) -> Option<Elf> {
        let (name, build_id) = self.parse()?.gnu_debugaltlink().ok()??;
        let build_id = hexadecimal(build_id);
        let named = Elf::open(&self.path.parent()?.join(path_from_bytes(name)));
        let named = named.filter(|file| file.build_id().as_ref() == Some(&build_id));
        named.or_else(|| by_build_id(&build_id)).or_else(|| from_server(&build_id))
    }
}

fn by_build_id(build_id: &str) -> Option<Elf> {
    let (folder, name) = build_id.split_at_checked(2)?;
    let file = Elf::open(Path::new(&format!("{SYSTEM_DEBUG_FOLDER}/.build-id/{folder}/{name}.debug")))?;
    (file.build_id()? == build_id).then_some(file)
}

/// Only the command asks: the layer must not bring a network library into the program.
pub fn from_server(build_id: &str) -> Option<Elf> {
    #[cfg(feature = "cli")]
    let path = crate::sys::debuginfod::fetch(build_id);
    #[cfg(not(feature = "cli"))]
    let path: Option<PathBuf> = None;
    Elf::open(&path?).filter(|file| file.build_id().as_deref() == Some(build_id))
}

/// The functions, or the variables, that have a size. One without could lend its name to a stripped neighbour.
#[derive(Default)]
pub struct SymbolTable {
    /// In the order of their addresses, each with its place in `names`.
    symbols: Vec<(Range<u64>, Range<usize>)>,
    names: String,
    /// By name; `None` if several symbols have it. Made when first needed.
    addresses: OnceCell<FxHashMap<Box<str>, Option<u64>>>,
}

impl SymbolTable {
    pub fn new(files: &[Elf], kind: SymbolKind) -> SymbolTable {
        let (mut symbols, mut names) = (Vec::new(), String::new());
        for file in files.iter().filter_map(Elf::parse) {
            for symbol in file.dynamic_symbols().chain(file.symbols()) {
                let is_wanted = symbol.kind() == kind && symbol.size() > 0 && !symbol.is_undefined();
                let Some(name) = is_wanted.then(|| symbol.name().ok()).flatten() else { continue };
                let addresses = symbol.address()..symbol.address().saturating_add(symbol.size());
                symbols.push((addresses, names.len()..names.len() + name.len()));
                names.push_str(name);
            }
        }
        symbols.sort_unstable_by_key(|(addresses, name)| (addresses.start, name.start));
        SymbolTable { symbols, names, addresses: OnceCell::new() }
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        let after = self.symbols.partition_point(|(addresses, _)| addresses.start <= address);
        let start = self.symbols[..after].last()?.0.start;
        // Of several names for one address, the exported one was seen first.
        let (addresses, name) = &self.symbols[self.symbols.partition_point(|(other, _)| other.start < start)];
        addresses.contains(&address).then(|| &self.names[name.clone()])
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        let index = || {
            let mut index = FxHashMap::default();
            for (addresses, name) in &self.symbols {
                let known = index.entry(self.names[name.clone()].into()).or_insert(Some(addresses.start));
                *known = known.filter(|&start| start == addresses.start);
            }
            index
        };
        *self.addresses.get_or_init(index).get(name)?
    }
}
