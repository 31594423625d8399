//! `pending-at-exit`: commands that nobody has waited for when the process ends.

use super::{Op, Shadow};
use crate::graph::explain::{plural, title};
use crate::graph::store::{CommandId, ContextId, Slot};
use crate::graph::timeline::Order;
use crate::rules::{Rule, SiteId};
use rustc_hash::FxHashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Whether the findings from the start of the exit still hold: no command has been retired since.
#[derive(Default)]
pub struct Verdict(AtomicBool);

impl Verdict {
    pub fn begin(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_current(&self) -> bool {
        self.0.load(SeqCst)
    }

    #[inline]
    pub(super) fn retired(&self, shadow: &Shadow) {
        if self.0.load(Relaxed) && self.0.swap(false, SeqCst) {
            shadow.store.process.host.outdate_pending();
        }
    }
}

/// The wait that cures a command which `is_in_race` also covers all that this command follows.
pub(super) fn report(shadow: &Shadow, op: &mut Op, is_in_race: impl Fn(CommandId) -> bool) {
    let Shadow { store, timeline, .. } = shadow;
    if store.id == ContextId::NONE {
        return;
    }
    for list in timeline.lists() {
        let is_unfinished = |&id: &CommandId| timeline[id].order == Order::Work && !timeline[id].never_runs;
        let unexcused = timeline.newest_first(list).take_while(|&id| !(timeline[list].in_order && is_in_race(id)));
        let commands: Vec<_> = unexcused.filter(|&id| !is_in_race(id)).filter(is_unfinished).collect();
        let Some(queue) = commands.first().map(|&id| timeline[id].queue) else { continue };
        let count = plural(commands.len() as u64, "command");
        let message = format!("the process ends with {count} on {} that nobody waited for", title(store, queue));
        report_commands(shadow, op, Rule::PendingAtExit, queue, message, &commands, 0);
    }
}

/// Blames the site with the most `commands`; of several such, the one that enqueued last.
pub(super) fn report_commands(
    shadow: &Shadow,
    op: &mut Op,
    rule: Rule,
    queue: Slot,
    message: String,
    commands: &[CommandId],
    bytes: u64,
) {
    let mut sites: FxHashMap<SiteId, (usize, u64)> = FxHashMap::default();
    for &id in commands {
        let (count, latest) = sites.entry(shadow.timeline[id].site).or_default();
        (*count, *latest) = (*count + 1, id.serial.max(*latest));
    }
    let (site, (count, _)) = sites.into_iter().max_by_key(|&(_, rank)| rank).unwrap_or_default();
    let verb = if count == commands.len() { "enqueued".to_owned() } else { format!("{count} of them enqueued") };
    let draft = op.finding(&shadow.store, rule, queue, message, &verb);
    op.report(draft.creation_of(queue).blaming(site).counting(commands.len() as u64, bytes));
}
