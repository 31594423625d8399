//! Recording commands in a command buffer.

use super::{Context, Graph};
use crate::graph::checks::Op;
use crate::graph::store::{Access, Handle, Launch, Recording, Region, Slot, WorkItems};
use crate::graph::timeline::Work;
use crate::rules::Kind;

impl Graph {
    /// The queues that a command buffer runs on unless it is given others.
    pub fn recorded_queues(&self, op: &mut Op, command_buffer: Handle) -> Vec<Handle> {
        let queues = self.with_object(command_buffer, op, |context, _, slot| {
            let held = context.store[slot].recording()?.holds.iter().map(|&held| &context.store[held]);
            Some(held.take_while(|held| held.kind == Kind::Queue).map(|queue| queue.handle).collect())
        });
        queues.flatten().unwrap_or_default()
    }

    /// Before the driver records `work`.
    pub fn vet_recording(&self, op: &mut Op, command_buffer: Handle, work: &Work) {
        self.with_object(command_buffer, op, |context, op, _| {
            let store = &context.shadow.store;
            let kernel = work
                .objects()
                .filter_map(|handle| store.find_alive(handle))
                .find(|&slot| store[slot].kind == Kind::Kernel);
            context.checks.before_command(&context.shadow, op, work, None, kernel);
            context.note_launch(op, kernel);
        });
    }

    /// After the driver recorded `work`, and returned the mutable `command` or 0.
    pub fn record(&self, op: &mut Op, command_buffer: Handle, work: &Work, command: Handle) {
        self.with_object(command_buffer, op, |context, op, own| {
            let store = &mut context.store;
            let mut recording = std::mem::take(store[own].recording_mut()?);
            let objects: Vec<_> = work.objects().filter_map(|handle| store.find_alive(handle)).collect();
            for slot in objects.into_iter().filter(|&slot| slot != own) {
                store[slot].children += 1;
                recording.holds.push(slot);
                let Some(mut arguments) = store[slot].kernel().map(|kernel| kernel.arguments.clone()) else { continue };
                for binding in arguments.bindings_mut() {
                    binding.is_reported |= store.resolve(binding.object).is_none_or(|slot| !store[slot].is_owned());
                }
                if command != 0 {
                    recording.mutable_commands.insert(command, recording.launches.len());
                }
                // An update can give a mutable command any other work-items.
                let items = if command == 0 { work.items } else { WorkItems::default() };
                recording.launches.push(Launch { kernel: slot, arguments, items });
            }
            for &Access { memory, region, mode } in work.accesses.iter().flatten() {
                recording.accesses.extend(store.find_alive(memory).map(|memory| Access { memory, region, mode }));
            }
            for slot in work.all_pointers().filter_map(|pointer| store.live_allocation_at(pointer.address)) {
                recording.allocations.push((store.id_of(slot), store[slot].kind, op.site));
            }
            // For a recorded read of an image we have only a bound on the host memory.
            if !work.accesses.iter().flatten().any(|access| matches!(access.region, Region::Pixels { .. })) {
                recording.pointers.extend(work.pointer_accesses());
            }
            recording.host_writes.extend(work.host_writes());
            store[own].recording_mut().map(|place| *place = recording)
        });
    }

    /// A remapped command buffer has new handles for its mutable commands.
    pub fn rename_commands(&self, op: &mut Op, command_buffer: Handle, old: &[Handle], new: &[Handle]) {
        self.with_object(command_buffer, op, |context, _, slot| {
            if let Some(Recording { mutable_commands, .. }) = context.store[slot].recording_mut() {
                let renamed = old.iter().zip(new).filter_map(|(old, &new)| Some((new, *mutable_commands.get(old)?)));
                *mutable_commands = renamed.collect();
            }
        });
    }
}

impl Context {
    /// A copy of `source` for other queues, if that is a command buffer, and else an empty recording.
    pub(super) fn start_recording(&mut self, queues: &[Handle], source: Option<Slot>) -> Recording {
        let store = &mut self.store;
        let mut recording = source.and_then(|source| store[source].recording()).cloned().unwrap_or_default();
        recording.holds.retain(|&held| store[held].kind != Kind::Queue);
        recording.holds.splice(..0, queues.iter().filter_map(|&queue| store.find_alive(queue)));
        for &held in &recording.holds {
            store[held].children += 1;
        }
        recording
    }
}
