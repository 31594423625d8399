//! Retains, releases and holds. An object is deleted once nothing owns or holds it, and then lets go of what it held.

use super::{Context, Graph, Suspect, Vetting};
use crate::graph::checks::{Later, Op, Refusal, Shadow, handles};
use crate::graph::store::{Class, ContextId, Detail, Flags, Handle, Slot};
use crate::rules::{Change, Kind};

/// The pending commands of at least this many released queues are remembered, and of at most twice as many.
const REMEMBERED_QUEUES: usize = 1024;

impl Graph {
    /// After the driver accepted the retain, so that our count is never above the driver's.
    #[inline(always)]
    pub fn retain(&self, op: &mut Op, handle: Handle, class: Class) {
        self.with_object(
            handle,
            op,
            #[inline(always)]
            move |context, op, slot| {
                if class.admits(context.store[slot].kind) {
                    context.retain(op, slot);
                }
            },
        );
    }

    /// Before the driver hears of it, as it may reuse the address at once.
    #[inline(always)]
    pub fn release(&self, op: &mut Op, handle: Handle, class: Class, vetting: Vetting) -> Result<(), Suspect> {
        self.with_handle(
            (handle, class),
            vetting,
            op,
            #[inline(always)]
            move |context, op, slot| context.release(op, slot, class),
        )
        .map(|_| ())
    }

    /// Drops an object that the application turned out never to have received.
    pub fn disown(&self, op: &mut Op, handle: Handle) {
        self.with_object(handle, op, |context, op, slot| {
            if context.store[slot].is_owned() {
                context.disown(op, slot);
            }
        });
    }
}

impl Context {
    #[inline(always)]
    pub(super) fn retain(&mut self, op: &mut Op, slot: Slot) {
        let object = &mut self.store[slot];
        if object.has(Flags::UNCOUNTED | Flags::DELETED) {
            return;
        }
        object.history.note(op.site, false);
        if object.is_owned() {
            object.refs += 1;
            self.tell(slot, |store, slot| Change::Retained { object: store[slot].name() });
        } else {
            self.revive(op, slot);
        }
    }

    #[inline(always)]
    fn release(&mut self, op: &mut Op, slot: Slot, class: Class) {
        if class == Class::Queue {
            self.flush(op, slot);
        }
        let object = &mut self.store[slot];
        if object.has(Flags::UNCOUNTED) || !class.admits(object.kind) {
            return;
        }
        match object.refs {
            // Another thread has released it since it was vetted.
            0 => handles::report_double_release(&self.store, op, slot, class),
            1 => self.release_last(op, slot),
            _ => {
                object.refs -= 1;
                object.history.note(op.site, true);
                self.tell(slot, |store, slot| Change::Released { object: store[slot].name() });
            }
        }
    }

    #[cold]
    pub(super) fn revive(&mut self, op: &mut Op, slot: Slot) {
        self.store.revive(slot);
        self.store.is_released &= self.store[slot].kind != Kind::Context;
        self.checks.revived(&self.shadow, op, slot);
        self.tell(slot, |store, slot| Change::Revived { object: store[slot].name() });
    }

    #[inline(never)]
    fn release_last(&mut self, op: &mut Op, slot: Slot) {
        let object = self.shadow.store.object(slot);
        self.checks.last_release(&self.shadow, op, object);
        let (kind, is_abandoned) = (object.kind, object.has(Flags::UNSET_USER_EVENT) && object.work > 0);
        if is_abandoned {
            self.fail_user_event(slot);
        }
        if self.offer_to_quarantine(op, slot) || self.checks.audit.holds_back(self.shadow.store[slot].handle) {
            op.refusal = Some(Refusal::Deferred);
        }
        if kind == Kind::Context {
            self.store.is_released |= self.store.id != ContextId::NONE;
        }
        self.disown(op, slot);
    }

    /// Returns whether the quarantine has taken the release over.
    #[inline(always)]
    pub(super) fn offer_to_quarantine(&mut self, op: &mut Op, slot: Slot) -> bool {
        let Shadow { store, quarantine, .. } = &mut self.shadow;
        let outcome = quarantine.release(store, store.object(slot), &mut op.due);
        if outcome.exceeds_budget {
            op.later(Later::DrainOthersThan(store.id));
        }
        outcome.is_deferred
    }

    /// Ends the application's ownership of an object that it owns.
    #[inline(always)]
    pub(super) fn disown(&mut self, op: &mut Op, slot: Slot) {
        self.store.disown(slot, op.site);
        let object = self.shadow.store.object(slot);
        self.checks.disowned(&self.shadow, op, object);
        if object.is_unheld() {
            return self.delete(op, slot);
        }
        self.tell(slot, |store, slot| Change::Held { object: store[slot].name() });
        if object.kind == Kind::Queue {
            self.note_released_queue(op, slot);
        }
    }

    #[cold]
    fn note_released_queue(&mut self, op: &mut Op, slot: Slot) {
        self.released_queues.push_back(self.shadow.store.id_of(slot));
        if self.released_queues.len() < 2 * REMEMBERED_QUEUES {
            return;
        }
        let store = &self.shadow.store;
        let is_held = |slot: Slot| !store[slot].is_owned() && !store[slot].is_deleted();
        self.released_queues.retain(|&id| store.resolve(id).is_some_and(is_held));
        while self.released_queues.len() > REMEMBERED_QUEUES {
            if let Some(oldest) = self.released_queues.pop_front().and_then(|id| self.store.resolve(id)) {
                self.lose_track_of_queue(op, oldest);
            }
        }
    }

    pub(super) fn drop_child_hold(&mut self, op: &mut Op, slot: Slot) {
        self.store[slot].children -= 1;
        if self.store[slot].is_unheld() {
            self.delete(op, slot);
        }
    }

    /// Drops the hold of a command or a waiting thread.
    #[inline(always)]
    pub(super) fn drop_work_hold(&mut self, op: &mut Op, slot: Slot) {
        if self.store[slot].drop_work_hold() {
            self.note_lost_hold(op, slot);
        }
    }

    #[inline(always)]
    pub(super) fn note_lost_hold(&mut self, op: &mut Op, slot: Slot) {
        let object = &self.store[slot];
        let (is_idle, has_children) = (object.refs | object.work == 0, object.children > 0);
        if object.has(Flags::UNSET_USER_EVENT) {
            self.note_lost_waiter(slot);
        }
        if is_idle && has_children {
            self.checks.idle(&self.shadow, slot);
        } else if is_idle {
            self.delete(op, slot);
        }
    }

    /// Also deletes each parent that only its child held.
    #[inline(always)]
    fn delete(&mut self, op: &mut Op, mut slot: Slot) {
        while let Some(parent) = self.delete_one(op, slot) {
            slot = parent;
        }
    }

    #[inline(never)]
    fn delete_one(&mut self, op: &mut Op, slot: Slot) -> Option<Slot> {
        self.tell(slot, |store, slot| Change::Deleted { object: store[slot].name(), bytes: store[slot].bytes });
        let object = self.shadow.store.object(slot);
        self.checks.deleted(&self.shadow, op, object);
        if object.detail.is_some() {
            self.release_detail(op, slot);
        }
        self.store.delete(slot)
    }

    #[inline(never)]
    fn release_detail(&mut self, op: &mut Op, slot: Slot) {
        // A freed allocation is still judged by its detail.
        if self.store[slot].kind.is_allocation() {
            return self.make_postponed_free(op, slot);
        }
        match self.store[slot].detail.take().map(|detail| *detail) {
            Some(Detail::Context(devices)) => {
                op.later(Later::DropDevices(devices));
                op.later(Later::ContextDeleted(self.store.id));
            }
            Some(Detail::Queue(queue)) => {
                self.timeline.close_queue(queue.commands);
                op.later(Later::DropDevices(queue.devices));
            }
            Some(Detail::CommandBuffer(recording)) => {
                for held in recording.holds {
                    self.drop_child_hold(op, held);
                }
            }
            _ => {}
        }
    }
}
