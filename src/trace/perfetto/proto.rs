//! Protobuf encoding, and the numbers of the fields of Perfetto's messages.

use crate::rules::{Kind, Name};
use std::hint::cold_path;
use std::ptr;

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

/// Space for any packet. Texts are cut and each loop that writes has a small bound, so no write needs a check.
pub type Room = [u8; 33 << 10];

pub fn new_room() -> Box<Room> {
    vec![0; size_of::<Room>()].try_into().expect("the sizes agree")
}

/// Short fields that are written often, encoded once.
#[derive(Clone, Copy, Default)]
pub struct Piece {
    bytes: [u8; 16],
    length: usize,
}

impl Piece {
    pub fn new(write: impl FnOnce(&mut Encoder)) -> Piece {
        let (mut room, mut piece) = (new_room(), Piece::default());
        piece.length = Encoder::fill(&mut room, write);
        piece.bytes[..piece.length].copy_from_slice(&room[..piece.length]);
        piece
    }
}

/// Everything is inlined, so that tags are constants, neighbours merge and the position stays in a register.
pub struct Encoder {
    at: *mut u8,
    end: *mut u8,
}

/// A nested message or a text whose length is not yet known.
#[must_use]
pub struct Open(*mut u8);

impl Encoder {
    /// Returns the length of what `write` wrote.
    #[inline(always)]
    pub fn fill(room: &mut Room, write: impl FnOnce(&mut Encoder)) -> usize {
        let room = room.as_mut_ptr_range();
        let mut out = Encoder { at: room.start, end: room.end };
        write(&mut out);
        out.at.addr() - room.start.addr()
    }

    /// For code that is not inlined, which would otherwise keep `self` in memory.
    #[inline(always)]
    pub fn apart(&mut self, write: impl FnOnce(&mut Encoder)) {
        let mut copy = Encoder { ..*self };
        write(&mut copy);
        self.at = copy.at;
    }

    /// Keeps the first `length` of `bytes`. A copy of fixed size needs no loop and no call.
    #[inline(always)]
    fn part(&mut self, bytes: &[u8], length: usize) {
        debug_assert!(length <= bytes.len() && self.at.addr() + bytes.len() < self.end.addr());
        // SAFETY: no packet outgrows its `Room`.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), self.at, bytes.len());
            self.at = self.at.add(length);
        }
    }

    /// Takes up to `LONGEST_TEXT` bytes.
    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) {
        assert!(bytes.len() <= LONGEST_TEXT);
        self.part(bytes, bytes.len());
    }

    #[inline(never)]
    fn varint(&mut self, value: u64) {
        if value < 1 << 56 {
            let more = (value | 1).ilog2() * 37 / 256; // Dividing by 7.
            self.part(&(spread(value) | 0x80_8080_8080_8080 >> (56 - 8 * more)).to_le_bytes(), more as usize + 1);
        } else {
            self.raw(&(spread(value) | 0x8080_8080_8080_8080).to_le_bytes());
            self.part(&[(value >> 56) as u8, 1], 1 + (value >> 63) as usize);
        }
    }

    /// In `WIDTH` bytes, even if fewer would do: that costs less than finding its length. A larger one is slower.
    #[inline(always)]
    fn padded<const WIDTH: usize>(&mut self, value: u64) {
        if value >= 1 << (7 * WIDTH) {
            cold_path();
            return self.apart(|out| out.varint(value));
        }
        let bits = match WIDTH {
            1 => value as u32,
            2 => value as u32 + (value as u32 & !0x7f),
            _ => spread_low(value as u32),
        };
        self.raw(&(bits | 0x80_8080 >> (32 - 8 * WIDTH)).to_le_bytes()[..WIDTH]);
    }

    #[inline(always)]
    fn tag(&mut self, field: u32, wire_type: u32) {
        let tag = u64::from(field << 3 | wire_type);
        if tag < 0x80 { self.padded::<1>(tag) } else { self.padded::<2>(tag) }
    }

    #[inline(always)]
    pub fn number(&mut self, field: u32, value: u64) {
        self.tag(field, 0);
        if value < 0x80 { self.padded::<1>(value) } else { self.padded::<4>(value) }
    }

    /// For a number that mostly fits `WIDTH` bytes of seven bits, of which there are four at most.
    #[inline(always)]
    pub fn number_in<const WIDTH: usize>(&mut self, field: u32, value: u64) {
        self.tag(field, 0);
        self.padded::<WIDTH>(value);
    }

    #[inline(always)]
    pub fn fixed(&mut self, field: u32, value: u64) {
        self.tag(field, 1);
        self.raw(&value.to_le_bytes());
    }

    #[inline(always)]
    pub fn open(&mut self, field: u32) -> Open {
        self.tag(field, 2);
        self.raw(&[0]);
        Open(self.at)
    }

    #[inline(always)]
    pub fn close(&mut self, Open(start): Open) {
        let length = self.at.addr() - start.addr();
        // SAFETY: `open` left a byte before `start`, and no packet outgrows its `Room`.
        unsafe {
            if length < 0x80 {
                start.sub(1).write(length as u8);
            } else {
                let extra = widen_length(std::slice::from_raw_parts_mut(start.sub(1), length + 3));
                self.at = self.at.add(extra);
            }
        }
    }

    /// For what is always shorter than 128 bytes.
    #[inline(always)]
    pub fn close_short(&mut self, Open(start): Open) {
        let length = self.at.addr() - start.addr();
        debug_assert!(length < 0x80);
        // SAFETY: `open` left a byte before `start`.
        unsafe { start.sub(1).write(length as u8) };
    }

    #[inline(always)]
    pub fn piece(&mut self, piece: &Piece) {
        self.part(&piece.bytes, piece.length);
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
        self.digits(value, Digits::of(value));
    }

    /// As `decimal`, if the digits are known.
    #[inline(always)]
    fn digits(&mut self, value: u64, Digits { text, length }: Digits) {
        match length {
            0 => self.apart(|out| out.long_decimal(value)),
            _ => self.part(&text.to_le_bytes(), length),
        }
    }

    #[cold]
    fn long_decimal(&mut self, value: u64) {
        self.raw(value.to_string().as_bytes());
    }

    #[inline(always)]
    pub fn kind(&mut self, kind: Kind) {
        let (prefix, length) = &NAME_PREFIXES[kind as usize];
        self.part(prefix, length - 1);
    }

    #[inline(always)]
    pub fn name(&mut self, name: Name) {
        self.name_with(name, Digits::of(name.serial));
    }

    /// `serial` are the digits of the name's number.
    #[inline(always)]
    pub fn name_with(&mut self, name: Name, serial: Digits) {
        let (prefix, length) = &NAME_PREFIXES[name.kind as usize];
        self.part(prefix, *length);
        self.digits(name.serial, serial);
    }
}

/// A number as text, or nothing if it is too long for a word.
#[derive(Clone, Copy)]
pub struct Digits {
    text: u64,
    length: usize,
}

impl Digits {
    #[inline(always)]
    pub fn of(value: u64) -> Digits {
        if value < 10 { Digits { text: u64::from(b'0') + value, length: 1 } } else { Digits::of_several(value) }
    }

    #[inline(never)]
    fn of_several(value: u64) -> Digits {
        if value >= 100_000_000 {
            return Digits { text: 0, length: 0 };
        }
        let digits = eight_digits(value);
        let zeros = digits.trailing_zeros() as usize / 8;
        Digits { text: (digits | 0x3030_3030_3030_3030) >> (8 * zeros), length: 8 - zeros }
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

/// A value below 2^28, seven bits to a byte.
#[inline(always)]
pub fn spread_low(value: u32) -> u32 {
    let halves = value + (value & !0x3fff) * 3;
    halves + (halves & 0x3f80_3f80)
}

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

/// Moves a message, with one byte before it and two after, up to make room for its length. Returns by how much.
#[cold]
fn widen_length(field: &mut [u8]) -> usize {
    let length = field.len() - 3;
    let extra = length.ilog2() as usize / 7;
    field.copy_within(1..=length, 1 + extra);
    for (index, byte) in field[..=extra].iter_mut().enumerate() {
        *byte = (length >> (7 * index)) as u8 & 0x7f | u8::from(index < extra) << 7;
    }
    extra
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(write: impl FnOnce(&mut Encoder)) -> Vec<u8> {
        let mut room = new_room();
        let length = Encoder::fill(&mut room, write);
        room[..length].to_vec()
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
            let ways = [Encoder::number, Encoder::number_in::<1>, Encoder::number_in::<2>, Encoder::number_in::<4>];
            for field in ways.map(|write| encoded(|out| write(out, 1, value))) {
                let [8, others @ .., last] = &field[..] else { panic!("{field:?} has another tag") };
                assert!(*last < 0x80 && others.len() < 10 && others.iter().all(|&byte| byte >= 0x80), "{value:#x}");
                assert_eq!(field[1..].iter().rfold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)), value);
            }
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
