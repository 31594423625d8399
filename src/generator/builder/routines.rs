//! Code that runs beside the main thread: callbacks, destructors and threads.

use super::enqueue::flag;
use super::objects::MemoryVariant;
use super::prelude::*;

/// A routine that may not have ended.
pub struct Running {
    routine: RoutineId,
    /// The command that makes it due.
    follows: Option<CommandId>,
    /// The objects that it calls OpenCL with.
    uses: Vec<ObjectId>,
    /// The queue on which it leaves a marker.
    enqueues_on: Option<ObjectId>,
    /// What an event callback was registered for.
    status: Option<Value>,
}

#[derive(Clone, Copy)]
enum InCallback {
    Nothing,
    /// It is for an earlier status than `CL_COMPLETE`.
    Submitted,
    Running,
    Release,
    Flush,
    Enqueue,
    Query,
    SetUserEvent,
}

#[derive(Clone, Copy)]
enum InThread {
    Wait,
    Finish,
    Transfers,
    SetUserEvent,
    RetainAndRelease,
}

fn call(function: Function, arguments: Vec<Value>) -> Statement {
    Statement::Call(function, arguments, Returns::Success)
}

impl Builder<'_> {
    pub(super) fn routine(&mut self, caller: Caller, body: Vec<Statement>) -> RoutineId {
        self.script.routines.push(Routine { caller, body });
        RoutineId(self.script.routines.len() - 1)
    }

    pub(super) fn expect_end(
        &mut self,
        routine: RoutineId,
        follows: Option<CommandId>,
        uses: Vec<ObjectId>,
    ) -> &mut Running {
        self.running.push(Running { routine, follows, uses, enqueues_on: None, status: None });
        self.running.last_mut().expect("one has just been added")
    }

    pub(super) fn callbacks_of(&self, command: CommandId) -> impl Iterator<Item = RoutineId> {
        self.running.iter().filter(move |running| running.follows == Some(command)).map(|running| running.routine)
    }

    /// That of `clEnqueueSVMFree` does not, as its command ends only afterwards.
    pub(super) fn callback_that_proves(&self, command: CommandId) -> Option<RoutineId> {
        self.callbacks_of(command).find(|routine| self.script.routines[routine.0].caller == Caller::Event)
    }

    pub(super) fn await_routines_using(&mut self, object: ObjectId) {
        while let Some(running) = self.running.iter().find(|running| running.uses.contains(&object)) {
            self.await_end(running.routine);
        }
    }

    pub(super) fn await_routines(&mut self) {
        while let Some(&Running { routine, follows, .. }) = self.running.first() {
            // A callback for an earlier status tells nothing, and a wait is what makes it due.
            let commands = if follows.is_some() { Vec::new() } else { self.model.pending(|_| true) };
            self.complete_all(commands);
            self.await_end(routine);
        }
    }

    pub(super) fn await_end(&mut self, routine: RoutineId) {
        let Some(index) = self.running.iter().position(|running| running.routine == routine) else { return };
        let Running { follows, enqueues_on, status, .. } = self.running.remove(index);
        self.open_user_events();
        follows.into_iter().for_each(|command| self.ensure_flushed(command));
        let caller = self.script.routines[routine.0].caller;
        let section = if caller == Caller::SvmFree { "clEnqueueSVMFree" } else { "clSetEventCallback" };
        if caller == Caller::Thread {
            self.emit(Statement::Join(routine));
        } else {
            let whose = follows.map_or("an event", |command| self.model.commands[command].name);
            let (ran, seen) = (Value::Runs(routine).is(Above, 0), format!("a callback never ran ({whose})"));
            self.emit(Statement::Await(claim(vec![ran], Symptom::CallbackMissing, section, seen)));
        }
        // Before OpenCL 2.0 a callback may be given a later status.
        if let Some(status) = status.filter(|_| self.need(Feature::OpenCl2).is_some()) {
            let seen = "a callback was given another status than the one that it was registered for";
            self.check(Value::StatusGiven(routine).is(Equal, status), Symptom::CallbackStatus, section, seen);
        }
        for event in self.model.all(|object| object.setter == Some(routine)) {
            self.model.objects[event].is_unset = false;
        }
        if let (Caller::Event, Some(command)) = (caller, follows) {
            self.learn_complete(&[command], section);
        }
        if let Some(queue) = enqueues_on {
            self.model.commands.push(Command { name: "marker", queue, is_flushed: true, ..Command::default() });
            // Its place among the queue's commands is unknown, so only this is sure to cover it.
            self.finish(queue);
        }
    }

    pub(super) fn check_each_ran_once(&mut self) {
        for (index, routine) in self.script.routines.clone().iter().enumerate() {
            let section = match routine.caller {
                Caller::Event => "clSetEventCallback",
                Caller::MemoryDestructor => "clSetMemObjectDestructorCallback",
                Caller::ContextDestructor => "clSetContextDestructorCallback",
                Caller::SvmFree => "clEnqueueSVMFree",
                Caller::Thread => continue,
            };
            let once = Value::Runs(RoutineId(index)).is(AtMost, 1);
            self.check(once, Symptom::CallbackRepeated, section, "a callback ran more than once");
        }
    }

    /// A new user event, and the call with which a routine is to set it.
    fn event_to_set(&mut self, slot: u8) -> Option<(ObjectId, Statement)> {
        let event = self.new_user_event(slot)?;
        Some((event, call(cl!(clSetUserEventStatus), values![self.handle(event), constant!(CL_COMPLETE)])))
    }

    pub(super) fn set_callback(&mut self, step: &Step) -> Option<()> {
        use InCallback::*;
        let event = self.event_in(step.event)?;
        let (handle, command) = (self.handle(event), self.model.objects[event].command);
        let variant = step.choose(&[Nothing, Submitted, Running, Release, Flush, Enqueue, Query, SetUserEvent]);
        if matches!(variant, Submitted | Running | Enqueue) {
            self.need(Feature::OpenCl12)?;
        }
        let (mut uses, mut status) = (Vec::new(), constant!(CL_COMPLETE));
        let (word, body) = match variant {
            Nothing => ("callback", Vec::new()),
            Submitted | Running => {
                let is_submitted = matches!(variant, Submitted);
                status = if is_submitted { constant!(CL_SUBMITTED) } else { constant!(CL_RUNNING) };
                ("callback-for-earlier-status", Vec::new())
            }
            Release => {
                // Whoever sets a user event needs a reference during that call.
                (!self.model.objects[event].is_unset).then_some(())?;
                self.await_routines_using(event);
                ("release-in-callback", vec![call(cl!(clReleaseEvent), values![handle])])
            }
            Flush | Enqueue => {
                let queue = self.queue_in(step.queue)?;
                uses.push(queue);
                let marker = call(cl!(clEnqueueMarkerWithWaitList), values![self.handle(queue), 0, Null, Null]);
                let flush = call(cl!(clFlush), values![self.handle(queue)]);
                if matches!(variant, Flush) {
                    ("flush-in-callback", vec![flush])
                } else {
                    self.note("flush-in-callback");
                    ("enqueue-in-callback", vec![marker, flush])
                }
            }
            Query => {
                uses.push(event);
                let done = vec![Value::status(handle).is(Equal, constant!(CL_COMPLETE))];
                let seen = "inside its callback for CL_COMPLETE, an event was not complete";
                (
                    "query-in-callback",
                    vec![Statement::Check(claim(done, Symptom::Incomplete, "clSetEventCallback", seen))],
                )
            }
            SetUserEvent => {
                self.ensure_flushed(command?);
                let (user_event, set) = self.event_to_set(step.event)?;
                uses.push(user_event);
                ("set-event-in-callback", vec![set])
            }
        };
        self.note("callback");
        self.note(word);
        if command.is_none_or(|command| self.model.commands[command].is_known_complete)
            && !self.model.objects[event].is_unset
        {
            self.note("event-already-complete");
        }
        let routine = self.routine(Caller::Event, body);
        self.call(
            cl!(clSetEventCallback),
            values![handle, status.clone(), Value::Callback(routine), Value::Tally(routine)],
        );
        self.model.objects[event].is_awaited = true;
        match variant {
            Release => self.model.objects[event].references -= 1,
            SetUserEvent => self.model.objects[uses[0]].setter = Some(routine),
            _ => {}
        }
        let enqueues_on = uses.first().copied().filter(|_| matches!(variant, Enqueue));
        let running = self.expect_end(routine, command.filter(|_| !matches!(variant, Submitted | Running)), uses);
        (running.enqueues_on, running.status) = (enqueues_on, Some(status));
        Some(())
    }

    pub(super) fn set_destructor(&mut self, step: &Step) -> Option<()> {
        let (object, caller, function) = if step.variant % 4 == 3 {
            (self.owns_context() && self.model.owns(self.context)).then(|| self.need(Feature::OpenCl3))??;
            (self.context, Caller::ContextDestructor, cl!(clSetContextDestructorCallback))
        } else {
            let memory = self.memory_in(step.memory).filter(|&memory| self.kind(memory).is_memory_object())?;
            (memory, Caller::MemoryDestructor, cl!(clSetMemObjectDestructorCallback))
        };
        // The one that is registered first runs last.
        let host = self.model.objects[object].host_memory.take();
        let host = host.filter(|_| self.follows(Action::GiveBack, "host-memory-given-back"));
        let routine = self.routine(caller, host.map(Statement::GiveBack).into_iter().collect());
        self.call(function, values![self.handle(object), Value::Callback(routine), Value::Tally(routine)]);
        self.model.objects[object].destructors.push(routine);
        self.note(if object == self.context { "context-destructor" } else { "destructor" });
        Some(())
    }

    pub(super) fn spawn_thread(&mut self, step: &Step) -> Option<()> {
        use InThread::*;
        let variant = step.choose(&[Wait, Finish, Transfers, SetUserEvent, RetainAndRelease]);
        let (word, uses, body) = match variant {
            Wait => {
                let event = self.event_in(step.event)?;
                self.model.objects[event].is_awaited = true;
                (
                    "wait-in-thread",
                    vec![event],
                    vec![call(cl!(clWaitForEvents), values![1, Address(self.handle(event))])],
                )
            }
            Finish => {
                let queue = self.queue_in(step.queue)?;
                ("finish-in-thread", vec![queue], vec![call(cl!(clFinish), values![self.handle(queue)])])
            }
            Transfers => {
                let (queue, buffer) = (self.queue_in(step.queue)?, self.memory_of(MemoryVariant::Copied, step)?);
                let (value, host) = (self.model.objects[buffer].contents[0]?, self.host_memory(0));
                let read = values![self.handle(queue), self.handle(buffer), flag(true), 0, BYTES, host, 0, Null, Null];
                let holds = vec![Value::Content(host, CELLS - 1).is(Equal, value as usize)];
                let check =
                    claim(holds, Symptom::WrongData, "Appendix A", format!("a thread's read did not give {value}"));
                let round = vec![
                    Statement::Store(host, CELLS, 0),
                    call(cl!(clEnqueueReadBuffer), read),
                    Statement::Check(check),
                ];
                ("read-in-thread", vec![queue, buffer], vec![Statement::Repeat(4, round)])
            }
            SetUserEvent => {
                let (event, set) = self.event_to_set(step.event)?;
                ("set-event-in-thread", vec![event], vec![Statement::Nap, set])
            }
            RetainAndRelease => {
                let object = self.target(&Step { variant: step.part, ..*step })?;
                let (retain, release) = self.kind(object).retain_and_release()?;
                self.make_releases_legal();
                let pair = [retain, release].map(|function| call(function, values![self.handle(object)]));
                ("retains-in-thread", vec![object], vec![Statement::Repeat(50, pair.to_vec())])
            }
        };
        self.note(word);
        let routine = self.routine(Caller::Thread, body.clone());
        self.emit(Statement::Spawn(routine));
        if matches!(variant, SetUserEvent) {
            self.model.objects[uses[0]].setter = Some(routine);
        }
        self.expect_end(routine, None, uses);
        // Its releases must end before a later command can wait for a user event.
        if matches!(variant, RetainAndRelease) {
            self.script.body.extend(body);
            self.await_end(routine);
        }
        Some(())
    }

    /// A user event fails, by itself or under a read.
    pub(super) fn cancel(&mut self, step: &Step) -> Option<()> {
        let has_command = step.variant % 2 == 1 && self.owns_context();
        self.live_context()?;
        let mut read = None;
        if has_command {
            read =
                Some((self.queue_in(step.queue)?, self.memory_of(MemoryVariant::Copied, step)?, self.host_memory(0)));
            self.come_to_rest();
        }
        let user_event = self.new_user_event(0)?;
        let (mut watched, handle) = (user_event, self.handle(user_event));
        if let Some((queue, buffer, host)) = read {
            watched = self.declare(Kind::Event);
            let (queue, event) = (self.handle(queue), Address(self.handle(watched)));
            let arguments = values![queue, self.handle(buffer), flag(false), 0, BYTES, host, 1, Address(handle), event];
            self.call(cl!(clEnqueueReadBuffer), arguments);
            self.call(cl!(clFlush), values![queue]);
            self.note("terminated-command");
        }
        self.note("error-status");
        let routine = self.routine(Caller::Event, Vec::new());
        let arguments =
            values![self.handle(watched), constant!(CL_COMPLETE), Value::Callback(routine), Value::Tally(routine)];
        self.call(cl!(clSetEventCallback), arguments);
        self.call(cl!(clSetUserEventStatus), values![handle, Value::Number(-1)]);
        self.model.objects[user_event].is_unset = false;
        self.expect_end(routine, None, Vec::new());
        self.await_end(routine);
        let seen = "after a user event was set to -1, a callback was given no error";
        self.check(
            Value::Number(0).is(Above, Value::StatusGiven(routine)),
            Symptom::CallbackStatus,
            "clSetEventCallback",
            seen,
        );
        if let Some((.., host)) = read {
            let seen = "a read ran although the user event that it waited for had failed";
            self.check(Value::Content(host, 0).is(Equal, 0), Symptom::WrongData, "clSetUserEventStatus", seen);
            self.emit(Statement::EndOfChecks);
            (self.has_ended, self.expects_destruction) = (true, false);
        }
        self.release(user_event);
        Some(())
    }
}
