//! The rules, one family to a file. A check is a struct that owns its state, or plain functions if it has none. It
//! reads the [`Shadow`], and writes only to itself and to the [`Op`].
//!
//! Each method of [`Checks`] is a moment in the life of an object or a command, and lists who hears of it. The checks
//! that answer a question of one call, such as whether a handle is valid, are in the public modules.

pub mod allocations;
pub mod audit;
mod backlog;
pub mod callbacks;
mod census;
mod deadlocks;
pub mod driver;
mod flushes;
mod growth;
pub mod handles;
pub mod host_memory;
mod kernel_arguments;
pub mod leaks;
mod loans;
mod mappings;
mod op;
pub mod pending_at_exit;
mod races;
mod shadow;
mod shared_kernels;
mod shared_storage;
mod user_events;

pub use handles::{Parameter, Purpose};
pub use loans::Hold;
pub use op::{Later, Op, RecentContext, Refusal};
pub use shadow::Shadow;

use crate::graph::store::{CommandId, ObjectRef, QueueSlot, Setting, Slot};
use crate::graph::timeline::{Action, Command, Map, Proof, Retired, Work};
use crate::rules::Kind;
use std::ops::Range;

/// What the checks keep for the whole process.
#[derive(Default)]
pub struct ProcessWide {
    trends: growth::Trends,
    transfer_clock: host_memory::Clock,
    pub loans: loans::Filter,
    pub kernel_sharing: shared_kernels::Sharing,
    pub pending_verdict: pending_at_exit::Verdict,
}

/// The checks of one context.
pub struct Checks {
    process: &'static ProcessWide,
    allocations: allocations::QueuedFrees,
    pub audit: audit::Audit,
    backlog: backlog::Backlog,
    census: census::Census,
    deadlocks: deadlocks::Deadlocks,
    flushes: flushes::Flushes,
    growth: growth::Growth,
    host_memory: host_memory::HostMemory,
    loans: loans::Loans,
    mappings: mappings::Mappings,
    shared_storage: shared_storage::SharedStorage,
    races: races::Races,
    shared_kernels: shared_kernels::SharedKernels,
    user_events: user_events::UserEvents,
}

impl Checks {
    pub fn new(process: &'static ProcessWide) -> Checks {
        Checks {
            process,
            allocations: Default::default(),
            audit: Default::default(),
            backlog: Default::default(),
            census: Default::default(),
            deadlocks: Default::default(),
            flushes: Default::default(),
            growth: growth::Growth::new(&process.trends),
            host_memory: host_memory::HostMemory::new(&process.transfer_clock),
            loans: loans::Loans::new(&process.loans),
            mappings: Default::default(),
            shared_storage: Default::default(),
            races: Default::default(),
            shared_kernels: shared_kernels::SharedKernels::new(&process.kernel_sharing),
            user_events: Default::default(),
        }
    }

    /// The context was deleted long ago, and its place goes to another.
    pub fn context_forgotten(&mut self, shadow: &Shadow) {
        self.growth.free_cells(shadow);
        *self = Checks {
            audit: self.audit.for_next_context(),
            census: std::mem::take(&mut self.census),
            ..Checks::new(self.process)
        };
    }

    #[inline(always)]
    pub fn created(&mut self, shadow: &Shadow, op: &mut Op, object: ObjectRef) {
        self.census.created(shadow, object);
        if object.kind == Kind::Queue {
            self.census.queue_created(shadow, object.slot);
            self.flushes.queue_created(shadow, object.slot);
        }
        self.growth.created(shadow, op, object);
        self.loans.created(shadow, op, &self.mappings, object);
    }

    /// The application is about to release its last reference, or to free an allocation.
    #[inline(always)]
    pub fn last_release(&mut self, shadow: &Shadow, op: &mut Op, object: ObjectRef) {
        user_events::last_release(shadow, op, object);
        self.mappings.last_release(shadow, op, object.slot);
        self.audit.last_release(shadow, op, object.slot);
    }

    /// The application no longer owns the object, by a release, a free or the reuse of its address.
    #[inline(always)]
    pub fn disowned(&mut self, shadow: &Shadow, op: &mut Op, object: ObjectRef) {
        self.growth.disowned(shadow, op, object);
        self.backlog.disowned(shadow, object);
    }

    /// The application owns an object again that it had released.
    pub fn revived(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        self.backlog.no_longer_kept_by_work(shadow, slot);
        self.growth.revived(shadow, op, slot);
    }

    /// The last command that held a released object has been retired, but children still hold it.
    #[inline(never)]
    pub fn idle(&mut self, shadow: &Shadow, slot: Slot) {
        self.backlog.no_longer_kept_by_work(shadow, slot);
    }

    /// Nothing holds the object, and it is about to be deleted. It still has its parent and its detail.
    #[inline(always)]
    pub fn deleted(&mut self, shadow: &Shadow, op: &mut Op, object: ObjectRef) {
        let slot = object.slot;
        match object.kind {
            Kind::Event => self.user_events.closed(shadow, slot),
            kind if object.is_memory() || kind.is_allocation() => {
                self.backlog.memory_deleted(shadow, object);
                self.loans.deleted(shadow, op, slot);
                self.mappings.deleted(shadow, slot);
                self.shared_storage.deleted(slot);
            }
            Kind::Context => self.audit.context_deleted(shadow),
            Kind::Queue => {
                self.backlog.queue_deleted(slot);
                self.census.queue_deleted(shadow, slot);
            }
            Kind::Kernel => self.shared_kernels.deleted(slot),
            _ => self.races.deleted(shadow, slot),
        }
    }

    /// The application learns that the driver deletes the object, whether or not it should.
    pub fn destroyed(&mut self, shadow: &Shadow, op: &mut Op, slot: Slot) {
        self.loans.deleted(shadow, op, slot);
    }

    /// A program without kernels is about to be built.
    pub fn rebuilt(&mut self, shadow: &Shadow, program: Slot) {
        self.races.rebuilt(shadow, program);
    }

    /// Whether the program's source shows that an argument is no object.
    pub fn takes_number(&mut self, shadow: &Shadow, kernel: Slot, index: u32) -> bool {
        self.races.kernels.takes_number(&shadow.store, kernel, index as u16)
    }

    /// This thread has set an argument, and `old` was another thread's.
    pub fn argument_taken(&mut self, shadow: &Shadow, op: &Op, kernel: Slot, index: u32, old: Setting) {
        self.shared_kernels.argument_taken(shadow, op, kernel, index, old);
    }

    /// A kernel is about to be launched or recorded. The thread `last` did that before, unless it is 0.
    #[inline(always)]
    pub fn launched(&mut self, shadow: &Shadow, op: &mut Op, kernel: Slot, last: u32) {
        if last != op.thread {
            self.shared_kernels.kernel_taken(last);
        }
        self.shared_kernels.launched(shadow, op, kernel);
    }

    /// Whether launches must come with the accesses of their footprint, which most programs need not pay for.
    pub fn want_accesses(&self) -> bool {
        !self.mappings.is_empty()
    }

    /// A call is about to enqueue `command`, or to record it in a command buffer, and can still be refused.
    /// `runs` is the kernel or the command buffer that it runs.
    #[inline(always)]
    pub fn before_command(
        &mut self,
        shadow: &Shadow,
        op: &mut Op,
        work: &Work,
        command: Option<&Command>,
        runs: Option<Slot>,
    ) {
        let queue = command.map(|command| command.queue);
        if command.is_none_or(|command| command.has_suspect_argument) {
            kernel_arguments::before_command(shadow, op, runs, queue);
        }
        allocations::before_command(shadow, op, work, queue);
    }

    /// The command is on the timeline, and the driver is about to see it.
    #[inline(always)]
    pub fn enqueued(&mut self, shadow: &Shadow, op: &mut Op, work: &Work, id: CommandId) {
        let command = &shadow.timeline[id];
        self.census.enqueued(shadow, command.list);
        self.host_memory.enqueued(shadow, work, id, command);
        self.loans.enqueued(shadow, op, &self.mappings, work, id);
        self.shared_storage.enqueued(shadow, op, &self.loans, &mut self.races, id);
        self.mappings.enqueued(shadow, op, &mut self.races, id);
        self.races.enqueued(shadow, op, work, id, command);
        if !command.runs_alone {
            self.flushes.enqueued_among_others(shadow, id);
            self.races.enqueued_among_others(shadow, op, id);
        }
        if let Action::Unmap { memory, pointer } = work.action
            && let Some(host) = self.mappings.unmap(shadow, op, id, memory, pointer)
        {
            self.host_memory.command_writes(id, host);
        }
    }

    /// The driver has accepted a command. Then follow `synchronized` and `retired` if the call blocked, and otherwise
    /// `left_pending`.
    #[inline(always)]
    pub fn accepted(&mut self, shadow: &Shadow, op: &mut Op, id: CommandId, map: Option<&Map>) {
        if let Some(finding) = self.races.answered(id) {
            op.add_finding(finding);
        }
        if let Some(map) = map {
            self.mappings.map(shadow, op, id, map);
            self.loans.mapped(shadow, map);
            self.shared_storage.mapped(shadow, op, &self.loans, map);
            if shadow.timeline.get(id).is_some() {
                self.host_memory.command_writes(id, map.host.clone());
            }
        }
    }

    /// An enqueue returns without having waited, and `queue` now has `len` pending commands.
    #[inline(always)]
    pub fn left_pending(&mut self, shadow: &Shadow, op: &mut Op, queue: Slot, len: u32) {
        self.backlog.left_pending(shadow, op, queue, len);
    }

    /// The driver has refused the command, which is about to be retired.
    pub fn withdrawn(&mut self, shadow: &Shadow, work: &Work, id: CommandId) {
        self.races.withdrawn(id);
        if let Action::Unmap { memory, pointer } = work.action {
            self.mappings.reopen(shadow, memory, pointer, id);
        }
    }

    /// We kept a faulty call from the driver. What it would have done must not be missed as a second bug.
    pub fn skipped(&mut self, work: &Work) {
        if let Action::Unmap { pointer, .. } = work.action {
            self.mappings.excuse_at(pointer);
        }
    }

    /// The application is about to wait, or to let waiting commands run.
    #[inline]
    pub fn before_wait(&mut self, shadow: &Shadow, op: &mut Op) {
        self.loans.check_frames(shadow, op);
    }

    /// By `clFlush`, or by a call that implies one.
    #[inline]
    pub fn flushed(&mut self, shadow: &Shadow, op: &Op, list: QueueSlot) {
        self.flushes.flushed(shadow, op, list);
    }

    /// The thread is about to block until these pending commands and events have ended. It has flushed their queues.
    #[inline]
    pub fn wait_begins(
        &mut self,
        shadow: &Shadow,
        op: &mut Op,
        commands: impl Iterator<Item = CommandId> + Clone,
        events: impl Iterator<Item = Slot> + Clone,
    ) {
        self.flushes.wait_begins(shadow, op, commands.clone());
        self.deadlocks.wait_begins(shadow, op, commands, events);
    }

    /// The thread is back, whether or not the driver has waited.
    #[inline]
    pub fn wait_ended(&mut self, shadow: &Shadow, op: &Op) {
        self.deadlocks.wait_ended(shadow, op);
    }

    /// Whether a query of this pending command's status must be `polled`, with its stack.
    pub fn watches_polls(&self, shadow: &Shadow, op: &Op, id: CommandId) -> bool {
        self.flushes.depends_on_unflushed(shadow, op, id)
    }

    pub fn polled(&mut self, shadow: &Shadow, op: &mut Op, id: CommandId, has_ended: bool) {
        self.flushes.polled(shadow, op, id, has_ended);
    }

    /// The application has waited, or learnt in another way that something has ended.
    #[inline]
    pub fn synchronized(&mut self, proof: Proof) {
        self.growth.synchronized(proof);
    }

    /// The command has left the timeline. Its objects are still held.
    #[inline(always)]
    pub fn retired(&mut self, shadow: &Shadow, op: &mut Op, retired: &Retired, proof: Proof) {
        let id = retired.id;
        self.process.pending_verdict.retired(shadow);
        if matches!(proof, Proof::Aborted | Proof::Lost) {
            self.audit.excuse_objects();
        }
        self.census.show_pending(retired.list, retired.left_on_list);
        self.host_memory.retired(shadow, op, &self.loans, id, proof);
        self.loans.retired(op, id, proof);
    }

    /// The application frees a live allocation without waiting.
    pub fn freed(&mut self, shadow: &Shadow, op: &mut Op, allocation: Slot) {
        allocations::freed(shadow, op, allocation);
    }

    pub fn has_lent(&self, range: &Range<usize>) -> bool {
        self.loans.touching(range).next().is_some()
    }

    /// The program frees or unmaps host memory, which may be lent.
    pub fn host_memory_freed(&mut self, shadow: &Shadow, op: &mut Op, range: &Range<usize>, hold: Option<&Hold>) {
        self.loans.freed(shadow, op, range, hold);
    }

    /// The command `by` will free a live allocation.
    pub fn free_enqueued(&mut self, shadow: &Shadow, op: &mut Op, allocation: Slot, by: CommandId) {
        self.allocations.free_enqueued(shadow, op, allocation, by);
    }

    /// A command or a thread has begun or ceased to wait for an unset user event.
    pub fn waiters_changed(&mut self, shadow: &Shadow, event: Slot) {
        self.user_events.waiters_changed(shadow, event);
    }

    /// A user event has been set to an error, or abandoned.
    pub fn user_event_failed(&mut self, shadow: &Shadow) {
        self.audit.excuse_objects();
        self.mappings.excuse_pending_maps(shadow);
    }

    /// A user event has got its status, and nothing holds the commands that are `unblocked` back any more.
    pub fn user_event_set(
        &mut self,
        shadow: &Shadow,
        op: &mut Op,
        event: Slot,
        is_error: bool,
        unblocked: &[CommandId],
    ) {
        self.deadlocks.user_event_set(shadow, event);
        self.races.unblocked(shadow, op, unblocked);
        self.user_events.closed(shadow, event);
        if !is_error {
            self.allocations.user_event_completed(shadow, op);
        }
    }

    /// The process begins to exit.
    pub fn judge_pending(&self, shadow: &Shadow, op: &mut Op) {
        pending_at_exit::report(shadow, op, |id| self.races.has_named(id));
    }

    pub fn exit(&mut self, shadow: &Shadow, op: &mut Op, leaks: &mut leaks::Leaks) {
        self.judge_pending(shadow, op);
        leaks.add(shadow, |slot| self.growth.test_site(slot));
    }

    /// Whether a command of this context may have changed the memory.
    pub fn explains(&self, shadow: &Shadow, suspicion: &host_memory::Suspicion) -> bool {
        self.host_memory.explains(shadow, suspicion)
    }
}
