//! Random OpenCL programs that are legal by construction, for testing drivers and the layer. Nothing here calls OpenCL.
//!
//! A seed gives a [`Recipe`]: a list of steps that need not make sense. The builder plays them against a model of
//! the specification, leaves out what is illegal, and adds the objects, waits and flushes that are missing. So every
//! part of a recipe gives a legal [`Script`] too, and shrinking is plain deletion.

#[macro_use]
pub mod script;

mod builder;
pub mod c;
pub mod features;
pub mod model;
mod random;
pub mod recipe;
pub mod symptom;

pub use builder::{Program, build};
pub use features::{Feature, Features};
pub use recipe::Recipe;
pub use script::Script;

#[cfg(test)]
mod tests {
    use super::*;

    fn programs() -> impl Iterator<Item = (Recipe, Program)> {
        let everything = Feature::ALL.iter().copied().collect();
        (0..300).map(Recipe::from_seed).map(move |recipe| (recipe.clone(), build(&recipe, &everything)))
    }

    #[test]
    fn commands_that_conflict_are_ordered_and_all_is_released_in_the_end() {
        let mut conflicts_across_queues = 0;
        for (recipe, Program { model, .. }) in programs() {
            for (index, later) in model.commands.iter().enumerate() {
                for (id, earlier) in model.commands[..index].iter().enumerate() {
                    let is_ordered = later.after.contains(&id) || later.after_host_wait.contains(&id);
                    assert!(is_ordered || !model.conflict(earlier, later), "commands {id} and {index} of {recipe}");
                    conflicts_across_queues +=
                        u32::from(model.conflict(earlier, later) && earlier.queue != later.queue);
                }
            }
            assert_eq!(
                (model.pending(|_| true), model.owned(|object| !object.is_fixture)),
                (vec![], vec![]),
                "{recipe}"
            );
        }
        assert!(conflicts_across_queues > 300);
    }

    #[test]
    fn a_recipe_survives_being_written_down() {
        for (recipe, _) in programs() {
            assert_eq!(recipe.to_string().parse(), Ok(recipe));
        }
    }
}
