//! The status of events, and the order of commands.

use super::prelude::*;
use crate::probes::delay::Delay;
use crate::probes::watch::settle;

pub const PROBES: &[Probe] = &[
    obligation(
        "complete-after-wait",
        after_waits,
        "clFinish, clWaitForEvents",
        "the events that a wait covers are complete when it returns",
    ),
    obligation(
        "finish-waits-after-flush",
        finish_after_flush,
        "clFinish",
        "a finish also waits for the commands that a flush has started",
    ),
    obligation(
        "barrier-follows-barrier",
        two_barriers,
        "clEnqueueBarrierWithWaitList",
        "a barrier holds back all later commands, also those behind a second barrier with a wait list",
    ),
    obligation(
        "complete-after-blocking-read",
        after_reads,
        "Execution Model: Synchronization",
        "the event of a blocking read or map is complete when the call returns",
    ),
    obligation(
        "complete-after-blocking-write",
        after_writes,
        "clEnqueueWriteBuffer",
        "the event of a blocking write is complete when the call returns",
    ),
    obligation(
        "failed-enqueue-yields-no-event",
        failed_enqueue,
        "clEnqueueReadBuffer and the other enqueues",
        "an unsuccessful enqueue creates no event",
    ),
    obligation(
        "error-aborts-waiters",
        aborted_command,
        "clSetUserEventStatus",
        "a negative status terminates the commands that wait for the user event",
    ),
    obligation(
        "user-event-set-once",
        second_status,
        "clSetUserEventStatus",
        "a second status is refused with CL_INVALID_OPERATION",
    ),
];

/// Enough for a race to show on every run.
const ROUNDS: usize = 1000;
/// Drivers take short cuts for small transfers.
const SMALL: usize = 4;

fn always_complete(rig: &Rig, call: &str, round: impl Fn() -> Outcome<Handle>) -> Outcome {
    for _ in 0..ROUNDS {
        let event = round()?;
        let status = rig.status(event)?;
        ensure!(status == CL_COMPLETE, "an event had the status {status} after {call}");
        rig.release_event(event)?;
    }
    Ok(())
}

fn after_waits(rig: &Rig) -> Outcome {
    let buffer = rig.blank_buffer()?;
    always_complete(rig, "clFinish", || {
        let event = rig.write(buffer, 1, &[])?;
        rig.finish().map(|()| event)
    })?;
    always_complete(rig, "clWaitForEvents", || {
        let event = rig.write(buffer, 1, &[])?;
        ok!(rig.clWaitForEvents(1, &event));
        Ok(event)
    })
}

fn finish_after_flush(rig: &Rig) -> Outcome {
    let buffer = rig.blank_buffer()?;
    let round = |waits: &[Handle]| {
        let event = rig.write(buffer, 1, waits)?;
        ok!(rig.clFlush(rig.queue));
        rig.finish().map(|()| event)
    };
    always_complete(rig, "clFlush and clFinish", || round(&[]))?;
    let status = rig.status(round(&[Delay::slow_kernel(rig)?.begin(rig)?.event])?)?;
    ensure!(status == CL_COMPLETE, "a write behind a slow kernel had the status {status} after clFlush and clFinish");
    Ok(())
}

fn two_barriers(rig: &Rig) -> Outcome {
    rig.need_version(1, 2)?;
    let rig = rig.with_queue(rig.out_of_order_queue()?);
    let (buffer, host, gate, already_set) = (rig.buffer(1)?, host_ints(0), rig.gate()?, rig.gate()?);
    rig.open(&[already_set])?;
    rig.write(buffer, 2, &[gate])?;
    enqueue!(rig.clEnqueueBarrierWithWaitList(rig.queue; &[]));
    enqueue!(rig.clEnqueueBarrierWithWaitList(rig.queue; &[already_set]));
    enqueue!(rig.clEnqueueReadBuffer(rig.queue, buffer, CL_FALSE, 0, BYTES, host; &[]));
    settle();
    rig.open(&[gate])?;
    rig.finish()?;
    ensure!(host_holds(host, 2), "a read behind both barriers overtook a write from before the first");
    Ok(())
}

fn after_reads(rig: &Rig) -> Outcome {
    let (buffer, host) = (rig.buffer(0)?, host_ints(0));
    always_complete(rig, "a blocking read", || {
        Ok(enqueue!(rig.clEnqueueReadBuffer(rig.queue, buffer, CL_TRUE, 0, SMALL, host; &[])))
    })?;
    always_complete(rig, "a blocking map", || {
        let mut event = null_mut();
        let mapped =
            new!(rig.clEnqueueMapBuffer(rig.queue, buffer, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, null(), &mut event));
        ok!(rig.clEnqueueUnmapMemObject(rig.queue, buffer, mapped, 0, null(), null_mut()));
        Ok(event)
    })
}

/// Texts before 3.0 promise only that the source is reusable.
fn after_writes(rig: &Rig) -> Outcome {
    rig.need_version(3, 0)?;
    let (buffer, host) = (rig.blank_buffer()?, host_ints(0));
    always_complete(rig, "a blocking write", || {
        Ok(enqueue!(rig.clEnqueueWriteBuffer(rig.queue, buffer, CL_TRUE, 0, SMALL, host; &[])))
    })
}

fn failed_enqueue(rig: &Rig) -> Outcome {
    let (buffer, other, host, mut event) = (rig.buffer(0)?, rig.buffer(0)?, host_ints(0), null_mut());
    let status = raw!(rig.clEnqueueReadBuffer(rig.queue, buffer, CL_FALSE, BYTES, BYTES, host, 0, null(), &mut event));
    ensure!(status == CL_SUCCESS || event.is_null(), "a read that failed with {status} returned an event");
    event = null_mut();
    let status = raw!(rig.clEnqueueCopyBuffer(rig.queue, buffer, other, 0, BYTES, BYTES, 0, null(), &mut event));
    ensure!(status == CL_SUCCESS || event.is_null(), "a copy that failed with {status} returned an event");
    Ok(())
}

/// What the context does afterwards is implementation-defined, so only the host's memory is trusted.
fn aborted_command(rig: &Rig) -> Outcome {
    let (buffer, host, gate) = (rig.buffer(1)?, host_ints(0), rig.gate()?);
    let read = enqueue!(rig.clEnqueueReadBuffer(rig.queue, buffer, CL_FALSE, 0, BYTES, host; &[gate]));
    ok!(rig.clSetUserEventStatus(gate, -1));
    raw!(rig.clWaitForEvents(1, &read));
    ensure!(host_holds(host, 0), "a read ran although the user event that it waited for had failed");
    Ok(())
}

fn second_status(rig: &Rig) -> Outcome {
    let gate = rig.gate()?;
    rig.open(&[gate])?;
    let status = raw!(rig.clSetUserEventStatus(gate, CL_COMPLETE));
    ensure!(status == CL_INVALID_OPERATION, "the second clSetUserEventStatus returned {status}");
    Ok(())
}
