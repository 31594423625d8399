//! Device times for the trace and the log, from the driver's profiling.

use crate::api::call::CallState;
use crate::api::dispatch::{clGetEventProfilingInfo, clSetEventCallback};
use crate::api::driver::{self, Valid};
use crate::api::types::Word;
use crate::graph::{Handle, Ticket};
use crate::process::{self, Timing, thread::Thread};
use crate::trace::{self, DeviceTimes};
use opencl_sys as cl;

impl CallState<'_> {
    /// `None` unless the queue has profiling.
    #[inline(never)]
    pub fn timing(&mut self, ticket: Ticket) -> Option<Box<Timing>> {
        // It must fail without an event, and would not with ours.
        if self.row().signature.name == "clEnqueueMarker" && self.argument(1) == 0 {
            return None;
        }
        let (queue, kernel) = self.graph(|graph, _| graph.profiled(ticket))?;
        let label = kernel.unwrap_or_else(|| self.row().signature.name.to_owned());
        Some(Box::new(Timing {
            command: ticket.command.serial,
            queue,
            label,
            enqueued_at: trace::now(),
            owns_event: false,
        }))
    }

    /// The callback gets the command's serial and no pointer, as a driver may run it twice.
    #[inline(never)]
    pub fn watch(&mut self, mut timing: Box<Timing>, event: Valid, owns_event: bool) {
        let command = timing.command;
        timing.owns_event = owns_event;
        self.state.guarded(self.thread, || self.state.timings.lock().insert(command, timing));
        let words = [event.handle().word(), cl::CL_COMPLETE.word(), on_complete as *const () as u64, command];
        // SAFETY: the event is valid, and the callback takes this user data.
        unsafe {
            if !driver::call(&clSetEventCallback::ENTRY, &words).is_some_and(driver::is_success) {
                on_complete(event.handle(), cl::CL_INVALID_EVENT, command);
            }
        }
    }
}

unsafe extern "C" fn on_complete(event: Handle, status: i32, command: u64) {
    // After the exit hook the driver may be half gone.
    let Some(state) = process::state() else { return };
    let thread = Thread::current(state);
    let Some(timing) = state.guarded(thread, || state.timings.lock().remove(&command)) else { return };
    // SAFETY: an event is valid in the first run of its callback.
    let event = unsafe { Valid::new(event) };
    let time = |name| driver::value(&clGetEventProfilingInfo::ENTRY, event, name);
    if status == cl::CL_COMPLETE
        && let [Some(queued), Some(start), Some(end)] =
            [cl::CL_PROFILING_COMMAND_QUEUED, cl::CL_PROFILING_COMMAND_START, cl::CL_PROFILING_COMMAND_END].map(time)
    {
        let Timing { queue, enqueued_at, .. } = *timing;
        state.guarded(thread, || {
            trace::ran(DeviceTimes { command, queue, label: &timing.label, enqueued_at, queued, start, end })
        });
    }
    if timing.owns_event {
        // SAFETY: we asked for the event, and the application never got it.
        unsafe { driver::release_event(event) };
    }
}
