//! Faulty steps. Each returns the rule that the model says it breaks, or does nothing if it finds no occasion.

use super::model::{Model, ObjectId};
use super::program::{Dice, MEMORY, launch, transfer, using};
use super::world::{Effect, World};
use crate::graph::{Class, Purpose};
use crate::rules::{Kind, Rule};

pub type Bug = fn(&mut World, &mut Dice) -> Option<Rule>;

/// A released object whose handle names no other, as then nobody could tell.
fn stale(world: &World, dice: &mut Dice, is_svm: bool) -> Option<ObjectId> {
    dice.pick(&world.model.all(|id, object| {
        object.references == 0 && (object.kind == Kind::Svm) == is_svm && !world.driver.has_reused_address_of(id)
    }))
}

fn owned_where(model: &Model, dice: &mut Dice, is_wanted: impl Fn(ObjectId) -> bool) -> Option<ObjectId> {
    dice.pick(&model.all(|id, object| object.references > 0 && is_wanted(id)))
}

fn busy_svm(model: &Model, dice: &mut Dice) -> Option<ObjectId> {
    owned_where(model, dice, |id| model.objects[id].kind == Kind::Svm && !model.users(id).is_empty())
}

pub fn release_again(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    world.release(stale(world, dice, false)?);
    Some(Rule::DoubleRelease)
}

pub fn use_released_object(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let object = stale(world, dice, false).filter(|&object| !world.model.has_children(object))?;
    world.admit(world.handle(object), Class::of(world.model.objects[object].kind), Purpose::Use);
    Some(Rule::UseAfterRelease)
}

pub fn use_released_parent(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let is_usable = |id: ObjectId| !world.driver.has_reused_address_of(id) && world.model.has_children(id);
    let parent = dice.pick(&world.model.all(|id, object| object.references == 0 && is_usable(id)))?;
    assert!(world.admit(world.handle(parent), Class::of(world.model.objects[parent].kind), Purpose::Use));
    Some(Rule::UseOfHeldObject)
}

pub fn pass_garbage(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let near = world.handle(dice.pick(&world.model.owned(MEMORY, None))?);
    assert!(!world.admit(near + 8, Class::Memory, Purpose::Use));
    Some(Rule::InvalidHandle)
}

pub fn pass_another_kind(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let object = dice.pick(&world.model.owned(&[Kind::Event, Kind::Kernel, Kind::Queue, Kind::Sampler], None))?;
    assert!(!world.admit(world.handle(object), Class::Memory, Purpose::Release));
    Some(Rule::WrongType)
}

/// The argument's address may well belong to another object by now.
pub fn launch_with_released_argument(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let (command, released) = launch(&world.model, dice)?;
    let ([argument], []) = (&released[..], &world.model.conflicts(&command)[..]) else { return None };
    let rule = match world.model.objects[*argument].kind {
        Kind::Svm => Rule::UseAfterFree,
        _ if world.model.has_children(*argument) => Rule::UseOfHeldObject,
        _ => Rule::DanglingKernelArg,
    };
    world.enqueue(command, Effect::None, false);
    Some(rule)
}

pub fn bind_across_contexts(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let model = &world.model;
    let (kernel, memory) = (dice.pick(&model.owned(&[Kind::Kernel], None))?, dice.pick(&model.owned(MEMORY, None))?);
    (model.objects[kernel].context != model.objects[memory].context).then(|| world.bind(kernel, 0, Some(memory)))?;
    Some(Rule::ContextMismatch)
}

pub fn free_again(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let objects = &world.model.objects;
    world.free(stale(world, dice, true).filter(|&svm| objects[objects[svm].context].references > 0)?, 0);
    Some(Rule::InvalidFree)
}

pub fn free_interior_pointer(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    world.free(dice.pick(&world.model.owned(&[Kind::Svm], None))?, 1 + dice.below(64));
    Some(Rule::InvalidFree)
}

pub fn fill_freed_memory(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let svm = stale(world, dice, true)?;
    world.enqueue(using(&world.model, dice, svm)?, Effect::None, false);
    Some(Rule::UseAfterFree)
}

pub fn free_under_command(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    world.free(busy_svm(&world.model, dice)?, 0);
    Some(Rule::FreeInFlight)
}

pub fn queue_free_out_of_order(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let svm = busy_svm(&world.model, dice)?;
    let free = using(&world.model, dice, svm).filter(|free| !world.model.users(svm).is_subset(&free.after))?;
    // Setting the user event only after a wait would make it right.
    (!world.model.is_blocked(&free)).then(|| world.enqueue(free, Effect::Frees, false))?;
    Some(Rule::FreeInFlight)
}

pub fn abandon_user_event(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let model = &world.model;
    let event = owned_where(model, dice, |id| model.objects[id].is_unset_user_event && !model.users(id).is_empty())?;
    (0..model.objects[event].references).for_each(|_| world.release(event));
    Some(Rule::AbandonedUserEvent)
}

pub fn unmap_again(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let model = &world.model;
    let index = dice.pick(&(0..model.mappings.len()).collect::<Vec<_>>())?;
    let memory = model.mappings[index].unmap.map(|_| model.mappings[index].access.memory)?;
    let unmap = using(model, dice, memory).filter(|_| model.objects[memory].references > 0)?;
    world.enqueue(unmap, Effect::Unmaps(index), false);
    Some(Rule::InvalidUnmap)
}

pub fn release_mapped_memory(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let memory = owned_where(&world.model, dice, |id| world.model.is_mapped(id))?;
    (0..world.model.objects[memory].references).for_each(|_| world.release(memory));
    world.model.mappings.retain(|mapping| mapping.access.memory != memory || mapping.unmap.is_some());
    Some(Rule::ReleaseWhileMapped)
}

/// A user event can order the two in ways that nobody sees, so none may be in the way.
pub fn use_mapped_memory(world: &mut World, dice: &mut Dice) -> Option<Rule> {
    let model = &world.model;
    let command = match dice.flip() {
        true => transfer(model, dice)?,
        false => launch(model, dice).filter(|(_, released)| released.is_empty())?.0,
    };
    let is_certain = model.conflicts(&command).iter().any(|mapping| !model.is_blocked(&model.commands[mapping.map]));
    (is_certain && !model.is_blocked(&command)).then(|| world.enqueue(command, Effect::None, false))?;
    Some(Rule::UseWhileMapped)
}
