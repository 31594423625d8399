//! Device times for the trace, from the driver's profiling.

use super::call::Call;
use super::dispatch::{clGetEventProfilingInfo, clSetEventCallback};
use super::driver;
use super::types::Word;
use crate::graph::{Handle, Ticket};
use crate::process::{self, thread::Thread};
use crate::rules::Name;
use crate::trace::{self, DeviceTimes};
use opencl_sys as cl;

/// A command on a queue with profiling.
pub struct Timing {
    command: u64,
    queue: Name,
    label: String,
    enqueued_at: u64,
    /// The application did not ask for the event.
    owns_event: bool,
}

impl Call<'_> {
    #[inline(never)]
    pub fn timing(&mut self, ticket: Ticket) -> Option<Box<Timing>> {
        let (queue, kernel) = trace::listening().then(|| self.graph(|graph, op| graph.profiled(op, ticket)))??;
        let label = kernel.unwrap_or_else(|| self.entry.signature.name.to_owned());
        Some(Box::new(Timing { command: ticket.serial(), queue, label, enqueued_at: trace::now(), owns_event: false }))
    }
}

impl Timing {
    pub fn watch(mut self: Box<Self>, event: Handle, owns_event: bool) {
        self.owns_event = owns_event;
        let timing = Box::into_raw(self);
        let words = [event.word(), cl::CL_COMPLETE.word(), on_complete as *const () as u64, timing as u64];
        // SAFETY: the event has just been made, and the callback takes this user data.
        if unsafe { driver::call(&clSetEventCallback::ENTRY, &words) }.map(i32::from_word) != Some(cl::CL_SUCCESS) {
            on_complete(event, cl::CL_INVALID_EVENT, timing);
        }
    }
}

extern "C" fn on_complete(event: Handle, status: i32, timing: *mut Timing) {
    // SAFETY: it came from `Box::into_raw`, and a callback runs once.
    let timing = unsafe { Box::from_raw(timing) };
    // After the exit hook the driver may be half gone.
    let Some(state) = process::state() else { return };
    let time =
        |name| (status == cl::CL_COMPLETE).then(|| driver::value(&clGetEventProfilingInfo::ENTRY, event, name))?;
    let times =
        [cl::CL_PROFILING_COMMAND_QUEUED, cl::CL_PROFILING_COMMAND_START, cl::CL_PROFILING_COMMAND_END].map(time);
    if let [Some(queued), Some(start), Some(end)] = times {
        let Timing { command, queue, enqueued_at, .. } = *timing;
        let times = DeviceTimes { command, queue, label: &timing.label, enqueued_at, queued, start, end };
        state.guarded(Thread::current(state), || trace::ran(times));
    }
    if timing.owns_event {
        driver::release_event(event);
    }
}
