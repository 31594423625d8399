//! Reads, writes, fills, copies, maps and migrations, each in the form that its kind of memory needs.

use super::enqueue::flag;
use super::prelude::*;
use crate::generator::model::Mapping;
use std::ops::Range;

/// Cells of one object, as the arguments of a call.
struct Place {
    kind: Kind,
    handle: Variable,
    /// From the object's start.
    first: usize,
    count: usize,
}

impl Place {
    fn offset(&self) -> usize {
        self.first * CELL_BYTES
    }

    fn size(&self) -> usize {
        self.count * CELL_BYTES
    }

    fn pointer(&self) -> Value {
        Value::Cell(self.handle, self.first)
    }

    /// In pixels for an image, and for a buffer in bytes and rows.
    fn origin(&self) -> Value {
        Value::sizes(&if self.kind == Kind::ImageBuffer { [self.first * CELL_INTS, 0, 0] } else { [0, self.first, 0] })
    }

    fn region(&self) -> Value {
        Value::sizes(&match self.kind {
            Kind::ImageBuffer => [self.count * CELL_INTS, 1, 1],
            Kind::Image => [CELL_INTS, self.count, 1],
            _ => [CELL_BYTES, self.count, 1],
        })
    }
}

impl Builder<'_> {
    fn place(&self, memory: ObjectId, cells: &Range<usize>) -> Place {
        let object = &self.model.objects[memory];
        Place {
            kind: object.kind,
            handle: object.variable,
            first: cells.start - object.cells.start,
            count: cells.len(),
        }
    }

    fn is_rectangular(&mut self, step: &Step, place: &Place) -> bool {
        let is_rectangular = place.kind.is_buffer() && step.variant % 3 == 1;
        if is_rectangular {
            self.note("rect");
        }
        is_rectangular
    }

    pub(super) fn transfer(&mut self, step: &Step) -> Option<()> {
        let (memory, reads) = (self.memory_in(step.memory)?, step.action == Action::Read);
        let mut command =
            if reads { self.draft(step, "read", &[memory], &[]) } else { self.draft(step, "write", &[], &[memory]) }?;
        let cells = self.model.part(memory, step.part);
        let (place, value) = (self.place(memory, &cells), if reads { 0 } else { self.new_value() });
        let (host, blocks) = (self.host_memory(value), self.blocks(step, &command));
        let (function, command_type, rest) = self.transfer_call(step, &place, host, flag(blocks));
        let contents = self.model.contents(memory, cells);
        command.host_memory = Some((host, if reads { contents.to_vec() } else { Vec::new() }));
        if !reads {
            contents.fill(Some(value));
        }
        command.command_type = Some(command_type);
        let arguments = [values![self.handle(command.queue)], rest].concat();
        let id = self.submit(command, step, function, arguments);
        // Earlier texts promise only that the source of a blocking write can be used again.
        if blocks && (reads || self.need(Feature::OpenCl3).is_some()) {
            self.after_blocking(id, function);
        }
        Some(())
    }

    fn transfer_call(
        &mut self,
        step: &Step,
        place: &Place,
        host: Variable,
        blocks: Value,
    ) -> (Function, Value, Vec<Value>) {
        let reads = step.action == Action::Read;
        let (choices, arguments) = if place.kind.is_allocation() {
            let (to, from) = if reads { (host.into(), place.pointer()) } else { (place.pointer(), host.into()) };
            let (function, command_type) = allocation_copy(place.kind);
            return (function, command_type, values![blocks, to, from, place.size()]);
        } else if place.kind.is_image() {
            let write = (cl!(clEnqueueWriteImage), constant!(CL_COMMAND_WRITE_IMAGE));
            let read = (cl!(clEnqueueReadImage), constant!(CL_COMMAND_READ_IMAGE));
            ((read, write), values![place.handle, blocks, place.origin(), place.region(), 0, 0, host])
        } else if self.is_rectangular(step, place) {
            let write = (cl!(clEnqueueWriteBufferRect), constant!(CL_COMMAND_WRITE_BUFFER_RECT));
            let read = (cl!(clEnqueueReadBufferRect), constant!(CL_COMMAND_READ_BUFFER_RECT));
            let start = Value::sizes(&[0; 3]);
            ((read, write), values![place.handle, blocks, place.origin(), start, place.region(), 0, 0, 0, 0, host])
        } else {
            let write = (cl!(clEnqueueWriteBuffer), constant!(CL_COMMAND_WRITE_BUFFER));
            let read = (cl!(clEnqueueReadBuffer), constant!(CL_COMMAND_READ_BUFFER));
            ((read, write), values![place.handle, blocks, place.offset(), place.size(), host])
        };
        let (function, command_type) = if reads { choices.0 } else { choices.1 };
        (function, command_type, arguments)
    }

    pub(super) fn fill(&mut self, step: &Step) -> Option<()> {
        self.need(Feature::OpenCl12)?;
        let memory = self.memory_in(step.memory)?;
        let mut command = self.draft(step, "fill", &[], &[memory])?;
        let cells = self.model.part(memory, step.part);
        let (place, value) = (self.place(memory, &cells), self.new_value());
        // The pattern may be overwritten as soon as the call returns.
        let lent = (step.variant % 2 == 1 && !place.kind.is_image()).then(|| self.host_memory(value));
        let pattern = lent.map_or(Array("cl_uint", values![value as usize]), Value::from);
        let (function, command_type, rest) = match place.kind {
            Kind::Svm => {
                let arguments = values![place.pointer(), pattern, 4, place.size()];
                (cl!(clEnqueueSVMMemFill), constant!(CL_COMMAND_SVM_MEMFILL), arguments)
            }
            Kind::Usm => {
                let arguments = values![place.pointer(), pattern, 4, place.size()];
                (ext!(clEnqueueMemFillINTEL), constant!(CL_COMMAND_MEMFILL_INTEL), arguments)
            }
            Kind::Image | Kind::ImageBuffer => {
                let colour = Array("cl_uint", values![value as usize, 0, 0, 0]);
                let arguments = values![place.handle, colour, place.origin(), place.region()];
                (cl!(clEnqueueFillImage), constant!(CL_COMMAND_FILL_IMAGE), arguments)
            }
            _ => {
                let arguments = values![place.handle, pattern, 4, place.offset(), place.size()];
                (cl!(clEnqueueFillBuffer), constant!(CL_COMMAND_FILL_BUFFER), arguments)
            }
        };
        command.command_type = Some(command_type);
        let arguments = [values![self.handle(command.queue)], rest].concat();
        self.submit(command, step, function, arguments);
        self.model.contents(memory, cells).fill(Some(value));
        if let Some(lent) = lent {
            self.note("pattern-overwritten");
            self.emit(Statement::Store(lent, 1, 0));
        }
        Some(())
    }

    pub(super) fn copy(&mut self, step: &Step) -> Option<()> {
        let other = if step.other == step.memory { step.other + 1 } else { step.other };
        let (target, source) = (self.memory_in(step.memory)?, self.memory_in(other)?);
        let (target_kind, source_kind) = (self.kind(target), self.kind(source));
        let fits = target_kind == source_kind || target_kind.is_memory_object() && source_kind.is_memory_object();
        (fits && self.model.objects[target].storage != self.model.objects[source].storage).then_some(())?;
        let mut command = self.draft(step, "copy", &[source], &[target])?;
        let (mut to, mut from) = (self.model.part(target, step.part), self.model.part(source, step.part));
        let differ_in_shape = target_kind.is_image() && source_kind.is_image() && target_kind != source_kind;
        let count = if differ_in_shape { 1 } else { to.len().min(from.len()) };
        (to.end, from.end) = (to.start + count, from.start + count);
        let (function, command_type, rest) = self.copy_call(step, &self.place(source, &from), &self.place(target, &to));
        command.command_type = Some(command_type);
        let arguments = [values![self.handle(command.queue)], rest].concat();
        self.submit(command, step, function, arguments);
        let contents = self.model.contents(source, from).to_vec();
        self.model.contents(target, to).copy_from_slice(&contents);
        Some(())
    }

    fn copy_call(&mut self, step: &Step, from: &Place, to: &Place) -> (Function, Value, Vec<Value>) {
        if to.kind.is_allocation() {
            let (function, command_type) = allocation_copy(to.kind);
            return (function, command_type, values![flag(false), to.pointer(), from.pointer(), to.size()]);
        }
        let (function, command_type, rest) = match (from.kind.is_image(), to.kind.is_image()) {
            (true, true) => {
                let arguments = values![from.origin(), to.origin(), to.region()];
                (cl!(clEnqueueCopyImage), constant!(CL_COMMAND_COPY_IMAGE), arguments)
            }
            (true, false) => {
                let arguments = values![from.origin(), from.region(), to.offset()];
                (cl!(clEnqueueCopyImageToBuffer), constant!(CL_COMMAND_COPY_IMAGE_TO_BUFFER), arguments)
            }
            (false, true) => {
                let arguments = values![from.offset(), to.origin(), to.region()];
                (cl!(clEnqueueCopyBufferToImage), constant!(CL_COMMAND_COPY_BUFFER_TO_IMAGE), arguments)
            }
            (false, false) if self.is_rectangular(step, to) => {
                let arguments = values![from.origin(), to.origin(), to.region(), 0, 0, 0, 0];
                (cl!(clEnqueueCopyBufferRect), constant!(CL_COMMAND_COPY_BUFFER_RECT), arguments)
            }
            (false, false) => {
                let arguments = values![from.offset(), to.offset(), to.size()];
                (cl!(clEnqueueCopyBuffer), constant!(CL_COMMAND_COPY_BUFFER), arguments)
            }
        };
        (function, command_type, [values![from.handle, to.handle], rest].concat())
    }

    pub(super) fn migrate(&mut self, step: &Step) -> Option<()> {
        let memory = self.memory_in(step.memory)?;
        let (kind, handle) = (self.kind(memory), self.handle(memory));
        match kind {
            // Its event has a command type of its own only from OpenCL 3.0 on.
            Kind::Svm => self.need(Feature::OpenCl3)?,
            Kind::Usm => return None,
            _ => self.need(Feature::OpenCl12)?,
        }
        let mut command = self.draft(step, "migrate", &[], &[memory])?;
        let (queue, flags) =
            (self.handle(command.queue), step.choose(&[0.into(), constant!(CL_MIGRATE_MEM_OBJECT_HOST)]));
        if kind == Kind::Svm {
            command.command_type = Some(constant!(CL_COMMAND_SVM_MIGRATE_MEM));
            let arguments = values![queue, 1, Array("const void *", values![handle]), Value::sizes(&[BYTES]), flags];
            self.submit(command, step, cl!(clEnqueueSVMMigrateMem), arguments);
        } else {
            command.command_type = Some(constant!(CL_COMMAND_MIGRATE_MEM_OBJECTS));
            self.submit(command, step, cl!(clEnqueueMigrateMemObjects), values![queue, 1, Address(handle), flags]);
        }
        Some(())
    }

    pub(super) fn map(&mut self, step: &Step) -> Option<()> {
        let memory = self.memory_in(step.memory).filter(|&memory| self.kind(memory) != Kind::Usm)?;
        let (flags, reads, writes) = step.choose(&[
            (constant!(CL_MAP_READ), true, false),
            (constant!(CL_MAP_READ | CL_MAP_WRITE), true, true),
            (constant!(CL_MAP_WRITE_INVALIDATE_REGION), false, true),
        ]);
        let kind = self.kind(memory);
        if kind == Kind::Svm {
            // Nothing says that the maps of one SVM pointer are counted.
            self.unmap_where(|mapping| mapping.memory == memory);
        }
        if !reads {
            self.need(Feature::OpenCl12)?;
        }
        let relatives = [memory, self.model.objects[memory].storage];
        let mut command = match writes {
            true => self.draft(step, "map", &[], &relatives),
            false => self.draft(step, "map", &relatives, &[]),
        }?;
        if writes {
            self.note(if reads { "map-for-writing" } else { "map-invalidating" });
        }
        // The driver chooses the distance between an image's rows, so only one is mapped.
        let cells = self.model.part(memory, if kind == Kind::Image { step.part.max(1) } else { step.part });
        let (place, blocks) = (self.place(memory, &cells), self.blocks(step, &command));
        let (queue, pointer) = (self.handle(command.queue), self.variable("cl_uint *", "mapped"));
        let (function, command_type, arguments) = if kind == Kind::Svm {
            self.emit(Statement::Assign(pointer, place.pointer()));
            let arguments = values![queue, flag(blocks), flags, pointer, place.size()];
            (cl!(clEnqueueSVMMap), constant!(CL_COMMAND_SVM_MAP), arguments)
        } else if kind.is_image() {
            let pitch = Address(self.variable("size_t", "pitch"));
            let arguments =
                values![queue, place.handle, flag(blocks), flags, place.origin(), place.region(), pitch, Null];
            (cl!(clEnqueueMapImage), constant!(CL_COMMAND_MAP_IMAGE), arguments)
        } else {
            let arguments = values![queue, place.handle, flag(blocks), flags, place.offset(), place.size()];
            (cl!(clEnqueueMapBuffer), constant!(CL_COMMAND_MAP_BUFFER), arguments)
        };
        command.command_type = Some(command_type);
        let returns = if kind == Kind::Svm { Returns::Success } else { Returns::Created(pointer) };
        let map = self.submit_for(returns, command, step, function, arguments);
        self.model.mappings.push(Mapping { memory, pointer, cells, reads, writes, map });
        if blocks {
            self.after_blocking(map, function);
        }
        Some(())
    }

    pub(super) fn unmap_step(&mut self, step: &Step) -> Option<()> {
        let memory = self.memories.get(&step.memory).copied();
        let index = self.model.mappings.iter().position(|mapping| Some(mapping.memory) == memory).unwrap_or(0);
        let mapping = (index < self.model.mappings.len()).then(|| self.model.mappings.remove(index))?;
        self.unmap(mapping, step);
        Some(())
    }

    /// Ends the mappings that forbid the command. An object counts as mapped as a whole, and so do its relatives.
    pub(super) fn unmap_for(&mut self, command: &Command) {
        let storages: Vec<_> = self.model.objects.iter().map(|object| object.storage).collect();
        self.unmap_where(|mapping| {
            let is_related = |&used: &ObjectId| storages[used] == storages[mapping.memory];
            command.writes.iter().any(is_related) || mapping.writes && command.reads.iter().any(is_related)
        });
    }

    pub(super) fn unmap_where(&mut self, is_wanted: impl Fn(&Mapping) -> bool) {
        for mapping in self.model.mappings.extract_if(.., |mapping| is_wanted(mapping)).collect::<Vec<_>>() {
            let queue = self.model.commands[mapping.map].queue;
            let slot = self.queues.iter().find(|entry| *entry.1 == queue).map_or(0, |entry| *entry.0);
            self.unmap(mapping, &Step { queue: slot, ..Step::plain(Action::Unmap) });
        }
    }

    fn unmap(&mut self, mapping: Mapping, step: &Step) {
        let Mapping { memory, pointer, ref cells, writes, map, .. } = mapping;
        if step.variant.is_multiple_of(2) {
            self.complete(map);
            self.use_mapping(&mapping);
        } else {
            self.note("unmap-before-map-ends");
            if !mapping.reads {
                self.model.contents(memory, cells.clone()).fill(None);
            }
        }
        let queue = self.queue_in(step.queue).expect("the last queue goes only after the mappings");
        let mut command = Command { name: "unmap", queue, ..Command::default() };
        // Under a write mapping the whole storage is taken, so whatever comes later must follow the unmap.
        let storage = self.model.objects[memory].storage;
        if writes { &mut command.writes } else { &mut command.reads }.extend([memory, storage]);
        self.order(&mut command, step, Some(map));
        let queue = self.handle(queue);
        if self.kind(memory) == Kind::Svm {
            command.command_type = Some(constant!(CL_COMMAND_SVM_UNMAP));
            self.submit(command, step, cl!(clEnqueueSVMUnmap), values![queue, pointer]);
        } else {
            command.command_type = Some(constant!(CL_COMMAND_UNMAP_MEM_OBJECT));
            self.submit(command, step, cl!(clEnqueueUnmapMemObject), values![queue, self.handle(memory), pointer]);
        }
    }

    fn use_mapping(&mut self, mapping: &Mapping) {
        if mapping.reads {
            let contents = self.model.contents(mapping.memory, mapping.cells.clone()).to_vec();
            self.check_data(mapping.pointer, &contents, "a map");
        }
        if mapping.writes {
            let value = self.new_value();
            self.emit(Statement::Store(mapping.pointer, mapping.cells.len(), value));
            self.model.contents(mapping.memory, mapping.cells.clone()).fill(Some(value));
        }
    }

    pub(super) fn check_data(&mut self, pointer: Variable, contents: &[Option<u32>], what: &str) {
        for (cell, value) in contents.iter().enumerate() {
            if let Some(value) = *value {
                let holds = Value::Content(pointer, cell).is(Equal, value as usize);
                self.check(holds, Symptom::WrongData, "Memory Model", format!("{what} did not give {value}"));
            }
        }
    }
}

fn allocation_copy(kind: Kind) -> (Function, Value) {
    match kind {
        Kind::Svm => (cl!(clEnqueueSVMMemcpy), constant!(CL_COMMAND_SVM_MEMCPY)),
        _ => (ext!(clEnqueueMemcpyINTEL), constant!(CL_COMMAND_MEMCPY_INTEL)),
    }
}
