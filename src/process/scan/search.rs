//! One search for handles, breadth first, so that it ends soon if all of them are kept.

use super::blocks::{Block, Blocks, Owner};
use super::memory::{Memory, WORD};
use super::own_blocks::{MARK, MARK_WITHIN};
use super::{Moment, python_pools, roots};
use crate::sys::malloc::{self, Words};
use crate::sys::memory::{SMALLEST_PAGE as PAGE, mappings};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::ops::Range;

/// Larger blocks are mostly numbers, so they wait until the others are done.
const LARGE: usize = 256 << 10;
const LARGEST_DRIVER_ARENA: usize = 16 << 20;

#[derive(Default)]
pub struct Outcome {
    /// Each with the address of the global variable that leads to it.
    pub kept: FxHashMap<usize, Option<usize>>,
    /// Found only through memory that may be free.
    pub doubtful: FxHashSet<usize>,
    /// What was not found is not there.
    pub is_complete: bool,
}

/// A word that may be a pointer, and the global variable that leads to it.
#[derive(Clone, Copy)]
struct Lead {
    pointer: usize,
    variable: Option<usize>,
}

#[derive(Clone, Copy)]
enum Origin {
    /// The range is global variables.
    Itself,
    Through(Option<usize>),
}

struct Search {
    memory: Memory,
    blocks: Blocks,
    /// The handles that are still missing, by each form in which memory may have them.
    missing: FxHashMap<usize, usize>,
    /// A word outside it is neither one of those nor a pointer to a block.
    span: Range<usize>,
    /// What the drivers' objects start with. It tells those that are no longer in the graph.
    dispatch_tables: FxHashSet<usize>,
    leads: VecDeque<Lead>,
    large: Vec<(Range<usize>, Origin)>,
    /// The memory of unknown allocators, which waits for the end.
    doubtful: Vec<Range<usize>>,
    own_modules: Vec<Range<usize>>,
    other_modules: Vec<Range<usize>>,
    is_in_doubt: bool,
    has_python: bool,
    outcome: Outcome,
}

/// Looks for `handles`. `objects` has every OpenCL object that is alive.
pub fn run(handles: &[usize], objects: Vec<usize>, moment: Moment) -> Outcome {
    try_run(handles, objects, moment).unwrap_or_default()
}

fn try_run(handles: &[usize], objects: Vec<usize>, moment: Moment) -> Option<Outcome> {
    const SAMPLED_OBJECTS: usize = 256;
    let (mut memory, mappings) = (Memory::new()?, mappings()?);
    let roots = roots::find(&mut memory, &mappings, moment)?;
    let sample = objects.iter().step_by(objects.len() / SAMPLED_OBJECTS + 1);
    let dispatch_tables = sample.filter_map(|&object| memory.word(object)).filter(|&table| table >= PAGE).collect();
    let blocks = Blocks::new(&mappings, roots.excluded, objects, roots.has_python);
    let mut missing: FxHashMap<_, _> = handles.iter().map(|&handle| (handle, handle)).collect();
    if roots.has_python {
        missing.extend(handles.iter().map(|&handle| (python_pools::as_integer(handle), handle)));
    }
    let span =
        missing.keys().fold(blocks.span(), |span, &form| span.start.min(form)..span.end.max(form.saturating_add(1)));
    let mut search = Search {
        memory,
        blocks,
        missing,
        span,
        dispatch_tables,
        leads: VecDeque::new(),
        large: Vec::new(),
        doubtful: Vec::new(),
        own_modules: roots.own_modules,
        other_modules: roots.other_modules,
        is_in_doubt: false,
        has_python: roots.has_python,
        outcome: Outcome { is_complete: !roots.has_java, ..Outcome::default() },
    };
    for globals in roots.globals {
        search.read_soon(globals, Origin::Itself);
    }
    for locals in roots.locals {
        search.read_soon(locals, Origin::Through(None));
    }
    for register in roots.registers {
        search.consider(register, None);
    }
    if !search.missing.is_empty() {
        for block in roots.foreign_blocks {
            search.blocks.take(&mut search.memory, block);
        }
    }
    search.finish();
    // The last search settles what an earlier one could only have doubts about.
    if moment == Moment::ExitEnd && search.outcome.is_complete {
        search.is_in_doubt = true;
        search.large.extend(roots.doubtful.into_iter().map(|stack| (stack, Origin::Through(None))));
        for range in std::mem::take(&mut search.doubtful) {
            search.read_unless_drivers(range);
        }
        search.finish();
    }
    search.outcome.is_complete &= search.memory.bytes_left() > 0;
    Some(search.outcome)
}

impl Search {
    fn finish(&mut self) {
        while !self.missing.is_empty() && self.memory.bytes_left() > 0 {
            if let Some(lead) = self.leads.pop_front() {
                self.follow(lead);
            } else if let Some((range, origin)) = self.large.pop() {
                self.read(range, origin);
            } else {
                return;
            }
        }
    }

    fn follow(&mut self, Lead { pointer, variable }: Lead) {
        let Some(block) = self.blocks.take(&mut self.memory, pointer) else { return };
        if self.is_foreign(&block, pointer) {
            return;
        }
        match block.owner {
            Owner::Unknown if self.is_in_doubt => self.read_unless_drivers(block.range),
            Owner::Unknown => self.doubtful.push(block.range),
            // Every variable of an interpreter leads to all its objects.
            Owner::Python => self.read(block.range, Origin::Through(None)),
            _ => self.read_soon(block.range, Origin::Through(variable)),
        }
    }

    /// Whether the block is the layer's, the driver's, or nobody's.
    fn is_foreign(&mut self, block: &Block, pointer: usize) -> bool {
        let memory = &mut self.memory;
        let first_words = block.range.clone().step_by(WORD);
        let is_marked_or_free = match block.owner {
            Owner::Python | Owner::Unknown => return false,
            Owner::Malloc => {
                memory.word(block.range.start) == Some(MARK) || malloc::is_cached(memory, block.range.start)
            }
            Owner::MallocMapping => first_words.take(MARK_WITHIN).any(|address| memory.word(address) == Some(MARK)),
        };
        is_marked_or_free || memory.word(pointer).is_some_and(|first| self.dispatch_tables.contains(&first))
    }

    /// A stray word may lead into the arena of a driver's own allocator, and from there to all its objects. Such
    /// memory points to the driver's modules, and to none of the program's.
    fn read_unless_drivers(&mut self, range: Range<usize>) {
        let points_into = |modules: &[Range<usize>], word: usize| {
            modules.get(modules.partition_point(|module| module.end <= word)).is_some_and(|module| module.start <= word)
        };
        let modules = || self.own_modules.iter().chain(&self.other_modules);
        let lowest = modules().map(|module| module.start).min().unwrap_or(0);
        let highest = modules().map(|module| module.end).max().unwrap_or(0);
        let (mut names_own, mut names_other) = (false, false);
        for page in range.clone().step_by(PAGE).take_while(|_| range.len() <= LARGEST_DRIVER_ARENA) {
            let words = self.memory.words_from(page.next_multiple_of(WORD)).unwrap_or_default();
            for word in
                words.iter().map(|word| usize::from_ne_bytes(*word)).filter(|word| (lowest..highest).contains(word))
            {
                names_own |= points_into(&self.own_modules, word);
                names_other = names_other || points_into(&self.other_modules, word);
            }
            if names_own {
                break;
            }
        }
        if names_own || !names_other {
            self.read_soon(range, Origin::Through(None));
        }
    }

    fn read_soon(&mut self, range: Range<usize>, origin: Origin) {
        if range.len() > LARGE {
            self.large.push((range, origin));
        } else {
            self.read(range, origin);
        }
    }

    fn read(&mut self, range: Range<usize>, origin: Origin) {
        if range.len() > self.memory.bytes_left() {
            self.outcome.is_complete = false;
            return;
        }
        let (mut address, mut candidates) = (range.start.next_multiple_of(WORD), Vec::new());
        let mut previous = 0;
        while address + WORD <= range.end && !self.missing.is_empty() {
            let words = self.memory.words_from(address).unwrap_or_default();
            for (nth, word) in words[..words.len().min((range.end - address) / WORD)].iter().enumerate() {
                let word = usize::from_ne_bytes(*word);
                let digit = python_pools::single_digit(std::mem::replace(&mut previous, word), word);
                let is_handle =
                    |digit: &usize| self.has_python && self.span.contains(digit) && self.missing.contains_key(digit);
                let word = digit.filter(is_handle).unwrap_or(word);
                if self.span.contains(&word) {
                    candidates.push((address + nth * WORD, word));
                }
            }
            for (place, word) in candidates.drain(..) {
                let variable = match origin {
                    Origin::Itself => Some(place),
                    Origin::Through(variable) => variable,
                };
                self.consider(word, variable);
            }
            address = (address + 1).next_multiple_of(PAGE);
        }
    }

    fn consider(&mut self, word: usize, variable: Option<usize>) {
        if let Some(handle) = self.missing.remove(&word) {
            self.missing.remove(&handle);
            self.missing.remove(&python_pools::as_integer(handle));
            if self.is_in_doubt {
                self.outcome.doubtful.insert(handle);
            } else {
                self.outcome.kept.insert(handle, variable);
            }
        }
        if !self.blocks.may_have(word) {
            return;
        }
        if self.leads.try_reserve(1).is_ok() {
            self.leads.push_back(Lead { pointer: word, variable });
        } else {
            self.memory.give_up();
        }
    }
}
