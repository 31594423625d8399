//! The process's memory, read through a cache of pages and within a budget.

use crate::sys::malloc::Words;
use crate::sys::memory::{self, SMALLEST_PAGE as PAGE};
use std::time::{Duration, Instant};

pub const WORD: usize = size_of::<usize>();
const CACHED_PAGES: usize = 1024;
/// One search reads no more. Unlike a time limit, this gives the same verdict on every run.
const MOST_BYTES: usize = 1 << 30;
/// It holds only for a search that has to wait for swap, so that a busy machine gives the same verdict too.
const MOST_TIME: Duration = Duration::from_secs(10);
/// So many pages may come from disk without that, as those of libraries do.
const USUAL_DISK_READS: u64 = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Empty,
    Has(usize),
    Unreadable(usize),
}

pub struct Memory {
    lines: Vec<Line>,
    bytes: Vec<u8>,
    budget: usize,
    deadline: Instant,
    earlier_disk_reads: u64,
}

impl Memory {
    /// `None` if there is no room for the cache.
    pub fn new() -> Option<Memory> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(CACHED_PAGES * PAGE).ok()?;
        Some(Memory {
            lines: Vec::new(),
            bytes,
            budget: MOST_BYTES,
            deadline: Instant::now() + MOST_TIME,
            earlier_disk_reads: memory::pages_from_disk(),
        })
    }

    pub fn bytes_left(&self) -> usize {
        self.budget
    }

    /// Makes all further reads fail, so that the search ends as incomplete.
    pub fn give_up(&mut self) {
        self.budget = 0;
    }

    /// For before a walk that needs the memory of one moment: our own allocations change the heap.
    pub fn forget(&mut self) {
        self.lines.fill(Line::Empty);
    }

    /// The words from the aligned `address` to the end of its page.
    pub fn words_from(&mut self, address: usize) -> Option<&[[u8; WORD]]> {
        let page = address / PAGE;
        let line = self.line_for(page);
        if self.lines[line] != Line::Has(page) && self.lines[line] != Line::Unreadable(page) {
            self.lines[line] = self.fill(line, page)?;
        }
        let bytes = &self.bytes[line * PAGE + address % PAGE..(line + 1) * PAGE];
        (self.lines[line] == Line::Has(page)).then_some(bytes.as_chunks().0)
    }

    /// The cache starts small, as most searches end in the program's first variables.
    fn line_for(&mut self, page: usize) -> usize {
        let wanted = if MOST_BYTES - self.budget < 256 * PAGE { 16 } else { CACHED_PAGES };
        if self.lines.len() != wanted {
            self.lines.resize(wanted, Line::Empty);
            self.bytes.resize(wanted * PAGE, 0);
        }
        page % wanted
    }

    fn fill(&mut self, line: usize, page: usize) -> Option<Line> {
        self.budget = self.budget.checked_sub(PAGE)?;
        let (start, end) = (page * PAGE, (page * PAGE).checked_add(PAGE)?);
        let read = memory::read_into(std::slice::from_ref(&(start..end)), &mut self.bytes[line * PAGE..][..PAGE]);
        let is_swapping = || memory::pages_from_disk().saturating_sub(self.earlier_disk_reads) > USUAL_DISK_READS;
        if read.is_err() || Instant::now() > self.deadline && is_swapping() {
            self.give_up();
        }
        Some(if read.ok() == Some(PAGE) { Line::Has(page) } else { Line::Unreadable(page) })
    }
}

impl Words for Memory {
    fn word(&mut self, address: usize) -> Option<usize> {
        if !address.is_multiple_of(WORD) {
            return None;
        }
        self.words_from(address)?.first().copied().map(usize::from_ne_bytes)
    }
}
