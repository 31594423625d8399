//! A command as the application describes it. The same describes one that a command buffer records.

use crate::graph::store::{Access, Class, CommandId, Handle, Mode, Region, Span, WorkItems};
use std::ops::Range;

#[derive(Default)]
pub struct Work<'a> {
    pub call: &'static str,
    pub queue: Handle,
    pub waits: &'a [Handle],
    /// The other objects that the call names one by one, each with the class of its parameter.
    pub named: [Option<(Handle, Class)>; 3],
    /// Those that it names in a list.
    pub listed: &'a [Handle],
    /// Commands that it follows without an event.
    pub follows: &'a [CommandId],
    pub is_blocking: bool,
    pub order: Order,
    /// Of a launch.
    pub items: WorkItems,
    /// Whether a method has set one of the fields below, which a launch does not.
    pub names_memory: bool,
    pub action: Action<'a>,
    pub accesses: [Option<Access<Handle>>; 2],
    /// Host memory, SVM or USM that the command reads, if not at once then after the call has returned.
    pub source: Option<(Pointer, Span)>,
    /// Such memory that it writes.
    pub target: Option<(Pointer, Span)>,
    /// SVM or USM that it uses in some other way.
    pub pointer: Option<Pointer>,
    /// The name and the content of a list of such pointers.
    pub pointers: (&'static str, &'a [usize]),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Order {
    #[default]
    Work,
    /// It passes objects or control between queues or APIs, and does no work that must be waited for.
    Handover,
    /// With an empty wait list it follows all earlier commands of its queue.
    Marker,
    /// A marker that all later commands follow.
    Barrier,
}

#[derive(Clone, Copy, Default)]
#[repr(u8)]
pub enum Action<'a> {
    #[default]
    None,
    /// Here and for `Unmap`, `memory` is 0 for SVM.
    Map(Access<Handle>),
    Unmap {
        memory: Handle,
        pointer: usize,
    },
    /// With a callback, that does the freeing.
    Free {
        pointers: &'a [usize],
        by_callback: bool,
    },
    SignalSemaphores,
    /// A native kernel, which may write any host memory.
    RunHostCode,
}

#[derive(Clone, Copy)]
pub struct Pointer {
    /// The parameter.
    pub name: &'static str,
    pub address: usize,
    /// The call takes plain host memory too.
    pub may_be_host: bool,
}

/// A successful map call.
pub struct Map {
    /// 0 for SVM.
    pub memory: Handle,
    pub region: Region,
    pub for_writing: bool,
    /// Starts at the returned pointer.
    pub host: Range<usize>,
}

impl<'a> Work<'a> {
    pub fn objects(&self) -> impl Iterator<Item = Handle> + '_ {
        self.named.iter().flatten().map(|&(handle, _)| handle).chain(self.listed.iter().copied())
    }

    pub fn all_pointers(&self) -> impl Iterator<Item = Pointer> + '_ {
        let (name, addresses) = self.pointers;
        let others = addresses.iter().map(move |&address| Pointer { name, address, may_be_host: false });
        self.target.iter().chain(&self.source).map(|&(pointer, _)| pointer).chain(self.pointer).chain(others)
    }

    /// The host memory that the call says it writes.
    pub fn host_writes(&self) -> Option<Range<usize>> {
        match self.action {
            Action::RunHostCode => Some(0..usize::MAX),
            _ => self.target.as_ref().map(|(_, span)| span.hull()),
        }
    }

    /// The host memory, SVM or USM that it reads and writes.
    pub fn pointer_accesses(&self) -> impl Iterator<Item = (Span, Mode)> {
        let source = self.source.map(|(_, span)| (span, Mode::Reads));
        source.into_iter().chain(self.target.map(|(_, span)| (span, Mode::Writes)))
    }

    pub fn launches(&mut self, items: WorkItems) -> &mut Self {
        self.items = items;
        self
    }

    pub fn reads(&mut self, memory: Handle, region: Region) -> &mut Self {
        self.accesses[0] = Some(Access { memory, region, mode: Mode::Reads });
        self.with_memory()
    }

    pub fn writes(&mut self, memory: Handle, region: Region) -> &mut Self {
        self.accesses[1] = Some(Access { memory, region, mode: Mode::Writes });
        self.with_memory()
    }

    /// A pointer that must be SVM or USM.
    pub fn uses(&mut self, name: &'static str, address: usize) -> &mut Self {
        self.pointer = Some(Pointer { name, address, may_be_host: false });
        self.with_memory()
    }

    pub fn uses_all(&mut self, name: &'static str, addresses: &'a [usize]) -> &mut Self {
        self.pointers = (name, addresses);
        self.with_memory()
    }

    pub fn uploads(&mut self, name: &'static str, source: Span) -> &mut Self {
        self.source = Some((Pointer { name, address: source.start, may_be_host: true }, source));
        self.with_memory()
    }

    pub fn downloads(&mut self, name: &'static str, target: Span) -> &mut Self {
        self.target = Some((Pointer { name, address: target.start, may_be_host: true }, target));
        self.with_memory()
    }

    pub fn copies(&mut self, to: Span, from: Span) -> &mut Self {
        self.downloads("dst_ptr", to).uploads("src_ptr", from)
    }

    /// `target` must be SVM or USM.
    pub fn fills(&mut self, name: &'static str, target: Span) -> &mut Self {
        self.target = Some((Pointer { name, address: target.start, may_be_host: false }, target));
        self.with_memory()
    }

    pub fn does(&mut self, action: Action<'a>) -> &mut Self {
        self.action = action;
        self.with_memory()
    }

    pub fn ordered(&mut self, order: Order) -> &mut Self {
        self.order = order;
        self
    }

    fn with_memory(&mut self) -> &mut Self {
        self.names_memory = true;
        self
    }
}
