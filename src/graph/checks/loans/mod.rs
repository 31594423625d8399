//! `host-memory-freed`. A loan is host memory that OpenCL may use after the call that named it has returned: the
//! storage of a `CL_MEM_USE_HOST_PTR` object until that is deleted, and the source or target of a pending transfer.

mod filter;
mod frames;

pub use filter::Filter;

use super::mappings::Mappings;
use super::{Later, Op, Shadow};
use crate::graph::explain::{remark, step, title};
use crate::graph::store::{CommandId, Flags, Intervals, ObjectRef, Slot, Span, Store};
use crate::graph::timeline::{Action, Map, Proof, Work};
use crate::rules::{Bytes, Kind, Rule, SiteId};
use frames::{Frame, Frames};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

/// The program's free is put off until all copies of this are dropped.
pub type Hold = Arc<dyn Send + Sync>;

type LoanId = u64;

#[derive(Clone, Copy)]
enum Borrower {
    Source(CommandId),
    Target(CommandId),
    Storage(Slot),
}

struct Loan {
    borrower: Borrower,
    span: Span,
    frame: Option<Frame>,
    /// Of a storage.
    open_maps_for_writing: u32,
    gone: Option<Gone>,
}

struct Gone {
    /// The free, or `None` if a function has returned.
    site: Option<SiteId>,
    hold: Option<Hold>,
    has_warning: bool,
    has_error: bool,
}

pub struct Loans {
    filter: &'static Filter,
    all: FxHashMap<LoanId, Loan>,
    /// Those whose memory is not gone.
    by_address: Intervals,
    frames: Frames,
    storages: usize,
    /// The pending unmaps of mappings for reading, which need no host memory. Few programs wait for them.
    harmless_unmaps: FxHashSet<u64>,
}

impl Borrower {
    fn id(self) -> LoanId {
        match self {
            Borrower::Source(command) => command.serial << 2,
            Borrower::Target(command) => command.serial << 2 | 1,
            Borrower::Storage(memory) => (memory.index() as u64) << 2 | 2,
        }
    }
}

/// The object with the `CL_MEM_USE_HOST_PTR` storage that `memory` is part of, and that storage. Of an image it is
/// only the first byte, as its rows may have others' data between them.
fn lent_storage(store: &Store, memory: Slot) -> Option<(Slot, Range<usize>)> {
    let owner = store.storage_owner(memory)?;
    let storage = store.host_storage(owner)?;
    Some((owner, if store[owner].kind == Kind::Image { storage.start..storage.start + 1 } else { storage }))
}

/// Whether the application owns the object, or one that was made from it.
fn is_in_reach(store: &Store, memory: Slot) -> bool {
    store[memory].is_owned() || store.children(memory).any(|child| is_in_reach(store, child))
}

impl Loans {
    pub fn new(filter: &'static Filter) -> Loans {
        let (all, by_address, frames, harmless_unmaps) = Default::default();
        Loans { filter, all, by_address, frames, storages: 0, harmless_unmaps }
    }

    pub fn has_storages(&self) -> bool {
        self.storages > 0
    }

    #[inline(never)]
    fn lend(&mut self, shadow: &Shadow, op: &mut Op, mappings: &Mappings, borrower: Borrower, span: Span) {
        let store = &shadow.store;
        // The driver knows when it may free its own memory.
        if span.len() == 0 || store.live_allocation_at(span.start).is_some() || mappings.covers(span.start) {
            return;
        }
        let frame = self.frames.add(store.process.host, op, borrower.id(), span.start);
        self.by_address.insert(&span.hull(), borrower.id());
        self.filter.add(span.start);
        self.storages += usize::from(matches!(borrower, Borrower::Storage(_)));
        self.all.insert(borrower.id(), Loan { borrower, span, frame, open_maps_for_writing: 0, gone: None });
        op.later(Later::WatchFrees);
    }

    fn unlist(&mut self, id: LoanId, span: &Span, frame: Option<Frame>) {
        self.by_address.remove(&span.hull(), id);
        self.filter.remove(span.start);
        frame.into_iter().for_each(|frame| self.frames.remove(frame, id));
    }

    /// Returns the hold on its memory.
    #[inline(never)]
    fn end(&mut self, borrower: Borrower) -> Option<Hold> {
        let loan = self.all.remove(&borrower.id())?;
        self.storages -= usize::from(matches!(borrower, Borrower::Storage(_)));
        if loan.gone.is_none() {
            self.unlist(borrower.id(), &loan.span, loan.frame);
        }
        loan.gone?.hold
    }

    /// The storage that `memory` is part of, unless it is gone.
    pub fn intact_storage(&self, store: &Store, memory: Slot) -> Option<(Slot, Range<usize>)> {
        let is_intact = |loan: &Loan| loan.gone.is_none();
        lent_storage(store, memory)
            .filter(|&(owner, _)| self.all.get(&Borrower::Storage(owner).id()).is_some_and(is_intact))
    }

    /// The first pending command that uses the storage of `memory`.
    fn user(&self, Shadow { store, timeline, .. }: &Shadow, memory: Slot) -> Option<CommandId> {
        let needs_it = |&id: &CommandId| !timeline[id].never_runs && !self.harmless_unmaps.contains(&id.serial);
        timeline.users_of_family(store, memory).into_iter().find(needs_it)
    }

    /// Whether the storage of `memory` is intact, and is or can still be used.
    pub fn is_needed(&self, shadow: &Shadow, memory: Slot) -> bool {
        self.intact_storage(&shadow.store, memory).is_some()
            && (is_in_reach(&shadow.store, memory) || self.user(shadow, memory).is_some())
    }

    #[inline]
    pub fn created(&mut self, shadow: &Shadow, op: &mut Op, mappings: &Mappings, object: ObjectRef) {
        if object.has(Flags::SHARED) {
            self.lend_storage(shadow, op, mappings, object.slot);
        }
    }

    #[inline(never)]
    fn lend_storage(&mut self, shadow: &Shadow, op: &mut Op, mappings: &Mappings, slot: Slot) {
        if let Some((_, storage)) = lent_storage(&shadow.store, slot).filter(|&(owner, _)| owner == slot) {
            self.lend(shadow, op, mappings, Borrower::Storage(slot), Span::flat(storage.start, storage.len()));
        }
    }

    /// The object is deleted, by our account or the driver's.
    #[inline]
    pub fn deleted(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        if self.has_storages() && shadow.store[slot].is_memory() {
            // The driver may have yet to hear of the release.
            self.end(Borrower::Storage(slot)).into_iter().for_each(|hold| op.keep_to_the_end(hold));
        }
    }

    #[inline]
    pub fn enqueued(&mut self, shadow: &Shadow, op: &mut Op, mappings: &Mappings, work: &Work, id: CommandId) {
        if !self.all.is_empty() || work.names_memory && (work.source.is_some() || work.target.is_some()) {
            self.note_command(shadow, op, mappings, work, id);
        }
    }

    #[inline(never)]
    fn note_command(&mut self, shadow: &Shadow, op: &mut Op, mappings: &Mappings, work: &Work, id: CommandId) {
        let (store, command) = (&shadow.store, &shadow.timeline[id]);
        if self.has_storages() {
            for (owner, _) in command.held().filter_map(|held| lent_storage(store, held)) {
                self.storage_used(shadow, op, owner, work, id);
            }
        }
        self.check_frames(shadow, op);
        if !work.is_blocking && !store[command.queue].has(Flags::RUNS_ON_CALLER) {
            for (borrower, transfer) in [(Borrower::Source(id), work.source), (Borrower::Target(id), work.target)] {
                if let Some((_, span)) = transfer.filter(|(pointer, _)| pointer.may_be_host) {
                    self.lend(shadow, op, mappings, borrower, span);
                }
            }
        }
    }

    fn storage_used(&mut self, shadow: &Shadow, op: &mut Op, memory: Slot, work: &Work, id: CommandId) {
        let Some(loan) = self.all.get_mut(&Borrower::Storage(memory).id()) else { return };
        if matches!(work.action, Action::Unmap { .. }) {
            let Some(others) = loan.open_maps_for_writing.checked_sub(1) else {
                self.harmless_unmaps.insert(id.serial);
                return;
            };
            loan.open_maps_for_writing = others;
        }
        if let Some(gone) = loan.gone.as_mut().filter(|gone| !gone.has_error) {
            gone.has_error = true;
            report_storage(shadow, op, memory, gone, Use::Later);
        }
    }

    #[inline(never)]
    pub fn mapped(&mut self, shadow: &Shadow, map: &Map) {
        let storage = shadow.store.find_alive(map.memory).and_then(|memory| lent_storage(&shadow.store, memory));
        if let Some(loan) = storage.and_then(|(owner, _)| self.all.get_mut(&Borrower::Storage(owner).id())) {
            loan.open_maps_for_writing += u32::from(map.for_writing);
        }
    }

    #[inline]
    pub fn retired(&mut self, op: &mut Op, id: CommandId, proof: Proof) {
        if !self.all.is_empty() || !self.harmless_unmaps.is_empty() {
            self.end_transfer(op, id, proof);
        }
    }

    #[inline(never)]
    fn end_transfer(&mut self, op: &mut Op, id: CommandId, proof: Proof) {
        self.harmless_unmaps.remove(&id.serial);
        for hold in [Borrower::Source(id), Borrower::Target(id)].into_iter().filter_map(|borrower| self.end(borrower)) {
            // It may still run, so the memory is never freed.
            if proof == Proof::Lost { std::mem::forget(hold) } else { op.keep_to_the_end(hold) }
        }
    }

    /// Whether that of the command is known to be gone, and has been reported.
    pub fn has_lost_source(&self, id: CommandId) -> bool {
        self.all.get(&Borrower::Source(id).id()).is_some_and(|loan| loan.gone.is_some())
    }

    pub fn touching(&self, range: &Range<usize>) -> impl Iterator<Item = LoanId> {
        self.by_address.overlapping(range.clone()).filter(|id| self.all[id].span.touches(range))
    }

    pub fn freed(&mut self, shadow: &Shadow, op: &mut Op, range: &Range<usize>, hold: Option<&Hold>) {
        let mut loans: Vec<_> = self.touching(range).collect();
        loans.sort_unstable();
        for id in loans {
            self.lose(shadow, op, id, Some(op.site), hold.cloned());
        }
    }

    /// The calling thread is about to let the driver work.
    #[inline]
    pub fn check_frames(&mut self, shadow: &Shadow, op: &mut Op) {
        if !self.frames.is_empty() {
            self.lose_returned(shadow, op);
        }
    }

    #[inline(never)]
    fn lose_returned(&mut self, shadow: &Shadow, op: &mut Op) {
        for id in self.frames.returned(shadow.store.process.host, op) {
            self.lose(shadow, op, id, None, None);
        }
    }

    /// The memory of a loan is gone.
    #[cold]
    fn lose(&mut self, shadow: &Shadow, op: &mut Op, id: LoanId, site: Option<SiteId>, hold: Option<Hold>) {
        let Shadow { store, timeline, .. } = shadow;
        let Loan { borrower, span, frame, .. } = self.all[&id];
        self.unlist(id, &span, frame);
        store.process.host.memory_is_gone(&span.hull());
        let mut gone = Gone { site, hold, has_warning: false, has_error: false };
        match borrower {
            Borrower::Source(command) | Borrower::Target(command) if timeline[command].never_runs => {}
            Borrower::Source(command) => report_transfer(shadow, op, Rule::HostMemoryChanged, command, &span, site),
            Borrower::Target(command) => report_transfer(shadow, op, Rule::HostMemoryFreed, command, &span, site),
            // A function that we do not know may have released it.
            Borrower::Storage(memory) if store[memory].has(Flags::UNCOUNTED) => gone.has_error = true,
            Borrower::Storage(memory) => {
                if let Some(user) = self.user(shadow, memory) {
                    report_storage(shadow, op, memory, &gone, Use::Pending(user));
                    gone.has_error = true;
                } else if is_in_reach(store, memory) {
                    report_storage(shadow, op, memory, &gone, Use::None);
                    gone.has_warning = true;
                }
            }
        }
        self.all.entry(id).and_modify(|loan| loan.gone = Some(gone));
    }
}

const RETURNED: &str = "the function that has this memory in its stack frame has returned since";

/// A source is blamed on its enqueue, as when it is only seen to have changed.
fn report_transfer(shadow: &Shadow, op: &mut Op, rule: Rule, id: CommandId, span: &Span, free: Option<SiteId>) {
    let (store, command, size) = (&shadow.store, &shadow.timeline[id], Bytes(span.len() as u64));
    let subject = command.subject.and_then(|subject| store.resolve(subject)).unwrap_or(command.queue);
    let is_source = rule == Rule::HostMemoryChanged;
    let (part, direction) = if is_source { ("source", "to") } else { ("target", "from") };
    let fate = if free.is_some() { "was freed" } else { "went with its stack frame" };
    let message = format!(
        "the {part} ({size}) of a non-blocking transfer {direction} {} {fate} before the command was known complete",
        title(store, subject)
    );
    let draft = match free {
        Some(_) if !is_source => op
            .finding(store, rule, subject, message, "freed")
            .step(step("the memory was lent", command.site))
            .step(remark("and nothing has waited for that command")),
        _ => op
            .finding(store, rule, subject, message, "enqueued")
            .blaming(command.site)
            .step(free.map_or_else(|| remark(RETURNED), |site| step("the source was freed", site))),
    };
    op.report(draft.counting(1, size.0).uncertain_if(shadow.timeline.may_be_aborted(id)));
}

enum Use {
    None,
    Pending(CommandId),
    /// The call in progress.
    Later,
}

fn report_storage(shadow: &Shadow, op: &mut Op, memory: Slot, gone: &Gone, user: Use) {
    let (store, name, size) = (&shadow.store, title(&shadow.store, memory), Bytes(shadow.store[memory].bytes));
    let (circumstance, last, is_uncertain) = match user {
        Use::None => ("while the object still exists", None, true),
        Use::Pending(id) => {
            let pending = step("nothing has waited for the command that was enqueued", shadow.timeline[id].site);
            ("under a pending command", Some(pending), shadow.timeline.may_be_aborted(id))
        }
        Use::Later => ("and is used afterwards", Some(step(format!("{name} is then used"), op.site)), false),
    };
    let (fate, verb, site) = match gone.site {
        Some(site) => ("was freed", "freed", site),
        None => ("went with its stack frame", "lent", store[memory].created),
    };
    let message = format!("the CL_MEM_USE_HOST_PTR storage ({size}) of {name} {fate} {circumstance}");
    let draft = op.finding(store, Rule::HostMemoryFreed, memory, message, verb).blaming(site);
    let draft = if gone.site.is_some() { draft.story_of(memory) } else { draft.step(remark(RETURNED)) };
    // The error is told in place of the warning, and is no second occurrence.
    let count = u64::from(!gone.has_warning);
    op.report(draft.steps(last).counting(count, count * size.0).uncertain_if(is_uncertain));
}
