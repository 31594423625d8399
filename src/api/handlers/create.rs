//! The calls that make objects.

use super::regions::image_layout;
use crate::api::call::{Call, CallState, Row};
use crate::api::driver::{self, Valid};
use crate::api::types::{ImageDesc, Text, UintOut, Word, Words};
use crate::graph::{Class, Handle, New, Parameter, Particulars, Purpose, QueueTraits};
use crate::process;
use crate::rules::Kind;
use opencl_sys as cl;

/// The last three parameters of a call that fills a list of handles.
pub struct Listing<'call>(u32, Words<'call>, UintOut<'call>);

impl<'call> Listing<'call> {
    /// # Safety
    /// They are that, and the list has room for `capacity` handles.
    pub unsafe fn new(capacity: u32, list: Words<'call>, count: UintOut<'call>) -> Self {
        Listing(capacity, list, count)
    }
}

pub fn is_out_of_memory(status: i32) -> bool {
    matches!(status, cl::CL_MEM_OBJECT_ALLOCATION_FAILURE | cl::CL_OUT_OF_RESOURCES | cl::CL_OUT_OF_HOST_MEMORY)
}

impl<R: Row> Call<'_, R> {
    pub fn create(&mut self, new: New) {
        self.take_stack();
        self.admit(Purpose::Use);
        let storage = self.guarded_storage(&new);
        let claim = storage.clone().and_then(|storage| self.lend_storage(storage));
        if let Some(handle) = self.forward_creator(new.kind) {
            self.register(handle, &new);
        }
        if let Some(storage) = storage {
            self.guard_storage(storage, claim);
        }
    }

    /// Forwards a call that returns an object, which may come together with an error.
    #[inline]
    fn forward_creator(&mut self, kind: Kind) -> Option<Handle> {
        self.forward_with_room(|call| call.result == 0 && is_out_of_memory(call.status));
        let (handle, status) = (self.result as Handle, self.status);
        if (handle == 0) == (status == cl::CL_SUCCESS) {
            self.graph(|graph, op| graph.report_contradiction(op, kind, status));
        }
        (handle != 0).then_some(handle)
    }
}

impl CallState<'_> {
    #[inline(always)]
    fn register(&mut self, handle: Handle, new: &New) {
        let despite_error = self.status != cl::CL_SUCCESS;
        self.graph(
            #[inline(always)]
            move |graph, op| graph.create(op, handle, new, despite_error),
        );
        if self.state.options.audit_driver && !despite_error {
            self.audit_creation(handle, new.kind);
        }
    }

    #[inline]
    fn guarded_storage(&self, new: &New) -> Option<std::ops::Range<usize>> {
        let Particulars::HostStorage(start) = new.particulars else { return None };
        self.state.options.guard_host.then(|| start..start.saturating_add(new.bytes as usize))
    }

    /// The object that the driver has returned, unless it came with an error.
    fn made(&self) -> Option<Valid> {
        // SAFETY: the application has not got it yet, and so cannot release it.
        (self.status == cl::CL_SUCCESS && self.result != 0).then(|| unsafe { Valid::new(self.result as Handle) })
    }
}

impl<'call> Call<'call> {
    /// For a memory object whose size only the driver knows.
    pub fn create_measured(&mut self, new: New) {
        self.take_stack();
        self.admit(Purpose::Use);
        if let Some(handle) = self.forward_creator(new.kind) {
            let has_own_storage = new.source == self.argument(0);
            let bytes = self.made().filter(|_| has_own_storage).map_or(0, driver::memory_size);
            self.register(handle, &New { bytes, ..new });
            if let Some(storage) = self.guarded_storage(&New { bytes, ..new }) {
                self.guard_storage(storage, None);
            }
            if let Some(layout) = self.made().filter(|_| new.kind == Kind::Image).and_then(image_layout) {
                self.graph(|graph, op| graph.lay_out_image(op, handle, layout));
            }
        }
    }

    /// For a call that makes nothing if it is only asked for a size.
    pub fn create_if_any(&mut self, new: New) {
        self.take_stack();
        self.plain();
        if let Some(made) = self.made() {
            self.register(made.handle(), &New { bytes: driver::memory_size(made), ..new });
        }
    }

    pub fn create_image(&mut self, mut new: New, description: ImageDesc) {
        let (context, source) = (new.source, description.get().map_or(0, |description| description.mem_object));
        let parameter = Parameter::Named("image_desc->mem_object");
        if let Some(of_source) = self.vet(source, Class::Memory, parameter, Purpose::Use) {
            let own = self.graph(|graph, _| graph.context_of_owned(context, Class::Context));
            if own.is_some_and(|own| own.differs_from(of_source)) {
                self.graph(|graph, op| graph.report_mismatch(op, context, source, parameter));
            } else {
                new.source = source;
            }
        }
        self.create_measured(new);
    }

    /// # Safety
    /// The call ends in the error callback, its user data and the error code.
    pub unsafe fn create_context(&mut self, properties: &[(u64, u64)], devices: &[Handle]) {
        self.take_stack();
        self.may_block();
        self.admit(Purpose::Use);
        if let Some(&(_, platform)) = properties.iter().find(|&&(name, _)| name == cl::CL_CONTEXT_PLATFORM as u64) {
            self.vet(platform as Handle, Class::Platform, Parameter::Named("CL_CONTEXT_PLATFORM"), Purpose::Use);
        }
        // SAFETY: the caller's promise.
        unsafe { self.watch_error_callback() };
        let Some(context) = self.forward_creator(Kind::Context) else { return };
        let facts = self.made().map(driver::context_facts);
        let traits = facts.as_ref().map(|facts| facts.traits).unwrap_or_default();
        self.register(context, &New::of(Kind::Context, 0).with(Particulars::Context { devices, traits }));
        process::watch_for_exit();
        if let (Some(context), Some(facts)) = (self.made(), facts) {
            self.borrow(&facts.devices, Class::Device);
            if self.state.options.audit_driver && facts.version >= (3, 0) {
                self.audit_destruction(context, Kind::Context);
            }
        }
    }

    /// # Safety
    /// `flags` is the third argument.
    pub unsafe fn create_queue(&mut self, flags: u64) {
        // SAFETY: flags replace flags.
        unsafe { self.create_queue_as(flags, flags | cl::CL_QUEUE_PROFILING_ENABLE) };
    }

    /// # Safety
    /// `properties` are those of the third argument.
    pub unsafe fn create_queue_with(&mut self, properties: &[(u64, u64)]) {
        let name = cl::CL_QUEUE_PROPERTIES.word();
        let flags = properties.iter().find(|&&(other, _)| other == name).map_or(0, |&(_, flags)| flags);
        let others = properties.iter().copied().filter(|&(other, _)| other != name).flat_map(<[u64; 2]>::from);
        let with_profiling: Vec<u64> = others.chain([name, flags | cl::CL_QUEUE_PROFILING_ENABLE, 0]).collect();
        // SAFETY: a list replaces a list, and outlives its use.
        unsafe { self.create_queue_as(flags, with_profiling.as_ptr() as u64) };
    }

    /// # Safety
    /// `with_profiling` can replace the third argument.
    unsafe fn create_queue_as(&mut self, mut flags: u64, with_profiling: u64) {
        self.take_stack();
        self.may_block();
        let lacks_profiling = flags & (cl::CL_QUEUE_ON_DEVICE | cl::CL_QUEUE_PROFILING_ENABLE) == 0;
        let (mut queue, own) = (None, self.word(2));
        if self.admit(Purpose::Use) && lacks_profiling && self.state.options.profile_queues {
            // SAFETY: the caller's promise.
            unsafe {
                self.replace(2, with_profiling);
                queue = self.forward_creator(Kind::Queue);
                self.replace(2, own);
            }
            flags |= if queue.is_some() { cl::CL_QUEUE_PROFILING_ENABLE } else { 0 };
        }
        let Some(queue) = queue.or_else(|| self.forward_creator(Kind::Queue)) else { return };
        let traits = QueueTraits {
            in_order: flags & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            has_profiling: flags & cl::CL_QUEUE_PROFILING_ENABLE != 0,
            runs_on_caller: flags & cl::CL_QUEUE_THREAD_LOCAL_EXEC_ENABLE_INTEL != 0,
            is_default_on_device: flags & cl::CL_QUEUE_ON_DEVICE_DEFAULT != 0,
        };
        let new = New::of(Kind::Queue, self.argument(0)).with(Particulars::Queue { device: self.argument(1), traits });
        self.register(queue, &new);
    }

    pub fn set_queue_property(&mut self, queue: Handle, flags: u64, enable: bool) {
        if self.plain() && flags & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            self.graph(|graph, op| graph.set_queue_order(op, queue, !enable));
        }
    }

    pub fn create_kernel(&mut self, program: Handle, name: Text) {
        self.create(
            New::of(Kind::Kernel, program).with(Particulars::Kernel { function: &name.text().unwrap_or_default() }),
        );
    }

    pub fn create_kernels(&mut self, program: Handle, listing: Listing<'call>) {
        self.take_stack();
        for &kernel in self.forward_lister(listing) {
            // SAFETY: the driver has just made it.
            let function = &driver::kernel_name(unsafe { Valid::new(kernel) });
            self.register(kernel, &New::of(Kind::Kernel, program).with(Particulars::Kernel { function }));
        }
    }

    pub fn create_sub_devices(&mut self, parent: Handle, listing: Listing<'call>) {
        self.take_stack();
        for &device in self.forward_lister(listing) {
            self.register(device, &New::of(Kind::SubDevice, parent));
        }
    }

    pub fn enumerate(&mut self, class: Class, listing: Listing<'call>) {
        let handles = self.forward_lister(listing);
        self.borrow(handles, class);
    }

    /// Returns what the driver filled in.
    fn forward_lister(&mut self, Listing(capacity, list, count): Listing<'call>) -> &'call [Handle] {
        let (mut own_count, last) = (0u32, self.before_last(0));
        // SAFETY: our variable takes the count in place of NULL, and the list has as many handles as that says.
        unsafe {
            if count.is_null() && list.address() != 0 {
                self.replace(last, (&raw mut own_count) as u64);
            }
            let is_accepted = self.plain();
            self.replace(last, count.word());
            if is_accepted { list.slice(capacity.min(count.get().unwrap_or(own_count))) } else { &[] }
        }
    }
}
