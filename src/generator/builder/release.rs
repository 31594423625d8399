//! Retains and releases, what must happen before them, and the clean-up at the end.

use super::prelude::*;

/// What a retain, a release or a query is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Memory,
    Queue,
    Event,
    /// The newest that the program owns.
    Latest(Kind),
}

pub const TARGETS: &[Target] = &[
    Target::Memory,
    Target::Queue,
    Target::Event,
    Target::Latest(Kind::Kernel),
    Target::Latest(Kind::Sampler),
    Target::Latest(Kind::Program),
    Target::Latest(Kind::Context),
    Target::Latest(Kind::Device),
    Target::Latest(Kind::CommandBuffer),
];

impl Kind {
    /// SVM and USM have no count.
    pub(super) fn retain_and_release(self) -> Option<(Function, Function)> {
        Some(match self {
            Kind::Device => (cl!(clRetainDevice), cl!(clReleaseDevice)),
            Kind::Context => (cl!(clRetainContext), cl!(clReleaseContext)),
            Kind::Queue => (cl!(clRetainCommandQueue), cl!(clReleaseCommandQueue)),
            Kind::Sampler => (cl!(clRetainSampler), cl!(clReleaseSampler)),
            Kind::Program => (cl!(clRetainProgram), cl!(clReleaseProgram)),
            Kind::Kernel => (cl!(clRetainKernel), cl!(clReleaseKernel)),
            Kind::Event => (cl!(clRetainEvent), cl!(clReleaseEvent)),
            Kind::CommandBuffer => (ext!(clRetainCommandBufferKHR), ext!(clReleaseCommandBufferKHR)),
            Kind::Svm | Kind::Usm => return None,
            _ => (cl!(clRetainMemObject), cl!(clReleaseMemObject)),
        })
    }

    fn word_for_busy_release(self) -> &'static str {
        match self {
            Kind::Queue => "release-busy-queue",
            Kind::Sampler => "release-busy-sampler",
            Kind::Kernel => "release-busy-kernel",
            Kind::Event => "release-busy-event",
            Kind::CommandBuffer => "release-busy-command-buffer",
            _ => "release-busy-memory",
        }
    }
}

impl Builder<'_> {
    pub(super) fn target(&self, step: &Step) -> Option<ObjectId> {
        match step.choose(TARGETS) {
            Target::Memory => self.owned_in(&self.memories, step.memory),
            Target::Queue => self.owned_in(&self.queues, step.queue),
            Target::Event => self.event_in(step.event),
            Target::Latest(kind) => self.model.latest(kind),
        }
    }

    pub(super) fn retain_step(&mut self, step: &Step) -> Option<()> {
        let object = self.target(step).filter(|&object| !self.model.objects[object].is_fixture)?;
        self.call(self.kind(object).retain_and_release()?.0, values![self.handle(object)]);
        self.model.objects[object].references += 1;
        self.note("retain");
        Some(())
    }

    pub(super) fn release_step(&mut self, object: ObjectId, step: &Step) -> Option<()> {
        (!self.model.objects[object].is_fixture).then_some(())?;
        match self.kind(object) {
            Kind::Usm if step.blocking != 0 || step.part % 2 == 1 => self.blocking_free(object),
            // With two, the other would go on in a context that has lost a device.
            Kind::Device if self.sub_devices.len() > 1 => return None,
            _ => self.release(object),
        }
        Some(())
    }

    pub(super) fn release_fully(&mut self, object: ObjectId) {
        while self.model.owns(object) {
            self.release(object);
        }
    }

    /// Releases what must not outlive the object, and waits for its commands.
    pub(super) fn release_dependants(&mut self, object: ObjectId) {
        for dependant in self.model.all(|other| other.outlived_by.contains(&object)) {
            self.release_fully(dependant);
            self.complete_all(self.model.pending_users(dependant));
        }
    }

    /// The note under `clSetUserEventStatus` allows only events to be released while a command waits for a user event.
    pub(super) fn make_releases_legal(&mut self) {
        self.open_user_events();
        for event in self.model.all(|object| object.is_unset && object.is_awaited) {
            self.model.objects[event].setter.into_iter().for_each(|setter| self.await_end(setter));
        }
    }

    /// Keeps the program legal, and able to clean up, without the object.
    pub(super) fn prepare_last_release(&mut self, object: ObjectId) {
        let kind = self.kind(object);
        if kind == Kind::Device {
            // Only queues are named as keeping a sub-device.
            self.release_fully(self.context);
        }
        self.release_dependants(object);
        self.unmap_where(|mapping| mapping.memory == object);
        self.await_routines_using(object);
        if self.model.objects[object].is_awaited {
            self.set_user_event(object);
        }
        if kind.is_allocation() {
            self.complete_all(self.model.pending_users(object));
        }
        // Once its context and queues are all released, a command may be terminated.
        if self.model.owned(|other| matches!(other.kind, Kind::Context | Kind::Queue)) == [object] {
            self.come_to_rest();
        }
        let lost = |command: &CommandId| self.witness(*command, Some(object)).is_none();
        self.complete_all(self.model.pending(|_| true).into_iter().filter(lost).collect());
    }

    pub(super) fn release(&mut self, object: ObjectId) {
        let (kind, is_last) = (self.kind(object), self.model.objects[object].references == 1);
        if is_last {
            self.prepare_last_release(object);
        }
        if kind != Kind::Event {
            self.make_releases_legal();
        }
        let (context, handle) = (self.handle(self.context), self.handle(object));
        match kind.retain_and_release() {
            Some((_, release)) => self.call(release, values![handle]),
            None if kind == Kind::Usm => self.call(ext!(clMemFreeINTEL), values![context, handle]),
            None => self.emit(Statement::Call(cl!(clSVMFree), values![context, handle], Returns::Ignored)),
        }
        self.model.objects[object].references -= 1;
        if kind == Kind::Queue {
            self.mark_flushed(object);
        }
        self.note_release(object, is_last);
        if self.check_not_destroyed(object) {
            let checks = self.script.body.iter().rev().take_while(|it| matches!(it, Statement::Check(_))).count();
            self.script.body.insert(self.script.body.len() - checks, Statement::Nap);
        }
    }

    fn note_release(&mut self, object: ObjectId, is_last: bool) {
        let Some(_) = self.current_step else { return };
        let kind = self.kind(object);
        if !self.model.pending_users(object).is_empty() && (is_last || kind == Kind::Queue) {
            self.note(kind.word_for_busy_release());
        } else if !is_last {
        } else if kind == Kind::Context {
            self.note("context-released-first");
        } else if !self.model.owned(|child| child.parent == Some(object)).is_empty() {
            self.note("parent-released-first");
        } else if self.model.objects[object].is_unset {
            self.note("released-unset");
        } else if kind != Kind::Event {
            self.note("early-release");
        }
    }

    /// Emits the checks that the object's destructor has not run too early, and says whether there were any.
    pub(super) fn check_not_destroyed(&mut self, object: ObjectId) -> bool {
        let Some(&destructor) = self.model.objects[object].destructors.last() else { return false };
        let (name, alive) = (self.name(object), Value::Runs(destructor).is(Equal, 0));
        let is_context = object == self.context;
        let section = if is_context { "clReleaseContext" } else { "clReleaseMemObject" };
        let keepers = self.model.owned(|other| match is_context {
            true => other.kind == Kind::Queue || other.kind.is_memory_object(),
            false => other.kind == Kind::SubBuffer && other.parent == Some(object),
        });
        if let Some(&keeper) = keepers.first().or(self.model.owns(object).then_some(&object)) {
            let seen = format!("the destructor of {name} ran while the program owned {}", self.name(keeper));
            self.check(alive, Symptom::DestroyedEarly, section, seen);
            return true;
        }
        let users = self.model.pending_users(object).into_iter().rev();
        let mut users = users.filter_map(|user| Some((user, self.model.owned_event(user)?)));
        let Some((user, event)) = users.next() else { return false };
        // A driver may let go of the object a moment before it calls the command complete, but not before it starts.
        let started = Value::status(self.handle(event)).is(AtMost, constant!(CL_RUNNING));
        let seen = format!("the destructor of {name} ran before its {} had started", self.model.commands[user].name);
        self.emit(Statement::Check(claim(vec![alive, started], Symptom::DestroyedEarly, section, seen)));
        true
    }

    fn blocking_free(&mut self, usm: ObjectId) {
        self.make_releases_legal();
        let users = self.model.pending_users(usm);
        users.iter().for_each(|&user| self.ensure_flushed(user));
        self.note("blocking-free");
        self.call(ext!(clMemBlockingFreeINTEL), values![self.handle(self.context), self.handle(usm)]);
        self.model.objects[usm].references = 0;
        self.learn_complete(&users, "clMemBlockingFreeINTEL");
    }

    pub(super) fn come_to_rest(&mut self) {
        self.unmap_where(|_| true);
        self.await_routines();
        self.complete_all(self.model.pending(|_| true));
    }

    /// Releases in the least surprising order. The recipe's own releases give the others.
    pub(super) fn clean_up(&mut self) {
        self.come_to_rest();
        let release_all = |builder: &mut Self, is_wanted: &dyn Fn(Kind) -> bool| {
            for object in builder.model.owned(|object| !object.is_fixture && is_wanted(object.kind)).into_iter().rev() {
                if builder.model.objects[object].is_unset {
                    builder.set_user_event(object);
                }
                builder.release_fully(object);
            }
        };
        release_all(self, &|kind| matches!(kind, Kind::Event | Kind::CommandBuffer));
        let keeps_kernels =
            self.model.latest(Kind::Kernel).is_some() && self.follows(Action::KeepKernels, "kernel-alive");
        if !keeps_kernels {
            release_all(self, &|kind| kind == Kind::Kernel);
        }
        release_all(self, &|kind| !matches!(kind, Kind::Kernel | Kind::Program | Kind::Context | Kind::Device));
        if keeps_kernels {
            self.await_destructors(Kind::is_memory_object);
        }
        release_all(self, &|_| true);
        self.await_destructors(Kind::is_memory_object);
        self.await_destructors(|kind| kind == Kind::Context);
        self.check_each_ran_once();
    }

    fn await_destructors(&mut self, is_wanted: impl Fn(Kind) -> bool) {
        for object in self.model.all(|object| self.expects_destruction && is_wanted(object.kind)).into_iter().rev() {
            let (destructors, name) = (std::mem::take(&mut self.model.objects[object].destructors), self.name(object));
            let (release, register) = match self.kind(object) {
                Kind::Context => ("clReleaseContext", "clSetContextDestructorCallback"),
                _ => ("clReleaseMemObject", "clSetMemObjectDestructorCallback"),
            };
            for &destructor in &destructors {
                let (ran, seen) = (Value::Runs(destructor).is(Above, 0), format!("the destructor of {name} never ran"));
                self.emit(Statement::Await(claim(vec![ran], Symptom::NeverDestroyed, release, seen)));
            }
            for pair in destructors.windows(2) {
                let seen = format!("the destructors of {name} ran in the order of their registration");
                self.check(
                    Value::Turn(pair[0]).is(Above, Value::Turn(pair[1])),
                    Symptom::DestructorOrder,
                    register,
                    seen,
                );
            }
        }
    }
}
