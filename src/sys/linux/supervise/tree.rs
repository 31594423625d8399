//! The program's descendants, whatever group or session they have moved to.

use super::signals;
use libc::pid_t;
use std::collections::HashSet;
use std::{fs, mem};

pub struct Process {
    pub pid: pid_t,
    pub name: String,
    parent: pid_t,
    pub(super) start_time: u64,
    /// It only waits for its parent.
    pub(super) has_ended: bool,
}

impl Process {
    pub(super) fn read(pid: pid_t) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = fields.split(' ').collect();
        let (state, parent, threads, start_time) = (fields[0], fields.get(1)?, *fields.get(17)?, fields.get(19)?);
        // The state is that of the main thread, which may end before the others.
        let has_ended = state == "Z" && threads == "1";
        let (parent, start_time) = (parent.parse().ok()?, start_time.parse().ok()?);
        Some(Process { pid, name: name.to_owned(), parent, start_time, has_ended })
    }

    pub fn has_mapped(&self, file_name: &str) -> bool {
        let maps = fs::read(format!("/proc/{}/maps", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&maps).contains(&format!("/{file_name}"))
    }
}

pub struct Tree {
    /// Children from before the program, such as the `tee` of a shell's `2> >(tee log)`.
    strangers: HashSet<pid_t>,
}

impl Tree {
    /// From now on a descendant whose parent ends becomes clsan's child, and so stays in the tree.
    pub fn adopt_orphans() -> Tree {
        // SAFETY: this request touches no memory.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) };
        let earlier = Tree { strangers: HashSet::new() }.members();
        Tree { strangers: earlier.iter().map(|process| process.pid).collect() }
    }

    /// Parents come before their children.
    pub fn members(&self) -> Vec<Process> {
        self.descendants(std::process::id() as pid_t)
    }

    fn descendants(&self, root: pid_t) -> Vec<Process> {
        if !has_children() {
            return Vec::new();
        }
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut others: Vec<_> = pids.filter(|pid| !self.strangers.contains(pid)).filter_map(Process::read).collect();
        let (mut members, mut parents) = (Vec::new(), HashSet::from([root]));
        while !parents.is_empty() {
            let children: Vec<_> = others.extract_if(.., |process| parents.contains(&process.parent)).collect();
            parents = children.iter().map(|child| child.pid).collect();
            members.extend(children);
        }
        members
    }

    /// Freezes every member and then kills it, so that none runs a handler, forks, or reacts to another's end:
    /// the records show the moment of the timeout. Tells whether there was any.
    pub fn kill(&self) -> bool {
        self.kill_below(std::process::id() as pid_t, Vec::new())
    }

    /// As [`Tree::kill`], for one process and its descendants.
    pub fn kill_branch(&self, root: pid_t) {
        signals::send(root, libc::SIGSTOP);
        self.kill_below(root, vec![root]);
    }

    fn kill_below(&self, root: pid_t, mut frozen: Vec<pid_t>) -> bool {
        loop {
            let known: HashSet<_> = frozen.iter().copied().collect();
            let mut found_more = false;
            for member in self.descendants(root).iter().filter(|member| !known.contains(&member.pid)) {
                found_more |= signals::send(member.pid, libc::SIGSTOP);
                frozen.push(member.pid);
            }
            if !found_more {
                break;
            }
        }
        // Children first: the kernel continues a stopped group that loses its parent.
        for &pid in frozen.iter().rev() {
            signals::send(pid, libc::SIGKILL);
        }
        !frozen.is_empty()
    }
}

fn has_children() -> bool {
    // SAFETY: all zeros is a valid `siginfo_t`, and WNOWAIT leaves the children as they are.
    unsafe { libc::waitid(libc::P_ALL, 0, &mut mem::zeroed(), libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) == 0 }
}
