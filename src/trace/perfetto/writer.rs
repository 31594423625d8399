//! How calls, objects, commands and findings look in the trace.

use super::Trace;
use super::annotations::{Constants, annotate, annotate_name};
use super::clock::Clock;
use super::proto::{Digits, Encoder, EventType, Piece, event, track};
use super::sequence::{Category, Key, Sequence};
use super::tracks::{ROWS, Track, Tracks};
use crate::rules::{Kind, Name};
use crate::trace::{Arguments, DeviceTimes, Listener, Mark, Outcome, Signature, Value};
use std::hint::cold_path;

/// These two keep a packet within its `Room`.
const MOST_ARGUMENTS: usize = 20;
const MOST_WAITS: usize = 256;

/// The live objects of a kind, after a change.
#[derive(Clone, Copy)]
pub struct Level {
    pub count: u64,
    pub bytes: u64,
}

/// A call that has begun.
#[derive(Clone, Copy)]
pub struct Call {
    outer_began: u64,
}

pub struct Writer {
    sequence: Sequence,
    tracks: Tracks,
    clock: Clock,
    /// When the innermost call began, or 0 outside calls.
    call_began: u64,
    /// A creation is the last thing that its call does, so the two share one reading of the clock.
    last_creation: Option<(Name, u64, Digits)>,
    /// What the innermost call retains or releases. If that is deleted, the two share one too.
    sole_argument: Option<Name>,
    described_kinds: u32,
    counters: [CounterFields; Kind::ALL.len()],
    /// Serial numbers, each at its remainder.
    described_queues: [Option<u64>; 8],
}

impl Writer {
    pub fn new(trace: &'static Trace) -> Option<Writer> {
        let (mut sequence, tracks) = (Sequence::new(trace)?, Tracks::of_process(trace.file.process));
        sequence.describe(tracks.uuid(Track::Process), |out| {
            let open = out.open(track::PROCESS);
            out.number(track::PID, std::process::id().into());
            out.text(track::PROCESS_NAME, &trace.program);
            out.close(open);
        });
        let groups = [Track::Findings, Track::Objects, Track::Counters, Track::Queues];
        for (group, name) in groups.into_iter().zip(["Findings", "Objects", "Live objects", "Queues"]) {
            tracks.describe_group(&mut sequence, group, Track::Process, name);
        }
        let described_queues = [None; 8];
        Some(Writer {
            sequence,
            tracks,
            clock: Clock::new(trace.counter_is_reliable),
            call_began: 0,
            last_creation: None,
            sole_argument: None,
            described_kinds: 0,
            counters: Default::default(),
            described_queues,
        })
    }

    pub fn introduce_thread(&mut self, thread: i32) {
        let name = std::fs::read("/proc/thread-self/comm").unwrap_or_default();
        let uuid = self.tracks.uuid(Track::Thread(thread));
        self.sequence.describe(uuid, |out| {
            let open = out.open(track::THREAD);
            out.number(track::PID, std::process::id().into());
            out.number(track::TID, thread as u64);
            out.text(track::THREAD_NAME, String::from_utf8_lossy(&name).trim_end());
            out.close(open);
        });
        self.sequence.default_to(uuid);
        self.call_began = 0;
    }

    #[inline(always)]
    pub fn call_begins(&mut self, signature: &Signature, arguments: &impl Arguments) -> Call {
        let time = self.clock.now();
        let (name, first_parameter) = self.sequence.signature(signature);
        (self.last_creation, self.sole_argument) = (None, arguments.sole_object());
        self.sequence.event_with_constants(
            time,
            EventType::Begin,
            #[inline(always)]
            |out, constants| {
                out.number(event::CATEGORY, Category::Call.id());
                out.number_in::<1>(event::NAME_ID, name);
                arguments.each(&mut ArgumentWriter { out, constants, first_parameter });
            },
        );
        self.sequence.learn_constant();
        Call { outer_began: std::mem::replace(&mut self.call_began, time) }
    }

    #[inline(always)]
    pub fn call_ends(&mut self, call: Call, status: i32, outcome: Outcome) {
        let creation = match (self.last_creation.take(), outcome) {
            (Some((created, time, serial)), Outcome::Object(result) | Outcome::Created { object: result, .. })
                if created == result =>
            {
                Some((result.kind, time, serial))
            }
            _ => None,
        };
        let time = match creation {
            Some((kind, time, _)) if kind != Kind::Event => time,
            _ => self.clock.now(),
        };
        (self.call_began, self.sole_argument) = (call.outer_began, None);
        self.sequence.event_with_constants(
            time,
            EventType::End,
            #[inline(always)]
            |out, constants| {
                constants.annotate_status(out, Key::Status.id(), status);
                match outcome {
                    Outcome::None | Outcome::Deleted { .. } => {}
                    Outcome::Object(name) | Outcome::Created { object: name, .. } => {
                        let serial = creation.map_or_else(|| Digits::of(name.serial), |(_, _, serial)| serial);
                        annotate_name(out, Key::Result.id(), name, serial);
                    }
                    Outcome::Address(address) => annotate(out, Key::Result.id(), &Value::Address(address)),
                }
            },
        );
        self.sequence.learn_constant();
    }

    #[inline(always)]
    fn need_kind(&mut self, kind: Kind) {
        if self.described_kinds & 1 << kind as u32 == 0 {
            self.describe_kind(kind);
        }
    }

    #[cold]
    fn describe_kind(&mut self, kind: Kind) {
        self.described_kinds |= 1 << kind as u32;
        let (sequence, tracks, id) = (&mut self.sequence, self.tracks, kind.id());
        let field = |counter| Piece::new(|out| out.number(event::EXTRA_COUNTER_TRACK, tracks.uuid(counter)));
        self.counters[kind as usize] =
            CounterFields { count: field(Track::Count(kind)), bytes: field(Track::Bytes(kind)) };
        tracks.describe_group(sequence, Track::MoreObjects(kind), Track::Objects, &format!("{id} (more)"));
        tracks.describe_counter(sequence, Track::Count(kind), &format!("{id} count"), track::UNIT_COUNT);
        tracks.describe_counter(sequence, Track::Bytes(kind), &format!("{id} bytes"), track::UNIT_BYTES);
    }

    #[inline(always)]
    pub fn created(&mut self, object: Name, parent: Option<Name>, bytes: u64, label: Option<&str>, level: Level) {
        let (time, serial) = (self.clock.now(), Digits::of(object.serial));
        self.last_creation = Some((object, time, serial));
        self.need_kind(object.kind);
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        let others = level.count.saturating_sub(1);
        let group = if others < ROWS { Track::Objects } else { Track::MoreObjects(object.kind) };
        tracks.describe_row(
            sequence,
            Track::Object(object),
            group,
            #[inline(always)]
            |out| out.kind(object.kind),
            others,
        );
        sequence.event(
            time,
            EventType::Begin,
            #[inline(always)]
            |out| {
                out.number_in::<4>(event::TRACK, tracks.uuid(Track::Object(object)));
                out.number(event::CATEGORY, Category::Object.id());
                let name = out.open(event::NAME);
                out.name_with(object, serial);
                out.close_short(name);
                if let Some(parent) = parent {
                    annotate(out, Key::Parent.id(), &Value::Object(parent));
                }
                if bytes != 0 {
                    annotate(out, Key::Bytes.id(), &Value::Number(bytes));
                }
                if let Some(label) = label {
                    cold_path();
                    annotate(out, Key::Label.id(), &Value::Text(label));
                }
                self.counters[object.kind as usize].add(out, bytes, level);
            },
        );
    }

    #[inline(always)]
    pub fn deleted(&mut self, object: Name, bytes: u64, was_held: bool, level: Level) {
        if was_held {
            cold_path();
            self.end(Track::Object(object));
        }
        let time = if !was_held && self.sole_argument == Some(object) { self.call_began } else { self.clock.now() };
        self.need_kind(object.kind);
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        sequence.event(
            time,
            EventType::End,
            #[inline(always)]
            |out| {
                out.number_in::<4>(event::TRACK, tracks.uuid(Track::Object(object)));
                self.counters[object.kind as usize].add(out, bytes, level);
            },
        );
    }

    pub fn held(&mut self, object: Name) {
        let time = self.clock.now();
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        sequence.event(time, EventType::Begin, |out| {
            out.number_in::<4>(event::TRACK, tracks.uuid(Track::Object(object)));
            out.number(event::CATEGORY, Category::Held.id());
            out.text(event::NAME, "held");
        });
    }

    /// Ends the innermost slice of a track.
    pub fn end(&mut self, track: Track) {
        let time = self.clock.now();
        self.end_at(track, time);
    }

    fn end_at(&mut self, track: Track, time: u64) {
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        sequence.event(time, EventType::End, |out| {
            out.number(event::TRACK, tracks.uuid(track));
        });
    }

    pub fn counter(&mut self, kind: Kind, counter: Track, value: u64) {
        let time = self.clock.now();
        self.need_kind(kind);
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        sequence.event(time, EventType::Counter, |out| {
            out.number(event::TRACK, tracks.uuid(counter));
            out.number(event::COUNTER_VALUE, value);
        });
    }

    fn need_queue(&mut self, queue: Name) {
        let slot = queue.serial as usize % self.described_queues.len();
        if self.described_queues[slot].replace(queue.serial) != Some(queue.serial) {
            self.tracks.describe_group(&mut self.sequence, Track::Queue(queue), Track::Queues, &queue.to_string());
        }
    }

    pub fn enqueued(
        &mut self,
        command: u64,
        queue: Name,
        call: &str,
        kernel: Option<&str>,
        after: &[u64],
        others: u64,
    ) {
        let time = if self.call_began == 0 { self.clock.now() } else { self.call_began };
        self.need_queue(queue);
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        let after = &after[..after.len().min(MOST_WAITS)];
        let first_flow = link(sequence, time, None, "enqueue");
        for &earlier in after {
            link(sequence, time, Some(tracks.uuid(Track::Pending(earlier))), "awaited");
        }
        tracks.describe_row(sequence, Track::Pending(command), Track::Queue(queue), |out| out.raw(b"pending"), others);
        sequence.event(time, EventType::Begin, |out| {
            out.number(event::TRACK, tracks.uuid(Track::Pending(command)));
            out.number(event::CATEGORY, Category::Command.id());
            out.text(event::NAME, kernel.unwrap_or(call));
            for flow in first_flow..=first_flow + after.len() as u64 {
                out.fixed(event::FLOW_END, flow);
            }
            out.fixed(event::FLOW, tracks.uuid(Track::OnDevice(command)));
            annotate(out, Key::Call.id(), &Value::Text(call));
            annotate(out, Key::Command.id(), &Value::Number(command));
        });
    }

    pub fn ran(&mut self, times: &DeviceTimes, start: u64, end: u64) {
        self.need_queue(times.queue);
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        let row = Track::OnDevice(times.command);
        tracks.describe_row(sequence, row, Track::Queue(times.queue), |out| out.raw(b"device"), 0);
        sequence.event(start, EventType::Begin, |out| {
            out.number(event::TRACK, tracks.uuid(row));
            out.number(event::CATEGORY, Category::Device.id());
            out.text(event::NAME, times.label);
            out.fixed(event::FLOW, tracks.uuid(row));
            annotate(out, Key::Command.id(), &Value::Number(times.command));
        });
        self.end_at(row, end);
    }

    pub fn mark(&mut self, mark: &Mark) {
        let (time, in_call) = (self.clock.now(), self.call_began != 0);
        self.last_creation = None;
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        let flow = in_call.then(|| link(sequence, time, None, "finding"));
        sequence.event(time, EventType::Instant, |out| {
            out.number(event::TRACK, tracks.uuid(Track::Findings));
            out.number(event::CATEGORY, Category::Finding.id());
            out.text(event::NAME, mark.rule.id());
            if let Some(flow) = flow {
                out.fixed(event::FLOW_END, flow);
            }
            for (key, text) in
                [(Key::Severity, mark.severity.id()), (Key::Kind, mark.kind.id()), (Key::Message, mark.message)]
            {
                annotate(out, key.id(), &Value::Text(text));
            }
        });
    }
}

struct ArgumentWriter<'a> {
    out: &'a mut Encoder,
    constants: &'a mut Constants,
    first_parameter: u64,
}

impl Listener for ArgumentWriter<'_> {
    #[inline(always)]
    fn take(&mut self, at: usize, value: Value) {
        if at < MOST_ARGUMENTS {
            self.constants.annotate(self.out, self.first_parameter + at as u64, &value);
        }
    }
}

/// The fields that name a kind's counters.
#[derive(Default)]
struct CounterFields {
    count: Piece,
    bytes: Piece,
}

impl CounterFields {
    /// The counters ride on the event that changed them, which is half the size of events of their own.
    #[inline(always)]
    fn add(&self, out: &mut Encoder, changed_bytes: u64, level: Level) {
        out.piece(&self.count);
        out.number_in::<2>(event::EXTRA_COUNTER_VALUE, level.count);
        if changed_bytes != 0 {
            out.piece(&self.bytes);
            out.number_in::<4>(event::EXTRA_COUNTER_VALUE, level.bytes);
        }
    }
}

/// Starts a flow inside the open slice of `track`, or of this thread. That takes an instant, because the
/// slice's own packet was written before the flow was known.
#[inline(always)]
fn link(sequence: &mut Sequence, time: u64, track: Option<u64>, name: &str) -> u64 {
    let flow = sequence.new_flow();
    sequence.event(time, EventType::Instant, |out| {
        if let Some(track) = track {
            out.number(event::TRACK, track);
        }
        out.number(event::CATEGORY, Category::Link.id());
        out.text(event::NAME, name);
        out.fixed(event::FLOW, flow);
    });
    flow
}
