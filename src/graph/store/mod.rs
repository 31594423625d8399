//! The objects of one context, living and recently deleted, and how a handle or a pointer leads to one.

mod class;
mod deletions;
mod details;
mod ids;
mod index;
mod intervals;
mod lookup;
mod object;
mod owned;
mod process;
mod region;
mod seldom;
mod sorted;
mod test_sites;

pub use class::{Class, Handle};
pub use details::{
    Allocation, ArgumentType, Arguments, Binding, Code, Detail, IndirectAccess, Intent, Kernel, KernelParameter,
    Launch, Memory, Program, Queue, Recording, Setting, Value,
};
pub use ids::{
    ChainSlot, CommandId, CommandSlot, ContextId, CounterSlot, FunctionSlot, ObjectId, PerObject, QueueSlot, Slot,
    Token,
};
pub use index::Location;
pub use intervals::Intervals;
pub use object::{Flags, Object, ObjectRef};
pub use process::{Activation, Host, Process, Settings};
pub use region::{Access, ImageLayout, Mode, Region, Span, WorkItems, overlap};
pub use seldom::Seldom;
pub use sorted::Sorted;

use crate::rules::{Kind, SiteId};
use deletions::Deletions;
use lookup::Hints;
use object::History;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut, Range};
use std::sync::atomic::Ordering::Relaxed;
use test_sites::TestSites;

/// What a context's devices can do.
#[derive(Clone, Copy, Debug, Default)]
pub struct ContextTraits {
    /// The platform is new enough to have `clGetKernelArgInfo`.
    pub describes_arguments: bool,
    /// Any host pointer is a valid SVM pointer.
    pub system_svm: bool,
}

/// What a new object starts with.
#[derive(Clone, Copy)]
pub struct NewObject {
    pub handle: Handle,
    pub kind: Kind,
    pub parent: Option<Slot>,
    pub bytes: u64,
    pub flags: Flags,
    pub function: Option<FunctionSlot>,
}

/// What becomes of a new object whose address may be that of one which the application owns.
#[derive(Clone, Copy, PartialEq)]
pub enum IfTaken {
    /// It is not added, so that the caller can look into that first.
    Stop,
    Displace,
}

pub struct Store {
    pub process: &'static Process,
    pub id: ContextId,
    pub context: Handle,
    pub traits: ContextTraits,
    /// The application has released the context.
    pub is_released: bool,
    pub test_sites: TestSites,
    /// The first is never used, so that a slot is its own index.
    objects: Vec<Object>,
    vacant: Vec<Slot>,
    hints: Hints,
    /// Of other objects and of events.
    deleted: [Deletions; 2],
    generation: u32,
    serial_blocks: u64,
    serials: [Range<u64>; Kind::ALL.len()],
    /// Each living object after its parent, unless that is the context.
    made_from: BTreeSet<(Slot, Slot)>,
    /// SVM and USM by start address. Freed ones stay until their range is allocated again.
    allocations: BTreeMap<usize, Slot>,
    /// The buffers whose device address the application has asked for.
    device_addresses: BTreeMap<u64, ObjectId>,
    functions: Vec<Box<str>>,
    function_slots: FxHashMap<Box<str>, FunctionSlot>,
}

impl Index<Slot> for Store {
    type Output = Object;

    fn index(&self, slot: Slot) -> &Object {
        &self.objects[slot.index()]
    }
}

impl IndexMut<Slot> for Store {
    fn index_mut(&mut self, slot: Slot) -> &mut Object {
        &mut self.objects[slot.index()]
    }
}

impl Store {
    pub fn new(process: &'static Process, id: ContextId) -> Store {
        Store {
            process,
            id,
            context: 0,
            traits: ContextTraits::default(),
            is_released: false,
            test_sites: TestSites::default(),
            objects: vec![Object::default()],
            vacant: Vec::new(),
            hints: Hints::default(),
            deleted: Default::default(),
            generation: 0,
            serial_blocks: 0,
            serials: Default::default(),
            made_from: BTreeSet::new(),
            allocations: BTreeMap::new(),
            device_addresses: BTreeMap::new(),
            functions: Vec::new(),
            function_slots: FxHashMap::default(),
        }
    }

    pub fn open(&mut self, context: Handle, traits: ContextTraits, creator: u32) {
        (self.context, self.traits, self.test_sites) = (context, traits, TestSites::new(creator));
    }

    /// Forgets everything. Generations go on, so that old tokens resolve to nothing.
    pub fn clear(&mut self) {
        for slot in self.remembered().collect::<Vec<_>>() {
            self.forget(slot);
        }
        *self = Store { generation: self.generation, ..Store::new(self.process, self.id) };
    }

    pub fn resolve(&self, id: ObjectId) -> Option<Slot> {
        self.get(id).map(|_| id.slot)
    }

    #[inline]
    pub fn object(&self, slot: Slot) -> ObjectRef<'_> {
        ObjectRef { slot, object: &self[slot] }
    }

    /// The object, unless it has been forgotten.
    #[inline]
    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.objects.get(id.slot.index()).filter(|object| object.generation == id.generation)
    }

    pub fn id_of(&self, slot: Slot) -> ObjectId {
        self[slot].id(slot)
    }

    /// Rises with each object that is made, for the first four billion.
    pub fn creation_rank(&self, slot: Slot) -> u32 {
        self[slot].generation
    }

    pub fn token(&self, slot: Slot) -> Token {
        Token { context: self.id, object: self.id_of(slot) }
    }

    pub fn remembered(&self) -> impl Iterator<Item = Slot> + '_ {
        (1..self.objects.len()).map(Slot::new).filter(|&slot| self[slot].generation != 0)
    }

    pub fn alive(&self) -> impl Iterator<Item = Slot> + '_ {
        self.remembered().filter(|&slot| !self[slot].is_deleted())
    }

    /// A living object, its parent, and so on.
    pub fn lineage(&self, slot: Slot) -> impl Iterator<Item = Slot> + '_ {
        std::iter::successors(Some(slot), |&slot| self[slot].parent)
    }

    /// The living objects that were made from `parent`.
    pub fn children(&self, parent: Slot) -> Box<dyn Iterator<Item = Slot> + '_> {
        if self[parent].kind == Kind::Context {
            return Box::new(self.alive().filter(move |&child| self[child].parent == Some(parent)));
        }
        let pairs = self.made_from.range((parent, Slot::new(1))..).take_while(move |pair| pair.0 == parent);
        Box::new(pairs.map(|&(_, child)| child))
    }

    /// Whether a child or a command buffer keeps a released object whatever the device does. A released part of a
    /// memory object lasts only as long as its commands.
    pub fn is_kept_by_children(&self, slot: Slot) -> bool {
        let object = &self[slot];
        if object.children == 0 || !object.is_memory() {
            return object.children > 0;
        }
        self.children(slot).any(|child| self[child].is_owned() || self.is_kept_by_children(child))
            || self.children(slot).count() < object.children as usize
    }

    /// The `CL_MEM_USE_HOST_PTR` range of a memory object, or of the one that it is part of.
    pub fn host_storage(&self, memory: Slot) -> Option<Range<usize>> {
        self.lineage(memory).find_map(|slot| {
            let start = self[slot].memory()?.host_storage;
            (start != 0).then(|| start..start.saturating_add(self[slot].bytes as usize))
        })
    }

    /// The object with the `CL_MEM_USE_HOST_PTR` storage that `memory` is, or is part of.
    pub fn storage_owner(&self, memory: Slot) -> Option<Slot> {
        self[memory].has(Flags::SHARED).then_some(())?;
        self.lineage(memory).find(|&slot| self[slot].memory().is_some_and(|own| own.host_storage != 0))
    }

    pub fn function_name(&self, function: FunctionSlot) -> &str {
        &self.functions[function.index()]
    }

    /// A kernel's function name.
    pub fn label(&self, slot: Slot) -> Option<&str> {
        self[slot].function.filter(|_| self[slot].kind == Kind::Kernel).map(|function| self.function_name(function))
    }

    pub fn function_named(&mut self, name: &str) -> FunctionSlot {
        if let Some(&known) = self.function_slots.get(name) {
            return known;
        }
        let function = FunctionSlot::new(self.functions.len());
        self.functions.push(name.into());
        self.function_slots.insert(name.into(), function);
        function
    }

    /// Adds an object that the application owns, and makes it the owner of its address.
    #[inline(always)]
    pub fn insert(&mut self, new: NewObject, site: SiteId, if_taken: IfTaken) -> Option<Slot> {
        let NewObject { handle, kind, parent, bytes, mut flags, function } = new;
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        let mut earlier = None;
        if let Some(class) = Class::of(kind) {
            let entry = self.process.index.entry(handle);
            earlier = entry.location();
            let predecessor = earlier.and_then(|location| self.at(handle, location));
            if if_taken == IfTaken::Stop && earlier.is_some() && predecessor.is_none_or(|it| self[it].is_owned()) {
                self.vacant.push(slot);
                return None;
            }
            entry.set(Location::new(self.id, slot, kind));
            if let Some(predecessor) = predecessor {
                self.supersede(predecessor);
            }
            self.process.owned.add(handle, class);
            self.hints.set(handle, slot);
        } else {
            flags |= Flags::ALLOCATION;
            self.allocations.insert(handle, slot);
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        let serial = self.serials[kind as usize].next().unwrap_or_else(|| self.take_serials(kind));
        // A vacant slot has no holds, history or detail, so only the other fields are written.
        let object = &mut self.objects[slot.index()];
        (object.handle, object.generation, object.kind, object.serial) = (handle, self.generation, kind, serial);
        (object.parent, object.bytes, object.flags, object.earlier) = (parent, bytes, flags, earlier);
        (object.refs, object.created, object.released) = (1, site, SiteId::NONE);
        (object.last_user, object.command, object.related, object.function) = (None, None, None, function);
        if let Some(parent) = parent {
            let object = &mut self[parent];
            object.children += 1;
            if object.kind != Kind::Context {
                self.made_from.insert((parent, slot));
            }
        }
        Some(slot)
    }

    #[cold]
    fn grow(&mut self) -> Slot {
        self.objects.push(Object::default());
        self.hints.grow_for(self.objects.len());
        Slot::new(self.objects.len() - 1)
    }

    /// A busy context takes its numbers in blocks, which keeps threads off the shared counter.
    #[cold]
    fn take_serials(&mut self, kind: Kind) -> u64 {
        self.serial_blocks += 1;
        let block = if self.serial_blocks > 4096 { 256 } else { 1 };
        let first = self.process.serials[kind as usize].fetch_add(block, Relaxed) + 1;
        self.serials[kind as usize] = first + 1..first + block;
        first
    }

    /// `slot`'s address has a new owner. A story names one earlier owner, so the one before that can go.
    #[inline(always)]
    fn supersede(&mut self, slot: Slot) {
        let object = &mut self[slot];
        object.flags |= Flags::SUPERSEDED;
        let (handle, earlier) = (object.handle, object.earlier.take());
        let Some(oldest) = earlier.and_then(|location| self.at(handle, location)) else { return };
        let flags = self[oldest].flags;
        if flags.contains(Flags::DELETED | Flags::SUPERSEDED) && !flags.contains(Flags::WAS_BOUND) && oldest != slot {
            self.vacate(oldest);
        }
    }

    /// The application has no reference left.
    #[inline(always)]
    pub fn disown(&mut self, slot: Slot, site: SiteId) {
        let object = &mut self.objects[slot.index()];
        (object.refs, object.released, object.released_in_epoch) = (0, site, self.process.unseen.epoch());
        if !object.kind.is_allocation() {
            self.process.owned.remove(object.handle);
        }
    }

    /// The application has a reference again to an object that it had released.
    pub fn revive(&mut self, slot: Slot) {
        let object = &mut self.objects[slot.index()];
        object.refs = 1;
        object.history.note(std::mem::take(&mut object.released), true);
        if let Some(class) = Class::of(object.kind) {
            self.process.owned.add(object.handle, class);
        }
    }

    /// Keeps only the history of an object that nothing holds. Returns its parent, if nothing holds that any more.
    #[inline(always)]
    pub fn delete(&mut self, slot: Slot) -> Option<Slot> {
        let object = &mut self[slot];
        object.flags |= Flags::DELETED;
        let (id, is_event) = (object.id(slot), object.kind == Kind::Event);
        let mut unheld = None;
        if let Some(parent) = object.parent.take() {
            let object = &mut self[parent];
            object.children -= 1;
            unheld = object.is_unheld().then_some(parent);
            if object.kind != Kind::Context {
                self.made_from.remove(&(parent, slot));
            }
            if !is_event {
                self[slot].related = Some(self.id_of(parent));
            }
        }
        if let Some(oldest) = self.deleted[usize::from(is_event)].push(id).and_then(|id| self.resolve(id)) {
            self.forget(oldest);
        }
        unheld
    }

    #[inline(never)]
    fn forget(&mut self, slot: Slot) {
        let handle = self[slot].handle;
        if self[slot].kind.is_allocation() {
            if self.allocations.get(&handle) == Some(&slot) {
                self.allocations.remove(&handle);
            }
        } else if !self[slot].has(Flags::SUPERSEDED) {
            self.process.index.remove(handle, self.location(slot));
        }
        self.vacate(slot);
    }

    #[inline(always)]
    fn vacate(&mut self, slot: Slot) {
        let object = &mut self[slot];
        (object.handle, object.generation) = (0, 0);
        if object.detail.is_some() || !object.history.is_empty() {
            (object.detail, object.history) = (None, History::default());
        }
        self.vacant.push(slot);
    }
}
