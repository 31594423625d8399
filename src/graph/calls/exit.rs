//! The verdict at exit, and what else reads the whole graph.

use super::Graph;
use crate::graph::checks::Op;
use crate::graph::checks::leaks::Leaks;
use crate::graph::explain;
use crate::graph::store::{ContextId, Handle};
use crate::rules::{Finding, Kind, Leak, Name, Picture, Step};

impl Graph {
    /// Gives `tell` the `pending-at-exit` findings, were the process to end now. The host hears when they are outdated.
    pub fn judge_pending(&self, mut op: Op, tell: impl FnOnce(Vec<Finding>)) {
        let verdict = &self.shared.checks.pending_verdict;
        verdict.begin();
        self.with_each_context(&mut op, |context, op| context.checks.judge_pending(context, op));
        if op.has_findings() {
            tell(op.take_findings());
        }
        if !verdict.is_current() {
            self.process().host.outdate_pending();
        }
    }

    /// The leaks and a picture of all that is alive. Other findings go into `op`.
    pub fn judge_exit(&self, op: &mut Op) -> (Vec<Leak>, Picture) {
        let mut leaks = Leaks::default();
        self.with_each_context(op, |context, op| context.checks.exit(&context.shadow, op, &mut leaks));
        leaks.finish()
    }

    /// Each living object's handle and kind, and whether the application owns it.
    pub fn living_handles(&self) -> Vec<(Handle, Kind, bool)> {
        let mut handles = Vec::new();
        for id in self.all_contexts() {
            let store = &self.context(id).lock().store;
            handles.extend(store.alive().map(|slot| (store[slot].handle, store[slot].kind, store[slot].is_owned())));
        }
        handles
    }

    /// What has happened to the object that `handle` names or last named. It is for a debugger, which may have stopped
    /// a thread under a lock, so it gives up where it would wait.
    pub fn story(&self, handle: Handle) -> Option<(Name, Vec<Step>)> {
        let highest = self.registry.try_lock()?.highest;
        (0..=highest).find_map(|id| {
            let store = &self.context(ContextId(id)).try_lock()?.store;
            let slot = store.find(handle).or_else(|| store.allocation_at(handle))?;
            Some((store[slot].name(), explain::story(store, slot, None)))
        })
    }
}
