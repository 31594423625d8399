//! What the stores of all contexts share.

use super::index::Index;
use super::owned::Owned;
use super::{Class, Handle, Object};
use crate::lock::{Lock, rank};
use crate::rules::live::Cell;
use crate::rules::{Change, Kind, Rule, SiteId};
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// What the graph needs from the layer around it. It is called under a context's lock.
pub trait Host: Sync {
    fn cell(&self) -> &'static Cell;
    fn free_cell(&self, cell: &'static Cell);
    /// The bytes at these addresses, or `None` if some cannot be read.
    fn read(&self, pieces: &[Range<usize>]) -> Option<Vec<u8>>;
    /// Whether nothing is mapped at `address`.
    fn is_unmapped(&self, address: usize) -> bool;
    /// Whether `address` is in a running frame of the calling thread.
    fn is_on_stack(&self, address: usize) -> bool;
    /// The calling thread's function whose frame has `address` now, if that can be found out. It is slow.
    fn activation_at(&self, address: usize) -> Option<Activation>;
    /// Whether the site has all the frames of its stack, and so tells which functions are running.
    fn is_whole(&self, site: SiteId) -> bool;
    /// Host memory has been lent, so the program's frees matter. No lock is held.
    fn watch_frees(&self);
    /// Lent memory has been freed, or its function has returned.
    fn memory_is_gone(&self, range: &Range<usize>);
    /// Whether the sources of transfers are compared whole, so that they need no sample.
    fn guards_sources(&self) -> bool;
    fn millis(&self) -> u64;
    /// Whether such a finding has been told, so that the next needs no costly detail.
    fn has_reported(&self, rule: Rule, kind: Kind, site: SiteId) -> bool;
    fn changed(&self, change: &Change);
    /// What `judge_pending` found may no longer hold.
    fn outdate_pending(&self);
}

/// Tells a running function from those that have its place on the stack later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Activation {
    /// 0 if no function has the place.
    pub return_address: usize,
    /// The outermost frame that was found. Activations with different roots cannot be compared.
    pub root: usize,
}

#[derive(Clone, Debug, Default)]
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

pub struct Process {
    pub settings: Settings,
    pub host: &'static dyn Host,
    pub index: Index,
    pub owned: Owned,
    pub unseen: Unseen,
    pub(super) serials: [AtomicU64; Kind::ALL.len()],
}

impl Process {
    pub fn new(settings: Settings, host: &'static dyn Host) -> Process {
        let (unseen, serials) = Default::default();
        Process { settings, host, index: Index::new(), owned: Owned::new(), unseen, serials }
    }
}

/// What may have been made without our seeing it: by a function that we do not know, or before a fork.
#[derive(Default)]
pub struct Unseen {
    /// A bit for each class, and one for allocations.
    classes: AtomicU32,
    /// Counts the calls that may have made such objects. At its maximum it no longer tells them apart.
    epoch: AtomicU8,
    /// Handles that such a function has returned, and that nobody has used yet.
    handles: Lock<FxHashSet<Handle>, { rank::TABLE }>,
}

impl Unseen {
    /// `None` stands for SVM and USM, here and below.
    fn bit(class: Option<Class>) -> u32 {
        1 << class.map_or(31, |class| class as u32)
    }

    pub fn allow(&self, class: Option<Class>) {
        self.allow_bits(Unseen::bit(class));
    }

    pub fn allow_any_object(&self) {
        self.allow_bits(!Unseen::bit(None));
    }

    pub fn allow_anything(&self) {
        self.allow_bits(u32::MAX);
    }

    fn allow_bits(&self, bits: u32) {
        self.classes.fetch_or(bits, Relaxed);
        let _ = self.epoch.fetch_update(Relaxed, Relaxed, |epoch| epoch.checked_add(1));
    }

    pub fn allow_handle(&self, handle: Handle) {
        self.handles.lock().insert(handle);
    }

    /// Whether an unknown function has returned `handle`. It says so once.
    pub fn take_handle(&self, handle: Handle) -> bool {
        self.handles.lock().remove(&handle)
    }

    pub fn is_any(&self) -> bool {
        self.epoch() > 0 || !self.handles.lock().is_empty()
    }

    pub fn may_exist(&self, class: Option<Class>) -> bool {
        self.classes.load(Relaxed) & Unseen::bit(class) != 0
    }

    /// Whether an object of `class` may have been made unseen since `released` was.
    pub fn may_succeed(&self, released: &Object, class: Option<Class>) -> bool {
        self.may_exist(class) && (released.released_in_epoch < self.epoch() || self.epoch() == u8::MAX)
    }

    pub(super) fn epoch(&self) -> u8 {
        self.epoch.load(Relaxed)
    }
}
