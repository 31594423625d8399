//! SVM and USM. They have no count, nothing keeps them alive, and any pointer into one names it:
//! `invalid-free`, `use-after-free` and `free-in-flight`.

use super::commands::{CommandId, Proof};
use super::domain::ROOT;
use super::enqueue::Footprint;
use super::object::{Birth, Detail, Slot, Token, flag};
use super::{Graph, Handle, Op, Refusal, Tx, story};
use crate::rules::{Kind, Rule, SiteId};
use smallvec::SmallVec;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub struct Pointer {
    pub name: &'static str,
    pub address: usize,
    /// The call takes plain host memory too.
    pub may_be_host: bool,
}

#[derive(Clone, Copy)]
pub enum Pointee {
    Live(Slot),
    /// It has been reported.
    Freed(Slot),
    Host,
}

#[derive(Clone, Copy)]
pub struct Free {
    pub kind: Kind,
    pub context: Handle,
    pub address: usize,
    /// The function that frees it without waiting, or 0 if there is none.
    pub function: usize,
    /// It waits for the commands that use the memory.
    pub blocks: bool,
}

#[derive(Default)]
pub struct Allocation {
    /// The function that frees it without waiting.
    pub free: usize,
    /// The latest commands that use it, without those that another of them is known to follow.
    pub(super) users: SmallVec<[CommandId; 2]>,
    /// The `clEnqueueSVMFree` command, if that is how it was freed.
    pub(super) freed_by: Option<CommandId>,
}

impl Graph {
    pub fn allocate(&self, op: &mut Op, context: Handle, kind: Kind, range: std::ops::Range<usize>, atomics: bool) {
        self.with_object(context, op, |tx, context| {
            if tx.d[context].is_deleted() {
                return;
            }
            while let Some((&start, &old)) = tx.d.allocations.range(..range.end.max(range.start + 1)).next_back() {
                if start < range.start && start + tx.d[old].bytes as usize <= range.start {
                    break;
                }
                tx.d.allocations.remove(&start);
                // If it is still owned, a function that we do not know has freed it.
                tx.disown(old);
            }
            let flags = if atomics { flag::SYNCHRONIZES_UNSEEN } else { 0 };
            let detail = Box::new(Detail::Allocation(Allocation::default()));
            let slot = tx.add(
                Birth { handle: range.start, kind, parent: context, bytes: range.len() as u64, flags },
                Some(detail),
            );
            tx.d.allocations.insert(range.start, slot);
        });
    }

    /// Before the driver sees the free. If that waits for commands, returns what `freed` needs.
    pub fn free(&self, op: &mut Op, free: Free) -> Option<Token> {
        let known = self.with_object(free.context, op, |tx, _| match tx.allocation_at(free.address) {
            Some(slot) if tx.d[slot].refs > 0 || !self.adopting.load(Relaxed) => Some(tx.free(slot, free)),
            _ => (tx.d.id == ROOT).then_some(None),
        })?;
        known.unwrap_or_else(|| {
            self.judge_foreign_free(op, free.kind, free.address);
            None
        })
    }

    /// A blocking free has returned, so the commands that could use the memory have ended.
    pub fn freed(&self, op: &mut Op, allocation: Token) {
        self.with(allocation.domain, op, |tx| {
            tx.synchronized(Proof::Signal);
            if let Some(slot) = tx.d.resolve(allocation.id) {
                tx.complete_users_of(slot, Proof::Signal);
            }
            if tx.d.host_writes.roaming > 0 {
                tx.complete_where(Proof::None, |_, command| command.reaches_everything());
            }
        });
    }

    pub fn is_freed(&self, op: &mut Op, context: Handle, address: usize) -> bool {
        self.with_object(context, op, |tx, _| tx.allocation_at(address).is_some_and(|slot| tx.d[slot].refs == 0))
            == Some(true)
    }

    #[cold]
    pub(super) fn judge_foreign_free(&self, op: &mut Op, kind: Kind, address: usize) {
        for domain in self.all_domains() {
            let is_there = self.with(domain, op, |tx| {
                let slot = tx.live_allocation_at(address)?;
                let message = format!("{} is freed in another context than its own", tx.title(slot));
                tx.finding(Rule::ContextMismatch, slot, message, "freed").story_of(slot).report();
                tx.disown(slot);
                Some(())
            });
            if is_there.is_some() {
                return;
            }
        }
        if !self.adopting.load(Relaxed) {
            self.with(ROOT, op, |tx| tx.report_unknown_free(kind, address));
        }
    }
}

impl Tx<'_> {
    /// The allocation that contains `address`, or that last did.
    pub(super) fn allocation_at(&self, address: usize) -> Option<Slot> {
        let (&start, &slot) = self.d.allocations.range(..=address).next_back()?;
        (address - start < self.d[slot].bytes.max(1) as usize).then_some(slot)
    }

    pub(super) fn live_allocation_at(&self, address: usize) -> Option<Slot> {
        self.allocation_at(address).filter(|&slot| self.d[slot].refs > 0)
    }

    /// Finds what `pointer` points into for a command on `queue`, if any, and reports it if that is freed.
    pub(super) fn pointee(&mut self, pointer: Pointer, queue: Slot) -> Pointee {
        let Some(slot) = self.allocation_at(pointer.address) else { return Pointee::Host };
        let object = &self.d[slot];
        if object.refs > 0 || self.may_overtake_free(slot, queue) {
            return Pointee::Live(slot);
        }
        // Once the driver has the memory back, malloc may hand it out as plain host memory.
        let (queued, is_adopting) = (self.queued_free(slot), self.graph.adopting.load(Relaxed));
        let is_certain = object.has(flag::FREE_POSTPONED)
            || queued.is_some_and(|free| self.d.is_gated(free))
            || self.d.quarantine.keeps(object.handle)
            || !is_adopting
                && (!pointer.may_be_host && !self.d.traits.system_svm || self.graph.host.is_unmapped(pointer.address));
        let is_likely = pointer.address == object.handle
            && queued.is_some_and(|free| !pointer.may_be_host || self.d.timeline.get(free).is_some());
        if !is_certain && !is_likely {
            return Pointee::Host;
        }
        let message = match pointer.address - object.handle {
            0 => format!("`{}` points to {}, which is freed", pointer.name, object.name()),
            offset => format!("`{}` points {offset} bytes into {}, which is freed", pointer.name, object.name()),
        };
        self.finding(Rule::UseAfterFree, slot, message, "used")
            .story_of(slot)
            .edit(|finding| finding.uncertain = !is_certain)
            .report();
        if is_certain {
            self.refuse(Refusal::Pointer);
        }
        Pointee::Freed(slot)
    }

    pub(super) fn gather_pointer(&mut self, pointer: Pointer, print: &mut Footprint) {
        if let Pointee::Live(slot) = self.pointee(pointer, print.queue) {
            self.gather(slot, print);
        }
    }

    /// Reports a pointer that is not the start of a live allocation. Returns whether it is one.
    pub(super) fn is_freeable(&mut self, slot: Slot, address: usize) -> bool {
        let object = &self.d[slot];
        let message = match address - object.handle {
            0 if object.refs > 0 => return true,
            0 => format!("{} is freed a second time", object.name()),
            offset => format!("the freed pointer is {offset} bytes into {}, not its start", object.name()),
        };
        // The wrong free stands for the right one, so that the allocation is no leak as well.
        self.d[slot].flags |= flag::NO_LEAK;
        self.finding(Rule::InvalidFree, slot, message, "freed").story_of(slot).report();
        self.refuse(Refusal::Pointer);
        false
    }

    pub(super) fn report_unknown_free(&mut self, kind: Kind, address: usize) {
        let message = format!("{address:#x} is freed, but is not {}", story::indefinite(kind.noun()));
        story::report(self.op, story::bare_finding(Rule::InvalidFree, kind, message, "freed", self.op.site));
        self.refuse(Refusal::Pointer);
    }

    fn free(&mut self, slot: Slot, free: Free) -> Option<Token> {
        if !self.is_freeable(slot, free.address) {
            return None;
        }
        if let Some(Detail::Allocation(allocation)) = self.d[slot].detail.as_deref_mut() {
            allocation.free = free.function;
        }
        let is_busy = self.d[slot].work + self.d[slot].children > 0;
        let must_wait = free.blocks && (is_busy || self.d.host_writes.roaming > 0);
        let is_postponed = match is_busy {
            _ if must_wait || free.function == 0 => false,
            true => {
                self.judge_busy_free(slot, None);
                self.d[slot].flags |= if self.graph.settings.skips { flag::FREE_POSTPONED } else { 0 };
                self.graph.settings.skips
            }
            false => self.quarantine(slot),
        };
        if is_postponed {
            self.op.refusal = Some(Refusal::Postponed);
        }
        let token = self.d.token(slot);
        self.disown(slot);
        must_wait.then_some(token)
    }

    /// Reports what still needs `slot` when it is freed: at once, or by the command `by`.
    pub(super) fn judge_busy_free(&mut self, slot: Slot, by: Option<CommandId>) {
        let is_unordered = |id: CommandId| by.is_none_or(|by| self.may_outlast(id, by));
        let users: Vec<SiteId> = (self.d.runnable().into_iter())
            .filter(|&(id, command)| command.uses(self.d, slot) && is_unordered(id))
            .map(|(_, command)| command.site)
            .collect();
        let name = self.d[slot].name();
        if let Some(&last) = users.last() {
            let commands = if users.len() == 1 {
                "a pending command".to_owned()
            } else {
                format!("{} pending commands", users.len())
            };
            let site = by.and_then(|by| self.d.timeline.get(by)).map_or(self.op.site, |free| free.site);
            let (uncertain, creation) = (self.d[slot].has(flag::SYNCHRONIZES_UNSEEN), self.creation(slot));
            self.finding(Rule::FreeInFlight, slot, format!("{name} is freed under {commands}"), "freed")
                .step(creation)
                .step(story::step("and is used by a command that nobody waited for, enqueued", last))
                .edit(|finding| (finding.uncertain, finding.blamed.site) = (uncertain, site))
                .report();
        } else if let Some(buffer) = self.owned_buffer_on(slot).filter(|_| by.is_none()) {
            let (message, creations) = (
                format!("{name} is freed before {}, which is made on it", self.title(buffer)),
                [slot, buffer].map(|slot| self.creation(slot)),
            );
            creations
                .into_iter()
                .fold(self.finding(Rule::InvalidFree, slot, message, "freed").involving(buffer), |draft, step| {
                    draft.step(step)
                })
                .report();
        }
    }

    fn owned_buffer_on(&self, allocation: Slot) -> Option<Slot> {
        let mut made_on_it = self.d.alive().filter(|&slot| self.d[slot].parent == allocation);
        (self.d[allocation].children > 0).then(|| made_on_it.find(|&slot| self.d[slot].refs > 0))?
    }

    pub(super) fn make_postponed_free(&mut self, slot: Slot) {
        // A free needs a context that the application still owns.
        let is_safe = !self.d.quarantine.is_closed() && !self.d.timeline.is_guessing;
        if self.d[slot].has(flag::FREE_POSTPONED) && is_safe && !self.quarantine(slot) {
            self.make_due(self.kept(slot, 0), false);
        }
        self.d[slot].flags &= !flag::FREE_POSTPONED;
    }
}
