//! The numbers of the fields of Perfetto's messages.

pub mod packet {
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const EVENT: u32 = 11;
    pub const INTERNED: u32 = 12;
    pub const FLAGS: u32 = 13;
    pub const CLOCK: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK: u32 = 60;
    pub const FLAG_STATE_CLEARED: u64 = 1;
}

pub mod clock {
    pub const ID: u32 = 1;
    pub const TIMESTAMP: u32 = 2;
    pub const IS_INCREMENTAL: u32 = 3;
    pub const IN_SNAPSHOT: u32 = 1;
    pub const ID_BOOTTIME: u64 = 6;
    /// The first id that a sequence may define for itself.
    pub const ID_DELTAS: u64 = 64;
}

pub mod event {
    pub const CATEGORY: u32 = 3;
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_ID: u32 = 10;
    pub const TRACK: u32 = 11;
    pub const EXTRA_COUNTER_VALUE: u32 = 12;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const EXTRA_COUNTER_TRACK: u32 = 31;
    pub const FLOW: u32 = 47;
    pub const FLOW_END: u32 = 48;
}

#[derive(Clone, Copy)]
pub enum EventType {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

pub mod annotation {
    pub const NAME_ID: u32 = 1;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const TEXT: u32 = 6;
    pub const POINTER: u32 = 7;
    pub const TEXT_ID: u32 = 17;
}

pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const ANNOTATION_TEXTS: u32 = 29;
    pub const ID: u32 = 1;
    pub const TEXT: u32 = 2;
}

pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
    pub const COUNTER_UNIT: u32 = 3;
    pub const UNIT_COUNT: u64 = 2;
    pub const UNIT_BYTES: u64 = 3;
}
