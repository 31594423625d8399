//! The calls that allocate and free SVM and USM.

use super::callbacks::Trigger;
use super::create::is_out_of_memory;
use crate::api::call::Call;
use crate::api::{dispatch, driver};
use crate::graph::{Action, Class, Free, Handle, IndirectAccess, Purpose, Sharing};
use crate::rules::Kind;
use opencl_sys as cl;

/// `fine_grained` and `atomics` are the bits of `flags` that say so.
fn sharing(flags: u64, fine_grained: u64, atomics: u64) -> Sharing {
    match (flags & atomics, flags & fine_grained) {
        (0, 0) => Sharing::CoarseGrained,
        (0, _) => Sharing::FineGrained,
        _ => Sharing::Atomics,
    }
}

impl<'call> Call<'call> {
    pub fn allocate(&mut self, size: usize, reached_by: IndirectAccess, sharing: Sharing) {
        self.take_stack();
        self.admit(Purpose::Use);
        // clSVMAlloc gives no reason.
        self.forward_with_room(|call| {
            call.result == 0 && size != 0 && (call.status == cl::CL_SUCCESS || is_out_of_memory(call.status))
        });
        let (context, start) = (self.argument(0), self.result as usize);
        if start != 0 {
            self.graph(|graph, op| graph.allocate(op, context, start..start.saturating_add(size), reached_by, sharing));
        }
    }

    pub fn allocate_svm(&mut self, size: usize, flags: u64) {
        self.allocate(
            size,
            IndirectAccess::SVM,
            sharing(flags, cl::CL_MEM_SVM_FINE_GRAIN_BUFFER, cl::CL_MEM_SVM_ATOMICS),
        );
    }

    pub fn allocate_svm_of_type(&mut self, context: Handle, size: usize, svm_type: u32) {
        let capabilities =
            self.if_owned(context, Class::Context).and_then(|context| driver::svm_capabilities(context, svm_type));
        let (fine_grained, atomics) =
            (cl::CL_SVM_CAPABILITY_CONCURRENT_ACCESS_KHR, cl::CL_SVM_CAPABILITY_CONCURRENT_ATOMIC_ACCESS_KHR);
        self.allocate(size, IndirectAccess::SVM, sharing(capabilities.unwrap_or(0), fine_grained, atomics));
    }

    /// # Safety
    /// The call takes the context and the address, and nothing else.
    pub unsafe fn free(&mut self, kind: Kind, context: Handle, address: usize) {
        self.free_as(Free { kind, context, address, function: self.target(), blocks: false });
    }

    pub fn free_blocking(&mut self, context: Handle, address: usize) {
        // Made later, a blocking free could wait for work that the program has yet to let run.
        let function =
            self.if_owned(context, Class::Context).map_or(0, |context| driver::function(context, c"clMemFreeINTEL"));
        self.free_as(Free { kind: Kind::Usm, context, address, function, blocks: true });
    }

    /// No property or flag is defined yet, so one that is given may mean anything, such as a wait.
    pub fn free_with_properties(&mut self, context: Handle, address: usize, has_options: bool) {
        let function = if has_options { 0 } else { dispatch::clSVMFree::ENTRY.first_target() };
        self.free_as(Free { kind: Kind::Svm, context, address, function, blocks: has_options });
    }

    fn free_as(&mut self, free: Free) {
        self.take_stack();
        if free.blocks {
            self.may_block();
        }
        let is_told = self.admit(Purpose::Use) && free.address != 0;
        let awaited = if is_told { self.graph(|graph, op| graph.free(op, free)) } else { None };
        if self.forward()
            && let Some(allocation) = awaited
        {
            self.graph(|graph, op| graph.after_blocking_free(op, allocation));
        }
    }

    /// # Safety
    /// These are the arguments of `clEnqueueSVMFree`.
    pub unsafe fn enqueue_free(&mut self, pointers: &'call [usize], callback: usize) {
        let mut work = self.work();
        let ticket = self.prepare(work.does(Action::Free { pointers, by_callback: callback != 0 }));
        if let Some(ticket) = ticket {
            // SAFETY: that is the position of the callback.
            unsafe { self.intercept(3, work.queue, Trigger::Free(ticket)) };
        }
        self.submit(&work, ticket, None);
    }

    /// The driver would still know an allocation whose free is deferred.
    pub fn query_allocation(&mut self, context: Handle, address: usize) {
        if self.admit(Purpose::Use) && self.graph(|graph, op| graph.is_freed(op, context, address)) {
            self.drain(context);
        }
        self.forward();
    }
}
