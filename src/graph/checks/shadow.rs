//! What a check sees of a context.

use crate::graph::quarantine::Quarantine;
use crate::graph::store::{CommandId, Slot, Store};
use crate::graph::timeline::Timeline;

pub struct Shadow {
    pub store: Store,
    pub timeline: Timeline,
    pub quarantine: Quarantine,
}

impl Shadow {
    /// The `clEnqueueSVMFree` command that frees `allocation`, pending or not.
    pub fn queued_free(&self, allocation: Slot) -> Option<CommandId> {
        self.store[allocation].allocation()?.freed_by
    }

    /// Whether a new command may use the object: the application owns it, or a user event holds its queued free
    /// back, so that a command on `queue` can still come first.
    #[inline]
    pub fn is_usable(&self, slot: Slot, queue: Option<Slot>) -> bool {
        self.store[slot].is_owned() || self.may_overtake_free(slot, queue)
    }

    #[cold]
    fn may_overtake_free(&self, slot: Slot, queue: Option<Slot>) -> bool {
        let Some(id) = self.queued_free(slot) else { return false };
        let Some(free) = self.timeline.get(id) else { return false };
        let is_behind_it = Some(free.queue) == queue && self.timeline[free.list].in_order;
        !is_behind_it && self.timeline.is_blocked(id)
    }
}
