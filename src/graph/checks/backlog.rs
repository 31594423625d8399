//! `backlog`: commands that nobody waits for pile up, or the released memory that only they keep.

use super::pending_at_exit::report_commands;
use super::{Op, Shadow};
use crate::graph::explain::{rate, title};
use crate::graph::store::{ObjectRef, PerObject, Slot};
use crate::rules::{Bytes, Kind, Rule};
use rustc_hash::FxHashMap;

/// A few large buffers that are released before a wait are no pile.
const PILE: u32 = 4;

#[derive(Default)]
pub struct Backlog {
    /// The released memory objects that only commands keep.
    objects: u32,
    bytes: u64,
    has_reported_bytes: bool,
    marks: PerObject<Mark>,
    /// The queues that have been a quarter of the way to a backlog.
    filling: FxHashMap<Slot, Filling>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mark {
    #[default]
    None,
    /// It is among `objects`.
    Counted,
    /// An owned buffer with a released sub-buffer that commands keep.
    HasBusyPart,
}

#[derive(Default)]
struct Filling {
    /// The time and the length when it passed that quarter.
    since: Option<(u64, u32)>,
    is_reported: bool,
}

impl Backlog {
    #[inline(always)]
    pub fn disowned(&mut self, shadow: &Shadow, object: ObjectRef) {
        let has_busy_part = || object.children == 1 && self.marks.get(object.slot) == Mark::HasBusyPart;
        if object.bytes > 0 && (object.work > 0 || has_busy_part()) {
            self.kept_by_work(shadow, object.slot);
        }
    }

    #[inline(never)]
    fn kept_by_work(&mut self, shadow: &Shadow, slot: Slot) {
        let object = &shadow.store[slot];
        match object.parent {
            Some(parent) if object.kind == Kind::SubBuffer && shadow.store[parent].is_owned() => {
                self.marks.set(parent, Mark::HasBusyPart);
            }
            _ => {
                (self.objects, self.bytes) = (self.objects + 1, self.bytes.wrapping_add(object.bytes));
                self.marks.set(slot, Mark::Counted);
            }
        }
    }

    pub fn no_longer_kept_by_work(&mut self, shadow: &Shadow, slot: Slot) {
        if self.marks.get(slot) == Mark::Counted {
            (self.objects, self.bytes) = (self.objects - 1, self.bytes.wrapping_sub(shadow.store[slot].bytes));
            self.marks.set(slot, Mark::None);
        }
    }

    #[inline]
    pub fn memory_deleted(&mut self, shadow: &Shadow, object: ObjectRef) {
        if object.bytes > 0 {
            self.no_longer_kept_by_work(shadow, object.slot);
            self.marks.set(object.slot, Mark::None);
            if let Some(parent) = object.parent.filter(|&parent| self.marks.get(parent) == Mark::HasBusyPart) {
                self.marks.set(parent, Mark::None);
            }
        }
    }

    #[cold]
    pub fn queue_deleted(&mut self, queue: Slot) {
        self.filling.remove(&queue);
    }

    #[inline]
    pub fn left_pending(&mut self, shadow: &Shadow, op: &mut Op, queue: Slot, len: u32) {
        let settings = &shadow.store.process.settings;
        let is_filling = len >= settings.backlog_commands / 4 || self.bytes >= settings.backlog_bytes / 4;
        if is_filling {
            self.judge(shadow, op, queue, len);
        } else if !self.filling.is_empty() {
            self.no_longer_filling(queue);
        }
    }

    #[cold]
    fn no_longer_filling(&mut self, queue: Slot) {
        self.filling.entry(queue).and_modify(|filling| filling.since = None);
    }

    #[cold]
    fn judge(&mut self, shadow: &Shadow, op: &mut Op, queue: Slot, len: u32) {
        let (store, settings, host) = (&shadow.store, &shadow.store.process.settings, shadow.store.process.host);
        let filling = self.filling.entry(queue).or_default();
        let (since, len_then) = *filling.since.get_or_insert_with(|| (host.millis(), len));
        let holds_too_much =
            self.bytes >= settings.backlog_bytes && self.objects.min(len) >= PILE && !self.has_reported_bytes;
        if filling.is_reported || len < settings.backlog_commands && !holds_too_much {
            return;
        }
        filling.is_reported = true;
        self.has_reported_bytes |= holds_too_much;
        let rate = rate(len.saturating_sub(len_then).into(), host.millis() - since);
        let mut message =
            format!("{} has {len} commands that nobody waited for, rising by {rate}", title(store, queue));
        if self.bytes > 0 {
            message += &format!("; they keep {} of released memory allocated", Bytes(self.bytes));
        }
        let lists = store[queue].queue().into_iter();
        let commands: Vec<_> = lists.flat_map(|queue| shadow.timeline.newest_first(queue.commands)).collect();
        report_commands(shadow, op, Rule::Backlog, queue, message, &commands, self.bytes);
    }
}
