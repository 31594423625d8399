//! The system's clocks.

/// Nanoseconds since the machine started, time in suspend included.
#[inline]
pub fn since_boot() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Whether [`super::cpu::ticks`] is steady and the same on every core. Only then does the kernel keep time with it.
pub fn ticks_are_reliable() -> bool {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    cfg!(target_arch = "x86_64") && source.is_ok_and(|source| source == b"tsc\n")
}
