//! One thread's stream of packets, with the state that keeps them short: interned names and a clock of deltas.

use super::Trace;
use super::file::Chunk;
use super::proto::{Encoder, EventType, Open, Scratch, annotation, clock, event, interned, packet, track};
use crate::rules::Name;
use crate::trace::names::Constant;
use crate::trace::{Signature, Value, Vocabulary};
use rustc_hash::FxHashMap;

/// Chunks start small so that short programs give small files. The largest bounds a thread's memory.
const FIRST_CHUNK: usize = 4 << 10;
const LARGEST_CHUNK: usize = 256 << 10;
/// The end of the file is kept for marks that say why the trace stops.
const RESERVE: u64 = 512;
const MOST_CONSTANTS: usize = 4096;
/// `CL_SUCCESS` is the first constant that is interned.
const SUCCESS_ID: u64 = 1;
const LONGEST_LIST: usize = 24;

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
    trace: &'static Trace,
    id: u64,
    chunk: Chunk,
    granule: usize,
    /// The time to which the next delta is added.
    clock: u64,
    /// For each entry point, the id of its first parameter's name, or 0 until it is interned.
    parameters: Vec<u32>,
    next_parameter: u32,
    constants: FxHashMap<(Vocabulary, u64), u64>,
    next_flow: u64,
}

/// An event whose fields are being written.
pub struct OpenEvent(Open, Open);

impl OpenEvent {
    #[inline(always)]
    pub fn close(self, out: &mut Encoder) {
        out.close(self.1);
        out.close(self.0);
    }
}

impl Sequence {
    pub fn new(trace: &'static Trace) -> Option<Sequence> {
        let chunk = trace.claim(0, FIRST_CHUNK, RESERVE)?;
        let mut sequence = Sequence {
            trace,
            id: chunk.number + 1,
            chunk,
            granule: FIRST_CHUNK,
            clock: 0,
            parameters: Vec::new(),
            next_parameter: Key::WORDS.len() as u32 + 1,
            constants: FxHashMap::default(),
            next_flow: 0,
        };
        sequence.rare_packet(|out| {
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

    #[inline(always)]
    pub fn commit(&mut self, packets: &[u8]) {
        if !self.chunk.append(packets) {
            self.commit_to_new_chunk(packets);
        }
    }

    #[cold]
    fn commit_to_new_chunk(&mut self, packets: &[u8]) {
        if self.trace.is_stopped() {
            return;
        }
        self.granule = (self.granule * 2).min(LARGEST_CHUNK);
        match self.trace.claim(packets.len(), self.granule, RESERVE) {
            Some(chunk) => {
                self.chunk = chunk;
                self.chunk.append(packets);
            }
            None => self.mark_the_stop(),
        }
    }

    /// Without this mark, whatever was alive at the stop would look leaked.
    fn mark_the_stop(&mut self) {
        let mut scratch = Scratch::new();
        let out = &mut scratch.encoder();
        // Deltas in the packets that did not fit are lost, so the time must be written in full.
        self.clock = u64::MAX;
        let open = self.event(out, crate::trace::now(), EventType::Instant);
        out.text(event::NAME, "trace stopped");
        open.close(out);
        if !self.chunk.append(out.written())
            && let Some(mut chunk) = self.trace.claim(out.written().len(), 1, 0)
        {
            chunk.append(out.written());
        }
    }

    #[inline(always)]
    pub fn packet(&self, out: &mut Encoder) -> Open {
        let open = out.open(1);
        out.number(packet::SEQUENCE, self.id);
        open
    }

    /// Commits a packet at once, so it precedes one that is still being written.
    #[cold]
    pub fn rare_packet(&mut self, fields: impl FnOnce(&mut Encoder)) {
        let mut scratch = Scratch::new();
        let out = &mut scratch.encoder();
        let open = self.packet(out);
        fields(out);
        out.close(open);
        if !self.trace.is_stopped() {
            self.commit(out.written());
        }
    }

    /// Describes a track. Every sequence describes those that it uses, as it may come first in the file.
    pub fn describe(&mut self, uuid: u64, fields: impl FnOnce(&mut Encoder)) {
        self.rare_packet(|out| {
            let open = out.open(packet::TRACK);
            out.number(track::UUID, uuid);
            fields(out);
            out.close(open);
        });
    }

    /// Events that name no track go to this one from now on.
    pub fn default_to(&mut self, track: u64) {
        self.rare_packet(|out| {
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
        self.rare_packet(|out| {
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
    fn intern_constant(&mut self, vocabulary: Vocabulary, value: u64) -> u64 {
        let id = self.constants.len() as u64 + 1;
        self.constants.insert((vocabulary, value), id);
        self.intern(interned::ANNOTATION_TEXTS, id, &[&Constant(vocabulary, value).to_string()]);
        id
    }

    /// An id for a flow, unlike any other and any track's.
    pub fn new_flow(&mut self) -> u64 {
        self.next_flow += 1;
        1 << 63 | self.id << 36 | self.next_flow
    }

    #[inline(always)]
    pub fn event(&mut self, out: &mut Encoder, time: u64, kind: EventType) -> OpenEvent {
        let packet = self.packet(out);
        if time >= self.clock {
            out.number(packet::TIMESTAMP, time - self.clock);
            self.clock = time;
        } else {
            out.number(packet::TIMESTAMP, time);
            out.number(packet::CLOCK, clock::ID_BOOTTIME);
        }
        let event = out.open(packet::EVENT);
        out.number(event::TYPE, kind as u64);
        OpenEvent(packet, event)
    }

    /// Adds an argument to the open event. It takes little more than `LONGEST_TEXT` bytes at most.
    #[inline(always)]
    pub fn annotate(&mut self, out: &mut Encoder, key: u64, value: &Value) {
        let open = out.open(event::ANNOTATION);
        out.number(annotation::NAME_ID, key);
        match *value {
            Value::Object(name) => {
                let text = out.open(annotation::TEXT);
                out.name(name);
                out.close(text);
            }
            Value::Objects(names) => out.apart(|out| list(out, names, |out, name: Name| out.name(name))),
            Value::Numbers(numbers) => out.apart(|out| list(out, numbers, |out, number| out.decimal(number as u64))),
            Value::Address(address) => out.number(annotation::POINTER, address as u64),
            Value::Number(number) => out.number(annotation::UNSIGNED, number),
            Value::Signed(number) => out.number(annotation::SIGNED, number as u64),
            Value::Text(text) => out.text(annotation::TEXT, text),
            Value::Named(Vocabulary::Status, 0) => out.number(annotation::TEXT_ID, SUCCESS_ID),
            Value::Named(vocabulary, value) => match self.constants.get(&(vocabulary, value)) {
                Some(&id) => out.number(annotation::TEXT_ID, id),
                None if self.constants.len() < MOST_CONSTANTS => {
                    out.number(annotation::TEXT_ID, self.intern_constant(vocabulary, value));
                }
                None => out.text(annotation::TEXT, &Constant(vocabulary, value).to_string()),
            },
        }
        out.close(open);
    }
}

#[inline(never)]
fn list<T: Copy>(out: &mut Encoder, items: &[T], write: impl Fn(&mut Encoder, T)) {
    let text = out.open(annotation::TEXT);
    out.raw(b"[");
    for (index, &item) in items.iter().take(LONGEST_LIST).enumerate() {
        if index > 0 {
            out.raw(b", ");
        }
        write(out, item);
    }
    out.raw(if items.len() > LONGEST_LIST { b", ...]" } else { b"]" });
    out.close(text);
}
