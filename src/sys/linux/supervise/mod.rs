//! What the command needs to start the checked program, follow its processes and write its reports.

mod crashes;
mod fair_limit;
pub mod files;
pub mod host;
mod inherited;
pub mod linker;
mod program;
mod remote_stack;
mod signals;
mod tree;
mod watchlist;
mod witness;

pub use crashes::{Crash, is_fault};
pub use fair_limit::FairLimit;
pub use program::{End, Program};
pub use remote_stack::CodeAddress;
pub use signals::{Signals, describe_signal, is_abort, is_request_to_end};
pub use watchlist::{News, Registrar, Supervision, Watchlist};
