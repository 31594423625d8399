//! The slots of a domain's objects.

use super::Handle;
use super::domain::DomainId;
use super::index::{GOLDEN, Index};
use super::object::{Id, Object, Slot, flag};
use super::validity::Class;
use crate::prefetch::prefetch;
use std::ops::{Deref, DerefMut};

const MOST_HINTS: usize = 1 << 13;

#[derive(Default)]
pub struct Objects {
    slots: Vec<Object>,
    /// By the hash of a handle, the slot that last had one with this hash. That is cheaper than the index.
    hints: Box<[Slot]>,
    /// Cuts a hash to the length of `hints`.
    hint_shift: u32,
}

impl Deref for Objects {
    type Target = [Object];

    #[inline(always)]
    fn deref(&self) -> &[Object] {
        &self.slots
    }
}

impl DerefMut for Objects {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Object] {
        &mut self.slots
    }
}

impl Objects {
    #[cold]
    #[inline(never)]
    pub fn grow(&mut self) -> Slot {
        self.slots.push(Object::default());
        let hints = (self.slots.len() * 4).next_power_of_two().min(MOST_HINTS);
        if hints > self.hints.len() {
            (self.hints, self.hint_shift) = (vec![0; hints].into(), u64::BITS - hints.ilog2());
        }
        (self.slots.len() - 1) as Slot
    }

    #[inline(always)]
    pub fn resolve(&self, id: Id) -> Option<&Object> {
        self.get(id.slot as usize).filter(|object| object.generation == id.generation && id.generation != 0)
    }

    /// `slot` may be out of date.
    #[inline(always)]
    pub fn prefetch(&self, slot: Slot) {
        let object = self.slots.as_ptr().wrapping_add(slot as usize);
        prefetch(object);
        prefetch(object.wrapping_add(1).wrapping_byte_sub(1));
    }

    #[inline(always)]
    fn hash(&self, handle: Handle) -> usize {
        ((handle as u64).wrapping_mul(GOLDEN) >> self.hint_shift) as usize
    }

    #[inline(always)]
    pub fn hint(&mut self, handle: Handle, slot: Slot) {
        if let Some(hint) = self.hints.get_mut(self.hash(handle)) {
            *hint = slot;
        }
    }

    /// The slot of a counted object that the application owns, if a hint leads to it.
    #[inline(always)]
    pub fn recall(&self, handle: Handle, class: Class) -> Option<Slot> {
        self.hints.get(self.hash(handle)).copied().filter(|&slot| self.has_owned(slot, handle, class))
    }

    /// As `recall`, but it finds every such object of these, which are those of `domain`.
    #[inline(always)]
    pub fn find_owned(&mut self, handle: Handle, class: Class, index: &Index, domain: DomainId) -> Option<Slot> {
        self.recall(handle, class).or_else(|| self.look_up(handle, class, index, domain))
    }

    #[cold]
    #[inline(never)]
    fn look_up(&mut self, handle: Handle, class: Class, index: &Index, domain: DomainId) -> Option<Slot> {
        self.confirm(handle, class, index.get(handle).filter(|entry| entry.domain() == domain)?.slot())
    }

    /// As `recall`, for the slot that the index gave.
    #[inline(always)]
    pub fn confirm(&mut self, handle: Handle, class: Class, slot: Slot) -> Option<Slot> {
        self.has_owned(slot, handle, class).then(|| self.hint(handle, slot))?;
        Some(slot)
    }

    #[inline(always)]
    fn has_owned(&self, slot: Slot, handle: Handle, class: Class) -> bool {
        self.get(slot as usize).is_some_and(|object| {
            object.handle == handle
                && object.refs > 0
                && !object.has(flag::UNCOUNTED | flag::SUPERSEDED)
                && class.admits(object.kind)
        })
    }
}
