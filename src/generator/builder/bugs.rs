//! Faulty steps, for testing the layer. Each breaks one rule, and leaves the rest of the program correct as long as
//! the layer keeps the faulty call from the driver.

use super::enqueue::flag;
use super::objects::MemoryVariant;
use super::prelude::*;
use crate::rules::Rule;

pub struct Bug {
    pub rule: Rule,
    plant: fn(&mut Builder, &Step) -> Option<()>,
}

macro_rules! bugs {
    ($($rule:ident $plant:ident,)*) => {
        pub const BUGS: &[Bug] = &[$(Bug { rule: Rule::$rule, plant: $plant },)*];
    };
}

bugs! {
    Leak retain_too_often,
    DoubleRelease release_again,
    UseAfterRelease retain_released_object,
    UseOfHeldObject query_released_parent,
    InvalidHandle pass_host_pointer,
    WrongType pass_another_kind,
    DanglingKernelArg launch_with_released_argument,
    ContextMismatch fill_buffer_of_another_context,
    InvalidFree free_again,
    InvalidFree free_inner_pointer,
    UseAfterFree fill_freed_memory,
    FreeInFlight free_under_command,
    AbandonedUserEvent abandon_user_event,
    InvalidUnmap unmap_again,
    ReleaseWhileMapped release_mapped_memory,
    UseWhileMapped fill_mapped_memory,
    HostMemoryChanged overwrite_source,
    BlockingCallInCallback wait_in_callback,
    PendingAtExit leave_command_pending,
}

impl Builder<'_> {
    pub(super) fn plant(&mut self, step: &Step) -> Option<()> {
        self.bug.is_none().then_some(())?;
        // Another thread's wait could tell the layer more than the model knows.
        self.await_routines();
        let bug = &BUGS[usize::from(step.variant) % BUGS.len()];
        (bug.plant)(self, &Step { variant: 0, blocking: 0, ..*step })?;
        self.bug = Some(bug.rule);
        Some(())
    }

    fn faulty_call(&mut self, function: Function, arguments: Vec<Value>) {
        self.emit(Statement::Call(function, arguments, Returns::Ignored));
    }

    fn pick(&self, step: &Step, among: Vec<ObjectId>) -> Option<ObjectId> {
        let number = usize::from(step.memory) + usize::from(step.part) + usize::from(step.event);
        among.iter().copied().cycle().nth(number)
    }

    /// A buffer or an allocation in the step's slot, which only the bug will use.
    fn fresh(&mut self, variant: MemoryVariant, step: &Step) -> Option<ObjectId> {
        let memory = self.memory_of(variant, step)?;
        self.memories.insert(step.memory, memory);
        Some(memory)
    }

    /// A queue that the model does not know, so that the program never waits for it.
    fn unknown_queue(&mut self) -> Option<Variable> {
        let arguments = values![self.live_context()?, self.device_of(self.sub_devices.first().copied()), 0];
        let queue = self.variable("cl_command_queue", "lost_queue");
        self.emit(Statement::Call(cl!(clCreateCommandQueue), arguments, Returns::Created(queue)));
        self.expects_destruction = false;
        Some(queue)
    }

    fn faulty_fill(&mut self, queue: Variable, buffer: Variable) {
        let pattern = Array("cl_uint", values![1]);
        self.faulty_call(cl!(clEnqueueFillBuffer), values![queue, buffer, pattern, 4, 0, BYTES, 0, Null, Null]);
    }

    /// A buffer that is mapped for writing.
    fn mapped(&mut self, step: &Step) -> Option<ObjectId> {
        let buffer = self.fresh(MemoryVariant::Copied, step)?;
        self.map(&Step { variant: 1, blocking: 1, part: 0, ..*step }).map(|()| buffer)
    }
}

fn retain_too_often(builder: &mut Builder, step: &Step) -> Option<()> {
    let object = builder.pick(step, builder.model.owned(|object| !object.kind.is_allocation()))?;
    // Freeing the SVM under it would be a second bug.
    (builder.kind(builder.model.objects[object].storage) != Kind::Svm).then_some(())?;
    builder.faulty_call(builder.kind(object).retain_and_release()?.0, values![builder.handle(object)]);
    builder.expects_destruction = false;
    Some(())
}

fn release_again(builder: &mut Builder, step: &Step) -> Option<()> {
    let object =
        builder.pick(step, builder.model.all(|object| object.references == 0 && !object.kind.is_allocation()))?;
    builder.faulty_call(builder.kind(object).retain_and_release()?.1, values![builder.handle(object)]);
    Some(())
}

fn retain_released_object(builder: &mut Builder, step: &Step) -> Option<()> {
    let model = &builder.model;
    let is_leaf =
        |&id: &ObjectId| model.all(|other| other.parent == Some(id) || other.outlived_by.contains(&id)).is_empty();
    let released = model.all(|object| object.references == 0 && !matches!(object.kind, Kind::Context | Kind::Device));
    let idle = released.into_iter().filter(is_leaf).filter(|&id| model.pending_users(id).is_empty());
    let object = builder.pick(step, idle.collect())?;
    builder.faulty_call(builder.kind(object).retain_and_release()?.0, values![builder.handle(object)]);
    Some(())
}

fn query_released_parent(builder: &mut Builder, step: &Step) -> Option<()> {
    let part = builder.fresh(MemoryVariant::SubBuffer, step)?;
    let parent = builder.model.objects[part].parent?;
    builder.release_fully(parent);
    let size = Address(builder.variable("size_t", "size"));
    builder
        .faulty_call(cl!(clGetMemObjectInfo), values![builder.handle(parent), constant!(CL_MEM_SIZE), 8, size, Null]);
    Some(())
}

fn pass_host_pointer(builder: &mut Builder, _: &Step) -> Option<()> {
    let host = builder.host_memory(0);
    builder.faulty_call(cl!(clRetainMemObject), values![host]);
    Some(())
}

fn pass_another_kind(builder: &mut Builder, step: &Step) -> Option<()> {
    let others =
        builder.model.owned(|object| matches!(object.kind, Kind::Event | Kind::Kernel | Kind::Queue | Kind::Sampler));
    builder.faulty_call(cl!(clRetainMemObject), values![builder.handle(builder.pick(step, others)?)]);
    Some(())
}

fn launch_with_released_argument(builder: &mut Builder, step: &Step) -> Option<()> {
    let (queue, kernel) = (builder.queue_in(step.queue)?, builder.kernel("bump")?);
    let buffer = builder.fresh(MemoryVariant::Copied, step)?;
    builder.bind(kernel, 0, buffer);
    builder.release(buffer);
    let arguments = [values![builder.handle(queue), builder.handle(kernel)], Builder::range(1), values![0, Null, Null]];
    builder.faulty_call(cl!(clEnqueueNDRangeKernel), arguments.concat());
    Some(())
}

fn fill_buffer_of_another_context(builder: &mut Builder, step: &Step) -> Option<()> {
    let queue = builder.queue_in(step.queue)?;
    builder.make_releases_legal();
    let (context, buffer) = (builder.variable("cl_context", "foreign"), builder.variable("cl_mem", "foreign"));
    let arguments = values![Null, 1, Address(DEVICE), Null, Null];
    builder.emit(Statement::Call(cl!(clCreateContext), arguments, Returns::Created(context)));
    builder.emit(Statement::Call(cl!(clCreateBuffer), values![context, 0, BYTES, Null], Returns::Created(buffer)));
    builder.faulty_fill(builder.handle(queue), buffer);
    builder.call(cl!(clReleaseMemObject), values![buffer]);
    builder.call(cl!(clReleaseContext), values![context]);
    Some(())
}

fn freed_svm(builder: &mut Builder, step: &Step) -> Option<Variable> {
    let svm = builder.fresh(MemoryVariant::Svm, step)?;
    builder.fill(step)?;
    builder.release(svm);
    Some(builder.handle(svm))
}

fn free_again(builder: &mut Builder, step: &Step) -> Option<()> {
    let svm = freed_svm(builder, step)?;
    builder.faulty_call(cl!(clSVMFree), values![builder.live_context()?, svm]);
    Some(())
}

fn free_inner_pointer(builder: &mut Builder, step: &Step) -> Option<()> {
    let svm = builder.model.latest(Kind::Svm).or_else(|| builder.fresh(MemoryVariant::Svm, step))?;
    builder.faulty_call(cl!(clSVMFree), values![builder.live_context()?, Value::Cell(builder.handle(svm), 1)]);
    Some(())
}

fn fill_freed_memory(builder: &mut Builder, step: &Step) -> Option<()> {
    let (svm, queue) = (freed_svm(builder, step)?, builder.queue_in(step.queue)?);
    let arguments = values![builder.handle(queue), svm, Array("cl_uint", values![1]), 4, BYTES, 0, Null, Null];
    builder.faulty_call(cl!(clEnqueueSVMMemFill), arguments);
    Some(())
}

fn free_under_command(builder: &mut Builder, step: &Step) -> Option<()> {
    let svm = builder.fresh(MemoryVariant::Svm, step)?;
    builder.fill(step)?;
    builder.faulty_call(cl!(clSVMFree), values![builder.live_context()?, builder.handle(svm)]);
    builder.model.objects[svm].references = 0;
    Some(())
}

fn abandon_user_event(builder: &mut Builder, _: &Step) -> Option<()> {
    let (queue, event) = (builder.unknown_queue()?, builder.new_user_event(0)?);
    builder.call(cl!(clEnqueueMarkerWithWaitList), values![queue, 1, Address(builder.handle(event)), Null]);
    builder.release(event);
    builder.call(cl!(clReleaseCommandQueue), values![queue]);
    Some(())
}

fn unmap_again(builder: &mut Builder, step: &Step) -> Option<()> {
    let buffer = builder.mapped(step)?;
    let pointer = builder.model.mappings.last()?.pointer;
    builder.unmap_where(|mapping| mapping.memory == buffer);
    let queue = builder.queue_in(step.queue)?;
    builder.faulty_call(
        cl!(clEnqueueUnmapMemObject),
        values![builder.handle(queue), builder.handle(buffer), pointer, 0, Null, Null],
    );
    Some(())
}

fn release_mapped_memory(builder: &mut Builder, step: &Step) -> Option<()> {
    let buffer = builder.mapped(step)?;
    builder.model.mappings.pop();
    builder.release(buffer);
    builder.expects_destruction = false;
    Some(())
}

fn fill_mapped_memory(builder: &mut Builder, step: &Step) -> Option<()> {
    let (buffer, queue) = (builder.mapped(step)?, builder.queue_in(step.queue)?);
    builder.make_releases_legal();
    builder.faulty_fill(builder.handle(queue), builder.handle(buffer));
    builder.finish(queue);
    builder.model.contents(buffer, 0..CELLS).fill(None);
    Some(())
}

fn overwrite_source(builder: &mut Builder, step: &Step) -> Option<()> {
    // A native kernel that runs meanwhile could have written the memory.
    builder.come_to_rest();
    let buffer = builder.fresh(MemoryVariant::Copied, step)?;
    builder.transfer(&Step { action: Action::Write, ..*step })?;
    let write = builder.model.commands.len() - 1;
    let host = builder.model.commands[write].host_memory.as_ref()?.0;
    builder.emit(Statement::Store(host, 1, 1));
    builder.complete(write);
    builder.model.contents(buffer, 0..CELLS).fill(None);
    Some(())
}

fn wait_in_callback(builder: &mut Builder, _: &Step) -> Option<()> {
    let event = builder.new_user_event(0)?;
    let handle = builder.handle(event);
    let wait = Statement::Call(cl!(clWaitForEvents), values![1, Address(handle)], Returns::Ignored);
    let routine = builder.routine(Caller::Event, vec![wait]);
    let arguments = values![handle, constant!(CL_COMPLETE), Value::Callback(routine), Value::Tally(routine)];
    builder.call(cl!(clSetEventCallback), arguments);
    builder.set_user_event(event);
    builder.expect_end(routine, None, vec![event]);
    Some(())
}

fn leave_command_pending(builder: &mut Builder, step: &Step) -> Option<()> {
    // The destructor of a context would tell the program that the command has ended.
    (!builder.owns_context()).then_some(())?;
    builder.make_releases_legal();
    let (queue, buffer) = (builder.unknown_queue()?, builder.memory_of(MemoryVariant::Copied, step)?);
    let host = builder.host_memory(0);
    builder.call(
        cl!(clEnqueueReadBuffer),
        values![queue, builder.handle(buffer), flag(false), 0, BYTES, host, 0, Null, Null],
    );
    builder.call(cl!(clReleaseCommandQueue), values![queue]);
    Some(())
}
