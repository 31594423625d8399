//! Turns random numbers into the steps of a correct program. A step that the model forbids is left out.

use super::model::{Access, Command, Model, ObjectId, Role};
use super::world::{Effect, SIZE, Way, World};
use crate::rules::Kind;
use std::ops::Range;

pub const MEMORY: &[Kind] = &[Kind::Buffer, Kind::SubBuffer];

/// The choices of one step.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    pub fn flip(&mut self) -> bool {
        self.below(2) == 0
    }

    pub fn pick<T: Copy>(&mut self, among: &[T]) -> Option<T> {
        (!among.is_empty()).then(|| among[self.below(among.len())])
    }

    /// On a coarse grid, so that ranges often meet end to end.
    fn part_of(&mut self, bytes: &Range<usize>) -> Range<usize> {
        const GRID: usize = SIZE / 4;
        let start = bytes.start + self.below(bytes.len() / GRID) * GRID;
        start..start + (1 + self.below((bytes.end - start) / GRID)) * GRID
    }
}

/// An empty command on one of the queues of `context`, with a random wait list.
pub fn draft(model: &Model, dice: &mut Dice, context: ObjectId, role: Role) -> Option<Command> {
    let queue = dice.pick(&model.owned(&[Kind::Queue], Some(context)))?;
    let events = model.owned(&[Kind::Event], Some(context));
    let waits = (0..dice.below(4).saturating_sub(1)).filter_map(|_| dice.pick(&events)).collect();
    Some(model.ordered(Command { queue, role, waits, ..Command::default() }))
}

pub fn using(model: &Model, dice: &mut Dice, object: ObjectId) -> Option<Command> {
    Some(Command { uses: vec![object], ..draft(model, dice, model.objects[object].context, Role::Work)? })
}

pub fn transfer(model: &Model, dice: &mut Dice) -> Option<Command> {
    let memory = dice.pick(&model.owned(MEMORY, None))?;
    let access = Access { memory, bytes: dice.part_of(&model.objects[memory].bytes), writes: dice.flip() };
    Some(Command { accesses: vec![access], ..using(model, dice, memory)? })
}

/// The launch, and those of its arguments that the program no longer owns.
pub fn launch(model: &Model, dice: &mut Dice) -> Option<(Command, Vec<ObjectId>)> {
    let kernel = dice.pick(&model.owned(&[Kind::Kernel], None))?;
    let mut command = using(model, dice, kernel)?;
    for argument in model.objects[kernel].arguments.into_iter().flatten() {
        command.uses.push(argument);
        if MEMORY.contains(&model.objects[argument].kind) {
            command.accesses.push(Access {
                memory: argument,
                bytes: model.objects[argument].bytes.clone(),
                writes: false,
            });
        }
    }
    let released = command.uses.iter().copied().filter(|&used| model.objects[used].references == 0).collect();
    Some((command, released))
}

/// Whether the release is legal, and leaves the program able to clean up.
fn may_release(model: &Model, id: ObjectId) -> bool {
    let object = &model.objects[id];
    let is_here = |other: ObjectId| model.objects[other].context == object.context;
    match object.kind {
        _ if object.references > 1 => true,
        Kind::Context => {
            let needs_freeing = |svm: ObjectId| model.objects[svm].references > 0 || !model.users(svm).is_empty();
            model.all(|other, svm| svm.kind == Kind::Svm && is_here(other) && needs_freeing(other)).is_empty()
        }
        Kind::Queue => {
            model.can_wait_without(id) && !model.open_mappings().any(|(_, open)| is_here(open.access.memory))
        }
        Kind::Event if object.is_unset_user_event => model.users(id).is_empty(),
        Kind::Event => model.can_wait_without(id),
        Kind::Svm => model.users(id).is_empty(),
        _ => !model.is_mapped(id),
    }
}

fn create(world: &mut World, dice: &mut Dice) -> Option<()> {
    use Kind::*;
    let (kind, sources): (_, &[_]) = match dice.below(16) {
        0 => return open_context(world, dice),
        1 | 2 => (Queue, &[Context]),
        3..=5 => (Buffer, &[Context]),
        6 | 7 => (SubBuffer, &[Buffer]),
        8 => (Program, &[Context]),
        9 | 10 => (Kernel, &[Program, Kernel]),
        11 => (Sampler, &[Context]),
        12 => (Event, &[Context]),
        _ => (Svm, &[Context]),
    };
    let source = dice.pick(&world.model.owned(sources, None))?;
    let bytes = match kind {
        Buffer | Svm => 0..SIZE,
        SubBuffer => dice.part_of(&(0..SIZE)),
        _ => 0..0,
    };
    let created = world.create(kind, Some(source), bytes, dice.flip());
    if kind == Buffer && dice.below(4) == 0 {
        world.set_destructor(created);
    }
    Some(())
}

pub fn open_context(world: &mut World, dice: &mut Dice) -> Option<()> {
    (world.model.owned(&[Kind::Context], None).len() < 3).then(|| {
        let context = Some(world.create(Kind::Context, None, 0..0, false));
        let program = Some(world.create(Kind::Program, context, 0..0, false));
        world.create(Kind::Kernel, program, 0..0, false);
        world.create(Kind::Queue, context, 0..0, dice.flip());
    })
}

fn enqueue(world: &mut World, dice: &mut Dice) -> Option<()> {
    let model = &world.model;
    let (command, effect) = match dice.below(14) {
        0..=2 => (transfer(model, dice)?, Effect::None),
        3 => (transfer(model, dice).filter(|command| !model.is_blocked(command))?, Effect::Blocks),
        4 => (transfer(model, dice)?, Effect::Maps),
        5 => {
            let open = dice.pick(&model.open_mappings().map(|(index, _)| index).collect::<Vec<_>>())?;
            (using(model, dice, model.mappings[open].access.memory)?, Effect::Unmaps(open))
        }
        6..=8 => (launch(model, dice).filter(|(_, released)| released.is_empty())?.0, Effect::None),
        9 | 10 => {
            let (queue, role) =
                (dice.pick(&model.owned(&[Kind::Queue], None))?, dice.pick(&[Role::Marker, Role::Barrier])?);
            (draft(model, dice, model.objects[queue].context, role)?, Effect::None)
        }
        _ => {
            let svm = dice.pick(&model.owned(&[Kind::Svm], None))?;
            let command = using(model, dice, svm)?;
            let frees = dice.below(3) == 0 && model.users(svm).is_subset(&command.after);
            (command, if frees { Effect::Frees } else { Effect::None })
        }
    };
    model.conflicts(&command).is_empty().then(|| world.enqueue(command, effect, dice.flip()))
}

fn synchronize(world: &mut World, dice: &mut Dice) -> Option<()> {
    let model = &world.model;
    let id = dice.pick(&model.owned(&[Kind::Queue, Kind::Event], None))?;
    if model.objects[id].is_unset_user_event {
        world.set_user_event(id);
    } else if model.objects[id].kind == Kind::Queue {
        let would_hang = model.pending().any(|(_, command)| command.queue == id && model.is_blocked(command));
        (!would_hang).then(|| world.finish(id))?;
    } else if model.objects[id].command.is_none_or(|command| !model.is_blocked(&model.commands[command])) {
        world.see_complete(id, dice.pick(&[Way::Wait, Way::Query, Way::Callback])?);
    }
    Some(())
}

pub fn step(world: &mut World, dice: &mut Dice) -> Option<()> {
    let model = &world.model;
    let any = dice.pick(&model.owned(&Kind::ALL, None));
    match dice.below(20) {
        0..=3 => create(world, dice),
        4 => any.filter(|&id| model.objects[id].kind != Kind::Svm).map(|id| world.retain(id)),
        5..=8 => any.filter(|&id| may_release(model, id)).map(|id| world.release(id)),
        9 | 10 => {
            let kernel = dice.pick(&model.owned(&[Kind::Kernel], None))?;
            let kinds = [Kind::Buffer, Kind::SubBuffer, Kind::Sampler, Kind::Svm];
            let argument = dice.pick(&model.owned(&kinds, Some(model.objects[kernel].context)));
            world.bind(kernel, dice.below(2), argument.filter(|_| dice.below(8) != 0));
            Some(())
        }
        11 | 12 => synchronize(world, dice),
        _ => enqueue(world, dice),
    }
}

/// Closes every mapping and waits for every command.
pub fn come_to_rest(world: &mut World, dice: &mut Dice) {
    for event in world.model.all(|_, object| object.is_unset_user_event && object.references > 0) {
        world.set_user_event(event);
    }
    for open in world.model.open_mappings().map(|(index, _)| index).collect::<Vec<_>>() {
        let unmap = using(&world.model, dice, world.model.mappings[open].access.memory).unwrap();
        world.enqueue(unmap, Effect::Unmaps(open), false);
    }
    world.model.owned(&[Kind::Queue], None).into_iter().for_each(|queue| world.finish(queue));
    world.model.owned(&[Kind::Event], None).into_iter().for_each(|event| world.see_complete(event, Way::Wait));
    world.end_step();
}

/// Releases all but one reference to `spared`, in any order once the SVM is freed.
pub fn release_all(world: &mut World, dice: &mut Dice, spared: Option<ObjectId>) {
    for kinds in [&[Kind::Svm][..], &Kind::ALL] {
        let surplus = |model: &Model| {
            model.all(|id, object| kinds.contains(&object.kind) && object.references > u32::from(spared == Some(id)))
        };
        while let Some(object) = dice.pick(&surplus(&world.model)) {
            world.release(object);
            world.end_step();
        }
    }
}
