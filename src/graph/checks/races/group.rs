//! The pending commands of one queue that use one storage in one way. Those that have been retired stay until a sweep.

use super::kernels;
use super::uses::{Place, User};
use super::verdict::Side;
use crate::graph::store::{CommandId, Intervals, QueueSlot};
use crate::graph::timeline::Timeline;
use crate::kernel_access::Argument;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;

pub struct Group {
    pub list: QueueSlot,
    pub user: User,
    pub effect: Argument,
    /// `effect` is all that can be known.
    pub is_examined: bool,
    /// The serial of the newest command.
    newest: u64,
    /// A command that follows them all.
    follower: Option<CommandId>,
    /// The commands at each place, without most that a later one there follows: that one stands for them.
    places: Vec<(Place, VecDeque<CommandId>)>,
    last_used: usize,
    by_place: FxHashMap<Place, usize>,
    by_range: Intervals,
}

impl Group {
    pub fn new(list: QueueSlot, user: User) -> Group {
        let (effect, is_examined) = (kernels::declared(user), !matches!(user, User::Kernel(..)));
        let (places, by_place, by_range) = Default::default();
        Group { list, user, effect, is_examined, newest: 0, follower: None, places, last_used: 0, by_place, by_range }
    }

    #[inline]
    pub fn side(&self, place: Place) -> Side {
        Side { user: self.user, effect: self.effect, place }
    }

    /// Returns whether the group has grown.
    #[inline]
    pub fn add(&mut self, timeline: &Timeline, place: Place, id: CommandId) -> bool {
        (self.newest, self.follower) = (self.newest.max(id.serial), None);
        let commands = self.commands_at(place);
        let before = commands.len();
        // The driver may yet refuse `id`, so only the one before it can stand for others.
        let last = commands.pop_back().filter(|&last| last != id && timeline.get(last).is_some());
        let is_followed = |&earlier: &CommandId| match last {
            Some(last) => timeline.is_ordered(earlier, last),
            None => timeline.get(earlier).is_none(),
        };
        while commands.back().is_some_and(is_followed) {
            commands.pop_back();
        }
        while commands.front().is_some_and(is_followed) {
            commands.pop_front();
        }
        commands.extend(last);
        commands.push_back(id);
        commands.len() > before
    }

    #[inline]
    fn commands_at(&mut self, place: Place) -> &mut VecDeque<CommandId> {
        if self.places.get(self.last_used).is_none_or(|(last, _)| *last != place) {
            self.last_used = *self.by_place.entry(place).or_insert(self.places.len());
            if self.last_used == self.places.len() {
                self.by_range.insert(&self.side(place).at_most().hull(), self.last_used as u64);
                self.places.push((place, VecDeque::new()));
            }
        }
        &mut self.places[self.last_used].1
    }

    /// It may say no when the answer is yes.
    #[inline]
    pub fn is_before(&self, timeline: &Timeline, id: CommandId) -> bool {
        timeline.follows_queue(self.list, self.newest, id)
            || self
                .follower
                .is_some_and(|follower| timeline.get(follower).is_some() && timeline.is_ordered(follower, id))
    }

    /// Asks `wanted` about each place near `range` with a command that `id` does not follow, until it gives an answer.
    pub fn find_unordered<T>(
        &mut self,
        timeline: &Timeline,
        range: Range<usize>,
        id: CommandId,
        mut wanted: impl FnMut(Side, CommandId) -> Option<T>,
    ) -> Option<T> {
        let mut followed = 0;
        let found = self.by_range.overlapping(range).find_map(|at| {
            let (place, commands) = &self.places[at as usize];
            let unordered = commands.iter().rfind(|&&other| !timeline.is_ordered(other, id));
            followed += usize::from(unordered.is_none());
            wanted(self.side(*place), *unordered?)
        });
        if followed == self.places.len() {
            self.follower = Some(id);
        }
        found
    }

    /// The kernel's code has been read, which may narrow each place.
    pub fn learn(&mut self, timeline: &Timeline, effect: Argument) {
        (self.effect, self.is_examined) = (effect, true);
        self.sweep(timeline);
    }

    /// Drops the retired commands, and returns how many others there are.
    pub fn sweep(&mut self, timeline: &Timeline) -> usize {
        (self.by_place, self.by_range) = Default::default();
        let mut count = 0;
        for (place, mut commands) in std::mem::take(&mut self.places) {
            commands.retain(|&id| timeline.get(id).is_some());
            count += commands.len();
            if !commands.is_empty() {
                *self.commands_at(place) = commands;
            }
        }
        count
    }
}
