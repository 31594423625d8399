//! The calls that record, update and replay command buffers.

use super::bind::{bind, exec_info, handle_sized};
use super::describe::command_buffer;
use crate::api::call::Call;
use crate::api::types::{Array, SizeOut, Words};
use crate::graph::{CommandId, Handle, Order, PointerType, Purpose, Target, Vetting, Work};

/// `CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR`, since version 0.9.2.
const DISPATCH_CONFIG: u32 = 0;

/// `cl_mutable_dispatch_arg_khr`, and `cl_mutable_dispatch_exec_info_khr` with a name for the index.
#[derive(Clone, Copy)]
#[repr(C)]
struct Setting<'call> {
    index: u32,
    size: usize,
    value: Words<'call>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct DispatchConfig<'call> {
    command: Handle,
    /// Of the arguments, the SVM arguments and the execution information.
    counts: [u32; 3],
    _work_dim: u32,
    lists: [Array<'call, Setting<'call>>; 3],
    _work_sizes: [usize; 3],
}

/// Before version 0.9.2 each structure began with its type and a link.
#[derive(Clone, Copy)]
#[repr(C)]
struct Chained<T> {
    _type: u32,
    _next: usize,
    content: T,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct BaseConfig<'call> {
    count: u32,
    list: Array<'call, Chained<DispatchConfig<'call>>>,
}

impl<'call> Call<'call> {
    /// # Safety
    /// The call ends in the result for a mutable command's handle.
    pub unsafe fn record(&mut self, details: impl for<'w> FnOnce(&'w mut Work<'call>) -> &'w mut Work<'call>) {
        let mut work = self.work();
        // SAFETY: the caller's promise.
        self.record_work(details(&mut work), unsafe { self.typed(self.before_last(0)) });
    }

    fn record_work(&mut self, work: &Work, mutable_handle: SizeOut) {
        self.take_stack();
        let command_buffer = self.argument(0);
        if self.admit(Purpose::Use) {
            self.graph(|graph, op| graph.vet_recording(op, command_buffer, work));
            if self.state.options.guard_host {
                self.guard_recording(work);
            }
        }
        if self.forward() {
            self.graph(|graph, op| graph.record(op, command_buffer, work, mutable_handle.get().unwrap_or(0)));
        }
    }

    /// It is a command of the first queue. Markers tie it into the order of the others.
    pub fn replay(&mut self, given: &[Handle], command_buffer: Handle) {
        let recorded = if given.is_empty() {
            self.graph(|graph, op| graph.recorded_queues(op, command_buffer))
        } else {
            Vec::new()
        };
        let (&queue, others) = given.split_first().or(recorded.split_first()).unwrap_or((&0, &[]));
        let before = self.mark(others, &[]);
        if let Some(ticket) = self.enqueue_work(&Work { queue, follows: &before, ..self.work() }, None) {
            self.mark(others, &[ticket.command]);
        }
    }

    fn mark(&mut self, queues: &[Handle], follows: &[CommandId]) -> Vec<CommandId> {
        let call = self.row().signature.name;
        let marker = |&queue| Work { call, queue, order: Order::Marker, follows, ..Work::default() };
        self.graph(|graph, op| {
            queues
                .iter()
                .filter_map(|queue| Some(graph.enqueue(op, &marker(queue), Vetting::Vetted).ok()??.command))
                .collect()
        })
    }

    /// # Safety
    /// `new_commands` takes as many handles as `commands` has.
    pub unsafe fn remap(&mut self, original: Handle, queues: &[Handle], commands: &[Handle], new_commands: Words) {
        self.create(command_buffer(Some(original), queues));
        let remapped = self.result as Handle;
        if remapped != 0 {
            // SAFETY: the caller's promise.
            let new_commands = unsafe { new_commands.slice(commands.len()) };
            self.graph(|graph, op| graph.rename_commands(op, remapped, commands, new_commands));
        }
    }

    /// # Safety
    /// Each of `configs` is NULL or a structure of its type.
    pub unsafe fn update(&mut self, types: &[u32], configs: &[Words]) {
        let dispatches = types.iter().zip(configs).filter(|&(&config_type, _)| config_type == DISPATCH_CONFIG);
        // SAFETY: the caller's promise.
        unsafe { self.update_dispatches(dispatches.filter_map(|(_, config)| config.read()).collect()) };
    }

    /// # Safety
    /// `base` is NULL or a `cl_mutable_base_config_khr`.
    pub unsafe fn update_from_base(&mut self, base: Words) {
        // SAFETY: the caller's promise.
        unsafe {
            let base = base.read::<Chained<BaseConfig>>();
            let list = base.map_or(&[][..], |base| base.content.list.slice(base.content.count));
            self.update_dispatches(list.iter().map(|config| config.content).collect());
        }
    }

    /// # Safety
    /// Each list and value in `configs` has the size that stands beside it.
    unsafe fn update_dispatches(&mut self, mut configs: Vec<DispatchConfig>) {
        self.take_stack();
        if !self.admit(Purpose::Use) {
            configs.clear();
        }
        let (command_buffer, mut changed, mut infos) = (self.argument(0), Vec::new(), Vec::new());
        for config in configs {
            let target = Target::recorded(command_buffer, config.command);
            // SAFETY: the caller's promise, here and below.
            let [arguments, pointers, settings] =
                [0, 1, 2].map(|list| unsafe { config.lists[list].slice(config.counts[list]) });
            for &Setting { index, size, value } in arguments {
                // SAFETY: as above.
                let Some(value) = (unsafe { handle_sized(size, value) }) else { continue };
                if self.graph(|graph, op| matches!(bind(graph, op, target, index, value, Vetting::Vetted), Ok(true))) {
                    changed.push((target, index));
                }
            }
            for &Setting { index, value, .. } in pointers {
                if self.graph(|graph, op| graph.bind_pointer(op, target, index, value.address(), PointerType::Svm)) {
                    changed.push((target, index));
                }
            }
            for &Setting { index: name, size, value } in settings {
                // SAFETY: as above.
                let Some(info) = (unsafe { exec_info(name, size, value) }) else { continue };
                self.graph(|graph, op| graph.vet_exec_info(op, target, &info));
                infos.push((target, info));
            }
        }
        if self.forward() {
            self.graph(|graph, op| infos.iter().for_each(|(target, info)| graph.set_exec_info(op, *target, info)));
        } else {
            self.graph(|graph, op| changed.into_iter().for_each(|(target, index)| graph.unbind(op, target, index)));
        }
    }
}
