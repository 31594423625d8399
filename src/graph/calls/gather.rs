//! Finds what a new command holds, follows and touches: from the call, its kernel and its command buffer.

use super::{Suspect, Vetting};
use crate::graph::checks::{Later, Op, Shadow};
use crate::graph::store::{
    Access, Arguments, Class, ContextId, Flags, Handle, Mode, Object, Recording, Region, Slot, Value,
};
use crate::graph::timeline::{Action, Command, Work};
use crate::rules::Kind;

pub struct Gatherer<'a> {
    pub shadow: &'a Shadow,
    pub command: &'a mut Command,
    pub vetting: Vetting,
    /// Whether the footprint gets the accesses of kernels.
    pub wants_accesses: bool,
}

impl<'a> Gatherer<'a> {
    /// Returns the kernel or the command buffer that the command runs.
    #[inline(always)]
    pub fn gather(mut self, op: &mut Op, work: &Work) -> Result<Option<Slot>, Suspect> {
        let mut runs = None;
        for (handle, class) in work.named.iter().map_while(|&named| named) {
            let found = self.find(handle, class)?;
            runs = self.names(op, work, found).or(runs);
        }
        if !work.listed.is_empty() {
            self.reborrow().names_each(op, work);
        }
        for &handle in work.waits {
            match self.find(handle, Class::Event)? {
                Some((slot, event)) => self.waits_for(slot, event),
                None => waits_for_foreign(self.shadow, op, handle),
            }
        }
        if work.names_memory {
            self.reborrow().memory(work);
        }
        Ok(runs)
    }

    #[inline(always)]
    fn find(&self, handle: Handle, class: Class) -> Result<Option<(Slot, &'a Object)>, Suspect> {
        let store = &self.shadow.store;
        match self.vetting {
            Vetting::Vetted => Ok(store.find(handle).map(|slot| (slot, &store[slot]))),
            Vetting::Unvetted => {
                store.find_owned(handle).filter(|(_, it)| class.admits(it.kind)).map(Some).ok_or(Suspect)
            }
        }
    }

    /// For a step that is not inlined, so that the caller can keep its own in registers.
    #[inline(always)]
    fn reborrow(&mut self) -> Gatherer<'_> {
        Gatherer { command: self.command, ..*self }
    }

    /// Returns the object if the command runs it.
    #[inline(always)]
    fn names(&mut self, op: &mut Op, work: &Work, found: Option<(Slot, &Object)>) -> Option<Slot> {
        let Some((slot, object)) = found.filter(|(_, object)| !object.is_deleted()) else {
            op.names_other_context = true;
            return None;
        };
        self.command.hold(slot);
        self.describes(slot, object);
        if let Some(kernel) = object.kernel() {
            self.command.function = object.function;
            self.arguments(&kernel.arguments);
            return Some(slot);
        }
        if object.kind == Kind::Semaphore && !matches!(work.action, Action::SignalSemaphores) {
            self.reborrow().follow_signal(slot);
        }
        let recording = object.recording()?;
        self.reborrow().replay(recording);
        Some(slot)
    }

    /// A call with a list has been vetted.
    #[inline(never)]
    fn names_each(&mut self, op: &mut Op, work: &Work) {
        let store = &self.shadow.store;
        for &handle in work.listed {
            self.names(op, work, store.find(handle).map(|slot| (slot, &store[slot])));
        }
    }

    fn uses(&mut self, slot: Slot) {
        self.command.hold(slot);
        self.describes(slot, &self.shadow.store[slot]);
    }

    #[inline(always)]
    fn describes(&mut self, slot: Slot, object: &Object) {
        let command = &mut *self.command;
        if object.has(Flags::SHARED) {
            command.is_shared = true;
        }
        // The pictures lead from a buffer to the events of its commands, or from the kernel if it has none.
        if command.subject_is_open {
            (command.subject, command.subject_is_open) = (Some(object.id(slot)), object.kind == Kind::Kernel);
        }
    }

    #[inline(never)]
    fn accesses(&mut self, access: Access<Slot>) {
        if self.wants_accesses || access.mode != Mode::Unknown {
            self.command.footprint_mut().accesses.push(access);
        }
        if access.mode != Mode::Reads
            && self.shadow.store[access.memory].has(Flags::SHARED)
            && let Some(storage) = self.shadow.store.host_storage(access.memory)
        {
            self.command.footprint_mut().host_writes.push(storage);
        }
    }

    #[inline(always)]
    fn arguments(&mut self, arguments: &Arguments) {
        for (index, argument) in arguments.by_index.iter().enumerate() {
            self.argument(Some(index as u16), &argument.value);
        }
        if !arguments.indirect.is_empty() || !arguments.by_exec_info.is_empty() {
            self.reborrow().exec_info(arguments);
        }
    }

    #[cold]
    fn exec_info(&mut self, arguments: &Arguments) {
        if !arguments.indirect.is_empty() {
            let footprint = self.command.footprint_mut();
            (footprint.indirect, footprint.reaches_any_memory) = (footprint.indirect | arguments.indirect, true);
        }
        for (_, value) in &arguments.by_exec_info {
            self.argument(None, value);
        }
    }

    #[inline(always)]
    fn argument(&mut self, index: Option<u16>, value: &Value) {
        let store = &self.shadow.store;
        let binding = match value {
            Value::Other => return,
            Value::HostMemory => return self.command.footprint_mut().reaches_any_memory = true,
            Value::Object(binding) => binding,
        };
        let (slot, object) = (binding.object.slot, store.get(binding.object));
        let Some(object) = object.filter(|object| object.is_owned()).or_else(|| {
            self.command.has_suspect_argument = true;
            object.filter(|object| !object.is_deleted())
        }) else {
            return;
        };
        match index {
            Some(index) => self.command.hold_argument(slot, index, binding.offset),
            None => self.command.hold(slot),
        }
        self.describes(slot, object);
        if (self.wants_accesses || object.has(Flags::SHARED)) && object.is_memory() {
            self.reborrow().accesses(Access { memory: slot, region: Region::Whole, mode: Mode::Unknown });
        }
    }

    #[inline(never)]
    fn replay(&mut self, recording: &Recording) {
        let store = &self.shadow.store;
        self.command.has_suspect_argument = true;
        for launch in &recording.launches {
            self.command.hold(launch.kernel);
            self.command.footprint_mut().recorded_launches.push(launch.items);
            self.arguments(&launch.arguments);
        }
        for &access in &recording.accesses {
            self.uses(access.memory);
            self.accesses(access);
        }
        if !recording.pointers.is_empty() {
            self.command.footprint_mut().pointers.extend_from_slice(&recording.pointers);
        }
        if !recording.host_writes.is_empty() {
            self.command.footprint_mut().host_writes.extend_from_slice(&recording.host_writes);
        }
        for slot in recording.allocations.iter().filter_map(|&(id, _, _)| store.resolve(id)) {
            if store[slot].is_owned() {
                self.uses(slot);
            }
        }
    }

    #[cold]
    fn follow_signal(&mut self, semaphore: Slot) {
        let Shadow { store, timeline, .. } = self.shadow;
        let signal = timeline.at(store[semaphore].command);
        self.command.after.extend(signal.filter(|&signal| timeline[signal].held().any(|held| held == semaphore)));
    }

    #[inline(always)]
    fn waits_for(&mut self, slot: Slot, event: &Object) {
        if event.kind == Kind::Event && !event.is_deleted() {
            self.command.hold(slot);
            if let Some(earlier) = self.shadow.timeline.at(event.command) {
                self.command.is_shared |= event.has(Flags::SHARED);
                self.command.after.push(earlier);
            }
        }
    }

    #[inline(never)]
    fn memory(&mut self, work: &Work) {
        let store = &self.shadow.store;
        for &Access { memory, region, mode } in work.accesses.iter().flatten() {
            if let Some(memory) = store.find_alive(memory) {
                self.accesses(Access { memory, region, mode });
            }
        }
        for access in work.pointer_accesses() {
            self.command.footprint_mut().pointers.push(access);
        }
        if let Action::Map(access) = work.action {
            self.command.footprint_mut().mapped = store.mapped(access);
        }
        if let Some(range) = work.host_writes() {
            self.command.footprint_mut().host_writes.push(range);
        }
        for slot in work.all_pointers().filter_map(|pointer| store.allocation_at(pointer.address)) {
            if self.shadow.is_usable(slot, Some(self.command.queue)) {
                self.uses(slot);
            }
        }
        if let Action::Free { pointers, by_callback: false } = work.action {
            for slot in pointers.iter().filter_map(|&address| store.live_allocation_from(address)) {
                self.uses(slot);
            }
        }
    }
}

#[cold]
fn waits_for_foreign(shadow: &Shadow, op: &mut Op, event: Handle) {
    op.names_other_context = true;
    // An adopted event may stand for any command.
    if shadow.store.process.index.get(event).is_some_and(|location| location.context() == ContextId::NONE) {
        op.later(Later::LoseTrackOfAllCommands);
    }
}
