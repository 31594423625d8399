//! Defers last releases, so that the driver cannot give a stale handle's address to a new object.
//!
//! A correct program must not notice. So a context's quarantine is drained before anything that could show
//! it, and nothing is deferred whose deletion the program can see: through a destructor callback, host-pointer
//! storage or an interop partner, of the object or of one that it may hold.
//!
//! Nor may it keep much memory. Some drivers let an event hold its command's objects, and a kernel its arguments.
//! Those were all owned at some time, so such a holder keeps at most what the context has released since. It
//! leaves when that passes the limit.

mod budget;
mod due;

pub use budget::Budget;
pub use due::{Deferred, Due};

use crate::graph::store::{Flags, Handle, Object, ObjectId, ObjectRef, PerObject, Slot, Store};
use crate::rules::Kind;
use budget::Claim;
use due::UnderWay;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// What a driver is taken to keep of a built program, besides two copies of its source.
const BUILT_PROGRAM_BYTES: u64 = 1 << 20;
/// Stands for `holds_since` in an entry that holds no other object.
const HOLDS_NOTHING: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Entry {
    handle: Handle,
    kind: Kind,
    free_function: usize,
    bytes: u64,
    /// `released_bytes` at a time when the application still owned all that this object may hold.
    holds_since: u64,
}

pub struct Quarantine {
    /// Apart from the others, which they would push out.
    events: VecDeque<Entry>,
    others: VecDeque<Entry>,
    /// Of the entries themselves.
    bytes: u64,
    /// Of every object that the application has released in this context, deferred or not.
    released_bytes: u64,
    /// No entry's `holds_since` is lower.
    earliest_hold: u64,
    /// `released_bytes` when each event and kernel was made.
    made_at: PerObject<u64>,
    claim: Claim,
    /// Released objects whose destructor callback has not run. Anything might be holding them.
    awaited_destructors: FxHashSet<ObjectId>,
    under_way: UnderWay,
}

/// What became of a last release.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub is_deferred: bool,
    /// The caller must drain the quarantines of other contexts.
    pub exceeds_budget: bool,
}

impl Quarantine {
    pub fn new(budget: &'static Budget, limit: u64) -> Quarantine {
        Quarantine {
            events: VecDeque::new(),
            others: VecDeque::new(),
            bytes: 0,
            released_bytes: 0,
            earliest_hold: HOLDS_NOTHING,
            made_at: PerObject::default(),
            claim: Claim::new(budget, limit),
            awaited_destructors: FxHashSet::default(),
            under_way: Box::leak(Box::default()),
        }
    }

    /// For a deleted context, whose quarantine has been drained.
    pub fn clear(&mut self) {
        (self.events, self.others, self.made_at, self.awaited_destructors) = Default::default();
        (self.bytes, self.earliest_hold) = (0, HOLDS_NOTHING);
        self.claim.adjust(0);
    }

    /// Whether the driver still has the object, so that its address can name nothing else.
    pub fn keeps(&self, object: &Object) -> bool {
        self.others.iter().chain(&self.events).any(|entry| (entry.handle, entry.kind) == (object.handle, object.kind))
    }

    #[inline]
    pub fn note_creation(&mut self, slot: Slot, kind: Kind) {
        if matches!(kind, Kind::Event | Kind::Kernel) {
            self.made_at.set(slot, self.released_bytes);
        }
    }

    /// An event may hold those in its command's wait list, and so all that they hold.
    #[inline]
    pub fn note_wait_list(&mut self, store: &Store, event: Slot, held: impl Iterator<Item = Slot>) {
        if self.released_bytes > 0
            && let Some(earliest) =
                held.filter(|&held| store[held].kind == Kind::Event).map(|held| self.made_at.get(held)).min()
        {
            self.made_at.set(event, earliest);
        }
    }

    pub fn note_destructor_ran(&mut self, object: ObjectId) {
        self.awaited_destructors.remove(&object);
    }

    /// Takes over the last release of `object`, if nobody could tell.
    #[inline(always)]
    pub fn release(&mut self, store: &Store, object: ObjectRef, due: &mut Due) -> Outcome {
        let entry = self.entry(store, object);
        self.released_bytes = self.released_bytes.saturating_add(entry.bytes);
        let is_deferred = self.may_defer(store, object, entry, due);
        if is_deferred {
            self.push(store, entry, due);
        }
        let exceeds_budget = !self.claim.fits(self.held_bytes()) && self.keep_to_limit(store, due);
        Outcome { is_deferred, exceeds_budget }
    }

    /// For an allocation that could not be freed until now, and that is not deferred any further.
    pub fn free_now(&mut self, store: &Store, slot: Slot, due: &mut Due) {
        self.make_due(store, self.entry(store, store.object(slot)), due);
    }

    #[inline(always)]
    fn entry(&self, store: &Store, object: ObjectRef) -> Entry {
        let Object { handle, kind, .. } = *object;
        let (bytes, holds_since) = match kind {
            Kind::Event => (object.bytes, self.made_at.get(object.slot)),
            Kind::Buffer => (object.bytes, HOLDS_NOTHING),
            _ => self.bytes_and_holds_since(store, object.slot),
        };
        let free_function = object.allocation().map_or(0, |freed| freed.free_function);
        Entry { handle, kind, free_function, bytes, holds_since }
    }

    /// For the entry of an object of a rarer kind.
    #[cold]
    fn bytes_and_holds_since(&self, store: &Store, slot: Slot) -> (u64, u64) {
        let object = &store[slot];
        let ancestors = || store.lineage(slot).skip(1).map(|up| &store[up]).take_while(|up| up.is_memory());
        match object.kind {
            Kind::Kernel if holds_only_owned_objects(store, slot) => (object.bytes, self.released_bytes),
            Kind::Kernel => (object.bytes, self.made_at.get(slot)),
            Kind::Program => {
                (BUILT_PROGRAM_BYTES + object.program().map_or(0, |program| 2 * program.source_bytes), HOLDS_NOTHING)
            }
            Kind::SubBuffer | Kind::Image if ancestors().next().is_some() => {
                (ancestors().take_while(|up| !up.is_owned()).last().map_or(0, |up| up.bytes), self.released_bytes)
            }
            _ => (object.bytes, HOLDS_NOTHING),
        }
    }

    /// Also drains the quarantine if the program could tell that it holds this object back.
    #[inline(always)]
    fn may_defer(&mut self, store: &Store, object: ObjectRef, entry: Entry, due: &mut Due) -> bool {
        let settings = &store.process.settings;
        let is_visible = object.has(Flags::SHARED | Flags::HAS_DESTRUCTOR) || entry.bytes > settings.quarantine_bytes;
        match entry.kind {
            Kind::SubDevice | Kind::CommandBuffer | Kind::Semaphore | Kind::Accelerator => return false,
            Kind::Event if object.children > 0 || object.has(Flags::SHARED | Flags::FAILED) => return false,
            Kind::Kernel if is_visible => return false,
            Kind::Program if !object.has(Flags::HAS_DESTRUCTOR) && is_visible => return false,
            // Deferred events may hold a queue, and some drivers only flush it when it is deleted.
            Kind::Context | Kind::Queue => {
                self.drain(store, due);
                return false;
            }
            _ if is_visible => {
                self.drain_for(store, object.slot, due);
                return false;
            }
            _ => {}
        }
        let may_hold_too_much = entry.holds_since != HOLDS_NOTHING
            && (!self.awaited_destructors.is_empty()
                || self.released_bytes - entry.holds_since > settings.quarantine_bytes);
        !may_hold_too_much && store.context != 0 && !store.is_released && settings.quarantine_objects > 0
    }

    /// The program can see the deletion of this object, which anything deferred may hold.
    #[cold]
    fn drain_for(&mut self, store: &Store, slot: Slot, due: &mut Due) {
        if store[slot].has(Flags::HAS_DESTRUCTOR) {
            self.awaited_destructors.insert(store.id_of(slot));
        }
        self.drain(store, due);
    }

    #[inline(always)]
    fn push(&mut self, store: &Store, entry: Entry, due: &mut Due) {
        // Surplus events wait for `trim`, unless there are twice too many.
        let are_most_events = self.events.len() > self.others.len();
        let limit = store.process.settings.quarantine_objects << usize::from(are_most_events);
        if self.events.len() + self.others.len() >= limit {
            let oldest = if are_most_events { self.events.pop_front() } else { self.others.pop_front() };
            self.evict(store, oldest, due);
        }
        self.bytes += entry.bytes;
        self.earliest_hold = self.earliest_hold.min(entry.holds_since);
        if entry.kind == Kind::Event { self.events.push_back(entry) } else { self.others.push_back(entry) }
    }

    /// The entries and what the holders among them may hold are both the latest releases, so one covers the other.
    fn held_bytes(&self) -> u64 {
        self.bytes.max(self.released_bytes.saturating_sub(self.earliest_hold))
    }

    /// Returns whether the process is over its budget even so.
    #[cold]
    fn keep_to_limit(&mut self, store: &Store, due: &mut Due) -> bool {
        let limit = store.process.settings.quarantine_bytes;
        let earliest_allowed = self.released_bytes.saturating_sub(limit);
        if self.earliest_hold != HOLDS_NOTHING {
            let mut expired = Vec::new();
            for entries in [&mut self.events, &mut self.others] {
                expired.extend(entries.iter().filter(|entry| entry.holds_since < earliest_allowed));
                entries.retain(|entry| entry.holds_since >= earliest_allowed);
            }
            for entry in expired {
                self.evict(store, Some(entry), due);
            }
            let holds = self.events.iter().chain(&self.others).map(|entry| entry.holds_since);
            self.earliest_hold = holds.min().unwrap_or(HOLDS_NOTHING);
        }
        while self.bytes > limit {
            let oldest = self.others.pop_front();
            self.evict(store, oldest, due);
        }
        self.claim.adjust(self.held_bytes())
    }

    /// Lets surplus events go. For the moment before a wait, when the thread has time and the device has work.
    pub fn trim(&mut self, store: &Store, due: &mut Due) {
        let (events, others) = (self.events.len(), self.others.len());
        let surplus = (events + others).saturating_sub(store.process.settings.quarantine_objects);
        let surplus = surplus.min(events.saturating_sub(others));
        if surplus > 0 {
            // Events have no bytes to account for, so they need no `evict`.
            let context = store.context;
            due.extend(self.events.range(..surplus).map(|&Entry { handle, kind, .. }| Deferred {
                handle,
                kind,
                context,
                free_function: 0,
            }));
            self.events.drain(..surplus);
            due.announce(self.under_way);
        }
    }

    /// Makes every release due, and has the caller wait for those that other threads are making.
    #[cold]
    pub fn drain(&mut self, store: &Store, due: &mut Due) {
        let had_events = !self.events.is_empty();
        due.wait_for(self.under_way);
        while let Some(oldest) = self.events.pop_front() {
            self.evict(store, Some(oldest), due);
        }
        if had_events {
            due.announce(self.under_way);
        }
        self.earliest_hold = HOLDS_NOTHING;
        self.drain_all_but_events(store, due);
    }

    pub fn drain_all_but_events(&mut self, store: &Store, due: &mut Due) {
        let had_others = !self.others.is_empty();
        due.wait_for(self.under_way);
        while let Some(oldest) = self.others.pop_front() {
            self.evict(store, Some(oldest), due);
        }
        if had_others {
            due.announce(self.under_way);
        }
        self.claim.adjust(self.held_bytes());
    }

    #[inline(always)]
    fn evict(&mut self, store: &Store, entry: Option<Entry>, due: &mut Due) {
        if let Some(entry) = entry {
            self.bytes -= entry.bytes;
            due.count(entry.bytes);
            self.make_due(store, entry, due);
        }
    }

    #[inline(always)]
    fn make_due(&self, store: &Store, Entry { handle, kind, free_function, .. }: Entry, due: &mut Due) {
        due.push(Deferred { handle, kind, context: store.context, free_function });
        // A build fails while a kernel exists, and a free needs its context.
        if kind == Kind::Kernel || kind.is_allocation() {
            due.announce(self.under_way);
        }
    }
}

fn holds_only_owned_objects(store: &Store, kernel: Slot) -> bool {
    let mut bindings = store[kernel].kernel().into_iter().flat_map(|kernel| kernel.arguments.bindings());
    store[kernel].parent.is_none_or(|program| store[program].is_owned())
        && bindings.all(|(_, binding)| store.resolve(binding.object).is_some_and(|argument| store[argument].is_owned()))
}
