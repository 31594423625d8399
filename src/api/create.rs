//! The calls that make objects.

use super::call::Call;
use super::driver;
use super::types::{ImageDesc, Properties, Ptr, Text, Word, Words};
use crate::graph::{Class, Handle, New, Parameter, Purpose};
use crate::rules::Kind;
use opencl_sys as cl;

#[inline(always)]
pub fn buffer(context: Handle, flags: u64, size: usize, host_ptr: usize) -> New<'static> {
    New { kind: Kind::Buffer, bytes: size as u64, ..image(context, flags, host_ptr) }
}

#[inline(always)]
pub fn image(context: Handle, flags: u64, host_ptr: usize) -> New<'static> {
    New { storage: if flags & cl::CL_MEM_USE_HOST_PTR != 0 { host_ptr } else { 0 }, ..New::of(Kind::Image, context) }
}

pub fn sub_buffer(parent: Handle, create_type: u32, info: Words) -> New<'static> {
    let region = (create_type == cl::CL_BUFFER_CREATE_TYPE_REGION).then(|| info.cast::<[usize; 2]>().get());
    let [offset, size] = region.flatten().unwrap_or_default();
    New { offset, bytes: size as u64, ..New::of(Kind::SubBuffer, parent) }
}

pub fn from_interop(kind: Kind, context: Handle) -> New<'static> {
    New { interop: true, ..New::of(kind, context) }
}

pub fn semaphore(context: Handle, properties: Properties) -> New<'static> {
    let is_imported = |(name, _)| name != cl::CL_SEMAPHORE_TYPE_KHR as u64;
    // Any property but the type imports or exports it. The search stops there, before a nested list.
    New { interop: properties.properties().any(is_imported), ..New::of(Kind::Semaphore, context) }
}

pub fn user_event(context: Handle) -> New<'static> {
    New { user_event: true, ..New::of(Kind::Event, context) }
}

pub fn kernel_copy(original: Handle) -> New<'static> {
    New { original, ..New::of(Kind::Kernel, 0) }
}

pub fn command_buffer(queues: &[Handle], original: Handle) -> New<'_> {
    New { uses: queues, original, ..New::of(Kind::CommandBuffer, queues.first().copied().unwrap_or(0)) }
}

impl New<'_> {
    /// Memory properties mostly import external memory. One that we misjudge only misses the quarantine.
    pub(super) fn with(self, properties: Properties) -> Self {
        New { interop: properties.get().is_some_and(|first| first != 0), ..self }
    }
}

impl Call<'_> {
    #[inline(always)]
    pub fn create(&mut self, new: New) {
        self.create_as(&new);
    }

    #[inline(never)]
    fn create_as(&mut self, new: &New) {
        self.take_stack();
        self.admit(Purpose::Use);
        if let Some(handle) = self.forward_creator(new.kind) {
            self.register(handle, new);
        }
    }

    /// Forwards a call that returns an object, which may come together with an error.
    #[inline(always)]
    pub fn forward_creator(&mut self, kind: Kind) -> Option<Handle> {
        if !self.forward() && self.result == 0 && is_out_of_memory(self.status) && self.make_room() {
            self.call_driver();
        }
        let (handle, status) = (self.result as Handle, self.status);
        if (handle == 0) == (status == cl::CL_SUCCESS) {
            self.graph(|graph, op| graph.report_contradiction(op, kind, status));
        }
        (handle != 0).then_some(handle)
    }

    #[inline(always)]
    pub fn register(&mut self, handle: Handle, new: &New) {
        let despite_error = self.status != cl::CL_SUCCESS;
        self.graph(|graph, op| graph.create(op, handle, new, despite_error));
        if self.state.options.audit_driver && !despite_error {
            self.audit_creation(handle, new.kind);
        }
    }

    /// For a memory object whose size only the driver knows.
    pub fn create_measured(&mut self, new: New) {
        self.take_stack();
        self.admit(Purpose::Use);
        if let Some(handle) = self.forward_creator(new.kind) {
            let has_own_storage = self.status == cl::CL_SUCCESS && new.parent == self.argument::<Handle>(0);
            self.register(handle, &New { bytes: if has_own_storage { driver::memory_size(handle) } else { 0 }, ..new });
        }
    }

    pub fn create_image(&mut self, mut new: New, description: ImageDesc) {
        let source = description.get().map_or(0, |description| description.mem_object);
        let parameter = Parameter { name: "image_desc->mem_object", element: None };
        if let Some(vetted) = self.vet(source, Class::Memory, parameter, Purpose::Use) {
            if self.owned(new.parent, Class::Context).is_some_and(|home| home.clashes_with(vetted)) {
                self.graph(|graph, op| graph.report_mismatch(op, new.parent, source, parameter));
            } else {
                new.parent = source;
            }
        }
        self.create_measured(new);
    }

    pub fn create_context(&mut self, properties: Words, devices: &[Handle]) {
        self.take_stack();
        self.may_block();
        self.admit(Purpose::Use);
        if let Some((_, platform)) = properties.properties().find(|&(name, _)| name == cl::CL_CONTEXT_PLATFORM as u64) {
            let parameter = Parameter { name: "CL_CONTEXT_PLATFORM", element: None };
            self.vet(platform as Handle, Class::Platform, parameter, Purpose::Use);
        }
        self.watch_error_callback();
        let Some(context) = self.forward_creator(Kind::Context) else { return };
        let facts = (self.status == cl::CL_SUCCESS).then(|| driver::context_facts(context));
        let traits = facts.as_ref().map(|facts| facts.traits).unwrap_or_default();
        self.register(context, &New { uses: devices, traits, ..New::of(Kind::Context, 0) });
        if let Some(facts) = facts {
            self.borrow(&facts.devices, Class::Device);
            if self.state.options.audit_driver && facts.version >= (3, 0) {
                self.audit_destruction(context, Kind::Context);
            }
        }
    }

    pub fn create_queue(&mut self, flags: u64) {
        self.create_queue_as(flags, flags | cl::CL_QUEUE_PROFILING_ENABLE);
    }

    pub fn create_queue_with(&mut self, properties: Properties) {
        let name = cl::CL_QUEUE_PROPERTIES.word();
        let flags = properties.properties().find(|&(other, _)| other == name).map_or(0, |(_, flags)| flags);
        let others = properties.properties().filter(|&(other, _)| other != name).flat_map(<[u64; 2]>::from);
        let with_profiling: Vec<u64> = others.chain([name, flags | cl::CL_QUEUE_PROFILING_ENABLE, 0]).collect();
        self.create_queue_as(flags, with_profiling.as_ptr() as u64);
    }

    /// `with_profiling` can replace the third argument.
    fn create_queue_as(&mut self, mut flags: u64, with_profiling: u64) {
        self.take_stack();
        self.may_block();
        let admitted = self.admit(Purpose::Use);
        let mut queue = None;
        if admitted
            && self.state.options.profile_queues
            && flags & (cl::CL_QUEUE_ON_DEVICE | cl::CL_QUEUE_PROFILING_ENABLE) == 0
        {
            let own = std::mem::replace(&mut self.words[2], with_profiling);
            queue = self.forward_creator(Kind::Queue);
            self.words[2] = own;
            flags |= if queue.is_some() { cl::CL_QUEUE_PROFILING_ENABLE } else { 0 };
        }
        if let Some(queue) = queue.or_else(|| self.forward_creator(Kind::Queue)) {
            let new = New {
                uses: &[self.argument(1)],
                out_of_order: flags & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0,
                profiling: flags & cl::CL_QUEUE_PROFILING_ENABLE != 0,
                shareable: flags & cl::CL_QUEUE_ON_DEVICE_DEFAULT != 0,
                ..New::of(Kind::Queue, self.argument(0))
            };
            self.register(queue, &new);
        }
    }

    pub fn set_queue_property(&mut self, flags: u64, enable: bool) {
        if self.plain() && flags & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            let queue = self.argument(0);
            self.graph(|graph, op| graph.set_queue_order(op, queue, !enable));
        }
    }

    pub fn create_kernel(&mut self, name: Text) {
        self.create_as(&New { name: &name.text().unwrap_or_default(), ..New::of(Kind::Kernel, self.argument(0)) });
    }

    pub fn create_kernels(&mut self) {
        self.take_stack();
        for &kernel in self.forward_lister() {
            self.register(
                kernel,
                &New { name: &driver::kernel_name(kernel), ..New::of(Kind::Kernel, self.argument(0)) },
            );
        }
    }

    pub fn create_sub_devices(&mut self) {
        self.take_stack();
        for &device in self.forward_lister() {
            // Some drivers have one object for each part of a device, and count it.
            self.register(device, &New { shareable: true, ..New::of(Kind::SubDevice, self.argument(0)) });
        }
    }

    pub fn enumerate(&mut self, class: Class) {
        let handles = self.forward_lister();
        self.borrow(handles, class);
    }

    /// Forwards a call that ends in a capacity, a list and an optional count. Returns what it filled in.
    fn forward_lister<'call>(&mut self) -> &'call [Handle] {
        let (capacity, list, mut count): (u32, Words, Ptr<u32>) =
            (self.trailing(2), self.trailing(1), self.trailing(0));
        let mut own_count = 0u32;
        if count.is_null() && !list.is_null() {
            count = Ptr::from_word((&raw mut own_count) as u64);
            self.words[self.words.len() - 1] = count.word();
        }
        if self.plain() { list.slice(capacity.min(count.get().unwrap_or(0)) as usize) } else { &[] }
    }
}

pub fn is_out_of_memory(status: i32) -> bool {
    matches!(status, cl::CL_MEM_OBJECT_ALLOCATION_FAILURE | cl::CL_OUT_OF_RESOURCES | cl::CL_OUT_OF_HOST_MEMORY)
}
