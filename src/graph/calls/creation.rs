//! New objects, and those that the application has without our having seen them made.

use super::{Context, Graph};
use crate::graph::checks::{Op, driver};
use crate::graph::store::{
    Class, ContextId, ContextTraits, Detail, Flags, Handle, IfTaken, ImageLayout, Intent, Kernel, KernelParameter,
    Location, Memory, NewObject, ObjectId, Program, Queue, Slot,
};
use crate::graph::timeline::Timeline;
use crate::rules::{Change, Kind};

/// An object that the driver has just made.
#[derive(Clone, Copy)]
pub struct New<'a> {
    pub kind: Kind,
    /// The object that it was made from: its context, device, program or buffer, a command buffer's first queue,
    /// or the original of a copy.
    pub source: Handle,
    pub bytes: u64,
    /// It shares its storage or state with another API.
    pub is_interop: bool,
    /// Of a memory object. One that is made from another has that one's, unless it has its own.
    pub intent: Intent,
    pub particulars: Particulars<'a>,
}

#[derive(Clone, Copy)]
pub enum Particulars<'a> {
    None,
    Context {
        devices: &'a [Handle],
        traits: ContextTraits,
    },
    Queue {
        device: Handle,
        traits: QueueTraits,
    },
    SubBuffer {
        origin: usize,
    },
    /// The `CL_MEM_USE_HOST_PTR` address.
    HostStorage(usize),
    Program {
        source_bytes: u64,
    },
    Kernel {
        function: &'a str,
    },
    KernelCopy,
    UserEvent,
    CommandBuffer {
        queues: &'a [Handle],
    },
}

#[derive(Clone, Copy, Default)]
pub struct QueueTraits {
    pub in_order: bool,
    pub has_profiling: bool,
    /// Its commands have ended when their enqueue returns.
    pub runs_on_caller: bool,
    pub is_default_on_device: bool,
}

impl<'a> New<'a> {
    pub const fn of(kind: Kind, source: Handle) -> Self {
        New { kind, source, bytes: 0, is_interop: false, intent: Intent::Any, particulars: Particulars::None }
    }

    pub const fn with(self, particulars: Particulars<'a>) -> Self {
        New { particulars, ..self }
    }

    /// Whether the driver may return an object that exists, with one more reference. Some have one object for each
    /// part of a device.
    fn may_exist(&self) -> bool {
        self.kind == Kind::SubDevice
            || matches!(self.particulars, Particulars::Queue { traits, .. } if traits.is_default_on_device)
    }
}

impl Graph {
    /// An object that comes `despite_error` is no leak, as the application may not know that it has one.
    #[inline(always)]
    pub fn create(&self, op: &mut Op, handle: Handle, new: &New, despite_error: bool) {
        let flags = if despite_error { Flags::NO_LEAK } else { Flags::empty() };
        let is_built = matches!(new.particulars, Particulars::None)
            && self.with_object(
                new.source,
                op,
                #[inline(always)]
                move |context, op, source| {
                    !context.store[source].is_deleted()
                        && context.build(op, handle, new, Some(source), flags, IfTaken::Stop)
                },
            ) == Some(true);
        if !is_built {
            self.create_with_care(op, handle, new, flags);
        }
    }

    /// The object has particulars, its address may be taken, or its source is not alive.
    #[inline(never)]
    fn create_with_care(&self, op: &mut Op, handle: Handle, new: &New, flags: Flags) {
        if self.is_handed_out_again(op, handle, new) {
            return;
        }
        let context = match new.particulars {
            Particulars::Context { traits, .. } => {
                let (id, number) = self.claim_context();
                let mut context = self.context(id).lock();
                context.store.open(handle, traits, op.thread);
                context.timeline = Timeline::new(number);
                context
            }
            _ => self.context(self.process().index.get(new.source).map_or(ContextId::NONE, Location::context)).lock(),
        };
        let is_built = self.within(context, op, |context, op| {
            let source = context.store.find_alive(new.source);
            // A forwarded call on a deleted parent may succeed, but that context is about to be forgotten.
            (source.is_some() || context.store.id == ContextId::NONE || new.kind == Kind::Context)
                && context.build(op, handle, new, source, flags, IfTaken::Displace)
        });
        match new.particulars {
            _ if !is_built => self.adopt(op, handle, new.kind),
            Particulars::Context { devices, .. } => self.hold_devices(op, handle, devices),
            Particulars::Queue { device, .. } => self.hold_devices(op, handle, &[device]),
            _ => {}
        }
    }

    /// Whether a creator returned an object that is owned already, which then gets one more reference. If not, the
    /// address is free afterwards.
    #[cold]
    pub(super) fn is_handed_out_again(&self, op: &mut Op, handle: Handle, new: &New) -> bool {
        let is_same = self.with_object(handle, op, |context, op, slot| {
            if !context.store[slot].is_owned() {
                return false;
            }
            let has_same_kind = context.store[slot].kind == new.kind;
            let is_shared_by_design = has_same_kind && new.may_exist();
            let is_duplicate = !is_shared_by_design && driver::judge_duplicate(&context.store, op, slot, new.kind);
            let is_same = is_shared_by_design || is_duplicate && has_same_kind;
            if is_same {
                context.retain(op, slot);
            } else {
                context.disown(op, slot);
            }
            is_same
        });
        is_same == Some(true)
    }

    /// Devices belong to no context, so they are held in a step of their own.
    #[cold]
    fn hold_devices(&self, op: &mut Op, holder: Handle, devices: &[Handle]) {
        let held: Vec<ObjectId> = self.with_context(ContextId::NONE, op, |context, _| {
            let store = &mut context.store;
            let slots: Vec<_> = devices.iter().filter_map(|&device| store.find_alive(device)).collect();
            slots.iter().for_each(|&slot| store[slot].children += 1);
            slots.into_iter().map(|slot| store.id_of(slot)).collect()
        });
        self.with_object(holder, op, |context, _, slot| {
            if let Some(Detail::Context(devices) | Detail::Queue(Queue { devices, .. })) =
                context.store[slot].detail.as_deref_mut()
            {
                *devices = held;
            }
        });
    }

    /// `layout` has the driver's pitches, which only mean something over a buffer.
    pub fn lay_out_image(&self, op: &mut Op, image: Handle, mut layout: ImageLayout) {
        self.with_object(image, op, |context, _, slot| {
            let store = &mut context.store;
            match store[slot].parent.map(|parent| &store[parent]) {
                Some(parent) if matches!(parent.kind, Kind::Buffer | Kind::SubBuffer) => {}
                // One plane of a planar image has another size than that.
                Some(parent) if parent.kind == Kind::Image => {
                    let shared = parent.memory().and_then(|memory| memory.image);
                    let Some(shared) = shared.filter(|it| (it.pixel, it.size) == (layout.pixel, layout.size)) else {
                        return;
                    };
                    layout = shared;
                }
                _ => layout.pitches = [0, 0],
            }
            let memory = store[slot].memory().copied().unwrap_or_default();
            store[slot].detail = Some(Box::new(Detail::Memory(Memory { image: Some(layout), ..memory })));
        });
    }

    /// Makes a handle valid whose count is unknown: a platform, a root device, or an object that was made unseen.
    pub fn adopt(&self, op: &mut Op, handle: Handle, kind: Kind) {
        self.with_context(ContextId::NONE, op, |context, op| {
            let known = context.store.find(handle).map(|slot| &context.store[slot]);
            if handle == 0 || known.is_some_and(|known| known.kind == kind && known.has(Flags::UNCOUNTED)) {
                return;
            }
            let particulars = match kind {
                Kind::Queue => Particulars::Queue { device: 0, traits: QueueTraits::default() },
                _ => Particulars::None,
            };
            let (new, flags) = (New::of(kind, 0).with(particulars), Flags::UNCOUNTED | Flags::NO_LEAK);
            context.build(op, handle, &new, None, flags, IfTaken::Displace);
        });
    }

    /// A query returned `handle`. It brings no reference, but it is valid even if we never saw it made.
    pub fn borrow(&self, op: &mut Op, handle: Handle, class: Class) {
        let Some(location) = self.process().index.get(handle) else {
            return self.adopt(op, handle, class.usual_kind());
        };
        // An event may name a deleted queue, but a device that is handed out is not some deleted buffer.
        let never_dies = matches!(class, Class::Device | Class::Platform);
        if never_dies && !class.admits(location.kind()) && self.kind_of_owned(handle).is_none() {
            self.adopt(op, handle, class.usual_kind());
        }
    }
}

impl Context {
    /// Returns whether the object was added. One with particulars must displace, as applying them changes the context.
    #[inline(always)]
    fn build(
        &mut self,
        op: &mut Op,
        handle: Handle,
        new: &New,
        source: Option<Slot>,
        mut flags: Flags,
        if_taken: IfTaken,
    ) -> bool {
        let inherited = source.map_or(Flags::empty(), |source| self.store[source].flags);
        flags |= inherited & Flags::SHARED;
        flags |= match new.intent {
            Intent::Any | Intent::Const => inherited & (Flags::READ_ONLY | Flags::WRITE_ONLY),
            Intent::ReadOnly => Flags::READ_ONLY,
            Intent::WriteOnly => Flags::WRITE_ONLY,
        };
        flags.set(Flags::SHARED, new.is_interop || flags.contains(Flags::SHARED));
        let mut object = NewObject { handle, kind: new.kind, parent: source, bytes: new.bytes, flags, function: None };
        let detail = match new.particulars {
            Particulars::None => None,
            particulars => self.apply_particulars(particulars, &mut object),
        };
        self.add(op, object, detail, if_taken).is_some()
    }

    #[inline(never)]
    fn apply_particulars(&mut self, particulars: Particulars, object: &mut NewObject) -> Option<Box<Detail>> {
        let source = object.parent;
        let detail = match particulars {
            Particulars::None => return None,
            Particulars::UserEvent => {
                object.flags |= Flags::UNSET_USER_EVENT;
                return None;
            }
            Particulars::Context { .. } => Detail::Context(Vec::new()),
            Particulars::Queue { traits, .. } => {
                object.flags.set(Flags::RUNS_ON_CALLER, traits.runs_on_caller);
                let commands = self.timeline.open_queue(traits.in_order);
                Detail::Queue(Queue { commands, has_profiling: traits.has_profiling, devices: Vec::new() })
            }
            Particulars::SubBuffer { origin } => Detail::Memory(Memory { offset: origin, ..Memory::default() }),
            Particulars::HostStorage(host_storage) => {
                object.flags |= Flags::SHARED;
                object.parent = self.store.live_allocation_at(host_storage).or(source);
                Detail::Memory(Memory { host_storage, ..Memory::default() })
            }
            Particulars::Program { source_bytes } => Detail::Program(Program { source_bytes, code: Vec::new() }),
            Particulars::Kernel { function } => {
                object.function = Some(self.store.function_named(function));
                Detail::Kernel(Kernel::default())
            }
            Particulars::KernelCopy => {
                let original = source.map(|source| &self.store[source]);
                (object.parent, object.function) =
                    original.map_or((None, None), |original| (original.parent, original.function));
                let kernel = original.and_then(|original| original.kernel()).cloned().unwrap_or_default();
                // Threads clone a kernel so as not to share it.
                let unset = |parameter| KernelParameter { latest: Default::default(), ..parameter };
                let parameters = kernel.parameters.into_iter().map(unset).collect();
                Detail::Kernel(Kernel { parameters, arguments: kernel.arguments, ..Kernel::default() })
            }
            Particulars::CommandBuffer { queues } => {
                object.parent = source.and_then(|source| self.store[source].parent);
                Detail::CommandBuffer(self.start_recording(queues, source))
            }
        };
        Some(Box::new(detail))
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        op: &mut Op,
        new: NewObject,
        detail: Option<Box<Detail>>,
        if_taken: IfTaken,
    ) -> Option<Slot> {
        let slot = self.store.insert(new, op.site, if_taken)?;
        if detail.is_some() {
            self.store[slot].detail = detail;
        }
        self.quarantine.note_creation(slot, new.kind);
        self.checks.created(&self.shadow, op, self.shadow.store.object(slot));
        self.tell(slot, |store, slot| Change::Created {
            object: store[slot].name(),
            parent: store[slot].parent.map(|parent| store[parent].name()),
            bytes: store[slot].bytes,
            label: store.label(slot),
        });
        Some(slot)
    }
}
