//! An object is deleted once nothing owns or holds it, and then lets go of what it held.

use super::domain::ROOT;
use super::object::{Detail, Id, NO_SLOT, Object, Slot, flag};
use super::{Later, Refusal, Tx};
use crate::rules::{Kind, Name};
use crate::trace::Change;
use std::hint::cold_path;

impl Tx<'_> {
    pub(super) fn drop_child_hold(&mut self, slot: Slot) {
        self.d[slot].children -= 1;
        self.delete_if_unheld(slot);
    }

    #[inline(always)]
    pub(super) fn delete_if_unheld(&mut self, slot: Slot) {
        if self.d[slot].is_unheld() {
            self.delete(slot);
        }
    }

    /// Recurses no deeper than the kinds nest.
    #[inline(never)]
    pub(super) fn delete(&mut self, slot: Slot) {
        let object = &mut self.d[slot];
        object.flags |= flag::DELETED;
        let Object { generation, kind, parent, bytes, serial, .. } = *object;
        let leaves_more = object.has(flag::BACKLOGGED) || object.detail.is_some();
        if self.graph.settings.observed {
            self.tell_deleted(Name { kind, serial }, bytes, parent);
        }
        if leaves_more || !self.d.mappings.is_empty() {
            self.count_out_of_backlog(slot);
            self.let_go_of_detail(slot);
            self.drop_mappings_of(slot);
        }
        let d = &mut *self.d;
        d[slot].parent = NO_SLOT;
        d.remember_deleted(Id { slot, generation }, kind, self.graph);
        let Some(holder) = d.objects.get_mut(parent as usize) else { return };
        holder.children -= 1;
        if kind == Kind::SubBuffer {
            holder.flags &= !flag::HAS_BUSY_PART;
        }
        let (holder, is_unheld) = (Id { slot: parent, generation: holder.generation }, holder.is_unheld());
        // The story of a deleted object names its parent, which may be forgotten first.
        if kind != Kind::Event {
            d[slot].subject = holder;
        }
        if is_unheld {
            self.delete(parent);
        }
    }

    /// A deletion that the driver does not hear of now, and that ends nothing else, can be told by the caller.
    #[inline(always)]
    fn tell_deleted(&mut self, object: Name, bytes: u64, parent: Slot) {
        let has_owned_parent = || self.d.objects.get(parent as usize).is_some_and(|parent| parent.refs > 0);
        // Only the first is that of the released object.
        if std::mem::take(&mut self.op.takes_deletion)
            && self.op.refusal == Some(Refusal::Postponed)
            && has_owned_parent()
        {
            self.op.deleted_bytes = Some(bytes);
        } else {
            cold_path();
            self.graph.host.changed(&Change::Deleted { object, bytes });
        }
    }

    #[cold]
    #[inline(never)]
    fn let_go_of_detail(&mut self, slot: Slot) {
        if self.d[slot].detail.is_none() {
            return;
        }
        self.close_user_event(slot);
        let is_root = self.d.id == ROOT;
        match self.d[slot].detail.as_deref_mut() {
            Some(Detail::Context(devices)) if !is_root => {
                let devices = std::mem::take(devices);
                self.op.later.extend([Later::DropDevices(devices), Later::Bury(self.d.id)]);
            }
            Some(Detail::Queue(queue)) => self.op.later.push(Later::DropDevices(std::mem::take(&mut queue.devices))),
            Some(Detail::Kernel(kernel)) => kernel.arguments = Default::default(),
            Some(Detail::CommandBuffer(recording)) => {
                std::mem::take(recording).holds.into_iter().for_each(|held| self.drop_child_hold(held));
            }
            Some(Detail::Allocation(_)) => self.make_postponed_free(slot),
            _ => {}
        }
    }
}
