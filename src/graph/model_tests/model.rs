//! The reference: what the specification says, with plain sets and nothing ever forgotten. It shares no code
//! with the graph.

use crate::rules::{Kind, State};
use std::collections::BTreeSet;
use std::ops::Range;

/// Objects and commands are numbered in the order of their creation.
pub type ObjectId = usize;
pub type CommandId = usize;

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub context: ObjectId,
    pub parent: Option<ObjectId>,
    pub references: u32,
    /// A memory object's bytes within the buffer that has the storage.
    pub bytes: Range<usize>,
    pub arguments: [Option<ObjectId>; 2],
    pub out_of_order: bool,
    pub is_unset_user_event: bool,
    pub has_destructor: bool,
    pub command: Option<CommandId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Work,
    Marker,
    Barrier,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub memory: ObjectId,
    /// Within the storage.
    pub bytes: Range<usize>,
    pub writes: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub queue: ObjectId,
    pub role: Role,
    pub waits: Vec<ObjectId>,
    /// Without the queue and the events.
    pub uses: Vec<ObjectId>,
    pub accesses: Vec<Access>,
    pub event: Option<ObjectId>,
    /// Every command that ends before it starts.
    pub after: BTreeSet<CommandId>,
    /// Every event that it or one of those waits for.
    pub gates: BTreeSet<ObjectId>,
    pub is_known_complete: bool,
}

pub struct Mapping {
    pub access: Access,
    pub pointer: usize,
    pub map: CommandId,
    pub unmap: Option<CommandId>,
}

#[derive(Default)]
pub struct Model {
    pub objects: Vec<Object>,
    pub commands: Vec<Command>,
    pub mappings: Vec<Mapping>,
}

impl Command {
    pub fn holds(&self) -> impl Iterator<Item = ObjectId> + '_ {
        self.uses.iter().chain(&self.waits).chain(&self.event).chain([&self.queue]).copied()
    }
}

impl Model {
    pub fn add(&mut self, kind: Kind, parent: Option<ObjectId>) -> ObjectId {
        let id = self.objects.len();
        self.objects.push(Object {
            kind,
            context: parent.map_or(id, |parent| self.objects[parent].context),
            parent,
            references: 1,
            bytes: 0..0,
            arguments: [None; 2],
            out_of_order: false,
            is_unset_user_event: false,
            has_destructor: false,
            command: None,
        });
        id
    }

    pub fn all(&self, is_wanted: impl Fn(ObjectId, &Object) -> bool) -> Vec<ObjectId> {
        (0..self.objects.len()).filter(|&id| is_wanted(id, &self.objects[id])).collect()
    }

    pub fn owned(&self, kinds: &[Kind], context: Option<ObjectId>) -> Vec<ObjectId> {
        self.all(|_, object| {
            object.references > 0 && kinds.contains(&object.kind) && context.is_none_or(|one| one == object.context)
        })
    }

    pub fn pending(&self) -> impl Iterator<Item = (CommandId, &Command)> {
        self.commands.iter().enumerate().filter(|(_, command)| !command.is_known_complete)
    }

    /// For each object, whether it is one of `roots` or an ancestor of one.
    pub fn with_ancestors(&self, roots: impl IntoIterator<Item = ObjectId>) -> Vec<bool> {
        let mut kept = vec![false; self.objects.len()];
        for root in roots {
            std::iter::successors(Some(root), |&id| self.objects[id].parent).for_each(|id| kept[id] = true);
        }
        kept
    }

    pub fn states(&self) -> Vec<State> {
        let in_use = self.pending().flat_map(|(_, command)| command.holds());
        let alive = self.with_ancestors(in_use.chain(self.all(|_, object| object.references > 0)));
        let state = |(object, is_alive): (&Object, bool)| match (object.references, is_alive) {
            (1.., _) => State::Owned,
            (0, true) => State::Held,
            (0, false) => State::Deleted,
        };
        self.objects.iter().zip(alive).map(state).collect()
    }

    pub fn has_children(&self, parent: ObjectId) -> bool {
        self.objects
            .iter()
            .zip(self.states())
            .any(|(child, state)| child.parent == Some(parent) && state != State::Deleted)
    }

    /// Fills in what `command` would follow if it were enqueued now.
    pub fn ordered(&self, mut command: Command) -> Command {
        let follows_queue =
            !self.objects[command.queue].out_of_order || command.role != Role::Work && command.waits.is_empty();
        command.gates.extend(&command.waits);
        for (id, earlier) in self.commands.iter().enumerate() {
            let by_queue = earlier.queue == command.queue && (follows_queue || earlier.role == Role::Barrier);
            if by_queue || earlier.event.is_some_and(|event| command.waits.contains(&event)) {
                command.after.extend(earlier.after.iter().chain([&id]));
                command.gates.extend(&earlier.gates);
            }
        }
        command
    }

    /// Whether a user event keeps it from running, so that a wait for it would hang.
    pub fn is_blocked(&self, command: &Command) -> bool {
        command.gates.iter().any(|&event| self.objects[event].is_unset_user_event)
    }

    pub fn learn_complete(&mut self, is_complete: impl Fn(CommandId, &Command) -> bool) {
        let direct = self.pending().filter(|&(id, command)| is_complete(id, command));
        let implied: Vec<_> = direct.flat_map(|(id, command)| command.after.iter().copied().chain([id])).collect();
        implied.into_iter().for_each(|id| self.commands[id].is_known_complete = true);
    }

    pub fn storage(&self, memory: ObjectId) -> ObjectId {
        self.objects[memory].parent.filter(|_| self.objects[memory].kind == Kind::SubBuffer).unwrap_or(memory)
    }

    /// The mappings that may be open when `command` starts, and that forbid one of its accesses.
    pub fn conflicts(&self, command: &Command) -> Vec<&Mapping> {
        let is_closed = |unmap: CommandId| self.commands[unmap].is_known_complete || command.after.contains(&unmap);
        let clash = |a: &Access, b: &Access| {
            let share_bytes = a.bytes.start < b.bytes.end && b.bytes.start < a.bytes.end;
            self.storage(a.memory) == self.storage(b.memory) && share_bytes && (a.writes || b.writes)
        };
        let open = self.mappings.iter().filter(|mapping| !mapping.unmap.is_some_and(is_closed));
        open.filter(|mapping| command.accesses.iter().any(|access| clash(access, &mapping.access))).collect()
    }

    pub fn users(&self, object: ObjectId) -> BTreeSet<CommandId> {
        self.pending().filter(|(_, command)| command.holds().any(|held| held == object)).map(|(id, _)| id).collect()
    }

    pub fn open_mappings(&self) -> impl Iterator<Item = (usize, &Mapping)> {
        self.mappings.iter().enumerate().filter(|(_, mapping)| mapping.unmap.is_none())
    }

    pub fn is_mapped(&self, memory: ObjectId) -> bool {
        self.open_mappings().any(|(_, mapping)| mapping.access.memory == memory)
    }

    /// Whether the program could still wait for every pending command without the queue or event `lost`.
    pub fn can_wait_without(&self, lost: ObjectId) -> bool {
        let is_usable = |&id: &ObjectId| id != lost && self.objects[id].references > 0;
        let waitable =
            self.pending().filter(|(_, command)| command.event.iter().chain([&command.queue]).any(is_usable));
        let covered: BTreeSet<_> =
            waitable.flat_map(|(id, command)| command.after.iter().copied().chain([id])).collect();
        self.pending().all(|(id, _)| covered.contains(&id))
    }
}
