//! The `clGet*Info` calls whose answers matter: counts, borrowed handles and an event's status.

use crate::api::call::Call;
use crate::api::types::{Array, SizeOut, Word};
use crate::graph::{Class, Handle, Proof, Purpose};
use opencl_sys as cl;

#[derive(Clone, Copy)]
enum Answer {
    Count,
    /// The object that the queried one was made from.
    Parent(Class),
    Borrowed(Class),
    Status,
    DeviceAddresses,
    HostPointer,
    UsesSvm,
}

/// Query names are unique across the API.
const fn answer_to(name: u32) -> Option<Answer> {
    Some(match name {
        cl::CL_DEVICE_REFERENCE_COUNT
        | cl::CL_DEVICE_REFERENCE_COUNT_EXT
        | cl::CL_CONTEXT_REFERENCE_COUNT
        | cl::CL_QUEUE_REFERENCE_COUNT
        | cl::CL_MEM_REFERENCE_COUNT
        | cl::CL_SAMPLER_REFERENCE_COUNT
        | cl::CL_PROGRAM_REFERENCE_COUNT
        | cl::CL_KERNEL_REFERENCE_COUNT
        | cl::CL_EVENT_REFERENCE_COUNT
        | cl::CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR
        | cl::CL_ACCELERATOR_REFERENCE_COUNT_INTEL
        | cl::CL_SEMAPHORE_REFERENCE_COUNT_KHR => Answer::Count,
        cl::CL_QUEUE_CONTEXT
        | cl::CL_MEM_CONTEXT
        | cl::CL_SAMPLER_CONTEXT
        | cl::CL_PROGRAM_CONTEXT
        | cl::CL_KERNEL_CONTEXT
        | cl::CL_EVENT_CONTEXT
        | cl::CL_COMMAND_BUFFER_CONTEXT_KHR
        | cl::CL_ACCELERATOR_CONTEXT_INTEL
        | cl::CL_SEMAPHORE_CONTEXT_KHR => Answer::Parent(Class::Context),
        cl::CL_KERNEL_PROGRAM => Answer::Parent(Class::Program),
        cl::CL_MEM_ASSOCIATED_MEMOBJECT | cl::CL_IMAGE_BUFFER => Answer::Parent(Class::Memory),
        cl::CL_DEVICE_PLATFORM => Answer::Borrowed(Class::Platform),
        cl::CL_DEVICE_PARENT_DEVICE
        | cl::CL_DEVICE_PARENT_DEVICE_EXT
        | cl::CL_CONTEXT_DEVICES
        | cl::CL_QUEUE_DEVICE
        | cl::CL_PROGRAM_DEVICES
        | cl::CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR
        | cl::CL_DEVICES_FOR_GL_CONTEXT_KHR => Answer::Borrowed(Class::Device),
        cl::CL_QUEUE_DEVICE_DEFAULT | cl::CL_EVENT_COMMAND_QUEUE | cl::CL_COMMAND_BUFFER_QUEUES_KHR => {
            Answer::Borrowed(Class::Queue)
        }
        cl::CL_EVENT_COMMAND_EXECUTION_STATUS => Answer::Status,
        cl::CL_MEM_DEVICE_ADDRESS_EXT => Answer::DeviceAddresses,
        cl::CL_MEM_HOST_PTR => Answer::HostPointer,
        cl::CL_MEM_USES_SVM_POINTER => Answer::UsesSvm,
        _ => return None,
    })
}

/// Whether the answer certainly does not matter. The core API's names lie close together, so a table tells for them.
#[inline]
pub fn is_inert(name: u32) -> bool {
    const FIRST: u32 = 0x1000;
    static INERT: [bool; 0x300] = {
        let (mut inert, mut at) = ([false; 0x300], 0);
        while at < inert.len() {
            inert[at] = answer_to(FIRST + at as u32).is_none();
            at += 1;
        }
        inert
    };
    INERT.get(name.wrapping_sub(FIRST) as usize).is_some_and(|&inert| inert)
}

impl<'call> Call<'call> {
    /// # Safety
    /// The call ends in the four parameters of a query.
    pub unsafe fn query(&mut self) {
        let (handle, name, value) =
            (self.argument(0), self.argument(self.before_last(3)) as u32, self.argument(self.before_last(1)));
        // SAFETY: each answer is a list of the integers that it is read as.
        unsafe {
            match answer_to(name).filter(|_| value != 0) {
                None => _ = self.plain(),
                Some(Answer::Count) => {
                    self.take_stack();
                    let before = if self.admit(Purpose::Use) {
                        self.graph(|graph, op| graph.before_count(op, handle))
                    } else {
                        None
                    };
                    if let (&[count, ..], Some(before)) = (self.forward_query(), before) {
                        self.graph(|graph, op| graph.after_count(op, handle, before, count, true));
                    }
                }
                Some(Answer::Status) => {
                    if let &[status, ..] = self.ask() {
                        self.learn_status(handle, status);
                    }
                }
                Some(Answer::HostPointer) => {
                    if let (&[pointer], true) = (self.ask(), self.state.options.guard_host) {
                        (value as *mut usize).write_unaligned(self.storage_for_program(handle, pointer));
                    }
                }
                // Some drivers only know the start of an allocation, which the guard's padding moves.
                Some(Answer::UsesSvm) => {
                    if let (&[cl::CL_FALSE], true) = (self.ask::<u32>(), self.state.options.guard_host) {
                        let facts = self.graph(|graph, op| graph.memory_facts(op, handle));
                        (value as *mut u32).write_unaligned(facts.is_some_and(|facts| facts.is_on_svm).into());
                    }
                }
                Some(Answer::DeviceAddresses) => {
                    let addresses = self.ask();
                    self.graph(|graph, op| graph.learn_device_addresses(op, handle, addresses));
                }
                Some(answer @ (Answer::Borrowed(class) | Answer::Parent(class))) => {
                    let handles = self.ask();
                    self.borrow(handles, class);
                    if let (Answer::Parent(_), &[parent]) = (answer, handles) {
                        self.graph(|graph, op| graph.check_parent(op, handle, class, parent));
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for `forward_query`.
    unsafe fn ask<T: Word + 'call>(&mut self) -> &'call [T] {
        self.admit(Purpose::Use);
        // SAFETY: the caller's promise.
        unsafe { self.forward_query() }
    }

    /// Returns the answer, which is empty after an error.
    ///
    /// # Safety
    /// The call ends in the four parameters of a query whose answer is a list of `T`.
    unsafe fn forward_query<T: Word + 'call>(&mut self) -> &'call [T] {
        let (capacity, last) = (self.argument(self.before_last(2)), self.before_last(0));
        let mut own_size = capacity;
        // SAFETY: our variable takes the size in place of NULL, and the answer has as many bytes as that says.
        unsafe {
            let (answer, size): (Array<'call, T>, SizeOut) = (self.typed(last - 1), self.typed(last));
            if size.is_null() {
                self.replace(last, (&raw mut own_size) as u64);
            }
            let is_answered = self.forward();
            self.replace(last, size.word());
            if is_answered { answer.slice(size.get().unwrap_or(own_size).min(capacity) / size_of::<T>()) } else { &[] }
        }
    }

    fn learn_status(&mut self, event: Handle, status: i32) {
        if self.graph(|graph, op| graph.watches_polls(op, event)) {
            self.take_stack();
            self.graph(|graph, op| graph.polled(op, event, status <= cl::CL_COMPLETE));
        }
        if status == cl::CL_RUNNING {
            self.graph(|graph, op| graph.event_runs(op, event));
        }
        if self.state.options.audit_driver {
            self.audit_destructions(event);
        }
        if status <= cl::CL_COMPLETE {
            self.graph(|graph, op| {
                graph.event_ended(op, event, if status < 0 { Proof::Aborted } else { Proof::Notice })
            });
        } else if self.graph(|graph, op| graph.was_waited_for(op, event))
            && let Some(event) = self.if_owned(event, Class::Event)
        {
            // Asked again, as another thread's wait may have returned only after the query.
            self.audit_ended(event);
        }
    }
}
