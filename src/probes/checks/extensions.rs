//! SVM, Intel's USM, command buffers and semaphores, where a device offers them.
#![allow(non_snake_case, reason = "messages name a function after the variable that holds it")]

use super::prelude::*;
use crate::probes::delay::Delay;
use std::ffi::c_void;

pub const PROBES: &[Probe] = &[
    obligation(
        "svm-free-waits",
        svm_free,
        "clEnqueueSVMFree",
        "the callback that frees runs once, after the earlier commands",
    ),
    obligation(
        "usm-blocking-free-waits",
        usm_free,
        "cl_intel_unified_shared_memory: clMemBlockingFreeINTEL",
        "the call returns only after the commands that use the memory have finished",
    ),
    obligation(
        "replay-outlives-command-buffer",
        released_command_buffer,
        "clReleaseCommandBufferKHR",
        "an enqueued command buffer runs although it is released",
    ),
    obligation(
        "commands-outlive-semaphore",
        released_semaphore,
        "clReleaseSemaphoreKHR",
        "a signal and a wait complete although their semaphore is released",
    ),
];

type Events = *const Handle;
type Release = unsafe extern "C" fn(Handle) -> cl_int;
type UsmAlloc = unsafe extern "C" fn(Handle, Handle, *const u64, usize, cl_uint, *mut cl_int) -> *mut c_void;
type UsmCopy =
    unsafe extern "C" fn(Handle, cl_bool, *mut c_void, *const c_void, usize, cl_uint, Events, *mut Handle) -> cl_int;
type UsmFree = unsafe extern "C" fn(Handle, *mut c_void) -> cl_int;
type CreateRecording = unsafe extern "C" fn(cl_uint, *const Handle, *const u64, *mut cl_int) -> Handle;
type Sizes = *const usize;
/// The one recording call whose signature is the same in all versions of the extension.
type RecordLaunch = unsafe extern "C" fn(
    Handle,
    Handle,
    *const u64,
    Handle,
    cl_uint,
    Sizes,
    Sizes,
    Sizes,
    cl_uint,
    *const cl_uint,
    *mut cl_uint,
    *mut Handle,
) -> cl_int;
type Replay = unsafe extern "C" fn(cl_uint, *mut Handle, Handle, cl_uint, Events, *mut Handle) -> cl_int;
type CreateSemaphore = unsafe extern "C" fn(Handle, *const u64, *mut cl_int) -> Handle;
type UseSemaphores =
    unsafe extern "C" fn(Handle, cl_uint, *const Handle, *const u64, cl_uint, Events, *mut Handle) -> cl_int;

impl Rig<'_> {
    pub(super) fn svm(&self) -> Outcome<*mut c_void> {
        self.need(self.has_version(2, 0) && self.offers(CL_DEVICE_SVM_CAPABILITIES)?, "SVM")?;
        let memory = raw!(self.clSVMAlloc(self.context, CL_MEM_READ_WRITE, BYTES, 0));
        ensure!(!memory.is_null(), "clSVMAlloc returned NULL");
        Ok(memory)
    }

    pub(super) fn usm(&self) -> Outcome<*mut c_void> {
        self.need_extension("cl_intel_unified_shared_memory")?;
        let clDeviceMemAllocINTEL: UsmAlloc = self.extension("clDeviceMemAllocINTEL")?;
        Ok(new!(clDeviceMemAllocINTEL(self.context, self.device, null(), BYTES, 0)))
    }

    pub(super) fn usm_copy(&self, to: *mut c_void, from: *const c_void, waits: &[Handle]) -> Outcome<Handle> {
        let clEnqueueMemcpyINTEL: UsmCopy = self.extension("clEnqueueMemcpyINTEL")?;
        Ok(enqueue!(clEnqueueMemcpyINTEL(self.queue, CL_FALSE, to, from, BYTES; waits)))
    }

    pub(super) fn usm_blocking_free(&self, memory: *mut c_void) -> Outcome {
        let clMemBlockingFreeINTEL: UsmFree = self.extension("clMemBlockingFreeINTEL")?;
        ok!(clMemBlockingFreeINTEL(self.context, memory));
        Ok(())
    }

    pub(super) fn need_command_buffers(&self) -> Outcome {
        self.need_extension("cl_khr_command_buffer")?;
        self.need(
            !self.offers(CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR)?,
            "command buffers on a plain queue",
        )
    }

    /// Records a launch and enqueues it. Returns the command buffer and the event.
    pub(super) fn replay(&self, kernel: Handle, waits: &[Handle]) -> Outcome<(Handle, Handle)> {
        let clCreateCommandBufferKHR: CreateRecording = self.extension("clCreateCommandBufferKHR")?;
        let clCommandNDRangeKernelKHR: RecordLaunch = self.extension("clCommandNDRangeKernelKHR")?;
        let clFinalizeCommandBufferKHR: Release = self.extension("clFinalizeCommandBufferKHR")?;
        let clEnqueueCommandBufferKHR: Replay = self.extension("clEnqueueCommandBufferKHR")?;
        let recording = new!(clCreateCommandBufferKHR(1, &self.queue, null()));
        ok!(clCommandNDRangeKernelKHR(
            recording,
            null_mut(),
            null(),
            kernel,
            1,
            null(),
            &COUNT,
            null(),
            0,
            null(),
            null_mut(),
            null_mut()
        ));
        ok!(clFinalizeCommandBufferKHR(recording));
        Ok((recording, enqueue!(clEnqueueCommandBufferKHR(0, null_mut(), recording; waits))))
    }

    pub(super) fn release_command_buffer(&self, recording: Handle) -> Outcome {
        let clReleaseCommandBufferKHR: Release = self.extension("clReleaseCommandBufferKHR")?;
        ok!(clReleaseCommandBufferKHR(recording));
        Ok(())
    }
}

unsafe extern "C" fn on_free(queue: Handle, _count: cl_uint, _pointers: *mut *mut c_void, data: *mut c_void) {
    // SAFETY: the data comes from `Watch::tagged`.
    unsafe { Watch::on_destruction(queue, data) }
}

fn svm_free(rig: &Rig) -> Outcome {
    let (memory, watch, gate) = (rig.svm()?, Watch::new(), rig.gate()?);
    let (host, pointers) = (host_ints(1), vec![memory].leak().as_mut_ptr());
    enqueue!(rig.clEnqueueSVMMemcpy(rig.queue, CL_FALSE, memory, host, BYTES; &[gate]));
    enqueue!(rig.clEnqueueSVMFree(rig.queue, 1, pointers, Some(on_free), watch.tagged(0); &[]));
    ensure!(watch.stays_silent(), "the callback ran while an earlier copy still waited to run");
    rig.open(&[gate])?;
    rig.finish()?;
    let calls = watch.outcome(1).len();
    ensure!(calls == 1, "the callback ran {calls} times");
    Ok(())
}

fn usm_free(rig: &Rig) -> Outcome {
    let (memory, host) = (rig.usm()?, host_ints(0));
    rig.usm_copy(memory, host_ints(1), &[])?;
    let copy = rig.usm_copy(host, memory, &[Delay::slow_kernel(rig)?.begin(rig)?.event])?;
    ok!(rig.clFlush(rig.queue));
    rig.usm_blocking_free(memory)?;
    ensure!(rig.status(copy)? <= CL_RUNNING, "the call returned while a copy from the memory still waited to run");
    rig.finish()?;
    ensure!(host_holds(host, 1), "the copy from the memory gave wrong data");
    Ok(())
}

fn released_command_buffer(rig: &Rig) -> Outcome {
    rig.need_command_buffers()?;
    let (_, kernel) = rig.bump()?;
    rig.with_each_delay(|delay| {
        let buffer = rig.buffer(0)?;
        rig.bind(kernel, 0, buffer)?;
        let hold = delay.begin(rig)?;
        rig.release_command_buffer(rig.replay(kernel, &[hold.event])?.0)?;
        hold.end(rig)?;
        rig.verify(buffer, 1, "the recorded launch gave wrong data")
    })
}

fn released_semaphore(rig: &Rig) -> Outcome {
    rig.need_extension("cl_khr_semaphore")?;
    let clCreateSemaphoreWithPropertiesKHR: CreateSemaphore = rig.extension("clCreateSemaphoreWithPropertiesKHR")?;
    let clEnqueueSignalSemaphoresKHR: UseSemaphores = rig.extension("clEnqueueSignalSemaphoresKHR")?;
    let clEnqueueWaitSemaphoresKHR: UseSemaphores = rig.extension("clEnqueueWaitSemaphoresKHR")?;
    let clReleaseSemaphoreKHR: Release = rig.extension("clReleaseSemaphoreKHR")?;
    let properties = [CL_SEMAPHORE_TYPE_KHR.into(), CL_SEMAPHORE_TYPE_BINARY_KHR.into(), 0u64];
    let semaphore = new!(clCreateSemaphoreWithPropertiesKHR(rig.context, properties.as_ptr()));
    // Both calls may block, so a user event that this thread would set later must not hold them back.
    let hold = Delay::slow_kernel(rig)?.begin(rig)?;
    enqueue!(clEnqueueSignalSemaphoresKHR(rig.queue, 1, &semaphore, null(); &[hold.event]));
    let wait = enqueue!(clEnqueueWaitSemaphoresKHR(rig.queue, 1, &semaphore, null(); &[]));
    ok!(clReleaseSemaphoreKHR(semaphore));
    ok!(rig.clFlush(rig.queue));
    hold.end(rig)?;
    ensure!(eventually(|| Ok(rig.status(wait)? == CL_COMPLETE))?, "the wait kept the status {}", rig.status(wait)?);
    Ok(())
}
