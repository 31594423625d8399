//! The calls that allocate and free SVM and USM.

use super::callbacks::Trigger;
use super::create::is_out_of_memory;
use crate::api::call::Call;
use crate::api::{dispatch, driver};
use crate::graph::{Action, Class, Free, Handle, IndirectAccess, Purpose, Sharing};
use crate::process::guard::allocation_for_driver;
use crate::rules::Kind;
use crate::sys::pages;
use opencl_sys as cl;
use std::ops::Range;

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
        let is_guarded = self.state.options.guard_host;
        let padded = (is_guarded && sharing == Sharing::CoarseGrained).then(|| self.allocate_padded(size)).flatten();
        if padded.is_none() {
            // clSVMAlloc gives no reason.
            self.forward_with_room(|call| {
                call.result == 0 && size != 0 && (call.status == cl::CL_SUCCESS || is_out_of_memory(call.status))
            });
        }
        let (context, start) = (self.argument(0), self.result as usize);
        let given = start..start.saturating_add(size);
        if start != 0 {
            self.graph(|graph, op| graph.allocate(op, context, given.clone(), reached_by, sharing));
            if is_guarded {
                self.guard_allocation(padded.unwrap_or(given.clone()), given);
            }
        }
    }

    /// Returns what the driver has allocated, of which the result is the first whole page.
    #[cold]
    fn allocate_padded(&mut self, size: usize) -> Option<Range<usize>> {
        let (at, padded) = self.padded_svm(size)?;
        // SAFETY: a size replaces a size.
        unsafe {
            self.replace(at, padded as u64);
            self.forward();
            self.replace(at, size as u64);
        }
        let start = Some(self.result as usize).filter(|&start| start != 0)?;
        self.result = pages::within(&(start..start + padded)).start as u64;
        Some(start..start + padded)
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
        let last = self.before_last(0);
        // SAFETY: every such call ends in the pointer, and this one names the same allocation.
        unsafe { self.replace(last, allocation_for_driver(free.address) as u64) };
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
        let for_driver: Vec<_> = pointers.iter().copied().map(allocation_for_driver).collect();
        if callback == 0 && for_driver != pointers {
            // SAFETY: a list of the same allocations replaces the list, and outlives the call.
            unsafe { self.replace(2, for_driver.as_ptr() as u64) };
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
