//! While a program runs, says what a wait that has lasted some seconds behind a user event is waiting for.

use super::process::Process;
use super::stacks::Resolver;
use super::text::Style;
use crate::record::Fact;
use crate::rules::{BlockedWait, SiteId, Step};
use rustc_hash::FxHashSet;
use std::time::{Duration, Instant};

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const LONG: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct LongWaits {
    looked: Option<Instant>,
    /// Each with its process's number, and the time at which it was first seen.
    seen: Vec<(usize, BlockedWait, Instant)>,
    /// A worker may wait like this for each of its jobs, so a line is told once.
    told: FxHashSet<(usize, SiteId)>,
}

impl LongWaits {
    pub fn is_due(&mut self) -> bool {
        let is_due = self.looked.is_none_or(|looked| looked.elapsed() >= BETWEEN_LOOKS);
        self.looked = if is_due { Some(Instant::now()) } else { self.looked };
        is_due
    }

    /// `facts` are the process's current ones. Returns what there is to say.
    pub fn look(&mut self, process: &mut Process, facts: &[Fact], resolver: &mut Resolver, style: Style) -> String {
        let (number, waits): (_, Vec<_>) = (process.number, BlockedWait::among(facts).collect());
        self.seen.retain(|(of, wait, _)| *of != number || waits.contains(wait));
        let mut text = String::new();
        for wait in waits {
            match self.seen.iter().find(|(of, seen, _)| (*of, *seen) == (number, wait)) {
                None => self.seen.push((number, wait, Instant::now())),
                Some((_, _, since)) if since.elapsed() >= LONG && self.told.insert((number, wait.site)) => {
                    let blocked = Step { text: "blocked".to_owned(), site: wait.site };
                    let steps = [blocked].into_iter().chain(wait.story());
                    let steps: Vec<_> = steps.map(|step| process.told(&step, resolver)).collect();
                    let (seconds, event) = (since.elapsed().as_secs(), wait.event());
                    let heading = format!(
                        "thread {} of {} has waited {seconds} seconds behind {event}, a user event that nobody has set",
                        wait.thread,
                        process.origin()
                    );
                    text += &(style.story(&heading, &steps) + "\n");
                }
                Some(_) => {}
            }
        }
        text
    }
}
