//! Defers last releases, so that the driver cannot give a stale handle's address to a new object.
//!
//! A correct program must not notice. So a context's quarantine is drained before anything that could show
//! it, and nothing is deferred whose deletion the program can see: through a destructor callback, host-pointer
//! storage or an interop partner, of the object or of one that it may hold.

use super::domain::{DomainId, ROOT};
use super::fifo::Fifo;
use super::object::{Detail, Id, NO_SLOT, Slot, flag};
use super::{Graph, Handle, Op, Tx};
use crate::rules::Kind;
use rustc_hash::FxHashSet;
use std::hint::cold_path;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// A release or free that the driver has yet to hear of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deferred {
    pub handle: Handle,
    pub kind: Kind,
    pub context: Handle,
    /// The function that frees an allocation.
    pub free: usize,
    domain: DomainId,
    /// It is among the domain's `releases_under_way`, which another thread's drain waits for.
    is_counted: bool,
}

/// One that is not yet due.
#[derive(Clone, Copy, Default)]
pub(super) struct Kept {
    handle: Handle,
    kind: Kind,
    /// Its own and that of its address's earlier owner.
    slots: [Slot; 2],
    free: usize,
    bytes: u64,
}

#[derive(Default)]
pub struct Quarantine {
    /// The other objects and the events, which would otherwise push them out.
    queues: [Fifo<Kept>; 2],
    bytes: u64,
    /// The application has released the context.
    closed: bool,
    /// Released objects whose destructor callback has not run. Anything might be holding them.
    pub awaited: FxHashSet<Id>,
}

/// The releases that the caller of an operation must make, in order. Most have one at most.
#[derive(Default)]
pub struct Due {
    first: Option<Deferred>,
    pub(super) rest: Vec<Deferred>,
    /// Domains that were drained while another thread was making their releases. The caller must wait for those too.
    pub(super) elsewhere: Vec<DomainId>,
}

impl Due {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.elsewhere.is_empty()
    }

    pub fn stop_waiting(&mut self) {
        self.elsewhere.clear();
    }

    #[inline(always)]
    pub fn take_each(&mut self, mut release: impl FnMut(&Deferred)) {
        if let Some(first) = &self.first {
            release(first);
            self.first = None;
            if !self.rest.is_empty() {
                cold_path();
                self.rest.drain(..).for_each(|deferred| release(&deferred));
            }
        }
    }
}

impl Quarantine {
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Whether the driver still has the object, so that its address can name nothing else.
    pub fn keeps(&self, handle: Handle) -> bool {
        self.queues.iter().flat_map(Fifo::iter).any(|kept| kept.handle == handle)
    }
}

impl Graph {
    /// Makes due all that the context of `handle` has deferred.
    pub fn drain(&self, op: &mut Op, handle: Handle) {
        self.with_object(handle, op, |tx, _| tx.drain());
    }

    pub fn drain_all(&self, op: &mut Op) {
        self.all_domains().for_each(|domain| self.with(domain, op, |tx| tx.drain()));
    }

    /// To be called when a due release has been made.
    #[inline(always)]
    pub fn settled(&self, deferred: &Deferred) {
        if deferred.is_counted {
            cold_path();
            self.shelf(deferred.domain).releases_under_way.fetch_sub(1, AcqRel);
        }
    }

    /// Whether other threads are still making releases that `due` must come after. Its own must have been made.
    pub fn is_settling(&self, due: &mut Due) -> bool {
        due.elsewhere.retain(|&domain| self.shelf(domain).releases_under_way.load(Acquire) > 0);
        !due.elsewhere.is_empty()
    }
}

impl Tx<'_> {
    /// Takes over the last release of `slot` if nobody could tell, and returns whether it did.
    #[inline(always)]
    pub(super) fn quarantine(&mut self, slot: Slot) -> bool {
        let (object, settings, quarantine) = (&self.d[slot], &self.graph.settings, &self.d.quarantine);
        let is_plain_event = object.kind == Kind::Event && object.children == 0 && quarantine.awaited.is_empty();
        let is_usual = (object.kind == Kind::Buffer || is_plain_event)
            && !object.has(flag::PINNED | flag::HAS_DESTRUCTOR | flag::DOOMS_WAITERS)
            && object.bytes <= settings.quarantine_bytes
            && self.takes_releases();
        let Some(bytes) = (if is_usual { Some(object.bytes) } else { self.weigh_for_quarantine(slot) }) else {
            return false;
        };
        self.defer(slot, bytes);
        true
    }

    #[inline(always)]
    fn takes_releases(&self) -> bool {
        !self.d.quarantine.closed && self.d.id != ROOT && self.graph.settings.quarantine_objects > 0
    }

    /// The bytes that deferring the release would keep, unless it must not be deferred.
    #[cold]
    fn weigh_for_quarantine(&mut self, slot: Slot) -> Option<u64> {
        let (object, settings) = (&self.d[slot], &self.graph.settings);
        let is_view = object.is_memory() && object.parent != NO_SLOT && self.d[object.parent].is_memory();
        let bytes = match is_view {
            true if self.d[object.parent].refs > 0 => 0,
            true => self.d[object.parent].bytes,
            false => object.bytes,
        };
        let shows = object.has(flag::PINNED | flag::HAS_DESTRUCTOR) || bytes > settings.quarantine_bytes;
        let may_hold_others = is_view || matches!(object.kind, Kind::Event | Kind::Kernel);
        match object.kind {
            Kind::Context => {
                self.drain();
                self.d.quarantine.closed = true;
            }
            // Deferred events may hold the queue, and some drivers only flush it when it is deleted.
            Kind::Queue => self.drain(),
            Kind::SubDevice | Kind::CommandBuffer | Kind::Semaphore => {}
            Kind::Event if object.children > 0 || object.has(flag::PINNED | flag::DOOMS_WAITERS) => {}
            Kind::Kernel if shows => {}
            _ if shows => {
                if object.has(flag::HAS_DESTRUCTOR) {
                    let id = self.d.id_of(slot);
                    self.d.quarantine.awaited.insert(id);
                }
                self.drain();
            }
            _ if may_hold_others && !self.d.quarantine.awaited.is_empty() => {}
            _ => return self.takes_releases().then_some(bytes),
        }
        None
    }

    #[inline(always)]
    pub(super) fn kept(&self, slot: Slot, bytes: u64) -> Kept {
        let object = &self.d[slot];
        let free =
            if let Some(Detail::Allocation(allocation)) = object.detail.as_deref() { allocation.free } else { 0 };
        let slots = [slot, object.earlier.map_or(slot, |earlier| earlier.slot())];
        Kept { handle: object.handle, kind: object.kind, slots, free, bytes }
    }

    #[inline(always)]
    fn defer(&mut self, slot: Slot, bytes: u64) {
        let (settings, kept) = (&self.graph.settings, self.kept(slot, bytes));
        let Quarantine { queues: [others, events], bytes: total, .. } = &mut self.d.quarantine;
        *total += bytes;
        // Surplus events wait for `trim_quarantine`, unless there are too many.
        let is_of_events = events.len() > others.len();
        if others.len() + events.len() >= settings.quarantine_objects << usize::from(is_of_events) {
            self.evict(usize::from(is_of_events), false);
        }
        while self.d.quarantine.bytes > settings.quarantine_bytes && self.d.quarantine.queues[0].len() > 0 {
            cold_path();
            self.evict(0, false);
        }
        self.d.quarantine.queues[usize::from(kept.kind == Kind::Event)].push(kept);
    }

    /// Before a wait, when the thread has time to spare and the device has work.
    pub(super) fn trim_quarantine(&mut self) {
        let [others, events] = self.d.quarantine.queues.each_ref().map(Fifo::len);
        let surplus = (others + events).saturating_sub(self.graph.settings.quarantine_objects);
        let surplus = surplus.min(events.saturating_sub(others));
        self.op.due.rest.reserve(surplus.saturating_sub(1));
        (0..surplus).rev().for_each(|left| self.evict(1, left == 0));
    }

    #[inline(always)]
    fn evict(&mut self, queue: usize, ends_batch: bool) {
        if let Some(&Kept { handle, kind, slots, free, bytes }) = self.d.quarantine.queues[queue].pop() {
            self.d.quarantine.bytes -= bytes;
            // The driver is about to use the address again.
            self.graph.index.prefetch(handle);
            slots.into_iter().for_each(|slot| self.d.objects.prefetch(slot));
            self.make_due(Kept { handle, kind, slots, free, bytes }, ends_batch);
        }
    }

    pub(super) fn drain(&mut self) {
        if self.graph.shelf(self.d.id).releases_under_way.load(Acquire) > 0 {
            self.op.due.elsewhere.push(self.d.id);
        }
        let [others, events] = self.d.quarantine.queues.each_ref().map(Fifo::len);
        (1..=events + others).for_each(|nth| self.evict(usize::from(nth <= events), nth == events + others));
    }

    #[inline(always)]
    pub(super) fn make_due(&mut self, Kept { handle, kind, free, .. }: Kept, ends_batch: bool) {
        // A build fails while a kernel exists, and a free needs its context.
        let is_counted = ends_batch || kind == Kind::Kernel || kind.is_allocation();
        let deferred = Deferred { handle, kind, context: self.d.context, free, domain: self.d.id, is_counted };
        if is_counted {
            cold_path();
            self.graph.shelf(deferred.domain).releases_under_way.fetch_add(1, AcqRel);
        }
        match &mut self.op.due {
            Due { first: first @ None, .. } => *first = Some(deferred),
            Due { rest, .. } => {
                cold_path();
                rest.push(deferred)
            }
        }
    }
}
