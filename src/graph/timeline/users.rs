//! The pending commands that use an object.

use super::Timeline;
use crate::graph::store::{CommandId, Slot, Store};
use crate::rules::Kind;

impl Timeline {
    /// The pending commands that hold `object` itself, oldest first.
    pub fn users_of(&self, store: &Store, object: Slot) -> Vec<CommandId> {
        let (mut users, mut holds) = (Vec::new(), 0);
        let mut next = self.at(store[object].last_user);
        while let Some(id) = next {
            let mut own = self[id].holds.iter().filter(|hold| hold.object == object);
            let Some(hold) = own.next() else { break };
            users.push(id);
            holds += 1 + own.count();
            next = self.at(hold.previous_user).filter(|&previous| previous < id);
        }
        // The chain is broken where a command was retired before an older one.
        if holds < store[object].work as usize {
            users = self.pending().filter(|&id| self[id].held().any(|held| held == object)).collect();
        }
        users.sort_unstable();
        users
    }

    /// The pending commands that use `object` or something made from it, oldest first.
    pub fn users_of_family(&self, store: &Store, object: Slot) -> Vec<CommandId> {
        let mut users = Vec::new();
        if store[object].kind == Kind::Context {
            users.extend(self.pending());
        } else {
            users.extend(self.users_of(store, object));
            users.extend(store.children(object).flat_map(|child| self.users_of_family(store, child)));
        }
        users.sort_unstable();
        users.dedup();
        users
    }
}
