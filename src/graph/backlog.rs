//! Commands that nobody waits for: `backlog` while the program runs, and `pending-at-exit`.

use super::commands::{Command, CommandId, Order};
use super::domain::ROOT;
use super::object::{Id, NO_SLOT, Slot, flag};
use super::{Tx, story};
use crate::rules::{Bytes, Kind, Rule, SiteId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};

/// Past this many on one queue, or twice the backlog limit, the oldest commands are forgotten.
const REMEMBERED_COMMANDS: u32 = 32 * 1024;
const REMEMBERED_QUEUES: usize = 1024;
/// A few large buffers that are released before a wait are no pile.
const PILE: u32 = 4;

/// The released memory objects of a context that only commands keep.
#[derive(Default)]
pub struct Backlog {
    objects: u32,
    bytes: u64,
    reported: bool,
    /// Those that were released with work on them. Nobody may ever wait for it.
    released_queues: VecDeque<Id>,
}

/// How a queue is filling.
#[derive(Default)]
pub struct Filling {
    /// The time and the length when it was a quarter of the way to a backlog.
    since: Option<(u64, u32)>,
    reported: bool,
}

impl Tx<'_> {
    #[inline(always)]
    pub(super) fn count_in_backlog(&mut self, slot: Slot) {
        let object = &self.d[slot];
        let (bytes, parent, is_busy) =
            (object.bytes, object.parent, object.work > 0 || object.has(flag::HAS_BUSY_PART) && object.children == 1);
        if is_busy && object.kind == Kind::SubBuffer && parent != NO_SLOT && self.d[parent].refs > 0 {
            self.d[parent].flags |= flag::HAS_BUSY_PART;
        } else if is_busy && bytes > 0 {
            self.d.backlog.bytes = self.d.backlog.bytes.wrapping_add(bytes);
            self.d.backlog.objects += 1;
            self.d[slot].flags |= flag::BACKLOGGED;
        }
    }

    #[inline(always)]
    pub(super) fn count_out_of_backlog(&mut self, slot: Slot) {
        if self.d[slot].has(flag::BACKLOGGED) {
            self.d.backlog.bytes = self.d.backlog.bytes.wrapping_sub(self.d[slot].bytes);
            self.d.backlog.objects -= 1;
            self.d[slot].flags &= !flag::BACKLOGGED;
        }
    }

    /// After a non-blocking enqueue: reports a backlog, and bounds what a program that never waits costs us.
    #[inline(always)]
    pub(super) fn watch_backlog(&mut self, slot: Slot) {
        let (settings, bytes) = (&self.graph.settings, self.d.backlog.bytes);
        let queue = self.d.queue_mut(slot);
        if queue.len >= settings.backlog_commands / 4 || bytes >= settings.backlog_bytes / 4 {
            self.judge_backlog(slot);
        } else {
            queue.filling.since = None;
        }
    }

    #[cold]
    pub(super) fn watch_released_queue(&mut self, slot: Slot) {
        let id = self.d.id_of(slot);
        let queues = &mut self.d.backlog.released_queues;
        queues.push_back(id);
        if let Some(oldest) = (queues.len() > REMEMBERED_QUEUES).then(|| queues.pop_front()).flatten()
            && self.d.resolve(oldest).is_some_and(|queue| self.d[queue].refs == 0)
        {
            self.lose_track_of_queue(oldest);
        }
    }

    #[cold]
    fn judge_backlog(&mut self, slot: Slot) {
        let (settings, host) = (&self.graph.settings, self.graph.host);
        let Backlog { objects, bytes, reported, .. } = self.d.backlog;
        let queue = self.d.queue_mut(slot);
        let (len, head) = (queue.len, queue.head);
        let (since, len_then) = *queue.filling.since.get_or_insert_with(|| (host.millis(), len));
        let holds_too_much = bytes >= settings.backlog_bytes && objects.min(len) >= PILE && !reported;
        if !queue.filling.reported && (len >= settings.backlog_commands || holds_too_much) {
            queue.filling.reported = true;
            self.d.backlog.reported |= holds_too_much;
            let rate = story::rate(len.saturating_sub(len_then).into(), host.millis() - since);
            let mut message =
                format!("{} has {len} commands that nobody waited for, rising by {rate}", self.title(slot));
            if bytes > 0 {
                message += &format!("; they keep {} of released memory allocated", Bytes(bytes));
            }
            let commands = self.d.timeline.pending().filter(|(_, command)| command.queue == slot).collect();
            self.report_commands(Rule::Backlog, slot, message, busiest_site(commands), bytes);
        }
        let remembered = REMEMBERED_COMMANDS.max(settings.backlog_commands.saturating_mul(2));
        if let Some(oldest) = self.d.timeline.at(head).filter(|_| len > remembered) {
            self.lose_track_of(oldest);
        }
    }

    pub(super) fn report_pending_at_exit(&mut self) {
        let mut by_queue: BTreeMap<Slot, Vec<_>> = BTreeMap::new();
        for (id, command) in self.d.runnable() {
            if command.order == Order::Work && self.d.id != ROOT {
                by_queue.entry(command.queue).or_default().push((id, command));
            }
        }
        let sites: Vec<_> = by_queue.into_iter().map(|(queue, commands)| (queue, busiest_site(commands))).collect();
        for (queue, busiest) in sites {
            let commands = story::plural(busiest.total, "command");
            let message = format!("the process ends with {commands} on {} that nobody waited for", self.title(queue));
            self.report_commands(Rule::PendingAtExit, queue, message, busiest, 0);
        }
    }

    fn report_commands(&mut self, rule: Rule, queue: Slot, message: String, busiest: Busiest, bytes: u64) {
        let verb = if busiest.count == busiest.total {
            "enqueued".to_owned()
        } else {
            format!("{} of them enqueued", busiest.count)
        };
        let creation = self.creation(queue);
        self.finding(rule, queue, message, &verb)
            .step(creation)
            .edit(|finding| (finding.blamed.site, finding.count, finding.bytes) = (busiest.site, busiest.total, bytes))
            .report();
    }
}

struct Busiest {
    site: SiteId,
    count: u64,
    total: u64,
}

/// The site with the most commands; of several such, the one that enqueued last.
fn busiest_site(commands: Vec<(CommandId, &Command)>) -> Busiest {
    let mut sites: FxHashMap<SiteId, (u64, u64)> = FxHashMap::default();
    for (id, command) in &commands {
        let (count, latest) = sites.entry(command.site).or_default();
        (*count, *latest) = (*count + 1, id.serial.max(*latest));
    }
    let (site, (count, _)) = sites.into_iter().max_by_key(|&(_, rank)| rank).unwrap_or_default();
    Busiest { site, count, total: commands.len() as u64 }
}
