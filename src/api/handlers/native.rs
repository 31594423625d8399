//! Native kernels. That one runs proves that the commands before it have ended.

use super::callbacks::tell;
use crate::api::call::Call;
use crate::api::types::Words;
use crate::graph::{Action, Ticket};
use crate::process::thread::{Callback, Thread};
use crate::process::{self, State};
use crate::rules::SiteId;
use std::mem::MaybeUninit;

/// Goes before the application's arguments in the block that the driver copies, so that nothing is left to free.
#[derive(Clone, Copy)]
struct Header {
    function: usize,
    has_arguments: bool,
    ticket: Ticket,
    /// The state that the ticket belongs to.
    state: &'static State,
}

/// It keeps the alignment that the driver gives the block.
const HEADER_BYTES: usize = 128;
const _: () = assert!(size_of::<Header>() <= HEADER_BYTES);

unsafe extern "C-unwind" fn on_run(block: *mut u8) {
    // SAFETY: the driver passes its copy of the block that `enqueue_native` made, and the application gave a function
    // of this type.
    let (header, invoke) = unsafe {
        let header = block.cast::<Header>().read_unaligned();
        let arguments = if header.has_arguments { block.add(HEADER_BYTES) } else { std::ptr::null_mut() };
        let function = std::mem::transmute::<usize, unsafe extern "C-unwind" fn(*mut u8)>(header.function);
        (header, move || function(arguments))
    };
    let Some(state) = process::state().filter(|&state| std::ptr::eq(state, header.state)) else { return invoke() };
    let thread = Thread::current(state);
    tell(state, thread, SiteId::NONE, |graph, op| graph.command_starts(op, header.ticket));
    thread.in_callback(Callback::default(), invoke);
    super::guard::before_commands_go_on(state, thread);
}

impl Call<'_> {
    /// # Safety
    /// These are the arguments of `clEnqueueNativeKernel`.
    pub unsafe fn enqueue_native(
        &mut self,
        function: usize,
        arguments: usize,
        size: usize,
        memory_objects: u32,
        places: Words,
    ) {
        let mut work = self.work();
        let ticket = self.prepare(work.does(Action::RunHostCode));
        // SAFETY: there is a place for each memory object.
        let places = unsafe { places.slice(memory_objects) };
        let is_inside = |place: &usize| (arguments..arguments.saturating_add(size)).contains(place);
        // The driver must see a call that it has an error code for as it is.
        let is_valid = function != 0
            && (arguments == 0) == (size == 0)
            && size < isize::MAX as usize / 2
            && places.len() == memory_objects as usize
            && places.iter().all(is_inside);
        let mut block = Vec::<MaybeUninit<u8>>::new();
        let Some(own) = ticket.filter(|_| is_valid && block.try_reserve(HEADER_BYTES + size).is_ok()) else {
            self.submit(&work, ticket, None);
            return;
        };
        let start = block.as_mut_ptr().cast::<u8>();
        let moved: Vec<usize> =
            places.iter().map(|place| start as usize + HEADER_BYTES + (place - arguments)).collect();
        // SAFETY: the block has room for both parts. It and the moved places outlive the call.
        unsafe {
            start.cast::<Header>().write_unaligned(Header {
                function,
                has_arguments: size > 0,
                ticket: own,
                state: self.state,
            });
            start.add(HEADER_BYTES).copy_from(arguments as *const u8, size);
            self.replace(1, on_run as *const () as u64);
            self.replace(2, start as u64);
            self.replace(3, (HEADER_BYTES + size) as u64);
            if !moved.is_empty() {
                self.replace(6, moved.as_ptr() as u64);
            }
        }
        self.submit(&work, ticket, None);
    }
}
