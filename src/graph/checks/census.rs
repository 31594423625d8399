//! Keeps the record current on how much was checked, and on the pending commands of each queue.

use super::Shadow;
use crate::graph::store::{CommandId, Flags, Slot};
use crate::rules::Kind;
use crate::rules::live::{Cell, Fact};

/// It outlives its context, and goes on counting for the next one in that place.
#[derive(Default)]
pub struct Census {
    cell: Option<&'static Cell>,
    contexts: u64,
    objects: u64,
    commands: u64,
    /// By `QueueSlot`.
    queues: Vec<Option<&'static Cell>>,
}

impl Census {
    #[inline]
    pub fn created(&mut self, shadow: &Shadow, slot: Slot) {
        let object = &shadow.store[slot];
        if !object.has(Flags::UNCOUNTED) {
            self.contexts += u64::from(object.kind == Kind::Context);
            self.objects += 1;
            self.show_totals(shadow);
        }
        if object.kind == Kind::Queue {
            self.open_queue(shadow, slot);
        }
    }

    #[cold]
    fn open_queue(&mut self, shadow: &Shadow, slot: Slot) {
        let (queue, cell) = (&shadow.store[slot], shadow.store.process.host.cell());
        let list = queue.queue().map_or(0, |queue| queue.commands.index());
        cell.set(Fact::Pending { queue: queue.name(), site: queue.created, commands: 0 });
        self.queues.resize(self.queues.len().max(list + 1), None);
        self.queues[list] = Some(cell);
    }

    #[inline]
    pub fn deleted(&mut self, shadow: &Shadow, slot: Slot) {
        if let Some(cell) = shadow.store[slot].queue().and_then(|queue| self.queues[queue.commands.index()].take()) {
            shadow.store.process.host.free_cell(cell);
        }
    }

    #[inline]
    pub fn enqueued(&mut self, shadow: &Shadow, id: CommandId) {
        self.commands += 1;
        self.show_totals(shadow);
        self.show_pending(shadow, id);
    }

    #[inline]
    pub fn retired(&self, shadow: &Shadow, id: CommandId) {
        self.show_pending(shadow, id);
    }

    #[inline]
    fn show_totals(&mut self, shadow: &Shadow) {
        let Census { contexts, objects, commands, .. } = *self;
        self.cell.get_or_insert_with(|| shadow.store.process.host.cell()).set(Fact::Checked {
            contexts,
            objects,
            commands,
        });
    }

    #[inline]
    fn show_pending(&self, shadow: &Shadow, id: CommandId) {
        let list = shadow.timeline[id].list;
        if let Some(cell) = self.queues[list.index()] {
            cell.set_pending_commands(shadow.timeline[list].len.into());
        }
    }
}
