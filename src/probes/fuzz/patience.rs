//! When to give up a wait. The clock alone would accuse a busy machine, and would make each lost callback cost
//! seconds, so what counts is the time in which no thread has anything to do, and the processor time.

use crate::sys::isolate::{others_are_working, processor_time};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Patience {
    pub idle: Duration,
    pub busy: Duration,
}

impl Patience {
    /// For a verdict.
    pub const FULL: Patience = Patience { idle: Duration::from_secs(3), busy: Duration::from_secs(8) };
    /// For a suspicion.
    pub const SHORT: Patience = Patience { idle: Duration::from_millis(20), busy: Duration::from_millis(400) };

    pub fn doubled(self) -> Patience {
        Patience { idle: (self.idle * 2).min(Self::FULL.idle), busy: (self.busy * 2).min(Self::FULL.busy) }
    }
}

pub struct Wait {
    idle: Duration,
    processor_at_start: Duration,
}

impl Wait {
    pub fn start() -> Wait {
        Wait { idle: Duration::ZERO, processor_at_start: processor_time() }
    }

    /// To be called after each `interval` in which nothing has happened.
    pub fn is_over(&mut self, interval: Duration, patience: Patience) -> bool {
        if !others_are_working() {
            self.idle += interval;
        }
        self.idle >= patience.idle || processor_time() - self.processor_at_start >= patience.busy
    }
}
