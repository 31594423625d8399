//! Finds the frames that tail calls took off the stack.
//!
//! A function that ends in a call jumps there, and leaves no frame. If its caller's call site names it, and only
//! one chain of jumps leads from it to what the stack shows next, that chain is what ran.

use super::call_sites::{CallSites, Function, Target, external_symbol};
use super::debug_info::{UnitKey, Units, key_of};
use super::elf::{Reader, SymbolTable};
use gimli::UnitRef;
use rustc_hash::FxHashMap;

/// A search gives up after looking at so many calls. This also ends a cycle.
const MOST_STEPS: usize = 64;

/// What the stack shows next.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal<'a> {
    /// The OpenCL function of this name.
    Call(&'a str),
    /// The function with this address in it.
    Code(u64),
}

pub struct Search<'a> {
    pub units: &'a Units,
    pub symbols: &'a SymbolTable,
    pub call_sites: &'a mut FxHashMap<UnitKey, CallSites>,
    pub goal: Goal<'a>,
}

/// The jumps on the way to the goal, or to code that may have led there.
struct Chain {
    jumps: Vec<u64>,
    is_certain: bool,
}

impl<'a> Search<'a> {
    /// An address inside each jump that surely ran after the call before `return_address`, outermost first.
    pub fn jumps(&mut self, return_address: u64) -> Option<Vec<u64>> {
        let unit = self.units.at(return_address.checked_sub(1)?)?;
        let first = *self.sites(unit).calls.get(&return_address)?;
        let (mut pending, mut chains) = (vec![(unit, first, Vec::new())], Vec::new());
        for _ in 0..MOST_STEPS {
            let Some((unit, target, jumps)) = pending.pop() else { return self.common_start(chains) };
            let symbol = external_symbol(unit, target);
            if symbol.as_deref().is_some_and(|symbol| self.goal == Goal::Call(symbol)) {
                chains.push(Chain { jumps, is_certain: true });
                continue;
            }
            match self.function(unit, target, symbol.as_deref()) {
                Some((_, function)) if matches!(self.goal, Goal::Code(address) if contains(&function, address)) => {
                    chains.push(Chain { jumps, is_certain: true });
                }
                Some((unit, function)) => {
                    let longer = |(jump, target)| (unit, target, [&jumps[..], &[jump]].concat());
                    pending.extend(function.tail_calls.into_iter().map(longer));
                }
                None if symbol.as_deref().is_some_and(leads_nowhere) => {}
                None => chains.push(Chain { jumps, is_certain: false }),
            }
        }
        None
    }

    fn common_start(&self, chains: Vec<Chain>) -> Option<Vec<u64>> {
        // OpenCL is often called through pointers. Between two frames, a gap may have other causes than a jump.
        if matches!(self.goal, Goal::Code(_)) && !chains.iter().any(|chain| chain.is_certain) {
            return None;
        }
        let shared =
            |a: Vec<u64>, b: Vec<u64>| a.into_iter().zip(b).map_while(|(a, b)| (a == b).then_some(a)).collect();
        chains.into_iter().map(|chain| chain.jumps).reduce(shared)
    }

    fn sites(&mut self, unit: UnitRef<Reader>) -> &CallSites {
        self.call_sites.entry(key_of(unit)).or_insert_with(|| CallSites::new(unit).unwrap_or_default())
    }

    /// The code of `target`, if it is in this module and has debug information.
    fn function(
        &mut self,
        unit: UnitRef<'a, Reader>,
        target: Target,
        symbol: Option<&str>,
    ) -> Option<(UnitRef<'a, Reader>, Function)> {
        if let Target::Here(offset) = target {
            let sites = self.sites(unit);
            let instance = sites.instances.get(&offset).copied().flatten().filter(|_| symbol.is_none());
            if let Some(function) = sites.functions.get(&instance.unwrap_or(offset)) {
                return Some((unit, function.clone()));
            }
        }
        let address = self.symbols.address_of(symbol?)?;
        let unit = self.units.at(address)?;
        let function = self.sites(unit).functions.values().find(|function| contains(function, address))?;
        Some((unit, function.clone()))
    }
}

fn contains(function: &Function, address: u64) -> bool {
    function.code.iter().any(|range| range.contains(&address))
}

/// Another OpenCL function, or one of those that clean-up code often ends in.
fn leads_nowhere(symbol: &str) -> bool {
    let is_opencl =
        symbol.strip_prefix("cl").is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_uppercase()));
    is_opencl || symbol == "free" || symbol.starts_with("_ZdlPv") || symbol.starts_with("_ZdaPv")
}
