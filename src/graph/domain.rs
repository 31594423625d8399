//! The store for one context: its objects, living and recently deleted, and the state of each check.

use super::backlog::Backlog;
use super::commands::{CommandId, Timeline};
use super::growth::Tallies;
use super::host_memory::HostWrites;
use super::index::Entry;
use super::lifetime::ContextTraits;
use super::mappings::Mappings;
use super::object::{Birth, History, Id, NO_SLOT, Object, Slot, Token, flag};
use super::objects::Objects;
use super::quarantine::Quarantine;
use super::{Graph, Handle, Op};
use crate::rules::{Kind, SiteId};
use std::collections::BTreeMap;
use std::hint::cold_path;
use std::ops::{Index, IndexMut, Range};
use std::sync::atomic::Ordering::Relaxed;

pub type DomainId = u32;
pub const ROOT: DomainId = 0;

/// A deleted object's history is kept for this many later deletions. Events are counted apart, as they come
/// and go much faster than the rest.
const REMEMBERED_DELETIONS: usize = 16 * 1024;
/// A harness makes a context and a queue, and the next few calls are the test's.
const WITNESSES: usize = 8;

#[derive(Default)]
pub struct Domain {
    pub id: DomainId,
    pub context: Handle,
    pub traits: ContextTraits,
    pub objects: Objects,
    vacant: Vec<Slot>,
    deleted: [Deletions; 2],
    generation: u32,
    serial_blocks: u64,
    serials: [Range<u64>; Kind::ALL.len()],
    pub timeline: Timeline,
    pub backlog: Backlog,
    pub mappings: Mappings,
    /// SVM and USM by start address. Freed ones stay until their range is allocated again.
    pub allocations: BTreeMap<usize, Slot>,
    /// Queued frees that a user event holds back. Each holds its allocation while it is pending.
    pub gated_frees: Vec<(Slot, CommandId)>,
    pub host_writes: HostWrites,
    pub quarantine: Quarantine,
    pub tallies: Tallies,
    creator: u32,
    creators_latest: SiteId,
    creators_first: [SiteId; WITNESSES],
}

/// The latest deletions, in a ring.
#[derive(Default)]
struct Deletions {
    ids: Vec<Id>,
    oldest: usize,
}

impl Deletions {
    /// Returns the one that makes room for it.
    #[inline(always)]
    fn push(&mut self, id: Id, objects: &Objects) -> Option<Id> {
        let Ok(ring) = <&mut [Id; REMEMBERED_DELETIONS]>::try_from(&mut self.ids[..]) else {
            cold_path();
            self.ids.push(id);
            return None;
        };
        self.oldest = self.oldest.wrapping_add(1);
        let soon_forgotten = ring[self.oldest.wrapping_add(2) % REMEMBERED_DELETIONS];
        objects.prefetch(soon_forgotten.slot);
        Some(std::mem::replace(&mut ring[self.oldest.wrapping_sub(1) % REMEMBERED_DELETIONS], id))
    }
}

impl Index<Slot> for Domain {
    type Output = Object;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &Object {
        &self.objects[slot as usize]
    }
}

impl IndexMut<Slot> for Domain {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut Object {
        &mut self.objects[slot as usize]
    }
}

impl Domain {
    /// `number` is unique in the process, unlike `id`.
    pub fn open(&mut self, id: DomainId, number: u64, creator: u32) {
        (self.id, self.creator, self.timeline) = (id, creator, Timeline::new(number));
    }

    /// Forgets everything. Generations go on, so that old tokens resolve to nothing.
    pub fn clear(&mut self, graph: &Graph) {
        for slot in self.slots().collect::<Vec<_>>() {
            self.forget(slot, graph);
        }
        self.tallies.free_cells(graph.host);
        *self = Domain { generation: self.generation, ..Domain::default() };
    }

    #[inline(always)]
    pub fn slot_of(&self, handle: Handle, entry: Entry) -> Option<Slot> {
        let object = self.objects.get(entry.slot() as usize).filter(|_| entry.domain() == self.id)?;
        (object.handle == handle).then_some(entry.slot())
    }

    #[inline(always)]
    pub fn resolve(&self, id: Id) -> Option<Slot> {
        self.objects.resolve(id).map(|_| id.slot)
    }

    #[inline(always)]
    pub fn id_of(&self, slot: Slot) -> Id {
        Id { slot, generation: self[slot].generation }
    }

    pub fn token(&self, slot: Slot) -> Token {
        Token { domain: self.id, id: self.id_of(slot) }
    }

    #[inline(always)]
    pub fn entry(&self, slot: Slot) -> Entry {
        Entry::new(self.id, slot, self[slot].kind)
    }

    pub fn object_and_timeline(&mut self, slot: Slot) -> (&mut Object, &Timeline) {
        (&mut self.objects[slot as usize], &self.timeline)
    }

    /// Every remembered object.
    pub fn slots(&self) -> impl Iterator<Item = Slot> + '_ {
        (0..self.objects.len() as Slot).filter(|&slot| self[slot].generation != 0)
    }

    pub fn alive(&self) -> impl Iterator<Item = Slot> + '_ {
        self.slots().filter(|&slot| !self[slot].is_deleted())
    }

    /// A living object, its parent, and so on.
    pub fn lineage(&self, slot: Slot) -> impl Iterator<Item = Slot> + '_ {
        std::iter::successors(Some(slot), |&slot| Some(self[slot].parent).filter(|&parent| parent != NO_SLOT))
    }

    /// A slot for an object that the application owns. A vacant one has no holds, history or detail.
    #[inline(always)]
    pub fn insert(&mut self, birth: Birth, site: SiteId, graph: &Graph) -> Slot {
        let Birth { handle, kind, parent, bytes, flags } = birth;
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        let generation = self.generation;
        let serial = self.serials[kind as usize].next().unwrap_or_else(|| self.take_serials(kind, graph));
        let slot = self.vacant.pop().unwrap_or_else(|| self.objects.grow());
        let objects = &mut *self.objects;
        // Field by field: building it aside and copying it stalls the processor.
        let object = &mut objects[slot as usize];
        (object.handle, object.generation, object.kind, object.serial) = (handle, generation, kind, serial);
        (object.parent, object.bytes, object.flags) = (parent, bytes, flags);
        (object.refs, object.created, object.released) = (1, site, SiteId::NONE);
        (object.tally, object.command, object.subject, object.earlier) = (NO_SLOT, NO_SLOT, Id::default(), None);
        if let Some(parent) = objects.get_mut(parent as usize) {
            parent.children += 1;
        }
        slot
    }

    /// A busy context takes its numbers in blocks, which keeps threads off the shared counter.
    #[cold]
    #[inline(never)]
    fn take_serials(&mut self, kind: Kind, graph: &Graph) -> u64 {
        self.serial_blocks += 1;
        let block = if self.serial_blocks > 4096 { 256 } else { 1 };
        let first = graph.serials[kind as usize].fetch_add(block, Relaxed) + 1;
        self.serials[kind as usize] = first + 1..first + block;
        first
    }

    #[inline(always)]
    pub fn remember_deleted(&mut self, id: Id, kind: Kind, graph: &Graph) {
        if let Some(oldest) =
            self.deleted[usize::from(kind == Kind::Event)].push(id, &self.objects).and_then(|id| self.resolve(id))
        {
            self.forget(oldest, graph);
        }
    }

    /// `slot`'s address has a new owner. Only one earlier owner is told, so the one before it can go.
    #[inline(always)]
    pub fn supersede(&mut self, slot: Slot) {
        let object = &mut self[slot];
        object.flags |= flag::SUPERSEDED;
        let (handle, earlier) = (object.handle, object.earlier.take());
        let unneeded = |&old: &Slot| {
            self[old].flags & (flag::DELETED | flag::SUPERSEDED | flag::WAS_BOUND) == flag::DELETED | flag::SUPERSEDED
        };
        if let Some(old) =
            earlier.and_then(|entry| self.slot_of(handle, entry)).filter(|&old| old != slot).filter(unneeded)
        {
            self.vacate(old);
        }
    }

    #[inline(never)]
    fn forget(&mut self, slot: Slot, graph: &Graph) {
        let handle = self[slot].handle;
        if self[slot].kind.is_allocation() {
            if self.allocations.get(&handle) == Some(&slot) {
                self.allocations.remove(&handle);
            }
        } else if !self[slot].has(flag::SUPERSEDED) {
            graph.index.remove(handle, self.entry(slot));
        }
        self.vacate(slot);
    }

    #[inline(always)]
    fn vacate(&mut self, slot: Slot) {
        let object = &mut self[slot];
        (object.handle, object.generation) = (0, 0);
        if object.detail.is_some() || !object.history.is_empty() {
            cold_path();
            (object.detail, object.history) = (None, History::default());
        }
        self.vacant.push(slot);
    }

    /// Notes where the thread that made the context is, which tells the test that a worker thread works for.
    #[inline(always)]
    pub fn witness(&mut self, thread: u32, site: SiteId) {
        if thread == self.creator && site != SiteId::NONE {
            self.creators_latest = site;
            if self.creators_first[WITNESSES - 1] == SiteId::NONE {
                self.note_early_site(site);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn note_early_site(&mut self, site: SiteId) {
        let seen = self.creators_first.iter().take_while(|&&seen| seen != SiteId::NONE).count();
        self.creators_first[seen] = site;
    }

    /// `NONE` for the creator's own calls, which speak for themselves.
    pub fn witness_of(&self, op: &Op) -> SiteId {
        if op.thread == self.creator { SiteId::NONE } else { self.creators_latest }
    }

    pub fn witnesses(&self, first: SiteId) -> Vec<SiteId> {
        let mut sites: Vec<_> =
            [first].into_iter().chain(self.creators_first).take_while(|&site| site != SiteId::NONE).collect();
        sites.dedup();
        sites
    }
}
