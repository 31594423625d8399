//! The shadow graph: safe Rust without FFI or I/O. Operations go in and findings come out.
//!
//! Each context has a [`Domain`] of its own under its own lock, as one call only changes objects of one
//! context. Devices and adopted objects live in the root domain. An [`Index`] that is read without a lock
//! finds a handle's domain, and [`Owned`] answers "is this a live buffer?" by itself. At most one domain is
//! locked at a time: work for another is queued as a [`Later`].

mod allocations;
mod backlog;
mod callbacks;
mod commands;
mod deletion;
mod domain;
mod enqueue;
mod events;
mod fifo;
mod growth;
mod host_memory;
mod index;
mod kernels;
mod leaks;
mod lifetime;
mod mappings;
#[cfg(test)]
mod model_tests;
mod object;
mod objects;
mod owned;
mod picture;
mod quarantine;
mod queries;
mod queued_frees;
mod quick;
mod recordings;
mod region;
mod segments;
mod story;
mod validity;

pub use allocations::Free;
pub use commands::{Order, Proof, Ticket};
pub use enqueue::{Action, Work};
pub use kernels::{ArgumentType, ExecInfo, Target};
pub use lifetime::{ContextTraits, New};
pub use mappings::Map;
pub use object::Token;
pub use quarantine::Deferred;
pub use quick::{Caller, Home};
pub use region::{Region, Span};
pub use validity::{Class, Parameter, Purpose, Vetted};

use crate::record::cells::Cell;
use crate::rules::{Finding, Kind, Name, Rule, SiteId};
use crate::trace::Change;
use domain::{Domain, DomainId, ROOT};
use index::{Entry, Index};
use object::{Id, Slot};
use owned::Owned;
use quarantine::Due;
use segments::Segments;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The standard mutex without its poisoning, which costs as much as the locking.
type Lock<T> = rustix_futex_sync::Mutex<T>;
type Locked<'a, T> = rustix_futex_sync::MutexGuard<'a, T>;

/// An OpenCL handle or an SVM pointer, as a number: it is never read through.
pub type Handle = usize;

/// How many deleted contexts keep their objects' histories.
const REMEMBERED_CONTEXTS: usize = 32;

/// What the graph needs from the process. It is called under a domain's lock.
pub trait Host: Sync {
    fn cell(&self) -> &'static Cell;
    fn free_cell(&self, cell: &'static Cell);
    /// The bytes at these addresses, or `None` if some cannot be read.
    fn read(&self, pieces: &[Range<usize>]) -> Option<Vec<u8>>;
    /// Whether nothing is mapped at `address`.
    fn is_unmapped(&self, address: usize) -> bool;
    fn millis(&self) -> u64;
    /// Whether such a finding has been told, so that the next needs no costly detail.
    fn has_reported(&self, rule: Rule, kind: Kind, site: SiteId) -> bool;
    fn changed(&self, change: &Change);
    /// What `judge_pending` found may no longer hold.
    fn outdate_pending(&self);
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// Faulty calls are kept from the driver, and so have no effect on the graph.
    pub skips: bool,
    /// The layer registers destructor callbacks of its own.
    pub audits: bool,
    /// Someone listens to [`Host::changed`].
    pub observed: bool,
    pub quarantine_objects: usize,
    pub quarantine_bytes: u64,
    pub growth_objects: u64,
    pub growth_bytes: u64,
    pub backlog_commands: u32,
    pub backlog_bytes: u64,
}

pub struct Graph {
    settings: Settings,
    host: &'static dyn Host,
    index: Index,
    owned: Owned,
    domains: Segments<Shelf>,
    registry: Mutex<Registry>,
    serials: [AtomicU64; Kind::ALL.len()],
    trends: Mutex<growth::Trends>,
    /// Orders the watched transfers against the commands that write host memory, across contexts.
    transfer_clock: AtomicU64,
    /// Objects can come into being unseen, so an unknown handle may be valid.
    adopting: AtomicBool,
    /// No command has been retired since `judge_pending`.
    pending_is_current: AtomicBool,
}

/// Aligned so that two contexts never share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shelf {
    domain: Lock<Domain>,
    /// Deferred releases that have left the quarantine and not yet reached the driver.
    releases_under_way: AtomicU32,
}

#[derive(Default)]
struct Registry {
    highest: DomainId,
    opened: u64,
    dead: VecDeque<DomainId>,
    free: Vec<DomainId>,
}

/// One API call or callback on its way through the graph: who makes it, and what came of it.
#[derive(Default)]
pub struct Op {
    /// `NONE` if no stack was taken; findings then get one afterwards.
    pub site: SiteId,
    pub thread: u32,
    /// The object whose callback this thread is running.
    pub calling_back: Handle,
    pub findings: Vec<Finding>,
    /// The call must not reach the driver.
    pub refusal: Option<Refusal>,
    /// Releases that the caller must now make.
    pub due: Due,
    /// A command named an object that its queue's context does not have.
    pub met_stranger: bool,
    /// The last object that was created, if someone listens.
    pub made: Option<Name>,
    /// The caller of a release would rather tell listeners itself that the object is deleted.
    pub takes_deletion: bool,
    /// The object's size, if that is left to the caller.
    pub deleted_bytes: Option<u64>,
    later: Vec<Later>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Handle(Class),
    WaitList,
    KernelArguments,
    Pointer,
    /// The layer does it later, and the call succeeds.
    Postponed,
}

enum Later {
    DropDevices(Vec<Id>),
    Bury(DomainId),
    Confirm(Box<host_memory::Suspicion>),
    TellEarlierOwner { finding: usize, handle: Handle, owner: Entry },
    JudgeForeignFree(Kind, usize),
    ForgetCommands,
}

/// An operation with one domain locked.
struct Tx<'a> {
    graph: &'a Graph,
    d: &'a mut Domain,
    op: &'a mut Op,
}

/// A panic turns checking off, so whatever a poisoned lock guards is only read on the way out.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Op {
    #[inline(always)]
    pub fn new(thread: u32, calling_back: Handle) -> Op {
        Op { thread, calling_back, ..Op::default() }
    }

    /// If not, there has been no finding, and one release at most has come due.
    #[inline(always)]
    pub fn has_memory(&self) -> bool {
        self.findings.capacity() | self.later.capacity() | self.due.rest.capacity() | self.due.elsewhere.capacity() != 0
    }

    /// Stands in for the drop, which costs more than seeing that there is nothing to drop.
    #[cold]
    pub fn free_memory(&mut self) {
        (self.findings, self.later, self.due) = Default::default();
    }

    /// Nothing needs the caller's attention.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.findings.is_empty() && self.due.is_empty()
    }
}

impl Graph {
    pub fn new(settings: Settings, host: &'static dyn Host) -> Graph {
        Graph {
            settings,
            host,
            index: Index::new(),
            owned: Owned::new(),
            domains: Segments::new(),
            registry: Mutex::default(),
            serials: Default::default(),
            trends: Mutex::default(),
            transfer_clock: AtomicU64::new(0),
            adopting: AtomicBool::new(false),
            pending_is_current: AtomicBool::new(false),
        }
    }

    /// From now on an unknown handle is adopted and not reported.
    pub fn start_adopting(&self) {
        self.adopting.store(true, Relaxed);
    }

    pub fn name(&self, handle: Handle) -> Option<Name> {
        let entry = self.index.get(handle)?;
        let domain = self.shelf(entry.domain()).domain.lock();
        domain.slot_of(handle, entry).map(|slot| domain[slot].name())
    }

    #[inline(always)]
    fn shelf(&self, domain: DomainId) -> &Shelf {
        self.domains.get_or_grow(domain as usize)
    }

    #[inline(always)]
    fn with<T>(&self, domain: DomainId, op: &mut Op, work: impl FnOnce(&mut Tx) -> T) -> T {
        self.within(self.shelf(domain).domain.lock(), op, work)
    }

    #[inline(always)]
    fn within<T>(&self, mut d: Locked<Domain>, op: &mut Op, work: impl FnOnce(&mut Tx) -> T) -> T {
        d.witness(op.thread, op.site);
        let result = work(&mut Tx { graph: self, d: &mut d, op });
        drop(d);
        if !op.later.is_empty() {
            self.catch_up(op);
        }
        result
    }

    /// Runs `work` on the object that `handle` names or last named.
    #[inline(always)]
    fn with_object<T>(&self, handle: Handle, op: &mut Op, work: impl FnOnce(&mut Tx, Slot) -> T) -> Option<T> {
        let entry = self.index.get(handle)?;
        self.with(entry.domain(), op, |tx| tx.d.slot_of(handle, entry).map(|slot| work(tx, slot)))
    }

    fn all_domains(&self) -> std::ops::RangeInclusive<DomainId> {
        ROOT..=lock(&self.registry).highest
    }

    #[cold]
    fn catch_up(&self, op: &mut Op) {
        for later in std::mem::take(&mut op.later) {
            match later {
                Later::DropDevices(devices) => self.with(ROOT, op, |tx| {
                    devices.into_iter().for_each(|device| tx.drop_child_hold(device.slot));
                }),
                Later::Bury(domain) => self.bury(domain),
                Later::Confirm(suspicion) => self.confirm(op, *suspicion),
                Later::TellEarlierOwner { finding, handle, owner } => {
                    self.tell_earlier_owner(op, finding, handle, owner)
                }
                Later::JudgeForeignFree(kind, address) => self.judge_foreign_free(op, kind, address),
                Later::ForgetCommands => self.forget_commands(op),
            }
        }
    }

    fn open_domain(&self, op: &Op) -> DomainId {
        let mut registry = lock(&self.registry);
        registry.opened += 1;
        let (opened, reused) = (registry.opened, registry.free.pop());
        let id = reused.unwrap_or_else(|| {
            registry.highest += 1;
            registry.highest
        });
        drop(registry);
        self.shelf(id).domain.lock().open(id, opened, op.thread);
        id
    }

    /// Remembers a deleted context's domain, and recycles the oldest such one.
    fn bury(&self, domain: DomainId) {
        let oldest = {
            let mut registry = lock(&self.registry);
            registry.dead.push_back(domain);
            (registry.dead.len() > REMEMBERED_CONTEXTS).then(|| registry.dead.pop_front()).flatten()
        };
        if let Some(oldest) = oldest {
            self.shelf(oldest).domain.lock().clear(self);
            lock(&self.registry).free.push(oldest);
        }
    }
}

impl Tx<'_> {
    /// The slot of `handle`, if it belongs to this domain.
    #[inline(always)]
    fn find(&self, handle: Handle) -> Option<Slot> {
        self.d.slot_of(handle, self.graph.index.get(handle)?)
    }

    /// As `find`, but not for a deleted object.
    #[inline(always)]
    fn find_alive(&self, handle: Handle) -> Option<Slot> {
        self.find(handle).filter(|&slot| !self.d[slot].is_deleted())
    }

    fn refuse(&mut self, refusal: Refusal) {
        if self.graph.settings.skips {
            self.op.refusal.get_or_insert(refusal);
        }
    }

    #[inline(always)]
    fn tell(&self, change: impl FnOnce(&Domain) -> Change) {
        if self.graph.settings.observed {
            self.graph.host.changed(&change(self.d));
        }
    }
}
