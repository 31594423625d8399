//! From a pointer to the block that it points into. A region is divided when the first pointer leads there.

use super::memory::Memory;
use super::python_pools::Pool;
use crate::sys::malloc;
use crate::sys::memory::{Backing, Mapping, page_size};
use std::ops::Range;

/// After this much of a region that no known allocator explains, the rest is taken to be the same.
const MOST_UNEXPLAINED: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Malloc,
    /// A large block of `malloc`'s with a mapping of its own.
    MallocMapping,
    Python,
    /// Another allocator or none, so neither bounds nor free parts are known.
    Unknown,
}

pub struct Block {
    pub range: Range<usize>,
    pub owner: Owner,
}

/// It reaches to the next one's start.
#[derive(Clone, Copy)]
struct Part {
    start: usize,
    /// `None` if it is free, or has been taken.
    owner: Option<Owner>,
}

struct Region {
    range: Range<usize>,
    is_main_heap: bool,
    parts: Option<Vec<Part>>,
}

pub struct Blocks {
    regions: Vec<Region>,
    /// The addresses of OpenCL objects, sorted. Their blocks are the driver's.
    objects: Vec<usize>,
    has_python: bool,
}

impl Blocks {
    /// The private memory that no file backs, less the ranges in `excluded`.
    pub fn new(
        mappings: &[Mapping],
        mut excluded: Vec<Range<usize>>,
        mut objects: Vec<usize>,
        has_python: bool,
    ) -> Blocks {
        excluded.sort_unstable_by_key(|range| range.start);
        objects.sort_unstable();
        let mut blocks = Blocks { regions: Vec::new(), objects, has_python };
        let mut excluded = excluded.into_iter().peekable();
        for mapping in
            mappings.iter().filter(|mapping| mapping.is_readable && mapping.is_writable && mapping.is_private)
        {
            if !matches!(mapping.backing, Backing::Anonymous | Backing::Heap) {
                continue;
            }
            let (Range { mut start, end }, is_main_heap) = (mapping.range.clone(), mapping.backing == Backing::Heap);
            while let Some(hole) = excluded.peek().filter(|hole| hole.start < end).cloned() {
                blocks.add(start..hole.start, is_main_heap);
                start = start.max(hole.end);
                if hole.end > end {
                    break;
                }
                excluded.next();
            }
            blocks.add(start..end, is_main_heap);
        }
        blocks
    }

    fn add(&mut self, range: Range<usize>, is_main_heap: bool) {
        if range.is_empty() {
            return;
        }
        // Advice about huge pages splits a mapping in the middle of a block.
        match self.regions.last_mut() {
            Some(last) if last.range.end == range.start && last.is_main_heap == is_main_heap => {
                last.range.end = range.end
            }
            _ => self.regions.push(Region { range, is_main_heap, parts: None }),
        }
    }

    /// No pointer outside it leads to a block.
    pub fn span(&self) -> Range<usize> {
        let ends = self.regions.first().zip(self.regions.last());
        ends.map_or(0..0, |(first, last)| first.range.start..last.range.end)
    }

    /// False if [`Blocks::take`] would give nothing for certain. It divides no region.
    pub fn may_have(&self, pointer: usize) -> bool {
        let after = self.regions.partition_point(|region| region.range.start <= pointer);
        let Some(region) = self.regions[..after].last().filter(|region| pointer < region.range.end) else {
            return false;
        };
        region.parts.as_ref().is_none_or(|parts| {
            let after = parts.partition_point(|part| part.start <= pointer);
            parts[..after].last().is_some_and(|part| part.owner.is_some())
        })
    }

    /// The block in use that `pointer` points into, the first time that it is asked for.
    pub fn take(&mut self, memory: &mut Memory, pointer: usize) -> Option<Block> {
        let after = self.regions.partition_point(|region| region.range.start <= pointer);
        let region = self.regions[..after].last_mut().filter(|region| pointer < region.range.end)?;
        if region.parts.is_none() {
            region.parts = Some(divide(memory, region, self.has_python));
        }
        let parts = region.parts.as_mut()?;
        let after = parts.partition_point(|part| part.start <= pointer);
        let mut end = parts.get(after).map_or(region.range.end, |next| next.start);
        let part = parts[..after].last_mut()?;
        if part.owner == Some(Owner::Malloc) {
            // A reused block often has an old link to some header still in it.
            if pointer >= end - malloc::HEADER {
                return None;
            }
            end -= malloc::HEADER - malloc::OVERLAP;
        }
        let block = Block { range: part.start..end, owner: part.owner.take()? };
        let next_object = self.objects.get(self.objects.partition_point(|&object| object < block.range.start));
        let is_object = block.owner != Owner::Unknown && next_object.is_some_and(|&object| object < end);
        (!is_object).then_some(block)
    }
}

/// The parts of a region in the making. Nothing may be allocated meanwhile, as that would change the heap.
struct Parts {
    list: Vec<Part>,
    is_full: bool,
}

impl Parts {
    /// Returns whether there was room.
    fn push(&mut self, start: usize, owner: Option<Owner>) -> bool {
        let has_no_bounds = owner.is_none_or(|owner| owner == Owner::Unknown);
        if has_no_bounds && self.list.last().is_some_and(|last| last.owner == owner) {
            return true;
        }
        self.is_full |= self.list.len() == self.list.capacity();
        if !self.is_full {
            self.list.push(Part { start, owner });
        }
        !self.is_full
    }

    /// Returns where it got to. The last block may reach up to `grown_to`.
    fn add_heap(&mut self, memory: &mut Memory, heap: Range<usize>, grown_to: usize) -> usize {
        let end = malloc::walk_heap(memory, heap.start..heap.end.max(grown_to), |start, is_used| {
            start < heap.end && self.push(start, is_used.then_some(Owner::Malloc))
        });
        if end + 2 * malloc::HEADER < heap.end {
            self.push(end + malloc::HEADER, Some(Owner::Unknown));
        }
        heap.end
    }

    /// Adds what a known allocator has from the page `start` on, and returns its end.
    fn add_known(&mut self, memory: &mut Memory, rest: Range<usize>, has_python: bool) -> Option<usize> {
        let start = rest.start;
        if let Some(heap) = malloc::thread_heap(memory, start).filter(|heap| heap.end <= rest.end) {
            self.push(start, None);
            return Some(self.add_heap(memory, heap, 0));
        }
        if let Some(end) = malloc::mapped_block_end(memory, start, page_size()).filter(|&end| end <= rest.end) {
            self.push(start, Some(Owner::MallocMapping));
            return Some(end);
        }
        let pool = Pool::at(memory, start).filter(|pool| has_python && pool.end <= rest.end)?;
        self.push(start, None);
        for (start, is_used) in pool.blocks(memory) {
            self.push(start, is_used.then_some(Owner::Python));
        }
        Some(pool.end)
    }
}

fn divide(memory: &mut Memory, region: &Region, has_python: bool) -> Vec<Part> {
    const MOST_PARTS: usize = 1 << 24;
    let (Range { start, end }, page) = (region.range.clone(), page_size());
    let mut parts = Parts { list: Vec::new(), is_full: false };
    // Only the pages that get used take memory.
    let _ = parts.list.try_reserve_exact(MOST_PARTS.min((end - start) / 16 + 2));
    memory.forget();
    if region.is_main_heap {
        // Our own allocations may have moved its end since the mappings were read.
        parts.add_heap(memory, start..end, malloc::main_heap_end());
    } else {
        let (mut at, mut unexplained) = (start, 0);
        while at < end && unexplained < MOST_UNEXPLAINED {
            if let Some(known_end) = parts.add_known(memory, at..end, has_python) {
                at = known_end.next_multiple_of(page);
            } else {
                parts.push(at, Some(Owner::Unknown));
                (at, unexplained) = ((at + 1).next_multiple_of(page), unexplained + page);
            }
        }
    }
    if parts.is_full {
        memory.give_up();
    }
    parts.list
}
