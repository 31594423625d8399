//! One thread's stream of packets, with the state that keeps them short: interned names and a clock of deltas.

use super::Trace;
use super::annotations::Constants;
use super::proto::{Encoder, EventType, clock, event, interned, packet, track};
use super::stream::Stream;
use crate::trace::names::Constant;
use crate::trace::{Signature, Vocabulary};
use std::hint::cold_path;

macro_rules! words {
    ($type:ident: $($variant:ident $word:literal)*) => {
        #[derive(Clone, Copy)]
        pub enum $type { $($variant),* }

        impl $type {
            const WORDS: &[&str] = &[$($word),*];

            #[inline(always)]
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
    stream: Stream,
    /// The time to which the next delta is added.
    clock: u64,
    /// For each entry point, the id of its first parameter's name, or 0 until it is interned.
    parameters: Vec<u32>,
    next_parameter: u32,
    constants: Constants,
    next_flow: u64,
}

impl Sequence {
    pub fn new(trace: &'static Trace) -> Option<Sequence> {
        let mut sequence = Sequence {
            stream: Stream::new(trace)?,
            clock: 0,
            parameters: Vec::new(),
            next_parameter: Key::WORDS.len() as u32 + 1,
            constants: Constants::default(),
            next_flow: 0,
        };
        sequence.stream.packet(|out| {
            out.number(packet::FLAGS, packet::FLAG_STATE_CLEARED);
            let snapshot = out.open(packet::CLOCK_SNAPSHOT);
            for id in [clock::ID_BOOTTIME, clock::ID_DELTAS] {
                let open = out.open(clock::IN_SNAPSHOT);
                out.number(clock::ID, id);
                out.number(clock::TIMESTAMP, 0);
                out.number(clock::IS_INCREMENTAL, u64::from(id == clock::ID_DELTAS));
                out.close(open);
            }
            out.close(snapshot);
        });
        sequence.intern(interned::CATEGORIES, 1, Category::WORDS);
        sequence.intern(interned::ANNOTATION_NAMES, 1, Key::WORDS);
        sequence.intern_constant(Vocabulary::Status, 0);
        Some(sequence)
    }

    /// Describes a track. Every sequence describes those that it uses, as it may come first in the file.
    #[inline(always)]
    pub fn describe(&mut self, uuid: u64, fields: impl FnOnce(&mut Encoder)) {
        self.stream.packet(
            #[inline(always)]
            |out| {
                let open = out.open(packet::TRACK);
                out.number_in::<4>(track::UUID, uuid);
                fields(out);
                out.close(open);
            },
        );
    }

    /// Events that name no track go to this one from now on.
    pub fn default_to(&mut self, track: u64) {
        self.stream.packet(|out| {
            let defaults = out.open(packet::DEFAULTS);
            out.number(packet::CLOCK, clock::ID_DELTAS);
            let events = out.open(packet::EVENT);
            out.number(event::TRACK, track);
            out.close(events);
            out.close(defaults);
        });
    }

    #[cold]
    fn intern(&mut self, table: u32, first_id: u64, words: &[&str]) {
        self.stream.packet(|out| {
            let data = out.open(packet::INTERNED);
            for (id, word) in (first_id..).zip(words) {
                let entry = out.open(table);
                out.number(interned::ID, id);
                out.text(interned::TEXT, word);
                out.close(entry);
            }
            out.close(data);
        });
    }

    /// The ids of an entry point's name and of its first parameter's.
    #[inline(always)]
    pub fn signature(&mut self, signature: &Signature) -> (u64, u64) {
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

    #[cold]
    fn intern_constant(&mut self, vocabulary: Vocabulary, value: u64) {
        let id = self.constants.add(vocabulary, value);
        self.intern(interned::ANNOTATION_TEXTS, id, &[&Constant(vocabulary, value).to_string()]);
    }

    /// An id for a flow, unlike any other and any track's.
    pub fn new_flow(&mut self) -> u64 {
        self.next_flow += 1;
        1 << 63 | self.stream.id << 36 | self.next_flow
    }

    #[inline(always)]
    pub fn event(&mut self, time: u64, kind: EventType, fields: impl FnOnce(&mut Encoder)) {
        self.event_with_constants(
            time,
            kind,
            #[inline(always)]
            |out, _| fields(out),
        );
    }

    #[inline(always)]
    pub fn event_with_constants(
        &mut self,
        time: u64,
        kind: EventType,
        fields: impl FnOnce(&mut Encoder, &mut Constants),
    ) {
        self.stream.packet(
            #[inline(always)]
            |out| {
                if time >= self.clock {
                    out.number_in::<2>(packet::TIMESTAMP, time - self.clock);
                    self.clock = time;
                } else {
                    cold_path();
                    out.number(packet::TIMESTAMP, time);
                    out.number(packet::CLOCK, clock::ID_BOOTTIME);
                }
                let event = out.open(packet::EVENT);
                out.number(event::TYPE, kind as u64);
                fields(out, &mut self.constants);
                out.close(event);
            },
        );
    }

    /// Interns a constant that an event had to spell out.
    #[inline(always)]
    pub fn learn_constant(&mut self) {
        if let Some((vocabulary, value)) = self.constants.missed {
            self.intern_constant(vocabulary, value);
        }
    }
}
