//! Leaks inside the driver.

use super::prelude::*;
use crate::probes::rig::{IMAGE_SIDE, Stop};

macro_rules! no_leak_after {
    ($id:literal, $command:expr) => {
        obligation(
            $id,
            |rig| frees_everything(rig, $command),
            "clReleaseMemObject, clReleaseContext",
            "once the command has finished and all is released, the buffers and the context are destroyed",
        )
    };
}

pub const PROBES: &[Probe] = &[
    no_leak_after!("no-leak-after-read", read),
    no_leak_after!("no-leak-after-write", write),
    no_leak_after!("no-leak-after-copy", copy),
    no_leak_after!("no-leak-after-rect", rect),
    no_leak_after!("no-leak-after-fill", fill),
    no_leak_after!("no-leak-after-map", map),
    no_leak_after!("no-leak-after-migrate", migrate),
    no_leak_after!("no-leak-after-launch", |rig, scene| with_kernel(rig, scene, launch)),
    no_leak_after!("no-leak-after-image", image),
    no_leak_after!("no-leak-after-marker", marker),
    no_leak_after!("no-leak-after-svm", svm),
    no_leak_after!("no-leak-after-svm-free", svm_free),
    no_leak_after!("no-leak-after-usm", usm),
    no_leak_after!("no-leak-after-command-buffer", |rig, scene| rig
        .need_command_buffers()
        .and_then(|()| with_kernel(rig, scene, replay))),
    obligation(
        "memory-stays-flat",
        flat_memory,
        "clReleaseMemObject, clReleaseEvent",
        "the process does not keep growing while buffers and commands come and go",
    ),
];

/// What a command may use.
#[derive(Clone, Copy)]
struct Scene {
    first: Handle,
    second: Handle,
    host: *mut std::ffi::c_void,
    kernel: Handle,
}

/// Enqueues commands, releases what it created for them, and returns their events.
type Commands = fn(&Rig, Scene) -> Outcome<Vec<Handle>>;

const ORIGIN: *const usize = [0; 3].as_ptr();

fn read(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    Ok(vec![enqueue!(rig.clEnqueueReadBuffer(rig.queue, scene.first, CL_FALSE, 0, BYTES, scene.host; &[]))])
}

fn write(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    Ok(vec![enqueue!(rig.clEnqueueWriteBuffer(rig.queue, scene.first, CL_FALSE, 0, BYTES, scene.host; &[]))])
}

fn copy(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    Ok(vec![enqueue!(rig.clEnqueueCopyBuffer(rig.queue, scene.first, scene.second, 0, 0, BYTES; &[]))])
}

fn rect(rig: &Rig, Scene { first, second, host, .. }: Scene) -> Outcome<Vec<Handle>> {
    const REGION: *const usize = [64, 4, 1].as_ptr();
    Ok(vec![
        enqueue!(rig.clEnqueueWriteBufferRect(rig.queue, first, CL_FALSE, ORIGIN, ORIGIN, REGION, 0, 0, 0, 0, host; &[])),
        enqueue!(rig.clEnqueueCopyBufferRect(rig.queue, first, second, ORIGIN, ORIGIN, REGION, 0, 0, 0, 0; &[])),
        enqueue!(rig.clEnqueueReadBufferRect(rig.queue, second, CL_FALSE, ORIGIN, ORIGIN, REGION, 0, 0, 0, 0, host; &[])),
    ])
}

fn fill(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    rig.need_version(1, 2)?;
    let pattern: cl_int = 1;
    Ok(vec![
        enqueue!(rig.clEnqueueFillBuffer(rig.queue, scene.first, (&raw const pattern).cast(), size_of::<cl_int>(), 0, BYTES; &[])),
    ])
}

fn map(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    let mut event = null_mut();
    let mapped = new!(rig.clEnqueueMapBuffer(
        rig.queue,
        scene.first,
        CL_TRUE,
        CL_MAP_READ | CL_MAP_WRITE,
        0,
        BYTES,
        0,
        null(),
        &mut event
    ));
    Ok(vec![event, enqueue!(rig.clEnqueueUnmapMemObject(rig.queue, scene.first, mapped; &[]))])
}

fn migrate(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    rig.need_version(1, 2)?;
    Ok(vec![enqueue!(rig.clEnqueueMigrateMemObjects(rig.queue, 2, [scene.first, scene.second].as_ptr(), 0; &[]))])
}

fn marker(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    rig.need_version(1, 2)?;
    let mut events = write(rig, scene)?;
    events.push(enqueue!(rig.clEnqueueMarkerWithWaitList(rig.queue; &events)));
    events.push(enqueue!(rig.clEnqueueBarrierWithWaitList(rig.queue; &events)));
    Ok(events)
}

fn with_kernel(rig: &Rig, scene: Scene, commands: Commands) -> Outcome<Vec<Handle>> {
    let (program, kernel) = rig.bump()?;
    let events = commands(rig, Scene { kernel, ..scene })?;
    rig.finish()?;
    ok!(rig.clReleaseKernel(kernel));
    ok!(rig.clReleaseProgram(program));
    Ok(events)
}

fn launch(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    rig.bind(scene.kernel, 0, scene.first)?;
    Ok(vec![rig.launch(scene.kernel, &[])?])
}

fn replay(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    rig.bind(scene.kernel, 0, scene.first)?;
    let (recording, event) = rig.replay(scene.kernel, &[])?;
    rig.finish()?;
    rig.release_command_buffer(recording)?;
    Ok(vec![event])
}

fn image(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    const ALL: *const usize = [IMAGE_SIDE, IMAGE_SIDE, 1].as_ptr();
    let (one, other) = (rig.image(0)?, rig.image(0)?);
    let events = vec![
        enqueue!(rig.clEnqueueWriteImage(rig.queue, one, CL_FALSE, ORIGIN, ALL, 0, 0, scene.host; &[])),
        enqueue!(rig.clEnqueueCopyBufferToImage(rig.queue, scene.first, one, 0, ORIGIN, ALL; &[])),
        enqueue!(rig.clEnqueueCopyImage(rig.queue, one, other, ORIGIN, ORIGIN, ALL; &[])),
        enqueue!(rig.clEnqueueCopyImageToBuffer(rig.queue, other, scene.second, ORIGIN, ALL, 0; &[])),
        enqueue!(rig.clEnqueueReadImage(rig.queue, other, CL_FALSE, ORIGIN, ALL, 0, 0, scene.host; &[])),
    ];
    rig.finish()?;
    rig.release_memory(one)?;
    rig.release_memory(other)?;
    Ok(events)
}

/// No buffer takes part, so only the context's destructor can tell.
fn svm(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    let memory = rig.svm()?;
    rig.need_version(3, 0)?;
    let events = vec![
        enqueue!(rig.clEnqueueSVMMemcpy(rig.queue, CL_FALSE, memory, scene.host, BYTES; &[])),
        enqueue!(rig.clEnqueueSVMMemFill(rig.queue, memory, scene.host, size_of::<cl_int>(), BYTES; &[])),
        enqueue!(rig.clEnqueueSVMMap(rig.queue, CL_TRUE, CL_MAP_READ, memory, BYTES; &[])),
        enqueue!(rig.clEnqueueSVMUnmap(rig.queue, memory; &[])),
    ];
    rig.finish()?;
    raw!(rig.clSVMFree(rig.context, memory));
    Ok(events)
}

fn svm_free(rig: &Rig, _: Scene) -> Outcome<Vec<Handle>> {
    let pointers = vec![rig.svm()?].leak().as_mut_ptr();
    rig.need_version(3, 0)?;
    Ok(vec![enqueue!(rig.clEnqueueSVMFree(rig.queue, 1, pointers, None, null_mut(); &[]))])
}

fn usm(rig: &Rig, scene: Scene) -> Outcome<Vec<Handle>> {
    let memory = rig.usm()?;
    rig.need_version(3, 0)?;
    let event = rig.usm_copy(memory, scene.host, &[])?;
    rig.finish()?;
    rig.usm_blocking_free(memory)?;
    Ok(vec![event])
}

fn play(rig: &Rig, scene: Scene, commands: &[Commands]) -> Outcome {
    let events = commands.iter().map(|commands| commands(rig, scene)).collect::<Outcome<Vec<_>>>()?;
    rig.finish()?;
    events.into_iter().flatten().try_for_each(|event| rig.release_event(event))?;
    rig.release_memory(scene.first)?;
    rig.release_memory(scene.second)
}

fn frees_everything(rig: &Rig, commands: Commands) -> Outcome {
    let scene = Scene { first: rig.buffer(0)?, second: rig.buffer(0)?, host: host_ints(0), kernel: null_mut() };
    let mut watches = vec![("a buffer", rig.watch_memory(scene.first)?), ("a buffer", rig.watch_memory(scene.second)?)];
    if rig.has_version(3, 0) {
        watches.push(("the context", rig.watch_context()?));
    }
    play(rig, scene, &[commands])?;
    ok!(rig.clReleaseCommandQueue(rig.queue));
    ok!(rig.clReleaseContext(rig.context));
    for (object, destruction) in watches {
        ensure!(destruction.fires(), "the destructor of {object} did not run");
    }
    Ok(())
}

fn resident_bytes() -> Outcome<usize> {
    crate::sys::isolate::resident_bytes().ok_or_else(|| Stop::Unusable("the size of the process is unknown".into()))
}

/// Pools and caches fill up and then stop, so only growth in every span counts.
fn flat_memory(rig: &Rig) -> Outcome {
    const SPANS: usize = 8;
    const ROUNDS: usize = 500;
    const TOLERATED_PER_ROUND: usize = 512;
    let mut commands: Vec<Commands> = vec![write, copy, rect, map, read];
    if rig.has_version(1, 2) {
        commands.extend([fill, marker] as [Commands; 2]);
    }
    let (host, mut kernel) = (host_ints(0), null_mut());
    if rig.offers(CL_DEVICE_COMPILER_AVAILABLE)? {
        kernel = rig.bump()?.1;
        commands.push(launch);
    }
    let mut least = usize::MAX;
    for _ in 0..SPANS {
        let before = resident_bytes()?;
        for _ in 0..ROUNDS {
            play(rig, Scene { first: rig.blank_buffer()?, second: rig.blank_buffer()?, host, kernel }, &commands)?;
        }
        least = least.min(resident_bytes()?.saturating_sub(before) / ROUNDS);
        if least <= TOLERATED_PER_ROUND {
            return Ok(());
        }
    }
    Err(Stop::Fail(format!(
        "the process grew by at least {least} bytes a round, in each of {SPANS} spans of {ROUNDS} rounds"
    )))
}
