//! What the timeline keeps of one command.

use super::Order;
use super::clock::Clock;
use crate::graph::store::{
    Access, ChainSlot, CommandId, CommandSlot, FunctionSlot, IndirectAccess, Mode, ObjectId, QueueSlot, Slot, Span,
    WorkItems,
};
use crate::rules::SiteId;
use smallvec::SmallVec;
use std::ops::Range;

pub struct Command {
    /// 0 unless it is pending.
    pub(super) serial: u64,
    pub queue: Slot,
    pub list: QueueSlot,
    pub(super) previous: Option<CommandSlot>,
    pub(super) next: Option<CommandSlot>,
    pub site: SiteId,
    /// The one that enqueued it.
    pub thread: u32,
    pub order: Order,
    pub event: Option<Slot>,
    /// The object that stands for it in a picture: its first memory object, or else its kernel.
    pub subject: Option<ObjectId>,
    /// While it is gathered: it has no subject yet, or only a kernel.
    pub subject_is_open: bool,
    pub function: Option<FunctionSlot>,
    pub items: WorkItems,
    /// It uses an object with [`Flags::SHARED`].
    pub is_shared: bool,
    /// When it came, all pending commands were on its queue, which runs them in order.
    pub runs_alone: bool,
    /// It follows every earlier command of its queue, even if that is out of order.
    pub(super) follows_all: bool,
    /// It waits, directly or not, for a user event that has failed or was abandoned.
    pub never_runs: bool,
    /// The barrier that was its queue's last when it came.
    pub(super) barrier: Option<CommandId>,
    pub(super) chain: ChainSlot,
    pub(super) clock: Clock,
    /// Each kernel comes before its arguments.
    pub holds: Vec<Hold>,
    /// The pending commands that it waits for.
    pub after: Vec<CommandId>,
    pub footprint: Option<Box<Footprint>>,
    /// It may run with an argument that the application no longer owns.
    pub has_suspect_argument: bool,
}

impl Command {
    #[cold]
    pub(super) fn blank() -> Box<Command> {
        Box::new(Command {
            serial: 0,
            queue: Slot::new(1),
            list: QueueSlot::new(0),
            previous: None,
            next: None,
            site: SiteId::NONE,
            thread: 0,
            order: Order::Work,
            event: None,
            subject: None,
            subject_is_open: true,
            function: None,
            items: WorkItems::default(),
            is_shared: false,
            runs_alone: false,
            follows_all: false,
            never_runs: false,
            barrier: None,
            chain: ChainSlot::new(0),
            clock: Clock::default(),
            holds: Vec::new(),
            after: Vec::new(),
            footprint: None,
            has_suspect_argument: false,
        })
    }

    #[inline]
    pub fn hold(&mut self, object: Slot) {
        self.hold_argument(object, 0, u32::MAX);
    }

    #[inline]
    pub fn hold_argument(&mut self, object: Slot, index: u16, offset: u32) {
        self.holds.push(Hold { object, previous_user: None, index, offset });
    }

    pub fn held(&self) -> impl Iterator<Item = Slot> + '_ {
        self.holds.iter().map(|hold| hold.object)
    }

    #[inline(never)]
    pub fn footprint_mut(&mut self) -> &mut Footprint {
        self.footprint.get_or_insert_default()
    }

    pub fn reaches_any_memory(&self) -> bool {
        self.footprint.as_ref().is_some_and(|footprint| footprint.reaches_any_memory)
    }
}

#[derive(Clone, Copy)]
pub struct Hold {
    pub object: Slot,
    /// The command that held the object before this one, which may have been retired.
    pub(super) previous_user: Option<CommandSlot>,
    /// If it is a kernel's argument, the index and [`Binding::offset`](crate::graph::store::Binding::offset).
    index: u16,
    offset: u32,
}

impl Hold {
    /// The index of the kernel argument that it is, and how far into the object that points.
    pub fn argument(&self) -> Option<(u16, usize)> {
        (self.offset != u32::MAX).then_some((self.index, self.offset as usize))
    }
}

/// The memory that a command touches. Most commands need none.
#[derive(Default)]
pub struct Footprint {
    /// Those of kernels are only gathered while a check wants them.
    pub accesses: SmallVec<[Access<Slot>; 1]>,
    /// The host memory, SVM and USM that transfers read and write.
    pub pointers: SmallVec<[(Span, Mode); 1]>,
    pub mapped: Option<Access<Slot>>,
    /// For each kernel that a replay holds.
    pub recorded_launches: Vec<WorkItems>,
    pub host_writes: Vec<Range<usize>>,
    pub indirect: IndirectAccess,
    /// It can follow pointers that we have not seen.
    pub reaches_any_memory: bool,
}
