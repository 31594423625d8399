//! `missing-flush`: a wait, or a loop of status queries, depends on a command that a driver need not have started.
//!
//! Another thread may flush a queue at any time, so only the waiting thread's own commands are judged, and only on
//! queues that no other thread has flushed.

use super::{Op, Shadow};
use crate::graph::explain::{remark, step};
use crate::graph::store::{CommandId, QueueSlot, Slot};
use crate::rules::{Rule, SiteId};
use rustc_hash::FxHashMap;

/// Fewer unanswered queries are a look at the progress, after which the program may well wait.
const LOOP_QUERIES: u32 = 8;
/// A loop is reported when it gets its answer, or after this long, as on some drivers it never does.
const LOOP_MILLIS: u64 = 500;
/// How far back to look for a dependency that stands for a new one.
const RECENT_DEPENDENCIES: usize = 4;

#[derive(Default)]
pub struct Flushes {
    /// By `QueueSlot`.
    queues: Vec<Queue>,
    /// The queues with `dependencies`.
    awaited: Vec<QueueSlot>,
    /// The unanswered queries since the command `last_serial`: how many, and the time of the first.
    polls: FxHashMap<(CommandId, SiteId), (u32, u64)>,
    last_serial: u64,
}

#[derive(Default)]
struct Queue {
    /// Its commands up to this serial have been flushed.
    flushed: u64,
    /// The first thread that flushed it, or 0.
    flusher: u32,
    has_several_flushers: bool,
    /// Those on its unflushed commands.
    dependencies: Vec<Dependency>,
}

/// A command has the event of one on another queue in its wait list.
#[derive(Clone, Copy)]
struct Dependency {
    waiter: CommandId,
    awaited: CommandId,
}

impl Flushes {
    #[cold]
    pub fn queue_created(&mut self, shadow: &Shadow, queue: Slot) {
        let Some(list) = shadow.store[queue].queue().map(|queue| queue.commands) else { return };
        self.queues.resize_with(self.queues.len().max(list.index() + 1), Queue::default);
        self.queues[list.index()] = Queue::default();
        self.awaited.retain(|&awaited| awaited != list);
    }

    #[inline(never)]
    pub fn enqueued_among_others(&mut self, Shadow { timeline, .. }: &Shadow, id: CommandId) {
        let command = &timeline[id];
        for &awaited in &command.after {
            let Some(earlier) = timeline.get(awaited).filter(|earlier| earlier.list != command.list) else { continue };
            let Queue { flushed, dependencies, .. } = &mut self.queues[earlier.list.index()];
            let is_implied = |known: &Dependency| {
                timeline.get(known.awaited).is_some()
                    && timeline.get(known.waiter).is_some()
                    && timeline.is_ordered(known.waiter, id)
            };
            if awaited.serial <= *flushed
                || !command.held().any(|held| Some(held) == earlier.event)
                || dependencies.iter().rev().take(RECENT_DEPENDENCIES).any(is_implied)
            {
                continue;
            }
            if dependencies.is_empty() {
                self.awaited.push(earlier.list);
            } else if dependencies.len() == dependencies.capacity() {
                dependencies.retain(|known| timeline.get(known.awaited).is_some());
                dependencies.reserve(dependencies.len());
            }
            dependencies.push(Dependency { waiter: id, awaited });
        }
    }

    /// By `clFlush`, or by a call that implies one.
    #[inline]
    pub fn flushed(&mut self, shadow: &Shadow, op: &Op, list: QueueSlot) {
        let queue = &mut self.queues[list.index()];
        queue.flushed = shadow.timeline.last_serial();
        if queue.flusher != op.thread {
            queue.has_several_flushers |= queue.flusher != 0;
            queue.flusher = op.thread;
        }
        if !queue.dependencies.is_empty() {
            queue.dependencies.clear();
            self.awaited.retain(|&awaited| awaited != list);
        }
    }

    /// The queues of `commands` have been flushed.
    #[inline]
    pub fn wait_begins(&mut self, shadow: &Shadow, op: &mut Op, commands: impl Iterator<Item = CommandId> + Clone) {
        if let Some(Dependency { waiter, awaited }) = self.unflushed_dependency(shadow, op, commands) {
            self.report(shadow, op, awaited, Some(waiter), "waited");
        }
    }

    /// Whether a query of the command's status needs a closer look.
    pub fn depends_on_unflushed(&self, shadow: &Shadow, op: &Op, id: CommandId) -> bool {
        !shadow.timeline.is_blocked(id)
            && (self.is_unflushed(shadow, op, id) || self.unflushed_dependency(shadow, op, [id].into_iter()).is_some())
    }

    /// The status of a command that `depends_on_unflushed` has been asked for.
    pub fn polled(&mut self, shadow: &Shadow, op: &mut Op, id: CommandId, has_ended: bool) {
        // A program that enqueues between its queries is not waiting.
        if std::mem::replace(&mut self.last_serial, shadow.timeline.last_serial()) != self.last_serial {
            self.polls.clear();
        }
        let now = shadow.store.process.host.millis();
        let (count, since) = self.polls.entry((id, op.site)).or_insert((0, now));
        *count = count.saturating_add(u32::from(!has_ended));
        if *count < LOOP_QUERIES || !has_ended && now - *since < LOOP_MILLIS {
            return;
        }
        if self.is_unflushed(shadow, op, id) {
            self.report(shadow, op, id, None, "polled");
        } else if let Some(Dependency { waiter, awaited }) = self.unflushed_dependency(shadow, op, [id].into_iter()) {
            self.report(shadow, op, awaited, Some(waiter), "polled");
        }
    }

    fn is_unflushed(&self, shadow: &Shadow, op: &Op, id: CommandId) -> bool {
        shadow.timeline.get(id).is_some_and(|command| {
            let queue = &self.queues[command.list.index()];
            id.serial > queue.flushed
                && command.thread == op.thread
                && !command.never_runs
                && !queue.has_several_flushers
                && [0, op.thread].contains(&queue.flusher)
        })
    }

    #[inline]
    fn unflushed_dependency(
        &self,
        shadow: &Shadow,
        op: &Op,
        commands: impl Iterator<Item = CommandId> + Clone,
    ) -> Option<Dependency> {
        let timeline = &shadow.timeline;
        self.awaited.iter().flat_map(|list| &self.queues[list.index()].dependencies).copied().find(|dependency| {
            self.is_unflushed(shadow, op, dependency.awaited)
                && timeline.get(dependency.waiter).is_some()
                && commands.clone().any(|id| timeline.is_ordered(dependency.waiter, id))
        })
    }

    #[cold]
    fn report(&mut self, shadow: &Shadow, op: &mut Op, unflushed: CommandId, waiter: Option<CommandId>, verb: &str) {
        let Shadow { store, timeline, .. } = shadow;
        let (command, queue) = (&timeline[unflushed], store[timeline[unflushed].queue].name());
        let what = if verb == "polled" { "a loop of status queries" } else { "a wait" };
        let message = format!("{what} depends on a command of {queue}, which nothing has flushed");
        let waiter = waiter.map(|waiter| {
            let queue = store[timeline[waiter].queue].name();
            step(format!("a command of {queue} that has it in its wait list was enqueued"), timeline[waiter].site)
        });
        let draft = op
            .finding(store, Rule::MissingFlush, command.queue, message, verb)
            .step(step("the unflushed command was enqueued", command.site))
            .steps(waiter)
            .step(remark(format!("call clFlush on {queue} after that enqueue")));
        op.report(draft);
        // One flush cures it.
        self.flushed(shadow, op, command.list);
    }
}
