//! The calls that record, update and replay command buffers.

use super::bind::exec_info;
use super::call::Call;
use super::create::command_buffer;
use super::types::{Ptr, Word, Words};
use crate::graph::{ExecInfo, Handle, Order, Purpose, Target, Work};

/// `CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR`, since version 0.9.2.
const DISPATCH_CONFIG: u32 = 0;

/// `cl_mutable_dispatch_arg_khr`, and `cl_mutable_dispatch_exec_info_khr` with a name for the index.
#[derive(Clone, Copy)]
#[repr(C)]
struct Setting {
    index: u32,
    size: usize,
    value: Words,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct DispatchConfig {
    command: Handle,
    /// Of the arguments, the SVM arguments and the execution information.
    counts: [u32; 3],
    _work_dim: u32,
    lists: [Ptr<Setting>; 3],
    _work_sizes: [usize; 3],
}

/// Before version 0.9.2 each structure began with its type and a link.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Chained<T> {
    _type: u32,
    _next: usize,
    content: T,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct BaseConfig {
    count: u32,
    list: Ptr<Chained<DispatchConfig>>,
}

impl Call<'_> {
    #[inline(always)]
    pub fn record<'call>(&mut self, describe: impl for<'w> FnOnce(&'w mut Work<'call>) -> &'w mut Work<'call>) {
        let mut work = self.work();
        self.record_work(describe(&mut work));
    }

    #[inline(never)]
    fn record_work(&mut self, work: &Work) {
        self.take_stack();
        let command_buffer = self.argument(0);
        if self.admit(Purpose::Use) {
            self.graph(|graph, op| graph.vet_recording(op, command_buffer, work));
        }
        if self.forward() {
            let command = self.trailing::<Words>(0).get().unwrap_or(0);
            self.graph(|graph, op| graph.record(op, command_buffer, work, command));
        }
    }

    pub fn replay(&mut self, given: &[Handle], command_buffer: Handle) {
        let recorded = if given.is_empty() {
            self.graph(|graph, op| graph.recorded_queues(op, command_buffer))
        } else {
            Vec::new()
        };
        let (&first, others) = given.split_first().or(recorded.split_first()).unwrap_or((&0, &[]));
        // It is a command of the first queue. Markers tie it into the order of the others.
        let mark = |call: &mut Self, follows| -> Vec<_> {
            let marker = |&queue| Work {
                call: call.entry.signature.name,
                queue,
                order: Order::Marker,
                follows,
                ..Work::default()
            };
            let markers: Vec<_> = others.iter().map(marker).collect();
            call.graph(|graph, op| markers.iter().filter_map(|marker| graph.enqueue(op, marker)).collect())
        };
        let before = mark(self, &[]);
        let ticket = self.enqueue_work(&mut Work { queue: first, follows: &before, ..self.work() });
        if ticket.is_some() {
            mark(self, ticket.as_slice());
        }
    }

    pub fn remap(&mut self, queues: &[Handle], commands: &[Handle], new_commands: Words) {
        self.create(command_buffer(queues, self.argument(0)));
        let remapped = self.result as Handle;
        if remapped != 0 {
            self.graph(|graph, op| graph.rename_commands(op, remapped, commands, new_commands.slice(commands.len())));
        }
    }

    pub fn update(&mut self, types: &[u32], configs: &[usize]) {
        let dispatches = types.iter().zip(configs).filter(|&(&config_type, _)| config_type == DISPATCH_CONFIG);
        self.update_dispatches(dispatches.filter_map(|(_, &config)| Ptr::from_word(config.word()).get()).collect());
    }

    pub fn update_from_base(&mut self, base: Ptr<Chained<BaseConfig>>) {
        let list = base.get().map_or(&[][..], |base| base.content.list.slice(base.content.count as usize));
        self.update_dispatches(list.iter().map(|config| config.content).collect());
    }

    fn update_dispatches(&mut self, configs: Vec<DispatchConfig>) {
        self.take_stack();
        let (command_buffer, mut changed, mut infos) = (self.argument(0), Vec::new(), Vec::new());
        for config in if self.admit(Purpose::Use) { &configs[..] } else { &[] } {
            let target = Target::Recorded { command_buffer, command: config.command };
            let [arguments, pointers, settings] =
                [0, 1, 2].map(|list| config.lists[list].slice(config.counts[list] as usize));
            for &Setting { index, size, value } in arguments {
                changed.extend(self.bind(target, index, size, value).then_some((target, index)));
            }
            for &Setting { index, value, .. } in pointers {
                let is_changed = self.graph(|graph, op| graph.bind_pointer(op, target, index, value.word() as usize));
                changed.extend(is_changed.then_some((target, index)));
            }
            for info in settings.iter().filter_map(|setting| exec_info(setting.index, setting.size, setting.value)) {
                if let ExecInfo::Pointers(_, pointers) = info {
                    self.graph(|graph, op| graph.vet_pointers(op, target, pointers));
                }
                infos.push((target, info));
            }
        }
        if self.forward() {
            self.graph(|graph, op| infos.into_iter().for_each(|(target, info)| graph.set_exec_info(op, target, info)));
        } else {
            changed.into_iter().for_each(|(target, index)| self.unbind(target, index));
        }
    }
}
