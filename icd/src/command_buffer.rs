//! Command buffers on one queue, replayed in the order of recording, with mutable kernel arguments.

use crate::driver::parent;
use crate::kernel::{Argument, Launch};
use crate::prelude::*;
use crate::schedule::Work;
use crate::transfer::{Triple, copy, fill};

pub struct CommandBuffer {
    queue: Handle,
    properties: Vec<u64>,
    finalized: bool,
    steps: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    Fixed(Option<Work>),
    /// The command buffer holds the kernel, but not its arguments.
    Launch(Launch),
}

pub struct MutableCommand {
    buffer: Handle,
    step: usize,
}

/// The four last arguments of a recording call: the sync points to wait for, and where the new one and the
/// mutable handle go.
struct Points<'a>(cl_uint, List<cl_uint>, Out<'a, cl_uint>, Out<'a, Handle>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct NewArgument {
    index: cl_uint,
    size: usize,
    value: Pointer,
}

/// The start of `cl_mutable_dispatch_config_khr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Update {
    command: Handle,
    argument_count: cl_uint,
    pointer_count: cl_uint,
    _other_counts: [cl_uint; 2],
    arguments: List<NewArgument>,
    pointers: List<NewArgument>,
}

fn record_step(
    handle: Handle,
    queue: Handle,
    points: Points,
    describe: impl FnOnce(&mut Driver) -> Outcome<(Command, Option<Launch>)>,
) -> cl_int {
    let Points(count, waits, point, mutable) = points;
    status(|driver| {
        let context = driver.context_of(handle, Kind::CommandBuffer)?;
        let buffer = driver.command_buffer(handle)?;
        let step = buffer.steps.len();
        require(queue == 0 || queue == buffer.queue, CL_INVALID_COMMAND_QUEUE)?;
        require(!buffer.finalized, CL_INVALID_OPERATION)?;
        let known = waits.take(count).iter().all(|&wait| (1..=step).contains(&(wait as usize)));
        require(known && (count == 0) == waits.is_null(), CL_INVALID_SYNC_POINT_WAIT_LIST_KHR)?;
        let (command, launch) = describe(driver)?;
        driver.check_uses(&command, context)?;
        require(mutable.is_none() || launch.is_some(), CL_INVALID_VALUE)?;
        let mut holds = launch.as_ref().map_or(command.uses, |launch| vec![launch.handle]);
        holds.iter().for_each(|&used| driver.hold(used));
        if let Some(mutable) = mutable {
            *mutable = driver.add(Body::MutableCommand(MutableCommand { buffer: handle, step }), 0, &[]);
            let object = driver.object(*mutable, Kind::MutableCommand)?;
            (object.references, object.holders) = (0, 1);
            holds.push(*mutable);
        }
        driver.object(handle, Kind::CommandBuffer)?.holds.extend(holds);
        driver.command_buffer(handle)?.steps.push(launch.map_or(Step::Fixed(command.work), Step::Launch));
        set(point, step as cl_uint + 1);
        Ok(())
    })
}

fn record(
    buffer: Handle,
    queue: Handle,
    points: Points,
    describe: impl FnOnce(&mut Driver) -> Outcome<Command>,
) -> cl_int {
    record_step(buffer, queue, points, |driver| Ok((describe(driver)?, None)))
}

/// Defines recording calls from the arguments that lie between the usual first and last ones.
macro_rules! recorders {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $describe:expr;)*) => {$(
        pub extern "C" fn $name(
            buffer: Handle, queue: Handle, _properties: usize, $($argument: $type,)*
            count: cl_uint, waits: List<cl_uint>, point: Out<cl_uint>, mutable: Out<Handle>,
        ) -> cl_int {
            record(buffer, queue, Points(count, waits, point, mutable), $describe)
        }
    )*};
}

recorders! {
    fn barrier() |_| Ok(Command::new(CL_COMMAND_BARRIER, &[]));
    fn copy_buffer(from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize)
        |driver| driver.buffer_copy(from, to, from_offset, to_offset, size);
    fn copy_rect(from: Handle, to: Handle, from_origin: Triple, to_origin: Triple, region: Triple,
                 from_row: usize, from_slice: usize, to_row: usize, to_slice: usize)
        |driver| {
            let source = driver.buffer_window(from, from_origin, region, [from_row, from_slice])?;
            let target = driver.buffer_window(to, to_origin, region, [to_row, to_slice])?;
            Ok(copy(CL_COMMAND_COPY_BUFFER_RECT, &[from, to], source, target))
        };
    fn copy_to_image(from: Handle, image: Handle, offset: usize, origin: Triple, region: Triple)
        |driver| driver.image_buffer_copy(CL_COMMAND_COPY_BUFFER_TO_IMAGE, image, origin, region, from, offset);
    fn copy_from_image(image: Handle, to: Handle, origin: Triple, region: Triple, offset: usize)
        |driver| driver.image_buffer_copy(CL_COMMAND_COPY_IMAGE_TO_BUFFER, image, origin, region, to, offset);
    fn copy_image(from: Handle, to: Handle, from_origin: Triple, to_origin: Triple, region: Triple)
        |driver| driver.image_copy(from, to, from_origin, to_origin, region);
    fn fill_buffer(to: Handle, pattern: Pointer, pattern_size: usize, offset: usize, size: usize)
        |driver| driver.buffer_fill(to, pattern, pattern_size, offset, size);
    fn fill_image(image: Handle, color: Pointer, origin: Triple, region: Triple)
        |driver| driver.image_fill(image, color, origin, region);
    fn svm_copy(to: Pointer, from: Pointer, size: usize)
        |driver| driver.shared_copy(CL_COMMAND_SVM_MEMCPY, to, from, size);
    fn svm_fill(to: Pointer, pattern: Pointer, pattern_size: usize, size: usize)
        |driver| fill(CL_COMMAND_SVM_MEMFILL, &[], driver.span_at(to, size)?, pattern, pattern_size);
}

pub extern "C" fn launch(
    buffer: Handle,
    queue: Handle,
    _properties: usize,
    kernel: Handle,
    dimensions: cl_uint,
    offsets: List<usize>,
    sizes: List<usize>,
    _group: usize,
    count: cl_uint,
    waits: List<cl_uint>,
    point: Out<cl_uint>,
    mutable: Out<Handle>,
) -> cl_int {
    record_step(buffer, queue, Points(count, waits, point, mutable), |driver| {
        let launch = driver.launch(kernel, dimensions, offsets, sizes)?;
        Ok((driver.launch_command(&launch)?, Some(launch)))
    })
}

pub extern "C" fn create_on_queue<const PLATFORM: usize>(
    count: cl_uint,
    queues: List<Handle>,
    properties: List<u64>,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        let [queue] = queues.take(count)[..] else { return Err(CL_INVALID_VALUE) };
        let context = driver.context_of(queue, Kind::Queue)?;
        require(driver.platform_index(context)? == PLATFORM, CL_INVALID_COMMAND_QUEUE)?;
        let buffer = CommandBuffer { queue, properties: properties.terminated(2), finalized: false, steps: Vec::new() };
        Ok(driver.add(Body::CommandBuffer(buffer), context, &[queue]))
    })
}

pub extern "C" fn finalize(buffer: Handle) -> cl_int {
    status(|driver| {
        require(!std::mem::replace(&mut driver.command_buffer(buffer)?.finalized, true), CL_INVALID_OPERATION)
    })
}

pub extern "C" fn replay(
    count: cl_uint,
    queues: List<Handle>,
    handle: Handle,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    let queue = match (with(|driver| driver.command_buffer(handle).map(|buffer| buffer.queue)), &queues.take(count)[..])
    {
        (Err(error), _) => return error,
        (Ok(queue), []) | (_, &[queue]) => queue,
        _ => return CL_INVALID_VALUE,
    };
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        let buffer = driver.command_buffer(handle)?;
        require(buffer.finalized, CL_INVALID_OPERATION)?;
        let steps = buffer.steps.clone();
        Ok(Command::new(CL_COMMAND_COMMAND_BUFFER_KHR, &[handle]).doing(move |driver| {
            for step in &steps {
                match step {
                    Step::Fixed(work) => work.iter().for_each(|work| work(driver)),
                    Step::Launch(launch) => driver.run_launch(launch),
                }
            }
        }))
    })
}

pub extern "C" fn update(handle: Handle, count: cl_uint, _types: usize, updates: List<Option<&Update>>) -> cl_int {
    status(|driver| {
        let buffer = driver.command_buffer(handle)?;
        require(buffer.finalized, CL_INVALID_OPERATION)?;
        let mut steps = buffer.steps.clone();
        for update in updates.take(count) {
            let update = update.ok_or(CL_INVALID_VALUE)?;
            let command = driver.mutable_command(update.command)?;
            let Some(Step::Launch(Launch { kernel, .. })) =
                steps.get_mut(command.step).filter(|_| command.buffer == handle)
            else {
                return Err(CL_INVALID_MUTABLE_COMMAND_KHR);
            };
            for new in update.arguments.take(update.argument_count) {
                let argument = driver.read_argument(&kernel.signature, new.index, new.size, new.value)?;
                kernel.arguments[new.index as usize] = Some(argument);
            }
            for new in update.pointers.take(update.pointer_count) {
                *kernel.arguments.get_mut(new.index as usize).ok_or(CL_INVALID_ARG_INDEX)? =
                    Some(Argument::Shared(new.value.address()));
            }
        }
        driver.command_buffer(handle)?.steps = steps;
        Ok(())
    })
}

pub extern "C" fn mutable_info(
    handle: Handle,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let &mut MutableCommand { buffer: owner, step } = driver.mutable_command(handle)?;
        let buffer = driver.command_buffer(owner)?;
        Ok(match (name, &buffer.steps[step]) {
            (CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR, _) => owner.into(),
            (CL_MUTABLE_COMMAND_COMMAND_QUEUE_KHR, _) => buffer.queue.into(),
            (CL_MUTABLE_DISPATCH_KERNEL_KHR, Step::Launch(launch)) => launch.handle.into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let buffer = driver.command_buffer(handle)?;
        Ok(match name {
            CL_COMMAND_BUFFER_QUEUES_KHR => parent(handle, buffer.queue),
            CL_COMMAND_BUFFER_NUM_QUEUES_KHR => 1u32.into(),
            CL_COMMAND_BUFFER_STATE_KHR if buffer.finalized => CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR.into(),
            CL_COMMAND_BUFFER_STATE_KHR => CL_COMMAND_BUFFER_STATE_RECORDING_KHR.into(),
            CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR => buffer.properties[..].into(),
            CL_COMMAND_BUFFER_CONTEXT_KHR => parent(handle, driver.context_of(handle, Kind::CommandBuffer)?),
            CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}
