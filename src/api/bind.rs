//! The calls that set a kernel's arguments.

use super::call::Call;
use super::driver;
use super::types::{Word, Words};
use crate::graph::{Class, ExecInfo, Handle, Purpose, Target};
use opencl_sys as cl;

const POINTER: usize = size_of::<usize>();

/// What a `clSetKernelExecInfo` call means for lifetimes.
pub fn exec_info<'call>(name: u32, size: usize, value: Words) -> Option<ExecInfo<'call>> {
    let switch = |switch| {
        let on = size >= size_of::<u32>() && value.cast::<u32>().get().is_some_and(|on| on != 0);
        ExecInfo::Indirect { switch, on }
    };
    Some(match name {
        cl::CL_KERNEL_EXEC_INFO_SVM_PTRS | cl::CL_KERNEL_EXEC_INFO_SVM_PTRS_ARM => {
            ExecInfo::Pointers(0, value.slice(size / POINTER))
        }
        cl::CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL => ExecInfo::Pointers(1, value.slice(size / POINTER)),
        cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM | cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM_ARM => switch(0),
        cl::CL_KERNEL_EXEC_INFO_SVM_INDIRECT_ACCESS_KHR => switch(1),
        cl::CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL => switch(2),
        cl::CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL => switch(3),
        cl::CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL => switch(4),
        _ => return None,
    })
}

/// A value of another size than a handle's neither is an object nor can replace one.
#[inline(always)]
pub fn is_scalar(size: usize, value: Words) -> bool {
    size != POINTER && !value.is_null()
}

impl Call<'_> {
    pub fn set_argument(&mut self, kernel: Handle, index: u32, size: usize, value: Words) {
        let target = Target::Kernel(kernel);
        let is_admitted = self.admit(Purpose::Use);
        let changed = is_admitted && self.bind(target, index, size, value);
        if !self.forward() && changed {
            self.unbind(target, index);
        }
    }

    pub fn bind(&mut self, target: Target, index: u32, size: usize, value: Words) -> bool {
        if is_scalar(size, value) {
            return false;
        }
        let (address, value) = (value.word() as Handle, value.get().unwrap_or(0));
        if value != 0 {
            self.take_stack();
        }
        let is_given = |&class: &Class| self.state.graph.surely_owns(address, class);
        if let Some(class) = [Class::Memory, Class::Sampler, Class::Queue].into_iter().find(is_given)
            && self.graph(|graph, op| graph.report_missing_ampersand(op, address, class))
        {
            return false;
        }
        self.graph(|graph, op| graph.bind(op, target, index, value, |kernel| driver::argument_type(kernel, index)))
    }

    #[cold]
    pub fn unbind(&mut self, target: Target, index: u32) {
        self.graph(|graph, op| graph.unbind(op, target, index));
    }

    pub fn set_pointer_argument(&mut self, kernel: Handle, index: u32, address: usize) {
        self.take_stack();
        let target = Target::Kernel(kernel);
        let changed =
            self.admit(Purpose::Use) && self.graph(|graph, op| graph.bind_pointer(op, target, index, address));
        if !self.forward() && changed {
            self.unbind(target, index);
        }
    }

    pub fn set_exec_info(&mut self, kernel: Handle, name: u32, size: usize, value: Words) {
        self.take_stack();
        let (target, info) = (Target::Kernel(kernel), exec_info(name, size, value));
        if let (true, Some(ExecInfo::Pointers(_, pointers))) = (self.admit(Purpose::Use), &info) {
            self.graph(|graph, op| graph.vet_pointers(op, target, pointers));
        }
        if self.forward() {
            self.graph(|graph, op| info.map(|info| graph.set_exec_info(op, target, info)));
        }
    }
}
