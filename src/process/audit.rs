//! The end of `--audit-driver`: the callbacks that the driver still owes when the exit begins.

use super::State;
use super::thread::{Finally, Thread};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// The specification sets no deadline. Naps are counted, so that the three seconds stretch on a busy machine.
const NAP: Duration = Duration::from_millis(2);
const NAPS: u32 = 1500;

static RUNNING_CALLBACKS: AtomicU32 = AtomicU32::new(0);

/// To be kept while the application's callback runs, as one that blocks may hold up all others.
pub fn running_callback() -> Finally<impl FnMut()> {
    RUNNING_CALLBACKS.fetch_add(1, SeqCst);
    Finally(|| _ = RUNNING_CALLBACKS.fetch_sub(1, SeqCst))
}

/// Must come before the driver's exit handlers, which stop its threads and may destroy what it has leaked.
pub(super) fn judge_callbacks(state: &State, thread: &'static Thread) {
    for _ in 0..NAPS {
        if !state.guarded(thread, || state.graph.is_owed_callbacks(&mut thread.op())) {
            return;
        }
        std::thread::sleep(NAP);
    }
    if RUNNING_CALLBACKS.load(SeqCst) == 0 {
        state.guarded(thread, || {
            let mut op = thread.op();
            state.graph.report_owed_callbacks(&mut op);
            op.take_findings().iter().for_each(|finding| _ = state.recorder.report(finding));
        });
    }
}
