//! What each kind of OpenCL call does to a context. The methods of [`Graph`] find the context and lock it, and those of
//! [`Context`] change it and tell its checks.

mod allocations;
mod arguments;
mod audit;
mod callbacks;
mod completion;
mod creation;
mod enqueue;
mod exit;
mod gather;
mod handles;
mod host_memory;
mod later;
mod programs;
mod queries;
mod recordings;
mod references;
mod segments;
mod unknown;
mod waits;

pub use allocations::{Free, Sharing};
pub use arguments::{ExecInfo, HandleSized, PointerType, Target};
pub use callbacks::Destruction;
pub use creation::{New, Particulars, QueueTraits};
pub use enqueue::{Accepted, Ticket};
pub use handles::{Suspect, Vetting};
pub use host_memory::HostUses;
pub use unknown::UnknownEffects;

use crate::graph::checks::{Checks, Op, ProcessWide, RecentContext, Shadow};
use crate::graph::quarantine::{Budget, Quarantine};
use crate::graph::store::{Class, ContextId, Handle, Host, Object, ObjectId, Process, Settings, Slot, Store, Token};
use crate::graph::timeline::Timeline;
use crate::lock::{Lock, Locked, rank};
use crate::rules::Change;
use segments::Segments;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};

/// How many deleted contexts keep their objects' histories.
const REMEMBERED_CONTEXTS: usize = 32;

pub struct Graph {
    shared: &'static Shared,
    contexts: Segments<Aligned>,
    registry: Lock<Registry, { rank::TABLE }>,
}

struct Shared {
    process: Process,
    budget: Budget,
    checks: ProcessWide,
}

/// Two contexts never share a cache line.
#[repr(align(128))]
struct Aligned(Lock<Context, { rank::CONTEXT }>);

type LockedContext<'a> = Locked<'a, Context, { rank::CONTEXT }>;

#[derive(Default)]
struct Registry {
    highest: u32,
    opened: u64,
    deleted: VecDeque<ContextId>,
    vacant: Vec<ContextId>,
    /// The context whose quarantine was last drained to keep to the budget.
    last_drained: u32,
}

struct Context {
    shadow: Shadow,
    checks: Checks,
    /// Those that were released with commands on them, which nobody may ever wait for.
    released_queues: VecDeque<ObjectId>,
}

impl Deref for Context {
    type Target = Shadow;

    fn deref(&self) -> &Shadow {
        &self.shadow
    }
}

impl DerefMut for Context {
    fn deref_mut(&mut self) -> &mut Shadow {
        &mut self.shadow
    }
}

impl Shared {
    fn vacant_context(&'static self, index: usize) -> Aligned {
        let shadow = Shadow {
            store: Store::new(&self.process, ContextId(index as u32)),
            timeline: Timeline::default(),
            quarantine: Quarantine::new(&self.budget, self.process.settings.quarantine_bytes),
        };
        Aligned(Lock::new(Context { shadow, checks: Checks::new(&self.checks), released_queues: VecDeque::new() }))
    }
}

impl Graph {
    pub fn new(settings: Settings, host: &'static dyn Host) -> Graph {
        let (process, budget, checks) = (Process::new(settings, host), Budget::default(), ProcessWide::default());
        let shared: &'static Shared = Box::leak(Box::new(Shared { process, budget, checks }));
        Graph { shared, contexts: Segments::new(|index| shared.vacant_context(index)), registry: Lock::default() }
    }

    fn process(&self) -> &'static Process {
        &self.shared.process
    }

    #[inline(always)]
    fn context(&self, id: ContextId) -> &Lock<Context, { rank::CONTEXT }> {
        &self.contexts.get_or_grow(id.0 as usize, move |index| self.shared.vacant_context(index)).0
    }

    fn all_contexts(&self) -> impl Iterator<Item = ContextId> + use<> {
        (0..=self.registry.lock().highest).map(ContextId)
    }

    /// Locks the context of the object that `handle` names or last named.
    #[inline(always)]
    fn locate(&self, handle: Handle, recent: &RecentContext) -> Option<(LockedContext<'_>, Slot)> {
        self.locate_if(handle, recent, |_| true)
    }

    #[inline(always)]
    fn locate_if(
        &self,
        handle: Handle,
        recent: &RecentContext,
        wanted: impl Fn(&Object) -> bool,
    ) -> Option<(LockedContext<'_>, Slot)> {
        let context = self.context(recent.get()).lock();
        if let Some((slot, object)) = context.store.hinted(handle)
            && wanted(object)
        {
            return Some((context, slot));
        }
        drop(context);
        self.locate_by_index(handle, recent).filter(|(context, slot)| wanted(&context.store[*slot]))
    }

    #[cold]
    fn locate_by_index(&self, handle: Handle, recent: &RecentContext) -> Option<(LockedContext<'_>, Slot)> {
        let location = self.process().index.get(handle)?;
        let context = self.context(location.context()).lock();
        let slot = context.store.find_at(handle, location)?;
        if location.context() != ContextId::NONE {
            recent.set(location.context());
        }
        Some((context, slot))
    }

    /// Runs `work`, and then what that has left for when the lock is free.
    #[inline(always)]
    fn within<T>(&self, mut context: LockedContext, op: &mut Op, work: impl FnOnce(&mut Context, &mut Op) -> T) -> T {
        context.store.test_sites.note(op.thread, op.site);
        let result = work(&mut context, op);
        drop(context);
        if op.has_later() {
            self.do_later(op);
        }
        result
    }

    #[inline(always)]
    fn with_context<T>(&self, id: ContextId, op: &mut Op, work: impl FnOnce(&mut Context, &mut Op) -> T) -> T {
        self.within(self.context(id).lock(), op, work)
    }

    fn with_each_context(&self, op: &mut Op, mut work: impl FnMut(&mut Context, &mut Op)) {
        for id in self.all_contexts() {
            self.with_context(id, op, &mut work);
        }
    }

    /// Runs `work` on the object that `handle` names or last named.
    #[inline(always)]
    fn with_object<T>(
        &self,
        handle: Handle,
        op: &mut Op,
        work: impl FnOnce(&mut Context, &mut Op, Slot) -> T,
    ) -> Option<T> {
        let (context, slot) = self.locate(handle, op.recent_context)?;
        Some(self.within(
            context,
            op,
            #[inline(always)]
            |context, op| work(context, op, slot),
        ))
    }

    /// As `with_object`, for a parameter of `class`. An unvetted handle must name such an object that is owned.
    #[inline(always)]
    fn with_handle<T>(
        &self,
        (handle, class): (Handle, Class),
        vetting: Vetting,
        op: &mut Op,
        work: impl FnOnce(&mut Context, &mut Op, Slot) -> T,
    ) -> Result<Option<T>, Suspect> {
        let is_plain = |object: &Object| object.is_owned() && class.admits(object.kind);
        let wanted = |object: &Object| vetting == Vetting::Vetted || is_plain(object);
        let Some((context, slot)) = self.locate_if(handle, op.recent_context, wanted) else {
            return vetting.require_vetted().map(|()| None);
        };
        Ok(Some(self.within(
            context,
            op,
            #[inline(always)]
            |context, op| work(context, op, slot),
        )))
    }

    /// Runs `work` on an object, unless that has been forgotten.
    fn with_token<T>(
        &self,
        token: Token,
        op: &mut Op,
        work: impl FnOnce(&mut Context, &mut Op, Slot) -> T,
    ) -> Option<T> {
        self.with_context(token.context, op, |context, op| {
            let slot = context.store.resolve(token.object)?;
            Some(work(context, op, slot))
        })
    }

    /// A place for a new context, and a number that no other has had.
    fn claim_context(&self) -> (ContextId, u64) {
        let mut registry = self.registry.lock();
        registry.opened += 1;
        if registry.vacant.is_empty() {
            registry.highest += 1;
        }
        (registry.vacant.pop().unwrap_or(ContextId(registry.highest)), registry.opened)
    }

    /// Remembers a deleted context, and forgets the oldest such one.
    fn note_deleted_context(&self, id: ContextId) {
        let mut registry = self.registry.lock();
        registry.deleted.push_back(id);
        let oldest = if registry.deleted.len() > REMEMBERED_CONTEXTS { registry.deleted.pop_front() } else { None };
        drop(registry);
        if let Some(oldest) = oldest {
            self.context(oldest).lock().forget();
            self.registry.lock().vacant.push(oldest);
        }
    }
}

impl Context {
    /// Tells the listeners, if there are any, of a change to an object.
    #[inline(always)]
    fn tell(&self, slot: Slot, change: fn(&Store, Slot) -> Change) {
        #[cold]
        #[inline(never)]
        fn tell_host(store: &Store, slot: Slot, change: fn(&Store, Slot) -> Change) {
            store.process.host.changed(&change(store, slot));
        }
        if self.store.process.settings.observed {
            tell_host(&self.store, slot, change);
        }
    }

    fn forget(&mut self) {
        self.checks.context_forgotten(&self.shadow);
        self.store.clear();
        self.quarantine.clear();
        self.timeline = Timeline::default();
        self.released_queues = VecDeque::new();
    }
}
