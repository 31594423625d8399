//! Creating contexts, queues, memory and user events.

use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum MemoryVariant {
    Copied,
    Blank,
    OnHostMemory,
    HostAllocated,
    SubBuffer,
    Image,
    ImageOnHostMemory,
    ImageBuffer,
    Svm,
    FineSvm,
    BufferOnSvm,
    DeviceUsm,
    HostUsm,
    SharedUsm,
}

/// Those that are listed twice are chosen more often.
pub const MEMORY_VARIANTS: &[MemoryVariant] = {
    use MemoryVariant::*;
    &[
        Copied,
        Blank,
        OnHostMemory,
        HostAllocated,
        SubBuffer,
        Image,
        ImageOnHostMemory,
        ImageBuffer,
        Svm,
        FineSvm,
        BufferOnSvm,
        DeviceUsm,
        HostUsm,
        SharedUsm,
        SubBuffer,
        SubBuffer,
        Image,
        ImageBuffer,
        OnHostMemory,
        Svm,
    ]
};

impl Kind {
    /// The C type, and the stem of a variable's name.
    fn declaration(self) -> (&'static str, &'static str) {
        match self {
            Kind::Device => ("cl_device_id", "sub_device"),
            Kind::Context => ("cl_context", "context"),
            Kind::Queue => ("cl_command_queue", "queue"),
            Kind::Buffer => ("cl_mem", "buffer"),
            Kind::SubBuffer => ("cl_mem", "sub_buffer"),
            Kind::Image | Kind::ImageBuffer => ("cl_mem", "image"),
            Kind::Svm => ("cl_uint *", "svm"),
            Kind::Usm => ("cl_uint *", "usm"),
            Kind::Sampler => ("cl_sampler", "sampler"),
            Kind::Program => ("cl_program", "program"),
            Kind::Kernel => ("cl_kernel", "kernel"),
            Kind::Event => ("cl_event", "event"),
            Kind::CommandBuffer => ("cl_command_buffer_khr", "commands"),
        }
    }
}

impl Builder<'_> {
    pub(super) fn declare(&mut self, kind: Kind) -> ObjectId {
        let (c_type, stem) = kind.declaration();
        let variable = self.variable(c_type, stem);
        self.model.add(kind, variable)
    }

    pub(super) fn create(&mut self, kind: Kind, function: Function, arguments: Vec<Value>) -> ObjectId {
        let object = self.declare(kind);
        self.emit(Statement::Call(function, arguments, Returns::Created(self.handle(object))));
        object
    }

    /// Moves the statements from `start` on, which made `object`, out of the body.
    pub(super) fn make_fixture(&mut self, object: ObjectId, start: usize, key: &'static str, release: Function) {
        let (variable, create) = (self.handle(object), self.script.body.split_off(start));
        self.script.fixtures.push(Fixture { key, variable, create, release });
        self.model.objects[object].is_fixture = true;
    }

    pub(super) fn owns_context(&self) -> bool {
        !self.model.objects[self.context].is_fixture
    }

    /// The context's handle, unless it has been released.
    pub(super) fn live_context(&self) -> Option<Variable> {
        self.model.owns(self.context).then(|| self.handle(self.context))
    }

    pub(super) fn open_context(&mut self) {
        self.current_step = self.recipe.find(Action::OwnContext);
        let count = self.current_step.map_or(0, |place| self.recipe.0[place].choose(&[0, 1, 2]));
        if count > 0 && self.need(Feature::SubDevices).is_some() {
            self.new_sub_devices(count);
        }
        let mut devices: Vec<_> = self.sub_devices.iter().map(|&device| self.handle(device).into()).collect();
        if devices.is_empty() {
            devices.push(DEVICE.into());
        }
        let arguments = values![Null, devices.len(), Array("cl_device_id", devices), Null, Null];
        self.context = self.create(Kind::Context, cl!(clCreateContext), arguments);
        match self.current_step {
            Some(_) => self.note("own-context"),
            None => self.make_fixture(self.context, 0, "context", cl!(clReleaseContext)),
        }
    }

    fn new_sub_devices(&mut self, count: usize) {
        self.note("sub-device");
        if count > 1 {
            self.note("two-devices");
        }
        for _ in 0..count {
            let device = self.declare(Kind::Device);
            let one_unit =
                Array("cl_device_partition_property", values![constant!(CL_DEVICE_PARTITION_BY_COUNTS), 1, 0, 0]);
            self.call(cl!(clCreateSubDevices), values![DEVICE, one_unit, 1, Address(self.handle(device)), Null]);
            self.sub_devices.push(device);
        }
    }

    pub(super) fn device_of(&self, sub_device: Option<ObjectId>) -> Variable {
        sub_device.map_or(DEVICE, |device| self.handle(device))
    }

    pub(super) fn new_queue(&mut self, step: &Step) -> Option<ObjectId> {
        let context = self.live_context()?;
        let is_out_of_order = step.variant & 1 != 0 && self.need(Feature::OutOfOrder).is_some();
        let is_profiled = step.variant & 2 != 0;
        let properties = match (is_out_of_order, is_profiled) {
            (false, false) => 0.into(),
            (true, false) => constant!(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
            (false, true) => constant!(CL_QUEUE_PROFILING_ENABLE),
            (true, true) => constant!(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE),
        };
        for (word, applies) in [("out-of-order", is_out_of_order), ("profiling", is_profiled)] {
            if applies {
                self.note(word);
            }
        }
        let device = self.sub_devices.iter().copied().cycle().nth(step.queue.into());
        let arguments = values![context, self.device_of(device), properties];
        let queue = self.create(Kind::Queue, cl!(clCreateCommandQueue), arguments);
        let object = &mut self.model.objects[queue];
        (object.is_out_of_order, object.is_profiled, object.parent) = (is_out_of_order, is_profiled, device);
        self.queues.insert(step.queue, queue);
        Some(queue)
    }

    pub(super) fn queue_in(&mut self, slot: u8) -> Option<ObjectId> {
        self.owned_in(&self.queues, slot)
            .or_else(|| self.new_queue(&Step { queue: slot, ..Step::plain(Action::NewQueue) }))
            .or_else(|| self.model.latest(Kind::Queue))
    }

    pub(super) fn memory_in(&mut self, slot: u8) -> Option<ObjectId> {
        self.owned_in(&self.memories, slot)
            .or_else(|| self.new_memory(&Step { memory: slot, ..Step::plain(Action::NewMemory) }))
    }

    pub(super) fn new_memory(&mut self, step: &Step) -> Option<ObjectId> {
        let others = self.model.owned(|object| object.kind.is_memory_object());
        let memory = self.memory_of(step.choose(MEMORY_VARIANTS), step)?;
        if let Some(&other) = others.last() {
            let differs = Value::from(self.handle(memory)).is(Unequal, self.handle(other));
            self.check(differs, Symptom::WrongAnswer, "clCreateBuffer", "a new memory object has a live one's handle");
        }
        self.memories.insert(step.memory, memory);
        Some(memory)
    }

    pub(super) fn memory_of(&mut self, variant: MemoryVariant, step: &Step) -> Option<ObjectId> {
        use MemoryVariant::*;
        let context = self.live_context()?;
        let (word, memory) = match variant {
            Copied => return Some(self.with_host_data(Kind::Buffer, constant!(CL_MEM_COPY_HOST_PTR), false)),
            Blank => {
                let arguments = values![context, constant!(CL_MEM_READ_WRITE), BYTES, Null];
                ("blank-buffer", self.create(Kind::Buffer, cl!(clCreateBuffer), arguments))
            }
            OnHostMemory => ("use-host-ptr", self.with_host_data(Kind::Buffer, constant!(CL_MEM_USE_HOST_PTR), true)),
            HostAllocated => {
                let flags = constant!(CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR);
                ("alloc-host-ptr", self.with_host_data(Kind::Buffer, flags, false))
            }
            SubBuffer => ("sub-buffer", self.sub_buffer(step)?),
            Image => {
                self.need(Feature::Images)?;
                ("image", self.with_host_data(Kind::Image, constant!(CL_MEM_COPY_HOST_PTR), false))
            }
            ImageOnHostMemory => {
                self.need(Feature::Images)?;
                self.note("use-host-ptr");
                ("image", self.with_host_data(Kind::Image, constant!(CL_MEM_USE_HOST_PTR), true))
            }
            ImageBuffer => {
                self.need(Feature::Images)?;
                let buffer = self.whole_buffer(step)?;
                let description = Value::ImageDescription(Some(self.handle(buffer)));
                let arguments = values![context, constant!(CL_MEM_READ_WRITE), Value::ImageFormat, description, Null];
                let image = self.create(Kind::ImageBuffer, cl!(clCreateImage), arguments);
                let object = &mut self.model.objects[image];
                (object.parent, object.storage, object.outlived_by) = (Some(buffer), buffer, vec![buffer]);
                self.note("image");
                ("image-buffer", image)
            }
            Svm => ("svm", self.svm(Feature::Svm, constant!(CL_MEM_READ_WRITE))?),
            FineSvm => {
                let memory = self.svm(Feature::FineSvm, constant!(CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER))?;
                self.note("svm");
                ("fine-grain", memory)
            }
            BufferOnSvm => {
                let svm = self.memory_of(Svm, step)?;
                self.memories.entry(step.other).or_insert(svm);
                let arguments = values![context, constant!(CL_MEM_USE_HOST_PTR), BYTES, self.handle(svm)];
                let buffer = self.create(Kind::Buffer, cl!(clCreateBuffer), arguments);
                let object = &mut self.model.objects[buffer];
                (object.storage, object.outlived_by) = (svm, vec![svm]);
                ("buffer-on-svm", buffer)
            }
            DeviceUsm => ("usm", self.usm(Feature::DeviceUsm, ext!(clDeviceMemAllocINTEL))?),
            HostUsm => ("host-usm", self.usm(Feature::HostUsm, ext!(clHostMemAllocINTEL))?),
            SharedUsm => ("shared-usm", self.usm(Feature::SharedUsm, ext!(clSharedMemAllocINTEL))?),
        };
        self.note(word);
        Some(memory)
    }

    fn with_host_data(&mut self, kind: Kind, flags: Value, keeps_it: bool) -> ObjectId {
        let (context, value) = (self.handle(self.context), self.new_value());
        let host = self.host_memory(value);
        let memory = if kind == Kind::Image {
            let arguments = values![context, flags, Value::ImageFormat, Value::ImageDescription(None), host];
            self.create(kind, cl!(clCreateImage), arguments)
        } else {
            self.create(kind, cl!(clCreateBuffer), values![context, flags, BYTES, host])
        };
        let object = &mut self.model.objects[memory];
        (object.contents, object.host_memory) = ([Some(value); CELLS], keeps_it.then_some(host));
        if !keeps_it {
            self.give_back(host);
        }
        memory
    }

    /// The buffer in the step's other slot, or a new one, to make a sub-buffer or an image from.
    fn whole_buffer(&mut self, step: &Step) -> Option<ObjectId> {
        let other = self.memory_in(step.other)?;
        let is_whole = self.kind(other) == Kind::Buffer && self.model.objects[other].storage == other;
        if is_whole { Some(other) } else { self.memory_of(MemoryVariant::Copied, step) }
    }

    fn sub_buffer(&mut self, step: &Step) -> Option<ObjectId> {
        self.need(Feature::SubBuffers)?;
        let buffer = self.whole_buffer(step)?;
        let cells = [0..2, 2..4, 1..2, 0..4][usize::from(step.part) % 4].clone();
        let region = Value::sizes(&[cells.start * CELL_BYTES, cells.len() * CELL_BYTES]);
        let arguments = values![self.handle(buffer), 0, constant!(CL_BUFFER_CREATE_TYPE_REGION), region];
        let part = self.create(Kind::SubBuffer, cl!(clCreateSubBuffer), arguments);
        let object = &mut self.model.objects[part];
        (object.parent, object.storage, object.cells) = (Some(buffer), buffer, cells);
        Some(part)
    }

    fn svm(&mut self, feature: Feature, flags: Value) -> Option<ObjectId> {
        self.need(feature)?;
        let svm = self.declare(Kind::Svm);
        let arguments = values![self.handle(self.context), flags, BYTES, 0];
        self.emit(Statement::Call(cl!(clSVMAlloc), arguments, Returns::Allocated(self.handle(svm))));
        self.model.objects[svm].outlived_by.push(self.context);
        Some(svm)
    }

    /// Which other device may use it depends on further capabilities, so a context with two has none.
    fn usm(&mut self, feature: Feature, function: Function) -> Option<ObjectId> {
        (self.sub_devices.len() < 2).then(|| self.need(feature))??;
        let mut arguments = values![self.handle(self.context), Null, BYTES, 0];
        if feature != Feature::HostUsm {
            arguments.insert(1, self.device_of(self.sub_devices.first().copied()).into());
        }
        let usm = self.create(Kind::Usm, function, arguments);
        self.model.objects[usm].outlived_by.push(self.context);
        self.note("usm");
        Some(usm)
    }

    pub(super) fn new_user_event(&mut self, slot: u8) -> Option<ObjectId> {
        let event = self.create(Kind::Event, cl!(clCreateUserEvent), values![self.live_context()?]);
        self.model.objects[event].is_unset = true;
        self.events.insert(slot, event);
        self.note("user-event");
        Some(event)
    }
}
