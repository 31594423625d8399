//! Queues, markers and barriers.

use crate::driver::{code, parent, wait_until};
use crate::ffi::property;
use crate::prelude::*;
use std::collections::BTreeMap;

pub const HOST_PROPERTIES: cl_bitfield = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
pub const DEVICE_QUEUE_SIZE: cl_uint = 16384;

#[derive(Default)]
pub struct Queue {
    pub device: Handle,
    pub properties: cl_bitfield,
    /// The events of unfinished commands, by their number.
    pub pending: BTreeMap<u64, Handle>,
    pub unflushed: Vec<Handle>,
    /// The number of the last command before the latest `clFlush`.
    flushed_up_to: u64,
    last_barrier: u64,
    property_list: Vec<u64>,
}

impl Queue {
    /// Adds a command, and returns the earlier ones that it must follow.
    pub fn admit(&mut self, number: u64, event: Handle, kind: cl_command_type, no_wait_list: bool) -> Vec<Handle> {
        let only_waits = [CL_COMMAND_MARKER, CL_COMMAND_BARRIER].contains(&kind);
        let earlier = match self.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE {
            0 => self.pending.values().next_back().into_iter().copied().collect(),
            _ if only_waits && no_wait_list => self.pending.values().copied().collect(),
            _ if only_waits && on(Switch::ListOverridesBarrier) => Vec::new(),
            _ => self.pending.get(&self.last_barrier).into_iter().copied().collect(),
        };
        if kind == CL_COMMAND_BARRIER {
            self.last_barrier = number;
        }
        self.pending.insert(number, event);
        earlier
    }
}

impl Driver {
    fn add_queue(
        &mut self,
        context: Handle,
        device: Handle,
        properties: cl_bitfield,
        property_list: Vec<u64>,
    ) -> Outcome<Handle> {
        let state = self.context(context)?;
        require(state.devices.contains(&device), CL_INVALID_DEVICE)?;
        let default = properties & CL_QUEUE_ON_DEVICE_DEFAULT != 0;
        let on_device = CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        let beyond_host = properties & !(HOST_PROPERTIES | CL_QUEUE_THREAD_LOCAL_EXEC_ENABLE_INTEL);
        require(beyond_host & !(CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT) == 0, CL_INVALID_VALUE)?;
        require(beyond_host == 0 || properties & on_device == on_device, CL_INVALID_VALUE)?;
        if let Some(&queue) = state.default_queues.get(&device).filter(|_| default && !on(Switch::SecondDefaultQueue)) {
            self.object(queue, Kind::Queue)?.references += 1;
            return Ok(queue);
        }
        let queue =
            self.add(Body::Queue(Queue { device, properties, property_list, ..Queue::default() }), context, &[device]);
        if default {
            self.context(context)?.default_queues.insert(device, queue);
        }
        Ok(queue)
    }

    pub fn forget_default_queue(&mut self, context: Handle, deleted: Handle) {
        if let Ok(context) = self.context(context) {
            context.default_queues.retain(|_, queue| *queue != deleted);
        }
    }
}

pub extern "C" fn create_plain(context: Handle, device: Handle, properties: cl_bitfield, error: Out<cl_int>) -> Handle {
    create(error, |driver| driver.add_queue(context, device, properties, Vec::new()))
}

pub extern "C" fn create_with_properties(
    context: Handle,
    device: Handle,
    list: List<u64>,
    error: Out<cl_int>,
) -> Handle {
    let list = list.terminated(2);
    create(error, |driver| driver.add_queue(context, device, property(&list, CL_QUEUE_PROPERTIES).unwrap_or(0), list))
}

pub extern "C" fn set_default(context: Handle, device: Handle, queue: Handle) -> cl_int {
    status(|driver| {
        require(driver.context(context)?.devices.contains(&device), CL_INVALID_DEVICE)?;
        require(driver.context_of(queue, Kind::Queue)? == context, CL_INVALID_COMMAND_QUEUE)?;
        require(driver.queue(queue)?.properties & CL_QUEUE_ON_DEVICE != 0, CL_INVALID_COMMAND_QUEUE)?;
        driver.context(context)?.default_queues.insert(device, queue);
        Ok(())
    })
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let context = driver.context_of(handle, Kind::Queue)?;
        let queue = driver.queue(handle)?;
        let device = queue.device;
        Ok(match name {
            CL_QUEUE_CONTEXT => parent(handle, context),
            CL_QUEUE_DEVICE => parent(handle, device),
            CL_QUEUE_PROPERTIES => queue.properties.into(),
            CL_QUEUE_PROPERTIES_ARRAY => queue.property_list[..].into(),
            CL_QUEUE_SIZE if queue.properties & CL_QUEUE_ON_DEVICE != 0 => DEVICE_QUEUE_SIZE.into(),
            CL_QUEUE_SIZE => return Err(CL_INVALID_COMMAND_QUEUE),
            CL_QUEUE_DEVICE_DEFAULT => {
                driver.context(context)?.default_queues.get(&device).map_or(0, |&queue| queue).into()
            }
            CL_QUEUE_REFERENCE_COUNT => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn flush(queue: Handle) -> cl_int {
    while on(Switch::DeadlocksOnFlushInCallback) && crate::driver::is_in_callback() {
        std::thread::park();
    }
    status(|driver| {
        driver.queue(queue)?.flushed_up_to = driver.commands_enqueued;
        driver.flush(queue)
    })
}

pub extern "C" fn finish(queue: Handle) -> cl_int {
    code(with(|driver| driver.flush(queue).map(|()| driver.commands_enqueued)).map(|last| {
        let is_busy = |queue: &mut Queue| {
            let skipped = if on(Switch::FinishSkipsFlushed) { queue.flushed_up_to } else { 0 };
            queue.pending.range(..=last).next_back().is_some_and(|(&number, _)| number > skipped)
        };
        wait_until(|driver| !driver.queue(queue).is_ok_and(is_busy))
    }))
}

pub extern "C" fn enqueue_empty<const KIND: cl_command_type>(
    queue: Handle,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |_| Ok(Command::new(KIND, &[])))
}

pub extern "C" fn enqueue_marker(queue: Handle, event: Room<Handle>) -> cl_int {
    let wanted = require(!event.is_null(), CL_INVALID_VALUE);
    enqueue(queue, CL_FALSE, Order(0, List::NULL, event), |_| wanted.map(|()| Command::new(CL_COMMAND_MARKER, &[])))
}

pub extern "C" fn enqueue_barrier(queue: Handle) -> cl_int {
    enqueue_empty::<CL_COMMAND_BARRIER>(queue, 0, List::NULL, Room::NULL)
}

pub extern "C" fn enqueue_wait(queue: Handle, waits: cl_uint, list: List<Handle>) -> cl_int {
    match enqueue_empty::<CL_COMMAND_BARRIER>(queue, waits, list, Room::NULL) {
        CL_INVALID_EVENT_WAIT_LIST => CL_INVALID_EVENT,
        other => other,
    }
}
