//! One thread's sequence of packets, with the state that keeps them short: interned names and a clock of deltas.

use super::Trace;
use super::encoder::Encoder;
use super::fields::{EventType, clock, event, interned, packet, track};
use super::packets::Packets;
use crate::trace::event::{Signature, Value};
use crate::trace::names::{Constant, Vocabulary};
use rustc_hash::FxHashMap;

/// Constants beyond these are spelled out each time.
const MOST_CONSTANTS: usize = 4096;

/// Words that every sequence interns as it starts.
macro_rules! words {
    ($type:ident: $($variant:ident $word:literal)*) => {
        #[derive(Clone, Copy)]
        pub enum $type { $($variant),* }

        impl $type {
            const WORDS: &[&str] = &[$($word),*];

            pub fn id(self) -> u64 {
                self as u64 + 1
            }
        }
    };
}

words!(Category: Call "call" Object "object" Held "held" Command "command" Device "device" Finding "finding" Link "link");
words!(Key: Status "status" Result "result" Parent "parent" Bytes "bytes" Label "label" Call "call" Command "command"
    Severity "severity" Kind "kind" Message "message");

pub struct Sequence {
    packets: Packets,
    /// The time to which the next delta is added.
    clock: u64,
    /// For each entry point, the id of its first parameter's name, or 0 until it is interned.
    parameters: Vec<u32>,
    next_parameter: u32,
    constants: FxHashMap<(Vocabulary, u64), u32>,
    next_flow: u64,
}

impl Sequence {
    pub fn new(trace: &'static Trace) -> Option<Sequence> {
        let mut sequence = Sequence {
            packets: Packets::new(trace)?,
            clock: 0,
            parameters: Vec::new(),
            next_parameter: Key::WORDS.len() as u32 + 1,
            constants: FxHashMap::default(),
            next_flow: 0,
        };
        sequence.packets.add(|out| {
            out.number(packet::FLAGS, packet::FLAG_STATE_CLEARED);
            out.nested(packet::CLOCK_SNAPSHOT, |out| {
                for id in [clock::ID_BOOTTIME, clock::ID_DELTAS] {
                    out.nested(clock::IN_SNAPSHOT, |out| {
                        out.number(clock::ID, id);
                        out.number(clock::TIMESTAMP, 0);
                        out.number(clock::IS_INCREMENTAL, u64::from(id == clock::ID_DELTAS));
                    });
                }
            });
        });
        sequence.intern(interned::CATEGORIES, 1, Category::WORDS);
        sequence.intern(interned::ANNOTATION_NAMES, 1, Key::WORDS);
        Some(sequence)
    }

    /// Describes a track. Every sequence describes those that it uses, as it may come first in the file.
    pub fn describe(&mut self, uuid: u64, fields: impl FnOnce(&mut Encoder)) {
        self.packets.add(|out| {
            out.nested(packet::TRACK, |out| {
                out.number(track::UUID, uuid);
                fields(out);
            });
        });
    }

    /// Events that name no track go to this one from now on.
    pub fn default_to(&mut self, track: u64) {
        self.packets.add(|out| {
            out.nested(packet::DEFAULTS, |out| {
                out.number(packet::CLOCK, clock::ID_DELTAS);
                out.nested(packet::EVENT, |out| out.number(event::TRACK, track));
            });
        });
    }

    #[cold]
    fn intern(&mut self, table: u32, first_id: u64, words: &[&str]) {
        self.packets.add(|out| {
            out.nested(packet::INTERNED, |out| {
                for (id, word) in (first_id..).zip(words) {
                    out.nested(table, |out| {
                        out.number(interned::ID, id);
                        out.text(interned::TEXT, word);
                    });
                }
            });
        });
    }

    /// The ids of an entry point's name and of its first parameter's.
    #[inline]
    pub fn signature_ids(&mut self, signature: &Signature) -> (u64, u64) {
        let name = u64::from(signature.index) + 1;
        match self.parameters.get(usize::from(signature.index)) {
            Some(&first) if first != 0 => (name, first.into()),
            _ => (name, self.intern_signature(signature, name)),
        }
    }

    #[cold]
    fn intern_signature(&mut self, signature: &Signature, name: u64) -> u64 {
        let (index, first) = (usize::from(signature.index), self.next_parameter);
        self.parameters.resize(self.parameters.len().max(index + 1), 0);
        self.parameters[index] = first;
        self.next_parameter += signature.parameters.len() as u32;
        self.intern(interned::EVENT_NAMES, name, &[signature.name]);
        self.intern(interned::ANNOTATION_NAMES, first.into(), signature.parameters);
        first.into()
    }

    /// The id of a value's text, if it is one of OpenCL's constants.
    #[inline]
    pub fn text_id(&mut self, value: &Value) -> Option<u32> {
        let Value::Named(vocabulary, value) = *value else { return None };
        match self.constants.get(&(vocabulary, value)) {
            Some(&id) => Some(id),
            None => self.intern_constant(vocabulary, value),
        }
    }

    #[cold]
    fn intern_constant(&mut self, vocabulary: Vocabulary, value: u64) -> Option<u32> {
        if self.constants.len() == MOST_CONSTANTS {
            return None;
        }
        let id = self.constants.len() as u32 + 1;
        self.constants.insert((vocabulary, value), id);
        self.intern(interned::ANNOTATION_TEXTS, id.into(), &[&Constant(vocabulary, value).to_string()]);
        Some(id)
    }

    /// An id for a flow, unlike any other and any track's.
    pub fn new_flow(&mut self) -> u64 {
        self.next_flow += 1;
        1 << 63 | self.packets.sequence_id << 36 | self.next_flow
    }

    #[inline]
    pub fn event(&mut self, time: u64, kind: EventType, fields: impl FnOnce(&mut Encoder)) {
        self.packets.add(|out| {
            if time >= self.clock {
                out.number(packet::TIMESTAMP, time - self.clock);
                self.clock = time;
            } else {
                out.number(packet::TIMESTAMP, time);
                out.number(packet::CLOCK, clock::ID_BOOTTIME);
            }
            out.nested(packet::EVENT, |out| {
                out.number(event::TYPE, kind as u64);
                fields(out);
            });
        });
    }
}
