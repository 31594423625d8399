//! The personalities and faults that `CLSAN_ICD` turns on.

use opencl_sys::*;
use std::sync::LazyLock;

macro_rules! switches {
    ($($switch:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Switch { $($switch,)* }
        const NAMES: &[(&str, Switch)] = &[$(($name, Switch::$switch),)*];
    };
}

switches! {
    CountsChildren "counts-children",
    ReuseAddresses "reuse-addresses",
    ThreadedCallbacks "threaded-callbacks",
    TwoPlatforms "two-platforms",
    NoArgInfo "no-arg-info",
    EarlyProfiling "early-profiling",
    NoExtensionVersions "no-extension-versions",
    HoldsMemory "holds-memory",
    DestroysAtExit "destroys-at-exit",
    DestroysEarlyAtExit "destroys-early-at-exit",
    BlockingSignal "blocking-signal",
    CancelsBehindUserEvent "cancels-behind-user-event",

    HandleWithError "handle-with-error",
    DuplicateHandle "duplicate-handle",
    LowCount "low-count",
    WrongParent "wrong-parent",
    EarlyDestruction "early-destruction",
    RepeatedCallback "repeated-callback",
    IncompleteEvent "incomplete-event",

    AcceptsNull "accepts-null",
    CountsRootDevice "counts-root-device",
    RacyCounts "racy-counts",
    EarlyContextDestruction "early-context-destruction",
    DestructorsInOrder "destructors-in-order",
    RetainsKernelArgs "retains-kernel-args",
    OrphansChildren "orphans-children",
    CancelsOnRelease "cancels-on-release",
    ReleaseDoesNotFlush "release-does-not-flush",
    OnlyLastReleaseFlushes "only-last-release-flushes",
    SkipsErrorCallbacks "skips-error-callbacks",
    HidesErrorStatus "hides-error-status",
    SkipsReleasedCallbacks "skips-released-callbacks",
    SkipsLateCallbacks "skips-late-callbacks",
    AbortsInCallback "aborts-in-callback",
    DeadlocksInCallback "deadlocks-in-callback",
    EventWithError "event-with-error",
    RunsAfterError "runs-after-error",
    AcceptsSecondStatus "accepts-second-status",
    LateArguments "late-arguments",
    BorrowsHostData "borrows-host-data",
    ShallowClone "shallow-clone",
    SecondDefaultQueue "second-default-queue",
    RebuildsUnderKernels "rebuilds-under-kernels",
    LeaksMemory "leaks-memory",
    EarlyFree "early-free",
    FinishSkipsFlushed "finish-skips-flushed",
    ListOverridesBarrier "list-overrides-barrier",
    QueueReleaseDropsCallbacks "queue-release-drops-callbacks",
    DeadlocksOnFlushInCallback "deadlocks-on-flush-in-callback",
    LeaksWithSubBuffer "leaks-with-sub-buffer",
    HangsAfterUnsetEvent "hangs-after-unset-event",
    PassesCurrentStatus "passes-current-status",
    ListsRootDevice "lists-root-device",
}

const LEAKY_COMMANDS: &[(&str, cl_command_type)] = &[
    ("read", CL_COMMAND_READ_BUFFER),
    ("write", CL_COMMAND_WRITE_BUFFER),
    ("copy", CL_COMMAND_COPY_BUFFER),
    ("rect", CL_COMMAND_COPY_BUFFER_RECT),
    ("fill", CL_COMMAND_FILL_BUFFER),
    ("map", CL_COMMAND_MAP_BUFFER),
    ("migrate", CL_COMMAND_MIGRATE_MEM_OBJECTS),
    ("launch", CL_COMMAND_NDRANGE_KERNEL),
    ("image", CL_COMMAND_COPY_BUFFER_TO_IMAGE),
    ("marker", CL_COMMAND_MARKER),
    ("svm", CL_COMMAND_SVM_MEMCPY),
    ("svm-free", CL_COMMAND_SVM_FREE),
    ("usm", CL_COMMAND_MEMCPY_INTEL),
    ("command-buffer", CL_COMMAND_COMMAND_BUFFER_KHR),
];

#[derive(Debug, Default)]
pub struct Settings {
    switches: Vec<Switch>,
    pub memory_limit: Option<usize>,
    /// Commands of these types never let go of what they use.
    pub leaky_commands: Vec<cl_command_type>,
}

/// A test must not go on with a driver other than the one it asked for, so a bad switch ends the process.
pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    parse(&std::env::var_os("CLSAN_ICD").unwrap_or_default().to_string_lossy()).unwrap_or_else(|problem| {
        eprintln!("clsan-icd: CLSAN_ICD: {problem}");
        // SAFETY: `_exit` has no preconditions, and runs no handler that could re-enter the loader.
        unsafe { libc::_exit(2) }
    })
});

pub fn on(switch: Switch) -> bool {
    SETTINGS.switches.contains(&switch)
}

fn parse(text: &str) -> Result<Settings, String> {
    let mut settings = Settings::default();
    for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
        match word.split_once('=') {
            Some(("memory-limit", bytes)) => {
                let limit =
                    bytes.parse().map_err(|_| format!("memory-limit needs a number of bytes, not {bytes:?}"))?;
                settings.memory_limit = Some(limit);
            }
            Some(("leaks-after", command)) => {
                settings.leaky_commands.push(look_up(LEAKY_COMMANDS, "command", command)?)
            }
            _ => settings.switches.push(
                look_up(NAMES, "switch", word)
                    .map_err(|problem| problem + ", memory-limit=BYTES, leaks-after=COMMAND")?,
            ),
        }
    }
    Ok(settings)
}

fn look_up<T: Copy>(table: &[(&str, T)], what: &str, word: &str) -> Result<T, String> {
    table.iter().find(|(name, _)| *name == word).map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = table.iter().map(|&(name, _)| name).collect();
        format!("unknown {what} {word:?}; choose from {}", names.join(", "))
    })
}
