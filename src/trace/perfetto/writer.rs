//! How calls, objects, commands and findings look in the trace.

use super::Trace;
use super::annotations::{annotate, annotate_interned};
use super::clock::Clock;
use super::counters::{Counters, Totals};
use super::device::on_host_clock;
use super::encoder::Encoder;
use super::fields::{EventType, event, track};
use super::sequence::{Category, Key, Sequence};
use super::tracks::{ROWS, Track, Tracks};
use crate::rules::{Change, Kind, Name};
use crate::sys::clock::since_boot;
use crate::trace::event::{DeviceTimes, Event, Found, Signature, Value};
use std::sync::atomic::Ordering::Relaxed;

/// These two keep a packet within `LARGEST_PACKET`.
const MOST_ARGUMENTS: usize = 20;
const MOST_WAITS: usize = 256;

pub struct Writer {
    sequence: Sequence,
    tracks: Tracks,
    clock: Clock,
    counters: &'static Counters,
    /// When each of the thread's open calls began, the innermost last.
    open_calls: Vec<u64>,
    described_kinds: [bool; Kind::ALL.len()],
    /// The serial numbers of recently described queues, each at its remainder. Describing one again does no harm.
    described_queues: [Option<u64>; 8],
}

impl Writer {
    pub fn new(trace: &'static Trace) -> Option<Writer> {
        let (mut sequence, tracks) = (Sequence::new(trace)?, Tracks::of_process(trace.file.process));
        sequence.describe(tracks.uuid(Track::Process), |out| {
            out.nested(track::PROCESS, |out| {
                out.number(track::PID, std::process::id().into());
                out.text(track::PROCESS_NAME, &trace.program);
            });
        });
        let groups = [Track::Findings, Track::Objects, Track::Counters, Track::Queues];
        for (group, name) in groups.into_iter().zip(["Findings", "Objects", "Live objects", "Queues"]) {
            tracks.describe_group(&mut sequence, group, Track::Process, name);
        }
        Some(Writer {
            sequence,
            tracks,
            clock: Clock::new(trace.ticks_are_reliable),
            counters: &trace.counters,
            open_calls: Vec::new(),
            described_kinds: [false; _],
            described_queues: [None; _],
        })
    }

    pub fn start_thread(&mut self, thread: u32, name: &str) {
        let uuid = self.tracks.uuid(Track::Thread(thread));
        self.sequence.describe(uuid, |out| {
            out.nested(track::THREAD, |out| {
                out.number(track::PID, std::process::id().into());
                out.number(track::TID, thread.into());
                out.text(track::THREAD_NAME, name);
            });
        });
        self.sequence.default_to(uuid);
        self.open_calls.clear();
    }

    pub fn write(&mut self, event: &Event) {
        let time = self.clock.now();
        match *event {
            Event::CallBegan { signature, arguments } => self.call_began(time, signature, arguments),
            Event::CallEnded { status, result, .. } => self.call_ended(time, status, result),
            Event::Changed(change) => self.changed(time, change),
            Event::Found(ref found) => self.found(time, found),
            Event::Ran(ref times) => self.ran(times),
            Event::Exiting => self.repeat_counters(time),
        }
    }

    fn call_began(&mut self, time: u64, signature: &Signature, arguments: &[Value]) {
        let (name, first_parameter) = self.sequence.signature_ids(signature);
        let mut text_ids = [None; MOST_ARGUMENTS];
        for (text_id, value) in text_ids.iter_mut().zip(arguments) {
            *text_id = self.sequence.text_id(value);
        }
        self.sequence.event(time, EventType::Begin, |out| {
            out.number(event::CATEGORY, Category::Call.id());
            out.number(event::NAME_ID, name);
            for (at, (value, &text_id)) in arguments.iter().zip(&text_ids).enumerate() {
                annotate_interned(out, first_parameter + at as u64, value, text_id);
            }
        });
        self.open_calls.push(time);
    }

    fn call_ended(&mut self, time: u64, status: i32, result: Option<&Value>) {
        self.open_calls.pop();
        let status = Value::status(status);
        let status_id = self.sequence.text_id(&status);
        self.sequence.event(time, EventType::End, |out| {
            annotate_interned(out, Key::Status.id(), &status, status_id);
            if let Some(result) = result {
                annotate(out, Key::Result.id(), result);
            }
        });
    }

    fn changed(&mut self, time: u64, change: &Change) {
        match *change {
            // Nobody deletes these, so they would look leaked.
            Change::Created { object: Name { kind: Kind::Platform | Kind::Device, .. }, .. } => {}
            Change::Created { object, parent, bytes, label } => self.created(time, object, parent, bytes, label),
            // The call itself tells of these.
            Change::Retained { .. } | Change::Released { .. } => {}
            Change::Held { object } => self.begin_held(time, object),
            Change::Revived { object } => self.end_held(time, object),
            Change::Deleted { object, bytes } => self.deleted(time, object, bytes),
            Change::Enqueued { command, queue, call, kernel, after } => {
                // From the call's start, as the device may run the command before the call returns.
                let time = self.open_calls.last().copied().unwrap_or(time);
                self.enqueued(time, command, queue, call, kernel.unwrap_or(call), after);
            }
            Change::Completed { command, .. } => {
                self.counters.pending_commands.fetch_sub(1, Relaxed);
                self.end_slice(time, Track::Pending(command));
            }
        }
    }

    fn created(&mut self, time: u64, object: Name, parent: Option<Name>, bytes: u64, label: Option<&str>) {
        let totals = self.counters.of(object.kind).add(bytes);
        self.describe_kind(object.kind);
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        let others = totals.count.saturating_sub(1);
        let group = if others < ROWS { Track::Objects } else { Track::MoreObjects(object.kind) };
        tracks.describe_row(sequence, Track::Object(object), group, object.kind.id(), others);
        sequence.event(time, EventType::Begin, |out| {
            out.number(event::TRACK, tracks.uuid(Track::Object(object)));
            out.number(event::CATEGORY, Category::Object.id());
            out.nested(event::NAME, |out| out.name(object));
            if let Some(parent) = parent {
                annotate(out, Key::Parent.id(), &Value::Object(parent));
            }
            if bytes != 0 {
                annotate(out, Key::Bytes.id(), &Value::Number(bytes));
            }
            if let Some(label) = label {
                annotate(out, Key::Label.id(), &Value::text(label));
            }
            add_counters(out, tracks, object.kind, totals);
        });
    }

    fn begin_held(&mut self, time: u64, object: Name) {
        if self.counters.of(object.kind).set_held(object.serial, true) {
            self.sequence.event(time, EventType::Begin, |out| {
                out.number(event::TRACK, self.tracks.uuid(Track::Object(object)));
                out.number(event::CATEGORY, Category::Held.id());
                out.text(event::NAME, "held");
            });
        }
    }

    fn end_held(&mut self, time: u64, object: Name) {
        if self.counters.of(object.kind).set_held(object.serial, false) {
            self.end_slice(time, Track::Object(object));
        }
    }

    fn deleted(&mut self, time: u64, object: Name, bytes: u64) {
        self.end_held(time, object);
        let totals = self.counters.of(object.kind).remove(bytes);
        self.describe_kind(object.kind);
        self.sequence.event(time, EventType::End, |out| {
            out.number(event::TRACK, self.tracks.uuid(Track::Object(object)));
            add_counters(out, self.tracks, object.kind, totals);
        });
    }

    /// Ends the innermost slice of a track.
    fn end_slice(&mut self, time: u64, track: Track) {
        self.sequence.event(time, EventType::End, |out| out.number(event::TRACK, self.tracks.uuid(track)));
    }

    /// Two threads can stamp their changes to a counter in the wrong order, so the last values are repeated.
    fn repeat_counters(&mut self, time: u64) {
        for kind in Kind::ALL {
            let Some(totals) = self.counters.of(kind).totals() else { continue };
            self.describe_kind(kind);
            self.set_counter(time, Track::Count(kind), totals.count);
            if let Some(bytes) = totals.bytes {
                self.set_counter(time, Track::Bytes(kind), bytes);
            }
        }
    }

    fn set_counter(&mut self, time: u64, counter: Track, value: u64) {
        self.sequence.event(time, EventType::Counter, |out| {
            out.number(event::TRACK, self.tracks.uuid(counter));
            out.number(event::COUNTER_VALUE, value);
        });
    }

    fn enqueued(&mut self, time: u64, command: u64, queue: Name, call: &str, label: &str, after: &[u64]) {
        let others = self.counters.pending_commands.fetch_add(1, Relaxed);
        self.describe_queue(queue);
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        let first_flow = start_flow(sequence, time, None, "enqueue");
        let mut last_flow = first_flow;
        for &earlier in after.iter().take(MOST_WAITS) {
            last_flow = start_flow(sequence, time, Some(tracks.uuid(Track::Pending(earlier))), "awaited");
        }
        tracks.describe_row(sequence, Track::Pending(command), Track::Queue(queue), "pending", others);
        sequence.event(time, EventType::Begin, |out| {
            out.number(event::TRACK, tracks.uuid(Track::Pending(command)));
            out.number(event::CATEGORY, Category::Command.id());
            out.text(event::NAME, label);
            for flow in first_flow..=last_flow {
                out.fixed(event::FLOW_END, flow);
            }
            out.fixed(event::FLOW, tracks.uuid(Track::OnDevice(command)));
            annotate(out, Key::Call.id(), &Value::text(call));
            annotate(out, Key::Command.id(), &Value::Number(command));
        });
    }

    fn ran(&mut self, times: &DeviceTimes) {
        let Some((start, end)) = on_host_clock(times, since_boot()) else { return };
        self.describe_queue(times.queue);
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        let row = Track::OnDevice(times.command);
        tracks.describe_row(sequence, row, Track::Queue(times.queue), "device", 0);
        sequence.event(start, EventType::Begin, |out| {
            out.number(event::TRACK, tracks.uuid(row));
            out.number(event::CATEGORY, Category::Device.id());
            out.text(event::NAME, times.label);
            out.fixed(event::FLOW, tracks.uuid(row));
            annotate(out, Key::Command.id(), &Value::Number(times.command));
        });
        self.end_slice(end, row);
    }

    fn found(&mut self, time: u64, found: &Found) {
        let (sequence, tracks) = (&mut self.sequence, self.tracks);
        let mut flow_from_call = None;
        if !self.open_calls.is_empty() {
            flow_from_call = Some(start_flow(sequence, time, None, "finding"));
        }
        // At the call's start both commands were pending. A blocking one may have ended since.
        let pending_at = self.open_calls.last().copied().unwrap_or(time);
        let flow_from_race = found.unordered.map(|commands| missing_edge(sequence, tracks, pending_at, commands));
        sequence.event(time, EventType::Instant, |out| {
            out.number(event::TRACK, tracks.uuid(Track::Findings));
            out.number(event::CATEGORY, Category::Finding.id());
            out.text(event::NAME, found.rule.id());
            for flow in flow_from_call.into_iter().chain(flow_from_race) {
                out.fixed(event::FLOW_END, flow);
            }
            annotate(out, Key::Severity.id(), &Value::text(found.severity.id()));
            annotate(out, Key::Kind.id(), &Value::text(found.kind.id()));
            annotate(out, Key::Message.id(), &Value::text(found.message));
        });
    }

    fn describe_kind(&mut self, kind: Kind) {
        if self.described_kinds[kind as usize] {
            return;
        }
        self.described_kinds[kind as usize] = true;
        let (sequence, tracks, id) = (&mut self.sequence, self.tracks, kind.id());
        tracks.describe_group(sequence, Track::MoreObjects(kind), Track::Objects, &format!("{id} (more)"));
        tracks.describe_counter(sequence, Track::Count(kind), &format!("{id} count"), track::UNIT_COUNT);
        tracks.describe_counter(sequence, Track::Bytes(kind), &format!("{id} bytes"), track::UNIT_BYTES);
    }

    fn describe_queue(&mut self, queue: Name) {
        let slot = queue.serial as usize % self.described_queues.len();
        if self.described_queues[slot] != Some(queue.serial) {
            self.described_queues[slot] = Some(queue.serial);
            self.tracks.describe_group(&mut self.sequence, Track::Queue(queue), Track::Queues, &queue.to_string());
        }
    }
}

/// The counters go into the event that changed them, which is half the size of events of their own.
fn add_counters(out: &mut Encoder, tracks: Tracks, kind: Kind, totals: Totals) {
    out.number(event::EXTRA_COUNTER_TRACK, tracks.uuid(Track::Count(kind)));
    out.number(event::EXTRA_COUNTER_VALUE, totals.count);
    if let Some(bytes) = totals.bytes {
        out.number(event::EXTRA_COUNTER_TRACK, tracks.uuid(Track::Bytes(kind)));
        out.number(event::EXTRA_COUNTER_VALUE, bytes);
    }
}

/// Draws the arrow that a race lacks, from the earlier command to the later. Returns a flow that goes on from there.
fn missing_edge(sequence: &mut Sequence, tracks: Tracks, time: u64, [earlier, later]: [u64; 2]) -> u64 {
    let missing = start_flow(sequence, time, Some(tracks.uuid(Track::Pending(earlier))), "not awaited");
    let onward = sequence.new_flow();
    sequence.event(time, EventType::Instant, |out| {
        out.number(event::TRACK, tracks.uuid(Track::Pending(later)));
        out.number(event::CATEGORY, Category::Link.id());
        out.text(event::NAME, "missing wait");
        out.fixed(event::FLOW_END, missing);
        out.fixed(event::FLOW, onward);
    });
    onward
}

/// Starts a flow inside the open slice of `track`, or of this thread. That takes an instant, because the
/// slice's own packet was written before the flow was known.
fn start_flow(sequence: &mut Sequence, time: u64, track: Option<u64>, name: &str) -> u64 {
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
