//! Protobuf encoding, and the numbers of the fields of Perfetto's messages.

use crate::rules::{Kind, Name};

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

/// Longer texts are cut, so that every packet has a known greatest size.
pub const LONGEST_TEXT: usize = 1024;

/// No batch of packets is longer.
pub const CAPACITY: usize = 32 << 10;

/// Positions are taken modulo `CAPACITY`, and there is room beyond for any one write, so no write needs a check.
pub struct Scratch(Box<[u8; CAPACITY + LONGEST_TEXT]>);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(vec![0; CAPACITY + LONGEST_TEXT].try_into().expect("the sizes agree"))
    }

    #[inline(always)]
    pub fn encoder(&mut self) -> Encoder<'_> {
        Encoder { buffer: &mut self.0, at: 0 }
    }
}

/// Everything is inlined, so that tags are constants and the position stays in a register.
pub struct Encoder<'a> {
    buffer: &'a mut [u8; CAPACITY + LONGEST_TEXT],
    at: usize,
}

/// A nested message or a text whose length is not yet known.
#[must_use]
pub struct Open(usize);

impl Encoder<'_> {
    #[inline(always)]
    pub fn written(&self) -> &[u8] {
        &self.buffer[..self.at]
    }

    /// For code that is not inlined, which would otherwise keep `self` in memory.
    #[inline(always)]
    pub fn apart(&mut self, write: impl FnOnce(&mut Encoder)) {
        let mut copy = Encoder { buffer: self.buffer, at: self.at };
        write(&mut copy);
        self.at = copy.at;
    }

    /// Keeps the first `length` of `bytes`. A copy of fixed size needs no loop and no call.
    #[inline(always)]
    fn part(&mut self, bytes: &[u8], length: usize) {
        self.buffer[self.at % CAPACITY..][..bytes.len()].copy_from_slice(bytes);
        self.at += length;
    }

    /// Takes up to `LONGEST_TEXT` bytes.
    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.part(bytes, bytes.len());
    }

    #[inline(always)]
    fn varint(&mut self, value: u64) {
        match value {
            ..0x80 => self.raw(&[value as u8]),
            0x80..0x4000 => self.raw(&[value as u8 | 0x80, (value >> 7) as u8]),
            0x4000..0x100_0000_0000_0000 => {
                let length = (value.ilog2() as usize * 37) / 256 + 1; // Dividing by 7.
                let continuations = 0x8080_8080_8080_8080 >> (8 * (9 - length));
                self.part(&(spread(value) | continuations).to_le_bytes(), length);
            }
            _ => {
                self.raw(&(spread(value) | 0x8080_8080_8080_8080).to_le_bytes());
                self.part(&[(value >> 56) as u8, 1], 1 + (value >> 63) as usize);
            }
        }
    }

    #[inline(always)]
    pub fn number(&mut self, field: u32, value: u64) {
        if field < 16 && value < 0x80 {
            return self.raw(&[(field << 3) as u8, value as u8]);
        }
        self.varint(u64::from(field << 3));
        self.varint(value);
    }

    #[inline(always)]
    pub fn fixed(&mut self, field: u32, value: u64) {
        self.varint(u64::from(field << 3 | 1));
        self.raw(&value.to_le_bytes());
    }

    #[inline(always)]
    pub fn open(&mut self, field: u32) -> Open {
        self.varint(u64::from(field << 3 | 2));
        self.at += 1;
        Open(self.at)
    }

    #[inline(always)]
    pub fn close(&mut self, Open(start): Open) {
        match self.at - start {
            length @ ..0x80 => self.buffer[(start - 1) % CAPACITY] = length as u8,
            length => self.at += widen_length(self.buffer, start, length),
        }
    }

    #[inline(always)]
    pub fn text(&mut self, field: u32, text: &str) {
        let open = self.open(field);
        if text.len() <= LONGEST_TEXT {
            self.raw(text.as_bytes());
        } else {
            let end = (0..=LONGEST_TEXT - 3).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
            self.raw(&text.as_bytes()[..end]);
            self.raw(b"...");
        }
        self.close(open);
    }

    /// This, `kind` and `name` write part of an open text.
    #[inline(always)]
    pub fn decimal(&mut self, value: u64) {
        match value {
            ..10 => self.raw(&[b'0' + value as u8]),
            10..100_000_000 => {
                let digits = eight_digits(value);
                let zeros = digits.trailing_zeros() as usize / 8;
                self.part(&((digits | 0x3030_3030_3030_3030) >> (8 * zeros)).to_le_bytes(), 8 - zeros);
            }
            _ => self.raw(value.to_string().as_bytes()),
        }
    }

    #[inline(always)]
    pub fn kind(&mut self, kind: Kind) {
        let (prefix, length) = &NAME_PREFIXES[kind as usize];
        self.part(prefix, length - 1);
    }

    #[inline(always)]
    pub fn name(&mut self, name: Name) {
        let (prefix, length) = &NAME_PREFIXES[name.kind as usize];
        self.part(prefix, *length);
        self.decimal(name.serial);
    }
}

/// "buffer#" and its length.
static NAME_PREFIXES: [([u8; 16], usize); Kind::ALL.len()] = {
    let mut prefixes = [([b'#'; 16], 0); Kind::ALL.len()];
    let mut kind = 0;
    while kind < prefixes.len() {
        let id = Kind::ALL[kind].id().as_bytes();
        prefixes[kind].0.split_at_mut(id.len()).0.copy_from_slice(id);
        prefixes[kind].1 = id.len() + 1;
        kind += 1;
    }
    prefixes
};

/// The low 56 bits, seven to a byte.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let halves = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
    let quarters = halves & 0x0000_3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
    quarters & 0x007f_007f_007f_007f | (quarters & 0x3f80_3f80_3f80_3f80) << 1
}

/// One decimal digit to a byte, the first in the lowest. Each multiplication divides all parts at once.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = (twos * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (twos - tens * 10) << 8
}

/// Moves a message up to make room for a length of several bytes, and returns by how much.
#[cold]
fn widen_length(buffer: &mut [u8], start: usize, length: usize) -> usize {
    let extra = length.ilog2() as usize / 7;
    buffer.copy_within(start..start + length, start + extra);
    for (index, byte) in buffer[start - 1..start + extra].iter_mut().enumerate() {
        *byte = (length >> (7 * index)) as u8 & 0x7f | u8::from(index < extra) << 7;
    }
    extra
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(write: impl FnOnce(&mut Encoder)) -> Vec<u8> {
        let mut scratch = Scratch::new();
        let mut out = scratch.encoder();
        write(&mut out);
        out.written().to_vec()
    }

    #[test]
    fn lengths_take_as_many_bytes_as_they_need() {
        for (length, prefix) in
            [(0, &[0][..]), (127, &[127]), (128, &[0x80, 1]), (16383, &[0xff, 127]), (16384, &[0x80, 0x80, 1])]
        {
            let body: Vec<u8> = (0..length).map(|byte| byte as u8).collect();
            let message = encoded(|out| {
                let open = out.open(1);
                body.chunks(LONGEST_TEXT).for_each(|piece| out.raw(piece));
                out.close(open);
            });
            assert_eq!(message, [&[0x0a], prefix, &body].concat());
        }
    }

    #[test]
    fn numbers_of_every_width_read_back() {
        for value in (0..64).flat_map(|shift| [u64::MAX >> shift, 1 << shift, 0x9e37_79b9_7f4a_7c15 >> shift]) {
            let bytes = encoded(|out| out.varint(value));
            let (last, others) = bytes.split_last().unwrap();
            assert!((1..0x80).contains(last) && others.iter().all(|&byte| byte >= 0x80), "{value:#x}");
            assert_eq!(bytes.iter().rfold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)), value);
        }
    }

    #[test]
    fn names_are_written_as_they_print() {
        let serials = (0..10_000).flat_map(|part| [part, part * 10_001]).chain([100_000_000, u64::MAX]);
        for (serial, &kind) in serials.zip(Kind::ALL.iter().cycle()) {
            let name = Name { kind, serial };
            assert_eq!(encoded(|out| out.name(name)), name.to_string().as_bytes());
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let field = encoded(|out| out.text(1, &"é".repeat(LONGEST_TEXT)));
        assert_eq!(str::from_utf8(&field[3..]), Ok(&*format!("{}...", "é".repeat(510))));
    }
}
