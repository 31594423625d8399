//! Command buffers. One holds the queues, memory objects and kernels that its commands name, but not the
//! kernels' arguments, which are checked at each replay.

use super::enqueue::{Access, Footprint, Work};
use super::kernels::{Arguments, Kernel};
use super::object::{Detail, Id, NO_SLOT, Slot};
use super::{Graph, Handle, Op, Refusal, Tx, story};
use crate::rules::{Kind, Rule, SiteId};
use std::ops::Range;

#[derive(Clone, Default)]
pub struct Recording {
    /// The queues come first.
    pub holds: Vec<Slot>,
    launches: Vec<Launch>,
    accesses: Vec<Access<Slot>>,
    allocations: Vec<(Id, Kind, SiteId)>,
    host_writes: Vec<Range<usize>>,
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Slot,
    pub arguments: Arguments,
    /// The mutable command's handle, or 0.
    command: Handle,
}

impl Recording {
    pub(super) fn start(tx: &mut Tx, queues: &[Handle], original: Option<Slot>) -> Recording {
        let mut recording = original.and_then(|slot| tx.recording(slot).cloned()).unwrap_or_default();
        recording.holds.retain(|&held| tx.d[held].kind != Kind::Queue);
        recording.holds.splice(..0, queues.iter().filter_map(|&queue| tx.find_alive(queue)));
        recording.holds.iter().for_each(|&held| tx.d[held].children += 1);
        recording
    }
}

impl Graph {
    /// The queues that a command buffer runs on unless it is given others.
    pub fn recorded_queues(&self, op: &mut Op, command_buffer: Handle) -> Vec<Handle> {
        let queues = self.with_object(command_buffer, op, |tx, slot| {
            let held = tx.recording(slot)?.holds.iter().map(|&held| &tx.d[held]);
            Some(held.take_while(|held| held.kind == Kind::Queue).map(|queue| queue.handle).collect())
        });
        queues.flatten().unwrap_or_default()
    }

    /// Before the driver records `work`.
    pub fn vet_recording(&self, op: &mut Op, command_buffer: Handle, work: &Work) {
        self.with_object(command_buffer, op, |tx, _| {
            for &handle in &work.objects {
                let Some(slot) = tx.find_alive(handle) else { continue };
                if let Some(Detail::Kernel(Kernel { arguments, .. })) = tx.d[slot].detail.as_deref() {
                    let faulty = tx.gather_arguments(arguments, &mut Footprint::default());
                    tx.judge_arguments(slot, faulty, "recorded");
                }
            }
            work.pointers.iter().for_each(|&pointer| _ = tx.pointee(pointer, NO_SLOT));
        });
    }

    /// After the driver recorded `work`, and returned the mutable `command` or 0.
    pub fn record(&self, op: &mut Op, command_buffer: Handle, work: &Work, command: Handle) {
        self.with_object(command_buffer, op, |tx, own| {
            let Some(mut recording) = tx.recording_mut(own).map(std::mem::take) else { return };
            for slot in work.objects.iter().filter_map(|&handle| tx.find_alive(handle)).collect::<Vec<_>>() {
                if slot != own {
                    tx.d[slot].children += 1;
                    recording.holds.push(slot);
                }
                if let Some(Detail::Kernel(kernel)) = tx.d[slot].detail.as_deref() {
                    let mut arguments = kernel.arguments.clone();
                    arguments.mark_reported(|id| tx.d.resolve(id).is_none_or(|slot| tx.d[slot].refs == 0));
                    recording.launches.push(Launch { kernel: slot, arguments, command });
                }
            }
            for &Access { memory, region, writes } in &work.accesses {
                recording.accesses.extend(tx.find_alive(memory).map(|memory| Access { memory, region, writes }));
            }
            for slot in work.pointers.iter().filter_map(|pointer| tx.live_allocation_at(pointer.address)) {
                recording.allocations.push((tx.d.id_of(slot), tx.d[slot].kind, tx.op.site));
            }
            recording.host_writes.extend(work.target.clone());
            tx.d[own].detail = Some(Box::new(Detail::CommandBuffer(recording)));
        });
    }

    /// A remapped command buffer has new handles for its mutable commands.
    pub fn rename_commands(&self, op: &mut Op, command_buffer: Handle, old: &[Handle], new: &[Handle]) {
        self.with_object(command_buffer, op, |tx, slot| {
            for launch in tx.recording_mut(slot).into_iter().flat_map(|recording| &mut recording.launches) {
                launch.command =
                    old.iter().zip(new).find(|&(&old, _)| old == launch.command).map_or(0, |(_, &new)| new);
            }
        });
    }
}

impl Tx<'_> {
    fn recording(&self, slot: Slot) -> Option<&Recording> {
        if let Some(Detail::CommandBuffer(recording)) = self.d[slot].detail.as_deref() { Some(recording) } else { None }
    }

    fn recording_mut(&mut self, slot: Slot) -> Option<&mut Recording> {
        if let Some(Detail::CommandBuffer(recording)) = self.d[slot].detail.as_deref_mut() {
            Some(recording)
        } else {
            None
        }
    }

    pub(super) fn recorded_launch(&mut self, command_buffer: Slot, command: Handle) -> Option<&mut Launch> {
        self.recording_mut(command_buffer)?.launches.iter_mut().find(|launch| launch.command == command && command != 0)
    }

    pub(super) fn gather_replay(&mut self, command_buffer: Slot, print: &mut Footprint) {
        let Some(recording) = self.recording(command_buffer) else { return };
        let faulty: Vec<_> = recording
            .launches
            .iter()
            .map(|launch| (launch.kernel, self.gather_arguments(&launch.arguments, print)))
            .collect();
        for &access in &recording.accesses {
            self.gather(access.memory, print);
            self.gather_access(access, access.writes, print);
        }
        print.host.writes.extend(recording.host_writes.iter().cloned());
        for (id, kind, site) in recording.allocations.clone() {
            match self.d.resolve(id) {
                Some(slot) if self.d[slot].refs > 0 => self.gather(slot, print),
                freed => self.report_freed_in_recording(command_buffer, freed, kind, site),
            }
        }
        faulty.into_iter().for_each(|(kernel, faulty)| self.judge_arguments(kernel, faulty, "replayed"));
    }

    #[cold]
    fn report_freed_in_recording(&mut self, command_buffer: Slot, freed: Option<Slot>, kind: Kind, site: SiteId) {
        self.refuse(Refusal::Pointer);
        let message = format!("{} is replayed with a freed {}", self.title(command_buffer), kind.noun());
        let draft =
            self.finding(Rule::UseAfterFree, command_buffer, message, "replayed").edit(|finding| finding.kind = kind);
        match freed {
            Some(slot) => draft.story_with(slot, Some(story::step("recorded", site))),
            None => draft.step(story::step("the allocation, freed long ago, was recorded", site)),
        }
        .report();
    }
}
