//! What a kernel does with the memory behind each argument, read from the program's OpenCL C or SPIR-V.
//!
//! `source` and `spirv` turn a kernel, with its calls inlined, into the steps of `body`. `pointers` then finds
//! which arguments each access may reach, `conditions` whether a launch is sure to make it, and `verdict` adds
//! them up. Whatever is not understood, or is past a limit, ends as [`Access::Unknown`], so `None` in this
//! module means "cannot tell".

#![forbid(unsafe_code)]

mod body;
mod conditions;
mod pointers;
mod source;
mod spirv;
#[cfg(test)]
mod tests;
mod verdict;

use rustc_hash::FxHashMap;
use std::cell::Cell;

const MOST_BYTES: usize = 8 << 20;
/// Tokens and instructions that are visited for one program. Macros and inlining can multiply its size.
const MOST_WORK: usize = 8_000_000;
/// Of brackets, statements, macro arguments and calls together.
const MOST_NESTING: usize = 256;
/// Ample for `MOST_NESTING`. The application's thread may have less.
const STACK_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub enum Code<'a> {
    /// `CL_PROGRAM_SOURCE` and `CL_PROGRAM_BUILD_OPTIONS`.
    Source { text: &'a [u8], options: &'a [u8] },
    /// `CL_PROGRAM_IL`.
    SpirV(&'a [u8]),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    Unused,
    /// It never writes, and other arguments may decide whether it reads.
    MayRead,
    Reads,
    /// It uses atomic functions, and writes in no other way.
    Atomics,
    /// It has a plain write that no other argument can switch off.
    Writes,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Index {
    /// Every access is to `p[get_global_id(0)]`, so a launch touches nothing outside its range of elements.
    GlobalId {
        element_bytes: u32,
        /// Every work-item makes that access, so it touches the whole range too.
        is_unconditional: bool,
    },
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Argument {
    pub access: Access,
    pub index: Index,
    /// Without a global offset, the first work-item makes that access to the first element.
    pub starts_at_zero: bool,
    /// Of its atomic functions one writes, and no other argument can switch that off.
    pub surely_updates: bool,
    /// It is certainly no object. Only source code tells.
    pub is_number: bool,
}

impl Argument {
    pub fn surely_writes(&self) -> bool {
        self.access == Access::Writes || self.access == Access::Atomics && self.surely_updates
    }

    /// Whether a launch may well work on one tile of the buffer, and leave its start to others.
    pub fn may_be_tile(&self, has_global_offset: bool) -> bool {
        has_global_offset || !self.starts_at_zero
    }

    /// What holds whichever of two variants of a kernel the driver compiled.
    fn either(self, other: Argument) -> Argument {
        let never_writes = |access| matches!(access, Access::Unused | Access::MayRead | Access::Reads);
        let access = match (self.access, other.access) {
            (one, other) if one == other => one,
            (one, other) if never_writes(one) && never_writes(other) => Access::MayRead,
            _ => return Argument::default(),
        };
        let index = if self.index == other.index { self.index } else { Index::Other };
        Argument {
            access,
            index,
            starts_at_zero: self.starts_at_zero && other.starts_at_zero,
            surely_updates: self.surely_updates && other.surely_updates,
            is_number: self.is_number && other.is_number,
        }
    }
}

/// The arguments of each kernel. One that could not be read has none.
type Kernels = FxHashMap<String, Vec<Argument>>;

#[derive(Default)]
pub struct Program {
    kernels: Kernels,
}

impl Program {
    /// Reads every kernel, and keeps only the answers.
    pub fn read(code: Code) -> Program {
        let budget = Budget { work: Cell::new(MOST_WORK), nesting: Cell::new(0) };
        let kernels = stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || match code {
            Code::Source { text, options } if text.len() + options.len() <= MOST_BYTES => {
                source::read(text, options, &budget)
            }
            Code::SpirV(bytes) if bytes.len() <= MOST_BYTES => spirv::read(bytes, &budget),
            _ => None,
        });
        Program { kernels: kernels.unwrap_or_default() }
    }

    /// The answer means something only for a buffer, an image or a pointer.
    pub fn argument(&self, kernel: &str, index: usize) -> Argument {
        self.kernels.get(kernel).and_then(|arguments| arguments.get(index)).copied().unwrap_or_default()
    }
}

/// Bounds the time, the memory and the stack that a program can cost.
struct Budget {
    work: Cell<usize>,
    nesting: Cell<usize>,
}

/// One level of recursion, until it is dropped.
struct Level<'a>(&'a Budget);

impl Budget {
    fn spend(&self, work: usize) -> Option<()> {
        let left = self.work.get().checked_sub(work);
        self.work.set(left.unwrap_or(0));
        left.map(drop)
    }

    fn descend(&self) -> Option<Level<'_>> {
        (self.nesting.get() < MOST_NESTING).then(|| {
            self.nesting.set(self.nesting.get() + 1);
            Level(self)
        })
    }
}

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.nesting.set(self.0.nesting.get() - 1);
    }
}
