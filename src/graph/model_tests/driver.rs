//! A driver at its most awkward: commands run at once, and the last address freed is the next handed out.

use super::model::{Model, ObjectId};
use crate::graph::Handle;
use crate::rules::Kind;
use std::collections::HashMap;

/// The distance between two addresses, and so the size of the largest allocation.
pub const STRIDE: usize = 4096;

#[derive(Default)]
pub struct Driver {
    /// By object: its handle, the references that the driver has heard of, and whether it still exists.
    pub handles: Vec<Handle>,
    pub references: Vec<u32>,
    pub exists: Vec<bool>,
    /// The latest object at each address.
    owners: HashMap<Handle, ObjectId>,
    /// Of objects, and of SVM.
    vacant: [Vec<Handle>; 2],
}

impl Driver {
    pub fn create(&mut self, kind: Kind) -> Handle {
        let handle = self.vacant[usize::from(kind == Kind::Svm)].pop().unwrap_or((self.owners.len() + 1) * STRIDE);
        self.owners.insert(handle, self.handles.len());
        self.handles.push(handle);
        self.references.push(1);
        self.exists.push(true);
        handle
    }

    pub fn release(&mut self, handle: Handle) {
        let object = self.owners[&handle];
        assert!(self.references[object] > 0, "the driver gets one release too many for object {object}");
        self.references[object] -= 1;
    }

    pub fn has_reused_address_of(&self, object: ObjectId) -> bool {
        self.owners[&self.handles[object]] != object
    }

    /// Deletes what nothing keeps any more, children first, and returns it.
    pub fn collect(&mut self, model: &Model) -> Vec<ObjectId> {
        let kept = Self::kept(model, model.all(|id, _| self.references[id] > 0));
        let mut deleted = model.all(|id, _| self.exists[id] && !kept[id]);
        deleted.reverse();
        for &id in &deleted {
            self.exists[id] = false;
            self.vacant[usize::from(model.objects[id].kind == Kind::Svm)].push(self.handles[id]);
        }
        deleted
    }

    /// What exists while `referenced` have references.
    pub fn kept(model: &Model, referenced: Vec<ObjectId>) -> Vec<bool> {
        let waiting = model.pending().filter(|(_, command)| model.is_blocked(command));
        model.with_ancestors(waiting.flat_map(|(_, command)| command.holds()).chain(referenced))
    }
}
