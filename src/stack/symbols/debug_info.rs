//! One module's DWARF, wherever its parts are.

use super::elf::{Elf, Reader, no_bytes};
use super::names::{Scopes, demangle};
use super::{Frame, normalise};
use crate::sys::file::path_from_bytes;
use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, SectionId, UnitRef};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct DebugInfo {
    pub units: Units,
    scopes: FxHashMap<UnitKey, Scopes>,
}

pub struct Units {
    context: Context<Reader>,
    /// The `.dwp` file beside the module.
    package: Option<DwarfPackage<Reader>>,
    folder: PathBuf,
}

/// Tells the units of one module apart, split ones too.
pub type UnitKey = (Option<gimli::DwoId>, gimli::UnitSectionOffset);

pub fn key_of(unit: UnitRef<Reader>) -> UnitKey {
    (unit.dwo_id, unit.header.offset())
}

fn sections(
    file: &Elf,
    name: impl Fn(SectionId) -> Option<&'static str>,
) -> impl FnMut(SectionId) -> gimli::Result<Reader> {
    // These are large and may need unpacking, and no lookup reads them.
    let unused = [SectionId::DebugLoc, SectionId::DebugLocLists, SectionId::DebugMacinfo, SectionId::DebugMacro];
    // A package's index has to fit all its sections, though.
    move |id| match name(id) {
        Some(name) if name.ends_with(".dwo") || !unused.contains(&id) => Ok(file.section(name)),
        _ => Ok(no_bytes()),
    }
}

impl DebugInfo {
    /// `file` has the DWARF of `module`, and may be the same.
    pub fn load(file: &Elf, module: &Elf) -> Option<DebugInfo> {
        let mut dwarf = Dwarf::load(sections(file, |id| Some(id.name()))).ok()?;
        if let Some(supplement) = file.supplement() {
            dwarf.load_sup(sections(&supplement, |id| Some(id.name()))).ok()?;
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let mut package = module.path.clone().into_os_string();
        package.push(".dwp");
        let package = Elf::open(Path::new(&package))
            .and_then(|file| DwarfPackage::load(sections(&file, SectionId::dwo_name), no_bytes()).ok());
        let units = Units { context: Context::from_dwarf(dwarf).ok()?, package, folder: module.path.parent()?.into() };
        Some(DebugInfo { units, scopes: FxHashMap::default() })
    }

    /// Functions, files and lines, inlined ones first.
    pub fn frames(&mut self, address: u64) -> Vec<Frame> {
        let units = &self.units;
        let Ok(mut found) = units.finish(units.context.find_frames(address)) else { return Vec::new() };
        let mut frames = Vec::new();
        while let Ok(Some(frame)) = found.next() {
            let function = frame.function.as_ref().and_then(|function| {
                let name = function.raw_name().ok()?;
                let mut qualified = || {
                    let unit =
                        units.at(address).filter(|_| !name.starts_with("_Z") && may_be_cpp(function.language))?;
                    let scopes = self.scopes.entry(key_of(unit)).or_insert_with(|| Scopes::new(unit));
                    scopes.qualified_name(unit, frame.dw_die_offset?)
                };
                qualified().or_else(|| Some(if name.starts_with('_') { demangle(&name) } else { name.to_string() }))
            });
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            let file = file.map(|file| normalise(Path::new(file)));
            frames.push(Frame { function, file, line: line.filter(|&line| line != 0), ..Frame::default() });
        }
        frames
    }
}

/// A split unit does not tell its language.
fn may_be_cpp(language: Option<gimli::DwLang>) -> bool {
    language.and_then(|language| language.static_string()).is_none_or(|name| name.contains("C_plus_plus"))
}

impl Units {
    pub fn at(&self, address: u64) -> Option<UnitRef<'_, Reader>> {
        self.finish(self.context.find_dwarf_and_unit(address))
    }

    fn finish<Lookup: LookupContinuation<Buf = Reader>>(&self, mut lookup: LookupResult<Lookup>) -> Lookup::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new))
                }
            }
        }
    }

    /// What `-gsplit-dwarf` put into a `.dwo` file.
    fn split_unit(&self, load: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let packaged = self.package.as_ref().and_then(|package| package.find_cu(load.dwo_id, &load.parent).ok()?);
        packaged.or_else(|| {
            let path = |bytes: &Reader| path_from_bytes(bytes.bytes()).to_owned();
            let name = path(load.path.as_ref()?);
            let as_built = load.comp_dir.as_ref().map(path).unwrap_or_default().join(&name);
            [as_built, self.folder.join(name.file_name()?)].iter().find_map(|path| {
                let mut dwarf = Dwarf::load(sections(&Elf::open(path)?, SectionId::dwo_name)).ok()?;
                dwarf.make_dwo(&load.parent);
                let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
                (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
            })
        })
    }
}
