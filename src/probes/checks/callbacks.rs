//! Event callbacks.

use super::prelude::*;
use crate::probes::delay::Delay;
use crate::probes::last_call;
use crate::probes::rig::lacks;

pub const PROBES: &[Probe] = &[
    obligation(
        "callback-runs-once",
        once_each,
        "clSetEventCallback",
        "each callback runs once, with the status that it was registered for",
    ),
    obligation(
        "callback-on-error-status",
        on_error,
        "clSetEventCallback",
        "when an event ends abnormally, its CL_COMPLETE callback runs with a negative status",
    ),
    obligation(
        "callback-after-release",
        after_release,
        "clSetEventCallback",
        "a callback runs although its event was released before completing",
    ),
    obligation(
        "callback-outlives-queue",
        after_queue_release,
        "clReleaseCommandQueue, clSetEventCallback",
        "a callback runs although its queue was released before the command ended",
    ),
    obligation(
        "callback-flushes-queue",
        flushing,
        "clSetEventCallback",
        "a callback may flush its queue, also while a thread waits in clFinish",
    ),
    obligation(
        "callback-on-finished-event",
        on_finished,
        "clSetEventCallback",
        "a callback that is set on a finished event runs",
    ),
    obligation(
        "callback-releases-own-event",
        releasing_own_event,
        "clSetEventCallback",
        "a callback may release the last reference to its event",
    ),
];

fn once_each(rig: &Rig) -> Outcome {
    let gate = rig.gate()?;
    let event = rig.write(rig.blank_buffer()?, 1, &[gate])?;
    let mut watches = vec![("CL_COMPLETE", CL_COMPLETE, rig.watch_event(event, CL_COMPLETE)?)];
    // OpenCL 1.1 knows no other status here.
    if rig.has_version(1, 2) {
        watches.push(("CL_RUNNING", CL_RUNNING, rig.watch_event(event, CL_RUNNING)?));
        watches.push(("CL_SUBMITTED", CL_SUBMITTED, rig.watch_event(event, CL_SUBMITTED)?));
    }
    rig.open(&[gate])?;
    rig.finish()?;
    rig.release_event(event)?;
    for (name, status, watch) in watches {
        let calls = watch.outcome(1);
        ensure!(!calls.is_empty(), "the callback for {name} did not run");
        // Before OpenCL 2.0 a callback may be given a later status.
        let later = !rig.has_version(2, 0) && matches!(calls[..], [given] if (CL_COMPLETE..status).contains(&given));
        ensure!(calls == [status] || later, "the callback for {name} ({status}) ran with {calls:?}");
    }
    Ok(())
}

fn on_error(rig: &Rig) -> Outcome {
    let gate = rig.gate()?;
    let command = rig.write(rig.blank_buffer()?, 1, &[gate])?;
    let watches = [
        ("user event", rig.watch_event(gate, CL_COMPLETE)?),
        ("command that waited for it", rig.watch_event(command, CL_COMPLETE)?),
    ];
    // These may fail, as the command does. They leave the driver no reason to put the callbacks off.
    raw!(rig.clSetUserEventStatus(gate, -1));
    raw!(rig.clWaitForEvents(1, &command));
    raw!(rig.clReleaseEvent(command));
    raw!(rig.clReleaseEvent(gate));
    for (whose, watch) in watches {
        ensure!(watch.fires(), "after a user event was set to -1, the callback of the {whose} did not run");
        let status = watch.values()[0];
        ensure!(status < 0, "after a user event was set to -1, the callback of the {whose} was given {status}");
    }
    Ok(())
}

fn after_release(rig: &Rig) -> Outcome {
    let gate = rig.gate()?;
    let event = rig.write(rig.blank_buffer()?, 1, &[gate])?;
    let watch = rig.watch_event(event, CL_COMPLETE)?;
    rig.release_event(event)?;
    ensure!(watch.stays_silent(), "the callback ran at the release, before the command");
    rig.open(&[gate])?;
    rig.finish()?;
    ensure!(watch.fires(), "the callback did not run");
    Ok(())
}

fn after_queue_release(rig: &Rig) -> Outcome {
    const ROUNDS: usize = 300;
    rig.need_version(1, 2)?;
    let (buffer, slow) = (rig.blank_buffer()?, Delay::slow_kernel(rig)?);
    for round in 0..ROUNDS {
        // Some drivers need the time of a slow kernel to go wrong, and others haste.
        let queue =
            if round % 2 == 0 { rig.new_queue() } else { rig.out_of_order_queue().or_else(|_| rig.new_queue()) };
        let (other, hold) = (rig.with_queue(queue?), if round < 2 { Some(slow.begin(rig)?) } else { None });
        ok!(rig.clFlush(rig.queue));
        rig.release_event(other.write(buffer, 1, &Vec::from_iter(hold.as_ref().map(|hold| hold.event)))?)?;
        let marker = enqueue!(rig.clEnqueueMarkerWithWaitList(other.queue; &[]));
        let watch = rig.watch_event(marker, CL_COMPLETE)?;
        rig.release_event(marker)?;
        ok!(rig.clReleaseCommandQueue(other.queue));
        hold.map_or(Ok(()), |hold| hold.end(rig))?;
        ensure!(watch.fires(), "the callback of a marker did not run");
    }
    Ok(())
}

fn flushing(rig: &Rig) -> Outcome {
    const ROUNDS: usize = 200;
    let (flusher, buffer) =
        (CallInCallback::new("clFlush", find!(rig.api, clFlush), Some(rig.queue))?, rig.blank_buffer()?);
    for round in 1..=ROUNDS {
        let event = rig.write(buffer, 1, &[])?;
        flusher.set_on(rig, event)?;
        rig.write(buffer, 2, &[event])?;
        rig.finish()?;
        flusher.has_succeeded(round)?;
    }
    Ok(())
}

fn on_finished(rig: &Rig) -> Outcome {
    let (command, user) = (rig.write(rig.blank_buffer()?, 1, &[])?, rig.gate()?);
    rig.open(&[user])?;
    rig.finish()?;
    for (kind, event) in [("command's", command), ("user", user)] {
        let watch = rig.watch_event(event, CL_COMPLETE)?;
        rig.release_event(event)?;
        ensure!(watch.fires(), "the callback on a finished {kind} event did not run, not even at its release");
    }
    Ok(())
}

type TakesHandle = unsafe extern "C" fn(Handle) -> cl_int;

/// A call for event callbacks to make.
struct CallInCallback {
    name: &'static str,
    function: TakesHandle,
    /// `None` stands for the callback's event.
    argument: Option<Handle>,
    results: Watch,
}

impl CallInCallback {
    fn new(name: &'static str, function: Option<TakesHandle>, argument: Option<Handle>) -> Outcome<&'static Self> {
        let function = function.ok_or_else(|| lacks(name))?;
        Ok(Box::leak(Box::new(CallInCallback { name, function, argument, results: Watch::default() })))
    }

    unsafe extern "C" fn run(event: Handle, _status: cl_int, data: *mut std::ffi::c_void) {
        // SAFETY: the data comes from `set_on`.
        let call: &CallInCallback = unsafe { &*data.cast() };
        last_call::note(call.name);
        // SAFETY: the probe has a reference to the argument.
        call.results.note(unsafe { (call.function)(call.argument.unwrap_or(event)) });
    }

    fn set_on(&'static self, rig: &Rig, event: Handle) -> Outcome {
        ok!(rig.clSetEventCallback(event, CL_COMPLETE, Some(Self::run), std::ptr::from_ref(self).cast_mut().cast()));
        Ok(())
    }

    fn has_succeeded(&self, times: usize) -> Outcome {
        ensure!(self.results.reaches(times), "a callback did not run, or its {} did not return", self.name);
        let error = self.results.values().into_iter().find(|&status| status != CL_SUCCESS);
        ensure!(error.is_none(), "{} returned {} inside the callback", self.name, error.unwrap_or_default());
        Ok(())
    }
}

fn releasing_own_event(rig: &Rig) -> Outcome {
    const ROUNDS: usize = 100;
    let releaser = CallInCallback::new("clReleaseEvent", find!(rig.api, clReleaseEvent), None)?;
    let buffer = rig.blank_buffer()?;
    for round in 1..=ROUNDS {
        let (gate, lone) = (rig.gate()?, rig.gate()?);
        for event in [rig.write(buffer, 1, &[gate])?, gate, lone] {
            releaser.set_on(rig, event)?;
        }
        rig.open(&[gate, lone])?;
        rig.finish()?;
        releaser.has_succeeded(3 * round)?;
    }
    Ok(())
}
