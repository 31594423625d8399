//! What is remembered of one object.

use super::details::Detail;
use super::ids::{CommandSlot, FunctionSlot, ObjectId, Slot};
use super::index::Location;
use super::{Class, Handle};
use crate::rules::{Calls, Kind, Name, SiteId, State};
use smallvec::SmallVec;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq)]
    pub struct Flags: u32 {
        const DELETED = 1;
        /// Its count is unknown or has no meaning: a platform, a root device, an adopted object.
        const UNCOUNTED = 1 << 1;
        /// The application need not release it.
        const NO_LEAK = 1 << 2;
        /// It shares its storage or state with the host or another API, or may hold an object that does.
        const SHARED = 1 << 3;
        /// SVM or USM, which has an address and no handle.
        const ALLOCATION = 1 << 4;
        /// A kernel may still name it, so its history outlives the reuse of its address.
        const WAS_BOUND = 1 << 5;
        /// Its address has gone to another object.
        const SUPERSEDED = 1 << 6;
        const UNSET_USER_EVENT = 1 << 7;
        /// An unset user event that a command waits for.
        const BLOCKS_COMMANDS = 1 << 8;
        /// A user event that was abandoned or set to an error: its waiters never run.
        const FAILED = 1 << 9;
        /// An event that the driver must report as ended.
        const WAITED_FOR = 1 << 10;
        /// An allocation whose free the layer makes once the pending commands are done.
        const FREE_POSTPONED = 1 << 11;
        /// Fine-grained SVM with atomics, through which the host can wait unseen.
        const HAS_ATOMICS = 1 << 12;
        /// A queue whose commands have ended when their enqueue returns.
        const RUNS_ON_CALLER = 1 << 13;
        const HAS_DESTRUCTOR = 1 << 14;
        /// Memory that kernels only read, or only write.
        const READ_ONLY = 1 << 16;
        const WRITE_ONLY = 1 << 17;
        /// SVM that several commands and the host may use at once.
        const FINE_GRAINED = 1 << 18;
    }
}

/// The fields that most calls touch come first, to share a cache line.
#[derive(Default)]
#[repr(C)]
pub struct Object {
    pub handle: Handle,
    /// 0 in a vacant slot.
    pub(super) generation: u32,
    pub kind: Kind,
    /// The number of unknown calls before its last release; see [`Unseen`](super::Unseen).
    pub(super) released_in_epoch: u8,
    pub flags: Flags,
    /// The application's references.
    pub refs: u32,
    /// Holds by children and command buffers; for an event or a program also by callbacks yet to run.
    pub children: u32,
    /// Holds by pending commands and waiting threads.
    pub work: u32,
    /// The latest command that held it, which may have been retired.
    pub last_user: Option<CommandSlot>,
    pub history: History,
    /// An event's pending command, or a semaphore's latest signal.
    pub command: Option<CommandSlot>,
    pub parent: Option<Slot>,
    pub created: SiteId,
    /// The release that took `refs` to 0.
    pub released: SiteId,
    pub serial: u64,
    pub bytes: u64,
    /// What an event's command used, or the parent of another object that is deleted.
    pub related: Option<ObjectId>,
    /// The object that had this address before.
    pub earlier: Option<Location>,
    pub detail: Option<Box<Detail>>,
    /// A kernel's function, or the one that an event's command launched.
    pub function: Option<FunctionSlot>,
}

/// An object with its slot, so that several readers look it up once.
#[derive(Clone, Copy)]
pub struct ObjectRef<'a> {
    pub slot: Slot,
    pub(super) object: &'a Object,
}

impl std::ops::Deref for ObjectRef<'_> {
    type Target = Object;

    fn deref(&self) -> &Object {
        self.object
    }
}

impl Object {
    /// Whether it has any of `flags`.
    pub fn has(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    /// `slot` is its own.
    pub fn id(&self, slot: Slot) -> ObjectId {
        ObjectId { slot, generation: self.generation }
    }

    pub fn is_deleted(&self) -> bool {
        self.has(Flags::DELETED)
    }

    pub fn is_owned(&self) -> bool {
        self.refs > 0
    }

    pub fn is_unheld(&self) -> bool {
        self.refs | self.children | self.work == 0
    }

    /// Drops the hold of a command or a waiting thread. Returns whether the object is now idle, or is an unset user event.
    pub fn drop_work_hold(&mut self) -> bool {
        self.work -= 1;
        self.refs | self.work == 0 || self.has(Flags::UNSET_USER_EVENT)
    }

    pub fn is_memory(&self) -> bool {
        Class::Memory.admits(self.kind)
    }

    pub fn state(&self) -> State {
        match self.refs {
            _ if self.is_deleted() => State::Deleted,
            0 => State::Held,
            _ => State::Owned,
        }
    }

    pub fn name(&self) -> Name {
        Name { kind: self.kind, serial: self.serial }
    }
}

/// The retains, and the releases but the last, counted by site.
#[derive(Default)]
pub struct History(SmallVec<[SiteCount; 2]>);

#[derive(Clone, Copy)]
struct SiteCount {
    /// The site, shifted left over a bit that is set for a release.
    key: u32,
    count: u32,
}

impl History {
    const SITES: usize = 32;

    #[inline]
    pub fn note(&mut self, site: SiteId, is_release: bool) {
        let key = site.0 << 1 | u32::from(is_release);
        match self.0.iter_mut().find(|known| known.key == key) {
            Some(known) => known.count = known.count.saturating_add(1),
            None => self.note_new(site, key),
        }
    }

    #[cold]
    fn note_new(&mut self, site: SiteId, key: u32) {
        if self.0.len() < Self::SITES || site == SiteId::NONE {
            self.0.push(SiteCount { key, count: 1 });
        } else {
            self.note(SiteId::NONE, key & 1 != 0);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn calls(&self, releases: bool) -> impl Iterator<Item = Calls> + '_ {
        let wanted = self.0.iter().filter(move |known| known.key & 1 == u32::from(releases));
        wanted.map(|known| Calls { site: SiteId(known.key >> 1), count: known.count.into() })
    }

    /// Rises with every retain and release.
    pub fn total(&self) -> u64 {
        self.0.iter().map(|known| u64::from(known.count)).sum()
    }
}
