//! Whether this process is slow or stuck.

use std::fs;
use std::path::Path;
use std::time::Duration;

/// Whether another thread runs, waits for a processor or a disk, or has a child process, such as a linker.
pub fn others_are_working() -> bool {
    let own = fs::read_link("/proc/thread-self").unwrap_or_default();
    let mut threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    threads.any(|thread| Some(thread.file_name().as_os_str()) != own.file_name() && is_working(&thread.path()))
}

fn is_working(thread: &Path) -> bool {
    let read = |name| fs::read_to_string(thread.join(name)).unwrap_or_default();
    let is_awake = read("stat").rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['R', 'D']));
    is_awake || !read("children").is_empty()
}

/// Of all threads together.
pub fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
