//! From a handle, a pointer or a device address to an object of this store.

use super::index::GOLDEN;
use super::{Access, Flags, Handle, Location, Object, ObjectId, Region, Slot, Store};
use crate::rules::Kind;
use std::cell::Cell;
use std::ops::Range;

const MOST_HINTS: usize = 1 << 15;

/// A cache in front of the index: by the hash of a handle, the slot that had it last. The object there decides.
#[derive(Default)]
pub struct Hints {
    places: Box<[Cell<Slot>]>,
    /// Cuts a hash to the length of `places`.
    shift: u32,
}

impl Hints {
    pub fn grow_for(&mut self, objects: usize) {
        let len = (objects * 16).next_power_of_two().min(MOST_HINTS);
        if len > self.places.len() {
            *self = Hints { places: vec![Cell::new(Slot::new(1)); len].into(), shift: u32::BITS - len.ilog2() };
        }
    }

    fn place(&self, handle: Handle) -> Option<&Cell<Slot>> {
        self.places.get(((handle as u32).wrapping_mul((GOLDEN >> 32) as u32) >> self.shift) as usize)
    }

    pub fn set(&self, handle: Handle, slot: Slot) {
        if let Some(place) = self.place(handle) {
            place.set(slot);
        }
    }
}

impl Store {
    pub(super) fn location(&self, slot: Slot) -> Location {
        Location::new(self.id, slot, self[slot].kind)
    }

    /// The slot at `location`, if that is in this store and still has `handle`.
    #[inline]
    pub fn at(&self, handle: Handle, location: Location) -> Option<Slot> {
        let object = self.objects.get(location.index())?;
        if location.context() == self.id && object.handle == handle { location.slot() } else { None }
    }

    /// Finds most counted objects that the application owns. The address of any other may have gone to another context.
    #[inline(always)]
    pub fn hinted(&self, handle: Handle) -> Option<(Slot, &Object)> {
        let slot = self.hints.place(handle)?.get();
        let object = self.objects.get(slot.index())?;
        let is_current =
            object.handle == handle && !object.has(Flags::UNCOUNTED | Flags::SUPERSEDED | Flags::ALLOCATION);
        (is_current && object.is_owned()).then_some((slot, object))
    }

    #[inline(always)]
    pub fn find_owned(&self, handle: Handle) -> Option<(Slot, &Object)> {
        self.hinted(handle).or_else(|| self.find_in_index(handle).filter(|(_, object)| object.is_owned()))
    }

    /// The object of this context that `handle` names or last named.
    pub fn find(&self, handle: Handle) -> Option<Slot> {
        self.hinted(handle).or_else(|| self.find_in_index(handle)).map(|(slot, _)| slot)
    }

    pub fn find_alive(&self, handle: Handle) -> Option<Slot> {
        self.find(handle).filter(|&slot| !self[slot].is_deleted())
    }

    #[cold]
    fn find_in_index(&self, handle: Handle) -> Option<(Slot, &Object)> {
        self.find_at(handle, self.process.index.get(handle)?).map(|slot| (slot, &self[slot]))
    }

    /// As `at`, for what the index has now.
    pub fn find_at(&self, handle: Handle, location: Location) -> Option<Slot> {
        self.at(handle, location).inspect(|&slot| self.hints.set(handle, slot))
    }

    pub fn has_allocations(&self) -> bool {
        !self.allocations.is_empty()
    }

    /// The allocation that contains `address`, or that last did.
    pub fn allocation_at(&self, address: usize) -> Option<Slot> {
        let (&start, &slot) = self.allocations.range(..=address).next_back()?;
        (address - start < self[slot].bytes.max(1) as usize).then_some(slot)
    }

    pub fn live_allocation_at(&self, address: usize) -> Option<Slot> {
        self.allocation_at(address).filter(|&slot| self[slot].is_owned())
    }

    /// The live allocation that starts at `address`.
    pub fn live_allocation_from(&self, address: usize) -> Option<Slot> {
        self.live_allocation_at(address).filter(|&slot| self[slot].handle == address)
    }

    /// The object that a map or an unmap names. If `memory` is 0, that is the coarse-grained SVM at `pointer`, as no
    /// other needs to be mapped.
    pub fn mappable(&self, memory: Handle, pointer: usize) -> Option<Slot> {
        let is_coarse_grained = |&slot: &Slot| self[slot].kind == Kind::Svm && !self[slot].has(Flags::FINE_GRAINED);
        if memory == 0 { self.live_allocation_at(pointer).filter(is_coarse_grained) } else { self.find_alive(memory) }
    }

    /// What a map covers. The region of SVM is given in addresses.
    pub fn mapped(&self, Access { memory, region, mode }: Access<Handle>) -> Option<Access<Slot>> {
        match region {
            Region::Bytes(mut span) if memory == 0 => {
                let allocation = self.mappable(0, span.start)?;
                span.start -= self[allocation].handle;
                Some(Access { memory: allocation, region: Region::Bytes(span), mode })
            }
            _ => Some(Access { memory: self.find_alive(memory)?, region, mode }),
        }
    }

    /// Takes its addresses from one allocation that overlaps `range`, and returns it.
    pub fn displace_allocation(&mut self, range: &Range<usize>) -> Option<Slot> {
        let last = self.allocations.range(range.start..range.end.max(range.start + 1)).next_back();
        let slot = last.map(|(_, &slot)| slot).or_else(|| self.allocation_at(range.start))?;
        self.allocations.remove(&self.objects[slot.index()].handle)
    }

    /// The buffer, living or not, that `address` points into on a device.
    pub fn buffer_at_device_address(&self, address: u64) -> Option<Slot> {
        let (&start, &buffer) = self.device_addresses.range(..=address).next_back()?;
        self.resolve(buffer).filter(|&slot| address - start < self[slot].bytes)
    }

    pub fn set_device_address(&mut self, buffer: Slot, start: u64) {
        let inside = self.device_addresses.range(start..start.saturating_add(self[buffer].bytes));
        for stale in inside.map(|(&address, _)| address).collect::<Vec<_>>() {
            self.device_addresses.remove(&stale);
        }
        if self.device_addresses.len() > 8 * self.objects.len() {
            let objects = &self.objects;
            self.device_addresses.retain(|_, id: &mut ObjectId| objects[id.slot.index()].generation == id.generation);
        }
        self[buffer].flags |= Flags::WAS_BOUND;
        self.device_addresses.insert(start, self.id_of(buffer));
    }
}
