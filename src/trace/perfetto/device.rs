//! Places the times of a device on the clock of the trace.

use crate::trace::event::DeviceTimes;

/// Whatever the device's clock says, the command ran between its enqueue and `now`.
pub fn on_host_clock(times: &DeviceTimes, now: u64) -> Option<(u64, u64)> {
    let available = now.checked_sub(times.enqueued_at)?;
    let duration = times.end.checked_sub(times.start)?.min(available);
    let start = times.enqueued_at + times.start.saturating_sub(times.queued).min(available - duration);
    Some((start, start + duration))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::{Kind, Name};

    #[test]
    fn device_times_stay_between_the_enqueue_and_now() {
        let placed = |queued, start, end| {
            let queue = Name { kind: Kind::Queue, serial: 1 };
            on_host_clock(&DeviceTimes { command: 1, queue, label: "", enqueued_at: 100, queued, start, end }, 200)
        };
        assert_eq!(placed(5000, 5010, 5040), Some((110, 140)));
        assert_eq!(placed(0, 5010, 5040), Some((170, 200)));
        assert_eq!(placed(6000, 5010, 5040), Some((100, 130)));
        assert_eq!(placed(0, 0, u64::MAX), Some((100, 200)));
        assert_eq!(placed(5000, 5040, 5010), None);
    }
}
