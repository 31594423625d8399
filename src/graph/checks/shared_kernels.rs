//! `thread-race`: a thread launches a kernel with an argument that another thread has replaced since it set it.

use super::{Op, Shadow};
use crate::graph::explain::{step, title};
use crate::graph::store::{Setting, Slot};
use crate::rules::Rule;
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
}

impl SharedKernels {
    pub fn new(sharing: &'static Sharing) -> SharedKernels {
        SharedKernels { sharing, lost: FxHashMap::default() }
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

    /// A thread launches or records a kernel that another did last.
    pub fn kernel_taken(&self) {
        self.sharing.begin();
    }

    #[inline]
    pub fn launched(&mut self, shadow: &Shadow, op: &mut Op, kernel: Slot) {
        if !self.lost.is_empty() {
            self.judge(shadow, op, kernel);
        }
    }

    #[cold]
    fn judge(&mut self, Shadow { store, .. }: &Shadow, op: &mut Op, slot: Slot) {
        let Some((lost, kernel)) = self.lost.remove(&(slot, op.thread)).zip(store[slot].kernel()) else { return };
        let replaced = lost.into_iter().find_map(|(index, own)| {
            let other = *kernel.settings.get(index as usize)?;
            (other.value != own.value).then_some((index, own, other))
        });
        let Some((index, own, other)) = replaced else { return };
        let message = format!("{} is launched with another thread's value for argument {index}", title(store, slot));
        let draft = op
            .finding(store, Rule::ThreadRace, slot, message, "launched")
            .step(step("this thread had set the argument", own.site))
            .step(step("and before the launch another thread replaced it", other.site))
            .creation_of(slot);
        op.report(draft);
    }

    #[inline]
    pub fn deleted(&mut self, shadow: &Shadow, slot: Slot) {
        if !self.lost.is_empty() && shadow.store[slot].kernel().is_some() {
            self.lost.retain(|&(kernel, _), _| kernel != slot);
        }
    }
}
