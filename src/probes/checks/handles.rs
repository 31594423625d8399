//! Creation, reference counts and parent queries.

use super::prelude::*;
use crate::probes::last_call;
use crate::probes::rig::{lacks, succeeded};
use std::collections::HashSet;
use std::sync::Barrier;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const THREADS: u32 = 4;

pub const PROBES: &[Probe] = &[
    obligation(
        "failed-create-returns-null",
        failed_creations,
        "clCreateContextFromType and the other creators",
        "a creation returns NULL if, and only if, it fails",
    ),
    obligation(
        "handles-are-distinct",
        distinct_handles,
        "clCreateBuffer and the other creators",
        "objects that are alive together have different handles",
    ),
    obligation(
        "null-handle-refused",
        null_handles,
        "Glossary: Valid Object",
        "a NULL handle gives the error code for its type",
    ),
    obligation(
        "count-covers-references",
        counts,
        "Glossary: Reference Count",
        "a reference count is never below the number that the application owns",
    ),
    obligation(
        "root-device-count",
        root_device,
        "clRetainDevice, clGetDeviceInfo",
        "a root device's count is 1, whatever is retained or released",
    ),
    obligation(
        "concurrent-retain-release",
        concurrent_counts,
        "Appendix A: Multiple Host Threads",
        "no retain or release is lost when many threads make them at once",
    ),
    obligation(
        "parent-queries",
        parents,
        "clGetMemObjectInfo and the other queries",
        "a query for a parent returns the handle that was given at creation",
    ),
    obligation(
        "context-lists-sub-device",
        listed_sub_device,
        "clGetContextInfo",
        "a context on a sub-device gives that sub-device for CL_CONTEXT_DEVICES",
    ),
    obligation(
        "clone-is-independent",
        clone,
        "clCloneKernel",
        "a clone keeps its arguments when the original is changed and released",
    ),
    obligation(
        "default-queue-is-shared",
        default_queue,
        "clCreateCommandQueueWithProperties",
        "asking again for the default device queue returns the same queue with one more reference",
    ),
    obligation(
        "build-refused-under-kernels",
        rebuild,
        "clBuildProgram",
        "building a program that has kernels returns CL_INVALID_OPERATION",
    ),
];

fn failed_creations(rig: &Rig) -> Outcome {
    let judge = |call: &str, (handle, error): (Handle, cl_int)| {
        ensure!(error == CL_SUCCESS || handle.is_null(), "{call} returned a handle together with the error {error}");
        ensure!(error != CL_SUCCESS || !handle.is_null(), "{call} returned NULL together with CL_SUCCESS");
        Ok(())
    };
    let platform = [CL_CONTEXT_PLATFORM, rig.api.platform as cl_context_properties, 0];
    for kind in [CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR] {
        judge(
            "clCreateContextFromType",
            attempt!(rig.clCreateContextFromType(platform.as_ptr(), kind, None, null_mut())),
        )?;
    }
    judge("clCreateBuffer", attempt!(rig.clCreateBuffer(rig.context, CL_MEM_READ_WRITE, 0, null_mut())))?;
    judge("clCreateBuffer", attempt!(rig.clCreateBuffer(rig.context, CL_MEM_COPY_HOST_PTR, BYTES, null_mut())))?;
    let (parent, beyond) = (rig.blank_buffer()?, [0, 2 * BYTES]);
    judge(
        "clCreateSubBuffer",
        attempt!(rig.clCreateSubBuffer(
            parent,
            CL_MEM_READ_WRITE,
            CL_BUFFER_CREATE_TYPE_REGION,
            beyond.as_ptr().cast()
        )),
    )?;
    judge("clCreateProgramWithSource", attempt!(rig.clCreateProgramWithSource(rig.context, 0, null_mut(), null())))?;
    let unbuilt = rig.unbuilt_bump()?;
    judge("clCreateKernel", attempt!(rig.clCreateKernel(unbuilt, c"bump".as_ptr())))
}

fn distinct_handles(rig: &Rig) -> Outcome {
    let mut alive = HashSet::new();
    for _ in 0..8 {
        let made = [
            ("buffer", rig.blank_buffer()?),
            ("user event", rig.gate()?),
            ("queue", rig.new_queue()?),
            ("program", rig.unbuilt_bump()?),
        ];
        for (kind, handle) in made {
            ensure!(alive.insert((kind, handle)), "a new {kind} got the handle of one that was not released");
        }
    }
    Ok(())
}

/// A loader answers for a NULL first argument, so only later ones say anything about the driver.
fn null_handles(rig: &Rig) -> Outcome {
    let (buffer, host, no_event) = (rig.buffer(0)?, host_ints(0), [null_mut()]);
    let read = raw!(rig.clEnqueueReadBuffer(rig.queue, null_mut(), CL_TRUE, 0, BYTES, host, 0, null(), null_mut()));
    ensure!(read == CL_INVALID_MEM_OBJECT, "reading a NULL buffer returned {read}, not CL_INVALID_MEM_OBJECT");
    let copy = raw!(rig.clEnqueueCopyBuffer(rig.queue, buffer, null_mut(), 0, 0, BYTES, 0, null(), null_mut()));
    ensure!(copy == CL_INVALID_MEM_OBJECT, "copying to a NULL buffer returned {copy}, not CL_INVALID_MEM_OBJECT");
    let launch =
        raw!(rig.clEnqueueNDRangeKernel(rig.queue, null_mut(), 1, null(), &COUNT, null(), 0, null(), null_mut()));
    ensure!(launch == CL_INVALID_KERNEL, "launching a NULL kernel returned {launch}, not CL_INVALID_KERNEL");
    let wait =
        raw!(rig.clEnqueueReadBuffer(rig.queue, buffer, CL_TRUE, 0, BYTES, host, 1, no_event.as_ptr(), null_mut()));
    ensure!(
        wait == CL_INVALID_EVENT_WAIT_LIST,
        "a NULL event in a wait list returned {wait}, not CL_INVALID_EVENT_WAIT_LIST"
    );
    Ok(())
}

type Change = unsafe extern "C" fn(Handle) -> cl_int;
type Query = unsafe extern "C" fn(Handle, cl_uint, usize, Handle, *mut usize) -> cl_int;

/// An object with its functions, looked up beforehand so that threads do not queue up in the dynamic linker.
struct Counted {
    kind: &'static str,
    handle: usize,
    changes: [Change; 2],
    query: Query,
    name: cl_uint,
}

macro_rules! counted {
    ($rig:ident, $kind:literal, $handle:expr, $retain:ident, $release:ident, $query:ident, $name:ident) => {{
        let found = find!($rig.api, $retain).zip(find!($rig.api, $release)).zip(find!($rig.api, $query));
        let ((retain, release), query) = found.ok_or_else(|| lacks(stringify!($retain)))?;
        Counted { kind: $kind, handle: $handle as usize, changes: [retain, release], query, name: $name }
    }};
}

impl Counted {
    fn one_of_each(rig: &Rig, buffer: Handle) -> Outcome<Vec<Counted>> {
        let event = rig.gate()?;
        rig.open(&[event])?;
        let mut objects = vec![
            counted!(
                rig,
                "buffer",
                buffer,
                clRetainMemObject,
                clReleaseMemObject,
                clGetMemObjectInfo,
                CL_MEM_REFERENCE_COUNT
            ),
            counted!(
                rig,
                "context",
                rig.context,
                clRetainContext,
                clReleaseContext,
                clGetContextInfo,
                CL_CONTEXT_REFERENCE_COUNT
            ),
            counted!(
                rig,
                "queue",
                rig.queue,
                clRetainCommandQueue,
                clReleaseCommandQueue,
                clGetCommandQueueInfo,
                CL_QUEUE_REFERENCE_COUNT
            ),
            counted!(rig, "event", event, clRetainEvent, clReleaseEvent, clGetEventInfo, CL_EVENT_REFERENCE_COUNT),
            counted!(
                rig,
                "program",
                rig.unbuilt_bump()?,
                clRetainProgram,
                clReleaseProgram,
                clGetProgramInfo,
                CL_PROGRAM_REFERENCE_COUNT
            ),
        ];
        if rig.offers(CL_DEVICE_IMAGE_SUPPORT)? {
            objects.push(counted!(
                rig,
                "sampler",
                rig.sampler()?,
                clRetainSampler,
                clReleaseSampler,
                clGetSamplerInfo,
                CL_SAMPLER_REFERENCE_COUNT
            ));
        }
        Ok(objects)
    }

    fn change(&self, retains: u32, releases: u32) -> Outcome {
        for (change, times, verb) in [(self.changes[0], retains, "a retain"), (self.changes[1], releases, "a release")]
        {
            // SAFETY: the probe owns the object. `raw!` would make the threads take turns.
            (0..times).try_for_each(|_| succeeded(verb, unsafe { change(self.handle as Handle) }))?;
        }
        Ok(())
    }

    fn has_at_least(&self, owned: cl_uint) -> Outcome {
        #[allow(non_snake_case)]
        let (clGetInfo, mut count) = (self.query, 0 as cl_uint);
        ok!(clGetInfo(self.handle as Handle, self.name, size_of::<cl_uint>(), (&raw mut count).cast(), null_mut()));
        ensure!(count >= owned, "the {} has {owned} references and reports {count}", self.kind);
        Ok(())
    }
}

fn counts(rig: &Rig) -> Outcome {
    for object in Counted::one_of_each(rig, rig.blank_buffer()?)? {
        for (retains, releases, owned) in [(0, 0, 1), (20, 0, 21), (0, 10, 11), (0, 10, 1)] {
            object.change(retains, releases)?;
            object.has_at_least(owned)?;
        }
    }
    Ok(())
}

/// Runs `work` on several threads that start together, and adds up what they return.
fn together(work: impl Fn() -> Outcome<u32> + Sync) -> Outcome<u32> {
    let start = Barrier::new(THREADS as usize);
    let work = || {
        start.wait();
        work()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).sum()
    })
}

/// Retains come first and alone, so that a race shows as a wrong count before it can show as a crash.
fn concurrent_counts(rig: &Rig) -> Outcome {
    const BATCH: u32 = 100;
    /// Threads that share a core take turns far less often, so this many show that they really ran at once.
    const TURNS: u32 = 10_000;
    let longest = Duration::from_millis(if std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
        1500
    } else {
        100
    });
    let buffer = rig.blank_buffer()?;
    let destruction = rig.watch_memory(buffer)?;
    let objects = Counted::one_of_each(rig, buffer)?;
    let mut retained = Vec::new();
    for object in &objects {
        last_call::note(&format!("one of many retains of the {}", object.kind));
        let (batches, turns, start) = (AtomicU32::new(0), AtomicU32::new(0), Instant::now());
        let retains = together(|| {
            let (mut done, mut expected) = (0, 0);
            while done == 0 || turns.load(Relaxed) < TURNS && start.elapsed() < longest {
                object.change(BATCH, 0)?;
                let batch = batches.fetch_add(1, Relaxed);
                turns.fetch_add((batch != expected).into(), Relaxed);
                (done, expected) = (done + BATCH, batch + 1);
            }
            Ok(done)
        })?;
        object.has_at_least(1 + retains)?;
        retained.push(retains);
    }
    // A queue's release is a flush, which takes too long for so many.
    for (object, retains) in objects.iter().zip(retained).filter(|(object, _)| object.kind != "queue") {
        last_call::note(&format!("one of many retains and releases of the {}", object.kind));
        together(|| (0..100 * BATCH).try_for_each(|_| object.change(1, 1)).map(|()| 0))?;
        together(|| object.change(0, retains / THREADS).map(|()| 0))?;
        object.has_at_least(1)?;
    }
    ensure!(destruction.stays_silent(), "the buffer was destroyed with one reference left");
    rig.release_memory(buffer)?;
    ensure!(destruction.fires(), "the buffer was not destroyed after its last release");
    Ok(())
}

fn root_device(rig: &Rig) -> Outcome {
    rig.need_version(1, 2)?;
    let check = |after: &str| {
        let count = query!(rig.clGetDeviceInfo(rig.device, CL_DEVICE_REFERENCE_COUNT) as cl_uint);
        ensure!(count == 1, "the count is {count} after {after}");
        Ok(())
    };
    check("creating a context")?;
    ok!(rig.clRetainDevice(rig.device));
    check("a retain")?;
    ok!(rig.clReleaseDevice(rig.device));
    check("a release")
}

fn listed_sub_device(rig: &Rig) -> Outcome {
    let part = rig.sub_devices()?[0];
    let listed = query!(rig.clGetContextInfo(rig.context_on(part)?, CL_CONTEXT_DEVICES) as usize) as Handle;
    ensure!(listed == part, "it gave {}", if listed == rig.device { "the root device" } else { "an unknown handle" });
    Ok(())
}

fn parents(rig: &Rig) -> Outcome {
    macro_rules! agrees {
        ($query:ident, $object:expr, $name:ident, $parent:expr) => {
            let (answer, parent) = (query!(rig.$query($object, $name) as usize), $parent as usize);
            ensure!(answer == parent, "{} is {answer:#x}, not {parent:#x}", stringify!($name));
        };
    }
    let buffer = rig.blank_buffer()?;
    let (part, event, gate, program) =
        (rig.sub_buffer(buffer)?, rig.write(buffer, 1, &[])?, rig.gate()?, rig.unbuilt_bump()?);
    rig.finish()?;
    agrees!(clGetContextInfo, rig.context, CL_CONTEXT_DEVICES, rig.device);
    agrees!(clGetCommandQueueInfo, rig.queue, CL_QUEUE_CONTEXT, rig.context);
    agrees!(clGetCommandQueueInfo, rig.queue, CL_QUEUE_DEVICE, rig.device);
    agrees!(clGetMemObjectInfo, buffer, CL_MEM_CONTEXT, rig.context);
    agrees!(clGetMemObjectInfo, buffer, CL_MEM_ASSOCIATED_MEMOBJECT, 0);
    agrees!(clGetMemObjectInfo, part, CL_MEM_ASSOCIATED_MEMOBJECT, buffer);
    agrees!(clGetEventInfo, event, CL_EVENT_CONTEXT, rig.context);
    agrees!(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, rig.queue);
    agrees!(clGetEventInfo, gate, CL_EVENT_COMMAND_QUEUE, 0);
    agrees!(clGetProgramInfo, program, CL_PROGRAM_CONTEXT, rig.context);
    if rig.offers(CL_DEVICE_COMPILER_AVAILABLE)? {
        let (program, kernel) = rig.bump()?;
        agrees!(clGetKernelInfo, kernel, CL_KERNEL_PROGRAM, program);
        agrees!(clGetKernelInfo, kernel, CL_KERNEL_CONTEXT, rig.context);
    }
    Ok(())
}

fn clone(rig: &Rig) -> Outcome {
    rig.need_version(2, 1)?;
    let ((_, original), first, second) = (rig.bump()?, rig.buffer(0)?, rig.buffer(0)?);
    rig.bind(original, 0, first)?;
    let clone = new!(rig.clCloneKernel(original));
    rig.bind(original, 0, second)?;
    ok!(rig.clReleaseKernel(original));
    rig.launch(clone, &[])?;
    rig.verify(first, 1, "the clone did not use the argument that it was cloned with")
}

fn default_queue(rig: &Rig) -> Outcome {
    rig.need(rig.has_version(2, 0) && rig.offers(CL_DEVICE_MAX_ON_DEVICE_QUEUES)?, "device queues")?;
    let flags = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT;
    let properties = [CL_QUEUE_PROPERTIES.into(), flags, 0];
    let first = new!(rig.clCreateCommandQueueWithProperties(rig.context, rig.device, properties.as_ptr()));
    let second = new!(rig.clCreateCommandQueueWithProperties(rig.context, rig.device, properties.as_ptr()));
    ensure!(first == second, "the second call returned another queue");
    for owned in [2, 1] {
        let count = query!(rig.clGetCommandQueueInfo(first, CL_QUEUE_REFERENCE_COUNT) as cl_uint);
        ensure!(count >= owned, "the queue reports {count} references when the application owns {owned}");
        ok!(rig.clReleaseCommandQueue(first));
    }
    Ok(())
}

fn rebuild(rig: &Rig) -> Outcome {
    let (program, _kernel) = rig.bump()?;
    let status = raw!(rig.clBuildProgram(program, 1, &rig.device, c"".as_ptr(), None, null_mut()));
    ensure!(status == CL_INVALID_OPERATION, "clBuildProgram returned {status}");
    Ok(())
}
