//! Which commands follow which. The answer is exact, and takes no search.
//!
//! Every pending command is on a chain, along which each command follows the one before, and has a [`Clock`] for the
//! other chains. Each queue has a chain of its own for the commands that follow all earlier ones of that queue, which
//! on an in-order queue are all. Any other command continues the chain of one on its queue that it waits for, or
//! starts one.

use super::clock::Clock;
use super::{Command, Timeline};
use crate::graph::store::{ChainSlot, CommandId, QueueSlot};

#[derive(Default)]
pub(super) struct Chains {
    all: Vec<Chain>,
    /// Serials only rise, so what clocks still say of a chain's earlier use is harmless.
    vacant: Vec<ChainSlot>,
}

/// It stays empty for a queue's own chain, which no other command may continue.
#[derive(Clone, Copy, Default)]
struct Chain {
    newest: u64,
    pending: u32,
}

impl Chains {
    pub fn open(&mut self) -> ChainSlot {
        let chain = self.vacant.pop().unwrap_or_else(|| {
            self.all.push(Chain::default());
            ChainSlot::new(self.all.len() - 1)
        });
        self.all[chain.index()] = Chain::default();
        chain
    }

    pub fn close(&mut self, chain: ChainSlot) {
        self.vacant.push(chain);
    }

    /// A command that is not on its queue's chain has been retired.
    pub fn leave(&mut self, chain: ChainSlot) {
        self.all[chain.index()].pending -= 1;
        if self.all[chain.index()].pending == 0 {
            self.close(chain);
        }
    }
}

impl Timeline {
    /// The pending commands that `command` waits for by its wait list or through a barrier.
    #[inline]
    pub fn awaited_by<'a>(&'a self, command: &'a Command) -> impl Iterator<Item = CommandId> + 'a {
        command.barrier.iter().chain(&command.after).copied().filter(|&id| self.get(id).is_some())
    }

    /// The commands that must end before `command` starts, without most of those that follow from them.
    pub fn predecessors<'a>(&'a self, command: &'a Command) -> impl Iterator<Item = CommandId> + 'a {
        let follows_queue = |command: &Command| command.follows_all || self[command.list].in_order;
        let previous = self.at(command.previous).filter(|_| follows_queue(command));
        let earlier = std::iter::successors(previous, move |&id| {
            self.at(self[id].previous).filter(|_| !follows_queue(&self[id]))
        });
        earlier.chain(self.awaited_by(command))
    }

    /// Gives a new command its chain and its clock.
    #[inline(never)]
    pub(super) fn place(&mut self, id: CommandId) {
        let command = &self[id];
        let queue = &self[command.list];
        let follows_queue = command.follows_all || queue.in_order;
        let (mut chain, mut clock) = (follows_queue.then_some(queue.chain), Clock::default());
        self.predecessors(command).for_each(|earlier| {
            let Command { list, chain: its_chain, clock: ref its_clock, .. } = self[earlier];
            if chain.is_none() && list == command.list && self.chains.all[its_chain.index()].newest == earlier.serial {
                chain = Some(its_chain);
            }
            if clock.get(its_chain.index()) < earlier.serial {
                clock = clock.join(its_clock);
                if chain != Some(its_chain) && !(follows_queue && list == command.list) {
                    clock.set(its_chain.index(), earlier.serial);
                }
            }
        });
        let chain = chain.unwrap_or_else(|| self.chains.open());
        if !follows_queue {
            let Chain { newest, pending } = &mut self.chains.all[chain.index()];
            (*newest, *pending) = (id.serial, *pending + 1);
        }
        let command = &mut self.commands[id.slot.index()];
        (command.chain, command.clock) = (chain, clock);
    }

    /// The serial of the newest command on `chain` that `then` follows or is.
    #[inline]
    fn reach(&self, then: CommandId, chain: ChainSlot) -> u64 {
        if self[then].chain == chain { then.serial } else { self[then].clock.get(chain.index()) }
    }

    /// Whether `first` has ended by the time that the pending command `then` starts, or is that command.
    pub fn is_ordered(&self, first: CommandId, then: CommandId) -> bool {
        self.get(first).is_none_or(|command| {
            self.reach(then, command.chain) >= first.serial
                || self.reach(then, self[command.list].chain) >= first.serial
        })
    }

    /// Whether the pending command `then` follows all of a queue's commands up to `serial`. On an out-of-order queue
    /// it may say no if only wait lists make it so.
    #[inline]
    pub fn follows_queue(&self, list: QueueSlot, serial: u64, then: CommandId) -> bool {
        self.reach(then, self[list].chain) >= serial || self.oldest(list).is_none_or(|oldest| oldest.serial > serial)
    }

    pub fn on_one_in_order_queue(&self, a: CommandId, b: CommandId) -> bool {
        self.get(a).zip(self.get(b)).is_some_and(|(a, b)| a.list == b.list && self[a.list].in_order)
    }
}
