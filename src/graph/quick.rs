//! The most frequent operations in the case where nothing is wrong and nothing follows. Each returns whether
//! that case applied; if not, the full operation must run.

use super::object::{Detail, flag};
use super::validity::Class;
use super::{Graph, Handle, lock};
use crate::rules::SiteId;

#[derive(Clone, Copy)]
pub struct Caller {
    pub site: SiteId,
    pub thread: u32,
}

impl Graph {
    /// A retain of an owned object, or a release that is not its last.
    #[inline(always)]
    pub fn quick_count(&self, caller: Caller, handle: Handle, is_release: bool) -> bool {
        // Most objects are never retained, and their one release should not take the lock twice.
        if is_release && !self.owned.was_retained(handle) {
            return false;
        }
        let Some(entry) = self.index.get(handle) else { return false };
        let mut d = lock(&self.shelf(entry.domain()).domain);
        let Some(slot) = d.slot_of(handle, entry) else { return false };
        let object = &mut d[slot];
        if object.refs <= u32::from(is_release) || object.has(flag::UNCOUNTED) {
            return false;
        }
        object.refs = if is_release { object.refs - 1 } else { object.refs + 1 };
        object.history.note(caller.site, is_release);
        if !is_release {
            self.owned.note_retain(handle);
        }
        d.witness(caller.thread, caller.site);
        true
    }

    /// A pointer-sized `value` at `address`, such as a double, that is no handle and replaces none.
    #[inline(never)]
    pub fn quick_number(&self, kernel: Handle, index: u32, address: Handle, value: Handle) -> bool {
        let Some(entry) = self.index.get(kernel).filter(|_| !self.knows(value) && !self.knows(address)) else {
            return false;
        };
        let d = lock(&self.shelf(entry.domain()).domain);
        let detail = d.slot_of(kernel, entry).and_then(|slot| d[slot].detail.as_deref());
        matches!(detail, Some(Detail::Kernel(kernel)) if kernel.may_be_number(index))
    }

    /// An owned memory object of the kernel's context replaces an argument that takes one.
    #[inline(always)]
    pub fn quick_bind(&self, caller: Caller, kernel: Handle, index: u32, value: Handle) -> bool {
        let (Some(of_kernel), Some(of_value)) = (self.index.get(kernel), self.index.get(value)) else { return false };
        let mut d = lock(&self.shelf(of_kernel.domain()).domain);
        let (Some(kernel), Some(slot)) = (d.slot_of(kernel, of_kernel), d.slot_of(value, of_value)) else {
            return false;
        };
        let (id, object) = (d.id_of(slot), &mut d[slot]);
        if object.refs == 0 || !Class::Memory.admits(object.kind) {
            return false;
        }
        object.flags |= flag::WAS_BOUND;
        let (kind, pinned) = (object.kind, object.flags & flag::PINNED);
        d.witness(caller.thread, caller.site);
        let kernel = &mut d[kernel];
        kernel.flags |= pinned;
        let Some(Detail::Kernel(kernel)) = kernel.detail.as_deref_mut() else { return false };
        kernel.bind_memory(index, id, kind, caller.site)
    }
}
