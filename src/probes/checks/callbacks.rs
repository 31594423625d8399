//! Event callbacks.

use super::prelude::*;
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

struct Releaser {
    release: unsafe extern "C" fn(Handle) -> cl_int,
    results: Watch,
}

unsafe extern "C" fn release_own(event: Handle, _status: cl_int, data: *mut std::ffi::c_void) {
    // SAFETY: the data is a leaked `Releaser`.
    let releaser: &Releaser = unsafe { &*data.cast() };
    #[allow(non_snake_case)]
    let clReleaseEvent = releaser.release;
    releaser.results.note(raw!(clReleaseEvent(event)));
}

fn releasing_own_event(rig: &Rig) -> Outcome {
    const ROUNDS: usize = 100;
    let release = find!(rig.api, clReleaseEvent).ok_or_else(|| lacks("clReleaseEvent"))?;
    let releaser: &Releaser = Box::leak(Box::new(Releaser { release, results: Watch::default() }));
    let (data, buffer) = (std::ptr::from_ref(releaser).cast_mut().cast(), rig.blank_buffer()?);
    for round in 1..=ROUNDS {
        let (gate, lone) = (rig.gate()?, rig.gate()?);
        for event in [rig.write(buffer, 1, &[gate])?, gate, lone] {
            ok!(rig.clSetEventCallback(event, CL_COMPLETE, Some(release_own), data));
        }
        rig.open(&[gate, lone])?;
        rig.finish()?;
        ensure!(releaser.results.reaches(3 * round), "a callback did not run, or its release did not return");
    }
    let error = releaser.results.values().into_iter().find(|&status| status != CL_SUCCESS);
    ensure!(error.is_none(), "clReleaseEvent returned {} inside the callback", error.unwrap_or_default());
    Ok(())
}
