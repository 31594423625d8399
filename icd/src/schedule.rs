//! Commands: what they wait for, what they hold, and running them.

use crate::driver::{Job, code, wait_until};
use crate::event::{Event, now};
use crate::prelude::*;
use crate::switches::SETTINGS;
use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

pub type Work = Arc<dyn Fn(&mut Driver) + Send + Sync>;

/// The three last arguments of an enqueue: the wait list's length, the list, and where the event goes.
pub struct Order(pub cl_uint, pub List<Handle>, pub Room<Handle>);

#[derive(Default)]
pub struct Command {
    pub kind: cl_command_type,
    pub uses: Vec<Handle>,
    pub work: Option<Work>,
    /// Application code that must have returned before the command is complete.
    pub on_host: Option<Job>,
    /// Semaphores to wait for.
    pub semaphores: Vec<Handle>,
    /// How long it runs before its work is done.
    pub duration: Option<Duration>,
    blockers: usize,
    doomed: bool,
}

/// Takes the events of commands that run for a while, one after the other, and lets each go on after its time.
static DEVICE_THREAD: LazyLock<mpsc::Sender<(Handle, Duration)>> = LazyLock::new(|| {
    let (sender, commands) = mpsc::channel();
    std::thread::spawn(move || {
        for (event, duration) in commands {
            std::thread::sleep(duration);
            with(|driver| driver.unblock(vec![event]));
        }
    });
    sender
});

impl Command {
    pub fn new(kind: cl_command_type, uses: &[Handle]) -> Command {
        Command { kind, uses: uses.to_vec(), ..Command::default() }
    }

    pub fn doing(self, work: impl Fn(&mut Driver) + Send + Sync + 'static) -> Command {
        Command { work: Some(Arc::new(work)), ..self }
    }
}

/// Enqueues what `describe` returns, and waits for it if `blocking` is not 0.
pub fn enqueue(
    queue: Handle,
    blocking: cl_bool,
    order: Order,
    describe: impl FnOnce(&mut Driver) -> Outcome<Command>,
) -> cl_int {
    let Order(count, list, out) = order;
    let enqueued = with(|driver| {
        let context = driver.context_of(queue, Kind::Queue)?;
        require(driver.queue(queue)?.properties & CL_QUEUE_ON_DEVICE == 0, CL_INVALID_COMMAND_QUEUE)?;
        require((count == 0) == list.is_null(), CL_INVALID_EVENT_WAIT_LIST)?;
        let waits = list.take(count);
        for &event in &waits {
            require(
                driver.context_of(event, Kind::Event).or(Err(CL_INVALID_EVENT_WAIT_LIST))? == context,
                CL_INVALID_CONTEXT,
            )?;
        }
        let command = describe(driver).inspect_err(|&error| {
            if on(Switch::EventWithError) && !out.is_null() {
                out.fill(1, [driver.add(Body::Event(Event::new(queue, CL_COMMAND_MARKER, error)), context, &[queue])]);
            }
        })?;
        driver.check_uses(&command, context)?;
        let event = driver.submit(queue, command, waits, &out)?;
        if blocking != 0 {
            driver.hold(event);
        }
        driver.unblock(vec![event]);
        Ok(event)
    });
    code(enqueued.and_then(|event| if blocking != 0 { wait_and_let_go(&[event]) } else { Ok(()) }))
}

/// Waits for events that the caller holds, and drops those holds.
pub fn wait_and_let_go(events: &[Handle]) -> Outcome {
    let mut outcome = Ok(());
    for &event in events {
        with(|driver| driver.event(event).map(|event| event.queue).and_then(|queue| driver.flush(queue))).ok();
    }
    for &event in events {
        wait_until(|driver| !driver.event(event).is_ok_and(|event| event.status > CL_COMPLETE));
        with(|driver| {
            if driver.event(event).is_ok_and(|event| event.status < 0) {
                outcome = Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            }
            driver.let_go(event);
        });
    }
    outcome
}

impl Driver {
    pub fn check_uses(&self, command: &Command, context: Handle) -> Outcome {
        require(
            command.uses.iter().all(|used| self.objects.get(used).is_some_and(|used| used.context == context)),
            CL_INVALID_CONTEXT,
        )
    }

    /// Leaves the command with one blocker for the caller to remove.
    fn submit(
        &mut self,
        queue: Handle,
        mut command: Command,
        waits: Vec<Handle>,
        out: &Room<Handle>,
    ) -> Outcome<Handle> {
        if self.is_orphan(queue) || command.uses.iter().any(|&used| self.is_orphan(used)) {
            command.work = None;
        }
        if on(Switch::LeaksMemory) {
            std::hint::black_box(vec![1u8; 4096].leak());
        }
        let context = self.context_of(queue, Kind::Queue)?;
        let event = self.add(Body::Event(Event::new(queue, command.kind, CL_QUEUED)), context, &[queue]);
        self.object(event, Kind::Event)?.references = (!out.is_null()).into();
        out.fill(1, [event]);
        if on(Switch::HoldsMemory) {
            let memory: Vec<_> = command.uses.iter().copied().filter(|&used| self.memory(used).is_ok()).collect();
            memory.iter().for_each(|&used| self.hold(used));
            self.object(event, Kind::Event)?.holds.extend(memory);
        }
        command.uses.push(event);
        command.uses.extend(&waits);
        command.uses.iter().for_each(|&used| self.hold(used));

        self.commands_enqueued += 1;
        let number = self.commands_enqueued;
        let state = self.queue(queue)?;
        let earlier = state.admit(number, event, command.kind, waits.is_empty());
        command.blockers = 1;
        if [Switch::ReleaseDoesNotFlush, Switch::OnlyLastReleaseFlushes].into_iter().any(on) {
            state.unflushed.push(event);
            command.blockers += 1;
        }
        let explicit = waits.iter().map(|&wait| (wait, true));
        for (blocker, passes_errors) in explicit.chain(earlier.into_iter().map(|earlier| (earlier, false))) {
            let blocker = self.event(blocker)?;
            command.doomed |= blocker.status < 0;
            if blocker.status > CL_COMPLETE {
                blocker.waiters.push((event, passes_errors));
                command.blockers += 1;
            }
        }
        for &semaphore in &command.semaphores {
            command.blockers += usize::from(!self.semaphore(semaphore)?.take_or_queue(event));
        }
        let state = self.event(event)?;
        (state.number, state.command) = (number, Some(command));
        Ok(event)
    }

    pub fn flush(&mut self, queue: Handle) -> Outcome {
        let unflushed = std::mem::take(&mut self.queue(queue)?.unflushed);
        self.unblock(unflushed);
        Ok(())
    }

    /// Removes one blocker from each command, and runs all that this sets free.
    pub fn unblock(&mut self, events: Vec<Handle>) {
        let mut events = VecDeque::from(events);
        while let Some(event) = events.pop_front() {
            let Ok(Event { command: Some(command), times, status, .. }) = self.event(event) else { continue };
            command.blockers -= 1;
            if command.blockers > 0 {
                continue;
            }
            if *status != CL_RUNNING {
                times[1..3].fill(now());
            }
            if command.doomed && !on(Switch::RunsAfterError) {
                events.extend(self.end(event, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST));
                continue;
            }
            if let Some(duration) = command.duration.take() {
                (command.blockers, *status) = (1, CL_RUNNING);
                DEVICE_THREAD.send((event, duration)).expect("the device thread never ends");
                continue;
            }
            let (work, on_host) = (command.work.take(), command.on_host.take());
            if let Some(work) = work {
                work(self);
            }
            match on_host {
                None => events.extend(self.end(event, CL_COMPLETE)),
                Some(job) => self.due.push(Box::new(move || {
                    job();
                    with(|driver| driver.end_and_go_on(event, CL_COMPLETE));
                })),
            }
        }
    }

    pub fn end_and_go_on(&mut self, event: Handle, status: cl_int) {
        let waiters = self.end(event, status);
        self.unblock(waiters);
    }

    /// Gives an event its final status, and returns the commands that waited for it.
    fn end(&mut self, handle: Handle, status: cl_int) -> Vec<Handle> {
        let Ok(event) = self.event(handle) else { return Vec::new() };
        event.status = status;
        event.times[3] = now();
        let (queue, number, command) = (event.queue, event.number, event.command.take());
        let waiters = std::mem::take(&mut event.waiters);
        self.run_event_callbacks(handle);
        if let Ok(queue) = self.queue(queue) {
            queue.pending.remove(&number);
        }
        for &(waiter, passes_errors) in &waiters {
            if let Ok(Event { command: Some(command), .. }) = self.event(waiter) {
                command.doomed |= passes_errors && status < 0;
            }
        }
        if let Some(command) = command.filter(|command| !SETTINGS.leaky_commands.contains(&command.kind)) {
            command.uses.into_iter().for_each(|used| self.let_go(used));
        }
        waiters.into_iter().map(|(waiter, _)| waiter).collect()
    }

    pub fn cancel_commands_using(&mut self, released: Handle) {
        for object in self.objects.values_mut() {
            if let Body::Event(Event { command: Some(command), .. }) = &mut object.body
                && command.uses.contains(&released)
            {
                command.work = None;
            }
        }
    }
}
