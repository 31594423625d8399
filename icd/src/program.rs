//! Programs. A binary, and intermediate language too, is the source text.

use crate::driver::{code, parent};
use crate::prelude::*;
use crate::source::{BUILT_IN_NAME, BUILT_IN_SOURCE, Signature, signatures};

pub struct Program {
    source: String,
    options: String,
    status: cl_build_status,
    binary_type: cl_uint,
}

impl Program {
    pub fn kernels(&self) -> Outcome<Vec<Signature>> {
        require(
            self.status == CL_BUILD_SUCCESS && self.binary_type == CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
            CL_INVALID_PROGRAM_EXECUTABLE,
        )?;
        Ok(signatures(&self.source))
    }

    fn translate(&mut self, options: Text, binary_type: cl_uint, failure: cl_int) -> Outcome {
        self.options = options.read().unwrap_or_default();
        let has = |wanted| self.options.split_whitespace().any(|option| option == wanted);
        let unresolved = binary_type == CL_PROGRAM_BINARY_TYPE_EXECUTABLE && self.source.contains("undefined_function");
        let fails = has("-fail") || unresolved || self.source.contains("#error");
        (self.status, self.binary_type) = match (fails, has("-create-library")) {
            (true, _) => (CL_BUILD_ERROR, CL_PROGRAM_BINARY_TYPE_NONE),
            (false, true) => (CL_BUILD_SUCCESS, CL_PROGRAM_BINARY_TYPE_LIBRARY),
            (false, false) => (CL_BUILD_SUCCESS, binary_type),
        };
        require(!fails, failure)
    }
}

impl Driver {
    fn add_program(&mut self, context: Handle, source: Outcome<String>) -> Outcome<Handle> {
        self.context(context)?;
        let program = Program {
            source: source?,
            options: String::new(),
            status: CL_BUILD_NONE,
            binary_type: CL_PROGRAM_BINARY_TYPE_NONE,
        };
        Ok(self.add(Body::Program(program), context, &[]))
    }

    fn check_devices(&mut self, context: Handle, count: cl_uint, devices: List<Handle>) -> Outcome {
        let known = &self.context(context)?.devices;
        require((count == 0) == devices.is_null(), CL_INVALID_VALUE)?;
        require(devices.take(count).iter().all(|device| known.contains(device)), CL_INVALID_DEVICE)
    }

    fn rebuildable(&mut self, handle: Handle, count: cl_uint, devices: List<Handle>) -> Outcome<&mut Program> {
        let program = self.object(handle, Kind::Program)?;
        let (context, kernels) = (program.context, program.holders);
        self.check_devices(context, count, devices)?;
        require(kernels == 0 || on(Switch::RebuildsUnderKernels), CL_INVALID_OPERATION)?;
        self.program(handle)
    }
}

/// Calls back inside the call, once a build has been attempted.
fn attempted(program: Handle, attempt: Outcome<Outcome>, notify: Notify, data: usize) -> cl_int {
    if let (Ok(_), Some(notify)) = (attempt, notify) {
        notify(program, data);
    }
    code(attempt.and_then(|outcome| outcome))
}

pub extern "C" fn from_source(
    context: Handle,
    count: cl_uint,
    strings: List<Text>,
    lengths: List<usize>,
    error: Out<cl_int>,
) -> Handle {
    let lengths = lengths.take(count).into_iter().chain(std::iter::repeat(0));
    let read = |(text, length): (Text, usize)| text.read_sized(length).ok_or(CL_INVALID_VALUE);
    let source = strings.non_empty(count).and_then(|strings| strings.into_iter().zip(lengths).map(read).collect());
    create(error, |driver| driver.add_program(context, source))
}

pub extern "C" fn from_binary(
    context: Handle,
    count: cl_uint,
    devices: List<Handle>,
    lengths: List<usize>,
    binaries: List<Text>,
    statuses: Room<cl_int>,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        driver.check_devices(context, count, devices)?;
        let source = binaries.non_empty(count)?[0].read_sized(lengths.non_empty(count)?[0]);
        statuses.fill(count, std::iter::repeat(CL_SUCCESS));
        driver.add_program(context, source.ok_or(CL_INVALID_VALUE))
    })
}

pub extern "C" fn from_il(context: Handle, il: Text, length: usize, error: Out<cl_int>) -> Handle {
    let source = (length > 0).then(|| il.read_sized(length)).flatten();
    create(error, |driver| driver.add_program(context, source.ok_or(CL_INVALID_VALUE)))
}

pub extern "C" fn from_built_in(
    context: Handle,
    count: cl_uint,
    devices: List<Handle>,
    names: Text,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        driver.check_devices(context, count, devices)?;
        require(names.read().as_deref() == Some(BUILT_IN_NAME), CL_INVALID_VALUE)?;
        let handle = driver.add_program(context, Ok(BUILT_IN_SOURCE.into()))?;
        let program = driver.program(handle)?;
        (program.status, program.binary_type) = (CL_BUILD_SUCCESS, CL_PROGRAM_BINARY_TYPE_EXECUTABLE);
        Ok(handle)
    })
}

pub extern "C" fn build(
    program: Handle,
    count: cl_uint,
    devices: List<Handle>,
    options: Text,
    notify: Notify,
    data: usize,
) -> cl_int {
    let attempt = with(|driver| {
        Ok(driver.rebuildable(program, count, devices)?.translate(
            options,
            CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
            CL_BUILD_PROGRAM_FAILURE,
        ))
    });
    attempted(program, attempt, notify, data)
}

pub extern "C" fn compile(
    program: Handle,
    count: cl_uint,
    devices: List<Handle>,
    options: Text,
    header_count: cl_uint,
    headers: List<Handle>,
    _names: usize,
    notify: Notify,
    data: usize,
) -> cl_int {
    let attempt = with(|driver| {
        headers.take(header_count).into_iter().try_for_each(|header| driver.program(header).map(drop))?;
        Ok(driver.rebuildable(program, count, devices)?.translate(
            options,
            CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
            CL_COMPILE_PROGRAM_FAILURE,
        ))
    });
    attempted(program, attempt, notify, data)
}

pub extern "C" fn link(
    context: Handle,
    count: cl_uint,
    devices: List<Handle>,
    options: Text,
    input_count: cl_uint,
    inputs: List<Handle>,
    notify: Notify,
    data: usize,
    error: Out<cl_int>,
) -> Handle {
    let mut program = 0;
    let attempt = with(|driver| {
        driver.check_devices(context, count, devices)?;
        let sources =
            inputs.non_empty(input_count)?.into_iter().map(|input| Ok(driver.program(input)?.source.clone() + "\n"));
        let source = sources.collect();
        program = driver.add_program(context, source)?;
        Ok(driver.program(program)?.translate(options, CL_PROGRAM_BINARY_TYPE_EXECUTABLE, CL_LINK_PROGRAM_FAILURE))
    });
    set(error, attempted(program, attempt, notify, data));
    program
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let context = driver.context_of(handle, Kind::Program)?;
        let devices = driver.context(context)?.devices.clone();
        let program = driver.program(handle)?;
        Ok(match name {
            CL_PROGRAM_CONTEXT => parent(handle, context),
            CL_PROGRAM_NUM_DEVICES => (devices.len() as cl_uint).into(),
            CL_PROGRAM_DEVICES => devices[..].into(),
            CL_PROGRAM_SOURCE => program.source.as_str().into(),
            CL_PROGRAM_BINARY_SIZES => vec![program.source.len(); devices.len()][..].into(),
            CL_PROGRAM_BINARIES => {
                let targets = value.pointers(size.min(size_of_val(&devices[..]))).unwrap_or_default();
                let rooms = targets.iter().filter_map(|target| target.span(program.source.len()).ok());
                rooms.for_each(|room| room.write(program.source.as_bytes()));
                // The answer is the caller's own array of pointers, unchanged.
                let mut addresses: Vec<_> = targets.into_iter().map(Pointer::address).collect();
                addresses.resize(devices.len(), 0);
                addresses[..].into()
            }
            CL_PROGRAM_NUM_KERNELS => program.kernels()?.len().into(),
            CL_PROGRAM_KERNEL_NAMES => {
                program.kernels()?.into_iter().map(|kernel| kernel.name).collect::<Vec<_>>().join(";").as_str().into()
            }
            CL_PROGRAM_REFERENCE_COUNT => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn build_info(
    handle: Handle,
    device: Handle,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        driver.program(handle)?;
        driver.device(device)?;
        let program = driver.program(handle)?;
        Ok(match name {
            CL_PROGRAM_BUILD_STATUS => program.status.into(),
            CL_PROGRAM_BUILD_OPTIONS => program.options.as_str().into(),
            CL_PROGRAM_BUILD_LOG if program.status == CL_BUILD_ERROR => {
                "failed as asked, by -fail, #error or undefined_function".into()
            }
            CL_PROGRAM_BUILD_LOG => "".into(),
            CL_PROGRAM_BINARY_TYPE => program.binary_type.into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}
