//! Flushes, waits and user events, and what the program may conclude from them.

use super::prelude::*;
use std::collections::BTreeSet;

impl Builder<'_> {
    pub(super) fn mark_flushed(&mut self, queue: ObjectId) {
        self.model.commands.iter_mut().filter(|command| command.queue == queue).for_each(|it| it.is_flushed = true);
    }

    pub(super) fn flush(&mut self, queue: ObjectId) {
        self.note("flush");
        self.call(cl!(clFlush), values![self.handle(queue)]);
        self.mark_flushed(queue);
    }

    /// A queue that has been released is flushed, so an unflushed command still has its queue.
    pub(super) fn ensure_flushed(&mut self, command: CommandId) {
        if !self.model.commands[command].is_flushed {
            self.flush(self.model.commands[command].queue);
        }
    }

    pub(super) fn set_user_event(&mut self, event: ObjectId) {
        let object = &mut self.model.objects[event];
        if object.is_unset && object.setter.is_none() {
            object.is_unset = false;
            self.call(cl!(clSetUserEventStatus), values![self.handle(event), constant!(CL_COMPLETE)]);
        }
    }

    /// Comes before every wait. No driver has to run one command while another is held back, not even on another queue.
    pub(super) fn open_user_events(&mut self) {
        for event in self.model.all(|object| object.is_unset && object.is_awaited) {
            self.set_user_event(event);
        }
    }

    pub(super) fn finish(&mut self, queue: ObjectId) {
        self.open_user_events();
        self.note("finish");
        self.call(cl!(clFinish), values![self.handle(queue)]);
        self.mark_flushed(queue);
        self.learn_complete(&self.model.pending(|command| command.queue == queue), "clFinish");
    }

    pub(super) fn wait_step(&mut self, step: &Step) -> Option<()> {
        let mut events: Vec<_> = [step.event, step.waits[0]].iter().filter_map(|&slot| self.event_in(slot)).collect();
        events.dedup();
        (!events.is_empty()).then(|| self.wait(&events))
    }

    fn wait(&mut self, events: &[ObjectId]) {
        events.iter().for_each(|&event| self.model.objects[event].is_awaited = true);
        self.open_user_events();
        self.note("wait");
        let handles = events.iter().map(|&event| self.handle(event).into()).collect();
        self.call(cl!(clWaitForEvents), values![events.len(), Array("cl_event", handles)]);
        let commands: Vec<_> = events.iter().filter_map(|&event| self.model.objects[event].command).collect();
        self.learn_complete(&commands, "clWaitForEvents");
    }

    /// A status query is no synchronization point, so nothing is learnt from it.
    pub(super) fn poll(&mut self, step: &Step) -> Option<()> {
        let event = self.event_in(step.event)?;
        let command = self.model.objects[event].command?;
        self.open_user_events();
        self.ensure_flushed(command);
        self.note("poll");
        let done = Value::status(self.handle(event)).is(Equal, constant!(CL_COMPLETE));
        let seen = format!("the status of a flushed {} never became CL_COMPLETE", self.model.commands[command].name);
        self.emit(Statement::Await(claim(vec![done], Symptom::NeverCompletes, "clFlush", seen)));
        Some(())
    }

    /// Whether the program could wait for this very command without the queue or event `lost`.
    fn has_own_wait(&self, command: CommandId, lost: Option<ObjectId>) -> bool {
        let Command { event, queue, .. } = self.model.commands[command];
        event.into_iter().chain([queue]).any(|means| Some(means) != lost && self.model.owns(means))
            || self.callback_that_proves(command).is_some()
    }

    /// A command that the program can wait for, and whose end shows that this one has ended.
    pub(super) fn witness(&self, command: CommandId, lost: Option<ObjectId>) -> Option<CommandId> {
        let covers = |later: CommandId| later == command || self.model.commands[later].after.contains(&command);
        (command..self.model.commands.len()).find(|&later| covers(later) && self.has_own_wait(later, lost))
    }

    pub(super) fn complete(&mut self, command: CommandId) {
        if self.model.commands[command].is_known_complete {
            return;
        }
        let witness = self.witness(command, None).expect("a release leaves a way to wait for each command");
        match (self.model.owned_event(witness), self.callback_that_proves(witness)) {
            (Some(event), _) => self.wait(&[event]),
            (None, Some(callback)) => self.await_end(callback),
            (None, None) => self.finish(self.model.commands[witness].queue),
        }
    }

    pub(super) fn complete_all(&mut self, commands: Vec<CommandId>) {
        commands.into_iter().rev().for_each(|command| self.complete(command));
    }

    /// Checks the events and the data of the commands, and of all that they follow. `proof` names the call.
    pub(super) fn learn_complete(&mut self, commands: &[CommandId], proof: &'static str) {
        let earlier: BTreeSet<_> = commands.iter().flat_map(|&id| &self.model.commands[id].after).copied().collect();
        for &id in commands.iter().rev().chain(earlier.iter().rev()) {
            let command = &mut self.model.commands[id];
            if std::mem::replace(&mut command.is_known_complete, true) {
                continue;
            }
            command.is_flushed = true;
            let (name, host_memory) = (command.name, command.host_memory.clone());
            if let Some(event) = self.model.owned_event(id) {
                let done = Value::status(self.handle(event)).is(Equal, constant!(CL_COMPLETE));
                let (symptom, whose) = match earlier.contains(&id) {
                    true => (Symptom::EarlierIncomplete, "an earlier"),
                    false => (Symptom::Incomplete, "the"),
                };
                let call = if proof == "clSetEventCallback" { "a callback for CL_COMPLETE" } else { proof };
                self.check(done, symptom, proof, format!("after {call}, {whose} {name} was not complete"));
            }
            if let Some((host, contents)) = host_memory {
                self.check_data(host, &contents, "a read");
                self.give_back(host);
            }
        }
    }

    /// Gives the driver time to go wrong, and checks that nothing has overtaken what it must follow.
    pub(super) fn peek(&mut self) -> Option<()> {
        let pending = self.model.pending(|_| true);
        let last = *pending.last()?;
        // Many queries of an unflushed command are a `missing-flush`.
        const MOST_UNFLUSHED_PEEKS: usize = 6;
        self.model.commands[last].peeks += pending.len();
        if self.model.commands[last].peeks > MOST_UNFLUSHED_PEEKS && self.model.owned_event(last).is_some() {
            self.ensure_flushed(last);
        }
        self.emit(Statement::Nap);
        let section = "Execution Model: Command Execution";
        for id in pending {
            let (name, is_held_back) = (self.model.commands[id].name, self.model.is_held_back(id));
            let callback = self.callbacks_of(id).next();
            if let Some(callback) = callback.filter(|_| is_held_back) {
                let seen = format!("the callback of a {name} ran while an unset user event held the command back");
                self.check(Value::Runs(callback).is(Equal, 0), Symptom::OutOfTurn, section, seen);
            }
            let Some(event) = self.model.owned_event(id) else { continue };
            let status = Value::status(self.handle(event));
            if is_held_back {
                let seen = format!("a {name} ended while an unset user event held it back");
                self.check(status.is(Above, constant!(CL_COMPLETE)), Symptom::OutOfTurn, section, seen);
            } else if let Some(later) = self.model.owned_event(last)
                && self.model.commands[last].after.contains(&id)
            {
                let later = Value::status(self.handle(later)).is(Above, constant!(CL_COMPLETE));
                let seen = format!("a {} was complete before a {name} that it follows", self.model.commands[last].name);
                let in_order = vec![later, status.is(Equal, constant!(CL_COMPLETE))];
                self.emit(Statement::Check(claim(in_order, Symptom::OutOfTurn, section, seen)));
            }
        }
        for object in self.model.all(|object| object.references == 0) {
            self.check_not_destroyed(object);
        }
        Some(())
    }
}
