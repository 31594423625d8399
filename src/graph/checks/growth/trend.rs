//! Decides whether the objects from one call stack, in all contexts, are growing.

use std::collections::VecDeque;

/// How many times the number must reach a new high after a wait.
const RISES: usize = 16;
/// Rises at least this far apart measure the pace, so `RISES` of them take two minutes or more.
const STEP_MILLIS: u64 = 7500;

#[derive(Clone, Copy)]
pub struct Limits {
    pub objects: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
struct Sample {
    millis: u64,
    count: u64,
}

#[derive(Debug, PartialEq)]
pub struct Rise {
    pub objects: u64,
    pub millis: u64,
}

impl Rise {
    fn between(earlier: Sample, later: Sample) -> Rise {
        Rise { objects: later.count.saturating_sub(earlier.count), millis: later.millis.saturating_sub(earlier.millis) }
    }

    fn rate(&self) -> f64 {
        self.objects as f64 / self.millis as f64
    }
}

#[derive(Default)]
pub struct Trend {
    pub count: u64,
    pub bytes: u64,
    /// The program has waited since the last high.
    pub has_waited: bool,
    is_reported: bool,
    climb: Climb,
}

/// It starts again when the number has halved.
#[derive(Default)]
struct Climb {
    start: Option<Sample>,
    high: u64,
    rises: usize,
    /// The latest rises that are `STEP_MILLIS` apart, oldest first.
    steps: VecDeque<Sample>,
}

impl Climb {
    fn add_rise(&mut self, now: Sample) {
        self.rises += 1;
        if self.steps.back().is_none_or(|last| now.millis.saturating_sub(last.millis) >= STEP_MILLIS) {
            if self.steps.len() > RISES {
                self.steps.pop_front();
            }
            self.steps.push_back(now);
        }
    }

    /// A cache fills ever more slowly, and a leak keeps its pace.
    fn steady_rise(&self) -> Option<Rise> {
        self.steps.get(RISES)?;
        let rise = |from: usize, to: usize| Rise::between(self.steps[from], self.steps[to]);
        let keeps_pace = |steps: usize| rise(RISES - steps, RISES).rate() >= 0.9 * rise(0, steps).rate();
        let whole = rise(0, RISES);
        // Two bursts with a long pause between them keep pace too.
        let has_pause = (0..RISES).any(|step| rise(step, step + 1).millis > whole.millis / 4);
        (keeps_pace(RISES / 2) && keeps_pace(RISES / 4) && !has_pause).then_some(whole)
    }
}

impl Trend {
    /// Called after `count` or `bytes` has changed. It gives a rise once.
    pub fn judge(&mut self, limits: Limits, millis: u64) -> Option<Rise> {
        let (now, climb) = (Sample { millis, count: self.count }, &mut self.climb);
        if now.count <= climb.high / 2 {
            (*climb, self.has_waited) = (Climb::default(), false);
            return None;
        }
        let start = *climb.start.get_or_insert(now);
        if now.count > climb.high && std::mem::take(&mut self.has_waited) {
            climb.add_rise(now);
        }
        climb.high = climb.high.max(now.count);
        if self.is_reported || climb.rises < RISES || now.count < climb.high {
            return None;
        }
        let is_past_limit = self.count > limits.objects || self.bytes > limits.bytes;
        let rise = if is_past_limit { Some(Rise::between(start, now)) } else { climb.steady_rise() };
        self.is_reported = rise.is_some();
        rise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second of the first hour in which a program is reported that has `count(second)` objects.
    fn reported_at(waits: bool, count: impl Fn(u64) -> u64) -> Option<u64> {
        let (mut trend, limits) = (Trend::default(), Limits { objects: 4096, bytes: u64::MAX });
        (0..3600).find(|&second| {
            (trend.count, trend.has_waited) = (count(second), waits);
            trend.judge(limits, second * 1000).is_some()
        })
    }

    #[test]
    fn a_small_steady_rise_is_growth_after_minutes() {
        assert_eq!(reported_at(true, |second| 1 + second), Some(128));
        assert_eq!(reported_at(true, |second| 1 + second / 60), Some(16 * 60));
        // Beside a pool that filled at the start, and objects that come and go.
        let with_pool = |second: u64| (second * 100).min(1000) + second / 5 + second % 3;
        assert!(reported_at(true, with_pool).is_some_and(|second| second < 240));
    }

    #[test]
    fn a_cache_that_levels_off_is_not() {
        assert_eq!(reported_at(true, |second| second.min(100)), None);
        assert_eq!(reported_at(true, |second| second.min(70) + second.saturating_sub(1000).min(70)), None);
        assert_eq!(reported_at(true, |second| second % 100), None);
        for (keys, seconds) in [(30.0, 60.0), (1000.0, 60.0), (4000.0, 300.0), (200.0, 200.0)] {
            let seen = |second: u64| (keys * (1.0 - (-(second as f64) / seconds).exp())) as u64;
            assert_eq!(reported_at(true, seen), None, "{keys} keys");
        }
    }

    #[test]
    fn a_set_up_phase_without_waits_is_not() {
        assert_eq!(reported_at(false, |second| 10 * second), None);
    }

    #[test]
    fn a_fast_rise_is_growth_at_the_limit() {
        assert_eq!(reported_at(true, |second| 100 * second), Some(41));
    }
}
