//! Setting an argument, and launching.

use super::{Step, Way};
use crate::api::bind::is_scalar;
use crate::api::enqueue::NO_EVENT;
use crate::api::types::{Ptr, Word, Words};
use crate::graph::{Caller, Class, Handle, Target, Ticket, Work};
use crate::process::thread::Thread;
use crate::rules::SiteId;
use opencl_sys as cl;

impl Way {
    #[inline(always)]
    pub fn set_argument(self, words: [u64; 4]) -> Option<u64> {
        if !is_scalar(words[2] as usize, Words::from_word(words[3])) {
            return self.bind(words);
        }
        self.state.graph.surely_owns(words[0] as Handle, Class::Kernel).then_some(())?;
        self.pass(&words)
    }

    #[inline(always)]
    fn bind(self, words: [u64; 4]) -> Option<u64> {
        let (kernel, index, address) = (words[0] as Handle, words[1] as u32, words[3] as Handle);
        let value = Words::from_word(words[3]).get()?;
        let passing = Thread::pass(&self.entry.call_name)?;
        let (state, thread) = (self.state, passing.thread);
        let caller = Caller { site: self.take_stack(&passing), thread: thread.id(), home: &thread.home };
        let is_bound = state.guarded(
            thread,
            #[inline(always)]
            || state.graph.quick_bind(caller, kernel, index, value),
        );
        if !is_bound && !state.guarded(thread, || state.graph.quick_number(caller.home, kernel, index, address, value))
        {
            return None;
        }
        let status = self.forward(&words);
        if status as i32 != cl::CL_SUCCESS && is_bound {
            self.step(thread, SiteId::NONE).graph(|graph, op| graph.unbind(op, Target::Kernel(kernel), index));
        }
        Some(status)
    }

    /// The arguments start with the queue and the kernel, and end with the events.
    #[inline(always)]
    pub fn launch<const N: usize>(self, mut words: [u64; N]) -> Option<u64> {
        let passing = Thread::pass(&self.entry.call_name)?;
        let (thread, queue, kernel) = (passing.thread, words[0] as Handle, words[1] as Handle);
        let waits = Ptr::<Handle>::from_word(words[N - 2]).slice(words[N - 3] as u32 as usize);
        let mut step = self.step(thread, self.take_stack(&passing));
        // Not the closure's result, whose copying would stall the processor.
        let mut ticket = None;
        self.state.guarded(
            thread,
            #[inline(always)]
            || ticket = self.state.graph.quick_launch(&mut step.op, &thread.home, queue, kernel, waits),
        );
        let ticket = ticket?;
        let (wanted, mut event) = (Ptr::<Handle>::from_word(words[N - 1]), NO_EVENT);
        if !wanted.is_null() {
            words[N - 1] = (&raw mut event) as u64;
        }
        let mut status = self.forward(&words);
        if status as i32 == cl::CL_MEM_OBJECT_ALLOCATION_FAILURE && step.make_room() {
            status = self.forward(&words);
        }
        if event == NO_EVENT {
            event = 0;
        } else {
            wanted.set(event);
        }
        if status as i32 == cl::CL_SUCCESS {
            step.graph(
                #[inline(always)]
                |graph, op| graph.enqueued(op, ticket, event, None, None),
            );
        } else {
            step.withdraw(ticket);
        }
        Some(status)
    }
}

impl Step {
    #[cold]
    fn withdraw(&mut self, ticket: Ticket) {
        self.graph(|graph, op| graph.withdraw(op, ticket, &Work::default(), false));
    }
}
