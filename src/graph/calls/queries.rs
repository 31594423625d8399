//! What the answers to queries tell.

use super::Graph;
use crate::graph::checks::{Op, driver};
use crate::graph::store::{Class, Flags, Handle};
use crate::rules::Kind;

impl Graph {
    /// Drains the quarantine, which would show in the count. Returns what `after_count` needs.
    pub fn before_count(&self, op: &mut Op, handle: Handle) -> Option<u64> {
        self.with_object(handle, op, |context, op, slot| {
            context.drain(op);
            context.store[slot].history.total()
        })
    }

    /// `is_seen` if the application made the query.
    pub fn after_count(&self, op: &mut Op, handle: Handle, before: u64, count: u32, is_seen: bool) {
        self.with_object(handle, op, |context, op, slot| {
            // A retain or release on another thread makes the two numbers incomparable.
            if context.store[slot].history.total() == before {
                driver::judge_count(&context.store, op, slot, count, is_seen);
            }
        });
    }

    /// A query says that `answer` is the context, program or memory object that `handle` was made from.
    pub fn check_parent(&self, op: &mut Op, handle: Handle, class: Class, answer: Handle) {
        self.with_object(handle, op, |context, op, slot| driver::judge_parent(&context.store, op, slot, class, answer));
    }

    /// A query has given the addresses of a buffer on the devices.
    pub fn learn_device_addresses(&self, op: &mut Op, buffer: Handle, addresses: &[u64]) {
        self.with_object(buffer, op, |context, _, slot| {
            let object = &context.store[slot];
            // An address in a sub-buffer stays valid as long as the parent does.
            let parent = object.parent.filter(|_| object.kind == Kind::SubBuffer);
            let offset = object.memory().map_or(0, |memory| memory.offset as u64);
            for &address in addresses {
                context.store.set_device_address(parent.unwrap_or(slot), address.wrapping_sub(offset));
            }
        });
    }

    /// Whether a wait has covered the event, so that the driver must report it as ended.
    pub fn was_waited_for(&self, op: &mut Op, event: Handle) -> bool {
        self.with_object(event, op, |context, _, slot| context.store[slot].has(Flags::WAITED_FOR)) == Some(true)
    }

    pub fn report_incomplete_event(&self, op: &mut Op, event: Handle, status: &str) {
        self.with_object(event, op, |context, op, slot| {
            if !context.checks.audit.is_undefined() {
                driver::report_incomplete_event(&context.store, op, slot, status);
            }
        });
    }

    /// A creator returned both a handle and an error, or neither.
    pub fn report_contradiction(&self, op: &mut Op, kind: Kind, status: i32) {
        driver::report_contradiction(op, kind, status);
    }
}
