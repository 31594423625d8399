//! Whether two uses of one storage, with no order between them, are a race, and how sure that is.

use super::uses::{Place, User};
use crate::graph::store::Span;
use crate::kernel_access::{Access, Argument, Index};
use std::ops::Range;

/// One command's part in a suspected race.
#[derive(Clone, Copy)]
pub struct Side {
    pub user: User,
    pub effect: Argument,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Certainty {
    /// What a kernel does cannot be told.
    UnknownAccess,
    /// The two may be tiles that do not meet.
    UnknownBytes,
    /// It rests on a reading of a kernel's code, or on its flags.
    Likely,
    Certain,
}

pub struct Conflict {
    pub certainty: Certainty,
    /// The first bytes that both touch, or may.
    pub bytes: Range<usize>,
}

pub fn may_conflict(a: Access, b: Access) -> bool {
    use Access::{Atomics, MayRead, Reads, Unused};
    !matches!((a, b), (Unused, _) | (_, Unused) | (Reads | MayRead, Reads | MayRead) | (Atomics, Atomics))
}

impl Side {
    /// The size of an element, if each work-item keeps to the one of its id.
    fn element(&self) -> Option<usize> {
        match self.effect.index {
            Index::GlobalId { element_bytes, .. } if self.place.items.count > 0 => Some(element_bytes as usize),
            _ => None,
        }
    }

    /// It touches no other bytes.
    #[inline]
    pub fn at_most(&self) -> Span {
        let Place { span, items, .. } = self.place;
        let Some(element) = self.element() else { return span };
        let skipped = items.first.saturating_mul(element).min(span.width);
        Span::flat(span.start.saturating_add(skipped), items.count.saturating_mul(element).min(span.width - skipped))
    }

    /// It touches all of these.
    fn at_least(&self) -> Option<Span> {
        let (span, items) = (self.at_most(), self.place.items);
        let touches_all = matches!(self.effect.index, Index::GlobalId { is_unconditional: true, .. });
        if self.place.is_exact || touches_all && items.count > 0 {
            return Some(span);
        }
        // `at_most` has allowed for the offset of an element.
        let has_offset = items.has_other_offsets || items.first != 0 && self.element().is_none();
        (items.count > 0 && !self.effect.may_be_tile(has_offset)).then(|| Span::flat(span.start, span.width.min(1)))
    }

    fn covers(&self, other: &Side) -> bool {
        self.at_least().is_some_and(|span| span.covers(&other.at_most().hull()))
    }

    fn is_kernel(&self) -> bool {
        matches!(self.user, User::Kernel(..))
    }
}

pub fn judge(a: &Side, b: &Side) -> Option<Conflict> {
    let bytes = a.at_most().first_common(&b.at_most()).filter(|_| may_conflict(a.effect.access, b.effect.access))?;
    let has = |access| a.effect.access == access || b.effect.access == access;
    // A kernel that only reads may do so atomically.
    let may_be_atomic = a.is_kernel() && b.is_kernel() && has(Access::Atomics) && has(Access::Reads);
    let may_only_read = !a.effect.surely_writes() && !b.effect.surely_writes();
    let surely_meet = a.at_least().zip(b.at_least()).is_some_and(|(a, b)| a.first_common(&b).is_some());
    let certainty = if has(Access::Unknown) || has(Access::MayRead) || may_be_atomic || may_only_read {
        Certainty::UnknownAccess
    } else if a.place.is_exact && b.place.is_exact {
        Certainty::Certain
    } else if surely_meet || a.covers(b) || b.covers(a) {
        Certainty::Likely
    } else {
        Certainty::UnknownBytes
    };
    Some(Conflict { certainty, bytes })
}
