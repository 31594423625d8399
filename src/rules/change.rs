//! What happens to objects and commands, for those who listen.

use super::Name;

/// Something that happened in the graph. It is told under the graph's lock, so listeners must not call back.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Created {
        object: Name,
        parent: Option<Name>,
        bytes: u64,
        label: Option<&'a str>,
    },
    /// An owned object got one more reference.
    Retained {
        object: Name,
    },
    /// A reference went, and it was not the last.
    Released {
        object: Name,
    },
    /// The last reference went, but a holder lives. An object without one goes straight to `Deleted`.
    Held {
        object: Name,
    },
    /// A held object was retained.
    Revived {
        object: Name,
    },
    Deleted {
        object: Name,
        bytes: u64,
    },
    /// Told inside the enqueue call. `command` is unique in the process; `after` are the pending commands
    /// in its wait list.
    Enqueued {
        command: u64,
        queue: Name,
        call: &'static str,
        kernel: Option<&'a str>,
        after: &'a [u64],
    },
    /// The application can now know that the command is complete, or the enqueue failed.
    Completed {
        command: u64,
        queue: Name,
    },
}
