//! The tracks of a process. Their ids are computed, so threads share no table of them.
//!
//! Each object and each command has a track of its own. Perfetto packs sibling tracks of one name into as few
//! rows as it can, at a cost that grows with the square of the rows, so a name is given to `ROWS` at a time.

use super::fields::track;
use super::sequence::Sequence;
use crate::rules::{Kind, Name};

pub const ROWS: u64 = 256;

#[derive(Clone, Copy)]
pub enum Track {
    Object(Name),
    Process,
    Thread(u32),
    Findings,
    Objects,
    /// Holds the objects of a kind that find the first `ROWS` taken.
    MoreObjects(Kind),
    Counters,
    Count(Kind),
    Bytes(Kind),
    Queues,
    Queue(Name),
    Pending(u64),
    OnDevice(u64),
}

/// The high bits of the ids, which tell one process's tracks from another's.
#[derive(Clone, Copy)]
pub struct Tracks(u64);

impl Tracks {
    pub fn of_process(number: u64) -> Tracks {
        Tracks(number.reverse_bits() >> 1)
    }

    #[inline]
    pub fn uuid(self, track: Track) -> u64 {
        let (class, number) = match track {
            Track::Object(name) => (name.kind as u64 + 32, name.serial),
            Track::Process => (1, 0),
            Track::Thread(id) => (2, id.into()),
            Track::Findings => (3, 0),
            Track::Objects => (4, 0),
            Track::MoreObjects(kind) => (5, kind as u64),
            Track::Counters => (6, 0),
            Track::Count(kind) => (7, kind as u64),
            Track::Bytes(kind) => (8, kind as u64),
            Track::Queues => (9, 0),
            Track::Queue(name) => (10, name.serial),
            Track::Pending(command) => (11, command),
            Track::OnDevice(command) => (12, command),
        };
        (number << 6 | class) ^ self.0
    }

    pub fn describe_group(self, sequence: &mut Sequence, group: Track, parent: Track, name: &str) {
        sequence.describe(self.uuid(group), |out| {
            out.number(track::PARENT, self.uuid(parent));
            out.text(track::NAME, name);
        });
    }

    pub fn describe_counter(self, sequence: &mut Sequence, counter: Track, name: &str, unit: u64) {
        sequence.describe(self.uuid(counter), |out| {
            out.number(track::PARENT, self.uuid(Track::Counters));
            out.text(track::NAME, name);
            out.nested(track::COUNTER, |out| out.number(track::COUNTER_UNIT, unit));
        });
    }

    /// Describes the track of one object or command, of which `others` exist already.
    pub fn describe_row(self, sequence: &mut Sequence, row: Track, parent: Track, name: &str, others: u64) {
        sequence.describe(self.uuid(row), |out| {
            out.number(track::PARENT, self.uuid(parent));
            out.nested(track::NAME, |out| {
                out.raw(name.as_bytes());
                if others >= ROWS {
                    out.raw(b" ");
                    out.decimal(others / ROWS + 1);
                }
            });
        });
    }
}
