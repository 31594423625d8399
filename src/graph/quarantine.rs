//! Defers last releases, so that the driver cannot give a stale handle's address to a new object.
//!
//! A correct program must not notice. So a context's quarantine is drained before anything that could show
//! it, and nothing is deferred whose deletion the program can see: through a destructor callback, host-pointer
//! storage or an interop partner, of the object or of one that it may hold.

use super::domain::{DomainId, ROOT};
use super::object::{Detail, Id, NO_SLOT, Slot, flag};
use super::{Graph, Handle, Op, Tx};
use crate::rules::Kind;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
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
    bytes: u64,
}

#[derive(Default)]
pub struct Quarantine {
    /// The other objects and the events, which would otherwise push them out.
    queues: [VecDeque<Deferred>; 2],
    bytes: u64,
    /// The application has released the context.
    closed: bool,
    /// Released objects whose destructor callback has not run. Anything might be holding them.
    pub awaited: FxHashSet<Id>,
}

impl Deferred {
    /// A build fails while a kernel exists, and a free needs its context: another thread's drain waits for these.
    fn holds_others_up(&self) -> bool {
        self.kind == Kind::Kernel || self.kind.is_allocation()
    }
}

impl Quarantine {
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Whether the driver still has the object, so that its address can name nothing else.
    pub fn keeps(&self, handle: Handle) -> bool {
        self.queues.iter().flatten().any(|deferred| deferred.handle == handle)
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
        if deferred.holds_others_up() {
            self.shelf(deferred.domain).releases_under_way.fetch_sub(1, AcqRel);
        }
    }

    /// Whether another thread is still making releases that it took from the quarantine of `handle`'s context.
    pub fn is_settling(&self, handle: Handle) -> bool {
        self.index.get(handle).is_some_and(|entry| self.shelf(entry.domain()).releases_under_way.load(Acquire) > 0)
    }
}

impl Tx<'_> {
    /// Takes over the last release of `slot` if nobody could tell, and returns whether it did.
    #[inline(always)]
    pub(super) fn quarantine(&mut self, slot: Slot) -> bool {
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
            _ if self.d.quarantine.closed || self.d.id == ROOT || settings.quarantine_objects == 0 => {}
            _ => {
                self.defer(slot, bytes);
                return true;
            }
        }
        false
    }

    #[inline(always)]
    pub(super) fn deferred(&self, slot: Slot, bytes: u64) -> Deferred {
        let object = &self.d[slot];
        let free =
            if let Some(Detail::Allocation(allocation)) = object.detail.as_deref() { allocation.free } else { 0 };
        Deferred { handle: object.handle, kind: object.kind, context: self.d.context, free, domain: self.d.id, bytes }
    }

    #[inline(always)]
    fn defer(&mut self, slot: Slot, bytes: u64) {
        let settings = &self.graph.settings;
        self.d.quarantine.bytes += bytes;
        loop {
            let Quarantine { queues: [others, events], bytes, .. } = &mut self.d.quarantine;
            let oldest = match others.len() + events.len() >= settings.quarantine_objects {
                true if events.len() > others.len() => events.pop_front(),
                false if *bytes <= settings.quarantine_bytes => None,
                _ => others.pop_front(),
            };
            let Some(oldest) = oldest else { break };
            *bytes -= oldest.bytes;
            self.make_due(oldest);
        }
        let deferred = self.deferred(slot, bytes);
        self.d.quarantine.queues[usize::from(deferred.kind == Kind::Event)].push_back(deferred);
    }

    pub(super) fn drain(&mut self) {
        self.d.quarantine.bytes = 0;
        for queue in [1, 0] {
            while let Some(deferred) = self.d.quarantine.queues[queue].pop_front() {
                self.make_due(deferred);
            }
        }
    }

    #[inline(always)]
    pub(super) fn make_due(&mut self, deferred: Deferred) {
        if deferred.holds_others_up() {
            self.graph.shelf(deferred.domain).releases_under_way.fetch_add(1, AcqRel);
        }
        self.op.due.push(deferred);
    }
}
