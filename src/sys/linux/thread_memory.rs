//! Where the threads of this process have their stacks and thread-local storage, found without stopping them.

use super::malloc::Words;
use super::{cpu, thread};
use std::ops::Range;

const WORD: usize = size_of::<usize>();
/// `sizeof(struct pthread)`, near enough. It has the thread's argument and the values of its keys.
const DESCRIPTOR_SIZE: usize = if cfg!(target_arch = "x86_64") { 2304 } else { 1792 };

pub struct ThreadMemory {
    pub id: u32,
    pub descriptor: Range<usize>,
    /// Known only while the thread is blocked.
    pub stack_pointer: Option<usize>,
    /// Where the address of the table of its thread-local blocks is.
    table_slot: usize,
}

/// `None` if the system does not tell. A thread that ends meanwhile is left out.
pub fn all() -> Option<Vec<ThreadMemory>> {
    // The kernel knows one address in each descriptor, and all else is as far from it as in this thread.
    let own_list = robust_list(thread::id())?;
    // SAFETY: it has no preconditions.
    let own_descriptor = unsafe { libc::pthread_self() } as usize;
    let own_table_slot = cpu::thread_pointer()? + if cfg!(target_arch = "x86_64") { WORD } else { 0 };
    let describe = |id| {
        let distance = robust_list(id)?.wrapping_sub(own_list);
        let start = own_descriptor.wrapping_add(distance);
        let (descriptor, table_slot) = (start..start + DESCRIPTOR_SIZE, own_table_slot.wrapping_add(distance));
        Some(ThreadMemory { id, descriptor, stack_pointer: stack_pointer(id), table_slot })
    };
    thread::without_cancellation(|| {
        let entries = std::fs::read_dir("/proc/self/task").ok()?;
        Some(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).filter_map(describe).collect())
    })
}

fn robust_list(id: u32) -> Option<usize> {
    let (mut head, mut length) = (0usize, 0usize);
    // SAFETY: the kernel writes only to these two locals.
    let status = unsafe { libc::syscall(libc::SYS_get_robust_list, id, &raw mut head, &raw mut length) };
    (status == 0 && head != 0).then_some(head)
}

fn stack_pointer(id: u32) -> Option<usize> {
    // It is "running", or else ends with the stack pointer and the program counter.
    let state = std::fs::read_to_string(format!("/proc/self/task/{id}/syscall")).ok()?;
    usize::from_str_radix(state.split_whitespace().nth_back(1)?.strip_prefix("0x")?, 16).ok()
}

impl ThreadMemory {
    pub fn table_of_locals(&self, memory: &mut impl Words) -> Option<usize> {
        memory.word(self.table_slot)
    }

    /// The start of this thread's block for the module with the thread-local index `index`, if it has one.
    pub fn locals(&self, memory: &mut impl Words, index: usize) -> Option<usize> {
        const ENTRY: usize = 2 * WORD;
        let table = self.table_of_locals(memory)?;
        if index > memory.word(table.checked_sub(ENTRY)?)? {
            return None;
        }
        memory.word(table.checked_add(index * ENTRY)?).filter(|&start| start != 0 && start != usize::MAX)
    }
}
