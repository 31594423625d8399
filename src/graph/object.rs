//! What is remembered of one object.

use super::Handle;
use super::allocations::Allocation;
use super::commands::{Place, Queue};
use super::domain::DomainId;
use super::index::Entry;
use super::kernels::Kernel;
use super::recordings::Recording;
use crate::record::cells::Cell;
use crate::rules::{Calls, Kind, Name, SiteId, State};
use smallvec::SmallVec;

/// An object's place in its domain. It stays valid while something holds the object.
pub type Slot = u32;
pub const NO_SLOT: u32 = u32::MAX;

/// A slot that can be kept without a hold: it stops resolving when the object is forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Id {
    pub slot: Slot,
    /// Never 0 in an object's id.
    pub generation: u32,
}

/// An id that can be kept outside the graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Token {
    pub(super) domain: DomainId,
    pub(super) id: Id,
}

pub mod flag {
    pub const DELETED: u16 = 1;
    /// Its count is unknown or has no meaning: a platform, a root device, an adopted object.
    pub const UNCOUNTED: u16 = 1 << 1;
    /// The application need not release it.
    pub const NO_LEAK: u16 = 1 << 2;
    /// It has, or may hold something that has, host-pointer storage or an interop partner.
    pub const PINNED: u16 = 1 << 3;
    pub const HAS_DESTRUCTOR: u16 = 1 << 4;
    /// Its bytes count towards the backlog.
    pub const BACKLOGGED: u16 = 1 << 5;
    /// A kernel may still name it, so its history outlives the reuse of its address.
    pub const WAS_BOUND: u16 = 1 << 6;
    /// Its address has gone to another object.
    pub const SUPERSEDED: u16 = 1 << 7;
    pub const UNSET_USER_EVENT: u16 = 1 << 8;
    /// A user event that was abandoned or set to an error: its waiters never run.
    pub const DOOMS_WAITERS: u16 = 1 << 9;
    /// An event that the driver must report as ended.
    pub const WAITED_FOR: u16 = 1 << 10;
    /// An allocation whose free the layer makes once the pending commands are done.
    pub const FREE_POSTPONED: u16 = 1 << 11;
    /// Fine-grained SVM with atomics.
    pub const SYNCHRONIZES_UNSEEN: u16 = 1 << 12;
    /// A buffer with a sub-buffer that only commands hold.
    pub const HAS_BUSY_PART: u16 = 1 << 13;
}

/// The fields that most calls touch come first, to share a cache line.
#[derive(Default)]
#[repr(C)]
pub struct Object {
    pub handle: Handle,
    pub generation: u32,
    pub kind: Kind,
    pub flags: u16,
    /// The application's references.
    pub refs: u32,
    /// Holds by children and command buffers; for an event or a program also by callbacks yet to run.
    pub children: u32,
    /// Holds by pending commands and waiting threads.
    pub work: u32,
    /// An event's pending command. For the other kinds a hint: the last command that held the object.
    pub command: Place,
    pub history: History,
    pub parent: Slot,
    pub tally: u32,
    pub created: SiteId,
    /// The release that took `refs` to 0.
    pub released: SiteId,
    pub serial: u64,
    pub bytes: u64,
    /// What an event's command used.
    pub subject: Id,
    /// The object that had this address before.
    pub earlier: Option<Entry>,
    pub detail: Option<Box<Detail>>,
}

/// What a new object starts with.
#[derive(Clone, Copy)]
pub struct Birth {
    pub handle: Handle,
    pub kind: Kind,
    pub parent: Slot,
    pub bytes: u64,
    pub flags: u16,
}

pub enum Detail {
    /// The sub-devices that it holds, in the root domain.
    Context(Vec<Id>),
    Queue(Queue),
    /// `offset` is into the parent, and `storage` is the `CL_MEM_USE_HOST_PTR` address or 0.
    Memory {
        offset: usize,
        storage: usize,
    },
    Kernel(Kernel),
    UnsetUserEvent(&'static Cell),
    Allocation(Allocation),
    CommandBuffer(Recording),
}

impl Object {
    #[inline(always)]
    pub fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    #[inline(always)]
    pub fn is_deleted(&self) -> bool {
        self.has(flag::DELETED)
    }

    #[inline(always)]
    pub fn is_unheld(&self) -> bool {
        self.refs | self.children | self.work == 0
    }

    pub fn state(&self) -> State {
        match self.refs {
            _ if self.is_deleted() => State::Deleted,
            0 => State::Held,
            _ => State::Owned,
        }
    }

    #[inline(always)]
    pub fn name(&self) -> Name {
        Name { kind: self.kind, serial: self.serial }
    }

    #[inline(always)]
    pub fn is_memory(&self) -> bool {
        matches!(self.kind, Kind::Buffer | Kind::SubBuffer | Kind::Image | Kind::Pipe)
    }

    pub fn label(&self) -> Option<&str> {
        match self.detail.as_deref() {
            Some(Detail::Kernel(kernel)) => Some(&kernel.name),
            _ => None,
        }
    }
}

/// The retains, and the releases but the last, counted by site.
#[derive(Default)]
pub struct History(SmallVec<[Touch; 2]>);

#[derive(Clone, Copy)]
struct Touch {
    /// The site, shifted left over a bit that is set for a release.
    key: u32,
    count: u32,
}

impl History {
    const SITES: usize = 32;

    #[inline(always)]
    pub fn note(&mut self, site: SiteId, is_release: bool) {
        let key = site.0 << 1 | u32::from(is_release);
        match self.0.iter_mut().find(|touch| touch.key == key) {
            Some(touch) => touch.count = touch.count.saturating_add(1),
            None => self.note_new(site, key),
        }
    }

    #[cold]
    #[inline(never)]
    fn note_new(&mut self, site: SiteId, key: u32) {
        if self.0.len() < Self::SITES || site == SiteId::NONE {
            self.0.push(Touch { key, count: 1 });
        } else {
            self.note(SiteId::NONE, key & 1 != 0);
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn calls(&self, releases: bool) -> impl Iterator<Item = Calls> + '_ {
        let wanted = self.0.iter().filter(move |touch| touch.key & 1 == u32::from(releases));
        wanted.map(|touch| Calls { site: SiteId(touch.key >> 1), count: touch.count.into() })
    }

    /// Rises with every retain and release.
    pub fn total(&self) -> u64 {
        self.0.iter().map(|touch| u64::from(touch.count)).sum()
    }
}
