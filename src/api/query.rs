//! The `clGet*Info` calls whose answers matter: counts, borrowed handles and an event's status.

use super::call::Call;
use super::types::{Ptr, Words};
use crate::graph::{Class, Handle, Proof, Purpose};
use opencl_sys as cl;

#[derive(Clone, Copy)]
enum Answer {
    Count,
    /// The object that the queried one was made from.
    Parent(Class),
    Borrowed(Class),
    Status,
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
        | cl::CL_SEMAPHORE_REFERENCE_COUNT_KHR => Answer::Count,
        cl::CL_QUEUE_CONTEXT
        | cl::CL_MEM_CONTEXT
        | cl::CL_SAMPLER_CONTEXT
        | cl::CL_PROGRAM_CONTEXT
        | cl::CL_KERNEL_CONTEXT
        | cl::CL_EVENT_CONTEXT
        | cl::CL_COMMAND_BUFFER_CONTEXT_KHR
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
        _ => return None,
    })
}

/// The core API's names lie close together, so that a table answers for them. Others take the long way.
#[inline(always)]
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

impl Call<'_> {
    pub fn query(&mut self) {
        match answer_to(self.trailing(3)).filter(|_| self.trailing::<usize>(1) != 0) {
            Some(answer) => self.query_for(answer),
            None => _ = self.plain(),
        }
    }

    #[inline(never)]
    fn query_for(&mut self, answer: Answer) {
        let (handle, value): (Handle, Words) = (self.argument(0), self.trailing(1));
        match answer {
            Answer::Count => self.query_count(handle, value.cast()),
            Answer::Status if self.plain() => self.learn_status(handle, value.cast().get().unwrap_or(cl::CL_QUEUED)),
            Answer::Status => {}
            Answer::Borrowed(class) => _ = self.query_handles(class),
            Answer::Parent(class) => {
                if let &[parent] = self.query_handles(class) {
                    self.graph(|graph, op| graph.check_parent(op, handle, class, parent));
                }
            }
        }
    }

    fn query_count(&mut self, handle: Handle, count: Ptr<u32>) {
        self.take_stack();
        let before = self.admit(Purpose::Use).then(|| self.graph(|graph, op| graph.before_count(op, handle)));
        if let (true, Some(before), Some(count)) = (self.forward(), before.flatten(), count.get()) {
            self.graph(|graph, op| graph.counted(op, handle, before, count, true));
        }
    }

    fn query_handles<'call>(&mut self, class: Class) -> &'call [Handle] {
        let (capacity, list, size): (usize, Words, Words) = (self.trailing(2), self.trailing(1), self.trailing(0));
        let mut own_size = capacity;
        if size.is_null() {
            self.words[self.words.len() - 1] = (&raw mut own_size) as u64;
        }
        let handles = if self.plain() {
            list.slice(size.get().unwrap_or(own_size).min(capacity) / size_of::<Handle>())
        } else {
            &[]
        };
        self.borrow(handles, class);
        handles
    }

    fn learn_status(&mut self, event: Handle, status: i32) {
        if status <= cl::CL_COMPLETE {
            self.graph(|graph, op| graph.event_ended(op, event, if status < 0 { Proof::None } else { Proof::Signal }));
        } else if self.graph(|graph, op| graph.was_waited_for(op, event)) {
            // Asked again, as another thread's wait may have returned only after the query.
            self.audit_ended(event);
        }
    }
}
