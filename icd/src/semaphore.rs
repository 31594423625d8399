//! Binary semaphores.

use crate::driver::parent;
use crate::ffi::property;
use crate::prelude::*;
use std::collections::VecDeque;

#[derive(Default)]
pub struct Semaphore {
    signalled: bool,
    /// The events of the commands that wait for a signal.
    waiters: VecDeque<Handle>,
}

impl Semaphore {
    pub fn take_or_queue(&mut self, waiter: Handle) -> bool {
        if !self.signalled {
            self.waiters.push_back(waiter);
        }
        std::mem::take(&mut self.signalled)
    }
}

fn command(driver: &mut Driver, kind: cl_command_type, count: cl_uint, semaphores: List<Handle>) -> Outcome<Command> {
    let semaphores = semaphores.non_empty(count)?;
    semaphores.iter().try_for_each(|&semaphore| driver.semaphore(semaphore).map(drop))?;
    Ok(Command::new(kind, &semaphores))
}

pub extern "C" fn create_binary<const PLATFORM: usize>(
    context: Handle,
    properties: List<u64>,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        require(driver.platform_index(context)? == PLATFORM, CL_INVALID_CONTEXT)?;
        let kind = property(&properties.terminated(2), CL_SEMAPHORE_TYPE_KHR).ok_or(CL_INVALID_VALUE)?;
        require(kind == u64::from(CL_SEMAPHORE_TYPE_BINARY_KHR), CL_INVALID_PROPERTY)?;
        Ok(driver.add(Body::Semaphore(Semaphore::default()), context, &[]))
    })
}

pub extern "C" fn enqueue_wait(
    queue: Handle,
    count: cl_uint,
    semaphores: List<Handle>,
    _payloads: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        let mut command = command(driver, CL_COMMAND_SEMAPHORE_WAIT_KHR, count, semaphores)?;
        command.semaphores = command.uses.clone();
        Ok(command)
    })
}

pub extern "C" fn enqueue_signal(
    queue: Handle,
    count: cl_uint,
    semaphores: List<Handle>,
    _payloads: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, on(Switch::BlockingSignal).into(), Order(waits, list, event), |driver| {
        let command = command(driver, CL_COMMAND_SEMAPHORE_SIGNAL_KHR, count, semaphores)?;
        let semaphores = command.uses.clone();
        Ok(command.doing(move |driver| {
            for &semaphore in &semaphores {
                let Ok(semaphore) = driver.semaphore(semaphore) else { continue };
                match semaphore.waiters.pop_front() {
                    Some(waiter) => driver.unblock(vec![waiter]),
                    None => semaphore.signalled = true,
                }
            }
        }))
    })
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let signalled = driver.semaphore(handle)?.signalled;
        Ok(match name {
            CL_SEMAPHORE_CONTEXT_KHR => parent(handle, driver.context_of(handle, Kind::Semaphore)?),
            CL_SEMAPHORE_TYPE_KHR => CL_SEMAPHORE_TYPE_BINARY_KHR.into(),
            CL_SEMAPHORE_PAYLOAD_KHR => u64::from(signalled).into(),
            CL_SEMAPHORE_REFERENCE_COUNT_KHR => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}
