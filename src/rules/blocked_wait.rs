//! A wait that a user event holds up. It is a `deadlock` if the process ends first, which only a report may live to see.

use super::live::Fact;
use super::{Finding, Kind, Name, Picture, Rule, SiteId, Step};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockedWait {
    pub thread: u32,
    pub site: SiteId,
    /// The serial of the unset user event, and where it was created.
    pub event: u64,
    pub created: SiteId,
    /// From the command that the thread waits for to the one that has the event in its wait list. Each follows the
    /// next, directly or not.
    pub chain: [Option<Link>; BlockedWait::LINKS],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// Its queue's serial.
    pub queue: u32,
    pub site: SiteId,
}

impl BlockedWait {
    /// As many as fit a cell.
    pub const LINKS: usize = 4;

    /// Those among a process's facts whose thread is still in the call, and has not been cancelled or jumped out.
    pub fn among(facts: &[Fact]) -> impl Iterator<Item = BlockedWait> + '_ {
        let waits = facts.iter().filter_map(|fact| if let Fact::BlockedWait(wait) = fact { Some(*wait) } else { None });
        waits.filter(|wait| {
            facts.iter().any(
                |fact| matches!(*fact, Fact::InCall { thread, site, .. } if (thread, site) == (wait.thread, wait.site)),
            )
        })
    }

    pub fn event(&self) -> Name {
        Name { kind: Kind::Event, serial: self.event }
    }

    /// From the wait to the event.
    pub fn story(&self) -> Vec<Step> {
        let (event, last) = (self.event(), self.chain.iter().flatten().count());
        let command = |(nth, link): (usize, &Link)| {
            let how = if nth == 1 { "it waits for" } else { "which comes after" };
            let queue = Name { kind: Kind::Queue, serial: link.queue.into() };
            let cause = if nth == last { format!(" with {event} in its wait list") } else { String::new() };
            Step { text: format!("{how} a command on {queue}{cause}, enqueued"), site: link.site }
        };
        let creation = Step { text: format!("the user event {event} was created"), site: self.created };
        (1..).zip(self.chain.iter().flatten()).map(command).chain([creation]).collect()
    }

    /// It `is_uncertain` if the process ended for a reason of its own, so that the event might yet have been set.
    pub fn finding(&self, is_uncertain: bool) -> Finding {
        Finding {
            rule: Rule::Deadlock,
            kind: Kind::Event,
            message: format!(
                "the process ended while a thread waited behind {}, a user event that nobody set",
                self.event()
            ),
            blamed: Step { text: "blocked".to_owned(), site: self.site },
            story: self.story(),
            count: 1,
            bytes: 0,
            uncertain: is_uncertain,
            undecided: false,
            witnesses: Vec::new(),
            surroundings: Picture::default(),
            handle: None,
            unordered: None,
        }
    }
}
