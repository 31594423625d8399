//! Puts one thread's packets into the file, chunk after chunk.

use super::Trace;
use super::file::{Chunk, LARGEST_CHUNK};
use super::proto::{Encoder, EventType, Piece, Room, clock, event, new_room, packet};

/// Chunks start small so that short programs give small files. The largest bounds a thread's memory.
const FIRST_CHUNK: usize = 4 << 10;
/// The end of the file is kept for marks that say why the trace stops.
const RESERVE: u64 = 512;

pub struct Stream {
    trace: &'static Trace,
    /// Unique in the file.
    pub id: u64,
    id_field: Piece,
    chunk: Chunk,
    granule: usize,
    /// For packets that might not fit in the chunk.
    scratch: Box<Room>,
    has_stopped: bool,
}

impl Stream {
    pub fn new(trace: &'static Trace) -> Option<Stream> {
        let chunk = trace.claim(0, FIRST_CHUNK, RESERVE)?;
        let id = chunk.number + 1;
        Some(Stream {
            trace,
            id,
            id_field: Piece::new(|out| out.number(packet::SEQUENCE, id)),
            chunk,
            granule: FIRST_CHUNK,
            scratch: new_room(),
            has_stopped: false,
        })
    }

    #[inline(always)]
    pub fn packet(&mut self, fields: impl FnOnce(&mut Encoder)) {
        let left_over = self.chunk.write(
            &mut self.scratch,
            #[inline(always)]
            |room| {
                Encoder::fill(
                    room,
                    #[inline(always)]
                    |out| {
                        out.piece(&self.id_field);
                        fields(out);
                    },
                )
            },
        );
        if let Some(length) = left_over {
            self.copy_from_scratch(length);
        }
    }

    #[cold]
    fn copy_from_scratch(&mut self, length: usize) {
        let packet = &self.scratch[..length];
        // A packet may depend on any before it, so none follows one that was lost.
        if self.has_stopped || self.chunk.append(packet) {
            return;
        }
        self.has_stopped = true;
        if self.trace.is_stopped() {
            return;
        }
        self.granule = (self.granule * 2).min(LARGEST_CHUNK);
        match self.trace.claim(length, self.granule, RESERVE) {
            Some(chunk) => {
                self.chunk = chunk;
                self.chunk.populate();
                self.has_stopped = !self.chunk.append(packet);
            }
            None => self.mark_the_stop(),
        }
    }

    /// Without this mark, whatever was alive at the stop would look leaked.
    fn mark_the_stop(&mut self) {
        let length = Encoder::fill(&mut self.scratch, |out| {
            out.piece(&self.id_field);
            out.number(packet::TIMESTAMP, crate::trace::now());
            out.number(packet::CLOCK, clock::ID_BOOTTIME);
            let open = out.open(packet::EVENT);
            out.number(event::TYPE, EventType::Instant as u64);
            out.text(event::NAME, "trace stopped");
            out.close(open);
        });
        let packet = &self.scratch[..length];
        if !self.chunk.append(packet)
            && let Some(mut chunk) = self.trace.claim(length, 1, 0)
        {
            chunk.append(packet);
        }
    }
}
