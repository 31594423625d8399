//! Tidying up when the process exits.

use crate::prelude::*;
use std::sync::Once;

/// Exit handlers run in reverse, so the moment of this call decides whose handlers run first.
pub fn destroy_leftovers_at_exit() {
    static REGISTERED: Once = Once::new();
    // SAFETY: `atexit` has no preconditions, and runs the handler before this library is unloaded.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(destroy_leftovers) });
}

extern "C" fn destroy_leftovers() {
    let callbacks = with(|driver| {
        for kind in [Kind::Memory, Kind::Context] {
            let leftovers = driver.objects.iter().filter(|(_, object)| object.body.kind() == kind);
            for handle in leftovers.map(|(&handle, _)| handle).collect::<Vec<_>>() {
                driver.run_destructors(handle);
                if kind == Kind::Memory {
                    driver.objects.remove(&handle);
                }
            }
        }
        std::mem::take(&mut driver.due)
    });
    // Not on the callback thread, for which an exit does not wait.
    callbacks.into_iter().for_each(|callback| callback());
}
