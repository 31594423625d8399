//! The program's frees of host memory, which belong to no context.

use super::Graph;
use crate::graph::checks::{Hold, Op};
use std::ops::Range;

impl Graph {
    /// It takes no lock.
    #[inline]
    pub fn has_loans(&self) -> bool {
        !self.shared.checks.loans.is_empty()
    }

    /// It takes no lock, and seldom says so of a heap block that is not lent.
    #[inline]
    pub fn may_have_lent(&self, block: Range<usize>) -> bool {
        self.shared.checks.loans.may_start_in(block)
    }

    pub fn has_lent(&self, range: &Range<usize>) -> bool {
        self.all_contexts().any(|id| self.context(id).lock().checks.has_lent(range))
    }

    /// Each loan of the memory keeps a copy of `hold` until it ends.
    pub fn host_memory_freed(&self, op: &mut Op, range: &Range<usize>, hold: Option<&Hold>) {
        for id in self.all_contexts() {
            let context = &mut *self.context(id).lock();
            context.checks.host_memory_freed(&context.shadow, op, range, hold);
        }
    }
}
