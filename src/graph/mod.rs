//! The shadow graph: safe Rust without FFI or I/O. Operations go in and findings come out.
//!
//! One call only changes objects of one context, so each context has a store, a timeline, a quarantine and
//! checks of its own, under one lock. Each folder imports only those listed before it.
//!
//! | Folder | Job |
//! |---|---|
//! | `store` | The objects, living and recently deleted, and how a handle leads to one |
//! | `timeline` | The pending commands and their order |
//! | `quarantine` | The releases that the driver has yet to hear of |
//! | `explain` | The stories and pictures of findings |
//! | `checks` | The rules. They read all of the above, and change only their own state |
//! | `calls` | What each kind of OpenCL call does to all of the above |

#![forbid(unsafe_code)]

mod calls;
mod checks;
mod explain;
#[cfg(all(test, feature = "cli"))]
mod order_tests;
mod quarantine;
mod store;
mod timeline;

pub use calls::{
    Accepted, Destruction, ExecInfo, Free, Graph, HandleSized, HostUses, New, Particulars, PointerType, QueueTraits,
    Sharing, Suspect, Target, Ticket, UnknownEffects, Vetting,
};
pub use checks::{Hold, Op, Parameter, Purpose, RecentContext, Refusal};
pub use explain::{bare_finding, remark, step};
pub use quarantine::Deferred;
pub use store::{
    Access, Activation, ArgumentType, Class, CommandId, ContextId, ContextTraits, Handle, Host, ImageLayout,
    IndirectAccess, Intent, Intervals, Mode, Region, Settings, Span, Token, WorkItems,
};
pub use timeline::{Action, Map, Order, Proof, Work};
