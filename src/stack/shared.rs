//! The one lock of this module. Nothing that takes the dynamic linker's locks runs under it.

use super::depot::Depot;
use super::modules::Modules;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct Shared {
    pub depot: Depot,
    pub modules: Modules,
}

static SHARED: Mutex<Shared> = Mutex::new(Shared { depot: Depot::new(), modules: Modules::new() });

thread_local! {
    static HOLDING: Cell<bool> = const { Cell::new(false) };
    static ACROSS_FORK: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) };
}

/// The fields are dropped in this order, so the flag covers all the time that the lock is held.
struct Held {
    guard: MutexGuard<'static, Shared>,
    _flag: Flag,
}

struct Flag;

impl Drop for Flag {
    fn drop(&mut self) {
        HOLDING.set(false);
    }
}

fn lock() -> Option<Held> {
    if HOLDING.replace(true) {
        return None;
    }
    Some(Held { guard: SHARED.lock().unwrap_or_else(PoisonError::into_inner), _flag: Flag })
}

/// Whether this thread holds the lock.
pub fn is_held() -> bool {
    HOLDING.get()
}

/// `None` if this thread holds the lock already.
pub fn with<T>(action: impl FnOnce(&mut Shared) -> T) -> Option<T> {
    lock().map(|mut held| action(&mut held.guard))
}

/// Holds the lock across `fork`, so that the child gets whole tables.
pub fn guard_forks() {
    extern "C" fn before() {
        ACROSS_FORK.set(lock().map(ManuallyDrop::new));
    }
    extern "C" fn after() {
        drop(ACROSS_FORK.take().map(ManuallyDrop::into_inner));
    }
    crate::sys::process::around_fork(before, after);
}
