//! What an operation leaves for when its context's lock is free, and the quarantines of all contexts.

use super::{Context, Graph};
use crate::graph::checks::{Later, Op, Shadow, handles};
use crate::graph::store::{ContextId, Flags, Handle};

impl Graph {
    #[cold]
    pub(super) fn do_later(&self, op: &mut Op) {
        for later in op.take_later() {
            match later {
                Later::ExcuseFromLeak(token) => {
                    self.with_token(token, op, |context, _, slot| context.store[slot].flags |= Flags::NO_LEAK);
                }
                Later::Drain(id) => self.with_context(id, op, Context::drain),
                Later::DrainOthersThan(id) => self.drain_others_than(op, id),
                Later::DrainBeforeBlocking => self.with_each_context(op, |context, op| {
                    let Shadow { store, quarantine, .. } = &mut context.shadow;
                    quarantine.drain_all_but_events(store, &mut op.due);
                }),
                Later::DropDevices(devices) => self.with_context(ContextId::NONE, op, |context, op| {
                    for device in devices {
                        context.drop_child_hold(op, device.slot);
                    }
                }),
                Later::ContextDeleted(id) => self.note_deleted_context(id),
                Later::LoseTrackOfAllCommands => self.with_each_context(op, Context::lose_track_of_all),
                Later::Confirm(suspicion) => {
                    let explains = |id| {
                        let context = self.context(id).lock();
                        context.checks.explains(&context, &suspicion)
                    };
                    if !self.all_contexts().any(explains) {
                        op.add_finding(suspicion.finding);
                    }
                }
                Later::TellOfEarlierOwner { finding, handle, owner } => {
                    let store = &self.context(owner.context()).lock().store;
                    if let Some(slot) = store.at(handle, owner).filter(|&slot| !store[slot].is_owned()) {
                        op.findings_mut()[finding].story.extend(handles::story_of_earlier_owner(store, slot));
                    }
                }
                Later::WatchFrees => self.process().host.watch_frees(),
                Later::JudgeForeignFree(kind, address) => self.judge_foreign_free(op, kind, address),
            }
        }
    }

    /// Makes due all that the context of `handle` has deferred.
    pub fn drain(&self, op: &mut Op, handle: Handle) {
        self.with_object(handle, op, |context, op, _| context.drain(op));
    }

    pub fn drain_all(&self, op: &mut Op) {
        self.with_each_context(op, Context::drain);
    }

    /// Contexts take turns, until the process is within its budget.
    fn drain_others_than(&self, op: &mut Op, kept: ContextId) {
        for _ in self.all_contexts().take_while(|_| self.shared.budget.is_exceeded()) {
            let mut registry = self.registry.lock();
            registry.last_drained = registry.last_drained % registry.highest + 1;
            let next = ContextId(registry.last_drained);
            drop(registry);
            if next != kept {
                self.context(next).lock().drain(op);
            }
        }
    }
}

impl Context {
    pub(super) fn drain(&mut self, op: &mut Op) {
        let Shadow { store, quarantine, .. } = &mut self.shadow;
        quarantine.drain(store, &mut op.due);
    }
}
