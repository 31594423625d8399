//! `thread-race`: a thread launches a kernel with an argument that another thread has replaced since it set it.

use super::{Op, Shadow};
use crate::graph::explain::{step, title};
use crate::graph::store::{Setting, Slot};
use crate::rules::{Finding, Rule};
use rustc_hash::FxHashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Whether any kernel has been seen in two threads. Until then, setting a scalar takes no lock and is not seen.
#[derive(Default)]
pub struct Sharing(AtomicBool);

impl Sharing {
    #[inline]
    pub fn has_begun(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[cold]
    fn begin(&self) {
        if !self.has_begun() {
            self.0.store(true, Relaxed);
        }
    }
}

pub struct SharedKernels {
    sharing: &'static Sharing,
    /// By kernel and thread: the arguments, with their indices, that another thread replaced before any launch.
    lost: FxHashMap<(Slot, u32), Vec<(u32, Setting)>>,
    /// By kernel and thread: a finding that holds if the thread launches with its setting of this argument. Otherwise
    /// the thread has only set it for the other.
    unconfirmed: FxHashMap<(Slot, u32), (u32, Setting, Finding)>,
}

impl SharedKernels {
    pub fn new(sharing: &'static Sharing) -> SharedKernels {
        SharedKernels { sharing, lost: FxHashMap::default(), unconfirmed: FxHashMap::default() }
    }

    /// A thread has set an argument that another had set last.
    #[cold]
    pub fn argument_taken(&mut self, shadow: &Shadow, op: &Op, kernel: Slot, index: u32, old: Setting) {
        self.sharing.begin();
        self.lost.entry((kernel, op.thread)).and_modify(|lost| lost.retain(|&(other, _)| other != index));
        if shadow.store[kernel].kernel().is_some_and(|kernel| kernel.launches == old.after_launches) {
            self.lost.entry((kernel, old.thread)).or_default().push((index, old));
        }
    }

    /// A thread launches or records a kernel that the thread `last` did before, or none if that is 0.
    #[cold]
    pub fn kernel_taken(&self, last: u32) {
        if last != 0 {
            self.sharing.begin();
        }
    }

    #[inline]
    pub fn launched(&mut self, shadow: &Shadow, op: &mut Op, kernel: Slot) {
        if !self.lost.is_empty() || !self.unconfirmed.is_empty() {
            self.confirm(shadow, op, kernel);
            self.judge(shadow, op, kernel);
        }
    }

    #[cold]
    fn confirm(&mut self, shadow: &Shadow, op: &mut Op, kernel: Slot) {
        let Some((index, then, finding)) = self.unconfirmed.remove(&(kernel, op.thread)) else { return };
        let now = shadow.store[kernel].kernel().and_then(|kernel| Some(kernel.parameters.get(index as usize)?.latest));
        if now.is_some_and(|now| now.thread != op.thread || now.after_launches == then.after_launches) {
            // It is told in place of the note, and is no second occurrence.
            op.add_finding(Finding { count: 0, ..finding });
        }
    }

    #[cold]
    fn judge(&mut self, Shadow { store, .. }: &Shadow, op: &mut Op, slot: Slot) {
        let Some((lost, kernel)) = self.lost.remove(&(slot, op.thread)).zip(store[slot].kernel()) else { return };
        let replaced = lost.into_iter().find_map(|(index, own)| {
            let other = kernel.parameters.get(index as usize)?.latest;
            (other.value != own.value).then_some((index, own, other))
        });
        let Some((index, own, other)) = replaced else { return };
        let message = format!("{} is launched with another thread's value for argument {index}", title(store, slot));
        let draft = op
            .finding(store, Rule::ThreadRace, slot, message, "launched")
            .step(step("this thread had set the argument", own.site))
            .step(step("and before the launch another thread replaced it", other.site))
            .creation_of(slot);
        let mut finding = draft.finish();
        if kernel.launches == other.after_launches.wrapping_add(1) {
            self.unconfirmed.insert((slot, other.thread), (index, other, finding.clone()));
            finding.undecided = true;
        }
        op.add_finding(finding);
    }

    #[inline(never)]
    pub fn deleted(&mut self, slot: Slot) {
        if self.sharing.has_begun() {
            self.unconfirmed.retain(|&(kernel, _), _| kernel != slot);
            self.lost.retain(|&(kernel, _), _| kernel != slot);
        }
    }
}
