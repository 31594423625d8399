//! Open mappings: `release-while-mapped`, `use-while-mapped` and `invalid-unmap`.

use super::races::Races;
use super::{Op, Shadow};
use crate::graph::explain::{plural, step, title};
use crate::graph::store::{Access, CommandId, Flags, Handle, Intervals, Mode, Region, Slot, Sorted, Span, Store};
use crate::graph::timeline::{Command, Map};
use crate::rules::{Kind, Rule, SiteId};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Of one storage's unmaps that nobody waited for, the older ones are taken as done.
const REMEMBERED_UNMAPS: usize = 16;

/// The serial of a mapping's map command.
type MappingId = u64;

#[derive(Default)]
pub struct Mappings {
    all: FxHashMap<MappingId, Mapping>,
    /// Those without an unmap: the memory object, the pointer, and whether it is for writing.
    open: Sorted<(Slot, usize, bool, MappingId), ()>,
    by_host_range: Intervals,
    /// By the memory object that has the storage, so that sub-buffers and their parent meet.
    by_storage: FxHashMap<Slot, Storage>,
}

#[derive(Default)]
struct Storage {
    for_reading: Intervals,
    for_writing: Intervals,
    /// Those whose unmap may be pending, oldest first.
    closing: Vec<MappingId>,
}

struct Mapping {
    access: Access<Slot>,
    extent: Range<usize>,
    host: Range<usize>,
    site: SiteId,
    map: CommandId,
    unmap: Option<(CommandId, SiteId)>,
    /// That it stays open is no bug of its own: a faulty unmap was meant for it, or its map was cancelled.
    is_excused: bool,
}

impl Mapping {
    fn key(&self) -> (Slot, usize, bool, MappingId) {
        (self.access.memory, self.host.start, self.access.mode == Mode::Writes, self.map.serial)
    }

    /// Whether the access touches it, and it may be open when the command `id` starts.
    fn is_open_for(&self, Shadow { store, timeline, .. }: &Shadow, id: CommandId, access: &Access<Slot>) -> bool {
        // A user event can order commands in ways that we cannot see.
        let may_be_reordered = || {
            !timeline.on_one_in_order_queue(id, self.map) && (timeline.is_blocked(id) || timeline.is_blocked(self.map))
        };
        !self.is_excused
            && touches(store, access, &self.access)
            && self.unmap.is_none_or(|(unmap, _)| !timeline.is_ordered(unmap, id))
            && !may_be_reordered()
    }
}

impl Storage {
    fn mapped_for(&mut self, mode: Mode) -> &mut Intervals {
        if mode == Mode::Writes { &mut self.for_writing } else { &mut self.for_reading }
    }
}

fn storage_of(store: &Store, memory: Slot) -> Slot {
    store.lineage(memory).take_while(|&slot| store[slot].is_memory()).last().unwrap_or(memory)
}

/// The bytes of the storage that an access covers, as far as we can tell.
fn in_storage(store: &Store, access: &Access<Slot>) -> Region {
    let sub_buffer =
        store.lineage(access.memory).map(|slot| &store[slot]).find(|object| object.kind == Kind::SubBuffer);
    let mut span = match (access.region, sub_buffer) {
        (Region::Bytes(span), _) => span,
        (_, Some(sub_buffer)) => Span::flat(0, sub_buffer.bytes as usize),
        (_, None) => return Region::Whole,
    };
    span.start = span.start.saturating_add(sub_buffer.and_then(|part| part.memory()).map_or(0, |part| part.offset));
    Region::Bytes(span)
}

/// A range that overlaps that of every other access to the same storage which this one touches.
fn extent(store: &Store, access: &Access<Slot>) -> Range<usize> {
    let range = match (access.region, in_storage(store, access)) {
        (Region::Pixels { origin, size }, _) if storage_of(store, access.memory) == access.memory => {
            let position = |[x, y, z]: [usize; 3]| {
                [z, y, x].iter().fold(0usize, |sum, &at| sum.saturating_mul(1 << 21).saturating_add(at))
            };
            let last = [0, 1, 2].map(|axis| origin[axis].saturating_add(size[axis].saturating_sub(1)));
            position(origin)..position(last).saturating_add(1)
        }
        (_, Region::Bytes(span)) => span.hull(),
        _ => 0..usize::MAX,
    };
    let start = range.start.min(usize::MAX - 1);
    start..range.end.max(start + 1)
}

fn touches(store: &Store, access: &Access<Slot>, mapped: &Access<Slot>) -> bool {
    if access.memory == mapped.memory {
        access.region.touches(&mapped.region)
    } else {
        in_storage(store, access).touches(&in_storage(store, mapped))
    }
}

fn can_be_mapped(store: &Store, slot: Slot) -> bool {
    store[slot].is_memory() || store[slot].kind == Kind::Svm
}

/// An allocation is often a pool, so a kernel only counts as using the byte that it is given. To a transfer that
/// names a memory object, mapped SVM is host memory.
fn svm_accesses<'a>(store: &'a Store, command: &'a Command) -> impl Iterator<Item = Access<Slot>> + 'a {
    let arguments = command.holds.iter().filter(|hold| store[hold.object].kind == Kind::Svm).filter_map(|hold| {
        let region = Region::Bytes(Span::flat(hold.argument()?.1, 1));
        Some(Access { memory: hold.object, region, mode: Mode::Unknown })
    });
    let pointers = command.footprint.iter().filter(|it| it.accesses.is_empty()).flat_map(|it| &it.pointers);
    arguments.chain(
        pointers.filter_map(|&(span, mode)| store.mapped(Access { memory: 0, region: Region::Bytes(span), mode })),
    )
}

/// A faulty unmap of the pointer just past a mapping's end is meant for it too.
fn with_end(host: &Range<usize>) -> Range<usize> {
    host.start..host.end.saturating_add(1)
}

impl Mappings {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether `address` is in a mapping.
    pub fn covers(&self, address: usize) -> bool {
        let mut near = self.by_host_range.overlapping(address..address.saturating_add(1));
        near.any(|id| self.all[&id].host.contains(&address))
    }

    #[inline(never)]
    pub fn map(&mut self, shadow: &Shadow, op: &Op, id: CommandId, map: &Map) {
        let store = &shadow.store;
        let mode = if map.for_writing { Mode::Writes } else { Mode::Reads };
        let Some(access) = store.mapped(Access { memory: map.memory, region: map.region, mode }) else { return };
        let (memory, extent, host) = (access.memory, extent(store, &access), map.host.clone());
        self.by_storage
            .entry(storage_of(store, memory))
            .or_default()
            .mapped_for(access.mode)
            .insert(&extent, id.serial);
        self.by_host_range.insert(&with_end(&host), id.serial);
        let mapping = Mapping { access, extent, host, site: op.site, map: id, unmap: None, is_excused: false };
        self.open.insert(mapping.key(), ());
        self.all.insert(id.serial, mapping);
    }

    /// Returns the host memory of the mapping that the command `id` closes.
    #[inline(never)]
    pub fn unmap(
        &mut self,
        shadow: &Shadow,
        op: &mut Op,
        id: CommandId,
        memory: Handle,
        pointer: usize,
    ) -> Option<Range<usize>> {
        let store = &shadow.store;
        let memory = store.mappable(memory, pointer).filter(|&slot| !store[slot].has(Flags::UNCOUNTED))?;
        let storage = storage_of(store, memory);
        self.forget_finished_unmaps(shadow, storage);
        // Two maps may return one pointer. Closing the writable one first errs towards silence.
        if let Some(key) = self
            .open
            .last_up_to((memory, pointer, true, MappingId::MAX))
            .filter(|key| (key.0, key.1) == (memory, pointer))
        {
            self.open.remove(key);
            self.by_storage.get_mut(&storage)?.closing.push(key.3);
            let mapping = self.all.get_mut(&key.3)?;
            mapping.unmap = Some((id, op.site));
            return Some(mapping.host.clone());
        }
        // NULL has a defined error code, and tests pass it on purpose.
        if pointer != 0 {
            let same =
                self.closing(storage).rfind(|closing| closing.access.memory == memory && closing.host.start == pointer);
            let earlier =
                same.and_then(|same| same.unmap).map(|(_, site)| step("this pointer was already unmapped", site));
            let message = format!("the unmapped pointer is no open mapping of {}", title(store, memory));
            op.report(
                op.finding(store, Rule::InvalidUnmap, memory, message, "unmapped").creation_of(memory).steps(earlier),
            );
            self.excuse_at(pointer);
        }
        None
    }

    /// The driver refused the unmap command `id`.
    pub fn reopen(&mut self, shadow: &Shadow, memory: Handle, pointer: usize, id: CommandId) {
        let storage = shadow.store.mappable(memory, pointer).map(|memory| storage_of(&shadow.store, memory));
        let Some(storage) = storage.and_then(|storage| self.by_storage.get_mut(&storage)) else { return };
        let is_refused = |closing: &MappingId| self.all[closing].unmap.is_some_and(|(unmap, _)| unmap == id);
        let Some(at) = storage.closing.iter().position(is_refused) else { return };
        if let Some(mapping) = self.all.get_mut(&storage.closing.remove(at)) {
            mapping.unmap = None;
            self.open.insert(mapping.key(), ());
        }
    }

    pub fn excuse_at(&mut self, pointer: usize) {
        for id in self.by_host_range.overlapping(pointer..pointer.saturating_add(1)) {
            self.all.entry(id).and_modify(|mapping| mapping.is_excused = true);
        }
    }

    /// A user event has failed, so these maps may never happen.
    pub fn excuse_pending_maps(&mut self, shadow: &Shadow) {
        for mapping in self.all.values_mut() {
            mapping.is_excused |= shadow.timeline.get(mapping.map).is_some();
        }
    }

    #[inline]
    pub fn enqueued(&mut self, shadow: &Shadow, op: &mut Op, races: &mut Races, id: CommandId) {
        if !self.is_empty() {
            self.check_accesses(shadow, op, races, id);
        }
    }

    #[inline(never)]
    fn check_accesses(&mut self, shadow: &Shadow, op: &mut Op, races: &mut Races, id: CommandId) {
        let (store, command) = (&shadow.store, &shadow.timeline[id]);
        let of_objects = command.footprint.iter().flat_map(|footprint| footprint.accesses.iter().copied());
        for access in of_objects.chain(svm_accesses(store, command)) {
            self.forget_finished_unmaps(shadow, storage_of(store, access.memory));
            if let Some(mapping) = self.conflicts(shadow, id, &access, Mode::Writes).next() {
                return report_use(store, op, &access, mapping);
            }
            // A kernel's code is only read where it matters.
            if access.mode != Mode::Reads
                && let Some(mapping) = self.conflicts(shadow, id, &access, Mode::Reads).next()
                && (access.mode == Mode::Writes
                    || store[access.memory].is_memory() && races.kernel_writes(shadow, id, access.memory))
            {
                return report_use(store, op, &Access { mode: Mode::Writes, ..access }, mapping);
            }
        }
        // Whether mappings may be open together is the driver's to say. A map must follow an unmap that has its data.
        if let Some(access) = command.footprint.as_ref().and_then(|footprint| footprint.mapped) {
            self.forget_finished_unmaps(shadow, storage_of(store, access.memory));
            let mut closing = self.closing(storage_of(store, access.memory));
            if let Some(mapping) =
                closing.find(|mapping| mapping.access.mode == Mode::Writes && mapping.is_open_for(shadow, id, &access))
            {
                report_use(store, op, &Access { mode: Mode::Reads, ..access }, mapping);
            }
        }
    }

    /// The mappings for `purpose` that the access touches, and that may be open when the command starts.
    fn conflicts<'a>(
        &'a self,
        shadow: &'a Shadow,
        id: CommandId,
        access: &'a Access<Slot>,
        purpose: Mode,
    ) -> impl Iterator<Item = &'a Mapping> {
        let storage = self.by_storage.get(&storage_of(&shadow.store, access.memory));
        let mapped = storage.map(|all| if purpose == Mode::Writes { &all.for_writing } else { &all.for_reading });
        let near = mapped.into_iter().flat_map(|mapped| mapped.overlapping(extent(&shadow.store, access)));
        near.map(|mapping| &self.all[&mapping]).filter(move |mapping| mapping.is_open_for(shadow, id, access))
    }

    #[inline]
    pub fn last_release(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        if !self.is_empty() && can_be_mapped(&shadow.store, slot) {
            self.check_release(&shadow.store, op, slot);
        }
    }

    #[inline(never)]
    fn check_release(&mut self, store: &Store, op: &mut Op, slot: Slot) {
        let open: Vec<_> = self.open_of(slot).filter(|id| !self.all[id].is_excused).collect();
        let Some(last) = open.iter().max() else { return };
        let mappings = plural(open.len() as u64, "mapping");
        let (fate, verb) =
            if store[slot].is_memory() { ("loses its last reference", "released") } else { ("is freed", "freed") };
        let message = format!("{} {fate} with {mappings} open", title(store, slot));
        let mut draft = op.finding(store, Rule::ReleaseWhileMapped, slot, message, verb);
        // The specification does not forbid it for SVM, and the allocator of the C++ bindings does it.
        draft.finding.undecided = !store[slot].is_memory();
        op.report(draft.creation_of(slot).step(step("and mapped", self.all[last].site)));
        self.forget_mappings_of(store, slot);
    }

    #[inline]
    pub fn deleted(&mut self, shadow: &Shadow, slot: Slot) {
        if !self.is_empty() && can_be_mapped(&shadow.store, slot) {
            self.forget_mappings_of(&shadow.store, slot);
        }
    }

    fn open_of(&self, memory: Slot) -> impl Iterator<Item = MappingId> + '_ {
        self.open.starting_at((memory, 0, false, 0)).take_while(move |(key, _)| key.0 == memory).map(|(key, _)| key.3)
    }

    fn closing(&self, storage: Slot) -> impl DoubleEndedIterator<Item = &Mapping> {
        self.by_storage.get(&storage).into_iter().flat_map(|storage| &storage.closing).map(|id| &self.all[id])
    }

    #[inline(never)]
    fn forget_mappings_of(&mut self, store: &Store, memory: Slot) {
        let storage = storage_of(store, memory);
        let closing = self.closing(storage).filter(|closing| closing.access.memory == memory);
        for id in self.open_of(memory).chain(closing.map(|closing| closing.map.serial)).collect::<Vec<_>>() {
            self.forget(storage, id);
        }
    }

    fn forget_finished_unmaps(&mut self, shadow: &Shadow, storage: Slot) {
        let is_over = |(age, closing): &(usize, &Mapping)| {
            *age >= REMEMBERED_UNMAPS || closing.unmap.is_some_and(|(unmap, _)| shadow.timeline.get(unmap).is_none())
        };
        let over = self.closing(storage).rev().enumerate().filter(is_over).map(|(_, closing)| closing.map.serial);
        for id in over.collect::<Vec<_>>() {
            self.forget(storage, id);
        }
    }

    fn forget(&mut self, slot: Slot, id: MappingId) {
        let (Some(mapping), Some(storage)) = (self.all.remove(&id), self.by_storage.get_mut(&slot)) else { return };
        self.open.remove(mapping.key());
        self.by_host_range.remove(&with_end(&mapping.host), id);
        storage.mapped_for(mapping.access.mode).remove(&mapping.extent, id);
        storage.closing.retain(|&closing| closing != id);
        if storage.for_reading.is_empty() && storage.for_writing.is_empty() {
            self.by_storage.remove(&slot);
        }
    }
}

fn report_use(store: &Store, op: &mut Op, access: &Access<Slot>, mapping: &Mapping) {
    let (used, mapped) = (title(store, access.memory), title(store, mapping.access.memory));
    let purpose = if mapping.access.mode == Mode::Writes { "writing" } else { "reading" };
    let verb = if access.mode == Mode::Writes { "writes" } else { "uses" };
    let which =
        if mapping.access.memory == access.memory { "it".to_owned() } else { format!("{mapped}, which overlaps it,") };
    let message = format!("a command {verb} {used} while {which} is mapped for {purpose}");
    let draft = op
        .finding(store, Rule::UseWhileMapped, access.memory, message, "enqueued")
        .step(step(format!("{mapped} was mapped for {purpose}"), mapping.site))
        .steps(mapping.unmap.map(|(_, site)| step("nothing orders the command after the unmap", site)))
        .involving(mapping.access.memory);
    op.report(draft);
}
