//! Seeded property tests: random programs run against the graph, a plain reference model and a simulated driver.
//! After every step, the graph and the model must agree on each object's state. `PROPTEST_CASES` sets how many
//! programs each test runs.

mod bugs;
mod driver;
mod footprint;
mod host;
mod model;
mod program;
mod world;

use crate::rules::{Kind, Rule, SiteId};
use bugs::Bug;
use program::Dice;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use std::cell::Cell;
use world::{Effect, World};

/// Runs `test` on random programs, and demands that it found its occasion in a fair part of them.
fn for_programs(cases: u32, test: impl Fn(&mut World, &[u64], &mut Dice) -> Option<()>) {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    let (cases, tested) = (config.cases, Cell::new(0));
    let quarantines = prop::sample::select(&[0, 3, 256][..]);
    let programs = (quarantines, prop::collection::vec(any::<u64>(), 0..300), any::<u64>());
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&programs, |(quarantine, steps, seed)| {
        let (mut world, mut dice) = (World::new(quarantine), Dice(seed));
        program::open_context(&mut world, &mut dice);
        world.end_step();
        tested.set(tested.get() + u32::from(test(&mut world, &steps, &mut dice).is_some()));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(tested.get() >= cases / 5, "only {} of {cases} programs gave an occasion", tested.get());
}

fn run(world: &mut World, steps: &[u64]) {
    for &step in steps {
        program::step(world, &mut Dice(step));
        world.end_step();
    }
}

/// The kind, site and count of each leak.
fn exit(world: &mut World) -> Vec<(Kind, SiteId, u64)> {
    let (leaks, _) = world.call(|graph, op| graph.judge_exit(op)).0;
    leaks.into_iter().map(|leak| (leak.kind, leak.site, leak.count)).collect()
}

fn clean_up_and_exit(world: &mut World, dice: &mut Dice) {
    program::come_to_rest(world, dice);
    program::release_all(world, dice, None);
    assert_eq!(exit(world), []);
    let unreleased = world.model.all(|id, _| world.driver.references[id] > 0);
    assert_eq!(unreleased, [0; 0], "the driver has not heard of every release");
}

/// Plants `bug` at its first occasion past the first third, and goes on correctly.
fn finds_exactly(bug: Bug) {
    for_programs(48, |world, steps, dice| {
        let (before, mut rest) = steps.split_at(steps.len() / 3);
        run(world, before);
        let planted = loop {
            if let Some(rule) = bug(world, dice) {
                break (rule, world.site);
            }
            run(world, rest.split_off(..1)?);
        };
        world.end_step();
        // No wait could get past an abandoned event.
        if planted.0 != Rule::AbandonedUserEvent {
            run(world, rest);
            clean_up_and_exit(world, dice);
        }
        assert_eq!(world.findings, [planted]);
        Some(())
    });
}

#[test]
fn a_correct_program_has_no_finding_and_the_driver_gets_each_release_once() {
    for_programs(300, |world, steps, dice| {
        run(world, steps);
        clean_up_and_exit(world, dice);
        assert_eq!(world.findings, []);
        Some(())
    });
    assert_eq!(world::APPLIED.get(), 0b11111, "some quick operation never applied");
}

#[test]
fn a_missing_release_is_one_leak() {
    for_programs(48, |world, steps, dice| {
        run(world, steps);
        program::come_to_rest(world, dice);
        let leaked = dice.pick(&world.model.owned(&Kind::ALL, None))?;
        program::release_all(world, dice, Some(leaked));
        assert_eq!(exit(world), [(world.model.objects[leaked].kind, world.created_at[leaked], 1)]);
        assert_eq!(world.findings, []);
        Some(())
    });
}

#[test]
fn a_missing_wait_is_pending_at_exit() {
    for_programs(48, |world, steps, dice| {
        run(world, steps);
        program::come_to_rest(world, dice);
        let site = world.site;
        world.enqueue(program::transfer(&world.model, dice)?, Effect::None, dice.flip());
        program::release_all(world, dice, None);
        assert_eq!(exit(world), []);
        // A destructor callback may have told the program after all.
        let expected = world.model.pending().map(|_| (Rule::PendingAtExit, site));
        assert_eq!(world.findings, expected.collect::<Vec<_>>());
        (!world.findings.is_empty()).then_some(())
    });
}

macro_rules! planted {
    ($($bug:ident)*) => {$(
        #[test]
        fn $bug() {
            finds_exactly(bugs::$bug);
        }
    )*};
}

planted! {
    release_again use_released_object use_released_parent pass_garbage pass_another_kind
    launch_with_released_argument bind_across_contexts
    free_again free_interior_pointer fill_freed_memory free_under_command queue_free_out_of_order
    abandon_user_event unmap_again release_mapped_memory use_mapped_memory
}
