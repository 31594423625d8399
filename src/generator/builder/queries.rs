//! Queries with one right answer, and calls with one right error.

use super::enqueue::flag;
use super::prelude::*;

#[derive(Clone, Copy)]
enum Refusal {
    EmptyBuffer,
    ReadPastTheEnd,
    NullBuffer,
    SecondStatus,
    BuildUnderKernel,
    /// These two succeed, but must not do what they usually do.
    RootDeviceCount,
    SecondDefaultQueue,
}

impl Builder<'_> {
    fn check_answer(&mut self, answer: Value, relation: Relation, right: impl Into<Value>) {
        let Value::Info(function, _, name, _) = &answer else { return };
        let Value::Constant(name, _) = **name else { return };
        let (section, seen) = (function.name, format!("{name} gave a wrong answer"));
        self.note(name);
        self.check(answer.is(relation, right), Symptom::WrongAnswer, section, seen);
    }

    pub(super) fn query(&mut self, step: &Step) -> Option<()> {
        let id = self.target(step)?;
        let object = self.model.objects[id].clone();
        let (function, count, context) = match object.kind {
            Kind::Context => (cl!(clGetContextInfo), constant!(CL_CONTEXT_REFERENCE_COUNT), None),
            Kind::Device => (cl!(clGetDeviceInfo), constant!(CL_DEVICE_REFERENCE_COUNT), None),
            Kind::Queue => {
                (cl!(clGetCommandQueueInfo), constant!(CL_QUEUE_REFERENCE_COUNT), Some(constant!(CL_QUEUE_CONTEXT)))
            }
            Kind::Sampler => {
                (cl!(clGetSamplerInfo), constant!(CL_SAMPLER_REFERENCE_COUNT), Some(constant!(CL_SAMPLER_CONTEXT)))
            }
            Kind::Program => {
                (cl!(clGetProgramInfo), constant!(CL_PROGRAM_REFERENCE_COUNT), Some(constant!(CL_PROGRAM_CONTEXT)))
            }
            Kind::Kernel => {
                (cl!(clGetKernelInfo), constant!(CL_KERNEL_REFERENCE_COUNT), Some(constant!(CL_KERNEL_CONTEXT)))
            }
            Kind::Event => {
                (cl!(clGetEventInfo), constant!(CL_EVENT_REFERENCE_COUNT), Some(constant!(CL_EVENT_CONTEXT)))
            }
            Kind::Svm | Kind::Usm | Kind::CommandBuffer => return None,
            _ => (cl!(clGetMemObjectInfo), constant!(CL_MEM_REFERENCE_COUNT), Some(constant!(CL_MEM_CONTEXT))),
        };
        let ask = |name: Value, c_type| Value::Info(function, object.variable, name.into(), c_type);
        match step.part % 4 {
            0 => self.query_parent(id, |name| ask(name, "void *"))?,
            1 => self.check_answer(ask(context?, "void *"), Equal, self.live_context()?),
            2 => self.check_answer(ask(count, "cl_uint"), Above, object.references as usize - 1),
            _ if self.model.objects[self.model.commands[object.command?].queue].is_profiled => self.query_times(id)?,
            _ => {
                let right = self.model.commands[object.command?].command_type.clone()?;
                self.check_answer(ask(constant!(CL_EVENT_COMMAND_TYPE), "cl_uint"), Equal, right);
            }
        }
        Some(())
    }

    fn query_parent(&mut self, id: ObjectId, ask: impl Fn(Value) -> Value) -> Option<()> {
        let object = self.model.objects[id].clone();
        let (name, parent) = match object.kind {
            Kind::Context if self.sub_devices.len() < 2 => {
                (constant!(CL_CONTEXT_DEVICES), self.sub_devices.first().copied())
            }
            Kind::Device => (constant!(CL_DEVICE_PARENT_DEVICE), None),
            Kind::Queue => (constant!(CL_QUEUE_DEVICE), object.parent),
            Kind::Kernel => (constant!(CL_KERNEL_PROGRAM), object.parent),
            Kind::SubBuffer => (constant!(CL_MEM_ASSOCIATED_MEMOBJECT), object.parent),
            Kind::Event => (constant!(CL_EVENT_COMMAND_QUEUE), Some(self.model.commands[object.command?].queue)),
            _ => return None,
        };
        parent
            .is_none_or(|parent| self.model.owns(parent))
            .then(|| self.check_answer(ask(name), Equal, self.device_of(parent)))
    }

    fn query_times(&mut self, event: ObjectId) -> Option<()> {
        let command = self.model.objects[event].command?;
        self.complete(command);
        let handle = self.handle(event);
        let times = [
            constant!(CL_PROFILING_COMMAND_QUEUED),
            constant!(CL_PROFILING_COMMAND_SUBMIT),
            constant!(CL_PROFILING_COMMAND_START),
            constant!(CL_PROFILING_COMMAND_END),
        ];
        let times = times.map(|name| Value::Info(cl!(clGetEventProfilingInfo), handle, name.into(), "cl_ulong"));
        self.note("profiling-times");
        for pair in times.windows(2) {
            let seen = format!("the times of a {} are not in order", self.model.commands[command].name);
            self.check(
                pair[0].clone().is(AtMost, pair[1].clone()),
                Symptom::WrongAnswer,
                "clGetEventProfilingInfo",
                seen,
            );
        }
        Some(())
    }

    fn refuse(&mut self, word: &'static str, function: Function, arguments: Vec<Value>, error: Value) {
        let Value::Constant(name, _) = error else { return };
        let code = self.variable("cl_int", "code");
        self.note(word);
        self.emit(Statement::Call(function, arguments, Returns::Code(code)));
        let seen = format!("{} did not return {name}", function.name);
        self.check(Value::from(code).is(Equal, error), Symptom::NotRefused, function.name, seen);
    }

    pub(super) fn refused_call(&mut self, step: &Step) -> Option<()> {
        use Refusal::*;
        let all = [
            EmptyBuffer,
            ReadPastTheEnd,
            NullBuffer,
            SecondStatus,
            BuildUnderKernel,
            RootDeviceCount,
            SecondDefaultQueue,
        ];
        match step.choose(&all) {
            EmptyBuffer => {
                let arguments = values![self.live_context()?, constant!(CL_MEM_READ_WRITE), 0, Null, Null];
                let handle = self.variable("cl_mem", "refused");
                self.note("empty-buffer");
                self.emit(Statement::Call(cl!(clCreateBuffer), arguments, Returns::Handle(handle)));
                let seen = "clCreateBuffer returned a handle for 0 bytes";
                self.check(Value::from(handle).is(Equal, Null), Symptom::NotRefused, "clCreateBuffer", seen);
            }
            ReadPastTheEnd => {
                let buffer = self.memory_in(step.memory).filter(|&memory| self.kind(memory).is_buffer())?;
                let queue = self.draft(&Step { waits: [0; 2], ..*step }, "read", &[buffer], &[])?.queue;
                let (host, event) = (self.host_memory(0), self.variable("cl_event", "refused"));
                let (queue, buffer) = (self.handle(queue), self.handle(buffer));
                let arguments = values![queue, buffer, flag(false), BYTES, BYTES, host, 0, Null, Address(event)];
                self.refuse("read-past-the-end", cl!(clEnqueueReadBuffer), arguments, constant!(CL_INVALID_VALUE));
                let seen = "an enqueue that failed returned an event";
                self.check(Value::from(event).is(Equal, Null), Symptom::NotRefused, "Event Objects", seen);
            }
            NullBuffer => {
                let (queue, host) = (self.queue_in(step.queue)?, self.host_memory(0));
                let arguments = values![self.handle(queue), Null, flag(false), 0, BYTES, host, 0, Null, Null];
                self.refuse("null-buffer", cl!(clEnqueueReadBuffer), arguments, constant!(CL_INVALID_MEM_OBJECT));
            }
            SecondStatus => {
                let event = self.new_user_event(0)?;
                self.set_user_event(event);
                let arguments = values![self.handle(event), constant!(CL_COMPLETE)];
                self.refuse("second-status", cl!(clSetUserEventStatus), arguments, constant!(CL_INVALID_OPERATION));
            }
            BuildUnderKernel => {
                let kernel = self.kernel("bump")?;
                let program = self.model.objects[kernel].parent.filter(|&program| self.model.owns(program))?;
                let arguments = values![self.handle(program), 0, Null, Null, Null, Null];
                self.refuse("build-under-kernel", cl!(clBuildProgram), arguments, constant!(CL_INVALID_OPERATION));
            }
            RootDeviceCount => {
                self.need(Feature::OpenCl12)?;
                self.make_releases_legal();
                self.call(cl!(clRetainDevice), values![DEVICE]);
                let count =
                    Value::Info(cl!(clGetDeviceInfo), DEVICE, constant!(CL_DEVICE_REFERENCE_COUNT).into(), "cl_uint");
                self.check_answer(count, Equal, 1);
                self.call(cl!(clReleaseDevice), values![DEVICE]);
            }
            SecondDefaultQueue => self.default_queue_twice()?,
        }
        Some(())
    }

    fn default_queue_twice(&mut self) -> Option<()> {
        let context = self.live_context().filter(|_| self.sub_devices.is_empty())?;
        self.need(Feature::DeviceQueues)?;
        self.make_releases_legal();
        self.note("default-device-queue");
        let flags = constant!(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT);
        let properties = Array("cl_queue_properties", values![constant!(CL_QUEUE_PROPERTIES), flags, 0]);
        let (function, arguments) = (cl!(clCreateCommandQueueWithProperties), values![context, DEVICE, properties]);
        let queues = [(); 2].map(|()| self.variable("cl_command_queue", "on_device"));
        for queue in queues {
            self.emit(Statement::Call(function, arguments.clone(), Returns::Created(queue)));
        }
        let seen = "asking again for the default device queue gave another queue";
        self.check(Value::from(queues[0]).is(Equal, queues[1]), Symptom::WrongAnswer, function.name, seen);
        queues.into_iter().for_each(|queue| self.call(cl!(clReleaseCommandQueue), values![queue]));
        Some(())
    }
}
