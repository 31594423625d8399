//! Commands keep what they need, whatever the application releases or overwrites after the enqueue.

use super::prelude::*;
use crate::probes::rig::overwrite;

pub const PROBES: &[Probe] = &[
    obligation(
        "launch-outlives-kernel",
        released_kernel,
        "clReleaseKernel",
        "a launch runs although its kernel and program are released",
    ),
    obligation(
        "launch-outlives-sampler",
        released_sampler,
        "clReleaseSampler",
        "a launch runs although its sampler and image are released",
    ),
    obligation(
        "command-outlives-events",
        released_events,
        "clReleaseEvent",
        "a command runs although its own event and those that it waits for are released",
    ),
    obligation(
        "queue-release-flushes",
        last_release,
        "clReleaseCommandQueue",
        "after a queue's last release, its commands complete with no other flush",
    ),
    obligation(
        "every-queue-release-flushes",
        earlier_release,
        "clReleaseCommandQueue, clFlush",
        "a release flushes the queue also when references are left",
    ),
    obligation(
        "arguments-fixed-at-enqueue",
        replaced_argument,
        "clSetKernelArg, clEnqueueNDRangeKernel",
        "a launch uses the arguments that were set when it was enqueued",
    ),
    obligation(
        "host-data-reusable",
        overwritten_host_data,
        "clCreateBuffer, clEnqueueWriteBuffer, clEnqueueFillBuffer",
        "copied data, a blocking write's source, a fill pattern and a wait list may be overwritten after the call",
    ),
];

/// Only the sampler brings the coordinate back into the image.
const PIXEL_SOURCE: &std::ffi::CStr =
    c"kernel void first_pixel(global int *v, read_only image2d_t image, sampler_t sampler) {
    uint4 p = read_imageui(image, sampler, (int2)(-9, 0));
    v[get_global_id(0)] = p.x | p.y << 8 | p.z << 16 | p.w << 24;
}";

fn released_kernel(rig: &Rig) -> Outcome {
    rig.with_each_delay(|delay| {
        let ((program, kernel), buffer) = (rig.bump()?, rig.buffer(0)?);
        rig.bind(kernel, 0, buffer)?;
        let hold = delay.begin(rig)?;
        rig.launch(kernel, &[hold.event])?;
        ok!(rig.clReleaseKernel(kernel));
        ok!(rig.clReleaseProgram(program));
        hold.end(rig)?;
        rig.verify(buffer, 1, "the launch gave wrong data")
    })
}

fn released_sampler(rig: &Rig) -> Outcome {
    const PIXEL: cl_int = 0x0707_0707;
    rig.need(rig.offers(CL_DEVICE_IMAGE_SUPPORT)?, "images")?;
    let (_, kernel) = rig.build(PIXEL_SOURCE, c"first_pixel")?;
    let launch = |waits: &[Handle]| {
        let objects = [rig.buffer(0)?, rig.image(PIXEL)?, rig.sampler()?];
        (0..).zip(objects).try_for_each(|(index, object)| rig.bind(kernel, index, object))?;
        rig.launch(kernel, waits).map(|_| objects)
    };
    rig.preparing(|| rig.verify(launch(&[])?[0], PIXEL, "a kernel does not read images right"))?;
    rig.with_each_delay(|delay| {
        let hold = delay.begin(rig)?;
        let [buffer, image, sampler] = launch(&[hold.event])?;
        ok!(rig.clReleaseSampler(sampler));
        rig.release_memory(image)?;
        // If the sampler has gone, one that reads zeros outside the image may now take its place.
        for _ in 0..100 {
            new!(rig.clCreateSampler(rig.context, CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST));
        }
        hold.end(rig)?;
        rig.verify(buffer, PIXEL, "the launch gave wrong data")
    })
}

fn released_events(rig: &Rig) -> Outcome {
    let (first, second, gate) = (rig.buffer(0)?, rig.buffer(0)?, rig.gate()?);
    let earlier = rig.write(first, 1, &[gate])?;
    let later = rig.write(second, 2, &[earlier])?;
    rig.release_event(earlier)?;
    rig.release_event(later)?;
    rig.open(&[gate])?;
    rig.release_event(gate)?;
    rig.verify(first, 1, "the first write did not happen")?;
    rig.verify(second, 2, "the write that waited for a released event did not happen")
}

fn last_release(rig: &Rig) -> Outcome {
    let event = rig.write(rig.blank_buffer()?, 1, &[])?;
    ok!(rig.clReleaseCommandQueue(rig.queue));
    let done = eventually(|| Ok(rig.status(event)? == CL_COMPLETE))?;
    ensure!(done, "seconds after the release, the status of a write was still {}", rig.status(event)?);
    Ok(())
}

fn earlier_release(rig: &Rig) -> Outcome {
    ok!(rig.clRetainCommandQueue(rig.queue));
    last_release(rig)
}

fn replaced_argument(rig: &Rig) -> Outcome {
    let ((_, kernel), first, second, gate) = (rig.bump()?, rig.buffer(0)?, rig.buffer(0)?, rig.gate()?);
    rig.bind(kernel, 0, first)?;
    rig.launch(kernel, &[gate])?;
    rig.bind(kernel, 0, second)?;
    rig.open(&[gate])?;
    rig.verify(second, 0, "the launch changed a buffer that became the argument after the enqueue")?;
    rig.verify(first, 1, "the launch did not change the buffer that it was enqueued with")
}

fn overwritten_host_data(rig: &Rig) -> Outcome {
    let host = host_ints(1);
    let buffer = new!(rig.clCreateBuffer(rig.context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, BYTES, host));
    overwrite(host, 2);
    rig.verify(buffer, 1, "the buffer changed with the source of CL_MEM_COPY_HOST_PTR")?;

    enqueue!(rig.clEnqueueWriteBuffer(rig.queue, buffer, CL_TRUE, 0, BYTES, host; &[]));
    overwrite(host, 3);
    rig.verify(buffer, 2, "the buffer changed with the source of a blocking write")?;

    let (gate, never_set) = (rig.gate()?, rig.gate()?);
    let waits = Box::leak(Box::new([gate]));
    if rig.has_version(1, 2) {
        enqueue!(rig.clEnqueueFillBuffer(rig.queue, buffer, host, size_of::<cl_int>(), 0, BYTES; waits));
    } else {
        rig.write(buffer, 3, waits)?;
    }
    overwrite(host, 4);
    *std::hint::black_box(waits) = [never_set];
    rig.open(&[gate])?;
    rig.verify(buffer, 3, "a fill used the pattern as it was after the enqueue")
}
