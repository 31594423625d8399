//! The calls that set a kernel's arguments.

use crate::api::call::{Call, Row};
use crate::api::driver::{self, Valid};
use crate::api::types::{Array, Word, Words};
use crate::graph::{
    ExecInfo, Graph, Handle, HandleSized, IndirectAccess, Op, PointerType, Purpose, Suspect, Target, Vetting,
};
use crate::process;
use opencl_sys as cl;
use std::hash::BuildHasher;

/// A value of another size than a handle's neither is an object nor can replace one.
#[inline]
fn is_scalar(size: usize, address: usize) -> bool {
    size != size_of::<Handle>() && address != 0
}

/// Whether setting such a value leaves the graph as it is.
#[inline]
pub fn is_inert(size: usize, address: usize) -> bool {
    is_scalar(size, address) && process::running().is_some_and(|state| !state.graph.follows_scalars())
}

/// # Safety
/// `value` is NULL or has `size` bytes.
#[inline]
pub unsafe fn handle_sized(size: usize, value: Words) -> Option<HandleSized> {
    if is_scalar(size, value.address()) {
        return None;
    }
    // SAFETY: it is NULL or has the size of a handle.
    Some(HandleSized { address: value.address(), content: unsafe { value.read() }.unwrap_or(0) })
}

/// What a `clSetKernelExecInfo` call means for lifetimes.
///
/// # Safety
/// `value` is NULL or has `size` bytes.
pub unsafe fn exec_info<'call>(name: u32, size: usize, value: Words<'call>) -> Option<ExecInfo<'call>> {
    // SAFETY: no more than `size` bytes are read.
    let pointers = |of_type| ExecInfo::Pointers(of_type, unsafe { value.slice(size / size_of::<usize>()) });
    // SAFETY: as above.
    let is_on = || size >= size_of::<u32>() && unsafe { value.read::<u32>() }.is_some_and(|is_on| is_on != 0);
    let indirect = |access| ExecInfo::Indirect { access, is_on: is_on() };
    Some(match name {
        cl::CL_KERNEL_EXEC_INFO_SVM_PTRS | cl::CL_KERNEL_EXEC_INFO_SVM_PTRS_ARM => pointers(PointerType::Svm),
        cl::CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL => pointers(PointerType::Usm),
        cl::CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT => pointers(PointerType::DeviceAddress),
        cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM | cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM_ARM => {
            indirect(IndirectAccess::SYSTEM)
        }
        cl::CL_KERNEL_EXEC_INFO_SVM_INDIRECT_ACCESS_KHR => indirect(IndirectAccess::SVM),
        cl::CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL => indirect(IndirectAccess::HOST_USM),
        cl::CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL => indirect(IndirectAccess::DEVICE_USM),
        cl::CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL => indirect(IndirectAccess::SHARED_USM),
        _ => return None,
    })
}

/// Returns whether there is anything to take back if the driver refuses.
#[inline(always)]
pub fn bind(
    graph: &Graph,
    op: &mut Op,
    target: Target,
    index: u32,
    value: HandleSized,
    vetting: Vetting,
) -> Result<bool, Suspect> {
    // SAFETY: the graph only asks about a kernel that is alive.
    let describe = move |kernel| driver::argument_type(unsafe { Valid::new(kernel) }, index);
    graph.bind(op, target, index, value, vetting, describe)
}

impl<R: Row> Call<'_, R> {
    /// # Safety
    /// `value` is NULL or has `size` bytes.
    pub unsafe fn set_argument(&mut self, kernel: Handle, index: u32, size: usize, value: Words) {
        // SAFETY: the caller's promise.
        let Some(value) = (unsafe { handle_sized(size, value) }) else {
            // SAFETY: as above.
            return unsafe { self.set_scalar(kernel, index, size, value) };
        };
        if value.content != 0 {
            self.take_stack();
        }
        let has_changed = self.graph_vetting(
            Purpose::Use,
            #[inline(always)]
            move |graph, op, vetting| bind(graph, op, Target::kernel(kernel), index, value, vetting),
        );
        if !self.forward() && has_changed {
            self.graph(move |graph, op| graph.unbind(op, Target::kernel(kernel), index));
        }
    }

    /// # Safety
    /// If the driver accepts it, `value` has `size` bytes.
    #[inline(never)]
    unsafe fn set_scalar(&mut self, kernel: Handle, index: u32, size: usize, value: Words) {
        if self.plain() && self.state.graph.follows_scalars() {
            self.take_stack();
            // SAFETY: the caller's promise.
            let bytes = unsafe { Array::<u8>::from_word(value.word()).slice(size) };
            let hash = rustc_hash::FxBuildHasher.hash_one(bytes) as usize;
            self.graph(|graph, op| graph.set_scalar(op, kernel, index, hash));
        }
    }
}

impl Call<'_> {
    pub fn set_pointer_argument(&mut self, kernel: Handle, index: u32, address: usize, of_type: PointerType) {
        self.take_stack();
        let target = Target::kernel(kernel);
        let has_changed =
            self.admit(Purpose::Use) && self.graph(|graph, op| graph.bind_pointer(op, target, index, address, of_type));
        if !self.forward() && has_changed {
            self.graph(|graph, op| graph.unbind(op, target, index));
        }
    }

    pub fn set_exec_info(&mut self, kernel: Handle, info: Option<ExecInfo>) {
        let Some(info) = info else {
            self.plain();
            return;
        };
        self.take_stack();
        if self.admit(Purpose::Use) {
            self.graph(|graph, op| graph.vet_exec_info(op, Target::kernel(kernel), &info));
        }
        if self.forward() {
            self.graph(|graph, op| graph.set_exec_info(op, Target::kernel(kernel), &info));
        }
    }
}
