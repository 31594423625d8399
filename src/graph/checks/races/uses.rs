//! What a command does with which bytes, as far as its call and the objects' flags say.

use crate::graph::checks::Shadow;
use crate::graph::store::{
    Access, ArgumentType, CommandId, Flags, FunctionSlot, Intent, Mode, ObjectId, Region, Slot, Span, Store, WorkItems,
};
use crate::graph::timeline::{Command, Hold};
use crate::rules::Kind;

#[derive(Clone, Copy)]
pub struct Use {
    /// The memory object or allocation that has the bytes. `None` is the host's memory.
    pub storage: Option<Slot>,
    pub user: User,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Reads,
    Writes,
    Kernel(Parameter, Intent),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Parameter {
    pub program: Option<ObjectId>,
    pub function: Option<FunctionSlot>,
    pub index: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    /// In the storage.
    pub span: Span,
    /// It touches every byte of the span, and not just some.
    pub is_exact: bool,
    /// Of a launch.
    pub items: WorkItems,
}

/// Gives `each` the uses of a pending command, but for that of a map.
#[inline]
pub fn of_command(shadow: &Shadow, id: CommandId, mut each: impl FnMut(Use)) {
    let (store, command) = (&shadow.store, &shadow.timeline[id]);
    of_arguments(store, command, |_, used| each(used));
    if let Some(footprint) = &command.footprint {
        let transfers = footprint.accesses.iter().filter(|access| access.mode != Mode::Unknown);
        let pointers = footprint.pointers.iter().filter_map(|&(span, mode)| of_pointer(store, command, span, mode));
        transfers.filter_map(|access| of_access(store, access)).chain(pointers).for_each(each);
    }
}

/// Gives `each` the objects that the command's kernels take, with their uses.
#[inline]
pub fn of_arguments(store: &Store, command: &Command, mut each: impl FnMut(Slot, Use)) {
    let mut recorded = command.footprint.iter().flat_map(|footprint| &footprint.recorded_launches);
    let mut launch = None;
    for hold in &command.holds {
        if store[hold.object].kind == Kind::Kernel {
            launch = Some((hold.object, recorded.next().copied().unwrap_or(command.items)));
        } else if let Some(used) = launch.and_then(|(kernel, items)| of_argument(store, kernel, items, hold)) {
            each(hold.object, used);
        }
    }
}

#[inline]
fn of_argument(store: &Store, kernel: Slot, items: WorkItems, hold: &Hold) -> Option<Use> {
    let (index, offset) = hold.argument().filter(|_| !items.is_empty)?;
    let (storage, mut span) = whole(store, hold.object)?;
    span = Span::flat(span.start.saturating_add(offset), span.width.saturating_sub(offset));
    let flags = store[hold.object].flags;
    let intent = match store[kernel].kernel()?.parameters.get(usize::from(index)).and_then(|it| it.declared) {
        _ if flags.contains(Flags::READ_ONLY) => Intent::ReadOnly,
        Some(ArgumentType::Memory(intent)) if intent != Intent::Any => intent,
        _ if flags.contains(Flags::WRITE_ONLY) => Intent::WriteOnly,
        _ => Intent::Any,
    };
    let program = store[kernel].parent.map(|program| store.id_of(program));
    let user = User::Kernel(Parameter { program, function: store[kernel].function, index }, intent);
    Some(Use { storage: Some(storage), user, place: Place { span, is_exact: false, items } })
}

pub fn of_access(store: &Store, access: &Access<Slot>) -> Option<Use> {
    let (storage, whole) = whole(store, access.memory)?;
    let exact = match access.region {
        Region::Bytes(mut span) => {
            span.start = span.start.saturating_add(whole.start);
            Some(span)
        }
        Region::Pixels { origin, size } => {
            store[access.memory].memory().and_then(|memory| Some(memory.image?.span(whole.start, origin, size)))
        }
        Region::Whole => None,
    };
    Some(transfer(Some(storage), exact.unwrap_or(whole), exact.is_some(), access.mode))
}

fn of_pointer(store: &Store, command: &Command, mut span: Span, mode: Mode) -> Option<Use> {
    let allocation = store.allocation_at(span.start).filter(|&slot| command.held().any(|held| held == slot));
    if let Some(allocation) = allocation {
        whole(store, allocation)?;
        span.start -= store[allocation].handle;
    }
    Some(transfer(allocation, span, true, mode))
}

fn transfer(storage: Option<Slot>, span: Span, is_exact: bool, mode: Mode) -> Use {
    let user = if mode == Mode::Reads { User::Reads } else { User::Writes };
    Use { storage, user, place: Place { span, is_exact, items: WorkItems::default() } }
}

/// The storage of a memory object or an allocation, and the part of it that the object is. `None` for what is made
/// for concurrent use, and for other objects.
#[inline]
fn whole(store: &Store, object: Slot) -> Option<(Slot, Span)> {
    let has_bytes =
        |slot: Slot| matches!(store[slot].kind, Kind::Buffer | Kind::SubBuffer | Kind::Image | Kind::Svm | Kind::Usm);
    let (mut storage, mut start, mut len) = (None, 0usize, None);
    for slot in store.lineage(object).take_while(|&slot| has_bytes(slot)) {
        let (object, memory) = (&store[slot], store[slot].memory());
        if object.has(Flags::FINE_GRAINED | Flags::UNCOUNTED) {
            return None;
        }
        if object.kind.is_allocation()
            && let Some(buffer) = storage.and_then(|buffer: Slot| store[buffer].memory())
        {
            start = start.saturating_add(buffer.host_storage.saturating_sub(object.handle));
        }
        start = start.saturating_add(memory.map_or(0, |memory| memory.offset));
        let of_pixels = memory.and_then(|memory| memory.image).map(|image| image.bytes());
        len = len.or(of_pixels).or((object.bytes > 0).then_some(object.bytes as usize));
        storage = Some(slot);
    }
    Some((storage?, Span::flat(start, len?)))
}
