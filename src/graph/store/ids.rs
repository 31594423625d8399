//! The ways to refer to a context, an object, a command and a queue's commands.

use std::num::NonZeroU32;

/// A context's place in the graph. It is reused long after the context is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContextId(pub u32);

impl ContextId {
    /// Has what belongs to no context that we know: platforms, devices and adopted objects.
    pub const NONE: ContextId = ContextId(0);

    /// Whether the two are different contexts.
    pub fn differs_from(self, other: ContextId) -> bool {
        self != other && self != ContextId::NONE && other != ContextId::NONE
    }
}

/// An object's place in its store. It stays valid while something holds the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub(super) NonZeroU32);

impl Slot {
    /// `index` is not 0.
    pub fn new(index: usize) -> Slot {
        Slot(NonZeroU32::new(index as u32).unwrap_or(NonZeroU32::MIN))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize
    }
}

macro_rules! slots {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU32);

        impl $name {
            pub fn new(index: usize) -> $name {
                $name(NonZeroU32::MIN.saturating_add(index as u32))
            }

            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )*};
}

slots! {
    /// A pending command's place in its timeline.
    CommandSlot;
    /// The place in a timeline of one queue's commands.
    QueueSlot;
    /// The place in a timeline of a chain: commands that each follow the one before.
    ChainSlot;
    /// The place in a store of a kernel function's name.
    FunctionSlot;
    /// The place in a context of the count of one creation site's objects.
    CounterSlot;
}

/// A slot that can be kept without a hold: it stops resolving when the object is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId {
    pub slot: Slot,
    pub(super) generation: u32,
}

/// An object, as kept outside the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub(in crate::graph) context: ContextId,
    pub(in crate::graph) object: ObjectId,
}

/// It stops resolving when the command is retired. Ids sort by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId {
    /// Rises with each enqueue, is unique in the process, and is never 0.
    pub serial: u64,
    pub slot: CommandSlot,
}

/// A value for each object, kept outside the store. Its owner resets it when a slot gets a new object.
#[derive(Default)]
pub struct PerObject<T>(Vec<T>);

impl<T: Copy + Default + PartialEq> PerObject<T> {
    pub fn get(&self, slot: Slot) -> T {
        self.0.get(slot.index()).copied().unwrap_or_default()
    }

    #[inline]
    pub fn set(&mut self, slot: Slot, value: T) {
        match self.0.get_mut(slot.index()) {
            Some(place) => *place = value,
            None if value == T::default() => {}
            None => self.grow(slot, value),
        }
    }

    #[cold]
    fn grow(&mut self, slot: Slot, value: T) {
        self.0.resize(slot.index(), T::default());
        self.0.push(value);
    }
}
