//! The calls that one unit's functions make, from DWARF's call-site entries.

use super::elf::Reader;
use super::names::{MOST_LINKS, text};
use gimli::{AttributeValue, DebuggingInformationEntry, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// What a call site calls, before it is looked up.
#[derive(Clone, Copy)]
pub enum Target {
    Here(UnitOffset),
    /// An entry of another unit, as after link-time optimisation.
    Elsewhere(gimli::DebugInfoOffset),
    Pointer,
}

#[derive(Clone)]
pub struct Function {
    pub code: Vec<Range<u64>>,
    /// Each with an address inside its jump.
    pub tail_calls: Vec<(u64, Target)>,
}

#[derive(Default)]
pub struct CallSites {
    /// By return address.
    pub calls: FxHashMap<u64, Target>,
    /// Those that have code.
    pub functions: FxHashMap<UnitOffset, Function>,
    /// The function that was made from an inlinable one; `None` if there are several.
    pub instances: FxHashMap<UnitOffset, Option<UnitOffset>>,
}

impl CallSites {
    pub fn new(unit: UnitRef<Reader>) -> gimli::Result<CallSites> {
        let (mut sites, mut entries) = (CallSites::default(), unit.entries_raw(None)?);
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            open.truncate(open.partition_point(|&(outer, _)| outer < depth));
            match abbreviation.tag() {
                gimli::DW_TAG_subprogram => {
                    let is_range = |name| name == gimli::DW_AT_low_pc || name == gimli::DW_AT_ranges;
                    if abbreviation.attributes().iter().any(|attribute| is_range(attribute.name())) {
                        sites.add_function(unit, &unit.entry(offset)?)?;
                    }
                    open.push((depth, offset));
                }
                gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site => {
                    sites.add_call(unit, &unit.entry(offset)?, open.last().map(|&(_, function)| function));
                }
                _ => {}
            }
        }
        Ok(sites)
    }

    fn add_function(&mut self, unit: UnitRef<Reader>, entry: &DebuggingInformationEntry<Reader>) -> gimli::Result<()> {
        let (mut code, mut ranges) = (Vec::new(), unit.die_ranges(entry)?);
        while let Some(range) = ranges.next()? {
            // The linker leaves a function that it dropped at address 0.
            code.extend((range.begin != 0).then_some(range.begin..range.end));
        }
        if !code.is_empty() {
            self.functions.insert(entry.offset(), Function { code, tail_calls: Vec::new() });
            if let Some(AttributeValue::UnitRef(origin)) = entry.attr_value(gimli::DW_AT_abstract_origin) {
                self.instances.entry(origin).and_modify(|only| *only = None).or_insert(Some(entry.offset()));
            }
        }
        Ok(())
    }

    fn add_call(
        &mut self,
        unit: UnitRef<Reader>,
        entry: &DebuggingInformationEntry<Reader>,
        caller: Option<UnitOffset>,
    ) {
        let Some(caller) = caller.and_then(|caller| self.functions.get_mut(&caller)) else { return };
        // Each attribute has a DWARF 5 name and an older GNU one.
        let either = |new, old| entry.attr_value(new).or_else(|| entry.attr_value(old));
        let address = |value: Option<_>| unit.attr_address(value?).ok()?;
        let target = target(either(gimli::DW_AT_call_origin, gimli::DW_AT_abstract_origin));
        let after = address(either(gimli::DW_AT_call_return_pc, gimli::DW_AT_low_pc));
        if either(gimli::DW_AT_call_tail_call, gimli::DW_AT_GNU_tail_call).is_some() {
            let inside = address(entry.attr_value(gimli::DW_AT_call_pc)).or_else(|| after?.checked_sub(1));
            caller.tail_calls.extend(inside.map(|inside| (inside, target)));
        } else {
            self.calls.extend(after.map(|after| (after, target)));
        }
    }
}

fn target(value: Option<AttributeValue<Reader>>) -> Target {
    match value {
        Some(AttributeValue::UnitRef(offset)) => Target::Here(offset),
        Some(AttributeValue::DebugInfoRef(offset)) => Target::Elsewhere(offset),
        _ => Target::Pointer,
    }
}

/// The symbol by which the linker knows a function, unless it is private to its unit.
pub fn external_symbol(unit: UnitRef<Reader>, mut next: Target) -> Option<String> {
    let (mut other_unit, mut mangled, mut name, mut is_external) = (None, None, None, false);
    for _ in 0..MOST_LINKS {
        let offset = match next {
            Target::Here(offset) => offset,
            Target::Elsewhere(offset) => {
                let mut headers = unit.dwarf.units();
                let mut headers = std::iter::from_fn(|| headers.next().ok()?);
                let (offset, header) = headers.find_map(|header| Some((offset.to_unit_offset(&header)?, header)))?;
                other_unit = Some(unit.dwarf.unit(header).ok()?);
                offset
            }
            Target::Pointer => break,
        };
        let unit = other_unit.as_ref().map_or(unit, |other| other.unit_ref(unit.dwarf));
        let entry = unit.entry(offset).ok()?;
        let string = |attribute| text(unit, entry.attr_value(attribute)?);
        mangled = mangled.or_else(|| string(gimli::DW_AT_linkage_name));
        name = name.or_else(|| string(gimli::DW_AT_name));
        is_external |= entry.attr_value(gimli::DW_AT_external).is_some();
        next = target(entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification)));
    }
    mangled.or(name).filter(|_| is_external)
}
