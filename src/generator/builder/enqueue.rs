//! What all commands share: the order that they need, their wait list and their event.

use super::prelude::*;
use crate::generator::model::Role;

/// The blocking flag of a call.
pub fn flag(blocks: bool) -> Value {
    if blocks { constant!(CL_TRUE) } else { constant!(CL_FALSE) }
}

impl Builder<'_> {
    /// A command with the step's queue and wait list, which follows every command that it conflicts with.
    pub(super) fn draft(
        &mut self,
        step: &Step,
        name: &'static str,
        reads: &[ObjectId],
        writes: &[ObjectId],
    ) -> Option<Command> {
        let queue = self.queue_in(step.queue)?;
        let mut command = Command { name, queue, reads: reads.to_vec(), writes: writes.to_vec(), ..Command::default() };
        self.unmap_for(&command);
        self.order(&mut command, step, None);
        Some(command)
    }

    /// Fills in the wait list, and waits on the host where no event is at hand.
    pub(super) fn order(&mut self, command: &mut Command, step: &Step, must_follow: Option<CommandId>) {
        command.waits = step.waits.iter().filter_map(|&slot| self.event_in(slot)).collect();
        command.waits.dedup();
        let conflicts = self.model.pending(|earlier| self.model.conflict(earlier, command));
        for earlier in conflicts.into_iter().chain(must_follow).rev() {
            if self.model.commands[earlier].is_known_complete || self.model.predecessors(command).contains(&earlier) {
                continue;
            }
            match self.model.owned_event(earlier) {
                Some(event) => command.waits.push(event),
                None if self.model.commands[earlier].queue == command.queue
                    && self.need(Feature::OpenCl12).is_some() =>
                {
                    self.synchronization(Role::Barrier, &Step::plain(Action::Barrier), command.queue);
                }
                None => self.complete(earlier),
            }
        }
    }

    /// Emits the call, whose `arguments` end before the wait list.
    pub(super) fn submit(
        &mut self,
        command: Command,
        step: &Step,
        function: Function,
        arguments: Vec<Value>,
    ) -> CommandId {
        self.submit_for(Returns::Success, command, step, function, arguments)
    }

    pub(super) fn submit_for(
        &mut self,
        returns: Returns,
        mut command: Command,
        step: &Step,
        function: Function,
        mut arguments: Vec<Value>,
    ) -> CommandId {
        let id = self.model.commands.len();
        for &event in &command.waits {
            self.model.objects[event].is_awaited = true;
            if let Some(earlier) = self.model.objects[event].command
                && self.model.commands[earlier].queue != command.queue
            {
                self.note("wait-across-queues");
                self.ensure_flushed(earlier);
            }
        }
        if self.model.commands.iter().any(|earlier| earlier.queue != command.queue) {
            self.note("several-queues");
        }
        if step.event != 0 {
            let event = self.declare(Kind::Event);
            self.model.objects[event].command = Some(id);
            self.events.insert(step.event, event);
            command.event = Some(event);
        }
        let waits: Vec<_> = command.waits.iter().map(|&event| self.handle(event).into()).collect();
        let event = command.event.map_or(Null, |event| Address(self.handle(event)));
        arguments.extend(values![waits.len(), if waits.is_empty() { Null } else { Array("cl_event", waits) }, event]);
        self.emit(Statement::Call(function, arguments, returns));
        self.note(command.name);
        command.after = self.model.predecessors(&command);
        command.after_host_wait = (0..id).filter(|&earlier| self.model.commands[earlier].is_known_complete).collect();
        self.model.commands.push(command);
        id
    }

    /// Whether the step's call blocks. If so, nothing may hold it back.
    pub(super) fn blocks(&mut self, step: &Step, command: &Command) -> bool {
        if step.blocking != 0 {
            command.waits.iter().for_each(|&event| self.model.objects[event].is_awaited = true);
            self.open_user_events();
        }
        step.blocking != 0
    }

    pub(super) fn after_blocking(&mut self, command: CommandId, function: Function) {
        self.note("blocking");
        self.mark_flushed(self.model.commands[command].queue);
        self.learn_complete(&[command], function.name);
    }

    pub(super) fn marker_or_barrier(&mut self, step: &Step) -> Option<()> {
        self.need(Feature::OpenCl12)?;
        let queue = self.queue_in(step.queue)?;
        self.synchronization(if step.action == Action::Marker { Role::Marker } else { Role::Barrier }, step, queue);
        Some(())
    }

    fn synchronization(&mut self, role: Role, step: &Step, queue: ObjectId) {
        let (name, function, command_type) = match role {
            Role::Marker => ("marker", cl!(clEnqueueMarkerWithWaitList), constant!(CL_COMMAND_MARKER)),
            _ => ("barrier", cl!(clEnqueueBarrierWithWaitList), constant!(CL_COMMAND_BARRIER)),
        };
        let mut command = Command { name, queue, role, command_type: Some(command_type), ..Command::default() };
        self.order(&mut command, step, None);
        if !command.waits.is_empty() {
            self.note(if role == Role::Marker { "marker-with-list" } else { "barrier-with-list" });
        }
        self.submit(command, step, function, values![self.handle(queue)]);
    }

    pub(super) fn queue_free(&mut self, step: &Step) -> Option<()> {
        let svm = self.owned_in(&self.memories, step.memory).filter(|&memory| self.kind(memory) == Kind::Svm)?;
        self.release_dependants(svm);
        let mut command = self.draft(step, "queued-free", &[], &[svm])?;
        command.command_type = Some(constant!(CL_COMMAND_SVM_FREE));
        let (pointer, id) = (self.handle(svm), self.model.commands.len());
        let mut arguments = values![self.handle(command.queue), 1, Array("void *", values![pointer]), Null, Null];
        if step.variant % 2 == 1 {
            let free = Statement::Call(cl!(clSVMFree), values![self.handle(self.context), pointer], Returns::Ignored);
            let routine = self.routine(Caller::SvmFree, vec![free]);
            arguments.splice(3.., [Value::Callback(routine), Value::Tally(routine)]);
            self.expect_end(routine, Some(id), vec![self.context]);
            self.note("free-callback");
        }
        self.submit(command, step, cl!(clEnqueueSVMFree), arguments);
        self.model.objects[svm].references = 0;
        Some(())
    }
}
