//! The latest deletions, whose objects keep their histories.

use super::ObjectId;

/// A deleted object's history is kept for this many later deletions. Events are counted apart, as they come
/// and go much faster than the rest.
const REMEMBERED_DELETIONS: usize = 16 * 1024;

/// Once it is full, each takes the place of the oldest.
#[derive(Default)]
pub struct Deletions {
    objects: Vec<ObjectId>,
    next: usize,
}

impl Deletions {
    /// Returns the object that is now to be forgotten.
    #[inline]
    pub fn push(&mut self, object: ObjectId) -> Option<ObjectId> {
        let oldest = self.objects.get_mut(self.next).map(|oldest| std::mem::replace(oldest, object));
        if oldest.is_none() {
            self.objects.push(object);
        }
        self.next = (self.next + 1) % REMEMBERED_DELETIONS;
        oldest
    }
}
