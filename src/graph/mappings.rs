//! Open mappings: `release-while-mapped`, `use-while-mapped` and `invalid-unmap`.

use super::commands::CommandId;
use super::enqueue::Access;
use super::object::{Detail, Slot, flag};
use super::region::{Region, Span};
use super::{Handle, Tx, story};
use crate::rules::{Kind, Rule, SiteId};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Of one object's unmaps that nobody waited for, the older ones are taken as done.
const REMEMBERED_UNMAPS: usize = 16;

/// By the memory object that has the storage, so that sub-buffers and their parent meet.
pub type Mappings = FxHashMap<Slot, Vec<Mapping>>;

/// A successful map call.
pub struct Map {
    pub memory: Handle,
    pub region: Region,
    pub for_writing: bool,
    /// Starts at the returned pointer.
    pub host: Range<usize>,
}

pub struct Mapping {
    access: Access<Slot>,
    host: Range<usize>,
    site: SiteId,
    map: CommandId,
    unmap: Option<(CommandId, SiteId)>,
    /// That it stays open is no bug of its own: a faulty unmap was meant for it, or its map was cancelled.
    is_excused: bool,
}

impl Tx<'_> {
    fn storage_of(&self, memory: Slot) -> Slot {
        self.d.lineage(memory).take_while(|&slot| self.d[slot].is_memory()).last().unwrap_or(memory)
    }

    /// The bytes of the storage that an access covers, as far as we can tell.
    fn in_storage(&self, access: &Access<Slot>) -> Region {
        let (mut offset, mut region) = (0, Region::Whole);
        if let Region::Bytes(span) = access.region {
            region = Region::Bytes(span);
        }
        for object in
            self.d.lineage(access.memory).map(|slot| &self.d[slot]).filter(|object| object.kind == Kind::SubBuffer)
        {
            offset = if let Some(&Detail::Memory { offset, .. }) = object.detail.as_deref() { offset } else { 0 };
            if region == Region::Whole {
                region = Region::Bytes(Span::flat(0, object.bytes as usize));
            }
        }
        if let Region::Bytes(span) = &mut region {
            span.start = span.start.saturating_add(offset);
        }
        region
    }

    fn conflicts(&self, access: &Access<Slot>, mapped: &Access<Slot>) -> bool {
        (access.writes || mapped.writes)
            && match access.memory == mapped.memory {
                true => access.region.touches(&mapped.region),
                false => self.in_storage(access).touches(&self.in_storage(mapped)),
            }
    }

    fn on_one_in_order_queue(&self, a: CommandId, b: CommandId) -> bool {
        let queue = |id| self.d.timeline.get(id).map(|command| command.queue);
        queue(a) == queue(b) && queue(a).is_some_and(|queue| self.d.is_in_order(queue))
    }

    pub(super) fn open_mapping(&mut self, id: CommandId, map: &Map) {
        let Some(memory) = self.find_alive(map.memory) else { return };
        let access = Access { memory, region: map.region, writes: map.for_writing };
        let (storage, mapping) = (
            self.storage_of(memory),
            Mapping { access, host: map.host.clone(), site: self.op.site, map: id, unmap: None, is_excused: false },
        );
        self.d.mappings.entry(storage).or_default().push(mapping);
        self.note_host_write(id, map.host.clone());
    }

    pub(super) fn close_mapping(&mut self, id: CommandId, memory: Handle, pointer: usize) {
        let Some(memory) = self.find_alive(memory).filter(|&slot| !self.d[slot].has(flag::UNCOUNTED)) else { return };
        let (storage, site) = (self.storage_of(memory), self.op.site);
        self.forget_finished_unmaps(storage);
        let mappings = self.d.mappings.get_mut(&storage).into_iter().flatten();
        let same = mappings.filter(|mapping| mapping.access.memory == memory && mapping.host.start == pointer);
        // Two maps may return one pointer. Closing the writable one first errs towards silence.
        let closed = match same.max_by_key(|mapping| (mapping.unmap.is_none(), mapping.access.writes)) {
            Some(Mapping { unmap: unmap @ None, host, .. }) => {
                *unmap = Some((id, site));
                Ok(host.clone())
            }
            other => Err(other.and_then(|mapping| mapping.unmap).map(|(_, site)| site)),
        };
        match closed {
            Ok(host) => self.note_host_write(id, host),
            // NULL has a defined error code, and tests pass it on purpose.
            Err(_) if pointer == 0 => {}
            Err(earlier) => {
                self.excuse_mappings_at(pointer);
                let (message, creation) = (
                    format!("the unmapped pointer is no open mapping of {}", self.title(memory)),
                    self.creation(memory),
                );
                let draft = self.finding(Rule::InvalidUnmap, memory, message, "unmapped").step(creation);
                earlier
                    .into_iter()
                    .fold(draft, |draft, site| draft.step(story::step("this pointer was already unmapped", site)))
                    .report();
            }
        }
    }

    pub(super) fn excuse_mappings_at(&mut self, pointer: usize) {
        for mapping in self.d.mappings.values_mut().flatten() {
            mapping.is_excused |= (mapping.host.start..=mapping.host.end).contains(&pointer);
        }
    }

    /// A user event has failed, so these maps may never happen.
    pub(super) fn excuse_pending_maps(&mut self) {
        for mapping in self.d.mappings.values_mut().flatten() {
            mapping.is_excused |= self.d.timeline.get(mapping.map).is_some();
        }
    }

    pub(super) fn reopen_mapping(&mut self, memory: Handle, id: CommandId) {
        let Some(storage) = self.find_alive(memory).map(|memory| self.storage_of(memory)) else { return };
        for mapping in self.d.mappings.get_mut(&storage).into_iter().flatten() {
            mapping.unmap = mapping.unmap.filter(|&(unmap, _)| unmap != id);
        }
    }

    fn forget_finished_unmaps(&mut self, storage: Slot) {
        let Some(mappings) = self.d.mappings.get_mut(&storage) else { return };
        let mut closing = mappings.iter().filter(|mapping| mapping.unmap.is_some()).count();
        mappings.retain(|mapping| {
            let Some((unmap, _)) = mapping.unmap else { return true };
            closing -= 1;
            closing < REMEMBERED_UNMAPS && self.d.timeline.get(unmap).is_some()
        });
        if mappings.is_empty() {
            self.d.mappings.remove(&storage);
        }
    }

    pub(super) fn check_use_while_mapped(&mut self, id: CommandId, accesses: &[Access<Slot>]) {
        for access in accesses {
            let storage = self.storage_of(access.memory);
            self.forget_finished_unmaps(storage);
            let is_open_at_start = |mapping: &&Mapping| {
                // A user event can order commands in ways that we cannot see.
                let may_be_reordered = || {
                    !self.on_one_in_order_queue(id, mapping.map)
                        && (self.d.is_gated(id) || self.d.is_gated(mapping.map))
                };
                mapping.unmap.is_none_or(|(unmap, _)| !self.d.is_ordered(unmap, id))
                    && !mapping.is_excused
                    && !may_be_reordered()
            };
            let mappings = self.d.mappings.get(&storage).into_iter().flatten();
            let Some(mapping) =
                mappings.filter(|mapping| self.conflicts(access, &mapping.access)).find(is_open_at_start)
            else {
                continue;
            };
            let (mapped, unmap) = (mapping.access.memory, mapping.unmap);
            let purpose = if mapping.access.writes { "writing" } else { "reading" };
            let step = story::step(format!("{} was mapped for {purpose}", self.title(mapped)), mapping.site);
            let which = if mapped == access.memory {
                "it".to_owned()
            } else {
                format!("{}, which overlaps it,", self.title(mapped))
            };
            let verb = if access.writes { "writes" } else { "uses" };
            let message =
                format!("a command {verb} {} while {which} is mapped for {purpose}", self.title(access.memory));
            let draft =
                self.finding(Rule::UseWhileMapped, access.memory, message, "enqueued").step(step).involving(mapped);
            let unordered = unmap.map(|(_, site)| story::step("nothing orders the command after the unmap", site));
            return unordered.into_iter().fold(draft, |draft, step| draft.step(step)).report();
        }
    }

    #[cold]
    pub(super) fn check_release_while_mapped(&mut self, slot: Slot) {
        let mappings = self.d.mappings.get(&self.storage_of(slot)).into_iter().flatten();
        let open: Vec<_> = mappings
            .filter(|mapping| mapping.access.memory == slot && mapping.unmap.is_none() && !mapping.is_excused)
            .map(|mapping| mapping.site)
            .collect();
        if let Some(&last) = open.last() {
            let message = format!(
                "{} loses its last reference with {} open",
                self.title(slot),
                story::plural(open.len() as u64, "mapping")
            );
            let creation = self.creation(slot);
            self.finding(Rule::ReleaseWhileMapped, slot, message, "released")
                .step(creation)
                .step(story::step("and mapped", last))
                .report();
            self.drop_mappings_of(slot);
        }
    }

    #[inline(never)]
    pub(super) fn drop_mappings_of(&mut self, slot: Slot) {
        if self.d.mappings.is_empty() {
            return;
        }
        let storage = self.storage_of(slot);
        if let Some(mappings) = self.d.mappings.get_mut(&storage) {
            mappings.retain(|mapping| mapping.access.memory != slot);
            self.forget_finished_unmaps(storage);
        }
    }
}
