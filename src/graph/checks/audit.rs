//! What `--audit-driver` must remember: the callbacks that the driver owes, and the objects that it destroyed under a
//! command. It also knows when the application has left the specification, after which the driver owes nothing.

use super::{Op, Shadow};
use crate::graph::explain::{self, step, title};
use crate::graph::store::{Flags, Handle, ObjectId, Slot, Store};
use crate::rules::{Kind, Name, Rule, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Of the destructions that wait for a query, only the latest are kept.
const REMEMBERED_DESTRUCTIONS: usize = 16;

/// Tells one registration of a callback from all others that have not run.
pub type CallbackKey = usize;

#[derive(Default)]
pub struct Audit {
    /// An object was released while a command waited for an unset user event.
    is_undefined: bool,
    /// Something has happened that may keep objects alive for good, and is not the driver's fault.
    may_keep_objects: bool,
    awaited: FxHashMap<CallbackKey, Awaited>,
    /// They outlast the context, as the driver has until the exit.
    due: FxHashMap<CallbackKey, Awaited>,
    destructions: Vec<DestroyedInUse>,
    /// The events that a thread is asking the driver about, and whether their last release has been held back.
    pinned: Vec<(Handle, bool)>,
}

struct Awaited {
    object: ObjectId,
    name: Name,
    context: Option<Name>,
    site: SiteId,
    is_user_event: bool,
}

/// The driver destroyed `memory` when the command of `event` was pending, by all that the application knew.
#[derive(Clone, Copy)]
pub struct DestroyedInUse {
    memory: ObjectId,
    pub(in crate::graph) event: ObjectId,
    enqueued: SiteId,
}

impl Awaited {
    fn is_due(&self, store: &Store) -> bool {
        store.resolve(self.object).is_some_and(|slot| {
            store[slot].has(Flags::WAITED_FOR) || self.is_user_event && !store[slot].has(Flags::UNSET_USER_EVENT)
        })
    }
}

impl Audit {
    pub fn is_undefined(&self) -> bool {
        self.is_undefined
    }

    /// Comes after the other checks, as a release that they report may leave the object alive.
    #[inline]
    pub fn last_release(&mut self, shadow: &Shadow, op: &Op, slot: Slot) {
        if shadow.timeline.has_blocked_commands() && shadow.store[slot].kind != Kind::Event {
            self.is_undefined = true;
        }
        if op.has_findings() {
            self.excuse_objects();
        }
    }

    #[inline]
    pub fn excuse_objects(&mut self) {
        self.may_keep_objects = true;
    }

    #[cold]
    pub fn context_deleted(&mut self, shadow: &Shadow) {
        if !self.awaited.is_empty() {
            let is_certain = !(self.is_undefined || self.may_keep_objects || shadow.store.process.unseen.is_any());
            self.due.extend(self.awaited.drain().filter(|_| is_certain));
        }
    }

    pub fn for_next_context(&mut self) -> Audit {
        Audit { due: std::mem::take(&mut self.due), pinned: std::mem::take(&mut self.pinned), ..Audit::default() }
    }

    /// For the destructor of a memory object or a context, or an event's callback for `CL_COMPLETE`.
    pub fn await_callback(&mut self, store: &Store, op: &Op, slot: Slot, key: CallbackKey) {
        let awaited = Awaited {
            object: store.id_of(slot),
            name: store[slot].name(),
            context: store.lineage(slot).skip(1).map(|up| store[up].name()).find(|up| up.kind == Kind::Context),
            site: op.site,
            is_user_event: store[slot].has(Flags::UNSET_USER_EVENT),
        };
        self.awaited.insert(key, awaited);
    }

    pub fn stop_awaiting(&mut self, key: CallbackKey) {
        self.awaited.remove(&key).or_else(|| self.due.remove(&key));
    }

    /// The driver destroys an object that the application has let go of.
    pub fn destroyed(&mut self, Shadow { store, timeline, .. }: &Shadow, slot: Slot) {
        if store[slot].kind == Kind::Context {
            // Its released events have gone with it, and an event must not go before its callbacks have run.
            let is_released = |awaited: &Awaited| store.resolve(awaited.object).is_some_and(|it| !store[it].is_owned());
            let is_of_command = |awaited: &Awaited| awaited.name.kind == Kind::Event && !awaited.is_user_event;
            if !self.may_keep_objects {
                self.due.extend(self.awaited.extract_if(|_, awaited| is_of_command(awaited) && is_released(awaited)));
            }
            return;
        }
        let users = timeline.users_of(store, slot).into_iter().rev().filter(|&id| !timeline.may_be_aborted(id));
        let mut with_event = users.filter_map(|id| Some((timeline[id].event.filter(|&it| store[it].is_owned())?, id)));
        if let Some((event, id)) = with_event.next() {
            if self.destructions.len() == REMEMBERED_DESTRUCTIONS {
                self.destructions.remove(0);
            }
            let (memory, event) = (store.id_of(slot), store.id_of(event));
            self.destructions.push(DestroyedInUse { memory, event, enqueued: timeline[id].site });
        }
    }

    pub fn take_destructions(&mut self) -> Vec<DestroyedInUse> {
        std::mem::take(&mut self.destructions)
    }

    pub fn pin(&mut self, event: Handle) {
        self.pinned.push((event, false));
    }

    /// Whether the last release of this object is left to the thread that unpins it.
    #[inline]
    pub fn holds_back(&mut self, handle: Handle) -> bool {
        self.pinned.iter_mut().filter(|pin| pin.0 == handle).map(|pin| pin.1 = true).count() > 0
    }

    /// Whether the caller must now make the release that was held back.
    pub fn unpin(&mut self, event: Handle) -> bool {
        let Some(index) = self.pinned.iter().position(|pin| pin.0 == event) else { return false };
        self.pinned.swap_remove(index).1 && self.pinned.iter().all(|pin| pin.0 != event)
    }

    fn owed<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = &'a Awaited> {
        self.due.values().chain(self.awaited.values().filter(|awaited| !self.is_undefined && awaited.is_due(store)))
    }

    pub fn is_owed_callbacks(&self, store: &Store) -> bool {
        self.owed(store).next().is_some()
    }

    pub fn report_owed_callbacks(&self, store: &Store, op: &mut Op) {
        let mut owed: Vec<_> = self.owed(store).collect();
        owed.sort_unstable_by_key(|awaited| awaited.name);
        // A context cannot go before its objects, so that is no second fault.
        let kept: FxHashSet<_> = owed.iter().filter_map(|awaited| awaited.context).collect();
        for &Awaited { name, site, .. } in owed.into_iter().filter(|awaited| !kept.contains(&awaited.name)) {
            let (rule, what, verb) = match name.kind {
                Kind::Event => (Rule::DriverMissingCallback, "has ended, but its callback never ran", "registered"),
                Kind::Context => {
                    (Rule::DriverMissingDestruction, "and all its objects are released, but it lives on", "created")
                }
                _ => {
                    (Rule::DriverMissingDestruction, "and all of its context are released, but it lives on", "created")
                }
            };
            op.add_finding(explain::bare_finding(rule, name.kind, format!("{name} {what}"), verb, site));
        }
    }
}

impl DestroyedInUse {
    /// The event has been seen with a `status` from before its command's start, after the destruction.
    pub(in crate::graph) fn report(self, store: &Store, op: &mut Op, status: &str) {
        let Some(slot) = store.resolve(self.memory) else { return };
        let message =
            format!("the driver destroys {} while a command that uses it is still {status}", title(store, slot));
        let draft = op.finding(store, Rule::DriverEarlyDestruction, slot, message, "released");
        let draft = draft.creation_of(slot).step(step("the command was enqueued", self.enqueued));
        op.report(draft.blaming(store[slot].released));
    }
}
