//! Running a driver in a child process that may crash or hang.

mod activity;
mod calls;
mod child;
mod memory;

pub use activity::{others_are_working, processor_time};
pub use calls::call_with_words;
pub use child::{
    Interruption, Socket, ask_group_to_end, ending_signal, exit_at_once, kill_group, own_program, socket_from_parent,
    socket_to, tie_to_this_thread,
};
pub use memory::{POISONED_HEAP, new_page, resident_bytes, revoke_page};

/// What the dynamic linker calls the system's ICD loader.
pub const SYSTEM_LOADER: &str = "libOpenCL.so.1";
