//! The calls that allocate and free SVM and USM.

use super::call::Call;
use super::callbacks::Trigger;
use super::create::is_out_of_memory;
use super::driver;
use crate::graph::{Action, Class, Free, Handle, Purpose};
use crate::rules::Kind;
use opencl_sys as cl;

impl Call<'_> {
    pub fn allocate(&mut self, kind: Kind, size: usize, flags: u64) {
        self.take_stack();
        let accepted = self.plain();
        // clSVMAlloc gives no reason.
        if self.result == 0 && size != 0 && (accepted || is_out_of_memory(self.status)) && self.make_room() {
            self.call_driver();
        }
        let (context, start) = (self.argument(0), self.result as usize);
        if start != 0 {
            self.graph(|graph, op| {
                graph.allocate(op, context, kind, start..start + size, flags & cl::CL_MEM_SVM_ATOMICS != 0)
            });
        }
    }

    pub fn free(&mut self, kind: Kind, address: usize, blocks: bool) {
        self.take_stack();
        if blocks {
            self.may_block();
        }
        let context = self.argument(0);
        // Made later, a blocking free could wait for work that the program has yet to let run.
        let function = match blocks {
            true if self.owned(context, Class::Context).is_some() => driver::function(context, c"clMemFreeINTEL"),
            true => 0,
            false => self.target,
        };
        let free = Free { kind, context, address, function, blocks };
        let waited_for =
            (self.admit(Purpose::Use) && address != 0).then(|| self.graph(|graph, op| graph.free(op, free)));
        if let (true, Some(allocation)) = (self.forward(), waited_for.flatten()) {
            self.graph(|graph, op| graph.freed(op, allocation));
        }
    }

    pub fn enqueue_free(&mut self, pointers: &[usize]) {
        const CALLBACK: usize = 3;
        let mut work = self.work();
        work.action = Action::Free { pointers, by_callback: self.words[CALLBACK] != 0 };
        let ticket = self.prepare(&mut work);
        if let Some(ticket) = ticket {
            self.intercept(CALLBACK, work.queue, Trigger::Free(ticket));
        }
        self.submit(&work, ticket, &|_| None);
    }

    /// The driver would still know an allocation whose free is deferred.
    pub fn query_allocation(&mut self, context: Handle, address: usize) {
        if self.admit(Purpose::Use) && self.graph(|graph, op| graph.is_freed(op, context, address)) {
            self.drain(context);
        }
        self.forward();
    }
}
