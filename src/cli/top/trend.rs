//! How the objects of one creation site change over time. Times are milliseconds since the process started.

use std::collections::VecDeque;

/// How far back a history reaches, and over how much of it a rate is taken.
pub const HISTORY: u64 = 24_000;
const RATE_WINDOW: u64 = 5_000;
/// Changes closer than this count as one, so that a burst during set-up is no steady rise.
const STEP: u64 = 250;
/// A site is rising once it has passed its own highest count this many times.
const RAISES: usize = 5;
const KEPT_HIGHS: usize = 12;
/// It stops rising when its next high is this many times later than usual, but not within `LEAST_PATIENCE`.
const PATIENCE: u64 = 3;
const LEAST_PATIENCE: u64 = 1_500;
/// A peak that the site stays below for this long no longer hides a new rise.
const PEAK_MEMORY: u64 = 60_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub count: u64,
    pub bytes: u64,
}

impl Amount {
    pub fn add(&mut self, other: Amount) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// Per second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate {
    pub count: f64,
    pub bytes: f64,
}

#[derive(Clone, Copy, Default)]
struct Point {
    time: u64,
    amount: Amount,
}

#[derive(Default)]
pub struct Trend {
    /// Each holds until the next.
    changes: VecDeque<Point>,
    /// The start of the present rise, and each new highest count since.
    highs: VecDeque<Point>,
}

impl Trend {
    pub fn observe(&mut self, time: u64, amount: Amount) {
        let point = Point { time: time.max(self.changes.back().map_or(0, |last| last.time)), amount };
        if amount != self.latest() {
            push_or_merge(&mut self.changes, point);
        }
        while self.changes.get(1).is_some_and(|next| point.time - next.time > HISTORY) {
            self.changes.pop_front();
        }
        self.follow_highs(point);
    }

    fn follow_highs(&mut self, point: Point) {
        let (Some(first), Some(last)) = (self.highs.front(), self.highs.back()) else {
            return self.highs.push_back(point);
        };
        let peak_is_old = point.amount.count < last.amount.count && point.time.saturating_sub(last.time) > PEAK_MEMORY;
        if point.amount.count <= first.amount.count || peak_is_old {
            self.highs.clear();
            self.highs.push_back(point);
        } else if point.amount.count > last.amount.count {
            push_or_merge(&mut self.highs, point);
            if self.highs.len() > KEPT_HIGHS {
                self.highs.pop_front();
            }
        }
    }

    pub fn latest(&self) -> Amount {
        self.changes.back().map(|point| point.amount).unwrap_or_default()
    }

    pub fn at(&self, time: u64) -> Amount {
        self.changes.iter().rfind(|point| point.time <= time).map(|point| point.amount).unwrap_or_default()
    }

    /// It has had no object for as long as the history reaches.
    pub fn is_idle(&self, now: u64) -> bool {
        self.changes.back().is_none_or(|last| last.amount.count == 0 && now.saturating_sub(last.time) > HISTORY)
    }

    /// The rate of a rise that goes on, however slow. A cache that has levelled off has none.
    pub fn rise(&self, now: u64) -> Option<Rate> {
        let (first, last, raises) = (*self.highs.front()?, *self.highs.back()?, self.highs.len() - 1);
        // A count that wavers often climbs for a while, but seldom beyond where it has been.
        let was_as_high = |point: &Point| point.time < first.time && point.amount.count >= last.amount.count;
        if raises < RAISES || self.changes.iter().any(was_as_high) {
            return None;
        }
        let usual_gap = last.time.saturating_sub(first.time) / raises as u64;
        let is_overdue = now.saturating_sub(last.time) > usual_gap.saturating_mul(PATIENCE).max(LEAST_PATIENCE);
        if is_overdue { None } else { Some(rate_between(first, last)) }
    }

    pub fn recent_rate(&self, now: u64) -> Rate {
        let then = now.saturating_sub(RATE_WINDOW);
        rate_between(Point { time: then, amount: self.at(then) }, Point { time: now, amount: self.latest() })
    }
}

fn push_or_merge(points: &mut VecDeque<Point>, point: Point) {
    match points.back_mut() {
        Some(last) if point.time.saturating_sub(last.time) < STEP => last.amount = point.amount,
        _ => points.push_back(point),
    }
}

fn rate_between(from: Point, to: Point) -> Rate {
    let seconds = to.time.saturating_sub(from.time).max(1) as f64 / 1000.0;
    let rate = |from: u64, to: u64| (to as f64 - from as f64) / seconds;
    Rate { count: rate(from.amount.count, to.amount.count), bytes: rate(from.amount.bytes, to.amount.bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a site, seen twice a second for ten minutes, is rising.
    fn rising(mut count_at: impl FnMut(u64) -> u64) -> Vec<u64> {
        let mut trend = Trend::default();
        let is_rising = |&time: &u64| {
            let count = count_at(time);
            trend.observe(time, Amount { count, bytes: count * 100 });
            trend.rise(time).is_some() && time % 1000 == 0
        };
        (0..600_000).step_by(500).filter(is_rising).map(|time| time / 1000).collect()
    }

    #[test]
    fn a_leak_rises_from_its_fifth_step_on_whatever_its_speed() {
        assert_eq!(rising(|time| time / 10), Vec::from_iter(3..600));
        assert_eq!(rising(|time| time / 20_000), Vec::from_iter(100..600));
    }

    #[test]
    fn a_leak_shows_through_temporaries_and_after_an_early_peak() {
        let with_temporaries = rising(|time| time / 400 + time / 500 % 3);
        assert!(with_temporaries.ends_with(&Vec::from_iter(10..600)), "{with_temporaries:?}");
        let after_peak = rising(|time| if time == 500 { 100_000 } else { time / 400 });
        assert!(after_peak.ends_with(&Vec::from_iter(70..600)), "{after_peak:?}");
    }

    #[test]
    fn a_cache_stops_rising_soon_after_it_is_full() {
        assert_eq!(rising(|time| (time / 100).min(100)), Vec::from_iter(3..12));
        assert_eq!(rising(|time| time.min(64)), [0; 0]);
    }

    #[test]
    fn a_count_that_wavers_within_bounds_is_seldom_rising() {
        let mut random = fastrand::Rng::with_seed(1);
        let seconds = rising(|_| random.u64(40..64));
        assert!(seconds.len() < 30, "{seconds:?}");
    }

    #[test]
    fn rates_are_per_second() {
        let mut trend = Trend::default();
        for step in 0..20 {
            trend.observe(step * 500, Amount { count: 100 - step, bytes: step * 8 });
        }
        assert_eq!(trend.recent_rate(9_500), Rate { count: -2.0, bytes: 16.0 });
        assert_eq!(trend.recent_rate(20_000), Rate::default());
    }
}
