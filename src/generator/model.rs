//! What the specification says of a program so far, with plain sets and nothing ever forgotten. It shares no code
//! with the layer, for which it is the reference.

use super::script::{CELLS, RoutineId, Value, Variable};
use std::collections::BTreeSet;
use std::ops::Range;

/// Objects and commands are numbered in the order of their creation.
pub type ObjectId = usize;
pub type CommandId = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    Context,
    Queue,
    Buffer,
    SubBuffer,
    Image,
    ImageBuffer,
    Svm,
    Usm,
    Sampler,
    Program,
    Kernel,
    Event,
    CommandBuffer,
}

impl Kind {
    pub fn is_buffer(self) -> bool {
        matches!(self, Kind::Buffer | Kind::SubBuffer)
    }

    pub fn is_image(self) -> bool {
        matches!(self, Kind::Image | Kind::ImageBuffer)
    }

    pub fn is_memory_object(self) -> bool {
        self.is_buffer() || self.is_image()
    }

    pub fn is_allocation(self) -> bool {
        matches!(self, Kind::Svm | Kind::Usm)
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub variable: Variable,
    pub references: u32,
    /// Shared with other programs, so never released.
    pub is_fixture: bool,
    /// A sub-buffer's or image's buffer, a kernel's program, or a queue's sub-device.
    pub parent: Option<ObjectId>,
    /// What must not be released before this and its commands are gone, as the specification gives no hold on it.
    pub outlived_by: Vec<ObjectId>,
    /// The object that has this one's bytes, and the cells of it that this one covers.
    pub storage: ObjectId,
    pub cells: Range<usize>,
    /// Of a storage, after all commands so far. `None` is undefined.
    pub contents: [Option<u32>; CELLS],
    /// The pointer of `CL_MEM_USE_HOST_PTR`.
    pub host_memory: Option<Variable>,
    pub destructors: Vec<RoutineId>,
    pub is_out_of_order: bool,
    pub is_profiled: bool,
    /// Of a program or kernel.
    pub name: &'static str,
    /// Of a kernel, or of the launch in a command buffer.
    pub arguments: [Option<ObjectId>; 3],
    /// An event's command, which a user event does not have.
    pub command: Option<CommandId>,
    pub is_unset: bool,
    /// A command, a callback or a thread waits for this user event.
    pub is_awaited: bool,
    /// The callback or thread that will set this user event.
    pub setter: Option<RoutineId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Work,
    Marker,
    Barrier,
}

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// As in "fill".
    pub name: &'static str,
    /// What `CL_EVENT_COMMAND_TYPE` must give.
    pub command_type: Option<Value>,
    pub queue: ObjectId,
    pub role: Role,
    pub waits: Vec<ObjectId>,
    pub event: Option<ObjectId>,
    pub reads: Vec<ObjectId>,
    pub writes: Vec<ObjectId>,
    /// Kernels, samplers and command buffers.
    pub uses: Vec<ObjectId>,
    /// Every command that ends before it starts, by the queues and the wait lists.
    pub after: BTreeSet<CommandId>,
    /// The commands that the host had seen complete when it enqueued this one.
    pub after_host_wait: BTreeSet<CommandId>,
    /// Host memory that it has borrowed, and what each cell must hold afterwards.
    pub host_memory: Option<(Variable, Vec<Option<u32>>)>,
    pub is_flushed: bool,
    /// How often the program has looked at its status without waiting for it.
    pub peeks: usize,
    pub is_known_complete: bool,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub memory: ObjectId,
    pub pointer: Variable,
    /// Within the storage.
    pub cells: Range<usize>,
    pub reads: bool,
    pub writes: bool,
    pub map: CommandId,
}

#[derive(Default)]
pub struct Model {
    pub objects: Vec<Object>,
    pub commands: Vec<Command>,
    /// Those whose unmap has not been enqueued.
    pub mappings: Vec<Mapping>,
}

impl Command {
    pub fn touches(&self, object: ObjectId) -> bool {
        self.queue == object
            || self.event == Some(object)
            || [&self.reads, &self.writes, &self.uses, &self.waits].iter().any(|objects| objects.contains(&object))
    }
}

impl Model {
    pub fn add(&mut self, kind: Kind, variable: Variable) -> ObjectId {
        let id = self.objects.len();
        self.objects.push(Object {
            kind,
            variable,
            references: 1,
            is_fixture: false,
            parent: None,
            outlived_by: Vec::new(),
            storage: id,
            cells: 0..CELLS,
            contents: [None; CELLS],
            host_memory: None,
            destructors: Vec::new(),
            is_out_of_order: false,
            is_profiled: false,
            name: "",
            arguments: [None; 3],
            command: None,
            is_unset: false,
            is_awaited: false,
            setter: None,
        });
        id
    }

    pub fn owns(&self, id: ObjectId) -> bool {
        self.objects[id].references > 0
    }

    pub fn all(&self, is_wanted: impl Fn(&Object) -> bool) -> Vec<ObjectId> {
        (0..self.objects.len()).filter(|&id| is_wanted(&self.objects[id])).collect()
    }

    pub fn owned(&self, is_wanted: impl Fn(&Object) -> bool) -> Vec<ObjectId> {
        self.all(|object| object.references > 0 && is_wanted(object))
    }

    pub fn latest(&self, kind: Kind) -> Option<ObjectId> {
        self.owned(|object| object.kind == kind).pop()
    }

    pub fn pending(&self, is_wanted: impl Fn(&Command) -> bool) -> Vec<CommandId> {
        let is_listed = |command: &Command| !command.is_known_complete && is_wanted(command);
        (0..self.commands.len()).filter(|&id| is_listed(&self.commands[id])).collect()
    }

    pub fn pending_users(&self, object: ObjectId) -> Vec<CommandId> {
        self.pending(|command| command.touches(object))
    }

    pub fn owned_event(&self, command: CommandId) -> Option<ObjectId> {
        self.commands[command].event.filter(|&event| self.owns(event))
    }

    /// What `command` would follow if it were enqueued now.
    pub fn predecessors(&self, command: &Command) -> BTreeSet<CommandId> {
        let follows_queue =
            !self.objects[command.queue].is_out_of_order || command.role != Role::Work && command.waits.is_empty();
        let mut after = BTreeSet::new();
        for (id, earlier) in self.commands.iter().enumerate().rev() {
            let by_queue = earlier.queue == command.queue && (follows_queue || earlier.role == Role::Barrier);
            let by_event = earlier.event.is_some_and(|event| command.waits.contains(&event));
            if (by_queue || by_event) && after.insert(id) {
                after.extend(&earlier.after);
            }
        }
        after
    }

    pub fn overlap(&self, one: ObjectId, other: ObjectId) -> bool {
        let (one, other) = (&self.objects[one], &self.objects[other]);
        one.storage == other.storage && one.cells.start < other.cells.end && other.cells.start < one.cells.end
    }

    /// Whether the two need an order. Drivers may move a memory object as a whole, so it does not matter which of its
    /// bytes they touch.
    pub fn conflict(&self, one: &Command, other: &Command) -> bool {
        let writes_under = |writer: &Command, user: &Command| {
            let mut used = user.reads.iter().chain(&user.writes);
            used.any(|&used| writer.writes.iter().any(|&written| self.overlap(written, used)))
        };
        writes_under(one, other) || writes_under(other, one)
    }

    /// Whether it cannot start before the main thread sets a user event.
    pub fn is_held_back(&self, command: CommandId) -> bool {
        let mut chain = self.commands[command].after.iter().chain([&command]);
        let holds = |&event: &ObjectId| self.objects[event].is_unset && self.objects[event].setter.is_none();
        chain.any(|&id| self.commands[id].waits.iter().any(holds))
    }

    /// The cells of the storage that a step's `part` stands for.
    pub fn part(&self, memory: ObjectId, part: u8) -> Range<usize> {
        let all = self.objects[memory].cells.clone();
        let Some(index) = part.checked_sub(1) else { return all };
        let cell = all.start + usize::from(index) % all.len();
        cell..cell + 1
    }

    pub fn contents(&mut self, memory: ObjectId, cells: Range<usize>) -> &mut [Option<u32>] {
        let storage = self.objects[memory].storage;
        &mut self.objects[storage].contents[cells]
    }
}
