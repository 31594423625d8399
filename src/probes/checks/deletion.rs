//! When objects are deleted, as their destructor callbacks and their children tell.

use super::prelude::*;
use crate::probes::rig::Stop;

pub const PROBES: &[Probe] = &[
    obligation(
        "buffer-outlives-pending-command",
        pending_command,
        "clReleaseMemObject",
        "a released buffer is deleted only after the commands that use it have finished",
    ),
    obligation(
        "buffer-outlives-pending-launch",
        pending_launch,
        "clReleaseMemObject",
        "a pending launch keeps its buffer, also when the kernel's argument has been replaced",
    ),
    obligation(
        "image-buffer-outlives-pending-launch",
        pending_texel_launch,
        "clReleaseMemObject",
        "a pending launch keeps an image that was made from a buffer",
    ),
    obligation(
        "buffer-outlives-sub-buffer",
        parent_waits,
        "clReleaseMemObject",
        "a released buffer is not deleted while a sub-buffer lives",
    ),
    obligation(
        "context-outlives-children",
        context_waits,
        "clReleaseContext",
        "a released context is deleted only after its queues and buffers",
    ),
    obligation(
        "kernel-arg-not-retained",
        argument_not_retained,
        "clSetKernelArg",
        "a kernel holds no reference to its arguments",
    ),
    obligation(
        "buffer-destructor-order",
        buffer_destructors,
        "clSetMemObjectDestructorCallback",
        "each destructor runs once, the last registered first",
    ),
    obligation(
        "context-destructor-order",
        context_destructors,
        "clSetContextDestructorCallback",
        "each destructor runs once, the last registered first",
    ),
    obligation(
        "kernel-outlives-program",
        kernel_without_program,
        "clReleaseProgram",
        "a kernel works after its program is released",
    ),
    obligation(
        "sub-buffer-outlives-parent",
        part_without_parent,
        "clReleaseMemObject",
        "a sub-buffer works after its buffer is released",
    ),
    obligation(
        "children-outlive-context",
        children_without_context,
        "clReleaseContext",
        "a queue and a buffer work after their context is released",
    ),
    obligation(
        "queue-outlives-sub-device",
        queue_without_device,
        "clReleaseDevice",
        "a queue works after its sub-device is released",
    ),
    obligation(
        "unset-user-event-released",
        unset_user_event,
        "clReleaseEvent, clReleaseContext",
        "a user event that nothing waits for may be released without a status",
    ),
];

/// A driver may let go of an object a moment before it calls the command complete, but not before it starts.
fn outlives(rig: &Rig, destruction: &Watch, event: Handle, command: &str) -> Outcome {
    ensure!(
        destruction.stays_silent() || rig.status(event)? <= CL_RUNNING,
        "the destructor ran while the event of a {command} said that it had not started"
    );
    Ok(())
}

fn pending_command(rig: &Rig) -> Outcome {
    rig.with_each_delay(|delay| {
        let (written, source, copied) = (rig.blank_buffer()?, rig.buffer(7)?, rig.buffer(0)?);
        let destructions = [rig.watch_memory(written)?, rig.watch_memory(source)?];
        let hold = delay.begin(rig)?;
        let write = rig.write(written, 1, &[hold.event])?;
        let copy = enqueue!(rig.clEnqueueCopyBuffer(rig.queue, source, copied, 0, 0, BYTES; &[]));
        rig.release_memory(written)?;
        rig.release_memory(source)?;
        outlives(rig, destructions[0], write, "write")?;
        outlives(rig, destructions[1], copy, "copy")?;
        hold.end(rig)?;
        rig.verify(copied, 7, "a copy from the released buffer gave wrong data")
    })
}

fn pending_launch(rig: &Rig) -> Outcome {
    let (_, kernel) = rig.bump()?;
    rig.with_each_delay(|delay| {
        let (buffer, replacement) = (rig.buffer(0)?, rig.buffer(0)?);
        let destruction = rig.watch_memory(buffer)?;
        rig.bind(kernel, 0, buffer)?;
        let hold = delay.begin(rig)?;
        let launch = rig.launch(kernel, &[hold.event])?;
        rig.bind(kernel, 0, replacement)?;
        rig.release_memory(buffer)?;
        outlives(rig, destruction, launch, "launch")?;
        hold.end(rig)?;
        rig.finish()
    })
}

fn pending_texel_launch(rig: &Rig) -> Outcome {
    const SOURCE: &std::ffi::CStr = c"kernel void first_texel(global int *v, read_only image1d_buffer_t image) {
        v[get_global_id(0)] = read_imageui(image, 0).x;
    }";
    rig.need_version(1, 2)?;
    rig.need(rig.offers(CL_DEVICE_IMAGE_SUPPORT)?, "images")?;
    let (_, kernel) = rig.build(SOURCE, c"first_texel")?;
    let launch = |image: Handle, waits: &[Handle]| {
        let buffer = rig.buffer(0)?;
        rig.bind(kernel, 0, buffer).and(rig.bind(kernel, 1, image))?;
        Ok((buffer, rig.launch(kernel, waits)?))
    };
    rig.preparing(|| {
        rig.verify(launch(rig.image_on(rig.buffer(7)?)?, &[])?.0, 7, "a kernel does not read images right")
    })?;
    rig.with_each_delay(|delay| {
        let image = rig.image_on(rig.buffer(7)?)?;
        let (destruction, hold) = (rig.watch_memory(image)?, delay.begin(rig)?);
        let (buffer, event) = launch(image, &[hold.event])?;
        rig.release_memory(image)?;
        outlives(rig, destruction, event, "launch")?;
        hold.end(rig)?;
        rig.verify(buffer, 7, "the launch gave wrong data")
    })
}

fn parent_waits(rig: &Rig) -> Outcome {
    let parent = rig.buffer(0)?;
    let (part, destruction) = (rig.sub_buffer(parent)?, rig.watch_memory(parent)?);
    rig.release_memory(parent)?;
    ensure!(destruction.stays_silent(), "the buffer's destructor ran while the application owned a sub-buffer");
    rig.release_memory(part)?;
    ensure!(destruction.fires(), "the buffer's destructor did not run after the sub-buffer was released");
    Ok(())
}

fn context_waits(rig: &Rig) -> Outcome {
    rig.need_version(3, 0)?;
    for queue_goes_last in [false, true] {
        let rig = rig.on(rig.device)?;
        let (destruction, buffer) = (rig.watch_context()?, rig.buffer(0)?);
        let release = |queue: bool| {
            if !queue {
                return rig.release_memory(buffer);
            }
            ok!(rig.clReleaseCommandQueue(rig.queue));
            Ok(())
        };
        ok!(rig.clReleaseContext(rig.context));
        release(!queue_goes_last)?;
        let last = if queue_goes_last { "queue" } else { "buffer" };
        ensure!(destruction.stays_silent(), "the context's destructor ran while the application owned a {last}");
        release(queue_goes_last)?;
        ensure!(destruction.fires(), "the context's destructor did not run after its last {last} was released");
    }
    Ok(())
}

/// No deadline exists for a deletion, so an unbound buffer shows that this driver does not just put it off.
fn argument_not_retained(rig: &Rig) -> Outcome {
    let ((_, kernel), bound, unbound) = (rig.bump()?, rig.blank_buffer()?, rig.blank_buffer()?);
    let (destruction, control) = (rig.watch_memory(bound)?, rig.watch_memory(unbound)?);
    rig.bind(kernel, 0, bound)?;
    rig.release_memory(bound)?;
    rig.release_memory(unbound)?;
    if destruction.fires() {
        return Ok(());
    }
    if control.values().is_empty() {
        return Err(Stop::Skip("the driver puts off the deletion of any buffer".into()));
    }
    ok!(rig.clReleaseKernel(kernel));
    let when = if destruction.fires() { "only when the kernel was released" } else { "not even with the kernel" };
    Err(Stop::Fail(format!("a released buffer that was only a kernel argument was destroyed {when}")))
}

fn in_reverse(watch: &Watch) -> Outcome {
    let order = watch.outcome(3);
    ensure!(order == [3, 2, 1], "of the destructors 1, 2 and 3, these ran: {order:?}");
    Ok(())
}

fn buffer_destructors(rig: &Rig) -> Outcome {
    let (buffer, watch) = (rig.blank_buffer()?, Watch::new());
    for tag in 1..=3 {
        ok!(rig.clSetMemObjectDestructorCallback(buffer, Some(Watch::on_destruction), watch.tagged(tag)));
    }
    rig.release_memory(buffer)?;
    in_reverse(watch)
}

fn context_destructors(rig: &Rig) -> Outcome {
    rig.need_version(3, 0)?;
    let (context, watch) = (rig.context_on(rig.device)?, Watch::new());
    for tag in 1..=3 {
        ok!(rig.clSetContextDestructorCallback(context, Some(Watch::on_destruction), watch.tagged(tag)));
    }
    ok!(rig.clReleaseContext(context));
    in_reverse(watch)
}

fn kernel_without_program(rig: &Rig) -> Outcome {
    let ((program, kernel), buffer) = (rig.bump()?, rig.buffer(0)?);
    ok!(rig.clReleaseProgram(program));
    rig.bind(kernel, 0, buffer)?;
    rig.launch(kernel, &[])?;
    rig.verify(buffer, 1, "the launch gave wrong data")
}

fn round_trip(rig: &Rig, buffer: Handle) -> Outcome {
    rig.write(buffer, 5, &[])?;
    rig.verify(buffer, 5, "a write and a read gave wrong data")
}

fn part_without_parent(rig: &Rig) -> Outcome {
    let parent = rig.buffer(3)?;
    let part = rig.sub_buffer(parent)?;
    rig.release_memory(parent)?;
    rig.verify(part, 3, "the sub-buffer lost its data")?;
    round_trip(rig, part)
}

fn children_without_context(rig: &Rig) -> Outcome {
    let buffer = rig.buffer(0)?;
    ok!(rig.clReleaseContext(rig.context));
    round_trip(rig, buffer)
}

fn queue_without_device(rig: &Rig) -> Outcome {
    let parts = rig.sub_devices()?;
    let rig = rig.on(parts[0])?;
    rig.preparing(|| round_trip(&rig, rig.buffer(0)?))?;
    let buffer = rig.buffer(0)?;
    for part in parts {
        ok!(rig.clReleaseDevice(part));
    }
    round_trip(&rig, buffer)
}

/// The note under `clSetUserEventStatus` is only about user events that commands wait for.
fn unset_user_event(rig: &Rig) -> Outcome {
    rig.release_event(rig.gate()?)?;
    ok!(rig.clReleaseCommandQueue(rig.queue));
    ok!(rig.clReleaseContext(rig.context));
    Ok(())
}
