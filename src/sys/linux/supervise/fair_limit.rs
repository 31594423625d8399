//! A time limit that a busy machine cannot use up, so that a program which reaches it has hung.

use super::tree::Tree;
use libc::pid_t;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

/// Between two looks at the processes.
const PERIOD: Duration = Duration::from_millis(250);
/// One look says little about a longer time, in which this process has not run either.
const LONGEST_STEP: Duration = Duration::from_secs(1);

pub struct FairLimit {
    tree: Tree,
    left: Duration,
    last_look: Instant,
    processor_time: Duration,
    pub has_expired: bool,
}

impl FairLimit {
    /// For the children that this process starts from now on.
    pub fn new(limit: Duration) -> FairLimit {
        let (tree, last_look) = (Tree::adopt_orphans(), Instant::now());
        FairLimit { tree, left: limit, last_look, processor_time: Duration::ZERO, has_expired: false }
    }

    /// Kills them all at the limit. While any of their threads can run, only the processor time that they get counts.
    pub fn enforce(&mut self) {
        if self.has_expired || self.last_look.elapsed() < PERIOD.min(self.left) {
            return;
        }
        let passed = std::mem::replace(&mut self.last_look, Instant::now()).elapsed().min(LONGEST_STEP);
        let members = self.tree.members();
        let processor_time = members.iter().filter_map(|member| processor_time(member.pid)).sum();
        let used =
            Duration::saturating_sub(processor_time, std::mem::replace(&mut self.processor_time, processor_time));
        let can_run = members.iter().any(|member| can_run(member.pid));
        self.left = self.left.saturating_sub(if can_run { used.min(passed) } else { passed });
        self.has_expired = self.left.is_zero() && self.tree.kill();
    }
}

/// The fields of `stat` from the state on. The name before them may contain anything.
fn fields(folder: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(folder.join("stat")).ok()?).rsplit_once(") ")?.1.to_owned())
}

/// With that of the children that it has waited for.
fn processor_time(pid: pid_t) -> Option<Duration> {
    let fields = fields(Path::new(&format!("/proc/{pid}")))?;
    let ticks: u64 = fields.split(' ').skip(11).take(4).filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    // SAFETY: it has no preconditions.
    Duration::from_secs(ticks).checked_div(unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as u32)
}

fn can_run(pid: pid_t) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.any(|thread| fields(&thread.path()).is_some_and(|fields| fields.starts_with('R')))
}
