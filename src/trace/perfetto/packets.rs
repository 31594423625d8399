//! Puts one thread's packets into the file, chunk after chunk.

use super::Trace;
use super::chunk::{Chunk, LARGEST_CHUNK};
use super::encoder::{Encoder, LARGEST_PACKET};
use super::fields::{EventType, clock, event, packet};
use crate::sys::clock::since_boot;
use crate::sys::thread::keeping_errno;

/// Chunks start small so that short programs give small files. The largest bounds a thread's memory.
const FIRST_CHUNK: usize = 4 << 10;
/// The end of the file is kept for marks that say why the trace stops.
const RESERVE: u64 = 512;

pub struct Packets {
    trace: &'static Trace,
    /// Unique in the file.
    pub sequence_id: u64,
    chunk: Chunk,
    granule: usize,
    /// For packets that might not fit in the chunk.
    scratch: Box<[u8]>,
    /// A packet may depend on any before it, so none follows one that was lost.
    lost_one: bool,
}

impl Packets {
    pub fn new(trace: &'static Trace) -> Option<Packets> {
        let chunk = trace.claim(0, FIRST_CHUNK, RESERVE)?;
        let (sequence_id, scratch) = (chunk.number + 1, vec![0; LARGEST_PACKET].into());
        Some(Packets { trace, sequence_id, chunk, granule: FIRST_CHUNK, scratch, lost_one: false })
    }

    #[inline]
    pub fn add(&mut self, fields: impl FnOnce(&mut Encoder)) {
        let room = self.chunk.room();
        let is_in_place = room.is_some();
        let length = Encoder::fill(room.unwrap_or(&mut self.scratch), |out| {
            out.number(packet::SEQUENCE, self.sequence_id);
            fields(out);
        });
        if is_in_place {
            self.chunk.publish(length);
        } else {
            self.copy_from_scratch(length);
        }
    }

    #[cold]
    fn copy_from_scratch(&mut self, length: usize) {
        let packet = &self.scratch[..length];
        if self.lost_one || self.chunk.append(packet) {
            return;
        }
        self.lost_one = true;
        if self.trace.is_stopped() {
            return;
        }
        self.granule = (self.granule * 2).min(LARGEST_CHUNK);
        match self.trace.claim(length, self.granule, RESERVE) {
            Some(chunk) => {
                // In this order the two chunks are never in memory together.
                self.chunk = chunk;
                keeping_errno(|| self.chunk.populate());
                self.lost_one = !self.chunk.append(packet);
            }
            None => self.mark_the_stop(),
        }
    }

    /// Without this mark, whatever was alive at the stop would look leaked.
    fn mark_the_stop(&mut self) {
        let length = Encoder::fill(&mut self.scratch, |out| {
            out.number(packet::SEQUENCE, self.sequence_id);
            out.number(packet::TIMESTAMP, since_boot());
            out.number(packet::CLOCK, clock::ID_BOOTTIME);
            out.nested(packet::EVENT, |out| {
                out.number(event::TYPE, EventType::Instant as u64);
                out.text(event::NAME, "trace stopped");
            });
        });
        let packet = &self.scratch[..length];
        if self.chunk.append(packet) {
            return;
        }
        if let Some(mut chunk) = self.trace.claim(length, 1, 0) {
            chunk.append(packet);
        }
    }
}
