//! A part of the trace file that one thread fills through a shared mapping, so that nothing needs flushing.
//!
//! Its unused end is one protobuf field that readers skip, the filler. That makes the file a valid trace at
//! every instant.
#![forbid(unsafe_code)]

use super::encoder::LARGEST_PACKET;
use super::mapping::Mapping;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Seek, SeekFrom, Write};
use std::sync::atomic::{Ordering, compiler_fence};

/// A packet and a filler both start with a tag and three bytes of length, so one store turns one into the other.
const HEAD_SIZE: usize = 4;
const PACKET: u8 = 0x0a;
const FILLER: u8 = 0x12;
/// As much as a filler can cover. It is also a huge page, which is cheaper to map than as many small ones.
pub const LARGEST_CHUNK: usize = 2 << 20;

/// What a packet of `length` bytes needs, with an empty filler behind it.
pub fn size_for(length: usize) -> usize {
    HEAD_SIZE + length + HEAD_SIZE
}

/// The start of a field with `length` more bytes. It is built as a word so that it is stored as one.
fn head(tag: u8, length: usize) -> [u8; HEAD_SIZE] {
    let length = length as u32;
    let varint = (length & 0x7f | 0x80) | (length >> 7 & 0x7f | 0x80) << 8 | (length >> 14) << 16;
    (u32::from(tag) | varint << 8).to_le_bytes()
}

/// Writing reserves the disk space, so a full disk is an error here and no SIGBUS later. It also makes the
/// page faults several times cheaper than `fallocate` does.
pub fn write_empty(mut file: &File, start: u64, size: usize) -> io::Result<()> {
    static ZEROS: [u8; 8192] = [0; 8192];
    let length = size - HEAD_SIZE;
    let head = head(FILLER, length);
    let zeros = (0..length).step_by(ZEROS.len()).map(|done| &ZEROS[..ZEROS.len().min(length - done)]);
    let mut pieces: Vec<_> = std::iter::once(&head[..]).chain(zeros).map(IoSlice::new).collect();
    let mut pieces = &mut pieces[..];
    file.seek(SeekFrom::Start(start))?;
    while !pieces.is_empty() {
        match file.write_vectored(pieces)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut pieces, written),
        }
    }
    Ok(())
}

pub struct Chunk {
    memory: Mapping,
    /// Where the filler starts.
    used: usize,
    /// Unique in the file, from 1.
    pub number: u64,
}

impl Chunk {
    pub fn new(memory: Mapping, number: u64) -> Chunk {
        Chunk { memory, used: 0, number }
    }

    pub fn populate(&self) {
        self.memory.populate();
    }

    #[inline]
    fn fits(&self, length: usize) -> bool {
        size_for(length) <= self.memory.len() - self.used
    }

    /// Where the next packet can be written, hidden by the filler, unless the largest might not fit.
    #[inline]
    pub fn room(&mut self) -> Option<&mut [u8]> {
        if !self.fits(LARGEST_PACKET) {
            return None;
        }
        Some(&mut self.memory[self.used + HEAD_SIZE..][..LARGEST_PACKET])
    }

    /// Adds a packet that was written elsewhere, if it fits.
    pub fn append(&mut self, packet: &[u8]) -> bool {
        let fits = self.fits(packet.len());
        if fits {
            self.memory[self.used + HEAD_SIZE..][..packet.len()].copy_from_slice(packet);
            self.publish(packet.len());
        }
        fits
    }

    /// Makes a packet of the first `length` bytes of the room. A kill at any instruction leaves all of it or none.
    #[inline]
    pub fn publish(&mut self, length: usize) {
        let (packet, filler) = self.memory[self.used..].split_at_mut(HEAD_SIZE + length);
        let filler_head = head(FILLER, filler.len() - HEAD_SIZE);
        filler[..HEAD_SIZE].copy_from_slice(&filler_head);
        // Until this next store, the old filler hides the packet and the new filler.
        compiler_fence(Ordering::SeqCst);
        packet[..HEAD_SIZE].copy_from_slice(&head(PACKET, length));
        self.used += packet.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_holds_any_length_up_to_the_largest_chunk() {
        for length in 0..LARGEST_CHUNK {
            let expected = [FILLER, length as u8 | 0x80, (length >> 7) as u8 | 0x80, (length >> 14) as u8];
            assert_eq!(head(FILLER, length), expected);
        }
    }
}
