//! Reads OpenCL C. The driver has compiled the program, so it is taken to be valid.

mod builtins;
mod declarations;
mod directives;
mod expressions;
mod macros;
mod operands;
mod options;
mod parser;
mod statements;
mod tokens;
mod types;

use super::{Budget, Kernels};
use directives::{Guesses, Outcome};
use parser::Parser;
use std::collections::hash_map::Entry;

/// Each `#if` on something that only the compiler knows, such as `cl_khr_fp64`, may double them.
const MOST_VARIANTS: usize = 64;

/// What holds for every variant of the program that the compiler may have seen.
pub fn read(text: &[u8], options: &[u8], budget: &Budget) -> Option<Kernels> {
    let mut lines = tokens::lines(&options::as_directives(&tokens::text(options))?)?;
    lines.extend(tokens::lines(&tokens::text(text))?);
    let (mut kernels, mut guesses, mut previous) = (Kernels::default(), Guesses::default(), None);
    for _ in 0..MOST_VARIANTS {
        if let Outcome::Compiles(variant) = directives::preprocess(&lines, &mut guesses, budget)?
            && previous.as_ref() != Some(&variant)
        {
            merge(&mut kernels, Parser::new(&variant, budget).kernels()?);
            previous = Some(variant);
        }
        if !guesses.advance() {
            return Some(kernels);
        }
    }
    None
}

/// A variant that lacks a kernel is not the one from which the application made it.
fn merge(kernels: &mut Kernels, variant: Kernels) {
    for (name, arguments) in variant {
        match kernels.entry(name) {
            Entry::Vacant(entry) => drop(entry.insert(arguments)),
            Entry::Occupied(mut entry) => {
                let both = entry.get().iter().zip(arguments).map(|(one, other)| one.either(other)).collect();
                entry.insert(both);
            }
        }
    }
}
