//! What the answers to queries tell: borrowed handles, `reference-count`, and the driver's mistakes.

use super::index::Entry;
use super::object::{Slot, flag};
use super::validity::Class;
use super::{Graph, Handle, Op, Tx, story};
use crate::rules::{Kind, Rule};
use std::collections::BTreeMap;

impl Graph {
    /// A query returned `handle`. It brings no reference, but it is valid even if we never saw it made.
    pub fn borrow(&self, op: &mut Op, handle: Handle, class: Class) {
        // An event may name a deleted queue, but a device that is handed out is not some deleted buffer.
        let is_eternal = matches!(class, Class::Device | Class::Platform);
        let is_known = |entry: Entry| !is_eternal || entry.kind_bit() & class.kind_bits() != 0 || self.is_owned(handle);
        if handle != 0 && !self.index.get(handle).is_some_and(is_known) {
            self.adopt(op, handle, class.usual_kind());
        }
    }

    /// Drains the quarantine, which would show in the count. Returns what `counted` needs.
    pub fn before_count(&self, op: &mut Op, handle: Handle) -> Option<u64> {
        self.with_object(handle, op, |tx, slot| {
            tx.drain();
            tx.d[slot].history.total()
        })
    }

    /// `is_seen` if the application made the query, and may be puzzled by a higher count.
    pub fn counted(&self, op: &mut Op, handle: Handle, before: u64, count: u32, is_seen: bool) {
        self.with_object(handle, op, |tx, slot| {
            let object = &tx.d[slot];
            // A retain or release on another thread makes the two numbers incomparable.
            if object.has(flag::UNCOUNTED)
                || object.refs == 0
                || object.history.total() != before
                || object.refs == count
                || object.refs < count && !is_seen
            {
                return;
            }
            let (title, own) = (tx.title(slot), object.refs);
            let has = format!(
                "the driver counts {} to {title}, and the application owns {own}",
                story::plural(count.into(), "reference")
            );
            if count < own {
                return tx.finding(Rule::DriverLowCount, slot, has, "queried").story_of(slot).report();
            }
            let is_first = !self.host.has_reported(Rule::ReferenceCount, object.kind, tx.op.site);
            let others = if is_first { tx.holders(slot) } else { String::new() };
            tx.finding(Rule::ReferenceCount, slot, has + &others, "queried").report();
        });
    }

    /// A query says that `answer` is the context, program or memory object that `handle` was made from.
    pub fn check_parent(&self, op: &mut Op, handle: Handle, class: Class, answer: Handle) {
        self.with_object(handle, op, |tx, slot| {
            let parent = tx.d.lineage(slot).skip(1).find(|&parent| class.admits(tx.d[parent].kind));
            // Whether an image names the object that it was made from has changed between versions.
            let parent = parent.filter(|_| class != Class::Memory || tx.d[slot].kind == Kind::SubBuffer);
            if let Some(parent) = parent.filter(|&parent| tx.d[parent].handle != answer) {
                let message =
                    format!("{} was made from {}, but a query names another", tx.title(slot), tx.title(parent));
                tx.finding(Rule::DriverWrongParent, slot, message, "queried").story_of(slot).report();
            }
        });
    }

    /// Whether a wait has covered the event, so that the driver must report it as ended.
    pub fn was_waited_for(&self, op: &mut Op, event: Handle) -> bool {
        self.with_object(event, op, |tx, slot| tx.d[slot].has(flag::WAITED_FOR)) == Some(true)
    }

    pub fn report_incomplete_event(&self, op: &mut Op, event: Handle, status: &str) {
        self.with_object(event, op, |tx, slot| {
            let message = format!("{} is still {status} after a wait that covered it", tx.title(slot));
            tx.finding(Rule::DriverIncompleteEvent, slot, message, "seen").story_of(slot).report();
        });
    }

    /// A creator returned both a handle and an error, or neither.
    #[cold]
    pub fn report_contradiction(&self, op: &mut Op, kind: Kind, status: i32) {
        let message = match status {
            0 => format!("the driver reports success, but returns no {}", kind.noun()),
            _ => format!("the driver returns {} together with error {status}", story::indefinite(kind.noun())),
        };
        story::report(op, story::bare_finding(Rule::DriverHandleWithError, kind, message, "returned", op.site));
    }
}

impl Tx<'_> {
    /// What a driver may be counting besides the application's references.
    fn holders(&self, slot: Slot) -> String {
        let mut children: BTreeMap<Kind, u64> = BTreeMap::new();
        for child in self.d.alive().filter(|&child| self.d[child].parent == slot) {
            *children.entry(self.d[child].kind).or_default() += 1;
        }
        let mut holders: Vec<_> = children.into_iter().map(|(kind, count)| kind.counted(count)).collect();
        holders.extend((self.d[slot].work > 0).then(|| story::plural(self.d[slot].work.into(), "pending command")));
        match holders.is_empty() {
            true => "; the rest are the driver's own".to_owned(),
            false => format!("; it may also count what else is alive: {}", holders.join(", ")),
        }
    }
}
