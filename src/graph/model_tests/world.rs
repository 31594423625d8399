//! Makes each call three times: to the graph, as the layer would; to the driver, if it is let through; and to
//! the model. It asks no questions, so it serves correct programs and faulty ones.

use super::driver::{Driver, STRIDE};
use super::host::{Listener, new_graph};
use super::model::{Access, Command, CommandId, Mapping, Model, ObjectId, Role};
use crate::graph::{
    Action, ArgumentType, Caller, Class, Free, Graph, Handle, Home, Host, Map, New, Op, Order, Parameter, Proof,
    Purpose, Refusal, Region, Span, Target, Token, Work, lock,
};
use crate::rules::{Kind, Rule, SiteId, State};
use crate::trace::Change;
use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

pub const SIZE: usize = STRIDE / 2;

/// The `quick_` operations.
#[derive(Clone, Copy)]
pub enum Quick {
    Buffer,
    Retain,
    Release,
    Bind,
    Launch,
}

thread_local! {
    static HOME: Home = const { Home::new() };
    /// A bit for each `Quick` that has applied.
    pub static APPLIED: Cell<u32> = const { Cell::new(0) };
}

pub struct World {
    pub graph: Graph,
    pub model: Model,
    pub driver: Driver,
    listener: &'static Listener,
    /// Each step is a site of its own.
    pub site: SiteId,
    pub findings: Vec<(Rule, SiteId)>,
    pub created_at: Vec<SiteId>,
    destructors: HashMap<ObjectId, Token>,
}

/// What a command does besides using its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Effect {
    #[default]
    None,
    Blocks,
    Maps,
    /// The index of a mapping, which may be closed already.
    Unmaps(usize),
    Frees,
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Wait,
    Query,
    Callback,
}

impl World {
    pub fn new(quarantine_objects: usize) -> World {
        let (graph, listener) = new_graph(quarantine_objects, true);
        World {
            graph,
            model: Model::default(),
            driver: Driver::default(),
            listener,
            site: SiteId(1),
            findings: Vec::new(),
            created_at: Vec::new(),
            destructors: HashMap::new(),
        }
    }

    pub fn handle(&self, object: ObjectId) -> Handle {
        self.driver.handles[object]
    }

    fn class(&self, object: ObjectId) -> Class {
        Class::of(self.model.objects[object].kind)
    }

    /// Runs an operation, keeps its findings and makes the releases that it makes due.
    pub fn call<T>(&mut self, operation: impl FnOnce(&Graph, &mut Op) -> T) -> (T, Option<Refusal>) {
        let mut op = Op::new(1, 0);
        op.site = self.site;
        let result = operation(&self.graph, &mut op);
        self.findings.extend(op.findings.iter().map(|finding| (finding.rule, finding.blamed.site)));
        op.due.take_each(|deferred| {
            if deferred.kind == Kind::Svm {
                let context = self.driver.handles.iter().rposition(|&handle| handle == deferred.context).unwrap();
                assert!(self.driver.references[context] > 0, "a deferred free comes after its context's release");
            }
            self.driver.release(deferred.handle);
            self.graph.settled(deferred);
        });
        (result, op.refusal)
    }

    /// In two steps of three, tries a quick operation in place of the full one, as the layer does.
    fn quickly<T>(
        &mut self,
        which: Quick,
        operation: impl FnOnce(&Graph, &mut Op, Caller) -> Option<T>,
    ) -> Option<(T, Option<Refusal>)> {
        let site = Some(self.site).filter(|site| site.0 % 3 != 0)?;
        let (result, refusal) =
            HOME.with(|home| self.call(|graph, op| operation(graph, op, Caller { site, thread: 1, home })));
        let result = result?;
        APPLIED.set(APPLIED.get() | 1 << which as u32);
        Some((result, refusal))
    }

    /// Whether a call that is given `handle` goes on.
    pub fn admit(&mut self, handle: Handle, class: Class, purpose: Purpose) -> bool {
        let vet = |graph: &Graph, op: &mut Op| graph.vet(op, handle, class, Parameter::default(), purpose);
        self.call(|graph, op| graph.owned(handle, class).or_else(|| vet(graph, op))).1.is_none()
    }

    fn admit_object(&mut self, object: ObjectId, purpose: Purpose) -> bool {
        self.model.objects[object].kind == Kind::Svm || self.admit(self.handle(object), self.class(object), purpose)
    }

    fn add(&mut self, kind: Kind, parent: Option<ObjectId>) -> (ObjectId, Handle) {
        self.created_at.push(self.site);
        (self.model.add(kind, parent), self.driver.create(kind))
    }

    /// `source` is the parent, or the kernel to clone. `bytes` is for memory, and `out_of_order` for a queue.
    pub fn create(
        &mut self,
        kind: Kind,
        source: Option<ObjectId>,
        bytes: Range<usize>,
        out_of_order: bool,
    ) -> ObjectId {
        let original = source.filter(|&source| self.model.objects[source].kind == Kind::Kernel);
        let parent = original.map_or(source, |original| self.model.objects[original].parent);
        assert!(source.is_none_or(|source| self.admit_object(source, Purpose::Use)));
        let (id, handle) = self.add(kind, parent);
        let new = New {
            bytes: bytes.len() as u64,
            offset: bytes.start,
            out_of_order,
            user_event: kind == Kind::Event,
            original: original.map_or(0, |original| self.handle(original)),
            ..New::of(kind, parent.map_or(0, |parent| self.handle(parent)))
        };
        let quick = self.quickly(Quick::Buffer, |graph, op, caller| {
            (kind == Kind::Buffer).then(|| graph.quick_buffer(op, caller.home, new.parent, handle, new.bytes))?
        });
        match (quick, kind) {
            (Some((object, _)), _) => {
                self.listener.changed(&Change::Created { object, parent: None, bytes: 0, label: None })
            }
            (_, Kind::Svm) => {
                self.call(|graph, op| graph.allocate(op, new.parent, kind, handle..handle + SIZE, false)).0
            }
            _ => self.call(|graph, op| graph.create(op, handle, &new, false)).0,
        }
        let arguments = original.map(|original| self.model.objects[original].arguments).unwrap_or_default();
        let object = &mut self.model.objects[id];
        (object.bytes, object.out_of_order, object.arguments) = (bytes, out_of_order, arguments);
        object.is_unset_user_event = new.user_event;
        id
    }

    pub fn retain(&mut self, object: ObjectId) {
        let (handle, class) = (self.handle(object), self.class(object));
        assert!(self.admit(handle, class, Purpose::Retain));
        self.driver.references[object] += 1;
        self.model.objects[object].references += 1;
        if self
            .quickly(Quick::Retain, |graph, _, caller| graph.quick_retain(caller, handle, class).then_some(()))
            .is_none()
        {
            self.call(|graph, op| graph.retain(op, handle, class));
        }
    }

    pub fn release(&mut self, object: ObjectId) {
        let (handle, class) = (self.handle(object), self.class(object));
        if self.model.objects[object].kind == Kind::Svm {
            self.free(object, 0);
        } else if let Some((deletion, refusal)) = self.quickly(Quick::Release, |graph, op, caller| {
            let object = graph.name_if_owned(caller.home, handle, class)?;
            op.takes_deletion = true;
            assert!(graph.quick_release(op, caller.home, handle, class));
            Some(op.deleted_bytes.map(|bytes| Change::Deleted { object, bytes }))
        }) {
            deletion.inspect(|deletion| self.listener.changed(deletion));
            self.finish_release(object, refusal);
        } else if self.admit(handle, class, Purpose::Release) {
            let (_, refusal) = self.call(|graph, op| graph.release(op, handle, class));
            self.finish_release(object, refusal);
        }
    }

    pub fn free(&mut self, svm: ObjectId, offset: usize) {
        let context = self.handle(self.model.objects[svm].context);
        let free = Free { kind: Kind::Svm, context, address: self.handle(svm) + offset, function: 1, blocks: false };
        let (_, refusal) = self.call(|graph, op| graph.free(op, free));
        self.finish_release(svm, refusal);
    }

    fn finish_release(&mut self, object: ObjectId, refusal: Option<Refusal>) {
        match refusal {
            None => self.driver.release(self.handle(object)),
            Some(Refusal::Postponed) => {}
            Some(_) => return,
        }
        self.model.objects[object].references -= 1;
    }

    /// The driver refuses an argument of another context.
    pub fn bind(&mut self, kernel: ObjectId, index: usize, argument: Option<ObjectId>) {
        let (target, value) = (Target::Kernel(self.handle(kernel)), argument.map_or(0, |id| self.handle(id)));
        let is_svm = argument.is_some_and(|id| self.model.objects[id].kind == Kind::Svm);
        let kernel_handle = self.handle(kernel);
        let quick = self.quickly(Quick::Bind, |graph, _, caller| {
            (!is_svm && graph.quick_bind(caller, kernel_handle, index as u32, value)).then_some(())
        });
        let (changed, _) = self.call(|graph, op| match is_svm {
            _ if quick.is_some() => true,
            true => graph.bind_pointer(op, target, index as u32, value + SIZE / 2),
            false => graph.bind(op, target, index as u32, value, |_| ArgumentType::Undisclosed),
        });
        if argument.is_none_or(|id| self.model.objects[id].context == self.model.objects[kernel].context) {
            self.model.objects[kernel].arguments[index] = argument;
        } else {
            assert!(changed);
            self.call(|graph, op| graph.unbind(op, target, index as u32));
        }
    }

    pub fn set_destructor(&mut self, buffer: ObjectId) {
        let handle = self.handle(buffer);
        let token = self.call(|graph, op| graph.token(op, handle)).0.unwrap();
        self.call(|graph, op| graph.expect_destructor(op, token));
        self.model.objects[buffer].has_destructor = true;
        self.destructors.insert(buffer, token);
    }

    fn region(&self, access: &Access) -> Region {
        let start = access.bytes.start - self.model.objects[access.memory].bytes.start;
        Region::Bytes(Span::flat(start, access.bytes.len()))
    }

    /// Of a launch, the call names only the kernel, which comes first among what it uses.
    pub fn enqueue(&mut self, mut command: Command, effect: Effect, wants_event: bool) {
        let is_launch = command.uses.first().is_some_and(|&first| self.model.objects[first].kind == Kind::Kernel);
        let named = if is_launch { command.uses[..1].to_vec() } else { command.uses.clone() };
        for &object in named.iter().chain(&command.waits).chain([&command.queue]) {
            assert!(self.admit_object(object, Purpose::Use));
        }
        let waits: Vec<_> = command.waits.iter().map(|&event| self.handle(event)).collect();
        let handles: Vec<_> = named.iter().map(|&object| self.handle(object)).collect();
        let mut work = Work { queue: self.handle(command.queue), waits: &waits, ..Work::default() };
        work.is_blocking = effect == Effect::Blocks;
        work.order = match command.role {
            Role::Work => Order::Work,
            Role::Marker => Order::Marker,
            Role::Barrier => Order::Barrier,
        };
        for (&object, &handle) in named.iter().zip(&handles) {
            match self.model.objects[object].kind {
                Kind::Svm if effect == Effect::Frees => {
                    work.action = Action::Free { pointers: &handles, by_callback: false }
                }
                Kind::Svm => _ = work.fills("svm_ptr", handle + SIZE - 1, 1),
                _ => work.objects.push(handle),
            }
        }
        for access in command.accesses.iter().filter(|_| !is_launch && effect != Effect::Maps) {
            let touch = if access.writes { Work::writes } else { Work::reads };
            touch(&mut work, self.handle(access.memory), self.region(access));
        }
        if let Effect::Unmaps(mapping) = effect {
            work.unmaps(handles[0], self.model.mappings[mapping].pointer);
        }
        let quick = self.quickly(Quick::Launch, |graph, op, caller| {
            (is_launch && !work.is_blocking)
                .then(|| graph.quick_launch(op, caller.home, work.queue, handles[0], &waits))?
        });
        let ticket = quick.map(|(ticket, _)| ticket).or_else(|| self.call(|graph, op| graph.enqueue(op, &work)).0);
        let Some(ticket) = ticket else { return };

        let id: CommandId = self.model.commands.len();
        let mut map = None;
        match effect {
            Effect::Unmaps(mapping) if self.model.mappings[mapping].unmap.is_some() => {
                return self.call(|graph, op| graph.withdraw(op, ticket, &work, false)).0;
            }
            Effect::Unmaps(mapping) => self.model.mappings[mapping].unmap = Some(id),
            Effect::Maps => {
                let (access, pointer) = (command.accesses[0].clone(), (1 << 40) + id * STRIDE);
                let (region, host) = (self.region(&access), pointer..pointer + access.bytes.len());
                map = Some(Map { memory: handles[0], region, for_writing: access.writes, host });
                self.model.mappings.push(Mapping { access, pointer, map: id, unmap: None });
            }
            Effect::Frees => self.finish_release(named[0], None),
            Effect::None | Effect::Blocks => {}
        }
        let mut returned = 0;
        if wants_event {
            let (event, handle) = self.add(Kind::Event, Some(self.model.objects[command.queue].context));
            (command.event, self.model.objects[event].command, returned) = (Some(event), Some(id), handle);
        }
        self.model.commands.push(command);
        self.model.learn_complete(|other, _| other == id && work.is_blocking);
        let proof = work.is_blocking.then_some(Proof::Wait);
        self.call(|graph, op| graph.enqueued(op, ticket, returned, map.as_ref(), proof));
    }

    pub fn finish(&mut self, queue: ObjectId) {
        let handle = self.handle(queue);
        let ticket = self.call(|graph, op| graph.before_finish(op, handle)).0.unwrap();
        self.call(|graph, op| graph.finished(op, ticket, Proof::Wait));
        self.model.learn_complete(|_, command| command.queue == queue);
    }

    pub fn see_complete(&mut self, event: ObjectId, way: Way) {
        let handle = self.handle(event);
        self.call(|graph, op| match way {
            Way::Wait => {
                let wait = graph.before_wait(op, handle).unwrap();
                graph.after_wait(op, wait, Some(Proof::Wait));
            }
            Way::Query => graph.event_ended(op, handle, Proof::Signal),
            Way::Callback => {
                let token = graph.expect_callback(op, handle).unwrap();
                graph.event_callback_runs(op, token, Proof::Signal);
                graph.callback_returned(op, token);
            }
        });
        self.model.learn_complete(|_, command| command.event == Some(event));
    }

    pub fn set_user_event(&mut self, event: ObjectId) {
        let handle = self.handle(event);
        self.call(|graph, op| graph.set_user_event(op, handle, false));
        self.model.objects[event].is_unset_user_event = false;
    }

    /// Lets the driver delete what it can, and compares the three.
    pub fn end_step(&mut self) {
        while let deleted @ [_, ..] = &self.driver.collect(&self.model)[..] {
            for &object in deleted {
                let Some(token) = self.destructors.remove(&object) else { continue };
                self.call(|graph, op| graph.destructor_runs(op, token, true));
                let parts = self.model.all(|id, _| self.model.storage(id) == object);
                self.model.learn_complete(|_, command| command.uses.iter().any(|used| parts.contains(used)));
            }
        }
        let kept_without_layer = Driver::kept(&self.model, self.model.all(|_, object| object.references > 0));
        let (names, states) = (lock(&self.listener.names), lock(&self.listener.states));
        for (id, (object, state)) in self.model.objects.iter().zip(self.model.states()).enumerate() {
            assert_eq!(states[&names[id]], state, "object {id} at {:?}: {object:?}", self.site);
            if object.kind != Kind::Svm && !self.driver.has_reused_address_of(id) {
                let (handle, class) = (self.handle(id), self.class(id));
                let answers = [self.graph.owned(handle, class).is_some(), self.graph.surely_owns(handle, class)];
                assert_eq!(answers, [state == State::Owned; 2], "the quick answers for {object:?}");
            }
            let is_visible = object.references > 0 || object.has_destructor;
            assert!(
                !is_visible || self.driver.exists[id] == kept_without_layer[id],
                "the quarantine shows: {object:?}"
            );
        }
        self.site.0 += 1;
    }
}
