//! SVM and Intel's USM.

use crate::driver::wait_until;
use crate::platform::MAX_ALLOCATION;
use crate::prelude::*;
use crate::storage::{ALIGNMENT, Window};
use crate::transfer::{copy, fill};

const SVM: cl_uint = 0;

pub struct Allocation {
    span: Span,
    context: Handle,
    device: Handle,
    /// `SVM`, or the type of USM.
    kind: cl_uint,
}

impl Driver {
    pub fn allocation_at(&self, address: usize) -> Option<&Allocation> {
        let (start, allocation) = self.allocations.range(..=address).next_back()?;
        (address - start < allocation.span.size()).then_some(allocation)
    }

    pub fn rest_of_allocation(&self, address: usize) -> Option<Span> {
        let span = &self.allocation_at(address)?.span;
        span.part(address - span.address(), span.address() + span.size() - address).ok()
    }

    /// Shared memory if `pointer` is in some, else the application's own.
    pub fn span_at(&self, pointer: Pointer, size: usize) -> Outcome<Span> {
        self.rest_of_allocation(pointer.address()).map_or_else(|| pointer.span(size), |rest| rest.part(0, size))
    }

    pub fn shared_copy(&self, kind: cl_command_type, to: Pointer, from: Pointer, size: usize) -> Outcome<Command> {
        Ok(copy(kind, &[], Window::line(self.span_at(from, size)?), Window::line(self.span_at(to, size)?)))
    }

    fn allocate(
        &mut self,
        context: Handle,
        device: Handle,
        kind: cl_uint,
        size: usize,
        alignment: cl_uint,
    ) -> Outcome<usize> {
        self.context(context)?;
        require((1..=MAX_ALLOCATION).contains(&size), CL_INVALID_BUFFER_SIZE)?;
        require(alignment.count_ones() <= 1 && alignment as usize <= ALIGNMENT, CL_INVALID_VALUE)?;
        let span = Span::zeroed(size)?;
        self.charge(size)?;
        let address = span.address();
        self.allocations.insert(address, Allocation { span, context, device, kind });
        Ok(address)
    }

    fn free(&mut self, context: Handle, address: usize) -> Outcome {
        self.context(context)?;
        require(
            address == 0 || self.allocations.get(&address).is_some_and(|found| found.context == context),
            CL_INVALID_VALUE,
        )?;
        self.bytes_in_use -= self.allocations.remove(&address).map_or(0, |freed| freed.span.size());
        Ok(())
    }

    /// Each platform's copy of a function refuses the other's contexts, which exposes a layer that mixes them up.
    fn on_platform<const PLATFORM: usize>(&mut self, context: Handle) -> Outcome {
        require(self.platform_index(context)? == PLATFORM, CL_INVALID_CONTEXT)
    }
}

pub extern "C" fn svm_alloc(context: Handle, _flags: cl_bitfield, size: usize, alignment: cl_uint) -> usize {
    create(None, |driver| driver.allocate(context, 0, SVM, size, alignment))
}

pub extern "C" fn svm_free(context: Handle, address: usize) {
    status(|driver| driver.free(context, address));
}

pub extern "C" fn enqueue_svm_free(
    queue: Handle,
    count: cl_uint,
    pointers: List<usize>,
    callback: Option<extern "C" fn(Handle, cl_uint, *mut usize, usize)>,
    data: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        require((count == 0) == pointers.is_null(), CL_INVALID_VALUE)?;
        let (context, mut pointers) = (driver.context_of(queue, Kind::Queue)?, pointers.take(count));
        let mut command = Command::new(CL_COMMAND_SVM_FREE, &[]);
        let Some(callback) = callback else {
            return Ok(
                command.doing(move |driver| pointers.iter().for_each(|&pointer| _ = driver.free(context, pointer)))
            );
        };
        let job = Box::new(move || callback(queue, count, pointers.as_mut_ptr(), data));
        if on(Switch::EarlyFree) {
            driver.due.push(job);
        } else {
            command.on_host = Some(job);
        }
        Ok(command)
    })
}

pub extern "C" fn enqueue_copy<const KIND: cl_command_type>(
    queue: Handle,
    blocking: cl_bool,
    to: Pointer,
    from: Pointer,
    size: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, blocking, Order(waits, list, event), |driver| driver.shared_copy(KIND, to, from, size))
}

pub extern "C" fn enqueue_fill<const KIND: cl_command_type>(
    queue: Handle,
    to: Pointer,
    pattern: Pointer,
    pattern_size: usize,
    size: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        fill(KIND, &[], driver.span_at(to, size)?, pattern, pattern_size)
    })
}

pub extern "C" fn enqueue_memset(
    queue: Handle,
    to: Pointer,
    value: cl_int,
    size: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        let to = driver.span_at(to, size)?;
        Ok(Command::new(CL_COMMAND_MEMFILL_INTEL, &[]).doing(move |_| to.fill(&[value as u8])))
    })
}

/// The host and the device share all memory, so mapping and moving it is only a step in the queue.
fn step(kind: cl_command_type, queue: Handle, blocking: cl_bool, valid: bool, order: Order) -> cl_int {
    enqueue(queue, blocking, order, |_| require(valid, CL_INVALID_VALUE).map(|()| Command::new(kind, &[])))
}

pub extern "C" fn enqueue_svm_map(
    queue: Handle,
    blocking: cl_bool,
    _flags: cl_map_flags,
    address: usize,
    size: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    step(CL_COMMAND_SVM_MAP, queue, blocking, address != 0 && size > 0, Order(waits, list, event))
}

pub extern "C" fn enqueue_svm_unmap(
    queue: Handle,
    address: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    step(CL_COMMAND_SVM_UNMAP, queue, CL_FALSE, address != 0, Order(waits, list, event))
}

pub extern "C" fn enqueue_svm_migrate(
    queue: Handle,
    count: cl_uint,
    pointers: List<usize>,
    _sizes: usize,
    _flags: cl_bitfield,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    step(CL_COMMAND_SVM_MIGRATE_MEM, queue, CL_FALSE, pointers.non_empty(count).is_ok(), Order(waits, list, event))
}

pub extern "C" fn enqueue_usm_migrate(
    queue: Handle,
    address: usize,
    _size: usize,
    _flags: cl_bitfield,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    step(CL_COMMAND_MIGRATEMEM_INTEL, queue, CL_FALSE, address != 0, Order(waits, list, event))
}

pub extern "C" fn enqueue_usm_advice(
    queue: Handle,
    address: usize,
    _size: usize,
    _advice: cl_uint,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    step(CL_COMMAND_MEMADVISE_INTEL, queue, CL_FALSE, address != 0, Order(waits, list, event))
}

pub extern "C" fn usm_alloc<const PLATFORM: usize, const KIND: cl_uint>(
    context: Handle,
    device: Handle,
    _properties: usize,
    size: usize,
    alignment: cl_uint,
    error: Out<cl_int>,
) -> usize {
    create(error, |driver| {
        driver.on_platform::<PLATFORM>(context)?;
        require(
            device == 0 && KIND != CL_MEM_TYPE_DEVICE_INTEL || driver.context(context)?.devices.contains(&device),
            CL_INVALID_DEVICE,
        )?;
        driver.allocate(context, device, KIND, size, alignment)
    })
}

pub extern "C" fn usm_host_alloc<const PLATFORM: usize>(
    context: Handle,
    properties: usize,
    size: usize,
    alignment: cl_uint,
    error: Out<cl_int>,
) -> usize {
    usm_alloc::<PLATFORM, CL_MEM_TYPE_HOST_INTEL>(context, 0, properties, size, alignment, error)
}

pub extern "C" fn usm_free<const PLATFORM: usize>(context: Handle, address: usize) -> cl_int {
    status(|driver| driver.on_platform::<PLATFORM>(context).and_then(|()| driver.free(context, address)))
}

/// Waits for all the earlier commands of the context, as any of them may use the memory.
pub extern "C" fn usm_blocking_free<const PLATFORM: usize>(context: Handle, address: usize) -> cl_int {
    let last = with(|driver| driver.commands_enqueued);
    let busy = |object: &crate::driver::Object| {
        object.context == context
            && matches!(&object.body, Body::Queue(queue) if queue.pending.range(..=last).next().is_some())
    };
    if address != 0 && !on(Switch::EarlyFree) {
        let queues: Vec<_> =
            with(|driver| driver.objects.iter().filter(|(_, object)| busy(object)).map(|(&queue, _)| queue).collect());
        queues.into_iter().for_each(|queue| _ = crate::queue::flush(queue));
        wait_until(|driver| !driver.objects.values().any(busy));
    }
    usm_free::<PLATFORM>(context, address)
}

pub extern "C" fn usm_info(
    context: Handle,
    address: usize,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        driver.context(context)?;
        let found = driver.allocation_at(address).filter(|found| found.kind != SVM && found.context == context);
        Ok(match name {
            CL_MEM_ALLOC_TYPE_INTEL => found.map_or(CL_MEM_TYPE_UNKNOWN_INTEL, |found| found.kind).into(),
            CL_MEM_ALLOC_BASE_PTR_INTEL => found.map_or(0, |found| found.span.address()).into(),
            CL_MEM_ALLOC_SIZE_INTEL => found.map_or(0, |found| found.span.size()).into(),
            CL_MEM_ALLOC_DEVICE_INTEL => found.map_or(0, |found| found.device).into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}
