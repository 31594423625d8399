//! What a probe works with: a context and a queue on one device, and short ways to make and check things.

use super::library::{Api, Handle};
use super::watch::Watch;
use super::worker::{Channel, Message};
use opencl_sys::*;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

pub const COUNT: usize = 256;
pub const BYTES: usize = COUNT * size_of::<cl_int>();
pub const IMAGE_SIDE: usize = 16;

const SOURCE: &CStr = c"kernel void bump(global int *v) { v[get_global_id(0)] += 1; }";

/// Why a probe ended without a pass.
pub enum Stop {
    Fail(String),
    /// The driver does not offer what the probe tests.
    Skip(String),
    /// A preparation that has nothing to do with lifetimes failed.
    Unusable(String),
}

pub type Outcome<T = ()> = Result<T, Stop>;

pub fn lacks(what: &str) -> Stop {
    Stop::Skip(format!("needs {what}"))
}

pub fn succeeded(call: &str, status: cl_int) -> Outcome {
    ensure!(status == CL_SUCCESS, "{} returned {status}", call.rsplit('.').next().unwrap_or(call).trim());
    Ok(())
}

fn preparing<T>(channel: &Channel, step: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    channel.send(&Message::Preparing(true));
    let outcome = step();
    channel.send(&Message::Preparing(false));
    outcome.map_err(|stop| match stop {
        Stop::Fail(why) => Stop::Unusable(why),
        other => other,
    })
}

/// Host memory that outlives every command, whatever the driver does.
pub fn host_ints(value: cl_int) -> *mut c_void {
    vec![value; COUNT].leak().as_mut_ptr().cast()
}

/// Whether all of `host_ints` equal `value`.
pub fn host_holds(host: *mut c_void, value: cl_int) -> bool {
    // SAFETY: the memory is never freed. The reads are volatile, as a driver writes it.
    (0..COUNT).all(|index| unsafe { host.cast::<cl_int>().add(index).read_volatile() } == value)
}

pub fn overwrite(host: *mut c_void, value: cl_int) {
    // SAFETY: as in `host_holds`.
    (0..COUNT).for_each(|index| unsafe { host.cast::<cl_int>().add(index).write_volatile(value) });
}

pub struct Rig<'a> {
    pub api: Api,
    pub device: Handle,
    pub context: Handle,
    pub queue: Handle,
    version: (u32, u32),
    channel: &'a Channel,
}

// SAFETY: OpenCL's functions may be called from any thread, apart from those that set kernel arguments.
unsafe impl Sync for Rig<'_> {}

pub fn version_in(text: &str) -> (u32, u32) {
    let numbers = text.split(' ').nth(1).and_then(|version| version.split_once('.'));
    numbers.and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?))).unwrap_or((1, 0))
}

impl Rig<'_> {
    pub fn new(api: Api, device: Handle, channel: &Channel) -> Outcome<Rig<'_>> {
        preparing(channel, || {
            let mut rig = Rig { api, device, context: null_mut(), queue: null_mut(), version: (1, 0), channel };
            let of_platform = version_in(&query_text!(rig.clGetPlatformInfo(api.platform, CL_PLATFORM_VERSION)));
            rig.version = of_platform.min(version_in(&query_text!(rig.clGetDeviceInfo(device, CL_DEVICE_VERSION))));
            ensure!(rig.version >= (1, 1), "callbacks and user events need OpenCL 1.1");
            rig.context = rig.context_on(device)?;
            rig.queue = rig.new_queue()?;
            Ok(rig)
        })
    }

    /// Another context and queue.
    pub fn on(&self, device: Handle) -> Outcome<Rig<'_>> {
        Rig::new(self.api, device, self.channel)
    }

    /// Runs a step that must work before the probe can say anything about lifetimes.
    pub fn preparing<T>(&self, step: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        preparing(self.channel, step)
    }

    pub fn has_version(&self, major: u32, minor: u32) -> bool {
        self.version >= (major, minor)
    }

    pub fn need_version(&self, major: u32, minor: u32) -> Outcome {
        self.need(self.has_version(major, minor), &format!("OpenCL {major}.{minor}"))
    }

    pub fn need(&self, present: bool, what: &str) -> Outcome {
        if present { Ok(()) } else { Err(lacks(what)) }
    }

    /// Whether a numeric property is known and not 0.
    pub fn offers(&self, name: cl_device_info) -> Outcome<bool> {
        let mut value = 0u64;
        let status =
            raw!(self.clGetDeviceInfo(self.device, name, size_of::<u64>(), (&raw mut value).cast(), null_mut()));
        Ok(status == CL_SUCCESS && value != 0)
    }

    pub fn need_extension(&self, name: &str) -> Outcome {
        let offered = query_text!(self.clGetDeviceInfo(self.device, CL_DEVICE_EXTENSIONS));
        self.need(self.has_version(1, 2) && offered.split(' ').any(|extension| extension == name), name)
    }

    pub fn extension<F: Copy>(&self, name: &str) -> Outcome<F> {
        self.api.extension(name).ok_or_else(|| lacks(name))
    }

    /// Says that the probe is about to release an object while a user event holds a command back.
    pub fn leave_the_specification(&self) {
        self.channel.send(&Message::LeftSpecification);
    }

    pub fn context_on(&self, device: Handle) -> Outcome<Handle> {
        let properties = [CL_CONTEXT_PLATFORM, self.api.platform as cl_context_properties, 0];
        Ok(new!(self.clCreateContext(properties.as_ptr(), 1, &device, None, null_mut())))
    }

    pub fn new_queue(&self) -> Outcome<Handle> {
        Ok(new!(self.clCreateCommandQueue(self.context, self.device, 0)))
    }

    /// `COUNT` ints that equal `value`.
    pub fn buffer(&self, value: cl_int) -> Outcome<Handle> {
        // The source stays, so that only the probe for it depends on the copy being made at once.
        Ok(new!(self.clCreateBuffer(self.context, CL_MEM_COPY_HOST_PTR | CL_MEM_READ_WRITE, BYTES, host_ints(value))))
    }

    pub fn blank_buffer(&self) -> Outcome<Handle> {
        Ok(new!(self.clCreateBuffer(self.context, CL_MEM_READ_WRITE, BYTES, null_mut())))
    }

    /// As large as its parent.
    pub fn sub_buffer(&self, parent: Handle) -> Outcome<Handle> {
        let region = [0, BYTES];
        Ok(new!(self.clCreateSubBuffer(
            parent,
            CL_MEM_READ_WRITE,
            CL_BUFFER_CREATE_TYPE_REGION,
            region.as_ptr().cast()
        )))
    }

    /// `COUNT` pixels of four bytes, which as an int equal `value`.
    pub fn image(&self, value: cl_int) -> Outcome<Handle> {
        self.need(self.offers(CL_DEVICE_IMAGE_SUPPORT)?, "images")?;
        let format = cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: CL_UNSIGNED_INT8 };
        let flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
        self.preparing(|| {
            Ok(new!(self.clCreateImage2D(
                self.context,
                flags,
                std::ptr::from_ref(&format).cast_mut(),
                IMAGE_SIDE,
                IMAGE_SIDE,
                0,
                host_ints(value)
            )))
        })
    }

    /// A 1D image with the pixels of `image`, whose storage is the buffer.
    pub fn image_on(&self, buffer: Handle) -> Outcome<Handle> {
        let format = cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: CL_UNSIGNED_INT8 };
        // SAFETY: it has only numbers and a pointer, and OpenCL wants zeros in those that do not apply.
        let zeros: cl_image_desc = unsafe { std::mem::zeroed() };
        let shape = cl_image_desc { image_type: CL_MEM_OBJECT_IMAGE1D_BUFFER, image_width: COUNT, buffer, ..zeros };
        Ok(new!(self.clCreateImage(self.context, CL_MEM_READ_WRITE, &format, &shape, null_mut())))
    }

    /// Each has one compute unit.
    pub fn sub_devices(&self) -> Outcome<Vec<Handle>> {
        self.need(self.has_version(1, 2) && self.offers(CL_DEVICE_PARTITION_MAX_SUB_DEVICES)?, "sub-devices")?;
        let (scheme, mut count) = ([CL_DEVICE_PARTITION_EQUALLY, 1, 0], 0);
        let status = raw!(self.clCreateSubDevices(self.device, scheme.as_ptr(), 0, null_mut(), &mut count));
        self.need(status == CL_SUCCESS && count > 0, "sub-devices")?;
        let mut parts = vec![null_mut(); count as usize];
        ok!(self.clCreateSubDevices(self.device, scheme.as_ptr(), count, parts.as_mut_ptr(), null_mut()));
        Ok(parts)
    }

    pub fn out_of_order_queue(&self) -> Outcome<Handle> {
        let offered = query!(self.clGetDeviceInfo(self.device, CL_DEVICE_QUEUE_ON_HOST_PROPERTIES) as cl_bitfield);
        self.need(offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0, "out-of-order queues")?;
        Ok(new!(self.clCreateCommandQueue(self.context, self.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)))
    }

    /// The same context with another queue.
    pub fn with_queue(&self, queue: Handle) -> Rig<'_> {
        Rig { queue, ..*self }
    }

    pub fn sampler(&self) -> Outcome<Handle> {
        Ok(new!(self.clCreateSampler(self.context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST)))
    }

    pub fn unbuilt(&self, source: &CStr) -> Outcome<Handle> {
        Ok(new!(self.clCreateProgramWithSource(self.context, 1, [source.as_ptr()].as_mut_ptr(), null())))
    }

    pub fn unbuilt_bump(&self) -> Outcome<Handle> {
        self.unbuilt(SOURCE)
    }

    pub fn need_compiler(&self) -> Outcome {
        self.need(self.offers(CL_DEVICE_COMPILER_AVAILABLE)?, "a compiler")
    }

    /// A program and its kernel.
    pub fn build(&self, source: &CStr, name: &CStr) -> Outcome<(Handle, Handle)> {
        self.need_compiler()?;
        self.preparing(|| {
            let program = self.unbuilt(source)?;
            let status = raw!(self.clBuildProgram(program, 1, &self.device, c"".as_ptr(), None, null_mut()));
            ensure!(
                status == CL_SUCCESS,
                "clBuildProgram returned {status}: {}",
                query_text!(self.clGetProgramBuildInfo(program, self.device, CL_PROGRAM_BUILD_LOG))
            );
            Ok((program, new!(self.clCreateKernel(program, name.as_ptr()))))
        })
    }

    /// A program, and its kernel that adds 1 to each int of a buffer.
    pub fn bump(&self) -> Outcome<(Handle, Handle)> {
        self.build(SOURCE, c"bump")
    }

    pub fn bind(&self, kernel: Handle, index: cl_uint, object: Handle) -> Outcome {
        ok!(self.clSetKernelArg(kernel, index, size_of::<Handle>(), (&raw const object).cast()));
        Ok(())
    }

    pub fn launch(&self, kernel: Handle, waits: &[Handle]) -> Outcome<Handle> {
        Ok(enqueue!(self.clEnqueueNDRangeKernel(self.queue, kernel, 1, null(), &COUNT, null(); waits)))
    }

    /// Does not block.
    pub fn write(&self, buffer: Handle, value: cl_int, waits: &[Handle]) -> Outcome<Handle> {
        Ok(enqueue!(self.clEnqueueWriteBuffer(self.queue, buffer, CL_FALSE, 0, BYTES, host_ints(value); waits)))
    }

    /// Finishes the queue, and fails with `otherwise` unless every int of the buffer equals `value`.
    pub fn verify(&self, buffer: Handle, value: cl_int, otherwise: &str) -> Outcome {
        let host = host_ints(!value);
        self.finish()?;
        ok!(self.clEnqueueReadBuffer(self.queue, buffer, CL_TRUE, 0, BYTES, host, 0, null(), null_mut()));
        ensure!(host_holds(host, value), "{otherwise}");
        Ok(())
    }

    pub fn finish(&self) -> Outcome {
        ok!(self.clFinish(self.queue));
        Ok(())
    }

    pub fn gate(&self) -> Outcome<Handle> {
        Ok(new!(self.clCreateUserEvent(self.context)))
    }

    pub fn open(&self, gates: &[Handle]) -> Outcome {
        for &gate in gates {
            ok!(self.clSetUserEventStatus(gate, CL_COMPLETE));
        }
        Ok(())
    }

    pub fn status(&self, event: Handle) -> Outcome<cl_int> {
        Ok(query!(self.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS) as cl_int))
    }

    pub fn release_event(&self, event: Handle) -> Outcome {
        ok!(self.clReleaseEvent(event));
        Ok(())
    }

    pub fn release_memory(&self, memory: Handle) -> Outcome {
        ok!(self.clReleaseMemObject(memory));
        Ok(())
    }

    pub fn watch_memory(&self, memory: Handle) -> Outcome<&'static Watch> {
        let watch = Watch::new();
        ok!(self.clSetMemObjectDestructorCallback(memory, Some(Watch::on_destruction), watch.tagged(0)));
        Ok(watch)
    }

    pub fn watch_context(&self) -> Outcome<&'static Watch> {
        self.need_version(3, 0)?;
        let watch = Watch::new();
        ok!(self.clSetContextDestructorCallback(self.context, Some(Watch::on_destruction), watch.tagged(0)));
        Ok(watch)
    }

    pub fn watch_event(&self, event: Handle, status: cl_int) -> Outcome<&'static Watch> {
        let watch = Watch::new();
        ok!(self.clSetEventCallback(event, status, Some(Watch::on_event), watch.tagged(0)));
        Ok(watch)
    }
}
