//! Each rule's id, severity and advice, and the types in which findings are told.

mod blocked_wait;
mod change;
mod finding;
mod kind;
pub mod live;

pub use blocked_wait::{BlockedWait, Link};
pub use change::Change;
pub use finding::{
    Calls, Edge, Finding, Global, Kept, Leak, Node, Picture, RacingCommand, Relation, SiteId, State, Step,
};
pub use kind::{Bytes, Kind, Name};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Left out of the report.
    Off,
    Note,
    Warning,
    Error,
}

impl Severity {
    pub const ALL: [Severity; 4] = [Severity::Error, Severity::Warning, Severity::Note, Severity::Off];

    pub const fn id(self) -> &'static str {
        match self {
            Severity::Off => "off",
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Error => "error",
        }
    }
}

macro_rules! rules {
    ($($rule:ident $id:literal $severity:ident $summary:literal $help:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Rule {
            $(#[serde(rename = $id)] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Rule::$rule),*];

            pub const fn id(self) -> &'static str {
                match self { $(Rule::$rule => $id,)* }
            }

            pub const fn default_severity(self) -> Severity {
                match self { $(Rule::$rule => Severity::$severity,)* }
            }

            /// When the rule applies, in one line.
            pub const fn summary(self) -> &'static str {
                match self { $(Rule::$rule => $summary,)* }
            }

            /// What to do about a finding.
            pub const fn help(self) -> &'static str {
                match self { $(Rule::$rule => $help,)* }
            }
        }
    };
}

rules! {
    Leak "leak" Error
        "The application still owns an object at exit"
        "every creation and every retain needs one release, and every allocation one free";
    DoubleRelease "double-release" Error
        "A reference is released that the application does not own"
        "release once per creation or retain; a handle from a clGet*Info query is borrowed and needs a retain first";
    UseAfterRelease "use-after-release" Error
        "An object is used after its last release"
        "retain the object for as long as its handle is stored, or release it after the last use";
    InvalidHandle "invalid-handle" Error
        "A handle is neither NULL nor a known object"
        "check that the variable is initialised, that it is no host pointer, and that no & is missing or extra";
    WrongType "wrong-type" Error
        "A handle names an object of another kind"
        "look for a cast, an untyped list of handles, or a wrong argument index";
    DanglingKernelArg "dangling-kernel-arg" Error
        "A kernel is launched or recorded with an argument released since it was set"
        "a kernel holds no reference to its arguments; keep each one until the launch is enqueued, or for as long as a command buffer replays it";
    InvalidFree "invalid-free" Error
        "A pointer is freed that is not the start of a live SVM or USM allocation, or a buffer still uses it"
        "free each allocation once, by the pointer that was returned, after releasing the buffers made on it";
    UseAfterFree "use-after-free" Error
        "Freed SVM or USM memory is given to a command or a kernel"
        "free the memory after its last use, and set kernel arguments again when their memory is replaced";
    FreeInFlight "free-in-flight" Error
        "SVM or USM memory is freed under a pending command"
        "commands do not keep SVM or USM alive; wait for them first, or use clEnqueueSVMFree after them or clMemBlockingFreeINTEL";
    AbandonedUserEvent "abandoned-user-event" Error
        "The last reference to an unset user event goes while work waits on it"
        "call clSetUserEventStatus before the release; a negative status cancels the waiting work";
    HostMemoryFreed "host-memory-freed" Error
        "Host memory is freed that is the target of a pending command or the storage of a memory object"
        "wait for the commands and release the memory object first, or free its storage in a clSetMemObjectDestructorCallback callback";
    Race "race" Error
        "Two commands with no order between them touch the same bytes, and one writes"
        "only an in-order queue, a wait list, a barrier or a wait orders two commands; the order of their enqueues does not";
    Deadlock "deadlock" Error
        "The process ended in a wait behind a user event that nobody set"
        "set the user event before the wait or from another thread, on error paths too, or wait only for commands that do not need it";
    HostAccess "host-access" Error
        "Under --guard-host, the host touches memory that it has lent, or a mapping that is not open"
        "wait for the command first; use a mapping only between its completed map and its unmap; map SVM and CL_MEM_USE_HOST_PTR storage before touching it";
    UseOfHeldObject "use-of-held-object" Warning
        "An object is used that only its children keep alive"
        "an object is invalid after its last release even if it still exists, and some drivers refuse it; keep a reference";
    ContextMismatch "context-mismatch" Warning
        "One call mixes objects of different contexts"
        "use each object only with the queues, kernels and events of the context that created it";
    InvalidUnmap "invalid-unmap" Warning
        "A pointer is unmapped that is not mapped"
        "unmap once per map, with the pointer and the memory object of that map";
    ReleaseWhileMapped "release-while-mapped" Warning
        "A memory object loses its last reference while it is mapped"
        "enqueue the unmap before the release; otherwise drivers leak the memory or leave the pointer dangling";
    UseWhileMapped "use-while-mapped" Warning
        "A command conflicts with an open mapping"
        "unmap first, and order the command after the unmap with an in-order queue or a wait list";
    ThreadRace "thread-race" Warning
        "A kernel is launched with an argument that another thread replaced after this one set it"
        "a kernel object has one set of arguments; give each thread its own, or hold one lock from the first clSetKernelArg to the launch";
    MissingFlush "missing-flush" Warning
        "A wait, or a loop of status queries, depends on a queue that nothing has flushed"
        "a driver need not start commands before a flush; a wait only flushes the queues that it names, and a query none";
    BlockingCallInCallback "blocking-call-in-callback" Warning
        "A callback makes a call that may block"
        "a callback may run on the thread that the driver needs to make progress; hand the work to another thread";
    HostMemoryChanged "host-memory-changed" Warning
        "The source of a pending transfer was overwritten or freed"
        "the driver may read the source until the command completes; wait for it first, or make the transfer blocking";
    HostMemoryShared "host-memory-shared" Warning
        "Two memory objects on overlapping host storage are both used, and one is written"
        "a device may cache each object apart; use one buffer, or sub-buffers of one, or release the earlier object first";
    Growth "growth" Warning
        "The objects owned from one call stack keep rising"
        "release each object when it has served; a release inside assert() vanishes from optimised builds";
    Backlog "backlog" Warning
        "Unwaited commands, or released memory that only they hold, pile up"
        "released memory stays allocated until its commands finish, and a flush does not wait; wait every so often with clFinish or clWaitForEvents";
    PendingAtExit "pending-at-exit" Warning
        "The process ends with commands that nobody waited for"
        "releasing a queue does not wait; call clFinish first, or the driver may be unloaded under its own work";
    ReferenceCount "reference-count" Note
        "A count query gave another number than the application's own"
        "drivers may add references of their own to the count, so do not base decisions on it";
    DriverHandleWithError "driver-handle-with-error" Note
        "The driver returned a handle together with an error, or NULL together with success"
        "the driver is at fault: a failed call must return NULL, and a successful one an object";
    DriverDuplicateHandle "driver-duplicate-handle" Note
        "The driver handed out the handle of an object that the application still owns"
        "the driver is at fault: it destroyed the earlier object too soon, or returned it twice";
    DriverLowCount "driver-low-count" Note
        "The driver's reference count is below the application's"
        "the driver is at fault: it lost a retain, or released a reference that was not its own";
    DriverWrongParent "driver-wrong-parent" Note
        "A parent query disagrees with how the object was created"
        "the driver is at fault: a query must return the handle that was given at creation";
    DriverEarlyDestruction "driver-early-destruction" Note
        "The driver destroyed an object that is owned or needed"
        "the driver is at fault: deletion must wait for the last release, for children and for queued commands";
    DriverMissingDestruction "driver-missing-destruction" Note
        "The driver never destroyed an object, although all of its context was released"
        "the driver is at fault: an object is deleted once its references, children and commands are gone";
    DriverMissingCallback "driver-missing-callback" Note
        "The driver never ran the callback of an event that has ended"
        "the driver is at fault: a callback runs when its command ends, also with an error";
    DriverRepeatedCallback "driver-repeated-callback" Note
        "The driver ran a callback twice"
        "the driver is at fault: each registered callback runs once";
    DriverIncompleteEvent "driver-incomplete-event" Note
        "An event is still incomplete after a wait that covered it"
        "the driver is at fault: after a wait, the events that it covers must report CL_COMPLETE or an error";
    Crash "crash" Error
        "The program crashes after a call that `clsan inject` has failed"
        "check the call's result, and use nothing that it should have given: a failed call returns no object, event or mapping";
    Hang "hang" Error
        "The program does not end after a call that `clsan inject` has failed"
        "on the error path, set every user event and wake every thread that waits for the work which was not enqueued";
    IgnoredFailure "ignored-failure" Note
        "The program exits with 0 although `clsan inject` has failed a call"
        "check the call's result, unless the program has another way to do the work";
    LeftAtExit "left-at-exit" Note
        "The program gives up without cleaning up after a call that `clsan inject` has failed"
        "the system takes it all back from a process that ends; release it if this code is to become part of a library";
}

impl Rule {
    pub fn from_id(id: &str) -> Option<Rule> {
        Rule::ALL.iter().copied().find(|rule| rule.id().eq_ignore_ascii_case(id))
    }

    pub fn blames_driver(self) -> bool {
        self.id().starts_with("driver-")
    }
}
