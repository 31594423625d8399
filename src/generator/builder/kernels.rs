//! Programs, kernels, their arguments and launches, and command buffers.

use super::prelude::*;

/// Each kernel is a program of its own, so that one that a compiler rejects does not stop the others.
fn source(name: &str) -> &'static str {
    match name {
        "bump" => "kernel void bump(global uint *v) { v[get_global_id(0)] += 1; }",
        "add_from" => {
            "kernel void add_from(global uint *v, global const uint *more) { v[get_global_id(0)] += more[get_global_id(0)]; }"
        }
        // Only the sampler brings the coordinate back into the image.
        "first_pixel" => {
            "kernel void first_pixel(global uint *v, read_only image2d_t image, sampler_t sampler) { \
             uint4 p = read_imageui(image, sampler, (int2)(-9, 0)); v[get_global_id(0)] = p.x | p.y << 8 | p.z << 16 | p.w << 24; }"
        }
        "first_texel" => {
            "kernel void first_texel(global uint *v, read_only image1d_buffer_t image) { \
             uint4 p = read_imageui(image, 0); v[get_global_id(0)] = p.x | p.y << 8 | p.z << 16 | p.w << 24; }"
        }
        _ => SLOW_SOURCE,
    }
}

impl Builder<'_> {
    fn latest_named(&self, kind: Kind, name: &str) -> Option<ObjectId> {
        self.model.owned(|object| object.kind == kind && object.name == name).pop()
    }

    fn program(&mut self, name: &'static str) -> Option<ObjectId> {
        if let Some(program) = self.latest_named(Kind::Program, name) {
            return Some(program);
        }
        let start = self.script.body.len();
        let arguments = values![self.live_context()?, 1, Array("const char *", vec![Value::Text(source(name))]), Null];
        let program = self.create(Kind::Program, cl!(clCreateProgramWithSource), arguments);
        self.model.objects[program].name = name;
        self.call(cl!(clBuildProgram), values![self.handle(program), 0, Null, Null, Null, Null]);
        if !self.owns_context() {
            self.make_fixture(program, start, name, cl!(clReleaseProgram));
        }
        Some(program)
    }

    pub(super) fn kernel(&mut self, name: &'static str) -> Option<ObjectId> {
        self.need(Feature::Compiler)?;
        if let Some(kernel) = self.latest_named(Kind::Kernel, name) {
            return Some(kernel);
        }
        let program = self.program(name)?;
        let kernel = self.create(Kind::Kernel, cl!(clCreateKernel), values![self.handle(program), Value::Text(name)]);
        let object = &mut self.model.objects[kernel];
        (object.name, object.parent) = (name, Some(program));
        Some(kernel)
    }

    /// An argument that is already set is left alone, which tests that kernels and their clones keep it.
    pub(super) fn bind(&mut self, kernel: ObjectId, index: usize, argument: ObjectId) {
        if self.model.objects[kernel].arguments[index].replace(argument) == Some(argument) {
            return;
        }
        let (kernel, handle) = (self.handle(kernel), self.handle(argument));
        let size = Value::Constant("sizeof(void *)", size_of::<usize>() as i64);
        match self.kind(argument) {
            Kind::Svm => self.call(cl!(clSetKernelArgSVMPointer), values![kernel, index, handle]),
            Kind::Usm => self.call(ext!(clSetKernelArgMemPointerINTEL), values![kernel, index, handle]),
            _ => self.call(cl!(clSetKernelArg), values![kernel, index, size, Address(handle)]),
        }
    }

    fn sampler(&mut self) -> Option<ObjectId> {
        self.model.latest(Kind::Sampler).or_else(|| {
            let (addressing, filter) = (constant!(CL_ADDRESS_CLAMP_TO_EDGE), constant!(CL_FILTER_NEAREST));
            let arguments = values![self.live_context()?, constant!(CL_FALSE), addressing, filter];
            Some(self.create(Kind::Sampler, cl!(clCreateSampler), arguments))
        })
    }

    /// The kernel that suits the step's memory, with its arguments set.
    pub(super) fn prepare_launch(&mut self, step: &Step) -> Option<ObjectId> {
        let (mut target, mut other) = (self.memory_in(step.memory)?, self.owned_in(&self.memories, step.other));
        if self.kind(target).is_image() {
            let is_pointer = |&memory: &ObjectId| !self.kind(memory).is_image();
            (target, other) = (other.filter(is_pointer).or_else(|| self.memory_in(step.memory + 10))?, Some(target));
        }
        let storage = |memory: ObjectId| self.model.objects[memory].storage;
        let source = other.filter(|&other| storage(other) != storage(target));
        let (name, sampler) = match source.map(|source| self.kind(source)) {
            None => ("bump", None),
            Some(Kind::Image) => ("first_pixel", Some(self.sampler()?)),
            Some(Kind::ImageBuffer) => ("first_texel", None),
            Some(_) => ("add_from", None),
        };
        (!self.kind(target).is_image()).then_some(())?;
        let kernel = self.kernel(name)?;
        for (index, argument) in [Some(target), source, sampler].into_iter().flatten().enumerate() {
            self.bind(kernel, index, argument);
        }
        Some(kernel)
    }

    /// The cells that a launch with these arguments covers.
    fn launch_size(&self, [target, source, _]: [Option<ObjectId>; 3]) -> usize {
        target.into_iter().chain(source).map(|memory| self.model.objects[memory].cells.len()).min().unwrap_or(1)
    }

    /// From the number of dimensions to the local size, which is fixed as some drivers compile again for each.
    pub(super) fn range(items: usize) -> Vec<Value> {
        values![1, Null, Value::sizes(&[items]), Value::sizes(&[1])]
    }

    /// Drafts the command that runs `holder`'s arguments, and applies its effect to the model.
    fn draft_launch(&mut self, step: &Step, name: &'static str, holder: ObjectId) -> Option<Command> {
        let arguments @ [target, source, sampler] = self.model.objects[holder].arguments;
        let (target, count) = (target?, self.launch_size(arguments));
        let mut command = self.draft(step, name, source.as_slice(), &[target])?;
        command.uses = [holder].into_iter().chain(sampler).collect();
        let input = source.map(|source| (self.kind(source), self.model.part(source, 0), source));
        let input = input.map(|(kind, cells, source)| (kind, self.model.contents(source, cells).to_vec()));
        let cells = self.model.part(target, 0);
        for (cell, content) in self.model.contents(target, cells)[..count].iter_mut().enumerate() {
            *content = match &input {
                None => content.map(|old| old.wrapping_add(1)),
                Some((kind, pixels)) if kind.is_image() => pixels[0],
                Some((_, more)) => content.zip(more[cell]).map(|(old, more)| old.wrapping_add(more)),
            };
        }
        Some(command)
    }

    pub(super) fn launch(&mut self, step: &Step) -> Option<()> {
        let kernel = self.prepare_launch(step)?;
        let command = self.draft_launch(step, "launch", kernel)?;
        self.submit_launch(command, step, kernel, self.launch_size(self.model.objects[kernel].arguments) * CELL_INTS);
        Some(())
    }

    fn submit_launch(&mut self, mut command: Command, step: &Step, kernel: ObjectId, items: usize) {
        command.command_type = Some(constant!(CL_COMMAND_NDRANGE_KERNEL));
        let arguments = [values![self.handle(command.queue), self.handle(kernel)], Self::range(items)].concat();
        self.submit(command, step, cl!(clEnqueueNDRangeKernel), arguments);
    }

    /// Keeps later work pending without a user event, under which nothing but events may be released.
    pub(super) fn slow(&mut self, step: &Step) -> Option<()> {
        self.need(Feature::Compiler)?;
        let memory = self.memory_in(step.memory).filter(|&memory| !self.kind(memory).is_image());
        let memory = memory.or_else(|| self.memory_in(step.memory + 10)).filter(|&it| !self.kind(it).is_image())?;
        let kernel = self.kernel("slow")?;
        let mut command = self.draft(step, "slow", &[], &[memory])?;
        command.uses.push(kernel);
        self.bind(kernel, 0, memory);
        self.call(cl!(clSetKernelArg), values![self.handle(kernel), 1, 4, Array("cl_uint", vec![Value::SlowRounds])]);
        self.submit_launch(command, step, kernel, 1);
        Some(())
    }

    /// The clone takes the original's place, and the original gets another argument.
    pub(super) fn clone_kernel(&mut self, step: &Step) -> Option<()> {
        self.need(Feature::Clones)?;
        let original = self.prepare_launch(step)?;
        let clone = self.create(Kind::Kernel, cl!(clCloneKernel), values![self.handle(original)]);
        let model = self.model.objects[original].clone();
        let object = &mut self.model.objects[clone];
        (object.name, object.parent, object.arguments) = (model.name, model.parent, model.arguments);
        self.note("clone");
        if step.variant % 2 == 1
            && let Some(other) = self.memory_in(step.memory + 20).filter(|&other| !self.kind(other).is_image())
        {
            self.bind(original, 0, other);
        }
        self.launch(step)
    }

    pub(super) fn native(&mut self, step: &Step) -> Option<()> {
        let buffer = self.memory_in(step.memory).filter(|&memory| self.kind(memory).is_buffer())?;
        self.need(Feature::NativeKernels)?;
        let mut command = self.draft(step, "native-kernel", &[], &[buffer])?;
        command.command_type = Some(constant!(CL_COMMAND_NATIVE_KERNEL));
        let (block, handle) = (self.variable("cl_mem", "arguments"), self.handle(buffer));
        self.emit(Statement::Assign(block, handle.into()));
        let (size, places) = (size_of::<usize>(), Array("const void *", vec![Address(block)]));
        let arguments =
            values![self.handle(command.queue), Value::NativeKernel, Address(block), size, 1, Address(handle), places];
        self.submit(command, step, cl!(clEnqueueNativeKernel), arguments);
        let first = self.model.part(buffer, 1);
        let content = &mut self.model.contents(buffer, first)[0];
        *content = content.map(|old| old.wrapping_add(1));
        Some(())
    }

    /// A launch is the one command whose recording call is the same in all versions of the extension.
    pub(super) fn record(&mut self, step: &Step) -> Option<ObjectId> {
        self.offered.contains(&Feature::CommandBuffers).then_some(())?;
        let queue = self.queue_in(step.queue)?;
        let object = &self.model.objects[queue];
        (!object.is_out_of_order && !object.is_profiled).then_some(())?;
        let kernel = self.prepare_launch(step)?;
        let arguments = self.model.objects[kernel].arguments;
        // Early versions say nothing of SVM and USM in a recorded launch.
        arguments.iter().flatten().all(|&argument| !self.kind(argument).is_allocation()).then_some(())?;
        self.need(Feature::CommandBuffers)?;
        let creation = values![1, Address(self.handle(queue)), Null];
        let recording = self.create(Kind::CommandBuffer, ext!(clCreateCommandBufferKHR), creation);
        let (handle, range) = (self.handle(recording), Self::range(self.launch_size(arguments) * CELL_INTS));
        let launch = [values![handle, Null, Null, self.handle(kernel)], range, values![0, Null, Null, Null]].concat();
        self.call(ext!(clCommandNDRangeKernelKHR), launch);
        self.call(ext!(clFinalizeCommandBufferKHR), values![handle]);
        let object = &mut self.model.objects[recording];
        (object.arguments, object.parent) = (arguments, Some(queue));
        // That a command buffer holds its queue and kernels is only a "should".
        object.outlived_by = arguments.into_iter().flatten().chain([queue, kernel]).collect();
        self.note("command-buffer");
        Some(recording)
    }

    pub(super) fn replay(&mut self, step: &Step) -> Option<()> {
        let recording = self.model.latest(Kind::CommandBuffer).or_else(|| self.record(step))?;
        let queue = self.model.objects[recording].parent?;
        let slot = *self.queues.iter().find(|entry| *entry.1 == queue)?.0;
        // Simultaneous use is optional.
        self.complete_all(self.model.pending_users(recording));
        let mut command = self.draft_launch(&Step { queue: slot, ..*step }, "replay", recording)?;
        command.command_type = Some(constant!(CL_COMMAND_COMMAND_BUFFER_KHR));
        self.submit(command, step, ext!(clEnqueueCommandBufferKHR), values![0, Null, self.handle(recording)]);
        Some(())
    }
}
