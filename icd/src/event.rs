//! Events and their callbacks.

use crate::driver::{code, deliver, parent};
use crate::prelude::*;
use crate::schedule::wait_and_let_go;
use std::sync::LazyLock;
use std::time::Instant;

type Callback = extern "C" fn(Handle, cl_int, usize);

#[derive(Default)]
pub struct Event {
    pub queue: Handle,
    pub kind: cl_command_type,
    pub status: cl_int,
    /// The command's place among all commands.
    pub number: u64,
    pub command: Option<Command>,
    /// The commands that wait for this event, and whether its failure aborts them.
    pub waiters: Vec<(Handle, bool)>,
    /// Queued, submitted, started and ended.
    pub times: [u64; 4],
    pub callbacks: Vec<(cl_int, Callback, usize)>,
    callbacks_running: usize,
}

pub fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64 + 1
}

impl Event {
    pub fn new(queue: Handle, kind: cl_command_type, status: cl_int) -> Event {
        Event { queue, kind, status, times: [now(); 4], ..Event::default() }
    }

    pub fn on_release(&mut self, last: bool) {
        if last && on(Switch::SkipsReleasedCallbacks) {
            self.callbacks.clear();
        }
        if last && self.callbacks_running > 0 && on(Switch::AbortsInCallback) {
            std::process::abort();
        }
        while last && self.callbacks_running > 0 && on(Switch::DeadlocksInCallback) {
            std::thread::park();
        }
    }
}

impl Driver {
    /// Makes due the callbacks whose status the event has reached.
    pub fn run_event_callbacks(&mut self, handle: Handle) {
        let Ok(event) = self.event(handle) else { return };
        let reached = event.status;
        if reached < 0 && on(Switch::SkipsErrorCallbacks) {
            return;
        }
        let callbacks: Vec<_> = event.callbacks.extract_if(.., |&mut (wanted, ..)| reached <= wanted).collect();
        event.callbacks_running += callbacks.len();
        for (wanted, callback, data) in callbacks {
            let tells_more = if reached < 0 { !on(Switch::HidesErrorStatus) } else { on(Switch::PassesCurrentStatus) };
            let status = if tells_more { reached } else { wanted };
            self.hold(handle);
            self.due.push(Box::new(move || {
                deliver(|| callback(handle, status, data));
                with(|driver| {
                    if let Ok(event) = driver.event(handle) {
                        event.callbacks_running -= 1;
                    }
                    driver.let_go(handle);
                });
            }));
        }
    }
}

pub extern "C" fn create_user(context: Handle, error: Out<cl_int>) -> Handle {
    create(error, |driver| {
        driver.context(context)?;
        Ok(driver.add(Body::Event(Event::new(0, CL_COMMAND_USER, CL_SUBMITTED)), context, &[]))
    })
}

pub extern "C" fn set_user_status(handle: Handle, new: cl_int) -> cl_int {
    status(|driver| {
        let event = driver.event(handle)?;
        require(event.kind == CL_COMMAND_USER, CL_INVALID_EVENT)?;
        require(new <= CL_COMPLETE, CL_INVALID_VALUE)?;
        require(event.status > CL_COMPLETE || on(Switch::AcceptsSecondStatus), CL_INVALID_OPERATION)?;
        driver.end_and_go_on(handle, new);
        Ok(())
    })
}

pub extern "C" fn set_callback(handle: Handle, wanted: cl_int, callback: Option<Callback>, data: usize) -> cl_int {
    status(|driver| {
        let event = driver.event(handle)?;
        require((CL_COMPLETE..=CL_SUBMITTED).contains(&wanted), CL_INVALID_VALUE)?;
        event.callbacks.push((wanted, callback.ok_or(CL_INVALID_VALUE)?, data));
        if !on(Switch::SkipsLateCallbacks) {
            driver.run_event_callbacks(handle);
        }
        Ok(())
    })
}

pub extern "C" fn wait(count: cl_uint, list: List<Handle>) -> cl_int {
    let held = with(|driver| {
        let events = list.non_empty(count)?;
        for &event in &events {
            require(
                driver.context_of(event, Kind::Event)? == driver.context_of(events[0], Kind::Event)?,
                CL_INVALID_CONTEXT,
            )?;
        }
        events.iter().for_each(|&event| driver.hold(event));
        Ok(events)
    });
    code(held.and_then(|events| wait_and_let_go(&events)))
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let context = driver.context_of(handle, Kind::Event)?;
        let event = driver.event(handle)?;
        Ok(match name {
            CL_EVENT_CONTEXT => parent(handle, context),
            CL_EVENT_COMMAND_QUEUE => parent(handle, event.queue),
            CL_EVENT_COMMAND_TYPE => event.kind.into(),
            CL_EVENT_COMMAND_EXECUTION_STATUS if event.queue != 0 && on(Switch::IncompleteEvent) => CL_QUEUED.into(),
            CL_EVENT_COMMAND_EXECUTION_STATUS => event.status.into(),
            CL_EVENT_REFERENCE_COUNT => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn profiling_info(
    handle: Handle,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let &mut Event { queue, status, times, .. } = driver.event(handle)?;
        let profiled = driver.queue(queue).is_ok_and(|queue| queue.properties & CL_QUEUE_PROFILING_ENABLE != 0);
        require(profiled && (status == CL_COMPLETE || on(Switch::EarlyProfiling)), CL_PROFILING_INFO_NOT_AVAILABLE)?;
        require((CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE).contains(&name), CL_INVALID_VALUE)?;
        Ok(times[((name - CL_PROFILING_COMMAND_QUEUED) as usize).min(3)].into())
    })
}
