//! Protobuf encoding into a slice. Writing past its end is a panic, never a stray store.
#![forbid(unsafe_code)]

use crate::rules::Name;

/// Longer texts are cut, so that every packet has a known greatest size.
pub const LONGEST_TEXT: usize = 1024;
/// Room for any packet: texts are cut, and each loop that writes has a small bound.
pub const LARGEST_PACKET: usize = 33 << 10;

const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const LENGTH_DELIMITED: u32 = 2;

pub struct Encoder<'a> {
    room: &'a mut [u8],
    length: usize,
}

impl Encoder<'_> {
    /// Returns the length of what `write` wrote.
    #[inline]
    pub fn fill(room: &mut [u8], write: impl FnOnce(&mut Encoder)) -> usize {
        let mut out = Encoder { room, length: 0 };
        write(&mut out);
        out.length
    }

    #[inline]
    fn byte(&mut self, byte: u8) {
        self.room[self.length] = byte;
        self.length += 1;
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    #[inline]
    fn tag(&mut self, field: u32, wire_type: u32) {
        self.varint(u64::from(field << 3 | wire_type));
    }

    #[inline]
    pub fn number(&mut self, field: u32, value: u64) {
        self.tag(field, VARINT);
        self.varint(value);
    }

    #[inline]
    pub fn fixed(&mut self, field: u32, value: u64) {
        self.tag(field, FIXED_64);
        self.raw(&value.to_le_bytes());
    }

    /// A message, or a text that is written in parts.
    #[inline]
    pub fn nested(&mut self, field: u32, content: impl FnOnce(&mut Self)) {
        self.tag(field, LENGTH_DELIMITED);
        let length_at = self.length;
        self.byte(0);
        content(self);
        match self.length - length_at - 1 {
            length @ ..0x80 => self.room[length_at] = length as u8,
            length => self.length = insert_long_length(self.room, length_at, length),
        }
    }

    pub fn text(&mut self, field: u32, text: &str) {
        self.nested(field, |out| {
            if text.len() <= LONGEST_TEXT {
                out.raw(text.as_bytes());
            } else {
                let end = (0..=LONGEST_TEXT - 3).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
                out.raw(&text.as_bytes()[..end]);
                out.raw(b"...");
            }
        });
    }

    /// This, `decimal` and `name` write a part of a `nested` text.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.room[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    #[inline]
    pub fn decimal(&mut self, mut value: u64) {
        let digits = value.max(1).ilog10() as usize + 1;
        for digit in self.room[self.length..][..digits].iter_mut().rev() {
            *digit = b'0' + (value % 10) as u8;
            value /= 10;
        }
        self.length += digits;
    }

    #[inline]
    pub fn name(&mut self, name: Name) {
        self.raw(name.kind.id().as_bytes());
        self.byte(b'#');
        self.decimal(name.serial);
    }
}

/// Moves content whose `length` needs more than the one byte that was left at `length_at`. Returns its new end.
#[cold]
fn insert_long_length(room: &mut [u8], length_at: usize, length: usize) -> usize {
    let start = length_at + 1 + length.ilog2() as usize / 7;
    room.copy_within(length_at + 1..length_at + 1 + length, start);
    Encoder::fill(&mut room[length_at..start], |out| out.varint(length as u64));
    start + length
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::Kind;

    fn encoded(write: impl FnOnce(&mut Encoder)) -> Vec<u8> {
        let mut room = vec![0; LARGEST_PACKET];
        let length = Encoder::fill(&mut room, write);
        room[..length].to_vec()
    }

    #[test]
    fn lengths_take_as_many_bytes_as_they_need() {
        for (length, prefix) in
            [(0, &[0][..]), (127, &[127]), (128, &[0x80, 1]), (16383, &[0xff, 127]), (16384, &[0x80, 0x80, 1])]
        {
            let body: Vec<u8> = (0..length).map(|byte| byte as u8).collect();
            assert_eq!(encoded(|out| out.nested(1, |out| out.raw(&body))), [&[0x0a], prefix, &body].concat());
        }
    }

    #[test]
    fn numbers_of_every_width_read_back() {
        for value in (0..64).flat_map(|shift| [u64::MAX >> shift, 1 << shift, 0x9e37_79b9_7f4a_7c15 >> shift]) {
            let field = encoded(|out| out.number(1, value));
            let [8, others @ .., last] = &field[..] else { panic!("{field:?} has another tag") };
            assert!(*last < 0x80 && others.len() < 10 && others.iter().all(|&byte| byte >= 0x80), "{value:#x}");
            assert_eq!(field[1..].iter().rfold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)), value);
        }
    }

    #[test]
    fn names_are_written_as_they_print() {
        let serials = (0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]).chain([u64::MAX]);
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

    #[test]
    fn nothing_is_written_past_the_room() {
        let write = |out: &mut Encoder| {
            out.nested(1, |out| {
                out.number(2, u64::MAX);
                out.fixed(3, 7);
                out.text(4, &"x".repeat(130));
                out.nested(5, |out| out.name(Name { kind: Kind::Buffer, serial: 1234 }));
            })
        };
        let needed = encoded(write).len();
        for size in [0, 1, 5, 17, 100, needed - 4, needed - 1, needed] {
            let mut memory = vec![0xee; needed + 16];
            let fill = std::panic::AssertUnwindSafe(|| Encoder::fill(&mut memory[..size], write));
            assert_eq!(std::panic::catch_unwind(fill).is_ok(), size == needed);
            assert!(memory[size..].iter().all(|&byte| byte == 0xee));
        }
    }
}
