//! Functions' names as their authors would write them.

use super::elf::Reader;
use gimli::{AttributeValue, Reader as _, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

/// More links from one entry to another than any compiler makes. It ends a cycle in a damaged file.
pub const MOST_LINKS: usize = 32;

/// Without parameters, return type, symbol version, or a suffix such as `.constprop.0`.
pub fn demangle(symbol: &str) -> String {
    // Old Rust names are valid C++ names too, and end in a hash.
    let is_rust = symbol.starts_with("_R") || symbol.contains("17h");
    if let Some(name) = is_rust.then(|| rustc_demangle::try_demangle(symbol).ok()).flatten() {
        return format!("{name:#}");
    }
    let plain = symbol.split(['.', '@']).next().filter(|plain| !plain.is_empty()).unwrap_or(symbol);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = plain.starts_with("_Z").then(|| cpp_demangle::Symbol::new(plain).ok()).flatten();
    parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()).unwrap_or_else(|| plain.to_owned())
}

pub fn text(unit: UnitRef<Reader>, value: AttributeValue<Reader>) -> Option<String> {
    Some(unit.attr_string(value).ok()?.to_string_lossy().ok()?.into_owned())
}

/// The namespace, class or function around each such entry of one unit. It qualifies the names that GCC does not
/// mangle: those of static functions, lambdas, and all in an anonymous namespace.
pub struct Scopes {
    parents: FxHashMap<UnitOffset, UnitOffset>,
}

impl Scopes {
    pub fn new(unit: UnitRef<Reader>) -> Scopes {
        use gimli::{DW_TAG_class_type, DW_TAG_namespace, DW_TAG_structure_type, DW_TAG_subprogram, DW_TAG_union_type};
        let scopes = [DW_TAG_namespace, DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type, DW_TAG_subprogram];
        let mut parents = FxHashMap::default();
        let mut scan = || {
            let (mut entries, mut open) = (unit.entries_raw(None).ok()?, Vec::new());
            while !entries.is_empty() {
                let (depth, offset) = (entries.next_depth(), entries.next_offset());
                let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
                entries.skip_attributes(abbreviation.attributes()).ok()?;
                open.truncate(open.partition_point(|&(outer, _)| outer < depth));
                if scopes.contains(&abbreviation.tag()) {
                    parents.extend(open.last().map(|&(_, parent)| (offset, parent)));
                    open.push((depth, offset));
                }
            }
            Some(())
        };
        scan();
        Scopes { parents }
    }

    /// `None` if the entry's declaration is in another unit.
    pub fn qualified_name(&self, unit: UnitRef<Reader>, mut offset: UnitOffset) -> Option<String> {
        let mut parts = Vec::new();
        for _ in 0..MOST_LINKS {
            let entry = unit.entry(offset).ok()?;
            if let Some(mangled) =
                entry.attr_value(gimli::DW_AT_linkage_name).filter(|_| entry.tag() == gimli::DW_TAG_subprogram)
            {
                parts.push(demangle(&text(unit, mangled)?));
                break;
            }
            match entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification)) {
                Some(AttributeValue::UnitRef(declaration)) => offset = declaration,
                Some(_) => return None,
                None => {
                    let is_namespace = entry.tag() == gimli::DW_TAG_namespace;
                    let unnamed = if is_namespace { "(anonymous namespace)" } else { "{unnamed}" };
                    let name = entry.attr_value(gimli::DW_AT_name).and_then(|name| text(unit, name));
                    parts.push(name.unwrap_or_else(|| unnamed.to_owned()));
                    let Some(&parent) = self.parents.get(&offset) else { break };
                    offset = parent;
                }
            }
        }
        parts.reverse();
        Some(parts.join("::")).filter(|name| !name.is_empty())
    }
}
