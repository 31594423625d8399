//! Plays a recipe against the model, and writes the script. A step that returns `None` was left out; what it had
//! prepared until then stays, and is legal too.

mod bugs;
mod enqueue;
mod kernels;
mod objects;
mod queries;
mod release;
mod routines;
mod transfers;
mod waits;

pub use bugs::BUGS;
pub use objects::MEMORY_VARIANTS;
pub use release::{TARGETS, Target};

use super::model::{Kind, Model, ObjectId};
use super::recipe::{Action, Recipe, Step};
use super::script::{Claim, Comparison, Function, Returns, Script, Statement, Value, Variable};
use super::symptom::Symptom;
use super::{Feature, Features};
use crate::rules::Rule;
use std::collections::{BTreeMap, BTreeSet};

/// What every part of the builder needs.
mod prelude {
    pub(super) use super::{Builder, claim};
    pub(super) use crate::generator::Feature;
    pub(super) use crate::generator::model::{Command, CommandId, Kind, ObjectId};
    pub(super) use crate::generator::recipe::{Action, Step};
    pub(super) use crate::generator::script::Relation::*;
    pub(super) use crate::generator::script::Value::{Address, Array, Null};
    pub(super) use crate::generator::script::*;
    pub(super) use crate::generator::symptom::Symptom;
}

pub struct Program {
    pub script: Script,
    /// The model at the end, with the whole order of the commands.
    pub model: Model,
    /// What the program does, in words such as "sub-buffer" or "release-busy-queue", with the steps that do it.
    /// `None` stands for the clean-up at the end.
    pub traits: BTreeMap<&'static str, BTreeSet<Option<usize>>>,
    /// The one rule that it breaks.
    pub bug: Option<Rule>,
}

struct Builder<'a> {
    offered: &'a Features,
    recipe: &'a Recipe,
    script: Script,
    model: Model,
    traits: BTreeMap<&'static str, BTreeSet<Option<usize>>>,
    bug: Option<Rule>,
    current_step: Option<usize>,
    context: ObjectId,
    sub_devices: Vec<ObjectId>,
    queues: BTreeMap<u8, ObjectId>,
    memories: BTreeMap<u8, ObjectId>,
    events: BTreeMap<u8, ObjectId>,
    /// The callbacks and threads that the main thread has not yet seen end.
    running: Vec<routines::Running>,
    last_value: u32,
    /// A bug or a terminated command may keep objects alive.
    expects_destruction: bool,
    has_ended: bool,
}

pub fn build(recipe: &Recipe, offered: &Features) -> Program {
    let mut builder = Builder {
        offered,
        recipe,
        script: Script { variables: vec![("cl_device_id", "device".into())], ..Script::default() },
        model: Model::default(),
        traits: BTreeMap::new(),
        bug: None,
        current_step: None,
        context: 0,
        sub_devices: Vec::new(),
        queues: BTreeMap::new(),
        memories: BTreeMap::new(),
        events: BTreeMap::new(),
        running: Vec::new(),
        last_value: 0,
        expects_destruction: true,
        has_ended: false,
    };
    builder.open_context();
    for (index, step) in recipe.0.iter().enumerate() {
        if !builder.has_ended {
            builder.current_step = Some(index);
            builder.play(step);
        }
    }
    builder.current_step = None;
    builder.clean_up();
    Program { script: builder.script, model: builder.model, traits: builder.traits, bug: builder.bug }
}

fn claim(any: Vec<Comparison>, symptom: Symptom, section: &'static str, seen: impl Into<String>) -> Claim {
    Claim { any, symptom, section, seen: seen.into() }
}

impl Builder<'_> {
    fn play(&mut self, step: &Step) -> Option<()> {
        match step.action {
            Action::OwnContext | Action::GiveBack | Action::KeepKernels => None,
            Action::NewQueue => self.new_queue(step).map(drop),
            Action::NewMemory => self.new_memory(step).map(drop),
            Action::UserEvent => self.new_user_event(step.event).map(drop),
            Action::Read | Action::Write => self.transfer(step),
            Action::Fill => self.fill(step),
            Action::Copy => self.copy(step),
            Action::Map => self.map(step),
            Action::Unmap => self.unmap_step(step),
            Action::Migrate => self.migrate(step),
            Action::Launch => self.launch(step),
            Action::Slow => self.slow(step),
            Action::Native => self.native(step),
            Action::Marker | Action::Barrier => self.marker_or_barrier(step),
            Action::Record => self.record(step).map(drop),
            Action::Replay => self.replay(step),
            Action::QueueFree => self.queue_free(step),
            Action::Bind => self.prepare_launch(step).map(|_| self.note("set-argument")),
            Action::Clone => self.clone_kernel(step),
            Action::SetEvent => self.event_in(step.event).map(|event| self.set_user_event(event)),
            Action::Flush => self.owned_in(&self.queues, step.queue).map(|queue| self.flush(queue)),
            Action::Finish => self.owned_in(&self.queues, step.queue).map(|queue| self.finish(queue)),
            Action::Wait => self.wait_step(step),
            Action::Poll => self.poll(step),
            Action::Peek => self.peek(),
            Action::Callback => self.set_callback(step),
            Action::Destructor => self.set_destructor(step),
            Action::Retain => self.retain_step(step),
            Action::Release => self.target(step).and_then(|object| self.release_step(object, step)),
            Action::Query => self.query(step),
            Action::Thread => self.spawn_thread(step),
            Action::Refused => self.refused_call(step),
            Action::Cancel => self.cancel(step),
            Action::Bug => self.plant(step),
        }
    }

    fn note(&mut self, word: &'static str) {
        self.traits.entry(word).or_default().insert(self.current_step);
    }

    /// Whether the recipe has this action anywhere. If so, `word` is that step's doing.
    fn follows(&mut self, action: Action, word: &'static str) -> bool {
        let place = self.recipe.find(action);
        if place.is_some() {
            self.traits.entry(word).or_default().insert(place);
        }
        place.is_some()
    }

    fn need(&mut self, feature: Feature) -> Option<()> {
        self.offered.contains(&feature).then(|| _ = self.script.needs.insert(feature))
    }

    fn variable(&mut self, c_type: &'static str, stem: &str) -> Variable {
        let is_namesake = |name: &String| name.trim_end_matches(|letter: char| letter.is_ascii_digit()) == stem;
        let number = 1 + self.script.variables.iter().filter(|(_, name)| is_namesake(name)).count();
        self.script.variables.push((c_type, format!("{stem}{number}")));
        Variable(self.script.variables.len() - 1)
    }

    fn handle(&self, object: ObjectId) -> Variable {
        self.model.objects[object].variable
    }

    fn kind(&self, object: ObjectId) -> Kind {
        self.model.objects[object].kind
    }

    fn name(&self, object: ObjectId) -> String {
        self.script.variables[self.handle(object).0].1.clone()
    }

    fn owned_in(&self, slots: &BTreeMap<u8, ObjectId>, slot: u8) -> Option<ObjectId> {
        slots.get(&slot).copied().filter(|&object| self.model.owns(object))
    }

    fn event_in(&self, slot: u8) -> Option<ObjectId> {
        self.owned_in(&self.events, slot).filter(|_| slot != 0)
    }

    /// It fits in one channel of a pixel, and differs from those before it.
    fn new_value(&mut self) -> u32 {
        self.last_value = self.last_value % 240 + 10 + u32::from(self.last_value >= 240);
        self.last_value
    }

    fn emit(&mut self, statement: Statement) {
        self.script.body.push(statement);
    }

    fn call(&mut self, function: Function, arguments: Vec<Value>) {
        self.emit(Statement::Call(function, arguments, Returns::Success));
    }

    fn check(&mut self, holds: Comparison, symptom: Symptom, section: &'static str, seen: impl Into<String>) {
        self.emit(Statement::Check(claim(vec![holds], symptom, section, seen)));
    }

    fn host_memory(&mut self, value: u32) -> Variable {
        let host = self.variable("cl_uint *", "host");
        self.emit(Statement::NewHostMemory(host, value));
        host
    }

    fn give_back(&mut self, host: Variable) {
        if self.follows(Action::GiveBack, "host-memory-given-back") {
            self.emit(Statement::GiveBack(host));
        }
    }
}
