//! Keeps the record current on how much was checked, and on the pending commands of each queue.

use super::Shadow;
use crate::graph::store::{Flags, ObjectRef, QueueSlot, Slot};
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
    #[inline(always)]
    pub fn created(&mut self, shadow: &Shadow, object: ObjectRef) {
        let kind = object.kind;
        if !object.has(Flags::UNCOUNTED) {
            self.objects += 1;
            match self.cell {
                Some(cell) if kind != Kind::Context => cell.set_checked_objects(self.objects),
                _ => self.show_totals(shadow, kind == Kind::Context),
            }
        }
    }

    #[cold]
    pub fn queue_created(&mut self, shadow: &Shadow, slot: Slot) {
        let (queue, cell) = (&shadow.store[slot], shadow.store.process.host.cell());
        let list = queue.queue().map_or(0, |queue| queue.commands.index());
        cell.set(Fact::Pending { queue: queue.name(), site: queue.created, commands: 0 });
        self.queues.resize(self.queues.len().max(list + 1), None);
        self.queues[list] = Some(cell);
    }

    #[cold]
    pub fn queue_deleted(&mut self, shadow: &Shadow, slot: Slot) {
        if let Some(cell) = shadow.store[slot].queue().and_then(|queue| self.queues[queue.commands.index()].take()) {
            shadow.store.process.host.free_cell(cell);
        }
    }

    #[inline(always)]
    pub fn enqueued(&mut self, shadow: &Shadow, list: QueueSlot) {
        self.commands += 1;
        match self.cell {
            Some(cell) => cell.set_checked_commands(self.commands),
            None => self.show_totals(shadow, false),
        }
        self.show_pending(list, shadow.timeline[list].len);
    }

    #[inline(always)]
    pub fn show_pending(&self, list: QueueSlot, commands: u32) {
        if let Some(cell) = self.queues[list.index()] {
            cell.set_pending_commands(commands.into());
        }
    }

    #[cold]
    fn show_totals(&mut self, shadow: &Shadow, has_new_context: bool) {
        self.contexts += u64::from(has_new_context);
        let totals = Fact::Checked { contexts: self.contexts, objects: self.objects, commands: self.commands };
        self.cell.get_or_insert_with(|| shadow.store.process.host.cell()).set(totals);
    }
}
