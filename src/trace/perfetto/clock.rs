//! `now()` for one thread, at a third of the cost. Calls that come in quick succession get their time from
//! the processor's counter, which is set against `now()` every few microseconds, so it cannot drift.

use crate::sys::clock::since_boot as now;
use crate::sys::cpu::ticks;
use std::ops::Range;

/// How long a reading of `now()` serves.
const FRESH_TICKS: u64 = 1 << 16;
/// A slower reading of `now()` was interrupted, so it matches no one value of the counter.
const READING_TICKS: u64 = 1 << 9;
/// The counter's rate is measured over this many nanoseconds: enough for precision, too few to hide a suspend.
const BASELINE: Range<u64> = 1_000_000..100_000_000;

#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    time: u64,
}

#[derive(Default)]
pub struct Clock {
    use_counter: bool,
    latest: Reading,
    baseline_start: Reading,
    /// Nanoseconds for 2^32 ticks.
    rate: u64,
    /// `FRESH_TICKS`, or 0 until the rate is known.
    fresh_ticks: u64,
    last_given: u64,
}

impl Clock {
    pub fn new(use_counter: bool) -> Clock {
        Clock { use_counter, ..Clock::default() }
    }

    /// Never less than the time before.
    #[inline]
    pub fn now(&mut self) -> u64 {
        let elapsed = ticks().wrapping_sub(self.latest.ticks);
        let time =
            if elapsed < self.fresh_ticks { self.latest.time + ((elapsed * self.rate) >> 32) } else { self.read() };
        self.last_given = self.last_given.max(time);
        self.last_given
    }

    #[cold]
    fn read(&mut self) -> u64 {
        if !self.use_counter {
            return now();
        }
        let (before, time, after) = (ticks(), now(), ticks());
        if after.wrapping_sub(before) < READING_TICKS {
            self.latest = Reading { ticks: after, time };
            let baseline = time.wrapping_sub(self.baseline_start.time);
            if BASELINE.contains(&baseline) {
                self.rate = (baseline << 32) / after.wrapping_sub(self.baseline_start.ticks).max(1 << 16);
                self.fresh_ticks = FRESH_TICKS;
            }
            if baseline >= BASELINE.start {
                self.baseline_start = self.latest;
            }
        }
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_to_the_system_clock_and_never_goes_back() {
        let (mut clock, mut last) = (Clock::new(crate::sys::clock::ticks_are_reliable()), 0);
        for _ in 0..200_000 {
            let (before, time, after) = (now(), clock.now(), now());
            assert!(time >= last && (before - 1000..after + 1000).contains(&time), "{before} {time} {after}");
            last = time;
        }
    }
}
