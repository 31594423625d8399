//! Kernels, their arguments and their launches.

use crate::driver::parent;
use crate::platform::WORK_GROUP_SIZE;
use crate::prelude::*;
use crate::source::{self, Signature, Value};
use std::sync::Arc;

#[derive(Clone)]
pub enum Argument {
    /// Not held, so it may be stale by the launch.
    Object(Handle, Kind),
    Shared(usize),
    Plain(Value),
}

#[derive(Clone)]
pub struct Kernel {
    program: Handle,
    pub signature: Arc<Signature>,
    pub arguments: Vec<Option<Argument>>,
    /// The clones that `shallow-clone` keeps in step with this kernel.
    clones: Vec<Handle>,
}

/// A kernel with the arguments and the range of one launch.
#[derive(Clone)]
pub struct Launch {
    pub handle: Handle,
    pub kernel: Kernel,
    first: usize,
    count: usize,
}

impl Driver {
    fn add_kernel(&mut self, program: Handle, signature: Signature) -> Handle {
        let kernel = Kernel {
            program,
            arguments: vec![None; signature.parameters.len()],
            signature: signature.into(),
            clones: Vec::new(),
        };
        self.add(Body::Kernel(kernel), self.objects[&program].context, &[program])
    }

    pub fn read_argument(
        &mut self,
        signature: &Signature,
        index: cl_uint,
        size: usize,
        value: Pointer,
    ) -> Outcome<Argument> {
        let parameter = signature.parameters.get(index as usize).ok_or(CL_INVALID_ARG_INDEX)?;
        require(size > 0, CL_INVALID_ARG_SIZE)?;
        if parameter.address == CL_KERNEL_ARG_ADDRESS_LOCAL {
            return require(value.is_null(), CL_INVALID_ARG_VALUE).map(|()| Argument::Plain(Value::Nothing));
        }
        let Some(kind) = parameter.kind() else {
            return Ok(Argument::Plain(Value::Scalar(value.span(size).or(Err(CL_INVALID_ARG_VALUE))?.read())));
        };
        require(size == size_of::<Handle>(), CL_INVALID_ARG_SIZE)?;
        match value.pointers(size).map_or(0, |handles| handles[0].address()) {
            0 if parameter.type_name.ends_with('*') => Ok(Argument::Plain(Value::Nothing)),
            handle if kind == Kind::Queue && self.queue(handle).is_err() => Err(CL_INVALID_DEVICE_QUEUE),
            handle => self.object(handle, kind).map(|_| Argument::Object(handle, kind)),
        }
    }

    fn bind(&mut self, handle: Handle, index: cl_uint, argument: Argument) -> Outcome {
        let kernel = self.kernel(handle)?;
        let replaced = kernel.arguments.get_mut(index as usize).ok_or(CL_INVALID_ARG_INDEX)?.replace(argument.clone());
        for clone in kernel.clones.clone() {
            self.bind(clone, index, argument.clone()).ok();
        }
        if let Argument::Object(object, _) = argument
            && (on(Switch::RetainsKernelArgs) || on(Switch::HoldsMemory))
        {
            self.hold(object);
            self.object(handle, Kind::Kernel)?.holds.push(object);
        }
        let holds = &mut self.object(handle, Kind::Kernel)?.holds;
        if let Some(Argument::Object(object, _)) = replaced
            && on(Switch::HoldsMemory)
            && let Some(place) = holds.iter().position(|&held| held == object)
        {
            holds.remove(place);
            self.let_go(object);
        }
        Ok(())
    }

    pub fn launch(
        &mut self,
        handle: Handle,
        dimensions: cl_uint,
        offsets: List<usize>,
        sizes: List<usize>,
    ) -> Outcome<Launch> {
        let kernel = self.kernel(handle)?.clone();
        require((1..=3).contains(&dimensions), CL_INVALID_WORK_DIMENSION)?;
        let first_of = |list: List<usize>| list.take(1).pop().unwrap_or(0);
        Ok(Launch { handle, kernel, first: first_of(offsets), count: first_of(sizes) })
    }

    /// Looks the arguments up. The command holds them and the kernel.
    pub fn launch_command(&mut self, launch: &Launch) -> Outcome<Command> {
        let mut uses = vec![launch.handle];
        let mut values = Vec::new();
        for argument in &launch.kernel.arguments {
            values.push(match *argument.as_ref().ok_or(CL_INVALID_KERNEL_ARGS)? {
                Argument::Plain(ref value) => value.clone(),
                Argument::Shared(address) => self.rest_of_allocation(address).map_or(Value::Nothing, Value::Memory),
                Argument::Object(handle, kind) => {
                    uses.push(handle);
                    match &self.object(handle, kind)?.body {
                        Body::Memory(memory) => Value::Memory(memory.span.clone()),
                        _ => Value::Nothing,
                    }
                }
            });
        }
        let (signature, first, count) = (launch.kernel.signature.clone(), launch.first, launch.count);
        let mut command = Command::new(CL_COMMAND_NDRANGE_KERNEL, &uses);
        command.duration = source::duration(&signature.name, &values);
        Ok(command.doing(move |_| source::run(&signature.name, &values, first, count)))
    }

    /// Runs a launch with whatever its arguments name now.
    pub fn run_launch(&mut self, launch: &Launch) {
        if let Ok(Command { work: Some(work), .. }) = self.launch_command(launch) {
            work(self);
        }
    }
}

pub extern "C" fn create_named(program: Handle, name: Text, error: Out<cl_int>) -> Handle {
    create(error, |driver| {
        let (kernels, name) = (driver.program(program)?.kernels()?, name.read().ok_or(CL_INVALID_VALUE)?);
        let signature = kernels.into_iter().find(|kernel| kernel.name == name).ok_or(CL_INVALID_KERNEL_NAME)?;
        Ok(driver.add_kernel(program, signature))
    })
}

pub extern "C" fn create_all(program: Handle, capacity: cl_uint, out: Room<Handle>, count: Out<cl_uint>) -> cl_int {
    status(|driver| {
        let kernels = driver.program(program)?.kernels()?;
        require(out.is_null() || capacity as usize >= kernels.len(), CL_INVALID_VALUE)?;
        set(count, kernels.len() as cl_uint);
        out.fill(capacity, kernels.into_iter().map(|signature| driver.add_kernel(program, signature)));
        Ok(())
    })
}

pub extern "C" fn clone(original: Handle, error: Out<cl_int>) -> Handle {
    create(error, |driver| {
        let kernel = Kernel { clones: Vec::new(), ..driver.kernel(original)?.clone() };
        let (context, program) = (driver.context_of(original, Kind::Kernel)?, kernel.program);
        let clone = driver.add(Body::Kernel(kernel), context, &[program]);
        if on(Switch::ShallowClone) {
            driver.kernel(original)?.clones.push(clone);
        }
        Ok(clone)
    })
}

pub extern "C" fn set_argument(kernel: Handle, index: cl_uint, size: usize, value: Pointer) -> cl_int {
    status(|driver| {
        let signature = driver.kernel(kernel)?.signature.clone();
        let argument = driver.read_argument(&signature, index, size, value)?;
        driver.bind(kernel, index, argument)
    })
}

/// For SVM and USM.
pub extern "C" fn set_pointer(kernel: Handle, index: cl_uint, address: usize) -> cl_int {
    status(|driver| driver.bind(kernel, index, Argument::Shared(address)))
}

pub extern "C" fn set_exec_info(kernel: Handle, name: cl_uint, _size: usize, _value: Pointer) -> cl_int {
    status(|driver| {
        driver.kernel(kernel)?;
        let usm = CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL..=CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL;
        require(
            name == CL_KERNEL_EXEC_INFO_SVM_PTRS
                || name == CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM
                || usm.contains(&name),
            CL_INVALID_VALUE,
        )
    })
}

pub extern "C" fn enqueue_range(
    queue: Handle,
    kernel: Handle,
    dimensions: cl_uint,
    offsets: List<usize>,
    sizes: List<usize>,
    _group: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        let launch = driver.launch(kernel, dimensions, offsets, sizes)?;
        let command = driver.launch_command(&launch)?;
        if !on(Switch::LateArguments) {
            return Ok(command);
        }
        Ok(command.doing(move |driver| {
            if let Ok(kernel) = driver.kernel(kernel).cloned() {
                driver.run_launch(&Launch { kernel, ..launch });
            }
        }))
    })
}

pub extern "C" fn enqueue_task(
    queue: Handle,
    handle: Handle,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        let kernel = driver.kernel(handle)?.clone();
        driver.launch_command(&Launch { handle, kernel, first: 0, count: 1 })
    })
}

pub extern "C" fn enqueue_native(
    queue: Handle,
    function: Option<extern "C" fn(usize)>,
    block: Pointer,
    size: usize,
    count: cl_uint,
    buffers: List<Handle>,
    places: List<usize>,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        let (function, copy, buffers) = (function.ok_or(CL_INVALID_VALUE)?, Span::zeroed(size)?, buffers.take(count));
        if size > 0 {
            copy.write(&block.span(size)?.read());
        }
        for (&buffer, place) in buffers.iter().zip(places.take(count)) {
            let address = driver.buffer(buffer)?.span.address().to_ne_bytes();
            copy.part(place.wrapping_sub(block.address()), address.len())?.write(&address);
        }
        let mut command = Command::new(CL_COMMAND_NATIVE_KERNEL, &buffers);
        command.on_host = Some(Box::new(move || function(if size > 0 { copy.address() } else { 0 })));
        Ok(command)
    })
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let kernel = driver.kernel(handle)?;
        Ok(match name {
            CL_KERNEL_FUNCTION_NAME => kernel.signature.name.as_str().into(),
            CL_KERNEL_NUM_ARGS => (kernel.arguments.len() as cl_uint).into(),
            CL_KERNEL_ATTRIBUTES => "".into(),
            CL_KERNEL_PROGRAM => parent(handle, kernel.program),
            CL_KERNEL_CONTEXT => parent(handle, driver.context_of(handle, Kind::Kernel)?),
            CL_KERNEL_REFERENCE_COUNT => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn argument_info(
    handle: Handle,
    index: cl_uint,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let parameter = driver.kernel(handle)?.signature.parameters.get(index as usize).ok_or(CL_INVALID_ARG_INDEX)?;
        require(!on(Switch::NoArgInfo), CL_KERNEL_ARG_INFO_NOT_AVAILABLE)?;
        Ok(match name {
            CL_KERNEL_ARG_ADDRESS_QUALIFIER => parameter.address.into(),
            CL_KERNEL_ARG_ACCESS_QUALIFIER => parameter.access.into(),
            CL_KERNEL_ARG_TYPE_NAME => parameter.type_name.as_str().into(),
            CL_KERNEL_ARG_TYPE_QUALIFIER => cl_bitfield::from(parameter.qualifiers).into(),
            CL_KERNEL_ARG_NAME => parameter.name.as_str().into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn work_group_info(
    handle: Handle,
    device: Handle,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        driver.kernel(handle)?;
        require(device == 0 || driver.device(device).is_ok(), CL_INVALID_DEVICE)?;
        Ok(match name {
            CL_KERNEL_WORK_GROUP_SIZE => WORK_GROUP_SIZE.into(),
            CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => 1usize.into(),
            CL_KERNEL_COMPILE_WORK_GROUP_SIZE => [0usize; 3][..].into(),
            CL_KERNEL_LOCAL_MEM_SIZE | CL_KERNEL_PRIVATE_MEM_SIZE => 0u64.into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}
