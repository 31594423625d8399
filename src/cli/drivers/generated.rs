//! `clsan generated`, with which the tests run generated programs as an application, under a layer.

use crate::cli::terminal;
use crate::generator::Recipe;
use crate::probes::fuzz::worker;

#[derive(clap::Args)]
pub struct Arguments {
    /// The seed of the first program
    #[arg(required_unless_present = "recipe")]
    seed: Option<u64>,
    /// How many programs to run, one after the other
    #[arg(default_value = "1")]
    count: u64,
    /// Plant one bug in each, and print the rule that it breaks, if it found an occasion
    #[arg(long)]
    faulty: bool,
    /// Run these steps instead
    #[arg(long, conflicts_with = "seed")]
    recipe: Option<Recipe>,
    /// Print each program's recipe and its C form before it runs
    #[arg(long)]
    print: bool,
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    let recipe_of = if arguments.faulty { Recipe::faulty_from_seed } else { Recipe::from_seed };
    let seeds = arguments.seed.into_iter().flat_map(|first| first..first.saturating_add(arguments.count));
    worker::run_here(seeds.map(recipe_of).chain(arguments.recipe), |recipe, program| {
        let heap = crate::sys::isolate::POISONED_HEAP;
        if arguments.print {
            let _ = terminal::print(crate::generator::c::print(&program.script, &[recipe.to_string()], heap));
        }
        let _ = terminal::print(program.bug.map(|rule| format!("{}\n", rule.id())).unwrap_or_default());
    })?;
    Ok(0)
}
